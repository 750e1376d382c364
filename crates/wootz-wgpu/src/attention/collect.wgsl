// Statements: declare `quads`, this thread's share of the tile in `sums`. The whole workgroup comes here together.

var quads: array<vec4f, ROWS>;
#for down in FRAGMENTS_DOWN
#include spill.wgsl DOWN=down FIRST=0u BARRIER=workgroupBarrier
#for r in ROWS_IN_PATCHES
const QUADS_ACROSS = PATCH_COLUMNS / 4u;
let owner = own_place(r) / SIDE * ACROSS_SUBGROUPS + tid % TEAM / QUADS_ACROSS;
quads[down * ROWS_IN_PATCHES + r] = patch_quad(owner, own_place(r) % SIDE, tid % QUADS_ACROSS);
#end
#end
