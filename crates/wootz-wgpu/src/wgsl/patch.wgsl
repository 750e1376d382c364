// X_patch(plane, corner, size): PATCH_HEIGHT rows of PATCH_CHUNKS chunks of CHUNK elements from view X, for a thread to keep
// in registers. The plane's width and the corner's column are multiples of CHUNK, so a chunk is inside the plane or outside.
//
// Coordinates before the plane wrap around, so `all(corner + place < size)` tells what is inside. The rest repeats some
// other part of the plane, so that loads need no branch.

fn ${X}_patch(plane: u32, corner: vec2u, size: vec2u) -> array<array<${TYPE}, PATCH_CHUNKS * CHUNK>, PATCH_HEIGHT> {
    var elements: array<array<${TYPE}, PATCH_CHUNKS * CHUNK>, PATCH_HEIGHT>;
    #for row in PATCH_HEIGHT
    #for chunk in PATCH_CHUNKS
    let place = min(corner + vec2(row, chunk * CHUNK), size - vec2(1u, CHUNK));
    let loaded = ${X}_load(plane + place.x * size.y + place.y);
    #for w in CHUNK
    elements[row][chunk * CHUNK + w] = loaded[w];
    #end
    #end
    #end
    return elements;
}

// Whether the element at this row and column of a patch is inside the plane.
fn ${X}_is_inside(corner: vec2u, size: vec2u, row: u32, column: u32) -> bool {
    return all(corner + vec2(row, column / CHUNK * CHUNK) < size);
}
