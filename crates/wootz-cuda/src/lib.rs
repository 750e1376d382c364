//! Internal to wootz: the CUDA back end.
