//! Internal to wootz: the CPU back end.
