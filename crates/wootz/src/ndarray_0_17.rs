//! Conversions to and from [`ndarray`] 0.17, with the feature `ndarray-0-17`.
//!
//! Both copy. Each version of `ndarray` gets a module and a feature of its own, so that adding one breaks nothing.
//!
//! ```
//! use ndarray::{Array2, array};
//! use wootz::ndarray_0_17::{from_ndarray, to_ndarray};
//! use wootz::{Operation, op};
//!
//! let a = from_ndarray(&wootz::cpu(), &array![[3, 1], [2, 4]].t())?;
//! let sorted: Array2<i32> = to_ndarray(&op::sort(&a).axis(1).run()?)?;
//! assert_eq!(sorted, array![[2, 3], [1, 4]]);
//! # Ok::<(), wootz::Error>(())
//! ```

use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::{Array, Device, Element, Error, ErrorKind, Result};

/// Copies an array or view with any strides, negative ones too, into a packed array on `device`.
///
/// # Errors
/// It has more than [`MAX_RANK`](crate::MAX_RANK) axes, or memory ran out.
pub fn from_ndarray<T: Element, D: Dimension>(device: &Device, array: &ArrayRef<T, D>) -> Result<Array> {
    if let Some(elements) = array.as_slice() {
        return Array::from_slice(device, array.shape(), elements);
    }
    // A broadcast view may stand for more elements than memory holds.
    let mut elements = Vec::new();
    elements.try_reserve_exact(array.len()).map_err(|cause| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("cannot pack shape {:?} on the host: {cause}", array.shape()),
        )
    })?;
    array.iter().for_each(|&element| elements.push(element));
    Array::from_slice(device, array.shape(), &elements)
}

/// Waits for `array` as [`Array::read`] does, and copies it to the host in row-major order.
///
/// # Errors
/// `D` has another number of axes, or as [`Array::read`].
pub fn to_ndarray<T: Element, D: Dimension>(array: &Array) -> Result<ndarray::Array<T, D>> {
    let mismatch = |message| Error::new(ErrorKind::ShapeMismatch, message);
    if let Some(rank) = D::NDIM.filter(|&rank| rank != array.rank()) {
        return Err(mismatch(format!(
            "the array has shape {:?}, but {rank} axes were asked for",
            array.shape()
        )));
    }
    ArrayD::from_shape_vec(array.shape(), array.to_vec()?)
        .and_then(ArrayD::into_dimensionality)
        .map_err(|cause| mismatch(format!("ndarray refuses shape {:?}: {cause}", array.shape())))
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, Ix2, IxDyn, arr0, s};

    use super::*;

    #[test]
    fn views_of_every_kind_come_back_equal() -> Result<()> {
        let whole = Array3::from_shape_fn((2, 3, 4), |(i, j, k)| (100 * i + 10 * j + k) as i16);
        let row = whole.slice(s![0, 1, ..]);
        let repeated = row.broadcast((2, 2, 4)).unwrap();
        for view in [
            whole.view(),
            whole.t(),
            whole.slice(s![.., ..;-1, 1..;2]),
            whole.slice(s![.., ..0, ..]),
            repeated,
        ] {
            assert_eq!(to_ndarray::<i16, IxDyn>(&from_ndarray(&crate::cpu(), &view)?)?, view.into_dyn());
        }
        assert_eq!(to_ndarray::<f64, _>(&from_ndarray(&crate::cpu(), &arr0(2.5))?)?, arr0(2.5));
        Ok(())
    }

    #[test]
    fn a_wrong_rank_or_type_is_an_error() -> Result<()> {
        let array = Array::from_slice(&crate::cpu(), &[2], &[1u8, 2])?;
        assert_eq!(to_ndarray::<u8, Ix2>(&array).unwrap_err().kind(), ErrorKind::ShapeMismatch);
        assert_eq!(to_ndarray::<i8, IxDyn>(&array).unwrap_err().kind(), ErrorKind::InvalidArgument);
        let deep = ArrayD::from_elem(IxDyn(&[1; 9]), 0u8);
        assert_eq!(from_ndarray(&crate::cpu(), &deep).unwrap_err().kind(), ErrorKind::InvalidArgument);
        Ok(())
    }
}
