// Settings: T, an unsigned type; THREADS; OUTER, the number of outer axes.
#include "element.cuh"

struct Axis {
    WideDivisor extent;
    u64 dst, src;
};

// The axes that a kernel has no special use for, innermost first.
struct Outer {
    Axis axes[7];
};

struct Offsets {
    u64 dst, src;
};

DEVICE Offsets locate(const Outer& outer, u64 index) {
    Offsets offsets = {0, 0};
#pragma unroll
    for (int i = 0; i < OUTER; i++) {
        const Axis& axis = outer.axes[i];
        const u64 rest = i == OUTER - 1 ? 0 : index / axis.extent, at = index - rest * axis.extent.value;
        offsets.dst += at * axis.dst;
        offsets.src += at * axis.src;
        index = rest;
    }
    return offsets;
}

#ifdef ENTRY_copy_rows
// Settings: WIDTH elements in a store; ITEMS stores for each thread; SOURCE; RAGGED, whether a row of
// the output may start or end inside a vector.

enum Source { Aligned, Unaligned, Strided };

// `vectors` cover one row, and `total` all of them.
extern "C" __global__ void __launch_bounds__(THREADS)
copy_rows(T* __restrict__ out, const T* __restrict__ in, Outer outer, Axis row, WideDivisor vectors, u64 total) {
    Vec<T, WIDTH> values[ITEMS];
    T* to[ITEMS];
    u32 inside[ITEMS];
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const u64 slot = ((u64)blockIdx.x * ITEMS + item) * THREADS + threadIdx.x;
        const u64 index = OUTER ? slot / vectors : 0;
        const Offsets offsets = locate(outer, index);
        i64 first = (slot - index * vectors.value) * WIDTH;
        if (RAGGED) first -= misalignment<WIDTH>(out + offsets.dst);
        inside[item] = RAGGED ? elements_inside<WIDTH>(first, (i64)row.extent.value) : ALL_ELEMENTS<WIDTH>;
        if (slot >= total) inside[item] = 0;
        to[item] = out + offsets.dst + first * (WIDTH > 1 ? 1 : (i64)row.dst);

        const i64 stride = SOURCE == Strided ? row.src : 1;
        const T* from = in + offsets.src + first * stride;
        if (SOURCE != Strided && inside[item] == ALL_ELEMENTS<WIDTH>) {
            values[item] = load_from<WIDTH, SOURCE != Unaligned>(from);
        } else if (inside[item] != 0) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++) values[item][i] = inside[item] >> i & 1 ? from[i * stride] : 0;
        }
    }
#pragma unroll
    for (int item = 0; item < ITEMS; item++) store_some(to[item], values[item], inside[item]);
}
#endif

#ifdef ENTRY_copy_tiles
// Settings: READ and WRITTEN, a tile's extents (powers of two) along the axes on which the input and the
// output are densest.

// The padding spreads a warp's accesses along either axis over the banks.
constexpr int PITCH = READ + (WRITTEN < 32 ? 32 / WRITTEN : 1) * (sizeof(T) < 4 ? 4 / sizeof(T) : 1);
constexpr int ITEMS = READ * WRITTEN / THREADS;

// Visits this thread's share of a tile, with neighbouring threads along the axis of `Fast` elements.
// The two parts of each coordinate are kept apart so that an item's part is a constant.
template <int Fast, class Visit>
DEVICE void visit_tile(u32 fast_len, u32 slow_len, u64 fast_stride, u64 slow_stride, Visit visit) {
    const u32 fast = threadIdx.x % Fast, slow = threadIdx.x / Fast;
    const u64 offset = fast * fast_stride + slow * slow_stride;
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const u32 along = item * THREADS % Fast, across = item * THREADS / Fast;
        if (fast + along < fast_len && slow + across < slow_len)
            visit(item, fast + along, slow + across, offset + along * fast_stride + across * slow_stride);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
copy_tiles(T* __restrict__ out, const T* __restrict__ in, Outer outer, Axis read, Axis written,
           WideDivisor read_tiles, WideDivisor written_tiles) {
    __shared__ T tile[WRITTEN][PITCH];
    const u64 block = blockIdx.x, strip = block / written_tiles;
    const u64 read_at = strip % read_tiles * READ, written_at = block % written_tiles * WRITTEN;
    const Offsets offsets = locate(outer, strip / read_tiles);
    in += offsets.src + read_at * read.src + written_at * written.src;
    out += offsets.dst + read_at * read.dst + written_at * written.dst;
    const u32 read_len = min(read.extent.value - read_at, (u64)READ);
    const u32 written_len = min(written.extent.value - written_at, (u64)WRITTEN);

    T values[ITEMS];
    visit_tile<READ>(read_len, written_len, read.src, written.src,
                     [&](int item, u32, u32, u64 offset) { values[item] = in[offset]; });
    visit_tile<READ>(read_len, written_len, 0, 0, [&](int item, u32 r, u32 w, u64) { tile[w][r] = values[item]; });
    __syncthreads();
    visit_tile<WRITTEN>(written_len, read_len, written.dst, read.dst,
                        [&](int, u32 w, u32 r, u64 offset) { out[offset] = tile[w][r]; });
}
#endif
