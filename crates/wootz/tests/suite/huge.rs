//! Arrays past 32-bit indices. Each input is a constant with a few marks, so no reference is needed.

use wootz::Combine::{Max, Min, Sum};
use wootz::DType::{self, F16, I64, U8};
use wootz::{Array, Device, DeviceKind, Element, ErrorKind, Operation, Result, f16, op};

use crate::harness::{on_each, on_each_able};

const PAST_U32: usize = (1 << 32) + 1;

/// A vector of zeros but for `marks`.
fn marked(device: &Device, dtype: DType, len: usize, marks: &[(usize, u8)]) -> Result<Array> {
    let array = Array::zeros(device, dtype, &[len])?;
    marks.iter().try_for_each(|&(at, value)| array.slice(0, at..=at)?.fill(value))?;
    Ok(array)
}

/// The elements of a vector at `places`.
fn at<T: Element>(array: &Array, places: &[usize]) -> Result<Vec<T>> {
    places.iter().map(|&at| Ok(array.slice(0, at..=at)?.to_vec()?[0])).collect()
}

fn extremes(array: &Array) -> Result<[u8; 2]> {
    Ok([op::reduce(Min, array).run()?.to_vec()?[0], op::reduce(Max, array).run()?.to_vec()?[0]])
}

#[test]
#[ignore = "needs 4 GiB"]
fn reduce() {
    on_each_able(&[U8], PAST_U32, |device| {
        let len = PAST_U32 + 3;
        let array = marked(device, U8, len, &[(0, 1), ((1 << 31) + 1, 2), (1 << 32, 4), (len - 1, 8)])?;
        assert_eq!(op::reduce(Sum, &array).run()?.to_vec::<u8>()?, [15], "{device}");
        assert_eq!(
            op::reduce(Sum, &array.reshape(&[len / 4, 4])?).axes(&[0]).run()?.to_vec::<u8>()?,
            [5, 2, 0, 8],
            "{device}"
        );
        assert_eq!(
            op::reduce(Sum, &array.reshape(&[4, len / 4])?).axes(&[1]).run()?.to_vec::<u8>()?,
            [1, 2, 0, 12],
            "{device}"
        );
        Ok(())
    });
}

#[test]
#[ignore = "needs 4 GiB"]
fn p12_scan_in_place() {
    on_each_able(&[U8], PAST_U32, |device| {
        [(1 << 31) + 1, PAST_U32].into_iter().try_for_each(|len| {
            let array = marked(device, U8, len, &[(1, 1), (len - 1, 1)])?;
            array.assign(op::accumulate(Sum, &array))?;
            assert_eq!(at::<u8>(&array, &[0, len - 1])?, [0, 2], "{device}, {len} elements");
            assert_eq!(extremes(&array.slice(0, 1..len - 1)?)?, [1, 1], "{device}, {len} elements");
            Ok(())
        })
    });
}

#[test]
#[ignore = "needs 12 GiB"]
fn sort() {
    on_each_able(&[U8], PAST_U32, |device| {
        let len = PAST_U32 + 8;
        let sorted = op::sort(&marked(device, U8, len, &[(0, 9), (1 << 31, 200), (len - 2, 7)])?).run()?;
        assert_eq!(sorted.slice(0, len - 4..)?.to_vec::<u8>()?, [0, 7, 9, 200], "{device}");
        assert_eq!(extremes(&sorted.slice(0, ..len - 3)?)?, [0, 0], "{device}");
        Ok(())
    });
}

#[test]
#[ignore = "needs 40 GiB"]
fn sortperm() {
    on_each_able(&[U8], PAST_U32, |device| {
        let len = (1 << 31) + 2;
        let keys = marked(device, U8, len, &[(5, 1)])?;
        let order = op::sortperm(&keys).out_type(I64).run()?;
        assert_eq!(at::<i64>(&order, &[0, 5, len - 2, len - 1])?, [0, 6, len as i64 - 1, 5], "{device}");
        drop(order);
        let error = op::sortperm(&keys).out_type(DType::I32).run().unwrap_err();
        assert_eq!(error.kind(), wootz::ErrorKind::InvalidArgument, "{error}");
        Ok(())
    });
}

#[test]
#[ignore = "needs 8 GiB"]
fn softmax_of_many_rows() {
    on_each_able(&[F16], PAST_U32, |device| {
        let len = (1 << 32) + 1024;
        let flat = marked(device, F16, len, &[(len - 1, 100)])?;
        let rows = flat.reshape(&[len / 1024, 1024])?;
        rows.assign(op::softmax(&rows))?;
        let expected = [1.0 / 1024.0, 1.0 / 1024.0, 0.0, 1.0].map(f16::from_f32);
        assert_eq!(at::<f16>(&flat, &[0, len - 1025, len - 2, len - 1])?, expected, "{device}");
        Ok(())
    });
}

#[test]
#[ignore = "needs 8 GiB"]
fn transpose() {
    on_each_able(&[U8], PAST_U32, |device| {
        let (rows, columns) = (65_537, 65_539);
        let len = rows * columns;
        let matrix = marked(device, U8, len, &[(columns - 1, 1), (len - 2, 2)])?.reshape(&[rows, columns])?;
        let flat = matrix.transpose()?.copy()?.reshape(&[len])?;
        assert_eq!(at::<u8>(&flat, &[len - rows, len - rows - 1])?, [1, 2], "{device}");
        assert_eq!(op::reduce(Sum, &flat).run()?.to_vec::<u8>()?, [3], "{device}");
        Ok(())
    });
}

#[test]
#[ignore = "takes all of a CUDA card's memory, so run it alone"]
fn exhausted_memory_is_an_error_after_which_the_device_works() {
    on_each(|device| {
        if device.kind() != DeviceKind::Cuda {
            eprintln!(
                "skipped on {device}: it can take the host's memory, and the system would end the process"
            );
            return Ok(());
        }
        let len = 1 << 28;
        let (keys, sorted) = (marked(device, U8, len, &[(5, 9)])?, Array::zeros(device, U8, &[len])?);
        let mut held = Vec::new();
        for bytes in [1 << 30, 1 << 26] {
            let error = loop {
                match Array::zeros(device, U8, &[bytes]) {
                    Ok(array) => held.push(array),
                    Err(error) => break error,
                }
            };
            assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{device}: {error}");
        }
        let error = op::sortperm(&keys).out_type(DType::I32).run().expect_err("there is no room");
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{device}: {error}");
        drop(held);
        sorted.assign(op::sort(&keys))?;
        assert_eq!(at::<u8>(&sorted, &[5, len - 1])?, [0, 9], "{device}");
        device.trim();
        Ok(())
    });
}
