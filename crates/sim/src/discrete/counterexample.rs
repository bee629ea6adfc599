//! The two systems on which the bound printed by Fonteneau et al. (2010) fails.

use control_core::{Axis, DiscreteSystem, InvalidArgument, Lipschitz, Slopes, Transitions};
use serde::{Deserialize, Serialize};

use super::{DiscreteBenchmark, DiscreteFacts};
use crate::Sampler;
use crate::variables::{Action, State, read, saturate, write};

/// y = min(1, 10 (x + u)) on \[0, 1\], with reward 2x − 1 and the policy u = 0.
///
/// From x = 0 the return over two stages is −2. On [`log`](Self::log), with the triangular kernel
/// at [`BANDWIDTH`](Self::BANDWIDTH), every assumption of the paper holds, and yet the kernel
/// estimate is further from −2 than the paper's βb.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counterexample {
    /// Against Lemma 3.7 and Theorem 3.8. The only action is 0.
    OpenLoop,
    /// Against Lemma 4.8 and Theorem 4.9. The action is any number in \[0, 1\].
    ClosedLoop,
}

impl Counterexample {
    /// The bandwidth (b).
    pub const BANDWIDTH: f64 = 0.2;

    /// The sample: x = i/1000 in open loop, and (x, u) = (i, j)/100 in closed loop.
    pub fn log(self) -> Result<Transitions<'static>, InvalidArgument> {
        let points = match self {
            Self::OpenLoop => 1001,
            Self::ClosedLoop => 101,
        };
        Sampler::new(0).lattice(&self, points)
    }

    /// The least Lipschitz constant that holds for every single weight on that sample (L_k).
    pub fn weight_slope(self) -> f64 {
        match self {
            Self::OpenLoop => 5990.0 / 40401.0,
            Self::ClosedLoop => 1335.0 / 5929.0,
        }
    }

    /// The least that holds for the vector of all weights, in the 1-norm (Λ).
    pub fn total_weight_slope(self) -> f64 {
        match self {
            Self::OpenLoop => 10.0,
            Self::ClosedLoop => 179_360.0 / 11767.0,
        }
    }
}

impl DiscreteSystem for Counterexample {
    fn step(&self, state: &[f64], action: &[f64], next: &mut [f64]) -> f64 {
        let ([x], [u]) = (read(state), read(action));
        write(next, [saturate(10.0 * (x + u), 1.0)]);
        2.0 * x - 1.0
    }
}

impl DiscreteBenchmark for Counterexample {
    fn facts(&self) -> Result<DiscreteFacts, InvalidArgument> {
        let side = Axis::walls(0.0, 1.0);
        let (action, action_slope) = match self {
            Self::OpenLoop => (Action::finite("u", Axis::walls(0.0, 0.0), 1), 0.0),
            Self::ClosedLoop => (Action::continuous("u", side, 2), 10.0),
        };
        let (dynamics, reward) = (Slopes::new(10.0, action_slope), Slopes::new(2.0, 0.0));
        Ok(DiscreteFacts {
            states: vec![State::new("x", side)],
            action,
            invariant: true,
            lipschitz: Some(Lipschitz::of_dynamics(dynamics, reward).with_policy(0.0)),
            reward_bound: Some(1.0),
            start: vec![0.0],
            horizon: 2,
            discount: 1.0,
        })
    }

    fn act(&self, _stage: usize, _state: &[f64]) -> f64 {
        0.0
    }
}
