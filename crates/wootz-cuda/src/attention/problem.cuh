// What the attention kernels are given, and which keys a query sees.
//
// Every pass is one loop. A block holds ROWS tokens of one side, and streams the other side past them, COLUMNS
// tokens at a time.
//
//   PASS             rows     columns  results
//   Y                q        k, v     y
//   DQ               q, dy    k, v     dq
//   DK, DV or DK_DV  k, v     q, dy    dk, dv
//
// So each result is summed by one thread, in a fixed order.
#pragma once
#include "warp.cuh"

// What multiplies: the values of ENGINE.
#define FMA 0
#define MMA 1
#define WGMMA 2

typedef Acc<T> Real;

enum Pass { Y, DQ, DK, DV, DK_DV };
enum Bias { NO_BIAS, ADDED, BOOLEAN };

constexpr bool ROWS_ARE_KEYS = PASS >= DK;
// The width that products work on. The excess is zeros.
constexpr u32 PADDED = ceil_div(WIDTH, 16) * 16;

// Tokens, from one of the sides.
struct alignas(8) Range {
    u32 start, end;

    DEVICE bool is_empty() const { return start >= end; }
    DEVICE bool covers(u32 first, u32 count) const { return start <= first && first + count <= end; }
    DEVICE bool meets(u32 first, u32 count) const { return start < first + count && first < end; }
    DEVICE u32 steps() const { return ceil_div<u32>(end - start, COLUMNS); }
};

// The least range that holds some others. Both its fields only grow, so zeroed memory is an empty one.
struct alignas(8) Hull {
    u32 inverted_start, end;

    static DEVICE Hull of(Range range) { return range.is_empty() ? Hull{} : Hull{~range.start, range.end}; }
    DEVICE Hull operator|(Hull other) const { return {max(inverted_start, other.inverted_start), max(end, other.end)}; }
    DEVICE Range range() const { return {end == 0 ? 0 : ~inverted_start, end}; }
};

// What a pass needs to know about one query of one head. The forward pass has only the keys.
struct alignas(2 * sizeof(Real)) Record {
    Real lse;    // times log2(e), with FUSED_EXPONENT
    Real delta;  // y . dy
    Range keys;  // empty if the query adds nothing
};

// The share of a query's softmax that one split of its keys has. merge.cu joins them.
struct alignas(16) Partial {
    Real sums[PADDED];
    Real peak, total;
};

// Whether exp(scale * score - lse) is one multiply-add and an exp2. It rounds once more, which half precision hides.
constexpr bool FUSED_EXPONENT = is_half<T> && BIAS != ADDED;
constexpr Real LOG2_E = 1.4426950408889634;

DEVICE f64 power_of_two(f64 x) { return exp2(x); }

DEVICE f32 power_of_two(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// A batch x heads x tokens x WIDTH array.
struct Heads {
    T* data;
    u64 batch, head, token;

    DEVICE T* at(u32 b, u32 h, u32 t) const { return data + b * batch + h * head + t * token; }
};

// The planner lays this out (launch.rs). A pass does not look at the addresses that it has no use for.
struct Problem {
    Heads rows[2], columns[2], results[2];
    Real* lse;
    Record* records;
    Partial* partials;
    const i32* bounds;
    u32* status;
    const Choose<BIAS == BOOLEAN, u8, T>* bias;
    u64 bias_strides[4], bounds_stride;
    u32 heads, group, queries, keys, has_bounds;
    u32 window;  // 0 unless it is causal
    Real scale;

    // The position of a query in `lse` and `records`.
    DEVICE u64 index(u32 batch, u32 head, u32 query) const { return ((u64)batch * heads + head) * queries + query; }

    DEVICE Range visible(u32 batch, u32 query) const {
        if (query >= queries) return {};
        i32 start = 0, end = keys;
        if (has_bounds) {
            const i32* own = bounds + batch * bounds_stride + query;
            start = own[0], end = own[queries];
            if (start < end && (start < 0 || end > (i32)keys)) {
                *status = 1;
                return {};
            }
        }
        if (window > 0) {
            const i32 after = max((i32)(query + 1 + keys - queries), 0);
            start = max(start, after - (i32)window), end = min(end, after);
        }
        return start < end ? Range{(u32)start, (u32)end} : Range{};
    }
};

// A block's share of the work: ROWS rows of one head. With PACK above 1 the rows are those of the PACK heads of q
// that share a head of k, interleaved, so that few queries still fill a tile and read their keys once.
struct Item {
    u32 batch, head, first_row;

    DEVICE u32 token_of(u32 row) const { return (first_row + row) / PACK; }
    DEVICE u32 head_of(u32 row) const { return head * PACK + (first_row + row) % PACK; }
    DEVICE bool has(const Problem& p, u32 row) const { return row < ROWS && token_of(row) < (ROWS_ARE_KEYS ? p.keys : p.queries); }

    // The heads whose columns pass by, one after another.
    DEVICE Range column_heads(const Problem& p) const {
        const u32 first = ROWS_ARE_KEYS ? head * p.group : head * PACK / p.group;
        return {first, first + (ROWS_ARE_KEYS ? p.group : 1)};
    }
};

// One turn of the loop: up to COLUMNS columns of one head.
struct Step {
    u32 head, first_column;
    u32 columns_left;       // counting from the first
    const Record* records;  // of the columns, if they are queries
};
