// A team normalises the segment of one row of scores, and zeroes the rest of the row.

#include line.wgsl VIEW=a STORES=1
#include team_fold.wgsl NAME=team_max TYPE=f32 OP=max
#include team_fold.wgsl NAME=team_sum TYPE=f32 OP=add

struct Segment {
    line: Line,
    start: u32,
    len: u32,
}

fn in_segment(segment: Segment, chunk: u32, w: u32) -> bool {
    return chunk * W + w - segment.line.skew - segment.start < segment.len;
}

fn second_input(at: u32) -> array<f32, W> {
#if GRAD
    return b_load(at);
#else
    return array<f32, W>();
#end
}

fn run(group: u32) {
    let job = group * (THREADS / TEAM) + tid / TEAM;
    let row = min(job, p.rows - 1u);
    let position = row % p.len;
    let at = row / p.len / p.heads * 2u * p.len + position;
    let start = bounds_get(at);
    let end = bounds_get(at + p.len);
    let valid = start >= 0 && end <= i32(p.len);
    if start < end && !valid {
        status_set(0u, 1u);
    }
    let cut = select(end, min(end, i32(position) + 1), CAUSAL);
    let line = line_at(row * p.len);
    var segment = Segment(line, 0u, 0u);
    if valid && start < cut && job < p.rows {
        segment = Segment(line, u32(start), u32(cut - start));
    }
    let first_chunk = (line.skew + segment.start) / W;
    let end_chunk = select((line.skew + segment.start + segment.len + W - 1u) / W, 0u, segment.len == 0u);

    var peak = LOWEST;
#if !GRAD
    for (var chunk = first_chunk + tid % TEAM; chunk < end_chunk; chunk += TEAM) {
        let a = a_load(chunk_index(line, chunk));
        #for w in W
        peak = max(peak, select(LOWEST, a[w], in_segment(segment, chunk, w)));
        #end
    }
    peak = team_max(peak);
#end
    var sum = 0.0;
    for (var chunk = first_chunk + tid % TEAM; chunk < end_chunk; chunk += TEAM) {
        let a = a_load(chunk_index(line, chunk));
        let b = second_input(chunk_index(line, chunk));
        #for w in W
        sum += select(0.0, term(a[w], b[w], peak), in_segment(segment, chunk, w));
        #end
    }
    let factor = factor_of(team_sum(sum));

    // Each thread keeps to the chunks that it has read, so that writing in place needs no barrier.
    for (var chunk = (first_chunk + tid) % TEAM; chunk < line.chunks && job < p.rows; chunk += TEAM) {
        var results = array<f32, W>();
        if chunk >= first_chunk && chunk < end_chunk {
            let a = a_load(chunk_index(line, chunk));
            let b = second_input(chunk_index(line, chunk));
            #for w in W
            results[w] = select(0.0, result(a[w], b[w], peak, factor), in_segment(segment, chunk, w));
            #end
        }
        store_in_line(line, chunk, results);
    }
}
