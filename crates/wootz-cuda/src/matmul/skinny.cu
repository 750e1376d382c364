// Half-precision products of at most 16 rows by a transposed matrix, on tensor cores. skinny.rs explains the method.
// Defines: IN; WARPS in a block; UNROLL, the steps that each has in flight; TALL if there are more than 8 rows;
// A_ALIGNED and B_ALIGNED, if rows start on 16 bytes.
#include "mma.cuh"
#include "results.cuh"

constexpr int VEC = 8, STEP = 4 * VEC, COLUMNS = 8, HALVES = TALL ? 2 : 1;

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1)
matmul_skinny(Results results, const IN* a, const IN* b, u32 k, u64 a_leading, u64 b_leading, u32 b_is_constant) {
    const u32 m = results.rows.value, n = results.columns.value, line = lane_index() / 4;
    // Rows and columns beyond the last repeat it.
    b += min(blockIdx.x * COLUMNS + line, n - 1) * b_leading;
    const IN* rows[2] = {a + min(line, m - 1) * a_leading, a + min(line + 8, m - 1) * a_leading};
    const u32 row = threadIdx.x / COLUMNS, column = blockIdx.x * COLUMNS + threadIdx.x % COLUMNS;
    const bool is_stored = row < m && column < n;
    const Spot spot = results.at(0, row, column);
    if (is_stored) results.prefetch(spot);

    // The whole warp takes each step, so `first` leaves out the lane's own part.
    u32 first = warp_index() * STEP;
    const auto term = [&](int i) { return first + i * WARPS * STEP + lane_index() % 4 * VEC; };
    uint4 right[UNROLL];
    const auto load_right = [&] {
#pragma unroll
        for (int i = 0; i < UNROLL; i++) right[i] = term(i) < k ? load_packed_once<VEC, B_ALIGNED>(b + term(i)) : uint4{};
    };
    if (!b_is_constant) await_earlier_kernels();
    load_right();
    await_earlier_kernels();
    const Results::Inputs inputs = is_stored ? results.fetch(spot) : Results::Inputs{};

    f32 sums[4] = {};
#pragma unroll 1
    for (;; load_right()) {
        uint4 left[UNROLL][2] = {};
#pragma unroll
        for (int s = 0; s < UNROLL * HALVES; s++) {
            const int i = s / HALVES, half = s % HALVES;
            if (term(i) < k) left[i][half] = load_packed<VEC, A_ALIGNED>(rows[half] + term(i));
        }
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            const uint4 top = left[i][0], bottom = left[i][1];
            const u32 early[4] = {top.x, bottom.x, top.y, bottom.y}, late[4] = {top.z, bottom.z, top.w, bottom.w};
            multiply_add<IN>(sums, early, right[i].x, right[i].y);
            multiply_add<IN>(sums, late, right[i].z, right[i].w);
        }
        if ((first += UNROLL * WARPS * STEP) >= k) break;
    }

    __shared__ Vec<f32, 2> of_warp[WARPS][HALVES * 32];
#pragma unroll
    for (int half = 0; half < HALVES; half++) of_warp[warp_index()][32 * half + lane_index()] = {sums[2 * half], sums[2 * half + 1]};
    __syncthreads();
    if (!is_stored) return;
    f32 sum = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) sum += of_warp[warp][threadIdx.x / 2][threadIdx.x % 2];
    results.put(spot, sum, inputs);
}
