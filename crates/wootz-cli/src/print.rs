//! Standard output, standard error, and arrays as text.

use std::io::{BufWriter, ErrorKind, StdoutLock, Write};

use wootz::Array;

use crate::failure::{Failure, Result};

/// Prints a line.
pub fn line(text: impl std::fmt::Display) -> Result<()> {
    buffered(|out| writeln!(out, "{text}"))
}

/// Prints on standard error, with nothing in it that a terminal would act on.
pub fn note(text: impl std::fmt::Display) {
    let text = text.to_string();
    let lines: Vec<_> = text.lines().map(wootz_file::printable).collect();
    // There is nowhere to report that this failed, and it is no reason to give up the work.
    let _ = writeln!(std::io::stderr(), "wootz: {}", lines.join("\n"));
}

/// Prints in large blocks. A reader that has gone away, as `head` does, is no error.
pub fn buffered(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> std::io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::bad_input(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Prints `array` in the form in which it could be typed.
pub fn array(array: &Array) -> Result<()> {
    array.device().wait_for(&[array])?;
    let text = array.to_string();
    line(&text)?;
    if text.contains("...") {
        note(format_args!("abridged from {} {:?}; -o FILE saves all of it", array.dtype(), array.shape()));
    }
    Ok(())
}
