// A team computes ROWS × COLUMNS results over one part of the depth, straight from memory. Its rows and columns are
// spread out, so that neighbouring teams have neighbouring ones.

#include team_fold.wgsl NAME=team_sum TYPE=f32 OP=add

fn run(group: u32) {
    let down = (p.m + ROWS - 1u) / ROWS;
    let across = (p.n + COLUMNS - 1u) / COLUMNS;
    let job = group * (THREADS / TEAM) + tid / TEAM;
    let left = job % across;
    let top = job / across % down;
    let batch = job / across / down % p.batch;
    let part = job / across / down / p.batch;
    // A spare team of the last workgroup starts beyond the depth.
    let begin = min(part, p.k / p.span + 1u) * p.span;
    let end = min(begin + p.span, p.k);

    var rows: array<Line, ROWS>;
    var columns: array<Line, COLUMNS>;
    #for i in ROWS
    rows[i] = a_line(batch, min(top + i * down, p.m - 1u));
    #end
    #for j in COLUMNS
    columns[j] = b_line(batch, min(left + j * across, p.n - 1u));
    #end

    var sums: array<array<f32, COLUMNS>, ROWS>;
    // The sums of the blocks that have ended.
    var earlier: array<array<f32, COLUMNS>, ROWS>;
    for (var first = begin + tid % TEAM; first < end; first += LOADS * TEAM) {
        #if BLOCKED
        if first % BLOCK < LOADS * TEAM {
            #for i in ROWS
            #for j in COLUMNS
            earlier[i][j] += sums[i][j];
            sums[i][j] = 0.0;
            #end
            #end
        }
        #end
        #for load in LOADS
        let k = first + load * TEAM;
        let step_a = a_step(min(k, end - 1u));
        let step_b = b_step(min(k, end - 1u));
        var b: array<f32, COLUMNS>;
        #for j in COLUMNS
        b[j] = b_fetch(columns[j], step_b);
        #end
        #for i in ROWS
        let a = a_fetch(rows[i], step_a);
        #for j in COLUMNS
        sums[i][j] = select(sums[i][j], fma(a, b[j], sums[i][j]), k < end);
        #end
        #end
        #end
    }

    #for i in ROWS
    #for j in COLUMNS
    let sum = team_sum(select(sums[i][j], earlier[i][j] + sums[i][j], BLOCKED));
    let row = top + i * down;
    let column = left + j * across;
    if tid % TEAM == 0u && begin < p.k && row < p.m && column < p.n {
        put(row_offset(part, batch, row) + column_offset(column), sum, true);
    }
    #end
    #end
}
