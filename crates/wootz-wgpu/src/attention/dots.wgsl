// NAME(own, other): the dot products of this thread's tokens of the arrays OWN and OTHER. A tile is given as its first
// token and an end, beyond which it repeats the last. The whole workgroup calls it together.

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
