// Half-precision products with short sums, on the tensor cores of Ampere and later. ragged.rs explains the
// method and describes the structs. Defines:
//   IN, OUT                        f16 or bf16; and that or f32
//   WARPS, SIXTEENS                a warp takes SIXTEENS times 16 rows at once
//   DEPTH                          the length of the sum, rounded up to a multiple of 16
//   A_ALONG_SUM, B_ALONG_SUM       whether a factor's stored rows run along the sum
//   UNIT                           results in the aligned unit that rows are shifted to
#include "mma.cuh"
#include "results.cuh"

// A lane makes a vector of results from each step, and four lanes share a row.
constexpr int PER = PER_VECTOR<OUT>, STEP = 4 * PER;

struct Factor {
    u64 batch_stride, leading;
};

struct Geometry {
    u32 m, n, k, width, sets, sets_per_block;
    Divisor spacing, down, across;
};

// Term `term` of a factor's row (for A) or column (for B), given where that line's first term is.
template <bool AlongSum> DEVICE u32 term_of(const IN* line, const Factor& of, u32 term, bool exists) {
    return exists ? line[AlongSum ? term : term * of.leading].bits : 0;
}

// Terms `term` and `term + 1`, or zeros where the sum has ended.
template <bool AlongSum> DEVICE u32 pair_of(const IN* line, const Factor& of, u32 term, u32 k) {
    return __byte_perm(term_of<AlongSum>(line, of, term, term < k), term_of<AlongSum>(line, of, term + 1, term + 1 < k), 0x5410);
}

// Where a column of the panel starts, in bytes. The gaps put the eight that `ldmatrix` reads in different banks.
DEVICE u32 place(u32 column) { return column * (2 * DEPTH + 16) + column / PER * 32; }

// Copies `count` columns of B, from column `first` on. Those outside B repeat its last, and make no result.
DEVICE void fill_panel(char* panel, const IN* b, const Factor& of, u32 first, u32 count, const Geometry& g) {
    if constexpr (B_ALONG_SUM) {
        constexpr int LANES = DEPTH <= 16 ? 8 : DEPTH <= 32 ? 16 : 32, WORDS = ceil_div(DEPTH / 2, LANES);
        constexpr int ROUND = 32 * WARPS / LANES, COLUMNS = ceil_div(16, WORDS);
        const u32 term = threadIdx.x % LANES * 2;
#pragma unroll 1
        for (u32 column = threadIdx.x / LANES; column < count; column += COLUMNS * ROUND) {
            u32 words[COLUMNS][WORDS];
#pragma unroll
            for (int i = 0; i < COLUMNS; i++) {
                const IN* line = b + min(first + min(column + i * ROUND, count - 1), g.n - 1) * of.leading;
#pragma unroll
                for (int w = 0; w < WORDS; w++) words[i][w] = pair_of<true>(line, of, term + 2 * LANES * w, g.k);
            }
#pragma unroll
            for (int i = 0; i < COLUMNS * WORDS; i++) {
                const u32 to = column + i / WORDS * ROUND, at = term + 2 * LANES * (i % WORDS);
                if (to < count && at < DEPTH) *(u32*)(panel + place(to) + 2 * at) = words[i / WORDS][i % WORDS];
            }
        }
    } else {
#pragma unroll 2
        for (u32 item = threadIdx.x; item < ceil_div(count, 32u) * 32 * (DEPTH / 16); item += 32 * WARPS) {
            const u32 column = item / (2 * DEPTH) * 32 + lane_index(), term = item / 32 % (DEPTH / 16) * 16;
            const IN* line = b + min(first + column, g.n - 1) + term * of.leading;
            Vec<u32, 8> words;
#pragma unroll
            for (int w = 0; w < 8; w++) words[w] = pair_of<false>(line, of, 2 * w, g.k - term);
            if (column < count) store((u32*)(panel + place(column)) + term / 2, words);
        }
    }
}

// A lane's vector of results in row `half` of its two, given what was there.
DEVICE uint4 finish(const f32 (&sums)[PER / 2][4], int half, uint4 before, const Results& scale) {
    const auto old = bit_cast<Vec<OUT, PER>>(before);
    Vec<f32, PER> values;
#pragma unroll
    for (int e = 0; e < PER; e++) {
        values[e] = sums[e / 2][2 * half + e % 2];
        if constexpr (SCALES) values[e] = scale.alpha.times(values[e]);
        if constexpr (ADDS) values[e] += scale.beta.times(widen(old[e]));
    }
    Vec<u32, 4> words;
#pragma unroll
    for (int w = 0; w < 4; w++) {
        if constexpr (is_half<OUT>) words[w] = pack<OUT>(values[2 * w], values[2 * w + 1]);
        else words[w] = __float_as_uint(values[w]);
    }
    return bit_cast<uint4>(words);
}

