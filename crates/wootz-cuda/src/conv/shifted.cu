// Half-precision convolution on Hopper's tensor cores, straight from and to NCHW. shifted.rs explains the
// method and describes the structs. Defines:
//   T                              f16 or bf16
//   STRIDE_Y, STRIDE_X             folded into the channels
//   SHIFTS_Y, SHIFTS_X             taps that remain after that
//   FILTERS, POINTS                a tile has 128 filters at POINTS points, or 64 at twice as many
//   STAGES                         steps that shared memory holds; a step is 16 channels of a tile
//   PRODUCERS, DEPTH               one or two warpgroups load, each thread DEPTH points at a time
//   LAST_CHANNELS                  of the image in the last step
//   IN_PLANE, OUT_PLANE            pixels in a channel; as constants, they spare each access a multiplication
//   PIXELS                         neighbouring pixels that can be read as one word: 1 or 2
//   PAIRED                         whether neighbouring results can be stored as one word
//   RAGGED                         whether the number of filters is not a multiple of 16
//   RESULT_PITCH                   elements between two filters' results in shared memory
//   REPAIRS                        whether the filter is padded with zeros
//   MULTIPLY                       wgmma for 64 x POINTS x 16: sums = a b, plus sums if keep
#include "hopper.cuh"

constexpr int PHASES = STRIDE_Y * STRIDE_X, SHIFTS = SHIFTS_Y * SHIFTS_X;
constexpr int STEP_WEIGHTS = SHIFTS * FILTERS * 16, TILE_POINTS = POINTS * 128 / FILTERS;

#ifdef ENTRY_pack_shifted_filter
struct Filter {
    u32 filters, channels, height, width, filter_stride, channel_stride, flip, lead_y, lead_x;
};

// Writes the weights in the order [filter tile][step][shift][half of the step][filter][8 channels].
extern "C" __global__ void __launch_bounds__(256)
pack_shifted_filter(T* packed, const T* w, Filter of, Divisor steps) {
    await_earlier_kernels();
    const u32 index = blockIdx.x * 256 + threadIdx.x, stage = index / STEP_WEIGHTS;
    const u32 shift = index / (16 * FILTERS) % SHIFTS, filter = stage / steps * FILTERS + index / 8 % FILTERS;
    const u32 folded = stage % steps * 16 + index / (8 * FILTERS) % 2 * 8 + index % 8, channel = folded / PHASES;
    const u32 i = shift / SHIFTS_X * STRIDE_Y + folded % PHASES / STRIDE_X - of.lead_y;
    const u32 j = shift % SHIFTS_X * STRIDE_X + folded % STRIDE_X - of.lead_x;
    const u32 tap = of.flip ? of.height * of.width - 1 - (i * of.width + j) : i * of.width + j;
    const bool exists = filter < of.filters && channel < of.channels && i < of.height && j < of.width;
    packed[index] = exists ? w[filter * of.filter_stride + channel * of.channel_stride + tap] : T{};
}
#endif

#ifdef ENTRY_conv_shifted
#include "definition.cuh"
#include "mma.cuh"
#include "results.cuh"

struct Stack {
    u32 channels, height, width;
};

struct Geometry {
    Stack in, out;
    Divisor grid_height, grid_width, filter_tiles;
    u32 batch, tiles, steps, span, shift_y, shift_x;
    int top, left;
};

// Shared memory: each consumer's 64 rows of results, then the stages, each weights and then points.
constexpr int RESULT_BYTES = 2 * 64 * RESULT_PITCH * 2, PER = PAIRED ? 2 : 1;

struct Pipeline {
    Barrier *full, *empty;
    char* stages;
    u32 stage_bytes;

    DEVICE char* weights(u32 iteration) const { return stages + iteration % STAGES * stage_bytes; }
    DEVICE char* points(u32 iteration) const { return weights(iteration) + STEP_WEIGHTS * 2; }
};

// The 16 folded channels of a step at one point of the grid, PIXELS to a word.
DEVICE void gather(u32 (&values)[16 / PIXELS], const T* in, const Geometry& g, u32 step, u32 point, bool wanted) {
    const u32 line = point / g.grid_width, image = line / g.grid_height, first = step * (16 / PHASES);
    const int y = line % g.grid_height * STRIDE_Y - g.top, x = point % g.grid_width * STRIDE_X - g.left;
    const bool exists = wanted & (image < g.batch), is_full = step + 1 < g.steps;
    const u16* corner = (const u16*)in + ((u64)image * g.in.channels + first) * IN_PLANE + (y * (int)g.in.width + x);
#pragma unroll
    for (int phase = 0; phase < PHASES; phase += PIXELS) {
        const int down = phase / STRIDE_X, across = phase % STRIDE_X;
        const bool inside = exists & ((u32)(y + down) < g.in.height) & ((u32)(x + across) < g.in.width);
        const u16* line = advanced(corner, down * g.in.width);
#pragma unroll
        for (int channel = 0; channel < 16 / PHASES; channel++) {
            const bool reads = inside & (channel < LAST_CHANNELS | is_full);
            values[(channel * PHASES + phase) / PIXELS] = reads ? load_packed<PIXELS>(line + (u64)channel * IN_PLANE + across) : 0;
        }
    }
}

