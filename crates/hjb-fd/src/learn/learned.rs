//! From evidence to a model, its solution, and a bracket for what the evidence leaves unknown.

use control_core::{Interval, Quantity};
use ndarray::ArrayD;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Learner;
use super::coverage::{Coverage, count_actions};
use super::evidence::{EMPTY, Evidence, Motion};
use super::pooled::{Pooled, Scratch};
use super::tally::Tally;
use crate::model::{self, Model};
use crate::operator::tabulate;
use crate::{Error, Form, NO_ACTION, Solution};

/// What a [`Learner`] found.
///
/// Nothing is assumed about a pair that the log does not show. Had it been seen, the values would
/// lie between `solution`'s and `upper`. That bracket leaves out the error of the fitted rates.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Learned {
    /// The best that the actions seen can do, with the least possible value at each node without
    /// data. So its policy keeps to where the log has been. It has no value or action elsewhere.
    pub solution: Solution,
    /// The values if everything unseen were worth the greatest possible value.
    pub upper: ArrayD<f64>,
    /// The least and the greatest possible value. Where rewards come from the log, this takes
    /// the extremes in the log to be the system's.
    pub possible: Interval,
    /// How many actions were seen at each node.
    pub actions_seen: ArrayD<u16>,
    /// How much of the scheme the log covers.
    pub coverage: Coverage,
    #[serde(skip)]
    model: Option<Model>,
}

impl Learned {
    /// The model behind `solution`, for an [`Operator`](crate::Operator). It is not serialised.
    pub fn model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    pub(super) fn from(learner: &Learner<'_>, evidence: &Evidence) -> Result<Self, Error> {
        let (scheme, exits) = (&learner.scheme, &evidence.exits);
        let (grid, actions) = (&scheme.grid, scheme.actions.count());
        let seen = evidence.seen(grid, grid, actions);
        let counts = count_actions(&seen, &exits.holds);
        let coverage = Coverage::new(scheme, evidence, &counts);
        if coverage.pairs_seen == 0 {
            let [shortest, longest] = coverage.durations;
            return Err(Error::NothingSeen { steps: evidence.cutter.steps, shortest, longest });
        }
        let possible = possible_values(learner, evidence)?;
        // A node with too few actions seen joins the frontier, at the value that stands for them.
        let given = |needed: usize, unknown: f64| {
            let counts = &counts;
            move |node: usize| {
                (usize::from(counts[node]) < needed).then(|| exits.reward(node).unwrap_or(unknown))
            }
        };
        let mut model = fit(learner, evidence, &seen, given(1, possible.lower))?;
        let (mut solution, finished) = match learner.solver.solve(&model) {
            Err(Error::Unfinished(best)) => (*best, false),
            solved => (solved?, true),
        };
        let upper = if coverage.is_complete() || !finished {
            tabulate(grid, |node| match (exits.holds[node], exits.reward(node)) {
                (true, None) => possible.upper,
                _ => solution.flat_values()[node],
            })
        } else {
            let lower = model.replace_frontier(given(actions, possible.upper));
            let upper = learner.solver.solve(&model);
            model.frontier = lower;
            match upper {
                // Each is within its own tolerance, which must not leave them crossed.
                Ok(upper) => tabulate(grid, |node| {
                    upper.flat_values()[node].max(solution.flat_values()[node])
                }),
                Err(Error::Unfinished(_)) => tabulate(grid, |_| possible.upper),
                Err(other) => return Err(other),
            }
        };

        let parts = solution.parts_mut();
        let nodes = parts.values.iter_mut().zip(&mut parts.policy).zip(&mut parts.frontier);
        for (node, ((value, action), frontier)) in nodes.enumerate() {
            *frontier = exits.holds[node];
            if counts[node] == 0 && exits.reward(node).is_none() {
                (*value, *action) = (f64::NAN, NO_ACTION);
            }
        }
        if !finished {
            return Err(Error::Unfinished(Box::new(solution)));
        }
        let actions_seen = tabulate(grid, |node| counts[node]);
        Ok(Self { solution, upper, possible, actions_seen, coverage, model: Some(model) })
    }
}

/// Where the rates of a pair are read from.
enum Rates<'a> {
    Pooled(Box<Pooled<'a>>),
    Single(&'a Tally),
}

/// The model of equation (16), in which only the pairs that were `seen` may be chosen.
fn fit(
    learner: &Learner<'_>,
    evidence: &Evidence,
    seen: &[bool],
    given: impl Fn(usize) -> Option<f64>,
) -> Result<Model, Error> {
    let (scheme, rewards) = (&learner.scheme, evidence.rewards);
    let rates = match &evidence.motion {
        Motion::Pooled(bins) => Rates::Pooled(Box::new(Pooled::new(bins))),
        Motion::Single(tally) => Rates::Single(tally),
    };
    let instant_rewards = evidence.instant_rewards.as_ref().map(Pooled::new);
    model::from_pairs(
        scheme,
        &mut scheme.budget()?,
        given,
        |node, action, pair, scratch: &mut Scratch| {
            if !seen[node * scheme.actions.count() + action] {
                return Ok(false);
            }
            if let Some(rewards) = &instant_rewards {
                rewards.read(node, action, pair, scratch);
            }
            match &rates {
                Rates::Pooled(pooled) => pooled.read(node, action, pair, scratch),
                Rates::Single(tally) => tally.read(node, action, pair),
            }
            pair.reward = pair.reward.max(rewards.lower).min(rewards.upper);
            learner.finish_pair(node, action, pair).map(|()| true)
        },
    )
}

/// Every value is a weighted mean of exit rewards and of running rewards over λ.
fn possible_values(learner: &Learner<'_>, evidence: &Evidence) -> Result<Interval, Error> {
    let (scheme, exits) = (&learner.scheme, &evidence.exits);
    let nodes = 0..scheme.grid.nodes();
    let mut rewards = evidence.rewards;
    if let Some(reward) = &learner.reward {
        let at = |node: usize| {
            let state = scheme.grid.state(node);
            (0..scheme.actions.count()).try_fold(EMPTY, |hull, action| {
                let value = reward(&state, scheme.actions.get(action));
                value.is_finite().then(|| hull.hull(Interval::point(value))).ok_or((node, action))
            })
        };
        let interior = nodes.clone().into_par_iter().filter(|&node| !exits.holds[node]);
        let merge = |a: Result<Interval, _>, b| a.and_then(|a| Ok(a.hull(b?)));
        rewards = interior.map(at).reduce(|| Ok(EMPTY), merge).map_err(|(node, action)| {
            let (state, action) = (scheme.grid.state(node), scheme.actions.get(action).to_vec());
            Error::NotFinite { quantity: Quantity::Reward, state, action }
        })?;
    }
    // Equation (4) overstates a running reward by up to this factor, at λτ = 1.
    let stretch = if scheme.form == Form::Printed { -1.0 / (-1.0_f64).exp_m1() } else { 1.0 };
    let ends = [rewards.lower, rewards.upper].map(|reward| reward / scheme.discount_rate);
    let running = ends.into_iter().flat_map(|value| [value, stretch * value]);
    let all = running.chain(nodes.filter_map(|node| exits.reward(node)));
    Ok(all.map(Interval::point).fold(EMPTY, Interval::hull))
}
