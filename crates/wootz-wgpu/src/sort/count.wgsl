// Counts how often each digit occurs in a tile.

var<workgroup> histogram: array<atomic<u32>, THREADS>;

fn run(group: u32) {
    // Going backwards starts with what the last pass wrote last, and leaves in the cache what the scatter reads first.
    let tile = tile_of(p.groups - 1u - group);
    var elements: array<Bits, ITEMS>;
    #for item in ITEMS
    elements[item] = element(tile, item * THREADS + tid);
    #end
    atomicStore(&histogram[tid], 0u);
    workgroupBarrier();
    #for item in ITEMS
    if item * THREADS + tid < tile.count {
        atomicAdd(&histogram[digit_of(elements[item])], 1u);
    }
    #end
    workgroupBarrier();
    counts_set(tile.counter, atomicLoad(&histogram[tid]));
}
