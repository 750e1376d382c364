//! Arbitrary shapes, strides, overlaps and options, valid or not. `supports` must be true exactly when the call is
//! accepted; a valid call must give the reference's answer; any other must be refused and write nothing.
//!
//! `WOOTZ_TEST_SEED` and `WOOTZ_TEST_CASES` choose other cases, and more of them.

use wootz::{Complex, DType};

use crate::conv::Layer;
use crate::harness::case::Window;
use crate::harness::random::{Random, setting};
use crate::harness::*;
use crate::matmul::Spec;
use crate::reference::PRODUCT_TYPES;
use crate::{bounds, index, map, pool, reduce, segments, softmax};

#[track_caller]
fn holds(family: u64, make: impl Fn(&mut Random) -> Case) {
    let mut random = Random::new(setting("WOOTZ_TEST_SEED", 0) << 8 | family);
    let cases = (0..setting("WOOTZ_TEST_CASES", 50)).map(|_| disturb(make(&mut random), &mut random));
    let tally = check_any(cases);
    assert!(tally.results > 0 && tally.refusals > 0, "only one side was tested: {tally:?}");
}

/// Gives the operands arbitrary layouts, sometimes in one buffer, and sometimes a wrong type or shape.
fn disturb(mut case: Case, random: &mut Random) -> Case {
    if random.one_in(6) {
        let index = random.below(1 + case.inputs.len());
        let operand = case.operands_mut().nth(index).expect("in range");
        let rank = operand.shape.len();
        match random.below(3) {
            0 => operand.dtype = any_number(random),
            1 if rank > 0 => operand.shape[random.below(rank)] += 1,
            _ if rank > 0 => _ = operand.shape.pop(),
            _ => operand.shape.push(2),
        }
        // Values that were safe to combine in the old type or shape may not be in the new.
        if index > 0 {
            operand.values = Values::Cycle(vec![1.0, 1.0, 0.0]);
        }
    }
    case.operands_mut().for_each(|operand| operand.layout = Layout::random(operand.shape.len(), random));
    if case.output.shape.contains(&0) || !random.one_in(6) {
        case.output.layout.axes.iter_mut().for_each(|stored| stored.step = stored.step.max(1));
    }
    match random.below(8) {
        0 => case.adjacent(),
        1 if case.output.shape == case.inputs[0].shape => case.in_place(0),
        2 => {
            // Somewhere between just clear of the next operand and well inside it.
            let mut case = case.adjacent();
            case.output.layout.offset += random.pick(&[1, 1, 2, 5]);
            case
        }
        _ => case,
    }
}

fn extent(random: &mut Random) -> usize {
    if random.one_in(30) { 0 } else { random.pick(&[1, 1, 2, 2, 3, 4, 5, 8, 17, 33, 130]) }
}

fn shape(random: &mut Random) -> Vec<usize> {
    let mut shape: Vec<_> =
        (0..random.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 8])).map(|_| extent(random)).collect();
    while shape.iter().map(|&extent| extent.max(1)).product::<usize>() > 5000 {
        *shape.iter_mut().max().expect("an axis") /= 2;
    }
    shape
}

/// Now and then one past the last.
fn axis(shape: &[usize], random: &mut Random) -> usize {
    if random.one_in(20) { shape.len() } else { random.below(shape.len()) }
}

fn dtype(usual: &[DType], random: &mut Random) -> DType {
    if random.one_in(12) { any_number(random) } else { random.pick(usual) }
}

/// Any type but `Bool`, whose rules are held in `expressions`.
fn any_number(random: &mut Random) -> DType {
    random.pick(&Vec::from_iter(DType::ALL.iter().copied().filter(|&dtype| dtype != DType::Bool)))
}

fn init(random: &mut Random) -> Option<f64> {
    random.one_in(2).then(|| random.pick(&[3.0, 3.0, 1.0, 0.0, -2.0, 0.5]))
}

fn window(random: &mut Random) -> Window {
    let mut size = |most: usize| if random.one_in(80) { 0 } else { 1 + random.below(most) };
    let (kernel, stride, dilation) = ([size(4), size(4)], [size(3), size(3)], [size(2), size(2)]);
    Window { kernel, stride, dilation, padding: [0; 4].map(|_| random.pick(&[0, 0, 0, 1, 1, 1, 2])) }
}

fn images(channels: usize, random: &mut Random) -> [usize; 4] {
    [random.pick(&[1, 1, 2, 2, 3, 3, 0]), channels, 2 + random.below(14), 2 + random.below(34)]
}

#[test]
fn reduce() {
    holds(0, |random| {
        let (shape, dtype, combine) = (shape(random), dtype(&reals(), random), random.pick(&COMBINES));
        let mut axes: Vec<_> = (0..shape.len()).filter(|_| random.one_in(2)).collect();
        if random.one_in(10) {
            axes.push(axis(&shape, random));
        }
        let values = reduce::values(dtype, combine, shape.iter().product());
        Case::new(Call::Reduce { combine, axes, init: init(random) }, [operand(dtype, &shape, values)])
    });
}

