// A thread computes ITEMS chunks of an expression, through the generated `compute`.

#include integer.wgsl T=i32 U=u32 SIGNED=true MIN=-0x80000000 LIMIT=0x1p31f
#include integer.wgsl T=u32 U=u32 SIGNED=false MIN=0 LIMIT=0x1p32f

fn unfolded(bits: u32) -> u32 {
    return bits;
}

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
    #for turn in 4
    const by = rotations[(4u * injection + turn) % 8u];
    state.x += state.y;
    state.y = ((state.y << by) | (state.y >> (32u - by))) ^ state.x;
    #end
    state += vec2(schedule[(injection + 1u) % 3u], schedule[(injection + 2u) % 3u] + injection + 1u);
    #end
    return state;
}
#end

struct Chunk {
    // Where it starts in the output, and in its row.
    at: u32,
    column: u32,
    values: array<Value, W>,
}

fn run(group: u32) {
    let first = group * THREADS * ITEMS + tid;
    if first >= p.chunks {
        return;
    }
    let per_row = (p.len + W - 1u) / W;
    var chunks: array<Chunk, ITEMS>;
    #for item in ITEMS
    // A spare item repeats this thread's first, as another's elements may be changing.
    let number = select(first, first + item * THREADS, first + item * THREADS < p.chunks);
    let row = select(0u, number / per_row, ROWS);
    chunks[item] = compute(row, (number - row * per_row) * W);
    #end
    #for item in ITEMS
    let chunk = chunks[item];
    if first + item * THREADS < p.chunks {
        if chunk.column + W <= p.len {
            y_store(chunk.at, chunk.values);
        } else {
            #for w in W
            if chunk.column + w < p.len {
                y_set(chunk.at + w, chunk.values[w]);
            }
            #end
        }
    }
    #end
}
