//! `wgmma` statements. Each names every one of its sums, which C++ has no way to repeat.

use wootz_backend::DType;

/// Which product a statement starts, on the kernel's `sums`, `a` and `b`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wgmma {
    /// `sums = a b`, where `a` and `b` are descriptors of operands that run along the sum.
    Overwrite,
    /// The same, plus `sums` if `keep`.
    Keep,
    /// The same, where `b` runs across the sum.
    KeepAcross,
    /// `sums += a b`, where `a` is four registers and `b` runs across the sum.
    FromRegisters,
}

impl Wgmma {
    /// The statement for 64 × `columns` × 16.
    pub fn statement(self, dtype: DType, columns: usize) -> String {
        let (count, access) = (columns / 2, if self == Self::Overwrite { '=' } else { '+' });
        let list = |item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(",");
        let (registers, sums) = (list(&|i| format!("%{i}")), list(&|i| format!(r#""{access}f"(sums[{i}])"#)));
        let [r0, r1, r2, r3, r4] = std::array::from_fn(|i| format!("%{}", count + i));
        let (keep, rest, inputs) = match self {
            Self::Overwrite => ("0", format!("{r0}, {r1}, p, 1, 1, 0, 0"), r#""l"(a), "l"(b)"#),
            Self::Keep | Self::KeepAcross => {
                let across = u8::from(self == Self::KeepAcross);
                (&*r2, format!("{r0}, {r1}, p, 1, 1, 0, {across}"), r#""l"(a), "l"(b), "r"(keep)"#)
            }
            Self::FromRegisters => (
                "1",
                format!("{{{r0}, {r1}, {r2}, {r3}}}, {r4}, p, 1, 1, 1"),
                r#""r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)"#,
            ),
        };
        let instruction = format!("wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{dtype}.{dtype}");
        let text =
            format!("{{ .reg .pred p; setp.ne.b32 p, {keep}, 0; {instruction} {{{registers}}}, {rest}; }}");
        format!(r#"asm volatile("{text}" : {sums} : {inputs})"#)
    }
}
