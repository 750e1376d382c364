// Which elements of which rows a thread takes (layout.rs).
//
// The innermost ALONG axes make a row. A vector is WIDTH neighbours in a row or, if ACROSS, in as many rows. A unit
// is the rows of one vector. GROUP threads share a unit, SIDE groups are interleaved in a team, and a block has
// TEAMS teams. With PARTS, several blocks each take a part of their units.
// A thread takes ITEMS vectors, and if it LOOPS, as many again until its part ends. With EDGES, vectors start where
// the memory of operand LEADER is aligned, and a thread also takes that many of the elements at the row's ends.
// Every thread's first CERTAIN vectors exist.
#pragma once
#include "access.cuh"
#include "cluster.cuh"

constexpr int ROWS = ACROSS ? WIDTH : 1, TEAM = SIDE * GROUP, THREADS = TEAMS * TEAM, UNITS = TEAMS * SIDE;
// The axis along which a vector lies.
constexpr int LANE_AXIS = ACROSS ? ALONG : 0;

struct Counts {
    u64 units, len;
    u64 share, steps;  // the vectors in a part, and the most of them that a thread takes
    u64 part_stride;   // between the results of a row's parts, if they are not a cluster
};

DEVICE u32 team_index() { return TEAMS > 1 ? threadIdx.x / TEAM : 0; }
DEVICE u32 member_index() { return TEAMS > 1 ? threadIdx.x / SIDE % GROUP : threadIdx.x / SIDE; }

DEVICE void sync_team() {
    if constexpr (TEAM <= 32) __syncwarp();
    else if constexpr (TEAMS == 1) __syncthreads();
    else asm volatile("barrier.sync %0, %1;" ::"r"(1 + team_index()), "n"(TEAM) : "memory");
}

// A block's place in the grid.
struct GridPosition {
    INDEX first_unit;
    u32 part;

    DEVICE GridPosition(const Divisor& parts) {
        const u32 block = CLUSTER > 1 ? blockIdx.x / CLUSTER : PARTS ? blockIdx.x / parts : blockIdx.x;
        part = PARTS ? blockIdx.x - block * parts.value : 0;
        first_unit = (INDEX)block * UNITS;
    }
};

// This thread's unit, when the block's start at `first`. Past the end it stands in the last, to keep in step.
struct Row {
    bool is_live;
    Position<ALONG, RANK - ALONG> at;

    static DEVICE INDEX unit(INDEX first) { return first + team_index() * SIDE + threadIdx.x % SIDE; }

    DEVICE Row(INDEX first, const Counts& counts, const Extents& extents)
        : is_live(unit(first) < (INDEX)counts.units), at(min(unit(first), (INDEX)counts.units - 1), extents, ROWS) {}
};

// A vector, or one of the elements at a row's ends.
template <int Width, bool IsEdge> struct Item {
    static constexpr int width = Width;
    int slot;        // among the thread's ITEMS or EDGES
    int step;        // among all its vectors
    INDEX position;  // in the row
    Position<0, ALONG> at;
    bool is_live;    // whether its row is
};
typedef Item<WIDTH, false> Vector;
typedef Item<1, true> Edge;

// This thread's items in a row whose leader's first element is number `start` in memory.
struct Stretch {
    const Extents& extents;
    INDEX first, end;  // vectors
    INDEX head, body;  // elements
    int edges;
    bool is_live;

    DEVICE Stretch(const GridPosition& place, const Counts& counts, const Extents& extents, u64 start, bool is_live)
        : extents(extents), is_live(is_live) {
        head = EDGES ? (0 - (u32)start) % WIDTH : 0;
        const INDEX vectors = (Bits<INDEX>)((INDEX)counts.len - head) / (WIDTH / ROWS);
        const INDEX from = (INDEX)place.part * (INDEX)counts.share;
        body = vectors * WIDTH;
        first = from + member_index();
        end = !is_live ? 0 : PARTS ? min(vectors, from + (INDEX)counts.share) : vectors;
        edges = is_live && place.part == 0 ? (INDEX)counts.len - body : 0;
    }

    template <class Visit> DEVICE void each_vector(int step, Visit visit) const {
#pragma unroll
        for (int slot = 0; slot < ITEMS; slot++) {
            const INDEX index = first + (step + slot) * GROUP;
            Vector item = {slot, step + slot, head + index * (WIDTH / ROWS), {index, extents, WIDTH / ROWS}, slot >= CERTAIN || is_live};
            item.at.along[0] += head;
            if (slot < CERTAIN || index < end) visit(item);
        }
    }

    template <class Visit> DEVICE void each_edge(Visit visit) const {
#pragma unroll
        for (int slot = 0; slot < EDGES; slot++) {
            const int index = member_index() + slot * GROUP;
            const INDEX position = index < head ? index : index + body;
            if (index < edges) visit(Edge{slot, 0, position, {position, extents}, true});
        }
    }
};

// Calls `load` and then `use` on each item, with up to ITEMS loads ahead of their uses.
template <class Load, class Use> DEVICE void sweep(const Stretch& stretch, Load load, Use use) {
    if constexpr (EDGES > 0) stretch.each_edge(load);
    int step = 0;
#pragma unroll 1
    do {
        stretch.each_vector(step, load);
        stretch.each_vector(step, use);
    } while (LOOPS && stretch.first + (step += ITEMS) * GROUP < stretch.end);
    if constexpr (EDGES > 0) stretch.each_edge(use);
}

template <class Visit> DEVICE void each(const Stretch& stretch, Visit visit) { sweep(stretch, visit, [](auto) {}); }

// Shared memory has FOLD_BYTES for each of the FOLDS, and then the rows or the teams' sums of columns.
DEVICE u8* fold_area(int slot) {
    extern __shared__ __align__(16) u8 shared[];
    return shared + slot * FOLD_BYTES;
}

DEVICE u8* row_area() { return fold_area(0) + ceil_div(FOLDS * FOLD_BYTES, 16) * 16; }
