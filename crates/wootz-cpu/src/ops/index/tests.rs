use wootz_backend::Combine;
use wootz_backend::task::{Gather, Lines, Scatter, ScatterAdd};

use super::*;
use crate::kernel::Input;
use crate::simd::Arch;
use crate::testing::folds::Plain;
use crate::testing::{Bytes, MANY, Rng, assert_same, float_bits, float_value, launch, real_types};

/// `outer`, `len`, `count` and `inner`.
const SHAPES: [[usize; 4]; 9] = [
    [1, 1, 1, 1],
    [1, 1005, 2000, 1],
    [1, 3, 2000, 1],
    [700, 9, 4, 1],
    [3, 50, 70, 3],
    [2, 200, 90, 8],
    [2, 70, 150, 67],
    [2, 3, 40, 1100],
    [2, 2, 3, 17_009],
];

/// Indices, and for each picked position the element of the indexed array that it names.
struct Case {
    indexing: Indexing,
    indices: Vec<u64>,
    named: Vec<usize>,
}

impl Case {
    fn new([outer, len, count, inner]: [usize; 4], rng: &mut Rng) -> Self {
        let (dtype, lines) = (rng.pick(&[DType::I32, DType::I64]), Lines { outer, len, inner });
        let indexing =
            Indexing { dtype, lines, count, per_outer: rng.below(2) == 0, per_inner: rng.below(2) == 0 };
        let shape = indexing.index_lines();
        let indices: Vec<u64> = (0..shape.count()).map(|_| rng.below(len) as u64).collect();
        let name = |at: usize| {
            let (o, c, i) = (at / inner / count, at / inner % count, at % inner);
            (o * len + indices[(o % shape.outer * count + c) * shape.inner + i % shape.inner] as usize)
                * inner
                + i
        };
        Self { indexing, named: (0..outer * count * inner).map(name).collect(), indices }
    }

    fn gather(&self, size: usize, src: &[u64]) -> Result<Vec<u64>, BadData> {
        let (src, indices) = (Bytes::pack(size, src), Bytes::pack(self.indexing.dtype.size(), &self.indices));
        let (kernel, out) = (
            gather::plan(MANY, &Gather { size, indexing: self.indexing }),
            Bytes::junk(self.named.len() * size),
        );
        Ok(launch(&*kernel, [out], &[Input::Apart(&src), Input::Apart(&indices)], &[])?[0].unpack(size))
    }

    /// A scatter's inputs: `src`, the indices and their order.
    fn inputs(&self, size: usize, src: &[u64]) -> [Bytes; 3] {
        let (Lines { outer, len, inner }, mut order) = (self.indexing.index_lines(), self.indices.clone());
        for line in 0..outer * inner {
            let at = |position: usize| (line / inner * len + position) * inner + line % inner;
            let mut positions: Vec<usize> = (0..len).collect();
            positions.sort_by_key(|&position| self.indices[at(position)] as i64);
            positions.into_iter().enumerate().for_each(|(rank, position)| order[at(rank)] = position as u64);
        }
        [
            Bytes::pack(size, src),
            Bytes::pack(self.indexing.dtype.size(), &self.indices),
            Bytes::pack(4, &order),
        ]
    }

    fn store(&self, size: usize, src: &[u64], onto: &[u64]) -> Result<Vec<u64>, BadData> {
        let (kernel, inputs) =
            (scatter::plan(MANY, &Scatter { size, indexing: self.indexing }), self.inputs(size, src));
        let inputs = &inputs.each_ref().map(|input| Input::Apart(input))
            [..if self.indexing.count == 1 { 2 } else { 3 }];
        Ok(launch(&*kernel, [Bytes::pack(size, onto)], inputs, &[])?[0].unpack(size))
    }

    fn add(&self, arch: Arch, dtype: DType, src: &[u64], onto: Option<&[u64]>) -> Result<Vec<u64>, BadData> {
        let size = dtype.size();
        let out =
            onto.map_or(Bytes::junk(self.indexing.lines.count() * size), |onto| Bytes::pack(size, onto));
        let op = ScatterAdd { dtype, indexing: self.indexing, accumulate: onto.is_some() };
        let inputs = self.inputs(size, src);
        let [out] = launch(
            &*scatter_add::plan(arch, MANY, &op),
            [out],
            &inputs.each_ref().map(|input| Input::Apart(input)),
            &[],
        )?;
        Ok(out.unpack(size))
    }
}

#[test]
fn every_layout_of_indices_gathers_stores_and_adds() {
    let rng = &mut Rng(1);
    for (dtype, shape) in real_types().flat_map(|dtype| SHAPES.map(|shape| (dtype, shape))) {
        let (plain, case) = (Plain { dtype, combine: Combine::Sum }, Case::new(shape, rng));
        let whole = plain.data(case.indexing.lines.count(), 1, rng);
        let picked: Vec<u64> = case.named.iter().map(|&at| whole[at]).collect();
        assert_same(&case.gather(dtype.size(), &whole).unwrap(), &picked, &(dtype, case.indexing));

        let (terms, onto) = (plain.data(picked.len(), 1, rng), (rng.below(2) == 0).then_some(&whole[..]));
        let mut stored = whole.clone();
        case.named.iter().zip(&terms).for_each(|(&at, &term)| stored[at] = term);
        assert_same(&case.store(dtype.size(), &terms, &whole).unwrap(), &stored, &(dtype, case.indexing));

        let mut sums: Vec<u64> = whole.iter().map(|&old| plain.start(onto.map(|_| old))).collect();
        case.named.iter().zip(&terms).for_each(|(&at, &term)| sums[at] = plain.step(sums[at], term));
        let want: Vec<u64> = sums.into_iter().map(|sum| plain.finish(sum)).collect();
        let arch = rng.pick(&Arch::all());
        assert_same(&case.add(arch, dtype, &terms, onto).unwrap(), &want, &(arch, dtype, case.indexing));
    }
}

#[test]
fn an_index_out_of_range_is_a_data_error() {
    let rng = &mut Rng(2);
    for shape @ [_, len, _, _] in SHAPES {
        for bad in [-1, len as i64, i32::MIN.into()] {
            let mut case = Case::new(shape, rng);
            let at = rng.below(case.indices.len());
            case.indices[at] = bad as u64;
            assert_eq!(case.gather(1, &vec![0; case.indexing.lines.count()]), Err(BadData));
            assert_eq!(
                case.store(1, &vec![0; case.named.len()], &vec![0; case.indexing.lines.count()]),
                Err(BadData)
            );
            assert_eq!(case.add(Arch::best(), DType::U8, &vec![0; case.named.len()], None), Err(BadData));
        }
    }
}

#[test]
fn small_terms_still_count_after_a_large_one() {
    for (dtype, large) in [(DType::F16, 2048.0), (DType::F32, 2f64.powi(24)), (DType::F64, 2f64.powi(53))] {
        for inner in [1, 16] {
            let mut case = Case::new([1, 1, 100, inner], &mut Rng(3));
            case.indexing.per_inner = false;
            let (ones, onto) =
                (vec![float_bits(dtype, 1.0); 100 * inner], vec![float_bits(dtype, large); inner]);
            let sums = case.add(Arch::best(), dtype, &ones, Some(&onto)).unwrap();
            assert_eq!(float_value(dtype, sums[0]), large + 100.0, "{dtype:?}");
        }
    }
}
