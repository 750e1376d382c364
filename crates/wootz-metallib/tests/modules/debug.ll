; Two kernels with all that `-g -frecord-sources` adds, and other metadata that stripping must leave in its place.
source_filename = "/secret/count.metal"
target triple = "air64-apple-macosx14.2.0"

@table = addrspace(2) constant i32 3, !dbg !30

define void @count(i32 addrspace(1)* %out) !dbg !20 {
entry:
  call void @llvm.experimental.noalias.scope.decl(metadata !40)
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  call void @llvm.dbg.value(metadata i32 %i, metadata !22, metadata !DIExpression()), !dbg !24
  store i32 %i, i32 addrspace(1)* %out, align 4, !dbg !24, !nontemporal !43
  %next = add i32 %i, 1, !dbg !25
  %more = icmp ult i32 %next, 8
  br i1 %more, label %loop, label %done, !llvm.loop !26
done:
  ret void
}

define void @idle() {
  ret void
}

declare void @llvm.dbg.value(metadata, metadata, metadata)
declare void @llvm.experimental.noalias.scope.decl(metadata)

!air.version = !{!0}
!air.language_version = !{!1}
!air.kernel = !{!2, !3}
!llvm.module.flags = !{!5}
!llvm.dbg.cu = !{!10}
!air.source_file_name = !{!12}
!llvm_utils.workingdir = !{!13}
!llvm.commandline = !{!14}
!llvm_utils.sources = !{!15}
!0 = !{i32 2, i32 6, i32 0}
!1 = !{!"Metal", i32 3, i32 1, i32 0}
!2 = !{void (i32 addrspace(1)*)* @count, !{}, !{!4}}
!3 = !{void ()* @idle, !{}, !{}}
!4 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read_write", !"air.address_space", i32 1, !"air.arg_type_size", i32 4, !"air.arg_type_align_size", i32 4, !"air.arg_type_name", !"uint", !"air.arg_name", !"out"}
!5 = !{i32 2, !"Debug Info Version", i32 3}
!10 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus_14, file: !11, emissionKind: FullDebug, globals: !{!30})
!11 = !DIFile(filename: "/secret/count.metal", directory: "/secret/build")
!12 = !{!"/secret/count.metal"}
!13 = !{!"/secret/build"}
!14 = !{!"metal -c -g -frecord-sources -DSECRET count.metal"}
!15 = !{!{!"/secret/count.metal", !"kernel void count(); // secret_text"}}
!20 = distinct !DISubprogram(name: "count", scope: !11, file: !11, line: 1, type: !21, spFlags: DISPFlagDefinition, unit: !10)
!21 = !DISubroutineType(types: !{null})
!22 = !DILocalVariable(name: "secret_local", scope: !20, file: !11, line: 2, type: !23)
!23 = !DIBasicType(name: "uint", size: 32, encoding: DW_ATE_unsigned)
!24 = !DILocation(line: 2, scope: !20)
!25 = !DILocation(line: 3, scope: !20)
!26 = distinct !{!26, !24, !25, !{!"llvm.loop.mustprogress"}}
!30 = !DIGlobalVariableExpression(var: !31, expr: !DIExpression())
!31 = distinct !DIGlobalVariable(name: "table", scope: !10, file: !11, type: !23, isDefinition: true)
!40 = !{!41}
!41 = distinct !{!41, !42, !"a_scope"}
!42 = distinct !{!42}
!43 = !{i32 1}
