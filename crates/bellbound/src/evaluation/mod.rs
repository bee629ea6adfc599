//! What `evaluate` and `check` share: a problem and its log as a question for `kbe-core`.

mod explain;
mod policies;
pub mod report;

use control_core::{ContinuousSystem, Interval, Lipschitz, Noise};
use kbe_core::{Assumptions, Evaluator, Kernel};
use ndarray::{Array2, ArrayView2, Axis};

pub use explain::enough;
pub use policies::Candidate;

use crate::log::{Log, Stages};
use crate::problem::Problem;
use crate::{Error, Result};

/// A problem with the transitions of its log.
#[derive(Debug)]
pub struct Study<'a> {
    /// The problem.
    pub problem: &'a Problem,
    /// Its log.
    pub log: &'a Log,
    /// The log's transitions.
    pub stages: Stages<'a>,
    /// Whether their rewards are the problem's, and not zeros for want of any.
    pub has_reward: bool,
}

/// Starts, wrapped round periodic axes, and sorted by whether a run from them has already ended.
#[derive(Debug)]
pub struct Starts {
    /// All of them, as given.
    pub all: Array2<f64>,
    /// For each, the reward of the exit that it lies in, if any.
    pub exit_rewards: Vec<Option<f64>>,
    /// Those outside the exits.
    pub live: Array2<f64>,
}

impl<'a> Study<'a> {
    /// Applies the problem's reward, discount and exits to `log`.
    pub fn new(problem: &'a Problem, log: &'a Log) -> Result<Self> {
        Ok(Self { problem, log, stages: log.stages(problem)?, has_reward: true })
    }

    /// The same for a log that is only looked at, which needs no reward.
    pub fn for_checking(problem: &'a Problem, log: &'a Log) -> Result<Self> {
        match log.has_reward(problem) {
            true => Self::new(problem, log),
            false => Ok(Self {
                problem,
                log,
                stages: log.unrewarded_stages(problem)?,
                has_reward: false,
            }),
        }
    }

    /// An evaluator with the problem's distances, discount and kernel. It has no assumptions, and
    /// chooses its own bandwidth.
    pub fn evaluator(&self, horizon: usize) -> Result<Evaluator<'_>> {
        let problem = self.problem;
        let shape = problem.kernel.shape.as_deref().map(str::parse::<Kernel>).transpose();
        Ok(Evaluator::new(&self.stages.transitions, horizon)
            .map_err(|cause| problem.error("horizon", cause))?
            .with_kernel(
                shape.map_err(|cause| problem.error("kernel.shape", cause))?.unwrap_or_default(),
            )
            .with_discount(self.stages.discount)?
            .with_state_metric(problem.state_metric()?)?
            .with_action_metric(problem.action_metric()?)?)
    }

    /// `evaluator` at the problem's bandwidth, if it gives one.
    pub fn at_bandwidth<'e>(&self, evaluator: Evaluator<'e>) -> Result<Evaluator<'e>> {
        let Some(bandwidth) = self.problem.kernel.bandwidth else { return Ok(evaluator) };
        (evaluator.with_bandwidth(bandwidth))
            .map_err(|cause| self.problem.error("kernel.bandwidth", cause))
    }

    /// The most that a logged value can be off, given the `declared` noise and the log's rounding.
    pub fn noise(&self, declared: Noise, lipschitz: Option<&Lipschitz>) -> Noise {
        self.log.noise(self.problem, declared, lipschitz.map(|constants| constants.reward))
    }

    /// What the problem promises, if it has constants.
    pub fn assumptions(&self) -> Option<Assumptions> {
        let (problem, lipschitz) = (self.problem, self.problem.lipschitz?);
        let noise = self.noise(problem.noise, Some(&lipschitz));
        let mut assumptions = Assumptions::new(lipschitz).with_noise(noise).in_double_precision();
        for (index, state) in problem.states.iter().enumerate() {
            if let Some(axis) = state.axis.filter(|axis| state.invariant || axis.period().is_some())
            {
                assumptions = assumptions.with_invariant(index, Interval::new(axis.low, axis.high));
            }
        }
        for (index, action) in problem.actions.iter().enumerate().filter(|(_, a)| a.is_finite()) {
            assumptions = assumptions.with_action_values(index, &action.values);
        }
        Some(assumptions)
    }

    /// Checks `all` against the invariant ranges, and sets aside those within an exit.
    pub fn starts(&self, all: Array2<f64>) -> Result<Starts> {
        let (problem, mut wrapped) = (self.problem, all.clone());
        for (index, state) in problem.states.iter().enumerate() {
            let (Some(axis), mut column) = (state.axis, wrapped.column_mut(index)) else {
                continue;
            };
            if axis.period().is_some() {
                column.mapv_inplace(|value| axis.confine(value));
            }
            let outside = |value: &f64| state.invariant && !(axis.low..=axis.high).contains(value);
            if let Some(row) = column.iter().position(outside) {
                let at = problem.describe_state(&all.row(row).to_vec());
                let message =
                    format!("the start {at} is outside the invariant range of `{}`", state.name);
                return Err(problem.error(&format!("state.{index}.range"), message));
            }
        }
        if !self.problem.has_exits() {
            return Ok(Starts { exit_rewards: vec![None; all.nrows()], all, live: wrapped });
        }
        let exits = problem.exits();
        let reward = |state: &[f64]| match exits.exit(state) {
            Some(exit) if !exit.reward.is_finite() => Err(exits.exit_not_finite(state)),
            exit => Ok(exit.map(|exit| exit.reward)),
        };
        let exit_rewards: Vec<_> =
            wrapped.outer_iter().map(|row| reward(&row.to_vec())).collect::<Result<_>>()?;
        let live: Vec<usize> =
            (0..all.nrows()).filter(|&row| exit_rewards[row].is_none()).collect();
        if live.is_empty() {
            let error = Error::input("every start lies within an exit, so no policy ever acts");
            return Err(error.at(&problem.place("starts")));
        }
        Ok(Starts { all, exit_rewards, live: wrapped.select(Axis(0), &live) })
    }

    /// Refuses a log that leaves a range declared invariant.
    pub fn check_invariants(&self) -> Result<()> {
        let (log, noise) = (&self.stages.transitions, self.log.state_noise(self.problem.noise));
        for (index, state) in self.problem.states.iter().enumerate() {
            let walled = state.axis.filter(|axis| state.invariant && axis.period().is_none());
            let Some(axis) = walled else { continue };
            let slack =
                noise * state.scale + 4.0 * f64::EPSILON * axis.low.abs().max(axis.high.abs());
            let allowed = Interval::new(axis.low - slack, axis.high + slack);
            let outside = |table: ArrayView2<'_, f64>, placeholders: Option<&[bool]>| {
                let values = table.column(index).into_iter().copied().enumerate();
                let mut real =
                    values.filter(|&(row, _)| placeholders.is_none_or(|ends| !ends[row]));
                real.find(|&(_, value)| !allowed.contains(value))
            };
            let found = outside(log.states(), None).or(outside(log.next_states(), log.terminals()));
            if let Some((row, value)) = found {
                let range = Interval::new(axis.low, axis.high);
                return Err(self.not_invariant(row, index, value, range));
            }
        }
        Ok(())
    }
}
