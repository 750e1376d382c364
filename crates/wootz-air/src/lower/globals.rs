//! Global variables, and the function constants that give some of them their values.
//!
//! The compiler leaves a variable for each function constant, and constructors that compute other globals from
//! those. The interpreter runs the constructors once; after that every such global is a constant.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicU8;

use wootz_bitcode::air::{self, Cursor};
use wootz_bitcode::{Constant, Function, Module, TypeId, ValueId, ValueKind};
use wootz_file::excerpt;

use super::Lowering;
use super::value::{part_of, space};
use crate::dispatch::Dispatch;
use crate::error::{Error, Result};
use crate::interpret::{Binding, Checks, Execution};
use crate::ir::{Address, Reg, RegionKind, Space};
use crate::kernel::Kernel;

/// The most bytes that the globals of one kernel may take.
const MAX_GLOBAL_BYTES: usize = 1 << 24;

pub(super) struct Globals<'m> {
    module: &'m Module,
    /// The bytes of the globals that no longer have their initializer's.
    changed: HashMap<usize, Vec<u8>>,
    /// The variables of the function constants that were given a value.
    defined: HashSet<usize>,
    /// Whether the constructors are being lowered. They see each global as the buffer with its index.
    constructing: bool,
}

impl<'m> Globals<'m> {
    pub fn initialise(kernel: &'m Kernel, values: &[Option<Vec<u8>>]) -> Result<Self> {
        let module = &kernel.module;
        let mut globals =
            Self { module, changed: HashMap::new(), defined: HashSet::new(), constructing: true };
        let mut missing = Vec::new();
        for (position, constant) in air::function_constants(module)?.iter().enumerate() {
            let Some(Some(value)) = values.get(position) else {
                missing.extend(constant.required.then(|| kernel.constants[position].to_string()));
                continue;
            };
            let index = globals.index_of(constant.global)?;
            let mut bytes = globals.bytes(index)?;
            let room = bytes.get_mut(..value.len()).filter(|_| !value.is_empty());
            room.ok_or_else(|| {
                Error::invalid(format!("the value of {} has the wrong size", kernel.constants[position]))
            })?
            .copy_from_slice(value);
            // A vector has at most four components, so nothing larger needs keeping.
            if bytes.len() > 32 {
                return Err(Error::malformed("a function constant is larger than any of Metal's types"));
            }
            globals.changed.insert(index, bytes);
            globals.defined.insert(index);
        }
        if !missing.is_empty() {
            return Err(Error::invalid(format!("no value is set for {}", missing.join(", "))));
        }
        globals.construct()?;
        globals.constructing = false;
        Ok(globals)
    }

    fn construct(&mut self) -> Result<()> {
        let constructors = self.constructors();
        if constructors.is_empty() {
            return Ok(());
        }
        let mut lowering = Lowering::new(self.module, self);
        for constructor in constructors {
            if lowering.inline(constructor, Vec::new())?.is_none() {
                break;
            }
        }
        let program = lowering.b.finish(1)?;
        let mut memory: HashMap<usize, Vec<AtomicU8>> = HashMap::new();
        for index in program.used_arguments() {
            memory.insert(index, self.bytes(index)?.into_iter().map(AtomicU8::new).collect());
        }
        let bind = |index| memory.get(&index).map(|bytes| Binding { bytes, offset: 0, writable: true });
        let bindings: Vec<_> = (0..self.module.globals.len()).map(bind).collect();
        let dispatch = Dispatch { grid: [1; 3], group: [1; 3], threadgroup_bytes: Vec::new() };
        dispatch.check(&program)?;
        let checks = Checks { step_limit: Checks::default().step_limit >> 4, races: false };
        let execution = Execution::new(&program, &dispatch, &bindings, &[], checks);
        execution.work();
        execution
            .finish()
            .map_err(|why| Error::invalid(format!("evaluating the function constants: {why}")))?;
        let plain = |bytes: Vec<AtomicU8>| bytes.into_iter().map(AtomicU8::into_inner).collect();
        self.changed.extend(memory.into_iter().map(|(index, bytes)| (index, plain(bytes))));
        Ok(())
    }

