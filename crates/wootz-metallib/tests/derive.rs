//! Reflection derived from the modules in `modules/`, each assembled with `llvm-as-14 < NAME.ll > NAME.bc`.

use wootz_metallib::ErrorKind;
use wootz_metallib::reflection::{NodeId, Object, Reflection, Value};

const SCALE: &[u8] = include_bytes!("../../wootz-bitcode/tests/modules/scale.bc");
const STAGES: &[u8] = include_bytes!("modules/stages.bc");

fn derive(module: &[u8], entry: &str) -> Reflection {
    let reflection = Reflection::derive(module, entry).unwrap();
    assert_eq!(Reflection::decode(&reflection.encode().unwrap()).unwrap(), reflection);
    reflection
}

fn node_types(reflection: &Reflection) -> String {
    let names: Vec<_> = reflection.nodes().iter().map(|node| node.as_object().unwrap().type_name()).collect();
    names.join(" ")
}

fn field<'r>(reflection: &'r Reflection, node: u32, name: &str) -> Option<&'r Value> {
    reflection[NodeId(node)].get(name)
}

#[test]
fn a_kernel_has_its_nodes_in_pre_order() {
    let reflection = derive(SCALE, "scale");
    assert_eq!(
        node_types(&reflection),
        "KernelFunction BufferArg BufferArg StructTypeInfo StructTypeInfo BufferArg BufferArg \
         ThreadPositionInGridArg WorkgroupMaxSizeFnAttr FunctionConstant"
    );
    assert_eq!(field(&reflection, 0, "arguments"), Some(&[1, 2, 5, 6, 7].map(NodeId).to_vec().into()));
    assert_eq!(field(&reflection, 2, "buffer_size"), Some(&16u32.into()));
    let fields = field(&reflection, 3, "fields").unwrap().as_list().unwrap();
    assert_eq!(fields[0].get("struct_type_info"), Some(&NodeId(4).into()));
    assert_eq!(fields[1].get("array_entries"), Some(&2u32.into()));
    assert_eq!(field(&reflection, 5, "function_constant"), Some(&true.into()));
    assert_eq!(field(&reflection, 8, "size"), Some(&256u32.into()));
    assert_eq!(field(&reflection, 9, "index"), Some(&3u32.into()));

    let space = field(&reflection, 6, "address_space").unwrap().as_enum().unwrap();
    assert_eq!(space.name(), Some("Local"), "taken from the pointer type");
    let tile = Object::new("LocalAllocation").unwrap().with("size", 80u32).unwrap().with("alignment", 16u32);
    assert_eq!(reflection.root().get("static_local_allocations"), Some(&vec![tile.unwrap()].into()));
}

#[test]
fn dead_code_is_a_use_and_equal_structs_share_a_node() {
    let reflection = derive(STAGES, "paint");
    assert_eq!(node_types(&reflection), "KernelFunction TextureArg BufferArg StructTypeInfo BufferArg");
    let unused = [1, 2, 4].map(|node| field(&reflection, node, "unused").unwrap().as_bool().unwrap());
    assert_eq!(unused, [true, false, true], "the second is only named like the key");
    assert_eq!(field(&reflection, 4, "struct_type_info"), Some(&NodeId(3).into()));
    assert_eq!(field(&reflection, 3, "fields").unwrap().as_list().unwrap()[0].get("field_name"), None);
}

#[test]
fn visible_functions_and_exports() {
    assert_eq!(node_types(&derive(STAGES, "plain")), "VisibleFunction");
    assert_eq!(derive(STAGES, "exported"), Reflection::new());
    let reflection = derive(STAGES, "tint");
    assert_eq!(
        node_types(&reflection),
        "VisibleFunction HalfType StitchingArgument VectorType FloatType StitchingArgument"
    );
    assert_eq!(field(&reflection, 3, "num_elements"), Some(&2u32.into()));
    assert_eq!(field(&reflection, 5, "type"), Some(&NodeId(4).into()));
}

#[test]
fn anything_else_is_an_error_that_names_it() {
    for (entry, kind, words) in [
        ("shade", ErrorKind::Unsupported, "`air.fragment`"),
        (
            "tracing",
            ErrorKind::Unsupported,
            "argument 0 `scene`: the kind `air.instance_acceleration_structure`",
        ),
        ("circular", ErrorKind::MalformedModule, "contains itself"),
        ("absent", ErrorKind::InvalidArgument, "`absent`"),
    ] {
        let error = Reflection::derive(STAGES, entry).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
    let error = Reflection::derive(&SCALE[..100], "scale").unwrap_err();
    assert_eq!((error.kind(), error.offset()), (ErrorKind::MalformedModule, Some(8)));
}

#[test]
fn metadata_that_lacks_a_required_field_is_malformed() {
    let error = Reflection::derive(include_bytes!("modules/untyped.bc"), "untyped").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MalformedModule, "{error}");
    assert!(error.to_string().contains("`ThreadPositionInGridArg` gives no `type_name`"), "{error}");
}
