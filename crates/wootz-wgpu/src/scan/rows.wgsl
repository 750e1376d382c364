// A team scans one part of a packed line, or with TOTALS just folds it. A step is one chunk.

#include line.wgsl VIEW=x STORES=!TOTALS
#if TOTALS
#include team_fold.wgsl NAME=team_total TYPE=Acc OP=combine
#else
#include team_scan.wgsl NAME=team_scan TYPE=Acc OP=combine BACKWARD=false
#end

fn chunk_of_step(index: u32) -> u32 {
    // A step past the end gives a chunk past the end in either direction.
    return select(index, p.steps - 1u - index, REVERSE && index < p.steps);
}

#if !TOTALS
#if STRIPED
#include team_stripe.wgsl NAME=stripe TYPE=Value W=W
#end

// Stores the results of this thread's step, if its line `exists`. The whole workgroup calls it together.
fn store(line: Line, index: u32, results: array<Value, W>, exists: bool) {
#if STRIPED
    let striped = stripe(results);
    #for i in W
    let place = i * TEAM + tid % TEAM;
    let position = chunk_of_step(index - tid % TEAM + place / W) * W + place % W;
    if exists && position < p.len {
        y_set(line.begin + position, striped[i]);
    }
    #end
#else
    if exists {
        store_in_line(line, chunk_of_step(index), results);
    }
#end
}
#end

fn run(in_order: u32) {
    // Going backwards starts with what the totalling pass has just left in the cache.
    let group = select(in_order, p.groups - 1u - in_order, CARRIED && !TOTALS);
    let job = group / p.parts * (THREADS / TEAM) + tid / TEAM;
    let part = group % p.parts;
    let line = line_at(min(job, p.jobs - 1u) * p.len);
    let start = part * p.span + tid % TEAM;

    var carry = select(seed(), identity(), TOTALS);
#if !TOTALS
#if CARRIED
    carry = carries_get(min(job, p.jobs - 1u) * p.parts + part);
#end
#end
    for (var done = 0u; done < p.span; done += LOADS * TEAM) {
        var loaded: array<array<Input, W>, LOADS>;
        #for load in LOADS
        loaded[load] = x_load(chunk_index(line, chunk_of_step(start + done + load * TEAM)));
        #end

        var round_total = identity();
        #for load in LOADS
        let chunk = chunk_of_step(start + done + load * TEAM);
        var prefixes: array<Acc, W>;
        var sum = identity();
        #for i in W
        const w = select(i, W - 1u - i, REVERSE);
        let element = select(identity(), lift(loaded[load][w]), in_line(line, chunk, w));
        let through = select(combine(sum, element), element, i == 0u);
        #if !TOTALS
        prefixes[w] = select(through, sum, EXCLUSIVE);
        #end
        sum = through;
        #end

        #if TOTALS
        round_total = combine(round_total, sum);
        #else
        let scanned = team_scan(sum, identity());
        let before = combine(carry, combine(round_total, scanned.before));
        round_total = combine(round_total, scanned.total);
        var results: array<Value, W>;
        #for w in W
        results[w] = lower(combine(before, prefixes[w]));
        #end
        store(line, start + done + load * TEAM, results, job < p.jobs);
        #end
        #end
        carry = combine(carry, round_total);
    }
#if TOTALS
    let total = team_total(carry);
    if tid % TEAM == 0u && job < p.jobs {
        totals_set(job * p.parts + part, lower(total));
    }
#end
}
