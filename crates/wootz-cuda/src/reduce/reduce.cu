// Settings: IN and OUT, the types read and written; OP; THREADS; WIDTH elements in a load; DEPTH loads in
// flight along the reduced axes; KEPT and FOLDED, the numbers of axes in those walks.
#include "block.cuh"

typedef Acc<IN> Total;

// Axes, innermost first.
struct Walk {
    WideDivisor extent[3];
    u64 stride[3];
};

template <int Axes> DEVICE u64 offset_in(const Walk& walk, u64 index) {
    u64 offset = 0;
#pragma unroll
    for (int axis = 0; axis < Axes; axis++) {
        const u64 rest = axis == Axes - 1 ? 0 : index / walk.extent[axis];
        offset += (index - rest * walk.extent[axis].value) * walk.stride[axis];
        index = rest;
    }
    return offset;
}

// Each result folds `steps` loads, `run` of them for each position of `folded`. They are dealt out among
// `parts` partial results, and the output is kept × parts × inner.
struct Shape {
    Walk kept, folded;
    WideDivisor kept_count, run, parts;
    u64 steps, len, inner;
    u64 init, has_init;
};

// Where a step lies: the offset of its run, and its place in that run.
struct Step {
    u64 offset, place;
};

DEVICE Step locate(const Shape& shape, u64 step) {
    const u64 run = FOLDED ? step / shape.run : 0;
    return {offset_in<FOLDED>(shape.folded, run), step - run * shape.run.value};
}

DEVICE OUT finish(const Shape& shape, Total total) {
    return narrow<OUT>(shape.has_init ? OP()(widen(from_bits<OUT>(shape.init)), total) : total);
}

#ifdef ENTRY_reduce_rows
// Settings: GROUP threads share a result; ROWS results for each group, above 1 only with one part;
// RAGGED, whether a run may start or end inside a vector.

DEVICE Total fold_vector(const Vec<IN, WIDTH>& vector, u32 inside) {
    Total total = OP::identity<Total>();
    if (inside == ALL_ELEMENTS<WIDTH>) {
        total = widen(vector[0]);
#pragma unroll
        for (int i = 1; i < WIDTH; i++) total = OP()(total, widen(vector[i]));
    } else if (RAGGED && inside != 0) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (inside >> i & 1) total = OP()(total, widen(vector[i]));
    }
    return total;
}

extern "C" __global__ void __launch_bounds__(THREADS)
reduce_rows(OUT* __restrict__ out, const IN* __restrict__ in, Shape shape) {
    constexpr int GROUPS = THREADS / GROUP;
    // Neighbouring groups take neighbouring rows, which keeps short runs coalesced.
    const u64 unit = (u64)blockIdx.x * (GROUPS * ROWS) + threadIdx.x / GROUP;
    const u64 parts = ROWS > 1 ? 1 : shape.parts.value, part = ROWS > 1 ? 0 : unit / shape.kept_count;
    const u64 first_row = unit - part * shape.kept_count.value;

    const IN* rows[ROWS];
    Total totals[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        rows[r] = in + offset_in<KEPT>(shape.kept, min(first_row + r * GROUPS, shape.kept_count.value - 1));
        totals[r] = OP::identity<Total>();
    }

    const u64 steps = part < parts ? shape.steps : 0;
#pragma unroll 1
    for (u64 next = part * (GROUP * DEPTH) + threadIdx.x % GROUP; next < steps; next += parts * (GROUP * DEPTH)) {
        Vec<IN, WIDTH> vectors[ROWS][DEPTH];
        u32 inside[ROWS][DEPTH];
#pragma unroll
        for (int d = 0; d < DEPTH; d++) {
            const Step step = locate(shape, next + d * GROUP);
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const IN* run = rows[r] + step.offset;
                const i64 first = step.place * WIDTH - (RAGGED ? misalignment<WIDTH>(run) : 0);
                inside[r][d] = RAGGED ? elements_inside<WIDTH>(first, (i64)shape.len) : ALL_ELEMENTS<WIDTH>;
                if (next + d * GROUP >= steps) inside[r][d] = 0;
                if (inside[r][d] != 0) vectors[r][d] = load<WIDTH>(run + first);
            }
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            Total batch = fold_vector(vectors[r][0], inside[r][0]);
#pragma unroll
            for (int d = 1; d < DEPTH; d++) batch = OP()(batch, fold_vector(vectors[r][d], inside[r][d]));
            totals[r] = OP()(totals[r], batch);
        }
    }

