//! What a guarantee rests on.

use control_core::{Interval, InvalidArgument, Lipschitz, Noise, Slopes};

use crate::index::Table;
use crate::memory::spread;
use crate::plan::StageCost;
use crate::sample::Sample;
use crate::space::Ruler;

/// What you promise about the system and its log. A [`Lipschitz`] converts into one.
///
/// A [`Guarantee`](crate::Guarantee) holds if all of this is true:
///
/// - The system is deterministic and does not change with time.
/// - The constants hold on a set of states that holds the starts and the logged states, and that
///   the system maps into itself. The policy's constant holds everywhere, at every stage.
/// - No logged value is off by more than the noise.
///
/// The log and the policy are tested against these, which can expose a false promise but never
/// prove a true one.
#[derive(Debug, Clone, PartialEq)]
pub struct Assumptions {
    pub(crate) lipschitz: Lipschitz,
    pub(crate) noise: Noise,
    pub(crate) ranges: Vec<(usize, Interval)>,
    pub(crate) action_values: Vec<(usize, Vec<f64>)>,
    pub(crate) work: f64,
    double_precision: bool,
}

impl From<Lipschitz> for Assumptions {
    fn from(lipschitz: Lipschitz) -> Self {
        Self::new(lipschitz)
    }
}

impl Assumptions {
    /// These constants, on a log whose only error is its rounding.
    pub fn new(lipschitz: Lipschitz) -> Self {
        Self {
            lipschitz,
            noise: Noise::default(),
            ranges: Vec::new(),
            action_values: Vec::new(),
            work: 1.0,
            double_precision: false,
        }
    }

    /// Allows each logged value to be off by up to this much.
    pub fn with_noise(self, noise: Noise) -> Self {
        Self { noise, ..self }
    }

    /// Promises that the state variable `axis` never leaves `range`. On a periodic axis it says
    /// instead which turn of the circle the policy sees: by default the one centred on 0, or
    /// starting at 0 if no logged value is negative.
    pub fn with_invariant(mut self, axis: usize, range: Interval) -> Self {
        self.ranges.push((axis, range));
        self
    }

    /// Lists every value that the policy may give the finite action `axis`. Feedback that
    /// switches needs this, since it might take a value that was never logged.
    pub fn with_action_values(mut self, axis: usize, values: &[f64]) -> Self {
        self.action_values.push((axis, values.to_vec()));
        self
    }

    /// Promises that the log was never held in single precision. By default a column of numbers
    /// with nine digits or fewer, or that fit an `f32`, is allowed the error of one.
    pub fn in_double_precision(self) -> Self {
        Self { double_precision: true, ..self }
    }

    /// Multiplies the work that the cells may take, from 0 (no cells) to 100. The default, 1, is
    /// 10⁸ links from a cell to a line of its successors: one to five seconds of one core. More
    /// work means finer cells, until they are small beside the spacing of the samples.
    pub fn with_work(self, work: f64) -> Self {
        Self { work, ..self }
    }

    pub(crate) fn check(&self, states: usize, actions: usize) -> Result<(), InvalidArgument> {
        check_constants(&self.lipschitz)?;
        for noise in [self.noise.state, self.noise.action, self.noise.reward] {
            InvalidArgument::non_negative("noise", noise)?;
        }
        InvalidArgument::check((0.0..=100.0).contains(&self.work), "work", || {
            format!("it must be from 0 to 100, not {}", self.work)
        })?;
        for &(axis, Interval { lower, upper }) in &self.ranges {
            InvalidArgument::check(axis < states && lower < upper, "invariant range", || {
                format!("{lower} to {upper} on axis {axis} is empty, or there is no such axis")
            })?;
        }
        for (axis, values) in &self.action_values {
            let usable = !values.is_empty() && values.iter().all(|value| value.is_finite());
            InvalidArgument::check(*axis < actions && usable, "action values", || {
                format!("those of axis {axis} are missing or not finite, or there is no such axis")
            })?;
        }
        Ok(())
    }

