//! The learners on a test system, as the step, the actions and the log refine together.

use std::f64::consts::SQRT_2;
use std::sync::Arc;

use bellbound::Result;
use bellbound::builtin::Builtin;
use clap::ValueEnum;
use control_core::{Outcome, Plant, Trajectories};
use hjb_fd::theory::{Hypotheses, Monitor, WeakContraction};
use hjb_fd::{Estimator, Form, Learned, Operator, Order, Rule, Scheme, Simulator, Solution};
use ndarray::ArrayViewD;
use sim::{ContinuousBenchmark, ContinuousFacts, Sampler, SensorNoise};

use super::grids::{self, Grids, Origin};
use crate::sweep::measurement::{Bound, Check, Measurement, greatest};
use crate::sweep::options::{Learner, Options, Study};
use crate::sweep::quantity::Quantity;
use crate::sweep::series::Series;

/// The most pairs of a node and an action in the usual finest grid. The paper's own case, off-line
/// and without noise, is followed further.
const PAIRS: usize = 50_000;
const PAPERS_PAIRS: usize = 200_000;
/// The rows of a log for each pair. A line needs more, since no path goes round a gap in it.
const ROWS_A_PAIR: usize = 8;
const ROWS_A_PAIR_ON_A_LINE: usize = 64;
/// Short episodes keep the rows as evenly spread as their starts.
const EPISODE_ROWS: usize = 8;
/// The noise on a measured rate that the whirl is also studied with.
const USUAL_NOISE: f64 = 0.2;
/// The share of an error that is left when sweeps have settled.
const SETTLED: f64 = 1e-3;
/// Allows for rounding in values of the size that the test systems have.
const ROUNDING: f64 = 1e-11;
/// The most updates of a pair that one run of sweeps may take.
const MAX_UPDATES: usize = 200_000_000;

pub fn series<'a>(builtin: &'a Builtin, options: &Options) -> Result<Vec<Series<'a>>> {
    let Some(grids) = Grids::of_builtin(builtin, &options.steps)? else { return Ok(Vec::new()) };
    let Origin::Test(system, facts) = &grids.origin else { return Ok(Vec::new()) };
    let jumps = facts.constants.exit_slope.is_none();
    let (system, stochastic, grids) = (*system, facts.stochastic, Arc::new(grids));
    let learners = Learner::value_variants().iter().copied().filter(|learner| match learner {
        _ if !options.learners.is_empty() => options.learners.contains(learner),
        // Without a least speed no theorem covers these, and they take very many sweeps.
        Learner::Online | Learner::ModelFree => grids.papers_form() == Form::Printed,
        _ => true,
    });
    let mut noises = match &options.noise[..] {
        [] if builtin.name == "whirl" => vec![USUAL_NOISE, 0.0],
        [] => vec![0.0],
        given => super::falling(given.iter().copied()),
    };
    noises.retain(|_| !stochastic);
    let mut all = Vec::new();
    for (noise, learner) in noises.iter().rev().flat_map(|&n| learners.clone().map(move |l| (n, l)))
    {
        let online = matches!(learner, Learner::Online | Learner::ModelFree);
        if online && noise > 0.0 {
            continue;
        }
        let papers = !online && noise == 0.0 && grids.papers_form() == Form::Printed;
        // Equation (17) needs a Lipschitz R, and exits that runs meet, as a single point is not.
        let exits_given = jumps || builtin.name == "double-integrator";
        let trial = Trial { grids: grids.clone(), system, learner, noise, exits_given };
        all.push(Series {
            study: Study::Learning,
            system: &builtin.name,
            variant: if noise > 0.0 {
                format!("{learner}, noise {noise}")
            } else {
                learner.to_string()
            },
            reference: grids.reference(),
            points: grids.steps(&options.steps, if papers { PAPERS_PAIRS } else { PAIRS })?,
            seeds: options.seeds(),
            measure: Box::new(move |step, seed| trial.measure(step, seed)),
        });
    }
    Ok(all)
}

/// One learner on one system.
struct Trial<'a> {
    grids: Arc<Grids<'a>>,
    system: &'a dyn ContinuousBenchmark,
    learner: Learner,
    noise: f64,
    exits_given: bool,
}

