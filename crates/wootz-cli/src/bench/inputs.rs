//! Seeded random inputs: standard normal floats, integers over their whole range, and segment ids in runs.

use std::sync::Mutex;

use wootz::{Array, DType, Device, bf16, f16};

use crate::failure::{Failure, Result, Status};
use crate::literal;
use crate::number::Number;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Values {
    /// One long random stretch, repeated: quick to make, and as good wherever speed does not depend on ties.
    Repeating,
    /// Every element drawn afresh, for sorting.
    Independent,
    /// Runs with a mean length of 200, of which one in ten is padding.
    SegmentIds,
}

/// Elements in a repeating stretch: a prime, so that no row starts like another.
const PERIOD: usize = 1_048_573;
/// Elements that a thread draws from one seed.
const CHUNK: usize = 1 << 16;

pub fn random(device: &Device, dtype: DType, shape: &[usize], values: Values, seed: u64) -> Result<Array> {
    let size = shape.iter().try_fold(dtype.size(), |size, &extent| size.checked_mul(extent));
    let size =
        size.ok_or_else(|| Failure::bad_input(format!("the size of the shape {shape:?} overflows")))?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).map_err(|_| {
        Failure::new(Status::DeviceFailed, format!("out of memory for an input of {size} bytes"))
    })?;
    let drawn = if values == Values::Independent { size } else { size.min(PERIOD * dtype.size()) };
    bytes.resize(drawn, 0);

    let chunks = Mutex::new(bytes.chunks_mut(CHUNK * dtype.size()).zip(seed << 40..));
    let next = || chunks.lock().expect("drawing does not panic").next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((chunk, seed)) = next() {
                    draw(chunk, dtype, values, Random::new(seed));
                }
            });
        }
    });
    while bytes.len() < size {
        bytes.extend_from_within(..drawn.min(size - bytes.len()));
    }
    Ok(Array::from_bytes(device, dtype, shape, &bytes)?)
}

fn draw(bytes: &mut [u8], dtype: DType, values: Values, mut random: Random) {
    fn fill<const N: usize>(bytes: &mut [u8], mut next: impl FnMut() -> [u8; N]) {
        bytes.chunks_mut(N).for_each(|element| element.copy_from_slice(&next()[..element.len()]));
    }
    match dtype {
        _ if values == Values::SegmentIds => segment_ids(bytes, dtype, random),
        DType::F16 | DType::C32 => fill(bytes, || f16::from_f64(random.normal()).to_le_bytes()),
        DType::BF16 => fill(bytes, || bf16::from_f64(random.normal()).to_le_bytes()),
        DType::F32 | DType::C64 => fill(bytes, || (random.normal() as f32).to_le_bytes()),
        DType::F64 => fill(bytes, || random.normal().to_le_bytes()),
        _ => fill(bytes, || random.bits().to_le_bytes()),
    }
}

fn segment_ids(bytes: &mut [u8], dtype: DType, mut random: Random) {
    let (mut run, mut id) = (0, Vec::new());
    for element in bytes.chunks_exact_mut(dtype.size()) {
        if id.is_empty() || random.bits().is_multiple_of(200) {
            run = (run + 1) % 100;
            id.clear();
            let value = Number::Integer(if run % 10 == 0 { 0 } else { run });
            literal::encode(value, dtype, &mut id).expect("every type holds 0 to 99");
        }
        element.copy_from_slice(&id);
    }
}

/// SplitMix64, with normal values by the Box–Muller transform.
struct Random {
    state: u64,
    spare: Option<f64>,
}

impl Random {
    fn new(seed: u64) -> Self {
        Self { state: Self { state: seed, spare: None }.bits(), spare: None }
    }

    fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let bits = (self.state ^ self.state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    }

    fn normal(&mut self) -> f64 {
        self.spare.take().unwrap_or_else(|| {
            let bits = self.bits();
            let unit = |half: u64| (f64::from(half as u32) + 0.5) / 4_294_967_296.0;
            let radius = (-2.0 * unit(bits).ln()).sqrt();
            let (sin, cos) = (std::f64::consts::TAU * unit(bits >> 32)).sin_cos();
            self.spare = Some(radius * sin);
            radius * cos
        })
    }
}
