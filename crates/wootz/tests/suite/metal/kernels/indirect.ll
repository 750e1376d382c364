; Argument buffers, and arguments of many types. The metadata follows what Apple's compiler writes for PyTorch.
;
;   struct Extra { const device int* addend; };
;   struct Args { array<device float*, 10> rows; float scale; constant Extra* extras; };
;
;   kernel void scale_rows(constant Args& args, uint2 at [[thread_position_in_grid]]) {
;     args.rows[at.y][at.x] = args.rows[at.y][at.x] * args.scale + args.extras[1].addend[at.x];
;   }
target triple = "air64-apple-macosx14.0.0"

%Extra = type { i32 addrspace(1)* }
%Rows = type { [10 x float addrspace(1)*] }
%Args = type { %Rows, float, %Extra addrspace(2)* }
%Atomic = type { i32 }

define void @scale_rows(%Args addrspace(2)* %args, <2 x i32> %at) {
  %x = extractelement <2 x i32> %at, i32 0
  %y = extractelement <2 x i32> %at, i32 1
  %row.at = getelementptr %Args, %Args addrspace(2)* %args, i32 0, i32 0, i32 0, i32 %y
  %row = load float addrspace(1)*, float addrspace(1)* addrspace(2)* %row.at, align 8
  %scale.at = getelementptr %Args, %Args addrspace(2)* %args, i32 0, i32 1
  %scale = load float, float addrspace(2)* %scale.at, align 4
  %extras.at = getelementptr %Args, %Args addrspace(2)* %args, i32 0, i32 2
  %extras = load %Extra addrspace(2)*, %Extra addrspace(2)* addrspace(2)* %extras.at, align 8
  %addends.at = getelementptr %Extra, %Extra addrspace(2)* %extras, i32 1, i32 0
  %addends = load i32 addrspace(1)*, i32 addrspace(1)* addrspace(2)* %addends.at, align 8
  %addend.at = getelementptr i32, i32 addrspace(1)* %addends, i32 %x
  %addend = load i32, i32 addrspace(1)* %addend.at, align 4
  %element = getelementptr float, float addrspace(1)* %row, i32 %x
  %old = load float, float addrspace(1)* %element, align 4
  %scaled = fmul float %old, %scale
  %term = sitofp i32 %addend to float
  %new = fadd float %scaled, %term
  store float %new, float addrspace(1)* %element, align 4
  ret void
}

; out[0] = points[0].x if flags[0], and counts[0] = sizes.z.
define void @typed(float addrspace(1)* %out, i8 addrspace(1)* %flags, <3 x float> addrspace(1)* %points, <3 x i32> addrspace(2)* %sizes, %Atomic addrspace(1)* %counts) {
  %flag = load i8, i8 addrspace(1)* %flags, align 1
  %set = icmp ne i8 %flag, 0
  %point = load <3 x float>, <3 x float> addrspace(1)* %points, align 16
  %x = extractelement <3 x float> %point, i32 0
  %chosen = select i1 %set, float %x, float 0.0
  store float %chosen, float addrspace(1)* %out, align 4
  %all = load <3 x i32>, <3 x i32> addrspace(2)* %sizes, align 16
  %z = extractelement <3 x i32> %all, i32 2
  %count = getelementptr %Atomic, %Atomic addrspace(1)* %counts, i32 0, i32 0
  store i32 %z, i32 addrspace(1)* %count, align 4
  ret void
}

!air.version = !{!0}
!air.language_version = !{!1}
!air.kernel = !{!2, !20}
!0 = !{i32 2, i32 6, i32 0}
!1 = !{!"Metal", i32 3, i32 1, i32 0}
!2 = !{void (%Args addrspace(2)*, <2 x i32>)* @scale_rows, !{}, !{!3, !4}}
!3 = !{i32 0, !"air.indirect_buffer", !"air.buffer_size", i32 96, !"air.location_index", i32 0, i32 1, !"air.read", !"air.address_space", i32 2, !"air.struct_type_info", !5, !"air.arg_type_size", i32 96, !"air.arg_type_align_size", i32 8, !"air.arg_type_name", !"Args", !"air.arg_name", !"args"}
!4 = !{i32 1, !"air.thread_position_in_grid", !"air.arg_type_name", !"uint2", !"air.arg_name", !"at"}
!5 = !{!"air.struct_type_info", !6, i32 0, i32 80, i32 0, !"metal::array", !"rows", !"air.indirect_argument", i32 0, i32 80, i32 4, i32 0, !"float", !"scale", !"air.indirect_argument", !8, i32 88, i32 8, i32 0, !"Extra", !"extras", !"air.indirect_argument", !9}
!6 = !{i32 0, i32 8, i32 10, !"float", !"__elems", !"air.indirect_argument", !7}
!7 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.address_space", i32 1, !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"float", !"air.arg_name", !"__elems"}
!8 = !{i32 1, !"air.indirect_constant", !"air.location_index", i32 10, i32 1, !"air.arg_type_name", !"float", !"air.arg_name", !"scale"}
!9 = !{i32 2, !"air.indirect_buffer", !"air.location_index", i32 11, i32 1, !"air.read", !"air.address_space", i32 2, !"air.struct_type_info", !10, !"air.arg_type_size", i32 8, !"air.arg_type_align_size", i32 8, !"air.arg_type_name", !"Extra", !"air.arg_name", !"extras"}
!10 = !{i32 0, i32 8, i32 0, !"int", !"addend", !"air.indirect_argument", !11}
!11 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.address_space", i32 1, !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"int", !"air.arg_name", !"addend"}
!20 = !{void (float addrspace(1)*, i8 addrspace(1)*, <3 x float> addrspace(1)*, <3 x i32> addrspace(2)*, %Atomic addrspace(1)*)* @typed, !{}, !{!21, !22, !23, !24, !25}}
!21 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.arg_type_size", i32 4, !"air.arg_type_name", !"decltype(f(x))", !"air.arg_name", !"out"}
!22 = !{i32 1, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read", !"air.arg_type_size", i32 1, !"air.arg_type_name", !"bool", !"air.arg_name", !"flags"}
!23 = !{i32 2, !"air.buffer", !"air.location_index", i32 2, i32 1, !"air.read", !"air.arg_type_size", i32 16, !"air.arg_type_name", !"float3", !"air.arg_name", !"points"}
!24 = !{i32 3, !"air.buffer", !"air.buffer_size", i32 16, !"air.location_index", i32 3, i32 1, !"air.read", !"air.arg_type_size", i32 16, !"air.arg_type_name", !"uint3", !"air.arg_name", !"sizes"}
!25 = !{i32 4, !"air.buffer", !"air.location_index", i32 4, i32 1, !"air.read_write", !"air.struct_type_info", !{i32 0, i32 4, i32 0, !"uint", !"__s"}, !"air.arg_type_size", i32 4, !"air.arg_type_name", !"metal::_atomic", !"air.arg_name", !"counts"}
