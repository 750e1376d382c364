// Any pass on any card, with FMA or MMA. The block's warps copy the columns through a ring of STAGES, and go through
// the steps together. With SPLIT, the blocks along y share out an item's keys.
#include "attention/non_finite.cuh"
#include "attention/passes.cuh"
#include "attention/schedule.cuh"

struct Shared {
    RowTiles rows;
    ColumnTiles columns[STAGES];
};

// Starts to copy VECTOR elements, or zeros if they are not `wanted`.
DEVICE void copy_or_zero(T* shared, const T* global, bool wanted) {
#if __CUDA_ARCH__ >= 800
    constexpr u32 BYTES = VECTOR * sizeof(T);
    const u32 to = shared_address(shared), read = wanted ? BYTES : 0;
    if constexpr (BYTES == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(read) : "memory");
    else if constexpr (BYTES >= 4) asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(global), "r"(read), "n"(BYTES) : "memory");
    else
#endif
        store(shared, wanted ? load<VECTOR>(global) : Vec<T, VECTOR>{});
}

// Ends a group of copies, and waits until only `Pending` groups are under way.
template <int Pending> DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// Starts to fill `tile` with the first `count` tokens that `source` gives the addresses of, and then zeros.
template <u32 Count, class Source> DEVICE void copy_tile(Tile<Count>& tile, u32 count, Source source) {
    // A power of two of threads share a token, so each keeps to the same elements.
    constexpr u32 VECTORS = PADDED / VECTOR, SHARERS = VECTORS % 8 == 0 ? 8 : VECTORS % 4 == 0 ? 4 : 2, AT_ONCE = THREADS / SHARERS;
#pragma unroll(VECTOR == PER_VECTOR<T> ? Count : 1)
    for (u32 first = 0; first < Count; first += AT_ONCE) {
        const u32 token = first + threadIdx.x / SHARERS;
        if (Count % AT_ONCE != 0 && token >= Count) break;
        const T* from = source(token);
#pragma unroll
        for (u32 vector = 0; vector < VECTORS; vector += SHARERS) {
            const u32 element = (vector + threadIdx.x % SHARERS) * VECTOR;
            copy_or_zero(tile.at(token, element), from + element, token < count && element < WIDTH);
        }
    }
}

// The columns that this block takes.
DEVICE Range own_columns(const Problem& p, const Schedule& s, const Item& item, u32 tile) {
    if constexpr (ORDERED) return s.columns(tile);
    Hull hull = {};
#pragma unroll
    for (u32 row = 0; row < ROWS; row += SPAN) hull = hull | keys_of_span(p, item.batch, item.first_row + row);
    const Range all = hull.range();
    if constexpr (!SPLIT) return all;
    const auto edge = [&](u64 split) { return min(all.start + (u32)(all.steps() * split / gridDim.y) * COLUMNS, all.end); };
    return {edge(blockIdx.y), edge(blockIdx.y + 1)};
}

// Goes through an item's steps: all the columns of one head, then of the next.
struct Cursor {
    const Range heads, columns;
    u32 head = heads.start, column = columns.start;

    DEVICE bool has_more() const { return head < heads.end && !columns.is_empty(); }

    DEVICE void advance() {
        column += COLUMNS;
        if (column >= columns.end) column = columns.start, head++;
    }
};

DEVICE void attend(const Problem& p, const Schedule& s, u32 ticket, Shared& shared) {
    u32 tile;
    const Item item = s.item(ticket, tile);
    const u32 rows = min((u64)(ROWS_ARE_KEYS ? p.keys : p.queries) * PACK - item.first_row, (u64)ROWS);
#pragma unroll
    for (u32 i = 0; i < ROW_ARRAYS; i++) {
        copy_tile(shared.rows[i], rows, [&](u32 row) { return p.rows[i].at(item.batch, item.head_of(row), item.token_of(row)); });
    }
    Cursor now = {item.column_heads(p), own_columns(p, s, item, tile)}, ahead = now;
    ThisPass pass({p, item, now.column, [&](u32 half) {
        const u32 query = item.token_of(own_row(half));
        return PASS == Y ? Record{0, 0, p.visible(item.batch, query)} : p.records[p.index(item.batch, item.head, query)];
    }});

    const auto copy_ahead = [&](u32 stage) {
        if (!ahead.has_more()) return;
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            const T* first = p.columns[i].at(item.batch, ahead.head, ahead.column);
            copy_tile(shared.columns[stage][i], ahead.columns.end - ahead.column, [&](u32 token) { return first + token * p.columns[i].token; });
        }
        ahead.advance();
    };
#pragma unroll 1
    for (u32 stage = 0; stage + 1 < STAGES; stage++) {
        copy_ahead(stage);
        commit_copies<STAGES>();
    }
    for (u32 stage = 0; now.has_more(); now.advance(), stage = (stage + 1) % STAGES) {
        copy_ahead((stage + STAGES - 1) % STAGES);
        const Step step = {now.head, now.column, now.columns.end - now.column, p.records + p.index(item.batch, now.head, now.column)};
        const Mask mask = pass.own.mask(step);
        const bool active = mask.shows_any();
        commit_copies<STAGES - 1>();
        const bool any_hidden = __syncthreads_or(active && mask.hides_any);

        ColumnTiles& columns = shared.columns[stage];
        if (active) {
            pass.multiply(shared.rows, columns);
            pass.weigh(step, mask);
            pass.rescale();
        }
        if (any_hidden) set_aside_non_finite(pass, mask, active, columns);
        if (active) {
            pass.narrow();
            pass.accumulate(columns);
        }
        __syncthreads();
    }
    finish_copies();
    pass.finish();
}

// With REPAIR it only does again the items that hopper.cu found spoiled, which are nearly always none.
extern "C" __global__ __launch_bounds__(THREADS, ENGINE == FMA) void attention_tiled(const __grid_constant__ Problem p, const Schedule s) {
    extern __shared__ __align__(128) u8 memory[];
    Shared& shared = *(Shared*)memory;
    await_earlier_kernels();
    if constexpr (REPAIR) {
        if (!s.progress->any_spoiled) return;
        for (u32 ticket = blockIdx.x; ticket < s.items(); ticket += gridDim.x) {
            if (s.spoiled[ticket]) attend(p, s, ticket, shared);
            __syncthreads();
        }
    } else {
        attend(p, s, blockIdx.x, shared);
    }
}
