//! Each intrinsic against Rust's own arithmetic, in the order of the tables in `kernels/intrinsics.ll`.

use std::f64::consts::PI;

use wootz::{bf16, f16};

use super::{Simple, numbers, on_each, per_lane};

const MODULE: &[u8] = include_bytes!("kernels/intrinsics.bc");

/// Runs a table on every triple of `values`.
#[track_caller]
fn check<const N: usize>(
    name: &str,
    values: &[u32],
    expected: fn([u32; 3]) -> [u32; N],
    agree: fn(u32, u32) -> bool,
) {
    let len = values.len();
    let triples: Vec<_> =
        (0..len.pow(3)).map(|i| [i, i / len, i / len / len].map(|at| values[at % len])).collect();
    on_each(|device| {
        let kernel = Simple { module: MODULE, name, threads: triples.len(), group: 128 };
        let output = kernel.run(device, triples.as_flattened(), triples.len() * N)?;
        for (&triple, row) in triples.iter().zip(output.chunks(N)) {
            for (column, (&found, wanted)) in row.iter().zip(expected(triple)).enumerate() {
                assert!(
                    agree(found, wanted),
                    "result {column} of {triple:#x?} is {found:#x}, not {wanted:#x}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn integers() {
    let values = [0, 1, 2, 16, 0x7F, 0x80, 0xDEAD_BEEF, 0x1234_5678, 0x7FFF_FFFF, 0x8000_0000, u32::MAX];
    check("integers", &values, integer_results, |found, wanted| found == wanted);
}

fn integer_results([x, y, z]: [u32; 3]) -> [u32; 33] {
    let ([sx, sy, sz], [a, b]) = ([x, y, z].map(|v| v as i32), [x as i8, y as i8]);
    let ([wx, wy, wz], long) = ([sx, sy, sz].map(i64::from), u64::from(x) << 32 | u64::from(y));
    let (offset, count, byte) = (y % 16, z % 17, |value: i8| u32::from(value as u8));
    let field = ((1 << count) - 1) << offset;
    let mut sorted = [sx, sy, sz];
    sorted.sort();
    [
        sx.unsigned_abs(),
        sx.abs_diff(sy),
        sx.saturating_add(sy) as u32,
        sx.saturating_sub(sy) as u32,
        x.saturating_add(y),
        x.saturating_sub(y),
        ((wx + wy) >> 1) as u32,
        (u64::from(x) + u64::from(y)).div_ceil(2) as u32,
        ((wx * wy) >> 32) as u32,
        (((u64::from(x) * u64::from(y)) >> 32) as u32).wrapping_add(z),
        (wx * wy + wz).clamp(i32::MIN.into(), i32::MAX.into()) as u32,
        sorted[1] as u32,
        x.max(y).max(z),
        sx.max(sy).min(sz) as u32,
        x.leading_zeros(),
        x.trailing_zeros(),
        x.count_ones(),
        x.reverse_bits(),
        x.swap_bytes(),
        x.rotate_left(y),
        (long >> (z % 32)) as u32,
        if count == 0 { 0 } else { (sx << (32 - offset - count) >> (32 - count)) as u32 },
        x & !field | z << offset & field,
        x.checked_div(y).unwrap_or(0),
        sx.checked_rem(sy).unwrap_or(0) as u32,
        if b == 0 { 0 } else { byte(a.wrapping_div(b)) },
        byte(a.saturating_add(b)),
        byte(((i16::from(a) * i16::from(b)) >> 8) as i8),
        a.leading_zeros(),
        byte(a.rotate_left(y)),
        byte(a.min(b)),
        ((i128::from(long as i64) * i128::from(wz)) >> 64) as u32,
        long.trailing_zeros(),
    ]
}

#[test]
fn floats() {
    let values = [0.0, 0.3, -0.75, 1.0, 2.5, -3.5, 41.125, -1e-9, f32::INFINITY, f32::NAN].map(f32::to_bits);
    check("floats", &values, float_results, |found, wanted| {
        let [found, wanted] = [found, wanted].map(f32::from_bits);
        let is_close = wanted.is_finite() && (found - wanted).abs() <= 1e-6 * wanted.abs() + 1e-13;
        found == wanted || is_close || (found.is_nan() && wanted.is_nan())
    });
}

#[allow(clippy::manual_clamp)] // Metal's clamp drops a NaN, and Rust's keeps it.
fn float_results(operands: [u32; 3]) -> [u32; 46] {
    let [a, b, c] = operands.map(|bits| f64::from(f32::from_bits(bits)));
    let is_plain = a.is_normal();
    let fraction = a - a.floor();
    #[rustfmt::skip]
    let results = [
        a.sqrt(), 1.0 / a.sqrt(), a.exp(), a.exp2(), 10f64.powf(a), a.ln(), a.log2(), a.log10(),
        a.sin(), a.cos(), a.tan(), a.asin(), a.acos(), a.atan(),
        a.sinh(), a.cosh(), a.tanh(), a.asinh(), a.acosh(), a.atanh(), (PI * a).sin(), (PI * a).cos(),
        a.floor(), a.ceil(), a.trunc(), a.round_ties_even(), a.round(), fraction,
        if a == 0.0 || a.is_nan() { 0.0 } else { a.signum() }, a.max(0.0).min(1.0),
        a.atan2(b), a.powf(b), a % b, if a <= b { 0.0 } else { a - b }, a.min(b), a.max(b), if b < a { 0.0 } else { 1.0 },
        a * b + c, a.max(b).min(c), a.min(b).max(a.max(b).min(c)), a + f64::from((b - a) as f32) * c,
        a / 8.0, a.sin(), a.cos(), if a.is_infinite() { 0.0 } else { a.fract() },
        if is_plain { a / (a.abs().log2().floor() + 1.0).exp2() } else { a },
    ];
    results.map(|result| (result as f32).to_bits())
}

#[test]
fn conversions() {
    let values = [0.0, 0.3, -0.75, 257.0 / 256.0, -129.5, 300.0, 3e9, -1e30, 1e-40, f32::INFINITY, f32::NAN];
    check("conversions", &values.map(f32::to_bits), conversion_results, |found, wanted| {
        found == wanted || (wanted == f32::NAN.to_bits() && f32::from_bits(found).is_nan())
    });
}

#[allow(clippy::neg_cmp_op_on_partial_ord)] // `ult` is true for NaN.
fn conversion_results([x, y, _]: [u32; 3]) -> [u32; 14] {
    let [a, b] = [x, y].map(f32::from_bits);
    let unorm = |value: f32| (value.clamp(0.0, 1.0) * 65535.0).round_ties_even() as u32;
    [
        a as i32 as u32,
        a as u32,
        u32::from(a as i8 as u8),
        a as i64 as u32,
        u32::from(a != 0.0),
        (x as i32 as f32).to_bits(),
        (x as f32).to_bits(),
        (f16::from_f32(a) * f16::from_f32(a)).to_f32().to_bits(),
        bf16::from_f32(a).to_f32().to_bits(),
        u32::from(!(a >= b)),
        u32::from(a.partial_cmp(&b).is_some_and(|order| order.is_ne())),
        if a.is_nan() { i32::MIN } else { f64::from(a).abs().log2().floor() as i32 } as u32,
        unorm(a) | unorm(b) << 16,
        (f32::from((x >> 16) as i16) / 32767.0).max(-1.0).to_bits(),
    ]
}

#[test]
fn simd_and_quad_functions_in_whole_and_short_simdgroups() {
    let input = numbers(86);
    let expected = per_lane(&input, 64, lane_results);
    on_each(|device| {
        let kernel = Simple { module: MODULE, name: "lanes", threads: 86, group: 64 };
        let output = kernel.run(device, &input, expected.as_flattened().len())?;
        for (thread, (found, wanted)) in output.chunks(expected[0].len()).zip(&expected).enumerate() {
            assert_eq!(found, wanted, "thread {thread}");
        }
        Ok(())
    });
}

fn lane_results(lane: usize, all: &[u32]) -> [u32; 19] {
    // A lane that is not active gives zero.
    let (at, inverse_at) =
        (|lane: usize| all.get(lane).copied().unwrap_or(0), |lane: usize| all.get(lane).map_or(0, |x| !x));
    let (first, quad) = (lane & !3, all.chunks(4).nth(lane / 4).unwrap());
    [
        at(if lane + 3 < 32 { lane + 3 } else { lane }),
        at(lane.checked_sub(3).unwrap_or(lane)),
        at(lane ^ 3),
        at((lane + 3) % 32),
        at(3),
        at(0),
        if lane % 8 >= 3 { at(lane - 3) } else { inverse_at(lane + 5) },
        if lane + 3 < 32 { at(lane + 3) } else { inverse_at(lane - 29) },
        all.iter().rev().fold(0, |votes, x| votes << 1 | x & 1),
        u32::MAX >> (32 - all.len()),
        u32::from(lane == 0),
        all.iter().fold(0, |so_far, x| so_far ^ x),
        u32::from(all.iter().map(|&x| x as i8).min().unwrap() as u8),
        (all[..=lane].iter().sum::<u32>() as f32).to_bits(),
        quad.iter().sum(),
        all[first..lane].iter().product(),
        at(first + 3),
        u32::from(quad.iter().all(|x| x % 2 == 1)),
        u32::from(quad.iter().any(|x| x % 2 == 1)),
    ]
}
