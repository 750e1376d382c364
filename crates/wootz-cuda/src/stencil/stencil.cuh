// A small window sliding over image planes that are staged in shared memory, for pooling and depthwise
// convolution. Defines: ROWS and COLUMNS, each a Slide's arguments from TAPS to CELLS;
// WHOLE_ROWS, unless tiles divide the width.
//
// A block makes one tile of the result: several whole planes, a band of one, or for wide images part of a
// band. Each thread makes patches of the tile from sources that it holds in registers.
#pragma once
#include "stage.cuh"

// Forward, results are windows and sources are pixels; backward, it is the other way round.
enum Direction { Forward, Backward };

struct Span {
    int first, count;
    DEVICE bool has(int offset) const { return (u32)offset < (u32)count; }
};

__host__ __device__ constexpr int floor_div(int n, int d) { return (n < 0 ? n - d + 1 : n) / d; }

// One axis of the window. A patch has CELLS windows, or backward CELLS strides of pixels, so which taps
// meet which of its results is known at compile time. EVEN says that the patches tile the image exactly,
// and AFTER how far the last window goes past its end.
template <Direction Way, int TAPS_, int STRIDE, int DILATION, int BEFORE, int AFTER, int CELLS, bool EVEN_> struct Slide {
    static constexpr int TAPS = TAPS_, REACH = (TAPS - 1) * DILATION;
    static constexpr int RESULTS = Way == Forward ? CELLS : CELLS * STRIDE;
    static constexpr bool EVEN = EVEN_;

    // The least and greatest source that a result can depend on.
    static __host__ __device__ constexpr int lowest(int result) {
        return Way == Forward ? result * STRIDE - BEFORE : -floor_div(REACH - BEFORE - result, STRIDE);
    }
    static __host__ __device__ constexpr int highest(int result) {
        return Way == Forward ? result * STRIDE - BEFORE + REACH : (result + BEFORE) / STRIDE;
    }
    static constexpr int SOURCES = highest(RESULTS - 1) - lowest(0) + 1;

    // Whether a tap contributes to a patch's result, and if so from which of the patch's sources.
    static DEVICE bool meets(int result, int tap) { return Way == Forward || (result + BEFORE - tap * DILATION) % STRIDE == 0; }
    static DEVICE int source(int result, int tap) {
        return Way == Forward ? result * STRIDE + tap * DILATION : (result + BEFORE - tap * DILATION) / STRIDE - lowest(0);
    }

    // Whether a patch's source is sure to exist, so that it needs no check.
    static DEVICE bool certain(int source) {
        if (Way == Forward) return source >= BEFORE && source <= (EVEN ? SOURCES - 1 : REACH) - (AFTER > 0 ? AFTER : 0);
        const int last_pixel = EVEN ? RESULTS - 1 : 0;
        return source + lowest(0) >= 0 && (source + lowest(0)) * STRIDE - BEFORE + REACH <= last_pixel + AFTER;
    }

    // The sources of `results` on an axis of length `len`; all of it if the tiles do not divide it.
    static DEVICE Span sources(Span results, int len, bool whole) {
        const int first = max(lowest(results.first), 0), last = min(highest(results.first + results.count - 1), len - 1);
        return whole ? Span{0, len} : Span{first, max(last - first + 1, 0)};
    }

    // How many taps of a window lie inside an axis of `len` pixels.
    static DEVICE int taps_inside(int window, int len) {
        int inside = 0;
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++) inside += (u32)window * STRIDE + (tap * DILATION - BEFORE) < (u32)len;
        return inside;
    }
};

// EVEN_ROWS and EVEN_COLUMNS hold for the direction DIRECTION in which the kernel makes its results.
template <Direction Way> using Rows = Slide<Way, ROWS, EVEN_ROWS && Way == DIRECTION>;
template <Direction Way> using Columns = Slide<Way, COLUMNS, EVEN_COLUMNS && Way == DIRECTION>;
constexpr int TAPS = Rows<Forward>::TAPS * Columns<Forward>::TAPS;

// The structs that the host fills in are described in stencil/mod.rs.
struct Image {
    int height, width;
    u32 pitch, area;
};

struct Patches {
    Divisor down, across;
};

