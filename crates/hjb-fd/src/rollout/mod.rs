//! Trying a solution's policy on a continuous system.

mod motion;
mod results;

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use control_core::{Axis, ContinuousSystem, InvalidArgument, Observer, Progress, Silent};
use rayon::prelude::*;

use self::motion::Motion;
use self::results::Recorder;
pub use self::results::{End, Run, Runs, Trace};
use crate::cell::Cell;
use crate::{Error, Solution};

/// The default duration, in units of 1/λ. Less than a millionth of the discount is then left.
const HORIZON: f64 = 14.0;
/// The most steps that the default duration may take.
const DEFAULT_STEPS: f64 = 1e7;
const MAX_STEPS: f64 = 1e9;
const MAX_RUNS: usize = 1_000_000;
const STEPS_BETWEEN_REPORTS: u64 = 1 << 12;

/// Simulates a system under the policy of a [`Solution`], to see what that policy really earns.
///
/// The action is chosen anew at each step and held through it. The rates are followed by
/// Runge-Kutta's method, noise is added by Euler and Maruyama's, and an exit is located within its
/// step. The system need not be the one that was solved.
///
/// ```
/// use hjb_fd::{Actions, Axis, End, Grid, Rollout, Scheme, System};
///
/// let walk = System::new(|_, u, rate| rate[0] = u[0]).with_exit(|x| (x[0] >= 1.0).then_some(1.0));
/// let grid = Grid::new([(Axis::walls(0.0, 1.0), 11)])?;
/// let solution = Scheme::new(grid, Actions::of(&[-1.0, 1.0])?, 1.0)?.solve(&walk)?;
///
/// let (run, _trace) = Rollout::new(&solution).run(&walk, &[0.25])?;
/// assert!(matches!(run.end, End::Exit(_)));
/// assert!((run.achieved - (-0.75_f64).exp()).abs() < 1e-9);
/// # Ok::<(), hjb_fd::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Rollout<'a> {
    solution: &'a Solution,
    axes: &'a [Axis],
    discount_rate: f64,
    duration: Option<f64>,
    step: Option<f64>,
    seed: u64,
    observer: &'a dyn Observer,
}

/// What every run from one start shares, once checked.
struct Plan {
    start: Vec<f64>,
    predicted: f64,
    duration: f64,
    step: f64,
}

impl<'a> Rollout<'a> {
    /// Rollouts of `solution`, with its own axes and discount rate.
    pub fn new(solution: &'a Solution) -> Self {
        Self {
            solution,
            axes: solution.grid().axes(),
            discount_rate: solution.discount_rate(),
            duration: None,
            step: None,
            seed: 0,
            observer: &Silent,
        }
    }

    /// Stops after this time. By default it is 14/λ, or ten million steps if that is less.
    pub fn with_duration(self, duration: f64) -> Self {
        Self { duration: Some(duration), ..self }
    }

    /// Holds each action for this time. By default the system crosses about half a cell in it.
    pub fn with_step(self, step: f64) -> Self {
        Self { step: Some(step), ..self }
    }

    /// Seeds the noise. One seed gives one result, whatever the number of threads.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Puts the system's walls and exit ends here, and not at the ends of the grid.
    pub fn with_axes(self, axes: &'a [Axis]) -> Self {
        Self { axes, ..self }
    }

    /// Discounts the rewards at this rate, which may be 0, and not at the solution's.
    pub fn with_discount_rate(self, discount_rate: f64) -> Self {
        Self { discount_rate, ..self }
    }

    /// Reports progress. If the observer stops a run, it ends with [`End::Interrupted`].
    pub fn with_observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// One run from `start`, with the path that it took.
    pub fn run(
        &self,
        system: &(impl ContinuousSystem + ?Sized),
        start: &[f64],
    ) -> Result<(Run, Trace), Error> {
        let plan = self.plan(system, start)?;
        let mut recorder = Recorder::new(start.len(), self.solution.actions().width());
        let run = self.follow(system, &plan, 0, Some(&mut recorder), |fraction| {
            self.observer.observe(Progress { task: "simulating", fraction })
        })?;
        Ok((run, recorder.finish()))
    }

    /// `count` runs from `start`, each with noise of its own. The first is that of [`Self::run`].
    pub fn runs(
        &self,
        system: &(impl ContinuousSystem + ?Sized),
        start: &[f64],
        count: usize,
    ) -> Result<Runs, Error> {
        InvalidArgument::check((2..=MAX_RUNS).contains(&count), "number of runs", || {
            format!("it must be from 2 to {MAX_RUNS}, not {count}")
        })?;
        let plan = self.plan(system, start)?;
        let (done, stopped) = (AtomicUsize::new(0), AtomicBool::new(false));
        let report = |_| {
            let fraction = done.load(Relaxed) as f64 / count as f64;
            let verdict = self.observer.observe(Progress { task: "repeating", fraction });
            stopped.fetch_or(verdict.is_break(), Relaxed);
            if stopped.load(Relaxed) { ControlFlow::Break(()) } else { verdict }
        };
        let one = |number: usize| {
            let run = self.follow(system, &plan, number as u64, None, report);
            done.fetch_add(1, Relaxed);
            run
        };
        // Collecting first makes the error that is returned the earliest one, on any threads.
        let runs: Vec<Result<Run, Error>> = (0..count).into_par_iter().map(one).collect();
        Ok(Runs::new(runs.into_iter().collect::<Result<_, _>>()?))
    }

