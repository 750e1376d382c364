//! Writes the WGSL through which a kernel reads and writes elements of any type.

use std::fmt::Write;

use wootz_backend::DType;

use super::{Card, Ptr, Text};

/// Elements that a kernel binds. For a view named `x`, with `i` counting elements from the view's start:
///
/// | Function | Declared for |
/// |---|---|
/// | `x_load(i) -> array<Value, width>` | every view but those of [bits](Access::Bits) |
/// | `x_store(i, array<Value, width>)` | outputs |
/// | `x_get(i) -> Value`, and for an output `x_set(i, Value)` | those that [reach single elements](Access) |
///
/// `Value` is the [`value_type`]. A chunk may stick out of the view as long as it is only loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct View {
    pub name: Text,
    pub dtype: DType,
    pub access: Access,
    pub role: Role,
}

/// How a view's chunks are moved, with their width. A plain number stands for aligned chunks, or for single elements.
///
/// An aligned chunk fills 4, 8, 16 or 32 bytes, and starts at a multiple of its size *in the binding*, which is so when
/// `p.x_at + i` is a multiple of the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// An element at a time, so a chunk may start anywhere.
    Elements(usize),
    /// Aligned chunks. An output also reaches single elements, through a second binding.
    Chunks(usize),
    /// Aligned chunks and nothing else.
    OnlyChunks(usize),
    /// Aligned chunks of 8 or 16 bytes, as vectors of words. There are only `get` and `set`, and they count chunks.
    Bits(usize),
}

impl From<usize> for Access {
    fn from(width: usize) -> Self {
        if width == 1 { Self::Elements(1) } else { Self::Chunks(width) }
    }
}

impl Access {
    /// The quickest way to move chunks that lie side by side from the start of `ptr`, and from any sum of `multiples`.
    pub fn best(width: usize, dtype: DType, ptr: Ptr, multiples: &[usize]) -> Self {
        let aligned = width * dtype.size() >= 4 && chunk_width(dtype, &[ptr], multiples) >= width;
        if aligned { width.into() } else { Self::Elements(width) }
    }

    pub fn is_chunked(self) -> bool {
        !matches!(self, Self::Elements(_))
    }

    fn width(self) -> usize {
        let (Self::Elements(width) | Self::Chunks(width) | Self::OnlyChunks(width) | Self::Bits(width)) =
            self;
        width
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Input,
    Output,
    /// An input that is the output of this name.
    SameAs(Text),
}

/// The WGSL type that elements are widened to. A 64-bit integer is its low word and its high word.
pub(crate) fn value_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 | DType::BF16 | DType::F32 => "f32",
        DType::I8 | DType::I16 | DType::I32 => "i32",
        DType::U8 | DType::U16 | DType::U32 => "u32",
        _ => "vec2u",
    }
}

/// The type that moves elements of `size` bytes without looking at them.
pub(crate) fn bits_type(size: usize) -> DType {
    match size {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::U32,
        _ => DType::U64,
    }
}

/// The widest chunk, of up to 16 bytes, that is aligned at the start of each of `ptrs` and divides each of `multiples`.
pub(crate) fn chunk_width(dtype: DType, ptrs: &[Ptr], multiples: &[usize]) -> usize {
    let bytes = ptrs.iter().fold(16, |bytes, ptr| bytes | ptr.align());
    let bytes = multiples.iter().fold(bytes, |bytes, elements| bytes | (elements * dtype.size()));
    match 1 << bytes.trailing_zeros() {
        1 | 2 => 1,
        bytes => (bytes / dtype.size()).max(1),
    }
}

impl View {
    /// How many bindings it takes: one typed for single elements, one for chunks, or both.
    pub fn bindings(&self) -> usize {
        match (&self.role, self.access) {
            (Role::SameAs(_), _) => 0,
            (Role::Output, Access::Chunks(_)) => 2,
            _ => 1,
        }
    }

