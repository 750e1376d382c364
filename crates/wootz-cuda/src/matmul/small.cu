// Products with short sums. A thread makes ROWS neighbouring rows of C at COLUMNS columns, which lie
// `across` apart. Defines: IN, OUT, CONJUGATE_A, CONJUGATE_B, and A_BY_ROWS if A is not transposed.
#include "product.cuh"

struct Strides {
    u64 batch, row, column;
};

extern "C" __global__ void __launch_bounds__(THREADS)
matmul_small(OUT* c, const IN* a, const IN* b, u64 batch, u64 m, u64 n, u32 k, WideDivisor down,
             WideDivisor across, Strides of_a, Strides of_b, Scale scale) {
    await_earlier_kernels();
    const u64 index = (u64)blockIdx.x * THREADS + threadIdx.x, line = index / across, matrix = line / down;
    if (matrix >= batch) return;
    const u64 top = line % down * ROWS, left = index % across;
    // Rows and columns beyond the last repeat it.
    const IN *rows[ROWS], *columns[COLUMNS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) rows[r] = a + matrix * of_a.batch + min(top + r, m - 1) * of_a.row;
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) columns[j] = b + matrix * of_b.batch + min(left + j * across.value, n - 1) * of_b.column;

    Number<IN> sums[ROWS][COLUMNS] = {};
#pragma unroll 4
    for (u32 i = 0; i < k; i++) {
#pragma unroll
        for (int s = 0; s < ROWS * COLUMNS; s++) {
            const int r = s / COLUMNS, j = s % COLUMNS;
            sums[r][j] = sums[r][j] + number<CONJUGATE_A>(*rows[r]) * number<CONJUGATE_B>(*columns[j]);
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++) rows[r] = A_BY_ROWS ? rows[r] + 1 : advanced(rows[r], of_a.column);
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) columns[j] = advanced(columns[j], of_b.row);
    }
#pragma unroll
    for (int s = 0; s < ROWS * COLUMNS; s++) {
        const u64 row = top + s / COLUMNS, column = left + s % COLUMNS * across.value;
        OUT* result = c + (matrix * m + row) * n + column;
        if (row < m && column < n) *result = scale.apply(sums[s / COLUMNS][s % COLUMNS], result);
    }
}
