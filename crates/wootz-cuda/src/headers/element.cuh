// Element types, their accumulators, vector accesses and index arithmetic.
// NVRTC comes with no headers, so the half-precision types are converted with inline PTX.
// A kernel's settings arrive as macros in capitals, so no template parameter in a header is spelt that way.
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

// Storage only: compute with `widen(x)` and store `narrow<Elem>(y)`.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <class Value, class Other> constexpr bool is_same = false;
template <class Value> constexpr bool is_same<Value, Value> = true;
template <class Elem> constexpr bool is_half = is_same<Elem, f16> || is_same<Elem, bf16>;
template <class Elem>
constexpr bool is_float = is_half<Elem> || is_same<Elem, f32> || is_same<Elem, f64>;
template <class Elem>
constexpr bool is_signed_integer =
    is_same<Elem, i8> || is_same<Elem, i16> || is_same<Elem, i32> || is_same<Elem, i64>;

template <bool First, class Value, class Other> struct Choice { typedef Value type; };
template <class Value, class Other> struct Choice<false, Value, Other> { typedef Other type; };
template <bool First, class Value, class Other> using Choose = typename Choice<First, Value, Other>::type;

// The unsigned integer that is as wide as Elem.
template <class Elem>
using Bits =
    Choose<sizeof(Elem) == 1, u8, Choose<sizeof(Elem) == 2, u16, Choose<sizeof(Elem) == 4, u32, u64>>>;

// The type that Elem is computed in: its own kind, at least 32 bits wide.
template <class Elem>
using Acc =
    Choose<(sizeof(Elem) >= 4), Elem, Choose<is_half<Elem>, f32, Choose<is_signed_integer<Elem>, i32, u32>>>;

template <class To, class From> DEVICE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From), "the sizes must match");
    union { From from; To to; } both = {from};
    return both.to;
}

// The element held in the low bytes of `bits`.
template <class Elem> DEVICE Elem from_bits(u64 bits) { return bit_cast<Elem>((Bits<Elem>)bits); }

template <class Elem> DEVICE Acc<Elem> widen(Elem x) {
    if constexpr (is_same<Elem, f16>) {
        f32 wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
        return wide;
    } else if constexpr (is_same<Elem, bf16>) {
        return __uint_as_float((u32)x.bits << 16);
    } else {
        return x;
    }
}

// Floats round to nearest, ties to even; integers wrap.
template <class Elem> DEVICE Elem narrow(Acc<Elem> x) {
    if constexpr (is_same<Elem, f16>) {
        f16 half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
        return half;
    } else if constexpr (is_same<Elem, bf16>) {
        bf16 half;
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
#else
        const u32 bits = __float_as_uint(x);
        half.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
        return half;
    } else {
        return (Elem)x;
    }
}

// The greatest and least values of an integer or accumulator type: the infinities, for floats.
template <class Value> DEVICE Value greatest() {
    if constexpr (is_same<Value, f32>) return __uint_as_float(0x7f800000u);
    else if constexpr (is_same<Value, f64>) return __longlong_as_double(0x7ff0000000000000ll);
    else return (Value)((Bits<Value>)~0ull >> (is_signed_integer<Value> ? 1 : 0));
}

template <class Value> DEVICE Value least() {
    if constexpr (is_float<Value>) return -greatest<Value>();
    else return ~greatest<Value>();
}

// The ways to combine accumulators. Integers wrap, and Max and Min propagate NaN.
struct Sum {
    template <class Value> static DEVICE Value identity() { return 0; }
    template <class Value> DEVICE Value operator()(Value a, Value b) const {
        if constexpr (is_float<Value>) return a + b;
        else return (Value)((Bits<Value>)a + (Bits<Value>)b);
    }
};

struct Product {
    template <class Value> static DEVICE Value identity() { return 1; }
    template <class Value> DEVICE Value operator()(Value a, Value b) const {
        if constexpr (is_float<Value>) return a * b;
        else return (Value)((Bits<Value>)a * (Bits<Value>)b);
    }
};

struct Max {
    template <class Value> static DEVICE Value identity() { return least<Value>(); }
    template <class Value> DEVICE Value operator()(Value a, Value b) const {
#if __CUDA_ARCH__ >= 800
        if constexpr (is_same<Value, f32>) {
            asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        } else
#endif
            return a > b || a != a ? a : b;
    }
};

