// What all of attention's kernels share. A *sequence* is one head of k and v in one member of the batch. Its *rows* are
// the queries of the GROUP heads of q that use it, query by query. A head's elements are taken in quads.

const QUADS = (WIDTH + 3u) / 4u;
// A peak starts finite, so that scores of only -inf have weights of 0.
const LOWEST = -0x1.fffffep+127f;
const MINUS_INFINITY_BITS = SIGN_BIT | INFINITY_BITS;
// The weight of a key that is not seen: a zero that can be told from a weight that has vanished.
const HIDDEN_BITS = SIGN_BIT;
// The range of keys that a blind row sees. It changes no union.
const NO_KEYS = vec2(0x7fffffffu, 0u);

var<private> sequence: u32;

// The offset of a row or a key in an array with these strides for the batch, the heads and the tokens.
fn row_offset(row: u32, strides: vec3u) -> u32 {
    return dot(vec3(sequence / p.kv_heads, sequence % p.kv_heads * GROUP + row % GROUP, row / GROUP), strides);
}

fn key_offset(key: u32, strides: vec3u) -> u32 {
    return dot(vec3(sequence / p.kv_heads, sequence % p.kv_heads, key), strides);
}

fn lse_offset(row: u32) -> u32 {
    return row_offset(row, vec3(p.kv_heads * p.rows, p.rows / GROUP, 1u));
}

// The keys that a row sees.
fn visible(row: u32) -> vec2u {
    let query = row / GROUP;
    let queries = p.rows / GROUP;
    var range = vec2(0u, p.keys);
#if BOUNDS
    let at = sequence / p.kv_heads * p.bounds_batch + query;
    let bounds = vec2(bounds_get(at), bounds_get(at + queries));
    let valid = bounds.x >= 0 && bounds.y <= i32(p.keys);
    if bounds.x < bounds.y && !valid {
        status_set(0u, 1u);
    }
    range = select(NO_KEYS, vec2u(bounds), valid && bounds.x < bounds.y);
#end
#if CAUSAL
    let after = max(query + p.keys + 1u, queries) - queries;
    range = vec2(max(range.x, after - min(after, p.window)), min(range.y, after));
#end
    return select(NO_KEYS, range, range.x < range.y);
}

fn union_of(a: vec2u, b: vec2u) -> vec2u {
    return vec2(min(a.x, b.x), max(a.y, b.y));
}

// A start and an end, filled up to 16 bytes for the reason in `matrices.wgsl`.
var<workgroup> workgroup_range: array<atomic<u32>, 4>;

// The least range that holds every thread's. The whole workgroup calls it together.
fn workgroup_union(range: vec2u) -> vec2u {
    if tid == 0u {
        atomicStore(&workgroup_range[0], NO_KEYS.x);
        atomicStore(&workgroup_range[1], NO_KEYS.y);
    }
    workgroupBarrier();
    if range.x < range.y {
        atomicMin(&workgroup_range[0], range.x);
        atomicMax(&workgroup_range[1], range.y);
    }
    return vec2(workgroupUniformLoad(&workgroup_range[0]), workgroupUniformLoad(&workgroup_range[1]));
}

// A row's score for a key, from their dot product. It is -inf for a key that is not seen, whatever that holds.
fn score_of(product: f32, range: vec2u, row: u32, key: u32) -> f32 {
    var score = product * p.scale;
    var seen = (key >= range.x) & (key < range.y);
#if BIAS
    let bias = bias_get(row_offset(row, vec3(p.bias_batch, p.bias_head, p.bias_query)) + min(key, p.keys - 1u) * p.bias_key);
#if MASK
    seen &= bias != 0u;
#else
    score += bias;
#end
#end
    return from_bits(select(MINUS_INFINITY_BITS, bitcast<u32>(score), seen));
}

// `weight`, or the mark of a hidden key.
fn unless_hidden(weight: f32, score: f32) -> f32 {
    return from_bits(select(bitcast<u32>(weight), HIDDEN_BITS, bitcast<u32>(score) == MINUS_INFINITY_BITS));
}

fn weight_of(score: f32, peak: f32) -> f32 {
    return unless_hidden(exp(pinned(score - peak)), score);
}

// Adds a weighted quad. Nothing of a hidden one gets in, not even a NaN.
fn add_seen(sums: vec4f, weight: f32, quad: vec4f) -> vec4f {
    return select(fma(vec4(weight), quad, sums), sums, bitcast<u32>(weight) == HIDDEN_BITS);
}

// Reports it if the driver has begun to cut this thread's loops short. How long they are depends on the bounds.
fn check_loops() {
#if CUTS_LOOPS
    var steps = 0u;
    while steps < 2u + p.zero {
        steps += 1u + p.zero * steps;
    }
    if steps != 2u {
        status_set(0u, CUT_SHORT);
    }
#end
}
