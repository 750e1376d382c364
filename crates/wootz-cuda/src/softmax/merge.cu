// Between the two passes over lines that are cut into pieces: GROUP threads merge each line's summaries.
#include "softmax.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
softmax_merge(Summary* totals, const Summary* summaries, u64 lines, u32 pieces) {
    await_earlier_kernels();
    const u64 line = ((u64)blockIdx.x * THREADS + threadIdx.x) / GROUP;
    const u32 member = threadIdx.x % GROUP;
    const auto piece = [&](u32 i) { return summaries[line * pieces + i]; };
    const Summary total = merge<GROUP>(member, GROUP, line < lines ? pieces : 0, piece);
    if (line < lines && member == 0) totals[line] = total;
}
