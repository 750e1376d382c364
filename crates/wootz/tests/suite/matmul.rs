//! `matmul` and `matvecmul`.

use wootz::Complex;
use wootz::DType::{self, BF16, C32, C64, F16, F32, I8, I16};

use crate::harness::case::Product;
use crate::harness::*;
use crate::reference::PRODUCT_TYPES;

/// A product in words: its types, the batch axes of A and B, m, k and n (`None` for a vector), and its options.
#[derive(Clone, Copy)]
pub struct Spec {
    pub types: (DType, DType),
    pub batches: [Option<usize>; 2],
    pub m: usize,
    pub k: usize,
    pub n: Option<usize>,
    pub how: [char; 2],
    pub alpha: Complex<f64>,
    pub beta: Complex<f64>,
}

pub fn mat(m: usize, k: usize, n: usize) -> Spec {
    Spec {
        types: (F32, F32),
        batches: [None; 2],
        m,
        k,
        n: Some(n),
        how: ['n'; 2],
        alpha: Complex::ONE,
        beta: Complex::ZERO,
    }
}

pub fn vec(m: usize, k: usize) -> Spec {
    Spec { n: None, ..mat(m, k, 1) }
}

impl Spec {
    fn scaled(self, alpha: impl Into<Complex<f64>>, beta: impl Into<Complex<f64>>) -> Self {
        Self { alpha: alpha.into(), beta: beta.into(), ..self }
    }

    pub fn case(self) -> Case {
        let values = match self.types {
            (I8, F16) => Values::Few(15),
            (input, _) if input.is_integer() => Values::Bits,
            _ => Values::BELL,
        };
        self.of(values.clone(), values)
    }

    fn of(self, a: Values, b: Values) -> Case {
        let Self { types: (dtype, out), batches, m, k, n, how: [ta, tb], alpha, beta } = self;
        let stored = |batch: Option<usize>, rows, columns, how| -> Vec<usize> {
            batch.into_iter().chain(if how == 'n' { [rows, columns] } else { [columns, rows] }).collect()
        };
        let right = n.map_or(vec![k], |n| stored(batches[1], k, n, tb));
        let product =
            Product { vector: n.is_none(), ta, tb: n.map_or('n', |_| tb), alpha, beta, out, tf32: false };
        let inputs = [operand(dtype, &stored(batches[0], m, k, ta), a), operand(dtype, &right, b)];
        let mut case = Case::new(Call::Product(product), inputs);
        if beta != Complex::ZERO {
            case.output.values = Values::BELL;
        }
        case
    }
}

const HOWS: [[char; 2]; 4] = [['n', 'n'], ['n', 't'], ['t', 'n'], ['t', 't']];

#[test]
fn the_tables_list_the_type_pairs() {
    for table in [wootz::MATMUL_TYPES, wootz::MATVECMUL_TYPES] {
        assert_eq!(table.len(), PRODUCT_TYPES.len());
        assert!(PRODUCT_TYPES.iter().all(|pair| table.contains(pair)), "{table:?}");
    }
}

#[test]
fn every_type_pair() {
    check(PRODUCT_TYPES.into_iter().enumerate().flat_map(|(i, types)| {
        [
            Spec { types, how: turn(&HOWS, i), ..mat(33, 47, 21) }.case(),
            Spec { types, how: turn(&HOWS, i + 1), batches: [Some(2); 2], ..mat(16, 64, 24) }
                .scaled(-3.0, 0.5)
                .case(),
            Spec { types, ..vec(37, 130) }.scaled(2.0, -2.0).case(),
            Spec { types, how: ['t'; 2], ..vec(130, 37) }.case(),
        ]
    }));
}

