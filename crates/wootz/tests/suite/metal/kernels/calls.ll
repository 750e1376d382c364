; Recursion, and intrinsics that came with PyTorch and Metal 3.2.
; Each kernel takes `in`, `out`, its position in the grid and its index in the threadgroup.
target triple = "air64-apple-macosx15.0.0"

declare half @air.nextafter.f16(half, half)
declare i32 @air.load.system_coherent.volatile.i32.p1i32(i32 addrspace(1)*)
declare void @air.store.system_coherent.volatile.i32.p1i32(i32, i32 addrspace(1)*)

define void @triangles(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %n = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %x = call i32 @triangle(i32 %n)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

; 0 + 1 + ... + n, with n kept in memory across the call.
define internal i32 @triangle(i32 %n) {
  %kept = alloca i32
  store i32 %n, i32* %kept
  %zero = icmp eq i32 %n, 0
  br i1 %zero, label %stop, label %recurse
stop:
  ret i32 0
recurse:
  %less = sub i32 %n, 1
  %below = call i32 @triangle(i32 %less)
  %own = load i32, i32* %kept
  %sum = add i32 %below, %own
  ret i32 %sum
}

define void @fibonacci(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %n = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %x = call i32 @fib(i32 %n)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

define internal i32 @fib(i32 %n) {
  %small = icmp ult i32 %n, 2
  br i1 %small, label %stop, label %recurse
stop:
  ret i32 %n
recurse:
  %one = sub i32 %n, 1
  %two = sub i32 %n, 2
  %a = call i32 @fib(i32 %one)
  %b = call i32 @fib(i32 %two)
  %sum = add i32 %a, %b
  ret i32 %sum
}

; Steps from the low half of each word towards its high half.
define void @next_half(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %from = getelementptr i32, i32 addrspace(1)* %in, i32 %i
  %word = call i32 @air.load.system_coherent.volatile.i32.p1i32(i32 addrspace(1)* %from)
  %pair = bitcast i32 %word to <2 x half>
  %x = extractelement <2 x half> %pair, i32 0
  %y = extractelement <2 x half> %pair, i32 1
  %next = call half @air.nextafter.f16(half %x, half %y)
  %bits = bitcast half %next to i16
  %wide = zext i16 %bits to i32
  %to = getelementptr i32, i32 addrspace(1)* %out, i32 %i
  call void @air.store.system_coherent.volatile.i32.p1i32(i32 %wide, i32 addrspace(1)* %to)
  ret void
}

define internal i32 @get(i32 addrspace(1)* %array, i32 %index) {
  %at = getelementptr i32, i32 addrspace(1)* %array, i32 %index
  %value = load i32, i32 addrspace(1)* %at
  ret i32 %value
}

define internal void @put(i32 addrspace(1)* %array, i32 %index, i32 %value) {
  %at = getelementptr i32, i32 addrspace(1)* %array, i32 %index
  store i32 %value, i32 addrspace(1)* %at
  ret void
}

!air.version = !{!3}
!air.language_version = !{!4}
!air.kernel = !{!10, !11, !12}
!0 = !{!1, !2, !{i32 2, !"air.thread_position_in_grid"}, !{i32 3, !"air.thread_index_in_threadgroup"}}
!1 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.arg_name", !"in"}
!2 = !{i32 1, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read_write", !"air.arg_name", !"out"}
!3 = !{i32 2, i32 6, i32 0}
!4 = !{!"Metal", i32 3, i32 1, i32 0}
!10 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @triangles, !{}, !0}
!11 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @fibonacci, !{}, !0}
!12 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @next_half, !{}, !0}
