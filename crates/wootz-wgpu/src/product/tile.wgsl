// Which tile of ROWS × COLUMNS results, and which part of the depth, a workgroup takes.

struct Tile {
    batch: u32,
    top: u32,
    left: u32,
    part: u32,
    begin: u32,
    end: u32,
}

// Tiles are taken in bands of this many rows, so that those running together share slices in the cache.
const BAND = 8u;

fn tile_of(group: u32) -> Tile {
    let tiles_down = (p.m + ROWS - 1u) / ROWS;
    let tiles_across = (p.n + COLUMNS - 1u) / COLUMNS;
    let tile = group % (tiles_down * tiles_across);
    let batch = group / (tiles_down * tiles_across) % p.batch;
    let part = group / (tiles_down * tiles_across) / p.batch;
    let band_top = tile / (BAND * tiles_across) * BAND;
    let band_height = min(BAND, tiles_down - band_top);
    let in_band = tile - band_top * tiles_across;
    let top = (band_top + in_band % band_height) * ROWS;
    return Tile(batch, top, in_band / band_height * COLUMNS, part, part * p.span, min((part + 1u) * p.span, p.k));
}
