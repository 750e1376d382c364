// One elementwise expression. The planner supplies, ahead of this file's text:
//   INPUTS(X)   X(number, type, mode) for each input, numbered from 1; the output is operand 0
//   RAMPS(X)    X(number) for each ramp, numbered on after the inputs
//   EVALUATE    statements that compute `result` from inN, rampN and scalars
// A thread takes UNROLL vectors of WIDTH neighbours along the innermost axis, and loads them all before it stores.
// If WRAPS, the output is packed and vectors run on from each row into the next; the last may be short.
#include "element.cuh"

// How an operand's WIDTH elements lie. PACKED is for vectors that wrap, and SKEWED for 16 bytes that start anywhere.
enum Mode { PACKED, ALIGNED, SKEWED, SAME, STRIDED };

struct Walk {
    u64 vectors, elements;
    // The extents of all axes but the outermost, innermost first. Unless vectors wrap, the first counts vectors.
    Choose<sizeof(INDEX) == 4, Divisor, WideDivisor> extents[7];
};

// For each operand and ramp, its strides, innermost first.
struct Strides { INDEX of[WALKS][RANK]; };
struct Scalars { u64 bits[SCALARS]; };

struct Position {
    INDEX along[RANK];

    DEVICE Position(INDEX index, const Walk& walk) {
#pragma unroll
        for (int axis = 0; axis < RANK - 1; axis++) {
            const INDEX outer = index / walk.extents[axis];
            along[axis] = index - outer * walk.extents[axis].value;
            index = outer;
        }
        along[RANK - 1] = index;
    }

    static DEVICE Position of_vector(INDEX vector, const Walk& walk) {
        Position at(WRAPS ? vector * WIDTH : vector, walk);
        if constexpr (!WRAPS) at.along[0] *= WIDTH;
        return at;
    }

    DEVICE INDEX offset(const INDEX (&strides)[RANK]) const {
        INDEX sum = 0;
#pragma unroll
        for (int axis = 0; axis < RANK; axis++) sum += along[axis] * strides[axis];
        return sum;
    }
};

template <Mode How, class Elem>
DEVICE Vec<Elem, WIDTH> fetch(const Elem* input, const INDEX (&strides)[RANK], u64 vector, const Walk& walk) {
    if constexpr (How == PACKED) return load<WIDTH>(input + vector * WIDTH);
    const Position at = Position::of_vector(vector, walk);
    Vec<Elem, WIDTH> elements;
    if (WRAPS && walk.extents[0].value - at.along[0] < WIDTH) {
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            elements[lane] = input[Position(min(vector * WIDTH + lane, walk.elements - 1), walk).offset(strides)];
        }
        return elements;
    }
    const Elem* first = input + at.offset(strides);
    if constexpr (How == ALIGNED) return load<WIDTH>(first);
    if constexpr (How == SKEWED) return bit_cast<Vec<Elem, WIDTH>>(load_unaligned(first));
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++) elements[lane] = first[How == SAME ? 0 : lane * strides[0]];
    return elements;
}

// Rust's `as`. The hardware saturates, but what it gives for NaN depends on the types.
template <class To, class From> DEVICE To convert(From x) {
    if constexpr (is_float<From> && !is_float<To>) {
        if (x != x) return 0;
        if (x >= (From)greatest<To>()) return greatest<To>();
        if (x <= (From)least<To>()) return least<To>();
    }
    return (To)x;
}

template <class Value> DEVICE Value negate(Value x) {
    if constexpr (is_float<Value>) return -x;
    else return (Value)(0 - (Bits<Value>)x);
}

template <class Value> DEVICE Value absolute(Value x) {
    if constexpr (is_float<Value>) return fabs(x);
    else return is_signed_integer<Value> && (i64)x < 0 ? negate(x) : x;
}

template <class Value> DEVICE Value subtract(Value a, Value b) {
    if constexpr (is_float<Value>) return a - b;
    else return (Value)((Bits<Value>)a - (Bits<Value>)b);
}

