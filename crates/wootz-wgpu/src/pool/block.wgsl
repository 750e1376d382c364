// Stores a row of a thread's block, at `place` among planes of this `size`, as far as it is inside its plane.

fn put_row(place: vec3u, size: vec2u, values: array<Value, BLOCK_COLUMNS>) {
    if place.y >= size.x {
        return;
    }
    let at = (place.x * size.x + place.y) * size.y + place.z;
#if WHOLE_ROWS
    y_store(at, values);
#else
    #for column in BLOCK_COLUMNS
    if place.z + column < size.y {
        y_set(at + column, values[column]);
    }
    #end
#end
}
