// Copies `p.count` chunks, in the order of the output.

fn run(group: u32) {
    let first = group * THREADS * ITEMS + tid;
    var places: array<u32, ITEMS>;
    var chunks: array<array<Value, W>, ITEMS>;
    #for item in ITEMS
    let at = offsets(min(first + item * THREADS, p.count - 1u), 0u);
    places[item] = at.x;
    chunks[item] = x_load(at.y);
    #end
    #for item in ITEMS
    if first + item * THREADS < p.count {
        y_store(places[item], chunks[item]);
    }
    #end
}
