// Copies one tile of axes 0 and 1, reading along axis 1 and writing along axis 0.

// The spare column keeps a column's elements in different banks.
var<workgroup> tile: array<array<Value, TILE + 1u>, TILE>;

fn run(group: u32) {
    let tiles = (vec2(p.extent0, p.extent1) + TILE - 1u) / TILE;
    let corner = vec2(group % tiles.x, group / tiles.x % tiles.y) * TILE;
    let base = offsets(group / tiles.x / tiles.y, 2u);
    let along = tid % TILE;
    for (var row = 0u; row < TILE; row += THREADS / TILE) {
        let across = row + tid / TILE;
        let at = min(corner + vec2(across, along), vec2(p.extent0, p.extent1) - 1u);
        tile[across][along] = x_get(base.y + at.x * p.src0 + at.y * p.src1);
    }
    workgroupBarrier();
    for (var row = 0u; row < TILE; row += THREADS / TILE) {
        let across = row + tid / TILE;
        let at = corner + vec2(along, across);
        if at.x < p.extent0 && at.y < p.extent1 {
            y_set(base.x + at.x * p.dst0 + at.y * p.dst1, tile[along][across]);
        }
    }
}
