//! Intervals that are sure to hold the true return. `docs/guarantees.md` has the proofs.

mod assumptions;
mod cause;
mod cells;
mod constants;
mod image;
mod lattice;
mod layer;
mod policy_check;

use control_core::{Interval, InvalidArgument, Noise};

pub use self::assumptions::Assumptions;
pub(crate) use self::assumptions::{
    bandwidth_bound, check_constants, next_state_slopes, stage_costs,
};
pub(crate) use self::constants::fit;
pub use self::constants::{Fit, LeastConstants, LowerLimit};
use self::image::Imager;
use crate::plan::{Plan, Question};
use crate::sample::Sample;
use crate::{Certificate, Error, Estimate, Evaluator, Guarantee, NoGuarantee};

/// Assumptions that the log does not contradict.
pub(crate) struct Certifier<'a> {
    evaluator: &'a Evaluator<'a>,
    assumptions: &'a Assumptions,
    /// With the log's rounding added.
    noise: Noise,
    /// For each state variable, unscaled: its invariant range, or its turn of the circle.
    ranges: Vec<Interval>,
}

/// Guarantees that the cells have yet to narrow, and that are not yet rounded outward.
pub(crate) struct SampleBounds {
    policy_constant: Option<f64>,
    guarantees: Vec<Guarantee>,
}

impl<'a> Certifier<'a> {
    /// Checks the evaluator's assumptions, if it has any, and completes the sample.
    pub(crate) fn new(
        evaluator: &'a Evaluator<'a>,
        sample: &mut Sample<'_>,
    ) -> Result<Option<Self>, Error> {
        let Some(assumptions) = &evaluator.assumptions else { return Ok(None) };
        evaluator.report("checking constants", 0, 1)?;
        sample.build(None);
        let noise = assumptions.total_noise(sample);
        let range = |axis: usize| {
            let declared = assumptions.ranges.iter().rfind(|(own, _)| *own == axis).map(|r| r.1);
            let Some(period) = evaluator.states.period(axis) else {
                return declared.unwrap_or(Interval::ALL);
            };
            let negative = evaluator.log.states.column(axis).any(|value| value < 0.0);
            let usual = if negative { -0.5 * period } else { 0.0 };
            let lower =
                declared.map(|range| range.lower).filter(|l| l.is_finite()).unwrap_or(usual);
            Interval::new(lower, lower + period)
        };
        let ranges = (0..evaluator.states.dimension()).map(range).collect();
        let certifier = Self { evaluator, assumptions, noise, ranges };
        certifier.check_ranges()?;
        let fit = fit(sample, Some(&assumptions.lipschitz), assumptions.noise, noise);
        match fit.contradiction(&assumptions.lipschitz) {
            Some(contradiction) => Err(Error::Contradiction(Box::new(contradiction))),
            None => Ok(Some(certifier)),
        }
    }

    /// The axes with an invariant range, and that range.
    fn walls(&self) -> impl Iterator<Item = (usize, Interval)> {
        let walled = |&(axis, range): &(usize, Interval)| {
            range != Interval::ALL && self.evaluator.states.period(axis).is_none()
        };
        self.ranges.iter().copied().enumerate().filter(walled)
    }

    fn check_ranges(&self) -> Result<(), Error> {
        let log = self.evaluator.log;
        for (axis, range) in self.walls() {
            let slack = self.noise.state * self.evaluator.states.scale(axis);
            let allowed = Interval::new(range.lower - slack, range.upper + slack);
            for (table, placeholders) in [(log.states, false), (log.next, true)] {
                let outside = |&(row, value): &(usize, f64)| {
                    !(allowed.contains(value) || placeholders && log.is_terminal(row))
                };
                if let Some((row, value)) = table.column(axis).enumerate().find(outside) {
                    return Err(Error::NotInvariant { row, axis, value, range });
                }
            }
        }
        Ok(())
    }

    /// The policy's constant, if it has one, or why even cells cannot do without.
    fn policy_constant(
        &self,
        sample: &Sample<'_>,
        question: Question<'_>,
    ) -> Result<Result<Option<f64>, NoGuarantee>, Error> {
        let (space, policy) = (sample.space(), question.policy);
        if policy.is_open_loop() || space.actions == 0 {
            return Ok(Ok(Some(0.0)));
        }
        let Assumptions { lipschitz, action_values, .. } = self.assumptions;
        let switches = !space.finite_columns.is_empty() || policy.jumps();
        if let Some(declared) = lipschitz.policy.filter(|_| !switches) {
            self.check_policy(sample, policy, declared)?;
            return Ok(Ok(Some(declared)));
        }
        let start: Vec<_> = question.starts.row(0).iter().copied().map(Interval::point).collect();
        let is_listed = |column: &usize| action_values.iter().any(|(axis, _)| axis == column);
        Ok(match policy.enclose(0, &start, &mut vec![Interval::ALL; space.actions]) {
            true if space.finite_columns.iter().all(is_listed) => Ok(None),
            true => Err(NoGuarantee::UnlistedActions),
            false if switches => Err(NoGuarantee::Switching),
            false => Err(NoGuarantee::NoPolicyConstant),
        })
    }

