// Moves runs of elements between global and shared memory in 16-byte accesses, wherever they start.
// A run's place in shared memory is as far past a 16-byte boundary as its place in global memory.
#pragma once
#include "element.cuh"

// Where the run at `global` goes in `area`, which is 16-byte aligned and 32 bytes longer than the run.
template <class E> DEVICE E* staged_at(void* area, const E* global) {
    return (E*)area + misalignment<PER_VECTOR<E>>(global);
}

// Starts the copy, by `threads` threads of which this is number `thread`. It takes whole vectors, and so
// up to 15 bytes on either side of the run; allocations start and end on coarser boundaries than that.
template <class E> DEVICE void stage_in(E* shared, const E* global, u32 count, u32 thread, u32 threads) {
    constexpr int PER = PER_VECTOR<E>;
    const u32 skew = misalignment<PER>(global);
    shared -= skew;
    global -= skew;
#pragma unroll 2
    for (u32 at = thread * PER; at < count + skew; at += threads * PER) {
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                     :: "r"((u32)__cvta_generic_to_shared(shared + at)), "l"(global + at) : "memory");
#else
        store(shared + at, load<PER>(global + at));
#endif
    }
}

// Waits for everything that the block has staged in.
DEVICE void await_staged() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// Writes exactly the run. It takes at least 16 threads.
template <class E> DEVICE void stage_out(E* global, const E* shared, u32 count, u32 thread, u32 threads) {
    constexpr int PER = PER_VECTOR<E>;
    const u32 head = min(count, (PER - misalignment<PER>(global)) % PER);
    const u32 body = (count - head) / PER * PER;
#pragma unroll 2
    for (u32 at = thread * PER; at < body; at += threads * PER) {
        store(global + head + at, load<PER>(shared + head + at));
    }
    const u32 edge = thread < head ? thread : thread + body;
    if (edge < count) global[edge] = shared[edge];
}
