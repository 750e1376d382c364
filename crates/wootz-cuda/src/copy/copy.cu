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
copy_rows(T* out, const T* in, Outer outer, Axis row, WideDivisor vectors, u64 total) {
    await_earlier_kernels();
    Packed<T, WIDTH> values[ITEMS];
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
            values[item] = load_packed<WIDTH, SOURCE != Unaligned>(from);
        } else if (inside[item] != 0) {
            Vec<T, WIDTH> some;
#pragma unroll
            for (int i = 0; i < WIDTH; i++) some[i] = inside[item] >> i & 1 ? from[i * stride] : 0;
            values[item] = bit_cast<Packed<T, WIDTH>>(some);
        }
    }
#pragma unroll
    for (int item = 0; item < ITEMS; item++) store_some(to[item], bit_cast<Vec<T, WIDTH>>(values[item]), inside[item]);
}
#endif

#ifdef ENTRY_copy_tiles
// Settings: READ and WRITTEN, a tile's extents (powers of two) along the axes on which the input and the
// output are densest.

// The padding spreads a warp's accesses along either axis over the banks.
constexpr int PITCH = READ + (WRITTEN < 32 ? 32 / WRITTEN : 1) * (sizeof(T) < 4 ? 4 / sizeof(T) : 1);
constexpr int ITEMS = READ * WRITTEN / THREADS;

__shared__ T tile[WRITTEN][PITCH];

// Calls `visit(item, fast, slow, element, inside)` for this thread's share of a tile, with neighbouring threads
// along the axis of Fast elements. A Whole tile needs no bounds.
template <int Fast, bool Whole, class Pointer, class Visit>
DEVICE void visit_tile(Pointer tile, u32 fast_len, u32 slow_len, u64 fast_stride, u64 slow_stride, Visit visit) {
    constexpr int ALONG = Fast < THREADS ? Fast : THREADS, ACROSS = THREADS / ALONG, ROUNDS = Fast / ALONG;
    const u32 fast = threadIdx.x % ALONG, slow = threadIdx.x / ALONG;
    const u64 along_step = opaque(ALONG * fast_stride), across_step = opaque(ACROSS * slow_stride);
    Pointer row = tile + fast * fast_stride + slow * slow_stride;
#pragma unroll
    for (int across = 0; across < ITEMS / ROUNDS; across++, row = opaque(row + across_step)) {
        Pointer element = row;
#pragma unroll
        for (int along = 0; along < ROUNDS; along++, element += along_step) {
            const u32 f = fast + along * ALONG, s = slow + across * ACROSS;
            visit(across * ROUNDS + along, f, s, element, Whole || (f < fast_len && s < slow_len));
        }
    }
}

template <bool Whole>
DEVICE void transpose(T* out, const T* in, const Axis& read, const Axis& written, u32 read_len, u32 written_len) {
    T values[ITEMS];
    visit_tile<READ, Whole>(in, read_len, written_len, read.src, written.src,
                            [&](int item, u32, u32, const T* from, bool inside) { values[item] = inside ? __ldca(from) : 0; });
    visit_tile<READ, true>(in, 0, 0, 0, 0, [&](int item, u32 r, u32 w, const T*, bool) { tile[w][r] = values[item]; });
    __syncthreads();
    visit_tile<WRITTEN, Whole>(out, written_len, read_len, written.dst, read.dst, [&](int, u32 w, u32 r, T* to, bool inside) {
        const T value = tile[w][r];
        if (inside) store_global(to, value);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
copy_tiles(T* out, const T* in, Outer outer, Axis read, Axis written,
           WideDivisor read_tiles, WideDivisor written_tiles) {
    await_earlier_kernels();
    const u64 block = blockIdx.x, strip = block / written_tiles;
    const u64 read_at = strip % read_tiles * READ, written_at = block % written_tiles * WRITTEN;
    const Offsets offsets = locate(outer, strip / read_tiles);
    in += offsets.src + read_at * read.src + written_at * written.src;
    out += offsets.dst + read_at * read.dst + written_at * written.dst;
    const u32 read_len = min(read.extent.value - read_at, (u64)READ);
    const u32 written_len = min(written.extent.value - written_at, (u64)WRITTEN);
    if (read_len == READ && written_len == WRITTEN) transpose<true>(out, in, read, written, READ, WRITTEN);
    else transpose<false>(out, in, read, written, read_len, written_len);
}
#endif
