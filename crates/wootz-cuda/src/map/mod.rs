//! Elementwise programs: one generated kernel for each form of program.
//!
//! Threads move 16-byte vectors along the innermost axis where the outputs allow; in packed outputs with odd rows
//! they run on from row to row. An input that is misaligned, broadcast or strided there does not slow the others.
//! Extents, strides and scalars are arguments, so none of them recompiles.

mod batch;
#[cfg(test)]
mod tests;

use wootz_backend::task::map::{Map, Opcode, Strided};

pub(crate) use self::batch::plan as plan_batch;
use crate::headers::c_type;
use crate::program;
use crate::program::access::{Indices, Mode, has_aligned_vectors, starts_vector, walks};
use crate::runtime::{Builder, Card, Grid, Kernel};

const THREADS: usize = 256;
/// The most bytes that a thread loads before it stores.
const HELD_BYTES: usize = 192;

pub(crate) fn plan(map: &Map, b: &mut Builder<'_>) {
    let pointers = program::pointers(map, b);
    let (map, tile) = &tiled(map);
    let form =
        Form::new(map, *tile, &Vec::from_iter(pointers.iter().map(|pointer| pointer.align())), b.card());
    let (last, mut padded) = (map.shape.len() - 1, map.clone());
    let next = last.saturating_sub(1);
    padded.shape[next] = map.shape[next].next_multiple_of(form.tile);
    let (indices, elements) = (Indices::new(&padded), padded.shape.iter().product::<usize>());
    let params = vec![
        program::addresses(pointers),
        (elements as u64).into(),
        (map.shape[next] as u64).into(),
        indices.extents(&[(next, form.tile), (last, if form.wraps { 1 } else { form.width })]),
        indices.strides(),
        program::scalars(map),
        program::status(map, b),
    ];
    b.launch(form.kernel(&padded, "map"), Grid::new(form.blocks(elements), THREADS), params);
}

/// If an input is transposed, the map with that input's contiguous axis next to last, and how many threads should
/// lie along it to use whole sectors of memory. Otherwise the map as it is, and 1.
fn tiled(map: &Map) -> (Map, usize) {
    let (last, mut moved) = (map.shape.len() - 1, map.clone());
    let contiguous_axis = |input: &Strided| {
        let axis = input.strides[..last].iter().position(|&stride| stride == 1)?;
        let tile = (64 / input.dtype.size()).min(32).min(map.shape[axis].next_power_of_two());
        (input.strides[last] > 1 && tile >= 4 && map.shape[last] >= 16).then_some((axis, tile))
    };
    let Some((axis, tile)) = map.inputs().iter().find_map(contiguous_axis) else { return (moved, 1) };
    let strides = moved.operands.iter_mut().map(|operand| &mut operand.strides).chain(&mut moved.ramps);
    strides.chain([&mut moved.shape]).for_each(|of_axis| of_axis[axis..last].rotate_left(1));
    (moved, tile)
}

/// How a kernel goes through a map's elements.
struct Form {
    /// The elements in a vector.
    width: usize,
    /// Whether vectors run on from row to row.
    wraps: bool,
    /// The threads in a row that step along the next axis.
    tile: usize,
    /// The vectors that a thread takes.
    unroll: usize,
    /// For each operand.
    modes: Vec<Mode>,
}

impl Form {
    /// For operands whose addresses are multiples of `aligns`.
    fn new(map: &Map, tile: usize, aligns: &[usize], card: &Card) -> Self {
        let (last, outputs) = (map.shape.len() - 1, 0..map.results.len());
        let moving_size =
            |operand: &Strided| if operand.strides[last] == 0 { 1 } else { operand.dtype.size() };
        let most = (16 / map.operands.iter().map(moving_size).max().unwrap_or(1)).min(8);
        let is_aligned =
            |index: usize, width| has_aligned_vectors(&map.operands[index], aligns[index], last, width);
        let is_packed = |index: usize| {
            let operand = &map.operands[index];
            starts_vector(operand, aligns[index], most)
                && (0..=last)
                    .all(|axis| operand.strides[axis] == map.shape[axis + 1..].iter().product::<usize>())
        };
        let suits = |&width: &usize| {
            map.shape[last].is_multiple_of(width) && outputs.clone().all(|output| is_aligned(output, width))
        };
        let width = [8, 4, 2].into_iter().filter(|&width| width <= most).find(suits).unwrap_or(1);
        let wraps = width < most
            && tile == 1
            && outputs.clone().all(is_packed)
            && (map.ramps.is_empty() || last == 0);
        let width = if wraps { most } else { width };
        // A warp's narrow stores must still cover a fair part of a sector.
        let tile = tile.min(4 * width);

        // Narrow accesses need several in flight to reach the memory's speed; a small array needs the threads more.
        let fills_the_card =
            map.shape.iter().product::<usize>() / width >= 8 * THREADS * card.multiprocessors;
        let held = width * map.inputs().iter().map(moving_size).sum::<usize>();
        let unroll = match fills_the_card && map.code.len() <= 64 {
            true => (most / width).clamp(2, 4).min(HELD_BYTES / held.max(1)).max(1),
            false => 1,
        };
        let mode = |(index, operand): (usize, &Strided)| match wraps && is_packed(index) {
            true => Mode::Packed,
            false => Mode::new(operand.strides[last], !wraps && is_aligned(index, width)),
        };
        Self { width, wraps, tile, unroll, modes: map.operands.iter().enumerate().map(mode).collect() }
    }

    fn blocks(&self, elements: usize) -> usize {
        elements.div_ceil(THREADS * self.unroll * self.width)
    }

    fn kernel(&self, map: &Map, entry: &'static str) -> Kernel {
        Indices::new(map)
            .define(Kernel::new(lists(map, &self.modes) + include_str!("map.cu"), entry))
            .define("WIDTH", self.width)
            .define("WRAPS", u8::from(self.wraps))
            .define("TILE", self.tile)
            .define("UNROLL", self.unroll)
            .define("THREADS", THREADS)
    }
}

/// The macros that `map.cu` lists at its top, for operands in these `modes`.
pub(crate) fn lists(map: &Map, modes: &[Mode]) -> String {
    let map = &program::rounding_once(map.clone());
    let (first_input, first_ramp) = (map.results.len(), map.operands.len());
    let operand =
        |index: usize| format!("{index}, {}, {}", c_type(map.operands[index].dtype), modes[index].name());
    let output = |(index, value)| format!(" X({}, v{value})", operand(index));
    let outputs: String = map.results.iter().enumerate().map(output).collect();
    let inputs: String = (first_input..first_ramp).map(|index| format!(" X({})", operand(index))).collect();
    let ramps: String = (first_ramp..walks(map).count()).map(|index| format!(" X({index})")).collect();
    let statements = program::statements(&map.code, 0..map.code.len(), |_, opcode| match opcode {
        Opcode::Load(input) => Some(format!("in{}", first_input + input)),
        Opcode::Ramp(ramp) => Some(format!("ramp{}", first_ramp + ramp)),
        Opcode::Accumulator => Some("accumulator".into()),
        _ => None,
    });
    format!(
        "#define OUTPUTS(X){outputs}\n#define INPUTS(X){inputs}\n#define RAMPS(X){ramps}\n#define EVALUATE {statements}\n"
    )
}
