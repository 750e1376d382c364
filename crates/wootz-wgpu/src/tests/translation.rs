//! Translates the shaders to Metal Shading Language and to HLSL, which takes no adapter.

use std::collections::HashSet;

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use wootz_backend::task::Task;

use super::samples;
use crate::backend::recipe;
use crate::recipe::{Card, MAX_BINDINGS, MAX_THREADS, MatrixUnits, Shader, WORKGROUP_BYTES};

/// An adapter with nothing optional, such as DX12 with its older shader compiler.
pub fn plain_card() -> Card {
    Card {
        subgroups: None,
        short_integers: false,
        long_integers: false,
        bindings: 29,
        cuts_loops: false,
        packs_to_nearest: false,
        matrices: None,
        binding_bytes: 1 << 30,
        binding_align: 256,
        buffer_bytes: 1 << 31,
    }
}

fn apple_card() -> Card {
    Card {
        subgroups: Some(4..=64),
        short_integers: true,
        long_integers: true,
        packs_to_nearest: true,
        matrices: Some(MatrixUnits { side: 8, lanes: [32; 2], loads_quads: false, least_scaled_work: 0 }),
        ..plain_card()
    }
}

/// A Vulkan adapter with the larger matrices, as AMD's are. Only its shaders with matrices are checked.
fn vulkan_card() -> Card {
    let units = MatrixUnits { side: 16, lanes: [32, 64], loads_quads: true, least_scaled_work: 0 };
    Card { matrices: Some(units), ..apple_card() }
}

fn translate(shader: &Shader, card: &Card) {
    let (name, source) = (shader.name(), shader.source(card));
    let module = naga::front::wgsl::parse_str(&source)
        .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&source)));
    let mut capabilities = Capabilities::IMMEDIATES;
    capabilities.set(Capabilities::SUBGROUP | Capabilities::SUBGROUP_BARRIER, card.subgroups.is_some());
    capabilities.set(Capabilities::SHADER_INT16, card.short_integers);
    capabilities.set(Capabilities::SHADER_INT64, card.long_integers);
    capabilities
        .set(Capabilities::COOPERATIVE_MATRIX | Capabilities::SHADER_FLOAT16, card.matrices.is_some());
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    let info = info.unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&source)));

    let shared = module.global_variables.iter().filter(|(handle, variable)| {
        variable.space == naga::AddressSpace::WorkGroup && !info.get_entry_point(0)[*handle].is_empty()
    });
    let sizes: Vec<_> =
        shared.map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx())).collect();
    assert!(
        !shader.uses_matrices() || sizes.iter().all(|size| size % 16 == 0),
        "{name} may misalign its matrices"
    );
    let shared: u32 = sizes.iter().map(|size| size.next_multiple_of(16)).sum();
    assert!(shared as usize <= WORKGROUP_BYTES, "{name} takes {shared} bytes of workgroup memory");
    assert!(module.entry_points[0].workgroup_size.iter().product::<u32>() as usize <= MAX_THREADS, "{name}");
    assert!(shader.bindings().count() <= MAX_BINDINGS || name == "map", "{name}");
    if name.contains("softmax") || name == "map" {
        assert_not_regroupable(&module, &info, name);
    }

    if card.matrices.is_some_and(|units| units.loads_quads) {
        return;
    }
    let options = msl::Options { lang_version: (2, 3), ..Default::default() };
    let (text, written) = msl::write_string(&module, &info, &options, &Default::default())
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    assert!(written.entry_point_names.iter().all(Result::is_ok) && text.contains("kernel void"), "{name}");

    // DX12 has no matrices.
    if shader.uses_matrices() {
        return assert!(text.contains("simdgroup_multiply_accumulate"), "{name}");
    }
    let shader_model = if card.short_integers { hlsl::ShaderModel::V6_2 } else { hlsl::ShaderModel::V5_1 };
    let options =
        hlsl::Options { shader_model, immediates_target: Some(Default::default()), ..Default::default() };
    let mut text = String::new();
    let written = hlsl::Writer::new(&mut text, &options, &Default::default()).write(&module, &info, None);
    let written = written.unwrap_or_else(|error| panic!("{name}: {error}"));
    assert!(written.entry_point_names.iter().all(Result::is_ok) && text.contains("[numthreads("), "{name}");
}

