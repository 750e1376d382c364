// A thread computes ITEMS chunks of an expression, through the generated `compute`.

fn run(group: u32) {
    let per_line = (p.columns + W - 1u) / W;
    var positions: array<Position, ITEMS>;
    #for item in ITEMS
    let unclamped = (group * ITEMS + item) * THREADS + tid;
    let number = min(unclamped, p.chunks - 1u);
    let line = select(0u, number / per_line, LINES);
    positions[item] = Position(locate_line(Offsets(), line), (number - line * per_line) * W, unclamped < p.chunks);
    #end
    compute(positions);
}
