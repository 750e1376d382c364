// The terms of a line in sorted order, which are level 0, and the sums of their blocks, which are the levels above.

// Where block `number` of a level above 0 is kept. A line's levels follow each other.
fn block_offset(place: vec3u, level: u32, number: u32) -> u32 {
    var row = place.x * p.blocks_per_line + number;
    var blocks = p.count;
    for (var below = 1u; below < level; below++) {
        blocks /= BLOCK;
        row += blocks;
    }
    return row * p.inner + place.z;
}

// Adds entries `first..end` of a level to `start`.
fn add_range(start: array<Value, W>, place: vec3u, level: u32, first: u32, end: u32) -> array<Value, W> {
    var sums = start;
    for (var number = first; number < end; number++) {
        var terms: array<Value, W>;
        if level == 0u {
            terms = x_load((place.x * p.count + position_of(place, number).y) * p.inner + place.z);
        } else {
            terms = blocks_load(block_offset(place, level, number));
        }
        #for w in W
        sums[w] = combine(sums[w], terms[w]);
        #end
    }
    return sums;
}