struct Min {
    template <class Value> static DEVICE Value identity() { return greatest<Value>(); }
    template <class Value> DEVICE Value operator()(Value a, Value b) const {
#if __CUDA_ARCH__ >= 800
        if constexpr (is_same<Value, f32>) {
            asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        } else
#endif
            return a < b || a != a ? a : b;
    }
};

// The identity as an element. For a narrow integer that is not its accumulator's identity, narrowed.
template <class Op, class Elem> DEVICE Elem neutral() {
    return narrow<Elem>(Op::template identity<Choose<is_float<Elem>, Acc<Elem>, Elem>>());
}

// Count elements that move in one access (or several of 16 bytes). Count is a power of two.
template <class Elem, int Count>
struct alignas(sizeof(Elem) * Count < 16 ? sizeof(Elem) * Count : 16) Vec {
    Elem at[Count];
    DEVICE Elem& operator[](int i) { return at[i]; }
    DEVICE const Elem& operator[](int i) const { return at[i]; }
};

// How many elements fill 16 bytes, the widest access.
template <class Elem> constexpr int PER_VECTOR = 16 / sizeof(Elem);

// The built-in type that moves a Value. Going through it keeps the compiler from splitting the access.
template <class Value>
using Access = Choose<(sizeof(Value) > 16), Value, Choose<sizeof(Value) == 16, uint4, Bits<Value>>>;

// `p` must be aligned as Vec<Elem, Count> is.
template <int Count, class Elem> DEVICE Vec<Elem, Count> load(const Elem* p) {
    const Access<Vec<Elem, Count>> raw = *(const Access<Vec<Elem, Count>>*)p;
    return bit_cast<Vec<Elem, Count>>(raw);
}

template <int Count, class Elem> DEVICE void store(Elem* p, const Vec<Elem, Count>& v) {
    *(Access<Vec<Elem, Count>>*)p = bit_cast<Access<Vec<Elem, Count>>>(v);
}

// As `load` and `store`, for at most 16 bytes of global memory that will not be wanted again soon.
template <int Count, class Elem> DEVICE Vec<Elem, Count> load_once(const Elem* p) {
    return bit_cast<Vec<Elem, Count>>(__ldcs((const Access<Vec<Elem, Count>>*)p));
}

template <int Count, class Elem> DEVICE void store_once(Elem* p, const Vec<Elem, Count>& v) {
    __stcs((Access<Vec<Elem, Count>>*)p, bit_cast<Access<Vec<Elem, Count>>>(v));
}

// `p + by`, in global memory. Without this the compiler rebuilds each address from its parts, under the
// condition of its access, at several times the cost.
template <class Element> DEVICE Element* advanced(Element* p, u64 by) {
    asm("add.u64 %0, %0, %1;" : "+l"(p) : "l"(by * sizeof(Element)));
    __builtin_assume(__isGlobal(p));
    return p;
}

// How many elements `p` lies past a boundary of Count elements.
template <int Count, class Elem> DEVICE u32 misalignment(const Elem* p) {
    return (u32)((u64)p / sizeof(Elem)) % Count;
}

// Loads 16 bytes from any element boundary, out of the one or two aligned vectors that hold them.
// Allocations are whole vectors, so this stays inside one if the 16 bytes do.
template <class Elem> DEVICE uint4 load_unaligned(const Elem* p) {
    const u32 skew = (u32)(u64)p % 16 / sizeof(Elem) * sizeof(Elem);
    const uint4* aligned = (const uint4*)((const u8*)p - skew);
    const uint4 low = aligned[0], high = aligned[skew != 0];
    u32 words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 6; i++) words[i] = skew & 8 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; i++) words[i] = skew & 4 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < 4; i++) words[i] = __funnelshift_r(words[i], words[i + 1], skew % 4 * 8);
    return {words[0], words[1], words[2], words[3]};
}

// Elements as they were loaded. The compiler gives each element of a Vec a register as soon as it arrives,
// so loads that wait their turn are better held in this form.
template <class Elem, int Count> using Packed = Access<Vec<Elem, Count>>;

