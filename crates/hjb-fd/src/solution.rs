//! A solved problem, as a value function and as a controller.

use std::fmt;

use control_core::{Interval, InvalidArgument, Policy, PolicyError};
use ndarray::{ArrayD, ArrayViewD, IxDyn};
use serde::{Deserialize, Serialize};

use crate::cell::Cell;
use crate::{Actions, Error, Grid, Model};

/// The entry of [`Solution::policy`] at a node that has no action.
pub const NO_ACTION: u16 = u16::MAX;

/// Why the solver stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The bracket came within the tolerance.
    Converged,
    /// The limit on sweeps was reached first.
    OutOfSweeps,
    /// The observer asked it to.
    Interrupted,
}

impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Converged => "converged",
            Self::OutOfSweeps => "reached its limit",
            Self::Interrupted => "was interrupted",
        })
    }
}

/// All that a [`Solution`] holds, for storing one in a format of your own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SolutionParts {
    /// See [`Solution::grid`].
    pub grid: Grid,
    /// See [`Solution::actions`].
    pub actions: Actions,
    /// See [`Solution::discount_rate`].
    pub discount_rate: f64,
    /// See [`Solution::values`].
    #[serde(with = "gaps")]
    pub values: ArrayD<f64>,
    /// See [`Solution::policy`].
    pub policy: ArrayD<u16>,
    /// Which nodes lie in an exit.
    pub frontier: ArrayD<bool>,
    /// See [`Solution::bracket`].
    pub bracket: Interval,
    /// See [`Solution::sweeps`].
    pub sweeps: usize,
    /// See [`Solution::stop`].
    pub stop: Stop,
}

/// Formats such as JSON have no NaN, so a node without a value is stored as absent.
mod gaps {
    use ndarray::ArrayD;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(values: &ArrayD<f64>, out: S) -> Result<S::Ok, S::Error> {
        values.mapv(|value| (!value.is_nan()).then_some(value)).serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<ArrayD<f64>, D::Error> {
        Ok(ArrayD::<Option<f64>>::deserialize(input)?.mapv(|value| value.unwrap_or(f64::NAN)))
    }
}

/// The value and the best action at every node, and by interpolation at every state between.
///
/// It is a [`Policy`]. Queries allocate nothing.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "SolutionParts")]
pub struct Solution(SolutionParts);

impl Serialize for Solution {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(out)
    }
}

impl TryFrom<SolutionParts> for Solution {
    type Error = InvalidArgument;

    fn try_from(parts: SolutionParts) -> Result<Self, InvalidArgument> {
        let SolutionParts { grid, values, policy, frontier, .. } = &parts;
        let require =
            |holds, reason: &str| InvalidArgument::check(holds, "solution", || reason.into());
        let shapes = [values.shape(), policy.shape(), frontier.shape()];
        require(shapes == [grid.shape(); 3], "its arrays do not have the shape of its grid")?;
        let row_major = values.is_standard_layout() && policy.is_standard_layout();
        require(
            row_major && frontier.is_standard_layout(),
            "its arrays are not in row-major order",
        )?;
        let known =
            |&action: &u16| action == NO_ACTION || usize::from(action) < parts.actions.count();
        require(policy.iter().all(known), "its policy names an action that it does not have")?;
        require(!values.iter().any(|value| value.is_infinite()), "a value is infinite")?;
        InvalidArgument::positive("discount rate", parts.discount_rate)?;
        Ok(Self(parts))
    }
}

fn shaped<T>(grid: &Grid, nodes: Vec<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(IxDyn(grid.shape()), nodes).expect("there is one entry for each node")
}

pub(crate) fn flat<T>(array: &ArrayD<T>) -> &[T] {
    array.as_slice().unwrap_or_default()
}

impl Solution {
    pub(crate) fn solved(
        model: &Model,
        values: Vec<f64>,
        policy: Vec<u16>,
        bracket: Interval,
        sweeps: usize,
        stop: Stop,
    ) -> Self {
        let grid = model.grid();
        let mut frontier = vec![false; grid.nodes()];
        model.frontier_nodes().for_each(|(node, _)| frontier[node] = true);
        Self(SolutionParts {
            grid: grid.clone(),
            actions: model.actions().clone(),
            discount_rate: model.scheme.discount_rate,
            values: shaped(grid, values),
            policy: shaped(grid, policy),
            frontier: shaped(grid, frontier),
            bracket,
            sweeps,
            stop,
        })
    }

    /// Everything that the solution holds. `Solution::try_from` puts it together again.
    pub fn parts(&self) -> &SolutionParts {
        &self.0
    }

