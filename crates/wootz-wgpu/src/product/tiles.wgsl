// A workgroup computes a tile of ROWS × COLUMNS results over one part of the depth. While it multiplies one pair of
// slices, the next is on its way from memory. There is room for two pairs, so each step takes one barrier.

#include stage.wgsl X=a SIDE=ROWS STAGED=A_STAGED DEEP=A_DEEP
#include stage.wgsl X=b SIDE=COLUMNS STAGED=B_STAGED DEEP=B_DEEP

const DOWN = a_QUADS / ROW_QUADS;
const ACROSS = b_QUADS / COLUMN_QUADS;
// Tiles are taken in bands of this many rows, so that those running together share slices in the cache.
const BAND = 8u;

fn run(group: u32) {
    let tiles_down = (p.m + ROWS - 1u) / ROWS;
    let tiles_across = (p.n + COLUMNS - 1u) / COLUMNS;
    let tile = group % (tiles_down * tiles_across);
    let batch = group / (tiles_down * tiles_across) % p.batch;
    let part = group / (tiles_down * tiles_across) / p.batch;
    let band_top = tile / (BAND * tiles_across) * BAND;
    let band_height = min(BAND, tiles_down - band_top);
    let in_band = tile - band_top * tiles_across;
    let top = (band_top + in_band % band_height) * ROWS;
    let left = in_band / band_height * COLUMNS;
    let begin = part * p.span;
    let end = min(begin + p.span, p.k);

    // Each four threads cover 2 × 2 cells, so every cell that they read from a slice serves two of them.
    let x = (tid & 1u) | (tid / 4u % (ACROSS / 2u) * 2u);
    let y = (tid / 2u & 1u) | (tid / (2u * ACROSS) * 2u);

    a_begin(batch, top, p.m);
    b_begin(batch, left, p.n);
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
        let at = row_offset(part, batch, row);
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
