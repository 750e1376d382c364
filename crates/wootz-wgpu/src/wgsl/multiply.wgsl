// A statement: adds to `sums` the product of tables A and B, of which each has a line in a row if it is ALONG_K.

if multiplies() {
    for (var k = 0u; k < ${STEPS}; k++) {
    var right: array<RightMatrix, FRAGMENTS_ACROSS>;
    #for j in FRAGMENTS_ACROSS
    #if ${B_ALONG_K}
    right[j] = coopLoad<RightMatrix>(&${B}_cells[${B}_corner(fragment_left(j), k * SIDE)], ${B}_STRIDE);
    #else
    right[j] = coopLoadT<RightMatrix>(&${B}_cells[${B}_corner(k * SIDE, fragment_left(j))], ${B}_STRIDE);
    #end
    #end
    #for i in FRAGMENTS_DOWN
    #if ${A_ALONG_K}
    let left = coopLoadT<LeftMatrix>(&${A}_cells[${A}_corner(fragment_top(i), k * SIDE)], ${A}_STRIDE);
    #else
    let left = coopLoad<LeftMatrix>(&${A}_cells[${A}_corner(k * SIDE, fragment_top(i))], ${A}_STRIDE);
    #end
    #for j in FRAGMENTS_ACROSS
    sums[i][j] = coopMultiplyAdd(left, right[j], sums[i][j]);
    #end
    #end
    }
}
