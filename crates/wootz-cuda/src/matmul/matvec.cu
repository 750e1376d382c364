// Matrix-vector products. Defines: IN, OUT, CONJUGATE_MATRIX, CONJUGATE_VECTOR, THREADS, UNROLL.
// Shape is described in matvec.rs.
#include "product.cuh"

typedef Number<IN> Value;

struct Shape {
    u64 batch, outputs, len, part_len, leading, matrix_batch, vector_stride, vector_batch;
    WideDivisor units, parts;
};

struct Placement {
    u64 part, batch, output;
};

// What one group of threads adds up: a part of the sums of some outputs.
struct Share {
    u64 unit, part, batch, from;
    u32 count;

    DEVICE Share(const Shape& shape, u64 group) {
        const u64 rest = group / shape.units;
        unit = group % shape.units;
        part = rest % shape.parts;
        batch = rest / shape.parts;
        from = part * shape.part_len;
        count = batch < shape.batch ? min(shape.part_len, shape.len - from) : 0;
    }

    DEVICE void emit(OUT* out, const Placement& to, u64 output, Value sum, const Scale& scale) const {
        out += part * to.part + batch * to.batch + output * to.output;
        *out = scale.apply(sum, out);
    }
};

DEVICE Value multiply_add(IN entry, IN factor, Value sum) {
    return sum + number<CONJUGATE_MATRIX>(entry) * number<CONJUGATE_VECTOR>(factor);
}

#ifdef ENTRY_matvec_along
// Sums run along stored rows. LANES threads take ROWS rows, which share their loads of the vector. These
// lie PERIOD rows apart, and so equally far from a boundary of VEC elements. Unless ALIGNED, the elements
// before the first whole vector and after the last are read singly, and so is the vector.
extern "C" __global__ void __launch_bounds__(THREADS)
matvec_along(OUT* out, const IN* matrix, const IN* vector, Shape shape, Placement to, Scale scale) {
    await_earlier_kernels();
    const Share share(shape, ((u64)blockIdx.x * THREADS + threadIdx.x) / LANES);
    const u32 lane = threadIdx.x % LANES;
    const u64 first = share.unit / PERIOD * (PERIOD * ROWS) + share.unit % PERIOD;
    const u32 count = first < shape.outputs ? share.count : 0;
    vector += share.batch * shape.vector_batch + share.from * shape.vector_stride;
    const IN* rows[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const u64 row = first + r * PERIOD < shape.outputs ? first + r * PERIOD : first;
        rows[r] = matrix + share.batch * shape.matrix_batch + row * shape.leading + share.from;
    }
    const u32 head = ALIGNED ? 0 : min(count, (VEC - misalignment<VEC>(rows[0])) % VEC);
    const u32 body = (count - head) / VEC * VEC;

    Value sums[ROWS] = {};
    constexpr int DEPTH = UNROLL;
#pragma unroll DEPTH
    for (u32 at = head + lane * VEC; at < head + body; at += LANES * VEC) {
        Vec<IN, VEC> factors;
        if constexpr (ALIGNED) {
            factors = load<VEC>(vector + at);
        } else {
#pragma unroll
            for (int e = 0; e < VEC; e++) factors[e] = vector[(at + e) * shape.vector_stride];
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const Vec<IN, VEC> entries = load_once<VEC>(rows[r] + at);
#pragma unroll
            for (int e = 0; e < VEC; e++) sums[r] = multiply_add(entries[e], factors[e], sums[r]);
        }
    }
#pragma unroll 1
    for (u32 edge = lane; !ALIGNED && edge < count - body; edge += LANES) {
        const u32 at = edge < head ? edge : edge + body;
#pragma unroll
        for (int r = 0; r < ROWS; r++) sums[r] = multiply_add(rows[r][at], vector[at * shape.vector_stride], sums[r]);
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const Value sum = block_reduce<LANES>(sums[r], Add());
        const u64 row = first + r * PERIOD;
        if (lane == 0 && count > 0 && row < shape.outputs) share.emit(out, to, row, sum, scale);
    }
}
#endif

