// ABREAST threads share one part of a row, through the generated `compute`. A step is one chunk.
//
// They are a team of neighbours, unless it is the rows that are neighbours in memory. Then they are a column of threads,
// in a workgroup that is ACROSS rows wide.

const ACROSS = THREADS / ABREAST;

struct Share {
    row: u32,
    // The spare threads of the last workgroup repeat its last row.
    counts: bool,
    part: u32,
    // This thread's number among those that share it.
    lane: u32,
}

fn run(group: u32) {
    let side_by_side = (p.rows + ACROSS - 1u) / ACROSS;
    let row = group % side_by_side * ACROSS + select(tid / ABREAST, tid % ACROSS, COLUMNS);
    let lane = select(tid % ABREAST, tid / ACROSS, COLUMNS);
    compute(Share(min(row, p.rows - 1u), row < p.rows, group / side_by_side, lane));
}

fn first_step(share: Share) -> u32 {
    return share.part * p.span + share.lane;
}

fn end_step(share: Share) -> u32 {
    return min((share.part + 1u) * p.span, p.steps);
}

// The chunks that a thread takes in one round, in the row that starts at `row`.
fn positions_from(share: Share, row: Offsets, first: u32) -> array<Position, ITEMS> {
    let per_line = (p.columns + W - 1u) / W;
    var positions: array<Position, ITEMS>;
    #for item in ITEMS
    let unclamped = first + item * ABREAST;
    let number = min(unclamped, end_step(share) - 1u);
    let line = select(0u, number / per_line, LINES);
    positions[item] = Position(locate_line(row, line), (number - line * per_line) * W, share.counts && unclamped == number);
    #end
    return positions;
}

// Where the partial result of a fold is kept. The total comes after the last part's.
fn cell_of(share: Share, fold: u32, part: u32) -> u32 {
    return (fold * p.rows + share.row) * (p.parts + 1u) + part;
}
