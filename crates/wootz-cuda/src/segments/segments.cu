// Softmax, or with GRAD its gradient, over each row's segment. GROUP threads share a row, in vectors of WIDTH.
// Only the segment is read: twice, the second time from the cache. A thread writes what it alone read, so the
// output may be an input.
#include "block.cuh"

typedef Acc<T> Real;

extern "C" __global__ __launch_bounds__(THREADS) void segment_softmax(
    T* out, const T* first, const T* y, const i32* bounds, u32* status,
    u64 rows, const WideDivisor len, const WideDivisor heads, u32 causal) {
    await_earlier_kernels();
    const u64 row = ((u64)blockIdx.x * THREADS + threadIdx.x) / GROUP;
    const u32 member = threadIdx.x % GROUP, columns = len.value;
    i32 start = 0, end = 0;
    if (row < rows) {
        const u64 matrix = row / len, position = row - matrix * columns;
        const i32* own = bounds + matrix / heads * 2 * columns + position;
        start = own[0], end = own[columns];
        const bool is_bad = start < end && (start < 0 || end > (i32)columns);
        if (is_bad) *status = 1;
        if (causal) end = min(end, (i32)position + 1);
        if (is_bad || start >= end) start = end = 0;
    }
    out += row * columns, first += row * columns, y += row * columns;
    const auto is_inside = [&](u32 column) { return column >= start && column < end; };
    const auto meets = [&](u32 column) { return column + WIDTH > start && column < end; };
    constexpr u32 STEP = GROUP * WIDTH;

    // For softmax, the sum of exp(x - peak); for the gradient, that of dy * y.
    Real peak = least<Real>(), sum = 0;
    for (u32 column = start / STEP * STEP + member * WIDTH; column < end; column += STEP) {
        if (!meets(column)) continue;
        const Vec<T, WIDTH> a = load<WIDTH>(first + column);
#if GRAD
        const Vec<T, WIDTH> b = load<WIDTH>(y + column);
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            if (is_inside(column + lane)) sum += widen(a[lane]) * widen(b[lane]);
        }
#else
        Real higher = peak;
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            if (is_inside(column + lane)) higher = Max()(higher, widen(a[lane]));
        }
        if (higher == least<Real>()) continue;
        sum *= exp(peak - higher);
        peak = higher;
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            if (is_inside(column + lane)) sum += exp(widen(a[lane]) - peak);
        }
#endif
    }
#if !GRAD
    const Real own_peak = peak;
    peak = block_reduce<GROUP>(peak, Max());
    sum *= exp(own_peak - peak);
#endif
    sum = block_reduce<GROUP>(sum, Sum());
    if (row >= rows) return;

    for (u32 column = member * WIDTH; column < columns; column += STEP) {
        Vec<T, WIDTH> results = {};
        if (meets(column)) {
            const Vec<T, WIDTH> a = load<WIDTH>(first + column), b = GRAD ? load<WIDTH>(y + column) : a;
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) {
                const Real x = widen(a[lane]);
                const Real result = GRAD ? widen(b[lane]) * (x - sum) : exp(x - peak) * (1 / sum);
                if (is_inside(column + lane)) results[lane] = narrow<T>(result);
            }
        }
        store(out + column, results);
    }
}
