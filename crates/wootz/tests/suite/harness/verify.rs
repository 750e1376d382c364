//! Runs cases on every device and holds the results against the reference.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wootz::{Array, DType, Device, ErrorKind};

use super::case::{Call, Case};
use super::data;
use super::devices::{self, say};
use super::scene::{Buffer, Scene};
use crate::reference::{self, Expected};

/// A test reports this many failures on a device in full, and counts the rest.
const REPORTED: usize = 8;

/// Checks valid calls: each must be accepted and right.
#[track_caller]
pub fn check(cases: impl IntoIterator<Item = Case>) {
    let (valid, all) = check_any(cases);
    assert!(valid == all && all > 0, "the reference accepts only {valid} of the test's {all} cases");
}

/// Checks calls that break a rule: each must be refused, and write nothing.
#[track_caller]
pub fn check_refused(cases: impl IntoIterator<Item = Case>) {
    let (valid, all) = check_any(cases);
    assert!(valid == 0 && all > 0, "the reference accepts {valid} of the test's {all} cases");
}

/// Checks calls of either sort, and counts the valid ones and all.
#[track_caller]
pub fn check_any(cases: impl IntoIterator<Item = Case>) -> (usize, usize) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let verbose = std::env::var_os("WOOTZ_TEST_VERBOSE").is_some();
    let (mut valid, mut all, mut failures) = (0, 0, vec![0; devices::all().len()]);
    for case in cases {
        let scene = Scene::new(&case);
        let expected = expectation(&scene);
        for (device, failures) in devices::all().iter().zip(&mut failures) {
            if verbose {
                say(format!("{test}, case {all}, on {device}: {case}"));
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| verify(device, &scene, expected.as_ref())));
            if let Err(fault) = outcome.unwrap_or_else(|_| Err("it panicked".into())) {
                *failures += 1;
                if *failures <= REPORTED {
                    say(format!("FAILED {test}, case {all}, on {device}: {case}\n    => {fault}"));
                }
            }
        }
        valid += usize::from(expected.is_some());
        all += 1;
    }
    let failed = devices::all().iter().zip(failures).filter(|(_, count)| *count > 0);
    let failed: Vec<_> =
        failed.map(|(device, count)| format!("{count} of {all} cases failed on {device}")).collect();
    assert!(failed.is_empty(), "{}", failed.join("; "));
    (valid, all)
}

/// The right result, or `None` if the call must be refused.
fn expectation(scene: &Scene<'_>) -> Option<Expected> {
    let Case { call, inputs, output, known, .. } = scene.case;
    let (dtype, mut shape) = reference::output(call, inputs)?;
    if matches!(call, Call::Copy) && reference::broadcasts(&shape, &output.shape) {
        shape.clone_from(&output.shape);
    }
    if dtype != output.dtype || shape != output.shape || !scene.output_is_writable() {
        return None;
    }
    let data = scene.data();
    let expected = reference::evaluate(call, &data[0], &data[1..]);
    assert_eq!(expected.len(), data[0].bits.len(), "the reference's size for {}", scene.case);
    if let Some(known) = known {
        let agrees = |index| expected.admits(dtype, index, data::encode(dtype, known[index % known.len()]));
        assert!((0..expected.len()).all(agrees), "the reference is wrong about {}", scene.case);
    }
    Some(expected)
}

fn verify(device: &Device, scene: &Scene<'_>, expected: Option<&Expected>) -> Result<(), String> {
    let call = &scene.case.call;
    let (buffers, views) = scene.upload(device).map_err(|error| format!("making the operands: {error}"))?;
    let supported = wootz::supports(&views[0], &*call.operation(&views[1..]));
    let assign = |views: &[Array]| views[0].assign(&*call.operation(&views[1..]));
    let outcome = assign(&views);
    if supported != outcome.is_ok() {
        return Err(format!("`supports` is {supported}, but the call gave {outcome:?}"));
    }
    let mut after = download(&buffers)?;
    match (outcome, expected) {
        (Ok(()), None) => return Err("it was accepted, though it breaks a rule".into()),
        (Err(_), None) => {}
        (Err(error), Some(_)) if error.kind() == ErrorKind::Unsupported && may_decline(device, scene) => {}
        (Err(error), Some(_)) => return Err(format!("it was refused ({:?}): {error}", error.kind())),
        (Ok(()), Some(expected)) => {
            compare(scene, &after[0], expected)?;
            // The second call meets a cached plan, and scratch memory that the first has used.
            let (buffers, views) = scene.upload(device).map_err(|error| error.to_string())?;
            assign(&views).map_err(|error| format!("a second call: {error}"))?;
            same(&after[0], &download(&buffers[..1])?[0])
                .map_err(|fault| format!("a second call differs: {fault}"))?;
            scene.operands[0].positions.iter().for_each(|&at| after[0].set(at, scene.buffers[0].get(at)));
        }
    }
    for (index, (before, after)) in scene.buffers.iter().zip(&after).enumerate() {
        same(before, after).map_err(|fault| {
            let owner = scene.operands.iter().find(|placed| placed.buffer == index).expect("each buffer has one");
            let (first, last) = (owner.positions.first(), owner.positions.last());
            format!("a stray write in buffer {index} (0 is the output's), whose operand spans {first:?} to {last:?}: {fault}")
        })?;
    }
    Ok(())
}

fn may_decline(device: &Device, scene: &Scene<'_>) -> bool {
    let bytes = scene.buffers.iter().map(|buffer| buffer.bytes.len()).max().unwrap_or(0);
    let dtypes: Vec<DType> = scene.buffers.iter().map(|buffer| buffer.dtype).collect();
    devices::may_decline(device, &dtypes, bytes)
}

fn download(buffers: &[Array]) -> Result<Vec<Buffer>, String> {
    let read = |array: &Array| array.to_bytes().map(|bytes| Buffer { dtype: array.dtype(), bytes });
    buffers
        .iter()
        .map(read)
        .collect::<Result<_, _>>()
        .map_err(|error| format!("reading ({:?}): {error}", error.kind()))
}

fn compare(scene: &Scene<'_>, got: &Buffer, expected: &Expected) -> Result<(), String> {
    let (positions, shape) = (&scene.operands[0].positions, &scene.case.output.shape);
    let wrong: Vec<_> = (0..positions.len())
        .filter(|&index| !expected.admits(got.dtype, index, got.get(positions[index])))
        .collect();
    let Some(&last) = wrong.last() else { return Ok(()) };
    let describe = |&index: &usize| {
        let found = data::show(got.dtype, got.get(positions[index]));
        format!(
            "\n       at {:?}: got {found}, expected {}",
            coordinates(index, shape),
            expected.show(got.dtype, index)
        )
    };
    let first: String = wrong.iter().take(3).map(describe).collect();
    Err(format!(
        "{} of {} wrong, the last at {:?}{first}",
        wrong.len(),
        positions.len(),
        coordinates(last, shape)
    ))
}

fn coordinates(index: usize, shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| index / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect()
}

fn same(before: &Buffer, after: &Buffer) -> Result<(), String> {
    if before.bytes == after.bytes {
        return Ok(());
    }
    let at = (0..).find(|&at| before.get(at) != after.get(at)).expect("the bytes differ");
    let show = |buffer: &Buffer| data::show(buffer.dtype, buffer.get(at));
    Err(format!("position {at} went from {} to {}", show(before), show(after)))
}
