// Settings: T; OP; EXCLUSIVE; THREADS, the most in a block.
//
// The array is a matrix of `rows` × `inner`, in which a new line starts every `len` rows. Rows are
// numbered in the order of the scan, so from the end when it is reversed.
#include "element.cuh"

typedef Acc<T> Total;
constexpr int WIDTH = PER_VECTOR<T>;

struct Shape {
    WideDivisor len;
    WideDivisor span;  // rows in a tile
    u64 rows, inner;
    u64 init;
    u64 tiles;        // down the matrix
    Divisor strips;   // tiles across it
    Divisor columns;  // in a tile
    Divisor vectors;  // that cover one contiguous piece of a tile
    u32 pitch;        // between rows in shared memory; equal to `inner` modulo a vector
    u32 chunk;        // rows for each thread
    u32 radix_bits;   // of the look-back tree; 0 when no line crosses tiles
    u32 has_init, reverse;
};

// A block's part of the matrix, held in shared memory at the same alignment as in the input.
struct Tile {
    u64 index, first_row, first_column;
    u32 rows, columns;
    u64 offset;  // in the array
    T* shared;
};

DEVICE Tile own_tile(const Shape& shape, const T* in) {
    extern __shared__ uint4 vectors[];
    Tile tile;
    tile.index = blockIdx.x / shape.strips;
    tile.first_row = tile.index * shape.span.value;
    tile.first_column = (u64)(blockIdx.x % shape.strips) * shape.columns.value;
    tile.rows = min(shape.rows - tile.first_row, shape.span.value);
    tile.columns = min(shape.inner - tile.first_column, (u64)shape.columns.value);
    const u64 top = shape.reverse ? shape.rows - tile.first_row - tile.rows : tile.first_row;
    tile.offset = top * shape.inner + tile.first_column;
    tile.shared = (T*)(vectors + 1) + misalignment<WIDTH>(in + tile.offset);
    return tile;
}

// Calls `move(global, shared, inside)` for each aligned vector of `array` that holds some of the tile.
template <class Pointer, class Move>
DEVICE void for_each_vector(const Shape& shape, const Tile& tile, Pointer array, Move move) {
    const bool whole_rows = shape.strips.value == 1;
    const u32 pieces = whole_rows ? 1 : tile.rows;
    const int len = whole_rows ? tile.rows * tile.columns : tile.columns;
#pragma unroll 2
    for (u32 slot = threadIdx.x; slot < pieces * shape.vectors.value; slot += blockDim.x) {
        const u32 piece = slot / shape.vectors;
        const Pointer start = array + tile.offset + piece * shape.inner;
        const int first = (slot - piece * shape.vectors.value) * WIDTH - misalignment<WIDTH>(start);
        if (first < len)
            move(start + first, tile.shared + (int)(piece * shape.pitch) + first, elements_inside<WIDTH>(first, len));
    }
}

DEVICE void read_tile(const Shape& shape, const Tile& tile, const T* in) {
    for_each_vector(shape, tile, in, [](const T* global, T* shared, u32) { start_copy(shared, global); });
    finish_copies();
    __syncthreads();
}

DEVICE void write_tile(const Shape& shape, const Tile& tile, T* out) {
    __syncthreads();
    const bool aligned = misalignment<WIDTH>(out + tile.offset) == misalignment<WIDTH>(tile.shared);
    for_each_vector(shape, tile, out, [=](T* global, const T* shared, u32 inside) {
        store_some(global, aligned ? load<WIDTH>(shared) : load_unaligned(shared), inside);
    });
}

// A place in one column of the tile, which moves in the order of the scan.
struct Cursor {
    T* at;
    int step;
};

DEVICE Cursor cursor_at(const Shape& shape, const Tile& tile, int row, int column) {
    const int pitch = shape.pitch;
    if (shape.reverse) return {tile.shared + ((int)tile.rows - 1 - row) * pitch + column, -pitch};
    return {tile.shared + row * pitch + column, pitch};
}

// Calls `visit(element, value)` on the next `count` rows. Loading a batch first hides the latency.
template <class Visit> DEVICE void advance(Cursor& cursor, u32 count, Visit visit) {
    constexpr int BATCH = 8;
#pragma unroll 1
    for (; count >= BATCH; count -= BATCH, cursor.at += BATCH * cursor.step) {
        Total values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) values[i] = widen(cursor.at[i * cursor.step]);
#pragma unroll
        for (int i = 0; i < BATCH; i++) visit(cursor.at[i * cursor.step], values[i]);
    }
#pragma unroll 1
    for (; count > 0; count--, cursor.at += cursor.step) visit(*cursor.at, widen(*cursor.at));
}

// Scans `count` rows in place. The first is at `place` in its line, and `carry` folds the rows before it.
DEVICE void scan_chunk(const Shape& shape, Cursor cursor, u32 count, u64 place, Total carry) {
    const Total init = shape.has_init ? widen(from_bits<T>(shape.init)) : OP::identity<Total>();
    const u32 len = min(shape.len.value, (u64)count);
    Total base = OP()(init, carry);
    for (u32 run = min(shape.len.value - place, (u64)count); count > 0; run = min(len, count), base = init) {
        // Kept apart from `base`, so that small terms are not rounded away one by one.
        Total running = OP::identity<Total>();
        advance(cursor, run, [&](T& element, Total value) {
            const Total before = running;
            running = OP()(running, value);
            element = narrow<T>(OP()(base, EXCLUSIVE ? before : running));
        });
        count -= run;
    }
}

