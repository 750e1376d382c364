// Statements: declare `quads`, this thread's share of the tile in `sums`. The whole workgroup comes here together.

var quads: array<vec4f, ROWS>;
#for down in FRAGMENTS_DOWN
#include spill.wgsl DOWN=down FIRST=0u BARRIER=workgroupBarrier
#for r in SPILLED_ROWS
const QUADS_ACROSS = SPILLED_COLUMNS / 4u;
let owner = own_place(r) / SIDE * ACROSS_SUBGROUPS + tid % TEAM / QUADS_ACROSS;
quads[down * SPILLED_ROWS + r] = spilled_quad(owner, own_place(r) % SIDE, tid % QUADS_ACROSS);
#end
#end
