//! Random programs with views, aliased arguments and writes in place. `WOOTZ_TEST_SEED` and `WOOTZ_TEST_CASES` apply.

use wootz::Combine::{Max, Sum};
use wootz::DType::{F32, F64, I32};
use wootz::{Array, DType, Device, DeviceKind, Expr, Operation, Result, concatenate, op};

use super::{assert_matches_differences, weighted_sum};
use crate::harness::numbers::{assert_same, normal};
use crate::harness::on_each;
use crate::harness::random::{Random, setting};

/// Makes the same calls for the same seed and layouts, whether or not it is traced. Those that are refused are skipped.
struct Program {
    random: Random,
    arrays: Vec<Array>,
}

impl Program {
    /// Gives the latest few arrays.
    fn run(seed: u64, arrays: &[Array]) -> Vec<Array> {
        let mut program = Self { random: Random::new(seed), arrays: arrays.into() };
        for _ in 0..4 + program.random.below(28) {
            let made = match program.random.below(10) {
                0..3 => program.view(),
                3..8 => program.compute(),
                _ => program.write(),
            };
            program.arrays.extend(made.ok().filter(|array| (1..=2000).contains(&array.len())));
        }
        (0..3).map(|_| program.pick()).collect()
    }

    /// A recent array, more often than not.
    fn pick(&mut self) -> Array {
        let recent = if self.random.one_in(3) { 0 } else { self.arrays.len().saturating_sub(4) };
        self.random.pick(&self.arrays[recent..])
    }

    /// One that broadcasts to `shape`, if any does.
    fn fitting(&mut self, shape: &[usize]) -> Array {
        (0..12)
            .map(|_| self.pick())
            .find(|array| array.broadcast(shape).is_ok())
            .unwrap_or_else(|| self.arrays[0].clone())
    }

    fn axis(&mut self, x: &Array) -> (isize, usize) {
        let axis = self.random.below(x.rank().max(1));
        (axis as isize, x.shape().get(axis).copied().unwrap_or(1))
    }

    fn indices(&mut self, x: &Array, count: usize, extent: usize) -> Result<Array> {
        Array::full(
            x.device(),
            I32,
            &[count],
            ((Expr::flat_index() * 5 + self.random.below(7)) % extent).cast(I32),
        )
    }

    fn view(&mut self) -> Result<Array> {
        let x = self.pick();
        let (axis, extent) = self.axis(&x);
        let start = self.random.below(extent);
        match self.random.below(7) {
            0 => x.transpose(),
            1 => x.slice(axis, start..),
            2 => x.slice(axis, start..=start),
            3 => x.step(axis, 2),
            4 => x.reshape(&[x.len() / extent, extent]),
            5 => x.reshape(&[2, 2, x.len() / 4])?.permute(&[1, 2, 0]),
            _ => x.unsqueeze(0)?.broadcast(&[&[3], x.shape()].concat()),
        }
    }

    /// Its values stay near 1.
    fn expression(&mut self, x: &Array) -> Expr {
        let (y, z) = (self.fitting(x.shape()), self.fitting(x.shape()));
        match self.random.below(7) {
            0 => (x + y) * 0.5,
            1 => (x * y).tanh(),
            2 => (x - y * 0.25).sin() * z.expr().cos(),
            3 => x / (&y * &y + 1.0),
            4 => (x * 0.9).max(y) + 0.125,
            5 => Expr::index(-1).lt(2).select(x, y),
            _ => x.expr().sigmoid() + Expr::flat_index() * 0.001,
        }
    }

    fn compute(&mut self) -> Result<Array> {
        let x = self.pick();
        let (axis, extent) = self.axis(&x);
        match self.random.below(16) {
            0..5 => self.expression(&x).run(),
            5 => x.mean(axis),
            6 => self.expression(&x).mean(axis),
            7 => x.amax(axis),
            8 => x.softmax(axis),
            9 => (&x - x.mean(..)?).run(),
            10 => x.copy(),
            11 => (x.matmul(&self.fitting(x.shape()).transpose()?)? * 0.1).tanh().run(),
            12 => concatenate(&[&x, &self.expression(&x).run()?], axis),
            13 => x.gather(axis, &self.indices(&x, 4, extent)?),
            14 => (op::accumulate(self.random.pick(&[Sum, Max]), &x).axis(axis).run()? * 0.25).run(),
            _ => op::sort(&x).axis(axis).run(),
        }
    }

