// A workgroup streams one part of a line past its network, which takes in only those entries that precede the k-th
// best so far. When it is full it is sorted, and all but the first k are dropped. Entries arrive in an order that
// depends on timing, but no two are equal, so the first k do not.

// For those with nothing to store.
const SPARE_CELLS = 1u;

// How many entries have asked for a cell.
var<workgroup> count: atomic<u32>;

fn last_entry() -> Entry {
    return Entry(Bits(0xffffffffu), 0xffffffffu);
}

// Sorts the first `held` entries, of which there are at least k, and returns the k-th.
fn keep_first(held: u32) -> Entry {
    #for item in 8
    let position = item * THREADS + tid;
    store(select(SIZE, cell(position), position >= held), last_entry());
    #end
    atomicStore(&count, p.k);
    sort_runs(32u - countLeadingZeros(min(held, SIZE) - 1u));
    return entry_at(cell(p.k - 1u));
}

fn run(group: u32) {
    let line = group / p.parts;
    let part = group % p.parts;
    let start = line_start(line, p.inner);
    let end = select((part + 1u) * p.span, p.len, part + 1u == p.parts);
    var first = part * p.span;
    var limit = last_entry();
    atomicStore(&count, 0u);
    workgroupBarrier();

    var entries: array<Entry, ITEMS>;
    var waits: array<bool, ITEMS>;
    var overflowed = false;
    while overflowed || first < end {
        if !overflowed {
            #for item in ITEMS
            let index = first + item * THREADS + tid;
            entries[item] = Entry(key_of(x_get(start + min(index, end - 1u) * p.inner)), index);
            waits[item] = index < end;
            #end
            first += ITEMS * THREADS;
        }
        #for item in ITEMS
        waits[item] &= precedes(entries[item], limit);
        if waits[item] {
            let position = atomicAdd(&count, 1u);
            if position < SIZE {
                store(cell(position), entries[item]);
                waits[item] = false;
            }
        }
        #end
        let held = workgroupUniformLoad(&count);
        overflowed = held > SIZE;
        if overflowed || first >= end {
            limit = keep_first(held);
        }
    }
    for (var rank = tid; rank < p.k; rank += THREADS) {
        put_top(line, part, rank, origins[cell(rank)]);
    }
}
