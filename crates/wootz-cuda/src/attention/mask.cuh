// Which of a step's scores count, and what is added to them.
#pragma once
#include "attention/products.cuh"

// A bit for each of a lane's scores that is visible, where it is cheapest to put.
struct Mask {
    u32 bits[2];
    bool hides_any;  // in the whole warp

    static DEVICE u32 word(u32 half, u32 entry) { return ROWS_ARE_KEYS ? entry / 16 : half; }
    static DEVICE u32 bit(u32 half, u32 entry) { return ROWS_ARE_KEYS ? entry % 2 * 16 + half * 8 + entry % 16 / 2 : entry; }

    DEVICE bool shows_any() const { return __any_sync(ALL_LANES, bits[0] | bits[1]); }
    DEVICE bool shows(u32 half, u32 entry) const { return (word(half, entry) ? bits[1] : bits[0]) >> bit(half, entry) & 1; }

    // It goes in the order of the bits, so that one instruction unpacks several.
    DEVICE void hide(Scores& scores, Real stand_in) const {
        if (!hides_any) return;
        constexpr u32 RUN = ROWS_ARE_KEYS && Scores::ENTRIES > 16 ? 16 : Scores::ENTRIES;
#pragma unroll
        for (u32 i = 0; i < 2 * Scores::ENTRIES; i++) {
            const u32 half = ROWS_ARE_KEYS ? i / (RUN / 2) % 2 : i / RUN;
            const u32 entry = ROWS_ARE_KEYS ? i / (2 * RUN) * RUN + i % (RUN / 2) * 2 + i / RUN % 2 : i % RUN;
            scores(half, entry) = shows(half, entry) ? scores(half, entry) : stand_in;
        }
    }
};

constexpr u32 ALL_ENTRIES = ~0u >> (32 - Scores::ENTRIES);

DEVICE u32 bits_below(i32 count) { return __funnelshift_lc(~0u, 0, max(count, 0)); }

// How many of a lane's entries are before `column`, over as many steps as it takes. It is negative below 0.
DEVICE i32 entries_before(i32 column) { return (column >> 3) * 2 + min(max((column & 7) - (i32)own_column(0), 0), 2); }

// Swaps bit i of each byte in quad j with bit j of that byte in quad i.
DEVICE u32 transpose_across_quads(u32 word) {
#pragma unroll
    for (u32 distance = 4; distance > 0; distance /= 2) {
        const bool is_high = lane_index() / 4 & distance;
        const u32 low_bits = distance == 4 ? 0x0f0f0f0f : distance == 2 ? 0x33333333 : 0x55555555, kept = is_high ? ~low_bits : low_bits;
        const u32 other = shuffle_xor(word, 4 * distance);
        word = word & kept | __funnelshift_l(other, other, is_high ? 32 - distance : distance) & ~kept;
    }
    return word;
}

// A lane's two rows of an item.
struct OwnRows {
    const Problem& p;
    const Item item;
    // If they are queries: their records, and the first and the end of their visible entries, counted from `origin`.
    Record records[2];
    u32 origin;
    i32 entries[2][2];

    // `record_of(half)` is asked of queries that exist. Steps start a multiple of COLUMNS from `origin`.
    template <class Source> DEVICE OwnRows(const Problem& p, const Item& item, u32 origin, Source record_of)
        : p(p), item(item), records{}, origin(origin) {
#pragma unroll
        for (u32 half = 0; half < 2 && !ROWS_ARE_KEYS; half++) {
            // The others are never stored, so they need no hiding unless there is a bias to keep within.
            records[half].keys.end = BIAS == NO_BIAS ? greatest<i32>() : 0;
            if (exists(half)) records[half] = record_of(half);
            const Range keys = records[half].keys;
            entries[half][0] = entries_before(keys.start - origin), entries[half][1] = entries_before(keys.end - origin);
        }
    }

    DEVICE bool exists(u32 half) const { return item.has(p, own_row(half)); }
    DEVICE u32 head(u32 half) const { return item.head_of(own_row(half)); }
    DEVICE u32 token(u32 half) const { return item.token_of(own_row(half)); }
    DEVICE u64 index(u32 half) const { return p.index(item.batch, head(half), token(half)); }

