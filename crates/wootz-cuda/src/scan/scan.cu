// Settings: those of tile.cuh; OP; EXCLUSIVE; THREADS, the most in a block; CHUNK, the rows for each.
#include "fold.cuh"
#include "scan/tile.cuh"

typedef Partial<OP, T> Total;

// A place in one column of the tile, which moves in the order of the scan.
struct Cursor {
    T* at;
    int step;
};

DEVICE Cursor cursor_at(const Shape& shape, const Tile& tile, int row, int column) {
    const int pitch = VECTOR ? 1 : shape.pitch;
    if (REVERSE) return {tile.shared + ((int)tile.rows - 1 - row) * pitch + column, -pitch};
    return {tile.shared + row * pitch + column, pitch};
}

// Calls `visit(element, value)` on the next `count` rows. Loading a batch first hides the latency.
template <class Visit> DEVICE void advance(Cursor& cursor, u32 count, Visit visit) {
    constexpr int BATCH = CHUNK % 11 == 0 ? 11 : 8;
#pragma unroll 1
    for (; count >= BATCH; count -= BATCH, cursor.at += BATCH * cursor.step) {
        Total values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) values[i] = to_partial<OP>(cursor.at[i * cursor.step]);
#pragma unroll
        for (int i = 0; i < BATCH; i++) visit(cursor.at[i * cursor.step], values[i]);
    }
#pragma unroll 1
    for (; count > 0; count--, cursor.at += cursor.step) visit(*cursor.at, to_partial<OP>(*cursor.at));
}

// Scans `count` rows in place. The first is at `place` in its line, and `carry` folds the rows before it.
DEVICE void scan_chunk(const Shape& shape, const Init& given, Cursor cursor, u32 count, u32 place, Total carry) {
    const Total init = to_partial<OP>(given.present ? from_bits<T>(given.bits) : neutral<OP, T>());
    const u32 len = shape.period.value;
    Total base = OP()(init, carry);
    for (u32 run = min(len - place, count); count > 0; run = min(len, count), base = init) {
        // Floats keep `base` apart, so that small terms are not rounded away one by one.
        Total running = is_float<T> ? OP::identity<Total>() : base;
        advance(cursor, run, [&](T& element, Total value) {
            const Total before = running;
            running = OP()(running, value);
            const Total result = EXCLUSIVE ? before : running;
            element = from_partial<T>(is_float<T> ? OP()(base, result) : result);
        });
        count -= run;
    }
}

#ifdef ENTRY_scan_flat
// For a matrix of few rows: a tile has them all, and each thread scans several whole columns.
extern "C" __global__ void __launch_bounds__(THREADS) scan_flat(T* out, const T* in, Shape shape, Init init) {
    await_earlier_kernels();
    const Tile tile = tile_of(blockIdx.x, shape, in);
    read_tile(shape, tile, in);
    for (u32 column = threadIdx.x; column < tile.columns; column += blockDim.x)
        scan_chunk(shape, init, cursor_at(shape, tile, 0, column), tile.rows, 0, OP::identity<Total>());
    write_tile(shape, tile, out);
}
#endif

#ifdef ENTRY_scan_tiles
// Settings: CUT, whether lines cross tiles; RADIX_BITS of the tree that joins them; BLOCKS that should fit
// a multiprocessor.

// This thread's column of the tile, and its place down it.
DEVICE u32 own_x(const Shape& shape) { return VECTOR ? 0 : threadIdx.x % shape.columns; }
DEVICE u32 own_y(const Shape& shape) { return VECTOR ? threadIdx.x : threadIdx.x / shape.columns; }

// Folds each thread's value with those of the `reach` threads above it in its column, for the top
// `height` threads of each column. Gives the results, by thread, until the next call.
DEVICE const Total* scan_threads(const Shape& shape, Total value, u32 reach, u32 height) {
    __shared__ Total exchange[THREADS];
    const u32 columns = VECTOR ? 1 : shape.columns.value;
    Total* own = exchange + threadIdx.x;
    // Each round folds four values, to save barriers.
    for (u32 by = 1;; by *= 4) {
        __syncthreads();
        *own = value;
        __syncthreads();
        if (by >= height) return exchange;
#pragma unroll
        for (int i = 1; i < 4; i++)
            if (i * by <= reach) value = OP()(*(own - i * by * columns), value);
    }
}

// A total that one block hands to others. Each word holds 32 bits of it and a flag, so it needs no fence.
struct Node {
    static constexpr int WORDS = sizeof(Total) / 4;
    u64 words[WORDS];

    DEVICE void publish(Total total) {
        const Vec<u32, WORDS> halves = bit_cast<Vec<u32, WORDS>>(total);
#pragma unroll
        for (int i = 0; i < WORDS; i++) store_relaxed(words + i, 1ull << 32 | halves[i]);
    }

    // Sets `total` and gives true, if it has been published.
    DEVICE bool read(Total& total) const {
        Vec<u32, WORDS> halves;
        bool ready = true;
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            const u64 word = load_relaxed(words + i);
            halves[i] = word;
            ready &= word >> 32 != 0;
        }
        total = bit_cast<Total>(halves);
        return ready;
    }
};

