//! The paper's operators and constants, for checking its claims and your own.
//!
//! Nothing here is needed to evaluate a policy. The weights and the operator K are computed as the
//! paper writes them, over every row, so they also serve as a check on the fast estimator.

mod bounds;
mod slopes;

use control_core::{DiscreteSystem, InvalidArgument, Policy};
use ndarray::ArrayView2;

pub use self::bounds::PrintedBound;
pub use self::slopes::WeightSlopes;
use crate::index::Table;
use crate::plan::{Plan, Question};
use crate::{Error, Evaluator, NEGLIGIBLE_SHARE};

/// An [`Evaluator`] with a fixed bandwidth, and a policy.
///
/// ```
/// use kbe_core::ndarray::{Array2, array};
/// use kbe_core::theory::Theory;
/// use kbe_core::{Evaluator, Metric, Sequence, Transitions};
///
/// let system = |x: &[f64], _: &[f64], y: &mut [f64]| {
///     y[0] = 0.5 * x[0];
///     x[0]
/// };
/// let x = Array2::from_shape_fn((11, 1), |(i, _)| i as f64 / 10.0);
/// let log = Transitions::new(x.view(), 0.0 * &x, x.column(0), 0.5 * &x)?;
/// let evaluator =
///     Evaluator::new(&log, 3)?.with_action_metric(Metric::finite(1))?.with_bandwidth(0.25)?;
/// let policy = Sequence::of(&[0.0; 3]);
/// let theory = Theory::new(&evaluator, &policy)?;
///
/// // Eq. (50): the gaps between B and K along the true path add up to the error.
/// let estimate = evaluator.evaluate(&policy, array![[1.0]].view())?.estimates[0].value;
/// let gaps: Option<f64> = theory.bellman_gaps(&system, &[1.0])?.into_iter().sum();
/// let error = theory.true_return(&system, &[1.0])? - estimate;
/// assert!(gaps.is_some_and(|sum| (sum - error).abs() < 1e-12));
/// # Ok::<(), kbe_core::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Theory<'a> {
    evaluator: &'a Evaluator<'a>,
    policy: &'a dyn Policy,
    bandwidth: f64,
}

impl<'a> Theory<'a> {
    /// The theory of `policy` under `evaluator`, which must have a bandwidth.
    pub fn new(
        evaluator: &'a Evaluator<'a>,
        policy: &'a dyn Policy,
    ) -> Result<Self, InvalidArgument> {
        let missing = || InvalidArgument::new("bandwidth", "the theory needs a fixed one");
        Ok(Self { evaluator, policy, bandwidth: evaluator.bandwidth.ok_or_else(missing)? })
    }

    fn act(&self, stage: usize, state: &[f64]) -> Result<Vec<f64>, Error> {
        let width = self.evaluator.states.dimension();
        let usable = state.len() == width && state.iter().all(|value| value.is_finite());
        InvalidArgument::check(usable, "state", || {
            format!("{state:?} is not {width} finite numbers")
        })?;
        let mut action = vec![0.0; self.evaluator.actions.dimension()];
        self.policy
            .act(stage, state, &mut action)
            .map_err(|source| Error::Policy { stage, source })?;
        Ok(action)
    }

    /// The weight k_l of every row, at `state` and the policy's action there: eq. (14) and (64).
    /// `None` where those are 0/0, since no sample is within the bandwidth.
    pub fn weights(&self, stage: usize, state: &[f64]) -> Result<Option<Vec<f64>>, Error> {
        let (Evaluator { log, kernel, states, actions, .. }, action) =
            (self.evaluator, self.act(stage, state)?);
        let (x, u) = (log.states, log.actions);
        let distance = |l| states.distance(state, x.row(l)) + actions.distance(&action, u.row(l));
        let weights: Vec<f64> =
            (0..log.rows()).map(|l| kernel.weight(distance(l) / self.bandwidth)).collect();
        let total: f64 = weights.iter().sum();
        Ok((total > 0.0).then(|| weights.iter().map(|weight| weight / total).collect()))
    }

