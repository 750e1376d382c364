// Statements: each subgroup spills fragments of row DOWN of `sums`, from FIRST on.

${BARRIER}();
if multiplies() {
    #for j in SPILLED_FRAGMENTS
    coopStoreT(sums[${DOWN}][${FIRST} + j], &spilled[spilled_place(subgroup(), 0u, j * SIDE)], SPILLED_COLUMNS);
    #end
}
${BARRIER}();
