; Each kernel has a data race if in[0] is 0, and is its correct twin if in[0] is 1. Threadgroups have 64 threads.
; Each takes `in`, `out`, its position in the grid and its index in the threadgroup.
target triple = "air64-apple-macosx14.0.0"

@tile = internal addrspace(3) global [64 x i32] undef, align 4

declare void @air.wg.barrier(i32, i32)
declare void @air.simdgroup.barrier(i32, i32)
declare i32 @air.simd_sum.u.i32(i32)
declare i32 @air.simd_prefix_exclusive_sum.u.i32(i32)
declare void @air.atomic.fence(i32, i32, i32)
declare i32 @air.atomic.local.add.u.i32(i32 addrspace(3)*, i32, i32, i32, i1)
declare i32 @air.atomic.global.add.u.i32(i32 addrspace(1)*, i32, i32, i32, i1)

; The only one with line tables.
define void @read_after_write(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) !dbg !53 {
  call void @set(i32 %thread, i32 %i), !dbg !55
  call void @barrier_if_correct(i32 addrspace(1)* %in), !dbg !55
  %other = xor i32 %thread, 63
  %at = getelementptr [64 x i32], [64 x i32] addrspace(3)* @tile, i32 0, i32 %other
  %x = load i32, i32 addrspace(3)* %at, !dbg !56
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x), !dbg !56
  ret void
}

