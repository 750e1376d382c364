// A workgroup summarises a tile of rows, with a team for each row.

#include team_fold.wgsl NAME=team_sum TYPE=f32 OP=add

fn run(group: u32) {
    let tile = group % row_tiles();
    sequence = group / row_tiles();
    var seen = NO_KEYS;
    for (var done = 0u; done < TILE; done += THREADS / TEAM) {
        let unclamped = tile * TILE + done + tid / TEAM;
        let row = min(unclamped, p.rows - 1u);
        var delta = 0.0;
        for (var quad = tid % TEAM; quad < QUADS; quad += TEAM) {
            delta += dot(y_quad(row, quad), dy_quad(row, quad));
        }
        delta = team_sum(delta);
        if tid % TEAM == 0u && unclamped < p.rows {
            let lse = bitcast<u32>(lse_get(lse_offset(row)));
            let range = select(visible(row), NO_KEYS, lse == MINUS_INFINITY_BITS);
            summaries_store(summary_offset(row), array(range.x, range.y, lse, bitcast<u32>(delta)));
            seen = union_of(seen, range);
        }
    }
    seen = workgroup_union(seen);
    if tid == 0u {
        summaries_store(summary_offset(p.rows + tile), array(seen.x, seen.y, 0u, 0u));
    }
}
