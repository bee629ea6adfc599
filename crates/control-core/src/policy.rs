//! Rules that choose an action.

use ndarray::{Array2, ArrayView2};

use crate::Interval;

/// Why a policy has no action at some state.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(pub String);

/// An action for each stage and state: u = h(t, x).
///
/// Only `act` is required. [`Feedback`] and [`Sequence`] cover the usual cases.
pub trait Policy: Sync {
    /// Writes the action for `state` at `stage`.
    fn act(&self, stage: usize, state: &[f64], action: &mut [f64]) -> Result<(), PolicyError>;

    /// [`act`](Self::act) on `count` states. States and actions lie one after another.
    fn act_many(
        &self,
        stage: usize,
        count: usize,
        states: &[f64],
        actions: &mut [f64],
    ) -> Result<(), PolicyError> {
        let (x, u) = (states.len() / count.max(1), actions.len() / count.max(1));
        (0..count)
            .try_for_each(|i| self.act(stage, &states[i * x..][..x], &mut actions[i * u..][..u]))
    }

    /// The first stage that acts exactly as `stage` does, so that work can be shared.
    fn first_stage_like(&self, stage: usize) -> usize {
        stage
    }

    /// Whether the action ignores the state, which makes the policy's Lipschitz constant 0.
    fn is_open_loop(&self) -> bool {
        false
    }

    /// Whether the action is known to jump as the state varies, as a table's does. No Lipschitz
    /// constant is then applied to it.
    fn jumps(&self) -> bool {
        false
    }

    /// Narrows `actions`, which start as [`Interval::ALL`], to hold every action that the policy
    /// takes at `stage` in the box `states`. Returns whether the policy can tell.
    fn enclose(&self, _stage: usize, _states: &[Interval], _actions: &mut [Interval]) -> bool {
        false
    }
}

type Law<'a> = Box<dyn Fn(usize, &[f64], &mut [f64]) + Sync + 'a>;

/// A closed-loop [`Policy`] made of a closure.
pub struct Feedback<'a> {
    law: Law<'a>,
    time_varying: bool,
}

impl<'a> Feedback<'a> {
    /// The same `law(state, action)` at every stage.
    pub fn new(law: impl Fn(&[f64], &mut [f64]) + Sync + 'a) -> Self {
        Self { law: Box::new(move |_, state, action| law(state, action)), time_varying: false }
    }

    /// A `law(stage, state, action)` that may change with the stage.
    pub fn time_varying(law: impl Fn(usize, &[f64], &mut [f64]) + Sync + 'a) -> Self {
        Self { law: Box::new(law), time_varying: true }
    }
}

impl Policy for Feedback<'_> {
    fn act(&self, stage: usize, state: &[f64], action: &mut [f64]) -> Result<(), PolicyError> {
        (self.law)(stage, state, action);
        Ok(())
    }

    fn first_stage_like(&self, stage: usize) -> usize {
        if self.time_varying { stage } else { 0 }
    }
}

/// An open-loop [`Policy`]: one action a stage, whatever the state.
#[derive(Debug, Clone, PartialEq)]
pub struct Sequence {
    actions: Array2<f64>,
}

impl Sequence {
    /// The rows of `actions`, in order.
    pub fn new(actions: ArrayView2<'_, f64>) -> Self {
        Self { actions: actions.to_owned() }
    }

    /// A sequence of actions that are each one number.
    pub fn of(actions: &[f64]) -> Self {
        Self { actions: Array2::from_shape_fn((actions.len(), 1), |(stage, _)| actions[stage]) }
    }
}

impl Policy for Sequence {
    fn act(&self, stage: usize, _state: &[f64], action: &mut [f64]) -> Result<(), PolicyError> {
        let (stages, width) = self.actions.dim();
        if stage >= stages {
            return Err(PolicyError(format!("the sequence has only {stages} actions")));
        }
        if action.len() != width {
            let needed = action.len();
            return Err(PolicyError(format!("each action has {width} numbers, not {needed}")));
        }
        action.iter_mut().zip(self.actions.row(stage)).for_each(|(out, &value)| *out = value);
        Ok(())
    }

    fn first_stage_like(&self, stage: usize) -> usize {
        if stage >= self.actions.nrows() {
            return stage;
        }
        let action = self.actions.row(stage);
        self.actions.outer_iter().position(|row| row == action).unwrap_or(stage)
    }

    fn is_open_loop(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_knows_its_repeats_and_its_end() {
        let sequence = Sequence::of(&[1.0, 2.0, 1.0]);
        assert_eq!([0, 1, 2].map(|stage| sequence.first_stage_like(stage)), [0, 1, 0]);
        assert!(sequence.act(3, &[], &mut [0.0]).is_err());
    }
}
