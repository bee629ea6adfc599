//! Holding a policy's declared constant against the policy itself, which no log can do.

use control_core::{Policy, shortest_arc};

use super::Certifier;
use crate::Error;
use crate::memory::{mix, spread};
use crate::sample::Sample;

/// A state, with the policy's action there.
#[derive(Clone)]
struct Probe {
    state: Vec<f64>,
    action: Vec<f64>,
}

impl Certifier<'_> {
    /// Takes pairs of logged states, and keeps halving each toward its steeper half. That finds
    /// jumps as well as slopes.
    pub(super) fn check_policy(
        &self,
        sample: &Sample<'_>,
        policy: &dyn Policy,
        declared: f64,
    ) -> Result<(), Error> {
        let (evaluator, logged) = (self.evaluator, sample.tables()[0]);
        let stages: Vec<usize> = (0..evaluator.horizon)
            .filter(|&stage| policy.first_stage_like(stage) == stage)
            .collect();
        let pairs = (1024 / stages.len().max(1)).max(2);
        for stage in stages {
            let probe = |state: Vec<f64>| {
                let mut action = vec![0.0; evaluator.actions.dimension()];
                policy.act(stage, &state, &mut action).ok().map(|()| Probe { state, action })
            };
            let distance = |a: &Probe, b: &Probe| evaluator.states.distance(&a.state, &b.state);
            let change = |a: &Probe, b: &Probe| evaluator.actions.distance(&a.action, &b.action);
            let mut worst: Option<(f64, [Probe; 2])> = None;
            let mut judge = |a: &Probe, b: &Probe| {
                let (apart, change) = (distance(a, b), change(a, b));
                let size = evaluator.actions.distance(&a.action, &vec![0.0; a.action.len()]);
                let broken =
                    change > declared * apart * (1.0 + 1e-7) + 1e-10 * (1.0 + size + declared);
                if broken && worst.as_ref().is_none_or(|(steepest, _)| change / apart > *steepest) {
                    worst = Some((change / apart, [a.clone(), b.clone()]));
                }
            };
            for row in spread(logged.rows, pairs) {
                let other = mix(stage as u64, row as u64) as usize % logged.rows;
                let ends = [row, other].map(|row| probe(self.wrapped(logged.row(row).to_vec())));
                let [Some(mut a), Some(mut b)] = ends else { continue };
                // The same state, a turn away round a periodic axis, needs the same action.
                let next = sample.tables()[2].row(row).to_vec();
                if let [Some(raw), Some(turned)] = [next.clone(), self.wrapped(next)].map(probe) {
                    judge(&raw, &turned);
                }
                for _ in 0..16 {
                    let Some(middle) = probe(self.between(&a.state, &b.state)) else { break };
                    if change(&a, &middle) > change(&middle, &b) {
                        b = middle
                    } else {
                        a = middle
                    }
                    judge(&a, &b);
                }
            }
            if let Some((least, ends)) = worst {
                return Err(Error::PolicyConstant {
                    stage,
                    states: ends.map(|end| end.state),
                    declared,
                    least,
                });
            }
        }
        Ok(())
    }

    /// The midpoint, the short way round.
    fn between(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let period = |axis| self.evaluator.states.period(axis).unwrap_or(f64::INFINITY);
        let middle = |axis: usize| a[axis] + 0.5 * shortest_arc(b[axis] - a[axis], period(axis));
        self.wrapped((0..a.len()).map(middle).collect())
    }

    fn wrapped(&self, mut state: Vec<f64>) -> Vec<f64> {
        for (axis, (value, range)) in state.iter_mut().zip(&self.ranges).enumerate() {
            if let Some(period) = self.evaluator.states.period(axis) {
                *value = range.lower + (*value - range.lower).rem_euclid(period);
            }
        }
        state
    }
}
