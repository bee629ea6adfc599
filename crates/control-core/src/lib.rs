//! The vocabulary that the Bellbound crates share: systems, policies, metrics, Lipschitz
//! constants, logged data and a progress observer.
//!
//! `kbe-core`, `hjb-fd` and `bellbound-sim` re-export what they need of it, so depend on this
//! crate only to write code that serves several of them.
//!
//! ```
//! use control_core::{Feedback, Metric, Policy};
//!
//! let policy = Feedback::new(|x, u| u[0] = -0.5 * x[0]);
//! let mut action = [0.0];
//! policy.act(0, &[2.0], &mut action)?;
//! assert_eq!(action, [-1.0]);
//!
//! let clock = Metric::euclidean(1).with_period(0, 12.0)?;
//! assert_eq!(clock.distance(&[11.0], &[1.0]), 2.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod axis;
#[doc(hidden)]
pub mod buffer;
mod continuous;
mod discrete;
mod error;
mod flow;
mod interval;
mod lipschitz;
mod metric;
mod plant;
mod policy;
mod progress;
mod trajectories;
mod transitions;

pub use axis::{Axis, Edge};
pub use continuous::{ContinuousSystem, Dependence, Exit, Quantity, System, for_each_point};
pub use discrete::DiscreteSystem;
pub use error::InvalidArgument;
pub use flow::{Integrator, Outcome};
pub use interval::Interval;
pub use lipschitz::{Lipschitz, Noise, Slopes};
pub use metric::{Metric, Norm, shortest_arc};
pub use ndarray;
pub use plant::{Plant, Simulator};
pub use policy::{Feedback, Policy, PolicyError, Sequence};
pub use progress::{Observer, Progress, Silent};
pub use trajectories::{Episode, Trajectories};
pub use transitions::Transitions;
