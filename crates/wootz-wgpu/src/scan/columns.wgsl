// A column of threads scans one part of W neighbouring strided lines, or with TOTALS just folds it. A step is one row,
// and in each round a thread takes LOADS neighbouring ones.

const DOWN = THREADS / ACROSS;

#if TOTALS
#include column_fold.wgsl NAME=column_totals TYPE=Acc OP=combine W=W
#else
struct Scanned {
    before: array<Acc, W>,
    total: array<Acc, W>,
}

var<workgroup> cells: array<Acc, THREADS * W>;

fn publish(values: array<Acc, W>) {
    workgroupBarrier();
    #for w in W
    cells[w * THREADS + tid] = values[w];
    #end
    workgroupBarrier();
}

// The value of the thread that is `distance` threads earlier, if there is one.
fn earlier(w: u32, distance: u32) -> Acc {
    return select(identity(), cells[w * THREADS + (tid - distance) % THREADS], tid >= distance);
}

// The fold of the values of the threads above this one, and that of the whole column.
fn column_scan(values: array<Acc, W>) -> Scanned {
    var through = values;
    for (var distance = ACROSS; distance < THREADS; distance *= 2u) {
        publish(through);
        #for w in W
        through[w] = combine(earlier(w, distance), through[w]);
        #end
    }
    if DOWN > 1u {
        publish(through);
    }
    var scanned: Scanned;
    #for w in W
    scanned.before[w] = select(identity(), earlier(w, ACROSS), DOWN > 1u);
    scanned.total[w] = select(through[w], cells[w * THREADS + (THREADS - ACROSS) + tid % ACROSS], DOWN > 1u);
    #end
    return scanned;
}
#end

fn run(in_order: u32) {
    // Going backwards starts with what the totalling pass has just left in the cache.
    let group = select(in_order, p.groups - 1u - in_order, CARRIED && !TOTALS);
    let side_by_side = p.groups / p.parts;
    let unclamped = group % side_by_side * ACROSS + tid % ACROSS;
    let job = min(unclamped, p.jobs - 1u);
    let part = group / side_by_side;
    let inner = p.columns * W;
    let top = job / p.columns * p.steps * inner + job % p.columns * W;
    let origin = select(top, top + (p.steps - 1u) * inner, REVERSE);
    let stride = select(inner, 0u - inner, REVERSE);
    let end = min((part + 1u) * p.span, p.steps);
    let total_at = (job / p.columns * p.parts + part) * inner + job % p.columns * W;

    var carry: array<Acc, W>;
    #for w in W
    carry[w] = select(seed(), identity(), TOTALS);
    #end
#if !TOTALS
#if CARRIED
    carry = carries_load(total_at);
#end
#end
    var results: array<Value, W>;
    for (var done = part * p.span; done < end; done += LOADS * DOWN) {
        let first = done + tid / ACROSS * LOADS;
        // Each row's fold with this thread's rows before it.
        var through: array<array<Acc, W>, LOADS>;
        #for load in LOADS
        const previous = max(load, 1u) - 1u;
        let loaded = x_load(origin + min(first + load, end - 1u) * stride);
        #for w in W
        let element = select(identity(), lift(loaded[w]), first + load < end);
        through[load][w] = select(element, combine(through[previous][w], element), load > 0u);
        #end
        #end

        #if TOTALS
        #for w in W
        carry[w] = combine(carry[w], through[LOADS - 1u][w]);
        #end
        #else
        let scanned = column_scan(through[LOADS - 1u]);
        #for load in LOADS
        const previous = max(load, 1u) - 1u;
        #for w in W
        let own = select(through[load][w], select(identity(), through[previous][w], load > 0u), EXCLUSIVE);
        results[w] = lower(combine(combine(carry[w], scanned.before[w]), own));
        #end
        if first + load < end && unclamped < p.jobs {
            y_store(origin + (first + load) * stride, results);
        }
        #end
        #for w in W
        carry[w] = combine(carry[w], scanned.total[w]);
        #end
        #end
    }
#if TOTALS
    carry = column_totals(carry);
    #for w in W
    results[w] = lower(carry[w]);
    #end
    if tid < ACROSS && unclamped < p.jobs {
        totals_store(total_at, results);
    }
#end
}
