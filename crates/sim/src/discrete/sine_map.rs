//! A smooth nonlinear system in one dimension.

use control_core::{Axis, DiscreteSystem, InvalidArgument, Lipschitz, Slopes};
use serde::{Deserialize, Serialize};

use super::{DiscreteBenchmark, DiscreteFacts};
use crate::variables::{Action, State, read, write};

/// y = `amplitude` sin(`frequency` x) + `push` u, on \[−1, 1\] with no clipping.
///
/// The reward is cos 2x − 0.1 u². The feedback, tanh(0.5 sin(t/2) − x), changes with the stage t.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SineMap {
    /// The height of the sine. With `push` it may come to at most 1.
    pub amplitude: f64,
    /// Its angular frequency.
    pub frequency: f64,
    /// The effect of the action.
    pub push: f64,
}

impl Default for SineMap {
    fn default() -> Self {
        Self { amplitude: 0.7, frequency: 1.5, push: 0.3 }
    }
}

impl DiscreteSystem for SineMap {
    fn step(&self, state: &[f64], action: &[f64], next: &mut [f64]) -> f64 {
        let ([x], [u]) = (read(state), read(action));
        write(next, [self.amplitude * (self.frequency * x).sin() + self.push * u]);
        (2.0 * x).cos() - 0.1 * u * u
    }
}

impl DiscreteBenchmark for SineMap {
    fn facts(&self) -> Result<DiscreteFacts, InvalidArgument> {
        let amplitude = InvalidArgument::non_negative("amplitude", self.amplitude)?;
        let frequency = InvalidArgument::non_negative("frequency", self.frequency)?;
        let push = InvalidArgument::non_negative("push", self.push)?;
        InvalidArgument::check(amplitude + push <= 1.0, "amplitude", || {
            format!("with the push it may come to at most 1, not {}", amplitude + push)
        })?;
        let dynamics = Slopes::new(amplitude * frequency, push);
        let side = Axis::walls(-1.0, 1.0);
        Ok(DiscreteFacts {
            states: vec![State::new("x", side)],
            action: Action::continuous("u", side, 3),
            invariant: true,
            lipschitz: Some(
                Lipschitz::of_dynamics(dynamics, Slopes::new(2.0, 0.2)).with_policy(1.0),
            ),
            reward_bound: Some(1.0),
            start: vec![0.6],
            horizon: 5,
            discount: 1.0,
        })
    }

    fn act(&self, stage: usize, state: &[f64]) -> f64 {
        let [x] = read(state);
        (0.5 * (0.5 * stage as f64).sin() - x).tanh()
    }
}
