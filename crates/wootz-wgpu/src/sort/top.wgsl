// Stores element `origin` of a line as number `rank` of the first `p.k` of one part of it.
fn put_top(line: u32, part: u32, rank: u32, origin: u32) {
    if rank < p.k {
        let source = line_start(line, p.inner) + origin * p.inner;
        let at = ((line / p.inner * p.parts + part) * p.k + rank) * p.inner + line % p.inner;
        y_set(at, x_get(source));
        #if CANDIDATES
        indices_set(at, old_indices_get(source));
        #else
        indices_set(at, vec2(origin, 0u));
        #end
    }
}
