// Element types, their accumulators, vector accesses and index arithmetic.
// NVRTC comes with no headers, so the half-precision types are converted with inline PTX.
#pragma once

#define DEVICE __device__ __forceinline__

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

// Storage only: compute with `widen(x)` and store `narrow<T>(y)`.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T> constexpr bool is_float = is_half<T> || is_same<T, f32> || is_same<T, f64>;
template <class T>
constexpr bool is_signed_integer = is_same<T, i8> || is_same<T, i16> || is_same<T, i32> || is_same<T, i64>;

template <bool FIRST, class A, class B> struct Choice { typedef A type; };
template <class A, class B> struct Choice<false, A, B> { typedef B type; };
template <bool FIRST, class A, class B> using Choose = typename Choice<FIRST, A, B>::type;

// The unsigned integer that is as wide as T.
template <class T>
using Bits = Choose<sizeof(T) == 1, u8, Choose<sizeof(T) == 2, u16, Choose<sizeof(T) == 4, u32, u64>>>;

// The type that T is computed in: its own kind, at least 32 bits wide.
template <class T>
using Acc = Choose<(sizeof(T) >= 4), T, Choose<is_half<T>, f32, Choose<is_signed_integer<T>, i32, u32>>>;

template <class To, class From> DEVICE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From), "the sizes must match");
    union { From from; To to; } both = {from};
    return both.to;
}

// The element held in the low bytes of `bits`.
template <class T> DEVICE T from_bits(u64 bits) { return bit_cast<T>((Bits<T>)bits); }

template <class T> DEVICE Acc<T> widen(T x) {
    if constexpr (is_same<T, f16>) {
        f32 wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
        return wide;
    } else if constexpr (is_same<T, bf16>) {
        return __uint_as_float((u32)x.bits << 16);
    } else {
        return x;
    }
}

// Floats round to nearest, ties to even; integers wrap.
template <class T> DEVICE T narrow(Acc<T> x) {
    if constexpr (is_same<T, f16>) {
        f16 half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
        return half;
    } else if constexpr (is_same<T, bf16>) {
        bf16 half;
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
#else
        const u32 bits = __float_as_uint(x);
        half.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
        return half;
    } else {
        return (T)x;
    }
}

// The greatest and least values of an accumulator type: the infinities, for floats.
template <class A> DEVICE A greatest() {
    if constexpr (is_same<A, f32>) return __uint_as_float(0x7f800000u);
    else if constexpr (is_same<A, f64>) return __longlong_as_double(0x7ff0000000000000ll);
    else return (A)(~(Bits<A>)0 >> (is_signed_integer<A> ? 1 : 0));
}

template <class A> DEVICE A least() {
    if constexpr (is_float<A>) return -greatest<A>();
    else return ~greatest<A>();
}

// The ways to combine accumulators. Integers wrap, and Max and Min propagate NaN.
struct Sum {
    template <class A> static DEVICE A identity() { return 0; }
    template <class A> DEVICE A operator()(A a, A b) const {
        if constexpr (is_float<A>) return a + b;
        else return (A)((Bits<A>)a + (Bits<A>)b);
    }
};

struct Product {
    template <class A> static DEVICE A identity() { return 1; }
    template <class A> DEVICE A operator()(A a, A b) const {
        if constexpr (is_float<A>) return a * b;
        else return (A)((Bits<A>)a * (Bits<A>)b);
    }
};

struct Max {
    template <class A> static DEVICE A identity() { return least<A>(); }
    template <class A> DEVICE A operator()(A a, A b) const {
#if __CUDA_ARCH__ >= 800
        if constexpr (is_same<A, f32>) {
            asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        } else
#endif
            return a > b || a != a ? a : b;
    }
};

struct Min {
    template <class A> static DEVICE A identity() { return greatest<A>(); }
    template <class A> DEVICE A operator()(A a, A b) const {
#if __CUDA_ARCH__ >= 800
        if constexpr (is_same<A, f32>) {
            asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        } else
#endif
            return a < b || a != a ? a : b;
    }
};

// N elements that move in one access (or several of 16 bytes). N is a power of two.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vec {
    T at[N];
    DEVICE T& operator[](int i) { return at[i]; }
    DEVICE const T& operator[](int i) const { return at[i]; }
};

// How many elements fill 16 bytes, the widest access.
template <class T> constexpr int PER_VECTOR = 16 / sizeof(T);

// The built-in type that moves a V. Going through it keeps the compiler from splitting the access.
template <class V>
using Access = Choose<(sizeof(V) > 16), V, Choose<sizeof(V) == 16, uint4, Bits<V>>>;

// `p` must be aligned as Vec<T, N> is.
template <int N, class T> DEVICE Vec<T, N> load(const T* p) {
    const Access<Vec<T, N>> raw = *(const Access<Vec<T, N>>*)p;
    return bit_cast<Vec<T, N>>(raw);
}

template <int N, class T> DEVICE void store(T* p, const Vec<T, N>& v) {
    *(Access<Vec<T, N>>*)p = bit_cast<Access<Vec<T, N>>>(v);
}

// As `load` and `store`, for at most 16 bytes of global memory that will not be wanted again soon.
template <int N, class T> DEVICE Vec<T, N> load_once(const T* p) {
    return bit_cast<Vec<T, N>>(__ldcs((const Access<Vec<T, N>>*)p));
}

template <int N, class T> DEVICE void store_once(T* p, const Vec<T, N>& v) {
    __stcs((Access<Vec<T, N>>*)p, bit_cast<Access<Vec<T, N>>>(v));
}

// How many elements `p` lies past a boundary of N elements.
template <int N, class T> DEVICE u32 misalignment(const T* p) { return (u32)((u64)p / sizeof(T)) % N; }

// Division by a run-time constant, as a multiplication. The host builds these (headers/mod.rs).
// `n / d` and `n % d` are exact for every u32.
struct Divisor {
    u32 value, magic, shift;
};
DEVICE u32 operator/(u32 n, const Divisor& d) { return (u32)(((u64)__umulhi(n, d.magic) + n) >> d.shift); }
DEVICE u32 operator%(u32 n, const Divisor& d) { return n - n / d * d.value; }

// The same for every u64 below 2^63.
struct WideDivisor {
    u64 value, magic, shift;
};
DEVICE u64 operator/(u64 n, const WideDivisor& d) { return (__umul64hi(n, d.magic) + n) >> (u32)d.shift; }
DEVICE u64 operator%(u64 n, const WideDivisor& d) { return n - n / d * d.value; }

template <class N> __host__ __device__ constexpr N ceil_div(N n, N d) { return (n + d - 1) / d; }
