//! The reflection codec, objects built by hand, and signatures.

use wootz_metallib::reflection::{Access, ArgumentKind, EnumValue, NodeId, Object, Reflection, Value};
use wootz_metallib::{ErrorKind, FunctionType, Result, Version};

use crate::{KERNELS, foo, position, refused, sample};

/// What Apple's linker stores for `kernel void foo() {}`, as big-endian words for legibility.
fn smallest() -> Vec<u8> {
    let words: [u32; 24] = [
        0x18000000, 0x41495252, 0x00000e00, 0x18000400, 0x10000000, 0x00001400, 0x0e000000, 0x00000000,
        0x04000000, 0x00000000, 0x10000000, 0x04000000, 0x01000000, 0x00000000, 0x01000000, 0x0c000000,
        0x08000e00, 0x04000800, 0x08000000, 0x02000000, 0x0c000000, 0x00000600, 0x08000400, 0x06000000,
    ];
    [&words.map(u32::to_be_bytes).concat()[..], b"\x04\0\0\0\x03\0\0\0foo\0"].concat()
}

fn patched(at: usize, patch: &[u8]) -> Vec<u8> {
    let mut bytes = smallest();
    bytes[at..at + patch.len()].copy_from_slice(patch);
    bytes
}

/// A kernel whose one argument is node 0.
fn kernel_taking(argument: Object, others: Vec<Object>) -> Result<Reflection> {
    let mut reflection = Reflection::new();
    let argument = reflection.push(argument)?;
    others.into_iter().try_for_each(|node| reflection.push(node).map(drop))?;
    let kernel = reflection
        .push(Object::new("KernelFunction")?.with("name", "k")?.with("arguments", vec![argument])?)?;
    reflection.set("kernel_functions", vec![kernel])?;
    Ok(reflection)
}

#[test]
fn the_smallest_kernel_has_apples_bytes_however_it_is_made() -> Result<()> {
    let root = Object::new("Reflection")?
        .with("version", Object::new("Version")?.with("minor", 4u32)?)?
        .with("nodes", vec![Object::new("KernelFunction")?.with("name", "foo")?])?
        .with("kernel_functions", vec![NodeId(0)])?;
    let (built, decoded) = (Reflection::try_from(root)?, Reflection::decode(&smallest())?);
    assert_eq!(decoded, built);
    for reflection in [&built, &decoded, &foo().derive_reflection()?] {
        assert_eq!(reflection.encode()?, smallest());
    }
    assert_eq!(decoded.version(), Some(Version::new(0, 4, 0)));
    let kernel = decoded.root().node_ids("kernel_functions").next().unwrap();
    assert_eq!(decoded[kernel].get("name"), Some(&"foo".into()));
    Ok(())
}

#[test]
fn fields_are_in_schema_order_with_absent_and_default_told_apart() -> Result<()> {
    let buffer = Object::new("BufferArg")?.with("location_index", 0u32)?.with("address_space", "Global")?;
    assert!(buffer.stored("address_space").is_some());
    let decoded = Reflection::decode(&kernel_taking(buffer, Vec::new())?.encode()?)?;
    let buffer = decoded.node(NodeId(0)).unwrap();
    let fields: Vec<_> =
        buffer.fields().take(6).map(|field| (field.name, field.value.cloned(), field.is_stored)).collect();
    let expected = [
        ("function_constant", Some(false.into()), false),
        ("buffer_size", None, false),
        ("location_index", Some(0u32.into()), true),
        ("location_count", None, false),
        ("access_qualifier", Some(EnumValue::new("AccessQualifier", 0)?.into()), false),
        ("address_space", Some(EnumValue::new("AddressSpace", 1)?.into()), false),
    ];
    assert_eq!(fields, expected);
    Ok(())
}

