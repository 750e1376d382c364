// Keeps its stream busy.
#include "element.cuh"

DEVICE u64 now() {
    u64 nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

extern "C" __global__ void delay(u64 nanoseconds) {
    await_earlier_kernels();
    for (const u64 start = now(); now() - start < nanoseconds;) __nanosleep(1000);
}
