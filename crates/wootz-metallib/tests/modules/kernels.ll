; Two kernels and a visible function in one module, with the metadata that Apple's compiler would give this source:
;
;   constant float gain [[function_constant(7)]];
;   struct Span { uint start; uint length; };
;   struct Job { Span span; float weights[3]; };
;
;   [[max_total_threads_per_threadgroup(64)]]
;   kernel void fill(device float* out [[buffer(0)]], constant Job& job [[buffer(2)]],
;                    threadgroup float* spare [[threadgroup(0)]], uint i [[thread_position_in_grid]]) {
;     threadgroup float tile[32];
;     out[i] = job.weights[1] * gain;
;   }
;   kernel void idle() {}
;   [[visible]] float twice(float x) { return x + x; }
target triple = "air64-apple-macosx14.2.0"

%Span = type { i32, i32 }
%Job = type { %Span, [3 x float] }

@gain = internal addrspace(2) externally_initialized constant float undef, section "air.fc_initializer", align 4
@tile = internal addrspace(3) global [32 x float] undef, align 4

define void @fill(float addrspace(1)* %out, %Job addrspace(2)* %job, float addrspace(3)* %spare, i32 %i) {
  %weight.at = getelementptr %Job, %Job addrspace(2)* %job, i64 0, i32 1, i64 1
  %weight = load float, float addrspace(2)* %weight.at, align 4
  %gain = load float, float addrspace(2)* @gain, align 4
  %value = fmul float %weight, %gain
  %index = zext i32 %i to i64
  %at = getelementptr float, float addrspace(1)* %out, i64 %index
  store float %value, float addrspace(1)* %at, align 4
  ret void
}

define void @idle() {
  ret void
}

define float @twice(float %x) {
  %sum = fadd float %x, %x
  ret float %sum
}

!air.version = !{!0}
!air.language_version = !{!1}
!air.kernel = !{!2, !3}
!air.visible = !{!4}
!air.function_constants = !{!5}
!0 = !{i32 2, i32 6, i32 0}
!1 = !{!"Metal", i32 3, i32 1, i32 0}
!2 = !{void (float addrspace(1)*, %Job addrspace(2)*, float addrspace(3)*, i32)* @fill, !{}, !{!6, !7, !8, !9}, !{!"air.max_work_group_size", i32 64}}
!3 = !{void ()* @idle, !{}, !{}}
!4 = !{float (float)* @twice, !{}, !{}}
!5 = !{float addrspace(2)* @gain, !"float", !"gain", i32 7, i1 true}
!6 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.address_space", i32 1, !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"float", !"air.arg_name", !"out"}
!7 = !{i32 1, !"air.buffer", !"air.buffer_size", i32 20, !"air.location_index", i32 2, i32 1, !"air.read", !"air.address_space", i32 2, !"air.struct_type_info", !10, !"air.arg_type_size", i32 20, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"Job", !"air.arg_name", !"job"}
!8 = !{i32 2, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.address_space", i32 3, !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"float", !"air.arg_name", !"spare"}
!9 = !{i32 3, !"air.thread_position_in_grid", !"air.arg_type_name", !"uint", !"air.arg_name", !"i"}
!10 = !{!"air.struct_type_info", !11, i32 0, i32 8, i32 0, !"Span", !"span", i32 8, i32 4, i32 3, !"float", !"weights"}
!11 = !{i32 0, i32 4, i32 0, !"uint", !"start", i32 4, i32 4, i32 0, !"uint", !"length"}
