//! Takes debug information or recorded sources out of a module.
//!
//! Metadata is referred to by position, so a node that goes leaves an empty tuple or string in its place. Nothing
//! is renumbered but the instructions, and whatever is not debug information keeps its bits.

mod nodes;

use self::nodes::{Nodes, is_debug_node};
use crate::bitstream::{Record, Tree, Writer};
use crate::codes::{block, function, metadata, module, symbol};
use crate::error::{Error, ErrorKind, Result};
use crate::{Body, Module, Op, ValueId, ValueKind};

/// What [`strip()`] removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strip {
    /// Lines, variables and types, and the paths and the command line of the compilation.
    DebugInfo,
    /// The files that `-frecord-sources` puts in a module.
    Sources,
}

const SOURCES: &str = "llvm_utils.sources";
const DEBUG_PREFIX: &str = "llvm.dbg.";

impl Strip {
    /// Whether the record is the name of a list that goes.
    fn names(self, record: &Record) -> bool {
        const ORIGINS: [&str; 3] = ["air.source_file_name", "llvm.commandline", "llvm_utils.workingdir"];
        let name = (record.code == metadata::NAME).then(|| text(record));
        name.is_some_and(|name| match self {
            Self::DebugInfo => name.starts_with(DEBUG_PREFIX) || ORIGINS.contains(&&*name),
            Self::Sources => name == SOURCES,
        })
    }
}

/// The module's bitcode without `part` and with no wrapper, or `None` if it has no such part.
///
/// # Errors
/// Those of [`Module::parse`], or the module has the part and predates LLVM 3.6.
pub fn strip(bytes: &[u8], part: Strip) -> Result<Option<Vec<u8>>> {
    let is_outer =
        |parent, id| matches!((parent, id), (None, block::MODULE) | (Some(block::MODULE), block::METADATA));
    let (mut has_part, mut has_debug_info) = (false, false);
    if let Some(module) = module_of(&mut Tree::read_all(bytes, is_outer)?) {
        for stored in module.blocks(block::METADATA).flat_map(Tree::records) {
            has_part |= part.names(&stored.record);
            has_debug_info |= is_debug_node(&stored.record);
        }
    }
    if !(has_part || has_debug_info && part == Strip::DebugInfo) {
        return Ok(None);
    }

    let parsed = Module::parse(bytes)?;
    let mut blocks = Tree::read_all(bytes, |parent, id| match parent {
        None => [block::MODULE, block::STRINGS].contains(&id),
        Some(block::MODULE) => [block::METADATA, block::FUNCTION, block::SYMBOLS].contains(&id),
        Some(parent) => parent == block::FUNCTION && [block::METADATA, block::ATTACHMENTS].contains(&id),
    })?;
    let module = module_of(&mut blocks).expect("it has been parsed");
    let mut nodes = Nodes::default();
    nodes.read(module)?;
    module.blocks(block::METADATA).for_each(|block| remove_lists(block, part, &mut nodes));
    if part == Strip::Sources && has_debug_info {
        // What that refers to is not followed, and includes the files' paths.
        nodes.keep_all_but_texts(parsed.named_metadata(SOURCES));
    } else {
        let bodies = parsed.functions.iter().filter_map(|function| function.body.as_ref());
        for (block, body) in module.blocks(block::FUNCTION).zip(bodies) {
            strip_body(block, &parsed, body, &mut nodes)?;
        }
        for block in module.blocks(block::METADATA) {
            block.retain(|record| {
                record.code != metadata::GLOBAL_ATTACHMENT || nodes.strip_attachments(record)
            });
        }
    }
    nodes.sweep(module, 0)?;
    if part == Strip::DebugInfo {
        remove_source_file(&mut blocks);
    }
    write(&mut blocks).map(Some)
}

fn module_of<'t, 'a>(blocks: &'t mut [Tree<'a>]) -> Option<&'t mut Tree<'a>> {
    blocks.iter_mut().find(|block| block.id == block::MODULE)
}

fn text(record: &Record) -> String {
    record.operands.iter().map(|&byte| char::from(byte as u8)).collect()
}

/// Removes the named lists of `part`, and the index, which readers can do without.
fn remove_lists(block: &mut Tree<'_>, part: Strip, nodes: &mut Nodes) {
    let mut stays = true;
    block.retain(|record| match record.code {
        metadata::INDEX_OFFSET | metadata::INDEX => false,
        metadata::NAME => {
            stays = !part.names(record);
            stays
        }
        metadata::NAMED => {
            record.operands.iter().filter(|_| stays).for_each(|&id| nodes.keep(id));
            stays
        }
        _ => true,
    });
}

