// A thread takes one chunk of the source, in the sorted order of the indices, and stores it if it is the last of its run.

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    var place = place_of(job * W, p.count, p.inner);
    var next = -1;
#if SORTED
    if place.y + 1u < p.count {
        next = index_at(position_of(place, place.y + 1u));
    }
    place = position_of(place, place.y);
#end
    let index = index_at(place);
    if bitcast<u32>(index) >= p.len {
        status_set(0u, 1u);
    } else if index != next {
        let chunk = x_load((place.x * p.count + place.y) * p.inner + place.z);
        y_store((place.x * p.len + u32(index)) * p.inner + place.z, chunk);
    }
}
