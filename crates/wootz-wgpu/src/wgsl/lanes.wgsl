// NAME_from(value, other): the value of thread `other`, which is among the same `lanes()` threads as this one.
// The whole workgroup calls it together.

#if SUBGROUPS
fn ${NAME}_from(value: ${TYPE}, other: u32) -> ${TYPE} {
    return subgroupShuffle(value, other & (lanes() - 1u));
}
#else
var<workgroup> ${NAME}_exchange: array<${TYPE}, THREADS>;

fn ${NAME}_from(value: ${TYPE}, other: u32) -> ${TYPE} {
    workgroupBarrier();
    ${NAME}_exchange[tid] = value;
    workgroupBarrier();
    return ${NAME}_exchange[other % THREADS];
}
#end
