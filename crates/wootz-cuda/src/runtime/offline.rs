//! For tests: planning tasks for cards that are not here, and compiling the kernels that they use.

use std::io::Write;
use std::sync::Once;

use wootz_backend::task::{MapBatch, Op, Operand};
use wootz_queue::{Fault, FaultKind};

use super::compiler::{Compiler, Unit};
use super::recipe::RecipeStep;
use super::{Builder, Card};
use crate::headers;

pub(crate) const H100: Card = Card {
    major: 9,
    minor: 0,
    multiprocessors: 132,
    shared_bytes: 227 << 10,
    l2_bytes: 50 << 20,
    largest_cluster: 8,
};

/// The oldest generation that NVRTC 13 knows, and the one with the least shared memory.
pub(crate) const T4: Card = Card {
    major: 7,
    minor: 5,
    multiprocessors: 40,
    shared_bytes: 64 << 10,
    l2_bytes: 4 << 20,
    largest_cluster: 1,
};

/// Blackwell for desktops, which lacks some of Hopper's instructions and emulates others.
pub(crate) const RTX_5090: Card = Card {
    major: 12,
    minor: 0,
    multiprocessors: 170,
    shared_bytes: 99 << 10,
    l2_bytes: 96 << 20,
    largest_cluster: 8,
};

/// What a recipe uses.
pub(crate) struct Summary {
    /// Its kernels' entry points, in order.
    pub kernels: Vec<&'static str>,
    pub scratch_bytes: usize,
}

/// NVRTC; or, unless `WOOTZ_TEST_NVRTC` asks for it, a visible note that it is absent.
fn compiler() -> Option<&'static Compiler> {
    static NOTE: Once = Once::new();
    let absent = |reason: &String| {
        assert!(std::env::var_os("WOOTZ_TEST_NVRTC").is_none(), "NVRTC was asked for: {reason}");
        NOTE.call_once(|| {
            writeln!(std::io::stderr(), "skipped compiling the CUDA kernels: {reason}").unwrap()
        });
    };
    Compiler::get().inspect_err(absent).ok()
}

/// Whether every kernel in `source` waits for the one before it, and has no load that could pass the wait.
fn can_start_early(source: &str) -> bool {
    let mut texts = headers::ALL.iter().map(|&(_, text)| text).chain([source]);
    source.split("__global__").skip(1).all(|kernel| kernel.contains("await_earlier_kernels();"))
        && !texts.any(|text| text.contains("__restrict__") || text.contains("__ldg"))
}

/// Plans `op` for operands aligned to `align` bytes, checks the launches' shapes, and compiles the kernels.
pub(crate) fn compile(card: &Card, op: &Op, align: u8) -> Summary {
    compile_recipe(card, op, align, |builder| crate::backend::plan(op, builder))
}

/// As [`compile`], for the recipe that `write` gives.
pub(crate) fn compile_recipe(
    card: &Card,
    op: &Op,
    align: u8,
    write: impl FnOnce(&mut Builder<'_>) -> Result<(), Fault>,
) -> Summary {
    let operands = [Operand { bytes: 256, align, aliases: None }; MapBatch::MAX_OPERANDS];
    let mut builder = Builder::new(card, None, &operands, op.outputs());
    write(&mut builder).unwrap_or_else(|fault| panic!("{op:?}: {fault}"));
    let mut kernels = Vec::new();
    for step in &builder.steps {
        let RecipeStep::Launch { kernel, grid, .. } = step else { continue };
        let ([x, y, z], threads) = (grid.blocks, grid.threads.iter().product::<usize>());
        let fits = x * y * z > 0 && x < 1 << 31 && y.max(z) < 1 << 16 && (1..=1024).contains(&threads);
        let clusters_fit = grid.cluster <= card.largest_cluster && x.is_multiple_of(grid.cluster);
        assert!(
            fits && clusters_fit && grid.shared <= card.shared_bytes,
            "{op:?}: {} has {grid:?}",
            kernel.entry
        );
        assert!(can_start_early(&kernel.source), "{}: see `await_earlier_kernels`", kernel.entry);
        if let Some(compiler) = compiler() {
            let image = compiler.image(&Unit::ours(kernel), &compiler.target_for(card).unwrap());
            let image = image.unwrap_or_else(|fault| panic!("{op:?} with {:?}: {fault}", kernel.defines));
            let has = |text: &str| image.windows(text.len()).any(|bytes| bytes == text.as_bytes());
            assert!(has(&format!("{}\0", kernel.entry)), "{op:?}: no kernel {}", kernel.entry);
            // For an emulated instruction, the driver sets gigabytes aside.
            assert!(!has("__cuda_syscall"), "{op:?}: {} makes a system call", kernel.entry);
        }
        kernels.push(kernel.entry);
    }
    Summary { kernels, scratch_bytes: builder.scratch_bytes }
}

#[test]
fn a_compile_error_carries_the_log() {
    let Some(compiler) = compiler() else { return };
    let unit = Unit::users("extern \"C\" __global__ void broken() { no_such_name = 1; }", "broken");
    let fault = compiler.image(&unit, &compiler.target_for(&H100).unwrap()).unwrap_err();
    assert_eq!(fault.kind, FaultKind::Compile);
    assert!(fault.message.contains("broken.cu(1)") && fault.message.contains("no_such_name"), "{fault}");
}
