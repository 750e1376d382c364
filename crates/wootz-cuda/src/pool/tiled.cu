// Pooling with a small window, and its gradients. Defines: T, KIND, and those of stencil.cuh.
#include "stencil.cuh"

typedef Acc<T> Real;
enum class Kind { Max, Mean, MeanInside };

// What the sum of a window is divided by.
DEVICE int divisor(int row, int column, const Image& image) {
    if constexpr (Kind::KIND == Kind::Mean) return TAPS;
    else return max(Rows<Forward>::taps_inside(row, image.height) * Columns<Forward>::taps_inside(column, image.width), 1);
}

#ifdef ENTRY_pool_tiled
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
pool_tiled(T* y, const T* x, Tiling tiling, Image windows, Image pixels) {
    typedef Choose<Kind::KIND == Kind::Max, Max, Sum> Op;
    run_stencil<Forward>(y, x, tiling, windows, pixels, [&](const Patch<Forward>& patch, const Tile<T>& in, const Tile<T>& out) {
        const auto sources = patch.read(in, narrow<T>(Op::identity<Real>()));
        patch.write(out, [&](int r, int c) {
            Real result = Op::identity<Real>();
            patch.for_each_tap(r, c, [&](int, int i, int j) { result = Op()(result, sources.at[i][j]); });
            if constexpr (Kind::KIND != Kind::Max) {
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
// Finds the winning tap of each window that covers the tile; then each pixel gathers from the windows it won.
// The tile of dx takes the place of that of x.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
maxpool_grad_tiled(T* dx, const T* dy, const T* x, Tiling tiling, Image dx_image, Image dy_image, Image x_image,
                   Image winner_image, Patches window_patches) {
    const Tile<T> out(dx, dx_image, tile_region(tiling, dx_image, blockIdx.x));
    const Tile<T> gradients(dy, dy_image, source_region<Backward>(tiling, out.region, dy_image));
    const Tile<T> pixels(x, x_image, source_region<Forward>(tiling, gradients.region, x_image));
    const Tile<u8> winners(nullptr, winner_image, gradients.region);
    pixels.fetch(x);
    gradients.fetch(dy);
    await_staged();

    for_each_patch<Forward>(window_patches, winners.region, [&](const Patch<Forward>& patch) {
        const auto sources = patch.read(pixels, T{});
        patch.write(winners, [&](int r, int c) {
            Real best = least<Real>();
            int winner = 0;
            // Taps come last first, so an equal value or another NaN takes over.
            patch.for_each_tap(r, c, [&](int tap, int i, int j) {
                const Real value = sources.at[i][j];
                const bool wins = patch.has_source(pixels, i, j) & ((value >= best) | (value != value));
                best = wins ? value : best;
                winner = wins ? tap : winner;
            });
            return (u8)winner;
        });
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
    out.flush(dx);
}
#endif
