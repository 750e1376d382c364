//! Averaging gradients, in buckets that are on their way while the backward pass goes on.

use std::hash::{DefaultHasher, Hash, Hasher};

use wootz_backend::SCRATCH_ALIGN;
use wootz_backend::link::Transfer;
use wootz_core::ir::Exchange;
use wootz_core::raw;
use wootz_core::trace::located;

use super::Group;
use crate::{Array, Arrays, DType, Operation, Result};

/// A bucket is sent once it has this many bytes: PyTorch's figure, and untuned here.
const BUCKET_BYTES: usize = 25 << 20;

/// Arrays of one type and device, end to end.
#[derive(Default)]
struct Bucket {
    /// The position of each in the structure, and in the bucket.
    members: Vec<(usize, usize)>,
    len: usize,
}

impl Group {
    /// The mean over the ranks of each floating-point array in `gradients`, with the same bits on all of them. Other
    /// arrays are copied. Put the loss beside the gradients to average that too.
    ///
    /// The arrays travel in buckets, from the structure's end, which is where a backward pass begins. Inside
    /// [`compile`](crate::compile), each bucket leaves as soon as it is full, while the rest are being computed.
    ///
    /// ```
    /// # use wootz::{Array, Result};
    /// # fn main() -> Result<()> {
    /// let world = wootz::distributed::world()?;
    /// let weights = Array::from_slice(world.device(), &[2], &[1f32, 2.0])?;
    /// let step = wootz::compile(|batch: &Array| {
    ///     let own = wootz::value_and_grad(&weights, |w| (w * batch).pow(2).mean(..))?;
    ///     let (loss, gradient) = world.average_gradients(&own)?;
    ///     weights.assign(&weights - 0.1 * gradient).map(|()| loss)
    /// });
    /// # step.call(&weights.copy()?)?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`all_reduce`](Self::all_reduce).
    #[track_caller]
    pub fn average_gradients<T: Arrays>(&self, gradients: &T) -> Result<T> {
        let arrays = Vec::from_iter(gradients.named_arrays()?.into_iter().map(|(_, array)| array));
        located(|| {
            let mut means = if self.size() > 1 { self.average(&arrays)? } else { Vec::new() }.into_iter();
            gradients.map_arrays(|_, array| means.next().flatten().map_or_else(|| array.copy(), Ok))
        })
    }

    /// The mean of each array that is in a bucket.
    fn average(&self, arrays: &[Array]) -> Result<Vec<Option<Array>>> {
        // Each bucket speaks for the whole structure, so that ranks whose structures differ agree on none.
        let mut forms = DefaultHasher::new();
        arrays.iter().for_each(|array| (array.dtype(), array.shape()).hash(&mut forms));
        let (count, forms) = (arrays.len(), forms.finish() as u32);
        // A sum in `f16` may overflow where the mean does not.
        let divisors =
            |array: &Array| if array.dtype() == DType::F16 { (self.size(), 1) } else { (1, self.size()) };
        let divided = |array: &Array, by: usize| if by == 1 { array.expr() } else { array / by as f64 };

        let (buckets, mut messages) = (buckets(arrays), Vec::new());
        for (number, Bucket { members, len }) in buckets.iter().enumerate() {
            let like = &arrays[members[0].0];
            let details = format_args!(
                "of {count} arrays (forms {forms:08x}), with {}[{len}] in bucket {number}",
                like.dtype()
            );
            let step = self.step("average_gradients", details, like, || Ok(()))?;
            let bucket = raw::alloc(like.device(), like.dtype(), &[*len])?;
            for &(index, start) in members {
                let (array, place) = (&arrays[index], part(&bucket, start, &arrays[index])?);
                match divisors(array).0 {
                    1 => place.assign(array),
                    by => place.assign(divided(array, by)),
                }?;
            }
            messages.extend(step.message(Transfer::AllReduce(like.dtype()), &bucket, true).zip(Some(bucket)));
        }
        Exchange::overlapped(&messages)?;
        let mut means = vec![None; count];
        for (Bucket { members, .. }, (_, sums)) in buckets.iter().zip(&messages) {
            for &(index, start) in members {
                means[index] = Some(divided(&part(sums, start, &arrays[index])?, divisors(sums).1).run()?);
            }
        }
        Ok(means)
    }
}

fn part(bucket: &Array, start: usize, like: &Array) -> Result<Array> {
    bucket.slice(0, start..start + like.len())?.reshape(like.shape())
}

/// In the order in which they fill. An array that is a bucket's worth goes alone, so that it holds up no others.
fn buckets(arrays: &[Array]) -> Vec<Bucket> {
    let (mut full, mut open) = (Vec::new(), Vec::<Bucket>::new());
    for (index, array) in arrays.iter().enumerate().rev() {
        if !array.dtype().is_float() || array.is_empty() {
            continue;
        }
        let (size, form) = (array.dtype().size(), |array: &'_ Array| (array.dtype(), array.device().clone()));
        let mut bucket =
            match open.iter().position(|bucket| form(&arrays[bucket.members[0].0]) == form(array)) {
                Some(position) => open.remove(position),
                None => Bucket::default(),
            };
        if array.len() * size >= BUCKET_BYTES && bucket.len > 0 {
            full.push(std::mem::take(&mut bucket));
        }
        // Each is as aligned as an array of its own, so that a kernel can write it straight to its place.
        let start = bucket.len.next_multiple_of(SCRATCH_ALIGN / size);
        bucket.members.push((index, start));
        bucket.len = start + array.len();
        if bucket.len * size >= BUCKET_BYTES { &mut full } else { &mut open }.push(bucket);
    }
    full.into_iter().chain(open).collect()
}
