//! Internal to wootz: a reader for the LLVM bitcode in AIR modules.
