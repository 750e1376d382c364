// A thread joins the parts of one quad of a row, in order.

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let quad = job % QUADS;
    let row = job / QUADS % p.rows;
    sequence = job / QUADS / p.rows;
    var peak = LOWEST;
    for (var part = 0u; part < p.parts; part++) {
        peak = max(peak, partial_load(partial_offset(row, part, QUADS))[0]);
    }
    var sums = vec4(0.0);
    var total = 0.0;
    for (var part = 0u; part < p.parts; part++) {
        let summary = partial_load(partial_offset(row, part, QUADS));
        let terms = partial_load(partial_offset(row, part, quad));
        let fade = exp(pinned(summary[0] - peak));
        total += fade * summary[1];
        sums += fade * vec4(terms[0], terms[1], terms[2], terms[3]);
    }
    finish(row, 0u, quad, sums, peak, total);
}
