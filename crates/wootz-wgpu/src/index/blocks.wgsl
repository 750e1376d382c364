// A thread sums one block of the entries of `p.level`, for the level above.

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let terms = 1u << ((p.level + 1u) * countTrailingZeros(BLOCK));
    let place = place_of(job * W, p.count / terms, p.inner);
    // A block that spans several runs is never used.
    if index_at(position_of(place, place.y * terms)) == index_at(position_of(place, (place.y + 1u) * terms - 1u)) {
        let sums = add_range(array<Value, W>(), place, p.level, place.y * BLOCK, (place.y + 1u) * BLOCK);
        blocks_store(block_offset(place, p.level + 1u, place.y), sums);
    }
}
