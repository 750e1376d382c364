//! `wootz run`, `wootz bench`, `wootz model` and `wootz devices`, as a user meets them. They run on the CPU.

mod archives;
mod bench;
mod devices;
mod files;
mod model;
mod operations;

use std::path::PathBuf;
use std::process::Command;

/// An empty folder to run the binary in.
struct Folder(tempfile::TempDir);

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The binary with the words of `line` as its arguments.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wootz"));
        command.args(line.split_whitespace()).current_dir(self.0.path()).env("WOOTZ_DEVICE", "cpu");
        command
    }

    fn wootz(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// What a successful `wootz run` prints, without white space.
    #[track_caller]
    fn run(&self, line: &str) -> String {
        let outcome = self.wootz(&format!("run {line}"));
        assert_eq!(outcome.status, Some(0), "{line}: {outcome:?}");
        outcome.stdout.split_whitespace().collect()
    }

    /// Expects `status`, nothing on standard output, and each of `words` in the message.
    #[track_caller]
    fn fails(&self, line: &str, status: i32, words: &[&str]) {
        let outcome = self.wootz(line);
        assert_eq!((outcome.status, &outcome.stdout[..]), (Some(status), ""), "{line}: {outcome:?}");
        assert!(
            words.iter().all(|word| outcome.stderr.contains(word)),
            "{line}: no {words:?} in {}",
            outcome.stderr
        );
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}
