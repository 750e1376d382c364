//! One program on many sets of arrays, whose addresses and lengths are the arguments of one launch.

use wootz_backend::task::MapBatch;
use wootz_backend::task::map::Map;

use super::{Form, THREADS};
use crate::program;
use crate::program::access::Indices;
use crate::runtime::{Builder, Grid, Param, Ptr};

/// The bytes of arguments that every card takes.
const ARGUMENT_BYTES: usize = 4096;

struct Member {
    count: usize,
    pointers: Vec<Ptr>,
}

pub(crate) fn plan(batch: &MapBatch, b: &mut Builder<'_>) {
    let map = &batch.map;
    let (outputs, inputs) = (map.outputs().len(), map.inputs().len());
    let member = |(index, &count): (usize, &usize)| {
        let written = (0..outputs).map(|output| b.output(index * outputs + output));
        Member {
            count,
            pointers: written.chain((0..inputs).map(|input| b.input(index * inputs + input))).collect(),
        }
    };
    // A misaligned member must not cost the others their vectors.
    let is_aligned = |member: &Member| {
        let mut operands = map.operands.iter().zip(&member.pointers);
        operands.all(|(operand, pointer)| operand.strides[0] == 0 || pointer.align() == 16)
    };
    let (aligned, misaligned): (Vec<_>, Vec<_>) =
        batch.counts.iter().enumerate().map(member).partition(is_aligned);

    let shared_bytes = 8 * (map.operands.len() + map.scalars + 3);
    let fitting = (ARGUMENT_BYTES - shared_bytes) / (8 * map.operands.len() + 12);
    // An even number, so that no padding follows their table.
    let capacity = fitting.min(MapBatch::MAX_OPERANDS / map.operands.len() + 1) / 2 * 2;
    for members in aligned.chunks(capacity).chain(misaligned.chunks(capacity)) {
        launch(map, members, capacity, b);
    }
}

fn launch(map: &Map, members: &[Member], capacity: usize, b: &mut Builder<'_>) {
    // The kernel for one odd length suits every length.
    let total = members.iter().map(|member| member.count).sum::<usize>();
    let map = &Map { shape: [total | 1].into_iter().collect(), ..map.clone() };
    let align =
        |operand: usize| members.iter().map(|member| member.pointers[operand].align()).min().unwrap_or(1);
    let form = Form::new(map, 1, &Vec::from_iter((0..map.operands.len()).map(align)), b.card());

    let (mut counts, mut first_blocks, mut blocks) = (vec![0u64; capacity], vec![u32::MAX; capacity], 0);
    for (index, member) in members.iter().enumerate() {
        (counts[index], first_blocks[index]) = (member.count as u64, blocks as u32);
        blocks += form.blocks(member.count);
    }
    let pointers = members.iter().cycle().take(capacity).flat_map(|member| member.pointers.iter().copied());
    let params = vec![
        program::addresses(pointers),
        Param::Bytes([bytemuck::cast_slice(&counts), bytemuck::cast_slice(&first_blocks)].concat().into()),
        Indices::new(map).strides(),
        program::scalars(map),
        program::status(map, b),
    ];
    b.launch(form.kernel(map, "map_batch").define("MEMBERS", capacity), Grid::new(blocks, THREADS), params);
}
