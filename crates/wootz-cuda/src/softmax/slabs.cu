// Softmax of lines too short or narrow for vector accesses of their own. A block stages `per_block` whole
// `len x inner` slabs, one contiguous run, in shared memory, and LANES threads walk each line there.
// Each operand has `area` bytes of shared memory.
#include "softmax.cuh"
#include "stage.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
softmax_slabs(T* out, const T* first, const T* second, u64 outer, u32 len, Divisor inner, u32 per_block, u32 area) {
    extern __shared__ __align__(16) char shared[];
    const u64 slab = (u64)blockIdx.x * per_block, start = slab * len * inner.value;
    const u32 lines = min((u64)per_block, outer - slab) * inner.value, count = lines * len;
    T* result = staged_at(shared, out + start);
    T* a = staged_at(shared + area, first + start);
    T* b = GRAD ? staged_at(shared + 2 * area, second + start) : a;
    stage_in(a, first + start, count, threadIdx.x, THREADS);
    if constexpr (GRAD) stage_in(b, second + start, count, threadIdx.x, THREADS);
    await_staged();

    const u32 step = LANES * inner.value;
    for (u32 round = 0; round < lines; round += THREADS / LANES) {
        const u32 line = round + threadIdx.x / LANES;
        const u32 top = line / inner * len * inner.value + line % inner;
        const u32 from = top + threadIdx.x % LANES * inner.value;
        const u32 end = line < lines ? top + len * inner.value : 0;
        Summary summary = Summary::empty();
        if constexpr (!GRAD) {
#pragma unroll 4
            for (u32 at = from; at < end; at += step) summary.peak = Peak()(summary.peak, widen(a[at]));
            summary.peak = warp_reduce<LANES>(summary.peak, Peak());
        }
#pragma unroll 4
        for (u32 at = from; at < end; at += step) summary.sum += summary.term(widen(a[at]), widen(b[at]));
        summary.sum = warp_reduce<LANES>(summary.sum, Sum());
        const Finisher finish(summary, summary);
#pragma unroll 4
        for (u32 at = from; at < end; at += step) result[at] = finish(widen(a[at]), widen(b[at]));
    }
    __syncthreads();
    stage_out(out + start, result, count, threadIdx.x, THREADS);
}
