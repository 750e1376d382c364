// Turns elements into unsigned keys that compare as the elements do.
// Settings: T; DESCENDING; INDEXED, whether the result is a permutation; OUT, unsigned and as wide as it.
#pragma once
#include "block.cuh"

typedef Bits<T> Element;
typedef Choose<sizeof(T) == 8, u64, u32> Key;

constexpr int KEY_BITS = 8 * sizeof(T);
constexpr Key ALL_BITS = (Element)~0ull, SIGN_BIT = (Key)1 << (KEY_BITS - 1);
constexpr Key MANTISSA = (1ull << (is_same<T, f64> ? 52 : is_same<T, f32> ? 23 : is_same<T, f16> ? 10 : 7)) - 1;
// The ascending keys from here up are NaNs.
constexpr Key FIRST_NAN = ALL_BITS - 2 * MANTISSA + 1;

// All bits if a key's highest is set, and otherwise none.
DEVICE Key spread_sign(Key key) {
    constexpr int WIDTH = 8 * sizeof(Key);
    return (Choose<WIDTH == 64, i64, i32>)(key << (WIDTH - KEY_BITS)) >> (WIDTH - 1) & ALL_BITS;
}

// One to one, so no bits are lost. Subtracting MANTISSA wraps the negative NaNs round to the top.
DEVICE Key ascending_key(Element element) {
    if (is_float<T>) return ((element ^ (spread_sign(element) | SIGN_BIT)) - MANTISSA) & ALL_BITS;
    return is_signed_integer<T> ? element ^ SIGN_BIT : element;
}

DEVICE Element element_of(Key ascending) {
    if (!is_float<T>) return is_signed_integer<T> ? ascending ^ SIGN_BIT : ascending;
    const Key flipped = ascending + MANTISSA;
    return flipped ^ (~spread_sign(flipped) | SIGN_BIT);
}

DEVICE bool is_nan(Key ascending) { return is_float<T> && ascending >= FIRST_NAN; }

// Makes all NaNs equal.
DEVICE Key tie_nans(Key ascending) { return is_float<T> ? min(ascending, FIRST_NAN) : ascending; }

// Converts between ascending keys and keys in the direction of the sort, either way.
DEVICE Key directed(Key key) { return DESCENDING ? key ^ ALL_BITS : key; }

// Turns an index in a line into what the permutation holds.
struct Results {
    u64 origin, step;
    DEVICE OUT operator()(u64 index) const { return origin + index * step; }
};

// The lines to sort, numbered through outer × inner.
struct Lines {
    u64 count, len;
    WideDivisor inner;
    u64 stride;  // of a line's elements in memory: `inner`, or 1 once they have been transposed
    u64 flat;    // whether an index counts through the whole array

    // The position in the whole array of a line's first element.
    DEVICE u64 origin(u64 line) const { return line + line / inner * inner.value * (len - 1); }
    // Where it is in memory.
    DEVICE u64 start(u64 line) const { return stride == 1 ? line * len : origin(line); }
    DEVICE Results results(u64 line) const { return flat ? Results{origin(line), inner.value} : Results{0, 1}; }
};
