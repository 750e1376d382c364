// Brings operands into the layouts that cuDNN is fastest with, and results back. Defines: T, THREADS.
#include "element.cuh"

#ifdef ENTRY_transpose_planes
// The shape of the matrices on one side. `columns` may include padding, which is written as zeros.
struct Side {
    u32 rows, columns;
};

// Transposes a stack of packed matrices, a TILE_ROWS x TILE_COLUMNS tile of the input for each block.
// A row of the input is a whole number of READ_VEC elements, and one of the output of WRITE_VEC.
extern "C" __global__ void __launch_bounds__(THREADS)
transpose_planes(T* out, const T* in, Side to, Side from, Divisor down, Divisor across) {
    await_earlier_kernels();
    constexpr int PITCH = TILE_COLUMNS + (sizeof(T) == 2 ? 2 : 1), COUNT = TILE_ROWS * TILE_COLUMNS;
    __shared__ __align__(16) T tile[TILE_ROWS * PITCH];
    const u32 rest = blockIdx.x / across;
    const u32 top = rest % down * TILE_ROWS, left = blockIdx.x % across * TILE_COLUMNS;
    in += (u64)(rest / down) * from.rows * from.columns;
    out += (u64)(rest / down) * to.rows * to.columns;

    constexpr int READS = COUNT / (THREADS * READ_VEC);
    Vec<T, READ_VEC> read[READS] = {};
#pragma unroll
    for (int i = 0; i < READS; i++) {
        const u32 at = (i * THREADS + threadIdx.x) * READ_VEC, row = top + at / TILE_COLUMNS, column = left + at % TILE_COLUMNS;
        if (row < from.rows && column < from.columns) read[i] = load<READ_VEC>(in + (row * from.columns + column));
    }
#pragma unroll
    for (int i = 0; i < READS; i++) {
        const u32 at = (i * THREADS + threadIdx.x) * READ_VEC;
#pragma unroll
        for (int e = 0; e < READ_VEC; e++) tile[at / TILE_COLUMNS * PITCH + at % TILE_COLUMNS + e] = read[i][e];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT / (THREADS * WRITE_VEC); i++) {
        const u32 at = (i * THREADS + threadIdx.x) * WRITE_VEC, row = left + at / TILE_ROWS, column = top + at % TILE_ROWS;
        Vec<T, WRITE_VEC> written;
#pragma unroll
        for (int e = 0; e < WRITE_VEC; e++) written[e] = tile[(at % TILE_ROWS + e) * PITCH + at / TILE_ROWS];
        if (row < to.rows && column < to.columns) store(out + (row * to.columns + column), written);
    }
}
#endif

#ifdef ENTRY_rearrange_filter
// The order of a filter's elements.
struct Order {
    u32 filters, channels, filter_stride, channel_stride, tap_stride;
};

// Copies a filter into another order, reversing its taps if FLIP. What the source lacks becomes zeros.
// Threads follow the order that has the channels last.
extern "C" __global__ void __launch_bounds__(THREADS)
rearrange_filter(T* out, const T* in, Order to, Order from, Divisor channels, Divisor taps) {
    await_earlier_kernels();
    const u32 index = blockIdx.x * THREADS + threadIdx.x, rest = index / channels;
    const u32 channel = index % channels, tap = rest % taps, filter = rest / taps;
    if (filter >= to.filters) return;
    const u32 source = filter * from.filter_stride + channel * from.channel_stride + (FLIP ? taps.value - 1 - tap : tap) * from.tap_stride;
    out[filter * to.filter_stride + channel * to.channel_stride + tap * to.tap_stride] =
        filter < from.filters && channel < from.channels ? in[source] : T{};
}
#endif
