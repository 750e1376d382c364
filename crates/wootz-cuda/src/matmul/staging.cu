// The steps before and after a product. Each reads IN and writes OUT.
#ifdef ENTRY_pad_matrices
#include "product.cuh"
#else
#include "results.cuh"
#endif

#ifdef ENTRY_pad_matrices
// Converts `rows x columns` matrices, and packs them with zeros around into `padded_rows x padded_columns`.
extern "C" __global__ void __launch_bounds__(THREADS)
pad_matrices(OUT* out, const IN* in, u64 count, WideDivisor padded_rows, WideDivisor padded_columns,
             u64 rows, u64 columns, u64 leading, u64 batch_stride) {
    await_earlier_kernels();
    const u64 index = ((u64)blockIdx.x * THREADS + threadIdx.x) * VEC;
    if (index >= count) return;
    const u64 line = index / padded_columns, column = index % padded_columns, row = line % padded_rows;
    const u32 present = row < rows && column < columns ? min(columns - column, (u64)VEC) : 0;
    in += line / padded_rows * batch_stride + row * leading + column;
    Vec<IN, VEC> read = {};
#pragma unroll
    for (int e = 0; e < VEC; e++) {
        if (e < present) read[e] = in[e];
    }
    Vec<OUT, VEC> converted;
#pragma unroll
    for (int e = 0; e < VEC; e++) converted[e] = element<OUT>(number<CONJUGATE>(read[e]));
    store(out + index, converted);
}
#endif

#ifdef ENTRY_scale_matrices
// Makes `count` results from padded products.
extern "C" __global__ void __launch_bounds__(THREADS)
scale_matrices(Results results, const IN* in, u64 count, u64 leading, u64 batch_stride) {
    await_earlier_kernels();
    const u64 index = ((u64)blockIdx.x * THREADS + threadIdx.x) * VEC;
    if (index >= count) return;
    const WideDivisor &rows = results.rows, &columns = results.columns;
    const u64 line = index / columns;
    const u32 present = min(count - index, (u64)VEC);
    u64 row = line % rows, column = index % columns;
    in += line / rows * batch_stride + row * leading;
    Vec<IN, VEC> products = {};
#pragma unroll
    for (int e = 0; e < VEC; e++) {
        if (e < present) products[e] = in[column];
        if (++column == columns.value) {
            column = 0;
            in += leading;
            if (++row == rows.value) row = 0, in += batch_stride - rows.value * leading;
        }
    }
    Vec<OUT, VEC> made;
#pragma unroll
    for (int e = 0; e < VEC; e++) {
        const Spot at = results.at(index + e);
        if (e < present) made[e] = results.make(at, number(products[e]), results.fetch(at));
    }
    store_some(results.start + index, made, (1u << present) - 1);
}
#endif

#ifdef ENTRY_sum_parts
// Makes `count` results, from `parts` matrices of partial sums for each of their own. A block takes THREADS / DOWN.
extern "C" __global__ void __launch_bounds__(THREADS) sum_parts(Results results, const IN* in, u64 count, u64 parts) {
    await_earlier_kernels();
    constexpr int ACROSS = THREADS / DOWN;
    __shared__ IN of_thread[THREADS];
    const Spot at = results.at((u64)blockIdx.x * ACROSS + threadIdx.x % ACROSS);
    const u64 area = results.rows.value * results.columns.value;
    in += at.offset + at.matrix * (parts - 1) * area;
    IN sum = {};
#pragma unroll 8
    for (u64 part = threadIdx.x / ACROSS; part < (at.offset < count ? parts : 0); part += DOWN) sum = sum + in[part * area];
#pragma unroll
    for (int half = THREADS / 2; half >= ACROSS; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) of_thread[threadIdx.x] = sum;
        __syncthreads();
        if (threadIdx.x < half) sum = sum + of_thread[threadIdx.x + half];
    }
    if (threadIdx.x < ACROSS && at.offset < count) results.put(at, sum);
}
#endif
