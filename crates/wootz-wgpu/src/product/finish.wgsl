// A team adds up the partial sums of one result.

#include team_fold.wgsl NAME=team_sum TYPE=f32 OP=add

fn run(group: u32) {
    let results = p.batch * p.m * p.n;
    let job = group * (THREADS / TEAM) + tid / TEAM;
    var sum = 0.0;
    for (var part = tid % TEAM; part < p.parts; part += TEAM) {
        sum += partial_get(part * results + min(job, results - 1u));
    }
    sum = team_sum(sum);
    if tid % TEAM == 0u && job < results {
        let row = job / p.n;
        c_put(c_row(row / p.m, row % p.m) + c_column(job % p.n), sum, true);
    }
}
