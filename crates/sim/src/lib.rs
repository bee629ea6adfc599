//! Test systems for control and reinforcement learning, with their constants, their exact answers
//! and seeded logs of them. Use them to see whether a method, yours or ours, does what it claims.
//!
//! ```
//! use sim::{ContinuousBenchmark, DampedPendulum, DiscreteBenchmark, Sampler, Whirl};
//!
//! // A log to evaluate a policy from, and the answer that a good method should find.
//! let pendulum = DampedPendulum::default();
//! let log = Sampler::new(7).uniform(&pendulum, 10_000)?;
//! let truth = pendulum.true_return(&pendulum.feedback(), &[0.6, 0.2], 50)?;
//! assert_eq!(log.rows(), 10_000);
//! assert!((truth + 7.4387).abs() < 1e-4);
//!
//! // Trajectories to learn from, and the optimal value that learning should reach.
//! let whirl = Whirl::default();
//! let trajectories = Sampler::new(7).trajectories(&whirl, 10_000)?;
//! assert_eq!(trajectories.rows(), 10_000);
//! assert_eq!(whirl.value(&[0.0, 0.0]), Some(0.5));
//! # Ok::<(), sim::InvalidArgument>(())
//! ```
//!
//! | [`DiscreteBenchmark`] | What it shows |
//! |---|---|
//! | [`LinearMap`] | Contraction or expansion, in any dimension |
//! | [`SineMap`] | Smooth nonlinear dynamics, with a policy that changes by stage |
//! | [`DampedPendulum`] | A loop that contracts although its constants say that it may expand |
//! | [`Counterexample`] | That the bound printed by Fonteneau et al. (2010) can fail |
//! | [`Sampled`] | Any system below, at regular times |
//!
//! | [`ContinuousBenchmark`] | Exact value |
//! |---|---|
//! | [`Corridor`] | With a kink |
//! | [`Whirl`] | With a curved boundary and a continuum of actions |
//! | [`DoubleIntegrator`] | Not Lipschitz |
//! | [`LinearQuadratic`] | Smooth, with or without noise |
//! | [`Pendulum`], [`CarOnHill`], [`DubinsCar`], [`CartPole`] | None |
//!
//! Each system is a plain struct of parameters. Its `facts` checks them, and gives its ranges and
//! constants. A system that is handed a slice of the wrong length answers with NaN.

mod continuous;
mod discrete;
mod sampler;
mod variables;

pub use continuous::{
    CarOnHill, CartPole, Constants, ContinuousBenchmark, ContinuousFacts, Corridor,
    DoubleIntegrator, DubinsCar, LinearQuadratic, Pendulum, Whirl,
};
pub use control_core::{
    Axis, ContinuousSystem, Dependence, DiscreteSystem, Edge, Episode, Exit, Feedback, Interval,
    InvalidArgument, Lipschitz, Metric, Noise, Policy, PolicyError, Quantity, Sequence, Slopes,
    Trajectories, Transitions,
};
pub use discrete::{
    Counterexample, DampedPendulum, DiscreteBenchmark, DiscreteFacts, LinearMap, Sampled, SineMap,
};
pub use ndarray;
pub use sampler::{Sampler, SensorNoise};
pub use variables::{Action, State};
