//! The problem file, checked once into a [`Problem`] that serves every command.

mod document;
mod policy;
mod read;
mod settings;
mod system;
mod variables;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use control_core::{Axis, Lipschitz, Metric, Noise};
use hjb_fd::{Actions, MAX_ACTIONS};
use ndarray::Array2;

pub use policy::{FormulaPolicy, NamedPolicy, PolicyKind};
pub use settings::{ColumnName, Jumps, KernelSettings, LogSettings, Mark, RewardPer, Starts};
pub use system::{FormulaSystem, RewardFormula};
pub use variables::{Action, State};

use crate::error::Place;
use crate::formula::{NodeId, Scope};
use crate::output::{count, number};
use crate::{Error, Result};

/// The largest problem file, in bytes.
const MAX_BYTES: u64 = 4 << 20;

const TOP_KEYS: [&str; 7] =
    ["format", "reward", "reward_per", "discount", "discount_rate", "horizon", "starts"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Discount {
    Unstated,
    PerStep(f64),
    Rate(f64),
}

#[derive(Debug, Clone, Copy)]
struct ExitRule {
    when: NodeId,
    reward: NodeId,
}

/// Everything that a problem file says.
///
/// What only some commands need comes from methods, which complain at the right line if the file
/// lacks it.
#[derive(Debug, Clone)]
pub struct Problem {
    /// The file.
    pub path: PathBuf,
    /// The state variables, of which there is at least one.
    pub states: Vec<State>,
    /// The action variables, of which there is at least one.
    pub actions: Vec<Action>,
    /// The policies to evaluate.
    pub policies: Vec<NamedPolicy>,
    /// Where to evaluate them from.
    pub starts: Option<Starts>,
    /// How to read the log.
    pub log: LogSettings,
    /// What a reward from the log is earned over.
    pub reward_per: Option<RewardPer>,
    /// The estimator's settings.
    pub kernel: KernelSettings,
    /// The constants that a guarantee rests on.
    pub lipschitz: Option<Lipschitz>,
    /// The most that logged values can be off.
    pub noise: Noise,
    horizon: Option<usize>,
    discount: Discount,
    reward: Option<RewardFormula>,
    exits: Vec<ExitRule>,
    /// The number of the first exit that holds, or −1, and its reward.
    first_exit: [NodeId; 2],
    zero: NodeId,
    scope: Scope,
    file: Place,
}

impl Problem {
    /// Reads a file, with the constants in `set` given other values.
    pub fn load(path: &Path, set: &[(String, String)]) -> Result<Self> {
        let is_log = |ending| ["csv", "tsv", "npz", "parquet"].iter().any(|log| ending == *log);
        if path.extension().is_some_and(is_log) {
            let error = Error::input(format!("{} is not a problem file", path.display()));
            return Err(error.help("name the TOML file first, and give a log with --log"));
        }
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(crate::text::decoded)
            .and_then(|text| text.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::reading(path, cause))?;
        if bytes.len() as u64 > MAX_BYTES {
            let why = format!("a problem file may have at most {} MiB", MAX_BYTES >> 20);
            return Err(
                Error::reading(path, why).help("give a log with --log, and starts with --starts")
            );
        }
        if bytes.contains(&0) {
            return Err(Error::reading(path, "it is not text").help("save it as TOML, in UTF-8"));
        }
        Self::parse(path, &String::from_utf8_lossy(&bytes), set)
    }

    /// The same for the `text` of a file at `path`.
    pub fn parse(path: &Path, text: &str, set: &[(String, String)]) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        read::problem(path, &Place::whole(&path.display().to_string(), &text), set)
    }

    /// Where a key such as `kernel.bandwidth` or `state.0.range` is written. For a key that is
    /// absent, it is the nearest table above it, or the top of the file.
    pub fn place(&self, key: &str) -> Place {
        let Ok(document) = document::Document::parse(&self.file) else { return self.file.clone() };
        let mut value = document.root();
        for part in key.split('.') {
            let inner = match part.parse::<usize>() {
                Ok(index) => value.items().get(index).copied(),
                Err(_) => value.get(part),
            };
            let Some(inner) = inner else { break };
            value = inner;
        }
        value.place()
    }

    /// A complaint of bad input, at the [`place`](Self::place) of `key`.
    pub fn error(&self, key: &str, message: impl ToString) -> Error {
        Error::input(message).at(&self.place(key))
    }

    /// This file and those that it names, none of which may be written over.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let solutions = self.policies.iter().filter_map(|policy| match &policy.kind {
            PolicyKind::Solution(path) => Some(path),
            _ => None,
        });
        [&self.path].into_iter().chain(&self.log.path).chain(solutions).cloned().collect()
    }

    /// The number of stages to evaluate.
    pub fn horizon(&self) -> Result<usize> {
        self.horizon.ok_or_else(|| {
            self.error("horizon", "the problem has no `horizon`")
                .help("put the number of stages at the top of the file, as in `horizon = 50`")
        })
    }

    /// The discount factor for one logged step. `time_step` is the log's, if one has been read.
    pub fn discount(&self, time_step: Option<f64>) -> Result<f64> {
        match self.discount {
            Discount::Unstated | Discount::Rate(0.0) => Ok(1.0),
            Discount::PerStep(factor) => Ok(factor),
            Discount::Rate(rate) => {
                Ok((-rate * self.time_step(time_step, "discount_rate", "discount")?).exp())
            }
        }
    }

    /// The discount rate, which is above 0. `time_step` is the log's, if one has been read.
    pub fn discount_rate(&self, time_step: Option<f64>) -> Result<f64> {
        let undiscounted = |key| {
            self.error(key, "an endless run needs a discount")
                .help("give a `discount_rate` above 0: rewards then fade over a time of 1/rate")
        };
        match self.discount {
            Discount::Unstated | Discount::Rate(0.0) => Err(undiscounted("discount_rate")),
            Discount::PerStep(1.0) => Err(undiscounted("discount")),
            Discount::Rate(rate) => Ok(rate),
            Discount::PerStep(factor) => {
                Ok(-factor.ln() / self.time_step(time_step, "discount", "discount_rate")?)
            }
        }
    }

    /// Whether the file gives a discount, in either form.
    pub fn has_discount(&self) -> bool {
        self.discount != Discount::Unstated
    }

    /// Whether [`Self::discount_rate`] needs a time step that only the log can give.
    pub fn discount_rate_needs_log(&self) -> bool {
        matches!(self.discount, Discount::PerStep(..1.0)) && self.log.dt.is_none()
    }

    fn time_step(&self, logged: Option<f64>, given: &str, needed: &str) -> Result<f64> {
        logged.or(self.log.dt).ok_or_else(|| {
            self.error(given, format!("there is no time step to turn `{given}` into `{needed}`"))
                .help(format!("give `dt` or a `time` column under [log], or write `{needed}`"))
        })
    }

    /// The axis of every state.
    pub fn axes(&self) -> Result<Vec<Axis>> {
        let axis = |(index, state): (usize, &State)| {
            state.axis.ok_or_else(|| self.lacks(index, "range", "`range = [-1, 1]`"))
        };
        self.states.iter().enumerate().map(axis).collect()
    }

    /// The nodes on every axis. `given` overrides the file, with one count for all or one for each.
    pub fn nodes(&self, given: &[usize]) -> Result<Vec<usize>> {
        let states = self.states.len();
        match given {
            [] => (self.states.iter().enumerate())
                .map(|(index, state)| {
                    state
                        .nodes
                        .ok_or_else(|| self.lacks(index, "nodes", "`nodes = 65`, or --nodes"))
                })
                .collect(),
            [all] => Ok(vec![*all; states]),
            _ if given.len() == states => Ok(given.to_vec()),
            _ => Err(Error::input(format!("--nodes has {} counts", given.len()))
                .help(format!("give one for all states, or {states}: one for each"))),
        }
    }

    fn lacks(&self, state: usize, key: &str, example: &str) -> Error {
        let message = format!("the state `{}` has no `{key}`", self.states[state].name);
        self.error(&format!("state.{state}"), message).help(format!("add one, such as {example}"))
    }

    /// Every combination of the actions' values, one a row, with the last action running fastest.
    pub fn action_table(&self) -> Result<Array2<f64>> {
        let mut combinations = 1_usize;
        for (index, action) in self.actions.iter().enumerate() {
            let refuse = |message: String| self.error(&format!("action.{index}"), message);
            if action.values.is_empty() {
                let error = refuse(format!("the action `{}` has no values to try", action.name));
                return Err(error.help("give it `values`, or a `range` and `levels`"));
            }
            combinations = combinations.saturating_mul(action.values.len());
            if combinations > MAX_ACTIONS {
                let message = format!("the actions have over {} combinations", count(MAX_ACTIONS));
                return Err(refuse(message).help("give them fewer `levels`"));
            }
        }
        let values: Vec<&[f64]> = self.actions.iter().map(|action| &action.values[..]).collect();
        Ok(Actions::product(&values)?.into())
    }

    /// The distance between states.
    pub fn state_metric(&self) -> Result<Metric> {
        metric(self.states.iter().map(|state| (state.scale, state.period(), false)))
    }

    /// The distance between actions.
    pub fn action_metric(&self) -> Result<Metric> {
        metric(
            self.actions.iter().map(|action| (action.scale, action.period(), action.is_finite())),
        )
    }

    /// A state in writing, as in `th = 0.5, w = -1`.
    pub fn describe_state(&self, state: &[f64]) -> String {
        describe(self.states.iter().map(|state| &state.name), state.iter().copied().map(number))
    }

    /// An action in writing, with labels for the variables that have them.
    pub fn describe_action(&self, action: &[f64]) -> String {
        let values = self.actions.iter().zip(action).map(|(variable, &u)| variable.describe(u));
        describe(self.actions.iter().map(|action| &action.name), values)
    }
}

fn describe<'a>(
    names: impl Iterator<Item = &'a String>,
    values: impl Iterator<Item = String>,
) -> String {
    let pairs = names.zip(values).map(|(name, value)| format!("{name} = {value}"));
    pairs.collect::<Vec<_>>().join(", ")
}

fn metric(axes: impl ExactSizeIterator<Item = (f64, Option<f64>, bool)>) -> Result<Metric> {
    let mut metric = Metric::euclidean(axes.len());
    for (axis, (scale, period, finite)) in axes.enumerate() {
        metric = metric.with_scale(axis, scale)?;
        if let Some(period) = period {
            metric = metric.with_period(axis, period)?;
        }
        if finite {
            metric = metric.with_finite(axis)?;
        }
    }
    Ok(metric)
}
