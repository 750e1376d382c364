// A workgroup sorts LINES lines, each padded to a power of two.

const PADDED = 1u << LEVELS;
const LINES = SIZE / PADDED;

// The line and the index in it that this thread loads and stores, such that neighbouring threads meet neighbours in memory.
fn share(item: u32) -> vec2u {
    let n = item * THREADS + tid;
    return select(vec2(n / PADDED, n % PADDED), vec2(n % LINES, n / LINES), STRIDED);
}

fn start_of(line: u32) -> u32 {
    return select(line * p.len, line_start(line, p.inner), STRIDED);
}

fn run(group: u32) {
    #for item in 8
    let own = share(item);
    let bits = x_get(start_of(min(group * LINES + own.x, p.lines - 1u)) + min(own.y, p.len - 1u) * p.inner);
    // Padding has the last key and the last indices, so it stays behind every element.
    keys[cell(own.x * PADDED + own.y)] = select(Bits(0xffffffffu), key_of(bits), own.y < p.len);
    origins[cell(own.x * PADDED + own.y)] = own.y;
    #end
    sort_runs(LEVELS);

    #for item in 8
    let own = share(item);
    let line = group * LINES + own.x;
    if line < p.lines && own.y < p.len {
        let start = start_of(line);
        let origin = origins[cell(own.x * PADDED + own.y)];
        #if TOP
        put_top(line, 0u, own.y, origin);
        #else
        #if INDICES
        y_set(start + own.y * p.inner, permutation_entry(start, origin));
        #else
        y_set(start + own.y * p.inner, x_get(start + origin * p.inner));
        #end
        #end
    }
    #end
}
