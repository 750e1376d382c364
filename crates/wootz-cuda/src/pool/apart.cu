// Pooling with HEIGHT x WIDTH windows that lie side by side and fill aligned vectors, which need no staging; or its GRAD.
// A thread takes one vector from each row of its windows.
#include "pool.cuh"

constexpr int VEC = PER_VECTOR<T>, WINDOWS = VEC / WIDTH, TAPS = HEIGHT * WIDTH;

// `across` is the number of vectors in a row, and `count` that of the threads.
extern "C" __global__ void __launch_bounds__(THREADS) pool_apart(T* out, const T* x, const T* dy, u32 count, Divisor across) {
    await_earlier_kernels();
    const u32 index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= count) return;
    const u64 top = (index + (u64)(index / across * across.value) * (HEIGHT - 1)) * VEC, pitch = (u64)across.value * VEC;
    Vec<T, VEC> rows[HEIGHT] = {};
#pragma unroll
    for (int row = 0; row < HEIGHT && (IS_MAX || !GRAD); row++) rows[row] = load<VEC>(x + top + row * pitch);
    Vec<T, WINDOWS> results = GRAD ? load<WINDOWS>(dy + (u64)index * WINDOWS) : Vec<T, WINDOWS>{};
#pragma unroll
    for (int window = 0; window < WINDOWS; window++) {
        const auto pixel = [&](int tap) -> T& { return rows[tap / WIDTH][window * WIDTH + tap % WIDTH]; };
        Real total = Fold::identity<Real>();
        Candidate<u32> best = {widen(pixel(TAPS - 1)), TAPS - 1};
        // The order and the arithmetic are those of tiles, so that a misaligned image gives the same bits.
#pragma unroll
        for (int tap = TAPS - 1; tap >= 0; tap--) total = Fold()(total, widen(pixel(tap))), best = Winner()(best, {widen(pixel(tap)), (u32)tap});
        const Real share = 0 + widen(results[window]) * (IS_MAX ? 1 : (Real)1 / TAPS);
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++) pixel(tap) = narrow<T>(!IS_MAX || tap == best.tap ? share : 0);
        results[window] = narrow<T>(IS_MAX ? total : total / TAPS);
    }
    if (!GRAD) store(out + (u64)index * WINDOWS, results);
#pragma unroll
    for (int row = 0; row < HEIGHT && GRAD; row++) store(out + top + row * pitch, rows[row]);
}
