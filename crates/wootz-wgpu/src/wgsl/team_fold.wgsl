// NAME(value): the values of a team's threads, folded by the commutative OP. Every thread gets the same bits.
// The whole workgroup calls it together.

#include lanes.wgsl NAME=${NAME} TYPE=${TYPE}

// A spare cell is for those with nothing to store. There are four, for the reason in `matrices.wgsl`.
var<workgroup> ${NAME}_partials: array<${TYPE}, THREADS / MIN_LANES / 4u * 4u + 4u>;

fn ${NAME}(value: ${TYPE}) -> ${TYPE} {
    var total = value;
    let width = min(TEAM, lanes());
    for (var distance = 1u; distance < width; distance *= 2u) {
        total = ${OP}(total, ${NAME}_from(total, tid ^ distance));
    }
    if TEAM > lanes() {
        workgroupBarrier();
        ${NAME}_partials[select(THREADS / MIN_LANES, tid / width, tid % width == 0u)] = total;
        workgroupBarrier();
        let first = tid / TEAM * (TEAM / width);
        total = ${NAME}_partials[first];
        for (var i = 1u; i < TEAM / width; i++) {
            total = ${OP}(total, ${NAME}_partials[first + i]);
        }
    }
    return total;
}
