//! Optimal control on a grid, from a known model or from trajectories.
//!
//! For a system dx = f(x, u) dt + σ(x, u) dW that earns r(x, u) per unit of time, and R(x) when it
//! leaves by an exit, this crate finds the greatest discounted return V from every state, and the
//! action that attains it. It solves the Hamilton-Jacobi-Bellman equation by the finite-difference
//! scheme of Munos (1998), whose equation numbers these docs use.
//!
//! ```
//! use hjb_fd::{Actions, Axis, Grid, Rollout, Scheme, System};
//!
//! // Bring a cart to rest at the origin.
//! let cart = System::new(|x, u, rate| rate.copy_from_slice(&[x[1], u[0]]))
//!     .with_reward(|x, _| -x[0].abs());
//! let grid = Grid::new([(Axis::walls(-2.0, 2.0), 201), (Axis::walls(-2.0, 2.0), 201)])?;
//! let solution = Scheme::new(grid, Actions::of(&[-1.0, 0.0, 1.0])?, 0.5)?.solve(&cart)?;
//!
//! assert_eq!(solution.action(&[1.0, 0.0])?, [-1.0]);
//! let (run, _trace) = Rollout::new(&solution).run(&cart, &[1.0, 0.0])?;
//! assert!((run.achieved - run.predicted).abs() < 0.1);
//! # Ok::<(), hjb_fd::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Solve a known system | [`Scheme`], and [`Solver`] for its settings |
//! | Use the answer | [`Solution`], [`Rollout`] |
//! | Learn from a log, or from a black box | [`Learner`], [`Online`] |
//! | Study the paper | [`Form`], [`Operator`], [`theory`] |
//!
//! There are two kinds of error. [`Solution::error_bound`] is proven, and is the distance to the
//! scheme's exact solution V^δ. The distance to the true V is far larger, and [`GridError`] can only
//! estimate it.
//!
//! Work runs on rayon's current pool, and no result depends on the number of threads.

mod actions;
mod cell;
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
    Axis, ContinuousSystem, Dependence, Edge, Episode, Exit, Feedback, Interval, InvalidArgument,
    Observer, Outcome, Plant, Policy, PolicyError, Progress, Quantity, Simulator, System,
    Trajectories,
};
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