// The warpgroups take turns to fill a stage. Each has its first loads under way before its stage is free.
DEVICE void produce(const Pipeline& pipeline, const T* in, const T* packed, const Geometry& g) {
    const u32 thread = threadIdx.x % 128, producer = threadIdx.x / 128 - 2;
    u32 iteration = 0;
    for (u32 tile = blockIdx.x; tile < g.tiles; tile += gridDim.x) {
        for (u32 step = 0; step < g.steps; step++, iteration++) {
            if (iteration % PRODUCERS != producer) continue;
            uint4* points = (uint4*)pipeline.points(iteration);
#pragma unroll 1
            for (u32 round = 0; round < g.span; round += 128 * DEPTH) {
                u32 values[DEPTH][16 / PIXELS];
#pragma unroll
                for (int d = 0; d < DEPTH; d++) {
                    const u32 at = round + d * 128 + thread;
                    gather(values[d], in, g, step, tile / g.filter_tiles * TILE_POINTS + at, at < g.span);
                }
                if (round == 0) {
                    if (iteration >= STAGES) pipeline.empty[iteration % STAGES].wait(iteration / STAGES - 1);
                    const T* weights = packed + (u64)(tile % g.filter_tiles * g.steps + step) * STEP_WEIGHTS;
                    // A filter of one step stays where it is.
                    const bool has_weights = iteration >= STAGES && g.steps * g.filter_tiles.value == 1;
                    if (thread == 0 && !has_weights) pipeline.full[iteration % STAGES].copy(pipeline.weights(iteration), weights, STEP_WEIGHTS * 2);
                }
#pragma unroll
                for (int d = 0; d < DEPTH; d++) {
                    const u32 at = round + d * 128 + thread;
                    const auto word = [&](int e) { return PIXELS == 2 ? values[d][e / 2] : __byte_perm(values[d][e], values[d][e + 1], 0x5410); };
                    if (at >= g.span) continue;
                    points[at] = {word(0), word(2), word(4), word(6)};
                    points[g.span + at] = {word(8), word(10), word(12), word(14)};
                }
            }
            publish_shared();
            pipeline.full[iteration % STAGES].arrive();
        }
    }
}

// Stores PER neighbouring results of each of `present` filters.
DEVICE void write_filters(const Results& results, const T* staged, const Spot& first, u32 present) {
#ifdef EPILOGUE
    constexpr int TOGETHER = 8;
#else
    constexpr int TOGETHER = 16;
#endif
    T* to = results.start + first.offset;
#pragma unroll 1
    for (u32 done = 0; done < present; done += TOGETHER, to = advanced(to, (u64)TOGETHER * OUT_PLANE)) {
        const auto exists = [&](u32 f) { return !RAGGED || done + f < present; };
        Packed<T, PER> units[TOGETHER];
#pragma unroll
        for (int f = 0; f < TOGETHER; f++) units[f] = load_packed<PER>(staged + (done + f) * RESULT_PITCH);
#ifdef EPILOGUE
        const auto spot = [&](u32 f, int e) {
            return Spot{first.offset + (u64)(done + f) * OUT_PLANE + e, first.matrix, first.row + done + f, first.column + e};
        };
        Results::Inputs inputs[TOGETHER * PER] = {};
#pragma unroll
        for (int i = 0; i < TOGETHER * PER; i++) {
            if (exists(i / PER)) inputs[i] = results.fetch(spot(i / PER, i % PER));
        }
#pragma unroll
        for (int f = 0; f < TOGETHER; f++) {
            auto unit = bit_cast<Vec<T, PER>>(units[f]);
#pragma unroll
            for (int e = 0; e < PER; e++) {
                if (exists(f)) unit[e] = results.make(spot(f, e), widen(unit[e]), inputs[f * PER + e]);
            }
            units[f] = bit_cast<Packed<T, PER>>(unit);
        }
#endif
#pragma unroll
        for (int f = 0; f < TOGETHER; f++) {
            if (exists(f)) store_global((Packed<T, PER>*)(to + (u64)f * OUT_PLANE), units[f]);
        }
    }
}

// Rounds a warpgroup's sums into shared memory, from where its threads can write along rows.
DEVICE void stage_results(const f32 (&sums)[POINTS / 2], T* staged, u32 group) {
    const auto sync_group = [=] { asm volatile("barrier.sync %0, 128;" :: "r"(1 + group) : "memory"); };
    T* own = staged + (warp_index() % 4 * 16 + lane_index() % 16) * RESULT_PITCH + lane_index() / 16 * 8;
    sync_group();
#pragma unroll
    for (int at = 0; at < POINTS / 2; at += 8) {
        const auto word = [&](int i) { return i < POINTS / 2 ? pack<T>(sums[i], sums[i + 1]) : 0; };
        store_matrices(own + 2 * at, {word(at), word(at + 2), word(at + 4), word(at + 6)});
    }
    sync_group();
}