#[test]
fn objects_take_only_what_the_schema_allows() -> Result<()> {
    let invalid = ErrorKind::InvalidArgument;
    let mut buffer = Object::new("BufferArg")?;
    refused(Object::new("Buffer"), invalid, "no type `Buffer`");
    refused(EnumValue::new("Colour", 1), invalid, "no enumeration `Colour`");
    refused(buffer.set("colour", 1u32), invalid, "`BufferArg` has no field `colour`");
    refused(
        buffer.set("name", 1u32),
        invalid,
        "`BufferArg.name` has the type string, and cannot hold U32(1)",
    );
    refused(buffer.set("address_space", "Read"), invalid, "AddressSpace");
    refused(buffer.set("address_space", 256u32), invalid, "AddressSpace");
    refused(buffer.set("address_space", EnumValue::new("Topology", 1)?), invalid, "Topology::Point");
    assert!(buffer.fields().all(|field| !field.is_stored));
    refused(Reflection::new().set("nodes", vec![Object::new("LocalAllocation")?]), invalid, "[node]");
    refused(Reflection::new().push(Object::new("Version")?), invalid, "not a node type");
    refused(Reflection::try_from(buffer.clone()), invalid, "not a `BufferArg`");

    refused(
        kernel_taking(Object::new("TextureArg")?, Vec::new())?.encode(),
        invalid,
        "`TextureArg` requires `type_name`",
    );
    refused(
        kernel_taking(buffer.with("struct_type_info", NodeId(2))?, Vec::new())?.encode(),
        invalid,
        "no node 2",
    );
    Ok(())
}

#[test]
fn an_unknown_enum_value_survives_both_ways() -> Result<()> {
    let encoded =
        kernel_taking(Object::new("BufferArg")?.with("address_space", 77u32)?, Vec::new())?.encode()?;
    let decoded = Reflection::decode(&encoded)?;
    let value = decoded[NodeId(0)].get("address_space").and_then(Value::as_enum).unwrap();
    assert_eq!((value.type_name(), value.name(), value.value()), ("AddressSpace", None, 77));
    assert_eq!(decoded.encode()?, encoded);
    assert_eq!(decoded.signatures()?[0].arguments[0].kind, ArgumentKind::Other);
    Ok(())
}

#[test]
fn an_unknown_node_decodes_and_refuses_to_encode() -> Result<()> {
    let reflection = Reflection::decode(&patched(76, &[99]))?;
    let Value::UnknownNode(node) = &reflection[NodeId(0)] else { panic!("{reflection:?}") };
    assert_eq!((node.tag, node.offset), (99, 92));
    assert_eq!(reflection.node(NodeId(0)), None);
    refused(reflection.encode(), ErrorKind::Unsupported, "unknown type 99");
    refused(reflection.signatures(), ErrorKind::Unsupported, "unknown type 99");
    Ok(())
}

#[test]
fn an_unknown_field_decodes_and_refuses_to_encode() -> Result<()> {
    // `CIPaddingArg` has no fields, so as one of those the kernel's name is in a slot that the schema lacks.
    let tag = Object::new("CIPaddingArg")?.node_tag().unwrap();
    let reflection = Reflection::decode(&patched(76, &tag.to_le_bytes()))?;
    assert!(reflection.node(NodeId(0)).unwrap().has_unknown_fields());
    refused(reflection.encode(), ErrorKind::Unsupported, "fields that the schema does not know");
    Ok(())
}

#[test]
fn damage_is_reported_with_its_offset() {
    let cases: [(usize, &[u8], &str, usize); 9] = [
        (4, b"MTLP", "the identifier is not `AIRR`", 4),
        (0, &[0xFF; 4], "a reference points outside", 0),
        (24, &[0xFF, 0xFF, 0xFF, 0x7F], "vtable lies outside", 24),
        (10, &[3], "a vtable cannot be 3 bytes long", 10),
        (14, &[22], "field 0 lies outside its table", 24),
        (48, &[0xFF; 4], "ends inside a vector", 52),
        (52, &[1], "there is no node 1 among 1 nodes", 52),
        (90, &[0], "`KernelFunction` lacks its required `name`", 92),
        (107, b"!", "a string does not end in NUL", 100),
    ];
    for (at, patch, message, offset) in cases {
        let found = refused(Reflection::decode(&patched(at, patch)), ErrorKind::MalformedReflection, message);
        assert_eq!(found, Some(offset), "{message}");
    }
}

#[test]
fn truncation_at_every_offset_is_refused() -> Result<()> {
    let whole = Reflection::derive(KERNELS, "fill")?.encode()?;
    // Only padding follows the NUL of the kernel's name.
    for length in 0..=position(&whole, b"fill\0") + 4 {
        assert!(
            refused(Reflection::decode(&whole[..length]), ErrorKind::MalformedReflection, "").unwrap()
                <= length
        );
    }
    Ok(())
}