/// Removes the name that a module has from its source file. Once linked, it has its function's or its library's.
fn remove_source_file(blocks: &mut [Tree<'_>]) {
    let (mut path, mut end_of_symbols) = (None, 0);
    module_of(blocks).expect("it has been parsed").retain(|record| {
        match (record.code, &record.operands[..]) {
            (module::SOURCE_FILE, letters) if text(record).ends_with(".metal") => {
                path = Some(Vec::from_iter(letters.iter().map(|&byte| byte as u8)));
                return false;
            }
            (module::GLOBAL | module::FUNCTION | module::ALIAS | module::COMDAT, &[start, len, ..]) => {
                end_of_symbols = end_of_symbols.max(start.saturating_add(len) as usize);
            }
            _ => {}
        }
        true
    });
    // The string table has a copy for the linker, after the names of the symbols.
    let Some(path) = path else { return };
    for strings in blocks.iter_mut().filter(|block| block.id == block::STRINGS).flat_map(Tree::records) {
        let rest = strings.blob.to_mut().get_mut(end_of_symbols..).unwrap_or_default();
        if let Some(start) = memchr::memmem::find(rest, &path) {
            rest[start..][..path.len()].fill(0);
        }
    }
}

fn strip_body(block: &mut Tree<'_>, module: &Module, body: &Body, nodes: &mut Nodes) -> Result<()> {
    let is_debug = |callee: ValueId| match module.value(callee, Some(body)).kind {
        ValueKind::Function(index) => module.functions[index].name.starts_with(DEBUG_PREFIX),
        _ => false,
    };
    // The new number of each instruction that stays. Those that go have no value, so values keep theirs.
    let mut numbers = 0..;
    let renumbered: Vec<Option<u64>> = (body.blocks.iter().flatten())
        .map(|instruction| match instruction.op {
            Op::Call { callee, .. } if instruction.result.is_none() && is_debug(callee) => None,
            _ => numbers.next(),
        })
        .collect();
    let mut instructions = renumbered.iter();
    block.retain(|record| match record.code {
        function::DEBUG_LOCATION
        | function::SAME_DEBUG_LOCATION
        | function::FIRST_DEBUG_RECORD..=function::LAST_DEBUG_RECORD => false,
        function::BLOCK_COUNT | function::OPERAND_BUNDLE => true,
        _ => instructions.next() != Some(&None),
    });

    let first = nodes.read(block)?;
    for &(_, id) in body.metadata_arguments.iter().filter(|&&(callee, _)| !is_debug(callee)) {
        nodes.keep(id.0.into());
    }
    for attachments in block.blocks(block::ATTACHMENTS) {
        attachments.retain(|record| {
            // Those of the function itself have no instruction in front.
            if record.operands.len() % 2 == 1 {
                let Some(&Some(number)) = renumbered.get(record.operands[0] as usize) else { return false };
                record.operands[0] = number;
            }
            nodes.strip_attachments(record)
        });
    }
    nodes.sweep(block, first)
}

/// Writes twice, as the module says where its symbols are, and they say where the functions are. The first of those
/// has a fixed width and the others come last, so no block moves again.
fn write(blocks: &mut [Tree<'_>]) -> Result<Vec<u8>> {
    let positions = Writer::of(blocks).positions;
    let relocate = |record: &mut Record, operand: usize| {
        let new = record.operands.get(operand).and_then(|old| positions.get(old));
        let lost =
            || Error::new(ErrorKind::Malformed, record.offset, "a record gives the position of no block");
        record.operands[operand] = *new.ok_or_else(lost)?;
        Ok(())
    };
    let module = module_of(blocks).expect("it has been parsed");
    for stored in module.records().filter(|stored| stored.record.code == module::SYMBOLS_POSITION) {
        relocate(&mut stored.record, 0)?;
    }
    let symbols = module.blocks(block::SYMBOLS).flat_map(Tree::records);
    for stored in symbols.filter(|stored| stored.record.code == symbol::FUNCTION_ENTRY) {
        relocate(&mut stored.record, 1)?;
    }
    Ok(Writer::of(blocks).bytes)
}
