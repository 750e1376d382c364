; Kernels with other arguments than two buffers.
target triple = "air64-apple-macosx14.0.0"

%Record = type <{ <3 x i16>, <3 x i16>, <3 x i16>, <3 x i16>, <3 x i16>, i16, i16, i16, i16, i16, i16, i32 }>
%Texture = type opaque

@step.MTL_FC_INIT_0_Dv2_i = internal addrspace(2) externally_initialized constant <2 x i32> undef, section "air.fc_initializer", align 8
@extra.MTL_FC_INIT_7_b = internal addrspace(2) externally_initialized constant i8 undef, section "air.fc_initializer", align 1
@product = internal addrspace(2) global i32 0, align 4
@has_extra = internal addrspace(2) global i8 0, align 1
@llvm.global_ctors = appending global [1 x { i32, void ()*, i8* }] [{ i32, void ()*, i8* } { i32 65535, void ()* @init, i8* null }]

declare i1 @air.is_function_constant_defined(i8 addrspace(2)*)
declare i32 @air.simd_sum.u.i32(i32)
declare void @air.wg.barrier(i32, i32)

; constant int product = step.x * step.y; constant bool has_extra = is_function_constant_defined(extra);
define internal void @init() section "air.static_init" {
  %step = load <2 x i32>, <2 x i32> addrspace(2)* @step.MTL_FC_INIT_0_Dv2_i
  %x = extractelement <2 x i32> %step, i32 0
  %y = extractelement <2 x i32> %step, i32 1
  %product = mul i32 %x, %y
  store i32 %product, i32 addrspace(2)* @product
  %defined = call i1 @air.is_function_constant_defined(i8 addrspace(2)* @extra.MTL_FC_INIT_7_b)
  %flag = zext i1 %defined to i8
  store i8 %flag, i8 addrspace(2)* @has_extra
  ret void
}

; Reverses each threadgroup's part of `data` through `scratch`, and adds `product` and `addend`.
; Like Apple's own kernels, it reads `addend` even when that is switched off.
define void @reverse(i32 addrspace(1)* %data, i32 addrspace(2)* %addend, i32 addrspace(1)* %unused, i32 addrspace(3)* %scratch, i32 %i, i32 %thread, i32 %threads) {
  %at = getelementptr i32, i32 addrspace(1)* %data, i32 %i
  %x = load i32, i32 addrspace(1)* %at
  %mine = getelementptr i32, i32 addrspace(3)* %scratch, i32 %thread
  store i32 %x, i32 addrspace(3)* %mine
  call void @air.wg.barrier(i32 2, i32 1)
  %from_end = xor i32 %thread, -1
  %opposite = add i32 %threads, %from_end
  %theirs = getelementptr i32, i32 addrspace(3)* %scratch, i32 %opposite
  %y = load i32, i32 addrspace(3)* %theirs
  %product = load i32, i32 addrspace(2)* @product
  %extra.at = getelementptr i32, i32 addrspace(2)* %addend, i32 %thread
  %extra = load i32, i32 addrspace(2)* %extra.at
  %partial = add i32 %y, %product
  %sum = add i32 %partial, %extra
  store i32 %sum, i32 addrspace(1)* %at
  ret void
}

; Records each thread's built-ins, and the number of lanes in its simdgroup.
define void @built_ins(%Record addrspace(1)* %out, <3 x i32> %position, <3 x i32> %grid,
    <3 x i16> %thread_position_in_threadgroup,
    <3 x i16> %threads_per_threadgroup,
    <3 x i16> %dispatch_threads_per_threadgroup,
    <3 x i16> %threadgroup_position_in_grid,
    <3 x i16> %threadgroups_per_grid,
    i16 %thread_index_in_threadgroup,
    i16 %thread_index_in_simdgroup,
    i16 %simdgroup_index_in_threadgroup,
    i16 %simdgroups_per_threadgroup,
    i16 %quadgroup_index_in_threadgroup) {
  %x = extractelement <3 x i32> %position, i32 0
  %y = extractelement <3 x i32> %position, i32 1
  %z = extractelement <3 x i32> %position, i32 2
  %width = extractelement <3 x i32> %grid, i32 0
  %height = extractelement <3 x i32> %grid, i32 1
  %plane = mul i32 %z, %height
  %line = add i32 %plane, %y
  %start = mul i32 %line, %width
  %index = add i32 %start, %x
  %lanes = call i32 @air.simd_sum.u.i32(i32 1)
  %r0 = insertvalue %Record zeroinitializer, <3 x i16> %thread_position_in_threadgroup, 0
  %r1 = insertvalue %Record %r0, <3 x i16> %threads_per_threadgroup, 1
  %r2 = insertvalue %Record %r1, <3 x i16> %dispatch_threads_per_threadgroup, 2
  %r3 = insertvalue %Record %r2, <3 x i16> %threadgroup_position_in_grid, 3
  %r4 = insertvalue %Record %r3, <3 x i16> %threadgroups_per_grid, 4
  %r5 = insertvalue %Record %r4, i16 %thread_index_in_threadgroup, 5
  %r6 = insertvalue %Record %r5, i16 %thread_index_in_simdgroup, 6
  %r7 = insertvalue %Record %r6, i16 %simdgroup_index_in_threadgroup, 7
  %r8 = insertvalue %Record %r7, i16 %simdgroups_per_threadgroup, 8
  %r9 = insertvalue %Record %r8, i16 %quadgroup_index_in_threadgroup, 9
  %record = insertvalue %Record %r9, i32 %lanes, 11
  %at = getelementptr %Record, %Record addrspace(1)* %out, i32 %index
  store %Record %record, %Record addrspace(1)* %at, align 2
  ret void
}

