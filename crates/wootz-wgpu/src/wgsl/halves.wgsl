// A table X of f16 in workgroup memory, of ROWS × COLUMNS, for matrices to be loaded from. Threads move it by quads.

// In quads. The two spare ones keep the rows of a fragment in different banks, and at multiples of 16 bytes.
const ${X}_PITCH = ${COLUMNS} / 4u + 2u;

#if QUAD_CELLS
const ${X}_CELLS_IN_QUAD = 1u;
var<workgroup> ${X}_cells: array<vec4h, ${ROWS} * ${X}_PITCH>;

fn ${X}_put_quad(row: u32, quad: u32, bits: vec2u) {
    ${X}_cells[row * ${X}_PITCH + quad] = bitcast<vec4h>(bits);
}

fn ${X}_quad_at(row: u32, quad: u32) -> vec4f {
    return vec4f(${X}_cells[row * ${X}_PITCH + quad]);
}
#else
const ${X}_CELLS_IN_QUAD = 4u;
var<workgroup> ${X}_cells: array<f16, 4u * ${ROWS} * ${X}_PITCH>;

fn ${X}_put_quad(row: u32, quad: u32, bits: vec2u) {
    #for c in 4
    ${X}_cells[4u * (row * ${X}_PITCH + quad) + c] = bitcast<vec4h>(bits)[c];
    #end
}

fn ${X}_quad_at(row: u32, quad: u32) -> vec4f {
    let at = 4u * (row * ${X}_PITCH + quad);
    return vec4f(vec4(${X}_cells[at], ${X}_cells[at + 1u], ${X}_cells[at + 2u], ${X}_cells[at + 3u]));
}
#end

const ${X}_STRIDE = ${X}_PITCH * ${X}_CELLS_IN_QUAD;

fn ${X}_corner(row: u32, column: u32) -> u32 {
    return row * ${X}_STRIDE + column / 4u * ${X}_CELLS_IN_QUAD;
}
