//! Arrays on the host, as the bits of their elements, and the ways to fill them.

use wootz::{Complex, DType, bf16, f16};

use super::random::Random;

pub const FLOATS: [DType; 4] = [DType::F32, DType::F16, DType::BF16, DType::F64];
pub const INTEGERS: [DType; 8] =
    [DType::I32, DType::I64, DType::U8, DType::I8, DType::U32, DType::I16, DType::U64, DType::U16];

pub fn reals() -> Vec<DType> {
    [&FLOATS[..], &INTEGERS[..]].concat()
}

/// A packed, row-major array.
#[derive(Clone)]
pub struct Data {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bits: Vec<u64>,
}

impl Data {
    pub fn reals(&self) -> Vec<f64> {
        self.bits.iter().map(|&bits| real(self.dtype, bits)).collect()
    }

    pub fn complexes(&self) -> Vec<Complex<f64>> {
        self.bits.iter().map(|&bits| complex(self.dtype, bits)).collect()
    }
}

/// The type of each half of a complex type; a real type is its own.
pub fn part(dtype: DType) -> DType {
    match dtype {
        DType::C32 => DType::F16,
        DType::C64 => DType::F32,
        real => real,
    }
}

fn width(dtype: DType) -> u32 {
    8 * dtype.size() as u32
}

/// Keeps the low bits that an element has.
pub fn truncate(dtype: DType, bits: u64) -> u64 {
    bits & if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - width(dtype)) }
}

/// The least and greatest values of an integer type.
pub fn range(dtype: DType) -> (i128, i128) {
    let count = 1i128 << if dtype == DType::Bool { 1 } else { width(dtype) };
    if count > 2 && !dtype.is_unsigned() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

pub fn integer(dtype: DType, bits: u64) -> i128 {
    let spare = 64 - width(dtype);
    if !dtype.is_unsigned() { ((bits << spare) as i64 >> spare).into() } else { bits.into() }
}

pub fn real(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F16 => f16::from_bits(bits as u16).to_f64(),
        DType::BF16 => bf16::from_bits(bits as u16).to_f64(),
        DType::F64 => f64::from_bits(bits),
        _ => integer(dtype, bits) as f64,
    }
}

pub fn complex(dtype: DType, bits: u64) -> Complex<f64> {
    if !dtype.is_complex() {
        return real(dtype, bits).into();
    }
    Complex::new(real(part(dtype), bits), real(part(dtype), bits >> width(part(dtype))))
}

/// The bits of the element nearest to `value`; an integer wraps.
pub fn encode(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::F32 | DType::C64 => (value as f32).to_bits().into(),
        DType::F16 | DType::C32 => f16::from_f64(value).to_bits().into(),
        DType::BF16 => bf16::from_f64(value).to_bits().into(),
        DType::F64 => value.to_bits(),
        _ => truncate(dtype, value as i128 as u64),
    }
}

/// What fills outputs and the gaps around every operand: a NaN, which spoils whatever reads it, or a wild integer.
pub fn poison(dtype: DType) -> u64 {
    let bits = match part(dtype) {
        DType::F16 | DType::BF16 => 0x7FD5_7FD5,
        DType::F32 => 0x7FD5_A5A5_7FD5_A5A5,
        DType::F64 => 0x7FFD_A5A5_A5A5_A5A5,
        _ => 0xA5A5_A5A5_A5A5_A5A5,
    };
    truncate(dtype, bits)
}

pub fn show(dtype: DType, bits: u64) -> String {
    match dtype {
        _ if bits == poison(dtype) => "the poison that was there".into(),
        _ if dtype.is_integer() => integer(dtype, bits).to_string(),
        _ if dtype.is_complex() => complex(dtype, bits).to_string(),
        _ => format!("{:?} ({bits:#x})", real(dtype, bits)),
    }
}

/// How the elements of an operand are chosen.
#[derive(Clone, Debug)]
pub enum Values {
    /// See [`poison`].
    Poison,
    /// Bell-shaped, as `centre + spread × z`, in both parts of a complex number.
    Around(f64, f64),
    /// ±1, ±2 and ±3. Their sums are exact in any order, so one lost element shows.
    Whole,
    /// Any bits. For floats that includes NaNs of both signs with payloads, and subnormals.
    Bits,
    /// Bell-shaped, but one in eight is a zero, an infinity or a NaN of either sign.
    Special,
    /// This many different whole numbers, around 0 where the type allows.
    Few(usize),
    /// Whole numbers from 0 up to this.
    Below(usize),
    /// Factors whose product over this many stays exact and in range: odd integers, or ±1 with a rare 2 or ½.
    Factors(usize),
    /// `start + step × index`.
    Ramp(f64, f64),
    /// Segment ids 0 to 3 in runs of about this length, so that ids come back.
    Runs(usize),
    /// These, over and over.
    Cycle(Vec<f64>),
    /// Other values, with single elements replaced.
    With(Box<Values>, Vec<(usize, f64)>),
}

impl Values {
    pub const BELL: Self = Self::Around(0.0, 1.0);

    pub fn all(value: f64) -> Self {
        Self::Cycle(vec![value])
    }

    pub fn with(self, changes: impl IntoIterator<Item = (usize, f64)>) -> Self {
        Self::With(Box::new(self), changes.into_iter().collect())
    }

    pub fn draw(&self, dtype: DType, count: usize, random: &mut Random) -> Vec<u64> {
        const SPECIAL: [f64; 6] = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
        if let Self::With(base, changes) = self {
            let mut bits = base.draw(dtype, count, random);
            changes.iter().for_each(|&(index, value)| bits[index] = encode(dtype, value));
            return bits;
        }
        let mut id = 1.0;
        let element = |index: usize| {
            let value = match *self {
                Self::Poison => return poison(dtype),
                Self::Bits => return truncate(dtype, random.bits()),
                Self::Factors(_) if dtype.is_integer() => return truncate(dtype, random.bits() | 1),
                Self::Around(centre, spread) if dtype.is_complex() => {
                    let mut half = || encode(dtype, centre + spread * random.bell());
                    return half() | half() << width(part(dtype));
                }
                Self::Around(centre, spread) => centre + spread * random.bell(),
                Self::Whole => random.pick(&[1.0, 2.0, 3.0, -1.0, -2.0, -3.0]),
                Self::Special if random.one_in(8) => random.pick(&SPECIAL),
                Self::Special => random.bell(),
                Self::Few(count) => random.below(count) as f64 - (count / 2) as f64,
                Self::Below(end) => random.below(end) as f64,
                Self::Factors(len) if random.below(len + 3) < 3 => random.pick(&[2.0, 0.5]),
                Self::Factors(_) => random.pick(&[1.0, -1.0]),
                Self::Ramp(start, step) => start + step * index as f64,
                Self::Runs(len) => {
                    if random.one_in(len) {
                        id = (id + 1.0 + random.below(3) as f64) % 4.0;
                    }
                    id
                }
                Self::Cycle(ref values) => values[index % values.len()],
                Self::With(..) => unreachable!("handled above"),
            };
            encode(dtype, value)
        };
        (0..count).map(element).collect()
    }
}
