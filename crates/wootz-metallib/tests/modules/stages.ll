; One module with several sorts of function, for the tests of derivation.
target triple = "air64-apple-macosx14.0.0"

%Texture = type opaque

define half @tint(<2 x float> %position, float %amount) {
  ret half 0.0
}
define void @plain() {
  ret void
}
define void @exported() {
  ret void
}
define void @shade() {
  ret void
}
define void @paint(%Texture addrspace(1)* %image, i32 addrspace(2)* %first, i32 addrspace(2)* %second) {
  ret void
dead:
  %value = load i32, i32 addrspace(2)* %first
  ret void
}
define void @tracing(%Texture addrspace(2)* %scene) {
  ret void
}
define void @circular(i32 addrspace(1)* %data) {
  ret void
}

!air.version = !{!30}
!air.language_version = !{!31}
!air.visible = !{!0, !1}
!air.fragment = !{!2}
!air.kernel = !{!3, !4, !5}
!0 = !{half (<2 x float>, float)* @tint, !{}, !{}, !{!"air.stitching_info", !10, !11, !12}}
!1 = !{void ()* @plain, !{}, !{}}
!2 = !{void ()* @shade, !{}, !{}}
!3 = !{void (%Texture addrspace(1)*, i32 addrspace(2)*, i32 addrspace(2)*)* @paint, !{}, !{!20, !21, !22}}
!4 = !{void (%Texture addrspace(2)*)* @tracing, !{}, !{!{i32 0, !"air.instance_acceleration_structure", !"air.location_index", i32 0, i32 1, !"air.arg_type_name", !"acceleration_structure<instancing>", !"air.arg_name", !"scene"}}}
!5 = !{void (i32 addrspace(1)*)* @circular, !{}, !{!{i32 0, !"air.buffer", !"air.struct_type_info", !24}}}
!10 = !{!"air.stitching_type", !{!"air.half_type", i32 2, i32 2, null}, null, null, null, null}
!11 = !{!"air.stitching_argument", !{!"air.stitching_type", !{!"air.vector_type", i32 8, i32 8, null, !13, i32 2}}, !"position"}
!12 = !{!"air.stitching_argument", !{!"air.stitching_type", !13}, !"amount"}
!13 = !{!"air.float_type", i32 4, i32 4, null}
!20 = !{i32 0, !"air.texture", !"air.location_index", i32 0, i32 1, !"air.write", !"air.arg_type_name", !"texture2d<float, write>", !"air.arg_name", !"image"}
!21 = !{i32 1, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.struct_type_info", !23, !"air.arg_name", !"air.arg_unused"}
!22 = !{i32 2, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read", !"air.struct_type_info", !23, !"air.arg_name", !"second"}
!23 = !{i32 0, i32 4, i32 0, !"int", !""}
!24 = distinct !{!"air.struct_type_info", !24, i32 0, i32 4, i32 0, !"Itself", !"again"}
!30 = !{i32 2, i32 6, i32 0}
!31 = !{!"Metal", i32 3, i32 1, i32 0}
