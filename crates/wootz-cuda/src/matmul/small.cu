// Products with short sums. LANES threads take the terms in turn, and make ROWS neighbouring rows of C at COLUMNS
// columns, which lie `across` apart. Defines: IN, OUTER, CONJUGATE_A, CONJUGATE_B, and A_BY_ROWS if A is not transposed.
#include "results.cuh"

struct Strides {
    u64 row, column;
};

extern "C" __global__ void __launch_bounds__(THREADS)
matmul_small(Results results, const IN* a, const IN* b, Batches batches, u32 k, WideDivisor down, WideDivisor across,
             Strides of_a, Strides of_b) {
    await_earlier_kernels();
    const u64 index = ((u64)blockIdx.x * THREADS + threadIdx.x) / LANES, line = index / across, matrix = line / down;
    const u32 lane = threadIdx.x % LANES, terms = matrix < batches.count ? k : 0;
    a += lane * of_a.column, b += lane * of_b.row;
    const u64 m = results.rows.value, n = results.columns.value;
    const u64 top = line % down * ROWS, left = index % across;
    // Rows and columns beyond the last repeat it.
    const IN *rows[ROWS], *columns[COLUMNS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) rows[r] = a + batches.start<OUTER>(0, matrix) + min(top + r, m - 1) * of_a.row;
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) columns[j] = b + batches.start<OUTER>(1, matrix) + min(left + j * across.value, n - 1) * of_b.column;

    Number<IN> sums[ROWS][COLUMNS] = {};
#pragma unroll 4
    for (u32 i = lane; i < terms; i += LANES) {
#pragma unroll
        for (int s = 0; s < ROWS * COLUMNS; s++) {
            const int r = s / COLUMNS, j = s % COLUMNS;
            sums[r][j] = sums[r][j] + number<CONJUGATE_A>(*rows[r]) * number<CONJUGATE_B>(*columns[j]);
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++) rows[r] = A_BY_ROWS ? rows[r] + LANES : advanced(rows[r], LANES * of_a.column);
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) columns[j] = advanced(columns[j], LANES * of_b.row);
    }
#pragma unroll
    for (int s = 0; s < ROWS * COLUMNS; s++) {
        const u64 row = top + s / COLUMNS, column = left + s % COLUMNS * across.value;
        const auto sum = warp_reduce<LANES>(sums[s / COLUMNS][s % COLUMNS], Add());
        if (lane == 0 && terms > 0 && row < m && column < n) results.put(results.at(matrix, row, column), sum);
    }
}