    /// The kernel operator, (K g)(x) = Σ_l k_l (rˡ + γ g(yˡ)): eq. (18) and (68). `None` where
    /// there are no [`weights`](Self::weights).
    pub fn kernel_operator(
        &self,
        stage: usize,
        g: impl Fn(&[f64]) -> f64,
        state: &[f64],
    ) -> Result<Option<f64>, Error> {
        let Evaluator { log, discount, .. } = self.evaluator;
        let (next, rewards) = (log.next, log.rewards);
        let later = |l: usize| {
            if log.is_terminal(l) { 0.0 } else { g(next.row(l)) }
        };
        Ok(self.weights(stage, state)?.map(|weights| {
            let weighed = weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0);
            weighed.map(|(l, weight)| weight * (rewards[l] + discount * later(l))).sum()
        }))
    }

    /// The Bellman operator, (B g)(x) = ρ(x, u) + γ g(f(x, u)): eq. (20) and (70).
    pub fn bellman_operator(
        &self,
        system: &dyn DiscreteSystem,
        stage: usize,
        g: impl Fn(&[f64]) -> f64,
        state: &[f64],
    ) -> Result<f64, Error> {
        let mut next = vec![0.0; state.len()];
        let reward = system.step(state, &self.act(stage, state)?, &mut next);
        Ok(reward + self.evaluator.discount * g(&next))
    }

    /// The states x_t, one after another, and the rewards r_t of eq. (1) and (2).
    fn path(
        &self,
        system: &dyn DiscreteSystem,
        start: &[f64],
    ) -> Result<(Vec<f64>, Vec<f64>), Error> {
        let (mut state, mut states, mut rewards) = (start.to_vec(), Vec::new(), Vec::new());
        for stage in 0..self.evaluator.horizon {
            let (action, from) = (self.act(stage, &state)?, states.len());
            states.extend_from_slice(&state);
            rewards.push(system.step(&states[from..], &action, &mut state));
        }
        Ok((states, rewards))
    }

    /// The return J of Definitions 2.2 and 4.1, by running `system`.
    pub fn true_return(&self, system: &dyn DiscreteSystem, start: &[f64]) -> Result<f64, Error> {
        let rewards = self.path(system, start)?.1;
        Ok(rewards.iter().rfold(0.0, |later, reward| reward + self.evaluator.discount * later))
    }

    /// (B J̃ − K J̃)(x_t) at each stage t of the true path from `start`: what Lemmas 3.7 and 4.8
    /// set out to bound. Discounted and added, the gaps are the true return less the estimate, by
    /// eq. (50) and (101). A gap is `None` if an estimate in it is not covered.
    pub fn bellman_gaps(
        &self,
        system: &dyn DiscreteSystem,
        start: &[f64],
    ) -> Result<Vec<Option<f64>>, Error> {
        let (states, rewards) = self.path(system, start)?;
        let states = ArrayView2::from_shape((rewards.len(), start.len()), &states)
            .map_err(|error| InvalidArgument::new("start", error.to_string()))?;
        let question =
            Question { policy: self.policy, starts: Table::new(states), staggered: true };
        let mut sample = self.evaluator.sample()?;
        let plan = Plan::new(self.evaluator, &mut sample, question, self.bandwidth)?;
        let estimates = plan.estimates(&sample)?;
        let value = |stage: usize| match estimates.get(stage) {
            Some(estimate) => {
                (estimate.uncovered_share < NEGLIGIBLE_SHARE).then_some(estimate.value)
            }
            None => Some(0.0),
        };
        let gap = |t: usize| Some(rewards[t] + self.evaluator.discount * value(t + 1)? - value(t)?);
        Ok((0..rewards.len()).map(gap).collect())
    }
}
