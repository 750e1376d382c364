// Matrix-vector products. Defines: IN, OUTER, OUTPUTS_ARE_ROWS, CONJUGATE_MATRIX, CONJUGATE_VECTOR, THREADS, UNROLL,
// CLUSTER, the blocks that add up their parts themselves, and BLOCKS that should fit a multiprocessor. Without
// that bound the assembler saves registers by starting each load only when the last has been used.
// Shape is described in matvec.rs. If the matrix `is_constant`, its first loads start before earlier kernels end.
#include "cluster.cuh"
#include "results.cuh"

typedef Number<IN> Value;

struct Shape {
    Batches batches;
    u64 outputs, len, part_len, leading, vector_stride, line, prefetch_share, prefetch_count;
    WideDivisor units, parts;
};

// What one group of threads adds up: a part of the sums of some outputs.
struct Share {
    u64 unit, part, batch, from;
    u32 count;

    DEVICE Share(const Shape& shape, u64 group) {
        const u64 strip = group / CLUSTER, rest = strip / shape.units;
        unit = strip % shape.units;
        part = CLUSTER > 1 ? group % CLUSTER : rest % shape.parts;
        batch = CLUSTER > 1 ? rest : rest / shape.parts;
        from = part * shape.part_len;
        count = batch < shape.batches.count && from < shape.len ? min(shape.part_len, shape.len - from) : 0;
    }

    DEVICE u64 matrix(const Shape& shape) const { return shape.batches.start<OUTER>(0, batch); }
    DEVICE u64 vector(const Shape& shape) const { return shape.batches.start<OUTER>(1, batch) + from * shape.vector_stride; }

    // Each part is a matrix of results, unless a cluster adds them up.
    DEVICE Spot spot(const Results& results, const Shape& shape, u64 output) const {
        const u64 stacked = CLUSTER > 1 ? batch : batch * shape.parts.value + part;
        return OUTPUTS_ARE_ROWS ? results.at(stacked, output, shape.line) : results.at(stacked, shape.line, output);
    }
};

// Asks for this block's stretch of the whole matrix. It needs no wait for earlier kernels, because their writes
// go through the same cache.
DEVICE void prefetch_matrix(const IN* matrix, const Shape& shape) {
    const u64 first = ((u64)threadIdx.x * gridDim.x + blockIdx.x) * shape.prefetch_share;
    if (threadIdx.x < 32 && first < shape.prefetch_count) prefetch(matrix + first, min(shape.prefetch_share, shape.prefetch_count - first));
}

DEVICE Value multiply_add(IN entry, IN factor, Value sum) {
    return sum + number<CONJUGATE_MATRIX>(entry) * number<CONJUGATE_VECTOR>(factor);
}

