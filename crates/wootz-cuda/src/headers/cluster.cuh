// The blocks of a cluster, from Hopper on, hand each other values. A block may be written to only once it runs, so
// each calls `cluster_announce` as it starts, and `cluster_await` before it first sends.
#pragma once
#include "hopper.cuh"

DEVICE void cluster_announce() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
DEVICE void cluster_await() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
DEVICE void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// One arrival for the whole warp, at this barrier in each of the cluster's `Blocks`.
template <u32 Blocks> DEVICE void arrive_in_cluster(Barrier& barrier) {
    if constexpr (Blocks == 1) return barrier.arrive_as_warp();
    __syncwarp();
    asm volatile("{ .reg .pred sends; .reg .b32 remote; setp.lt.u32 sends, %1, %2; @sends mapa.shared::cluster.u32 remote, %0, %1; "
                 "@sends mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
                 :: "r"(shared_address(&barrier)), "r"(lane_index()), "n"(Blocks) : "memory");
}

// Counts the bytes that the cluster's blocks deliver to this one, once. That spares them `cluster_sync`, whose fence
// waits for all of a thread's earlier accesses.
struct Mailbox {
    Barrier barrier;

    // Before `cluster_announce`, by one thread.
    DEVICE void open() {
        barrier.init(1);
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }

    // Stores to `slot` in the shared memory of the cluster's block number `rank`, which awaits it at this mailbox.
    template <class Value> DEVICE void deliver(Value* slot, u32 rank, Value value) {
        const auto remote = [=](const void* local) {
            u32 address = shared_address(local);
            asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
            return address;
        };
        if constexpr (sizeof(Value) == 4) {
            asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                         ::"r"(remote(slot)), "r"(bit_cast<u32>(value)), "r"(remote(this)) : "memory");
        } else if constexpr (sizeof(Value) > 8) {
            const auto halves = bit_cast<Vec<u64, 2>>(value);
            deliver((u64*)slot, rank, halves[0]);
            deliver((u64*)slot + 1, rank, halves[1]);
        } else {
            asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];"
                         ::"r"(remote(slot)), "l"(bit_cast<u64>(value)), "r"(remote(this)) : "memory");
        }
    }

    // By all the block's threads.
    DEVICE void await(u32 bytes) {
        if (threadIdx.x == 0) barrier.arrive_expecting(bytes);
        barrier.wait(0);
    }
};