#[test]
fn scan() {
    holds(1, |random| {
        let (shape, dtype, combine) = (shape(random), dtype(&reals(), random), random.pick(&COMBINES));
        let (exclusive, reverse) = (random.one_in(2), random.one_in(2));
        let call =
            Call::Accumulate { combine, axis: axis(&shape, random), init: init(random), exclusive, reverse };
        Case::new(call, [operand(dtype, &shape, reduce::values(dtype, combine, shape.iter().product()))])
    });
}

#[test]
fn sort() {
    holds(2, |random| {
        let shape = shape(random);
        let (axis, reverse, along_axis) = (axis(&shape, random), random.one_in(2), random.one_in(2));
        let out = dtype(&[DType::I32, DType::I64], random);
        let call =
            random.pick(&[Call::Sort { axis, reverse }, Call::Sortperm { axis, reverse, along_axis, out }]);
        let values = random.pick(&[Values::Bits, Values::Few(4)]);
        Case::new(call, [operand(dtype(&reals(), random), &shape, values)])
    });
}

#[test]
fn bounds() {
    holds(3, |random| {
        let types = [DType::I32, DType::I64, DType::F32];
        let shape: Vec<_> = (0..random.pick(&[1, 2, 2, 2, 2, 0])).map(|_| extent(random)).collect();
        bounds::case(dtype(&types, random), dtype(&types, random), &shape, Values::Runs(3))
    });
}

#[test]
fn softmax() {
    holds(4, |random| {
        let shape = shape(random);
        softmax::case(dtype(&FLOATS, random), &shape, axis(&shape, random), random.below(4))
    });
}

#[test]
fn matmul() {
    holds(5, |random| {
        let (input, out) = random.pick(&PRODUCT_TYPES);
        let n = (!random.one_in(3)).then(|| extent(random));
        let batch = |_| random.pick(&[None, None, Some(1), Some(3), Some(3)]).filter(|_| n.is_some());
        let batches = [0; 2].map(batch);
        let mut coefficient =
            |usual: f64| Complex::new(random.pick(&[usual, usual, -2.0, 0.5]), random.one_in(10).into());
        let (alpha, beta) = (coefficient(1.0), coefficient(0.0));
        let how = [0; 2].map(|_| random.pick(&['n', 'n', 't', 'c']));
        Spec {
            types: (input, dtype(&[out], random)),
            batches,
            m: extent(random),
            k: extent(random),
            n,
            how,
            alpha,
            beta,
        }
        .case()
    });
}

#[test]
fn conv() {
    holds(6, |random| {
        let groups = random.pick(&[1, 1, 2, 3]);
        let (x, filters) =
            (images(groups * random.pick(&[1, 1, 2, 5]), random), groups * random.pick(&[1, 1, 2, 9]));
        let groups = if random.one_in(15) { random.below(5) } else { groups };
        let layer = Layer { x, filters, groups, window: window(random), flip: random.one_in(2) };
        let cases = layer.cases(dtype(&FLOATS, random));
        random.pick(&cases)
    });
}

#[test]
fn pool() {
    holds(7, |random| {
        let shape = images(1 + random.below(4), random);
        let cases = pool::cases(random.pick(&pool::KINDS), dtype(&FLOATS, random), shape, window(random));
        random.pick(&cases)
    });
}

#[test]
fn copy() {
    holds(8, |random| {
        Case::new(Call::Copy, [operand(random.pick(DType::ALL), &shape(random), Values::Bits)])
    });
}

#[test]
fn map() {
    holds(9, |random| {
        let full = shape(random);
        let [a, b] = [0; 2].map(|_| -> Vec<_> {
            let dropped = if random.one_in(3) { random.below(full.len() + 1) } else { 0 };
            full[dropped..].iter().map(|&extent| if random.one_in(5) { 1 } else { extent }).collect()
        });
        let out = random.pick(&FLOATS);
        map::mixture(out, (dtype(&[out], random), &a), (dtype(&reals(), random), &b))
    });
}

#[test]
fn index() {
    holds(10, |random| {
        let (whole, count) = (shape(random), extent(random).min(17));
        let axis = (!random.one_in(4)).then(|| axis(&whole, random));
        let each =
            |(other, &extent)| if Some(other) == axis { count } else { random.pick(&[extent, extent, 1]) };
        let indices = whole.iter().enumerate().map(each).collect();
        let indices: Vec<_> = random.pick(&[vec![count], indices]);
        let (dtype, index_type) = (dtype(&reals(), random), dtype(&[DType::I32, DType::I64], random));
        match random.below(4) {
            0 | 1 => index::gather(dtype, index_type, (&whole, &indices, axis)),
            form => index::scatter(dtype, index_type, (&whole, &indices, axis), form == 2),
        }
    });
}

#[test]
fn segments() {
    holds(11, |random| {
        let lead: Vec<_> = (0..random.below(4)).map(|_| extent(random).min(3)).collect();
        segments::case(dtype(&FLOATS, random), &lead, extent(random).min(50), 4, random.below(4))
    });
}
