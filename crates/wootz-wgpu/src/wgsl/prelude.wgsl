// The start of every built-in shader: the entry point, and conversions that do not rely on how a GPU treats NaN.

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
    let group = id.y * p.groups_across + id.x;
    if group < p.groups {
        run(group);
    }
}

const INFINITY_BITS = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;

// A constant expression may be neither infinite nor NaN, but the result of a call may.
fn from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

fn is_nan(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) > INFINITY_BITS;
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
