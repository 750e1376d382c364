// Pooling with a small window, and its gradients. Defines: T, KIND, and those of stencil.cuh.
#include "pool.cuh"
#include "stencil.cuh"

// What the sum of a window is divided by.
DEVICE int divisor(int row, int column, const Image& image) {
    if constexpr (Kind::KIND == Kind::Mean) return TAPS;
    else return max(Rows<Forward>::taps_inside(row, image.height) * Columns<Forward>::taps_inside(column, image.width), 1);
}

#ifdef ENTRY_pool_tiled
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
pool_tiled(T* y, const T* x, Tiling tiling, Image windows, Image pixels) {
    await_earlier_kernels();
    run_stencil<Forward>(y, x, tiling, windows, pixels, [&](const Patch<Forward>& patch, const Tile<T>& in, const Tile<T>& out) {
        const auto sources = patch.read(in, narrow<T>(Fold::identity<Real>()));
        patch.write(out, [&](int r, int c) {
            Real result = Fold::identity<Real>();
            patch.for_each_tap(r, c, [&](int, int i, int j) { result = Fold()(result, sources.at[i][j]); });
            if constexpr (!IS_MAX) {
                result /= divisor(out.region.rows.first + patch.row + r, out.region.columns.first + patch.column + c, pixels);
            }
            return narrow<T>(result);
        });
    });
}
#endif

#ifdef ENTRY_meanpool_grad_tiled
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
meanpool_grad_tiled(T* dx, const T* dy, Tiling tiling, Image pixels, Image windows) {
    await_earlier_kernels();
    run_stencil<Backward>(dx, dy, tiling, pixels, windows, [&](const Patch<Backward>& patch, const Tile<T>& in, const Tile<T>& out) {
        auto shares = patch.read(in, T{});
#pragma unroll
        for (int i = 0; i < Rows<Backward>::SOURCES; i++) {
#pragma unroll
            for (int j = 0; j < Columns<Backward>::SOURCES; j++) shares.at[i][j] *= (Real)1 / divisor(patch.top + i, patch.left + j, pixels);
        }
        patch.write(out, [&](int r, int c) {
            Real sum = 0;
            patch.for_each_tap(r, c, [&](int, int i, int j) { sum += shares.at[i][j]; });
            return narrow<T>(sum);
        });
    });
}
#endif

#ifdef ENTRY_maxpool_grad_tiled
// The slow way to find a patch's winners, for when a maximum is NaN, or -inf like the padding.
DEVICE void settle_winners(const Patch<Forward>& patch, const Tile<T>& pixels, const Tile<u8>& winners) {
    typedef Rows<Forward> Down;
    typedef Columns<Forward> Across;
#pragma unroll 1
    for (int window = 0; window < Down::RESULTS * Across::RESULTS; window++) {
        const int r = window / Across::RESULTS, c = window % Across::RESULTS;
        Candidate<u32> best = Candidate<u32>::none();
#pragma unroll 1
        for (u32 tap = 0; tap < TAPS; tap++) {
            const int i = Down::source(r, tap / Across::TAPS), j = Across::source(c, tap % Across::TAPS);
            if (patch.has_source(pixels, i, j)) best = Winner()(best, {widen(patch.source(pixels, i, j)), tap});
        }
        if (patch.has_result(winners, r, c)) patch.result(winners, r, c) = best.tap;
    }
}

// Finds the winning tap of each window that covers the tile; then each pixel gathers from the windows it won.
// The tile of dx takes the place of that of x.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
maxpool_grad_tiled(T* dx, const T* dy, const T* x, Tiling tiling, Image dx_image, Image dy_image, Image x_image,
                   Image winner_image, Patches window_patches) {
    await_earlier_kernels();
    const Tile<T> out(dx, dx_image, tile_region(tiling, dx_image, blockIdx.x));
    const Tile<T> gradients(dy, dy_image, source_region<Backward>(tiling, out.region, dy_image));
    const Tile<T> pixels(x, x_image, source_region<Forward>(tiling, gradients.region, x_image));
    const Tile<u8> winners(nullptr, winner_image, gradients.region);
    Stager stager;
    pixels.fetch(stager, x);
    gradients.fetch(stager, dy);
    if (prefetches(tiling.ahead)) {
        const Region later = source_region<Backward>(tiling, tile_region(tiling, dx_image, blockIdx.x + tiling.ahead), dy_image);
        Tile<T>(x, x_image, source_region<Forward>(tiling, later, x_image)).prefetch(x);
        Tile<T>(dy, dy_image, later).prefetch(dy);
    }
    await_tiles(stager);

    for_each_patch<Forward>(window_patches, winners.region, [&](const Patch<Forward>& patch) {
        const auto sources = patch.read(pixels, narrow<T>(least<Real>()));
        bool ordinary = true;
        patch.write(winners, [&](int r, int c) {
            Real best = least<Real>();
            patch.for_each_tap(r, c, [&](int, int i, int j) { best = Max()(best, sources.at[i][j]); });
            ordinary &= best > least<Real>() || !patch.has_result(winners, r, c);
            int winner = TAPS - 1;
            patch.for_each_tap(r, c, [&](int tap, int i, int j) { winner = sources.at[i][j] == best ? tap : winner; });
            return (u8)winner;
        });
        if (!ordinary) settle_winners(patch, pixels, winners);
    });
    __syncthreads();

    for_each_patch<Backward>(tiling.patches, out.region, [&](const Patch<Backward>& patch) {
        const auto shares = patch.read(gradients, T{});
        const auto taps = patch.read(winners, (u8)0);
        patch.write(out, [&](int r, int c) {
            Real sum = 0;
            patch.for_each_tap(r, c, [&](int tap, int i, int j) {
                if (taps.at[i][j] == tap) sum += shares.at[i][j];
            });
            return narrow<T>(sum);
        });
    });
    out.flush(stager, dx);
}
#endif
