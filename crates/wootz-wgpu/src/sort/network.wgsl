// A bitonic network over LINES lines, each padded to a power of two. A thread takes the 8 entries whose positions
// differ in three neighbouring bits, and so does three stages of the network for one trip through workgroup memory.

const PADDED = 1u << LEVELS;
const SIZE = 8u * THREADS;
const LINES = SIZE / PADDED;

struct Entry {
    key: Bits,
    index: u32,
}

var<workgroup> keys: array<Bits, SIZE>;
var<workgroup> origins: array<u32, SIZE>;

// Spreads positions over the banks, whichever three bits a thread covers.
fn cell(position: u32) -> u32 {
    return position ^ ((position >> 3u) & 31u);
}

fn precedes(a: Entry, b: Entry) -> bool {
#if WIDE
    return select(a.key.y < b.key.y, select(a.key.x < b.key.x, a.index < b.index, a.key.x == b.key.x), a.key.y == b.key.y);
#else
    return select(a.key < b.key, a.index < b.index, a.key == b.key);
#end
}

// The line and the index in it that this thread loads and stores, such that neighbouring threads meet neighbours in memory.
fn share(item: u32) -> vec2u {
    let n = item * THREADS + tid;
    return select(vec2(n / PADDED, n % PADDED), vec2(n % LINES, n / LINES), STRIDED);
}

fn start_of(line: u32) -> u32 {
    return select(line * p.len, line_start(line, p.inner), STRIDED);
}

// Does the stages of merge number `level` for bits `top - 1` down to `low`, which are at most three.
fn stages(level: u32, top: u32, low: u32) {
    let first = ((tid >> low) << (low + 3u)) | (tid & ((1u << low) - 1u));
    var entries: array<Entry, 8>;
    #for i in 8
    let at = cell(first) ^ cell(i << low);
    entries[i] = Entry(keys[at], origins[at]);
    #end
    // Runs alternate in direction, until the last merge.
    let direction = (1u << level) & (PADDED - 1u);
    #for stage in 3
    const bit = 2u - stage;
    if low + bit < top {
        #for pair in 4
        const i = ((pair >> bit) << (bit + 1u)) | (pair & ((1u << bit) - 1u));
        const j = i | (1u << bit);
        let a = entries[i];
        let b = entries[j];
        let swap = precedes(b, a) == (((first | (i << low)) & direction) == 0u);
        entries[i] = Entry(select(a.key, b.key, swap), select(a.index, b.index, swap));
        entries[j] = Entry(select(b.key, a.key, swap), select(b.index, a.index, swap));
        #end
    }
    #end
    #for i in 8
    let at = cell(first) ^ cell(i << low);
    keys[at] = entries[i].key;
    origins[at] = entries[i].index;
    #end
}

fn run(group: u32) {
    #for item in 8
    let own = share(item);
    let bits = x_get(start_of(min(group * LINES + own.x, p.lines - 1u)) + min(own.y, p.len - 1u) * p.inner);
    // Padding has the last key and the last indices, so it stays behind every element.
    keys[cell(own.x * PADDED + own.y)] = select(Bits(0xffffffffu), key_of(bits), own.y < p.len);
    origins[cell(own.x * PADDED + own.y)] = own.y;
    #end
    workgroupBarrier();

    for (var level = 1u; level <= LEVELS; level++) {
        for (var top = level; top > 0u; top = max(top, 3u) - 3u) {
            stages(level, top, max(top, 3u) - 3u);
            workgroupBarrier();
        }
    }

    #for item in 8
    let own = share(item);
    let line = group * LINES + own.x;
    if line < p.lines && own.y < p.len {
        let start = start_of(line);
        let origin = origins[cell(own.x * PADDED + own.y)];
        #if INDICES
        y_set(start + own.y * p.inner, permutation_entry(start, origin));
        #else
        y_set(start + own.y * p.inner, x_get(start + origin * p.inner));
        #end
    }
    #end
}
