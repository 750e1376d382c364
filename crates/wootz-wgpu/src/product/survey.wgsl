// A workgroup finds the range of a block of PANEL × PANEL elements.

#include team_fold.wgsl NAME=team_range TYPE=vec2u OP=max

fn run(group: u32) {
    let across = (p.len + PANEL - 1u) / PANEL;
    let down = (p.rows + PANEL - 1u) / PANEL;
    let top = group / across % down * PANEL + tid / PANEL;
    let index = group % across * PANEL + tid % PANEL;
    var range = vec2(0u);
    for (var done = 0u; done < PANEL; done += 16u * THREADS / PANEL) {
        #for load in 16
        let row = min(top + done + load * THREADS / PANEL, p.rows - 1u);
        range = max(range, range_of(source_get(group / across / down, row, index, 0u)));
        #end
    }
    range = team_range(range);
    if tid < 2u {
        ranges_set(2u * group + tid, range[tid]);
    }
}
