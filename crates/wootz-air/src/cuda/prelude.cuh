// What translated AIR kernels call. Each function means what its namesake in the interpreter does.
// `mask` is always the active lanes, every one of which makes the call.

// Generated code has unused variables and labels.
#pragma nv_diag_suppress 128, 177, 550

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define INLINE static __device__ __forceinline__

// In a ballot, lanes that have exited or never existed count as absent.
constexpr u32 ALL = 0xFFFFFFFFu;

// Not the aligned form behind `__syncthreads`, which needs a whole warp to be at the same instruction.
INLINE void barrier_of_remaining() { asm volatile("barrier.sync 0;" ::: "memory"); }

template <int BYTES> struct alignas(16) Value { char bytes[BYTES]; };

template <int BITS> INLINE int extend(u32 a) { return (int)(a << (32 - BITS)) >> (32 - BITS); }
template <int BITS> INLINE i64 extend(u64 a) { return (i64)(a << (64 - BITS)) >> (64 - BITS); }

template <class T> INLINE T quotient(T a, T b) { return b == 0 ? 0 : a / b; }
template <class T> INLINE T modulo(T a, T b) { return b == 0 ? 0 : a % b; }

// The full product has 2 × BITS bits.
template <int BITS> INLINE u32 mul_high(u32 a, u32 b) { return (u64)a * b >> BITS; }
template <int BITS> INLINE u32 mul_high(int a, int b) { return (i64)a * b >> BITS; }
template <int BITS> INLINE u64 mul_high(u64 a, u64 b) { return __umul64hi(a << (64 - BITS), b); }
template <int BITS> INLINE u64 mul_high(i64 a, i64 b) { return __mul64hi((u64)a << (64 - BITS), b); }

INLINE float from_half(u32 a) {
    float f;
    asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"((u16)a));
    return f;
}

INLINE u32 to_half(float f) {
    u16 h;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f));
    return h;
}

INLINE u32 to_bfloat(float f) {
#if __CUDA_ARCH__ >= 800
    u16 h;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(f));
    return h;
#else
    u32 bits = __float_as_uint(f);
    return f != f ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

// The hardware saturates, and gives zero for NaN except in 64 bits.
template <int BITS> INLINE u64 to_unsigned(float f) {
    if constexpr (BITS <= 32) return min(__float2uint_rz(f), ~0u >> (32 - BITS));
    else return f != f ? 0 : min(__float2ull_rz(f), ~0ull >> (64 - BITS));
}

template <int BITS> INLINE i64 to_signed(float f) {
    constexpr i64 HIGHEST = (1ull << (BITS - 1)) - 1;
    if constexpr (BITS <= 32) return max(min(__float2int_rz(f), (int)HIGHEST), (int)~HIGHEST);
    else return f != f ? 0 : max(min(__float2ll_rz(f), HIGHEST), ~HIGHEST);
}

INLINE u32 lane() { return threadIdx.x % 32; }

template <class T> INLINE T shuffle(u32 mask, T value, u32 source) {
    T theirs = __shfl_sync(mask, value, source);
    return mask == ALL || (mask >> (source % 32) & 1) ? theirs : T(0);
}

INLINE char* shuffle(u32 mask, char* value, u32 source) { return (char*)shuffle(mask, (u64)value, source); }

enum class Extent { All, Inclusive, Exclusive };

template <int WIDTH, Extent EXTENT, class T, class Combine>
INLINE T fold(u32 mask, T value, T identity, Combine combine) {
    // A tree needs every lane to pass partial results on.
    if (mask != ALL) {
        T so_far = identity;
#pragma unroll 1
        for (u32 rest = mask; rest != 0; rest &= rest - 1) {
            u32 source = __ffs(rest) - 1;
            T theirs = __shfl_sync(mask, value, source);
            bool counts = EXTENT == Extent::All || source < lane() + (EXTENT == Extent::Inclusive);
            if (counts && source / WIDTH == lane() / WIDTH) so_far = combine(so_far, theirs);
        }
        return so_far;
    }
    if (EXTENT == Extent::All) {
#pragma unroll
        for (int distance = WIDTH / 2; distance > 0; distance /= 2) {
            value = combine(value, __shfl_xor_sync(ALL, value, distance));
        }
        return value;
    }
#pragma unroll
    for (int distance = 1; distance < WIDTH; distance *= 2) {
        T before = __shfl_up_sync(ALL, value, distance);
        if (lane() % WIDTH >= distance) value = combine(before, value);
    }
    if (EXTENT == Extent::Inclusive) return value;
    T before = __shfl_up_sync(ALL, value, 1);
    return lane() % WIDTH == 0 ? identity : before;
}

// Lane bits 4, 2 and 1 give the row of a lane's two elements, and bits 3 and 0 their pair of columns.
INLINE void matrix_product(u32 mask, float& d0, float& d1, float a0, float a1, float b0, float b1, float c0, float c1) {
#pragma unroll
    for (u32 k = 0; k < 8; k++) {
        float a = shuffle(mask, k % 2 ? a1 : a0, (lane() & 0b10110) | (k & 4) << 1 | (k & 2) >> 1);
        u32 holder = (lane() & 0b01001) | (k & 4) << 2 | (k & 3) << 1;
        c0 = __fmaf_rn(a, shuffle(mask, b0, holder), c0);
        c1 = __fmaf_rn(a, shuffle(mask, b1, holder), c1);
    }
    d0 = c0;
    d1 = c1;
}

template <class T> INLINE T compare_exchange(T* at, T expected, T value) { return atomicCAS(at, expected, value); }

INLINE float compare_exchange(float* at, float expected, float value) {
    return __uint_as_float(atomicCAS((u32*)at, __float_as_uint(expected), __float_as_uint(value)));
}
