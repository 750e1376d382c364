//! Runs cases on every device and holds the results against the reference.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wootz::{Array, DType, Device, ErrorKind};

use super::case::Case;
use super::data;
use super::devices::{self, say};
use super::scene::{Buffer, Scene};
use crate::reference::{self, Expected};

/// A test reports this many failures on a device in full, and counts the rest.
const REPORTED: usize = 8;

/// What must come of a call.
enum Verdict {
    Result(Expected),
    Refusal,
    DataError,
}

/// How many cases of each sort a test had.
#[derive(Debug, Default)]
pub struct Tally {
    pub results: usize,
    pub refusals: usize,
    data_errors: usize,
}

impl Tally {
    fn all(&self) -> usize {
        self.results + self.refusals + self.data_errors
    }

    /// Guards against a test whose cases are not what it means them to be.
    #[track_caller]
    fn expect_only(&self, count: fn(&Self) -> usize) {
        assert!(
            count(self) == self.all() && self.all() > 0,
            "the reference sees the test's cases as {self:?}"
        );
    }
}

/// Checks valid calls: each must be accepted and right.
#[track_caller]
pub fn check(cases: impl IntoIterator<Item = Case>) {
    check_any(cases).expect_only(|tally| tally.results);
}

/// Checks calls that break a rule: each must be refused, and write nothing.
#[track_caller]
pub fn check_refused(cases: impl IntoIterator<Item = Case>) {
    check_any(cases).expect_only(|tally| tally.refusals);
}

/// Checks valid calls on bad data: each must be accepted, and spoil its output alone.
#[track_caller]
pub fn check_data_errors(cases: impl IntoIterator<Item = Case>) {
    check_any(cases).expect_only(|tally| tally.data_errors);
}

/// Checks calls of any sort.
#[track_caller]
pub fn check_any(cases: impl IntoIterator<Item = Case>) -> Tally {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let verbose = std::env::var_os("WOOTZ_TEST_VERBOSE").is_some();
    let (mut tally, mut failures) = (Tally::default(), vec![0; devices::all().len()]);
    for (number, case) in cases.into_iter().enumerate() {
        let scene = Scene::new(&case);
        let verdict = judge(&scene);
        for (device, failures) in devices::all().iter().zip(&mut failures) {
            if verbose {
                say(format!("{test}, case {number}, on {device}: {case}"));
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| verify(device, &scene, &verdict)));
            if let Err(fault) = outcome.unwrap_or_else(|_| Err("it panicked".into())) {
                *failures += 1;
                if *failures <= REPORTED {
                    say(format!("FAILED {test}, case {number}, on {device}: {case}\n    => {fault}"));
                }
            }
        }
        match verdict {
            Verdict::Result(_) => tally.results += 1,
            Verdict::Refusal => tally.refusals += 1,
            Verdict::DataError => tally.data_errors += 1,
        }
    }
    let all = tally.all();
    let failed = devices::all().iter().zip(failures).filter(|(_, count)| *count > 0);
    let failed: Vec<_> =
        failed.map(|(device, count)| format!("{count} of {all} cases failed on {device}")).collect();
    assert!(failed.is_empty(), "{}", failed.join("; "));
    tally
}

fn judge(scene: &Scene<'_>) -> Verdict {
    let Case { call, inputs, output, known, .. } = scene.case;
    let dtype = output.dtype;
    if reference::output(call, inputs, Some(output)) != Some((dtype, output.shape.clone()))
        || !scene.output_is_writable()
    {
        return Verdict::Refusal;
    }
    let data = scene.data();
    let Some(expected) = reference::evaluate(call, &data[0], &data[1..]) else { return Verdict::DataError };
    assert_eq!(expected.len(), data[0].bits.len(), "the reference's size for {}", scene.case);
    if let Some(known) = known {
        let agrees = |index| expected.admits(dtype, index, data::encode(dtype, known[index % known.len()]));
        assert!((0..expected.len()).all(agrees), "the reference is wrong about {}", scene.case);
    }
    Verdict::Result(expected)
}

fn verify(device: &Device, scene: &Scene<'_>, verdict: &Verdict) -> Result<(), String> {
    let call = &scene.case.call;
    let (buffers, views) = scene.upload(device).map_err(|error| format!("making the operands: {error}"))?;
    let supported = wootz::supports(&views[0], &*call.operation(&views[1..]));
    let assign = |views: &[Array]| views[0].assign(&*call.operation(&views[1..]));
    let outcome = assign(&views);
    if supported != outcome.is_ok() {
        return Err(format!("`supports` is {supported}, but the call gave {outcome:?}"));
    }
    if let (Ok(()), Verdict::DataError) = (&outcome, verdict) {
        return match buffers[0].to_bytes() {
            Err(error) if error.kind() == ErrorKind::InvalidData => download(&buffers[1..]).map(drop),
            other => Err(format!("expected a data error, but reading gave {:?}", other.map(drop))),
        };
    }
    let mut after = download(&buffers)?;
    match (outcome, verdict) {
        (Ok(()), Verdict::Refusal | Verdict::DataError) => {
            return Err("it was accepted, though it breaks a rule".into());
        }
        (Err(_), Verdict::Refusal) => {}
        (Err(error), _) if error.kind() == ErrorKind::Unsupported && may_decline(device, scene) => {}
        (Err(error), _) => return Err(format!("it was refused ({:?}): {error}", error.kind())),
        (Ok(()), Verdict::Result(expected)) => {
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
