//! Test systems in continuous time, for solving and learning on a grid.

mod car_on_hill;
mod cart_pole;
mod corridor;
mod double_integrator;
mod dubins_car;
mod linear_quadratic;
mod pendulum;
mod search;
mod whirl;

use control_core::{Axis, ContinuousSystem, Dependence, Feedback, Interval, InvalidArgument};

pub use car_on_hill::CarOnHill;
pub use cart_pole::CartPole;
pub use corridor::Corridor;
pub use double_integrator::DoubleIntegrator;
pub use dubins_car::DubinsCar;
pub use linear_quadratic::LinearQuadratic;
pub use pendulum::Pendulum;
pub use whirl::Whirl;

use crate::variables::{self, Action, State};

/// The constants of Munos's Hypotheses 1 and section 3.2, in 1-norms.
///
/// They hold for every action, and at every state of the box up to where a run ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Constants {
    /// The greatest |f| (M_f).
    pub greatest_speed: f64,
    /// The least |f| (m_f). It is 0 if there is an equilibrium, and Theorem 5 then says nothing.
    pub least_speed: f64,
    /// The Lipschitz constant of f in the state (L_f), unless f jumps.
    pub rate_slope: Option<f64>,
    /// The greatest |r| (M_r).
    pub greatest_reward: f64,
    /// The Lipschitz constant of r in the state (L_r).
    pub reward_slope: f64,
    /// The Lipschitz constant of R along the boundary (L_R), unless R jumps.
    pub exit_slope: Option<f64>,
}

/// What is known about a continuous-time system, beside its equations.
#[derive(Debug, Clone, PartialEq)]
pub struct ContinuousFacts {
    /// The box to put a grid on.
    pub states: Vec<State>,
    /// The action.
    pub action: Action,
    /// The discount rate (λ = ln 1/γ).
    pub discount_rate: f64,
    /// The constants that the convergence theory needs.
    pub constants: Constants,
    /// Whether there is Brownian noise.
    pub stochastic: bool,
    /// The part of the box in which to measure errors (Ω), if the edges disturb the rest.
    pub window: Option<Vec<Interval>>,
    /// The usual first state.
    pub start: Vec<f64>,
    /// The usual time between the rows of a log, and the longest step of the integrator.
    pub time_step: f64,
}

impl ContinuousFacts {
    /// The range of each state variable.
    pub fn axes(&self) -> Vec<Axis> {
        variables::axes(&self.states)
    }

    /// Whether `state` is in the [`window`](Self::window), if there is one.
    pub fn in_window(&self, state: &[f64]) -> bool {
        self.window.iter().flatten().zip(state).all(|(range, &x)| range.contains(x))
    }

    /// The integrator's steps in `duration`.
    pub(crate) fn substeps(&self, duration: f64) -> Result<usize, InvalidArgument> {
        const MOST: f64 = 1e4;
        let longest = InvalidArgument::positive("time step", self.time_step)?;
        let substeps = (InvalidArgument::positive("time step", duration)? / longest).ceil();
        InvalidArgument::check(substeps <= MOST, "time step", || {
            format!("it may be at most {} for this system, not {duration}", MOST * longest)
        })?;
        Ok((substeps as usize).max(1))
    }
}

/// A continuous-time system that knows its own constants and, if there is one, its exact answer.
pub trait ContinuousBenchmark: ContinuousSystem {
    /// Checks the parameters, and gives what follows from them.
    fn facts(&self) -> Result<ContinuousFacts, InvalidArgument>;

    /// The optimal value (V), if it has a closed form.
    fn value(&self, _state: &[f64]) -> Option<f64> {
        None
    }

    /// An action: the optimal one if the value has a closed form, and else a rule of thumb.
    fn act(&self, state: &[f64]) -> f64;

    /// [`act`](Self::act) as a policy.
    fn feedback(&self) -> Feedback<'_> {
        Feedback::new(|state, action| variables::write(action, [self.act(state)]))
    }
}

fn depends_on(states: &[usize], action: bool) -> Option<Dependence> {
    Some(Dependence { states: states.to_vec(), action })
}

fn angle() -> Axis {
    Axis::periodic(-std::f64::consts::PI, std::f64::consts::PI)
}
