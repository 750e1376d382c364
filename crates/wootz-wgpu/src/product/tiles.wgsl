// A workgroup computes a tile of ROWS × COLUMNS results over one part of the depth. While it multiplies one pair of
// slices, the next is on its way from memory. There is room for two pairs, so each step takes one barrier.

#include stage.wgsl X=a SIDE=ROWS STAGED=A_STAGED DEEP=A_DEEP
#include stage.wgsl X=b SIDE=COLUMNS STAGED=B_STAGED DEEP=B_DEEP

const DOWN = a_QUADS / ROW_QUADS;
const ACROSS = b_QUADS / COLUMN_QUADS;

fn run(group: u32) {
    let tile = tile_of(group);
#if SCALED
    if fits_f16(tile) {
        return;
    }
#end
    let top = tile.top;
    let left = tile.left;
    let begin = tile.begin;
    let end = tile.end;

    // Each four threads cover 2 × 2 cells, so every cell that they read from a slice serves two of them.
    let x = (tid & 1u) | (tid / 4u % (ACROSS / 2u) * 2u);
    let y = (tid / 2u & 1u) | (tid / (2u * ACROSS) * 2u);

    a_begin(tile.batch, top, p.m);
    b_begin(tile.batch, left, p.n);
    a_request(begin, end);
    b_request(begin, end);
    var sums: array<array<array<vec4f, COLUMN_QUADS>, 4>, ROW_QUADS>;
    // The sums of the blocks that have ended.
    var earlier: array<array<array<vec4f, COLUMN_QUADS>, 4>, ROW_QUADS>;
    var side = 0u;
    a_publish(begin, end, 0u);
    b_publish(begin, end, 0u);
    for (var first = begin; first < end; first += DEPTH) {
        #if BLOCKED
        if first % BLOCK == 0u {
            #for i in ROW_QUADS
            #for c in 4
            #for j in COLUMN_QUADS
            earlier[i][c][j] += sums[i][c][j];
            sums[i][c][j] = vec4(0.0);
            #end
            #end
            #end
        }
        #end
        workgroupBarrier();
        a_request(first + DEPTH, end);
        b_request(first + DEPTH, end);
        let a_first = side * DEPTH * a_PITCH + y;
        let b_first = side * DEPTH * b_PITCH + x;
        #for k in DEPTH
        var b: array<vec4f, COLUMN_QUADS>;
        #for j in COLUMN_QUADS
        b[j] = b_slice[b_first + (k * b_PITCH + j * ACROSS)];
        #end
        #for i in ROW_QUADS
        let a = a_slice[a_first + (k * a_PITCH + i * DOWN)];
        #for c in 4
        #for j in COLUMN_QUADS
        sums[i][c][j] = fma(vec4(a[c]), b[j], sums[i][c][j]);
        #end
        #end
        #end
        #end
        side ^= 1u;
        a_publish(first + DEPTH, end, side);
        b_publish(first + DEPTH, end, side);
    }

    var offsets: array<array<vec4u, 4>, COLUMN_QUADS>;
    #for j in COLUMN_QUADS
    #for d in 4
    offsets[j][d] = column_offset(min(left + d * b_QUADS + j * ACROSS + x, p.n - 1u));
    #end
    #end
    #for i in ROW_QUADS
    #for c in 4
    let row = top + c * a_QUADS + i * DOWN + y;
    if row < p.m {
        let at = row_offset(tile.part, tile.batch, row);
        #for d in 4
        #for j in COLUMN_QUADS
        let sum = select(sums[i][c][j][d], earlier[i][c][j][d] + sums[i][c][j][d], BLOCKED);
        put(at + offsets[j][d], sum, left + d * b_QUADS + j * ACROSS + x < p.n);
        #end
        #end
    }
    #end
    #end
}
