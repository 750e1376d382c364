//! From LLVM's IR to ours: inlines every call, splits vectors and aggregates into scalars, turns element
//! pointers into byte offsets, and follows only the branches that the function constants leave open.

mod builder;
mod builtin;
mod control;
mod globals;
mod instruction;
mod intrinsic;
mod memory;
mod order;
mod recursion;
mod value;

use std::collections::HashMap;
use std::rc::Rc;

use wootz_bitcode::air::{self, EntryPoint};
use wootz_bitcode::{Function, Module, SourceLine, TypeId};
use wootz_file::excerpt;

use self::builder::Builder;
use self::globals::Globals;
use self::recursion::Recursion;
use self::value::{Leaf, Parts};
use crate::error::{Error, Result};
use crate::ir::{Line, Program, Reg, RegionKind, Ty};
use crate::kernel::{ArgumentKind, Kernel};

/// Bounds the time and memory of lowering, as inlining can grow a module exponentially. It counts instructions
/// and scalars; the largest of MLX's kernels takes a small part of it.
const MAX_WORK: usize = 1 << 23;
/// How much of a switched-off buffer can be read. Kernels do load from those, and then ignore the value.
const SWITCHED_OFF_BYTES: usize = 4096;

struct Lowering<'m> {
    module: &'m Module,
    globals: &'m Globals<'m>,
    b: Builder,
    /// The pointer to each global that has been mentioned.
    addresses: HashMap<usize, Reg>,
    leaves: HashMap<TypeId, Rc<[Leaf]>>,
    /// The functions that are being inlined, outermost first.
    stack: Vec<&'m Function>,
    recursion: Recursion,
    lines: HashMap<SourceLine, Line>,
    thread_bytes: usize,
    work: usize,
}

impl Kernel {
    /// Lowers the kernel, given the little-endian bytes, if any, of each of its [`constants`](Self::constants).
    /// Code that those switch off is left out, and so may use anything.
    pub fn lower(&self, constants: &[Option<Vec<u8>>]) -> Result<Program> {
        let (entry, globals) = (self.entry_point()?, Globals::initialise(self, constants)?);
        let mut recursion = Recursion::default();
        loop {
            let mut lowering = Lowering { recursion, ..Lowering::new(&self.module, &globals) };
            match (lowering.kernel(self, &entry), lowering.recursion.shallower()) {
                (Ok(()), _) => return lowering.b.finish(self.max_threads),
                (Err(_), Some(shallower)) => recursion = shallower,
                (Err(error), None) => return Err(error),
            }
        }
    }
}

impl<'m> Lowering<'m> {
    fn new(module: &'m Module, globals: &'m Globals<'m>) -> Self {
        let (addresses, leaves, recursion, lines) = Default::default();
        Self {
            module,
            globals,
            b: Builder::new(),
            addresses,
            leaves,
            stack: Vec::new(),
            recursion,
            lines,
            thread_bytes: 0,
            work: 0,
        }
    }

    fn kernel(&mut self, kernel: &Kernel, entry: &EntryPoint<'m>) -> Result<()> {
        let mut parameters = vec![None; entry.body.parameters().len()];
        for tuple in entry.arguments.tuples("an argument") {
            let argument = air::Argument::read(tuple?, entry.body)?;
            let value =
                entry.body.parameters().nth(argument.parameter).expect("reading the argument checked it");
            let ty = self.module.value(value, Some(entry.body)).ty;
            parameters[argument.parameter] = Some(self.argument(kernel, &argument, ty)?);
        }
        let parameters = parameters.into_iter().collect::<Option<_>>();
        let parameters = parameters.ok_or_else(|| Error::malformed("a parameter has no metadata"))?;
        self.inline(entry.function, parameters).map(drop)
    }

    fn argument(&mut self, kernel: &Kernel, argument: &air::Argument<'_>, ty: TypeId) -> Result<Parts> {
        let enabled = argument.predicate.map_or(Ok(true), |predicate| self.globals.holds(predicate))?;
        let types = self.scalar_types(ty)?;
        let name = excerpt(argument.name.unwrap_or_default());
        if enabled && argument.is_buffer() && argument.location.is_some_and(|(_, count)| count > 1) {
            return Err(Error::unsupported(format_args!("the array of buffers `{name}`")));
        }
        let bound = kernel.arguments.iter().position(|bound| bound.parameter == argument.parameter);
        let (Some(position), &[Ty::Pointer(space)]) = (bound, &types[..]) else {
            return match builtin::lower(&mut self.b, argument.kind, &types) {
                Some(parts) => Ok(parts.into()),
                None if !enabled => Ok(types.iter().map(|&ty| self.b.undefined(ty)).collect()),
                None => Err(Error::unsupported(format_args!(
                    "the argument `{name}`, of kind `{}`,",
                    excerpt(argument.kind)
                ))),
            };
        };
        let bound = &kernel.arguments[position];
        let (name, kind) = match bound.kind {
            _ if !enabled => {
                let bytes = vec![0; bound.min_bytes.clamp(SWITCHED_OFF_BYTES, 16 * SWITCHED_OFF_BYTES)];
                (format!("the switched-off {bound}"), RegionKind::Constant { bytes, align: 16 })
            }
            ArgumentKind::Threadgroup => (bound.to_string(), RegionKind::ThreadgroupArgument(position)),
            _ => (bound.to_string(), RegionKind::Buffer(position)),
        };
        Ok([self.b.region(space, name, kind)?].into())
    }

    /// The IR's number for a line. Those beyond the 65,535th go unnamed.
    fn line(&mut self, source: SourceLine) -> Line {
        *self.lines.entry(source).or_insert_with(|| {
            let Ok(line) = u16::try_from(self.b.lines.len() + 1) else { return Line::default() };
            self.b.lines.push(match &*excerpt(&self.module.source_files[source.file as usize]) {
                "" => format!("line {}", source.number),
                file => format!("{file}:{}", source.number),
            });
            Line(line)
        })
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work + self.b.register_count() > MAX_WORK {
            return Err(Error::unsupported(format_args!(
                "a kernel of more than {MAX_WORK} instructions and values once its calls are inlined"
            )));
        }
        Ok(())
    }
}
