//! What is bound to a kernel's arguments, and the argument buffers that are made from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use wootz_air::{Argument, ArgumentKind, Dispatch, Element, MAX_INDIRECT, Member, Program};
use wootz_core::raw;
use wootz_file::excerpt;

use super::element::Declared;
use crate::{Array, DType, Device, Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub(super) enum Bound<'a> {
    /// An array that is not `typed` is bound as its bytes.
    Array {
        array: &'a Array,
        writable: bool,
        typed: bool,
    },
    Value {
        bytes: Vec<u8>,
        dtype: Option<DType>,
    },
    Threadgroup(usize),
}

/// A launch that has passed its checks.
pub(super) struct Checked<'a> {
    pub name: &'a Arc<str>,
    pub arguments: &'a [Argument],
    pub program: Arc<Program>,
    pub dispatch: Dispatch,
    pub bindings: Bindings<'a>,
}

/// All the memory of a launch.
#[derive(Default)]
pub(super) struct Bindings<'a> {
    /// For each of the kernel's arguments, what is bound to it if the program uses it. Then the indirect bindings:
    /// what argument buffers point to.
    pub bound: Vec<Option<Bound<'a>>>,
    /// What an error calls each indirect binding.
    pub indirect_names: Vec<String>,
    /// For each pointer, at a position of `bound` that holds a value and an offset in that, the position that it
    /// leads to. Each device writes its own form of address there.
    pub pointers: BTreeMap<(usize, usize), usize>,
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

impl<'a> Bindings<'a> {
    /// Binds a member of the argument buffer at `position`. What is not bound in that is zero, or null.
    pub fn bind_member(
        &mut self,
        (mut position, argument): (usize, &Argument),
        (path, member): (&str, &Member),
        bound: Bound<'a>,
        device: &Device,
    ) -> Result<()> {
        let name = format!("`{}{}`", excerpt(&argument.name), excerpt(path));
        let (last, passed) = member.hops.split_last().expect("a member lies in some buffer");
        for hop in passed {
            self.argument_buffer(position, hop.buffer_bytes, &name)?;
            position =
                self.target_of(position, hop.offset, &format!("the argument buffer that holds {name}"))?;
        }
        let buffer = self.argument_buffer(position, last.buffer_bytes, &name)?;
        match (member.pointer, bound) {
            (Some(kind), bound) => {
                let bound = bound.fitted(&name, kind, &member.element, 0, device)?;
                let target = self.target_of(position, last.offset, &name)?;
                if self.pointers.range((target, 0)..(target + 1, 0)).next().is_some() {
                    return refuse(format!("{name} cannot be bound whole, as pointers in it are bound"));
                }
                self.bound[target] = Some(bound);
            }
            (None, bound @ Bound::Value { .. }) => {
                match bound.fitted(&name, ArgumentKind::Input, &member.element, member.bytes, device)? {
                    Bound::Value { bytes, .. } if bytes.len() == member.bytes => {
                        buffer[last.offset..][..bytes.len()].copy_from_slice(&bytes);
                    }
                    _ => return refuse(format!("{name} has {} bytes, and is given more", member.bytes)),
                }
            }
            (None, _) => return refuse(format!("{name} is not a pointer, so it takes a value and no array")),
        }
        Ok(())
    }

    /// The bytes of the argument buffer at `position`, of which there are at least `len`.
    fn argument_buffer(&mut self, position: usize, len: usize, member: &str) -> Result<&mut Vec<u8>> {
        match self.bound[position].get_or_insert(Bound::Value { bytes: Vec::new(), dtype: None }) {
            Bound::Value { bytes, .. } => {
                bytes.resize(len.max(bytes.len()), 0);
                Ok(bytes)
            }
            _ => {
                refuse(format!("{member} cannot be bound, as an array is bound to its whole argument buffer"))
            }
        }
    }

    /// The position of what a pointer leads to, which is new the first time.
    fn target_of(&mut self, buffer: usize, offset: usize, name: &str) -> Result<usize> {
        let target = *self.pointers.entry((buffer, offset)).or_insert(self.bound.len());
        if target == self.bound.len() {
            self.bound.push(None);
            self.indirect_names.push(name.into());
        }
        if self.pointers.len() > MAX_INDIRECT {
            let message =
                format!("binding more than {MAX_INDIRECT} pointers in argument buffers is not supported");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(target)
    }
}

impl Bound<'_> {
    /// Checks it against what `name` declares, and gives it in the form that the kernel gets.
    pub fn fitted(
        mut self,
        name: &str,
        kind: ArgumentKind,
        element: &Element,
        min_bytes: usize,
        device: &Device,
    ) -> Result<Self> {
        let (declared, type_name) = (Declared::of(element), &element.type_name);
        let mismatch = |given: DType, declared: Declared| {
            let wanted = declared.dtype;
            refuse(format!(
                "{name} has the type `{type_name}`, so it takes {wanted} and not {given}; convert it, or bind its bytes"
            ))
        };
        let (offset, len) = match &mut self {
            Self::Array { array, writable, typed } => {
                raw::check_use(device, &name.rsplit('`').nth(1).unwrap_or(name), array)?;
                *writable &= kind == ArgumentKind::Output;
                match declared.filter(|_| *typed && array.dtype() != DType::U8) {
                    Some(declared) if !declared.takes(array.dtype()) => {
                        return mismatch(array.dtype(), declared);
                    }
                    Some(declared) if declared.is_padded && array.shape().last() == Some(&3) => {
                        return refuse(format!(
                            "{name} has the type `{type_name}`, which takes the room of four numbers, so rows of \
                             three need padding"
                        ));
                    }
                    _ => {
                        // Another library's memory may start anywhere.
                        let base = raw::region(array).ok().and_then(|region| region.memory.address());
                        let (base, size) =
                            (base.unwrap_or(0) % wootz_backend::SCRATCH_ALIGN, array.dtype().size());
                        (base + raw::layout(array).offset * size, array.len() * size)
                    }
                }
            }
            Self::Value { bytes, dtype } => {
                if let Some(declared) = declared {
                    if let Some(given) = dtype.filter(|&given| !declared.takes_values(given, bytes)) {
                        return mismatch(given, declared);
                    }
                    if declared.is_padded && bytes.len() == 3 * declared.dtype.size() {
                        bytes.resize(4 * declared.dtype.size(), 0);
                    }
                }
                (0, bytes.len())
            }
            &mut Self::Threadgroup(len) => (0, len),
        };
        if len < min_bytes {
            return refuse(format!("{name} needs {min_bytes} bytes, but is given {len}"));
        }
        if !offset.is_multiple_of(element.align) {
            return refuse(format!(
                "{name} must start at a multiple of {} bytes, not at {offset}",
                element.align
            ));
        }
        Ok(self)
    }
}
