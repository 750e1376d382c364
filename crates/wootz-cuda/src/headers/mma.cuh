// A warp's matrix instructions for half precision, from compute capability 8.0.
#pragma once
#include "hopper.cuh"

// Adds a 16 x 16 by 16 x 8 product. A lane has two neighbouring sums of row lane / 4, and of the row 8 below.
template <class Half> DEVICE void multiply_add(f32* sums, const u32* a, u32 b_early, u32 b_late) {
#define MMA_OF(type)                                                                                                   \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "   \
        "{%0, %1, %2, %3};"                                                                                            \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                                   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_early), "r"(b_late))
    if constexpr (is_same<Half, f16>) MMA_OF("f16");
    else MMA_OF("bf16");
}

// Four 8 x 8 matrices from shared memory, a word of each. Lanes 8i to 8i + 7 give the 16-byte lines of matrix i.
template <bool Transposed> DEVICE Vec<u32, 4> load_matrices(const void* line) {
    Vec<u32, 4> words;
#define LOAD_MATRICES(how)                                                              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(shared_address(line)) : "memory")
    if constexpr (Transposed) LOAD_MATRICES(".trans");
    else LOAD_MATRICES("");
    return words;
}

// The reverse, from Hopper on.
DEVICE void store_matrices(void* line, const Vec<u32, 4>& words) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(shared_address(line)), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}