struct Tiling {
    u64 planes;
    u32 tile_planes, tile_height, tile_width;
    Divisor down, across;
    Patches patches;
    u32 ahead;
};

// The part of an array that a block works on.
struct Region {
    u64 first_plane;
    u32 planes;
    Span rows, columns;
};

DEVICE Region tile_region(const Tiling& tiling, const Image& image, u32 tile) {
    const u32 band = WHOLE_ROWS ? tile : tile / tiling.across;
    const u64 plane = (u64)(band / tiling.down) * tiling.tile_planes;
    const int top = band % tiling.down * tiling.tile_height, left = WHOLE_ROWS ? 0 : tile % tiling.across * tiling.tile_width;
    return {plane, (u32)min((u64)tiling.tile_planes, tiling.planes - plane),
            {top, min((int)tiling.tile_height, image.height - top)}, {left, min((int)tiling.tile_width, image.width - left)}};
}

template <Direction Way> DEVICE Region source_region(const Tiling& tiling, const Region& results, const Image& image) {
    return {results.first_plane, results.planes, Rows<Way>::sources(results.rows, image.height, tiling.down.value == 1),
            Columns<Way>::sources(results.columns, image.width, WHOLE_ROWS)};
}

// A region of an array, in shared memory.
template <class E> struct Tile {
    Region region;
    Image image;
    u64 start;
    E* data;

    DEVICE Tile(const E* array, const Image& image, const Region& region) : region(region), image(image) {
        extern __shared__ __align__(16) char shared[];
        start = (region.first_plane * image.height + region.rows.first) * image.width + region.columns.first;
        data = staged_at(shared + image.area, array + start);
    }

    // Rows and columns count from the region's corner.
    DEVICE E& at(u32 plane, int row, int column) const {
        return data[((int)plane * region.rows.count + row) * (int)image.pitch + column];
    }

    // Calls `move(offset in the array, place in the tile)` for a warp's share of the rows.
    template <class Move> DEVICE void for_each_row(Move move) const {
#pragma unroll 1
        for (int row = warp_index(); row < region.rows.count && region.columns.count > 0; row += blockDim.x / 32) {
            move(start + (u64)row * image.width, data + row * image.pitch);
        }
    }

    DEVICE u32 count() const { return region.planes * region.rows.count * region.columns.count; }

    // Starts to load the tile; `await_tiles` finishes.
    DEVICE void fetch(Stager& stager, const E* array) const {
        if constexpr (WHOLE_ROWS) stager.in(data, array + start, count());
        else for_each_row([&](u64 at, E* place) { stage_in(place, array + at, region.columns.count, lane_index(), 32); });
    }

    // Brings it into the cache, for a block that is yet to start.
    DEVICE void prefetch(const E* array) const {
        if (WHOLE_ROWS && count() > 0) ::prefetch(array + start, count());
    }

    DEVICE void flush(Stager& stager, E* array) const {
        if constexpr (WHOLE_ROWS) {
            stager.out(array + start, data, count());
        } else {
            __syncthreads();
            for_each_row([&](u64 at, E* place) { stage_out(array + at, place, region.columns.count, lane_index(), 32); });
        }
    }
};

DEVICE void await_tiles(Stager& stager) {
    if constexpr (!WHOLE_ROWS) finish_copies();
    stager.await();
}

// The same column of the next row of a tile. As with `advanced`, this is for the compiler's sake.
template <class E> DEVICE E* below(E* place, const Image& image) {
    u32 address = shared_address(place);
    asm("add.u32 %0, %0, %1;" : "+r"(address) : "r"(image.pitch * (u32)sizeof(E)));
    return (E*)__cvta_shared_to_generic(address);
}

