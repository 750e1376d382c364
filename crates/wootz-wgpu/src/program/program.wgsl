// What every generated program uses, apart from the functions of floats.

// An offset for each operand, and then for each ramp.
alias Offsets = array<u32, WALKS>;

// A chunk of W neighbouring elements along the innermost axis. One that does not count is still in the arrays, so that
// loads need no branch, but it is neither stored nor checked.
struct Position {
    // Where its line starts, and where it starts in the line.
    line: Offsets,
    column: u32,
    counts: bool,
}

// With a TAIL, the last chunk of a line sticks out of it.
fn element_counts(position: Position, w: u32) -> bool {
    return position.counts && (!TAIL || position.column + w < p.columns);
}

fn element_offset(position: Position, line: u32, stride: u32, w: u32) -> u32 {
    return line + select(position.column + w, min(position.column + w, p.columns - 1u), TAIL) * stride;
}

#include integer.wgsl T=i32 U=u32 SIGNED=true MIN=-0x80000000 LIMIT=0x1p31f
#include integer.wgsl T=u32 U=u32 SIGNED=false MIN=0 LIMIT=0x1p32f

#if LONG
#include integer.wgsl T=i64 U=u64 SIGNED=true MIN=-0x7fffffffffffffff-1 LIMIT=0x1p63f
#include integer.wgsl T=u64 U=u64 SIGNED=false MIN=0 LIMIT=0x1p64f

fn join(words: vec2u) -> u64 {
    return u64(words.x) | (u64(words.y) << 32u);
}

fn split(value: u64) -> vec2u {
    return vec2(u32(value), u32(value >> 32u));
}

// Threefry-2x32 with 20 rounds, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
fn threefry(key: vec2u, counter: vec2u) -> vec2u {
    const rotations = array(13u, 15u, 26u, 6u, 17u, 29u, 16u, 24u);
    let schedule = array(key.x, key.y, key.x ^ key.y ^ 0x1bd11bdau);
    var state = counter + key;
    #for injection in 5
    #for round_number in 4
    const by = rotations[(4u * injection + round_number) % 8u];
    state.x += state.y;
    state.y = ((state.y << by) | (state.y >> (32u - by))) ^ state.x;
    #end
    state += vec2(schedule[(injection + 1u) % 3u], schedule[(injection + 2u) % 3u] + injection + 1u);
    #end
    return state;
}
#end
