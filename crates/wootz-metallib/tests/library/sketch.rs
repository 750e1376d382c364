//! A second, naive writer that shares nothing with the crate's. It makes the arrangements that the crate only
//! ever preserves, and says what an edit of one must come to.

use proptest::collection::vec;
use proptest::prelude::*;
use wootz_metallib::{DataType, DebugInfo, Function, FunctionConstant, Group, LanguageVersion, Module};

pub const UUID: [u8; 16] = *b"sixteen bytes id";

pub const GROUPS: [Group; 9] = [
    Group::Function,
    Group::PublicMetadata,
    Group::PrivateMetadata,
    Group::Reflection,
    Group::HeaderExtension,
    Group::SourceArchive,
    Group::DynamicHeader,
    Group::Import,
    Group::Script,
];

/// The choices that writers make differently.
#[derive(Clone, Debug, Default)]
pub struct Style {
    /// Short metadata sizes and packed dependencies, as the separate `metallib` tool writes.
    pub is_tool: bool,
    pub has_early_size: bool,
    pub has_no_size: bool,
    pub has_nul_after_modules: bool,
    pub has_reversed_pools: bool,
    pub has_reversed_sections: bool,
    pub has_gaps: bool,
    /// Which of the two source archives are left out.
    pub lacks_archive: [bool; 2],
    /// Each is put in every group of its kind, before the tag at this index or at the end.
    pub unknown: Vec<(Group, usize, [u8; 4], Vec<u8>)>,
}

/// A function. Those with the same `module`, or the same `reflection`, share it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub name: String,
    pub module: u8,
    pub reflection: Option<u8>,
    pub archive: Option<u8>,
    pub constants: u8,
    pub line: Option<u32>,
    pub dependencies: u8,
}

pub fn styles() -> impl Strategy<Value = Style> {
    let id = prop::sample::select(vec![*b"LAYR", *b"VATT", *b"ZZ\0\xff"]);
    let unknown = vec((prop::sample::select(GROUPS.to_vec()), 0..9usize, id, vec(any::<u8>(), 0..20)), 0..12);
    (any::<[bool; 7]>(), unknown).prop_map(|(flags, unknown)| Style {
        lacks_archive: [false; 2],
        is_tool: flags[0],
        has_early_size: flags[1],
        has_no_size: flags[2],
        has_nul_after_modules: flags[3],
        has_reversed_pools: flags[4],
        has_reversed_sections: flags[5],
        has_gaps: flags[6],
        unknown,
    })
}

pub fn entry() -> impl Strategy<Value = Entry> {
    use proptest::option::of;
    let parts = ("[a-z]{1,20}", 0..4u8, of(0..4u8), of(0..2u8), 0..3u8, of(any::<u32>()), 0..4u8);
    parts.prop_map(|(name, module, reflection, archive, constants, line, dependencies)| Entry {
        name,
        module,
        reflection,
        archive,
        constants,
        line,
        dependencies,
    })
}

/// A wrapper around nothing in particular, since the container does not look inside.
fn module(seed: u8) -> Vec<u8> {
    let length = 4 + 12 * u32::from(seed);
    let mut bytes = [0x0B17_C0DE, 0, 20, length, u32::MAX].map(u32::to_le_bytes).concat();
    bytes.resize(20 + length as usize, 0xA0 + seed);
    bytes.resize(bytes.len().next_multiple_of(16), 0);
    bytes
}

/// It starts with zeros, which a reader must not take for padding.
fn reflection(seed: u8) -> Vec<u8> {
    [vec![0; 3], vec![0xB0 + seed; 5 + 7 * usize::from(seed)]].concat()
}

impl Entry {
    /// Gives a function of the model this entry's metadata.
    pub fn describe(&self, function: &mut Function) {
        let constant = |index: u8| {
            FunctionConstant::new(format!("c{index}"), DataType(200 + index), index.into(), index == 0)
        };
        function.name = self.name.clone();
        function.constants = (0..self.constants).map(constant).collect();
        function.debug_info = self.line.map(|line| DebugInfo::new(line, "a.metal"));
        function.dependencies = (0..self.dependencies).map(|index| format!("{index}.air")).collect();
        function.source_id = self.archive.map(|archive| archive.to_string());
    }

    pub fn to_function(&self) -> Function {
        let (air, metal) = (LanguageVersion::new(2, 6), LanguageVersion::new(3, 1));
        let mut function = Function::new("", Module::new(module(self.module)), air, metal);
        function.reflection_data = self.reflection.map(|seed| reflection(seed).into());
        self.describe(&mut function);
        function
    }
}

type Tag = ([u8; 4], Vec<u8>);

