// A bitonic network in workgroup memory. A thread takes the 8 entries whose positions differ in three neighbouring
// bits, and so does three stages of the network for one trip through that memory.

const SIZE = 8u * THREADS;

struct Entry {
    key: Bits,
    index: u32,
}

var<workgroup> keys: array<Bits, SIZE + SPARE_CELLS>;
var<workgroup> origins: array<u32, SIZE + SPARE_CELLS>;

// Without ORIGINS, there are only keys.
fn entry_at(at: u32) -> Entry {
#if ORIGINS
    return Entry(keys[at], origins[at]);
#else
    return Entry(keys[at], 0u);
#end
}

fn store(at: u32, entry: Entry) {
    keys[at] = entry.key;
#if ORIGINS
    origins[at] = entry.index;
#end
}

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

// Does the stages of merge number `level` for bits `top - 1` down to `low`, which are at most three.
fn stages(level: u32, levels: u32, top: u32, low: u32) {
    let first = ((tid >> low) << (low + 3u)) | (tid & ((1u << low) - 1u));
    var entries: array<Entry, 8>;
    #for i in 8
    entries[i] = entry_at(cell(first) ^ cell(i << low));
    #end
    // Runs alternate in direction, until the last merge.
    let direction = (1u << level) & ((1u << levels) - 1u);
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
    store(cell(first) ^ cell(i << low), entries[i]);
    #end
}

// Sorts each run of 2^levels entries. The whole workgroup calls it together.
fn sort_runs(levels: u32) {
    workgroupBarrier();
    for (var level = 1u; level <= levels; level++) {
        for (var top = level; top > 0u; top = max(top, 3u) - 3u) {
            stages(level, levels, top, max(top, 3u) - 3u);
            workgroupBarrier();
        }
    }
}
