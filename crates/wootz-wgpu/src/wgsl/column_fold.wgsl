// NAME(values): for a workgroup laid out as rows of ACROSS threads, each holding W values, their fold by OP down the
// columns. Every thread of a column gets the same bits. The whole workgroup calls it together.

var<workgroup> ${NAME}_cells: array<${TYPE}, THREADS * ${W}>;

fn ${NAME}(values: array<${TYPE}, ${W}>) -> array<${TYPE}, ${W}> {
    var totals = values;
    if ACROSS == THREADS {
        return totals;
    }
    // Others may still be reading the last call's result.
    workgroupBarrier();
    #for w in ${W}
    ${NAME}_cells[w * THREADS + tid] = totals[w];
    #end
    for (var distance = THREADS / 2u; distance >= ACROSS; distance /= 2u) {
        workgroupBarrier();
        if tid < distance {
            #for w in ${W}
            totals[w] = ${OP}(totals[w], ${NAME}_cells[w * THREADS + tid + distance]);
            ${NAME}_cells[w * THREADS + tid] = totals[w];
            #end
        }
    }
    workgroupBarrier();
    #for w in ${W}
    totals[w] = ${NAME}_cells[w * THREADS + tid % ACROSS];
    #end
    return totals;
}