    /// The declared noise, plus the rounding of the numbers as they were stored.
    pub(crate) fn total_noise(&self, sample: &Sample<'_>) -> Noise {
        let (space, [states, actions, next]) = (sample.space(), sample.tables());
        let rows: Vec<usize> = (sample.index.real_positions())
            .filter(|&at| !sample.is_terminal(at))
            .map(|at| sample.index.row(at))
            .collect();
        let rounding = |values: &dyn Fn(usize) -> f64, count: usize| {
            let single = !self.double_precision && spread(count, 32).map(values).all(fits_single);
            let step = if single { f64::from(f32::EPSILON) } else { 4.0 * f64::EPSILON };
            step * (0..count).map(|at| values(at).abs()).fold(0.0, f64::max)
        };
        let column = |table: Table<'_>, ruler: &Ruler| {
            let wrapping =
                if ruler.period.is_finite() { 4.0 * f64::EPSILON * ruler.period } else { 0.0 };
            rounding(&|at| table.row(rows[at])[ruler.column], rows.len()) * ruler.inverse_scale
                + wrapping
        };
        let [state, action] = space.lengths(|axis| match &space.rulers[axis] {
            ruler if axis < space.states => column(states, ruler).max(column(next, ruler)),
            ruler => column(actions, ruler),
        });
        // A reward may have been computed from rounded states and actions.
        let inherited = self.lipschitz.reward.state * state + self.lipschitz.reward.action * action;
        let reward = rounding(&|at| sample.rewards[at], sample.index.positions()) + inherited;
        Noise {
            state: self.noise.state + state,
            action: if space.has_continuous_actions() { self.noise.action + action } else { 0.0 },
            reward: self.noise.reward + reward,
        }
    }
}

fn fits_single(value: f64) -> bool {
    f64::from(value as f32) == value || format!("{value:.8e}").parse() == Ok(value)
}

pub(crate) fn check_constants(lipschitz: &Lipschitz) -> Result<(), InvalidArgument> {
    let Lipschitz { dynamics, step, reward, policy } = *lipschitz;
    InvalidArgument::check(dynamics.or(step).is_some(), "Lipschitz constants", || {
        "they need either `dynamics` or `step`".into()
    })?;
    let slopes = [dynamics, step, Some(reward)].into_iter().flatten();
    (slopes.flat_map(|slopes| [slopes.state, slopes.action]).chain(policy))
        .try_for_each(|value| InvalidArgument::non_negative("Lipschitz constant", value).map(drop))
}

/// The constants of the next state (L_f), from those of the step if need be.
pub(crate) fn next_state_slopes(lipschitz: &Lipschitz) -> Slopes {
    let from_step = lipschitz.step.map(|step| Slopes::new(1.0 + step.state, step.action));
    let known = [lipschitz.dynamics, from_step].into_iter().flatten();
    known.min_by(|a, b| a.state.total_cmp(&b.state)).unwrap_or(Slopes::from(f64::INFINITY))
}

/// The constants Qx and Qu of the true Q-function at each stage, and the cost of noise there.
/// `policy` is L_h. There are none if they come near to overflowing.
pub(crate) fn stage_costs(
    lipschitz: &Lipschitz,
    policy: f64,
    noise: Noise,
    discount: f64,
    horizon: usize,
) -> Option<Vec<StageCost>> {
    let (dynamics, reward) = (next_state_slopes(lipschitz), lipschitz.reward);
    let mut later = 0.0; // γ W_{N−1}
    let mut costs = Vec::with_capacity(horizon);
    for _ in 0..horizon {
        let state = reward.state + dynamics.state * later;
        let action = reward.action + dynamics.action * later;
        if state.max(action) > 1e100 {
            return None;
        }
        let noise = (state + later) * noise.state + action * noise.action + noise.reward;
        costs.push(StageCost { slopes: [state, action], noise });
        later = discount * (state + policy * action);
    }
    costs.reverse();
    Some(costs)
}

/// b Σ_t γ^t max(Qx, Qu), plus the cost of noise.
pub(crate) fn bandwidth_bound(
    costs: &[StageCost],
    bandwidth: f64,
    discount: f64,
    continuous: bool,
) -> f64 {
    costs.iter().rfold(0.0, |later, &StageCost { slopes: [state, action], noise }| {
        bandwidth * if continuous { state.max(action) } else { state } + noise + discount * later
    })
}
