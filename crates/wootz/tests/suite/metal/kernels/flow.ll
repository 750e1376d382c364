; Simd operations and barriers under divergent control flow.
; Each kernel takes `in`, `out`, its position in the grid and its index in the threadgroup.
target triple = "air64-apple-macosx14.0.0"

@tile = internal addrspace(3) global [128 x i32] undef, align 4

declare i32 @air.simd_sum.u.i32(i32)
declare i32 @air.simd_max.u.i32(i32)
declare i32 @air.simd_prefix_exclusive_sum.u.i32(i32)
declare void @air.wg.barrier(i32, i32)

; Three ways through a switch, each with its own simd operation, and one more once the lanes have rejoined.
define void @branches(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
entry:
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %way = and i32 %x, 3
  switch i32 %way, label %rest [ i32 0, label %sum
                                 i32 1, label %scan ]
join:
  %result = phi i32 [ %total, %sum ], [ %before, %scan ], [ %largest, %rest ]
  %lanes = call i32 @air.simd_sum.u.i32(i32 1000000)
  %both = add i32 %result, %lanes
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %both)
  ret void
sum:
  %total = call i32 @air.simd_sum.u.i32(i32 %x)
  br label %join
scan:
  %before = call i32 @air.simd_prefix_exclusive_sum.u.i32(i32 %x)
  br label %join
rest:
  %largest = call i32 @air.simd_max.u.i32(i32 %x)
  br label %join
}

; if (x < 200 || x % 2) out = simd_sum(x): two edges lead to the sum, and it must see the lanes of both.
define void @either(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
entry:
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %small = icmp ult i32 %x, 200
  br i1 %small, label %sum, label %second
second:
  %odd = trunc i32 %x to i1
  br i1 %odd, label %sum, label %join
sum:
  %total = call i32 @air.simd_sum.u.i32(i32 %x)
  br label %join
join:
  %result = phi i32 [ 0, %second ], [ %total, %sum ]
  %largest = call i32 @air.simd_max.u.i32(i32 %result)
  %both = add i32 %result, %largest
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %both)
  ret void
}

; for (n = 0; n < x % 8; n++) { if (x >> n & 8) continue; count += simd_sum(1); }, with the exit placed first.
define void @uneven_loop(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
entry:
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %trips = and i32 %x, 7
  br label %head
exit:
  %lanes = call i32 @air.simd_sum.u.i32(i32 1000)
  %both = add i32 %count, %lanes
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %both)
  ret void
head:
  %n = phi i32 [ 0, %entry ], [ %next, %test ], [ %next, %body ]
  %count = phi i32 [ 0, %entry ], [ %count, %test ], [ %more, %body ]
  %next = add i32 %n, 1
  %done = icmp eq i32 %n, %trips
  br i1 %done, label %exit, label %test
test:
  %shifted = lshr i32 %x, %n
  %bit = and i32 %shifted, 8
  %skip = icmp ne i32 %bit, 0
  br i1 %skip, label %head, label %body
body:
  %here = call i32 @air.simd_sum.u.i32(i32 1)
  %more = add i32 %count, %here
  br label %head
}

; Two phis trade values x % 8 times.
define void @swap(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
entry:
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %trips = and i32 %x, 7
  br label %head
head:
  %a = phi i32 [ %x, %entry ], [ %b, %head ]
  %b = phi i32 [ %i, %entry ], [ %a, %head ]
  %n = phi i32 [ 0, %entry ], [ %next, %head ]
  %next = add i32 %n, 1
  %done = icmp eq i32 %n, %trips
  br i1 %done, label %exit, label %head
exit:
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %a)
  ret void
}

; Threads with x < 400 leave a value and return before the barrier. The others then read their neighbour's.
define void @early_return(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
entry:
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %mine = getelementptr [128 x i32], [128 x i32] addrspace(3)* @tile, i32 0, i32 %thread
  %leaves = icmp ult i32 %x, 400
  br i1 %leaves, label %leave, label %stay
stay:
  store i32 %x, i32 addrspace(3)* %mine
  call void @air.wg.barrier(i32 2, i32 1)
  %neighbour = xor i32 %thread, 33
  %theirs = getelementptr [128 x i32], [128 x i32] addrspace(3)* @tile, i32 0, i32 %neighbour
  %value = load i32, i32 addrspace(3)* %theirs
  %lanes = call i32 @air.simd_sum.u.i32(i32 1000)
  %both = add i32 %value, %lanes
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %both)
  ret void
leave:
  store i32 7, i32 addrspace(3)* %mine
  ret void
}

; A barrier under a condition that holds for every thread, though no analysis could tell, between two sums.
define void @guarded_barrier(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
entry:
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %always = icmp ult i32 %x, 1000
  br i1 %always, label %exchange, label %join
exchange:
  %total = call i32 @air.simd_sum.u.i32(i32 %x)
  %mine = getelementptr [128 x i32], [128 x i32] addrspace(3)* @tile, i32 0, i32 %thread
  store i32 %total, i32 addrspace(3)* %mine
  call void @air.wg.barrier(i32 2, i32 1)
  %neighbour = xor i32 %thread, 32
  %theirs = getelementptr [128 x i32], [128 x i32] addrspace(3)* @tile, i32 0, i32 %neighbour
  %value = load i32, i32 addrspace(3)* %theirs
  br label %join
join:
  %result = phi i32 [ 0, %entry ], [ %value, %exchange ]
  %sum = call i32 @air.simd_sum.u.i32(i32 %result)
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %sum)
  ret void
}

; out[i] += in[i], which shows a thread that runs twice.
define void @accumulate(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %old = call i32 @get(i32 addrspace(1)* %out, i32 %i)
  %new = add i32 %old, %x
  call void @put(i32 addrspace(1)* %out, i32 %i, i32 %new)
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
!air.kernel = !{!10, !11, !12, !13, !14, !15, !16}
!0 = !{!1, !2, !{i32 2, !"air.thread_position_in_grid"}, !{i32 3, !"air.thread_index_in_threadgroup"}}
!1 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.arg_name", !"in"}
!2 = !{i32 1, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read_write", !"air.arg_name", !"out"}
!3 = !{i32 2, i32 6, i32 0}
!4 = !{!"Metal", i32 3, i32 1, i32 0}
!10 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @branches, !{}, !0}
!11 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @either, !{}, !0}
!12 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @uneven_loop, !{}, !0}
!13 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @swap, !{}, !0}
!14 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @early_return, !{}, !0}
!15 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @guarded_barrier, !{}, !0}
!16 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @accumulate, !{}, !0}
