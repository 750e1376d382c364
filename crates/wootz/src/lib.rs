//! Array operations with gradients on an asynchronous queue, for CPU, CUDA and wgpu.