    /// The bounds that come of the plan's own queries. `estimates` must come from `plan`.
    pub(crate) fn sample_bounds(
        &self,
        sample: &Sample<'_>,
        plan: &Plan<'_>,
        estimates: Option<&[Estimate]>,
    ) -> Result<Result<SampleBounds, NoGuarantee>, Error> {
        let Evaluator { horizon, discount, log, .. } = self.evaluator;
        let (question, starts) = (plan.question, plan.question.starts);
        if log.terminals.is_some() {
            return Ok(Err(NoGuarantee::Termination));
        }
        for (axis, range) in self.walls() {
            if let Some(start) = (0..starts.rows).find(|&at| !range.contains(starts.row(at)[axis]))
            {
                let reason = format!("row {start} is outside the invariant range of axis {axis}");
                return Err(InvalidArgument::new("starts", reason).into());
            }
        }
        let policy_constant = match self.policy_constant(sample, question)? {
            Ok(constant) => constant,
            Err(reason) => return Ok(Err(reason)),
        };
        let lipschitz = &self.assumptions.lipschitz;
        let costs = policy_constant
            .and_then(|h| stage_costs(lipschitz, h, self.noise, *discount, *horizon));
        let costs = costs.as_deref();
        let envelopes = costs.map(|costs| plan.envelopes(sample, costs)).transpose()?;
        let measured = costs.filter(|_| estimates.is_some());
        let distances = measured.map(|costs| plan.distance_bounds(sample, costs)).transpose()?;
        let continuous = sample.space().has_continuous_actions();
        let uniform =
            measured.map(|costs| bandwidth_bound(costs, plan.bandwidth, *discount, continuous));
        let guarantee = |start: usize| {
            let estimate = estimates.map(|estimates| estimates[start]);
            let distance_bound = distances.as_ref().and_then(|bounds| bounds[start]);
            let around = |(e, d): (Estimate, f64)| Interval::new(e.value - d, e.value + d);
            Guarantee {
                interval: estimate.zip(distance_bound).map_or(Interval::ALL, around),
                bandwidth_bound: uniform
                    .filter(|_| estimate.is_some_and(|e| e.uncovered_share == 0.0)),
                distance_bound,
                envelope: envelopes.as_ref().map(|all| all[start]),
                cells: None,
            }
        };
        let guarantees = (0..starts.rows).map(guarantee).collect();
        Ok(Ok(SampleBounds { policy_constant, guarantees }))
    }

    /// Follows the cells, and intersects every bound that applies.
    pub(crate) fn certify(
        &self,
        sample: &Sample<'_>,
        question: Question<'_>,
        SampleBounds { policy_constant, mut guarantees }: SampleBounds,
    ) -> Result<Result<Certificate, NoGuarantee>, Error> {
        let (Evaluator { horizon, discount, log, .. }, starts) = (self.evaluator, question.starts);
        let imager = Imager::new(self, sample, question.policy, policy_constant);
        let (cells, mut tube) = cells::follow(&imager, starts)?;

        let stages = (0..*horizon).fold(0.0, |sum, _| 1.0 + discount * sum);
        let rewards =
            log.rewards.iter().fold(EMPTY, |all, &reward| all.hull(Interval::point(reward)));
        // Every bound is a sum over the stages of sums over the rows, each step rounded.
        let rounding = f64::EPSILON * (*horizon * (log.rows() + 64)) as f64;
        let largest = stages * rewards.lower.abs().max(rewards.upper.abs());
        let outward = |bound: Interval| {
            let slack = rounding * (largest + bound.lower.abs().max(bound.upper.abs()));
            Interval::new(bound.lower - slack, bound.upper + slack).outward()
        };
        tube.iter_mut().skip(1).for_each(|slice| slice.returns = outward(slice.returns));
        for (start, (guarantee, cells)) in guarantees.iter_mut().zip(cells).enumerate() {
            if cells == EMPTY {
                return Err(Error::Inconsistent { start });
            }
            let bounds = [Some(guarantee.interval), guarantee.envelope, Some(cells)]
                .map(|bound| bound.filter(|bound| bound.width().is_finite()).map(outward));
            let common =
                bounds.into_iter().flatten().try_fold(Interval::ALL, Interval::intersection);
            guarantee.interval = common.ok_or(Error::Inconsistent { start })?;
            [_, guarantee.envelope, guarantee.cells] = bounds;
        }
        let width = |start: usize| guarantees[start].interval.width();
        let widest = (0..starts.rows).fold(0, |a, b| if width(b) > width(a) { b } else { a });
        let why_wide = (width(widest) > 0.5 * stages * rewards.width() + 1e-6 * largest)
            .then(|| self.cause(sample, question.policy, starts.row(widest), policy_constant))
            .transpose()?;
        Ok(match why_wide {
            Some(cause) if (0..starts.rows).all(|start| width(start).is_infinite()) => {
                Err(NoGuarantee::Unbounded(cause))
            }
            why_wide => Ok(Certificate { guarantees, tube, noise: self.noise, why_wide }),
        })
    }
}

/// No number at all: the hull of nothing.
const EMPTY: Interval = Interval::new(f64::INFINITY, f64::NEG_INFINITY);
