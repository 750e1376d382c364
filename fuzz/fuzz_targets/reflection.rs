//! Whatever the reflection decoder accepts must encode to something equal, unless it has unknown parts.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wootz_metallib::ErrorKind;
use wootz_metallib::reflection::Reflection;

fuzz_target!(|data: &[u8]| {
    let reflection = match Reflection::decode(data) {
        Ok(reflection) => reflection,
        Err(error) => return assert!(error.offset().is_some_and(|at| at <= data.len() as u64), "{error}"),
    };
    drop(reflection.signatures());
    let encoded = match reflection.encode() {
        Ok(encoded) => encoded,
        Err(error) => return assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}"),
    };
    match Reflection::decode(&encoded) {
        Ok(again) => assert!(again == reflection && again.encode().unwrap() == encoded),
        // Without the bytes that nothing referred to, the same tree can exceed the allowed expansion.
        Err(error) => assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error}"),
    }
});
