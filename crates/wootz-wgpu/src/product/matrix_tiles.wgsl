// A workgroup computes a tile with cooperative matrices. While it multiplies one pair of slices, the next is on its way
// from memory.

#include stage_chunks.wgsl X=a WIDE=ROWS STAGED=A_STAGED ALONG_K=A_CHUNKS_ALONG_K DEEP=A_DEEP
#include stage_chunks.wgsl X=b WIDE=COLUMNS STAGED=B_STAGED ALONG_K=B_CHUNKS_ALONG_K DEEP=B_DEEP

// The subgroup stores the sums that it has spilled, which start at this row and column of the results.
fn put_spilled(tile: Tile, top: u32, left: u32) {
    let across = min(SPILLED_COLUMNS / RUN, lanes());
    for (var first = 0u; first < SPILLED_COLUMNS / RUN; first += across) {
        let x = first + tid % across;
        let column = left + x * RUN;
        let offset = column_offset(min(column, p.n - 1u));
        for (var done = 0u; done < SIDE; done += lanes() / across) {
            let y = done + tid % lanes() / across;
            let at = row_offset(tile.part, tile.batch, min(top + y, p.m - 1u)) + offset;
            let counts = (y < SIDE) & (top + y < p.m) & (column < p.n);
            #if RUNS
            let sums = unscaled(spilled_quad(subgroup(), y % SIDE, x));
            if counts {
                put_run(at, sums);
            }
            #else
            put(at, unscaled(vec4(spilled[spilled_place(subgroup(), y % SIDE, x)])).x, counts);
            #end
        }
    }
}

#if !SCALED
fn unscaled(sums: vec4f) -> vec4f {
    return sums;
}
#end

fn run(group: u32) {
    let tile = tile_of(group);
#if SCALED
    if !fits_f16(tile) {
        return;
    }
#end
    a_begin(tile.batch, tile.top, p.m);
    b_begin(tile.batch, tile.left, p.n);
    a_request(tile.begin, tile.end);
    b_request(tile.begin, tile.end);
    let zero = zero_matrix();
    #include no_sums.wgsl
    for (var first = tile.begin; first < tile.end; first += DEPTH) {
        a_publish(first, tile.end);
        b_publish(first, tile.end);
        workgroupBarrier();
        a_request(first + DEPTH, tile.end);
        b_request(first + DEPTH, tile.end);
        #include multiply.wgsl A=a B=b A_ALONG_K=A_CHUNKS_ALONG_K B_ALONG_K=B_CHUNKS_ALONG_K STEPS=STEPS
        workgroupBarrier();
    }

    #for across in FRAGMENTS_ACROSS
    #for down in FRAGMENTS_DOWN
    #include spill.wgsl DOWN=down FIRST=across BARRIER=subgroupBarrier
    if multiplies() {
        put_spilled(tile, tile.top + fragment_top(down), tile.left + fragment_left(across));
    }
    #end
    #end
}
