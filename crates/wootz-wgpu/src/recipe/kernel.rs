//! A shader variant with its arguments, and the WGSL text that it stands for.

use std::fmt::Write;

use wootz_backend::DType;

use super::view::{Role, View};
use super::{
    Access, Card, Dispatch, IMMEDIATE_BYTES, MAX_THREADS, Param, Ptr, Text, WORK_PER_BYTE, template,
};

/// The parameters that tell which of a dispatch's workgroups a [`Slice`](super::Slice) runs.
const SLICE_PARAMS: [&str; 3] = ["first_group", "end_group", "groups_across"];

/// All that a shader's text depends on, apart from the adapter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shader {
    name: &'static str,
    sources: Vec<Text>,
    threads: usize,
    team: Option<usize>,
    matrices: bool,
    constants: Vec<(&'static str, Constant)>,
    aliases: Vec<(&'static str, &'static str)>,
    /// Names, with their WGSL types.
    params: Vec<(Text, &'static str)>,
    views: Vec<View>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Constant {
    Number(usize),
    Flag(bool),
}

/// A shader and the arguments of one dispatch.
#[derive(Clone)]
pub(crate) struct Kernel {
    shader: Shader,
    params: Vec<Param>,
    ptrs: Vec<Ptr>,
    work: usize,
}

impl Kernel {
    /// A kernel from a [template](super::template) that defines `fn run(group: u32)`.
    pub fn new(name: &'static str, source: &'static str) -> Self {
        let (constants, aliases, params, views) = Default::default();
        let shader = Shader {
            name,
            sources: vec![source.into()],
            threads: MAX_THREADS,
            team: None,
            matrices: false,
            constants,
            aliases,
            params,
            views,
        };
        Self { shader, params: Vec::new(), ptrs: Vec::new(), work: 0 }
    }

    /// Adds a template to the module. WGSL declarations may come in any order.
    pub fn with(mut self, source: impl Into<Text>) -> Self {
        self.shader.sources.push(source.into());
        self
    }

    /// Sets `THREADS`, the size of a workgroup. A kernel with teams has at least 128, which every subgroup width divides.
    pub fn threads(mut self, threads: usize) -> Self {
        self.shader.threads = threads;
        self
    }

    /// Divides the workgroup into teams of `TEAM` neighbouring threads, for `team_fold.wgsl` and `team_scan.wgsl`.
    pub fn team(mut self, size: usize) -> Self {
        debug_assert!(size.is_power_of_two() && size <= MAX_THREADS);
        self.shader.team = Some(size);
        self
    }

    /// Sets `MATRICES`, and lets it use the adapter's cooperative matrices, `f16` and subgroups.
    pub fn matrices(mut self) -> Self {
        self.shader.matrices = true;
        self
    }

    /// Declares a `u32` constant. Each value is a shader of its own, so lengths belong in [`param`](Self::param).
    pub fn number(mut self, name: &'static str, value: usize) -> Self {
        self.shader.constants.push((name, Constant::Number(value)));
        self
    }

    /// Declares a `bool` constant.
    pub fn flag(mut self, name: &'static str, value: bool) -> Self {
        self.shader.constants.push((name, Constant::Flag(value)));
        self
    }

    /// Declares a name for a WGSL type.
    pub fn alias(mut self, name: &'static str, wgsl_type: &'static str) -> Self {
        self.shader.aliases.push((name, wgsl_type));
        self
    }

    /// Passes `p.name`, a `u32`. It is taken modulo 2³², so a wrapped negative offset works in the shader's sums.
    pub fn param(self, name: impl Into<Text>, value: usize) -> Self {
        self.word(name, "u32", Param::Fixed(value as u32))
    }

    /// Passes scalar `index` of each launch, an element of `dtype`, as the bits of its [`value_type`](super::value_type):
    /// `p.name_low`, and for a 64-bit integer `p.name_high` too.
    pub fn scalar(self, name: &str, index: usize, dtype: DType) -> Self {
        let kernel = self.word(format!("{name}_low"), "u32", Param::Low(index, dtype));
        match dtype {
            DType::I64 | DType::U64 => kernel.word(format!("{name}_high"), "u32", Param::High(index)),
            _ => kernel,
        }
    }

    /// Passes scalar `index` of each launch, an `f64`, as `p.name`, an `f32`.
    pub fn coefficient(self, name: &'static str, index: usize) -> Self {
        self.word(name, "f32", Param::Low(index, DType::F64))
    }

    fn word(mut self, name: impl Into<Text>, wgsl_type: &'static str, param: Param) -> Self {
        self.shader.params.push((name.into(), wgsl_type));
        self.params.push(param);
        self
    }

    /// Tells about how many multiply-adds all its workgroups do, where the size of its views does not.
    pub fn work(mut self, multiply_adds: usize) -> Self {
        self.work = multiply_adds;
        self
    }

    /// Binds elements to read and write. See [`View`] for the functions that this declares.
    pub fn output(self, name: impl Into<Text>, ptr: Ptr, dtype: DType, access: impl Into<Access>) -> Self {
        self.view(View { name: name.into(), dtype, access: access.into(), role: Role::Output }, ptr)
    }

    /// Binds elements to read. If they are also an output, bind that first, with the same access.
    pub fn input(self, name: impl Into<Text>, ptr: Ptr, dtype: DType, access: impl Into<Access>) -> Self {
        // Metal takes two bindings never to overlap, so what is updated in place must go through one.
        let (mut bound, access) = (self.shader.views.iter().zip(&self.ptrs), access.into());
        let same = bound.find(|(view, at)| {
            view.role == Role::Output && **at == ptr && (view.dtype, view.access) == (dtype, access)
        });
        let role = same.map_or(Role::Input, |(view, _)| Role::SameAs(view.name.clone()));
        self.view(View { name: name.into(), dtype, access, role }, ptr)
    }

    fn view(mut self, view: View, ptr: Ptr) -> Self {
        if view.is_clamped() {
            self = self.param(format!("{}_last", view.name), ptr.bytes / view.dtype.size() - 1);
        }
        self.shader.views.push(view);
        self.ptrs.push(ptr);
        self
    }

    pub(super) fn into_dispatch(self, groups: usize) -> Dispatch {
        let Self { shader, params, ptrs, work } = self.param("groups", groups).param("zero", 0);
        let bytes: usize = ptrs.iter().map(|ptr| ptr.bytes).sum();
        Dispatch { shader, ptrs, params, groups, work: work.max(bytes * WORK_PER_BYTE) }
    }
}

impl Shader {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn uses_matrices(&self) -> bool {
        self.matrices
    }

    /// For each binding in turn, the index of its view.
    pub fn bindings(&self) -> impl Iterator<Item = usize> {
        self.views.iter().enumerate().flat_map(|(index, view)| std::iter::repeat_n(index, view.bindings()))
    }

    /// The bytes in an element of each view.
    pub fn element_sizes(&self) -> impl Iterator<Item = usize> {
        self.views.iter().map(|view| view.dtype.size())
    }

    pub fn param_bytes(&self) -> usize {
        size_of::<u32>() * (self.params.len() + SLICE_PARAMS.len() + self.views.len())
    }

    /// The size of `p` if it is immediate data. If it is too large for that, it is a uniform, bound after the views.
    pub fn immediate_bytes(&self) -> Option<usize> {
        Some(self.param_bytes()).filter(|bytes| *bytes <= IMMEDIATE_BYTES)
    }

    /// The whole WGSL module.
    pub fn source(&self, card: &Card) -> String {
        let mut text = String::new();
        if card.short_integers && self.element_sizes().any(|size| size == 2) {
            text += "enable wgpu_int16;\n";
        }
        if self.matrices {
            // naga takes every condition on a variable to differ between threads, and files matrices under this rule.
            text += "enable f16;\nenable wgpu_cooperative_matrix;\ndiagnostic(off, derivative_uniformity);\n";
        }
        text += "struct Params {\n";
        for (name, wgsl_type) in &self.params {
            writeln!(text, "    {name}: {wgsl_type},").unwrap();
        }
        for name in SLICE_PARAMS {
            writeln!(text, "    {name}: u32,").unwrap();
        }
        for view in &self.views {
            writeln!(text, "    {}_at: u32,", view.name).unwrap();
        }
        text += "}\n";
        let mut binding = 0;
        for view in &self.views {
            text += &view.declarations(binding, card);
            binding += view.bindings();
        }
        match self.immediate_bytes() {
            Some(_) => text += "var<immediate> p: Params;\n",
            None => writeln!(text, "@group(0) @binding({binding}) var<uniform> p: Params;").unwrap(),
        }

        let mut scope = template::Scope::new();
        for (name, constant) in self.all_constants(card) {
            let (literal, value) = match constant {
                Constant::Number(value) => (format!("{value}u"), value),
                Constant::Flag(value) => (value.to_string(), value.into()),
            };
            writeln!(text, "const {name} = {literal};").unwrap();
            scope.set(name, value);
        }
        for source in [include_str!("../wgsl/prelude.wgsl").into()].iter().chain(&self.sources) {
            template::expand(source, &scope, &mut text);
        }
        // naga tells an array of an `alias` from an array of the type itself, so the names are replaced instead.
        self.aliases
            .iter()
            .fold(text, |text, (name, wgsl_type)| template::replace_word(&text, name, wgsl_type))
    }

    fn all_constants(&self, card: &Card) -> impl Iterator<Item = (&'static str, Constant)> {
        let subgroups = match card.matrices.filter(|_| self.matrices) {
            Some(units) => Some(units.lanes[0]..=units.lanes[1]),
            None => card.subgroups.clone().filter(|_| self.team.is_some_and(|team| team > 1)),
        };
        let common = [
            ("THREADS", Constant::Number(self.threads)),
            ("TEAM", Constant::Number(self.team.unwrap_or(1))),
            ("SUBGROUPS", Constant::Flag(subgroups.is_some())),
            // Without subgroups, shared memory imitates ones of 16 threads.
            ("MIN_LANES", Constant::Number(subgroups.as_ref().map_or(16, |widths| *widths.start()))),
            ("LANES_VARY", Constant::Flag(subgroups.is_some_and(|widths| widths.start() != widths.end()))),
            ("MATRICES", Constant::Flag(self.matrices)),
            ("PACKS_TO_NEAREST", Constant::Flag(card.packs_to_nearest)),
        ];
        common.into_iter().chain(self.constants.iter().copied())
    }
}
