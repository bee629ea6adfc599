//! The kernel estimator on a user's log. The true return is not known there, so errors are from
//! what `evaluate` gives, and each bound is held against the interval that it gives.

use std::sync::Arc;

use bellbound::evaluation::Study as Question;
use bellbound::{Result, log, output};
use kbe_core::{Evaluation, Interval, Transitions};
use ndarray::Axis;
use rand::SeedableRng;

use super::kernel::{self, CELL_WORK, Truth};
use super::{UserProblem, falling, rounded};
use crate::sweep::measurement::Measurement;
use crate::sweep::options::{Options, Study};
use crate::sweep::quantity::Quantity;
use crate::sweep::series::{Measure, Reference, Series};

/// The usual bandwidths, as multiples of the problem's own.
const MULTIPLES: [f64; 5] = [2.0, 1.4, 1.0, 0.7, 0.5];
/// The usual sample sizes, as shares of the log.
const SHARES: [f64; 5] = [1.0, 0.5, 0.25, 0.125, 0.0625];

/// One of the problem's policies, with what the whole log says of it.
struct Trial<'a> {
    file: &'a UserProblem,
    policy: usize,
    truths: Vec<Truth>,
}

pub fn series<'a>(
    file: &'a UserProblem,
    study: Study,
    options: &Options,
) -> Result<Vec<Series<'a>>> {
    let policies = &file.problem.policies;
    let whole = Question::new(&file.problem, file.log()?)?.stages.transitions.rows() as f64;
    let given_rows = falling(options.rows.iter().map(|&rows| whole.min(rows.into())));
    let given_bandwidths = falling(options.bandwidths.iter().copied());
    let or = |given: &[f64], usual: Vec<f64>| if given.is_empty() { usual } else { given.into() };
    let mut all = Vec::new();
    for policy in 0..policies.len() {
        let mut trial = Trial { file, policy, truths: Vec::new() };
        let best = trial.evaluate(None, None, &mut Measurement::default())?;
        trial.truths = truths(&best);
        let (own, trial) = (best.bandwidth, Arc::new(trial));
        let shown = output::significant(own, 5);
        let mut add = |variant: String, points, seeds, measure: Measure<'a>| {
            let variant = format!("policy {}, {variant}", policy + 1);
            let reference = Reference::Other(format!("the whole log's estimate at b = {shown}"));
            all.push(Series {
                study,
                system: &file.name,
                variant,
                reference,
                points,
                seeds,
                measure,
            });
        };
        if study == Study::Bandwidth {
            let usual =
                MULTIPLES.map(|times| if times == 1.0 { own } else { rounded(times * own) });
            for rows in or(&given_rows, vec![whole]) {
                let seeds = if rows < whole { options.seeds() } else { vec![0] };
                let (points, trial) = (or(&given_bandwidths, usual.into()), trial.clone());
                let measure = move |b, seed| trial.measure(rows, b, seed);
                add(output::counted(rows as usize, "row"), points, seeds, Box::new(measure));
            }
        } else {
            for b in or(&given_bandwidths, vec![own]) {
                let mut points =
                    or(&given_rows, falling(SHARES.map(|share| (share * whole).ceil())));
                points.reverse();
                let (variant, trial) =
                    (format!("b = {}", output::significant(b, 5)), trial.clone());
                let measure = move |rows, seed| trial.measure(rows, b, seed);
                add(variant, points, options.seeds(), Box::new(measure));
            }
        }
    }
    Ok(all)
}

fn truths(best: &Evaluation) -> Vec<Truth> {
    let within = |start: usize| match &best.certificate {
        Ok(certificate) => certificate.guarantees[start].interval,
        Err(_) => Interval::ALL,
    };
    let starts = best.estimates.iter().enumerate();
    starts.map(|(start, estimate)| Truth { value: estimate.value, within: within(start) }).collect()
}

/// `rows` of the transitions, drawn at random.
fn part<'a>(log: &Transitions<'_>, rows: usize, seed: u64) -> Result<Transitions<'a>> {
    let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    let mut rows = rand::seq::index::sample(random, log.rows(), rows).into_vec();
    rows.sort_unstable();
    let [x, u, y] =
        [log.states(), log.actions(), log.next_states()].map(|t| t.select(Axis(0), &rows));
    let ends = rows.iter().map(|&row| log.terminals().is_some_and(|ends| ends[row])).collect();
    Ok(Transitions::with_terminals(x, u, log.rewards().select(Axis(0), &rows), y, ends)?)
}

impl Trial<'_> {
    fn measure(&self, rows: f64, bandwidth: f64, seed: u64) -> Result<Measurement> {
        let mut found = Measurement::default();
        let evaluation =
            match self.evaluate(Some((rows as usize, seed)), Some(bandwidth), &mut found) {
                Err(error) if found.note.is_some() => {
                    return Ok(Measurement::skipped(error.message()));
                }
                other => other?,
            };
        kernel::record(&mut found, &evaluation, &self.truths);
        let sum: f64 = evaluation.estimates.iter().map(|estimate| estimate.value).sum();
        found.set(Quantity::Estimate, sum / self.truths.len() as f64).set(Quantity::Rows, rows);
        Ok(found)
    }

    /// Evaluates on so many rows drawn with a seed, at a bandwidth; or else as `evaluate` would.
    fn evaluate(
        &self,
        draw: Option<(usize, u64)>,
        bandwidth: Option<f64>,
        found: &mut Measurement,
    ) -> Result<Evaluation> {
        let (problem, log) = (&self.file.problem, self.file.log()?);
        let mut question = Question::new(problem, log)?;
        question.check_invariants()?;
        let policy = question.policies()?.swap_remove(self.policy);
        let starts = question.starts(log::starts(problem, log, None)?)?;
        if let Some((rows, seed)) = draw.filter(|draw| draw.0 < question.stages.transitions.rows())
        {
            question.stages.transitions = part(&question.stages.transitions, rows, seed)?;
        }
        let mut evaluator = question.at_bandwidth(question.evaluator(problem.horizon()?)?)?;
        if let Some(bandwidth) = bandwidth {
            evaluator = evaluator.with_bandwidth(bandwidth)?;
        }
        if bandwidth.or(problem.kernel.bandwidth).is_some() {
            evaluator = evaluator.accepting_gaps();
        }
        if let Some(assumptions) = question.assumptions().filter(|_| !question.problem.has_exits())
        {
            evaluator = evaluator.with_assumptions(assumptions.with_work(CELL_WORK))?;
        }
        let evaluation = found.timed(|| evaluator.evaluate(&policy, starts.live.view()));
        if let Err(gap @ kbe_core::Error::Uncovered(_)) = &evaluation {
            found.note = Some(gap.to_string());
        }
        evaluation.map_err(|error| question.explain(error, Some(policy.named), &starts))
    }
}
