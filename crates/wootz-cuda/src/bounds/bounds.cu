// Settings: IN and OUT; POSITION, a signed type whose greatest value is above a row's length; THREADS;
// SEVERAL_ROWS, whether a tile may have more than one; CUT, whether a row has more than one tile.
//
// A block takes a tile of ids: one or more whole rows, or a piece of one long row.
#include "block.cuh"

struct Shape {
    u64 rows, len;
    Divisor pieces;  // tiles in a row
    Divisor period;  // ids that a tile has of each of its rows
    u32 rows_per_tile, ahead;
};

struct Tile {
    u64 row;
    POSITION column;
    u32 count, words;
};

DEVICE Tile tile_of(u32 index, const Shape& shape) {
    const u64 row = (u64)(index / shape.pieces) * shape.rows_per_tile;
    const u64 column = (u64)(index % shape.pieces) * shape.period.value;
    const u32 rows = min(shape.rows - row, (u64)shape.rows_per_tile);
    const u32 count = rows * min(shape.len - column, (u64)shape.period.value);
    return {row, (POSITION)column, count, ceil_div(count, 32u)};
}

// A bit for each of 32 neighbouring ids.
struct alignas(8) Marks {
    u32 starts;  // of runs
    u32 padding;
};

// Those marks, with the nearest starts on either side of them.
struct alignas(16) Word {
    Marks marks;
    POSITION before, after;
};

extern __shared__ Word words[];

DEVICE bool is_valid(IN id) {
    if constexpr (is_float<IN>) return id >= 0 & id < greatest<f32>() & id == truncf(id);
    else return id >= 0;
}

// Fills in the marks of the tile's words, and reports any id that is not allowed.
DEVICE void mark(const Shape& shape, const Tile& tile, const IN* ids, u32* status) {
    constexpr int BATCH = 64 / sizeof(IN);
    const u32 lane = lane_index();
    ids += tile.row * shape.len + tile.column;
    bool valid = true;
#pragma unroll 1
    for (u32 word = warp_index() * BATCH; word < tile.words; word += THREADS / 32 * BATCH) {
        const IN* first = opaque(ids + 32 * word);
        // Only the last lane's matters: it is the id before the next 32.
        IN earlier = __ldca(tile.column > 0 || word > 0 ? first - 1 : first), batch[BATCH];
        const u32 left = tile.count - 32 * word;
        if (left >= 32 * BATCH) {
#pragma unroll
            for (int i = 0; i < BATCH; i++) batch[i] = __ldcs(first + lane + 32 * i);
        } else {
            // Repeats of the last id start no run.
#pragma unroll
            for (int i = 0; i < BATCH; i++) batch[i] = __ldcs(first + min(lane + 32 * i, left - 1));
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const IN id = batch[i], previous = shuffle(lane == 31 ? earlier : id, (lane + 31) % 32);
            const Marks marks = {__ballot_sync(ALL_LANES, id != previous), __ballot_sync(ALL_LANES, id == 0)};
            if (lane == 0) (words + word)[i].marks = marks;
            valid &= is_valid(id);
            earlier = id;
        }
    }
    if (!valid) *status = 1;
    __syncthreads();
}

// The first and last starts in word `index` of a tile; with none, the identities of Min and Max.
DEVICE POSITION first_start(const Tile& tile, u32 index, u32 starts) {
    return starts ? tile.column + (POSITION)(32 * index + __ffs(starts) - 1) : greatest<POSITION>();
}

DEVICE POSITION last_start(const Tile& tile, u32 index, u32 starts) {
    return starts ? tile.column + (POSITION)(32 * index + 31 - __clz(starts)) : least<POSITION>();
}

// A tile's first and last starts.
struct Extremes {
    POSITION first, last;
};

// Fills in each word's nearest starts, given those on either side of the tile.
DEVICE Extremes link_words(const Tile& tile, POSITION before, POSITION after) {
    // Each thread takes a stretch of words from the front, and another from the back.
    const u32 each = ceil_div(tile.words, (u32)THREADS);
    const u32 from = threadIdx.x * each, to = min(from + each, tile.words);
    POSITION last = least<POSITION>(), first = greatest<POSITION>();
#pragma unroll 1
    for (u32 front = from, back = tile.words - 1 - from; front < to; front++, back--) {
        last = max(last, last_start(tile, front, words[front].marks.starts));
        first = min(first, first_start(tile, back, words[back].marks.starts));
    }
    const Scanned<POSITION> lasts = block_scan<THREADS>(last, before, Max());
    const Scanned<POSITION> firsts = block_scan<THREADS>(first, after, Min());
    last = lasts.before;
    first = firsts.before;
#pragma unroll 1
    for (u32 front = from, back = tile.words - 1 - from; front < to; front++, back--) {
        words[front].before = last;
        words[back].after = first;
        last = max(last, last_start(tile, front, words[front].marks.starts));
        first = min(first, first_start(tile, back, words[back].marks.starts));
    }
    __syncthreads();
    return {firsts.total, lasts.total};
}

