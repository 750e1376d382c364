//! Instructions and values, which are defined in terms of each other.

use std::num::NonZeroU32;

use crate::{AttributesId, TypeId};

/// An index into [`Body::blocks`].
pub type BlockId = usize;

/// The number of a piece of module-level metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MetadataId(pub(crate) u32);

impl MetadataId {
    /// Ids from here on count through `Module::inline_metadata`.
    pub(crate) const INLINE: u32 = 1 << 31;
}

/// The code of a function.
#[derive(Clone, Debug, Default)]
pub struct Body {
    /// At least one block; the first is the entry. Each ends in its only terminator.
    pub blocks: Vec<Vec<Instruction>>,
    /// The parameters, then the body's constants and results.
    pub(crate) values: Vec<Value>,
    pub(crate) first_value: usize,
    pub(crate) parameters: usize,
    /// The metadata that calls take, each after its callee. The ids have not been checked.
    pub(crate) metadata_arguments: Vec<(ValueId, MetadataId)>,
}

impl Body {
    /// The values of the parameters, in order.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = ValueId> + use<> {
        (self.first_value..self.first_value + self.parameters).map(|index| ValueId(index as u32))
    }

    /// One more than the highest value that this body can mention.
    pub fn value_count(&self) -> usize {
        self.first_value + self.values.len()
    }

    /// For each parameter, whether any instruction takes it as an operand. Debug information does not count.
    pub fn used_parameters(&self) -> Vec<bool> {
        let mut used = vec![false; self.parameters];
        for instruction in self.blocks.iter().flatten() {
            instruction.op.for_each_operand(|value| {
                if let Some(flag) = used.get_mut(value.index().wrapping_sub(self.first_value)) {
                    *flag = true;
                }
            });
        }
        used
    }
}

/// One instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// What it does.
    pub op: Op,
    /// The value that it defines, unless its type is void.
    pub result: Option<ValueId>,
    /// Where it was written, if the module has line tables. Terminators have none.
    pub line: Option<SourceLine>,
}

/// A line of source code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// An index into [`Module::source_files`](crate::Module::source_files).
    pub file: u32,
    /// Counted from 1.
    pub number: NonZeroU32,
}

/// An operation, named as in LLVM's language reference. Its result type is that of the value it defines.
/// Flags that only permit optimisations (`nsw`, `inbounds`, `fast`) are dropped.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Op {
    Binary {
        op: BinaryOp,
        left: ValueId,
        right: ValueId,
    },
    FNeg(ValueId),
    Freeze(ValueId),
    Cast {
        op: CastOp,
        value: ValueId,
    },
    Compare {
        predicate: Predicate,
        left: ValueId,
        right: ValueId,
    },
    Select {
        condition: ValueId,
        then: ValueId,
        otherwise: ValueId,
    },
    /// The first index steps over whole values of type `source`.
    GetElementPtr {
        source: TypeId,
        base: ValueId,
        indices: Vec<ValueId>,
    },
    ExtractElement {
        vector: ValueId,
        index: ValueId,
    },
    InsertElement {
        vector: ValueId,
        element: ValueId,
        index: ValueId,
    },
    ShuffleVector {
        first: ValueId,
        second: ValueId,
        mask: ValueId,
    },
    ExtractValue {
        aggregate: ValueId,
        indices: Vec<u64>,
    },
    InsertValue {
        aggregate: ValueId,
        value: ValueId,
        indices: Vec<u64>,
    },
    /// Here and in loads and stores, `align` is in bytes, where stated.
    Alloca {
        ty: TypeId,
        count: ValueId,
        align: Option<u32>,
    },
    Load {
        pointer: ValueId,
        align: Option<u32>,
        volatile: bool,
    },
    Store {
        pointer: ValueId,
        value: ValueId,
        align: Option<u32>,
        volatile: bool,
    },
    /// Arguments that are metadata are left out.
    Call {
        callee: ValueId,
        arguments: Vec<ValueId>,
        attributes: AttributesId,
    },
    Phi(Vec<(ValueId, BlockId)>),
    Return(Option<ValueId>),
    Jump(BlockId),
    Branch {
        condition: ValueId,
        then: BlockId,
        otherwise: BlockId,
    },
    Switch {
        value: ValueId,
        default: BlockId,
        cases: Vec<(ValueId, BlockId)>,
    },
    Unreachable,
}

