// NAME(sums, weights, other): adds a tile of array X to this thread's sums, with the weights that its team holds.
// The whole workgroup calls it together.

fn ${NAME}(sums: ptr<function, array<array<vec4f, ROWS>, BLOCKS>>, weights: array<vec4f, ROWS>, other: vec2u) {
    workgroupBarrier();
    #for r in ROWS
    cells[own_place(r) * WEIGHT_PITCH + tid % TEAM] = weights[r];
    #end
    #for block in BLOCKS
    for (var first = 0u; first < min(TILE, other.y - other.x); first += HALF) {
        var held: array<vec4f, STAGED>;
        #for i in STAGED
        held[i] = ${X}_quad(min(other.x + first + own_place(i), other.y - 1u), block * TEAM + tid % TEAM);
        #end
        workgroupBarrier();
        #for i in STAGED
        cells[TABLE + i * THREADS + tid] = held[i];
        #end
        workgroupBarrier();
        let terms = seen_sums(first);
        #for r in ROWS
        (*sums)[block][r] += terms[r];
        #end
    }
    #end
}
