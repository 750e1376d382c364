//! The devices under test.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use wootz::{DType, Device, DeviceKind, ErrorKind};

/// Writes past the test harness's capture, so that it shows when a test passes or the process dies.
pub fn say(line: String) {
    _ = std::io::stderr().write_all((line + "\n").as_bytes());
}

/// The devices in `WOOTZ_TEST_DEVICES`, which must be there; without it, each back end that is.
pub fn all() -> &'static [Device] {
    static DEVICES: OnceLock<Result<Vec<Device>, String>> = OnceLock::new();
    let open = || match std::env::var("WOOTZ_TEST_DEVICES") {
        Ok(names) => (names.split(','))
            .map(|name| {
                wootz::device(name.trim()).map_err(|error| format!("`{name}` was asked for: {error}"))
            })
            .collect(),
        Err(_) => Ok((["cpu", "cuda", "wgpu"].into_iter())
            .filter_map(|name| {
                wootz::device(name).map_err(|error| say(format!("SKIPPED on {name}: {error}"))).ok()
            })
            .collect()),
    };
    DEVICES.get_or_init(open).as_ref().unwrap_or_else(|reason| panic!("{reason}"))
}

/// Only wgpu may decline a valid call: for f64, for complex numbers, or past the binding size that all adapters have.
pub fn may_decline(device: &Device, dtypes: &[DType], bytes: usize) -> bool {
    let beyond = |dtype: &DType| *dtype == DType::F64 || dtype.is_complex();
    device.kind() == DeviceKind::Wgpu && (dtypes.iter().any(beyond) || bytes > 128 << 20)
}

/// Runs `test` on each device, and goes on to the next after a failure.
#[track_caller]
pub fn on_each(test: impl Fn(&Device) -> wootz::Result<()>) {
    on_each_able(&[], 0, test);
}

/// As [`on_each`], for a test whose types or sizes a device may have the right to decline.
#[track_caller]
pub fn on_each_able(dtypes: &[DType], bytes: usize, test: impl Fn(&Device) -> wootz::Result<()>) {
    let thread = std::thread::current();
    let name = thread.name().unwrap_or("a test");
    let mut failures = Vec::new();
    for device in all() {
        match catch_unwind(AssertUnwindSafe(|| test(device))) {
            Ok(Ok(())) => {}
            Ok(Err(error))
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::OutOfMemory)
                    && may_decline(device, dtypes, bytes) =>
            {
                say(format!("SKIPPED {name} on {device}: {error}"));
            }
            Ok(Err(error)) => failures.push(format!("on {device} ({:?}): {error}", error.kind())),
            Err(_) => failures.push(format!("on {device}, as above")),
        }
    }
    assert!(failures.is_empty(), "failed {}", failures.join("; "));
}
