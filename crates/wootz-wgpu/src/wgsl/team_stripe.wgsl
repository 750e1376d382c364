// NAME(values): a team's threads each give W neighbouring values, and get every TEAM-th of them all, from their own number
// on. Neighbouring threads can then store neighbouring elements, which is about twice as fast where chunks are not
// aligned. The whole workgroup calls it together.

var<workgroup> ${NAME}_cells: array<${TYPE}, THREADS * ${W}>;

fn ${NAME}(values: array<${TYPE}, ${W}>) -> array<${TYPE}, ${W}> {
    workgroupBarrier();
    #for w in ${W}
    ${NAME}_cells[tid * ${W} + w] = values[w];
    #end
    workgroupBarrier();
    var striped: array<${TYPE}, ${W}>;
    #for i in ${W}
    striped[i] = ${NAME}_cells[(tid / TEAM * ${W} + i) * TEAM + tid % TEAM];
    #end
    return striped;
}