fn text(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

fn longs(numbers: &[usize]) -> Vec<u8> {
    numbers.iter().flat_map(|number| (*number as u64).to_le_bytes()).collect()
}

/// Where everything was on the previous pass.
#[derive(Clone, Default, PartialEq)]
struct Offsets {
    total: usize,
    main: [usize; 8],
    metadata: Vec<[usize; 2]>,
    modules: [usize; 4],
    reflection: [usize; 4],
    archives: [usize; 2],
    sections: [[usize; 2]; 5],
}

impl Style {
    /// The style once an edit has turned one list of entries into another: an archive goes with its last function.
    pub fn after(&self, before: &[Entry], after: &[Entry]) -> Self {
        let uses = |entries: &[Entry], index| entries.iter().any(|entry| entry.archive == Some(index));
        Self { lacks_archive: [0, 1].map(|index| uses(before, index) && !uses(after, index)), ..self.clone() }
    }

    /// Every offset has a fixed width, so a second pass can write those that the first one found.
    pub fn write(&self, entries: &[Entry]) -> Vec<u8> {
        let blank = Offsets { metadata: vec![[0; 2]; entries.len()], ..Offsets::default() };
        self.pass(entries, &self.pass(entries, &blank).1).0
    }

    fn group(&self, out: &mut Vec<u8>, group: Group, mut tags: Vec<Tag>) {
        let uncounted = match group {
            Group::HeaderExtension | Group::DynamicHeader => None,
            Group::PublicMetadata | Group::PrivateMetadata if self.is_tool => Some(4),
            Group::SourceArchive => Some(4),
            _ => Some(0),
        };
        for (_, index, id, payload) in self.unknown.iter().filter(|tag| tag.0 == group) {
            tags.insert(tags.len().min(*index), (*id, payload.clone()));
        }
        let start = out.len();
        out.extend(uncounted.map(|_| [0; 4]).iter().flatten());
        for (id, payload) in tags {
            out.extend(id);
            let width = if [b"RBUF", b"SBUF", b"SARC"].contains(&&id) { 4 } else { 2 };
            let pad = if id.ends_with(b"BUF") { (out.len() + width).wrapping_neg() % 16 } else { 0 };
            out.extend(&(pad + payload.len()).to_le_bytes()[..width]);
            out.extend([vec![0; pad], payload].concat());
        }
        out.extend(b"ENDT");
        if let Some(uncounted) = uncounted {
            let size = (out.len() - start - uncounted) as u32;
            out[start..start + 4].copy_from_slice(&size.to_le_bytes());
        }
    }

    fn gap(&self, out: &mut Vec<u8>) {
        out.extend(if self.has_gaps { &b"gap"[..] } else { &[] });
    }

    fn pool(&self, uses: impl Iterator<Item = u8>) -> Vec<u8> {
        let mut seeds = Vec::new();
        uses.for_each(|seed| seeds.extend((!seeds.contains(&seed)).then_some(seed)));
        if self.has_reversed_pools {
            seeds.reverse();
        }
        seeds
    }

    fn function_tags(&self, entry: &Entry, [public, private]: [usize; 2], old: &Offsets) -> Vec<Tag> {
        let bytes = module(entry.module);
        let mut tags = vec![
            (*b"NAME", text(&entry.name)),
            (*b"TYPE", vec![2]),
            (*b"HASH", Module::new(bytes.clone()).sha256().to_vec()),
            (*b"OFFT", longs(&[public, private, old.modules[usize::from(entry.module)]])),
            (*b"VERS", vec![2, 0, 6, 0, 3, 0, 1, 0]),
        ];
        if !self.has_no_size {
            tags.insert(if self.has_early_size { 3 } else { 5 }, (*b"MDSZ", longs(&[bytes.len()])));
        }
        tags.extend(entry.archive.map(|index| (*b"SOFF", longs(&[old.archives[usize::from(index)]]))));
        tags.extend(entry.reflection.map(|seed| (*b"RFLT", longs(&[old.reflection[usize::from(seed)]]))));
        tags
    }

    fn metadata_tags(&self, entry: &Entry) -> [Vec<Tag>; 2] {
        let constant = |index: u8| {
            [text(&format!("c{index}")), vec![200 + index, index, 0, (index == 0).into()]].concat()
        };
        let constants =
            [entry.constants, 0].into_iter().chain((0..entry.constants).flat_map(constant)).collect();
        let public = (entry.constants > 0).then_some((*b"CNST", constants));
        let line = entry.line.map(|line| (*b"DEBI", [line.to_le_bytes().to_vec(), text("a.metal")].concat()));
        let paths: Vec<_> = (0..entry.dependencies).map(|index| text(&format!("{index}.air"))).collect();
        let paths =
            paths.chunks(if self.is_tool { usize::MAX } else { 1 }).map(|run| (*b"DEPF", run.concat()));
        [public.into_iter().collect(), line.into_iter().chain(paths).collect()]
    }

    fn pass(&self, entries: &[Entry], old: &Offsets) -> (Vec<u8>, Offsets) {
        let mut new = old.clone();
        let mut out =
            [b"MTLB\x01\x80\x02\0\x08\0\0\x81\x0f\0\x01\0".to_vec(), longs(&[old.total]), longs(&old.main)]
                .concat();
        self.gap(&mut out);
        new.main[0] = out.len();
        out.extend((entries.len() as u32).to_le_bytes());
        for (entry, metadata) in entries.iter().zip(&old.metadata) {
            self.group(&mut out, Group::Function, self.function_tags(entry, *metadata, old));
        }
        new.main[1] = out.len() - new.main[0] - 4;

        let buffers = self.pool(entries.iter().filter_map(|entry| entry.reflection));
        let mut sections: Vec<_> =
            [b"HSRD", b"HDYN", b"ILST", b"RLST", b"SLST"].into_iter().enumerate().collect();
        sections.retain(|(_, id)| *id != b"RLST" || !buffers.is_empty());
        let is_written = |id: &[u8; 4]| id != b"HSRD" || self.lacks_archive != [true; 2];
        let locators = sections
            .iter()
            .filter(|(_, id)| is_written(id))
            .map(|(index, id)| (**id, longs(&old.sections[*index])));
        self.group(&mut out, Group::HeaderExtension, locators.chain([(*b"UUID", UUID.to_vec())]).collect());
        self.gap(&mut out);

        for (side, group) in [Group::PublicMetadata, Group::PrivateMetadata].into_iter().enumerate() {
            let start = out.len();
            for (entry, offsets) in entries.iter().zip(&mut new.metadata) {
                offsets[side] = out.len() - start;
                self.group(&mut out, group, self.metadata_tags(entry)[side].clone());
            }
            self.gap(&mut out);
            new.main[2 + 2 * side..][..2].copy_from_slice(&[start, out.len() - start]);
            self.gap(&mut out);
        }

        new.main[6] = out.len();
        self.gap(&mut out);
        for seed in self.pool(entries.iter().map(|entry| entry.module)) {
            new.modules[usize::from(seed)] = out.len() - new.main[6];
            out.extend(module(seed));
            out.extend(self.has_nul_after_modules.then_some(0));
        }
        new.main[7] = out.len() - new.main[6];

        if self.has_reversed_sections {
            sections.reverse();
        }
        for (index, id) in sections {
            let start = out.len();
            if is_written(id) {
                self.section(&mut out, id, &buffers, &mut new);
            }
            new.sections[index] = [start, out.len() - start];
            if id != b"RLST" {
                self.gap(&mut out);
            }
        }
        new.total = out.len();
        (out, new)
    }

    fn section(&self, out: &mut Vec<u8>, id: &[u8; 4], buffers: &[u8], new: &mut Offsets) {
        let start = out.len();
        match id {
            b"HSRD" => {
                let kept = || (0..2).filter(|&index| !self.lacks_archive[index]);
                out.extend((kept().count() as u32).to_le_bytes());
                out.extend(b"-o out\0/build\0");
                for index in kept() {
                    new.archives[index] = out.len() - start + 4;
                    self.group(
                        out,
                        Group::SourceArchive,
                        vec![(*b"SARC", format!("{index}\0BZh{index}\0\0").into())],
                    );
                }
            }
            b"HDYN" => self.group(
                out,
                Group::DynamicHeader,
                vec![(*b"NAME", text("")), (*b"DYNL", text("a")), (*b"DYNL", text("b"))],
            ),
            b"ILST" => {
                out.extend(1u32.to_le_bytes());
                self.group(out, Group::Import, vec![(*b"NAME", text("symbol"))]);
            }
            b"RLST" => {
                out.extend((buffers.len() as u32).to_le_bytes());
                for seed in buffers {
                    new.reflection[usize::from(*seed)] = out.len() - start;
                    self.group(out, Group::Reflection, vec![(*b"RBUF", reflection(*seed))]);
                }
            }
            _ => {
                out.extend(1u32.to_le_bytes());
                self.group(out, Group::Script, vec![(*b"SBUF", b"script".to_vec())]);
            }
        }
    }
}

/// A binary archive of machine code, the library and more machine code, each aligned to 16 bytes.
pub fn fat(library: &[u8]) -> Vec<u8> {
    let slices = [(0x0100_0013, &b"first MTLB decoy"[..]), (0x0100_0017, library), (0x0100_0013, b"last")];
    let mut out = [0xCBFE_BABE_u32, 3].map(u32::to_be_bytes).concat();
    out.resize(8 + 3 * 20, 0);
    for (index, (cpu_type, data)) in slices.into_iter().enumerate() {
        out.resize(out.len().next_multiple_of(16), 0);
        let record = [cpu_type, 9, out.len() as u32, data.len() as u32, 4].map(u32::to_be_bytes).concat();
        out[8 + 20 * index..][..20].copy_from_slice(&record);
        out.extend(data);
    }
    out
}