    /// Whether it needs `p.x_last`, the number of its last element, to keep a chunk that sticks out within the binding.
    pub fn is_clamped(&self) -> bool {
        matches!(self.access, Access::Elements(2..)) && self.bindings() > 0
    }

    pub fn declarations(&self, binding: usize, card: &Card) -> String {
        let (name, value) = (&self.name, value_type(self.dtype));
        let chunk = format!("array<{value}, {}>", self.access.width());
        match (&self.role, self.access) {
            (Role::SameAs(output), access) => {
                let load = format!("fn {name}_load(i: u32) -> {chunk} {{ return {output}_load(i); }}\n");
                let get = format!("fn {name}_get(i: u32) -> {value} {{ return {output}_get(i); }}\n");
                if access.is_chunked() { load } else { load + &get }
            }
            (role, Access::Elements(width)) => {
                let mut text = self.elements(binding, card);
                let later = (1..width).map(|w| format!(", {name}_get(min(i + {w}u, p.{name}_last))"));
                let later: String = later.collect();
                writeln!(
                    text,
                    "fn {name}_load(i: u32) -> {chunk} {{ return {chunk}({name}_get(i){later}); }}"
                )
                .unwrap();
                if *role == Role::Output {
                    let sets: String =
                        (0..width).map(|w| format!("{name}_set(i + {w}u, v[{w}]); ")).collect();
                    writeln!(text, "fn {name}_store(i: u32, v: {chunk}) {{ {sets}}}").unwrap();
                }
                text
            }
            (role, Access::Bits(width)) => {
                let stored = format!("vec{}u", width * self.dtype.size() / 4);
                let place = format!("{name}_chunks[p.{name}_at / {width}u + i]");
                let mut text = variable(binding, name, "chunks", &stored);
                writeln!(text, "fn {name}_get(i: u32) -> {stored} {{ return {place}; }}").unwrap();
                if *role == Role::Output {
                    writeln!(text, "fn {name}_set(i: u32, v: {stored}) {{ {place} = v; }}").unwrap();
                }
                text
            }
            (Role::Output, Access::Chunks(_)) => self.chunks(binding) + &self.elements(binding + 1, card),
            _ => self.chunks(binding),
        }
    }

    /// Declares `get` and `set`.
    fn elements(&self, binding: usize, card: &Card) -> String {
        let (name, dtype) = (&self.name, self.dtype);
        let (size, value, bits) = (dtype.size(), value_type(dtype), encode(dtype, &["v".into()]));
        let (stored, read, write) = if size >= 4 {
            let stored = if size == 8 { "vec2u" } else { "u32" };
            (stored, format!("{name}_elements[at]"), format!("{name}_elements[at] = {bits};"))
        } else if size == 2 && card.short_integers {
            (
                "u16",
                format!("u32({name}_elements[at])"),
                format!("{name}_elements[at] = u16({bits} & 0xffffu);"),
            )
        } else {
            // The rest of the word belongs to other threads, perhaps to other arrays. Flipping just the bits that
            // differ leaves it alone, and commutes with what they do.
            let (word, shift) = (
                format!("{name}_elements[at / {}u]", 4 / size),
                format!("(at % {}u * {}u)", 4 / size, 8 * size),
            );
            let mask = (1 << (8 * size)) - 1;
            let write = format!(
                "atomicXor(&{word}, (((atomicLoad(&{word}) >> {shift}) ^ {bits}) & {mask}u) << {shift});"
            );
            match &self.role {
                Role::Output => ("atomic<u32>", format!("(atomicLoad(&{word}) >> {shift})"), write),
                _ => ("u32", format!("({word} >> {shift})"), write),
            }
        };
        let mut text = variable(binding, name, "elements", stored);
        let (at, read) = (format!("let at = p.{name}_at + i;"), decode(dtype, &read, 0));
        writeln!(text, "fn {name}_get(i: u32) -> {value} {{ {at} return {read}; }}").unwrap();
        if self.role == Role::Output {
            writeln!(text, "fn {name}_set(i: u32, v: {value}) {{ {at} {write} }}").unwrap();
        }
        text
    }

