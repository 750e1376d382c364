// Folds along rows and sums down columns. Every thread of a row gets the same bits.
#pragma once
#include "rows/threads.cuh"

// The threads of a group that are in one warp, and the warps that have a share of each row.
constexpr int MATES = (TEAM < 32 ? TEAM : 32) / SIDE, SHARERS = TEAM < 32 ? 1 : TEAM / 32 * CLUSTER;

// In a cluster, each fold's area ends with one.
DEVICE Mailbox& mailbox(int slot) { return ((Mailbox*)fold_area(slot + 1))[-1]; }

DEVICE void open_mailboxes() {
    for (int slot = threadIdx.x; slot < FOLDS; slot += THREADS) mailbox(slot).open();
    cluster_announce();
}

template <class Value, class Op, int Slot> struct Fold {
    typedef Value Posted[SHARERS][ROWS][SIDE];
    Value of_row[ROWS];

    DEVICE Fold() { EACH_LANE(ROWS) of_row[lane] = Op::template identity<Value>(); }

    template <class Item> DEVICE void add(const Item&, const Value (&terms)[Item::width]) {
        if constexpr (ACROSS) {
            EACH_LANE(ROWS) of_row[lane] = Op()(of_row[lane], terms[lane]);
        } else {
            Value sum = terms[0];
            EACH_LANE(Item::width - 1) sum = Op()(sum, terms[lane + 1]);
            of_row[0] = Op()(of_row[0], sum);
        }
    }

    DEVICE void across_warp() {
#pragma unroll
        for (int mask = SIDE * MATES / 2; mask >= SIDE; mask /= 2) {
            EACH_LANE(ROWS) of_row[lane] = Op()(of_row[lane], shuffle_xor(of_row[lane], mask));
        }
    }

    static DEVICE Posted& posted() { return ((Posted*)fold_area(Slot))[team_index()]; }

    // In a cluster, one thread of each warp writes to each block.
    DEVICE void post(Mailbox& mailbox) {
        const u32 sharer = blockIdx.x % CLUSTER * (TEAM / 32) + threadIdx.x % TEAM / 32, mate = lane_index() / SIDE;
        if (mate >= CLUSTER) return;
        EACH_LANE(ROWS) {
            Value* slot = &posted()[sharer][lane][threadIdx.x % SIDE];
            if constexpr (CLUSTER > 1) mailbox.deliver(slot, mate, of_row[lane]);
            else *slot = of_row[lane];
        }
    }

    // Each thread reads a few warps' results itself. Many are shared out among its mates.
    DEVICE void collect() {
        constexpr int READERS = SHARERS <= 8 ? 1 : MATES;
        const u32 reader = lane_index() / SIDE % READERS;
        EACH_LANE(ROWS) {
            const auto of = [&](u32 sharer) { return posted()[sharer][lane][threadIdx.x % SIDE]; };
            of_row[lane] = reader < SHARERS ? of(reader) : Op::template identity<Value>();
#pragma unroll
            for (int done = READERS; done < SHARERS; done += READERS) {
                if (done + reader < SHARERS) of_row[lane] = Op()(of_row[lane], of(done + reader));
            }
        }
        if constexpr (READERS > 1) across_warp();
    }
};

// Turns each thread's own folds into its row's, with one barrier for them all. Slot is that of one of them.
template <int Pass, int Slot, class... Folds> DEVICE void combine(Folds&... folds) {
    (folds.across_warp(), ...);
    if constexpr (CLUSTER > 1 && Pass == 0) cluster_await();
    if constexpr (SHARERS > 1) (folds.post(mailbox(Slot)), ...);
    if constexpr (CLUSTER > 1) mailbox(Slot).await((sizeof(typename Folds::Posted) + ...));
    else sync_team();
    if constexpr (SHARERS > 1) (folds.collect(), ...);
}

// A thread's sums over the rows that it takes, in each of which it has the same positions.
template <class Real> struct ColumnSum {
    Real vectors[ITEMS][WIDTH] = {}, edges[EDGES > 0 ? EDGES : 1][1] = {};

    DEVICE Real (&sums(const Vector& item))[WIDTH] { return vectors[item.slot]; }
    DEVICE Real (&sums(const Edge& item))[1] { return edges[item.slot]; }

    template <class Item> DEVICE void add(const Item& item, const Real (&terms)[Item::width]) {
        if (item.is_live) EACH_LANE(Item::width) sums(item)[lane] += terms[lane];
    }

    // Adds up the block's teams, into its row of `partials`.
    DEVICE void store(Real* partials, const Stretch& stretch, u32 len) {
        Real* teams = (Real*)row_area();
        each(stretch, [&](auto item) {
            EACH_LANE(decltype(item)::width) teams[team_index() * len + item.position + lane] = sums(item)[lane];
        });
        __syncthreads();
        for (u32 position = threadIdx.x; position < len; position += THREADS) {
            Real sum = teams[position];
#pragma unroll 8
            for (int team = 1; team < TEAMS; team++) sum += teams[team * len + position];
            partials[(u64)blockIdx.x * len + position] = sum;
        }
        __syncthreads();
    }
};
