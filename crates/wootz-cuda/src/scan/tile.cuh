// A block's tile of a scan, and moving it between global and shared memory.
// Settings: T; REVERSE; VECTOR, whether the matrix has one column; STRIPS, whether a tile has only part of
// each row; ALIGNED, whether those parts are whole vectors in both arrays.
//
// The array is a matrix of `rows` × `inner`, in which a new line starts every `len` rows. Rows are
// numbered in the order of the scan, so from the end when it is reversed.
#pragma once
#include "stage.cuh"

constexpr int WIDTH = PER_VECTOR<T>;

struct Shape {
    WideDivisor len;
    WideDivisor span;  // rows in a tile
    u64 rows, inner;
    Divisor period;   // `len`, or 2^30 if that is less
    Divisor strips;   // tiles across the matrix
    Divisor columns;  // in a tile
    u32 team_bits;    // log2 of the threads that move one row of a strip
    u32 pitch;        // between rows in shared memory; equal to `inner` modulo a vector
    u32 height;       // threads down a column
    u32 prefetch;  // how many tiles ahead
    u32 unused;
};

// It lies in shared memory at the same alignment as in the input.
struct Tile {
    u32 index, rows, columns;
    u64 first_row, first_column;
    u64 offset;  // in the array
    T* shared;
};

DEVICE Tile tile_of(u32 block, const Shape& shape, const T* in) {
    extern __shared__ uint4 vectors[];
    Tile tile;
    tile.index = STRIPS ? block / shape.strips : block;
    tile.first_row = tile.index * shape.span.value;
    tile.first_column = STRIPS ? (u64)(block % shape.strips) * shape.columns.value : 0;
    tile.rows = min(shape.rows - tile.first_row, shape.span.value);
    tile.columns = VECTOR ? 1 : min(shape.inner - tile.first_column, (u64)shape.columns.value);
    const u64 top = REVERSE ? shape.rows - tile.first_row - tile.rows : tile.first_row;
    tile.offset = VECTOR ? top : top * shape.inner + tile.first_column;
    tile.shared = staged_at(vectors + 1, in + tile.offset);
    return tile;
}

// Hopper's copy engine moves a contiguous tile at the word of one thread, which leaves the others free.
#if __CUDA_ARCH__ >= 900
constexpr bool BULK = !STRIPS;
#else
constexpr bool BULK = false;
#endif

// Copies whole vectors, and waits until shared memory has been read.
DEVICE void bulk_write(T* global, const T* shared, u32 count) {
    asm volatile(
        "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n"
        "cp.async.bulk.commit_group;\n"
        "cp.async.bulk.wait_group.read 0;" ::"l"(global),
        "r"(shared_address(shared)), "r"(count * (u32)sizeof(T))
        : "memory");
}

// Calls `move(global, shared, count, member, team)` for each contiguous run of the tile that this thread's
// team takes.
template <class Pointer, class Move>
DEVICE void for_each_run(const Shape& shape, const Tile& tile, Pointer array, Move move) {
    if (!STRIPS) return move(array + tile.offset, tile.shared, tile.rows * tile.columns, threadIdx.x, blockDim.x);
    const u32 team = 1 << shape.team_bits, teams = blockDim.x >> shape.team_bits;
    const u32 first = threadIdx.x >> shape.team_bits;
    const u64 step = opaque(teams * shape.inner);
    Pointer global = array + tile.offset + first * shape.inner;
#pragma unroll 2
    for (u32 row = first; row < tile.rows; row += teams, global += step)
        move(global, tile.shared + row * shape.pitch, tile.columns, threadIdx.x % team, team);
}

// This keeps memory busy while blocks wait for each other, and shortens those waits.
DEVICE void prefetch_later_tile(const Shape& shape, const T* in) {
    if (!prefetches(shape.prefetch)) return;
    const Tile ahead = tile_of(blockIdx.x + shape.prefetch, shape, in);
    prefetch(in + ahead.offset, ahead.rows * ahead.columns);
}

DEVICE void read_tile(const Shape& shape, const Tile& tile, const T* in) {
    if constexpr (STRIPS) {
        for_each_run(shape, tile, in, [](const T* global, T* shared, u32 count, u32 member, u32 team) {
            const int skew = ALIGNED ? 0 : misalignment<WIDTH>(global);
#pragma unroll 1
            for (int at = member * WIDTH - skew; at < (int)count; at += team * WIDTH) start_copy(shared + at, global + at);
        });
        finish_copies();
        __syncthreads();
    } else {
        Stager stager;
        stager.in(tile.shared, in + tile.offset, tile.rows * tile.columns);
        prefetch_later_tile(shape, in);
        stager.await();
    }
}

DEVICE void write_tile(const Shape& shape, const Tile& tile, T* out) {
    if constexpr (BULK) publish_shared();
    __syncthreads();
    const bool alike = ALIGNED || misalignment<WIDTH>(out + tile.offset) == misalignment<WIDTH>(tile.shared);
    for_each_run(shape, tile, out, [=](T* global, const T* shared, u32 count, u32 member, u32 team) {
        const u32 head = ALIGNED ? 0 : min(count, (WIDTH - misalignment<WIDTH>(global)) % WIDTH);
        const u32 body = (count - head) / WIDTH * WIDTH;
#pragma unroll 1
        for (u32 edge = member; !ALIGNED && edge < count - body; edge += team) {
            const u32 at = edge < head ? edge : edge + body;
            global[at] = shared[at];
        }
        if constexpr (BULK) {
            if (alike && member == 0 && body > 0) bulk_write(global + head, shared + head, body);
            if (alike) return;
        }
#pragma unroll 1
        for (u32 at = head + member * WIDTH; at < head + body; at += team * WIDTH)
            *(uint4*)(global + at) = alike ? *(const uint4*)(shared + at) : load_unaligned(shared + at);
    });
}
