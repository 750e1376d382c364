// Makes each NaN in the output again from the definition. Defines: T, PASS, THREADS.
#include "definition.cuh"

enum Pass { Forward, DataGrad, FilterGrad };

// The output is a stack of `planes`, in runs of `channels`.
extern "C" __global__ void __launch_bounds__(THREADS)
conv_repair(T* out, u64 count, Planes planes, WideDivisor channels, const __grid_constant__ Definition definition) {
    await_earlier_kernels();
    constexpr int VEC = PER_VECTOR<T>;
    const u64 first = ((u64)blockIdx.x * THREADS + threadIdx.x) * VEC;
    if (first >= count) return;
    const Vec<T, VEC> values = load<VEC>(out + first);
    u32 spoiled = 0;
#pragma unroll
    for (int e = 0; e < VEC; e++) spoiled |= (u32)(first + e < count && widen(values[e]) != widen(values[e])) << e;
    for (; spoiled != 0; spoiled &= spoiled - 1) {
        const u64 index = first + __ffs(spoiled) - 1;
        const Position at = planes[index];
        const u64 run = at.plane / channels, channel = at.plane % channels;
        if constexpr (PASS == FilterGrad) {
            const u32 i = definition.flip ? planes.height.value - 1 - at.row : at.row;
            const u32 j = definition.flip ? planes.width.value - 1 - at.column : at.column;
            out[index] = narrow<T>(definition.weight(run, channel, i, j));
        } else {
            out[index] = narrow<T>(definition.pixel<PASS == DataGrad>(run, channel, at.row, at.column));
        }
    }
}