constexpr u32 RADIX = 1 << RADIX_BITS;

// A node of level k covers RADIX^k tiles, and holds their fold since the last start of a line among them.
// What precedes a tile is the elder siblings of its ancestors. The last tile under a node publishes it,
// after waiting only for lower levels, so there is no chain of waits.
struct Levels {
    u32 count;
    u32 first_row[15];
};

struct Tree {
    Node* nodes;  // start as zeros; each level is a matrix with `inner` columns
    const Levels& levels;

    DEVICE Node* node(const Shape& shape, const Tile& tile, u32 level, u32 index) const {
        return nodes + (levels.first_row[level] + index) * (VECTOR ? 1 : shape.inner) + tile.first_column + own_x(shape);
    }
};

// The fold of the tile's elder siblings on the lowest `levels` levels, as far back as tile `oldest`.
DEVICE Total look_back(const Shape& shape, const Tile& tile, const Tree& tree, u32 levels, u32 oldest) {
    constexpr int BATCH = VECTOR ? 2 : 4;
    const u32 x = own_x(shape), y = own_y(shape), slots = levels * RADIX, height = min(shape.height, slots);
    Total gathered = OP::identity<Total>();
#pragma unroll 1
    for (u32 first = y; first < slots && y < height && x < tile.columns; first += BATCH * height) {
        const Node* waiting[BATCH];
        Total totals[BATCH];
        bool ready[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const u32 slot = first + i * height, level = min(slot / RADIX, levels - 1), shift = level * RADIX_BITS;
            const u32 ancestor = tile.index >> shift, sibling = ancestor / RADIX * RADIX + slot % RADIX;
            waiting[i] = tree.node(shape, tile, level, sibling);
            totals[i] = OP::identity<Total>();
            ready[i] = slot >= slots || sibling < oldest >> shift || sibling >= ancestor || waiting[i]->read(totals[i]);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            for (; !ready[i]; ready[i] = waiting[i]->read(totals[i])) __nanosleep(100);
            gathered = OP()(totals[i], gathered);
        }
    }
    return scan_threads(shape, gathered, y, height)[(height - 1) * (VECTOR ? 1 : shape.columns.value) + x];
}

// Publishes the tile's `total`, and gives the fold of the earlier tiles in the line that it starts in.
DEVICE Total join_tiles(const Shape& shape, const Tile& tile, const Tree& tree, u64 place, Total total) {
    const bool starts_line = place == 0 || place + tile.rows > shape.len.value;
    const bool publishes = own_y(shape) == 0 && own_x(shape) < tile.columns;
    const u32 oldest = (tile.first_row - place) / shape.span;
    const u32 closed_levels = min((__ffs(~tile.index) - 1) / RADIX_BITS, tree.levels.count - 1);
    Total earlier = OP::identity<Total>();
    if (publishes) tree.node(shape, tile, 0, tile.index)->publish(total);
#pragma unroll 1
    for (u32 level = 1; level <= closed_levels + 1; level++) {
        const bool closes = level <= closed_levels;
        if (closes ? !starts_line : place != 0) earlier = look_back(shape, tile, tree, closes ? level : tree.levels.count, oldest);
        if (closes && publishes) tree.node(shape, tile, level, tile.index >> level * RADIX_BITS)->publish(OP()(earlier, total));
    }
    return earlier;
}

// Thread (x, y) takes chunk y of column x.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
scan_tiles(T* out, const T* in, Shape shape, Init init, Node* nodes, const __grid_constant__ Levels levels) {
    await_earlier_kernels();
    const Tile tile = tile_of(blockIdx.x, shape, in);
    read_tile(shape, tile, in);

    // Within a tile, a very long line is as good as one of `period` rows that ends at the same row.
    const u64 tile_place = CUT ? tile.first_row % shape.len : 0;
    const u32 short_place = tile_place ? shape.period.value - min(shape.len.value - tile_place, 1ull << 29) : 0;
    const u32 x = own_x(shape), y = own_y(shape), row = y * CHUNK, columns = VECTOR ? 1 : shape.columns.value;
    const u32 count = x < tile.columns && row < tile.rows ? min(tile.rows - row, CHUNK) : 0;
    const u32 place = (short_place + row) % shape.period;

    // Later chunks need only the rows of the line that this one ends in.
    const u32 in_last_line = count ? min((place + count - 1) % shape.period + 1, row + count) : 0;
    const u32 own = min(in_last_line, count);
    Total total = OP::identity<Total>();
    Cursor tail = cursor_at(shape, tile, row + count - own, x);
    advance(tail, own, [&](T&, Total value) { total = OP()(total, value); });
    const Total* totals = scan_threads(shape, total, ceil_div(in_last_line - own, (u32)CHUNK), shape.height);

    Total carry = y > 0 && place > 0 ? totals[threadIdx.x - columns] : OP::identity<Total>();
    if (CUT) {
        const Total earlier = join_tiles(shape, tile, {nodes, levels}, tile_place, totals[(shape.height - 1) * columns + x]);
        if (place > row) carry = OP()(earlier, carry);
    }
    scan_chunk(shape, init, cursor_at(shape, tile, row, x), count, place, carry);
    write_tile(shape, tile, out);
}
#endif