#ifdef ENTRY_matvec_across
// Sums run across stored rows. A block is ACROSS threads wide and DOWN deep, and reads aligned vectors.
// If RAGGED, rows start anywhere: DOWN is a multiple of VEC, so all of a thread's rows are skewed alike,
// and the block reads one vector more than its outputs fill. What lies outside them is dropped.
extern "C" __global__ void __launch_bounds__(THREADS)
matvec_across(OUT* out, const IN* matrix, const IN* vector, Shape shape, Placement to, Scale scale) {
    await_earlier_kernels();
    constexpr int DOWN = THREADS / ACROSS, WIDTH = (ACROSS - RAGGED) * VEC;
    const Share share(shape, blockIdx.x);
    const u32 down = threadIdx.x / ACROSS;
    const u64 first = share.unit * WIDTH;
    const int width = min(shape.outputs - first, (u64)WIDTH);
    matrix += share.batch * shape.matrix_batch + (share.from + down) * shape.leading + first;
    vector += share.batch * shape.vector_batch + (share.from + down) * shape.vector_stride;
    const int column = threadIdx.x % ACROSS * VEC - misalignment<VEC>(matrix);
    const u32 count = column < width ? share.count : 0;
    matrix += column;

    Value sums[VEC] = {};
#pragma unroll 1
    for (u32 row = down; row < count; row += UNROLL * DOWN) {
        Vec<IN, VEC> entries[UNROLL] = {};
        IN factors[UNROLL] = {};
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            if (row + i * DOWN < count) entries[i] = load<VEC>(matrix), factors[i] = *vector;
            matrix = advanced(matrix, DOWN * shape.leading);
            vector = advanced(vector, DOWN * shape.vector_stride);
        }
#pragma unroll
        for (int i = 0; i < UNROLL * VEC; i++) sums[i % VEC] = multiply_add(entries[i / VEC][i % VEC], factors[i / VEC], sums[i % VEC]);
    }

    __shared__ Value of_row[DOWN][WIDTH + 1];
#pragma unroll
    for (int e = 0; e < VEC; e++) {
        if ((u32)(column + e) < WIDTH) of_row[down][column + e] = sums[e];
    }
    __syncthreads();
    for (int output = threadIdx.x; output < width; output += THREADS) {
        Value sum = {};
#pragma unroll 8
        for (int row = 0; row < DOWN; row++) sum = sum + of_row[row][output];
        share.emit(out, to, first + output, sum, scale);
    }
}
#endif

#ifdef ENTRY_matvec_short
// Short sums across stored rows. Each of a group of ACROSS threads does all of ITEMS vectors of VEC outputs.
extern "C" __global__ void __launch_bounds__(THREADS)
matvec_short(OUT* out, const IN* matrix, const IN* vector, Shape shape, Placement to, Scale scale) {
    await_earlier_kernels();
    constexpr int OWN = ITEMS * VEC, STEP = ACROSS * VEC;
    const Share share(shape, ((u64)blockIdx.x * THREADS + threadIdx.x) / ACROSS);
    const u64 first = share.unit * (ACROSS * OWN) + threadIdx.x % ACROSS * VEC;
    if (first >= shape.outputs || share.count == 0) return;
    const u32 reach = min(shape.outputs - first, (u64)ACROSS * OWN);
    matrix += share.batch * shape.matrix_batch + share.from * shape.leading + first;
    vector += share.batch * shape.vector_batch + share.from * shape.vector_stride;

    Value sums[OWN] = {};
#pragma unroll 1
    for (u32 row = 0; row < share.count; row += UNROLL) {
        Vec<IN, VEC> entries[UNROLL][ITEMS] = {};
        IN factors[UNROLL] = {};
#pragma unroll
        for (int r = 0; r < UNROLL; r++, matrix = advanced(matrix, shape.leading), vector = advanced(vector, shape.vector_stride)) {
            const u32 present = row + r < share.count ? reach : 0;
            if (present > 0) factors[r] = *vector;
#pragma unroll
            for (int i = 0; i < ITEMS; i++) {
                if (i * STEP < present) entries[r][i] = load<VEC>(matrix + i * STEP);
            }
        }
#pragma unroll
        for (int s = 0; s < UNROLL * OWN; s++) {
            sums[s % OWN] = multiply_add(entries[s / OWN][s % OWN / VEC][s % VEC], factors[s / OWN], sums[s % OWN]);
        }
    }
#pragma unroll
    for (int o = 0; o < OWN; o++) {
        const u32 offset = o / VEC * STEP + o % VEC;
        if (offset < reach) share.emit(out, to, first + offset, sums[o], scale);
    }
}
#endif
