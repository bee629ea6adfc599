//! Contracting and expanding linear maps, in any dimension.

use control_core::{Axis, DiscreteSystem, InvalidArgument, Lipschitz, Norm, Slopes};
use serde::{Deserialize, Serialize};

use super::{DiscreteBenchmark, DiscreteFacts};
use crate::variables::{Action, State, read, saturate};

const MAX_DIMENSION: usize = 1000;
const EFFORT_COST: f64 = 0.1;

/// A linear map that is clipped to the cube \[−1, 1\]ᵈ.
///
/// y = `gain` Q x + `push` u e, where e is the last axis, and Q turns each pair of neighbouring
/// axes by `turn` radians. Q keeps lengths, so `gain` is exactly the Lipschitz constant.
/// The reward is −|x| − 0.1 |u|, and the feedback is −`feedback` x·e, clipped to \[−1, 1\].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LinearMap {
    /// The number of state variables (d).
    pub dimension: usize,
    /// The factor by which distances grow each stage.
    pub gain: f64,
    /// The angle of each turn.
    pub turn: f64,
    /// The effect of the action.
    pub push: f64,
    /// The gain of the feedback law.
    pub feedback: f64,
}

impl LinearMap {
    /// A map that shrinks distances to 0.8 of their length.
    pub fn contracting(dimension: usize) -> Self {
        Self { dimension, gain: 0.8, turn: 0.5, push: 0.3, feedback: 0.5 }
    }

    /// A map that stretches distances to 1.2 of their length.
    pub fn expanding(dimension: usize) -> Self {
        Self { gain: 1.2, ..Self::contracting(dimension) }
    }
}

impl DiscreteSystem for LinearMap {
    fn step(&self, state: &[f64], action: &[f64], next: &mut [f64]) -> f64 {
        let [u] = read(action);
        if state.len() != self.dimension || next.len() != self.dimension {
            next.fill(f64::NAN);
            return f64::NAN;
        }
        next.iter_mut().zip(state).for_each(|(y, x)| *y = self.gain * x);
        let (sin, cos) = self.turn.sin_cos();
        for axis in 1..next.len() {
            let (a, b) = (next[axis - 1], next[axis]);
            (next[axis - 1], next[axis]) = (cos * a + sin * b, cos * b - sin * a);
        }
        if let Some(last) = next.last_mut() {
            *last += self.push * u;
        }
        next.iter_mut().for_each(|y| *y = saturate(*y, 1.0));
        -Norm::Euclidean.length(state.iter().copied()) - EFFORT_COST * u.abs()
    }
}

impl DiscreteBenchmark for LinearMap {
    fn facts(&self) -> Result<DiscreteFacts, InvalidArgument> {
        let dimension = self.dimension;
        InvalidArgument::check((1..=MAX_DIMENSION).contains(&dimension), "dimension", || {
            format!("it must be from 1 to {MAX_DIMENSION}, not {dimension}")
        })?;
        InvalidArgument::non_negative("turn", self.turn)?;
        let dynamics = Slopes::new(
            InvalidArgument::non_negative("gain", self.gain)?,
            InvalidArgument::non_negative("push", self.push)?,
        );
        let lipschitz = Lipschitz::of_dynamics(dynamics, Slopes::new(1.0, EFFORT_COST))
            .with_policy(InvalidArgument::non_negative("feedback", self.feedback)?);
        let side = Axis::walls(-1.0, 1.0);
        Ok(DiscreteFacts {
            states: (1..=dimension).map(|i| State::new(format!("x{i}"), side)).collect(),
            action: Action::continuous("u", side, 3),
            invariant: true,
            lipschitz: Some(lipschitz),
            reward_bound: Some((dimension as f64).sqrt() + EFFORT_COST),
            start: (0..dimension).map(|axis| if axis == 0 { 0.5 } else { 0.0 }).collect(),
            horizon: 5,
            discount: 1.0,
        })
    }

    fn act(&self, _stage: usize, state: &[f64]) -> f64 {
        state.last().map_or(f64::NAN, |last| saturate(-self.feedback * last, 1.0))
    }
}
