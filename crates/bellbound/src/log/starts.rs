//! The states that a policy is evaluated from.

use std::path::Path;

use ndarray::Array2;

use super::episodes::Role;
use super::formats::{self, Column, Kind};
use super::names::Names;
use super::{Log, layout};
use crate::output::counted;
use crate::problem::{LogSettings, Problem, Starts};
use crate::{Error, Result};

/// The starts, one a row: those in the file at `path`, or else the problem's.
pub fn starts(problem: &Problem, log: &Log, path: Option<&Path>) -> Result<Array2<f64>> {
    let values = match (path, &problem.starts) {
        (Some(path), _) if path == "-" && log.account.file == formats::file_name(path) => {
            return Err(Error::input("the log and the starts cannot both be standard input"));
        }
        (Some(path), _) => read(problem, path)?,
        (None, Some(Starts::Given(starts))) => return Ok(starts.clone()),
        (None, Some(Starts::Episodes)) => {
            let firsts =
                log.roles.iter().enumerate().filter(|(_, r)| r.is(Role::FIRST) && r.is(Role::STEP));
            firsts.flat_map(|(row, _)| log.rows.states.row(row)).copied().collect()
        }
        (None, None) => {
            return Err(problem.error("starts", "the problem has no `starts`").help(
                "put them at the top of the file, as in `starts = [[0.5, 0]]` or `starts = \"episodes\"`, or give --starts FILE",
            ));
        }
    };
    let width = problem.states.len();
    match Array2::from_shape_vec((values.len() / width, width), values) {
        Ok(starts) if !starts.is_empty() => Ok(starts),
        _ => Err(Error::input(format!(
            "{} has no starts",
            formats::file_name(path.unwrap_or(&problem.path))
        ))),
    }
}

fn read(problem: &Problem, path: &Path) -> Result<Vec<f64>> {
    let settings = LogSettings { decimal: problem.log.decimal, ..LogSettings::default() };
    let own_names: Vec<&String> = problem.states.iter().map(|state| &state.name).collect();
    let expected =
        layout::expected_names(problem).into_iter().chain(own_names.iter().map(|&n| n.clone()));
    let mut source = formats::open(path, &settings, &expected.collect::<Vec<_>>())?;
    let (file, fields) = (formats::file_name(path), source.fields().to_vec());
    let names = Names::new(&file, &fields);
    let by_own_name =
        own_names.iter().map(|name| names.column(name)).collect::<Result<Option<Vec<_>>>>()?;
    let columns = match by_own_name {
        Some(columns) => columns,
        None if source.has_names() => layout::states(problem, &names)?,
        None if fields.len() == own_names.len() => {
            (0..fields.len()).map(|field| Column { field, element: 0 }).collect()
        }
        None => {
            let (found, needed) =
                (counted(fields.len(), "column"), counted(own_names.len(), "state"));
            return Err(Error::input(format!("{file} has {found} and no header, for {needed}")));
        }
    };
    let mut read =
        source.read(&[columns.iter().map(|&column| (column, Kind::Number)).collect()])?;
    let values = read.tables.swap_remove(0);
    match values.iter().position(|value| !value.is_finite()) {
        None => Ok(values),
        Some(at) => {
            let (place, name) =
                (read.origin.place(at / columns.len()), own_names[at % columns.len()]);
            Err(Error::input(format!("{place}: `{name}` is missing or infinite")))
        }
    }
}
