// The operands of C = alpha A B + beta C. Lines and steps are offsets.

alias Line = u32;

// With OUTER, the batch is two axes.
fn matrix_offset(batch: u32, stride: u32, outer_stride: u32) -> u32 {
    let outer = select(0u, batch / p.inner_batch, OUTER);
    return outer * outer_stride + (batch - outer * p.inner_batch) * stride;
}

fn a_line(batch: u32, row: u32) -> u32 {
    return matrix_offset(batch, p.a_batch, p.a_outer) + row * select(1u, p.a_leading, A_ALONG_K);
}

fn a_step(k: u32) -> u32 {
    return k * select(p.a_leading, 1u, A_ALONG_K);
}

fn a_fetch(line: u32, at: u32) -> Element {
    return Element(a_get(line + at));
}

fn b_line(batch: u32, column: u32) -> u32 {
    return matrix_offset(batch, p.b_batch, p.b_outer) + column * select(1u, p.b_leading, B_ALONG_K);
}

fn b_step(k: u32) -> u32 {
    return k * select(p.b_leading, 1u, B_ALONG_K);
}

fn b_fetch(line: u32, at: u32) -> Element {
    return Element(b_get(line + at));
}

fn c_row(batch: u32, row: u32) -> vec4u {
    return vec4((batch * p.m + row) * p.n, batch, row, 0u);
}

fn c_column(column: u32) -> vec4u {
    return vec4(column, 0u, 0u, column);
}

// As in BLAS, a factor of zero means that the product does not count, whatever it holds.
fn c_value(sum: f32) -> f32 {
    return select(p.alpha * sum, 0.0, p.alpha == 0.0);
}

fn c_put(at: vec4u, sum: f32, counts: bool) {
#if ACCUMULATES
    deliver(at, c_value(sum) + p.beta * c_get(at.x), counts);
#else
    deliver(at, c_value(sum), counts);
#end
}