#[test]
fn complex_adjoints_and_coefficients() {
    let (alpha, beta) = (Complex::new(0.5, -2.0), Complex::new(-1.0, 0.25));
    let hows = ['n', 't', 'c'].into_iter().flat_map(|ta| ['n', 't', 'c'].map(|tb| [ta, tb]));
    check(hows.enumerate().flat_map(|(i, how)| {
        let half = turn(&[(C32, C32), (C32, C64)], i);
        [
            Spec { types: (C64, C64), how, ..mat(9, 20, 13) }.scaled(alpha, beta).case(),
            Spec { types: half, how, batches: [Some(2), None], ..mat(5, 8, 3) }.scaled(alpha, beta).case(),
            Spec { types: (C64, C64), how, ..vec(9, 20) }.scaled(alpha, beta).case(),
            // The adjoint of a transposed view is a conjugate alone, which BLAS has no word for.
            Spec { types: (C64, C64), how, ..mat(9, 20, 13) }
                .case()
                .layout(1, Layout::transposed)
                .layout(2, Layout::transposed),
        ]
    }));
    check(
        [(F32, C64), (F16, C32)]
            .map(|types| Spec { types, how: ['c'; 2], ..mat(9, 20, 13) }.scaled(2.0, beta).case()),
    );
}

#[test]
fn sizes() {
    let sizes = [
        [1, 1, 1],
        [1, 300, 1],
        [300, 1, 300],
        [1, 257, 129],
        [129, 257, 1],
        [2, 3, 4],
        [64, 64, 64],
        [63, 65, 127],
        [128, 32, 256],
        [129, 17, 257],
        [200, 520, 136],
        [4, 20_001, 5],
        [5000, 7, 3],
        [3, 9, 5001],
    ];
    check(sizes.into_iter().enumerate().flat_map(|(i, [m, k, n])| {
        [
            Spec { how: turn(&HOWS, i), ..mat(m, k, n) }.case(),
            Spec {
                types: turn(&[(F16, F16), (BF16, F32), (F32, F32)], i),
                how: turn(&HOWS, i + 1),
                ..mat(m, k, n)
            }
            .scaled(0.5, 1.0)
            .case(),
        ]
    }));
}

#[test]
fn short_sums_in_half_precision_with_odd_rows() {
    let half = |types, batches, how, [m, k, n]: [usize; 3]| Spec { types, batches, how, ..mat(m, k, n) };
    let specs = [
        half((F16, F16), [Some(3); 2], ['n', 't'], [131, 61, 197]),
        half((BF16, BF16), [None, Some(2)], ['n', 'n'], [77, 197, 64]).scaled(0.5, -1.0),
        half((F16, F32), [None; 2], ['t', 'n'], [70, 90, 601]).scaled(2.0, 0.0),
    ];
    check(specs.into_iter().flat_map(|spec| spec.case().in_awkward_layouts()));
}

#[test]
fn vector_sizes() {
    let sizes = [
        [1, 1],
        [1, 70_001],
        [70_001, 1],
        [20_000, 3],
        [3, 20_000],
        [257, 1023],
        [512, 1024],
        [31, 4097],
        [3001, 64],
        [70, 1021],
    ];
    check(sizes.into_iter().enumerate().flat_map(|(i, [m, k])| {
        let types = turn(&[(F32, F32), (F32, F32), (F16, F16)], i);
        ['n', 't'].map(|how| Spec { types, how: [how; 2], ..vec(m, k) }.scaled(1.0, (i % 2) as f64).case())
    }));
}

#[test]
fn batches_and_their_broadcasts() {
    let batches = [
        [Some(5), Some(5)],
        [Some(1), Some(5)],
        [Some(5), Some(1)],
        [None, Some(3)],
        [Some(3), None],
        [Some(1), None],
    ];
    check(batches.into_iter().enumerate().flat_map(|(i, batches)| {
        [mat(17, 9, 33), mat(17, 40, 1).scaled(1.0, 2.0)]
            .map(|spec| Spec { batches, how: turn(&HOWS, i), ..spec }.case())
    }));
    check([Spec { batches: [Some(4); 2], ..mat(8, 8, 8) }.case().layout(1, Layout::broadcast)]);
}

#[test]
fn layouts() {
    let specs = [
        mat(33, 47, 21).scaled(1.0, 1.0),
        Spec { types: (F16, F16), batches: [Some(3); 2], how: ['n', 't'], ..mat(32, 64, 16) },
        Spec { types: (I8, F32), ..mat(16, 32, 8) },
        vec(40, 256).scaled(2.0, 1.0),
        Spec { types: (F16, F32), how: ['t'; 2], ..vec(256, 40) },
    ];
    check(specs.into_iter().flat_map(|spec| spec.case().in_awkward_layouts()));
    check([1, 2].into_iter().flat_map(|i| {
        [Layout::broadcast, Layout::stepped].map(|layout| mat(9, 10, 11).case().layout(i, layout))
    }));
}