#ifdef ENTRY_matvec_along
// Sums run along stored rows. LANES threads take ROWS rows, which share their loads of the vector. These
// lie PERIOD rows apart, and so equally far from a multiple of BOUNDARY elements. Unless EVEN, the elements before
// that and after the last whole vector are read singly, and so is the vector. MATRIX_ALIGNED and VECTOR_ALIGNED
// say that the multiples of VEC are aligned in memory.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) matvec_along(Results results, const IN* matrix, const IN* vector, Shape shape, u32 is_constant) {
    prefetch_matrix(matrix, shape);
    const Share share(shape, ((u64)blockIdx.x * THREADS + threadIdx.x) / LANES);
    const u32 lane = threadIdx.x % LANES;
    const u64 first = share.unit / PERIOD * (PERIOD * ROWS) + share.unit % PERIOD;
    const u32 count = first < shape.outputs ? share.count : 0;
    const auto is_stored = [&](int r) { return lane == 0 && count > 0 && first + r * PERIOD < shape.outputs; };
    vector += share.vector(shape);
    const IN* rows[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const u64 row = first + r * PERIOD < shape.outputs ? first + r * PERIOD : first;
        rows[r] = matrix + share.matrix(shape) + row * shape.leading + share.from;
    }
    const u32 head = EVEN ? 0 : min(count, (u32)(matrix - rows[0]) % BOUNDARY);
    const u32 body = (count - head) / VEC * VEC;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        if (is_stored(r)) results.prefetch(share.spot(results, shape, first + r * PERIOD));
    }

    u32 next = head + lane * VEC;
    Packed<IN, VEC> entries[UNROLL][ROWS];
    const auto load_entries = [&] {
#pragma unroll
        for (int s = 0; s < UNROLL * ROWS; s++) {
            const u32 at = next + s / ROWS * LANES * VEC;
            entries[s / ROWS][s % ROWS] = at < head + body ? load_packed_once<VEC, MATRIX_ALIGNED>(rows[s % ROWS] + at) : Packed<IN, VEC>{};
        }
    };
    if (!is_constant) await_earlier_kernels();
    load_entries();
    await_earlier_kernels();
    Results::Inputs inputs[ROWS] = {};
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        if (is_stored(r)) inputs[r] = results.fetch(share.spot(results, shape, first + r * PERIOD));
    }
    typedef Vec<IN, VEC> Elements;
    Value sums[ROWS] = {};
#pragma unroll 1
    for (;; load_entries()) {
        Packed<IN, VEC> factors[UNROLL] = {};
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            const u32 at = next + i * LANES * VEC;
            if (at >= head + body) continue;
            if constexpr (EVEN) {
                factors[i] = load_packed<VEC, VECTOR_ALIGNED>(vector + at);
            } else {
                Elements gathered;
#pragma unroll
                for (int e = 0; e < VEC; e++) gathered[e] = vector[(at + e) * shape.vector_stride];
                factors[i] = bit_cast<Packed<IN, VEC>>(gathered);
            }
        }
#pragma unroll
        for (int s = 0; s < UNROLL * ROWS; s++) {
            const Elements left = bit_cast<Elements>(entries[s / ROWS][s % ROWS]), right = bit_cast<Elements>(factors[s / ROWS]);
            Value of_vector = {};
#pragma unroll
            for (int e = 0; e < VEC; e++) of_vector = multiply_add(left[e], right[e], of_vector);
            sums[s % ROWS] = sums[s % ROWS] + of_vector;
        }
        if ((next += UNROLL * LANES * VEC) >= head + body) break;
    }
#pragma unroll 1
    for (u32 edge = lane; !EVEN && edge < count - body; edge += LANES) {
        const u32 at = edge < head ? edge : edge + body;
#pragma unroll
        for (int r = 0; r < ROWS; r++) sums[r] = multiply_add(rows[r][at], vector[at * shape.vector_stride], sums[r]);
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const Value sum = block_reduce<LANES>(sums[r], Add());
        if (is_stored(r)) results.put(share.spot(results, shape, first + r * PERIOD), sum, inputs[r]);
    }
}
#endif

#ifdef ENTRY_matvec_across
// Sums run across stored rows. A block is ACROSS threads wide and DOWN deep, and reads aligned vectors.
// If RAGGED, rows start anywhere: DOWN is a multiple of VEC, so all of a thread's rows are skewed alike,
// and the block reads one vector more than its outputs fill. What lies outside them is dropped.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) matvec_across(Results results, const IN* matrix, const IN* vector, Shape shape, u32 is_constant) {
    prefetch_matrix(matrix, shape);
#if CLUSTER > 1
    __shared__ Mailbox mailbox;
    if (threadIdx.x == 0) mailbox.open();
    cluster_announce();
