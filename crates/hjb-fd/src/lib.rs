//! Optimal control on a grid.

mod actions;
mod error;
mod grid;
mod grid_error;
mod learn;
mod memory;
mod model;
mod operator;
mod rollout;
mod scheme;
mod solution;
mod solver;
pub mod theory;

pub use actions::{Actions, MAX_ACTIONS};
pub use control_core::{
    Axis, ContinuousSystem, Dependence, Edge, Exit, Feedback, Interval, InvalidArgument, Observer,
    Policy, PolicyError, Progress, Quantity, System,
};
pub use control_core::{Outcome, Plant, Simulator, Trajectories};
pub use error::Error;
pub use grid::{Grid, MAX_DIMENSION};
pub use grid_error::{Extrapolation, GridError};
pub use learn::{Coverage, Estimator, Learned, Learner, Online, Rule};
pub use memory::MAX_NODES;
pub use model::Model;
pub use ndarray;
pub use operator::{Operator, Order};
pub use rollout::{End, Rollout, Run, Runs, Trace};
pub use scheme::{Form, Scheme};
pub use solution::{NO_ACTION, Solution, SolutionParts, Stop};
pub use solver::Solver;