    fn plan(
        &self,
        system: &(impl ContinuousSystem + ?Sized),
        start: &[f64],
    ) -> Result<Plan, Error> {
        let predicted = self.solution.value(start)?;
        InvalidArgument::non_negative("discount rate", self.discount_rate)?;
        let fits = self.axes.len() == start.len() && self.axes.iter().all(|a| a.low < a.high);
        InvalidArgument::check(fits, "axes", || "there must be a range for each state".into())?;
        let within = |(axis, &value): (&Axis, &f64)| {
            let slack = 1e-12 * (axis.high - axis.low);
            let inside = (axis.low - slack..=axis.high + slack).contains(&value);
            InvalidArgument::check(inside || axis.period().is_some(), "start", || {
                format!("{value} is outside the system's range, {} to {}", axis.low, axis.high)
            })?;
            Ok(axis.confine(value))
        };
        let start: Result<_, InvalidArgument> = self.axes.iter().zip(start).map(within).collect();

        let positive = |name, given: Option<f64>| {
            given.map(|value| InvalidArgument::positive(name, value)).transpose()
        };
        let own_rate = self.solution.discount_rate();
        let fading = if self.discount_rate > 0.0 { self.discount_rate } else { own_rate };
        let step = positive("step", self.step)?
            .unwrap_or_else(|| motion::default_step(self.solution, system, fading));
        let duration = positive("duration", self.duration)?
            .unwrap_or((HORIZON / fading).min(DEFAULT_STEPS * step));
        InvalidArgument::check(duration / step <= MAX_STEPS, "duration", || {
            format!("it takes over {MAX_STEPS:e} steps of {step:e}")
        })?;
        Ok(Plan { start: start?, predicted, duration, step })
    }

    fn follow(
        &self,
        system: &(impl ContinuousSystem + ?Sized),
        plan: &Plan,
        number: u64,
        mut recorder: Option<&mut Recorder>,
        report: impl Fn(f64) -> ControlFlow<()>,
    ) -> Result<Run, Error> {
        let mut motion = Motion::new(system, self.axes, self.discount_rate, [self.seed, number]);
        let discount = |time: f64| (-self.discount_rate * time).exp();
        let steps = ((plan.duration / plan.step - 1e-9).ceil() as u64).max(1);
        let (mut state, mut exit) = (plan.start.clone(), system.exit(&plan.start));
        let (mut time, mut achieved, mut time_at_walls) = (0.0, 0.0, 0.0);
        let (mut taken, mut near_exit) = (0, None);
        let end = loop {
            if let Some(exit) = exit {
                if !exit.reward.is_finite() {
                    return Err(Error::ExitNotFinite { exit: exit.index, state });
                }
                achieved += discount(time) * exit.reward;
                break End::Exit(exit);
            }
            let cell =
                Cell::around(self.solution, &state).ok().filter(|_| !motion.has_escaped(&state));
            let Some(cell) = cell else { break End::OffGrid };
            if taken == steps {
                break End::OutOfTime;
            }
            let Some(action) = cell.action() else { break End::NoData };
            if taken % STEPS_BETWEEN_REPORTS == 0 && report(time / plan.duration).is_break() {
                break End::Interrupted;
            }
            if near_exit.is_none() && cell.is_nearest_to_exit() {
                near_exit = Some(time);
            }
            if let Some(recorder) = &mut recorder {
                recorder.step(taken, time, &state, action, achieved);
            }
            taken += 1;
            let next = if taken == steps { plan.duration } else { taken as f64 * plan.step };
            let outcome = motion.advance(&mut state, action, next - time)?;
            achieved += discount(time) * outcome.reward;
            if motion.is_at_wall(&state) {
                time_at_walls += outcome.duration;
            }
            exit = outcome.exit;
            time = if exit.is_some() { time + outcome.duration } else { next };
        };
        if let Some(recorder) = recorder {
            recorder.end(time, &state, achieved);
        }
        let remaining = match end {
            End::Exit(_) => Some(0.0),
            _ => self.solution.value(&state).ok().map(|value| discount(time) * value),
        };
        Ok(Run {
            predicted: plan.predicted,
            achieved,
            remaining,
            end,
            state,
            time,
            step: plan.step,
            noisy: motion.was_noisy,
            time_at_walls,
            near_exit,
        })
    }
}
