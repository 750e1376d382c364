; A kernel for macOS 26.
target triple = "air64_v28-apple-macosx26.0.0"

define void @newer() {
  ret void
}

!air.version = !{!0}
!air.language_version = !{!1}
!air.kernel = !{!2}
!0 = !{i32 2, i32 8, i32 0}
!1 = !{!"Metal", i32 4, i32 0, i32 0}
!2 = !{void ()* @newer, !{}, !{}}