/// That on one grid, with one seed.
struct Run<'a> {
    trial: &'a Trial<'a>,
    facts: ContinuousFacts,
    scheme: Scheme,
    /// V^δ.
    exact: Solution,
    /// The time between rows, in which no state crosses more than a cell.
    time_step: f64,
    seed: u64,
    found: Measurement,
}

impl Trial<'_> {
    fn measure(&self, step: f64, seed: u64) -> Result<Measurement> {
        let (grids, facts) = (&self.grids, self.system.facts()?);
        // Noise makes some learned speeds all but 0, which the printed form cannot take.
        let is_papers = self.learner != Learner::Pooled && self.noise == 0.0;
        let form = if is_papers { grids.papers_form() } else { Form::Regular };
        let scheme = grids.scheme(step)?.with_form(form);
        let exact = match grids.model(&scheme)? {
            Ok(model) => grids.exact_solution(&model, None)?,
            Err(why) => return Ok(Measurement::skipped(why)),
        };
        let shortest = scheme.grid().steps().into_iter().fold(f64::INFINITY, f64::min);
        let time_step = shortest / facts.constants.greatest_speed;
        let found = Measurement::default();
        let mut run = Run { trial: self, facts, scheme, exact, time_step, seed, found };
        match self.learner {
            Learner::SingleSegment | Learner::Pooled => run.offline(),
            Learner::Online => run.online(Rule::ModelBased),
            Learner::ModelFree => run.online(Rule::ModelFree),
        }?;
        Ok(run.found)
    }
}

/// Records the errors of learned `values`, from the true V and from the known model's `exact`.
pub fn record_errors(
    found: &mut Measurement,
    grids: &Grids<'_>,
    exact: &Solution,
    values: ArrayViewD<'_, f64>,
) -> Result<()> {
    grids.record_errors(found, exact, &values, grids.finest()?);
    let known: Vec<f64> = exact.values().iter().copied().collect();
    let distances = grids.distances(exact, &values, |node, _| Some(known[node]));
    found.set(Quantity::SchemeError, greatest(distances.into_iter().map(Some)));
    Ok(())
}

impl<'a> Run<'a> {
    fn pairs(&self) -> usize {
        self.scheme.grid().nodes().saturating_mul(self.scheme.actions().count())
    }