/// Fast maths may regroup a sum of floats whose term is itself a sum. None may be left in a softmax's results or in a
/// user's program.
fn assert_not_regroupable(module: &naga::Module, info: &naga::valid::ModuleInfo, shader: &str) {
    use naga::BinaryOperator::{Add, Subtract};
    for (handle, function) in module.functions.iter() {
        let terms = |sum: naga::Handle<naga::Expression>| match function.expressions[sum] {
            naga::Expression::Binary { op: Add | Subtract, left, right } => Some([left, right]),
            _ => None,
        };
        let is_float = |sum: naga::Handle<naga::Expression>| {
            info[handle][sum].ty.inner_with(&module.types).scalar() == Some(naga::Scalar::F32)
        };
        let is_nested =
            |sum| is_float(sum) && terms(sum).into_iter().flatten().any(|term| terms(term).is_some());
        let matters = matches!(function.name.as_deref(), Some("result" | "compute"));
        assert!(!(matters && function.expressions.iter().any(|(sum, _)| is_nested(sum))), "{shader}");
    }
}

/// Translates every shader that `tasks` use, which must be those of the `expected` names.
fn translate_all(tasks: &[Task], expected: &[&str]) {
    let shaders = |card: &Card| {
        let dispatches = tasks.iter().flat_map(|task| match recipe(task, card) {
            Ok(recipe) => recipe.dispatches,
            Err(why) if !card.long_integers && why.contains("64-bit") => Vec::new(),
            Err(why) => panic!("{why}"),
        });
        dispatches.map(|dispatch| dispatch.shader).collect::<HashSet<_>>()
    };
    let mut names = HashSet::new();
    for card in [apple_card(), plain_card()] {
        for shader in shaders(&card) {
            translate(&shader, &card);
            names.insert(shader.name());
        }
    }
    assert_eq!(names, expected.iter().copied().collect());
    let card = vulkan_card();
    shaders(&card).iter().filter(|shader| shader.uses_matrices()).for_each(|shader| translate(shader, &card));
}

const PRODUCTS: [&str; 5] =
    ["product_tiles", "product_thin", "product_finish", "product_matrices", "product_pack"];

#[test]
fn fills_and_copies() {
    translate_all(&samples::moves(), &["fill", "copy", "copy_tiles"]);
}

#[test]
fn reductions() {
    translate_all(&samples::reductions(), &["reduce_rows", "reduce_columns"]);
}

#[test]
fn scans() {
    translate_all(&samples::scans(), &["scan_rows", "scan_columns"]);
}

#[test]
fn sorts() {
    translate_all(&samples::sorts(), &["sort_network", "sort_count", "sort_scatter", "scan_columns"]);
}

#[test]
fn softmaxes() {
    translate_all(&samples::softmaxes(), &["softmax_rows", "softmax_columns", "softmax_merge"]);
}

#[test]
fn bounds() {
    translate_all(&samples::bounds(), &["bounds", "scan_rows"]);
}

#[test]
fn matmuls() {
    translate_all(&samples::matmuls(), &[&PRODUCTS[..], &["product_survey", "reduce_columns"]].concat());
}

#[test]
fn convolutions() {
    translate_all(&samples::convolutions(), &[&PRODUCTS[..], &["conv_direct", "conv_small"]].concat());
}

#[test]
fn pools() {
    translate_all(&samples::pools(), &["pool", "pool_grad", "pool_small", "pool_small_grad"]);
}

#[test]
fn expressions() {
    translate_all(&samples::expressions(), &["map"]);
}

#[test]
fn indexing() {
    translate_all(
        &samples::indexing(),
        &["gather", "scatter", "scatter_runs", "scatter_blocks", "scatter_add"],
    );
}

#[test]
fn segment_softmaxes() {
    translate_all(&samples::segment_softmaxes(), &["segment_softmax"]);
}

#[test]
fn row_programs() {
    translate_all(&samples::row_programs(), &["rows"]);
}

#[test]
fn epilogues() {
    translate_all(
        &samples::epilogues(),
        &[&PRODUCTS[..], &["product_survey", "reduce_columns", "conv_direct", "conv_small"]].concat(),
    );
}

#[test]
fn selections() {
    translate_all(&samples::selections(), &["sort_network", "select"]);
}

#[test]
fn attention() {
    let kernels = ["attention", "attention_decode", "attention_merge", "attention_prepare", "attention_grad"];
    translate_all(&samples::attentions(), &kernels);
}
