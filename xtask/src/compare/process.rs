//! Running the command and the peers, each of which prints one JSON object.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use bellbound::{Error, Result, output};
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use wait4::Wait4;

use super::Options;

/// The path of a file in the workspace.
pub fn in_workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// The programs to run, and the folder that they run in.
pub struct Tools {
    python: PathBuf,
    bellbound: PathBuf,
    folder: PathBuf,
    /// The same folder, unless the user keeps it.
    temporary: Option<TempDir>,
}

/// What a process printed, and what it cost from start to end.
pub struct Finished<T> {
    pub report: T,
    pub wall_seconds: f64,
    pub peak_bytes: u64,
}

fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--package", "bellbound"]).current_dir(in_workspace(""));
    if !cargo.status().is_ok_and(|status| status.success()) {
        return Err(Error::input("cannot build bellbound"));
    }
    // This program is in the target folder too, under the name of its own profile.
    let own = std::env::current_exe().map_err(Error::input)?;
    Ok(own.parent().unwrap_or(&own).with_file_name("release").join("bellbound"))
}

/// A program's path, which must hold in another folder. A bare name is looked up in `PATH`.
fn program(path: &Path) -> Result<PathBuf> {
    match path.components().count() {
        1 => Ok(path.to_owned()),
        _ => std::path::absolute(path).map_err(Error::input),
    }
}

impl Tools {
    pub fn find(options: &Options) -> Result<Self> {
        let (folder, temporary) = match &options.keep {
            Some(folder) => (folder.clone(), None),
            None => {
                TempDir::new().map(|new| (new.path().into(), Some(new))).map_err(Error::input)?
            }
        };
        fs::create_dir_all(&folder).map_err(|cause| cannot_write(&folder, cause))?;
        let bellbound = options.bellbound.as_deref().map_or_else(build, program)?;
        Ok(Self { python: program(&options.python)?, bellbound, folder, temporary })
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.join(name);
        fs::write(&path, text).map_err(|cause| cannot_write(&path, cause))
    }

    /// What `read` makes of a file in the folder.
    pub fn read<T, E: std::fmt::Display>(
        &self,
        name: &str,
        read: impl FnOnce(BufReader<File>) -> Result<T, E>,
    ) -> Result<T> {
        let path = self.folder.join(name);
        let file = File::open(&path).map_err(|cause| Error::reading(&path, cause))?;
        read(BufReader::new(file)).map_err(|cause| Error::reading(&path, cause))
    }

    /// Runs a peer's script, with `arguments` split at spaces.
    pub fn peer<T: DeserializeOwned>(&self, script: &str, arguments: &str) -> Result<Finished<T>> {
        let script = in_workspace("benches/peers").join(script);
        self.run(Command::new(&self.python).arg(script), arguments).map_err(|error| {
            error.help("the peers need `pip install -r benches/peers/requirements.txt`")
        })
    }

    /// Runs the command, with `arguments` split at spaces.
    pub fn bellbound<T: DeserializeOwned>(&self, arguments: &str) -> Result<Finished<T>> {
        self.run(&mut Command::new(&self.bellbound), &format!("{arguments} --json"))
    }

    fn run<T: DeserializeOwned>(
        &self,
        command: &mut Command,
        arguments: &str,
    ) -> Result<Finished<T>> {
        const PRINTED: &str = "printed.json";
        command.args(arguments.split_whitespace()).current_dir(&self.folder);
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        if self.temporary.is_none() {
            output::message(format_args!("$ {shown}"));
        }
        let failure = |cause: io::Error| Error::input(format!("cannot run `{shown}`: {cause}"));
        command.stdout(File::create(self.folder.join(PRINTED)).map_err(failure)?);
        let clock = Instant::now();
        let end = command.spawn().and_then(Wait4::wait4).map_err(failure)?;
        let wall_seconds = clock.elapsed().as_secs_f64();
        if !end.status.success() {
            return Err(Error::no_answer(format!("`{shown}` failed ({})", end.status)));
        }
        let report = self.read(PRINTED, serde_json::from_reader)?;
        Ok(Finished { report, wall_seconds, peak_bytes: end.rusage.maxrss })
    }
}

fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::input(format!("cannot write {}: {cause}", path.display()))
}