// A warp makes the set of rows that starts at `top`, as far as the panel that starts at column `left` reaches.
DEVICE void make_rows(OUT* c, const IN* a, const Factor& of_a, const char* panel, u32 top, u32 left, const Geometry& g,
                      const Results& scale) {
    const u32 lane = lane_index(), row = top + lane / 4 * g.spacing.value, eight = 8 * g.spacing.value;
    u32 fragments[SIXTEENS][DEPTH / 16][4];
#pragma unroll
    for (int r = 0; r < 2 * SIXTEENS; r++) {
        const IN* line = a + min(row + r * eight, g.m - 1) * (A_ALONG_SUM ? of_a.leading : 1);
#pragma unroll
        for (int t = 0; t < DEPTH / 8; t++) {
            const u32 k = t < DEPTH / 8 - 2 ? DEPTH : g.k;
            fragments[r / 2][t / 2][t % 2 * 2 + r % 2] = pair_of<A_ALONG_SUM>(line, of_a, 8 * t + lane % 4 * 2, k);
        }
    }

    // The product's columns are dealt out so that each lane's results are neighbours.
    const u32 skew = misalignment<UNIT>(c + (u64)top * g.n);
    u32 addresses[PER / 4];
#pragma unroll
    for (int j = 0; j < PER / 4; j++) {
        const u32 column = UNIT - skew + lane % 8 / 2 * PER + 4 * j + lane / 16 * 2 + lane % 2;
        addresses[j] = shared_address(panel) + place(column) + (lane & 8) * 2;
    }
    const int end = min(left + g.width, g.n + skew) - skew, own = lane % 4 * PER;
    int column = left - skew;
    c += (u64)row * g.n + own;
#pragma unroll 1
    for (u32 offset = 0; column < end; column += STEP, offset += place(STEP)) {
        const bool whole = column >= 0 && column + STEP <= (int)g.n;
        const u32 inside = whole ? ALL_ELEMENTS<PER> : column + own <= -PER ? 0 : elements_inside<PER>(column + own, (int)g.n);
        const auto vector = [&](int r) { return c + (u64)(r * eight) * g.n + column; };
        uint4 before[2 * SIXTEENS] = {};
#pragma unroll
        for (int r = 0; r < 2 * SIXTEENS; r++) {
            if (ADDS && inside != 0 && row + r * eight < g.m) before[r] = *(const uint4*)vector(r);
        }
        f32 sums[SIXTEENS][PER / 2][4] = {};
#pragma unroll
        for (int i = 0; i < DEPTH / 16 * (PER / 4); i++) {
            const int t = i / (PER / 4), j = i % (PER / 4);
            uint4 b;
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(b.x), "=r"(b.y), "=r"(b.z), "=r"(b.w) : "r"(addresses[j] + offset + 32 * t));
#pragma unroll
            for (int s = 0; s < SIXTEENS; s++) {
                multiply_add<IN>(sums[s][2 * j], fragments[s][t], b.x, b.y);
                multiply_add<IN>(sums[s][2 * j + 1], fragments[s][t], b.z, b.w);
            }
        }
#pragma unroll
        for (int r = 0; r < 2 * SIXTEENS; r++) {
            const uint4 results = finish(sums[r / 2], r % 2, before[r], scale);
            if (row + r * eight >= g.m) continue;
            // The compiler splits a plain store of this into words.
            if (inside == ALL_ELEMENTS<PER>) __stwb((uint4*)vector(r), results);
            else if (!whole) store_some(vector(r), bit_cast<Vec<OUT, PER>>(results), inside);
        }
    }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, 2)
matmul_ragged(Results results, const IN* a, const IN* b, Factor of_a, Factor of_b, const __grid_constant__ Geometry g) {
    await_earlier_kernels();
    extern __shared__ __align__(16) char panel[];
    const u32 strip = blockIdx.x / g.across, matrix = strip / g.down, left = blockIdx.x % g.across * g.width;
    fill_panel(panel, b + matrix * of_b.batch_stride, of_b, left - UNIT, g.width + UNIT, g);
    __syncthreads();
    const u32 first = strip % g.down * g.sets_per_block, end = min(first + g.sets_per_block, g.sets);
#pragma unroll 1
    for (u32 set = first + warp_index(); set < end; set += WARPS) {
        const u32 top = set / g.spacing * g.spacing.value * (16 * SIXTEENS) + set % g.spacing;
        if (top < g.m) make_rows(results.start + (u64)matrix * g.m * g.n, a + matrix * of_a.batch_stride, of_a, panel, top, left, g, results);
    }
}
