// A thread fetches one chunk of the result.

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let place = place_of(job * W, p.count, p.inner);
    let index = bitcast<u32>(index_at(place));
    if index < p.len {
        y_store(job * W, x_load((place.x * p.len + index) * p.inner + place.z));
    } else {
        status_set(0u, 1u);
    }
}
