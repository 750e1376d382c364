//! Internal to wootz: lowers AIR kernels, interprets them and emits CUDA source.