    pub(crate) fn parts_mut(&mut self) -> &mut SolutionParts {
        &mut self.0
    }

    /// The grid.
    pub fn grid(&self) -> &Grid {
        &self.0.grid
    }

    /// The actions that the policy chooses from.
    pub fn actions(&self) -> &Actions {
        &self.0.actions
    }

    /// The discount rate (λ).
    pub fn discount_rate(&self) -> f64 {
        self.0.discount_rate
    }

    /// The value at each node. In a learned solution, it is NaN where there were no data.
    pub fn values(&self) -> ArrayViewD<'_, f64> {
        self.0.values.view()
    }

    pub(crate) fn flat_values(&self) -> &[f64] {
        flat(&self.0.values)
    }

    /// The best action at each node, as a row of [`Actions::table`], or else [`NO_ACTION`].
    pub fn policy(&self) -> ArrayViewD<'_, u16> {
        self.0.policy.view()
    }

    /// Proven: at every node, the scheme's exact solution V^δ less the value here lies within this.
    pub fn bracket(&self) -> Interval {
        self.0.bracket
    }

    /// Proven: the most that any node's value is from the scheme's exact solution V^δ.
    ///
    /// The true value function is further away. [`GridError`](crate::GridError) estimates how far.
    pub fn error_bound(&self) -> f64 {
        self.0.bracket.upper.max(-self.0.bracket.lower)
    }

    /// The sweeps of the finest grid that the solver took.
    pub fn sweeps(&self) -> usize {
        self.0.sweeps
    }

    /// Why the solver stopped.
    pub fn stop(&self) -> Stop {
        self.0.stop
    }

    /// The value at `state`, by multilinear interpolation among the nodes that have one.
    ///
    /// A periodic coordinate may be any number of turns off. Any other that lies outside its axis
    /// is an [`Error::OffGrid`]: nothing is extrapolated.
    pub fn value(&self, state: &[f64]) -> Result<f64, Error> {
        Cell::around(self, state)?.value().ok_or_else(|| Error::NoData { state: state.to_vec() })
    }

    /// The action at `state`: the one with the most interpolation weight among the nodes around.
    ///
    /// It is always one of [`actions`](Self::actions). A mean of them could be worse than any,
    /// as between turning left and turning right.
    ///
    /// Beside an exit that is worse than every other node around, such as an obstacle, it is the
    /// action of the worst of those nodes. The best have passed the obstacle, and would cut its
    /// corner.
    pub fn action(&self, state: &[f64]) -> Result<&[f64], Error> {
        Cell::around(self, state)?.action().ok_or_else(|| Error::NoData { state: state.to_vec() })
    }
}

impl Policy for Solution {
    fn act(&self, _stage: usize, state: &[f64], action: &mut [f64]) -> Result<(), PolicyError> {
        let best = self.action(state).map_err(|error| PolicyError(error.to_string()))?;
        if best.len() != action.len() {
            let (has, needed) = (best.len(), action.len());
            return Err(PolicyError(format!("each action has {has} numbers, not {needed}")));
        }
        action.copy_from_slice(best);
        Ok(())
    }

    fn first_stage_like(&self, _stage: usize) -> usize {
        0
    }

    fn jumps(&self) -> bool {
        true
    }

    fn enclose(&self, _stage: usize, states: &[Interval], actions: &mut [Interval]) -> bool {
        /// Past this many nodes, a box is taken to hold every action.
        const MOST_NODES: usize = 1 << 12;
        let (grid, policy) = (self.grid(), flat(&self.0.policy));
        if states.len() != grid.dimension() || actions.len() != self.actions().width() {
            return false;
        }
        let mut nodes = vec![0];
        for (axis, &range) in states.iter().enumerate() {
            let (indices, count) = (grid.indices_around(axis, range), grid.shape()[axis]);
            if nodes.len() * indices.len() > MOST_NODES {
                nodes.clear();
            }
            let along =
                |node: usize| indices.clone().map(move |index| node * count + index % count);
            nodes = nodes.into_iter().flat_map(along).collect();
        }
        let mut taken: Vec<u16> =
            nodes.iter().map(|&node| policy[node]).filter(|&a| a != NO_ACTION).collect();
        if taken.is_empty() {
            taken.extend(0..self.actions().count() as u16);
        }
        for (axis, hull) in actions.iter_mut().enumerate() {
            let values = taken
                .iter()
                .map(|&action| Interval::point(self.actions().get(action.into())[axis]));
            *hull = values.reduce(Interval::hull).unwrap_or(Interval::ALL);
        }
        true
    }
}
