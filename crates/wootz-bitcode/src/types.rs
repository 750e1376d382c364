//! Types and their layout in memory.

use std::collections::HashMap;
use std::ops::Index;

use crate::nesting::parts_first;

/// An index into a module's [`Types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(pub(crate) u32);

/// An LLVM type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Type {
    Void,
    /// An integer of this many bits, at least one.
    Int(u32),
    Half,
    BFloat,
    Float,
    Double,
    /// `pointee` is absent in bitcode with opaque pointers.
    Pointer {
        pointee: Option<TypeId>,
        address_space: u32,
    },
    /// `len` is at least one.
    Vector {
        element: TypeId,
        len: u32,
    },
    Array {
        element: TypeId,
        len: u64,
    },
    /// Literal structs have an empty name.
    Struct {
        name: String,
        fields: Vec<TypeId>,
        packed: bool,
    },
    /// A struct that is only declared, such as a texture.
    Opaque {
        name: String,
    },
    Function {
        result: TypeId,
        parameters: Vec<TypeId>,
        variadic: bool,
    },
    Metadata,
    /// Labels, tokens and the floating-point types of other machines.
    Other,
}

/// How a type lies in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The distance between elements in an array of it, so a vector of three takes the space of four.
    pub size: u64,
    /// Its natural alignment.
    pub align: u64,
    /// For a struct, where each field starts.
    pub offsets: Vec<u64>,
}

/// All the types of a module.
#[derive(Clone, Debug, Default)]
pub struct Types {
    list: Vec<Type>,
    layouts: Vec<Option<Layout>>,
    /// The pointer, vector and integer types, which instructions produce without naming them.
    derived: HashMap<Type, TypeId>,
}

impl Index<TypeId> for Types {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.list[id.0 as usize]
    }
}

impl Types {
    /// The type's layout, unless it has no size or one beyond 2⁶⁴.
    pub fn layout(&self, id: TypeId) -> Option<&Layout> {
        self.layouts[id.0 as usize].as_ref()
    }

    /// The type of field or element `index` of an aggregate or vector. Only structs check the index.
    pub fn part(&self, id: TypeId, index: u64) -> Option<TypeId> {
        match &self[id] {
            Type::Struct { fields, .. } => fields.get(usize::try_from(index).ok()?).copied(),
            Type::Array { element, .. } | Type::Vector { element, .. } => Some(*element),
            _ => None,
        }
    }

    /// The address space of a pointer type.
    pub fn address_space(&self, id: TypeId) -> Option<u32> {
        match self[id] {
            Type::Pointer { address_space, .. } => Some(address_space),
            _ => None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    pub(crate) fn push(&mut self, ty: Type) -> TypeId {
        let id = TypeId(self.list.len() as u32);
        if matches!(ty, Type::Int(_) | Type::Pointer { .. } | Type::Vector { .. }) {
            self.derived.entry(ty.clone()).or_insert(id);
        }
        self.list.push(ty);
        id
    }

    /// Finds or adds a pointer, vector or integer type.
    pub(crate) fn intern(&mut self, ty: Type) -> TypeId {
        self.derived.get(&ty).copied().unwrap_or_else(|| self.push(ty))
    }

    /// Works out every layout. Gives false if a type contains itself or nests too deeply.
    pub(crate) fn lay_out(&mut self, pointer_bytes: u64) -> bool {
        let order = parts_first(self.list.len(), |index| match &self.list[index] {
            Type::Struct { fields, .. } => fields.iter().map(|field| field.0 as usize).collect(),
            Type::Array { element, .. } | Type::Vector { element, .. } => vec![element.0 as usize],
            _ => Vec::new(),
        });
        let Some(order) = order else { return false };
        self.layouts = vec![None; self.list.len()];
        for index in order {
            self.layouts[index] = self.measure(&self.list[index], pointer_bytes);
        }
        true
    }

    /// AIR aligns every scalar and vector to its size, rounded up to a power of two.
    fn measure(&self, ty: &Type, pointer_bytes: u64) -> Option<Layout> {
        let natural = |bytes: u64| {
            let size = bytes.checked_next_power_of_two()?;
            Some(Layout { size, align: size, offsets: Vec::new() })
        };
        match ty {
            Type::Int(bits) => natural(bits.div_ceil(8).into()),
            Type::Half | Type::BFloat => natural(2),
            Type::Float => natural(4),
            Type::Double => natural(8),
            Type::Pointer { .. } => natural(pointer_bytes),
            Type::Vector { element, len } => match self[*element] {
                Type::Int(bits) => natural((u64::from(bits) * u64::from(*len)).div_ceil(8)),
                _ => natural(self.layout(*element)?.size.checked_mul((*len).into())?),
            },
            Type::Array { element, len } => {
                let element = self.layout(*element)?;
                Some(Layout {
                    size: element.size.checked_mul(*len)?,
                    align: element.align,
                    offsets: Vec::new(),
                })
            }
            Type::Struct { fields, packed, .. } => {
                let mut layout = Layout { size: 0, align: 1, offsets: Vec::with_capacity(fields.len()) };
                for &field in fields {
                    let field = self.layout(field)?;
                    let align = if *packed { 1 } else { field.align };
                    let offset = layout.size.checked_next_multiple_of(align)?;
                    layout.offsets.push(offset);
                    layout.size = offset.checked_add(field.size)?;
                    layout.align = layout.align.max(align);
                }
                layout.size = layout.size.checked_next_multiple_of(layout.align)?;
                Some(layout)
            }
            Type::Void | Type::Opaque { .. } | Type::Function { .. } | Type::Metadata | Type::Other => None,
        }
    }
}
