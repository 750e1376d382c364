// The start of every built-in shader: the entry point, and work on floats that does not rely on how a GPU treats NaN.

// This thread's number in its workgroup. With subgroups, each holds a run of consecutive numbers.
var<private> tid: u32;

#if LANES_VARY
var<private> subgroup_width: u32;

fn lanes() -> u32 {
    return subgroup_width;
}
#else
fn lanes() -> u32 {
    return MIN_LANES;
}
#end

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
#if SUBGROUPS
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) width: u32,
#else
    @builtin(local_invocation_index) index: u32,
#end
) {
#if LANES_VARY
    subgroup_width = width;
#end
#if SUBGROUPS
    tid = subgroup * lanes() + lane;
#else
    tid = index;
#end
    let group = p.first_group + id.y * p.groups_across + id.x;
    if group < p.end_group {
        run(group);
    }
}

const SIGN_BIT = 0x80000000u;
const ONE_BITS = 0x3f800000u;
const INFINITY_BITS = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;

// A call keeps a constant from being folded by naga, which refuses results that overflow.
fn unfolded(bits: u32) -> u32 {
    return bits;
}

// A float that the compiler knows nothing of. Fast maths would reason a known infinity or NaN away.
fn from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits ^ p.zero);
}

// The same value, from where the compiler cannot see how it came about, and so cannot regroup the sums that follow.
fn pinned(x: f32) -> f32 {
    return from_bits(bitcast<u32>(x));
}

fn size_bits(x: f32) -> u32 {
    return bitcast<u32>(x) & ~SIGN_BIT;
}

fn is_nan(x: f32) -> bool {
    return size_bits(x) > INFINITY_BITS;
}

fn add(a: f32, b: f32) -> f32 {
    return a + b;
}

fn power_of_two(exponent: i32) -> f32 {
    return bitcast<f32>((exponent + 127) << 23u);
}

// The 24-bit significand and the biased exponent of a finite magnitude that is not 0; a subnormal's is below 1.
fn unpacked(bits: u32) -> vec2i {
    let shift = select(0u, countLeadingZeros(bits) - 8u, bits < 0x00800000u) & 31u;
    return vec2(i32(((bits << shift) & 0x007fffffu) | 0x00800000u), i32(max(bits >> 23u, 1u)) - i32(shift));
}

// x × 2^exponent, for an exponent that may be beyond those of f32.
fn scaled(x: f32, exponent: i32) -> f32 {
    // The first factor goes into the exponent by an integer sum, so that the two cannot be multiplied first.
    let partly = bitcast<f32>(bitcast<i32>(x) + select((exponent >> 1u) << 23u, 0, x == 0.0));
    return partly * power_of_two(exponent - (exponent >> 1u));
}

// Maps the bits of a float to an integer that is ordered as the floats are, and back.
fn flip_negative(bits: i32) -> i32 {
    return bits ^ ((bits >> 31u) & 0x7fffffff);
}

// Rounds to nearest, with ties to even.
fn bf16_bits(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(bits + 0x7fffu + ((bits >> 16u) & 1u), NAN_BITS, is_nan(x)) >> 16u;
}

#if PACKS_TO_NEAREST
fn f16_pair(low: f32, high: f32) -> u32 {
    return pack2x16float(vec2(low, high));
}
#else
fn f16_pair(low: f32, high: f32) -> u32 {
    return f16_bits(low) | (f16_bits(high) << 16u);
}
#end

// Rounds to nearest, with ties to even.
fn f16_bits(x: f32) -> u32 {
    let size = bitcast<u32>(x) & 0x7fffffffu;
    // The last bit of 0.5 is worth as much as that of a subnormal f16, so this addition does the rounding.
    let subnormal = bitcast<u32>(bitcast<f32>(size) + 0.5) - 0x3f000000u;
    let normal = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let bits = select(select(normal, subnormal, size < 0x38800000u), 0x7e00u, size > INFINITY_BITS);
    return bits | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}
