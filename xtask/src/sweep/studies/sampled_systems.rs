//! The kernel estimator on logs drawn from a test system, whose true returns are known.

use std::f64::consts::TAU;
use std::sync::Arc;

use bellbound::builtin::{Builtin, System};
use bellbound::{Error, Result, output};
use kbe_core::theory::Theory;
use kbe_core::{Assumptions, Evaluator, Interval, Kernel, Policy, Transitions};
use ndarray::Array2;
use sim::{Axis, Counterexample, DiscreteBenchmark, DiscreteFacts, Sampled, Sampler};

use super::kernel::{self, CELL_WORK, Truth};
use super::{falling, rounded};
use crate::sweep::measurement::{Bound, Measurement, greatest};
use crate::sweep::options::{Options, Study};
use crate::sweep::quantity::Quantity;
use crate::sweep::series::{Measure, Reference, Series};

/// The samples within a bandwidth of a query, when the rows follow the bandwidth. A query in a
/// corner has only a few of them.
const NEIGHBOURS: f64 = 64.0;
/// The points of a series that the options leave open.
const POINTS: i32 = 4;
/// How many times the rows of the point before each has.
const GROWTH: f64 = 3.0;
/// The most stages, since the work and most of the bounds grow quickly with them.
const MAX_HORIZON: usize = 20;
/// The error from one start changes sign at random, so the greatest of several is steadier.
const STARTS: usize = 4;
/// Allows for rounding in sums of rewards, as a share of their size.
const ROUNDING: f64 = 1e-9;

/// A system in one of the paper's two settings.
struct Setting<'a> {
    system: Source<'a>,
    /// With `action.finite` for the open-loop setting.
    facts: DiscreteFacts,
    counterexample: Option<Counterexample>,
}

enum Source<'a> {
    Discrete(&'a dyn DiscreteBenchmark),
    Sampled(Box<Sampled<'a>>),
}

pub fn series<'a>(
    builtin: &'a Builtin,
    study: Study,
    options: &Options,
) -> Result<Vec<Series<'a>>> {
    let mut all = Vec::new();
    for setting in Setting::all(builtin, options)? {
        let name = if setting.facts.action.finite { "open loop" } else { "feedback" };
        let given_rows = falling(options.rows.iter().map(|&rows| f64::from(rows)));
        let given_bandwidths = falling(options.bandwidths.iter().copied());
        let or =
            |given: &[f64], usual: Vec<f64>| if given.is_empty() { usual } else { given.into() };
        let (usual, setting) = (setting.bandwidths(), Arc::new(setting));
        let mut add = |variant: String, points, seeds, measure: Measure<'a>| {
            let (system, reference) = (&builtin.name[..], Reference::Exact);
            all.push(Series { study, system, variant, reference, points, seeds, measure });
        };
        let fixed_log = setting.counterexample.filter(|_| given_rows.is_empty());
        if let (Study::Bandwidth, Some(example)) = (study, fixed_log) {
            let points = or(&given_bandwidths, vec![Counterexample::BANDWIDTH]);
            let measure = move |b, _| setting.measure(&example.log()?, b, true);
            add(name.into(), points, vec![0], Box::new(measure));
        } else if study == Study::Bandwidth && given_rows.is_empty() {
            let measure = move |b, seed| setting.draw(setting.rows_for(b), b, seed);
            add(name.into(), or(&given_bandwidths, usual), options.seeds(), Box::new(measure));
        } else if study == Study::Bandwidth {
            for &rows in given_rows.iter().rev() {
                let (setting, points) = (setting.clone(), or(&given_bandwidths, usual.clone()));
                let variant = format!("{name}, {}", output::counted(rows as usize, "row"));
                let measure = move |b, seed| setting.draw(rows, b, seed);
                add(variant, points, options.seeds(), Box::new(measure));
            }
        } else {
            for b in or(&given_bandwidths, vec![usual[1]]) {
                // From too few rows to cover the queries, to several times enough.
                let sizes = (0..=POINTS).map(|k| rounded(setting.rows_for(b) * GROWTH.powi(1 - k)));
                let mut points = or(&given_rows, falling(sizes.map(f64::ceil)));
                points.reverse();
                let setting = setting.clone();
                let measure = move |rows, seed| setting.draw(rows, b, seed);
                add(format!("{name}, b = {b}"), points, options.seeds(), Box::new(measure));
            }
        }
    }
    Ok(all)
}

fn width(axis: Axis) -> f64 {
    axis.high - axis.low
}