// One thread's share of a region of results.
template <Direction Way> struct Patch {
    typedef Rows<Way> Down;
    typedef Columns<Way> Across;
    u32 plane;
    int row, column;  // of its first result, from the region's corner
    int top, left;    // of its first source, from the image's corner

    DEVICE Patch(const Patches& patches, const Region& results, u32 index) {
        const u32 strip = index / patches.across;
        plane = strip / patches.down;
        row = strip % patches.down * Down::RESULTS;
        column = index % patches.across * Across::RESULTS;
        top = Down::lowest(results.rows.first + row);
        left = Across::lowest(results.columns.first + column);
    }

    // Whether source (y, x) of the patch exists. A tile has every source that an existing result needs.
    template <class E> DEVICE bool has_source(const Tile<E>& tile, int y, int x) const {
        return (Down::certain(y) || tile.region.rows.has(top - tile.region.rows.first + y)) &
               (Across::certain(x) || tile.region.columns.has(left - tile.region.columns.first + x));
    }

    template <class E> DEVICE bool has_result(const Tile<E>& tile, int y, int x) const {
        return (y == 0 || Down::EVEN || y < tile.region.rows.count - row) & (x == 0 || Across::EVEN || x < tile.region.columns.count - column);
    }

    // Whether the patch is in the region at all, as the last tiles of a plane may be smaller than the others.
    DEVICE bool exists(const Region& results) const { return row < results.rows.count && column < results.columns.count; }

    template <class E> DEVICE const E& source(const Tile<E>& tile, int y, int x) const {
        return tile.at(plane, top - tile.region.rows.first + y, left - tile.region.columns.first + x);
    }

    template <class E> DEVICE E& result(const Tile<E>& tile, int y, int x) const { return tile.at(plane, row + y, column + x); }

    // The patch's sources, with `outside` for those that do not exist. Those that no tap meets cost nothing.
    template <class E> struct Sources {
        Acc<E> at[Down::SOURCES][Across::SOURCES];
    };
    template <class E> DEVICE Sources<E> read(const Tile<E>& tile, E outside) const {
        const E* line = &source(tile, 0, 0);
        Sources<E> sources;
#pragma unroll
        for (int y = 0; y < Down::SOURCES; y++, line = below(line, tile.image)) {
#pragma unroll
            for (int x = 0; x < Across::SOURCES; x++) {
                sources.at[y][x] = widen(has_source(tile, y, x) ? line[x] : outside);
            }
        }
        return sources;
    }

    // Calls `visit(tap, source row, source column)` for each tap that meets result (y, x), last tap first.
    template <class Visit> static DEVICE void for_each_tap(int y, int x, Visit visit) {
#pragma unroll
        for (int i = Down::TAPS - 1; i >= 0; i--) {
#pragma unroll
            for (int j = Across::TAPS - 1; j >= 0; j--) {
                if (Down::meets(y, i) && Across::meets(x, j)) visit(i * Across::TAPS + j, Down::source(y, i), Across::source(x, j));
            }
        }
    }

    // Sets each of the patch's results to `make(y, x)`.
    template <class E, class Make> DEVICE void write(const Tile<E>& tile, Make make) const {
        E* line = &result(tile, 0, 0);
#pragma unroll
        for (int y = 0; y < Down::RESULTS; y++, line = below(line, tile.image)) {
#pragma unroll
            for (int x = 0; x < Across::RESULTS; x++) {
                const E value = make(y, x);
                if (has_result(tile, y, x)) line[x] = value;
            }
        }
    }
};

// Shares the patches of a region among the block's threads.
template <Direction Way, class Visit> DEVICE void for_each_patch(const Patches& patches, const Region& results, Visit visit) {
    const u32 count = results.planes * patches.down.value * patches.across.value;
#pragma unroll 1
    for (u32 index = threadIdx.x; index < count; index += blockDim.x) {
        const Patch<Way> patch(patches, results, index);
        if (patch.exists(results)) visit(patch);
    }
}

// Makes a block's tile of `out` from one array: `visit(patch, sources, results)` fills in each patch.
template <Direction Way, class E, class Visit>
DEVICE void run_stencil(E* out, const E* in, const Tiling& tiling, const Image& out_image, const Image& in_image, Visit visit) {
    const Tile<E> results(out, out_image, tile_region(tiling, out_image, blockIdx.x));
    const Tile<E> sources(in, in_image, source_region<Way>(tiling, results.region, in_image));
    Stager stager;
    sources.fetch(stager, in);
    if (prefetches(tiling.ahead)) {
        const Region later = tile_region(tiling, out_image, blockIdx.x + tiling.ahead);
        Tile<E>(in, in_image, source_region<Way>(tiling, later, in_image)).prefetch(in);
    }
    await_tiles(stager);
    for_each_patch<Way>(tiling.patches, results.region, [&](const Patch<Way>& patch) { visit(patch, sources, results); });
    results.flush(stager, out);
}
