//! What the binary formats share: each field is loaded whole, and the tables are cut from those.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::{Field, Kind, Origin, Request, Source, Tables, check_size, reserve, unreadable};
use crate::Result;
use crate::output::counted;

/// A file that each thread can open for itself.
pub enum Storage {
    File(PathBuf),
    Copy(NamedTempFile),
}

impl Storage {
    pub fn open(&self) -> io::Result<File> {
        match self {
            Self::File(path) => File::open(path),
            Self::Copy(copy) => copy.reopen(),
        }
    }
}

/// Why a field cannot be read, in words that follow its name.
pub type Flaw = String;

pub trait Arrays: Sync {
    fn rows(&self, field: usize) -> Result<usize, Flaw>;

    /// Appends a field's values, row by row. `kinds` says what each element holds.
    fn load(&self, field: usize, kinds: &[Kind<'_>], values: &mut Vec<f64>) -> Result<(), Flaw>;
}

pub struct Binary<A> {
    pub file: String,
    pub format: &'static str,
    pub fields: Vec<Field>,
    pub arrays: A,
}

impl<A: Arrays> Source for Binary<A> {
    fn format(&self) -> String {
        self.format.to_owned()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn read(&mut self, requests: &[Request<'_>]) -> Result<Tables> {
        let Self { file, fields, arrays, .. } = &*self;
        let flawed = |field: usize, flaw: Flaw| {
            unreadable(file, format!("`{}` {flaw}", fields[field].name))
                .help("export the log again, as arrays of numbers with one row for each step")
        };
        let mut users = BTreeMap::<usize, Vec<_>>::new();
        for (column, kind) in requests.iter().flatten() {
            users.entry(column.field).or_default().push((column.element, *kind));
        }
        let first = requests[0][0].0.field;
        let rows = arrays.rows(first).map_err(|flaw| flawed(first, flaw))?;
        for &field in users.keys() {
            let own = arrays.rows(field).map_err(|flaw| flawed(field, flaw))?;
            if fields[field].width == Field::UNKNOWN_WIDTH {
                return Err(flawed(field, "is damaged, or holds only empty lists".into()));
            }
            if own != rows {
                let (own, first) = (counted(own, "row"), &fields[first].name);
                return Err(flawed(field, format!("has {own}, and `{first}` has {rows}")));
            }
        }
        let widths = users.keys().fold(0_usize, |sum, &f| sum.saturating_add(fields[f].width));
        check_size(file, rows.max(1).saturating_mul(widths))?;

        let load = |(&field, users): (&usize, &Vec<(usize, Kind<'_>)>)| {
            let (mut kinds, mut values) = (vec![Kind::Number; fields[field].width], Vec::new());
            users.iter().for_each(|&(element, kind)| kinds[element] = kind);
            reserve(file, &mut values, rows * kinds.len())?;
            arrays.load(field, &kinds, &mut values).map_err(|flaw| flawed(field, flaw))?;
            if values.len() != rows * kinds.len() {
                return Err(flawed(field, "is damaged: its size is not as stated".into()));
            }
            Ok((field, values))
        };
        let loaded: Vec<Result<_>> = users.par_iter().map(load).collect();
        let mut loaded = loaded.into_iter().collect::<Result<BTreeMap<_, _>>>()?;

        let mut tables = Vec::new();
        for request in requests {
            let whole_field = request.first().map(|(column, _)| column.field).filter(|&field| {
                let mut columns = request.iter().enumerate();
                [fields[field].width, users[&field].len()] == [request.len(); 2]
                    && columns.all(|(k, (column, _))| (column.field, column.element) == (field, k))
            });
            if let Some(values) = whole_field.and_then(|field| loaded.remove(&field)) {
                tables.push(values);
                continue;
            }
            let mut table = Vec::new();
            reserve(file, &mut table, rows * request.len())?;
            let columns: Vec<_> = (request.iter())
                .map(|(c, _)| (&loaded[&c.field], fields[c.field].width, c.element))
                .collect();
            for row in 0..if columns.is_empty() { 0 } else { rows } {
                table.extend(columns.iter().map(|(values, width, k)| values[row * width + k]));
            }
            tables.push(table);
        }
        Ok(Tables { rows, tables, origin: Origin { file: file.clone(), lines: Vec::new() } })
    }
}
