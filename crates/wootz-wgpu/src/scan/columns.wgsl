// A thread scans one part of W neighbouring strided lines, or with TOTALS just folds it. A step is one row.

#include fold.wgsl

fn run(group: u32) {
    // Going backwards starts with what the totalling pass has just left in the cache.
    let job = select(group, p.groups - 1u - group, CARRIED && !TOTALS) * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let inner = p.columns * W;
    let part = job / p.columns % p.parts;
    let top = job / p.columns / p.parts * p.steps * inner + job % p.columns * W;
    let origin = select(top, top + (p.steps - 1u) * inner, REVERSE);
    let stride = select(inner, 0u - inner, REVERSE);
    let end = min((part + 1u) * p.span, p.steps);

    var carry: array<Acc, W>;
    #for w in W
    carry[w] = select(seed(), identity(), TOTALS);
    #end
#if !TOTALS
#if CARRIED
    let carried = carries_load(job * W);
    #for w in W
    carry[w] = lift(carried[w]);
    #end
#end
#end
    var results: array<Value, W>;
    for (var first = part * p.span; first < end; first += LOADS) {
        var loaded: array<array<Value, W>, LOADS>;
        #for load in LOADS
        loaded[load] = x_load(origin + min(first + load, end - 1u) * stride);
        #end

        // Summing each round apart from the carry keeps rounding errors small.
        var sums: array<Acc, W>;
        #for w in W
        sums[w] = identity();
        #end
        #for load in LOADS
        #for w in W
        let through = combine(sums[w], select(identity(), lift(loaded[load][w]), first + load < end));
        #if !TOTALS
        results[w] = lower(combine(carry[w], select(through, sums[w], EXCLUSIVE)));
        #end
        sums[w] = through;
        #end
        #if !TOTALS
        if first + load < end {
            y_store(origin + (first + load) * stride, results);
        }
        #end
        #end
        #for w in W
        carry[w] = combine(carry[w], sums[w]);
        #end
    }
#if TOTALS
    #for w in W
    results[w] = lower(carry[w]);
    #end
    totals_store(job * W, results);
#end
}