define void @paint(%Texture addrspace(1)* %image) {
  ret void
}

!air.version = !{!0}
!air.language_version = !{!1}
!air.kernel = !{!2, !3, !4}
!air.function_constants = !{!5, !6}
!0 = !{i32 2, i32 6, i32 0}
!1 = !{!"Metal", i32 3, i32 1, i32 0}
!2 = !{void (i32 addrspace(1)*, i32 addrspace(2)*, i32 addrspace(1)*, i32 addrspace(3)*, i32, i32, i32)* @reverse, !{}, !7, !{!"air.max_work_group_size", i32 256}}
!3 = !{void (%Record addrspace(1)*, <3 x i32>, <3 x i32>, <3 x i16>, <3 x i16>, <3 x i16>, <3 x i16>, <3 x i16>, i16, i16, i16, i16, i16)* @built_ins, !{}, !8}
!4 = !{void (%Texture addrspace(1)*)* @paint, !{}, !{!{i32 0, !"air.texture", !"air.location_index", i32 0, i32 1, !"air.write", !"air.arg_type_name", !"texture2d<float, write>", !"air.arg_name", !"image"}}}
!5 = !{<2 x i32> addrspace(2)* @step.MTL_FC_INIT_0_Dv2_i, !"int2", !"step", i32 0, i1 true}
!6 = !{i8 addrspace(2)* @extra.MTL_FC_INIT_7_b, !"bool", !"extra", i32 7, i1 false}
!7 = !{
  !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.arg_type_align_size", i32 4, !"air.arg_name", !"data"},
  !{i32 1, !"air.function_constant", !{i8 addrspace(2)* @has_extra, !"bool", !"has_extra"}, !"air.buffer", !"air.buffer_size", i32 32, !"air.location_index", i32 4, i32 1, !"air.read", !"air.arg_name", !"addend"},
  !{i32 2, !"air.buffer", !"air.location_index", i32 5, i32 1, !"air.read_write", !"air.arg_name", !"unused"},
  !{i32 3, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.arg_name", !"scratch"},
  !{i32 4, !"air.thread_position_in_grid", !"air.arg_type_name", !"uint"},
  !{i32 5, !"air.thread_index_in_threadgroup", !"air.arg_type_name", !"uint"},
  !{i32 6, !"air.threads_per_threadgroup", !"air.arg_type_name", !"uint"}}
!8 = !{
  !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.arg_name", !"out"},
  !{i32 1, !"air.thread_position_in_grid", !"air.arg_type_name", !"uint3"},
  !{i32 2, !"air.threads_per_grid", !"air.arg_type_name", !"uint3"},
  !{i32 3, !"air.thread_position_in_threadgroup", !"air.arg_type_name", !"ushort3"},
  !{i32 4, !"air.threads_per_threadgroup", !"air.arg_type_name", !"ushort3"},
  !{i32 5, !"air.dispatch_threads_per_threadgroup", !"air.arg_type_name", !"ushort3"},
  !{i32 6, !"air.threadgroup_position_in_grid", !"air.arg_type_name", !"ushort3"},
  !{i32 7, !"air.threadgroups_per_grid", !"air.arg_type_name", !"ushort3"},
  !{i32 8, !"air.thread_index_in_threadgroup", !"air.arg_type_name", !"ushort"},
  !{i32 9, !"air.thread_index_in_simdgroup", !"air.arg_type_name", !"ushort"},
  !{i32 10, !"air.simdgroup_index_in_threadgroup", !"air.arg_type_name", !"ushort"},
  !{i32 11, !"air.simdgroups_per_threadgroup", !"air.arg_type_name", !"ushort"},
  !{i32 12, !"air.quadgroup_index_in_threadgroup", !"air.arg_type_name", !"ushort"}}
