//! What came of a rollout.

use control_core::Exit;
use ndarray::{Array1, Array2, ArrayView2, s};
use serde::{Deserialize, Serialize};

/// A trace that would have more rows keeps every second step, or every fourth, and so on.
const MOST_ROWS: usize = 1 << 20;

/// Why a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// One of the system's exits held.
    Exit(Exit),
    /// Its duration was over.
    OutOfTime,
    /// It left the grid, where the policy is unknown, and no exit held.
    OffGrid,
    /// It came to where a learned solution had no data.
    NoData,
    /// The observer asked it to.
    Interrupted,
}

/// One run of a [`Rollout`](crate::Rollout).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The solution's value at the start.
    pub predicted: f64,
    /// The discounted rewards until the end, an exit's included.
    pub achieved: f64,
    /// What the solution predicts that the time after the end would add, if it knows.
    pub remaining: Option<f64>,
    /// Why it ended.
    pub end: End,
    /// Where it ended.
    pub state: Vec<f64>,
    /// When it ended.
    pub time: f64,
    /// The time for which each action was held.
    pub step: f64,
    /// Whether it met any noise, so that another seed would give another result.
    pub noisy: bool,
    /// The time spent against a wall. If the real system has none there, widen the grid.
    pub time_at_walls: f64,
    /// When its nearest node first lay in an exit. If it reached no exit all the same, that exit
    /// may be too thin for anything but a node to hit.
    pub near_exit: Option<f64>,
}

/// Many runs from one start.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Runs {
    /// The mean of [`Run::achieved`].
    pub mean: f64,
    /// The standard error of that mean.
    pub standard_error: f64,
    /// Each run. One that left the grid or was interrupted counts with what it had earned so far.
    pub each: Vec<Run>,
}

impl Runs {
    pub(super) fn new(each: Vec<Run>) -> Self {
        let count = each.len() as f64;
        let mean = each.iter().map(|run| run.achieved).sum::<f64>() / count;
        let squares: f64 = each.iter().map(|run| (run.achieved - mean).powi(2)).sum();
        Self { mean, standard_error: (squares / (count - 1.0) / count).sqrt(), each }
    }
}

/// The path of a run: a row for each step, and one for the end.
///
/// Past about a million rows, only evenly spaced steps are kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trace {
    /// The time of each row.
    pub times: Array1<f64>,
    /// The state at each row.
    pub states: Array2<f64>,
    /// The action taken at each row but the last.
    pub actions: Array2<f64>,
    /// The discounted rewards up to each row. The last is [`Run::achieved`].
    pub returns: Array1<f64>,
}

/// Rows of a time, a return, a state and an action.
pub(super) struct Recorder {
    states: usize,
    width: usize,
    every: u64,
    rows: Vec<f64>,
}

impl Recorder {
    pub fn new(states: usize, actions: usize) -> Self {
        Self { states, width: 2 + states + actions, every: 1, rows: Vec::new() }
    }

    pub fn step(&mut self, number: u64, time: f64, state: &[f64], action: &[f64], earned: f64) {
        if !number.is_multiple_of(self.every) {
            return;
        }
        if self.rows.len() == MOST_ROWS * self.width {
            let kept = self.rows.chunks(self.width).step_by(2);
            (self.rows, self.every) = (kept.flatten().copied().collect(), 2 * self.every);
        }
        self.rows.extend([time, earned].iter().chain(state).chain(action));
    }

    pub fn end(&mut self, time: f64, state: &[f64], earned: f64) {
        self.rows.extend([time, earned].iter().chain(state));
        self.rows.resize(self.rows.len().next_multiple_of(self.width), 0.0);
    }

    pub fn finish(self) -> Trace {
        let rows = ArrayView2::from_shape((self.rows.len() / self.width, self.width), &self.rows)
            .expect("every row is whole");
        Trace {
            times: rows.column(0).to_owned(),
            returns: rows.column(1).to_owned(),
            states: rows.slice(s![.., 2..2 + self.states]).to_owned(),
            actions: rows.slice(s![..-1, 2 + self.states..]).to_owned(),
        }
    }
}
