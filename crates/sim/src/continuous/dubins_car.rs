//! A car that cannot stop.

use std::f64::consts::{SQRT_2, TAU};

use control_core::{
    Axis, ContinuousSystem, Dependence, Exit, InvalidArgument, Quantity, shortest_arc,
};
use serde::{Deserialize, Serialize};

use super::{Constants, ContinuousBenchmark, ContinuousFacts, angle, depends_on};
use crate::variables::{Action, State, read, within, write};

const EXTENT: f64 = 3.0;
/// Settles the nodes that lie on the goal's circle, whatever their rounding.
const MARGIN: f64 = 1e-12;

/// (x, y, θ)' = (`speed` cos θ, `speed` sin θ, u), in a walled square of side 6.
///
/// Reaching the disc about the origin earns 1. There is no closed form for V.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DubinsCar {
    /// The speed.
    pub speed: f64,
    /// The rate of turn: u is this to the left or right, or 0.
    pub turn_rate: f64,
    /// The radius of the goal, which must be below 3.
    pub radius: f64,
    /// The discount rate (λ).
    pub discount_rate: f64,
}

impl Default for DubinsCar {
    fn default() -> Self {
        Self { speed: 1.0, turn_rate: 1.0, radius: 0.5, discount_rate: 0.2 }
    }
}

impl ContinuousSystem for DubinsCar {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        let ([_, _, heading], [u]) = (read(state), read(action));
        let (sin, cos) = heading.sin_cos();
        write(rate, [self.speed * cos, self.speed * sin, u]);
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        let [x, y, _] = read(state);
        let arrived = x * x + y * y <= self.radius * self.radius + MARGIN;
        arrived.then_some(Exit { index: 0, reward: 1.0 })
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        match quantity {
            Quantity::Rate(0 | 1) => depends_on(&[2], false),
            Quantity::Rate(_) => depends_on(&[], true),
            _ => depends_on(&[], false),
        }
    }
}

impl ContinuousBenchmark for DubinsCar {
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument> {
        let speed = InvalidArgument::positive("speed", self.speed)?;
        let radius = InvalidArgument::positive("radius", self.radius)?;
        InvalidArgument::check(radius < EXTENT, "radius", || {
            format!("it must be below {EXTENT}, not {radius}")
        })?;
        let side = Axis::walls(-EXTENT, EXTENT);
        Ok(ContinuousFacts {
            states: vec![State::new("x", side), State::new("y", side), State::new("th", angle())],
            action: Action::finite("u", within("turn_rate", self.turn_rate)?, 3),
            discount_rate: InvalidArgument::positive("discount_rate", self.discount_rate)?,
            constants: Constants {
                greatest_speed: SQRT_2 * speed + self.turn_rate,
                least_speed: speed,
                rate_slope: Some(SQRT_2 * speed),
                greatest_reward: 0.0,
                reward_slope: 0.0,
                exit_slope: Some(0.0),
            },
            stochastic: false,
            window: None,
            start: vec![2.0, 2.0, 0.0],
            time_step: 0.1,
        })
    }

    /// Turns toward the goal.
    fn act(&self, state: &[f64]) -> f64 {
        let [x, y, heading] = read(state);
        let off_course = shortest_arc((-y).atan2(-x) - heading, TAU);
        if off_course.abs() < 0.05 { 0.0 } else { self.turn_rate.copysign(off_course) }
    }
}
