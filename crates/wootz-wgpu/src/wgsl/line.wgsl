// A line of `p.len` packed elements, seen as chunks of W elements.
//
// If RAGGED, its last chunk may stick out of it, and if SKEWED its first too, so that a line of any length at any
// address is still moved with wide accesses. All views are then aligned alike, as VIEW is. Positions before the line
// wrap around, so one unsigned comparison tells whether a position is inside.

struct Line {
    begin: u32,
    // How far the first chunk starts before the line.
    skew: u32,
    chunks: u32,
}

fn line_at(begin: u32) -> Line {
    let skew = select(0u, (p.${VIEW}_at + begin) % W, SKEWED);
    return Line(begin, skew, (skew + p.len + W - 1u) / W);
}

// Where to load a chunk from. One beyond the line gives the last chunk, so that loads need no branch.
fn chunk_index(line: Line, chunk: u32) -> u32 {
    return line.begin + min(chunk, line.chunks - 1u) * W - line.skew;
}

// Whether element `w` of a chunk belongs to the line.
fn in_line(line: Line, chunk: u32, w: u32) -> bool {
#if RAGGED
    return chunk * W + w - line.skew < p.len;
#else
    return chunk < line.chunks;
#end
}

#if ${STORES}
// Stores those elements of a chunk of `y` that belong to the line.
fn store_in_line(line: Line, chunk: u32, values: array<Value, W>) {
    let at = line.begin + chunk * W - line.skew;
    if in_line(line, chunk, 0u) && in_line(line, chunk, W - 1u) {
        y_store(at, values);
    } else if RAGGED && chunk < line.chunks {
        #for w in W
        if in_line(line, chunk, w) {
            y_set(at + w, values[w]);
        }
        #end
    }
}
#end
