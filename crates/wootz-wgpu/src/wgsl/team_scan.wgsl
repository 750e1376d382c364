// NAME(value, identity): the fold by OP of the values of the team's earlier threads, and that of all of them.
// With BACKWARD, the last thread is the earliest. The whole workgroup calls it together.

#include lanes.wgsl NAME=${NAME} TYPE=${TYPE}

struct ${NAME}_result {
    before: ${TYPE},
    total: ${TYPE},
}

// The last cell is for those with nothing to store.
var<workgroup> ${NAME}_partials: array<${TYPE}, THREADS / MIN_LANES + 1u>;

fn ${NAME}(value: ${TYPE}, identity: ${TYPE}) -> ${NAME}_result {
    const mirror = select(0u, TEAM - 1u, ${BACKWARD});
    let rank = tid ^ mirror;
    let width = min(TEAM, lanes());
    let lane = rank % width;
    var through = value;
    for (var distance = 1u; distance < width; distance *= 2u) {
        let earlier = ${NAME}_from(through, (rank - distance) ^ mirror);
        through = select(through, ${OP}(earlier, through), lane >= distance);
    }
    if TEAM == 1u {
        return ${NAME}_result(identity, value);
    }
    let before = select(identity, ${NAME}_from(through, (rank - 1u) ^ mirror), lane > 0u);
    if TEAM <= lanes() {
        return ${NAME}_result(before, ${NAME}_from(through, (rank | (width - 1u)) ^ mirror));
    }
    workgroupBarrier();
    ${NAME}_partials[select(THREADS / MIN_LANES, rank / width, lane == width - 1u)] = through;
    workgroupBarrier();
    let first = rank / TEAM * (TEAM / width);
    var total = identity;
    var outside = identity;
    for (var i = 0u; i < TEAM / width; i++) {
        outside = select(outside, total, first + i == rank / width);
        total = ${OP}(total, ${NAME}_partials[first + i]);
    }
    return ${NAME}_result(${OP}(outside, before), total);
}
