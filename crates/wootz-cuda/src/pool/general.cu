// Pooling with any window, and its gradients. Defines: T, KIND, and Tap, which can number a window's taps.
#include "pool.cuh"
#include "window.cuh"

struct Range {
    u32 first, end;
};

// The taps of a window that lie inside the image.
DEVICE Range taps_inside(const Axis& axis, u32 window) {
    const int start = axis.pixel(window, 0);
    const u32 first = start < 0 ? (u32)(-start - 1) / axis.dilation + 1 : 0;
    return {first, min((axis.pixels.value - 1 - start) / axis.dilation + 1, axis.taps.value)};
}

// What the sum of a window is divided by.
DEVICE Real divisor(const Window& window, u32 row, u32 column) {
    if constexpr (Kind::KIND == Kind::Mean) return (Real)window.rows.taps.value * window.columns.taps.value;
    const Range down = taps_inside(window.rows, row), across = taps_inside(window.columns, column);
    return (Real)(down.end - down.first) * (across.end - across.first);
}

#ifdef ENTRY_pool_general
// DOWN x ACROSS threads share a window. With WINNERS the result is the winning tap, not its value.
extern "C" __global__ void __launch_bounds__(THREADS)
pool_general(Choose<WINNERS, Tap, T>* out, const T* x, u64 count, Planes windows, Window window) {
    await_earlier_kernels();
    constexpr int GROUP = DOWN * ACROSS;
    const u64 index = ((u64)blockIdx.x * THREADS + threadIdx.x) / GROUP;
    const u32 member = threadIdx.x % GROUP;
    const Position at = windows[min(index, count - 1)];
    const Range down = taps_inside(window.rows, at.row), across = taps_inside(window.columns, at.column);

    Real total = Fold::identity<Real>();
    Candidate<Tap> best = Candidate<Tap>::none();
    for (u32 i = down.first + member / ACROSS; i < down.end; i += DOWN) {
        const T* line = x + at.plane * window.pixels() + (u64)window.rows.pixel(at.row, i) * window.columns.pixels.value;
        Real of_line = Fold::identity<Real>();
#pragma unroll 8
        for (u32 j = across.first + member % ACROSS; j < across.end; j += ACROSS) {
            const Real value = widen(line[window.columns.pixel(at.column, j)]);
            of_line = Fold()(of_line, value);
            best = Winner()(best, {value, (Tap)i * window.columns.taps.value + j});
        }
        total = Fold()(total, of_line);
    }
#if WINNERS
    const Tap result = block_reduce<GROUP>(best, Winner()).tap;
#else
    total = block_reduce<GROUP>(total, Fold());
    const T result = narrow<T>(IS_MAX ? total : total / divisor(window, at.row, at.column));
#endif
    if (index < count && member == 0) out[index] = result;
}
#endif

#ifdef ENTRY_pool_grad_general
// Calls `visit(window, tap)` for each window that has a tap over `pixel`.
template <class Visit> DEVICE void for_each_window(const Axis& axis, u32 pixel, Visit visit) {
    const u32 padded = pixel + axis.before, reach = (axis.taps.value - 1) * axis.dilation.value;
    const u32 end = min(padded / axis.stride + 1, axis.windows.value);
#pragma unroll 1
    for (u32 window = padded > reach ? (padded - reach - 1) / axis.stride + 1 : 0; window < end; window++) {
        const u32 distance = padded - window * axis.stride.value, tap = DILATED ? distance / axis.dilation : distance;
        if (!DILATED || tap * axis.dilation.value == distance) visit(window, tap);
    }
}

// A thread gathers VEC neighbouring pixels of a row.
extern "C" __global__ void __launch_bounds__(THREADS)
pool_grad_general(T* dx, const T* dy, const Tap* winners, u64 count, Planes pixels, Window window) {
    await_earlier_kernels();
    const u64 index = ((u64)blockIdx.x * THREADS + threadIdx.x) * VEC;
    if (index >= count) return;
    const Position at = pixels[index];
    Real sums[VEC] = {};
    for_each_window(window.rows, at.row, [&](u32 row, u32 i) {
        const u64 line = at.plane * window.windows() + (u64)row * window.columns.windows.value;
#pragma unroll
        for (int e = 0; e < VEC; e++) {
            Real of_line = 0;
            for_each_window(window.columns, at.column + e, [&](u32 column, u32 j) {
                const Real share = widen(dy[line + column]);
                if constexpr (!IS_MAX) of_line += share * (1 / divisor(window, row, column));
                else if (winners[line + column] == (Tap)i * window.columns.taps.value + j) of_line += share;
            });
            sums[e] += of_line;
        }
    });
    Vec<T, VEC> result;
#pragma unroll
    for (int e = 0; e < VEC; e++) result[e] = narrow<T>(sums[e]);
    store(dx + index, result);
}
#endif