fn range(axis: Axis) -> Interval {
    Interval::new(axis.low, axis.high)
}

/// The volume of the unit ball.
fn ball(dimension: usize) -> f64 {
    let steps = (2..=dimension).rev().step_by(2).map(|d| TAU / d as f64);
    steps.product::<f64>() * (1 + dimension % 2) as f64
}

fn no_answer(error: kbe_core::Error) -> Error {
    match error {
        kbe_core::Error::Invalid(cause) => cause.into(),
        other => Error::no_answer(other),
    }
}

impl<'a> Setting<'a> {
    fn all(builtin: &'a Builtin, options: &Options) -> Result<Vec<Self>> {
        let (mut settings, counterexample) = (Vec::new(), builtin.counterexample());
        match &builtin.system {
            System::Discrete(system, _) => {
                let (system, facts) = (&**system, system.facts()?);
                let both = counterexample.is_none() && !facts.action.finite;
                for open_loop in [false, true].into_iter().take(1 + usize::from(both)) {
                    let mut facts = facts.clone();
                    facts.action.finite |= open_loop;
                    facts.horizon = facts.horizon.min(MAX_HORIZON);
                    settings.push(Self { system: Source::Discrete(system), facts, counterexample });
                }
            }
            // These have no constants, and so no bounds to study, unless one is asked for.
            System::Continuous(system, _) => {
                let facts = system.facts()?;
                if !facts.stochastic && !options.study.is_empty() {
                    let sampled = Box::new(Sampled::new(&**system, facts.time_step)?);
                    let mut facts = sampled.facts()?;
                    facts.action.finite = true;
                    settings.push(Self { system: Source::Sampled(sampled), facts, counterexample });
                }
            }
        }
        Ok(settings)
    }

    fn system(&self) -> &dyn DiscreteBenchmark {
        match &self.system {
            Source::Discrete(system) => *system,
            Source::Sampled(system) => &**system,
        }
    }

    /// The axes along which samples are weighed.
    fn dimension(&self) -> i32 {
        (self.facts.states.len() + usize::from(!self.facts.action.finite)) as i32
    }

    /// The uniform rows that put [`NEIGHBOURS`] within `bandwidth` of a query.
    fn rows_for(&self, bandwidth: f64) -> f64 {
        let DiscreteFacts { states, action, .. } = &self.facts;
        let of_actions = match action.finite {
            true => action.levels as f64,
            // The distances in state and action add, which makes the ball a double cone.
            false => width(action.axis) * f64::from(self.dimension()) / 2.0,
        };
        let volume = states.iter().map(|state| width(state.axis)).product::<f64>() * of_actions;
        rounded(NEIGHBOURS * volume / ball(states.len()) / bandwidth.powi(self.dimension())).ceil()
    }

    /// The usual bandwidths, from a fifth of the box or else from what some thousands of rows fill.
    fn bandwidths(&self) -> Vec<f64> {
        const MOST_ROWS_AT_FIRST: f64 = 5000.0;
        let root = |value: f64| value.powf(1.0 / f64::from(self.dimension()));
        let filled = root(self.rows_for(1.0) / MOST_ROWS_AT_FIRST);
        let first = filled.max(0.2 * width(self.facts.states[0].axis));
        (0..POINTS).map(|k| rounded(first / root(GROWTH).powi(k))).collect()
    }

    /// The usual start, and others spread through the middle of the box.
    fn starts(&self) -> Array2<f64> {
        let DiscreteFacts { states, start, .. } = &self.facts;
        let count = if self.counterexample.is_some() { 1 } else { STARTS };
        Array2::from_shape_fn((count, states.len()), |(k, i)| {
            let share = 0.2 + 0.6 * (k as f64 * (2.0 + 3.0 * i as f64).sqrt()).fract();
            if k == 0 { start[i] } else { states[i].axis.low + share * width(states[i].axis) }
        })
    }

    fn draw(&self, rows: f64, bandwidth: f64, seed: u64) -> Result<Measurement> {
        let sampler = Sampler::new(seed);
        let sampler =
            if self.facts.action.finite { sampler.with_finite_actions() } else { sampler };
        self.measure(&sampler.uniform(self.system(), rows as usize)?, bandwidth, false)
    }

