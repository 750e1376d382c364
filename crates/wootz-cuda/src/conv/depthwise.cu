// Convolution with one channel in each group, and its gradients. Defines: T, FLIP, and those of stencil.cuh.
#include "block.cuh"
#include "stencil.cuh"

typedef Acc<T> Real;

DEVICE int stored_tap(int tap) { return FLIP ? TAPS - 1 - tap : tap; }

#ifdef ENTRY_depthwise
#include "results.cuh"

// DIRECTION is Forward for y from x, and Backward for dx from dy.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
depthwise(Results results, const T* in, const T* w, Tiling tiling, Image out_image, Image in_image, Divisor channels) {
    await_earlier_kernels();
    run_stencil<DIRECTION>(results.start, in, tiling, out_image, in_image, [&](const Patch<DIRECTION>& patch, const Tile<T>& from, const Tile<T>& to) {
        const u32 plane = (u32)to.region.first_plane + patch.plane;
        const T* filter = w + (u64)(plane % channels) * TAPS;
        Real weights[TAPS];
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++) weights[tap] = widen(filter[stored_tap(tap)]);
        const auto sources = patch.read(from, T{});
        patch.write(to, [&](int r, int c) {
            Real sum = 0;
            patch.for_each_tap(r, c, [&](int tap, int i, int j) { sum += weights[tap] * sources.at[i][j]; });
            const u64 pixel = (u64)(to.region.rows.first + patch.row + r) * out_image.width + to.region.columns.first + patch.column + c;
            const Spot at = results.at(plane / channels, plane % channels, pixel);
            return patch.has_result(to, r, c) ? results.make(at, sum, results.fetch(at)) : T{};
        });
    });
}
#endif

#ifdef ENTRY_depthwise_filter_grad
// The tiling is that of one image. A block takes its tile from `images` images in a row, with LANES threads
// for each channel, and leaves one of the partial sums of dw.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
depthwise_filter_grad(Real* parts, const T* x, const T* dy, Tiling tiling, Image dy_image, Image x_image, Divisor tiles,
                      u64 batch, u64 images) {
    await_earlier_kernels();
    const u32 tile = blockIdx.x % tiles, slice = blockIdx.x / tiles;
    const Region region = tile_region(tiling, dy_image, tile);
    const u32 plane = threadIdx.x / LANES, per_plane = tiling.patches.down.value * tiling.patches.across.value;
    Real sums[TAPS] = {};
    Stager stager;
    for (u64 image = slice * images; image < min((slice + 1) * images, batch); image++) {
        Region of_image = region;
        of_image.first_plane += image * tiling.planes;
        const Tile<T> gradients(dy, dy_image, of_image);
        const Tile<T> pixels(x, x_image, source_region<Forward>(tiling, of_image, x_image));
        pixels.fetch(stager, x);
        gradients.fetch(stager, dy);
        await_tiles(stager);
#pragma unroll 1
        for (u32 index = threadIdx.x % LANES; index < per_plane && plane < region.planes; index += LANES) {
            const Patch<Forward> patch(tiling.patches, region, plane * per_plane + index);
            if (!patch.exists(region)) continue;
            const auto sources = patch.read(pixels, T{});
#pragma unroll
            for (int r = 0; r < Rows<Forward>::RESULTS; r++) {
#pragma unroll
                for (int c = 0; c < Columns<Forward>::RESULTS; c++) {
                    if (!patch.has_result(gradients, r, c)) continue;
                    const Real gradient = widen(patch.result(gradients, r, c));
                    patch.for_each_tap(r, c, [&](int tap, int i, int j) { sums[tap] += gradient * sources.at[i][j]; });
                }
            }
        }
        __syncthreads();
    }
    const u32 per_channel = tiling.down.value * tiling.across.value;
    const u64 part = (u64)slice * per_channel + tile % per_channel;
    Real* filter = parts + (part * tiling.planes + region.first_plane + plane) * TAPS;
#pragma unroll
    for (int tap = 0; tap < TAPS; tap++) {
        const Real sum = block_reduce<LANES>(sums[tap], Sum());
        if (threadIdx.x % LANES == 0 && plane < region.planes) filter[stored_tap(tap)] = sum;
    }
}
#endif
