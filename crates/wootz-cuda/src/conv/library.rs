//! Convolution through cuDNN.
//!
//! The library always cross-correlates, because its fastest engines do nothing else; we reverse the filter.
//! Those engines also want the channels last, in multiples of 16 bytes. Its own conversions are slower than
//! `layout.cu`, so it is offered both the operands as they are and copies that we transpose and pad.

use std::fmt;
use std::ops::Range;

use wootz_backend::task::{Conv, ConvPass};
use wootz_backend::{DType, infinity_bits};
use wootz_queue::{Fault, FaultKind};

use super::{FILTER, definition, kernel, roles};
use crate::headers::{Divisor, c_unsigned, vector_width};
use crate::libraries::cudnn::{Engines, TensorFormat, shapes};
use crate::matmul::{Results, is_long_sum};
use crate::runtime::{Builder, Grid, Kernel, Ptr, params};

const SOURCE: &str = include_str!("layout.cu");
const THREADS: usize = 256;
/// Engines of each format that are timed.
const TIMED_ENGINES: usize = 6;
/// An engine's workspace may be this much, and eight times its operands.
const SPARE_WORKSPACE: usize = 128 << 20;
/// Bytes in a tile of a transposition.
const TRANSPOSED_BYTES: usize = 8192;

/// The engines for one format.
pub(super) struct Offer {
    format: TensorFormat,
    /// What the library is asked for, with any padded channels.
    padded: Conv,
    engines: Engines,
}

pub(super) fn offers(op: &Conv, b: &Builder) -> Vec<Offer> {
    let tensor_cores = op.dtype.size() == 2 || (op.dtype == DType::F32 && op.tf32);
    let is_inexact = match op.pass {
        // In full precision these engines lose up to 6e-4 of a long sum, and some obey an environment that asks for TF32.
        ConvPass::FilterGrad => !tensor_cores,
        _ => is_long_sum(op.dtype, op.dtype, definition::channels(op)[0] * op.taps()),
    };
    if is_inexact {
        return Vec::new();
    }
    let multiple = if tensor_cores && op.groups == 1 { 16 / op.dtype.size() } else { 1 };
    let [inputs, outputs] = [op.inputs, op.outputs].map(|channels| channels.next_multiple_of(multiple));
    let mut formats = vec![(TensorFormat::ChannelsLast, Conv { inputs, outputs, ..*op })];
    formats.insert(usize::from(tensor_cores), (TensorFormat::Planar, *op));
    let offer =
        |(format, padded)| Some(Offer { format, padded, engines: Engines::find(b, &padded, format)? });
    formats.into_iter().filter_map(offer).collect()
}

impl Offer {
    pub(super) fn ranks(&self) -> Range<usize> {
        0..self.engines.count().min(TIMED_ENGINES)
    }

    /// Uses engine number `rank`, for results that have no epilogue.
    pub(super) fn plan(
        &self,
        op: &Conv,
        rank: usize,
        b: &mut Builder,
        results: Results<'_>,
        inputs: [Ptr; 2],
    ) -> Result<(), Fault> {
        let convolution = self.engines.prepare(rank)?;
        let bytes = shapes(&self.padded).map(|shape| shape.iter().product::<usize>() * op.dtype.size());
        if convolution.workspace > SPARE_WORKSPACE + 8 * bytes.iter().sum::<usize>() {
            return Err(Fault::new(FaultKind::Unsupported, "cuDNN's engine needs too much memory"));
        }
        if op.pass == ConvPass::Forward && !self.keeps_what_is_not_finite(rank, bytes, b) {
            return Err(Fault::new(FaultKind::Unsupported, "cuDNN's engine loses infinities or NaNs"));
        }
        let ours = [results.start, inputs[0], inputs[1]];
        rearranged(op, &self.padded, self.format, b, ours, |b, operands| convolution.run(b, operands));
        // Engines are free to turn groups, strides and dilation into a dense filter with zeros in it, and to pad dy
        // with zeros.
        let is_dense =
            op.groups == 1 && [op.rows, op.columns].iter().all(|slide| slide.stride * slide.dilation == 1);
        if !is_dense || op.pass == ConvPass::FilterGrad {
            definition::repair(op, b, results, inputs);
        }
        Ok(())
    }

    /// Some forward engines give 0 for −∞, as number 47 of version 9.19 does on an H200. Nothing that the library
    /// says of an engine tells those from the rest, so each is tried.
    fn keeps_what_is_not_finite(&self, rank: usize, [x, w, y]: [usize; 3], b: &Builder) -> bool {
        let convolve = |b: &mut Builder| {
            let operands = [0, 1, 2].map(|index| b.operand(index));
            self.engines.prepare(rank).map(|convolution| convolution.run(b, operands))
        };
        keeps_what_is_not_finite(&(self, self.padded, rank), self.padded.dtype, [y, x, w], b, convolve)
    }
}

