//! A damped pendulum near the bottom of its swing, in Euler steps.

use control_core::{Axis, DiscreteSystem, InvalidArgument, Lipschitz, Slopes};
use serde::{Deserialize, Serialize};

use super::{DiscreteBenchmark, DiscreteFacts};
use crate::variables::{Action, State, read, saturate, write};

const ANGLE_GAIN: f64 = 0.3;

/// (θ, ω) moves by `time_step` (ω, u − sin θ − `damping` ω) each stage; θ = 0 hangs down.
///
/// The reward is −|(θ, ω)|, and the feedback is −0.3 θ − ω, clipped to \[−1, 1\].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DampedPendulum {
    /// The length of a stage.
    pub time_step: f64,
    /// The friction.
    pub damping: f64,
    /// Whether the next state is clipped to \[−1, 1\]², which gives constants for the next state.
    /// Without clipping, they are for the step, and hold on the whole plane.
    pub clipped: bool,
}

impl Default for DampedPendulum {
    fn default() -> Self {
        Self { time_step: 0.2, damping: 0.5, clipped: true }
    }
}

impl DampedPendulum {
    /// The same pendulum with no clipping.
    pub fn unclipped() -> Self {
        Self { clipped: false, ..Self::default() }
    }
}

impl DiscreteSystem for DampedPendulum {
    fn step(&self, state: &[f64], action: &[f64], next: &mut [f64]) -> f64 {
        let ([angle, speed], [u]) = (read(state), read(action));
        let limit = if self.clipped { 1.0 } else { f64::INFINITY };
        let acceleration = u - angle.sin() - self.damping * speed;
        let moved = [angle + self.time_step * speed, speed + self.time_step * acceleration];
        write(next, moved.map(|y| saturate(y, limit)));
        -angle.hypot(speed)
    }
}

/// The greatest singular value of a matrix with these rows.
fn spectral_norm([[a, b], [c, d]]: [[f64; 2]; 2]) -> f64 {
    ((a + d).hypot(b - c) + (a - d).hypot(b + c)) / 2.0
}

impl DiscreteBenchmark for DampedPendulum {
    fn facts(&self) -> Result<DiscreteFacts, InvalidArgument> {
        let h = InvalidArgument::positive("time_step", self.time_step)?;
        let damping = InvalidArgument::non_negative("damping", self.damping)?;
        let reward = Slopes::new(1.0, 0.0);
        // The Jacobian's norm is convex in cos θ, so it is greatest at an end of that range.
        let lipschitz = if self.clipped {
            let norm = |cos: f64| spectral_norm([[1.0, h], [-h * cos, 1.0 - h * damping]]);
            Lipschitz::of_dynamics(Slopes::new(norm(1.0).max(norm(1.0_f64.cos())), h), reward)
        } else {
            let norm = spectral_norm([[0.0, h], [-h, -h * damping]]);
            Lipschitz::of_step(Slopes::new(norm, h), reward)
        };
        let side = Axis::walls(-1.0, 1.0);
        Ok(DiscreteFacts {
            states: vec![State::new("th", side), State::new("w", side)],
            action: Action::continuous("u", side, 3),
            invariant: self.clipped,
            lipschitz: Some(lipschitz.with_policy(ANGLE_GAIN.hypot(1.0))),
            reward_bound: self.clipped.then_some(std::f64::consts::SQRT_2),
            start: vec![0.6, 0.2],
            horizon: 50,
            discount: 1.0,
        })
    }

    fn act(&self, _stage: usize, state: &[f64]) -> f64 {
        let [angle, speed] = read(state);
        saturate(-ANGLE_GAIN * angle - speed, 1.0)
    }
}
