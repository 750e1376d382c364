; Kernels that the interpreter must stop, and kernels that must be declined.
; Each kernel takes `in`, `out`, its position in the grid and its index in the threadgroup.
target triple = "air64-apple-macosx14.0.0"

@_ZZ4fillE4tile = internal addrspace(3) global [16 x i32] undef, align 4

declare void @air.wg.barrier(i32, i32)
declare i32 @air.no_such_thing.i32(i32)
declare i64 @air.popcount.i32(i32)
declare void @__tensorops_impl_matmul2d_op_run()

define void @copy(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

define void @read_before(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %previous = sub i32 %i, 1
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %previous)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

define void @write_input(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  call void @put(i32 addrspace(1)* %in, i32 %i, i32 0)
  ret void
}

define void @overrun_tile(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %at = getelementptr [16 x i32], [16 x i32] addrspace(3)* @_ZZ4fillE4tile, i32 0, i32 %thread
  store i32 0, i32 addrspace(3)* %at
  ret void
}

define void @read_unwritten_tile(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %at = getelementptr [16 x i32], [16 x i32] addrspace(3)* @_ZZ4fillE4tile, i32 0, i32 %thread
  %x = load i32, i32 addrspace(3)* %at
  store i32 1, i32 addrspace(3)* %at
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

define void @overrun_local(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %local = alloca [4 x i32]
  %at = getelementptr [4 x i32], [4 x i32]* %local, i32 0, i32 %i
  store i32 0, i32* %at
  ret void
}

define void @misaligned(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %bytes = bitcast i32 addrspace(1)* %out to i8 addrspace(1)*
  %at = getelementptr i8, i8 addrspace(1)* %bytes, i32 %i
  %word = bitcast i8 addrspace(1)* %at to i32 addrspace(1)*
  store i32 0, i32 addrspace(1)* %word, align 4
  ret void
}

; Threads below in[0] wait at one barrier, and the rest at another.
define void @two_barriers(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %split = call i32 @get(i32 addrspace(1)* %in, i32 0)
  %low = icmp ult i32 %thread, %split
  br i1 %low, label %first, label %second
first:
  call void @air.wg.barrier(i32 2, i32 1)
  ret void
second:
  call void @air.wg.barrier(i32 2, i32 1)
  ret void
}

define void @endless(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  br label %again
again:
  %stuck = icmp eq i32 %i, 37
  br i1 %stuck, label %again, label %done
done:
  ret void
}

define void @trap(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  unreachable
}

define void @unknown_intrinsic(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %x = call i32 @air.no_such_thing.i32(i32 %i)
  ret void
}

define void @unknown_signature(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %x = call i64 @air.popcount.i32(i32 %i)
  ret void
}

define void @tensor(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  call void @__tensorops_impl_matmul2d_op_run()
  ret void
}

; No fault, but more values than can be live at once.
define void @long(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %x = call i32 @add_147456(i32 %i)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

define internal i32 @add_9(i32 %x0) {
  %x1 = add i32 %x0, 1
  %x2 = add i32 %x1, 1
  %x3 = add i32 %x2, 1
  %x4 = add i32 %x3, 1
  %x5 = add i32 %x4, 1
  %x6 = add i32 %x5, 1
  %x7 = add i32 %x6, 1
  %x8 = add i32 %x7, 1
  %x9 = add i32 %x8, 1
  ret i32 %x9
}

define internal i32 @add_36(i32 %x0) {
  %x1 = call i32 @add_9(i32 %x0)
  %x2 = call i32 @add_9(i32 %x1)
  %x3 = call i32 @add_9(i32 %x2)
  %x4 = call i32 @add_9(i32 %x3)
  ret i32 %x4
}

define internal i32 @add_144(i32 %x0) {
  %x1 = call i32 @add_36(i32 %x0)
  %x2 = call i32 @add_36(i32 %x1)
  %x3 = call i32 @add_36(i32 %x2)
  %x4 = call i32 @add_36(i32 %x3)
  ret i32 %x4
}

define internal i32 @add_576(i32 %x0) {
  %x1 = call i32 @add_144(i32 %x0)
  %x2 = call i32 @add_144(i32 %x1)
  %x3 = call i32 @add_144(i32 %x2)
  %x4 = call i32 @add_144(i32 %x3)
  ret i32 %x4
}

define internal i32 @add_2304(i32 %x0) {
  %x1 = call i32 @add_576(i32 %x0)
  %x2 = call i32 @add_576(i32 %x1)
  %x3 = call i32 @add_576(i32 %x2)
  %x4 = call i32 @add_576(i32 %x3)
  ret i32 %x4
}

define internal i32 @add_9216(i32 %x0) {
  %x1 = call i32 @add_2304(i32 %x0)
  %x2 = call i32 @add_2304(i32 %x1)
  %x3 = call i32 @add_2304(i32 %x2)
  %x4 = call i32 @add_2304(i32 %x3)
  ret i32 %x4
}

define internal i32 @add_36864(i32 %x0) {
  %x1 = call i32 @add_9216(i32 %x0)
  %x2 = call i32 @add_9216(i32 %x1)
  %x3 = call i32 @add_9216(i32 %x2)
  %x4 = call i32 @add_9216(i32 %x3)
  ret i32 %x4
}

define internal i32 @add_147456(i32 %x0) {
  %x1 = call i32 @add_36864(i32 %x0)
  %x2 = call i32 @add_36864(i32 %x1)
  %x3 = call i32 @add_36864(i32 %x2)
  %x4 = call i32 @add_36864(i32 %x3)
  ret i32 %x4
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
!air.kernel = !{!10, !11, !12, !13, !14, !15, !16, !17, !18, !19, !20, !21, !22, !23}
!0 = !{!1, !2, !{i32 2, !"air.thread_position_in_grid"}, !{i32 3, !"air.thread_index_in_threadgroup"}}
!1 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.arg_name", !"in"}
!2 = !{i32 1, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read_write", !"air.arg_name", !"out"}
!3 = !{i32 2, i32 6, i32 0}
!4 = !{!"Metal", i32 3, i32 1, i32 0}
!10 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @copy, !{}, !0}
!11 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @read_before, !{}, !0}
!12 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @write_input, !{}, !0}
!13 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @overrun_tile, !{}, !0}
!14 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @read_unwritten_tile, !{}, !0}
!15 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @overrun_local, !{}, !0}
!16 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @misaligned, !{}, !0}
!17 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @two_barriers, !{}, !0}
!18 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @endless, !{}, !0}
!19 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @trap, !{}, !0}
!20 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @unknown_intrinsic, !{}, !0}
!21 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @unknown_signature, !{}, !0}
!22 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @tensor, !{}, !0}
!23 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @long, !{}, !0}