    fn learner(&self) -> hjb_fd::Learner<'a> {
        let system = self.trial.system;
        let mut learner = hjb_fd::Learner::new(self.scheme.clone());
        if let Some(period) = self.facts.action.axis.period() {
            learner = learner.with_action_period(0, period);
        }
        if self.trial.learner != Learner::Pooled {
            // An exit cuts a segment short. Without noise it serves as well as a whole one.
            let shortest = if self.trial.noise > 0.0 { self.time_step / 2.0 } else { 0.0 };
            learner = learner.with_estimator(Estimator::SingleSegment);
            learner = learner.with_durations(shortest, self.time_step);
        }
        match self.trial.exits_given {
            true => learner.with_exit(move |state| system.exit(state).map(|exit| exit.reward)),
            false => learner.with_exit_set(move |state| system.exit(state).is_some()),
        }
    }

    /// What Theorem 5 proves of this run, if its hypotheses hold.
    fn claim(&self) -> Option<WeakContraction> {
        let (Trial { grids, learner, noise, .. }, constants) = (self.trial, self.facts.constants);
        let hypotheses = Hypotheses {
            greatest_speed: constants.greatest_speed,
            least_speed: constants.least_speed,
            rate_slope: constants.rate_slope?,
            greatest_reward: constants.greatest_reward,
            reward_slope: constants.reward_slope,
            exit_slope: constants.exit_slope?,
        };
        let claim = WeakContraction::of_learner(&hypotheses, &self.exact, self.time_step).ok();
        let papers = *learner != Learner::Pooled && grids.papers_form() == Form::Printed;
        claim.filter(|_| papers && *noise == 0.0)
    }

    /// For the paper's learner without noise, one step from each node under each action, since
    /// Theorem 5 needs every pair seen. It keeps a pair's latest segment, so these only fill gaps.
    fn every_pair(&self) -> Result<Trajectories> {
        let (grid, system) = (self.scheme.grid(), self.trial.system);
        let mut log = Trajectories::new(grid.dimension(), 1);
        let mut plant = Simulator::new(system, grid.axes());
        let is_papers = self.trial.learner == Learner::SingleSegment && self.trial.noise == 0.0;
        let nodes = if is_papers { grid.nodes() } else { 0 };
        for start in (0..nodes).map(|node| grid.state(node)).filter(|x| system.exit(x).is_none()) {
            for &action in self.scheme.actions().table() {
                let mut state = start.clone();
                let Outcome { duration, exit, .. } =
                    plant.step(&mut state, &[action], self.time_step);
                log.start(&start)?;
                log.step(&[action], duration, system.reward(&start, &[action]), &state)?;
                exit.map_or(Ok(()), |exit| log.exit(exit.reward))?;
            }
        }
        Ok(log)
    }

    fn offline(&mut self) -> Result<()> {
        let Trial { grids, system, noise, .. } = self.trial;
        let mut sampler = (Sampler::new(self.seed).with_levels(self.scheme.actions().count()))
            .with_time_step(self.time_step)
            .with_episode_rows(EPISODE_ROWS);
        if *noise > 0.0 {
            sampler = sampler.with_noise(SensorNoise::Gaussian(noise * self.time_step / SQRT_2));
        }
        let each = if self.facts.states.len() == 1 { ROWS_A_PAIR_ON_A_LINE } else { ROWS_A_PAIR };
        let mut log = self.every_pair()?;
        log.append(&sampler.trajectories(*system, each.saturating_mul(self.pairs()))?)?;
        let learner = self.learner();
        let learned = match self.found.timed(|| learner.learn(&log)) {
            Err(hjb_fd::Error::TooSlow { .. }) => {
                self.found.note = Some("a learned speed is too low for the printed form".into());
                return Ok(());
            }
            other => other.map_err(|error| grids.explain(error))?,
        };
        self.found.count(Quantity::Rows, log.rows());
        self.found.count(Quantity::Sweeps, learned.solution.sweeps());
        self.found.set(Quantity::Covered, learned.coverage.share());
        record_errors(&mut self.found, grids, &self.exact, learned.solution.values())?;
        self.iterate(&learned)
    }

    /// Runs equation (16) on the learned model: in each order where Theorem 5 can be tested, and
    /// else for just long enough to measure the contraction.
    fn iterate(&mut self, learned: &Learned) -> Result<()> {
        const FEW: usize = 5;
        let Some(model) = learned.model() else { return Ok(()) };
        let operator = Operator::new(model).map_err(|error| self.trial.grids.explain(error))?;
        let covered = learned.coverage.pairs_seen == learned.coverage.pairs;
        if self.claim().is_some() && !covered {
            self.found.note = Some("some pairs were not seen, so Theorem 5 was not tested".into());
        }
        let claim = self.claim().filter(|_| covered);
        let (goal, offset) = (learned.solution.values(), grids::span(&self.exact));
        let start = goal.mapv(|value| value.max(learned.possible.lower) + offset);
        let orders = [
            (Order::Synchronous, Quantity::Synchronous),
            (Order::GaussSeidel, Quantity::GaussSeidel),
            (Order::Asynchronous { seed: self.seed }, Quantity::Asynchronous),
        ];
        let (orders, most) = match claim {
            Some(_) => (&orders[..], MAX_UPDATES / self.pairs()),
            None => (&orders[..1], FEW),
        };
        for &(order, column) in orders {
            let mut monitor = claim.map(|claim| self.monitor(claim, order == Order::Synchronous));
            let mut errors = Vec::new();
            for values in operator.iterates(start.view(), order)?.take(1 + most.max(FEW)) {
                monitor.as_mut().map(|monitor| monitor.observe(values.view())).transpose()?;
                errors.push(grids::distance(&values, &goal));
                if errors[errors.len() - 1] <= SETTLED * offset {
                    self.found.count(column, errors.len() - 1);
                    break;
                }
            }
            if order == Order::Synchronous {
                self.record_contraction(&errors, offset / 2.0);
            }
            if let Some((claim, monitor)) = claim.zip(monitor) {
                self.record_theorem(claim, &monitor, order == Order::Synchronous);
            }
        }
        Ok(())
    }

    /// Explores the system, a sweep at a time, until the error stops falling.
    fn online(&mut self, rule: Rule) -> Result<()> {
        /// The steps that a sweep may take, for each pair.
        const PATIENCE: usize = 50;
        /// The least fall of the error that is progress, as a share of the values' range.
        const PROGRESS: f64 = 3e-5;
        /// The sweeps in a row without progress after which the values have settled.
        const IDLE: usize = 3;
        let (grids, system, pairs) = (&self.trial.grids, self.trial.system, self.pairs());
        let explain = |error| grids.explain(error);
        let mut online = self.learner().online(rule, self.time_step).map_err(explain)?;
        online = online.with_seed(self.seed);
        let (claim, span) = (self.claim(), grids::span(&self.exact));
        let mut monitor = claim.map(|claim| self.monitor(claim, false));
        let mut plant = Simulator::new(system, &self.facts.axes());
        let (mut errors, mut best, mut settled) = (Vec::new(), f64::INFINITY, 0);
        let clock = std::time::Instant::now();
        while errors.len() < settled + IDLE {
            let whole = online.explore(&mut plant, PATIENCE * pairs).map_err(explain)?;
            if !whole || errors.len() * pairs > MAX_UPDATES / 10 {
                let why =
                    if whole { "the values had not settled" } else { "a sweep was not finished" };
                self.found.note = Some(format!("{why} when the study stopped"));
                break;
            }
            let values = online.values();
            monitor.as_mut().map(|monitor| monitor.observe(values.view())).transpose()?;
            errors.push(grids::distance(&values, self.exact.values()));
            if errors[errors.len() - 1] < best - PROGRESS * span {
                (best, settled) = (errors[errors.len() - 1], errors.len());
            }
        }
        let coverage = online.coverage();
        self.found.set(Quantity::Seconds, clock.elapsed().as_secs_f64());
        self.found.count(Quantity::Rows, coverage.segments + coverage.steps_unused);
        self.found.count(Quantity::Sweeps, settled).set(Quantity::Covered, coverage.share());
        self.record_contraction(&errors, 10.0 * best + SETTLED * span);
        if let Some((claim, monitor)) = claim.zip(monitor) {
            self.record_theorem(claim, &monitor, false);
        }
        record_errors(&mut self.found, grids, &self.exact, online.values().view())
    }

    fn monitor(&self, claim: WeakContraction, synchronous: bool) -> Monitor {
        let monitor = Monitor::new(claim, &self.exact);
        if synchronous { monitor } else { monitor.in_place() }
    }

    fn record_contraction(&mut self, errors: &[f64], least: f64) {
        let paper = self.trial.grids.papers_contraction(self.scheme.grid());
        self.found.set(Quantity::Contraction, grids::contraction(errors, least));
        self.found.set(Quantity::PaperContraction, paper);
    }

    fn record_theorem(&mut self, claim: WeakContraction, monitor: &Monitor, synchronous: bool) {
        let (report, found) = (monitor.report(), &mut self.found);
        let [first, _, ..] = report.errors[..] else {
            found
                .note
                .get_or_insert("condition (10) never held, so Theorem 5 was not tested".into());
            return;
        };
        found.set(Quantity::Floor, claim.floor()).set(Quantity::ProvenDrift, claim.drift);
        let doubt = 2.0 * self.exact.error_bound() + ROUNDING;
        let check = match report.violations.first() {
            Some(bad) => Check { measured: bad.error, limit: bad.allowed, crossed: true },
            None => {
                let measured = if synchronous { report.measured_drift } else { 0.0 };
                Check { measured, limit: claim.drift + doubt / claim.step, crossed: false }
            }
        };
        found.record(Bound::WeakContraction, check);
        if synchronous {
            found.set(Quantity::Drift, report.measured_drift);
        }
        for (sweep, &error) in report.errors.iter().enumerate().skip(1) {
            found.check(Bound::Floor, error, claim.bound(first, sweep) + doubt);
        }
    }
}
