//! Lowers every kernel of some libraries or modules and translates it to CUDA, then counts the outcomes.
//!
//! `survey FOLDER COUNT FILE...` also writes to FOLDER the source of COUNT kernels, drawn evenly from the families.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use wootz_air::{Dispatch, Kernel, cuda};
use wootz_metallib::{Function, FunctionType, Library};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, folder, count, files @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: survey FOLDER COUNT FILE...".into());
    };
    let mut kernels = Vec::new();
    for file in files {
        let functions = Library::open(file)?.functions;
        kernels
            .extend(functions.into_iter().filter(|function| function.function_type == FunctionType::KERNEL));
    }

    let (mut families, mut declined) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new());
    for kernel in &kernels {
        match translate(kernel) {
            Ok(_) => families.entry(family(&kernel.name)).or_default().push(kernel),
            Err(error) => *declined.entry(error.to_string()).or_default() += 1,
        }
    }
    println!("{} of {} kernels lower", families.values().map(Vec::len).sum::<usize>(), kernels.len());
    declined.iter().for_each(|(reason, count)| println!("{count:6} {reason}"));

    // Each round takes another member from every family; a large prime step spreads them through it.
    let rounds = (0..kernels.len()).flat_map(|round| {
        families
            .values()
            .filter(move |members| round < members.len())
            .map(move |members| members[round * 104_729 % members.len()])
    });
    for (number, kernel) in rounds.take(count.parse()?).enumerate() {
        std::fs::write(Path::new(folder).join(format!("{number}-{}.cu", kernel.name)), translate(kernel)?)?;
    }
    Ok(())
}

/// The start of a name, up to its first number or element type.
fn family(name: &str) -> &str {
    let types = ["bfloat", "float", "uint", "int", "bool", "complex"];
    let ends = types.iter().filter_map(|ty| name.find(ty)).chain(name.find(|c: char| c.is_ascii_uppercase()));
    name[..ends.min().unwrap_or(name.len())].trim_end_matches(|c: char| c.is_ascii_digit() || c == '_')
}

fn translate(function: &Function) -> Result<String, wootz_air::Error> {
    let kernel = Kernel::parse(function.module.bytes(), &function.name)?;
    let (program, threads) = (kernel.lower(&kernel.trial_constants(&[], true))?, kernel.max_threads.min(128));
    let threadgroup_bytes = vec![1024; kernel.arguments.len()];
    let dispatch = Dispatch { grid: [threads << 16, 1, 1], group: [threads, 1, 1], threadgroup_bytes };
    dispatch.check(&program)?;
    Ok(cuda::source(&program, &cuda::Shape::new(&program, &dispatch)?))
}
