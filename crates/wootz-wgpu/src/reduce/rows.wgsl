// A team folds one part of one result, whose elements are packed lines. A step is one chunk.

#include line.wgsl VIEW=x STORES=0
#include team_fold.wgsl NAME=team_total TYPE=Acc OP=combine

fn run(group: u32) {
    let job = group / p.parts * (THREADS / TEAM) + tid / TEAM;
    let part = group % p.parts;
    let base = kept_offset(min(job, p.jobs - 1u));
    let end = min((part + 1u) * p.span, p.steps);

    var total = identity();
    for (var first = part * p.span + tid % TEAM; first < end; first += LOADS * TEAM) {
        var round_total = identity();
        #for load in LOADS
        let index = first + load * TEAM;
        let at = locate(min(index, end - 1u), p.chunks);
        let line = line_at(base + at.x);
        let values = x_load(chunk_index(line, at.y));
        var chunk_total = select(identity(), lift(values[0]), !RAGGED || in_line(line, at.y, 0u));
        #for w in W
        if w > 0u {
            chunk_total = combine(chunk_total, select(identity(), lift(values[w]), !RAGGED || in_line(line, at.y, w)));
        }
        #end
        round_total = combine(round_total, select(identity(), chunk_total, index < end));
        #end
        total = combine(total, round_total);
    }
    total = team_total(total);
    if tid % TEAM == 0u && job < p.jobs {
        y_set(job * p.parts + part, lower(combine(seed(), total)));
    }
}
