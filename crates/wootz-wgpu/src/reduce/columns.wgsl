// A column of threads folds one part of W neighbouring results. A step is one row.

#include column_fold.wgsl NAME=column_totals TYPE=Acc OP=combine W=W

const DOWN = THREADS / ACROSS;

fn run(group: u32) {
    // Workgroups that run together read neighbouring columns of the same rows.
    let side_by_side = p.groups / p.parts;
    let job = group % side_by_side * ACROSS + tid % ACROSS;
    let part = group / side_by_side;
    let kept = min(job, p.jobs - 1u) / p.columns;
    let column = min(job, p.jobs - 1u) % p.columns * W;
    let inner = p.columns * W;
    let base = kept_offset(kept) + column;
    let end = min((part + 1u) * p.span, p.steps);

    var totals: array<Acc, W>;
    #for w in W
    totals[w] = identity();
    #end
    for (var first = part * p.span + tid / ACROSS; first < end; first += LOADS * DOWN) {
        #for load in LOADS
        let index = first + load * DOWN;
        let at = locate(min(index, end - 1u), p.len);
        let values = x_load(base + at.x + at.y * inner);
        #for w in W
        totals[w] = combine(totals[w], select(identity(), lift(values[w]), index < end));
        #end
        #end
    }
    totals = column_totals(totals);
    if tid < ACROSS && job < p.jobs {
        #for w in W
        y_set((kept * p.parts + part) * inner + column + w, lower(combine(seed(), totals[w])));
        #end
    }
}