template <class Value> DEVICE Value divide(Value a, Value b) {
    if constexpr (is_float<Value>) return a / b;
    else return b == 0 ? 0 : is_signed_integer<Value> && b == (Value)-1 ? negate(a) : a / b;
}

template <class Value> DEVICE Value modulo(Value a, Value b) {
    if constexpr (is_float<Value>) return fmod(a, b);
    else return b == 0 || (is_signed_integer<Value> && b == (Value)-1) ? 0 : a % b;
}

template <class Value> DEVICE Value power(Value base, Value exponent) {
    if constexpr (is_float<Value>) return pow(base, exponent);
    else {
        Bits<Value> result = 1, square = base;
        for (Bits<Value> left = exponent; left != 0; left >>= 1, square *= square) result *= left & 1 ? square : 1;
        return result;
    }
}

template <class Value> DEVICE Value mul_no_nan(Value a, Value b) { return a == 0 ? 0 : a * b; }
template <class Value> DEVICE Value sigmoid(Value x) { return 1 / (1 + exp(-x)); }

template <class Value> DEVICE Value gelu(Value x) {
    return x * sigmoid((Value)1.5957691216057308 * x * (1 + (Value)0.044715 * x * x));
}

template <class Value> DEVICE Value shift_left(Value a, Value by) { return (Value)((Bits<Value>)a << by); }

DEVICE u64 threefry(u64 key, u64 counter) {
    const u32 keys[3] = {(u32)key, (u32)(key >> 32), (u32)key ^ (u32)(key >> 32) ^ 0x1bd11bdau};
    constexpr int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    u32 low = (u32)counter + keys[0], high = (u32)(counter >> 32) + keys[1];
#pragma unroll
    for (int round = 0; round < 20; round++) {
        low += high;
        high = __funnelshift_l(high, high, rotations[round % 8]) ^ low;
        if (round % 4 == 3) {
            const int injection = round / 4 + 1;
            low += keys[injection % 3];
            high += keys[(injection + 1) % 3] + injection;
        }
    }
    return (u64)high << 32 | low;
}

#define PARAMETER(N, Elem, How) , const Elem* input##N
#define DECLARE(N, Elem, How) Vec<Elem, WIDTH> held##N[UNROLL];
#define FETCH(N, Elem, How) held##N[turn] = fetch<How>(input##N, strides.of[N], first + turn * THREADS, walk);
#define ELEMENT(N, Elem, How) const Acc<Elem> in##N = widen(held##N[turn][lane]);
#define RAMP(N) const i64 ramp##N = at.offset(strides.of[N]) + lane * strides.of[N][0];

extern "C" __global__ __launch_bounds__(THREADS) void map(
    OUT* out, u32* status, const Walk walk, const Strides strides, const Scalars scalars INPUTS(PARAMETER)) {
    await_earlier_kernels();
    const u64 first = (u64)blockIdx.x * (THREADS * UNROLL) + threadIdx.x;
    INPUTS(DECLARE)
#pragma unroll
    for (int turn = 0; turn < UNROLL; turn++) {
        if (first + turn * THREADS >= walk.vectors) break;
        INPUTS(FETCH)
    }
#pragma unroll
    for (int turn = 0; turn < UNROLL; turn++) {
        const u64 vector = first + turn * THREADS;
        if (vector >= walk.vectors) break;
        const Position at = Position::of_vector(vector, walk);
        Vec<OUT, WIDTH> results;
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            INPUTS(ELEMENT)
            RAMPS(RAMP)
            EVALUATE
            results[lane] = narrow<OUT>(result);
        }
        if (!WRAPS) store(out + at.offset(strides.of[0]), results);
        else if ((vector + 1) * WIDTH <= walk.elements) store(out + vector * WIDTH, results);
        else store_some(out + vector * WIDTH, results, (1u << walk.elements % WIDTH) - 1);
    }
}
