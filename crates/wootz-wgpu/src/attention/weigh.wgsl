// NAME(sums, weights, other): adds a tile of array X to this thread's sums, with the weights that its team holds.
// They are at most 1 if BOUNDED. The whole workgroup calls it together.

#if MATRICES
fn ${NAME}(totals: ptr<function, array<array<vec4f, ROWS>, BLOCKS>>, weights: array<vec4f, ROWS>, other: vec2u) {
    var shifts: array<i32, ROWS>;
    #for block in BLOCKS
    var held: array<vec2u, ROWS>;
    #for r in ROWS
    held[r] = ${X}_halves(min(other.x + own_place(r), other.y - 1u), block * TEAM + tid % TEAM);
    #end
    workgroupBarrier();
    #for r in ROWS
    if block == 0u {
        shifts[r] = headroom(weights[r], ${BOUNDED});
        let raised = weights[r] * power_of_two(shifts[r]);
        left_put_quad(own_place(r), tid % TEAM, vec2(f16_pair(raised.x, raised.y), f16_pair(raised.z, raised.w)));
    }
    right_put_quad(own_place(r), tid % TEAM, held[r]);
    #end
    workgroupBarrier();
    #include no_sums.wgsl
    #include multiply.wgsl A=left B=right A_ALONG_K=1 B_ALONG_K=0 STEPS=TILE_STEPS
    #include collect.wgsl
    #for r in ROWS
    (*totals)[block][r] += seen_sums(quads[r], own_place(r)) * power_of_two(-shifts[r]);
    #end
    #end
}
#else
fn ${NAME}(sums: ptr<function, array<array<vec4f, ROWS>, BLOCKS>>, weights: array<vec4f, ROWS>, other: vec2u) {
    workgroupBarrier();
    #for r in ROWS
    cells[own_place(r) * WEIGHT_PITCH + tid % TEAM] = weights[r];
    #end
    #for block in BLOCKS
    for (var first = 0u; first < min(TILE, other.y - other.x); first += TABLE_TOKENS) {
        var held: array<vec4f, TABLED>;
        #for i in TABLED
        held[i] = ${X}_quad(min(other.x + first + own_place(i), other.y - 1u), block * TEAM + tid % TEAM);
        #end
        workgroupBarrier();
        #for i in TABLED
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
#end
