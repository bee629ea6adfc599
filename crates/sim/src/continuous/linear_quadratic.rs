//! The discounted linear-quadratic regulator, with or without noise.

use control_core::{ContinuousSystem, Dependence, Interval, InvalidArgument, Quantity};
use serde::{Deserialize, Serialize};

use super::{Constants, ContinuousBenchmark, ContinuousFacts, depends_on};
use crate::variables::{Action, State, read, within, write};

const EXTENT: f64 = 2.0;

/// dx = v dt, dv = u dt + `noise` dW, with r = −x² − v² − `effort_cost` u².
///
/// On the whole plane V = −(x, v) P (x, v)ᵀ − `noise`² P₂₂/λ, where P solves the discounted Riccati
/// equation. The box \[−2, 2\]² has walls, which change V near them, so compare within the window
/// \[−0.5, 0.5\]². The action's range holds the optimal action at every state of the box.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LinearQuadratic {
    /// The weight of u² in the cost.
    pub effort_cost: f64,
    /// The size of the Brownian noise on v (σ).
    pub noise: f64,
    /// The discount rate (λ).
    pub discount_rate: f64,
}

impl Default for LinearQuadratic {
    fn default() -> Self {
        Self { effort_cost: 1.0, noise: 0.0, discount_rate: 1.0 }
    }
}

impl LinearQuadratic {
    /// The same problem with noise of size 0.3.
    pub fn noisy() -> Self {
        Self { noise: 0.3, ..Self::default() }
    }

    /// P₁₁, P₁₂ and P₂₂, from λP = Q + AᵀP + PA − P B Bᵀ P/ρ.
    fn riccati(&self) -> [f64; 3] {
        let (rate, cost) = (self.discount_rate, self.effort_cost);
        // The (2, 2) and (1, 2) entries give the rest from P₁₂.
        let from = |p12: f64| {
            let rest = 1.0 + 2.0 * p12;
            let p22 = 2.0 * rest / (rate + (rate * rate + 4.0 * rest / cost).sqrt());
            [p12 * (rate + p22 / cost), p12, p22]
        };
        // The (1, 1) entry, λP₁₁ + P₁₂²/ρ = 1, rises with P₁₂.
        let (mut low, mut high) = (0.0, cost.sqrt());
        for _ in 0..64 {
            let [p11, p12, _] = from((low + high) / 2.0);
            *(if rate * p11 + p12 * p12 / cost < 1.0 { &mut low } else { &mut high }) = p12;
        }
        from(high)
    }
}

impl ContinuousSystem for LinearQuadratic {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        let ([_, v], [u]) = (read(state), read(action));
        write(rate, [v, u]);
    }

    fn reward(&self, state: &[f64], action: &[f64]) -> f64 {
        let ([x, v], [u]) = (read(state), read(action));
        -x * x - v * v - self.effort_cost * u * u
    }

    fn diffusion(&self, _state: &[f64], _action: &[f64], diffusion: &mut [f64]) {
        write(diffusion, [0.0, self.noise]);
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        match quantity {
            Quantity::Rate(0) => depends_on(&[1], false),
            Quantity::Rate(_) => depends_on(&[], true),
            Quantity::Diffusion(_) => depends_on(&[], false),
            Quantity::Reward => depends_on(&[0, 1], true),
        }
    }
}

impl ContinuousBenchmark for LinearQuadratic {
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument> {
        let cost = InvalidArgument::positive("effort_cost", self.effort_cost)?;
        let discount_rate = InvalidArgument::positive("discount_rate", self.discount_rate)?;
        let limit = self.act(&[-EXTENT, -EXTENT]).ceil();
        let side = within("extent", EXTENT)?;
        Ok(ContinuousFacts {
            states: vec![State::new("x", side), State::new("v", side)],
            action: Action::continuous("u", within("greatest action", limit)?, 17),
            discount_rate,
            constants: Constants {
                greatest_speed: EXTENT + limit,
                least_speed: 0.0,
                rate_slope: Some(1.0),
                greatest_reward: 2.0 * EXTENT * EXTENT + cost * limit * limit,
                reward_slope: 2.0 * EXTENT,
                exit_slope: Some(0.0),
            },
            stochastic: InvalidArgument::non_negative("noise", self.noise)? > 0.0,
            window: Some(vec![Interval::new(-0.5, 0.5); 2]),
            start: vec![0.5, 0.0],
            time_step: 1.0 / 32.0,
        })
    }

    fn value(&self, state: &[f64]) -> Option<f64> {
        let ([x, v], [p11, p12, p22]) = (read(state), self.riccati());
        let from_noise = self.noise * self.noise * p22 / self.discount_rate;
        Some(-(p11 * x * x + 2.0 * p12 * x * v + p22 * v * v) - from_noise)
    }

    fn act(&self, state: &[f64]) -> f64 {
        let ([x, v], [_, p12, p22]) = (read(state), self.riccati());
        -(p12 * x + p22 * v) / self.effort_cost
    }
}
