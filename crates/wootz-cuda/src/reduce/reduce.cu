// Settings: IN and OUT, the types read and written; OP; THREADS; WIDTH elements in a load; DEPTH loads in
// flight along the reduced axes; KEPT and FOLDED, the numbers of axes in those walks.
// Vectors lie at multiples of WIDTH from the input's start, whether or not that is aligned for them, which is ALIGNED_START.
#include "block.cuh"
#include "fold.cuh"
#include "stage.cuh"

typedef Partial<OP, IN> Total;

DEVICE Total total_of(IN x) { return to_partial<OP>(x); }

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
};

// Where a step lies: the offset of its run, and its place in that run.
struct Located {
    u64 offset, place;
};

DEVICE Located locate(const Shape& shape, u64 step) {
    const u64 run = FOLDED ? step / shape.run : 0;
    return {offset_in<FOLDED>(shape.folded, run), step - run * shape.run.value};
}

template <class Out = OUT> DEVICE Out finish(const Init& init, Total total) {
    if constexpr (!is_same<Out, Scaled>) {
        if (init.present) total = OP()(to_partial<OP>(from_bits<Out>(init.bits)), total);
    }
    return from_partial<Out>(total);
}

#ifdef ENTRY_reduce_rows
// Settings: GROUP threads share a result; ROWS results for each group, above 1 only with one part;
// RAGGED, whether a run may start or end inside a vector.

#if RAGGED
// Replaces the elements that are not `inside` with ones that change nothing.
DEVICE uint4 neutralise(uint4 vector, u32 inside) {
    constexpr int PER_WORD = WIDTH / 4;
    Vec<IN, WIDTH> filler;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) filler[i] = neutral<OP, IN>();
    Vec<u32, 4> words = bit_cast<Vec<u32, 4>>(vector);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        // The first multiplication spreads the bits to the elements' places, and the second fills those.
        const u32 bits = inside >> i * PER_WORD & ALL_ELEMENTS<PER_WORD>;
        const u32 keep = PER_WORD == 4 ? (bits * 0x204081 & 0x1010101) * 0xff
                         : PER_WORD == 2 ? (bits * 0x8001 & 0x10001) * 0xffff : -bits;
        words[i] = (words[i] & keep) | (bit_cast<Vec<u32, 4>>(filler)[i] & ~keep);
    }
    return bit_cast<uint4>(words);
}
#endif

// Only an aligned vector is sure to lie in the allocation when some of its elements are not `inside` the input.
DEVICE Packed<IN, WIDTH> load_inside(const IN* at, u32 inside) {
    if (ALIGNED_START || inside == ALL_ELEMENTS<WIDTH>) return load_packed<WIDTH, ALIGNED_START>(at);
    Vec<IN, WIDTH> elements = {};
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        if (inside >> i & 1) elements[i] = at[i];
    }
    return bit_cast<Packed<IN, WIDTH>>(elements);
}

