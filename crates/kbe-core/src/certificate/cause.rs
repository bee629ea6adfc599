//! Saying why an interval is wide.

use control_core::Policy;

use super::{Certifier, next_state_slopes};
use crate::index::Searcher;
use crate::sample::Sample;
use crate::{Cause, Error, bandwidth};

/// A query this many times the usual spacing from its nearest sample is in a gap.
const GAP: f64 = 6.0;

impl Certifier<'_> {
    /// Follows the nearest samples from `start`, and blames what dominates along the way.
    pub(super) fn cause(
        &self,
        sample: &Sample<'_>,
        policy: &dyn Policy,
        start: &[f64],
        policy_constant: Option<f64>,
    ) -> Result<Cause, Error> {
        let (index, horizon) = (&sample.index, self.evaluator.horizon);
        let spacing = bandwidth::spacing(sample, 1).unwrap_or(0.0);
        let (mut searcher, mut point) = (Searcher::default(), vec![0.0; index.space.dims()]);
        let (mut state, mut action) = (start, vec![0.0; index.space.actions]);
        let (mut total, mut farthest, mut gap) = (0.0, GAP * spacing, None);
        for stage in 0..horizon {
            policy
                .act(stage, state, &mut action)
                .map_err(|source| Error::Policy { stage, source })?;
            index.space.embed(state, &action, &mut point);
            let class = index.classes.of_action(&action);
            let nearest = searcher.nearest(index, class, &point, [1.0; 2], 1).first().copied();
            let distance = nearest.map(|nearest| nearest.distance);
            let here = || Cause::Gap {
                stage,
                state: state.to_vec(),
                action: action.clone(),
                distance,
                spacing,
            };
            let Some(nearest) = nearest else { return Ok(here()) };
            if nearest.distance > farthest {
                (farthest, gap) = (nearest.distance, Some(here()));
            }
            total += nearest.distance;
            state = sample.tables()[2].row(index.row(nearest.position));
        }
        let (distance, noise) = (total / horizon as f64, self.noise);
        let lipschitz = &self.assumptions.lipschitz;
        let dynamics = next_state_slopes(lipschitz);
        let factor = dynamics.state + dynamics.action * policy_constant.unwrap_or(0.0);
        let compounds = (self.evaluator.discount * factor).powi(horizon as i32) > 4.0;
        let reward_cost = lipschitz.reward.state.max(lipschitz.reward.action) * distance;
        let noisy =
            noise.state + noise.action > distance || noise.reward > reward_cost && !compounds;
        Ok(match gap {
            Some(gap) if farthest > noise.state + noise.action => gap,
            _ if noisy && self.assumptions.noise != Default::default() => Cause::Noise,
            _ if compounds => Cause::Growth { factor, from_state: dynamics.state },
            _ => Cause::Sparse { distance },
        })
    }
}
