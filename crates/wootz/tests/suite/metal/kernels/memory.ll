; Block copies, odd accesses, atomics and matrices.
; Each kernel takes `in`, `out`, its position in the grid and its index in the threadgroup.
target triple = "air64-apple-macosx14.0.0"

%Pair = type { i32, i32 }
@counter = internal addrspace(3) global i32 undef, align 4
@squares = internal addrspace(2) constant [4 x i16] [i16 0, i16 1, i16 4, i16 9], align 2

declare void @llvm.memcpy.p0i8.p1i8.i32(i8*, i8 addrspace(1)*, i32, i1)
declare void @llvm.memcpy.p1i8.p0i8.i32(i8 addrspace(1)*, i8*, i32, i1)
declare void @llvm.memmove.p0i8.p0i8.i32(i8*, i8*, i32, i1)
declare void @llvm.memset.p0i8.i32(i8*, i8, i32, i1)
declare void @air.wg.barrier(i32, i32)
declare i32 @air.atomic.global.add.u.i32(i32 addrspace(1)*, i32, i32, i32, i1)
declare i32 @air.atomic.global.sub.s.i32(i32 addrspace(1)*, i32, i32, i32, i1)
declare i32 @air.atomic.global.min.s.i32(i32 addrspace(1)*, i32, i32, i32, i1)
declare float @air.atomic.global.add.f32(float addrspace(1)*, float, i32, i32, i1)
declare i32 @air.atomic.global.cmpxchg.weak.i32(i32 addrspace(1)*, i32*, i32, i32, i32, i32, i1)
declare void @air.atomic.local.store.i32(i32 addrspace(3)*, i32, i32, i32, i1)
declare i32 @air.atomic.local.load.i32(i32 addrspace(3)*, i32, i32, i1)
declare i32 @air.atomic.local.add.u.i32(i32 addrspace(3)*, i32, i32, i32, i1)
declare <64 x float> @air.simdgroup_matrix_8x8_load.v64f32.p1f32(float addrspace(1)*, i64, <2 x i64>, i1)
declare <64 x float> @air.simdgroup_matrix_8x8_init_diag.v64f32.f32(float)
declare <64 x float> @air.simdgroup_matrix_8x8_multiply_accumulate.v64f32.v64f32.v64f32.v64f32(<64 x float>, <64 x float>, <64 x float>)
declare void @air.simdgroup_matrix_8x8_store.v64f32.p1f32(<64 x float>, float addrspace(1)*, <2 x i64>, <2 x i64>, <2 x i64>)

; Sixteen bytes of 0xAB, with the first i % 13 from `in`; then those move up by three.
define void @copies(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %local = alloca [16 x i8], align 4
  %bytes = bitcast [16 x i8]* %local to i8*
  %source = bitcast i32 addrspace(1)* %in to i8 addrspace(1)*
  %len = urem i32 %i, 13
  call void @llvm.memset.p0i8.i32(i8* align 4 %bytes, i8 -85, i32 16, i1 false)
  call void @llvm.memcpy.p0i8.p1i8.i32(i8* %bytes, i8 addrspace(1)* %source, i32 %len, i1 false)
  %shifted = getelementptr i8, i8* %bytes, i32 3
  call void @llvm.memmove.p0i8.p0i8.i32(i8* %shifted, i8* %bytes, i32 %len, i1 false)
  %rows = bitcast i32 addrspace(1)* %out to [16 x i8] addrspace(1)*
  %row = getelementptr [16 x i8], [16 x i8] addrspace(1)* %rows, i32 %i, i32 0
  call void @llvm.memcpy.p1i8.p0i8.i32(i8 addrspace(1)* align 4 %row, i8* align 4 %bytes, i32 16, i1 false)
  ret void
}

define internal void @clobber(%Pair* byval(%Pair) %pair) {
  store %Pair zeroinitializer, %Pair* %pair
  ret void
}

; The word at byte i of `in`, plus an entry of a table, after a callee has overwritten its own copy of both.
define void @oddities(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %bytes = bitcast i32 addrspace(1)* %in to i8 addrspace(1)*
  %byte = getelementptr i8, i8 addrspace(1)* %bytes, i32 %i
  %packed = bitcast i8 addrspace(1)* %byte to i32 addrspace(1)*
  %word = load i32, i32 addrspace(1)* %packed, align 1
  %index = and i32 %i, 3
  %entry = getelementptr [4 x i16], [4 x i16] addrspace(2)* @squares, i32 0, i32 %index
  %short = load i16, i16 addrspace(2)* %entry
  %square = zext i16 %short to i32
  %half = insertvalue %Pair undef, i32 %word, 0
  %whole = insertvalue %Pair %half, i32 %square, 1
  %pair = alloca %Pair
  store %Pair %whole, %Pair* %pair
  call void @clobber(%Pair* byval(%Pair) %pair)
  %kept = load %Pair, %Pair* %pair
  %first = extractvalue %Pair %kept, 0
  %second = extractvalue %Pair %kept, 1
  %sum = add i32 %first, %second
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %sum)
  ret void
}

