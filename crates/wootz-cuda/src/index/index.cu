// Gathering by indices, and writing and adding by them. An index is checked before it is followed.
#include "block.cuh"

// Positions are outer × len × inner; the indices may lack the first or the last axis.
struct Shape {
    u64 positions;
    WideDivisor len, inner;
    // The length of the other array's lines.
    u64 other_len;
    // The indices' strides.
    u64 index_outer, index_along, index_inner;
};

struct Position {
    u64 outer, along, inner;

    DEVICE Position(u64 position, const Shape& shape) {
        const u64 line = position / shape.inner;
        inner = position - line * shape.inner.value;
        outer = line / shape.len;
        along = line - outer * shape.len.value;
    }

    // Where this position's line of indices starts.
    DEVICE u64 indices(const Shape& shape) const { return outer * shape.index_outer + inner * shape.index_inner; }

    // The element at `at` on the matching line of the other array.
    DEVICE u64 other(u64 at, const Shape& shape) const {
        return (outer * shape.other_len + at) * shape.inner.value + inner;
    }
};

#ifdef ENTRY_gather
// A UNIT is an element, or up to 16 bytes of a run that one index picks.
extern "C" __global__ __launch_bounds__(THREADS) void gather(
    UNIT* out, const UNIT* src, const INDEX* indices, u32* status,
    const Shape shape) {
    await_earlier_kernels();
    const u64 first = (u64)blockIdx.x * (THREADS * UNROLL) + threadIdx.x;
    UNIT held[UNROLL] = {};
    bool is_bad = false;
#pragma unroll
    for (int i = 0; i < UNROLL; i++) {
        const Position at(min(first + i * THREADS, shape.positions - 1), shape);
        const u64 index = (i64)indices[at.indices(shape) + at.along * shape.index_along];
        is_bad |= index >= shape.other_len;
        if (index < shape.other_len) held[i] = src[at.other(index, shape)];
    }
#pragma unroll
    for (int i = 0; i < UNROLL; i++) {
        if (first + i * THREADS < shape.positions) out[first + i * THREADS] = held[i];
    }
    if (is_bad) *status = 1;
}
#endif

#ifdef ENTRY_scatter
// A thread for each UNIT of the source, taken in the sorted `order` of the indices. Only the last of a run of equal
// indices writes.
extern "C" __global__ __launch_bounds__(THREADS) void scatter(
    UNIT* out, const UNIT* src, const INDEX* indices, const i32* order, u32* status, const Shape shape) {
    await_earlier_kernels();
    const u64 position = (u64)blockIdx.x * THREADS + threadIdx.x;
    if (position >= shape.positions) return;
    const Position at(position, shape);
    const u64 line = at.indices(shape), count = shape.len.value;
    const auto source = [&](u64 rank) -> u64 { return count > 1 ? order[line + rank * shape.index_along] : 0; };
    const auto index_of = [&](u64 source) -> u64 { return (i64)indices[line + source * shape.index_along]; };
    const u64 own = source(at.along), index = index_of(own);
    const UNIT unit = src[(at.outer * count + own) * shape.inner.value + at.inner];
    if (index >= shape.other_len) *status = 1;
    else if (at.along + 1 == count || index_of(source(at.along + 1)) != index) out[at.other(index, shape)] = unit;
}
#endif

#if defined(ENTRY_scatter_add) || defined(ENTRY_find_runs)
// A line of indices in the order that sorts them.
struct Sorted {
    const INDEX* indices;
    const i32* order;
    u64 stride;
    u32 count;

    DEVICE Sorted(const INDEX* indices, const i32* order, const Position& at, const Shape& shape)
        : indices(indices + at.indices(shape)), order(order + at.indices(shape)), stride(shape.index_along), count(shape.other_len) {}

    DEVICE u64 source(u32 rank) const { return order[rank * stride]; }
    DEVICE i64 index(u32 rank) const { return indices[source(rank) * stride]; }

    // The first rank from `low` on whose index is at least `least`.
    DEVICE u32 search(u32 low, i64 least) const {
        for (u32 high = count; low < high;) {
            const u32 middle = low + (high - low) / 2;
            if (index(middle) < least) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    // The ranks whose index is `wanted`.
    DEVICE uint2 run(i64 wanted) const {
        const u32 start = search(0, wanted);
        return {start, start < count && index(start) == wanted ? search(start, wanted + 1) : start};
    }
};
#endif

#ifdef ENTRY_find_runs
extern "C" __global__ __launch_bounds__(THREADS) void find_runs(uint2* runs, const INDEX* indices, const i32* order, const Shape shape) {
    await_earlier_kernels();
    const u64 position = (u64)blockIdx.x * THREADS + threadIdx.x;
    const Position at(position, shape);
    if (position < shape.positions) runs[position] = Sorted(indices, order, at, shape).run(at.along);
}
#endif

#ifdef ENTRY_scatter_add
// Sums in blocks of this many terms, so that a long run stays accurate.
constexpr u32 BLOCK_OF_TERMS = 256;

// GROUP threads share WIDTH neighbouring outputs that have the same indices. They find the run of `order` whose
// index is theirs, unless it is among the `runs`, and take its terms in turn.
extern "C" __global__ __launch_bounds__(THREADS) void scatter_add(
    T* out, const T* src, const INDEX* indices, const i32* order, const uint2* runs, u32* status,
    const Shape shape, u32 accumulate) {
    await_earlier_kernels();
    const u64 position = ((u64)blockIdx.x * THREADS + threadIdx.x) / GROUP;
    const bool is_live = position < shape.positions;
    const Position at(is_live ? position : 0, shape);
    const Sorted sorted(indices, order, at, shape);
    const u32 member = threadIdx.x % GROUP;
    if (at.along == 0 && member == 0 && (sorted.index(0) < 0 || sorted.index(sorted.count - 1) >= (i64)shape.len.value)) *status = 1;

    const auto [start, end] = !is_live ? uint2{} : runs ? runs[at.outer * shape.len.value + at.along] : sorted.run(at.along);
    Choose<is_float<T>, f64, Acc<T>> totals[WIDTH] = {};
    for (u32 base = start + member; base < end; base += BLOCK_OF_TERMS * GROUP) {
        Acc<T> sums[WIDTH] = {};
        const u32 stop = min(end, base + BLOCK_OF_TERMS * GROUP);
#pragma unroll 4
        for (u32 rank = base; rank < stop; rank += GROUP) {
            const Vec<T, WIDTH> terms = load<WIDTH>(src + at.other(sorted.source(rank), shape) * WIDTH);
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) sums[lane] = Sum()(sums[lane], widen(terms[lane]));
        }
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) totals[lane] = Sum()(totals[lane], (decltype(+totals[0]))sums[lane]);
    }
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++) totals[lane] = block_reduce<GROUP>(totals[lane], Sum());
    if (!is_live || member != 0 || (accumulate && start == end)) return;

    Vec<T, WIDTH> results = {};
    if (accumulate) results = load<WIDTH>(out + position * WIDTH);
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++) {
        results[lane] = narrow<T>(Sum()(widen(results[lane]), (Acc<T>)totals[lane]));
    }
    store(out + position * WIDTH, results);
}
#endif
