// Brings slices of factor X, each DEPTH deep and WIDE lines wide, into a table by way of registers. Its chunks lie along
// the depth if ALONG_K, and otherwise across the lines. Neighbouring threads take neighbouring steps if DEEP.

const ${X}_ROWS = select(DEPTH, ${WIDE}, ${ALONG_K});
// The elements in a line and in a step of the factor, and how many of each a slice has.
const ${X}_UNIT = select(vec2(CHUNK, 1u), vec2(1u, CHUNK), ${ALONG_K});
const ${X}_SLICE = vec2(${WIDE}, DEPTH) / ${X}_UNIT;

#include halves.wgsl X=${X} ROWS=${X}_ROWS COLUMNS=select(${WIDE},DEPTH,${ALONG_K})

var<private> ${X}_lines: array<Line, ${STAGED}>;
var<private> ${X}_held: array<Element, ${STAGED}>;

// The line and the step of a chunk that this thread brings. If there are more threads than chunks, several bring each.
fn ${X}_chunk(i: u32) -> vec2u {
    const extents = select(${X}_SLICE, ${X}_SLICE.yx, ${DEEP});
    let place = vec2(tid % extents.x + i * THREADS % extents.x, (tid / extents.x) % extents.y + i * THREADS / extents.x);
    return select(place, place.yx, ${DEEP});
}

// Lines beyond the factor repeat its last one. Their sums are never stored.
fn ${X}_begin(batch: u32, first_line: u32, count: u32) {
    #for i in ${STAGED}
    ${X}_lines[i] = ${X}_line(batch, min(first_line / ${X}_UNIT.x + ${X}_chunk(i).x, (count - 1u) / ${X}_UNIT.x));
    #end
}

fn ${X}_request(first: u32, end: u32) {
    #for i in ${STAGED}
    ${X}_held[i] = ${X}_fetch(${X}_lines[i], ${X}_step(min(first / ${X}_UNIT.y + ${X}_chunk(i).y, (end - 1u) / ${X}_UNIT.y)));
    #end
}

fn ${X}_publish(first: u32, end: u32) {
    #for i in ${STAGED}
    let chunk = ${X}_chunk(i);
    let bits = select(Element(), ${X}_held[i], first + chunk.y * ${X}_UNIT.y < end);
    let place = select(chunk.yx, chunk, ${ALONG_K});
    #for quad in CHUNK_QUADS
    ${X}_put_quad(place.x, place.y * CHUNK_QUADS + quad, vec2(bits[2u * quad], bits[2u * quad + 1u]));
    #end
    #end
}
