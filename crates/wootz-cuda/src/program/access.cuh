// Finding and moving the elements of a program's strided operands (program/access.rs).
// Settings: INDEX, a signed type that holds every offset and count; RANK; OPERANDS; WALKS, the operands and ramps.
#pragma once
#include "hopper.cuh"

// A loop that is unrolled, so that `lane` can index registers.
#define EACH_LANE(count) _Pragma("unroll") for (int lane = 0; lane < (count); lane++)

struct Operands { void* at[OPERANDS > 0 ? OPERANDS : 1]; };

// Axes are innermost first.
typedef Choose<sizeof(INDEX) == 4, Divisor, WideDivisor> Extent;
struct Extents { Extent of[RANK]; };
struct Strides { INDEX of[WALKS > 0 ? WALKS : 1][RANK]; };

// A position on Count axes, from axis First outwards.
template <int First, int Count> struct Position {
    INDEX along[Count > 0 ? Count : 1];

    // The one with this number, where the innermost axis counts steps of `step`.
    DEVICE Position(INDEX index, const Extents& extents, int step = 1) {
#pragma unroll
        for (int axis = 0; axis < Count - 1; axis++) {
            const INDEX outer = index / extents.of[First + axis];
            along[axis] = index - outer * (INDEX)extents.of[First + axis].value;
            index = outer;
        }
        along[Count > 0 ? Count - 1 : 0] = index;
        along[0] *= step;
    }

    // `innermost` replaces the first of the strides, where the compiler should know it.
    DEVICE INDEX offset(const INDEX (&strides)[RANK], INDEX innermost) const {
        INDEX sum = 0;
#pragma unroll
        for (int axis = 0; axis < Count; axis++) sum += along[axis] * (axis == 0 ? innermost : strides[First + axis]);
        return sum;
    }

    DEVICE INDEX offset(const INDEX (&strides)[RANK]) const { return offset(strides, strides[First % RANK]); }
};

// A ramp's value. Offsets are never negative, and the compiler does better for knowing it.
DEVICE i64 ramp_value(INDEX offset) { return (Bits<INDEX>)offset; }

// How the elements of a vector lie.
enum Mode { PACKED, ALIGNED, SKEWED, SAME, STRIDED };

// The stride between them, as a constant if the mode says what it is.
template <Mode How> DEVICE INDEX lane_stride(INDEX stride) { return How == STRIDED ? stride : How != SAME; }

// A vector of elements as they lie in memory, which takes the fewest registers.
template <class Elem, int Width> struct Lanes {
    typedef Vec<Elem, Width> Elements;
    Packed<Elem, Width> bits;

    static DEVICE Lanes of(const Elements& elements) { return {bit_cast<Packed<Elem, Width>>(elements)}; }

    static DEVICE Lanes narrowed(const Acc<Elem> (&values)[Width]) {
#if __CUDA_ARCH__ >= 800
        if constexpr (is_half<Elem> && Width > 1) {
            Vec<u32, Width / 2> pairs;
            EACH_LANE(Width / 2) pairs[lane] = pack<Elem>(values[2 * lane], values[2 * lane + 1]);
            return {bit_cast<Packed<Elem, Width>>(pairs)};
        }
#endif
        Elements elements;
        EACH_LANE(Width) elements[lane] = narrow<Elem>(values[lane]);
        return of(elements);
    }

    DEVICE Acc<Elem> operator[](int lane) const {
        if constexpr (is_same<Elem, bf16> && Width > 1) {
            const u32 pair = bit_cast<Vec<u32, Width / 2>>(bits)[lane / 2];
            return __uint_as_float(lane % 2 ? pair & 0xffff0000u : pair << 16);
        } else {
            return widen(bit_cast<Elements>(bits)[lane]);
        }
    }

    template <Mode How> static DEVICE Lanes read(const Elem* first, INDEX stride) {
        if constexpr (How == PACKED || How == ALIGNED) {
            return {load_packed<Width>(first)};
        } else if constexpr (How == SKEWED && sizeof(Elements) >= 16) {
            Vec<uint4, sizeof(Elements) / 16> units;
            EACH_LANE(sizeof(Elements) / 16) units[lane] = load_unaligned(first + lane * PER_VECTOR<Elem>);
            return {bit_cast<Packed<Elem, Width>>(units)};
        } else {
            Elements elements;
            EACH_LANE(Width) elements[lane] = first[lane * lane_stride<How>(stride)];
            return of(elements);
        }
    }

    template <Mode How> DEVICE void write(Elem* first, INDEX stride) const {
        if constexpr (How == PACKED || How == ALIGNED) *(Packed<Elem, Width>*)first = bits;
        else EACH_LANE(Width) first[lane * lane_stride<How>(stride)] = bit_cast<Elements>(bits)[lane];
    }
};
