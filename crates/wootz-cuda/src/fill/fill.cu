// Settings: THREADS, and ITEMS vectors for each.
#include "element.cuh"

// The element is the low `size` bytes of `pattern`.
// Elements are aligned, so a byte's value follows from its address.
extern "C" __global__ void __launch_bounds__(THREADS) fill(u8* out, u64 bytes, u64 pattern, u32 size) {
    await_earlier_kernels();
    pattern &= ~0ull >> (64 - 8 * size);
    pattern *= size == 1 ? 0x0101010101010101 : size == 2 ? 0x0001000100010001 : size == 4 ? 0x100000001 : 1;
    const u64 head = min(bytes, -(u64)out % 16), vectors = (bytes - head) / 16;
    const u64 first = (u64)blockIdx.x * (THREADS * ITEMS) + threadIdx.x;
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const u64 vector = first + item * THREADS;
        if (vector < vectors) store((u64*)(out + head) + 2 * vector, Vec<u64, 2>{pattern, pattern});
    }
    // The first threads also write the bytes before and after the vectors.
    const u64 edge = first < head ? first : first + 16 * vectors;
    if (edge < bytes) out[edge] = pattern >> (u64)(out + edge) % 8 * 8;
}