impl Op {
    /// Whether it ends a block.
    pub fn is_terminator(&self) -> bool {
        matches!(
            self,
            Self::Return(_) | Self::Jump(_) | Self::Branch { .. } | Self::Switch { .. } | Self::Unreachable
        )
    }

    /// Calls `visit` with each value that it uses.
    pub fn for_each_operand(&self, mut visit: impl FnMut(ValueId)) {
        match *self {
            Self::Jump(_) | Self::Unreachable | Self::Return(None) => {}
            Self::FNeg(a)
            | Self::Freeze(a)
            | Self::Cast { value: a, .. }
            | Self::ExtractValue { aggregate: a, .. }
            | Self::Alloca { count: a, .. }
            | Self::Load { pointer: a, .. }
            | Self::Return(Some(a))
            | Self::Branch { condition: a, .. } => visit(a),
            Self::Binary { left: a, right: b, .. }
            | Self::Compare { left: a, right: b, .. }
            | Self::ExtractElement { vector: a, index: b }
            | Self::InsertValue { aggregate: a, value: b, .. }
            | Self::Store { pointer: a, value: b, .. } => [a, b].into_iter().for_each(visit),
            Self::Select { condition: a, then: b, otherwise: c }
            | Self::InsertElement { vector: a, element: b, index: c }
            | Self::ShuffleVector { first: a, second: b, mask: c } => [a, b, c].into_iter().for_each(visit),
            Self::GetElementPtr { base: first, indices: ref rest, .. }
            | Self::Call { callee: first, arguments: ref rest, .. } => {
                visit(first);
                rest.iter().copied().for_each(visit);
            }
            Self::Phi(ref incoming) => incoming.iter().for_each(|&(value, _)| visit(value)),
            Self::Switch { value, ref cases, .. } => {
                visit(value);
                cases.iter().for_each(|&(case, _)| visit(case));
            }
        }
    }
}

/// An operation on two integers or two floating-point numbers. The latter use `Add`, `Sub`, `Mul`, `SDiv`
/// and `SRem`, as the bitcode does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
}

/// A conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum CastOp {
    Trunc,
    ZExt,
    SExt,
    FpToUi,
    FpToSi,
    UiToFp,
    SiToFp,
    FpTrunc,
    FpExt,
    PtrToInt,
    IntToPtr,
    BitCast,
    AddrSpaceCast,
}

/// A comparison, as the set of outcomes for which it is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Predicate {
    /// True when the left operand is smaller.
    pub less: bool,
    /// True when they are equal.
    pub equal: bool,
    /// True when the left operand is larger.
    pub greater: bool,
    /// True when either is NaN.
    pub unordered: bool,
    /// Whether integers are ordered as signed numbers.
    pub signed: bool,
}

/// The number of a value. Those past the module's own mean something only together with their [`Body`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub(crate) u32);

impl ValueId {
    /// The number itself, for tables indexed by value.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Something that an instruction can use.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// Its type.
    pub ty: TypeId,
    /// Where it comes from.
    pub kind: ValueKind,
}

/// Where a [`Value`] comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum ValueKind {
    /// The address of this entry of [`Module::globals`](crate::Module::globals).
    Global(usize),
    /// The address of this entry of [`Module::functions`](crate::Module::functions).
    Function(usize),
    /// A constant.
    Constant(Constant),
    /// The parameter at this position.
    Parameter(usize),
    /// The result of an instruction.
    Result,
}

/// A constant, of its value's type.
#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    /// Zero in every part.
    Zero,
    /// `undef` or `poison`.
    Undefined,
    /// The bits of an integer or a floating-point number, with zeros above its width.
    Bits(u64),
    /// The bits of each element of an array or vector of numbers.
    Elements(Vec<u64>),
    /// The fields or elements of a struct, array or vector.
    Aggregate(Vec<ValueId>),
    /// An operation on other constants.
    Expression(Box<Op>),
    /// Aliases, wide numbers and anything else that is not decoded.
    Other,
}
