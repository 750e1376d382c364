// A thread counts the indices of a line that are below one value, from 0 to `p.len`. That is where the value's run starts.

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let place = place_of(job, p.len + 1u, select(1u, p.inner, PER_INNER));
    var low = 0u;
    var high = p.count;
    while low < high {
        let middle = (low + high) / 2u;
        let below = index_at(position_of(place, middle)) < i32(place.y);
        low = select(low, middle + 1u, below);
        high = select(middle, high, below);
    }
    starts_set(job, low);
    if (place.y == 0u && low > 0u) || (place.y == p.len && low < p.count) {
        status_set(0u, 1u);
    }
}
