; AIR for the Metal source below, written as LLVM IR because Apple's compiler does not run on Linux.
; To rebuild: llvm-as-14 < row_sums.ll > row_sums.air && wootz lib create row_sums.air -o row_sums.metallib
;
;   constant bool squared [[function_constant(0)]];
;
;   kernel void row_sums(const device float* x [[buffer(0)]], device float* sums [[buffer(1)]],
;                        constant uint& width [[buffer(2)]], uint row [[threadgroup_position_in_grid]],
;                        uint lane [[thread_index_in_simdgroup]]) {
;     float sum = 0;
;     for (uint column = lane; column < width; column += 32) {
;       float value = x[row * width + column];
;       sum += squared ? value * value : value;
;     }
;     sum = simd_sum(sum);
;     if (lane == 0) sums[row] = sum;
;   }
target triple = "air64-apple-macosx14.0.0"

@squared = internal addrspace(2) externally_initialized constant i8 undef, section "air.fc_initializer", align 1

declare float @air.simd_sum.f32(float)

define void @row_sums(float addrspace(1)* %x, float addrspace(1)* %sums, i32 addrspace(2)* %width.at, i32 %row, i32 %lane) {
entry:
  %width = load i32, i32 addrspace(2)* %width.at, align 4
  %start = mul i32 %row, %width
  %flag = load i8, i8 addrspace(2)* @squared, align 1
  %squared = icmp ne i8 %flag, 0
  br label %head
head:
  %column = phi i32 [ %lane, %entry ], [ %next, %body ]
  %sum = phi float [ 0.0, %entry ], [ %larger, %body ]
  %inside = icmp ult i32 %column, %width
  br i1 %inside, label %body, label %combine
body:
  %index = add i32 %start, %column
  %at = getelementptr float, float addrspace(1)* %x, i32 %index
  %value = load float, float addrspace(1)* %at, align 4
  %square = fmul float %value, %value
  %term = select i1 %squared, float %square, float %value
  %larger = fadd float %sum, %term
  %next = add i32 %column, 32
  br label %head
combine:
  %total = call float @air.simd_sum.f32(float %sum)
  %first = icmp eq i32 %lane, 0
  br i1 %first, label %write, label %done
write:
  %result = getelementptr float, float addrspace(1)* %sums, i32 %row
  store float %total, float addrspace(1)* %result, align 4
  br label %done
done:
  ret void
}

!air.version = !{!0}
!air.language_version = !{!1}
!air.function_constants = !{!2}
!air.kernel = !{!3}
!0 = !{i32 2, i32 6, i32 0}
!1 = !{!"Metal", i32 3, i32 1, i32 0}
!2 = !{i8 addrspace(2)* @squared, !"bool", !"squared", i32 0, i1 true}
!3 = !{void (float addrspace(1)*, float addrspace(1)*, i32 addrspace(2)*, i32, i32)* @row_sums, !{}, !{!4, !5, !6, !7, !8}}
!4 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"float", !"air.arg_name", !"x"}
!5 = !{i32 1, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read_write", !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"float", !"air.arg_name", !"sums"}
!6 = !{i32 2, !"air.buffer", !"air.buffer_size", i32 4, !"air.location_index", i32 2, i32 1, !"air.read", !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"uint", !"air.arg_name", !"width"}
!7 = !{i32 3, !"air.threadgroup_position_in_grid", !"air.arg_type_name", !"uint", !"air.arg_name", !"row"}
!8 = !{i32 4, !"air.thread_index_in_simdgroup", !"air.arg_type_name", !"uint", !"air.arg_name", !"lane"}
