// A row program. The planner (source.rs) supplies, ahead of this file's text:
//   COLUMN_SUMS(X)  X(operand, type) for each sum of columns; the operand has a row for each block
//   RUN_ROW         the passes over one row, written with the parts in the headers
// With RESIDENT, that many blocks share a multiprocessor, and each team goes on from row to row.
#include "program.cuh"
#include "rows/folds.cuh"
#include "rows/operands.cuh"

// Division by one of a row's values, as a product and a step that corrects its rounding.
template <class Real> struct Reciprocal {
    Real scale, divisor, inverse;

    // Both numbers are scaled where the inverse would leave the normal range.
    DEVICE void set(Real by) {
        constexpr Real LARGE = sizeof(Real) == 4 ? 0x1p100 : 0x1p1000, SHIFT = sizeof(Real) == 4 ? 0x1p64 : 0x1p128;
        scale = fabs(by) < 1 / LARGE ? SHIFT : fabs(by) > LARGE ? 1 / SHIFT : 1;
        divisor = by * scale;
        inverse = 1 / divisor;
    }

    // The correction would turn an infinity into NaN, and lose the sign of a zero.
    DEVICE Real times(Real x) const {
        const Real scaled = x * scale, rough = scaled * inverse;
        const Real corrected = fma(fma(-divisor, rough, scaled), inverse, rough);
        return corrected < rough || corrected > rough ? corrected : rough;
    }
};

#define DECLARE(N, Real) ColumnSum<Real> column##N;
#define STORE(N, Real) column##N.store((Real*)operands.at[N], columns, counts.len);

#if RESIDENT
#define BOUNDS THREADS, RESIDENT
#else
#define BOUNDS THREADS
#endif

extern "C" __global__ __launch_bounds__(BOUNDS) void rows(
    const Operands operands, const Counts counts, const Divisor parts, const Extents extents, const Strides strides,
    const Scalars<SCALARS> scalars, u32* status) {
    if constexpr (CLUSTER > 1) open_mailboxes();
    const Place place(parts);
    const INDEX stride = (INDEX)gridDim.x * UNITS;
    const auto stretch_of = [&](const Row& row, bool is_live) {
        const u64 start = (u64)operands.at[LEADER] / LEADER_SIZE + row.at.offset(strides.of[LEADER]);
        return Stretch(place, counts, extents, start, is_live);
    };
    await_earlier_kernels();

    COLUMN_SUMS(DECLARE)
    INDEX first = place.first_unit;
    do {
        const Row row(first, counts, extents), next(first + PREFETCH * stride, counts, extents);
        const Stretch stretch = stretch_of(row, row.is_live);
        const auto fail = [&] { if (row.is_live) *status = 1; };
        RUN_ROW
    } while (RESIDENT && (first += stride) < (INDEX)counts.units);

    const Stretch columns = stretch_of(Row(place.first_unit, counts, extents), true);
    COLUMN_SUMS(STORE)
}
