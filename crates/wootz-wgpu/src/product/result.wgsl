// Where a sum goes: to the result, or if it covers only a part of the depth, to scratch.

#if PARTIAL
fn row_offset(part: u32, batch: u32, row: u32) -> vec4u {
    return vec4(((part * p.batch + batch) * p.m + row) * p.n);
}

fn column_offset(column: u32) -> vec4u {
    return vec4(column);
}

fn put(at: vec4u, sum: f32, counts: bool) {
    if counts {
        partial_set(at.x, sum);
    }
}

#if RUNS
fn put_run(at: vec4u, sums: vec4f) {
    #for i in 4
    partial_set(at.x + i, sums[i]);
    #end
}
#end
#else
fn row_offset(part: u32, batch: u32, row: u32) -> vec4u {
    return c_row(batch, row);
}

fn column_offset(column: u32) -> vec4u {
    return c_column(column);
}

fn put(at: vec4u, sum: f32, counts: bool) {
    c_put(at, sum, counts);
}

#if RUNS
fn put_run(at: vec4u, sums: vec4f) {
    c_store(at.x, array(c_value(sums.x), c_value(sums.y), c_value(sums.z), c_value(sums.w)));
}
#end
#end
