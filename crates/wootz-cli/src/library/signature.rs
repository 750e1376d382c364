//! A signature as text, in the style of the shading language.

use std::collections::HashSet;
use std::io::{self, Write};

use wootz_file::printable;
use wootz_metallib::reflection::{Access, Argument, ArgumentKind, Member, Signature};

pub fn write(out: &mut impl Write, signature: &Signature) -> io::Result<()> {
    let mut written = HashSet::new();
    for argument in &signature.arguments {
        write_struct(out, &argument.type_name, argument.size, &argument.members, &mut written)?;
    }
    for constant in &signature.constants {
        let (type_name, name) = (printable(&constant.type_name), printable(&constant.name));
        let note = if constant.required { "" } else { "  // optional" };
        writeln!(out, "constant {type_name} {name} [[function_constant({})]];{note}", constant.index)?;
    }
    if !signature.constants.is_empty() {
        writeln!(out)?;
    }
    if let Some(limit) = signature.max_threads_per_threadgroup {
        writeln!(out, "[[max_total_threads_per_threadgroup({limit})]]")?;
    }
    let arguments = &signature.arguments;
    let end = if arguments.is_empty() { "" } else { "\n" };
    write!(out, "{} {}({end}", signature.function_type, printable(&signature.name))?;
    for (index, argument) in arguments.iter().enumerate() {
        let comma = if index + 1 < arguments.len() { "," } else { "" };
        writeln!(out, "    {}{comma}{}", printable(&declaration(argument)), notes(argument))?;
    }
    writeln!(out, ")")?;
    signature.threadgroup_variables.iter().try_for_each(|variable| {
        writeln!(out, "// threadgroup variable: {} bytes, aligned to {}", variable.size, variable.alignment)
    })
}

fn declaration(argument: &Argument) -> String {
    let Argument { name, type_name, .. } = argument;
    let pointer = if argument.buffer_size.is_some() { '&' } else { '*' };
    let (declared, attribute) = match argument.kind {
        ArgumentKind::DeviceBuffer if argument.access == Some(Access::Read) => {
            (format!("const device {type_name}{pointer}"), "buffer")
        }
        ArgumentKind::DeviceBuffer => (format!("device {type_name}{pointer}"), "buffer"),
        ArgumentKind::ConstantBuffer => (format!("constant {type_name}{pointer}"), "buffer"),
        ArgumentKind::ThreadgroupMemory => (format!("threadgroup {type_name}{pointer}"), "threadgroup"),
        _ => (type_name.clone(), argument.attribute.as_str()),
    };
    let index = argument.index.map(|index| format!("({index})")).unwrap_or_default();
    format!("{declared} {name} [[{attribute}{index}]]")
}

fn notes(argument: &Argument) -> &'static str {
    match (argument.is_used, argument.is_conditional) {
        (true, false) => "",
        (true, true) => "  // depends on a function constant",
        (false, false) => "  // unused",
        (false, true) => "  // unused; depends on a function constant",
    }
}

/// Declares a struct once, after those of its members.
fn write_struct<'a>(
    out: &mut impl Write,
    name: &'a str,
    size: Option<u32>,
    members: &'a [Member],
    written: &mut HashSet<(&'a str, &'a [Member])>,
) -> io::Result<()> {
    // Structs in different scopes can have the same name, so the members count too.
    if members.is_empty() || !written.insert((name, members)) {
        return Ok(());
    }
    for member in members {
        write_struct(
            out,
            &member.type_name,
            member.kind.is_none().then_some(member.size),
            &member.members,
            written,
        )?;
    }
    let note = size.map(|size| format!("  // {size} bytes")).unwrap_or_default();
    writeln!(out, "struct {} {{{note}", printable(name))?;
    for member in members {
        let (type_name, name) = (printable(&member.type_name), printable(&member.name));
        let length = member.array_length.map(|length| format!("[{length}]")).unwrap_or_default();
        let type_name = match member.kind {
            Some(ArgumentKind::DeviceBuffer) => format!("device {type_name}*").into(),
            Some(ArgumentKind::ConstantBuffer) => format!("constant {type_name}*").into(),
            _ => type_name,
        };
        writeln!(out, "    {type_name} {name}{length};  // at {}", member.offset)?;
    }
    writeln!(out, "}};\n")
}
