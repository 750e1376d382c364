//! Visible functions, and the language types of stitchable ones.
//!
//! The operands of each type's tuple line up with the slots of its node type, so the schema drives the reading.
//! That is an inference: no reflection data of Apple's for a visible function was available.

use wootz_bitcode::air::{Cursor, EntryPoint};

use super::{Deriver, camel_case, malformed, set_some, unsupported};
use crate::Result;
use crate::reflection::{NodeId, Object};

impl<'m> Deriver<'m> {
    pub(super) fn visible(&mut self, entry: &EntryPoint<'m>) -> Result<NodeId> {
        self.node("VisibleFunction", |this, function| {
            let mut function = function.with("name", entry.function.name.as_str())?;
            for attribute in entry.attributes.tuples("an attribute") {
                let mut attribute = attribute.map_err(malformed)?;
                match attribute.string("an attribute's name").map_err(malformed)? {
                    "air.stitching_info" => {
                        function.set("stitching_info", this.stitching_info(attribute)?)?
                    }
                    key => return Err(unsupported(format_args!("the attribute `{key}`"))),
                }
            }
            Ok(function)
        })
    }

    fn stitching_info(&mut self, mut tuple: Cursor<'m>) -> Result<Object> {
        let mut info = Object::new("StitchingInfo")?.with("return_type", self.type_operand(&mut tuple)?)?;
        set_some(&mut info, "arguments", self.list(tuple, "a stitching argument", Self::description)?)?;
        Ok(info)
    }

    /// Takes a type. A stitching type adds conversion functions to one, and stands for it.
    fn type_operand(&mut self, tuple: &mut Cursor<'m>) -> Result<NodeId> {
        let mut ty = tuple.tuple("a type").map_err(malformed)?;
        if ty.take_key("air.stitching_type") {
            ty = ty.tuple("a type").map_err(malformed)?;
        }
        self.shared(ty, Self::description)
    }

    /// The node of a type, of a member of one, or of a stitching argument.
    fn description(&mut self, mut tuple: Cursor<'m>) -> Result<NodeId> {
        let kind = tuple.string("a type's kind").map_err(malformed)?;
        let type_name = node_type(kind).ok_or_else(|| unsupported(format_args!("the type `{kind}`")))?;
        self.node(&type_name, |this, mut node| {
            let fields: Vec<_> = node.fields().map(|field| field.name).collect();
            for field in fields {
                if tuple.peek().is_none() {
                    tuple.skip();
                    continue;
                }
                let value = match field {
                    "size" | "alignment" | "offset" | "num_elements" | "num_columns" | "num_rows" => {
                        Some(tuple.integer(field).map_err(malformed)?.into())
                    }
                    "name" => Some(this.text(tuple.string(field).map_err(malformed)?)?),
                    "access_qualifier" => Some(camel_case(tuple.string(field).map_err(malformed)?).into()),
                    "members" => {
                        let members = tuple.tuple(field).map_err(malformed)?;
                        this.list(members, "a member", Self::description)?.map(Into::into)
                    }
                    _ if field.ends_with("type") => Some(this.type_operand(&mut tuple)?.into()),
                    _ => return Err(unsupported(format_args!("`{kind}` with {field}"))),
                };
                set_some(&mut node, field, value)
                    .map_err(|_| unsupported(format_args!("this {field} of `{kind}`")))?;
            }
            Ok(node)
        })
    }
}

/// The node type for a kind of tuple, where the schema has one.
fn node_type(kind: &str) -> Option<String> {
    let name = match kind {
        "air.stitching_argument" | "air.record_field" | "air.record_base" => camel_case(kind),
        "air.uchar_type" => "UCharType".into(),
        "air.ushort_type" => "UShortType".into(),
        "air.uint_type" => "UIntType".into(),
        "air.ulong_type" => "ULongType".into(),
        "air.bfloat_type" => "BFloatType".into(),
        _ if kind.ends_with("_type") => camel_case(kind),
        _ => return None,
    };
    Object::new(&name).is_ok().then_some(name)
}
