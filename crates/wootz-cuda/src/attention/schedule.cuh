// The order in which items are taken. A tile is ROWS rows of one sequence, and an item is a tile and a head.
#pragma once
#include "attention/problem.cuh"

// Rows share a hull in spans of this many, which is what a warpgroup holds.
constexpr u32 SPAN = ROWS < 64 ? ROWS : 64, SPANS = ROWS / SPAN;

// The keys that a span of queries sees. A warp calls it.
DEVICE Hull keys_of_span(const Problem& p, u32 batch, u32 first_row) {
    Hull hull = {};
#pragma unroll
    for (u32 row = 0; row < SPAN; row += 32) {
        if (row + lane_index() < SPAN) hull = hull | Hull::of(p.visible(batch, (first_row + row + lane_index()) / PACK));
    }
    return warp_reduce(hull, [](Hull a, Hull b) { return a | b; });
}

struct Progress {
    u32 tickets_taken, any_spoiled;
};

// Its tables are there only with ORDERED. schedule.cu fills them.
struct Schedule {
    Hull* hulls;   // the columns that each span meets
    u32* order;    // the tiles, heaviest first
    Progress* progress;
    u32* spoiled;  // for each ticket, whether its results must be made again: see hopper.cu
    u32 tiles_in_sequence, tiles, heads;
    u32 chunk;     // how many tiles a head takes in a row, which then share their columns in the L2 cache

    DEVICE u32 items() const { return tiles * heads; }

    // Also gives the tile.
    DEVICE Item item(u32 ticket, u32& tile) const {
        const u32 first = ticket / (chunk * heads) * chunk, within = ticket - first * heads;
        const u32 length = min(chunk, tiles - first), place = first + within % length;
        tile = ORDERED ? order[place] : place;
        return {tile / tiles_in_sequence, within / length, tile % tiles_in_sequence * ROWS};
    }

    DEVICE Range columns(u32 tile) const {
        Hull hull = {};
#pragma unroll
        for (u32 span = 0; span < SPANS; span++) hull = hull | hulls[(u64)tile * SPANS + span];
        return hull.range();
    }
};
