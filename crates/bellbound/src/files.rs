//! Writing a file whole or not at all, and never over an input.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Endings that promise a format.
const FORMATS: [&str; 15] = [
    "csv", "html", "jpeg", "jpg", "json", "mat", "npy", "npz", "parquet", "pdf", "png", "svg",
    "toml", "tsv", "xlsx",
];

/// Parses the name of a file to write in `format`. One that promises another format is refused:
/// the file would not open, and may be the user's data.
pub fn output_of(format: &'static str) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(move |path| {
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match path == Path::new("-") || ending != format && FORMATS.contains(&ending.as_str()) {
            true => Err(format!("give the name of a .{format} file")),
            false => Ok(path),
        }
    })
}

/// A path that has been found fit to write to.
#[derive(Debug, Clone)]
pub struct OutputFile {
    given: PathBuf,
    /// Where `given` leads, so that a link is written through and not replaced.
    target: PathBuf,
}

impl OutputFile {
    /// Checks, before any long work, that `path` can be written and is none of `inputs`.
    pub fn new<P: AsRef<Path>>(path: &Path, inputs: impl IntoIterator<Item = P>) -> Result<Self> {
        let file = Self { given: path.to_owned(), target: resolve(path) };
        let standard_input = Path::new("/dev/stdin");
        let is_target = |input: &Path| {
            resolve(if input == "-" { standard_input } else { input }) == file.target
        };
        if inputs.into_iter().any(|input| is_target(input.as_ref())) {
            return Err(file.failure("this run also uses that file").help("choose another name"));
        }
        if file.target.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(file.failure("it names a folder"));
        }
        if fs::metadata(path).is_ok_and(|old| old.permissions().readonly()) {
            return Err(file.failure("it is read-only"));
        }
        if !file.is_stream() {
            file.draft().map_err(|cause| match cause.kind() {
                io::ErrorKind::NotFound => file.failure("its folder does not exist"),
                kind => file.failure(kind),
            })?;
        }
        Ok(file)
    }

    /// [`Self::new`] for each of `paths` that is given. No two may be the same file.
    pub fn each<const N: usize>(
        paths: [&Option<PathBuf>; N],
        inputs: impl IntoIterator<Item = PathBuf>,
    ) -> Result<[Option<Self>; N]> {
        let (mut used, mut files) = (Vec::from_iter(inputs), [const { None }; N]);
        for (file, path) in files.iter_mut().zip(paths) {
            *file = path.as_ref().map(|path| Self::new(path, &used)).transpose()?;
            used.extend(path.clone());
        }
        Ok(files)
    }

    /// The path as the user gave it.
    pub fn path(&self) -> &Path {
        &self.given
    }

    /// Writes `contents` as the whole file.
    pub fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        self.write_with(|out| out.write_all(contents.as_ref()))
    }

    /// Lets `fill` write a draft, which takes the file's place only if all goes well.
    pub fn write_with<E: Display>(
        &self,
        fill: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
    ) -> Result<()> {
        let failure = |cause: io::Error| self.failure(cause);
        let fill = |file: &File| {
            let mut out = BufWriter::with_capacity(1 << 16, file);
            fill(&mut out).map_err(|cause| self.failure(cause))?;
            out.flush().map_err(failure)
        };
        if self.is_stream() {
            return fill(&File::create(&self.given).map_err(failure)?);
        }
        let draft = self.draft().map_err(failure)?;
        if let Ok(old) = fs::metadata(&self.target) {
            draft.as_file().set_permissions(old.permissions()).map_err(failure)?;
        }
        fill(draft.as_file())?;
        draft.as_file().sync_data().map_err(failure)?;
        draft.persist(&self.target).map(drop).map_err(|cause| failure(cause.error))
    }

    /// Whether this is a pipe or a device, which must be written to and not replaced.
    fn is_stream(&self) -> bool {
        fs::metadata(&self.given).is_ok_and(|existing| !existing.is_file())
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.target.parent().unwrap_or(Path::new("."));
        tempfile::Builder::new().prefix(".bellbound").make_in(folder, |path| File::create_new(path))
    }

    fn failure(&self, cause: impl Display) -> Error {
        Error::input(format!("cannot write {}: {cause}", self.given.display()))
    }
}

/// One spelling for every path to the same file, which need not exist yet.
fn resolve(path: &Path) -> PathBuf {
    let in_its_folder = || {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_its_folder).unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_is_refused_under_any_spelling() {
        let folder = tempfile::tempdir().unwrap();
        let input = folder.path().join("log.csv");
        fs::write(&input, "x").unwrap();
        fs::create_dir(folder.path().join("sub")).unwrap();
        assert!(OutputFile::new(&folder.path().join("sub/../log.csv"), [&input]).is_err());
        assert!(OutputFile::new(&folder.path().join("absent/v.npz"), [&input]).is_err());
        assert!(OutputFile::new(&folder.path().join("v.npz"), [&input]).is_ok());
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("v.npz");
        let file = OutputFile::new(&path, [""; 0]).unwrap();
        file.write("old").unwrap();
        let failed = file
            .write_with(|out| out.write_all(b"new").and(Err::<(), _>(io::Error::other("full"))));
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
