// Statements: declare `sums`, and start each from `zero`.

var sums: array<array<SumMatrix, FRAGMENTS_ACROSS>, FRAGMENTS_DOWN>;
#for i in FRAGMENTS_DOWN
#for j in FRAGMENTS_ACROSS
sums[i][j] = zero;
#end
#end
