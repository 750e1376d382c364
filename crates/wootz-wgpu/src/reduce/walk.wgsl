// The offset of position `index` among `rank` axes, innermost first.
fn walk(index: u32, rank: u32, extents: vec2u, strides: vec3u) -> u32 {
    if rank <= 1u {
        return index * strides.x;
    }
    let rest = index / extents.x;
    let inner = index % extents.x * strides.x;
    if rank == 2u {
        return inner + rest * strides.y;
    }
    return inner + rest % extents.y * strides.y + rest / extents.y * strides.z;
}

fn kept_offset(index: u32) -> u32 {
    return walk(index, KEPT_RANK, vec2(p.kept_extent0, p.kept_extent1), vec3(p.kept_stride0, p.kept_stride1, p.kept_stride2));
}

// For step number `index`, when each line takes `per_line` steps: its line's offset, and its number in that line.
fn locate(index: u32, per_line: u32) -> vec2u {
#if FOLDED_RANK
    let extents = vec2(p.folded_extent0, p.folded_extent1);
    let strides = vec3(p.folded_stride0, p.folded_stride1, p.folded_stride2);
    return vec2(walk(index / per_line, FOLDED_RANK, extents, strides), index % per_line);
#else
    return vec2(0u, index);
#end
}
