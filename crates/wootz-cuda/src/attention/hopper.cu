// Any pass on Hopper, with WGMMA. A block stays on its multiprocessor and takes items until there are none. One
// thread has the copy engine fill two rings, of rows and of columns. Each of the other warpgroups holds 64 rows, and
// skips the steps that they do not see, so the groups drift apart and one multiplies while another weighs.
//
// It takes no care over NaNs and infinities in hidden columns. They can only make the sums NaN, so it marks the items
// whose sums are not finite, and tiled.cu does those again.
#include "attention/passes.cuh"
#include "attention/schedule.cuh"

constexpr u32 GROUPS = ROWS / 64;

// Slots that the producer fills and the consumers empty, in turn. `turn` counts from the kernel's start.
// With IsLoaded the lanes load from the slots, and each answers for itself: `racecheck` does not see one lane's arrival
// as ordering the others' loads. Otherwise only the tensor cores read them.
template <u32 Slots, bool IsLoaded> struct Ring {
    Barrier full[Slots], empty[Slots];

    DEVICE void init() {
        for (u32 slot = 0; slot < Slots; slot++) full[slot].init(1), empty[slot].init((IsLoaded ? 128 : 4) * GROUPS);
    }

    // Waits for the slot to be empty, and gives the barrier to fill it through.
    DEVICE Barrier& claim(u32 turn) {
        empty[turn % Slots].wait(turn / Slots + 1);
        return full[turn % Slots];
    }

    DEVICE void await(u32 turn) { full[turn % Slots].wait(turn / Slots); }

    // Each consuming warp calls it.
    DEVICE void release(u32 turn) {
        if constexpr (IsLoaded) empty[turn % Slots].arrive();
        else empty[turn % Slots].arrive_as_warp();
    }
};

// What comes with a slot of rows.
struct Work {
    u32 ticket;  // past the items, at the end
    Item item;
    Range columns, of_group[GROUPS];
};

struct Shared {
    RowTiles rows[ROW_STAGES];
    ColumnTiles columns[STAGES];
    Record records[ROWS_ARE_KEYS ? STAGES : ROW_STAGES][ROWS_ARE_KEYS ? COLUMNS : ROWS];  // of the queries in each slot
    Work work[ROW_STAGES];
    Ring<ROW_STAGES, true> row_ring;
    Ring<STAGES, ROWS_ARE_KEYS> column_ring;
};

struct Maps {
    TensorMap rows[2], columns[2];
};

template <u32 Count> DEVICE void copy_tile(Barrier& full, Tile<Count>& tile, const TensorMap& map, u32 batch, u32 head, u32 token) {
#pragma unroll
    for (u32 panel = 0; panel < PANELS; panel++) full.copy_box(tile.bytes[panel], map, {panel * PANEL, token, head, batch});
}

DEVICE void produce(const Maps& maps, const Problem& p, const Schedule& s, Shared& shared) {
    u32 column_turn = 0, ticket = blockIdx.x;
    for (u32 row_turn = 0;; row_turn++) {
        Work& work = shared.work[row_turn % ROW_STAGES];
        if (ticket >= s.items()) {
            Barrier& full = shared.row_ring.claim(row_turn);
            work.ticket = ticket;
            return full.arrive();
        }
        u32 tile;
        const Item item = s.item(ticket, tile);
        const Range columns = s.columns(tile), heads = item.column_heads(p);
        s.spoiled[ticket] = false;

        const auto copy_rows = [&] {
            Barrier& full = shared.row_ring.claim(row_turn);
            work.ticket = ticket, work.item = item, work.columns = columns;
#pragma unroll
            for (u32 group = 0; group < GROUPS; group++) work.of_group[group] = s.hulls[(u64)tile * GROUPS + group].range();
            // The forward pass's records serve every head.
            const u64 index = PASS == Y ? (u64)tile * ROWS : p.index(item.batch, item.head, item.first_row);
            if (!ROWS_ARE_KEYS) full.copy(shared.records[row_turn % ROW_STAGES], p.records + index, sizeof(shared.records[0]));
            full.arrive_expecting(sizeof(RowTiles));
#pragma unroll
            for (u32 i = 0; i < ROW_ARRAYS; i++) {
                copy_tile(full, shared.rows[row_turn % ROW_STAGES][i], maps.rows[i], item.batch, item.head, item.first_row);
            }
        };
        // A lone slot of rows is free only when the last item is nearly done, so the first columns go before it.
        bool has_rows = ROW_STAGES > 1 || columns.is_empty();
        if (has_rows) copy_rows();
        for (u32 head = heads.start; head < heads.end; head++) {
            for (u32 column = columns.start; column < columns.end; column += COLUMNS, column_turn++) {
                Barrier& full = shared.column_ring.claim(column_turn);
                const u32 stage = column_turn % STAGES;
                if (ROWS_ARE_KEYS) full.copy(shared.records[stage], p.records + p.index(item.batch, head, column), sizeof(shared.records[0]));
                full.arrive_expecting(sizeof(ColumnTiles));
#pragma unroll
                for (u32 i = 0; i < 2; i++) copy_tile(full, shared.columns[stage][i], maps.columns[i], item.batch, head, column);
                if (!has_rows) copy_rows();
                has_rows = true;
            }
        }
        ticket = gridDim.x + atomicAdd(&s.progress->tickets_taken, 1);
    }
}

// A warpgroup at work on an item.
struct Consumer {
    Shared& shared;
    RowTiles& rows;
    ThisPass pass;
    u32 turn;

    DEVICE void skip_to(u32 end) {
#pragma unroll 1
        for (; turn != end; turn++) shared.column_ring.await(turn), shared.column_ring.release(turn);
    }