template <class Raw> DEVICE Total fold_vector(Raw raw, u32 inside) {
    if (inside == 0) return OP::identity<Total>();
#if RAGGED
    if (inside != ALL_ELEMENTS<WIDTH>) raw = neutralise(raw, inside);
#endif
    if constexpr (is_same<OP, Sum> && sizeof(IN) == 1 && WIDTH == 16) {
        // The sum wraps to a byte in the end, so signs make no difference.
        constexpr u32 ONES = 0x1010101;
        return __dp4a(raw.x, ONES, __dp4a(raw.y, ONES, __dp4a(raw.z, ONES, __dp4a(raw.w, ONES, 0u))));
    } else {
        const Vec<IN, WIDTH> vector = bit_cast<Vec<IN, WIDTH>>(raw);
        Total total = total_of(vector[0]);
#pragma unroll
        for (int i = 1; i < WIDTH; i++) total = OP()(total, total_of(vector[i]));
        return total;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
reduce_rows(OUT* out, const IN* in, Shape shape, Init init) {
    await_earlier_kernels();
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
        Packed<IN, WIDTH> vectors[ROWS][DEPTH];
        u32 inside[ROWS][DEPTH];
#pragma unroll
        for (int d = 0; d < DEPTH; d++) {
            const Located step = locate(shape, next + d * GROUP);
            const bool live = next + d * GROUP < steps;
            const int left = min((i64)(shape.len - step.place * WIDTH), (i64)WIDTH);
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const IN* at = rows[r] + step.offset + step.place * WIDTH;
                const int skew = RAGGED ? (u32)(at - in) % WIDTH : 0, before = step.place == 0 ? 0 : skew;
                inside[r][d] = !live ? 0 : RAGGED ? elements_inside<WIDTH>(before - skew, before + left) : ALL_ELEMENTS<WIDTH>;
                if (inside[r][d] != 0) vectors[r][d] = load_inside(at - skew, inside[r][d]);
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
            out[row * parts + part] = finish(init, total);
    }
}
#endif

#ifdef ENTRY_reduce_columns
// Settings: ALIGNED and ALIGNED_OUT, whether every row of the input and of the output starts a vector; JOINED;
// BLOCKS that should fit a multiprocessor.

// A team of `across` × `down` threads folds one part of a strip of columns; a block holds `teams` of them.
struct Teams {
    WideDivisor strips;
    Divisor across, down;
    u32 teams;
    u32 left_over;  // elements after the last row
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

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
reduce_columns(OUT* out, const IN* in, Shape shape, Init init, Teams teams) {
    await_earlier_kernels();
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

    const auto fold = [&](Packed<IN, WIDTH> raw) {
        const Vec<IN, WIDTH> vector = bit_cast<Vec<IN, WIDTH>>(raw);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) totals[i] = OP()(totals[i], total_of(vector[i]));
    };
    const auto address = [&](u64 index) {
        const Located step = locate(shape, index);
        return in + step.offset + step.place * shape.inner;
    };

    const u32 down = teams.down.value;
    const u64 steps = live ? shape.steps : 0, stride = opaque(down * shape.inner);
#pragma unroll 1
    for (u64 next = part * (down * DEPTH) + y; next < steps; next += shape.parts.value * (down * DEPTH)) {
        Packed<IN, WIDTH> vectors[DEPTH];
        const IN* at = address(next);
        // Past the end it loads its last vector again, which keeps the loads free of branches.
        const u32 left = min(steps - next, (u64)(down * DEPTH));
#pragma unroll
        for (int d = 0; d < DEPTH; d++) {
            if (d > 0 && d * down < left) at = FOLDED ? address(next + d * down) : at + stride;
            vectors[d] = load_packed<WIDTH, ALIGNED && ALIGNED_START>(at);
        }
#pragma unroll
        for (int d = 0; d < DEPTH; d++)
            if (d * down < left) fold(vectors[d]);
    }

    // Rows that were joined into wider ones leave a last row that is incomplete.
    if (JOINED && live && part == 0 && y == 0) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (column + i < teams.left_over) totals[i] = OP()(totals[i], total_of(in[shape.len * shape.inner + i]));
    }

    fold_team(totals, teams, y);
    if (!live || y != 0) return;
    Vec<OUT, WIDTH> results;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) results[i] = finish(init, totals[i]);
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

#ifdef ENTRY_reduce_slabs
// Settings: GROUP threads, at most 32, share a result; ROWS, whether `inner` is 1.
// Each block copies `slabs` whole len × inner matrices to shared memory, and folds them there.
extern "C" __global__ void __launch_bounds__(THREADS)
reduce_slabs(OUT* out, const IN* in, Shape shape, Init init, Divisor inner, u32 slabs) {
    await_earlier_kernels();
    extern __shared__ uint4 area[];
    const u32 len = shape.len, slab_size = len * inner.value;
    const u64 first = (u64)blockIdx.x * slabs;
    slabs = min(shape.kept_count.value - first, (u64)slabs);
    in += first * slab_size;
    out += first * inner.value;
    IN* staged = staged_at(area, in);
    stage_in(staged, in, slabs * slab_size, threadIdx.x, THREADS);
    finish_copies();
    __syncthreads();

    const u32 results = slabs * inner.value, member = threadIdx.x % GROUP, stride = ROWS ? 1 : inner.value;
#pragma unroll 1
    for (u32 done = 0; done < results; done += THREADS / GROUP) {
        const u32 result = done + threadIdx.x / GROUP;
        const IN* line = staged + (ROWS ? result * len : result + result / inner * (slab_size - stride));
        Total total = OP::identity<Total>();
        if (result < results) {
#pragma unroll 4
            for (u32 at = member; at < len; at += GROUP) total = OP()(total, total_of(line[at * stride]));
        }
        total = warp_reduce<GROUP>(total, OP());
        if (result < results && member == 0) out[result] = finish(init, total);
    }
}
#endif
