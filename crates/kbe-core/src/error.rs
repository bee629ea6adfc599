//! Why an evaluation has no answer.

use std::fmt;

use control_core::{Interval, InvalidArgument, PolicyError, Slopes};
use serde::{Deserialize, Serialize};

use crate::LeastConstants;

/// Why an evaluation has no answer. Rows, stages, starts and axes are counted from 0.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument cannot be used.
    #[error(transparent)]
    Invalid(#[from] InvalidArgument),
    /// The policy has no action at a state that the starts reach.
    #[error("the policy fails at stage {stage}: {source}")]
    Policy {
        /// The stage.
        stage: usize,
        /// The policy's own account.
        source: PolicyError,
    },
    /// A reached state, or the policy's action there, is not a usable number.
    #[error(
        "at stage {stage}, the state {state:?} or its action {action:?} is not finite, or is too large"
    )]
    OutOfRange {
        /// The stage.
        stage: usize,
        /// The state.
        state: Vec<f64>,
        /// The policy's action.
        action: Vec<f64>,
    },
    /// The policy leads where the log has no sample within the bandwidth.
    #[error("{0}")]
    Uncovered(Box<Uncovered>),
    /// Two rows of the log contradict a Lipschitz constant.
    #[error("{0}")]
    Contradiction(Box<Contradiction>),
    /// The policy changes faster than its declared constant allows.
    #[error(
        "at stage {stage} the policy has a slope of {least} between {:?} and {:?}, above its constant {declared}",
        states[0], states[1]
    )]
    PolicyConstant {
        /// The stage.
        stage: usize,
        /// The two states.
        states: [Vec<f64>; 2],
        /// The declared constant.
        declared: f64,
        /// The slope between the two states.
        least: f64,
    },
    /// The log leaves a range that was declared invariant.
    #[error("row {row} has {value} on axis {axis}, outside the invariant range {} to {}", range.lower, range.upper)]
    NotInvariant {
        /// The row.
        row: usize,
        /// The state variable.
        axis: usize,
        /// Its value in that row's state or next state.
        value: f64,
        /// The declared range.
        range: Interval,
    },
    /// The bounds exclude each other, which proves an assumption false.
    #[error(
        "no return from start {start} agrees with both the log and the assumptions: a constant or a noise allowance is too small"
    )]
    Inconsistent {
        /// The start.
        start: usize,
    },
    /// A sum of rewards is too large for a floating-point number.
    #[error("the sum of the rewards overflows")]
    Overflow,
    /// The observer asked to stop.
    #[error("the evaluation was interrupted")]
    Interrupted,
}

/// The reached query, of those with no sample within the bandwidth, that takes the most weight.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Uncovered {
    /// The start that loses the most weight.
    pub start: usize,
    /// The query's stage.
    pub stage: usize,
    /// The query's state.
    pub state: Vec<f64>,
    /// The policy's action there.
    pub action: Vec<f64>,
    /// The distance to the nearest sample, or `None` if the finite action was never logged.
    pub distance: Option<f64>,
    /// The share of the start's weight that ends at this query.
    pub share: f64,
    /// The share that ends at any uncovered query.
    pub total_share: f64,
    /// The bandwidth.
    pub bandwidth: f64,
}

impl fmt::Display for Uncovered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, stage, state, action, share, bandwidth, .. } = self;
        write!(f, "at stage {stage}, state {state:?} and action {action:?}, ")?;
        match self.distance {
            Some(far) => {
                write!(f, "the nearest sample is {far} away, beyond the bandwidth {bandwidth}")?
            }
            None => write!(f, "the action was never logged")?,
        }
        write!(f, "; a share {share:.3e} of the weight of start {start} ends there")
    }
}

/// A function whose Lipschitz constants can be declared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Constant {
    /// The next state.
    Dynamics,
    /// The next state less the state.
    Step,
    /// The reward.
    Reward,
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["dynamics", "step", "reward"][*self as usize])
    }
}

/// Declared constants that two rows of the log rule out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contradiction {
    /// Whose constants they are.
    pub constant: Constant,
    /// Their declared values.
    pub declared: Slopes,
    /// Two rows that rule them out.
    pub rows: [usize; 2],
    /// The least constants that would fit, with one of the two changed, or both if they were
    /// declared equal. `None` if no constant would, since the rows share a state and an action.
    pub fitting: Option<Slopes>,
    /// Each of the lower limits that the log sets.
    pub least: LeastConstants,
}

impl fmt::Display for Contradiction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { constant, declared: Slopes { state, action }, rows: [a, b], .. } = self;
        write!(
            f,
            "rows {a} and {b} contradict the {constant} constants (state {state}, action {action}): "
        )?;
        if let Some(Slopes { state, action }) = self.fitting {
            write!(f, "the least that would fit are state {state}, action {action}; or else ")?;
        }
        write!(
            f,
            "the noise allowance must be at least {}",
            self.least.noise.map_or(0.0, |n| n.value)
        )
    }
}
