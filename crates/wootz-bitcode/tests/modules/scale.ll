; A kernel with the metadata that Apple's compiler would give this source:
;
;   constant bool has_bias [[function_constant(3)]];
;   struct Range { float low; float high; };
;   struct Options { Range range; uint counts[2]; };
;
;   [[max_total_threads_per_threadgroup(256)]]
;   kernel void scale(device float* data [[buffer(0)]], constant Options& options [[buffer(1)]],
;                     const device float* bias [[buffer(2), function_constant(has_bias)]],
;                     threadgroup float* spare [[threadgroup(0)]], uint i [[thread_position_in_grid]]) {
;     threadgroup float3 tile[5];
;     data[i] = data[i] * options.range.high + (has_bias ? bias[i] : 0);
;   }
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-f32:32:32-v96:128:128-n8:16:32"
target triple = "air64-apple-macosx14.0.0"

%Range = type { float, float }
%Options = type { %Range, [2 x i32] }

@has_bias.MTL_FC_INIT_3_b = internal addrspace(2) externally_initialized constant i8 undef, section "air.fc_initializer", align 1
@has_bias = internal addrspace(2) global i8 undef, align 1
@tile = internal addrspace(3) global [5 x <3 x float>] undef, align 16
@llvm.global_ctors = appending global [1 x { i32, void ()*, i8* }] [{ i32, void ()*, i8* } { i32 65535, void ()* @init, i8* null }]

define internal void @init() section "air.static_init" {
  %value = load i8, i8 addrspace(2)* @has_bias.MTL_FC_INIT_3_b, align 1
  store i8 %value, i8 addrspace(2)* @has_bias, align 1
  ret void
}

define void @scale(float addrspace(1)* %data, %Options addrspace(2)* %options, float addrspace(1)* %bias, float addrspace(3)* %spare, i32 %i) {
entry:
  %index = zext i32 %i to i64
  %flag = load i8, i8 addrspace(2)* @has_bias, align 1
  %biased = icmp ne i8 %flag, 0
  br i1 %biased, label %fetch, label %finish
fetch:
  %bias.at = getelementptr float, float addrspace(1)* %bias, i64 %index
  %fetched = load float, float addrspace(1)* %bias.at, align 4
  br label %finish
finish:
  %offset = phi float [ 0.0, %entry ], [ %fetched, %fetch ]
  %high.at = getelementptr %Options, %Options addrspace(2)* %options, i64 0, i32 0, i32 1
  %high = load float, float addrspace(2)* %high.at, align 4
  %at = getelementptr float, float addrspace(1)* %data, i64 %index
  %old = load float, float addrspace(1)* %at, align 4
  %scaled = fmul float %old, %high
  %new = fadd float %scaled, %offset
  store float %new, float addrspace(1)* %at, align 4
  ret void
}

!air.version = !{!0}
!air.language_version = !{!1}
!air.kernel = !{!2}
!air.function_constants = !{!3}
!0 = !{i32 2, i32 6, i32 0}
!1 = !{!"Metal", i32 3, i32 1, i32 0}
!2 = !{void (float addrspace(1)*, %Options addrspace(2)*, float addrspace(1)*, float addrspace(3)*, i32)* @scale, !{}, !{!4, !5, !6, !7, !8}, !{!"air.max_work_group_size", i32 256}}
!3 = !{i8 addrspace(2)* @has_bias.MTL_FC_INIT_3_b, !"bool", !"has_bias", i32 3, i1 true}
!4 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.address_space", i32 1, !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"float", !"air.arg_name", !"data"}
!5 = !{i32 1, !"air.buffer", !"air.buffer_size", i32 16, !"air.location_index", i32 1, i32 1, !"air.read", !"air.address_space", i32 2, !"air.struct_type_info", !9, !"air.arg_type_size", i32 16, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"Options", !"air.arg_name", !"options"}
!6 = !{i32 2, !"air.function_constant", !{i8 addrspace(2)* @has_bias, !"bool", !"has_bias"}, !"air.buffer", !"air.location_index", i32 2, i32 1, !"air.read", !"air.address_space", i32 1, !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"float", !"air.arg_name", !"bias"}
!7 = !{i32 3, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"float", !"air.arg_name", !"spare"}
!8 = !{i32 4, !"air.thread_position_in_grid", !"air.arg_type_name", !"uint", !"air.arg_name", !"i"}
!9 = !{!"air.struct_type_info", !10, i32 0, i32 8, i32 0, !"Range", !"range", i32 8, i32 4, i32 2, !"uint", !"counts"}
!10 = !{i32 0, i32 4, i32 0, !"float", !"low", i32 4, i32 4, i32 0, !"float", !"high"}
