// Which of a step's scores count, and what is added to them.
#pragma once
#include "attention/products.cuh"

// For each of a lane's two rows, a bit for each of its entries that is visible.
struct Mask {
    u32 bits[2];
    bool hides_any;  // in the whole warp. Without it, and with no bias, the bits are all set

    DEVICE bool shows(u32 half, u32 entry) const { return bits[half] >> entry & 1; }

    DEVICE void hide(Scores& scores, Real stand_in) const {
        scores.each([&](Real& score, u32 half, u32 entry) { score = shows(half, entry) ? score : stand_in; });
    }
};

// The bits of a lane's entries whose columns are below `limit`.
DEVICE u32 entries_below(i32 limit) {
    const i32 past_first = min(max(limit, 0), COLUMNS) - (i32)own_column(0) + 8;
    return __funnelshift_lc(~0u, 0, past_first / 8u * 2 + min(past_first % 8u, 2u) - 2);
}

// A lane's two rows of an item.
struct OwnRows {
    const Problem& p;
    const Item item;
    Range keys[2];  // if they are queries, what they see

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
        Mask mask = {{~0u, ~0u}, __any_sync(ALL_LANES, !sees_all(step)) != 0};
        if (mask.hides_any || BIAS != NO_BIAS) within_ranges(step, mask);
        if constexpr (BIAS == BOOLEAN) {
            const Mask ranges = mask;
            Scores unused;
            each_bias(step, ranges, unused, [&](Real, u32 shown, u32 half, u32 entry) { mask.bits[half] &= ~((shown == 0) << entry); });
            mask.hides_any = true;
        }
        return mask;
    }

    // Multiplies the scores by the scale, and adds the bias.
    DEVICE void scale_and_bias(const Step& step, const Mask& mask, Scores& scores) const {
        if constexpr (BIAS == ADDED) each_bias(step, mask, scores, [&](Real& score, Real bias, u32, u32) { score = score * p.scale + bias; });
        else scores.each([&](Real& score, u32, u32) { score *= p.scale; });
    }

private:
    // This lane's say in whether the warp sees the whole step.
    DEVICE bool sees_all(const Step& step) const {
        bool all = true;
        if constexpr (ROWS_ARE_KEYS) {
            all = step.columns_left >= COLUMNS;
#pragma unroll
            for (u32 first = 0; first < COLUMNS; first += 32) {
                all &= step.records[(first + lane_index()) % COLUMNS].keys.covers(item.first_row + warp_index() * 16, 16);
            }
        } else {
#pragma unroll
            for (u32 half = 0; half < 2; half++) all &= keys[half].covers(step.first_column, COLUMNS) | !exists(half);
        }
        return all;
    }

    DEVICE void within_ranges(const Step& step, Mask& mask) const {
        if constexpr (ROWS_ARE_KEYS) {
            mask.bits[0] = mask.bits[1] = entries_below(step.columns_left);
#pragma unroll
            for (u32 entry = 0; entry < Scores::ENTRIES; entry++) {
                const Range seen = step.records[own_column(entry)].keys;
#pragma unroll
                for (u32 half = 0; half < 2; half++) {
                    if (!seen.holds(token(half))) mask.bits[half] &= ~(1u << entry);
                }
            }
        } else {
#pragma unroll
            for (u32 half = 0; half < 2; half++) {
                const Range range = keys[half];
                mask.bits[half] = entries_below(range.end - step.first_column) & ~entries_below(range.start - step.first_column);
            }
        }
    }
};
