//! Test systems in discrete time, for evaluating a policy from a log.

mod counterexample;
mod damped_pendulum;
mod linear;
mod sampled;
mod sine_map;

use control_core::{Axis, DiscreteSystem, InvalidArgument, Lipschitz, Metric, Policy, Sequence};

pub use counterexample::Counterexample;
pub use damped_pendulum::DampedPendulum;
pub use linear::LinearMap;
pub use sampled::Sampled;
pub use sine_map::SineMap;

use crate::variables::{self, Action, State};

/// What is known about a discrete-time system, beside its step.
#[derive(Debug, Clone, PartialEq)]
pub struct DiscreteFacts {
    /// The box that samples are drawn from.
    pub states: Vec<State>,
    /// The action.
    pub action: Action,
    /// Whether the system maps that box into itself. If not, its constants hold everywhere.
    pub invariant: bool,
    /// The least Lipschitz constants in the Euclidean norm, with that of the system's feedback.
    pub lipschitz: Option<Lipschitz>,
    /// The greatest size of a reward (A_ρ).
    pub reward_bound: Option<f64>,
    /// The usual first state.
    pub start: Vec<f64>,
    /// The usual number of stages (T).
    pub horizon: usize,
    /// The discount factor a stage (γ).
    pub discount: f64,
}

impl DiscreteFacts {
    /// The range of each state variable.
    pub fn axes(&self) -> Vec<Axis> {
        variables::axes(&self.states)
    }

    /// The distance between states in which the constants hold.
    pub fn state_metric(&self) -> Result<Metric, InvalidArgument> {
        variables::metric(&self.axes())
    }
}

/// A discrete-time system that knows its own constants, and has policies to evaluate.
pub trait DiscreteBenchmark: DiscreteSystem {
    /// Checks the parameters, and gives what follows from them.
    fn facts(&self) -> Result<DiscreteFacts, InvalidArgument>;

    /// The action that the system's own feedback law takes (h).
    fn act(&self, stage: usize, state: &[f64]) -> f64;

    /// That law as a closed-loop policy, for continuous actions.
    fn feedback(&self) -> control_core::Feedback<'_> {
        control_core::Feedback::time_varying(|stage, state, action| {
            variables::write(action, [self.act(stage, state)]);
        })
    }

    /// An open-loop policy for finite actions, which goes through them in turn, two stages each.
    fn sequence(&self, horizon: usize) -> Result<Sequence, InvalidArgument> {
        const MAX_HORIZON: usize = 10_000_000;
        InvalidArgument::check(horizon <= MAX_HORIZON, "horizon", || {
            format!("it may be at most {MAX_HORIZON}, not {horizon}")
        })?;
        let values = self.facts()?.action.values();
        let actions = values.iter().flat_map(|&value| [value; 2]).cycle().take(horizon);
        Ok(Sequence::of(&actions.collect::<Vec<_>>()))
    }

    /// The exact return (J) of `policy` from `start`, by running the system for `horizon` stages.
    fn true_return(
        &self,
        policy: &dyn Policy,
        start: &[f64],
        horizon: usize,
    ) -> Result<f64, InvalidArgument> {
        let DiscreteFacts { states, discount, .. } = self.facts()?;
        let usable = start.len() == states.len() && start.iter().all(|x| x.is_finite());
        InvalidArgument::check(usable, "start", || {
            format!("it must be {} finite numbers, not {start:?}", states.len())
        })?;
        let (mut state, mut next, mut action) = (start.to_vec(), start.to_vec(), [0.0]);
        let (mut total, mut weight) = (0.0, 1.0);
        for stage in 0..horizon {
            policy
                .act(stage, &state, &mut action)
                .map_err(|cause| InvalidArgument::new("policy", cause.0))?;
            total += weight * self.step(&state, &action, &mut next);
            weight *= discount;
            std::mem::swap(&mut state, &mut next);
        }
        Ok(total)
    }
}
