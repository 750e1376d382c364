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
matvec_along(OUT* out, const IN* __restrict__ matrix, const IN* __restrict__ vector, Shape shape, Placement to, Scale scale) {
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
// Sums run across stored rows. A group is ACROSS threads wide, each with ITEMS vectors of VEC outputs,
// and DOWN threads deep.
extern "C" __global__ void __launch_bounds__(THREADS)
matvec_across(OUT* out, const IN* __restrict__ matrix, const IN* __restrict__ vector, Shape shape, Placement to, Scale scale) {
    constexpr int GROUP = ACROSS * DOWN, OWN = ITEMS * VEC;
    const Share share(shape, ((u64)blockIdx.x * THREADS + threadIdx.x) / GROUP);
    const u32 down = threadIdx.x % GROUP / ACROSS;
    const u64 first = share.unit * (ACROSS * OWN) + threadIdx.x % ACROSS * VEC;
    const u32 reach = first < shape.outputs ? min(shape.outputs - first, (u64)ACROSS * OWN) : 0;
    const u32 count = reach > 0 ? share.count : 0;
    matrix += share.batch * shape.matrix_batch + (share.from + down) * shape.leading + first;
    vector += share.batch * shape.vector_batch + (share.from + down) * shape.vector_stride;

    Value sums[OWN] = {};
    constexpr int DEPTH = UNROLL;
#pragma unroll DEPTH
    for (u32 row = down; row < count; row += DOWN, matrix += DOWN * shape.leading, vector += DOWN * shape.vector_stride) {
        const IN factor = *vector;
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            // Items beyond the last output repeat the first one, which keeps the loop free of branches.
            const Vec<IN, VEC> entries = load<VEC>(matrix + (i * ACROSS * VEC < reach ? i * ACROSS * VEC : 0));
#pragma unroll
            for (int e = 0; e < VEC; e++) sums[i * VEC + e] = multiply_add(entries[e], factor, sums[i * VEC + e]);
        }
    }

    constexpr int WARPS = DOWN > 1 ? GROUP / 32 : 1;
    __shared__ Value of_thread[OWN][WARPS > 1 ? THREADS : 1];
#pragma unroll
    for (int o = 0; o < OWN; o++) {
#pragma unroll
        for (int mask = ACROSS; mask < GROUP && mask < 32; mask *= 2) sums[o] = sums[o] + shuffle_xor(sums[o], mask);
        if constexpr (WARPS > 1) of_thread[o][threadIdx.x] = sums[o];
    }
    if constexpr (WARPS > 1) __syncthreads();
    if (down > 0 || count == 0) return;
#pragma unroll
    for (int o = 0; o < OWN; o++) {
#pragma unroll
        for (int warp = 1; warp < WARPS; warp++) sums[o] = sums[o] + of_thread[o][threadIdx.x + 32 * warp];
        const u32 offset = o / VEC * ACROSS * VEC + o % VEC;
        if (offset < reach) share.emit(out, to, first + offset, sums[o], scale);
    }
}
#endif
