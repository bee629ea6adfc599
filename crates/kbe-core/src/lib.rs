//! A policy's return from logged transitions, with an interval that is sure to hold it.
//!
//! The estimate is the kernel estimator of Fonteneau, Murphy, Wehenkel and Ernst (2010), whose
//! equation numbers these docs use. From transitions (xˡ, uˡ, rˡ, yˡ) of a deterministic system,
//! with N stages left and the policy's action u at the state x,
//!
//! ```text
//! J̃₀ = 0        J̃_N(x) = Σ_l k_l(x, u) (rˡ + γ J̃_{N−1}(yˡ))
//! ```
//!
//! where the weights k_l sum to 1 over the samples within a bandwidth of (x, u). Given Lipschitz
//! constants for the system, each estimate also comes with a [`Guarantee`].
//!
//! ```
//! use kbe_core::ndarray::{Array1, array};
//! use kbe_core::{Evaluator, Feedback, Lipschitz, Slopes, Transitions};
//!
//! // A log of y = 0.9 x + 0.2 u with the reward −|x|, on a lattice of states and actions.
//! let column = |value: fn(usize) -> usize| {
//!     kbe_core::ndarray::Array2::from_shape_fn((41 * 41, 1), |(i, _)| value(i) as f64 / 20.0 - 1.0)
//! };
//! let (x, u) = (column(|i| i / 41), column(|i| i % 41));
//! let rewards = Array1::from_iter(x.iter().map(|x| -x.abs()));
//! let log = Transitions::new(x.view(), u.view(), rewards, 0.9 * &x + 0.2 * &u)?;
//!
//! let constants = Lipschitz::of_dynamics(Slopes::new(0.9, 0.2), Slopes::new(1.0, 0.0));
//! let evaluation = Evaluator::new(&log, 30)?
//!     .with_assumptions(constants.with_policy(1.0))?
//!     .evaluate(&Feedback::new(|x, u| u[0] = -x[0]), array![[0.8]].view())?;
//!
//! let truth = -0.8 * (1.0 - 0.7_f64.powi(30)) / 0.3;
//! let interval = evaluation.certificate?.guarantees[0].interval;
//! assert!(interval.contains(truth) && interval.width() < 0.5);
//! println!("about {}, and surely in {interval:?}", evaluation.estimates[0].value);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Evaluator`]. [`Assumptions`] lists what a guarantee rests on, and [`theory`] has the
//! paper's operators and constants. Work runs on rayon's current pool, and no result depends on
//! the number of threads.

mod bandwidth;
mod certificate;
mod error;
mod evaluator;
mod index;
mod kernel;
mod logged_policy;
mod memory;
mod plan;
mod results;
mod sample;
mod space;
pub mod theory;

pub use certificate::{Assumptions, Fit, LeastConstants, LowerLimit};
pub use control_core::{
    DiscreteSystem, Feedback, Interval, InvalidArgument, Lipschitz, Metric, Noise, Norm, Observer,
    Policy, PolicyError, Progress, Sequence, Slopes, Transitions,
};
pub use error::{Constant, Contradiction, Error, Uncovered};
pub use evaluator::Evaluator;
pub use kernel::{CustomKernel, Kernel};
pub use logged_policy::LoggedPolicy;
pub use ndarray;
pub use results::{
    Alternative, BandwidthChoice, Cause, Certificate, Coverage, Estimate, Evaluation, Guarantee,
    NoGuarantee, Slice, Waypoint,
};

/// The longest horizon.
pub const MAX_HORIZON: usize = 100_000;

/// Uncovered queries that hold less than this share of a start's weight are no error. They take
/// their nearest sample.
pub const NEGLIGIBLE_SHARE: f64 = 1e-12;

/// Keeps the square of a bandwidth, and its inverse, well inside the range of an `f64`.
const MIN_BANDWIDTH: f64 = 1e-100;
