// Moves runs of elements between global and shared memory in 16-byte units, wherever they start.
// A run's place in shared memory is as far past a 16-byte boundary as its place in global memory.
// Reads take whole units, and so up to 15 bytes on either side of the run; allocations start and end on
// coarser boundaries than that. Writes are exact.
#pragma once
#include "hopper.cuh"

// Where the run at `global` goes in `area`, which is 16-byte aligned and 32 bytes longer than the run.
template <class E> DEVICE E* staged_at(void* area, const E* global) {
    return (E*)area + misalignment<PER_VECTOR<E>>(global);
}

// A run's elements before its first whole unit, and those in whole units.
struct Cut {
    u32 head, body;

    template <class E> DEVICE Cut(const E* start, u32 count) {
        head = min(count, (PER_VECTOR<E> - misalignment<PER_VECTOR<E>>(start)) % PER_VECTOR<E>);
        body = (count - head) / PER_VECTOR<E> * PER_VECTOR<E>;
    }

    // Numbers the elements that are not in whole units, of which there are fewer than 16.
    DEVICE u32 edge(u32 index) const { return index < head ? index : index + body; }
};

// Copies by `threads` threads, at least 16, of which this is number `thread`.
template <class E> DEVICE void stage_in(E* shared, const E* global, u32 count, u32 thread, u32 threads) {
    const int skew = misalignment<PER_VECTOR<E>>(global);
#pragma unroll 2
    for (int at = thread * PER_VECTOR<E> - skew; at < (int)count; at += threads * PER_VECTOR<E>) start_copy(shared + at, global + at);
}

template <class E> DEVICE void stage_out(E* global, const E* shared, u32 count, u32 thread, u32 threads) {
    constexpr int PER = PER_VECTOR<E>;
    const Cut cut(global, count);
    E* to = global + cut.head + thread * PER;
#pragma unroll 1
    for (u32 at = thread * PER; at < cut.body; at += threads * PER, to = advanced(to, threads * PER)) {
        store(to, load<PER>(shared + cut.head + at));
    }
    if (cut.edge(thread) < count) global[cut.edge(thread)] = shared[cut.edge(thread)];
}

// Copies by a whole block. From Hopper on one thread hands the reads to the copy engine, which spares the
// others the instructions.
struct Stager {
#if BULK_LOADS
    u32 phase = 0;

    static DEVICE Barrier& barrier() {
        __shared__ Barrier barrier;
        return barrier;
    }

    DEVICE Stager() {
        if (threadIdx.x == 0) {
            barrier().init(1);
            publish_shared();
        }
    }

    template <class E> DEVICE void in(E* shared, const E* global, u32 count) {
        if (threadIdx.x > 0 || count == 0) return;
        const u32 skew = misalignment<PER_VECTOR<E>>(global);
        barrier().copy(shared - skew, global - skew, ceil_div<u32>((skew + count) * sizeof(E), 16) * 16);
    }

    DEVICE void await() {
        if (threadIdx.x == 0) {
            barrier().arrive();
            barrier().wait(phase++);
        }
        __syncthreads();
    }
#else
    template <class E> DEVICE void in(E* shared, const E* global, u32 count) {
        if (count > 0) stage_in(shared, global, count, threadIdx.x, blockDim.x);
    }

    DEVICE void await() {
        finish_copies();
        __syncthreads();
    }
#endif

    // The copy engine is slower at this: 91 against 67 microseconds for a pooling gradient on an H200.
    template <class E> DEVICE void out(E* global, const E* shared, u32 count) {
        __syncthreads();
        stage_out(global, shared, count, threadIdx.x, blockDim.x);
    }
};
