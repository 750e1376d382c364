// Finds the columns that each span of rows meets, and orders the tiles by their work.
#include "attention/schedule.cuh"
#include "block.cuh"

#ifdef ENTRY_attention_hulls
// For rows of queries a warp takes a span, and writes their records if the forward pass will copy them. For rows of
// keys it takes 32 queries, and adds them to the hulls, which start empty, of the spans that they see.
extern "C" __global__ __launch_bounds__(THREADS) void attention_hulls(const Problem p, const Schedule s, u32 warps_in_sequence) {
    await_earlier_kernels();
    const u64 warp = (u64)blockIdx.x * (THREADS / 32) + warp_index();
    const u32 batch = warp / warps_in_sequence, within = warp % warps_in_sequence;
    if (batch >= s.tiles / s.tiles_in_sequence) return;
    Hull* hulls = s.hulls + (u64)batch * s.tiles_in_sequence * SPANS;
    if constexpr (ROWS_ARE_KEYS) {
        const u32 first_query = within * 32;
        const Range own = p.visible(batch, first_query + lane_index());
        const Range all = warp_reduce(Hull::of(own), [](Hull a, Hull b) { return a | b; }).range();
        for (u32 span = all.start / SPAN; span * SPAN < all.end; span++) {
            const u32 seers = __ballot_sync(ALL_LANES, own.meets(span * SPAN, SPAN));
            if (seers == 0 || lane_index() > 0) continue;
            const Hull hull = Hull::of({first_query + __ffs(seers) - 1, first_query + 32 - __clz(seers)});
            atomicMax(&hulls[span].inverted_start, hull.inverted_start);
            atomicMax(&hulls[span].end, hull.end);
        }
    } else {
        hulls[within] = keys_of_span(p, batch, within * SPAN);
        if constexpr (PASS == Y && ENGINE == WGMMA) {
            for (u32 row = lane_index(); row < SPAN; row += 32) p.records[warp * SPAN + row] = {0, 0, p.visible(batch, within * SPAN + row)};
        }
    }
}
#endif

#ifdef ENTRY_attention_order
constexpr u32 CLASSES = 4;
typedef Vec<u32, CLASSES> Counts;

// One block sorts the tiles into a few classes of work, each twice the last. Within a class they stay in order,
// since neighbours share their columns. The lightest class takes all that are too small to upset the balance:
// up to `light` of the total.
extern "C" __global__ __launch_bounds__(THREADS) void attention_order(const Schedule s, f32 light) {
    await_earlier_kernels();
    if (threadIdx.x == 0) *s.progress = {};
    const u32 share = ceil_div<u32>(s.tiles, THREADS);
    const u32 first = min(threadIdx.x * share, s.tiles), end = min(first + share, s.tiles);
    const auto work = [&](u32 tile) { return s.columns(tile).steps() + 1.0f; };

    f32 total = 0;
    for (u32 tile = first; tile < end; tile++) total += work(tile);
    const f32 limit = block_reduce<THREADS>(total, Sum()) * light;
    const auto is_in = [&](f32 work, u32 rank) {
        return (work <= limit) + (work <= 2 * limit) + (work <= 4 * limit) == rank;
    };

    Counts counts = {};
    for (u32 tile = first; tile < end; tile++) {
#pragma unroll
        for (u32 rank = 0; rank < CLASSES; rank++) counts[rank] += is_in(work(tile), rank);
    }
    Scanned<Counts> places = block_scan<THREADS>(counts, Counts{}, [](Counts a, const Counts& b) {
#pragma unroll
        for (u32 rank = 0; rank < CLASSES; rank++) a[rank] += b[rank];
        return a;
    });
    for (u32 tile = first; tile < end; tile++) {
        const f32 own = work(tile);
        u32 heavier = 0;
#pragma unroll
        for (u32 rank = 0; rank < CLASSES; rank++) {
            if (is_in(own, rank)) s.order[heavier + places.before[rank]++] = tile;
            heavier += places.total[rank];
        }
    }
}
#endif
