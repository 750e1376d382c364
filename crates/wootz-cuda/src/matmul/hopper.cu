// A half-precision product with any epilogue, on Hopper. A block stays on its multiprocessor and takes tiles of ROWS
// by COLUMNS. One thread has the copy engine fill a ring with the factors, two warpgroups multiply, and two more run
// the epilogue on the last tile meanwhile. The blocks of a CLUSTER take tiles of the same columns, and share B's copies.
//
// Defines: T, COLUMNS, STAGES, CLUSTER, PASSES, B_ALONG_SUM, MULTIPLY, the lists of a map (map.cu), and a bit in
// BY_ROW for each operand that differs from row to row.
#include "access.cuh"
#include "cluster.cuh"
#include "mma.cuh"
#include "program.cuh"

// Each 16 rows have a warp that multiplies, and one that runs the epilogue.
constexpr u32 ROWS = 128, WARPS = ROWS / 16;
// A panel is 64 lines of 64 elements.
constexpr u32 PANEL = 64, PANELS = COLUMNS / PANEL, PANEL_BYTES = PANEL * PANEL * sizeof(T);
// With the registers that five warpgroups start with, an instruction makes a piece of at most 128 columns.
constexpr u32 PIECES = COLUMNS / 128;
// Rows of tiles that are taken together, so that the blocks which run at one time share both factors in the L2 cache.
constexpr u32 BAND = 8;

struct Maps {
    TensorMap a, b;
};

// Its tiles are those of whole clusters.
struct Shape {
    u32 m, n, steps, down, across;

    DEVICE u32 tiles() const { return down * across; }

    // The first row and column of this block's part of a tile. They run from the end, where other kernels finish, and
    // end where those begin, so that each finds some of its input in the L2 cache.
    DEVICE uint2 corner(u32 tile) const {
        tile = tiles() - 1 - tile;
        const u32 top = tile / (BAND * across) * BAND, within = tile % (BAND * across), height = min(BAND, down - top);
        return {((top + within % height) * CLUSTER + blockIdx.x % CLUSTER) * ROWS, within / height * COLUMNS};
    }
};

#define EACH_TILE(shape) for (u32 tile = blockIdx.x / CLUSTER, round = 0; tile < (shape).tiles(); tile += gridDim.x / CLUSTER, round++)

struct Factors {
    u8 a[ROWS / PANEL][PANEL_BYTES], b[PANELS][PANEL_BYTES];
};

// A warp's 16 rows of sums, on their way to its partner in the epilogue.
struct Handover {
    uint4 vectors[16][COLUMNS / 8];

    DEVICE uint4& at(u32 row, u32 vector) { return vectors[row][vector ^ row % 8]; }
};

struct Shared {
    Factors factors[STAGES];
    Handover sums[WARPS];
    Barrier copied[STAGES], multiplied[STAGES], given[WARPS], taken[WARPS];
};

DEVICE void copy_factors(const Maps& maps, const Shape& shape, Shared& shared) {
    u32 turn = 0;
    EACH_TILE(shape) {
        const auto [row, column] = shape.corner(tile);
        for (u32 term = 0; term < shape.steps * PANEL; term += PANEL, turn++) {
            Factors& factors = shared.factors[turn % STAGES];
            Barrier& copied = shared.copied[turn % STAGES];
            shared.multiplied[turn % STAGES].wait(turn / STAGES + 1);
            copied.arrive_expecting(sizeof(Factors));
            copied.copy_box(factors.a, maps.a, {term, row, 0, 0});
            for (u32 panel = blockIdx.x % CLUSTER; panel < PANELS; panel += CLUSTER) {
                const u32 first = column + panel * PANEL;
                copied.copy_box<CLUSTER>(factors.b[panel], maps.b, B_ALONG_SUM ? uint4{term, first, 0, 0} : uint4{first, term, 0, 0});
            }
        }
    }
    // The block must stay until the others have sent it their last arrivals.
    for (u32 stage = 0; stage < STAGES; stage++, turn++) shared.multiplied[turn % STAGES].wait(turn / STAGES + 1);
}

DEVICE void multiply(const Shape& shape, f32 alpha, Shared& shared) {
    const u32 warp = shuffle(warp_index(), 0);
    f32 all[COLUMNS / 2] = {};
    u32 turn = 0;
    EACH_TILE(shape) {
#pragma unroll 1
        for (u32 step = 0; step < shape.steps; step++, turn++) {
            Factors& factors = shared.factors[turn % STAGES];
            const Descriptors of_a(factors.a[warp / 4], PANEL_BYTES), of_b(factors.b, PANEL_BYTES);
            shared.copied[turn % STAGES].wait(turn / STAGES);
            begin_products();
#pragma unroll
            for (u32 product = 0; product < PANEL / 16 * PIECES; product++) {
                const u32 term = product / PIECES * 16, column = product % PIECES * 128, keep = step + term > 0;
                const u64 a = of_a.at(term * sizeof(T)), b = of_b.at((column * PANEL + term * (B_ALONG_SUM ? 1 : PANEL)) * sizeof(T));
                f32* sums = all + column / 2;
                MULTIPLY;
            }
            commit_products();
            // The other group keeps the tensor cores busy. Letting the slot go a step later was up to 12% slower.
            await_products<0>();
            arrive_in_cluster<CLUSTER>(shared.multiplied[turn % STAGES]);
        }
        pin(all);

        shared.taken[warp].wait(round + 1);
        const auto give = [&](auto scaled) {
#pragma unroll
            for (u32 block = 0; block < COLUMNS / 16; block++) {
                Vec<u32, 4> words;
                EACH_LANE(4) words[lane] = pack<T>(scaled(all[8 * block + 2 * lane]), scaled(all[8 * block + 2 * lane + 1]));
                store_matrices(&shared.sums[warp].at(lane_index() % 16, 2 * block + lane_index() / 16), words);
            }
        };
        if (alpha == 1) give([](f32 sum) { return sum; });
        else give([&](f32 sum) { return alpha * sum; });
        shared.given[warp].arrive();
    }
}

