//! The cart-pole of Barto, Sutton and Anderson (1983), without friction.

use control_core::{Axis, ContinuousSystem, Dependence, InvalidArgument, Quantity};
use serde::{Deserialize, Serialize};

use super::{Constants, ContinuousBenchmark, ContinuousFacts, angle, depends_on, search};
use crate::variables::{Action, State, read, within, write};

const TRACK: f64 = 2.4;
const TOP_SPEED: f64 = 4.0;
const TOP_SPIN: f64 = 10.0;
const POSITION_COST: f64 = 0.05;

/// A pole at angle θ, where 0 is upright, hinged to a cart at x. The state is (x, x', θ, θ').
///
/// The reward is cos θ − 0.05 x², and there are walls at |x| = 2.4, |x'| = 4 and |θ'| = 10. The
/// constants of f are found by a search. There is no closed form for V.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CartPole {
    /// Gravity.
    pub g: f64,
    /// The mass of the cart.
    pub cart_mass: f64,
    /// The mass of the pole.
    pub pole_mass: f64,
    /// Half the length of the pole.
    pub half_length: f64,
    /// The force on the cart: u is this to the left or right, or 0.
    pub force: f64,
    /// The discount rate (λ).
    pub discount_rate: f64,
}

impl Default for CartPole {
    fn default() -> Self {
        Self {
            g: 9.8,
            cart_mass: 1.0,
            pole_mass: 0.1,
            half_length: 0.5,
            force: 10.0,
            discount_rate: 0.5,
        }
    }
}

impl CartPole {
    /// x'' and θ''.
    fn accelerations(&self, angle: f64, spin: f64, u: f64) -> [f64; 2] {
        let (mass, length) = (self.cart_mass + self.pole_mass, self.half_length);
        let (share, (sin, cos)) = (self.pole_mass / mass, angle.sin_cos());
        let push = u / mass + share * length * spin * spin * sin;
        let turn = (self.g * sin - push * cos) / (length * (4.0 / 3.0 - share * cos * cos));
        [push - share * length * turn * cos, turn]
    }

    /// The greatest of `size(θ, θ', u)`. Each size here is convex in u, so its ends suffice.
    fn greatest(&self, size: impl Fn(f64, f64, f64) -> f64) -> f64 {
        search::greatest(&[angle(), Axis::walls(-TOP_SPIN, TOP_SPIN)], 65, |point| {
            let [angle, spin] = read(point);
            size(angle, spin, -self.force).max(size(angle, spin, self.force))
        })
    }

    /// The 1-norm of the Jacobian, by central differences.
    fn slope(&self, angle: f64, spin: f64, u: f64) -> f64 {
        const STEP: f64 = 1e-5;
        let column = |turn: f64, faster: f64| {
            let [a, b] = self.accelerations(angle + turn, spin + faster, u);
            let [c, d] = self.accelerations(angle - turn, spin - faster, u);
            ((a - c).abs() + (b - d).abs()) / (2.0 * STEP)
        };
        column(STEP, 0.0).max(1.0 + column(0.0, STEP))
    }
}

impl ContinuousSystem for CartPole {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        let ([_, speed, angle, spin], [u]) = (read(state), read(action));
        let [cart, pole] = self.accelerations(angle, spin, u);
        write(rate, [speed, cart, spin, pole]);
    }

    fn reward(&self, state: &[f64], _action: &[f64]) -> f64 {
        let [x, _, angle, _] = read(state);
        angle.cos() - POSITION_COST * x * x
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        match quantity {
            Quantity::Rate(0) => depends_on(&[1], false),
            Quantity::Rate(2) => depends_on(&[3], false),
            Quantity::Rate(_) => depends_on(&[2, 3], true),
            Quantity::Diffusion(_) => depends_on(&[], false),
            Quantity::Reward => depends_on(&[0, 2], false),
        }
    }
}

impl ContinuousBenchmark for CartPole {
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument> {
        InvalidArgument::non_negative("g", self.g)?;
        InvalidArgument::positive("cart_mass", self.cart_mass)?;
        InvalidArgument::non_negative("pole_mass", self.pole_mass)?;
        InvalidArgument::positive("half_length", self.half_length)?;
        let speed = |angle, spin: f64, u| {
            let [cart, pole] = self.accelerations(angle, spin, u);
            TOP_SPEED + cart.abs() + spin.abs() + pole.abs()
        };
        Ok(ContinuousFacts {
            states: vec![
                State::new("x", Axis::walls(-TRACK, TRACK)),
                State::new("v", Axis::walls(-TOP_SPEED, TOP_SPEED)),
                State::new("th", angle()),
                State::new("w", Axis::walls(-TOP_SPIN, TOP_SPIN)),
            ],
            action: Action::finite("u", within("force", self.force)?, 3),
            discount_rate: InvalidArgument::positive("discount_rate", self.discount_rate)?,
            constants: Constants {
                greatest_speed: self.greatest(speed),
                least_speed: 0.0,
                rate_slope: Some(self.greatest(|angle, spin, u| self.slope(angle, spin, u))),
                greatest_reward: 1.0 + POSITION_COST * TRACK * TRACK,
                reward_slope: 1.0,
                exit_slope: Some(0.0),
            },
            stochastic: false,
            window: None,
            start: vec![0.0, 0.0, 0.1, 0.0],
            time_step: 0.02,
        })
    }

    /// Drives the cart under the pole, which balances one that starts near the top.
    fn act(&self, state: &[f64]) -> f64 {
        let [x, speed, angle, spin] = read(state);
        self.force.copysign(0.05 * x + 0.1 * speed + angle + 0.25 * spin)
    }
}
