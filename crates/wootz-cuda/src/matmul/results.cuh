// Where a product's sums go (results.rs). Settings: OUT; SCALES and ADDS, unless alpha is 1 and beta is 0.
// With an epilogue: its OPERANDS, WALKS and SCALARS; EPILOGUE_INPUTS, the members that hold its inputs;
// EPILOGUE_LOADS, which `read` them; and EPILOGUE, which stores its other outputs and returns the first.
#pragma once
#include "product.cuh"
#include "program.cuh"

struct Coefficient {
    f64 re, im;

    template <class Value> DEVICE Value times(Value x) const {
        if constexpr (!is_complex<Value>) return (Value)re * x;
        else return im == 0 ? c64{(f32)re * x.re, (f32)re * x.im} : c64{(f32)re, (f32)im} * x;
    }
};

// One of the results. The compiler works out only the members that are used.
struct Spot {
    u64 offset, matrix, row, column;
};

struct Results {
    OUT* start;
    Coefficient alpha, beta;
    WideDivisor rows, columns;
#ifdef EPILOGUE
    void* operands[OPERANDS];
    u64 strides[WALKS][3];
    Scalars<SCALARS> scalars;

    struct Inputs { EPILOGUE_INPUTS };
    template <class Read> DEVICE Inputs fetch(const Spot& at, Read read) const { return {EPILOGUE_LOADS}; }
#else
    // What a result is made from besides its sum. Fetching it early hides the latency.
    struct Inputs { OUT old; };
    template <class Read> DEVICE Inputs fetch(const Spot& at, Read read) const { return {ADDS ? read(start[at.offset]) : OUT{}}; }
#endif

    DEVICE Inputs fetch(const Spot& at) const { return fetch(at, [](const auto& input) { return input; }); }

    // Brings them into the L2 cache, which may be done before earlier kernels have ended.
    DEVICE void prefetch(const Spot& at) const {
        fetch(at, [](const auto& input) {
            asm volatile("prefetch.global.L2 [%0];" ::"l"(&input));
            return input;
        });
    }

    DEVICE Spot at(u64 matrix, u64 row, u64 column) const {
        return {(matrix * rows.value + row) * columns.value + column, matrix, row, column};
    }

    DEVICE Spot at(u64 offset) const {
        const u64 line = offset / columns;
        return {offset, line / rows, line % rows, offset % columns};
    }

    // One that is so many rows and columns further on in the same matrix.
    DEVICE Spot beyond(const Spot& at, u64 down, u64 across) const {
        return {at.offset + down * columns.value + across, at.matrix, at.row + down, at.column + across};
    }

    // The element that the caller must store at `start + at.offset`.
    template <class Value> DEVICE OUT make(const Spot& at, Value sum, const Inputs& inputs) const {
        const Value scaled = SCALES ? alpha.times(sum) : sum;
#ifdef EPILOGUE
        EPILOGUE
#else
        const Number<OUT> result = element<Number<OUT>>(scaled);
        return element<OUT>(ADDS ? result + beta.times(number(inputs.old)) : result);
#endif
    }

    template <class Value> DEVICE void put(const Spot& at, Value sum, const Inputs& inputs) const {
        start[at.offset] = make(at, sum, inputs);
    }

    template <class Value> DEVICE void put(const Spot& at, Value sum) const { put(at, sum, fetch(at)); }
};