    // Takes `count` steps from `step` on, and calls `after_products` when the rows have been read for the last time.
    template <class Then> DEVICE void run(Step step, u32 count, Then after_products) {
        const u32 last = turn + count - 1;
        const auto next = [&] { turn++, step.first_column += COLUMNS, step.columns_left -= COLUMNS; };
        if constexpr (OVERLAP) {
            // Each step is weighed while the one before it is summed.
            start_products();
            weigh<0>(step);
            pass.narrow();
            while (turn != last) {
                next();
                start_products();
                start_sums(turn - 1);
                weigh<1>(step);
                finish_sums(turn - 1);
                pass.rescale();
                pass.narrow();
            }
            after_products();
            start_sums(turn);
            finish_sums(turn);
            turn++;
        } else {
            for (; turn != last + 1; next()) {
                start_products();
                weigh<0>(step);
                pass.rescale();
                pass.narrow();
                start_sums(turn);
                if (turn == last) after_products();
                finish_sums(turn);
            }
        }
    }

    // In the forward pass a hidden NaN or infinity reaches every row, so one of each lane's two tells.
    DEVICE bool is_spoiled() {
        f32 totals[2] = {};
        Matrices::each_result([&](u32 i) { pass.sums[i].each([&](f32 sum, u32 half, u32) { totals[half] += sum; }); });
        const f32 total = PASS == Y ? totals[0] : totals[0] + totals[1];
        return !(fabs(total) < greatest<f32>());
    }

private:
    DEVICE void start_products() {
        shared.column_ring.await(turn);
        begin_products();
        pass.multiply(rows, shared.columns[turn % STAGES]);
        commit_products();
    }

    template <int Pending> DEVICE void weigh(Step step) {
        if (ROWS_ARE_KEYS) step.records = shared.records[turn % STAGES];
        const Mask mask = pass.own.mask(step);
        await_products<Pending>();
#pragma unroll
        for (u32 i = 0; i < ROW_ARRAYS; i++) pin(pass.products[i].at);
        pass.weigh(step, mask);
        if constexpr (Pending > 0) {
            // This wait is over already. Its branch keeps the compiler from putting the work above off until the
            // sums have been waited for.
            Matrices::each_result([&](u32 i) { pin(pass.products[1 - i].at); });
            shared.column_ring.await(turn);
        }
    }

    DEVICE void start_sums(u32 of_turn) {
        Matrices::each_result([&](u32 i) { pin(pass.sums[i].at), pin(pass.weights[i].at); });
        begin_products();
        pass.accumulate(shared.columns[of_turn % STAGES]);
        commit_products();
    }

    DEVICE void finish_sums(u32 of_turn) {
        await_products<0>();
        Matrices::each_result([&](u32 i) { pin(pass.sums[i].at); });
        shared.column_ring.release(of_turn);
    }
};

DEVICE void consume(const Problem& p, const Schedule& s, Shared& shared) {
    u32 column_turn = 0;
    for (u32 row_turn = 0;; row_turn++) {
        shared.row_ring.await(row_turn);
        // The shuffles tell the compiler that the lanes agree, which keeps these out of their registers.
        const Work& work = shared.work[row_turn % ROW_STAGES];
        const u32 ticket = shuffle(work.ticket, 0);
        if (ticket >= s.items()) return;
        const Item item = shuffle(work.item, 0);
        const Range all = shuffle(work.columns, 0), own = shuffle(work.of_group[threadIdx.x / 128], 0), heads = item.column_heads(p);

        const OwnRows rows(p, item, all.start, [&](u32 half) { return shared.records[row_turn % ROW_STAGES][own_row(half)]; });
        Consumer consumer = {shared, shared.rows[row_turn % ROW_STAGES], ThisPass(rows), column_turn};
        const auto release_rows = [&] { shared.row_ring.release(row_turn); };
        if (own.is_empty()) {
            release_rows();
        } else {
            const u32 skipped = (own.start - all.start) / COLUMNS, first = all.start + skipped * COLUMNS;
#pragma unroll 1
            for (u32 member = 0; member < heads.end - heads.start; member++) {
                const u32 head = heads.start + member;
                consumer.skip_to(column_turn + member * all.steps() + skipped);
                consumer.run({head, first, all.end - first}, Range{first, own.end}.steps(), [&] {
                    if (head + 1 == heads.end) release_rows();
                });
            }
        }
        if (consumer.is_spoiled()) s.spoiled[ticket] = s.progress->any_spoiled = true;
        consumer.pass.finish();
        column_turn += (heads.end - heads.start) * all.steps();
        consumer.skip_to(column_turn);
    }
}

extern "C" __global__ __launch_bounds__(128 * (GROUPS + 1), 1) void attention_hopper(
    const __grid_constant__ Maps maps, const __grid_constant__ Problem p, const __grid_constant__ Schedule s) {
    extern __shared__ __align__(1024) u8 memory[];
    Shared& shared = *(Shared*)memory;
    if (threadIdx.x == 0) {
        shared.row_ring.init(), shared.column_ring.init();
        publish_shared();
    }
    __syncthreads();
    await_earlier_kernels();
    // The producer's warpgroup gives its registers to the others.
    if (shuffle(threadIdx.x / 128, 0) == GROUPS) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(GROUPS == 2 ? 40 : 32));
        if (threadIdx.x == 128 * GROUPS) produce(maps, p, s, shared);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(GROUPS == 2 ? 232 : GROUPS == 3 ? 160 : 112));
        consume(p, s, shared);
    }
}
