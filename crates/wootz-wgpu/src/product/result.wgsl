// Where a sum goes: to the result, or if it covers only a part of the depth, to scratch.

#if PARTIAL
fn row_offset(part: u32, batch: u32, row: u32) -> u32 {
    return ((part * p.batch + batch) * p.m + row) * p.n;
}

fn column_offset(column: u32) -> u32 {
    return column;
}

fn put(at: u32, sum: f32) {
    partial_set(at, sum);
}
#else
fn row_offset(part: u32, batch: u32, row: u32) -> u32 {
    return c_row(batch, row);
}

fn column_offset(column: u32) -> u32 {
    return c_column(column);
}

fn put(at: u32, sum: f32) {
    c_put(at, sum);
}
#end