; out = { the sum, its negative, the least of -x, the count as a float, the exclusive or by compare-exchange }.
define void @atomics(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
entry:
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %minus = sub i32 0, %x
  %at.1 = getelementptr i32, i32 addrspace(1)* %out, i32 1
  %at.2 = getelementptr i32, i32 addrspace(1)* %out, i32 2
  %at.3 = getelementptr i32, i32 addrspace(1)* %out, i32 3
  %at.4 = getelementptr i32, i32 addrspace(1)* %out, i32 4
  %count = bitcast i32 addrspace(1)* %at.3 to float addrspace(1)*
  call i32 @air.atomic.global.add.u.i32(i32 addrspace(1)* %out, i32 %x, i32 0, i32 2, i1 true)
  call i32 @air.atomic.global.sub.s.i32(i32 addrspace(1)* %at.1, i32 %x, i32 0, i32 2, i1 true)
  call i32 @air.atomic.global.min.s.i32(i32 addrspace(1)* %at.2, i32 %minus, i32 0, i32 2, i1 true)
  call float @air.atomic.global.add.f32(float addrspace(1)* %count, float 1.0, i32 0, i32 2, i1 true)
  %guess = alloca i32
  store i32 0, i32* %guess
  br label %try
try:
  %expected = load i32, i32* %guess
  %wanted = xor i32 %expected, %x
  %found = call i32 @air.atomic.global.cmpxchg.weak.i32(i32 addrspace(1)* %at.4, i32* %guess, i32 %wanted, i32 0, i32 0, i32 2, i1 true)
  %swapped = icmp eq i32 %found, %expected
  br i1 %swapped, label %done, label %try
done:
  ret void
}

; Every thread counts itself in, and then spins until all 64 have.
define void @spin(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
entry:
  call void @air.atomic.local.store.i32(i32 addrspace(3)* @counter, i32 0, i32 0, i32 1, i1 true)
  call void @air.wg.barrier(i32 2, i32 1)
  call i32 @air.atomic.local.add.u.i32(i32 addrspace(3)* @counter, i32 1, i32 0, i32 1, i1 true)
  br label %wait
wait:
  %seen = call i32 @air.atomic.local.load.i32(i32 addrspace(3)* @counter, i32 0, i32 1, i1 true)
  %all = icmp eq i32 %seen, 64
  br i1 %all, label %done, label %wait
done:
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %seen)
  ret void
}

; From a matrix with rows of 10: the block at (row 1, column 2) times the transpose of that at (0, 0), plus 5 I.
; The loads have the signature of AIR 2.6, and the store that of 2.8.
define void @matrices(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %from = bitcast i32 addrspace(1)* %in to float addrspace(1)*
  %to = bitcast i32 addrspace(1)* %out to float addrspace(1)*
  %a = call <64 x float> @air.simdgroup_matrix_8x8_load.v64f32.p1f32(float addrspace(1)* %from, i64 10, <2 x i64> <i64 2, i64 1>, i1 false)
  %b = call <64 x float> @air.simdgroup_matrix_8x8_load.v64f32.p1f32(float addrspace(1)* %from, i64 10, <2 x i64> zeroinitializer, i1 true)
  %c = call <64 x float> @air.simdgroup_matrix_8x8_init_diag.v64f32.f32(float 5.0)
  %d = call <64 x float> @air.simdgroup_matrix_8x8_multiply_accumulate.v64f32.v64f32.v64f32.v64f32(<64 x float> %a, <64 x float> %b, <64 x float> %c)
  call void @air.simdgroup_matrix_8x8_store.v64f32.p1f32(<64 x float> %d, float addrspace(1)* %to, <2 x i64> <i64 8, i64 8>, <2 x i64> <i64 1, i64 8>, <2 x i64> zeroinitializer)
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
!air.kernel = !{!10, !11, !12, !13, !14}
!0 = !{!1, !2, !{i32 2, !"air.thread_position_in_grid"}, !{i32 3, !"air.thread_index_in_threadgroup"}}
!1 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.arg_name", !"in"}
!2 = !{i32 1, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read_write", !"air.arg_name", !"out"}
!3 = !{i32 2, i32 6, i32 0}
!4 = !{!"Metal", i32 3, i32 1, i32 0}
!10 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @copies, !{}, !0}
!11 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @oddities, !{}, !0}
!12 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @atomics, !{}, !0}
!13 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @spin, !{}, !0}
!14 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @matrices, !{}, !0}
