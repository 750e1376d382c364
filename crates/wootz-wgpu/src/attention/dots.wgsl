// NAME(own, other): the dot products of this thread's tokens of the arrays OWN and OTHER. A tile is given as its first
// token and an end, beyond which it repeats the last. The whole workgroup calls it together.

#if MATRICES
fn ${NAME}(own: vec2u, other: vec2u) -> array<vec4f, ROWS> {
    #include no_sums.wgsl
    #for block in BLOCKS
    let quad = block * TEAM + tid % TEAM;
    var held: array<array<vec2u, 2>, ROWS>;
    #for r in ROWS
    held[r][0] = ${OWN}_halves(min(own.x + own_place(r), own.y - 1u), quad);
    held[r][1] = ${OTHER}_halves(min(other.x + own_place(r), other.y - 1u), quad);
    #end
    workgroupBarrier();
    #for r in ROWS
    left_put_quad(own_place(r), tid % TEAM, held[r][0]);
    right_put_quad(own_place(r), tid % TEAM, held[r][1]);
    #end
    workgroupBarrier();
    #include multiply.wgsl A=left B=right A_ALONG_K=1 B_ALONG_K=1 STEPS=HEAD_STEPS
    #end
    #include collect.wgsl
    return quads;
}
#else
fn ${NAME}(own: vec2u, other: vec2u) -> array<vec4f, ROWS> {
    var dots: array<vec4f, ROWS>;
    for (var first = 0u; first < QUADS; first += SLICE) {
        var held: array<array<vec4f, 2>, STAGED>;
        #for i in STAGED
        let token = (i * THREADS + tid) / SLICE;
        held[i][0] = ${OWN}_quad(min(own.x + token, own.y - 1u), first + tid % SLICE);
        held[i][1] = ${OTHER}_quad(min(other.x + token, other.y - 1u), first + tid % SLICE);
        #end
        workgroupBarrier();
        #for i in STAGED
        let token = (i * THREADS + tid) / SLICE;
        cells[token * SLICE_PITCH + tid % SLICE] = held[i][0];
        cells[(TILE + token % 4u * TEAM + token / 4u) * SLICE_PITCH + tid % SLICE] = held[i][1];
        #end
        workgroupBarrier();
        let depth = select(min(SLICE, QUADS - first), SLICE, QUADS % SLICE == 0u);
        for (var quad = 0u; quad < depth; quad++) {
            var b: array<vec4f, 4>;
            #for c in 4
            b[c] = cells[(TILE + c * TEAM + tid % TEAM) * SLICE_PITCH + quad];
            #end
            #for r in ROWS
            let a = cells[own_place(r) * SLICE_PITCH + quad];
            #for d in 4
            dots[r] = fma(vec4(a[d]), vec4(b[0][d], b[1][d], b[2][d], b[3][d]), dots[r]);
            #end
            #end
        }
    }
    return dots;
}
#end
