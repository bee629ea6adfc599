//! Walking to either end of a line.

use control_core::{Axis, ContinuousSystem, Dependence, Exit, InvalidArgument, Quantity};
use serde::{Deserialize, Serialize};

use super::{Constants, ContinuousBenchmark, ContinuousFacts, depends_on};
use crate::variables::{Action, State, read, write};

/// x' = ±1 on \[0, 1\], with a reward at each end: V = max(R₀ γˣ, R₁ γ¹⁻ˣ).
///
/// V has a kink where the two ends are equally good.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Corridor {
    /// The reward at x = 0 (R₀).
    pub left_reward: f64,
    /// The reward at x = 1 (R₁).
    pub right_reward: f64,
    /// The discount rate (λ).
    pub discount_rate: f64,
}

impl Default for Corridor {
    fn default() -> Self {
        Self { left_reward: 1.0, right_reward: 1.5, discount_rate: 1.0 }
    }
}

impl Corridor {
    /// The value of walking left, and of walking right.
    fn choices(&self, state: &[f64]) -> (f64, f64) {
        let [x] = read(state);
        let discount = |time: f64| (-self.discount_rate * time).exp();
        (self.left_reward * discount(x), self.right_reward * discount(1.0 - x))
    }
}

impl ContinuousSystem for Corridor {
    fn rate(&self, _state: &[f64], action: &[f64], rate: &mut [f64]) {
        write(rate, read::<1>(action));
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        match read(state) {
            [x] if x <= 0.0 => Some(Exit { index: 0, reward: self.left_reward }),
            [x] if x >= 1.0 => Some(Exit { index: 1, reward: self.right_reward }),
            _ => None,
        }
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        depends_on(&[], quantity == Quantity::Rate(0))
    }
}

impl ContinuousBenchmark for Corridor {
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument> {
        let left = InvalidArgument::positive("left_reward", self.left_reward)?;
        let right = InvalidArgument::positive("right_reward", self.right_reward)?;
        Ok(ContinuousFacts {
            states: vec![State::new("x", Axis::exits(0.0, 1.0))],
            action: Action::finite("u", Axis::walls(-1.0, 1.0), 2),
            discount_rate: InvalidArgument::positive("discount_rate", self.discount_rate)?,
            constants: Constants {
                greatest_speed: 1.0,
                least_speed: 1.0,
                rate_slope: Some(0.0),
                greatest_reward: 0.0,
                reward_slope: 0.0,
                exit_slope: Some((left - right).abs()),
            },
            stochastic: false,
            window: None,
            start: vec![0.5],
            time_step: 1.0 / 64.0,
        })
    }

    fn value(&self, state: &[f64]) -> Option<f64> {
        let (left, right) = self.choices(state);
        Some(self.exit(state).map_or(left.max(right), |exit| exit.reward))
    }

    fn act(&self, state: &[f64]) -> f64 {
        let (left, right) = self.choices(state);
        (right - left).signum()
    }
}
