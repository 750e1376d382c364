// Products with short sums: one thread for each element of C. Defines: IN, OUT, CONJUGATE_A, CONJUGATE_B.
#include "product.cuh"

struct Strides {
    u64 batch, row, column;
};

extern "C" __global__ void __launch_bounds__(THREADS)
matmul_small(OUT* c, const IN* __restrict__ a, const IN* __restrict__ b, u64 count, WideDivisor m, WideDivisor n, u32 k,
             Strides of_a, Strides of_b, Scale scale) {
    const u64 index = (u64)blockIdx.x * THREADS + threadIdx.x;
    if (index >= count) return;
    const u64 line = index / n, matrix = line / m;
    a += matrix * of_a.batch + line % m * of_a.row;
    b += matrix * of_b.batch + index % n * of_b.column;
    Number<IN> sum = {};
#pragma unroll 4
    for (u32 i = 0; i < k; i++, a += of_a.column, b += of_b.row) sum = sum + number<CONJUGATE_A>(*a) * number<CONJUGATE_B>(*b);
    c[index] = scale.apply(sum, c + index);
}
