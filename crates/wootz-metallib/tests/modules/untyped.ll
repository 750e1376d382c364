; A built-in argument whose metadata leaves out its type, which reflection data cannot do without.
target triple = "air64-apple-macosx14.0.0"

define void @untyped(i32 %position) {
  ret void
}

!air.kernel = !{!0}
!0 = !{void (i32)* @untyped, !{}, !{!{i32 0, !"air.thread_position_in_grid"}}}
