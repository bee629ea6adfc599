//! Rowing out of a turning disc.

use std::f64::consts::{LN_2, SQRT_2, TAU};

use control_core::{Axis, ContinuousSystem, Dependence, Exit, InvalidArgument, Quantity};
use serde::{Deserialize, Serialize};

use super::{Constants, ContinuousBenchmark, ContinuousFacts, depends_on};
use crate::variables::{Action, State, read, write};

/// A boat with unit speed on water that turns about the origin. Leaving the unit disc earns 1.
///
/// (x, y)' = (cos u − `swirl` y, sin u + `swirl` x). The current never changes the radius, so with
/// every heading allowed, V = γ^(1 − |(x, y)|).
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Whirl {
    /// The water's angular speed.
    pub swirl: f64,
    /// The headings in the finite set of actions.
    pub headings: usize,
    /// The discount rate (λ).
    pub discount_rate: f64,
}

impl Default for Whirl {
    fn default() -> Self {
        Self { swirl: 0.5, headings: 16, discount_rate: LN_2 }
    }
}

impl ContinuousSystem for Whirl {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        let ([x, y], [heading]) = (read(state), read(action));
        let (sin, cos) = heading.sin_cos();
        write(rate, [cos - self.swirl * y, sin + self.swirl * x]);
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        let [x, y] = read(state);
        (x * x + y * y >= 1.0).then_some(Exit { index: 0, reward: 1.0 })
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        match quantity {
            Quantity::Rate(0) => depends_on(&[1], true),
            Quantity::Rate(_) => depends_on(&[0], true),
            _ => depends_on(&[], false),
        }
    }
}

impl ContinuousBenchmark for Whirl {
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument> {
        let swirl = InvalidArgument::non_negative("swirl", self.swirl)?;
        let side = Axis::exits(-1.125, 1.125);
        let states = vec![State::new("x", side), State::new("y", side)];
        let action = Action::continuous("heading", Axis::periodic(0.0, TAU), self.headings);
        crate::variables::check(&states, &action)
            .map_err(|cause| InvalidArgument::new("headings", cause.reason))?;
        Ok(ContinuousFacts {
            states,
            action,
            discount_rate: InvalidArgument::positive("discount_rate", self.discount_rate)?,
            constants: Constants {
                greatest_speed: SQRT_2 * (1.0 + swirl),
                least_speed: (1.0 - swirl).max(0.0),
                rate_slope: Some(swirl),
                greatest_reward: 0.0,
                reward_slope: 0.0,
                exit_slope: Some(0.0),
            },
            stochastic: false,
            window: None,
            start: vec![0.25, 0.0],
            time_step: 1.0 / 16.0,
        })
    }

    fn value(&self, state: &[f64]) -> Option<f64> {
        let [x, y] = read(state);
        let radius = x.hypot(y);
        Some(if radius >= 1.0 { 1.0 } else { (self.discount_rate * (radius - 1.0)).exp() })
    }

    fn act(&self, state: &[f64]) -> f64 {
        let [x, y] = read(state);
        y.atan2(x).rem_euclid(TAU)
    }
}