    fn write(&mut self) -> Result<Array> {
        let dst = self.pick();
        let ((axis, extent), src) = (self.axis(&dst), self.fitting(dst.shape()));
        match self.random.below(9) {
            0..3 => dst.assign(self.expression(&dst)),
            3 => dst.assign(self.expression(&src)),
            4 => dst.assign(&src),
            5 => dst.fill(self.random.bell()),
            6 => dst.assign(op::softmax(&dst).axis(axis)),
            7 => {
                let square = src.broadcast(dst.shape())?.transpose()?.matmul(&dst)?;
                dst.assign(op::matmul(&dst.expr().tanh().run()?, &square).alpha(0.02).beta(0.5))
            }
            _ => {
                let (src, indices) =
                    (self.expression(&dst).run()?, self.indices(&dst, extent, extent.div_ceil(2))?);
                match self.random.one_in(2) {
                    true => dst.assign(op::scatter(&src, &indices).axis(axis)),
                    false => dst.assign(op::scatter_add(&src, &indices).axis(axis)),
                }
            }
        }?;
        Ok(dst)
    }
}

fn buffers(device: &Device, dtype: DType, seed: u64) -> Result<Vec<Array>> {
    let rows = [4, 6, 70][seed as usize % 3];
    [&[rows, 6][..], &[6], &[rows, 6], &[rows, 1]]
        .iter()
        .zip(seed..)
        .map(|(shape, seed)| normal(device, dtype, shape, seed))
        .collect()
}

/// Three arguments, which may overlap each other or the last two of `buffers`, as those are captured.
fn arguments(buffers: &[Array], seed: u64) -> Result<Vec<Array>> {
    let third = match seed % 5 {
        0 => buffers[0].clone(),
        1 => buffers[0].slice(0, 1..)?,
        2 => buffers[2].transpose()?,
        3 => buffers[2].slice(0, ..1)?,
        _ => buffers[0].step(1, 2)?,
    };
    Ok(vec![buffers[0].clone(), buffers[1].clone(), third])
}

fn seeds(device: &Device) -> std::ops::Range<u64> {
    let (first, cases) = (setting("WOOTZ_TEST_SEED", 0) << 20, setting("WOOTZ_TEST_CASES", 50));
    first..first + if device.kind() == DeviceKind::Cpu { 12 * cases } else { cases / 2 }
}

#[test]
fn compiled_equals_eager() {
    on_each(|device| {
        for seed in seeds(device) {
            let (own, eager) = (buffers(device, F32, seed)?, buffers(&wootz::cpu(), F32, seed)?);
            let function = |arguments: &[Array], buffers: &[Array]| {
                Program::run(seed, &[arguments, &buffers[2..]].concat())
            };
            let compiled = wootz::compile(|arguments: &Vec<Array>| Ok(function(arguments, &own)));
            // The third call is the first that is joined into one plan.
            for call in 0..3 {
                let (got, want) =
                    (compiled.call(&arguments(&own, seed)?)?, function(&arguments(&eager, seed)?, &eager));
                for (index, (got, want)) in got.iter().chain(&own).zip(want.iter().chain(&eager)).enumerate()
                {
                    assert_same(got, want, 1e-3, &format!("seed {seed}, call {call}, array {index}"))?;
                }
            }
        }
        Ok(())
    });
}

fn differentiable(seed: u64, at: &[Array]) -> Result<Array> {
    let results = Program::run(seed, &[&arguments(at, seed)?, &at[2..]].concat());
    results
        .iter()
        .chain(&at[..1])
        .try_fold(Expr::from(0), |sum, result| Ok(sum + weighted_sum(result)?))?
        .run()
}

#[test]
fn gradients_equal_finite_differences() {
    let cpu = wootz::cpu();
    for seed in seeds(&cpu) {
        let at = buffers(&cpu, F64, seed).unwrap();
        let outcome =
            assert_matches_differences(&|at| differentiable(seed, at), &at, &format!("seed {seed}"));
        assert_eq!(outcome, Ok(()), "seed {seed}");
    }
}

#[test]
fn gradients_agree_across_devices_and_repeat_bit_for_bit() {
    on_each(|device| {
        for seed in seeds(device).step_by(3) {
            let of = |device, dtype| {
                super::gradients(&|at| differentiable(seed, at), &buffers(device, dtype, seed)?)
            };
            let cpu = wootz::cpu();
            for ((got, again), want) in of(device, F32)?.iter().zip(of(device, F32)?).zip(of(&cpu, F64)?) {
                assert_same(got, &want, 1e-3, &format!("seed {seed}"))?;
                assert!(got.to_bytes()? == again.to_bytes()?, "seed {seed}");
            }
        }
        Ok(())
    });
}