// Leaves out the bounds that lie in other tiles.
DEVICE void write_bounds(const Shape& shape, const Tile& tile, OUT* out) {
    OUT* starts = out + tile.row * 2 * shape.len + tile.column;
    OUT* ends = opaque(starts + shape.len);
    starts = opaque(starts);
    const u32 through_lane = ALL_LANES >> (31 - lane_index());
#pragma unroll 4
    for (u32 at = threadIdx.x; at < tile.count; at += THREADS) {
        const Word word = words[at / 32];
        const u32 behind = word.marks.starts & through_lane, ahead = word.marks.starts & ~through_lane;
        const u32 row_start = SEVERAL_ROWS ? at / shape.period * shape.period.value : 0;
        const POSITION start = behind ? last_start(tile, at / 32, behind) : word.before;
        const POSITION end = ahead ? first_start(tile, at / 32, ahead) : word.after;
        const bool padding = word.marks.padding >> lane_index() & 1;
        if (!CUT || padding || start != least<POSITION>())
            store_global<OUT>(starts + (at + row_start), padding ? (POSITION)shape.len : start - (POSITION)row_start);
        if (!CUT || padding || end != greatest<POSITION>())
            store_global<OUT>(ends + (at + row_start), padding ? -1 : end - (POSITION)row_start);
    }
}

#ifdef ENTRY_bounds_tiles
extern "C" __global__ void __launch_bounds__(THREADS)
bounds_tiles(OUT* out, const IN* ids, POSITION* firsts, POSITION* lasts, Shape shape, u32* status) {
    await_earlier_kernels();
    const Tile tile = tile_of(blockIdx.x, shape);
    if (prefetches(shape.ahead)) {
        const Tile later = tile_of(blockIdx.x + shape.ahead, shape);
        prefetch(ids + later.row * shape.len + later.column, later.count);
    }
    mark(shape, tile, ids, status);
    if (SEVERAL_ROWS) {
        for (u32 at = threadIdx.x * shape.period.value; at < tile.count; at += THREADS * shape.period.value)
            atomicOr(&words[at / 32].marks.starts, 1u << at % 32);
        __syncthreads();
    }
    const POSITION end = tile.column + tile.count;
    const Extremes extremes = link_words(tile, tile.column == 0 ? 0 : least<POSITION>(),
                                         end >= shape.len ? end : greatest<POSITION>());
    if (CUT && threadIdx.x == 0) {
        firsts[blockIdx.x] = extremes.first;
        lasts[blockIdx.x] = extremes.last;
    }
    write_bounds(shape, tile, out);
}
#endif

#ifdef ENTRY_bounds_join
// Writes what `bounds_tiles` left out: with one warp the start of a tile's first run, and with another the
// end of its last. Each looks at 32 other tiles; in a row of more, `firsts` and `lasts` have been scanned.
extern "C" __global__ void __launch_bounds__(THREADS)
bounds_join(OUT* out, const IN* ids, const POSITION* firsts, const POSITION* lasts, Shape shape) {
    await_earlier_kernels();
    const u32 index = blockIdx.x * (THREADS / 64) + warp_index() / 2, piece = index % shape.pieces;
    const bool at_end = warp_index() % 2;
    const u32 others = at_end ? shape.pieces.value - 1 - piece : piece, away = min(lane_index() + 1, others);
    if (index >= shape.rows * shape.pieces.value || others == 0) return;

    const Tile tile = tile_of(index, shape);
    const POSITION end = tile.column + tile.count;
    const POSITION from = at_end ? max(lasts[index], tile.column) : tile.column;
    const POSITION to = at_end ? end : min(firsts[index], end);
    const bool padding = ids[tile.row * shape.len + (at_end ? end - 1 : tile.column)] == 0;
    const POSITION bound = at_end ? warp_reduce(firsts[index + away], Min()) : warp_reduce(lasts[index - away], Max());
    if (padding) return;
    out += (tile.row * 2 + at_end) * shape.len + from;
    for (u32 at = lane_index(); at < (u32)(to - from); at += 32) out[at] = bound;
}
#endif
