//! The car on the hill of Ernst, Geurts and Wehenkel (2005).

use control_core::{Axis, ContinuousSystem, Dependence, Exit, InvalidArgument, Quantity};
use serde::{Deserialize, Serialize};

use super::{Constants, ContinuousBenchmark, ContinuousFacts, depends_on, search};
use crate::variables::{Action, State, read, within, write};

const TOP_SPEED: f64 = 3.0;

/// A car at position p with speed s, on a hill that is too steep for its engine.
///
/// The hill's height is p² + p for p < 0, and p/√(1 + 5p²) beyond. Reaching p = 1 with |s| < 3
/// earns 1, and leaving \[−1, 1\] × \[−3, 3\] in any other way earns −1. The hill's curvature jumps
/// at p = 0, and the exit reward at the corners, so neither f nor R has a Lipschitz constant.
/// The greatest speed is found by a search. There is no closed form for V.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CarOnHill {
    /// Gravity.
    pub g: f64,
    /// The engine's force over the car's mass, forward or back. It must be below `g`.
    pub thrust: f64,
    /// The discount rate (λ).
    pub discount_rate: f64,
}

impl Default for CarOnHill {
    fn default() -> Self {
        Self { g: 9.81, thrust: 4.0, discount_rate: 0.5 }
    }
}

impl CarOnHill {
    fn acceleration(&self, position: f64, speed: f64, u: f64) -> f64 {
        let (slope, bend) = if position < 0.0 {
            (2.0 * position + 1.0, 2.0)
        } else {
            let spread = 1.0 + 5.0 * position * position;
            let slope = 1.0 / (spread * spread.sqrt());
            (slope, -15.0 * position * slope / spread)
        };
        (u - self.g * slope - speed * speed * slope * bend) / (1.0 + slope * slope)
    }
}

impl ContinuousSystem for CarOnHill {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        let ([position, speed], [u]) = (read(state), read(action));
        write(rate, [speed, self.acceleration(position, speed, u)]);
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        let [position, speed] = read(state);
        if position <= -1.0 || speed.abs() >= TOP_SPEED {
            return Some(Exit { index: 1, reward: -1.0 });
        }
        (position >= 1.0).then_some(Exit { index: 0, reward: 1.0 })
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        match quantity {
            Quantity::Rate(0) => depends_on(&[1], false),
            Quantity::Rate(_) => depends_on(&[0, 1], true),
            _ => depends_on(&[], false),
        }
    }
}

impl ContinuousBenchmark for CarOnHill {
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument> {
        let thrusts = within("thrust", self.thrust)?;
        let g = InvalidArgument::positive("g", self.g)?;
        InvalidArgument::check(self.thrust < g, "thrust", || {
            format!("it must be below g, {g}, or the car could drive straight up")
        })?;
        let closed = [Axis::walls(-1.0, 1.0), Axis::walls(-TOP_SPEED, TOP_SPEED)];
        let greatest_speed = search::greatest(&closed, 65, |state| {
            let [position, speed] = read(state);
            let size = |u| self.acceleration(position, speed, u).abs();
            speed.abs() + size(thrusts.low).max(size(thrusts.high))
        });
        Ok(ContinuousFacts {
            states: vec![
                State::new("p", Axis::exits(-1.0, 1.0)),
                State::new("s", Axis::exits(-TOP_SPEED, TOP_SPEED)),
            ],
            action: Action::finite("u", thrusts, 2),
            discount_rate: InvalidArgument::positive("discount_rate", self.discount_rate)?,
            constants: Constants {
                greatest_speed,
                least_speed: 0.0,
                rate_slope: None,
                greatest_reward: 0.0,
                reward_slope: 0.0,
                exit_slope: None,
            },
            stochastic: false,
            window: None,
            start: vec![-0.5, 0.0],
            time_step: 0.01,
        })
    }

    /// Pushes the way that the car is going, but brakes before the left end.
    fn act(&self, state: &[f64]) -> f64 {
        let [position, speed] = read(state);
        if speed < 0.0 && position > -0.6 { -self.thrust } else { self.thrust }
    }
}
