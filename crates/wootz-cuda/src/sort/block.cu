// Sorts one line in each block, digit by digit in shared memory.
// Settings: those of radix.cuh; BLOCKS that should fit a multiprocessor.
#include "sort/radix.cuh"

// Leaves the sorted line in shared memory.
DEVICE void sort_line(const Element* line, u32 len, u64 stride, bool vote) {
    Items items(len);
    if (stride == 1) {
        items.read(items.keys, line);
    } else {
        // Only small arrays come this way.
#pragma unroll 4
        for (u32 slot = threadIdx.x; slot < len; slot += THREADS) shared().keys[slot] = line[slot * stride];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; i++) items.keys[i] = shared().keys[min(Items::slot(i), len - 1)];
    }
    const Key first = key_of(line[0]);
    Key varying = 0;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        items.keys[i] = key_of(items.keys[i]);
        items.indices[i] = Items::slot(i);
        varying |= items.keys[i] ^ first;
    }
    // Even keys that are all equal take one pass, which puts them in shared memory.
#pragma unroll 1
    for (u32 passes = max(block_reduce<THREADS>(passes_for(varying), BitOr()), 1u);;) {
        const u32 pass = __ffs(passes) - 1;
        const Bin bin = count_digits(items, len, pass);
        __syncthreads();
        scatter(items, pass, vote || bin.few_digits);
        __syncthreads();
        passes &= passes - 1;
        if (passes == 0) return;
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            items.keys[i] = shared().keys[Items::slot(i)];
            if (INDEXED) items.indices[i] = shared().indices[Items::slot(i)];
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
sort_block(OUT* out, const Element* in, Lines lines) {
    await_earlier_kernels();
    const u32 len = lines.len;
    in += lines.start(blockIdx.x);
    out += lines.start(blockIdx.x);
#pragma unroll 1
    for (bool vote = false;; vote = true) {
        sort_line(in, len, lines.stride, vote);
        const Results results = lines.results(blockIdx.x);
        const bool sorted = write_tile(len, ALL_BITS, [&](u32 slot, Key key, INDEX index) {
            out[slot * lines.stride] = result_of(results, key, index);
        });
        if (__syncthreads_and(sorted || vote)) break;
    }

    if (RESTORES_NANS && is_nan(directed(shared().keys[DESCENDING ? 0 : len - 1]))) {
        u32 nans = 0;
#pragma unroll 1
        for (u32 slot = threadIdx.x; slot < len; slot += THREADS) nans += is_nan(directed(shared().keys[slot]));
        const u32 first = DESCENDING ? 0 : len - block_reduce<THREADS>(nans, Sum());
        copy_nans((Element*)out + first * lines.stride, lines.stride, in, lines.stride, len);
    }
}