    /// Declares `load` and `store`.
    fn chunks(&self, binding: usize) -> String {
        let (name, dtype, width) = (&self.name, self.dtype, self.access.width());
        let (size, chunk) = (dtype.size(), format!("array<{}, {width}>", value_type(dtype)));
        // A chunk is one or two vectors. A vector is cut into cells: a word of elements, or one element of two words.
        let vector_bytes = (size * width).min(16);
        let (per_vector, per_cell) = (vector_bytes / size, (4 / size).max(1));
        let (stored, cells): (_, &[_]) = match (vector_bytes, size) {
            (4, _) => ("u32", &[""]),
            (8, _) => ("vec2u", &[".x", ".y"]),
            (_, 8) => ("vec4u", &[".xy", ".zw"]),
            _ => ("vec4u", &[".x", ".y", ".z", ".w"]),
        };
        let (mut reads, mut values, mut writes) = (String::new(), Vec::new(), String::new());
        for vector in 0..width / per_vector {
            let place = format!("{name}_chunks[at + {vector}u]");
            write!(reads, "let v{vector} = {place}; ").unwrap();
            let mut words = Vec::new();
            for cell in cells {
                let elements: Vec<_> =
                    (0..per_cell).map(|lane| format!("v[{}]", values.len() + lane)).collect();
                words.push(encode(dtype, &elements));
                values.extend((0..per_cell).map(|lane| decode(dtype, &format!("v{vector}{cell}"), lane)));
            }
            write!(writes, "{place} = {stored}({}); ", words.join(", ")).unwrap();
        }
        let mut text = variable(binding, name, "chunks", stored);
        let at = format!("let at = (p.{name}_at + i) / {per_vector}u;");
        writeln!(
            text,
            "fn {name}_load(i: u32) -> {chunk} {{ {at} {reads}return {chunk}({}); }}",
            values.join(", ")
        )
        .unwrap();
        if self.role == Role::Output {
            writeln!(text, "fn {name}_store(i: u32, v: {chunk}) {{ {at} {writes}}}").unwrap();
        }
        text
    }
}

fn variable(binding: usize, name: &str, suffix: &str, stored: &str) -> String {
    format!("@group(0) @binding({binding}) var<storage, read_write> {name}_{suffix}: array<{stored}>;\n")
}

/// The value of element number `lane` of a cell.
fn decode(dtype: DType, cell: &str, lane: usize) -> String {
    let bits = 8 * dtype.size();
    match dtype {
        DType::F32 | DType::I32 => format!("bitcast<{}>({cell})", value_type(dtype)),
        DType::F16 => format!("unpack2x16float({cell})[{lane}]"),
        DType::BF16 if lane == 0 => format!("bitcast<f32>({cell} << 16u)"),
        DType::BF16 => format!("bitcast<f32>({cell} & 0xffff0000u)"),
        DType::I8 | DType::I16 => {
            format!("(bitcast<i32>({cell} << {}u) >> {}u)", 32 - bits * (lane + 1), 32 - bits)
        }
        DType::U8 | DType::U16 => format!("(({cell} >> {}u) & {}u)", bits * lane, (1 << bits) - 1),
        _ => cell.into(),
    }
}

/// A cell that starts with the given values.
fn encode(dtype: DType, values: &[String]) -> String {
    let bits = 8 * dtype.size();
    let lane = |(lane, value): (usize, &String)| match dtype {
        DType::BF16 => format!("(bf16_bits({value}) << {}u)", bits * lane),
        _ => format!("((bitcast<u32>({value}) & {}u) << {}u)", (1 << bits) - 1, bits * lane),
    };
    match dtype {
        DType::F16 => format!("f16_pair({}, {})", values[0], values.get(1).map_or("0.0", |value| value)),
        _ if bits == 64 => values[0].clone(),
        _ if bits == 32 => format!("bitcast<u32>({})", values[0]),
        _ => format!("({})", values.iter().enumerate().map(lane).collect::<Vec<_>>().join(" | ")),
    }
}
