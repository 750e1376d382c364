// A column of threads holds one part of W neighbouring strided lines. It finds the part's summaries, or applies the
// lines', or does both.

#include column_fold.wgsl NAME=column_max TYPE=f32 OP=max W=W
#include column_fold.wgsl NAME=column_sum TYPE=f32 OP=add W=W

const DOWN = THREADS / ACROSS;

fn run(in_order: u32) {
    // Going backwards starts with what the summarising pass has just left in the cache.
    let group = select(p.groups - 1u - in_order, in_order, SUMMARISES);
    let side_by_side = p.groups / p.parts;
    let unclamped = group % side_by_side * ACROSS + tid % ACROSS;
    let job = min(unclamped, p.jobs - 1u);
    let part = group / side_by_side;
    let inner = p.columns * W;
    let top = job / p.columns * p.len * inner + job % p.columns * W;
    let first = part * LOADS * DOWN + tid / ACROSS;

    var a: array<array<f32, W>, LOADS>;
    var b: array<array<f32, W>, LOADS>;
    #for load in LOADS
    let at = top + min(first + load * DOWN, p.len - 1u) * inner;
    a[load] = a_load(at);
    #if GRAD
    b[load] = b_load(at);
    #end
    #end

    var peaks: array<f32, W>;
    var sums: array<f32, W>;
#if SUMMARISES
#if !GRAD
    #for w in W
    peaks[w] = LOWEST;
    #for load in LOADS
    // A row beyond the line repeats the last one, which does no harm to a maximum.
    peaks[w] = max(peaks[w], a[load][w]);
    #end
    #end
    peaks = column_max(peaks);
#end
    #for load in LOADS
    #for w in W
    sums[w] += select(0.0, term(a[load][w], b[load][w], peaks[w]), first + load * DOWN < p.len);
    #end
    #end
    sums = column_sum(sums);
#else
    #for w in W
    let summary = bitcast<vec2f>(summaries_get(job * W + w));
    peaks[w] = summary.x;
    sums[w] = summary.y;
    #end
#end

    if unclamped >= p.jobs {
        return;
    }
#if APPLIES
    var factors: array<f32, W>;
    #for w in W
    factors[w] = factor_of(sums[w]);
    #end
    #for load in LOADS
    var results: array<f32, W>;
    #for w in W
    results[w] = result(a[load][w], b[load][w], peaks[w], factors[w]);
    #end
    if first + load * DOWN < p.len {
        y_store(top + (first + load * DOWN) * inner, results);
    }
    #end
#else
    if tid < ACROSS {
        #for w in W
        summaries_set((job * W + w) * p.parts + part, bitcast<vec2u>(vec2(peaks[w], sums[w])));
        #end
    }
#end
}
