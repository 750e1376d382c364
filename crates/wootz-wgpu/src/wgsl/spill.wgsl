// Statements: each subgroup fills its patch from row DOWN of `sums`, with the fragments from FIRST on.

${BARRIER}();
if multiplies() {
    #for j in PATCH_FRAGMENTS
    coopStoreT(sums[${DOWN}][${FIRST} + j], &patches[patch_place(subgroup(), 0u, j * SIDE)], PATCH_COLUMNS);
    #end
}
${BARRIER}();