    DEVICE void store(u32 result, Sums& sums) const {
#pragma unroll
        for (u32 half = 0; half < 2; half++) {
            store_row(p.results[result].at(item.batch, head(half), token(half)), exists(half), sums, half);
        }
    }

    // Calls `visit(score, bias, half, entry)` for each score, with a bias of 0 where `mask` hides it.
    template <class Visit> DEVICE void each_bias(const Step& step, const Mask& mask, Scores& scores, Visit visit) const {
        const u64 row_stride = p.bias_strides[ROWS_ARE_KEYS ? 3 : 2];
        const u64 column_stride = ADJACENT_BIAS ? 1 : p.bias_strides[ROWS_ARE_KEYS ? 2 : 3];
        const auto line = [&](u32 half) {
            const u64 matrix = item.batch * p.bias_strides[0] + (ROWS_ARE_KEYS ? step.head : head(half)) * p.bias_strides[1];
            return p.bias + matrix + token(half) * row_stride + (step.first_column + own_column(0)) * column_stride;
        };
        const decltype(line(0)) lines[2] = {line(0), line(1)};
        scores.each([&](Real& score, u32 half, u32 entry) {
            const auto* bias = lines[half] + (own_column(entry) - own_column(0)) * column_stride;
            visit(score, mask.shows(half, entry) ? widen(*bias) : 0, half, entry);
        });
    }

    DEVICE Mask mask(const Step& step) const {
        const Mask ranges = ROWS_ARE_KEYS ? by_columns(step) : by_rows(step);
        if constexpr (BIAS != BOOLEAN) return ranges;
        Mask mask = {{ranges.bits[0], ranges.bits[1]}, true};
        Scores unused;
        each_bias(step, ranges, unused, [&](Real&, Real shown, u32 half, u32 entry) {
            if (shown == 0) mask.bits[Mask::word(half, entry)] &= ~(1u << Mask::bit(half, entry));
        });
        return mask;
    }

    // Whether the scale can wait for the exponent, which takes a multiplication anyway.
    DEVICE bool can_scale_late() const { return BIAS != ADDED && p.scale > (Real)1e-30; }

    // Multiplies the scores by the scale, and adds the bias.
    DEVICE void scale_and_bias(const Step& step, const Mask& mask, Scores& scores) const {
        if constexpr (BIAS == ADDED) each_bias(step, mask, scores, [&](Real& score, Real bias, u32, u32) { score = score * p.scale + bias; });
        else scores.each([&](Real& score, u32, u32) { score *= p.scale; });
    }

private:
    DEVICE Mask by_rows(const Step& step) const {
        const i32 passed = (step.first_column - origin) / 4;
        Mask mask;
#pragma unroll
        for (u32 half = 0; half < 2; half++) {
            mask.bits[half] = bits_below(entries[half][1] - passed) & ~bits_below(entries[half][0] - passed) & ALL_ENTRIES;
        }
        mask.hides_any = __any_sync(ALL_LANES, (mask.bits[0] & mask.bits[1]) != ALL_ENTRIES);
        return mask;
    }

    // Each lane finds which of the warp's 16 keys two of the queries see, and the lanes then exchange those bits.
    DEVICE Mask by_columns(const Step& step) const {
        constexpr u32 WORDS = ceil_div(COLUMNS, 64);
        const u32 first_key = item.first_row + warp_index() * 16;
        Mask mask = {};
        bool sees_all = true;
#pragma unroll
        for (u32 word = 0; word < WORDS; word++) {
            const u32 column = word * 64 + lane_index() * 2;
            if (COLUMNS % 64 != 0 && column >= COLUMNS) continue;
            const auto seen_by = [&](u32 query) {
                const Range seen = step.records[query].keys;
                return bits_below(seen.end - first_key) & ~bits_below(seen.start - first_key) & -(u32)(query < step.columns_left);
            };
            mask.bits[word] = seen_by(column) & 0xffff | seen_by(column + 1) << 16;
            sees_all &= mask.bits[word] == ~0u;
        }
        mask.hides_any = !__all_sync(ALL_LANES, sees_all);
#pragma unroll
        for (u32 word = 0; word < WORDS; word++) mask.bits[word] = mask.hides_any ? transpose_across_quads(mask.bits[word]) : ~0u;
        return mask;
    }
};
