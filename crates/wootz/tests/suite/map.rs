//! Elementwise expressions. Many formulas share one kernel: in a failure, the first coordinate is the formula's number.

use wootz::DType::{self, BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use wootz::{Array, Expr};

use crate::harness::data::INTEGERS;
use crate::harness::*;
use crate::reference::map::Meaning::{Exact, Integer, Rounded};
use crate::reference::map::{Formula, erf, threefry};

/// `formulas!(a b: expression => meaning, …)`, where `a` and `b` stand for the inputs.
macro_rules! formulas {
    ($a:ident $b:ident: $($expression:expr => $meaning:expr),* $(,)?) => {
        vec![$(Formula {
            text: stringify!($expression),
            #[allow(unused_variables)]
            build: |inputs: &[Array]| {
                let ($a, $b) = (inputs[0].expr(), inputs[inputs.len() - 1].expr());
                $expression
            },
            meaning: $meaning,
        }),*]
    };
}

/// Each formula on a row of its own, of inputs with these types and values.
fn rows(formulas: Vec<Formula>, out: DType, inputs: &[(DType, Values)]) -> Case {
    let shape = [formulas.len(), 403];
    let inputs: Vec<_> =
        inputs.iter().map(|(dtype, values)| operand(*dtype, &shape, values.clone())).collect();
    Case::new(Call::Map { formulas, out }, inputs)
}

/// One formula of two inputs and the position, which shows any element that comes from the wrong place.
pub fn mixture(out: DType, a: (DType, &[usize]), b: (DType, &[usize])) -> Case {
    let formulas = formulas!(a b:
        a.cast(I8).cast(F32) * 8 + b.cast(I8).cast(F32) + (Expr::flat_index() % 3).cast(F32) * 0.5
            => Exact(|p| p.x[0] * 8.0 + p.x[1] + (p.flat % 3) as f64 * 0.5),
    );
    Case::new(
        Call::Map { formulas, out },
        [operand(a.0, a.1, Values::Below(8)), operand(b.0, b.1, Values::Below(8))],
    )
}

fn sum(dtype: DType, a: &[usize], b: &[usize]) -> Case {
    let formulas = formulas!(a b: a + b => Exact(|p| p.x[0] + p.x[1]));
    // A sum of bytes must stay below the poison, which is 165.
    let values = Values::Below(if dtype == U8 { 80 } else { 100 });
    Case::new(Call::Map { formulas, out: dtype }, [a, b].map(|shape| operand(dtype, shape, values.clone())))
}

fn nan_or(p: &crate::reference::map::Point<'_>, pick: fn(f64, f64) -> f64) -> f64 {
    if p.x[0].is_nan() || p.x[1].is_nan() { f64::NAN } else { pick(p.x[0], p.x[1]) }
}

#[test]
fn float_arithmetic_and_comparisons() {
    let formulas = formulas!(a b:
        a + b => Rounded(|p| p.x[0] + p.x[1], 0.0),
        a - b => Rounded(|p| p.x[0] - p.x[1], 0.0),
        a * b => Rounded(|p| p.x[0] * p.x[1], 0.0),
        a / b => Rounded(|p| p.x[0] / p.x[1], 0.0),
        a % b => Rounded(|p| p.x[0] % p.x[1], 1.0),
        2.5 - -a => Rounded(|p| 2.5 + p.x[0], 0.0),
        a.abs() => Exact(|p| p.x[0].abs()),
        a.min(b) => Exact(|p| nan_or(p, f64::min)),
        a.max(b) => Exact(|p| nan_or(p, f64::max)),
        a.clamp(-0.5, 1) => Exact(|p| p.x[0].clamp(-0.5, 1.0)),
        a.floor() => Exact(|p| p.x[0].floor()),
        a.ceil() => Exact(|p| p.x[0].ceil()),
        a.eq(b) => Exact(|p| (p.x[0] == p.x[1]).into()),
        a.ne(b) => Exact(|p| (p.x[0] != p.x[1]).into()),
        a.lt(b) => Exact(|p| (p.x[0] < p.x[1]).into()),
        a.ge(b) => Exact(|p| (p.x[0] >= p.x[1]).into()),
        a.is_nan() => Exact(|p| p.x[0].is_nan().into()),
        !a.gt(0) & b.le(0) => Exact(|p| ((p.x[0] <= 0.0 || p.x[0].is_nan()) && p.x[1] <= 0.0).into()),
        a.select(b, 7) => Exact(|p| if p.x[0] != 0.0 { p.x[1] } else { 7.0 }),
    );
    check(
        FLOATS.map(|dtype| {
            rows(formulas.clone(), dtype, &[(dtype, Values::Special), (dtype, Values::Special)])
        }),
    );
}

#[test]
fn functions() {
    let formulas = formulas!(a b:
        a.sqrt() => Rounded(|p| p.x[0].sqrt(), 0.0),
        a.exp() => Rounded(|p| p.x[0].exp(), 0.0),
        a.exp_m1() => Rounded(|p| p.x[0].exp_m1(), 0.0),
        a.ln() => Rounded(|p| p.x[0].ln(), 0.1),
        a.ln_1p() => Rounded(|p| p.x[0].ln_1p(), 0.0),
        a.sin() => Rounded(|p| p.x[0].sin(), 0.5),
        a.cos() => Rounded(|p| p.x[0].cos(), 0.5),
        a.tanh() => Rounded(|p| p.x[0].tanh(), 0.0),
        a.erf() => Rounded(|p| erf(p.x[0]), 0.0),
        a.sigmoid() => Rounded(|p| 1.0 / (1.0 + (-p.x[0]).exp()), 0.0),
        a.round() => Exact(|p| p.x[0].round_ties_even()),
        a.pow(b) => Rounded(|p| p.x[0].powf(p.x[1]), 0.0),
    );
    let exponents = || Values::Cycle(vec![2.0, 3.0, -1.0, 0.5, 0.0, 1.3, f64::INFINITY, f64::NAN]);
    let of = |dtype, values| rows(formulas.clone(), dtype, &[(dtype, values), (dtype, exponents())]);
    check(FLOATS.map(|dtype| of(dtype, Values::Special)));
    let edges = Values::Cycle(vec![0.5, 1.5, 2.5, -0.5, 1.0, -1.0, -2.0, 200.0, -200.0]);
    check([Values::Around(0.0, 1e-5), Values::Around(0.0, 6.0), edges].map(|values| of(F32, values)));
}

#[test]
fn integer_arithmetic_wraps() {
    let formulas = formulas!(a b:
        a + b => Integer(|p| p.n[0] + p.n[1]),
        a - b => Integer(|p| p.n[0] - p.n[1]),
        a * b => Integer(|p| p.n[0].wrapping_mul(p.n[1])),
        a / b => Integer(|p| p.n[0].checked_div(p.n[1]).unwrap_or(0)),
        a % b => Integer(|p| p.n[0].checked_rem(p.n[1]).unwrap_or(0)),
        (a + b) / 3 => Integer(|p| p.wrap(p.n[0] + p.n[1]) / 3),
        -a => Integer(|p| -p.n[0]),
        a.abs() => Integer(|p| p.n[0].abs()),
        (!a).max(b) => Integer(|p| p.wrap(!p.n[0]).max(p.n[1])),
        a.min(b) => Integer(|p| p.n[0].min(p.n[1])),
        (&a & &b) ^ (a | 5) => Integer(|p| (p.n[0] & p.n[1]) ^ (p.n[0] | 5)),
        a << b => Integer(|p| if (0..64).contains(&p.n[1]) { p.n[0] << p.n[1] } else { 0 }),
        a >> b => Integer(|p| p.n[0] >> if p.n[1] < 0 { 64 } else { p.n[1].min(64) }),
        a.lt(b) => Integer(|p| (p.n[0] < p.n[1]).into()),
        a.clone().eq(b).select(a, 9) => Integer(|p| if p.n[0] == p.n[1] { p.n[0] } else { 9 }),
    );
    check(INTEGERS.into_iter().flat_map(|dtype| {
        // These meet in every pair, so the least value is divided by −1 and by 0.
        let edges = Values::Cycle(vec![data::range(dtype).0 as f64, -1.0, 0.0, 1.0, 100.0]);
        let divisors = Values::Cycle(vec![-1.0, 0.0, 7.0]);
        [[Values::Bits, Values::Bits], [edges, divisors]]
            .map(|values| rows(formulas.clone(), dtype, &values.map(|values| (dtype, values))))
    }));
}

#[test]
fn casts_are_those_of_rust() {
    let from_floats = formulas!(a b:
        a.cast(I8).cast(I64) => Integer(|p| (p.x[0] as i8).into()),
        a.cast(U8).cast(I64) => Integer(|p| (p.x[0] as u8).into()),
        a.cast(I16).cast(I64) => Integer(|p| (p.x[0] as i16).into()),
        a.cast(U16).cast(I64) => Integer(|p| (p.x[0] as u16).into()),
        a.cast(I32).cast(I64) => Integer(|p| (p.x[0] as i32).into()),
        a.cast(U32).cast(I64) => Integer(|p| (p.x[0] as u32).into()),
        a.cast(I64) => Integer(|p| (p.x[0] as i64).into()),
        a.cast(U64).cast(I64) => Integer(|p| (p.x[0] as u64).into()),
    );
    let edges = [
        0.9,
        -0.9,
        127.5,
        -129.0,
        65_536.0,
        2_147_483_648.0,
        -3e9,
        5e9,
        1e19,
        -1e19,
        2e19,
        f64::INFINITY,
        f64::NAN,
    ];
    check(
        [F32, F64, F16].map(|dtype| rows(from_floats.clone(), I64, &[(dtype, Values::Cycle(edges.into()))])),
    );

    let from_integers = formulas!(a b:
        a.cast(I8).cast(I64) => Integer(|p| (p.n[0] as i8).into()),
        a.cast(U16).cast(I64) => Integer(|p| (p.n[0] as u16).into()),
        a.cast(I32).cast(I64) => Integer(|p| (p.n[0] as i32).into()),
        a.cast(U32).cast(I64) => Integer(|p| (p.n[0] as u32).into()),
        a.cast(U64).cast(I64) => Integer(|p| p.n[0]),
    );
    check([I8, U32, I32, U64].map(|dtype| rows(from_integers.clone(), I64, &[(dtype, Values::Bits)])));

    let to_f32 = formulas!(a b: a.cast(F32) => Exact(|p| f64::from(p.n[0] as f32)));
    check([I32, U32, I64, U64].map(|dtype| rows(to_f32.clone(), F32, &[(dtype, Values::Bits)])));

    let to_halves = formulas!(a b:
        a.cast(F16).cast(F32) => Exact(|p| wootz::f16::from_f32(p.x[0] as f32).to_f64()),
        a.cast(BF16).cast(F32) => Exact(|p| wootz::bf16::from_f32(p.x[0] as f32).to_f64()),
    );
    // Ties in both directions, the edge of overflow, and subnormal results.
    let ties = Values::Cycle(vec![2049.0, 2051.0, 257.0, 259.0, 65_519.0, 65_520.0, 3e-8, 1e-6, f64::NAN]);
    check([Values::Special, ties.clone()].map(|values| rows(to_halves.clone(), F32, &[(F32, values)])));
    check([F16, BF16].map(|out| rows(formulas!(a b: a => Exact(|p| p.x[0])), out, &[(F32, ties.clone())])));
}

#[test]
fn mixed_types_meet_in_the_wider() {
    let product = formulas!(a b: a * b => Integer(|p| p.n[0] * p.n[1]));
    check(
        [(U8, I8, I16), (U32, I32, I64), (U8, U64, U64)]
            .map(|(a, b, out)| rows(product.clone(), out, &[(a, Values::Bits), (b, Values::Few(200))])),
    );
    // The product is past the range of f16, but is not stored in it.
    let wide = formulas!(a b: &a * &a / &b => Rounded(|p| p.x[0] * p.x[0] / p.x[1], 0.0));
    check([F16, I16].map(|dtype| {
        rows(wide.clone(), F16, &[(F16, Values::Around(1000.0, 100.0)), (dtype, Values::all(3000.0))])
    }));
}

#[test]
fn lengths() {
    check(
        [1, 3, 4, 255, 1024, 4099, 1_000_003]
            .into_iter()
            .flat_map(|len| [F32, F16].map(|dtype| sum(dtype, &[len], &[len]))),
    );
    check([sum(F32, &[], &[]), sum(F32, &[0, 3], &[3])]);
}

#[test]
fn broadcasts() {
    let shapes: [[&[usize]; 2]; 9] = [
        [&[3, 16, 28, 28], &[16, 1, 1]],
        [&[5, 70, 7, 7], &[70, 1, 1]],
        [&[67, 1000], &[1000]],
        [&[70_001, 3], &[3]],
        [&[70_001, 2], &[70_001, 1]],
        [&[301, 1], &[1, 515]],
        [&[100_003], &[]],
        [&[1], &[5000]],
        [&[2, 1, 2, 1, 2, 1, 2, 3], &[3, 1, 3, 1, 3, 1, 1]],
    ];
    check(shapes.into_iter().flat_map(|[a, b]| [sum(F32, a, b), mixture(F16, (U8, a), (F32, b))]));
    check_refused([sum(F32, &[2, 3], &[2])]);
}

#[test]
fn broadcasts_over_odd_rows() {
    let shapes: [[&[usize]; 2]; 5] = [
        [&[67, 1001], &[1001]],
        [&[3, 5, 9], &[5, 1]],
        [&[301, 1], &[1, 7]],
        [&[1_400_001, 2], &[2]],
        [&[1, 3], &[2, 1]],
    ];
    let cases = shapes.into_iter().flat_map(|[a, b]| [F16, F64, U8].map(|dtype| sum(dtype, a, b)));
    check(cases.chain([sum(F16, &[33, 101], &[101]).in_place(0)]));
    check(sum(F16, &[33, 101], &[101]).in_awkward_layouts());
}

#[test]
fn in_place_and_other_layouts() {
    let cases = [
        sum(F32, &[131, 260], &[131, 260]),
        sum(F16, &[9, 33, 20], &[33, 1]),
        mixture(F32, (F32, &[5, 64, 31]), (I64, &[31])),
    ];
    check(cases.iter().flat_map(|case| case.clone().in_awkward_layouts()));
    check(
        cases
            .iter()
            .flat_map(|case| [case.clone().in_place(0), case.clone().layout(1, Layout::stepped).in_place(0)]),
    );
    check([cases[0].clone().layout(2, Layout::transposed).in_place(0)]);
    // The first row would change under the others.
    check_refused([Case { one_buffer: true, ..sum(F32, &[4, 8], &[8]) }]);
}

#[test]
fn indices_follow_the_result_not_its_storage() {
    let formulas = formulas!(a b:
        a + Expr::index(0) + Expr::index(-2) * 100 + Expr::index(2) * 10_000 + (Expr::flat_index() << 32)
            => Integer(|p| p.n[0] + (p.index(0) + p.index(1) * 100 + p.index(2) * 10_000 + (p.flat << 32)) as i128),
    );
    let case = |shape: &[usize]| {
        Case::new(Call::Map { formulas: formulas.clone(), out: I64 }, [operand(I64, shape, Values::Few(9))])
    };
    check([case(&[7, 50, 33]), case(&[7, 1, 32]), case(&[7, 50, 33]).layout(0, Layout::transposed)]);
}

#[test]
fn the_reference_threefry_has_the_published_answers() {
    assert_eq!(threefry(0, 0), 0x99ba_4efe_6b20_0159);
    assert_eq!(threefry(u64::MAX, u64::MAX), 0xbb00_2be7_1cb9_96fc);
    assert_eq!(threefry(0x0370_7344_1319_8a2e, 0x85a3_08d3_243f_6a88), 0x483d_f7a0_c492_3a9c);
}

#[test]
fn random_numbers_are_the_same_everywhere() {
    let bits = formulas!(a b:
        Expr::random_bits(0) => Integer(|p| threefry(0, p.flat as u64).into()),
        Expr::random_bits(u64::MAX) => Integer(|p| threefry(u64::MAX, p.flat as u64).into()),
        Expr::random_bits(a) => Integer(|p| threefry(p.n[0] as u64, p.flat as u64).into()),
    );
    check([I32, U64].map(|dtype| rows(bits.clone(), U64, &[(dtype, Values::Bits)])));
    let uniform = formulas!(a b: Expr::uniform(a) => Exact(|p| (threefry(5, p.flat as u64) >> 40) as f64 / 16_777_216.0));
    let case =
        Case::new(Call::Map { formulas: uniform, out: F32 }, [operand(I32, &[300, 301], Values::all(5.0))]);
    check([case.clone(), case.layout(0, Layout::transposed)]);
}

#[test]
fn normal_numbers_have_the_moments_of_a_normal_distribution() {
    on_each(|device| {
        let values = Array::full(device, F32, &[200_000], Expr::normal(3))?.to_vec::<f32>()?;
        for (power, expected, slack) in [(1, 0.0, 0.01), (2, 1.0, 0.015), (3, 0.0, 0.04), (4, 3.0, 0.1)] {
            let moment = values.iter().map(|&value| f64::from(value).powi(power)).sum::<f64>() / 200_000.0;
            assert!((moment - expected).abs() < slack, "{device}: moment {power} is {moment}");
        }
        Ok(())
    });
}
