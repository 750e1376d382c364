// The steps before and after a product. Each reads IN and writes OUT.
#include "product.cuh"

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
// Scales padded products into packed `rows x columns` matrices.
extern "C" __global__ void __launch_bounds__(THREADS)
scale_matrices(OUT* out, const IN* in, u64 count, WideDivisor rows, WideDivisor columns, u64 leading,
               u64 batch_stride, Scale scale) {
    await_earlier_kernels();
    const u64 index = ((u64)blockIdx.x * THREADS + threadIdx.x) * VEC;
    if (index >= count) return;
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
    if (present == VEC) {
        Vec<OUT, VEC> results;
#pragma unroll
        for (int e = 0; e < VEC; e++) results[e] = scale.apply(number(products[e]), out + index + e);
        store(out + index, results);
    } else {
#pragma unroll
        for (int e = 0; e < VEC; e++) {
            if (e < present) out[index + e] = scale.apply(number(products[e]), out + index + e);
        }
    }
}
#endif

#ifdef ENTRY_sum_parts
// Adds up `parts` arrays of `batch x outputs` partial sums. A block takes THREADS / DOWN outputs.
extern "C" __global__ void __launch_bounds__(THREADS)
sum_parts(OUT* out, const IN* in, u64 count, u64 parts, WideDivisor outputs, u64 batch_stride, u64 stride,
          Scale scale) {
    await_earlier_kernels();
    constexpr int ACROSS = THREADS / DOWN;
    __shared__ IN of_thread[THREADS];
    const u64 index = (u64)blockIdx.x * ACROSS + threadIdx.x % ACROSS;
    IN sum = {};
#pragma unroll 8
    for (u64 part = threadIdx.x / ACROSS; part < (index < count ? parts : 0); part += DOWN) sum = sum + in[part * count + index];
#pragma unroll
    for (int half = THREADS / 2; half >= ACROSS; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) of_thread[threadIdx.x] = sum;
        __syncthreads();
        if (threadIdx.x < half) sum = sum + of_thread[threadIdx.x + half];
    }
    if (threadIdx.x >= ACROSS || index >= count) return;
    out += index / outputs * batch_stride + index % outputs * stride;
    *out = scale.apply(sum, out);
}
#endif
