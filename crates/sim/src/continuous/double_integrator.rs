//! Bringing a mass to rest at the origin in the least time.

use control_core::{Axis, ContinuousSystem, Dependence, Exit, Interval, InvalidArgument, Quantity};
use serde::{Deserialize, Serialize};

use super::{Constants, ContinuousBenchmark, ContinuousFacts, depends_on};
use crate::variables::{Action, State, read, write};

const EXTENT: f64 = 2.0;
/// Covers the rounding in the coordinates of a grid's middle node.
const AT_ORIGIN: f64 = 1e-9;

/// x' = v, v' = ±1 on \[−2, 2\]². Rest at the origin earns 1, and leaving the box earns 0.
///
/// V = γ^T, where T is the time of the path that switches once, on the curve x = −v |v|/2; and
/// V = 0 where no braking keeps x in range. V is not Lipschitz across the curve, so a grid
/// converges slowly. A grid needs an odd number of nodes on each axis, to hold the origin.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DoubleIntegrator {
    /// The discount rate (λ).
    pub discount_rate: f64,
}

impl Default for DoubleIntegrator {
    fn default() -> Self {
        Self { discount_rate: 0.5 }
    }
}

/// Where full braking brings the mass to rest.
fn stopping_point(state: &[f64]) -> f64 {
    let [x, v] = read(state);
    x + v * v.abs() / 2.0
}

impl ContinuousSystem for DoubleIntegrator {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        let ([_, v], [u]) = (read(state), read(action));
        write(rate, [v, u]);
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        let [x, v] = read(state).map(f64::abs);
        if x + v <= AT_ORIGIN {
            return Some(Exit { index: 0, reward: 1.0 });
        }
        (x.max(v) >= EXTENT).then_some(Exit { index: 1, reward: 0.0 })
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        match quantity {
            Quantity::Rate(0) => depends_on(&[1], false),
            Quantity::Rate(_) => depends_on(&[], true),
            _ => depends_on(&[], false),
        }
    }
}

impl ContinuousBenchmark for DoubleIntegrator {
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument> {
        let side = Axis::exits(-EXTENT, EXTENT);
        Ok(ContinuousFacts {
            states: vec![State::new("x", side), State::new("v", side)],
            action: Action::finite("u", Axis::walls(-1.0, 1.0), 2),
            discount_rate: InvalidArgument::positive("discount_rate", self.discount_rate)?,
            constants: Constants {
                greatest_speed: EXTENT + 1.0,
                least_speed: 1.0,
                rate_slope: Some(1.0),
                greatest_reward: 0.0,
                reward_slope: 0.0,
                exit_slope: Some(1.0 / (EXTENT - AT_ORIGIN)),
            },
            stochastic: false,
            window: Some(vec![Interval::new(-0.75, 0.75); 2]),
            start: vec![0.5, 0.0],
            time_step: 1.0 / 32.0,
        })
    }

    fn value(&self, state: &[f64]) -> Option<f64> {
        if let Some(exit) = self.exit(state) {
            return Some(exit.reward);
        }
        let ([x, v], stop) = (read(state), stopping_point(state));
        let side = stop.signum();
        let time = side * v + 2.0 * (side * x + v * v / 2.0).abs().sqrt();
        Some(if stop.abs() >= EXTENT { 0.0 } else { (-self.discount_rate * time).exp() })
    }

    fn act(&self, state: &[f64]) -> f64 {
        let ([_, v], stop) = (read(state), stopping_point(state));
        -(if stop == 0.0 { v } else { stop }).signum()
    }
}