define void @write_after_read(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  call void @set(i32 %thread, i32 %i)
  call void @air.wg.barrier(i32 2, i32 1)
  %other = xor i32 %thread, 63
  %x = call i32 @peek(i32 %other)
  call void @barrier_if_correct(i32 addrspace(1)* %in)
  call void @set(i32 %thread, i32 -1)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

define void @write_after_write(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  call void @set(i32 %thread, i32 -2)
  call void @barrier_if_correct(i32 addrspace(1)* %in)
  %other = xor i32 %thread, 32
  call void @set(i32 %other, i32 %i)
  call void @air.wg.barrier(i32 2, i32 1)
  %x = call i32 @peek(i32 %thread)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

define void @device_within_a_group(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %i)
  call void @barrier_if_correct(i32 addrspace(1)* %in)
  %other = xor i32 %i, 63
  %x = call i32 @get(i32 addrspace(1)* %out, i32 %other)
  call void @air.wg.barrier(i32 1, i32 1)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

; A barrier does not reach the other threadgroup.
define void @device_across_groups(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %next = add i32 %i, 1
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %next)
  call void @air.wg.barrier(i32 1, i32 1)
  %distance = call i32 @choose(i32 addrspace(1)* %in, i32 1, i32 64)
  %other = xor i32 %i, %distance
  %x = call i32 @get(i32 addrspace(1)* %out, i32 %other)
  call void @air.wg.barrier(i32 1, i32 1)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

; Every thread writes the last element and reads it back.
define void @same_value(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %value = call i32 @choose(i32 addrspace(1)* %in, i32 7, i32 %i)
  call void @put(i32 addrspace(1)* %out, i32 127, i32 %value)
  %x = call i32 @get(i32 addrspace(1)* %out, i32 127)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

; Threads write neighbouring bytes, or two of them the same one.
define void @bytes(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %half = lshr i32 %i, 1
  %index = call i32 @choose(i32 addrspace(1)* %in, i32 %i, i32 %half)
  %bytes = bitcast i32 addrspace(1)* %out to i8 addrspace(1)*
  %at = getelementptr i8, i8 addrspace(1)* %bytes, i32 %index
  %odd = or i32 %i, 128
  %value = trunc i32 %odd to i8
  store i8 %value, i8 addrspace(1)* %at
  ret void
}

define void @neighbouring_lanes(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  call void @set(i32 %thread, i32 %i)
  %correct = call i1 @is_correct(i32 addrspace(1)* %in)
  br i1 %correct, label %wait, label %read
wait:
  call void @air.simdgroup.barrier(i32 2, i32 4)
  br label %read
read:
  %other = xor i32 %thread, 1
  %x = call i32 @peek(i32 %other)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

; A simd operation orders the lanes that take part in it, and no others.
define void @some_lanes(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  call void @set(i32 %thread, i32 %i)
  %bit = and i32 %thread, 16
  %low = icmp eq i32 %bit, 0
  br i1 %low, label %meet, label %done
meet:
  %count = call i32 @air.simd_sum.u.i32(i32 1)
  %distance = call i32 @choose(i32 addrspace(1)* %in, i32 1, i32 16)
  %other = xor i32 %thread, %distance
  %x = call i32 @peek(i32 %other)
  %sum = add i32 %x, %count
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %sum)
  br label %done
done:
  call void @air.wg.barrier(i32 2, i32 1)
  ret void
}

; One thread clears a counter with a plain store, and all add to it.
define void @counter(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %first = icmp eq i32 %thread, 0
  br i1 %first, label %clear, label %count
clear:
  call void @set(i32 0, i32 0)
  br label %count
count:
  call void @barrier_if_correct(i32 addrspace(1)* %in)
  %at = getelementptr [64 x i32], [64 x i32] addrspace(3)* @tile, i32 0, i32 0
  %old = call i32 @air.atomic.local.add.u.i32(i32 addrspace(3)* %at, i32 1, i32 0, i32 1, i1 true)
  call void @air.wg.barrier(i32 2, i32 1)
  %x = call i32 @peek(i32 0)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

; Thread 40 of each of two groups leaves a number. The group that is last to count itself in out[0] copies the other's
; to out[1]. The mistake is to count before the number is sure to be there.
define void @last_group(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %writes = icmp eq i32 %thread, 40
  br i1 %writes, label %write, label %written
write:
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 5)
  call void @air.atomic.fence(i32 1, i32 5, i32 2)
  br label %written
written:
  call void @barrier_if_correct(i32 addrspace(1)* %in)
  %first = icmp eq i32 %thread, 0
  br i1 %first, label %count, label %done
count:
  %before = call i32 @air.atomic.global.add.u.i32(i32 addrspace(1)* %out, i32 1, i32 0, i32 2, i1 true)
  %last = icmp eq i32 %before, 1
  br i1 %last, label %collect, label %done
collect:
  call void @air.atomic.fence(i32 1, i32 5, i32 2)
  %other = xor i32 %i, 104
  %x = call i32 @get(i32 addrspace(1)* %out, i32 %other)
  call void @put(i32 addrspace(1)* %out, i32 1, i32 %x)
  br label %done
done:
  ret void
}

define void @unwritten(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %count = call i32 @choose(i32 addrspace(1)* %in, i32 64, i32 40)
  %writes = icmp ult i32 %thread, %count
  br i1 %writes, label %write, label %read
write:
  call void @set(i32 %thread, i32 %i)
  br label %read
read:
  call void @air.wg.barrier(i32 2, i32 1)
  %x = call i32 @peek(i32 %thread)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

; The first simdgroup scans 32 partial sums, of which two exist. The mistake is to use the fourth result.
define void @unwritten_scan(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %writes = icmp ult i32 %thread, 2
  br i1 %writes, label %write, label %written
write:
  call void @set(i32 %thread, i32 10)
  br label %written
written:
  call void @air.wg.barrier(i32 2, i32 1)
  %scans = icmp ult i32 %thread, 32
  br i1 %scans, label %scan, label %read
scan:
  %part = call i32 @peek(i32 %thread)
  %before = call i32 @air.simd_prefix_exclusive_sum.u.i32(i32 %part)
  call void @set(i32 %thread, i32 %before)
  br label %read
read:
  call void @air.wg.barrier(i32 2, i32 1)
  %index = call i32 @choose(i32 addrspace(1)* %in, i32 2, i32 3)
  %x = call i32 @peek(i32 %index)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %x)
  ret void
}

; A branch on what nothing wrote is harmless unless it decides a result.
define void @unwritten_condition(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %correct = call i1 @is_correct(i32 addrspace(1)* %in)
  %x = call i32 @peek(i32 %thread)
  %large = icmp ugt i32 %x, 9
  br i1 %large, label %taken, label %joined
taken:
  br i1 %correct, label %joined, label %decided
decided:
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 1)
  br label %joined
joined:
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 2)
  ret void
}

define internal i1 @is_correct(i32 addrspace(1)* %in) {
  %flag = load i32, i32 addrspace(1)* %in
  %correct = icmp ne i32 %flag, 0
  ret i1 %correct
}

define internal i32 @choose(i32 addrspace(1)* %in, i32 %right, i32 %wrong) {
  %correct = call i1 @is_correct(i32 addrspace(1)* %in)
  %chosen = select i1 %correct, i32 %right, i32 %wrong
  ret i32 %chosen
}

define internal void @barrier_if_correct(i32 addrspace(1)* %in) {
  %correct = call i1 @is_correct(i32 addrspace(1)* %in)
  br i1 %correct, label %wait, label %done
wait:
  call void @air.wg.barrier(i32 3, i32 1)
  br label %done
done:
  ret void
}

define internal i32 @peek(i32 %index) {
  %at = getelementptr [64 x i32], [64 x i32] addrspace(3)* @tile, i32 0, i32 %index
  %value = load i32, i32 addrspace(3)* %at
  ret i32 %value
}

define internal void @set(i32 %index, i32 %value) {
  %at = getelementptr [64 x i32], [64 x i32] addrspace(3)* @tile, i32 0, i32 %index
  store i32 %value, i32 addrspace(3)* %at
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
!air.kernel = !{!10, !11, !12, !13, !14, !15, !16, !17, !18, !19, !20, !21, !22, !23}
!0 = !{!1, !2, !{i32 2, !"air.thread_position_in_grid"}, !{i32 3, !"air.thread_index_in_threadgroup"}}
!1 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.arg_name", !"in"}
!2 = !{i32 1, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read_write", !"air.arg_name", !"out"}
!3 = !{i32 2, i32 6, i32 0}
!4 = !{!"Metal", i32 3, i32 1, i32 0}
!10 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @read_after_write, !{}, !0}
!11 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @write_after_read, !{}, !0}
!12 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @write_after_write, !{}, !0}
!13 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @device_within_a_group, !{}, !0}
!14 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @device_across_groups, !{}, !0}
!15 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @same_value, !{}, !0}
!16 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @bytes, !{}, !0}
!17 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @neighbouring_lanes, !{}, !0}
!18 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @some_lanes, !{}, !0}
!19 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @counter, !{}, !0}
!20 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @last_group, !{}, !0}
!21 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @unwritten, !{}, !0}
!22 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @unwritten_scan, !{}, !0}
!23 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @unwritten_condition, !{}, !0}

!llvm.module.flags = !{!50}
!llvm.dbg.cu = !{!51}
!50 = !{i32 2, !"Debug Info Version", i32 3}
!51 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !52, emissionKind: LineTablesOnly)
!52 = !DIFile(filename: "races.metal", directory: "/src")
!53 = distinct !DISubprogram(name: "read_after_write", file: !52, line: 3, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: !51)
!54 = distinct !DILexicalBlock(scope: !53, file: !DIFile(filename: "tiles.h", directory: "/src"), line: 20)
!55 = !DILocation(line: 5, column: 3, scope: !53)
!56 = !DILocation(line: 21, column: 9, scope: !54)
