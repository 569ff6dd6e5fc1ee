//! Tests of the binary, as a user runs it.

mod arguments;
mod buffers;
mod command_line;
mod compatible;
mod limits;
mod stats_file;
mod traces;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// Its launch does nothing, so buffers end as they began.
const IDLE: &str = "ptx = 'kernels.ptx'\nlaunches = [{ kernel = 'idle', grid = 1, block = 1 }]\n";

/// A folder with `kernels.ptx` and a description, `a.toml`.
struct Folder(TempDir);

#[derive(Debug)]
struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn with(description: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("kernels.ptx", include_str!("kernels.ptx"));
        folder.write("a.toml", description);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpsim"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    fn warpsim(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    fn run(&self) -> Outcome {
        self.warpsim("run --threads 1 --set clusters=2 a.toml")
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    fn assert_prints(&self, stdout: &str) {
        assert_eq!((self.status, self.stdout.as_str()), (0, stdout), "{}", self.stderr);
    }

    /// Nothing has been simulated, and the one error starts with `start`.
    #[track_caller]
    fn assert_refused(&self, start: &str, cause: &str) {
        let is_explained = self.stderr.starts_with(&format!("warpsim: error: {start}")) && self.stderr.contains(cause);
        assert!(self.status == 125 && is_explained && !self.stderr.contains("simulated"), "{cause}: {self:?}");
    }
}
