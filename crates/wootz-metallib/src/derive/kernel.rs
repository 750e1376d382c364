//! Kernels, their arguments and the structs that those point to.

use std::ops::RangeInclusive;

use wootz_bitcode::air::{Access, Argument, Cursor, EntryPoint, Field, Indirect};

use super::{Deriver, camel_case, malformed, set_some, unsupported};
use crate::Result;
use crate::reflection::{NodeId, Object};

/// The node types of a kernel's built-in arguments, with `StageInArg`, which is not one, among them.
const BUILT_INS: RangeInclusive<u32> = 266_240..=266_260;
const RESOURCES: [&str; 6] = [
    "air.buffer",
    "air.indirect_buffer",
    "air.indirect_constant",
    "air.sampler",
    "air.texture",
    "air.visible_function_table",
];

impl<'m> Deriver<'m> {
    pub(super) fn kernel(&mut self, entry: &EntryPoint<'m>) -> Result<NodeId> {
        if entry.results.remaining() > 0 {
            return Err(unsupported("a kernel with a return value"));
        }
        let used = entry.body.used_parameters();
        self.node("KernelFunction", |this, kernel| {
            let mut kernel = kernel.with("name", entry.function.name.as_str())?;
            let arguments = this.list(entry.arguments, "an argument", |this, tuple| {
                let argument = Argument::read(tuple, entry.body).map_err(malformed)?;
                let name = argument.name.unwrap_or_default();
                this.argument(&argument, used[argument.parameter])
                    .map_err(|error| error.about(format_args!("argument {} `{name}`", argument.parameter)))
            })?;
            set_some(&mut kernel, "arguments", arguments)?;
            for attribute in entry.attributes.tuples("an attribute") {
                let mut attribute = attribute.map_err(malformed)?;
                let key = attribute.string("an attribute's name").map_err(malformed)?;
                if key != "air.max_work_group_size" {
                    return Err(unsupported(format_args!("the attribute `{key}`")));
                }
                let size = attribute.integer(key).map_err(malformed)?;
                let node = this.node("WorkgroupMaxSizeFnAttr", |_, node| node.with("size", size))?;
                kernel.set("workgroup_max_size", node)?;
            }
            Ok(kernel)
        })
    }

    fn argument(&mut self, argument: &Argument<'m>, used: bool) -> Result<NodeId> {
        let type_name = camel_case(argument.kind) + "Arg";
        let tag = Object::new(&type_name).ok().and_then(|node| node.node_tag());
        let is_built_in = tag.is_some_and(|tag| BUILT_INS.contains(&tag)) && argument.kind != "air.stage_in";
        if !is_built_in && !RESOURCES.contains(&argument.kind) {
            return Err(unsupported(format_args!("the kind `{}`", argument.kind)));
        }
        if let Some(key) = argument.unknown_key {
            return Err(unsupported(format_args!("the key `{key}`")));
        }
        let access = argument.access.map(|access| match access {
            Access::Read => "Read",
            Access::Write => "Write",
            Access::ReadWrite => "ReadWrite",
            Access::Sample => "Sample",
        });
        self.node(&type_name, |this, mut node| {
            let fields = argument.struct_type_info.map(|tuple| this.shared(tuple, Self::struct_fields));
            let mut text = |text: Option<&str>| text.map(|text| this.text(text)).transpose();
            let values = [
                ("function_constant", argument.predicate.map(|_| true.into())),
                ("buffer_size", argument.buffer_size.map(Into::into)),
                ("location_index", argument.location.map(|(index, _)| index.into())),
                ("location_count", argument.location.map(|(_, count)| count.into())),
                ("access_qualifier", access.map(Into::into)),
                ("address_space", argument.address_space.map(Into::into)),
                ("struct_type_info", fields.transpose()?.map(Into::into)),
                ("type_size", argument.type_size.map(Into::into)),
                ("type_align", argument.type_align.map(Into::into)),
                ("type_name", text(argument.type_name)?),
                ("name", text(argument.name)?),
                ("unused", (argument.marked_unused || !used).then(|| true.into())),
            ];
            for (field, value) in values {
                set_some(&mut node, field, value)
                    .map_err(|_| unsupported(format_args!("this `{field}` on `{}`", argument.kind)))?;
            }
            Ok(node)
        })
    }

    fn struct_fields(&mut self, tuple: Cursor<'m>) -> Result<NodeId> {
        self.node("StructTypeInfo", |this, mut node| {
            let fields = Field::read_all(tuple).map_err(malformed)?;
            let fields = fields.iter().map(|field| this.struct_field(field)).collect::<Result<Vec<_>>>()?;
            set_some(&mut node, "fields", Some(fields).filter(|fields| !fields.is_empty()))?;
            Ok(node)
        })
    }

    fn struct_field(&mut self, field: &Field<'m>) -> Result<Object> {
        if let Some(key) = field.unknown_key {
            return Err(unsupported(format_args!("a struct field with `{key}`")));
        }
        let mut object = Object::new("StructTypeInfoField")?
            .with("offset", field.offset)?
            .with("size", field.size)?
            .with("array_entries", field.array_entries)?
            .with("type_name", self.text(field.type_name)?)?;
        if let Some(nested) = field.struct_type_info {
            object.set("struct_type_info", self.shared(nested, Self::struct_fields)?)?;
        }
        if !field.name.is_empty() {
            object.set("field_name", self.text(field.name)?)?;
        }
        let member =
            |this: &mut Self, tuple| this.argument(&Argument::read_member(tuple).map_err(malformed)?, true);
        match field.indirect {
            Some(Indirect::Argument(tuple)) => {
                object.set("indirect_argument", self.shared(tuple, member)?)?
            }
            Some(Indirect::Location(id)) => object.set("indirect_location", id)?,
            None => {}
        }
        Ok(object)
    }
}
