// A row program. The planner (source.rs) supplies, ahead of this file's text:
//   COLUMN_SUMS(X)  X(operand, type) for each sum of columns; the operand has a row for each block
//   RUN_ROW         the passes over one row, written with the parts in the headers
// A PERSISTENT block has a multiprocessor to itself, and each of its teams goes on from row to row.
#include "program.cuh"
#include "rows/arithmetic.cuh"
#include "rows/folds.cuh"
#include "rows/operands.cuh"

#define DECLARE(N, Real) ColumnSum<Real> column##N;
#define STORE(N, Real) column##N.store((Real*)operands.at[N], columns, counts.len);

#if PERSISTENT
#define BOUNDS THREADS, 1
#else
#define BOUNDS THREADS
#endif

extern "C" __global__ __launch_bounds__(BOUNDS) void rows(
    const Operands operands, const Counts counts, const Divisor parts, const Extents extents, const Strides strides,
    const Scalars<SCALARS> scalars, u32* status) {
    if constexpr (CLUSTER > 1) open_mailboxes();
    const GridPosition place(parts);
    const INDEX stride = (INDEX)gridDim.x * UNITS;
    const auto stretch_of = [&](const Row& row, bool is_live) {
        const u64 start = (u64)operands.at[LEADER] / LEADER_SIZE + row.at.offset(strides.of[LEADER]);
        return Stretch(place, counts, extents, start, is_live);
    };
    await_earlier_kernels();

    COLUMN_SUMS(DECLARE)
    INDEX first = place.first_unit;
    do {
        const Row row(first, counts, extents), next(first + stride, counts, extents);
        const Stretch stretch = stretch_of(row, row.is_live);
        const auto fail = [&] { if (row.is_live) *status = 1; };
        RUN_ROW
    } while (PERSISTENT && (first += stride) < (INDEX)counts.units);

    const Stretch columns = stretch_of(Row(place.first_unit, counts, extents), true);
    COLUMN_SUMS(STORE)
}