#endif
    constexpr int DOWN = THREADS / ACROSS, WIDTH = (ACROSS - RAGGED) * VEC;
    const Share share(shape, blockIdx.x);
    const u32 down = threadIdx.x / ACROSS;
    const u64 first = share.unit * WIDTH;
    const int width = min(shape.outputs - first, (u64)WIDTH);
    matrix += share.matrix(shape) + (share.from + down) * shape.leading + first;
    vector += share.vector(shape) + down * shape.vector_stride;
    const int column = threadIdx.x % ACROSS * VEC - misalignment<VEC>(matrix);
    const u32 count = column < width ? share.count : 0;
    matrix += column;
    const bool is_stored = threadIdx.x < width && (CLUSTER == 1 || share.part == 0);
    const Spot spot = share.spot(results, shape, first + threadIdx.x);
    if (is_stored) results.prefetch(spot);

    u32 row = down;
    Packed<IN, VEC> entries[UNROLL];
    const auto load_entries = [&] {
#pragma unroll
        for (int i = 0; i < UNROLL; i++, matrix = advanced(matrix, DOWN * shape.leading)) {
            entries[i] = row + i * DOWN < count ? load_packed<VEC>(matrix) : Packed<IN, VEC>{};
        }
    };
    if (!is_constant) await_earlier_kernels();
    load_entries();
    await_earlier_kernels();
    const Results::Inputs inputs = is_stored ? results.fetch(spot) : Results::Inputs{};
    Value sums[VEC] = {};
#pragma unroll 1
    for (;; load_entries()) {
        IN factors[UNROLL] = {};
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            if (row + i * DOWN < count) factors[i] = *vector;
            vector = advanced(vector, DOWN * shape.vector_stride);
        }
#pragma unroll
        for (int i = 0; i < UNROLL * VEC; i++) {
            sums[i % VEC] = multiply_add(bit_cast<Vec<IN, VEC>>(entries[i / VEC])[i % VEC], factors[i / VEC], sums[i % VEC]);
        }
        if ((row += UNROLL * DOWN) >= count) break;
    }

    __shared__ Value of_row[DOWN][WIDTH + 1];
#pragma unroll
    for (int e = 0; e < VEC; e++) {
        if ((u32)(column + e) < WIDTH) of_row[down][column + e] = sums[e];
    }
    __syncthreads();
    Value sum = {};
    if (threadIdx.x < width) {
        constexpr int CHAINS = 4;
        Value chains[CHAINS] = {};
#pragma unroll
        for (int row = 0; row < DOWN; row++) chains[row % CHAINS] = chains[row % CHAINS] + of_row[row][threadIdx.x];
        sum = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    }
#if CLUSTER > 1
    __shared__ Value of_part[CLUSTER][WIDTH];
    cluster_await();
    if (share.part > 0) {
        if (threadIdx.x < width) mailbox.deliver(&of_part[share.part][threadIdx.x], 0, sum);
        return;
    }
    mailbox.await((CLUSTER - 1) * width * sizeof(Value));
#pragma unroll
    for (int part = 1; part < CLUSTER; part++) {
        if (is_stored) sum = sum + of_part[part][threadIdx.x];
    }
#endif
    if (is_stored) results.put(spot, sum, inputs);
}
#endif

#ifdef ENTRY_matvec_short
// Short sums across stored rows. Each of a group of ACROSS threads does all of ITEMS vectors of VEC outputs.
extern "C" __global__ void __launch_bounds__(THREADS) matvec_short(Results results, const IN* matrix, const IN* vector, Shape shape, u32) {
    await_earlier_kernels();
    constexpr int OWN = ITEMS * VEC, STEP = ACROSS * VEC;
    const Share share(shape, ((u64)blockIdx.x * THREADS + threadIdx.x) / ACROSS);
    const u64 first = share.unit * (ACROSS * OWN) + threadIdx.x % ACROSS * VEC;
    if (first >= shape.outputs || share.count == 0) return;
    const u32 reach = min(shape.outputs - first, (u64)ACROSS * OWN);
    matrix += share.matrix(shape) + share.from * shape.leading + first;
    vector += share.vector(shape);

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
        if (offset < reach) results.put(share.spot(results, shape, first + offset), sums[o]);
    }
}
#endif
