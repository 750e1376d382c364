//! Makes barriers mean something in a Vulkan shader with cooperative matrices.
//!
//! Those need Vulkan's memory model, in which a barrier orders only the accesses that say that other threads share them.
//! naga 31 declares the model and marks none (wgpu's issue 8805). So this marks every access to workgroup memory.

use std::collections::HashSet;

use naga::back::spv;
use naga::valid::{Capabilities, ValidationFlags, Validator};

const HEADER_WORDS: usize = 5;
/// The word of the header that is above every id.
const ID_BOUND: usize = 3;

// Opcodes.
const TYPE_INT: u32 = 21;
const TYPE_POINTER: u32 = 32;
const CONSTANT: u32 = 43;
const VARIABLE: u32 = 59;
const LOAD: u32 = 61;
const STORE: u32 = 62;
const ACCESS_CHAIN: u32 = 65;
const CONTROL_BARRIER: u32 = 224;
const MATRIX_LOAD: u32 = 4457;
const MATRIX_STORE: u32 = 4458;

const WORKGROUP_STORAGE: u32 = 4;
const NON_PRIVATE_POINTER: u32 = 0x20;
/// AcquireRelease, WorkgroupMemory, MakeAvailable and MakeVisible.
const BARRIER_SEMANTICS: u32 = 0x8 | 0x100 | 0x2000 | 0x4000;

/// The SPIR-V for one of this crate's shaders, with no run-time checks.
pub(super) fn spirv(source: &str) -> Result<Vec<u32>, Box<dyn std::error::Error>> {
    let module = naga::front::wgsl::parse_str(source)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    let options = spv::Options {
        lang_version: (1, 3),
        flags: spv::WriterFlags::empty(),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    Ok(share_workgroup_memory(&spv::write_vec(&module, &info, &options, None)?))
}

/// An instruction's first word is its length and its opcode.
fn instructions(module: &[u32]) -> impl Iterator<Item = &[u32]> {
    let mut rest = &module[HEADER_WORDS..];
    std::iter::from_fn(move || rest.split_off(..(rest.first()? >> 16) as usize))
}

fn share_workgroup_memory(module: &[u32]) -> Vec<u32> {
    let (mut out, semantics) = (module[..HEADER_WORDS].to_vec(), module[ID_BOUND]);
    out[ID_BOUND] += 1;
    // The types of pointers into workgroup memory, and the pointers.
    let mut shared = HashSet::new();
    for instruction in instructions(module) {
        let start = out.len();
        out.extend(instruction);
        match (instruction[0] & 0xffff, &instruction[1..]) {
            (TYPE_INT, &[id, 32, 0]) => out.extend([4 << 16 | CONSTANT, id, semantics, BARRIER_SEMANTICS]),
            (TYPE_POINTER, &[id, WORKGROUP_STORAGE, _]) => shared.extend([id]),
            (VARIABLE | ACCESS_CHAIN, &[pointer_type, id, ..]) if shared.contains(&pointer_type) => {
                shared.extend([id])
            }
            (LOAD, &[_, _, pointer])
            | (STORE, &[pointer, _])
            | (MATRIX_LOAD, &[_, _, pointer, _, _])
            | (MATRIX_STORE, &[pointer, _, _, _])
                if shared.contains(&pointer) =>
            {
                out[start] += 1 << 16;
                out.push(NON_PRIVATE_POINTER);
            }
            (CONTROL_BARRIER, _) => out[start + 3] = semantics,
            _ => {}
        }
    }
    out
}

#[test]
fn accesses_to_workgroup_memory_are_marked_and_no_others() {
    let source = "enable wgpu_cooperative_matrix;
        @group(0) @binding(0) var<storage, read_write> x: array<f32>;
        var<workgroup> cells: array<f32, 128>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            cells[i] = x[i];
            workgroupBarrier();
            coopStore(coopLoad<coop_mat8x8<f32, C>>(&cells[0], 8), &cells[64], 8);
            workgroupBarrier();
            x[i] = cells[i + 64];
        }";
    let module = spirv(source).unwrap();
    let count =
        |opcode: u32, words: u32| instructions(&module).filter(|all| all[0] == words << 16 | opcode).count();
    // The built-in is loaded too.
    assert_eq!([count(LOAD, 4), count(LOAD, 5), count(STORE, 3), count(STORE, 4)], [2, 1, 1, 1]);
    assert_eq!([count(MATRIX_LOAD, 7), count(MATRIX_STORE, 6)], [1, 1]);
}
