// A thread makes one chunk of W halves. What lies beyond the end of a line is zero.

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let chunks = (p.len + W - 1u) / W;
    let first = job / p.inner % chunks * W;
    let line = job / p.inner / chunks;
    let matrix = line / p.rows;
    let row = line % p.rows;
#if SCALED
    let shift = shift_of(panel_range(matrix * p.panels + select(first, row, DEEP) / PANEL));
#end
    var bits: Element;
    #for w in W
    let element = source_get(matrix, row, first + w, job % p.inner);
    #if SCALED
    let half = f16_bits(shifted(bitcast<f32>(element << 16u), shift));
    #else
    let half = element;
    #end
    bits[w / 2u] |= select(0u, half, first + w < p.len) << (w % 2u * 16u);
    #end
    y_set(job, bits);
}
