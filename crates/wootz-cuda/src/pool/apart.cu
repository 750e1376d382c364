// Pooling with HEIGHT x WIDTH windows that lie side by side and fill aligned vectors, which need no staging.
// A thread takes one vector from each row of its windows.
#include "pool.cuh"

constexpr int VEC = PER_VECTOR<T>, WINDOWS = VEC / WIDTH;

// `across` is the number of vectors in a row, and `count` that of the threads.
extern "C" __global__ void __launch_bounds__(THREADS) pool_apart(T* y, const T* x, u32 count, Divisor across) {
    await_earlier_kernels();
    const u32 index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= count) return;
    x += (index + (u64)(index / across * across.value) * (HEIGHT - 1)) * VEC;
    Vec<T, VEC> rows[HEIGHT];
#pragma unroll
    for (int row = 0; row < HEIGHT; row++, x += (u64)across.value * VEC) rows[row] = load<VEC>(x);
    Vec<T, WINDOWS> results;
#pragma unroll
    for (int window = 0; window < WINDOWS; window++) {
        Real total = Fold::identity<Real>();
        // Last tap first, as on tiles, so that a misaligned image gives the same bits.
#pragma unroll
        for (int tap = HEIGHT * WIDTH - 1; tap >= 0; tap--) total = Fold()(total, widen(rows[tap / WIDTH][window * WIDTH + tap % WIDTH]));
        results[window] = narrow<T>(IS_MAX ? total : total / (HEIGHT * WIDTH));
    }
    store(y + (u64)index * WINDOWS, results);
}
