//! Swinging a pendulum up with a weak motor.

use control_core::{ContinuousSystem, Dependence, InvalidArgument, Quantity};
use serde::{Deserialize, Serialize};

use super::{Constants, ContinuousBenchmark, ContinuousFacts, angle, depends_on};
use crate::variables::{Action, State, read, saturate, within, write};

const COST: f64 = 0.01;

/// θ' = ω, ω' = `g` sin θ − `damping` ω + u, where θ = 0 is upright.
///
/// The reward is cos θ − 0.01 ω² − 0.01 u². There is no closed form for V.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pendulum {
    /// Gravity over the length.
    pub g: f64,
    /// The friction.
    pub damping: f64,
    /// The greatest |u|.
    pub torque: f64,
    /// The greatest |ω|, where there is a wall.
    pub top_speed: f64,
    /// The size of the Brownian noise on ω (σ).
    pub noise: f64,
    /// The discount rate (λ).
    pub discount_rate: f64,
}

impl Default for Pendulum {
    fn default() -> Self {
        Self { g: 9.81, damping: 0.1, torque: 3.0, top_speed: 8.0, noise: 0.0, discount_rate: 0.1 }
    }
}

impl ContinuousSystem for Pendulum {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        let ([angle, speed], [u]) = (read(state), read(action));
        write(rate, [speed, self.g * angle.sin() - self.damping * speed + u]);
    }

    fn reward(&self, state: &[f64], action: &[f64]) -> f64 {
        let ([angle, speed], [u]) = (read(state), read(action));
        angle.cos() - COST * speed * speed - COST * u * u
    }

    fn diffusion(&self, _state: &[f64], _action: &[f64], diffusion: &mut [f64]) {
        write(diffusion, [0.0, self.noise]);
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        match quantity {
            Quantity::Rate(0) => depends_on(&[1], false),
            Quantity::Rate(_) | Quantity::Reward => depends_on(&[0, 1], true),
            Quantity::Diffusion(_) => depends_on(&[], false),
        }
    }
}

impl ContinuousBenchmark for Pendulum {
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument> {
        let Self { torque, top_speed, .. } = *self;
        let g = InvalidArgument::non_negative("g", self.g)?;
        let damping = InvalidArgument::non_negative("damping", self.damping)?;
        Ok(ContinuousFacts {
            states: vec![
                State::new("th", angle()),
                State::new("w", within("top_speed", top_speed)?),
            ],
            action: Action::continuous("u", within("torque", torque)?, 5),
            discount_rate: InvalidArgument::positive("discount_rate", self.discount_rate)?,
            constants: Constants {
                greatest_speed: (1.0 + damping) * top_speed + g + torque,
                least_speed: 0.0,
                rate_slope: Some(g.max(1.0 + damping)),
                greatest_reward: 1.0 + COST * (top_speed * top_speed + torque * torque),
                reward_slope: (2.0 * COST * top_speed).max(1.0),
                exit_slope: Some(0.0),
            },
            stochastic: InvalidArgument::non_negative("noise", self.noise)? > 0.0,
            window: None,
            start: vec![3.0, 0.1],
            time_step: 0.02,
        })
    }

    /// Pumps the energy up to that of the top, and balances once it is near.
    fn act(&self, state: &[f64]) -> f64 {
        let [angle, speed] = read(state);
        let missing_energy = self.g * (1.0 - angle.cos()) - speed * speed / 2.0;
        let balance = -3.0 * self.g * angle.sin() - 2.0 * self.g.sqrt() * speed;
        saturate(if angle.cos() > 0.97 { balance } else { missing_energy * speed }, self.torque)
    }
}
