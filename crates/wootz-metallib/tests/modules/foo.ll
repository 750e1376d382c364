; The smallest kernel, as an older compiler writes it for iOS:  kernel void foo() {}
target triple = "air64-apple-ios15.4.0"

define void @foo() {
  ret void
}

!air.version = !{!0}
!air.language_version = !{!1}
!air.kernel = !{!2}
!0 = !{i32 2, i32 4, i32 0}
!1 = !{!"Metal", i32 2, i32 4, i32 0}
!2 = !{void ()* @foo, !{}, !{}}
