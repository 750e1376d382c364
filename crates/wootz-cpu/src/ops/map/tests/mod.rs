mod programs;

use wootz_backend::DType;
use wootz_backend::task::map::{Binary, Compare, Instruction, Kind, Opcode, Strided, Unary};

use super::blocks::BLOCK;
use super::*;
use crate::kernel::BadData;
use crate::kernel::Input;
use crate::simd::{Arch, Real};
use crate::testing::floats::{assert_close, encode, small};
use crate::testing::{Bytes, Rng, assert_same, integer_value, launch, real_types, setups};
use crate::threads::Threads;

type OfOne = fn(f64) -> f64;
type OfTwo<T> = fn(T, T) -> T;

fn map(shape: &[usize], operands: &[(DType, Vec<usize>)], code: &[(Kind, Opcode)]) -> Map {
    let strided = |(dtype, strides): &(DType, Vec<usize>)| Strided {
        dtype: *dtype,
        strides: strides.iter().copied().collect(),
    };
    Map {
        shape: shape.iter().copied().collect(),
        operands: operands.iter().map(strided).collect(),
        ramps: Vec::new(),
        scalars: 0,
        results: vec![code.len() as u16 - 1],
        code: code.iter().map(|&(kind, opcode)| Instruction { kind, opcode }).collect(),
    }
}

