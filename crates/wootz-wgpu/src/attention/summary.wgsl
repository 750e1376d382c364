// What the gradient's kernels know of each row. A sequence's summaries are followed by one for each tile of its rows,
// whose range is the union of theirs.

struct Summary {
    range: vec2u,
    lse: f32,
    // The dot product of the row's y and dy.
    delta: f32,
}

fn row_tiles() -> u32 {
    return (p.rows + TILE - 1u) / TILE;
}

fn summary_offset(number: u32) -> u32 {
    return 4u * (sequence * (p.rows + row_tiles()) + number);
}

fn summary_of(number: u32) -> Summary {
    let words = summaries_load(summary_offset(number));
    return Summary(vec2(words[0], words[1]), bitcast<f32>(words[2]), bitcast<f32>(words[3]));
}