    /// The functions in `llvm.global_ctors`, whose entries are (priority, function, data).
    fn constructors(&self) -> Vec<&'m Function> {
        let module = self.module;
        let parts = |id: ValueId| match &module.value(id, None).kind {
            ValueKind::Constant(Constant::Aggregate(parts)) => &parts[..],
            _ => &[],
        };
        let entry = |&id: &ValueId| match module.value(*parts(id).get(1)?, None).kind {
            ValueKind::Function(index) => Some((module.number(parts(id)[0], None), &module.functions[index])),
            _ => None,
        };
        let list = module.globals.iter().find(|global| global.name == "llvm.global_ctors");
        let mut entries: Vec<_> =
            list.and_then(|list| list.initializer).map_or(&[][..], parts).iter().filter_map(entry).collect();
        entries.sort_by_key(|&(priority, _)| priority);
        entries.into_iter().map(|(_, function)| function).collect()
    }

    /// Whether an argument's predicate switches it on.
    pub fn holds(&self, mut predicate: Cursor<'_>) -> Result<bool> {
        let value = predicate.value("an argument's predicate")?;
        match self.module.number(value, None) {
            Some(number) => Ok(number != 0),
            None => Ok(self.bytes(self.index_of(value)?)?.iter().any(|&byte| byte != 0)),
        }
    }

    fn index_of(&self, value: ValueId) -> Result<usize> {
        match self.module.value(value, None).kind {
            ValueKind::Global(index) => Ok(index),
            _ => Err(Error::malformed("a function constant is not a variable")),
        }
    }

    /// The size and alignment of a global.
    fn layout(&self, index: usize) -> Result<(usize, usize)> {
        let global = &self.module.globals[index];
        let layout =
            self.module.types.layout(global.ty).filter(|layout| layout.size <= MAX_GLOBAL_BYTES as u64);
        let layout = layout
            .ok_or_else(|| Error::unsupported(format_args!("the size of `{}`", excerpt(&global.name))))?;
        Ok((layout.size as usize, global.align.map_or(layout.align, u64::from) as usize))
    }

    fn bytes(&self, index: usize) -> Result<Vec<u8>> {
        if let Some(bytes) = self.changed.get(&index) {
            return Ok(bytes.clone());
        }
        let global = &self.module.globals[index];
        let mut bytes = vec![0; self.layout(index)?.0];
        match global.initializer.and_then(|value| self.write(value, global.ty, &mut bytes)) {
            Some(()) => Ok(bytes),
            None => Err(Error::unsupported(format_args!(
                "`{}`, which is external or holds a pointer,",
                excerpt(&global.name)
            ))),
        }
    }

    /// Writes a constant of type `ty` at the start of zeroed `bytes`.
    fn write(&self, value: ValueId, ty: TypeId, bytes: &mut [u8]) -> Option<()> {
        let types = &self.module.types;
        let number = |bits: u64, ty: TypeId, bytes: &mut [u8]| {
            let size = types.layout(ty)?.size as usize;
            bytes.get_mut(..size)?.copy_from_slice(bits.to_le_bytes().get(..size)?);
            Some(())
        };
        let ValueKind::Constant(constant) = &self.module.value(value, None).kind else { return None };
        match constant {
            _ if types.layout(ty)?.size == 0 => Some(()),
            Constant::Zero | Constant::Undefined => Some(()),
            Constant::Bits(bits) => number(*bits, ty, bytes),
            Constant::Elements(all) => all.iter().zip(0..).try_for_each(|(&bits, index)| {
                let (part, offset) = part_of(types, ty, index)?;
                number(bits, part, bytes.get_mut(offset as usize..)?)
            }),
            Constant::Aggregate(all) => all.iter().zip(0..).try_for_each(|(&value, index)| {
                let (part, offset) = part_of(types, ty, index)?;
                self.write(value, part, bytes.get_mut(offset as usize..)?)
            }),
            Constant::Expression(_) | Constant::Other => None,
        }
    }
}

impl Lowering<'_> {
    /// The address of a global.
    pub(super) fn global(&mut self, index: usize) -> Result<Reg> {
        if let Some(&known) = self.addresses.get(&index) {
            return Ok(known);
        }
        let global = &self.module.globals[index];
        let (space, (size, align)) = (space(global.address_space)?, self.globals.layout(index)?);
        self.spend(size / (MAX_GLOBAL_BYTES / super::MAX_WORK))?;
        let kind = match space {
            Space::Threadgroup => RegionKind::Variable { space, size, align },
            Space::Device => {
                return Err(Error::unsupported(format_args!(
                    "the device variable `{}`",
                    excerpt(&global.name)
                )));
            }
            _ if self.globals.constructing => RegionKind::Buffer(index),
            _ => RegionKind::Constant { bytes: self.globals.bytes(index)?, align },
        };
        let sort = if space == Space::Threadgroup { "threadgroup variable" } else { "constant" };
        let address =
            self.b.region(space, format!("the {sort} `{}`", excerpt(source_name(&global.name))), kind)?;
        self.addresses.insert(index, address);
        Ok(address)
    }

    /// Whether `pointer` is the variable of a function constant that was given a value.
    pub(super) fn is_defined(&self, pointer: Reg) -> Option<bool> {
        let region = |reg| self.b.known(reg).map(|bits| Address::unpack(bits).region);
        let wanted = region(pointer)?;
        let (index, _) = self.addresses.iter().find(|&(_, &address)| region(address) == Some(wanted))?;
        Some(self.globals.defined.contains(index))
    }
}

/// The last identifier of a mangled C++ name, which is what the source calls a variable.
fn source_name(symbol: &str) -> &str {
    let mangled = symbol.split('.').next().filter(|name| name.starts_with("_Z")).unwrap_or_default();
    // An identifier follows its length.
    let is_identifier = |&start: &usize| {
        let (before, name) = mangled.split_at(start);
        name.starts_with(|first: char| !first.is_ascii_digit()) && before.ends_with(&name.len().to_string())
    };
    mangled
        .char_indices()
        .map(|(start, _)| start)
        .rfind(is_identifier)
        .map_or(symbol, |start| &mangled[start..])
}

#[test]
fn variables_go_by_their_names_in_the_source() {
    assert_eq!(source_name("_ZZ4scanIfLi4EEvPU9MTLdeviceKT_jjE14simdgroup_sums.7"), "simdgroup_sums");
    assert_eq!(source_name("_ZL7forward"), "forward");
    assert_eq!(source_name("tile2"), "tile2");
}
