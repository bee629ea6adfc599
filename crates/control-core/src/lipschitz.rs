//! What a user promises about a system and its log. Every guaranteed interval rests on these.

use serde::{Deserialize, Serialize};

/// Constants such that |g(x, u) − g(x', u')| ≤ `state` |x − x'| + `action` |u − u'|.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Slopes {
    /// The constant for the state.
    pub state: f64,
    /// The constant for the action.
    pub action: f64,
}

impl Slopes {
    /// One constant for the state and one for the action.
    pub const fn new(state: f64, action: f64) -> Self {
        Self { state, action }
    }
}

impl From<f64> for Slopes {
    fn from(both: f64) -> Self {
        Self::new(both, both)
    }
}

/// Lipschitz constants of a discrete-time system, in the units of its [`Metric`](crate::Metric)s.
///
/// They must hold on a set of states that the system maps into itself.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Lipschitz {
    /// For the next state f(x, u) (L_f). At least one of this and `step` is needed.
    pub dynamics: Option<Slopes>,
    /// For the step f(x, u) − x, which is far tighter for a system sampled from a flow.
    pub step: Option<Slopes>,
    /// For the reward (L_ρ).
    pub reward: Slopes,
    /// For the feedback at every stage (L_h).
    pub policy: Option<f64>,
}

impl Lipschitz {
    /// Constants for the next state and the reward.
    pub fn of_dynamics(dynamics: impl Into<Slopes>, reward: impl Into<Slopes>) -> Self {
        Self { dynamics: Some(dynamics.into()), step: None, reward: reward.into(), policy: None }
    }

    /// Constants for the step and the reward.
    pub fn of_step(step: impl Into<Slopes>, reward: impl Into<Slopes>) -> Self {
        Self { dynamics: None, step: Some(step.into()), reward: reward.into(), policy: None }
    }

    /// Adds the constant of a feedback policy.
    pub fn with_policy(self, policy: f64) -> Self {
        Self { policy: Some(policy), ..self }
    }
}

/// The most that any logged value can be off.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Noise {
    /// For a state or a next state, as a distance (εx).
    pub state: f64,
    /// For an action, as a distance (εu).
    pub action: f64,
    /// For a reward (εr).
    pub reward: f64,
}
