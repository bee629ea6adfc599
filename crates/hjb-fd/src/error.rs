//! Everything that can go wrong.

use control_core::{InvalidArgument, PolicyError, Quantity};

use crate::Solution;

/// Why a model could not be built, solved or queried.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument cannot be used.
    #[error(transparent)]
    Invalid(#[from] InvalidArgument),

    /// The system gave a number that is not finite.
    #[error("{} is not finite at state {state:?} with action {action:?}", describe(*quantity))]
    NotFinite {
        /// Which number.
        quantity: Quantity,
        /// The state.
        state: Vec<f64>,
        /// The action.
        action: Vec<f64>,
    },

    /// An exit's reward is not finite.
    #[error("the reward of exit {exit} is not finite at state {state:?}")]
    ExitNotFinite {
        /// The exit's index.
        exit: usize,
        /// The state.
        state: Vec<f64>,
    },

    /// A run can leave the grid at a place where it is not said what that earns.
    #[error("state {state:?} is at an exit end of axis {axis}, but no exit holds there")]
    UncoveredExit {
        /// The axis.
        axis: usize,
        /// A node at its end.
        state: Vec<f64>,
    },

    /// [`Form::Printed`](crate::Form::Printed) has no meaning where the system is this slow.
    #[error(
        "at state {state:?} with action {action:?} the holding time, {holding_time}, is more than \
         1 / discount rate, so the printed form of the scheme does not apply; use the default form"
    )]
    TooSlow {
        /// The state.
        state: Vec<f64>,
        /// The action.
        action: Vec<f64>,
        /// The mean time to reach a neighbour (τ).
        holding_time: f64,
    },

    /// The grid does not fit in memory.
    #[error(
        "a grid of {} nodes needs about {:.1} GiB of memory, and {:.1} GiB can be had; {} would fit",
        sizes(nodes), gibibytes(*needed), gibibytes(*available), sizes(would_fit)
    )]
    TooLarge {
        /// The nodes asked for on each axis.
        nodes: Vec<usize>,
        /// The bytes that they need.
        needed: f64,
        /// The bytes that can be had.
        available: f64,
        /// A grid of the same proportions that fits.
        would_fit: Vec<usize>,
    },

    /// The solver stopped short of its tolerance. The best answer is kept, with its bracket.
    #[error(
        "the solver {} after {} sweeps, within {:.3e} of the scheme's solution",
        .0.stop(), .0.sweeps(), .0.error_bound()
    )]
    Unfinished(Box<Solution>),

    /// A state lies outside the grid, where nothing is known.
    #[error("{value} is outside the grid, whose axis {axis} runs from {low} to {high}")]
    OffGrid {
        /// The axis.
        axis: usize,
        /// The state's coordinate on it.
        value: f64,
        /// The axis's low end.
        low: f64,
        /// The axis's high end.
        high: f64,
    },

    /// A learned solution was asked about a state where the log had nothing.
    #[error("there were no data near state {state:?}")]
    NoData {
        /// The state.
        state: Vec<f64>,
    },

    /// A log has nothing that a learner could use.
    #[error(
        "none of the log's {steps} steps can be used: a segment must lie on the grid, outside the \
         exits, and hold one action for a time from {shortest:.2e} to {longest:.2e}"
    )]
    NothingSeen {
        /// The steps in the log.
        steps: usize,
        /// The least duration of a segment.
        shortest: f64,
        /// The greatest.
        longest: f64,
    },

    /// The observer stopped a learner before it had any answer.
    #[error("the run was interrupted before it had an answer")]
    Interrupted,

    /// A policy had no action.
    #[error("the policy has no action: {0}")]
    Policy(#[from] PolicyError),
}

fn describe(quantity: Quantity) -> String {
    match quantity {
        Quantity::Rate(axis) => format!("the rate of state {axis}"),
        Quantity::Diffusion(axis) => format!("the diffusion of state {axis}"),
        Quantity::Reward => "the reward".into(),
    }
}

pub(crate) fn sizes(nodes: &[usize]) -> String {
    nodes.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
}

fn gibibytes(bytes: f64) -> f64 {
    bytes / f64::from(1 << 30)
}