#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const Total total = block_reduce<GROUP>(totals[r], OP());
        const u64 row = first_row + r * GROUPS;
        if (threadIdx.x % GROUP == 0 && part < parts && row < shape.kept_count.value)
            out[row * parts + part] = finish(shape, total);
    }
}
#endif

#ifdef ENTRY_reduce_columns
// Settings: ALIGNED and ALIGNED_OUT, whether every vector of the input and of the output is.

// A team of `across` × `down` threads folds one part of a strip of columns; a block holds `teams` of them.
struct Teams {
    WideDivisor strips;
    Divisor across, down;
    u32 teams, padding;
};

// Folds each column of a team into its top thread.
DEVICE void fold_team(Total (&totals)[WIDTH], const Teams& teams, u32 y) {
    __shared__ Total shared[WIDTH][THREADS];
    for (u32 left = teams.down.value; left > 1;) {
        const u32 half = (left + 1) / 2;
        if (y >= half && y < left) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++) shared[i][threadIdx.x] = totals[i];
        }
        __syncthreads();
        if (y + half < left) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                totals[i] = OP()(totals[i], shared[i][threadIdx.x + half * teams.across.value]);
        }
        left = half;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
reduce_columns(OUT* __restrict__ out, const IN* __restrict__ in, Shape shape, Teams teams) {
    const u32 x = threadIdx.x % teams.across, y = threadIdx.x / teams.across % teams.down;
    const u64 team = (u64)blockIdx.x * teams.teams + threadIdx.x / teams.across / teams.down;
    const u64 out_row = team / teams.strips, slab = out_row / shape.parts, part = out_row % shape.parts;
    const u64 own_column = (team % teams.strips * teams.across.value + x) * WIDTH;
    const bool live = slab < shape.kept_count.value && own_column < shape.inner;
    // A row's last vector moves back to end with the row, and so repeats some of its neighbour's columns.
    const u64 column = ALIGNED ? own_column : min(own_column, shape.inner - WIDTH);
    in += offset_in<KEPT>(shape.kept, slab) + column;

    Total totals[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) totals[i] = OP::identity<Total>();

    const u32 down = teams.down.value;
    const u64 steps = live ? shape.steps : 0;
#pragma unroll 1
    for (u64 next = part * (down * DEPTH) + y; next < steps; next += shape.parts.value * (down * DEPTH)) {
        Vec<IN, WIDTH> vectors[DEPTH];
#pragma unroll
        for (int d = 0; d < DEPTH; d++) {
            // Repeating the first step past the end keeps the loads free of branches.
            const Step step = locate(shape, next + d * down < steps ? next + d * down : next);
            vectors[d] = load_from<WIDTH, ALIGNED>(in + step.offset + step.place * shape.inner);
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            Total batch = widen(vectors[0][i]);
#pragma unroll
            for (int d = 1; d < DEPTH; d++)
                if (next + d * down < steps) batch = OP()(batch, widen(vectors[d][i]));
            totals[i] = OP()(totals[i], batch);
        }
    }

    fold_team(totals, teams, y);
    if (!live || y != 0) return;
    Vec<OUT, WIDTH> results;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) results[i] = finish(shape, totals[i]);
    out += out_row * shape.inner + column;
    if (ALIGNED_OUT) {
        store(out, results);
    } else {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (column + i >= own_column) out[i] = results[i];
    }
}
#endif
