// Cooperative matrices: each of the first DOWN_SUBGROUPS × ACROSS_SUBGROUPS subgroups holds the f32 sums of
// FRAGMENTS_DOWN × FRAGMENTS_ACROSS fragments of a tile, each SIDE × SIDE.
//
// No thread can see into a matrix. So factors come from workgroup memory, and sums leave through it: each subgroup
// has room there to spill SPILLED_FRAGMENTS of a row.
//
// A matrix must start at a multiple of 16 bytes, and WGSL cannot ask for that. NVIDIA's driver puts workgroup variables
// end to end, and loads the wrong elements in silence. So every one in such a shader is a multiple of 16 bytes long.

const MULTIPLYING = DOWN_SUBGROUPS * ACROSS_SUBGROUPS;
const SPILLED_COLUMNS = SPILLED_FRAGMENTS * SIDE;

var<workgroup> spilled: array<f32, MULTIPLYING * SIDE * SPILLED_COLUMNS>;

// Metal does not say what a new matrix holds. The whole workgroup calls this together, before it spills any sums.
fn zero_matrix() -> SumMatrix {
    for (var done = 0u; done < SIDE * SIDE; done += THREADS) {
        spilled[(done + tid) % (SIDE * SIDE)] = 0.0;
    }
    workgroupBarrier();
    return coopLoadT<SumMatrix>(&spilled[0], SIDE);
}

fn subgroup() -> u32 {
    return tid / lanes();
}

// Where subgroups are narrower than they might have been, there are more than the tile needs.
fn multiplies() -> bool {
    return THREADS / MIN_LANES == MULTIPLYING || subgroup() < MULTIPLYING;
}

// The first row of this subgroup's fragments in row `i`, and the first column of those in column `j`.
fn fragment_top(i: u32) -> u32 {
    return (i * DOWN_SUBGROUPS + subgroup() / ACROSS_SUBGROUPS) * SIDE;
}

fn fragment_left(j: u32) -> u32 {
    return (subgroup() % ACROSS_SUBGROUPS * FRAGMENTS_ACROSS + j) * SIDE;
}

fn spilled_place(owner: u32, row: u32, column: u32) -> u32 {
    return (owner * SIDE + row) * SPILLED_COLUMNS + column;
}

fn spilled_quad(owner: u32, row: u32, quad: u32) -> vec4f {
    let at = spilled_place(owner, row, 4u * quad);
    return vec4(spilled[at], spilled[at + 1u], spilled[at + 2u], spilled[at + 3u]);
}
