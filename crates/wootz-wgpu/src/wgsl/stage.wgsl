// Brings slices of operand X, each DEPTH deep and SIDE lines wide, into workgroup memory by way of registers.
//
// Cell `q` of a slice's row holds four lines that lie a quarter of the side apart. So neighbouring threads fetch
// neighbouring elements whichever way the operand is stored, and each cell is written whole by one thread.

const ${X}_QUADS = ${SIDE} / 4u;
// The spare cell keeps the rows of a slice in different banks.
const ${X}_PITCH = ${X}_QUADS + 1u;

var<workgroup> ${X}_slice: array<vec4f, 2u * DEPTH * ${X}_PITCH>;
var<private> ${X}_lines: array<array<Line, 4>, ${STAGED}>;
var<private> ${X}_held: array<vec4f, ${STAGED}>;

// The depth and the quad of a cell that this thread fills.
fn ${X}_cell(i: u32) -> vec2u {
#if ${DEEP}
    return vec2(tid % DEPTH, tid / DEPTH + i * (THREADS / DEPTH));
#else
    return vec2(tid / ${X}_QUADS + i * (THREADS / ${X}_QUADS), tid % ${X}_QUADS);
#end
}

// Lines beyond the operand repeat its last one. Their sums are never stored.
fn ${X}_begin(batch: u32, first_line: u32, count: u32) {
    #for i in ${STAGED}
    #for c in 4
    ${X}_lines[i][c] = ${X}_line(batch, min(first_line + c * ${X}_QUADS + ${X}_cell(i).y, count - 1u));
    #end
    #end
}

fn ${X}_request(first: u32, end: u32) {
    #for i in ${STAGED}
    let at = ${X}_step(min(first + ${X}_cell(i).x, end - 1u));
    #for c in 4
    ${X}_held[i][c] = ${X}_fetch(${X}_lines[i][c], at);
    #end
    #end
}

fn ${X}_publish(first: u32, end: u32, side: u32) {
    #for i in ${STAGED}
    let cell = ${X}_cell(i);
    ${X}_slice[(side * DEPTH + cell.x) * ${X}_PITCH + cell.y] = select(vec4(0.0), ${X}_held[i], first + cell.x < end);
    #end
}
