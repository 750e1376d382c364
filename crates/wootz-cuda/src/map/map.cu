// An elementwise program. The planner supplies, ahead of this file's text:
//   OUTPUTS(X)  X(operand, type, mode, value) for each output
//   INPUTS(X)   X(operand, type, mode) for each input
//   RAMPS(X)    X(number) for each ramp, numbered on after the operands
//   EVALUATE    statements that compute the values from inN and rampN
// A thread takes UNROLL vectors of WIDTH neighbours along the innermost axis, and loads them all before it stores.
// If WRAPS, the outputs are packed and vectors run on from each row into the next; the last may be short.
// With a TILE above 1, that many threads in a row first step along the next axis, where an input is contiguous.
#include "access.cuh"
#include "program.cuh"

// Unless vectors wrap, the innermost extent counts vectors. The next counts tiles, and `elements` includes their padding.
struct Walk {
    INDEX elements, tiled_len;
    const Extents& extents;
    const Strides& strides;

    DEVICE Position<0, RANK> of_element(INDEX element) const { return {element, extents}; }

    DEVICE Position<0, RANK> of_vector(INDEX vector) const {
        Position<0, RANK> at(WRAPS ? vector * WIDTH : (Bits<INDEX>)vector / TILE, extents, WRAPS ? 1 : WIDTH);
        if constexpr (TILE > 1) at.along[1 % RANK] = at.along[1 % RANK] * TILE + threadIdx.x % TILE;
        return at;
    }

    DEVICE bool has(INDEX vector) const {
        return vector * WIDTH < elements && (TILE == 1 || of_vector(vector).along[1 % RANK] < tiled_len);
    }

    template <Mode How, class Elem> DEVICE Lanes<Elem, WIDTH> read(const Elem* input, int operand, INDEX vector) const {
        const auto& own = strides.of[operand];
        if constexpr (How == PACKED) return Lanes<Elem, WIDTH>::template read<How>(input + vector * WIDTH, 1);
        const auto at = of_vector(vector);
        if (WRAPS && (RANK > 1 || How != SAME) && (RANK > 1 ? (INDEX)extents.of[0].value : elements) - at.along[0] < WIDTH) {
            Vec<Elem, WIDTH> scattered;
            EACH_LANE(WIDTH) scattered[lane] = input[of_element(min(vector * WIDTH + lane, elements - 1)).offset(own)];
            return Lanes<Elem, WIDTH>::of(scattered);
        }
        return Lanes<Elem, WIDTH>::template read<How>(input + at.offset(own, lane_stride<How>(own[0])), own[0]);
    }

    template <Mode How, class Elem>
    DEVICE void write(Elem* output, int operand, INDEX vector, const Acc<Elem> (&values)[WIDTH]) const {
        const auto& own = strides.of[operand];
        const auto lanes = Lanes<Elem, WIDTH>::narrowed(values);
        const INDEX first = vector * WIDTH;
        if (!WRAPS) lanes.template write<How>(output + of_vector(vector).offset(own, lane_stride<How>(own[0])), own[0]);
        else if (first + WIDTH <= elements) lanes.template write<How>(output + first, 1);
        else store_some(output + first, bit_cast<Vec<Elem, WIDTH>>(lanes), (1u << elements - first) - 1);
    }
};

#define HOLD(N, Elem, How) Lanes<Elem, WIDTH> held##N[UNROLL];
#define READ(N, Elem, How) held##N[step] = walk.read<How>((const Elem*)operands.at[N], N, first + step * THREADS);
#define ELEMENT(N, Elem, How) const Acc<Elem> in##N = held##N[step][lane];
#define RAMP(N) const i64 ramp##N = ramp_value(at.offset(walk.strides.of[N]) + lane * walk.strides.of[N][0]);
#define RESULTS(N, Elem, How, value) Acc<Elem> results##N[WIDTH];
#define RESULT(N, Elem, How, value) results##N[lane] = value;
#define WRITE(N, Elem, How, value) walk.write<How>((Elem*)operands.at[N], N, vector, results##N);

DEVICE void run_block(u32 block, const Walk& walk, const Operands& operands, const Scalars<SCALARS>& scalars, u32* status) {
    const INDEX first = (INDEX)block * (THREADS * UNROLL) + threadIdx.x;
    INPUTS(HOLD)
#pragma unroll
    for (int step = 0; step < UNROLL; step++) {
        if (!walk.has(first + step * THREADS)) continue;
        INPUTS(READ)
    }
#pragma unroll
    for (int step = 0; step < UNROLL; step++) {
        const INDEX vector = first + step * THREADS;
        if (!walk.has(vector)) continue;
        const auto at = walk.of_vector(vector);
        OUTPUTS(RESULTS)
        EACH_LANE(WIDTH) {
            // The last vector may compute on what lies past the end.
            const auto fail = [&] { if (!WRAPS || vector * WIDTH + lane < walk.elements) *status = 1; };
            INPUTS(ELEMENT)
            RAMPS(RAMP)
            EVALUATE
            OUTPUTS(RESULT)
        }
        OUTPUTS(WRITE)
    }
}

#ifdef ENTRY_map
extern "C" __global__ __launch_bounds__(THREADS) void map(
    const Operands operands, u64 elements, u64 tiled_len, const Extents extents, const Strides strides,
    const Scalars<SCALARS> scalars, u32* status) {
    await_earlier_kernels();
    run_block(blockIdx.x, {(INDEX)elements, (INDEX)tiled_len, extents, strides}, operands, scalars, status);
}
#endif

#ifdef ENTRY_map_batch
// Up to MEMBERS maps of one axis, each with a run of the blocks. Unused members start past the last block.
struct Members {
    u64 elements[MEMBERS];
    u32 first_block[MEMBERS];
};
struct MemberOperands { Operands of[MEMBERS]; };

extern "C" __global__ __launch_bounds__(THREADS) void map_batch(
    const __grid_constant__ MemberOperands operands, const __grid_constant__ Members members, const Strides strides,
    const Scalars<SCALARS> scalars, u32* status) {
    u32 member = 0;
#pragma unroll
    for (u32 step = 256; step > 0; step /= 2) {
        if (step < MEMBERS && member + step < MEMBERS && members.first_block[member + step] <= blockIdx.x) member += step;
    }
    await_earlier_kernels();
    const Extents unused = {};
    const Walk walk = {(INDEX)members.elements[member], 0, unused, strides};
    run_block(blockIdx.x - members.first_block[member], walk, operands.of[member], scalars, status);
}
#endif