// The epilogue goes through a warp's sums in passes of 4 x 64, in each of which a lane has 8 neighbours in a row. It
// reads the inputs of PASSES at once, having asked the L2 cache for them before it waited for the sums.
constexpr u32 ALL_PASSES = COLUMNS / 16;

struct Spot {
    // In the handover, and in the results.
    u32 line, vector;
    INDEX row, column;

    DEVICE Spot(uint2 tile, u32 warp, u32 pass)
        : line(pass % 4 * 4 + lane_index() / 8), vector(pass / 4 * 8 + lane_index() % 8),
          row(tile.x + warp * 16 + line), column(tile.y + vector * 8) {}

    DEVICE Spot lower(u32 passes) const {
        Spot spot = *this;
        return spot.line += 4 * passes, spot.row += 4 * passes, spot;
    }

    DEVICE bool is_inside(const Shape& shape) const { return row < shape.m && column < shape.n; }
};

#define VARIES(N) (BY_ROW >> N & 1)
#define ADDRESS(N, Elem, How) ((Elem*)operands.at[N] + (VARIES(N) * at.row * strides.of[N][1] + at.column * lane_stride<How>(strides.of[N][0])))
#define PREFETCH(N, Elem, How) if (VARIES(N)) asm volatile("prefetch.global.L2 [%0];" ::"l"(ADDRESS(N, Elem, How)));
#define HOLD(N, Elem, How) Lanes<Elem, 8> held##N[PASSES];
#define READ(N, Elem, How) if (VARIES(N) || pass == 0) held##N[pass] = Lanes<Elem, 8>::read<How>(ADDRESS(N, Elem, How), strides.of[N][0]);
#define ELEMENT(N, Elem, How) const Acc<Elem> in##N = held##N[VARIES(N) * pass][lane];
#define RAMP(N) const i64 ramp##N = ramp_value(at.row * strides.of[N][1] + (at.column + lane) * strides.of[N][0]);
#define RESULTS(N, Elem, How, value) Acc<Elem> results##N[8];
#define RESULT(N, Elem, How, value) results##N[lane] = value;
#define WRITE(N, Elem, How, value) Lanes<Elem, 8>::narrowed(results##N).write<How>(ADDRESS(N, Elem, How), 1);

DEVICE void run_epilogue(const Shape& shape, const Operands& operands, const Strides& strides, const Scalars<SCALARS>& scalars, Shared& shared) {
    const u32 warp = shuffle(warp_index() % WARPS, 0);
    EACH_TILE(shape) {
        const uint2 corner = shape.corner(tile);
#pragma unroll 2
        for (u32 pass = 0; pass < ALL_PASSES; pass++) {
            const Spot at(corner, warp, pass);
            if (at.is_inside(shape)) { INPUTS(PREFETCH) }
        }
        shared.given[warp].wait(round);
#pragma unroll 1
        for (u32 done = 0; done < ALL_PASSES; done += PASSES) {
            const Spot first(corner, warp, done);
            if (!first.is_inside(shape)) continue;
            INPUTS(HOLD)
#pragma unroll
            for (u32 pass = 0; pass < PASSES; pass++) {
                Spot at = first.lower(pass);
                at.row = min(at.row, (INDEX)shape.m - 1);
                INPUTS(READ)
            }
#pragma unroll
            for (u32 pass = 0; pass < PASSES; pass++) {
                const Spot at = first.lower(pass);
                const auto sums = bit_cast<Lanes<T, 8>>(shared.sums[warp].at(at.line, at.vector));
                OUTPUTS(RESULTS)
                EACH_LANE(8) {
                    const f32 accumulator = sums[lane];
                    INPUTS(ELEMENT)
                    RAMPS(RAMP)
                    EVALUATE
                    OUTPUTS(RESULT)
                }
                if (at.row < shape.m) { OUTPUTS(WRITE) }
            }
        }
        shared.taken[warp].arrive();
    }
}

extern "C" __global__ __launch_bounds__(5 * 128, 1) void matmul_hopper(
    const __grid_constant__ Maps maps, const Shape shape, f32 alpha, const Operands operands, const Strides strides,
    const Scalars<SCALARS> scalars) {
    extern __shared__ __align__(1024) u8 memory[];
    Shared& shared = *(Shared*)memory;
    if (threadIdx.x == 0) {
        for (u32 stage = 0; stage < STAGES; stage++) shared.copied[stage].init(1), shared.multiplied[stage].init(WARPS * CLUSTER);
        for (u32 warp = 0; warp < WARPS; warp++) shared.given[warp].init(32), shared.taken[warp].init(32);
        publish_shared();
    }
    if constexpr (CLUSTER > 1) cluster_sync();
    else __syncthreads();
    await_earlier_kernels();
    const u32 group = shuffle(threadIdx.x / 128, 0);
    if (group < 2) {
        if (PIECES > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");
        multiply(shape, alpha, shared);
    } else if (group < 4) {
        if (PIECES > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 64;");
        run_epilogue(shape, operands, strides, scalars, shared);
    } else {
        if (PIECES > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
        if (threadIdx.x % 128 == 0) copy_factors(maps, shape, shared);
    }
}
