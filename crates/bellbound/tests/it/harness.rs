//! Runs the built command in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The path of a file under the workspace's `fixtures/`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

/// A temporary folder that commands run in.
pub struct Sandbox(tempfile::TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Sandbox {
    /// An empty folder.
    pub fn new() -> Self {
        Self::default()
    }

    /// The full path of `name` in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and returns its full path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// The text of a file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Copies in `fixtures/problems/NAME`.
    pub fn problem(&self, name: &str) -> PathBuf {
        self.write(name, fs::read(fixture("problems").join(name)).unwrap())
    }

    /// The command, with `arguments` split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bellbound"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace()).stdin(Stdio::null());
        command
    }

    /// Runs the command to its end.
    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }
}

/// What a run printed, and how it ended.
#[derive(Debug)]
pub struct Run {
    /// The exit status, unless a signal ended it.
    pub status: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Run {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// The standard output of a run that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// The same, as JSON.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success()).unwrap()
    }

    /// The standard error of a run that must have ended with `status` and said all of `phrases`.
    #[track_caller]
    pub fn failure(self, status: i32, phrases: &[&str]) -> String {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no `{phrase}` in:\n{}", self.stderr);
        }
        self.stderr
    }
}