template <int Count, bool Aligned = true, class Elem> DEVICE Packed<Elem, Count> load_packed(const Elem* p) {
    if constexpr (Aligned) return *(const Packed<Elem, Count>*)p;
    else if constexpr (sizeof(Vec<Elem, Count>) == 16) return load_unaligned(p);
    else {
        Vec<Elem, Count> elements;
#pragma unroll
        for (int i = 0; i < Count; i++) elements[i] = p[i];
        return bit_cast<Packed<Elem, Count>>(elements);
    }
}

// The same, for global memory that will not be wanted again soon.
template <int Count, bool Aligned, class Elem> DEVICE Packed<Elem, Count> load_packed_once(const Elem* p) {
    if constexpr (Aligned) return __ldcs((const Packed<Elem, Count>*)p);
    else return load_packed<Count, false>(p);
}

// A bit for each element of a vector that lies inside a run of `len`, given the vector's place in it.
// `first` is above -Count.
template <int Count, class Int> DEVICE u32 elements_inside(Int first, Int len) {
    const u32 from = first < 0 ? -first : 0, to = max(min(len - first, (Int)Count), (Int)0);
    return ((1u << to) - 1) >> from << from;
}

template <int Count> constexpr u32 ALL_ELEMENTS = (1u << Count) - 1;

// Stores the elements whose bits are set in `which`.
template <int Count, class Elem> DEVICE void store_some(Elem* p, const Vec<Elem, Count>& v, u32 which) {
    if (which == ALL_ELEMENTS<Count>) {
        store(p, v);
    } else if (which != 0) {
#pragma unroll
        for (int i = 0; i < Count; i++)
            if (which >> i & 1) p[i] = v[i];
    }
}

// Starts to copy an aligned 16 bytes from global to shared memory, past the registers where the card can.
DEVICE void start_copy(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
    const u32 address = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global) : "memory");
#else
    *(uint4*)shared = *(const uint4*)global;
#endif
}

// Waits for this thread's copies. Other threads see them after the next barrier.
DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Keeps the compiler from looking into how a value was made, and so from making it again at each use.
template <class Value> DEVICE Value opaque(Value value) {
    if constexpr (sizeof(Value) == 8) asm volatile("" : "+l"(value));
    else asm volatile("" : "+r"(value));
    return value;
}

// A store that the compiler knows to be clear of shared memory, even through an `opaque` pointer.
template <class Value> DEVICE void store_global(Value* p, Value value) {
    __builtin_assume(__isGlobal(p));
    *p = value;
}

// Asks for `count` elements to be brought into the L2 cache, on cards where one thread can ask for many.
template <class Elem> DEVICE void prefetch(const Elem* p, u32 count) {
#if __CUDA_ARCH__ >= 900
    const u32 skew = (u64)p % 16, bytes = (skew + count * (u32)sizeof(Elem) + 15) / 16 * 16;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((u64)p - skew), "r"(bytes));
#endif
}

// Whether this is the thread that prefetches for the block that comes `ahead` later, if there is one.
DEVICE bool prefetches(u32 ahead) { return threadIdx.x == blockDim.x - 1 && ahead > 0 && blockIdx.x + ahead < gridDim.x; }

// Our kernels may start before the previous one has ended, so every thread must call this before it touches
// global memory, but for reading what the host says is constant. Nor may they use restricted pointers or the
// read-only cache, as the compiler may move those loads above the wait. A second call returns at once.
DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    // A tiny kernel lets the next one start at once, so that it can fetch its weights during the one before. On an H200
    // larger ones did harm so: they left the next one's blocks crowded on a few multiprocessors.
    if (gridDim.x * gridDim.y * gridDim.z <= 8) asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Accesses to a word of global memory that another running block may use. They order nothing else.
DEVICE u32 load_relaxed(const u32* p) {
    u32 word;
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(p));
    return word;
}

DEVICE u64 load_relaxed(const u64* p) {
    u64 word;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(p));
    return word;
}

DEVICE void store_relaxed(u32* p, u32 word) { asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(p), "r"(word)); }
DEVICE void store_relaxed(u64* p, u64 word) { asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(p), "l"(word)); }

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

template <class Int> __host__ __device__ constexpr Int ceil_div(Int n, Int d) { return (n + d - 1) / d; }
