; Every instruction and constant form that the reader decodes, with forward references and a recursive type.
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-f32:32:32-v96:128:128-n8:16:32"
target triple = "air64-apple-macosx14.0.0"

%Link = type { i8, <3 x float>, %Link*, [3 x i16] }
%Tight = type <{ i8, i32 }>
%Texture = type opaque

@link = addrspace(3) global %Link undef, align 16
@tight = addrspace(2) constant %Tight <{ i8 -1, i32 7 }>, section "tables"
@halves = addrspace(2) constant [2 x half] [half 1.0, half -2.0], align 2
@text = addrspace(2) constant [3 x i8] c"ab\00"
@field = addrspace(2) constant i32 addrspace(2)* getelementptr (%Tight, %Tight addrspace(2)* @tight, i64 0, i32 1)
@texture = external global %Texture

declare float @air.fma.f32(float, float, float)
declare void @llvm.dbg.value(metadata, metadata, metadata)

define float @everything(float addrspace(1)* %data, i32 %count, i32 %ignored, <2 x float> %pair) !dbg !5 {
entry:
  %slot = alloca { i32, float }, align 8
  call void @llvm.dbg.value(metadata i32 %ignored, metadata !7, metadata !DIExpression()), !dbg !8
  br label %head
exit:
  %negated = fneg float %sum
  ret float %negated
head:
  %i = phi i32 [ -1, %entry ], [ %next, %head ], [ %next, %choose ]
  %next = add nsw i32 %i, 1
  %wide = zext i32 %next to i64
  %at = getelementptr inbounds float, float addrspace(1)* %data, i64 %wide
  %x = load volatile float, float addrspace(1)* %at, align 4
  %sum = call fast float @air.fma.f32(float %x, float 2.0, float %x)
  %more = icmp slt i32 %next, %count
  br i1 %more, label %head, label %choose
choose:
  %four = shufflevector <2 x float> %pair, <2 x float> undef, <4 x i32> <i32 1, i32 0, i32 undef, i32 1>
  %changed = insertelement <4 x float> %four, float %sum, i32 2
  %flags = fcmp ule <4 x float> %changed, zeroinitializer
  %flag = extractelement <4 x i1> %flags, i32 %i
  %built = insertvalue { i32, float } poison, i32 %i, 0
  store { i32, float } %built, { i32, float }* %slot, align 8
  %taken = extractvalue { i32, float } %built, 0
  %frozen = freeze i32 %taken
  %chosen = select i1 %flag, i32 %frozen, i32 3
  switch i32 %chosen, label %never [ i32 3, label %exit
                                     i32 9, label %head ]
never:
  unreachable
}

!notes = !{!0}
!llvm.module.flags = !{!2}
!llvm.dbg.cu = !{!3}
!0 = !{!"words", i32 42, null, !1, float (float addrspace(1)*, i32, i32, <2 x float>)* @everything}
!1 = distinct !{!1}
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DICompileUnit(language: DW_LANG_C99, file: !4, emissionKind: FullDebug)
!4 = !DIFile(filename: "everything.metal", directory: "")
!5 = distinct !DISubprogram(name: "everything", file: !4, type: !6, spFlags: DISPFlagDefinition, unit: !3)
!6 = !DISubroutineType(types: !{})
!7 = !DILocalVariable(name: "ignored", arg: 3, scope: !5)
!8 = !DILocation(line: 1, scope: !5)
