// Hopper's barriers, bulk copies and warpgroup matrix instructions.
#pragma once
#include "warp.cuh"

// What a bulk copy calls the block's own shared memory. Compilers before 12.8 know only the cluster's, which
// cards after Hopper may reach through a system call; for those, such a compiler must leave bulk loads out.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define OWN_SHARED "shared::cta"
#define BULK_LOADS (__CUDA_ARCH__ >= 900)
#else
#define OWN_SHARED "shared::cluster"
#define BULK_LOADS (__CUDA_ARCH__ >= 900 && !WOOTZ_NEWER_CARD)
#endif

DEVICE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// What the copy engine knows of an array (runtime/tensor_map.rs). It must be in a `__grid_constant__` parameter.
struct alignas(64) TensorMap {
    u64 opaque[16];
};

// A barrier passes from phase to phase each time its count of arrivals, and of expected bytes, is reached.
struct Barrier {
    u64 state;

    DEVICE void init(u32 arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(this)), "r"(arrivals) : "memory");
    }

    DEVICE void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(this)) : "memory"); }

    // One arrival for the whole warp. A branch on the lane would hide from the compiler that the lanes keep together,
    // and it would then hold a copy of every count and address in each of them.
    DEVICE void arrive_as_warp() {
        __syncwarp();
        asm volatile("{ .reg .pred first; setp.eq.u32 first, %1, 0; @first mbarrier.arrive.shared::cta.b64 _, [%0]; }"
                     :: "r"(shared_address(this)), "r"(lane_index()) : "memory");
    }

    // Returns once phase number `phase` is over. The barrier must be in that phase or the next.
    DEVICE void wait(u32 phase) {
        asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra again; }"
                     :: "r"(shared_address(this)), "r"(phase % 2) : "memory");
    }

    // Starts a copy of aligned 16-byte units into shared memory, which the current phase then waits for.
    DEVICE void copy(void* shared, const void* global, u32 bytes) {
        asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" :: "r"(shared_address(this)), "r"(bytes) : "memory");
        asm volatile("cp.async.bulk." OWN_SHARED ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     :: "r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(shared_address(this)) : "memory");
    }

    // Arrives, and has the current phase wait for boxes of this many bytes in all.
    DEVICE void arrive_expecting(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(shared_address(this)), "r"(bytes) : "memory");
    }

    // Starts a copy of the box at `corner` into shared memory that is aligned to 1,024 bytes. It goes to the same place,
    // and the same barrier, in each of a cluster's `Blocks`.
    template <u32 Blocks = 1> DEVICE void copy_box(void* shared, const TensorMap& map, uint4 corner) {
#define COPY_BOX(how, mask)                                                                                            \
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes" how                     \
                 " [%0], [%1, {%3, %4, %5, %6}], [%2]" mask ";" :: "r"(shared_address(shared)), "l"(&map), "r"(shared_address(this)), \
                 "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "h"((u16)((1 << Blocks) - 1)) : "memory")
        if constexpr (Blocks == 1) COPY_BOX("", "");
        else COPY_BOX(".multicast::cluster", ", %7");
    }
};

// Orders this thread's writes to shared memory before later reads by the tensor cores and the copy engine.
DEVICE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// An unswizzled operand is made of 8 x 8 blocks of 128 contiguous bytes. `along` is the distance between
// blocks in the direction of the sum, and `across` in the other. Adding 1 moves it on by 16 bytes.
DEVICE u64 operand(u32 address, u32 along, u32 across) { return (address >> 4 & 0x3fff) | along >> 4 << 16 | (u64)(across >> 4) << 32; }

// The operands in panels of swizzled 128-byte lines, as `copy_box` leaves them.
struct Descriptors {
    u32 low;

    DEVICE Descriptors(const void* start, u32 panel_bytes) : low(operand(shared_address(start), panel_bytes, 0)) {}

    DEVICE u64 at(u32 bytes) const {
        constexpr u32 BETWEEN_EIGHTS = 8 * 128 / 16, SWIZZLE_128 = 1 << 30;
        u64 whole;
        asm("mov.b64 %0, {%1, %2};" : "=l"(whole) : "r"(low + bytes / 16), "n"(BETWEEN_EIGHTS | SWIZZLE_128));
        return whole;
    }
};

DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Ends a group of products, and waits until only `Pending` groups are under way.
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending> DEVICE void await_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Pending) : "memory"); }

// Keeps the compiler from moving work on these registers past here, in either direction.
template <class Word, int Count> DEVICE void pin(Word (&words)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; i++) {
        if constexpr (is_same<Word, f32>) asm volatile("" : "+f"(words[i]) :: "memory");
        else asm volatile("" : "+r"(words[i]) :: "memory");
    }
}

// Waits for the products begun so far, and keeps the compiler from reading their sums any earlier.
template <int Count> DEVICE void finish_products(f32 (&sums)[Count]) {
    commit_products();
    await_products<0>();
    pin(sums);
}

// Two values in one word, the first in the low half.
template <class Half> DEVICE u32 pack(f32 first, f32 second) {
    u32 word;
    if constexpr (is_same<Half, f16>) asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    else asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    return word;
}
