// The offsets in `y` and in `x` of position `index` among the axes from number `first` outwards.
fn offsets(index: u32, first: u32) -> vec2u {
    let extents = array(p.extent0, p.extent1, p.extent2, p.extent3, p.extent4, p.extent5, p.extent6, p.extent7);
    let strides = array(
        vec2(p.dst0, p.src0), vec2(p.dst1, p.src1), vec2(p.dst2, p.src2), vec2(p.dst3, p.src3),
        vec2(p.dst4, p.src4), vec2(p.dst5, p.src5), vec2(p.dst6, p.src6), vec2(p.dst7, p.src7),
    );
    var rest = index;
    var sum = vec2(0u);
    #for axis in RANK
    if axis >= first {
        let outer = select(rest / extents[axis], 0u, axis + 1u == RANK);
        sum += (rest - outer * extents[axis]) * strides[axis];
        rest = outer;
    }
    #end
    return sum;
}
