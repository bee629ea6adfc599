//! `starts`, `[log]`, `[kernel]`, `[lipschitz]` and `[noise]`.

use std::path::PathBuf;

use control_core::{Lipschitz, Noise, Slopes};
use ndarray::Array2;

use super::Action;
use super::document::Value;
use super::read::Reader;
use crate::Result;
use crate::error::Place;
use crate::output::counted;

/// The states that a policy is evaluated from.
#[derive(Debug, Clone, PartialEq)]
pub enum Starts {
    /// These, one a row.
    Given(Array2<f64>),
    /// The first state of each episode in the log.
    Episodes,
}

/// What a reward from the log is earned over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RewardPer {
    /// The whole step from its row.
    Step,
    /// Each unit of time.
    Time,
}

/// A log's column, as the problem file names it.
#[derive(Debug, Clone)]
pub struct ColumnName {
    /// The name.
    pub name: String,
    /// Where it is written.
    pub place: Place,
}

impl ColumnName {
    pub(super) fn read(value: Value<'_>) -> Result<Self> {
        let hint = "for a log without a header, name its columns with `header` under [log]";
        let name = value.text().map_err(|error| error.help(hint))?;
        Ok(Self { name: name.to_owned(), place: value.place() })
    }
}

/// Which column holds the time, or marks the episodes or their ends.
#[derive(Debug, Clone, Default)]
pub enum Mark {
    /// One with a usual name, if there is one.
    #[default]
    Usual,
    /// None does.
    Absent,
    /// This one.
    Named(ColumnName),
}

/// What to make of a sudden jump in the state from one row to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Jumps {
    /// It starts a new episode.
    Reset,
    /// The system really moved so.
    Keep,
}

/// `[log]`.
#[derive(Debug, Clone, Default)]
pub struct LogSettings {
    /// The file, or `-` for standard input.
    pub path: Option<PathBuf>,
    /// The time of each row.
    pub time: Mark,
    /// The episode of each row.
    pub episode: Mark,
    /// The flag on a row that ends the return.
    pub terminal: Mark,
    /// The flag on a row after which the recording stopped.
    pub truncated: Mark,
    /// The time between rows.
    pub dt: Option<f64>,
    /// Names for the columns of a text file that has none.
    pub header: Option<Vec<String>>,
    /// The decimal mark, for a file that leaves it in doubt.
    pub decimal: Option<u8>,
    /// What a jump is. Unless the file says, one is an error.
    pub jumps: Option<Jumps>,
}

/// `[kernel]`.
#[derive(Debug, Clone, Default)]
pub struct KernelSettings {
    /// The name of the kernel, in lower case.
    pub shape: Option<String>,
    /// The bandwidth, which is above 0.
    pub bandwidth: Option<f64>,
}

pub(super) fn reward_per(value: Value<'_>) -> Result<RewardPer> {
    value.choice(&[("step", RewardPer::Step), ("time", RewardPer::Time)])
}

impl Reader<'_> {
    pub(super) fn starts(&mut self, value: Value<'_>) -> Result<Starts> {
        if value.as_text().is_some() {
            return value.choice(&[("episodes", ())]).map(|()| Starts::Episodes);
        }
        let dimension = self.state_names.len();
        let mut starts = value.items();
        if starts.is_empty() || dimension > 1 && !starts[0].is_list() {
            starts = vec![value];
        }
        let mut numbers = Vec::new();
        for start in &starts {
            let items = start.items();
            if items.len() != dimension {
                let (found, needed) = (counted(items.len(), "number"), counted(dimension, "state"));
                return Err(start.error(format!("this start has {found}, for {needed}")));
            }
            for item in items {
                numbers.push(self.number(item)?);
            }
        }
        let shape = (starts.len(), dimension);
        Ok(Starts::Given(Array2::from_shape_fn(shape, |(i, j)| numbers[i * dimension + j])))
    }

    pub(super) fn log(&mut self, table: Value<'_>) -> Result<LogSettings> {
        table.with_keys(&[
            "path",
            "time",
            "episode",
            "terminal",
            "truncated",
            "dt",
            "header",
            "decimal",
            "jumps",
        ])?;
        let mark = |key| match table.get(key) {
            None => Ok(Mark::Usual),
            Some(value) if matches!(value.flag(), Ok(false)) => Ok(Mark::Absent),
            Some(value) => ColumnName::read(value).map(Mark::Named),
        };
        if let (Mark::Named(_), Some(dt)) = (mark("time")?, table.get("dt")) {
            return Err(dt.error("give a `time` column or `dt`, not both"));
        }
        let names =
            |list: Value<'_>| list.items().iter().map(|v| v.text().map(String::from)).collect();
        let jumps = [("reset", Jumps::Reset), ("keep", Jumps::Keep)];
        Ok(LogSettings {
            path: table.read("path", |value| self.file(value))?,
            time: mark("time")?,
            episode: mark("episode")?,
            terminal: mark("terminal")?,
            truncated: mark("truncated")?,
            dt: table.read("dt", |value| self.positive(value))?,
            header: table.read("header", names)?,
            decimal: table.read("decimal", |value| value.choice(&[(".", b'.'), (",", b',')]))?,
            jumps: table.read("jumps", |value| value.choice(&jumps))?,
        })
    }

    pub(super) fn kernel(&mut self, table: Value<'_>) -> Result<KernelSettings> {
        table.with_keys(&["shape", "bandwidth"])?;
        Ok(KernelSettings {
            shape: table.read("shape", Value::text)?.map(|shape| shape.trim().to_lowercase()),
            bandwidth: table.read("bandwidth", |value| self.positive(value))?,
        })
    }

    pub(super) fn lipschitz(&mut self, table: Value<'_>, actions: &[Action]) -> Result<Lipschitz> {
        table.with_keys(&["dynamics", "step", "reward", "policy"])?;
        let mut slopes = |value: Value<'_>| {
            if !value.is_table() {
                return self.non_negative(value).map(Slopes::from);
            }
            let state =
                self.non_negative(value.with_keys(&["state", "action"])?.require("state")?)?;
            // Between finite actions the constant is never used.
            if value.get("action").is_none() && actions.iter().all(Action::is_finite) {
                return Ok(Slopes::new(state, 0.0));
            }
            Ok(Slopes::new(state, self.non_negative(value.require("action")?)?))
        };
        let (dynamics, step) =
            (table.read("dynamics", &mut slopes)?, table.read("step", &mut slopes)?);
        if dynamics.is_none() && step.is_none() {
            return Err(table.error("[lipschitz] needs `dynamics` or `step`"));
        }
        let reward = slopes(table.require("reward")?)?;
        let policy = table.read("policy", |value| self.non_negative(value))?;
        Ok(Lipschitz { dynamics, step, reward, policy })
    }

    pub(super) fn noise(&mut self, table: Value<'_>) -> Result<Noise> {
        table.with_keys(&["state", "action", "reward"])?;
        let mut size =
            |key| table.read(key, |v| self.non_negative(v)).map(Option::unwrap_or_default);
        Ok(Noise { state: size("state")?, action: size("action")?, reward: size("reward")? })
    }
}