/// What a task says of its operands, as far as a map asks.
fn operands(outputs: usize, inputs: &[Input<'_>]) -> Vec<Operand> {
    let aliases = inputs
        .iter()
        .map(|input| if let Input::Output(output) = input { Some(*output as u16) } else { None });
    std::iter::repeat_n(None, outputs)
        .chain(aliases)
        .map(|aliases| Operand { bytes: 0, align: 1, aliases })
        .collect()
}

fn run(
    (arch, threads): (Arch, Threads),
    op: &Map,
    out: &mut Bytes,
    inputs: &[Option<&[u8]>],
    scalars: &[u64],
) -> Result<(), BadData> {
    let inputs: Vec<_> = inputs.iter().map(|input| input.map_or(Input::Output(0), Input::Apart)).collect();
    [*out] = launch(&*plan(arch, threads, op, &operands(1, &inputs)), [out.clone()], &inputs, scalars)?;
    Ok(())
}

/// The bits that one instruction gives for packed arguments.
fn evaluate(arch: Arch, (kind, opcode): (Kind, Opcode), from: Kind, arguments: &[&[u64]]) -> Vec<u64> {
    let (len, size) = (arguments[0].len(), kind.dtype().size());
    let mut operands = vec![(from.dtype(), vec![1]); 1 + arguments.len()];
    operands[0].0 = kind.dtype();
    let code: Vec<_> =
        (0..arguments.len()).map(|input| (from, Opcode::Load(input))).chain([(kind, opcode)]).collect();
    let stored: Vec<Bytes> = arguments.iter().map(|bits| Bytes::pack(from.dtype().size(), bits)).collect();
    let (inputs, mut out) =
        (stored.iter().map(|bytes| Some(&bytes[..])).collect::<Vec<_>>(), Bytes::junk(len * size));
    run((arch, Threads::available()), &map(&[len], &operands, &code), &mut out, &inputs, &[]).unwrap();
    out.unpack(size)
}

/// Strides for `shape` with its axes in the given order, outermost first, and with gaps.
fn strides(shape: &[usize], order: &[usize], rng: &mut Rng) -> Vec<usize> {
    let (mut strides, mut size) = (vec![0; shape.len()], rng.pick(&[1, 1, 1, 2]));
    for &axis in order.iter().rev() {
        (strides[axis], size) = (size, size * shape[axis] + rng.pick(&[0, 0, 0, 3]));
    }
    strides
}

#[test]
fn every_layout_and_stored_type() {
    let rng = &mut Rng(1);
    for dtype in (0..20).flat_map(|_| real_types()) {
        let mut shape: Vec<usize> =
            (0..1 + rng.below(4)).map(|_| rng.pick(&[1, 2, 3, 7, 9, 40, BLOCK + 1])).collect();
        while shape.iter().product::<usize>() > 25_000 {
            shape.pop();
        }
        let (rank, count, kind) = (shape.len(), shape.iter().product::<usize>(), Kind::of(dtype));
        let (straight, mut permuted): (Vec<usize>, Vec<usize>) = ((0..rank).collect(), (0..rank).collect());
        permuted.rotate_left(rng.below(rank));
        let (mut some, in_place) = (straight.clone(), rng.below(3) == 0);
        some.retain(|_| rng.below(2) == 0);
        let mut walks = [&straight, &permuted, &some, &some].map(|order| strides(&shape, order, rng));
        if in_place {
            walks[1] = walks[0].clone();
        }
        let offset = |walk: usize, mut index: usize| {
            (0..rank)
                .rev()
                .map(|axis| (index % shape[axis] * walks[walk][axis], index /= shape[axis]).0)
                .sum::<usize>()
        };
        let [mut old, a, b] = [0, 1, 2]
            .map(|walk| small(rng, offset(walk, count - 1) + 1).iter().map(|x| x.abs()).collect::<Vec<_>>());
        if in_place {
            old = a.clone();
        }

        // (a + b) * (3 + 3) + (ramp & 7) + a
        let code = [
            (kind, Opcode::Load(0)),
            (kind, Opcode::Load(1)),
            (kind, Opcode::Binary(Binary::Add, 0, 1)),
            (kind, Opcode::Scalar(0)),
            (kind, Opcode::Binary(Binary::Add, 3, 3)),
            (kind, Opcode::Binary(Binary::Mul, 2, 4)),
            (Kind::I64, Opcode::Ramp(0)),
            (Kind::I64, Opcode::Constant(7)),
            (Kind::I64, Opcode::Binary(Binary::And, 6, 7)),
            (kind, Opcode::Convert(8)),
            (kind, Opcode::Binary(Binary::Add, 5, 9)),
            (kind, Opcode::Load(0)),
            (kind, Opcode::Binary(Binary::Add, 10, 11)),
        ];
        let len = rng.pick(&[1, 3, 11, 12, 13]);
        let op = map(&shape, &[0, 1, 2].map(|walk| (dtype, walks[walk].clone())), &code[..len]);
        let op = Map { ramps: vec![walks[3].iter().copied().collect()], scalars: 1, ..op };
        let mut want = old.clone();
        for index in 0..count {
            let (a, b) = (a[offset(1, index)], b[offset(2, index)]);
            let most = (a + b) * 6.0 + (offset(3, index) & 7) as f64;
            want[offset(0, index)] = match len {
                1 | 12 => a,
                3 => a + b,
                11 => most,
                _ => most + a,
            };
        }
        let ([old, a, b, want], three) =
            ([old, a, b, want].map(|values| encode(dtype, &values)), encode(kind.dtype(), &[3.0]));
        for setup in setups() {
            let mut out = old.clone();
            run(setup, &op, &mut out, &[(!in_place).then_some(&a), Some(&b)], &three.unpack(three.len()))
                .unwrap();
            assert_same(
                &out.unpack(dtype.size()),
                &want.unpack(dtype.size()),
                &(&op, setup.0, setup.1, in_place),
            );
        }
    }
}

fn sigmoid(x: f64) -> f64 {
    x.min(0.0).exp() / (1.0 + (-x.abs()).exp())
}

fn special<T: Real>() -> Vec<T> {
    let sizes = [0.0, 1e-42, 0.5, 1.0, 2.0, 2.5, 3.0, 88.7, 1e7, 3e38, f64::INFINITY, f64::NAN];
    sizes.into_iter().flat_map(|size| [T::of(size), T::of(-size)]).collect()
}

#[track_caller]
fn assert_within_ulps<T: Real>(got: &[u64], want: impl Fn(usize) -> f64, case: impl Fn(usize) -> String) {
    for (i, &got) in got.iter().enumerate() {
        let (got, want) = (T::with_bits(got), T::of(want(i)));
        assert!(
            got.bits().abs_diff(want.bits()) <= 4 || got.is_nan() && want.is_nan(),
            "{} is {got:?}, not {want:?}",
            case(i)
        );
    }
}

fn functions_agree_with_std<T: Real>(kind: Kind) {
    let step = (u64::MAX >> (64 - 8 * size_of::<T>())) / 5003;
    let mut x: Vec<T> = (0..5003).map(|i| T::with_bits(i * step)).chain(special()).collect();
    x.extend(
        (-6000..6000)
            .flat_map(|i| [f64::from(i) / 1201.0, f64::from(i * 97) * std::f64::consts::FRAC_PI_2])
            .map(T::of),
    );
    let unary: [(Unary, OfOne); 17] = [
        (Unary::Neg, |x| -x),
        (Unary::Abs, f64::abs),
        (Unary::Floor, f64::floor),
        (Unary::Ceil, f64::ceil),
        (Unary::Round, f64::round_ties_even),
        (Unary::Sqrt, f64::sqrt),
        (Unary::Exp, f64::exp),
        (Unary::Expm1, f64::exp_m1),
        (Unary::Log, f64::ln),
        (Unary::Log1p, f64::ln_1p),
        (Unary::Log2, f64::log2),
        (Unary::Log10, f64::log10),
        (Unary::Sigmoid, sigmoid),
        (Unary::Sin, f64::sin),
        (Unary::Cos, f64::cos),
        (Unary::Tanh, f64::tanh),
        (Unary::Erf, libm::erf),
    ];
    let pairs = special::<T>().into_iter().flat_map(|a| special::<T>().into_iter().map(move |b| (a, b)));
    let (a, b): (Vec<T>, Vec<T>) = pairs
        .chain(x.iter().map(|&a| (a, T::of(-1.7))))
        .chain([(T::of(-3.0), T::of(2.0)); 2 * BLOCK])
        .unzip();
    let binary: [(Binary, OfTwo<f64>); 7] = [
        (Binary::Atan2, f64::atan2),
        (Binary::MulNoNan, |a, b| if a == 0.0 { 0.0 } else { a * b }),
        (Binary::Sub, |a, b| a - b),
        (Binary::Div, |a, b| a / b),
        (Binary::Rem, |a, b| a % b),
        (Binary::Pow, f64::powf),
        (Binary::Max, |a, b| if a > b || a.is_nan() { a } else { b }),
    ];
    let [bits, left, right] = [&x, &a, &b].map(|values| values.iter().map(|x| x.bits()).collect::<Vec<_>>());
    for arch in Arch::all() {
        for (unary, want) in unary {
            let got = evaluate(arch, (kind, Opcode::Unary(unary, 0)), kind, &[&bits]);
            assert_within_ulps::<T>(
                &got,
                |i| want(x[i].to_f64()),
                |i| format!("{unary:?} of {:?} on {:?}", x[i], arch),
            );
        }
        for (binary, want) in binary {
            let got = evaluate(arch, (kind, Opcode::Binary(binary, 0, 1)), kind, &[&left, &right]);
            assert_within_ulps::<T>(
                &got,
                |i| want(a[i].to_f64(), b[i].to_f64()),
                |i| format!("{binary:?} of {:?} and {:?}", a[i], b[i]),
            );
        }
    }
}

#[test]
fn functions_are_within_four_ulps() {
    functions_agree_with_std::<f32>(Kind::F32);
    functions_agree_with_std::<f64>(Kind::F64);
}

fn logarithms_and_gelu<T: Real>(kind: Kind, exact_tens: i32) {
    for arch in Arch::all() {
        let apply = |unary: Unary, x: &[f64]| -> Vec<f64> {
            let bits: Vec<u64> = x.iter().map(|&x| T::of(x).bits()).collect();
            let results = evaluate(arch, (kind, Opcode::Unary(unary, 0)), kind, &[&bits]);
            results.into_iter().map(|bits| T::with_bits(bits).to_f64()).collect()
        };
        let twos = 1 - (T::BIAS + T::MANTISSA) as i32..=T::BIAS as i32;
        for (unary, base, exponents) in [(Unary::Log2, 2.0, twos), (Unary::Log10, 10.0, 0..=exact_tens)] {
            let exponents: Vec<f64> = exponents.map(f64::from).collect();
            let powers: Vec<f64> = exponents.iter().map(|&exponent| f64::powf(base, exponent)).collect();
            assert_close(&apply(unary, &powers), &exponents, 0.0, 0.0, &(unary, arch));
        }
        let x: Vec<f64> =
            (-900..900).map(|i| T::of(f64::from(i) / 97.0)).chain(special()).map(T::to_f64).collect();
        for (&x, got) in x.iter().zip(apply(Unary::Gelu, &x)) {
            let inner = (8.0 * std::f64::consts::FRAC_1_PI).sqrt() * (x + 0.044715 * x * x * x);
            let want = T::of(x.clamp(f64::MIN, f64::INFINITY) * sigmoid(inner)).to_f64();
            // The sigmoid of a large negative number magnifies that number's relative error by its size.
            let ulps = 4.0 - 4.0 * inner.clamp(-1e3, 0.0);
            assert_close(&[got], &[want], ulps / f64::from(T::MANTISSA).exp2(), 1e-37, &(x, arch));
        }
    }
}

#[test]
fn logarithms_of_powers_are_exact_and_gelu_is_close() {
    logarithms_and_gelu::<f32>(Kind::F32, 10);
    logarithms_and_gelu::<f64>(Kind::F64, 22);
}

#[test]
fn integers_wrap_and_keep_their_signs() {
    let binary: [(Binary, OfTwo<i128>); 7] = [
        (Binary::Sub, |a, b| a - b),
        (Binary::Mul, i128::wrapping_mul),
        (Binary::Div, |a, b| a.checked_div(b).unwrap_or(0)),
        (Binary::Rem, |a, b| a.checked_rem(b).unwrap_or(0)),
        (Binary::Min, i128::min),
        (Binary::Max, i128::max),
        (Binary::Xor, |a, b| a ^ b),
    ];
    for (kind, arch) in [Kind::I32, Kind::U32, Kind::I64, Kind::U64]
        .into_iter()
        .flat_map(|kind| Arch::all().into_iter().map(move |arch| (kind, arch)))
    {
        let mask = u64::MAX >> (64 - 8 * kind.dtype().size());
        let edges = [0, 1, 7, mask, mask - 6, mask / 2, mask / 2 + 1];
        let (a, b): (Vec<u64>, Vec<u64>) = edges.into_iter().flat_map(|a| edges.map(|b| (a, b))).unzip();
        let counts: Vec<u64> = b.iter().map(|b| b & 31).collect();
        let check = |result: Kind, opcode: Opcode, b: &[u64], want: &dyn Fn(i128, i128) -> u64| {
            let want: Vec<u64> = a
                .iter()
                .zip(b)
                .map(|(&a, &b)| want(integer_value(kind.dtype(), a), integer_value(kind.dtype(), b)))
                .collect();
            assert_same(&evaluate(arch, (result, opcode), kind, &[&a, b]), &want, &(kind, opcode));
        };
        binary.into_iter().for_each(|(binary, want)| {
            check(kind, Opcode::Binary(binary, 0, 1), &b, &|a, b| want(a, b) as u64 & mask)
        });
        check(kind, Opcode::Binary(Binary::Shr, 0, 1), &counts, &|a, b| (a >> b) as u64 & mask);
        check(kind, Opcode::Unary(Unary::Abs, 0), &b, &|a, _| a.unsigned_abs() as u64 & mask);
        check(Kind::U32, Opcode::Compare(Compare::Less, 0, 1), &b, &|a, b| u64::from(a < b));
        check(Kind::I64, Opcode::Convert(0), &b, &|a, _| a as u64);
        check(Kind::F32, Opcode::Convert(0), &b, &|a, _| (a as f32).bits());
    }
}

#[test]
fn threefry_gives_the_published_values() {
    let (keys, counters) = ([0, u64::MAX, 0x0370_7344_1319_8a2e], [0, u64::MAX, 0x85a3_08d3_243f_6a88]);
    for arch in Arch::all() {
        let got = evaluate(
            arch,
            (Kind::U64, Opcode::Threefry { key: 0, counter: 1 }),
            Kind::U64,
            &[&keys.repeat(20), &counters.repeat(20)],
        );
        assert_eq!(got, [0x99ba_4efe_6b20_0159, 0xbb00_2be7_1cb9_96fc, 0x483d_f7a0_c492_3a9c].repeat(20));
    }
}

#[test]
fn a_requirement_fails_wherever_it_is_broken() {
    let code = [(Kind::U32, Opcode::Load(0)), (Kind::U32, Opcode::Require { value: 0, holds: 0 })];
    let op = map(&[3 * BLOCK + 5], &[(DType::U32, vec![1]), (DType::U32, vec![1])], &code);
    for (setup, broken) in
        setups().into_iter().flat_map(|setup| [None, Some(0), Some(3 * BLOCK + 4)].map(|at| (setup, at)))
    {
        let holds =
            Bytes::pack(4, &(0..op.shape[0]).map(|at| u64::from(Some(at) != broken)).collect::<Vec<_>>());
        let result = run(setup, &op, &mut Bytes::junk(holds.len()), &[Some(&holds)], &[]);
        assert_eq!(result.is_ok(), broken.is_none());
    }
}

#[test]
fn a_chain_rounds_as_its_links_do_alone() {
    let links: [(Binary, OfTwo<f32>); 7] = [
        (Binary::Add, |a, b| a + b),
        (Binary::Sub, |a, b| a - b),
        (Binary::Mul, |a, b| a * b),
        (Binary::Div, |a, b| a / b),
        (Binary::Min, f32::min),
        (Binary::Max, f32::max),
        (Binary::MulNoNan, |a, b| a * b),
    ];
    let (rng, len) = (&mut Rng(7), BLOCK + 145);
    let [x, y] = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| (1 + rng.below(999)) as f32 / 77.0)));
    let bits = |values: &[f32]| Vec::from_iter(values.iter().map(|value| u64::from(value.to_bits())));
    // Each link joins `sqrt(x) * 0.3` with `y`, with 0.3 or with their product, on either side, and writes over `y`.
    for ((binary, link), form) in links.into_iter().flat_map(|link| (0..6).map(move |form| (link, form))) {
        let (other, swaps) = (form / 2, form % 2 == 1);
        let (mul, theirs) = (|a, b| Opcode::Binary(Binary::Mul, a, b), [1, 2, 5][other]);
        let [a, b] = if swaps { [theirs, 4] } else { [4, theirs] };
        let (root, last) = (Opcode::Unary(Unary::Sqrt, 0), Opcode::Binary(binary, a, b));
        let code = [Opcode::Load(0), Opcode::Load(1), Opcode::Scalar(0), root, mul(3, 2), mul(2, 1), last];
        let op = Map {
            scalars: 1,
            ..map(&[len], &vec![(DType::F32, vec![1]); 3], &code.map(|own| (Kind::F32, own)))
        };
        let want = x.iter().zip(&y).map(|(x, &y)| {
            let (ours, theirs) = (x.sqrt() * 0.3, [y, 0.3, 0.3 * y][other]);
            if swaps { link(theirs, ours) } else { link(ours, theirs) }
        });
        let (x, want) = (Bytes::pack(4, &bits(&x)), bits(&Vec::from_iter(want)));
        for setup in setups() {
            let mut out = Bytes::pack(4, &bits(&y));
            run(setup, &op, &mut out, &[Some(&x), None], &bits(&[0.3])).unwrap();
            assert_same(&out.unpack(4), &want, &(binary, form, setup));
        }
    }
}