#ifdef ENTRY_scan_flat
// For a matrix of few rows: a tile has them all, and each thread scans several whole columns.
extern "C" __global__ void __launch_bounds__(THREADS) scan_flat(T* out, const T* in, Shape shape) {
    const Tile tile = own_tile(shape, in);
    read_tile(shape, tile, in);
    for (u32 column = threadIdx.x; column < tile.columns; column += blockDim.x)
        scan_chunk(shape, cursor_at(shape, tile, 0, column), tile.rows, 0, OP::identity<Total>());
    write_tile(shape, tile, out);
}
#endif

#ifdef ENTRY_scan_tiles
// A total that one block hands to others. Each word holds 32 bits of it and a flag, so it needs no fence.
struct Node {
    static constexpr int WORDS = sizeof(Total) / 4;
    u64 words[WORDS];

    DEVICE void publish(Total total) {
        const Vec<u32, WORDS> halves = bit_cast<Vec<u32, WORDS>>(total);
#pragma unroll
        for (int i = 0; i < WORDS; i++) store_relaxed(words + i, 1ull << 32 | halves[i]);
    }

    DEVICE Total wait() const {
        Vec<u32, WORDS> halves;
        for (bool ready = false; !ready;) {
            ready = true;
#pragma unroll
            for (int i = 0; i < WORDS; i++) {
                const u64 word = load_relaxed(words + i);
                halves[i] = word;
                ready &= word >> 32 != 0;
            }
            if (SLEEP && !ready) __nanosleep(SLEEP);
        }
        return bit_cast<Total>(halves);
    }
};

// Folds each thread's value with those of the `reach` threads above it in its column, for the top
// `height` threads of each column. Gives the results, by thread, until the next call.
DEVICE const Total* scan_threads(const Shape& shape, Total value, u32 reach, u32 height) {
    __shared__ Total exchange[2][THREADS];
    __syncthreads();
    for (u32 by = 1, side = 0;; by *= 2, side ^= 1) {
        exchange[side][threadIdx.x] = value;
        __syncthreads();
        if (by >= height) return exchange[side];
        if (by <= reach) value = OP()(exchange[side][threadIdx.x - by * shape.columns.value], value);
    }
}

// Publishes the tile's `total`, and gives the fold of the earlier tiles in the line that it starts in.
//
// A node of level k covers radix^k tiles, and holds their fold since the last start of a line among them.
// What precedes a tile is the elder siblings of its ancestors, one for each thread of a column on each
// level. The last tile under a node publishes it, after waiting only for lower levels, so there is no chain.
DEVICE Total look_back(const Shape& shape, const Tile& tile, Node* nodes, Total total, u32 x, u32 y) {
    const u32 radix = 1 << shape.radix_bits;
    const u64 place = tile.first_row % shape.len;
    const bool starts_line = place == 0 || place + tile.rows > shape.len.value;
    const bool live = x < tile.columns;
    const auto fold_column = [&](Total value) {
        return scan_threads(shape, value, y, radix)[(radix - 1) * shape.columns.value + x];
    };

    nodes += tile.first_column + x;
    u32 node = tile.index, oldest = (tile.first_row - place) / shape.span, level_nodes = shape.tiles;
    if (live && y == 0) nodes[node * shape.inner].publish(total);
    Total gathered = OP::identity<Total>();
    for (bool last_child = true; last_child || node != oldest;) {
        const u32 sibling = (node & ~(radix - 1)) + y;
        if (live && sibling >= oldest && sibling < node)
            gathered = OP()(nodes[sibling * shape.inner].wait(), gathered);
        last_child &= (node & (radix - 1)) == radix - 1;
        nodes += level_nodes * shape.inner;
        level_nodes >>= shape.radix_bits;
        node >>= shape.radix_bits;
        oldest >>= shape.radix_bits;
        if (last_child) {
            const Total parent = starts_line ? total : OP()(fold_column(gathered), total);
            if (live && y == 0) nodes[node * shape.inner].publish(parent);
        }
    }
    return place == 0 ? OP::identity<Total>() : fold_column(gathered);
}

// Thread (x, y) takes chunk y of column x. `nodes` start as zeros.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
scan_tiles(T* out, const T* in, Shape shape, Node* nodes) {
    const Tile tile = own_tile(shape, in);
    read_tile(shape, tile, in);

    const u32 x = threadIdx.x % shape.columns, y = threadIdx.x / shape.columns, row = y * shape.chunk;
    const u32 height = blockDim.x / shape.columns;
    const u32 count = x < tile.columns && row < tile.rows ? min(tile.rows - row, shape.chunk) : 0;
    const u64 place = (tile.first_row + row) % shape.len;

    // Later chunks need only the rows of the line that this one ends in.
    const u32 in_last_line = count ? min((place + count - 1) % shape.len + 1, (u64)row + count) : 0;
    const u32 own = min(in_last_line, count);
    Total total = OP::identity<Total>();
    Cursor tail = cursor_at(shape, tile, row + count - own, x);
    advance(tail, own, [&](T&, Total value) { total = OP()(total, value); });
    const Total* totals = scan_threads(shape, total, ceil_div(in_last_line - own, shape.chunk), height);

    Total carry = y > 0 && place > 0 ? totals[threadIdx.x - shape.columns.value] : OP::identity<Total>();
    if (shape.radix_bits > 0) {
        const Total earlier = look_back(shape, tile, nodes, totals[(height - 1) * shape.columns.value + x], x, y);
        if (place > row) carry = OP()(earlier, carry);
    }
    scan_chunk(shape, cursor_at(shape, tile, row, x), count, place, carry);
    write_tile(shape, tile, out);
}
#endif
