//! The bitcode reader, and everything that wootz-metallib does with a module that it accepts.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wootz_bitcode::{Strip, air, strip};
use wootz_metallib::reflection::Reflection;
use wootz_metallib::{Function, Module};

fuzz_target!(|data: &[u8]| {
    for part in [Strip::DebugInfo, Strip::Sources] {
        drop(strip(data, part));
    }
    let module = match wootz_bitcode::Module::parse(data) {
        Ok(module) => module,
        Err(error) => return assert!(error.offset() <= data.len(), "{error}"),
    };
    drop(Function::from_module(&Module::new(data)));
    for entry in air::entry_points(&module).unwrap_or_default().iter().take(4) {
        if let Ok(reflection) = Reflection::derive(data, &entry.function.name) {
            drop(reflection.signatures());
            assert_eq!(Reflection::decode(&reflection.encode().unwrap()).unwrap(), reflection);
        }
    }
});
