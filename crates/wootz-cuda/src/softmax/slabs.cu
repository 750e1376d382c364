// Softmax of lines too short or narrow for vector accesses of their own. A block stages `per_block` whole
// `len x INNER` slabs, one contiguous run, in shared memory, where each operand has `area` bytes.
// LANES threads then take a line into registers, ITEMS elements each; only the last of those may be absent.
#include "softmax.cuh"
#include "stage.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
softmax_slabs(T* out, const T* first, const T* second, u64 outer, u32 len, u32 per_block, u32 area) {
    await_earlier_kernels();
    extern __shared__ __align__(16) char shared[];
    const u64 slab = (u64)blockIdx.x * per_block, start = slab * len * INNER;
    const u32 lines = min((u64)per_block, outer - slab) * INNER, count = lines * len;
    T* results = staged_at(shared, out + start);
    T* firsts = staged_at(shared + area, first + start);
    T* seconds = GRAD ? staged_at(shared + 2 * area, second + start) : firsts;
    Stager stager;
    stager.in(firsts, first + start, count);
    if constexpr (GRAD) stager.in(seconds, second + start, count);
    stager.await();

    const u32 lane = threadIdx.x % LANES;
    const bool has_last = (ITEMS - 1) * LANES + lane < len;
#pragma unroll 1
    for (u32 round = 0; round + warp_index() * (32 / LANES) < lines; round += THREADS / LANES) {
        const u32 wanted = round + threadIdx.x / LANES, line = min(wanted, lines - 1);
        const u32 top = (line / INNER * len + lane) * INNER + line % INNER;
        Real a[ITEMS], b[ITEMS];
        Summary summary = Summary::empty();
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            const bool present = i < ITEMS - 1 || has_last;
            a[i] = widen(present ? (firsts + top)[i * LANES * INNER] : absent());
            b[i] = widen(present ? (seconds + top)[i * LANES * INNER] : T{});
            summary.peak = Peak()(summary.peak, a[i]);
        }
        if constexpr (!GRAD) summary.peak = warp_reduce<LANES>(summary.peak, Peak());
#pragma unroll
        for (int i = 0; i < ITEMS; i++) summary.sum += summary.term(a[i], b[i]);
        summary.sum = warp_reduce<LANES>(summary.sum, Sum());
        const Finisher finish(summary, summary);
        if (wanted >= lines) continue;
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            if (i < ITEMS - 1 || has_last) (results + top)[i * LANES * INNER] = finish(a[i], b[i]);
        }
    }
    stager.out(out + start, results, count);
}
