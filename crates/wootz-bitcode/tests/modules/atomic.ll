; LLVM's own atomics, which AIR does not use: it calls intrinsics.
define void @count(i32* %counter) {
  %old = atomicrmw add i32* %counter, i32 1 monotonic
  ret void
}
