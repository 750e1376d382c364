// Moves a graph's report of a data error to its launch's own word.
#include "element.cuh"

extern "C" __global__ void move_status(u32* to, u32* from) {
    await_earlier_kernels();
    if (*from != 0) *to = 1, *from = 0;
}
