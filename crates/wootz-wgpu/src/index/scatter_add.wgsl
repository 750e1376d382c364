// A thread sums the run of one chunk of the result: at each level, the entries at its ends that make no whole block.

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let place = place_of(job * W, p.len, p.inner);
    var first = starts_get(index_offset(place, p.len + 1u));
    var end = starts_get(index_offset(place + vec3(0u, 1u, 0u), p.len + 1u));
    if ACCUMULATES && first == end {
        return;
    }
    var sums = array<Value, W>();
    for (var level = 0u; first < end; level++) {
        let first_block = (first + BLOCK - 1u) / BLOCK;
        let head_end = min(first_block * BLOCK, end);
        sums = add_range(sums, place, level, first, head_end);
        sums = add_range(sums, place, level, max(end / BLOCK * BLOCK, head_end), end);
        first = first_block;
        end /= BLOCK;
    }
#if ACCUMULATES
    let old = y_load(job * W);
    #for w in W
    sums[w] = combine(old[w], sums[w]);
    #end
#end
    y_store(job * W, sums);
}
