// The operands of C = alpha A B + beta C. Lines and steps are offsets.

alias Line = u32;

fn a_line(batch: u32, row: u32) -> u32 {
    return batch * p.a_batch + row * select(1u, p.a_leading, A_ALONG_K);
}

fn a_step(k: u32) -> u32 {
    return k * select(p.a_leading, 1u, A_ALONG_K);
}

fn a_fetch(line: u32, at: u32) -> f32 {
    return f32(a_get(line + at));
}

fn b_line(batch: u32, column: u32) -> u32 {
    return batch * p.b_batch + column * select(1u, p.b_leading, B_ALONG_K);
}

fn b_step(k: u32) -> u32 {
    return k * select(p.b_leading, 1u, B_ALONG_K);
}

fn b_fetch(line: u32, at: u32) -> f32 {
    return f32(b_get(line + at));
}

fn c_row(batch: u32, row: u32) -> u32 {
    return (batch * p.m + row) * p.n;
}

fn c_column(column: u32) -> u32 {
    return column;
}

fn c_put(at: u32, sum: f32) {
    // As in BLAS, a factor of zero means that the product does not count, whatever it holds.
    let scaled = select(p.alpha * sum, 0.0, p.alpha == 0.0);
#if ACCUMULATES
    c_set(at, scaled + p.beta * c_get(at));
#else
    c_set(at, scaled);
#end
}
