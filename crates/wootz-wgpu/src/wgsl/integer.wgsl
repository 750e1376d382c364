// Division, powers and conversion for the integer type T, with every case defined. It holds values from MIN to below
// LIMIT, and U is the unsigned type of its size.

fn div_${T}(a: ${T}, b: ${T}) -> ${T} {
    let zero = ${T}(0);
    // The least value over -1 overflows, so -1 is not divided by either.
    let negates = ${SIGNED} && b == ~zero;
    let quotient = a / select(b, ${T}(1), b == zero || negates);
    return select(select(quotient, zero - quotient, negates), zero, b == zero);
}

fn rem_${T}(a: ${T}, b: ${T}) -> ${T} {
    return select(a - div_${T}(a, b) * b, ${T}(0), b == ${T}(0));
}

fn pow_${T}(base: ${T}, exponent: ${T}) -> ${T} {
    var power = ${U}(1);
    var square = ${U}(base);
    for (var rest = ${U}(exponent); rest != ${U}(0); rest >>= 1u) {
        power *= select(${U}(1), square, (u32(rest) & 1u) == 1u);
        square *= square;
    }
    return ${T}(power);
}

fn saturate_${T}(x: f32) -> ${T} {
    let least = ${T}(${MIN});
    return select(select(select(${T}(x), least, x <= f32(${MIN})), ~least, x >= ${LIMIT}), ${T}(0), is_nan(x));
}
