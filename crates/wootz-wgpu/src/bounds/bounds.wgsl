// A team finds the bounds of one tile's ids, or with SURVEYS just the tile's last and first edge.
// An edge is the index of an id that differs from the one before it.

#if SURVEYS
#include team_fold.wgsl NAME=last_edge TYPE=u32 OP=max
#include team_fold.wgsl NAME=first_edge TYPE=u32 OP=min
#else
#include team_scan.wgsl NAME=edge_before TYPE=u32 OP=max BACKWARD=false
#include team_scan.wgsl NAME=edge_after TYPE=u32 OP=min BACKWARD=true
#end

// Words that are equal for equal ids, and zero for padding.
fn words_of(id: Id) -> vec2u {
#if WIDE_IDS
    return id;
#else
    let bits = bitcast<u32>(id);
    return vec2(0u, select(bits, 0u, FLOAT_IDS && bits == 0x80000000u));
#end
}

fn is_valid(words: vec2u) -> bool {
#if FLOAT_IDS
    // From 1 up, an id is whole if no bit is left once its sign, exponent and whole part are shifted out.
    let exponent = words.y >> 23u;
    let whole = exponent >= 150u || (exponent >= 127u && words.y << (exponent - 118u) == 0u);
    return words.y == 0u || (words.y < INFINITY_BITS && whole);
#else
    return words.y < 0x80000000u;
#end
}

fn bound(index: i32) -> Bound {
#if WIDE_BOUNDS
    return bitcast<vec2u>(vec2(index, index >> 31u));
#else
    return Bound(index);
#end
}

#if !SURVEYS
#if !CHUNKED
#include team_stripe.wgsl NAME=stripe TYPE=i32 W=ITEMS
#end

// Stores a thread's bounds, from `first` on, in the `len` elements at `line`. The whole workgroup calls it together.
fn store(line: u32, first: u32, len: u32, bounds: array<i32, ITEMS>) {
#if CHUNKED
    var chunk: array<Bound, ITEMS>;
    #for i in ITEMS
    chunk[i] = bound(bounds[i]);
    #end
    if first < len {
        y_store(line + first, chunk);
    }
#else
    let striped = stripe(bounds);
    #for i in ITEMS
    let shift = i * TEAM - tid % TEAM * (ITEMS - 1u);
    if first + shift < len {
        y_set(line + first + shift, bound(striped[i]));
    }
    #end
#end
}
#end

fn run(group: u32) {
    // Going backwards starts with what the survey has just left in the cache.
    let unclamped = select(p.groups - 1u - group, group, SURVEYS) * (THREADS / TEAM) + tid / TEAM;
    let job = min(unclamped, p.jobs - 1u);
    let row = job / p.tiles * p.len;
    let first = (job % p.tiles * TEAM + tid % TEAM) * ITEMS;

    // The id before this thread's, then its own.
    var words: array<vec2u, ITEMS + 1u>;
    words[0] = words_of(ids_get(row + clamp(first, 1u, p.len) - 1u));
#if CHUNKED
    let chunk = chunks_load(row + min(first, p.len - ITEMS));
#end
    #for i in ITEMS
    #if CHUNKED
    words[i + 1u] = words_of(chunk[i]);
    #else
    words[i + 1u] = words_of(ids_get(row + min(first + i, p.len - 1u)));
    #end
    #end

    var is_edge: array<bool, ITEMS>;
    var start = 0u;
    var end = p.len;
    #for i in ITEMS
    is_edge[i] = first + i < p.len && any(words[i] != words[i + 1u]);
    start = select(start, first + i, is_edge[i]);
    end = select(end, min(end, first + i), is_edge[i]);
    #end

#if SURVEYS
    start = last_edge(start);
    end = first_edge(end);
    if tid % TEAM == 0u && unclamped < p.jobs {
        starts_set(job, start);
        ends_set(job, end);
    }
#else
    start = edge_before(start, 0u).before;
    end = edge_after(end, p.len).before;
#if TILED
    start = max(start, starts_get(job));
    end = min(end, ends_get(job));
#end

    var start_bounds: array<i32, ITEMS>;
    var end_bounds: array<i32, ITEMS>;
    var valid = true;
    #for i in ITEMS
    const back = ITEMS - 1u - i;
    valid &= is_valid(words[i + 1u]);
    start = select(start, first + i, is_edge[i]);
    start_bounds[i] = i32(select(p.len, start, any(words[i + 1u] != vec2(0u))));
    end_bounds[back] = select(-1, i32(end), any(words[back + 1u] != vec2(0u)));
    end = select(end, first + back, is_edge[back]);
    #end
    if !valid {
        status_set(0u, 1u);
    }

    let len = select(0u, p.len, unclamped < p.jobs);
    store(2u * row, first, len, start_bounds);
    store(2u * row + p.len, first, len, end_bounds);
#end
}
