// Settings: IN and OUT; POSITION, a signed type that holds a row's length; THREADS.
//
// A tile has 32 ids for each thread: several whole rows, or a piece of one long row.
#include "block.cuh"

constexpr u32 TILE = 32 * THREADS;

struct Shape {
    u64 rows, len;
    Divisor pieces;  // tiles in a row
    Divisor period;  // the length of a row inside a tile
    u32 rows_per_tile, padding;
};

struct Tile {
    u64 row;
    POSITION column;
    u32 count;
};

DEVICE Tile own_tile(const Shape& shape) {
    const u64 row = (u64)(blockIdx.x / shape.pieces) * shape.rows_per_tile;
    const u64 column = (u64)(blockIdx.x % shape.pieces) * TILE;
    const u64 rows = min(shape.rows - row, (u64)shape.rows_per_tile);
    return {row, (POSITION)column, (u32)min(rows * shape.len - column, (u64)TILE)};
}

// What is known of 32 neighbouring ids, a bit for each.
struct alignas(8) Marks {
    u32 starts;  // of a run or a row
    u32 padding;
};

DEVICE bool is_valid(IN id) {
    if constexpr (is_float<IN>) return id >= 0 && id < greatest<f32>() && id == truncf(id);
    else return id >= 0;
}

// Gives thread t the marks of ids 32t to 32t + 31.
DEVICE Marks mark(const Shape& shape, const Tile& tile, const IN* ids, u32* status) {
    constexpr int BATCH = 64 / sizeof(IN);
    const u32 lane = lane_index(), first = warp_index() * 1024;
    ids += tile.row * shape.len + tile.column;
    Marks marks = {0, 0};
    bool valid = true;
    // Only the last lane's matters: it is the id before the next 32.
    IN earlier = first < tile.count && tile.column + first > 0 ? (ids - 1)[first] : 0;
#pragma unroll 1
    for (u32 word = 0; word < 32 && first + 32 * word < tile.count; word += BATCH) {
        const u32 at = first + 32 * word + lane;
        IN batch[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) batch[i] = at + 32 * i < tile.count ? (ids + at)[32 * i] : 0;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const IN id = batch[i], previous = shuffle(lane == 31 ? earlier : id, (lane + 31) % 32);
            const bool starts_row = tile.column == 0 && (at + 32 * i) % shape.period == 0;
            const u32 starts = __ballot_sync(ALL_LANES, at + 32 * i < tile.count && (starts_row || id != previous));
            const u32 padding = __ballot_sync(ALL_LANES, id == 0);
            if (lane == word + i) marks = {starts, padding};
            valid &= is_valid(id);
            earlier = id;
        }
    }
    if (!valid) *status = 1;
    return marks;
}

// The first and last starts in word `index` of a tile; with none, the identities of Min and Max.
DEVICE POSITION first_start(const Tile& tile, u32 index, u32 starts) {
    return starts ? tile.column + (POSITION)(32 * index + __ffs(starts) - 1) : greatest<POSITION>();
}

DEVICE POSITION last_start(const Tile& tile, u32 index, u32 starts) {
    return starts ? tile.column + (POSITION)(32 * index + 31 - __clz(starts)) : least<POSITION>();
}

// Writes a tile's bounds, given the nearest starts before and after it.
DEVICE void write_bounds(const Shape& shape, const Tile& tile, Marks marks, POSITION before, POSITION after, OUT* out) {
    struct alignas(16) Word {
        Marks marks;
        POSITION before, after;
    };
    __shared__ Word words[THREADS];
    const u32 own = threadIdx.x, mirrored = THREADS - 1 - own;
    words[own].marks = marks;
    words[own].before = block_scan<THREADS>(last_start(tile, own, marks.starts), before, Max()).before;
    const POSITION first = first_start(tile, mirrored, words[mirrored].marks.starts);
    words[mirrored].after = block_scan<THREADS>(first, after, Min()).before;
    __syncthreads();

    out += tile.row * 2 * shape.len + tile.column;
    const u32 through_lane = ALL_LANES >> (31 - lane_index());
#pragma unroll 4
    for (u32 at = own; at < tile.count; at += THREADS) {
        const Word word = words[at / 32];
        const u32 behind = word.marks.starts & through_lane, ahead = word.marks.starts & ~through_lane;
        const u32 row_start = at / shape.period * shape.period.value;
        const POSITION start = behind ? last_start(tile, at / 32, behind) : word.before;
        const POSITION end = ahead ? first_start(tile, at / 32, ahead) : word.after;
        const bool padding = word.marks.padding >> lane_index() & 1;
        OUT* to = out + (at + row_start);
        to[0] = padding ? (POSITION)shape.len : start - (POSITION)row_start;
        to[shape.len] = padding ? -1 : end - (POSITION)row_start;
    }
}

#ifdef ENTRY_bounds_rows
extern "C" __global__ void __launch_bounds__(THREADS)
bounds_rows(OUT* __restrict__ out, const IN* __restrict__ ids, Shape shape, u32* status) {
    const Tile tile = own_tile(shape);
    write_bounds(shape, tile, mark(shape, tile, ids, status), 0, tile.count, out);
}
#endif

#ifdef ENTRY_bounds_mark
// Leaves each tile's marks, and its first and last starts.
extern "C" __global__ void __launch_bounds__(THREADS)
bounds_mark(Marks* all_marks, POSITION* firsts, POSITION* lasts, const IN* __restrict__ ids, Shape shape, u32* status) {
    const Tile tile = own_tile(shape);
    const Marks marks = mark(shape, tile, ids, status);
    all_marks[(u64)blockIdx.x * THREADS + threadIdx.x] = marks;
    const POSITION first = block_reduce<THREADS>(first_start(tile, threadIdx.x, marks.starts), Min());
    const POSITION last = block_reduce<THREADS>(last_start(tile, threadIdx.x, marks.starts), Max());
    if (threadIdx.x == 0) {
        firsts[blockIdx.x] = first;
        lasts[blockIdx.x] = last;
    }
}
#endif

#ifdef ENTRY_bounds_write
// Looks at 32 tiles on either side. In a row of more, `firsts` and `lasts` have been scanned.
extern "C" __global__ void __launch_bounds__(THREADS)
bounds_write(OUT* __restrict__ out, const Marks* all_marks, const POSITION* firsts, const POSITION* lasts, Shape shape) {
    const Tile tile = own_tile(shape);
    const Marks marks = all_marks[(u64)blockIdx.x * THREADS + threadIdx.x];
    const u32 piece = blockIdx.x % shape.pieces, away = lane_index() + 1;
    const POSITION before = away <= piece ? lasts[blockIdx.x - away] : 0;
    const POSITION after = piece + away < shape.pieces.value ? firsts[blockIdx.x + away] : shape.len;
    const POSITION end = min(warp_reduce(after, Min()), (POSITION)shape.len);
    write_bounds(shape, tile, marks, warp_reduce(before, Max()), end, out);
}
#endif