/// Whether −∞ and NaN both come out of a recipe, when they are here and there in the first of its two inputs and all
/// else is positive.
pub(super) fn keeps_what_is_not_finite(
    subject: &impl fmt::Debug,
    dtype: DType,
    sizes: [usize; 3],
    b: &Builder,
    write: impl Fn(&mut Builder) -> Result<(), Fault>,
) -> bool {
    /// In elements: a prime, so that they fall in different windows.
    const PERIOD: usize = 8191;
    let infinity = infinity_bits(dtype).expect("convolutions take floats");
    let (size, sign) = (dtype.size(), 1 << (8 * dtype.size() - 1));
    let bits = |element: &[u8]| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let is_nan = |bits: u64| bits & !sign > infinity;
    [sign | infinity, sign - 1].into_iter().all(|special| {
        let positive = vec![0x3c; PERIOD * size];
        let spoiled = [&special.to_le_bytes()[..size], &positive[size..]].concat();
        let is_kept = |found: u64| found == special || is_nan(found) && is_nan(special);
        let passes = |output: &[u8]| output.chunks(size).map(bits).any(is_kept);
        b.probe(&(subject, special), &sizes, &[&spoiled, &positive], &write, passes)
    })
}

impl fmt::Debug for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.format, self.engines.version()).fmt(f)
    }
}

/// Has `convolve` do `padded`, unflipped and in `format`, on the operands or copies of them.
pub(super) fn rearranged(
    op: &Conv,
    padded: &Conv,
    format: TensorFormat,
    b: &mut Builder,
    ours: [Ptr; 3],
    convolve: impl FnOnce(&mut Builder, [Ptr; 3]),
) {
    let roles = roles(op.pass);
    let copies = roles.map(|role| {
        let copied = format == TensorFormat::ChannelsLast || (role == FILTER && op.flip && op.taps() > 1);
        copied.then(|| b.scratch(shapes(padded)[role].iter().product::<usize>() * op.dtype.size()))
    });
    let convert = |b: &mut Builder, operand: usize| {
        let (role, Some(copy)) = (roles[operand], copies[operand]) else { return };
        let mut sides =
            [(copy, shapes(padded)[role], format), (ours[operand], shapes(op)[role], TensorFormat::Planar)];
        if operand == 0 {
            sides.reverse();
        }
        if role == FILTER { rearrange_filter(op, b, sides) } else { transpose(op.dtype.size(), b, sides) }
    };
    convert(b, 2);
    convert(b, 1);
    convolve(b, [0, 1, 2].map(|operand| copies[operand].unwrap_or(ours[operand])));
    convert(b, 0);
}

/// An array's place, its shape as if planar, and its format.
type Side = (Ptr, [usize; 4], TensorFormat);

fn rearrange_filter(op: &Conv, b: &mut Builder, sides @ [(to, shape, _), (from, ..)]: [Side; 2]) {
    let taps = op.taps();
    let [to_order, from_order] = sides.map(|(_, [filters, channels, ..], format)| {
        let (channel_stride, tap_stride) =
            if format == TensorFormat::Planar { (taps, 1) } else { (1, channels) };
        [filters, channels, channels * taps, channel_stride, tap_stride].map(|n| n as u32)
    });
    let kernel = kernel(op, SOURCE, "rearrange_filter").define("THREADS", THREADS);
    let grid = Grid::new(shape.iter().product::<usize>().div_ceil(THREADS), THREADS);
    b.launch(
        kernel,
        grid,
        params![to, from, to_order, from_order, Divisor::new(shape[1]), Divisor::new(taps)],
    );
}

fn transpose(size: usize, b: &mut Builder, sides @ [(out, [batch, ..], _), (input, ..)]: [Side; 2]) {
    let [to, from] = sides.map(|(_, [_, channels, height, width], format)| match format {
        TensorFormat::Planar => [channels, height * width],
        TensorFormat::ChannelsLast => [height * width, channels],
    });
    // The tiles cover the output, and turn long and thin when one axis is short.
    let (rows, columns, count) = (to[1], to[0], TRANSPOSED_BYTES / size);
    let square = 128 / size.min(4);
    let tile_rows = match rows <= columns {
        true => rows.next_power_of_two().clamp(8, square),
        false => count / columns.next_power_of_two().clamp(8, square),
    };
    let kernel = Kernel::new(SOURCE, "transpose_planes")
        .define("T", c_unsigned(size))
        .define("THREADS", THREADS)
        .define("TILE_ROWS", tile_rows)
        .define("TILE_COLUMNS", count / tile_rows)
        .define("READ_VEC", vector_width(size, input.align(), from[1]))
        .define("WRITE_VEC", vector_width(size, out.align(), to[1]));
    let (down, across) = (rows.div_ceil(tile_rows), columns.div_ceil(count / tile_rows));
    let [to, from] = [to, from].map(|side| side.map(|n| n as u32));
    let params = params![out, input, to, from, Divisor::new(down), Divisor::new(across)];
    b.launch(kernel, Grid::new(batch * down * across, THREADS), params);
}
