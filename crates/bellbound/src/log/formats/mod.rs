//! File formats, behind one interface: a list of fields, and tables of the columns asked for.

mod arrays;
mod cell;
mod delimited;
mod dialect;
mod numpy;
mod parquet;
mod records;
mod timestamp;

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::path::Path;

use crate::output::count;
use crate::problem::{Action, LogSettings};
use crate::{Error, Result};

/// The most numbers that are read from one file, which take 8 GB.
const MAX_VALUES: usize = 1_000_000_000;

/// A column of a text file, or an array or a list column of a binary one.
#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    /// The values in each row.
    pub width: usize,
    /// Whether it is an array or a list, whose elements go by position.
    pub is_array: bool,
}

impl Field {
    /// The width of a field that cannot be read, which is an error only if the field is needed.
    pub const UNKNOWN_WIDTH: usize = 0;
}

/// One value in each row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Column {
    pub field: usize,
    pub element: usize,
}

impl Column {
    pub fn name(self, fields: &[Field]) -> String {
        match &fields[self.field] {
            Field { name, width: 0 | 1, .. } => name.clone(),
            Field { name, .. } => format!("{name}[{}]", self.element),
        }
    }
}

/// What a column holds. Each is read as a number, and a missing value as NaN.
#[derive(Debug, Clone, Copy)]
pub enum Kind<'a> {
    Number,
    /// A number, or a timestamp, which becomes seconds from the first. Unless `required`,
    /// anything else is missing.
    Time {
        required: bool,
    },
    /// A name or a number, which becomes a number that is equal only to those of its equals.
    Identity,
    /// One of this action's labels, or its position among them.
    Label(&'a Action),
}

/// The columns of one table.
pub type Request<'a> = Vec<(Column, Kind<'a>)>;

/// What was read: a row-major table for each request.
#[derive(Debug)]
pub struct Tables {
    pub rows: usize,
    pub tables: Vec<Vec<f64>>,
    pub origin: Origin,
}

/// Where in its file each row is.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub file: String,
    /// For a text file, a row and its line wherever a row is not on the line after the last.
    lines: Vec<(usize, usize)>,
}

impl Origin {
    /// A row as the user would find it: by its line from 1, or by its index from 0.
    pub fn place(&self, row: usize) -> String {
        match self.lines[..self.lines.partition_point(|(first, _)| *first <= row)].last() {
            Some((first, line)) => format!("{} line {}", self.file, line + row - first),
            None => format!("{} row {row}", self.file),
        }
    }
}

/// An open file.
pub trait Source {
    /// The format, in words.
    fn format(&self) -> String;

    fn fields(&self) -> &[Field];

    /// Whether the file names its fields.
    fn has_names(&self) -> bool {
        true
    }

    fn read(&mut self, requests: &[Request<'_>]) -> Result<Tables>;
}

/// What to call the file at `path` in messages.
pub fn file_name(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// Opens a file of any format, or standard input for `-`. A text file's header is the line with
/// the most of the `expected` names.
pub fn open(path: &Path, settings: &LogSettings, expected: &[String]) -> Result<Box<dyn Source>> {
    let name = file_name(path);
    let failure = |cause: io::Error| unreadable(&name, cause);
    let mut stream: Box<dyn Read + Send> = match path == "-" {
        true if io::stdin().is_terminal() => return Err(unreadable(&name, "nothing is piped in")),
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(failure)?),
    };
    let mut magic = Vec::new();
    stream.by_ref().take(6).read_to_end(&mut magic).map_err(failure)?;
    let mut stream = Cursor::new(magic.clone()).chain(stream);
    let foreign =
        |what: &str, cure: &str| Err(unreadable(&name, format!("it is {what}")).help(cure));
    let open_binary = match magic[..] {
        [b'P', b'K', 3 | 5, 4 | 6, ..] => numpy::open_archive,
        [0x93, b'N', b'U', b'M', b'P', b'Y'] => numpy::open_array,
        [b'P', b'A', b'R', b'1', ..0x20, ..] => parquet::open,
        [0x1f, 0x8b, ..] => {
            return foreign("gzipped", "unpack it, or pipe `zcat FILE` into `--log -`");
        }
        [0x89, b'H', b'D', b'F', ..] => return foreign("HDF5", "save its arrays with numpy.savez"),
        _ => return delimited::open(name, stream, settings, expected),
    };
    if path != "-" && path.is_file() {
        return open_binary(name, arrays::Storage::File(path.to_owned()));
    }
    // Binary formats are read from their end, which a pipe does not allow.
    let mut copy = tempfile::NamedTempFile::new().map_err(failure)?;
    io::copy(&mut stream, &mut copy).map_err(failure)?;
    open_binary(name, arrays::Storage::Copy(copy))
}

fn unreadable(file: &str, cause: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot read {file}: {cause}"))
}

fn check_size(file: &str, values: usize) -> Result<()> {
    if values <= MAX_VALUES {
        return Ok(());
    }
    let why = format!("it unpacks to over {} numbers, which is the limit", count(MAX_VALUES));
    Err(unreadable(file, why).help("use a part of the log"))
}

/// Makes room for `more` values, or says that memory is short.
fn reserve(file: &str, values: &mut Vec<f64>, more: usize) -> Result<()> {
    values.try_reserve(more).map_err(|_| {
        unreadable(file, "there is not enough memory for it").help("use a part of the log")
    })
}