// Stores a warpgroup's 64 filters at POINTS points, but for those points of the grid that are not results.
DEVICE void write_results(const Results& results, const Definition& definition, T* staged, const Geometry& g, u32 filter, u32 first_point) {
    // Threads lie along the points, and any that are left over share out the filters.
    constexpr u32 ALONG = POINTS <= 32 * PER ? 32 : POINTS <= 64 * PER ? 64 : 128, SHARE = ALONG / 2;
    const u32 skipped = threadIdx.x % 128 / ALONG * SHARE;
    filter += skipped, staged += skipped * RESULT_PITCH;
    if (filter >= g.out.channels) return;
    const u32 present = min(g.out.channels - filter, SHARE);
#pragma unroll 1
    for (u32 column = threadIdx.x % ALONG * PER; column < POINTS; column += ALONG * PER) {
        const u32 point = first_point + column, line = point / g.grid_width, image = line / g.grid_height;
        const u32 y = line % g.grid_height, x = point % g.grid_width;
        if (image >= g.batch || y >= g.out.height || x >= g.out.width) continue;
        // Every filter has the same zeros, so the first shows where they have made NaN.
        const Vec<T, PER> first = load<PER>(staged + column);
        const bool has_nan = REPAIRS && (widen(first[0]) != widen(first[0]) | widen(first[PER - 1]) != widen(first[PER - 1]));
#pragma unroll 1
        for (u32 i = 0; has_nan && i < present * PER; i++) {
            T& sum = staged[i / PER * RESULT_PITCH + column + i % PER];
            if (widen(sum) != widen(sum)) sum = narrow<T>(definition.pixel<false>(image, filter + i / PER, y, x + i % PER));
        }
        write_filters(results, staged + column, results.at(image, filter, y * g.out.width + x), present);
    }
}

// Two warpgroups each multiply 64 filters at POINTS points. While one stores, the other has the tensor cores.
DEVICE void consume(const Pipeline& pipeline, const Results& results, const Definition& definition, T* staged, const Geometry& g) {
    const u32 group = shuffle(threadIdx.x / 128, 0);
    const u32 own_filter = FILTERS == 128 ? group * 64 : 0, own_point = FILTERS == 128 ? 0 : group * POINTS;
    staged += group * 64 * RESULT_PITCH;
    u32 iteration = 0;
    for (u32 tile = blockIdx.x; tile < g.tiles; tile += gridDim.x) {
        f32 sums[POINTS / 2];  // which the first product overwrites
#pragma unroll 1
        for (u32 step = 0; step < g.steps; step++, iteration++) {
            const u64 weights = operand(shared_address(pipeline.weights(iteration)) + own_filter * 16, FILTERS * 16, 128);
            const u64 points = operand(shared_address(pipeline.points(iteration)) + own_point * 16, g.span * 16, 128);
            pipeline.full[iteration % STAGES].wait(iteration / STAGES);
            begin_products();
#pragma unroll
            for (int shift = 0; shift < SHIFTS; shift++) {
                const u64 a = weights + shift * FILTERS * 2, b = points + (shift / SHIFTS_X * g.shift_y + shift % SHIFTS_X * g.shift_x);
                const u32 keep = shift > 0 ? 1 : step;
                MULTIPLY;
            }
            commit_products();
            await_products<1>();
            if (step > 0) pipeline.empty[(iteration - 1) % STAGES].arrive();
        }
        finish_products(sums);
        pipeline.empty[(iteration - 1) % STAGES].arrive();
        stage_results(sums, staged, group);
        write_results(results, definition, staged, g, tile % g.filter_tiles * FILTERS + own_filter, tile / g.filter_tiles * TILE_POINTS + own_point);
    }
}

extern "C" __global__ void __launch_bounds__(256 + 128 * PRODUCERS, 1)
conv_shifted(const __grid_constant__ Results results, const __grid_constant__ Definition definition, const T* packed,
             const __grid_constant__ Geometry g) {
    await_earlier_kernels();
    extern __shared__ __align__(128) char shared[];
    __shared__ Barrier full[STAGES], empty[STAGES];
    if (threadIdx.x < STAGES) {
        full[threadIdx.x].init(128);
        empty[threadIdx.x].init(256);
        publish_shared();
    }
    __syncthreads();
    const Pipeline pipeline = {full, empty, shared + RESULT_BYTES, STEP_WEIGHTS * 2 + g.span * 32};
    if (threadIdx.x >= 256) {
        produce(pipeline, definition.first, packed, g);
    } else {
        consume(pipeline, results, definition, (T*)shared, g);
    }
}
#endif