#[test]
fn sums_are_wide() {
    let ones = || Values::all(1.0);
    check([
        Spec { types: (F16, F16), ..mat(8, 10_000, 8) }.of(ones(), ones()).gives([10_000.0]),
        Spec { types: (BF16, BF16), ..vec(3, 4096) }.of(ones(), ones()).gives([4096.0]),
        Spec { types: (I8, F32), ..mat(4, 100, 4) }
            .of(Values::all(-128.0), Values::all(127.0))
            .gives([-1_625_600.0]),
        Spec { types: (I16, F32), ..vec(2, 8) }
            .of(Values::all(-32768.0), Values::all(-32768.0))
            .gives([8_589_934_592.0]),
    ]);
}

#[test]
fn tf32_on_request() {
    let mut case = mat(64, 128, 64).case();
    if let Call::Product(product) = &mut case.call {
        product.tf32 = true;
    }
    check([case]);
}

#[test]
fn a_nan_reaches_only_its_row() {
    check(
        [mat(33, 47, 21), vec(33, 47)].map(|spec| spec.of(Values::BELL.with([(47, f64::NAN)]), Values::BELL)),
    );
}

#[test]
fn p6_a_zero_beta_does_not_read_the_output() {
    let specs = [
        mat(2, 2, 2),
        Spec { batches: [Some(3); 2], ..mat(2, 2, 2) },
        Spec { types: (C64, C64), ..mat(2, 2, 2) },
    ];
    check(specs.map(|spec| {
        let (a, identity) = (Values::Cycle(vec![1., 2., 3., 4.]), Values::Cycle(vec![1., 0., 0., 1.]));
        spec.scaled(2.0, 0.0).of(a, identity).gives([2., 4., 6., 8.])
    }));
}

#[test]
fn p11_more_products_than_a_grid_axis_holds() {
    let a = (0..70_000).flat_map(|b| [b.into(), 0., 0., 1.]).collect();
    let products: Vec<_> = (0..70_000).map(f64::from).flat_map(|b| [b, 2. * b, 3., 4.]).collect();
    let spec = Spec { batches: [Some(70_000); 2], ..mat(2, 2, 2) };
    check([spec.of(Values::Cycle(a), Values::Cycle(vec![1., 2., 3., 4.])).gives(products)]);
    check([Spec { n: Some(1), ..spec }.case(), Spec { types: (F16, F16), ..spec }.case()]);
}

#[test]
fn p13_empty() {
    let mut scaled = mat(2, 0, 2).scaled(1.0, 5.0).case();
    scaled.output.values = Values::Ramp(1.0, 1.0);
    check([
        scaled.gives([5., 10., 15., 20.]),
        mat(2, 0, 2).case().gives([0.0]),
        vec(3, 0).case().gives([0.0]),
    ]);
    check(
        [mat(0, 3, 2), mat(2, 3, 0), vec(0, 3), Spec { batches: [Some(0); 2], ..mat(2, 3, 2) }]
            .map(Spec::case),
    );
    check(
        [(F16, F16), (I8, F32), (C64, C64)]
            .map(|types| Spec { types, ..mat(3, 0, 2) }.scaled(1.0, -2.0).case()),
    );
}

#[test]
fn p16_the_output_may_not_overlap_a_factor() {
    let square = || Case { one_buffer: true, ..mat(600, 600, 600).of(Values::all(1.0), Values::all(1.0)) };
    check_refused([square(), square().offsets(&[0, 359_999, 359_999])]);
    check([Case { one_buffer: true, ..mat(60, 60, 60).case() }.offsets(&[0, 3600, 3600])]);
}

#[test]
fn coefficients_must_fit_their_types() {
    let integers = Spec { types: (I8, F32), ..mat(2, 2, 2) };
    let imaginary = Complex::new(0.0, 1.0);
    let specs = [
        integers.scaled(0.5, 0.0),
        integers.scaled(300.0, 0.0),
        mat(2, 2, 2).scaled(imaginary, 0.0),
        mat(2, 2, 2).scaled(1.0, imaginary),
        Spec { types: (F32, C64), ..vec(2, 2) }.scaled(imaginary, 0.0),
    ];
    check_refused(specs.map(Spec::case));
}
