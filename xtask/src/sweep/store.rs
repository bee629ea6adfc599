//! The folder of results.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use bellbound::files::OutputFile;
use bellbound::{Error, Result};

use super::Options;
use super::measurement::Measurement;
use super::series::Case;

/// A folder with a file for each measured case, and the report.
pub struct Store {
    pub folder: PathBuf,
    inputs: Vec<PathBuf>,
    /// Of all that a result depends on beside its case, so that a stale one is never found.
    fingerprint: DefaultHasher,
}

impl Store {
    /// The folder that `options` name, for a sweep that reads `inputs`.
    pub fn open(options: &Options, inputs: Vec<PathBuf>) -> Result<Self> {
        let folder = options.out.clone();
        for part in ["cases", "plots"] {
            fs::create_dir_all(folder.join(part)).map_err(|cause| {
                Error::input(format!("cannot make the folder {}: {cause}", folder.display()))
            })?;
        }
        let mut fingerprint = DefaultHasher::new();
        let program = std::env::current_exe().and_then(fs::read);
        let program = program.map_err(|cause| Error::reading("this program".as_ref(), cause))?;
        (program, &options.set).hash(&mut fingerprint);
        for input in &inputs {
            let stamp = fs::metadata(input).ok().map(|file| (file.len(), file.modified().ok()));
            (input.canonicalize().ok(), stamp).hash(&mut fingerprint);
        }
        Ok(Self { folder, inputs, fingerprint })
    }

    fn name(&self, case: &Case<'_>) -> String {
        let mut hasher = self.fingerprint.clone();
        let series = case.series;
        format!("{series} {:?} {} {}", series.reference, case.point, case.seed).hash(&mut hasher);
        format!("cases/{:016x}.json", hasher.finish())
    }

    /// What is kept of `case`. A damaged file counts as none.
    pub fn get(&self, case: &Case<'_>) -> Option<Measurement> {
        serde_json::from_slice(&fs::read(self.folder.join(self.name(case))).ok()?).ok()
    }

    pub fn put(&self, case: &Case<'_>, measurement: &Measurement) -> Result<()> {
        self.write(&self.name(case), serde_json::to_vec(measurement).map_err(Error::no_answer)?)
    }

    /// Writes a file in the folder, whole or not at all.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        OutputFile::new(&self.folder.join(name), &self.inputs)?.write(contents)
    }
}