    /// `published` says that `log` is a counterexample's own.
    fn measure(&self, log: &Transitions<'_>, b: f64, published: bool) -> Result<Measurement> {
        let (system, facts, starts) = (self.system(), &self.facts, self.starts());
        let (feedback, sequence) = (system.feedback(), system.sequence(facts.horizon)?);
        let policy: &dyn Policy = if facts.action.finite { &sequence } else { &feedback };
        let evaluator = self.evaluator(log, b)?;
        let mut found = Measurement::default();
        let evaluation = match found.timed(|| evaluator.evaluate(policy, starts.view())) {
            Err(kbe_core::Error::Uncovered(gap)) => return Ok(Measurement::skipped(gap)),
            other => other.map_err(no_answer)?,
        };
        let truth = |start: &[f64]| system.true_return(policy, start, facts.horizon);
        let truths = starts.outer_iter().map(|start| truth(&start.to_vec()).map(Truth::exactly));
        let truths: Vec<Truth> = truths.collect::<Result<_, _>>()?;
        kernel::record(found.count(Quantity::Rows, log.rows()), &evaluation, &truths);

        let theory = Theory::new(&evaluator, policy)?;
        found.gaps = theory.bellman_gaps(system, &facts.start).map_err(no_answer)?;
        found.set(Quantity::Gap, greatest(found.gaps.iter().map(|gap| gap.map(f64::abs))));
        let sum =
            found.gaps.iter().try_rfold(0.0, |later, &gap| Some(gap? + facts.discount * later));
        if let Some(sum) = sum {
            let (truth, estimate) = (truths[0].value, evaluation.estimates[0].value);
            let miss = (truth - estimate - sum).abs();
            found.check(Bound::GapSum, miss, ROUNDING * (1.0 + truth.abs()));
        }
        if evaluation.coverage.uncovered == 0 {
            let exact = published && b == Counterexample::BANDWIDTH;
            self.test_theorems(&mut found, &theory, b, self.counterexample.filter(|_| exact))?;
        }
        Ok(found)
    }

    fn evaluator<'l>(&self, log: &'l Transitions<'_>, bandwidth: f64) -> Result<Evaluator<'l>> {
        let facts = &self.facts;
        let kernel =
            if self.counterexample.is_some() { Kernel::Triangular } else { Kernel::default() };
        let evaluator = (Evaluator::new(log, facts.horizon)?.with_kernel(kernel).accepting_gaps())
            .with_bandwidth(bandwidth)?
            .with_discount(facts.discount)?
            .with_state_metric(facts.state_metric()?)?
            .with_action_metric(facts.action.metric()?)?;
        let Some(lipschitz) = facts.lipschitz else { return Ok(evaluator) };
        let mut assumptions =
            Assumptions::new(lipschitz).in_double_precision().with_work(CELL_WORK);
        for (index, axis) in facts.axes().into_iter().enumerate().filter(|_| facts.invariant) {
            assumptions = assumptions.with_invariant(index, range(axis));
        }
        Ok(evaluator.with_assumptions(assumptions)?)
    }

    /// Tests the paper's lemmas and theorems, as printed and as repaired. The constants of the
    /// weights are upper bounds, unless `exact` knows the least ones.
    fn test_theorems(
        &self,
        found: &mut Measurement,
        theory: &Theory<'_>,
        bandwidth: f64,
        exact: Option<Counterexample>,
    ) -> Result<()> {
        let facts = &self.facts;
        let Some((lipschitz, rewards)) = facts.lipschitz.zip(facts.reward_bound) else {
            return Ok(());
        };
        let slopes = match exact {
            Some(example) => Some([example.weight_slope(), example.total_weight_slope()]),
            None => {
                let states: Vec<_> = facts.axes().into_iter().map(range).collect();
                let slopes = theory.weight_slopes(&states, &[range(facts.action.axis)]);
                slopes.map_err(no_answer)?.map(|slopes| [slopes.single, slopes.lambda])
            }
        };
        let error = found.values.get(&Quantity::Error).copied().unwrap_or(f64::NAN);
        let claims = [
            (Quantity::Printed, Bound::Printed, Bound::PrintedGap),
            (Quantity::Repaired, Bound::Repaired, Bound::RepairedGap),
        ];
        for (slope, (column, whole, by_stage)) in slopes.into_iter().flatten().zip(claims) {
            let claim = theory.printed_bound(&lipschitz, slope, rewards)?;
            found.set(column, claim.unsound_claim).check(whole, error, claim.unsound_claim);
            for (gap, constant) in found.gaps.clone().into_iter().zip(claim.stage_constants) {
                gap.inspect(|gap| found.check(by_stage, gap.abs(), constant * bandwidth));
            }
        }
        Ok(())
    }
}
