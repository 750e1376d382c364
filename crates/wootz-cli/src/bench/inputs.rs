//! Seeded random inputs: standard normal floats, integers over their whole range, and segment ids in runs.

use wootz::{Array, Combine, DType, Device, ErrorKind, Expr, Operation, Result, op};

/// Makes an input on `device`, or on the CPU for one that has no random numbers.
pub fn on(device: &Device, make: impl Fn(&Device) -> Result<Array>) -> Result<Array> {
    match make(device) {
        Err(error) if error.kind() == ErrorKind::Unsupported => make(&wootz::cpu())?.to_device(device),
        outcome => outcome,
    }
}

pub fn random(device: &Device, dtype: DType, shape: &[usize], seed: u64) -> Result<Array> {
    let values = match dtype {
        DType::C32 | DType::C64 => {
            let part = if dtype == DType::C32 { DType::F16 } else { DType::F32 };
            let count = shape.iter().fold(2usize, |count, &extent| count.saturating_mul(extent));
            let parts = random(device, part, &[count], seed)?;
            return Array::from_bytes(device, dtype, shape, &parts.to_bytes()?);
        }
        DType::Bool => Expr::uniform(seed).lt(0.5),
        // With only the bits of an `f32`, these would be easier to sort than real data.
        DType::F64 => Expr::normal(seed).cast(dtype) + Expr::uniform(!seed).cast(dtype) * 1e-8,
        _ if dtype.is_float() => Expr::normal(seed),
        _ => Expr::random_bits(seed).cast(dtype),
    };
    Array::full(device, dtype, shape, values)
}

/// Runs with a mean length of 200, of which one in ten is padding.
pub fn segment_ids(device: &Device, dtype: DType, shape: &[usize], seed: u64) -> Result<Array> {
    let starts =
        Array::full(device, DType::I32, shape, Expr::uniform(seed).lt(1.0 / 200.0).cast(DType::I32))?;
    let runs = op::accumulate(Combine::Sum, &starts.reshape(&[starts.len()])?).run()?.reshape(shape)?;
    Array::full(device, dtype, shape, ((&runs + 1) % 10).cast(dtype))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_standard_normal_and_integers_fill_their_range() -> Result<()> {
        let floats = random(&wootz::cpu(), DType::F64, &[40, 500], 0)?.to_vec::<f64>()?;
        let moment = |power| floats.iter().map(|x| x.powi(power)).sum::<f64>() / 20_000.0;
        assert!(moment(1).abs() < 0.03 && (moment(2) - 1.0).abs() < 0.05);
        let bytes = random(&wootz::cpu(), DType::I8, &[5000], 1)?.to_vec::<i8>()?;
        assert!((i8::MIN..=i8::MAX).all(|value| bytes.contains(&value)));
        DType::ALL.iter().try_for_each(|&dtype| random(&wootz::cpu(), dtype, &[2, 3], 2).map(drop))
    }

    #[test]
    fn segment_ids_come_in_runs_with_some_padding() -> Result<()> {
        let ids = segment_ids(&wootz::cpu(), DType::I32, &[4, 10_000], 0)?.to_vec::<i32>()?;
        let runs: Vec<_> = ids.chunk_by(|a, b| a == b).map(|run| run[0]).collect();
        assert!((150..250).contains(&runs.len()), "{}", runs.len());
        assert_eq!(runs.iter().filter(|&&id| id == 0).count(), runs.len() / 10);
        Ok(())
    }
}
