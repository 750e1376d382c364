// A team holds one part of a packed line. It finds the part's summary, or applies the line's, or does both.

#include line.wgsl VIEW=a STORES=APPLIES
#include team_fold.wgsl NAME=team_max TYPE=f32 OP=max
#include team_fold.wgsl NAME=team_sum TYPE=f32 OP=add

fn run(in_order: u32) {
    // Going backwards starts with what the summarising pass has just left in the cache.
    let group = select(p.groups - 1u - in_order, in_order, SUMMARISES);
    let job = group / p.parts * (THREADS / TEAM) + tid / TEAM;
    let part = group % p.parts;
    let line = line_at(min(job, p.jobs - 1u) * p.len);
    let first = part * LOADS * TEAM + tid % TEAM;

    var a: array<array<f32, W>, LOADS>;
    var b: array<array<f32, W>, LOADS>;
    #for load in LOADS
    a[load] = a_load(chunk_index(line, first + load * TEAM));
    #if GRAD
    b[load] = b_load(chunk_index(line, first + load * TEAM));
    #end
    #end

#if SUMMARISES
    var peak = LOWEST;
#if !GRAD
    #for load in LOADS
    #for w in W
    // A chunk beyond the line repeats the last one, which does no harm to a maximum.
    peak = max(peak, select(LOWEST, a[load][w], !RAGGED || in_line(line, first + load * TEAM, w)));
    #end
    #end
    peak = team_max(peak);
#end
    var sum = 0.0;
    #for load in LOADS
    var chunk_sum = 0.0;
    #for w in W
    chunk_sum += select(0.0, term(a[load][w], b[load][w], peak), !RAGGED || in_line(line, first + load * TEAM, w));
    #end
    sum += select(0.0, chunk_sum, first + load * TEAM < line.chunks);
    #end
    let summary = vec2(peak, team_sum(sum));
#else
    let summary = bitcast<vec2f>(summaries_get(min(job, p.jobs - 1u)));
#end

    if job >= p.jobs {
        return;
    }
#if APPLIES
    let factor = factor_of(summary.y);
    #for load in LOADS
    var results: array<f32, W>;
    #for w in W
    results[w] = result(a[load][w], b[load][w], summary.x, factor);
    #end
    store_in_line(line, first + load * TEAM, results);
    #end
#else
    if tid % TEAM == 0u {
        summaries_set(job * p.parts + part, bitcast<vec2u>(summary));
    }
#end
}
