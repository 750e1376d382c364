use std::collections::HashSet;

use super::{Kind, Type};
use crate::reflection::{EnumValue, NodeId, Object, Reflection, Value};

/// A value that differs from every default and, where the type allows, from every other value.
fn example(kind: Kind, counter: &mut u32) -> Value {
    *counter += 1;
    match kind {
        Kind::Bool | Kind::OptionalBool => true.into(),
        Kind::U32 | Kind::OptionalU32 => (1000 + *counter).into(),
        Kind::U64 => (u64::MAX - u64::from(*counter)).into(),
        Kind::Enum(enumeration) => EnumValue::of(enumeration, 100 + (*counter % 100) as u8).into(),
        Kind::NodeId => NodeId(*counter % 253).into(),
        Kind::String => format!("text {counter}").into(),
        Kind::Struct(ty) | Kind::Table(ty) => filled(ty, counter).into(),
        Kind::List(Kind::Node) => Value::List(
            Type::all().filter(|ty| ty.tag.is_some()).map(|ty| filled(ty, counter).into()).collect(),
        ),
        Kind::List(element) => Value::List((0..3).map(|_| example(*element, counter)).collect()),
        Kind::Node => unreachable!("nodes occur only in the root's list"),
    }
}

fn filled(ty: &'static Type, counter: &mut u32) -> Object {
    let set = |object: Object, field: &super::FieldType| {
        object.with(field.name, example(field.kind, counter)).unwrap()
    };
    ty.fields.iter().fold(Object::new(ty.name).unwrap(), set)
}

#[test]
fn names_and_tags_are_unique() {
    assert_eq!(Type::all().filter_map(|ty| ty.tag).collect::<HashSet<_>>().len(), 253);
    for ty in Type::all() {
        assert!(std::ptr::eq(Type::named(ty.name).unwrap(), ty), "{}", ty.name);
        assert!(
            ty.fields.iter().enumerate().all(|(slot, field)| ty.slot(field.name) == Some(slot)),
            "{}",
            ty.name
        );
    }
}

#[test]
fn every_field_of_every_type_survives_encoding() {
    let reflection = Reflection::try_from(filled(&super::types::Reflection, &mut 0)).unwrap();
    assert_eq!(reflection.nodes().len(), 253);
    let encoded = reflection.encode().unwrap();
    assert_eq!(Reflection::decode(&encoded).unwrap(), reflection);

    let extents = reflection.nodes().iter().find_map(|node| node.get("extents")?.as_list()).unwrap();
    let first = extents[0].as_u64().unwrap().to_le_bytes();
    assert_eq!(encoded.windows(8).position(|window| window == first).unwrap() % 8, 0);
}
