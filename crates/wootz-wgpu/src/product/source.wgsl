// The factor that is being packed: lines of `p.len` elements, `p.inner` apart. There are `p.rows` of them in a matrix,
// for each of `p.inner` columns, and two axes of matrices. Elements are read as their bits.

fn source_get(matrix: u32, row: u32, index: u32, column: u32) -> u32 {
    let outer = matrix / p.matrices;
    let start = outer * p.outer_stride + (matrix - outer * p.matrices) * p.matrix_stride + row * p.row_stride;
    return x_get(start + min(index, p.len - 1u) * p.inner + column);
}