#[test]
fn a_small_buffer_cannot_describe_a_huge_tree() -> Result<()> {
    let inputs = vec!["x".repeat(10_000); 1000];
    let node = Object::new("MeshEmulationFragmentAnalysisResult")?
        .with("function", "f")?
        .with("used_inputs", inputs)?;
    let encoded = kernel_taking(node, Vec::new())?.encode()?;
    assert!(encoded.len() < 15_000);
    refused(Reflection::decode(&encoded), ErrorKind::LimitExceeded, "more than 64 times its size");
    Ok(())
}

#[test]
fn a_signature_has_the_bindings_the_layouts_and_the_constants() -> Result<()> {
    let mut fill = sample().remove("fill")?;
    let signature = fill.signature()?.unwrap();
    assert_eq!(
        (signature.function_type, signature.max_threads_per_threadgroup),
        (FunctionType::KERNEL, Some(64))
    );
    let arguments =
        signature.arguments.iter().map(|a| (&*a.name, a.kind, &*a.attribute, a.index, a.access, a.is_used));
    let expected = [
        ("out", ArgumentKind::DeviceBuffer, "buffer", Some(0), Some(Access::ReadWrite), true),
        ("job", ArgumentKind::ConstantBuffer, "buffer", Some(2), Some(Access::Read), true),
        ("spare", ArgumentKind::ThreadgroupMemory, "buffer", Some(0), Some(Access::ReadWrite), false),
        ("i", ArgumentKind::BuiltIn, "thread_position_in_grid", None, None, true),
    ];
    assert_eq!(arguments.collect::<Vec<_>>(), expected);

    let job = signature.argument("job").unwrap();
    assert_eq!(
        (&*job.type_name, job.size, job.alignment, job.buffer_size),
        ("Job", Some(20), Some(4), Some(20))
    );
    let (length, weights) = (&job.members[0].members[1], &job.members[1]);
    assert_eq!((&*length.name, length.offset, length.array_length), ("length", 4, None));
    assert_eq!(
        (&*weights.type_name, weights.offset, weights.size, weights.array_length),
        ("float", 8, 4, Some(3))
    );
    let (gain, tile) = (&signature.constants[0], signature.threadgroup_variables[0]);
    assert_eq!((&*gain.name, &*gain.type_name, gain.index, gain.required), ("gain", "float", 7, true));
    assert_eq!((tile.size, tile.alignment), (128, 4));

    fill.reflection_data = None;
    assert_eq!(fill.signature()?, Some(signature));
    Ok(())
}

#[test]
fn attributes_are_spelt_as_in_the_shading_language() -> Result<()> {
    for (node, attribute) in [("VertexIDArg", "vertex_id"), ("InstanceIDCountArg", "instance_id_count")] {
        let reflection = kernel_taking(Object::new(node)?.with("type_name", "uint")?, Vec::new())?;
        assert_eq!(reflection.signatures()?[0].arguments[0].attribute, attribute);
    }
    Ok(())
}

#[test]
fn a_signature_refuses_structs_that_never_end_or_keep_doubling() -> Result<()> {
    let buffer = Object::new("BufferArg")?.with("struct_type_info", NodeId(1))?;
    let pair_of = |id| {
        let member = Object::new("StructTypeInfoField")?.with("struct_type_info", NodeId(id))?;
        Object::new("StructTypeInfo")?.with("fields", vec![member; 2])
    };
    refused(
        kernel_taking(buffer.clone(), vec![pair_of(1)?])?.signatures(),
        ErrorKind::LimitExceeded,
        "nest more than 64",
    );
    let doubling = (2..40).map(pair_of).chain([Object::new("StructTypeInfo")]).collect::<Result<_>>()?;
    refused(
        kernel_taking(buffer.clone(), doubling)?.signatures(),
        ErrorKind::LimitExceeded,
        "the signature takes more",
    );
    refused(
        kernel_taking(buffer, Vec::new())?.signatures(),
        ErrorKind::MalformedReflection,
        "node 1 is a `KernelFunction`",
    );
    Ok(())
}
