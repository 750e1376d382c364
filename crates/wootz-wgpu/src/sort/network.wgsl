// A workgroup sorts LINES lines, each padded to a power of two.

const PADDED = 1u << LEVELS;
const LINES = SIZE / PADDED;
const SPARE_CELLS = 0u;

// The line and the index in it that this thread loads and stores, such that neighbouring threads meet neighbours in memory.
fn share(item: u32) -> vec2u {
    let n = item * THREADS + tid;
    return select(vec2(n / PADDED, n % PADDED), vec2(n % LINES, n / LINES), STRIDED);
}

fn start_of(line: u32) -> u32 {
    return select(line * p.len, line_start(line, p.inner), STRIDED);
}

#if ORIGINS
fn sorted_by(bits: Bits, index: u32) -> Bits {
    return key_of(bits);
}
#else
// A key that gives its element back, so that no index need travel with it.
#if INFINITY
// NaNs all have one key, and their indices go into its lowest bits, which no number's key shares with them.
fn sorted_by(bits: u32, index: u32) -> u32 {
    let key = key_of(bits) << (32u - ELEMENT_BITS);
    return select(key, (key & ~(SIZE - 1u)) | index, (bits & (SIGN - 1u)) > INFINITY);
}

fn element_of(key: u32, start: u32) -> u32 {
    if (key ^ p.descending) >= 0xffff0000u {
        return x_get(start + key % SIZE * p.inner);
    }
    let ascending = (key ^ p.descending) >> (32u - ELEMENT_BITS);
    return ascending ^ select(SIGN | (SIGN - 1u), SIGN, ascending >= SIGN);
}
#else
fn sorted_by(bits: Bits, index: u32) -> Bits {
    return key_of(bits);
}

fn element_of(key: Bits, start: u32) -> Bits {
    return key_of(key);
}
#end
#end

fn run(group: u32) {
    #for item in 8
    let own = share(item);
    let bits = x_get(start_of(min(group * LINES + own.x, p.lines - 1u)) + min(own.y, p.len - 1u) * p.inner);
    // Padding has the last key and the last indices, so it stays behind every element.
    store(cell(own.x * PADDED + own.y), Entry(select(Bits(0xffffffffu), sorted_by(bits, own.y), own.y < p.len), own.y));
    #end
    sort_runs(LEVELS);

    #for item in 8
    let own = share(item);
    let line = group * LINES + own.x;
    if line < p.lines && own.y < p.len {
        let start = start_of(line);
        let entry = entry_at(cell(own.x * PADDED + own.y));
        #if TOP
        put_top(line, 0u, own.y, entry.index);
        #else
        #if INDICES
        y_set(start + own.y * p.inner, permutation_entry(start, entry.index));
        #else
        y_set(start + own.y * p.inner, element_of(entry.key, start));
        #end
        #end
    }
    #end
}
