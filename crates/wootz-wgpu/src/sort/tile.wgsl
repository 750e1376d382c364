// What the two kernels of a radix pass share. A workgroup has one thread for each value of a digit.

const TILE = ITEMS * THREADS;

struct Tile {
    line: u32,
    // The index in the line of its first element, and how many it has.
    first: u32,
    count: u32,
    // Where this thread's digit is counted. Counts go by line, tile and digit, and are scanned down a line's tiles.
    counter: u32,
}

fn tile_of(group: u32) -> Tile {
    let line = group / p.tiles;
    let number = group % p.tiles;
    return Tile(line, number * TILE, min(TILE, p.len - number * TILE), group * THREADS + tid);
}

// Element `i` of the tile; beyond its end, the last one.
fn element(tile: Tile, i: u32) -> Bits {
    return x_get(line_start(tile.line, p.x_inner) + (tile.first + min(i, tile.count - 1u)) * p.x_inner);
}

fn digit_of(bits: Bits) -> u32 {
    let key = key_of(bits);
#if WIDE
    return (select(key.x, key.y, p.shift >= 32u) >> (p.shift % 32u)) & 255u;
#else
    return (key >> p.shift) & 255u;
#end
}
