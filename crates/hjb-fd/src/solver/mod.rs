//! Solving a [`Model`] to a proven accuracy.
//!
//! From coarse grids to fine, two steps take turns. Sweeps in alternating directions choose the
//! actions of one line of nodes and solve that line exactly; where runs soon reach an exit, they
//! are all that is needed. Otherwise a step of policy iteration evaluates the present policy by a
//! Krylov method with a multigrid, whose work hardly depends on the discount rate.

mod frozen;
mod greedy;
mod iterate;
mod krylov;
mod multigrid;
mod newton;
mod points;
mod row;
mod run;
mod start;
mod sweep;
mod vector;

use control_core::{InvalidArgument, Observer, Silent};

use self::run::Run;
use crate::model::Model;
use crate::solution::NO_ACTION;
use crate::{Error, Solution, Stop};

/// Grids smaller than this start cold.
const LEAST_TO_COARSEN: usize = 64;
/// A coarse solution is only a guess at the fine one, so it needs no more accuracy than this.
const COARSE_TOLERANCE: f64 = 1e-2;
const COARSE_SWEEPS: usize = 1000;

/// Finds a model's solution V^δ, and proves how close it came.
///
/// With g(x) = max over u of (Q(x, u) − V(x)) / (1 − β(x, u)), the solution lies between
/// V + min g and V + max g. The solver stops on that bracket, and never on a small change between
/// sweeps, which proves nothing when 1 − β is of the order of δ.
#[derive(Clone, Copy)]
pub struct Solver<'a> {
    tolerance: f64,
    max_sweeps: usize,
    start: Option<&'a Solution>,
    observer: &'a dyn Observer,
}

impl Default for Solver<'_> {
    fn default() -> Self {
        Self { tolerance: 1e-6, max_sweeps: 100_000, start: None, observer: &Silent }
    }
}

impl<'a> Solver<'a> {
    /// A solver with a tolerance of 1e-6 and a limit of 100,000 sweeps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops within this share of V's range, or where rounding allows no better, as for a flat V.
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Gives up, with [`Error::Unfinished`], after this many sweeps of the model's own grid.
    pub fn with_max_sweeps(self, max_sweeps: usize) -> Self {
        Self { max_sweeps, ..self }
    }

    /// Starts from a solution on the same axes, at any resolution, in place of its own coarse ones.
    pub fn with_start(self, start: &'a Solution) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Reports progress. If the observer stops the run, [`Error::Unfinished`] keeps the answer.
    pub fn with_observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// The model's values and best actions.
    pub fn solve(&self, model: &Model) -> Result<Solution, Error> {
        InvalidArgument::non_negative("tolerance", self.tolerance)?;
        if let Some(start) = self.start {
            InvalidArgument::check(start.grid().axes() == model.grid().axes(), "start", || {
                "its grid has other axes than the model's".into()
            })?;
            InvalidArgument::check(start.values().iter().all(|v| v.is_finite()), "start", || {
                "some of its nodes have no value".into()
            })?;
        }
        // Entering the pool once is much cheaper than entering it for every pass.
        let solution = rayon::scope(|_| self.solve_in_pool(model));
        match solution.stop() {
            Stop::Converged => Ok(solution),
            _ => Err(Error::Unfinished(Box::new(solution))),
        }
    }

    fn solve_in_pool(&self, model: &Model) -> Solution {
        let mut run = Run::new(self.observer, model);
        let mut iterate = match self.start {
            Some(start) => start::warm(model, start.grid(), start.flat_values()),
            None => from_coarser(model, &mut run),
        };
        let (check, stop) = run.converge(model, &mut iterate, self.tolerance, self.max_sweeps);
        let (values, mut policy) = iterate.finish();
        if !model.chooses {
            policy.fill(NO_ACTION);
        }
        let policy = model.lines.unpack(&policy, model.stride(), |action| action);
        Solution::solved(model, values, policy, check.bracket, run.sweeps, stop)
    }
}

fn from_coarser<'a>(model: &'a Model, run: &mut Run<'_>) -> iterate::Iterate<'a> {
    let grid = model.grid().coarser();
    if model.grid().nodes() < LEAST_TO_COARSEN || 2 * grid.nodes() > model.grid().nodes() + 1 {
        return start::cold(model);
    }
    let coarse = model.sampled(grid);
    let mut iterate = from_coarser(&coarse, run);
    run.converge(&coarse, &mut iterate, COARSE_TOLERANCE, COARSE_SWEEPS);
    start::warm(model, coarse.grid(), &iterate.finish().0)
}
