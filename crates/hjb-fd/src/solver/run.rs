//! When to sweep, when to evaluate the policy, and when to stop.

use control_core::{Observer, Progress};

use super::iterate::{Check, Iterate, Swept};
use super::multigrid::SWEEPS_PER_CYCLE;
use super::newton::{Method, Newton};
use crate::Stop;
use crate::model::Model;

/// The most sweeps between looks at their progress.
const LONGEST_ROUND: usize = 8;
/// The sweeps over which their pace is judged.
const PACE_WINDOW: usize = 12;
/// Sweeps that shrink the changes by less than this each are slower than policy iteration.
const SLOWEST_PACE: f64 = 0.9;

/// One solve, across all its grids.
pub struct Run<'a> {
    observer: &'a dyn Observer,
    nodes: usize,
    /// Whether sweeps alone have so far been quick enough.
    sweeps_suffice: bool,
    /// What served policy iteration on the grid before.
    method: Method,
    interrupted: bool,
    progress: Progress,
    /// On the present grid.
    pub sweeps: usize,
    turns: usize,
    directions: usize,
    /// The total change in each round of sweeps on the present grid.
    changes: Vec<f64>,
}

impl<'a> Run<'a> {
    pub fn new(observer: &'a dyn Observer, model: &Model) -> Self {
        Self {
            observer,
            nodes: model.grid().nodes(),
            sweeps_suffice: !model.frontier.is_empty(),
            method: Method::Multigrid,
            interrupted: false,
            progress: Progress { task: "solving", fraction: 0.0 },
            sweeps: 0,
            turns: 0,
            changes: Vec::new(),
            directions: 1 << model.lines.outer.len(),
        }
    }

    /// Whether another sweep is allowed.
    fn may_go_on(&mut self, max_sweeps: usize) -> bool {
        self.interrupted = self.interrupted || self.observer.observe(self.progress).is_break();
        !self.interrupted && self.sweeps < max_sweeps
    }

    /// Sweeps in the next `count` directions of a Gray code, which reverses one axis at a time.
    fn sweep(&mut self, iterate: &mut Iterate<'_>, count: usize, max_sweeps: usize) -> Swept {
        let mut all = Swept::default();
        for _ in 0..count {
            if !self.may_go_on(max_sweeps) {
                break;
            }
            let turn = self.turns % self.directions;
            let swept = iterate.sweep(turn ^ (turn >> 1));
            all = Swept { residual: swept.residual, change: all.change + swept.change };
            (self.sweeps, self.turns) = (self.sweeps + 1, self.turns + 1);
        }
        all
    }

    /// Improves `iterate` until it is within `tolerance` of its range, or must stop.
    pub fn converge(
        &mut self,
        model: &Model,
        iterate: &mut Iterate<'_>,
        tolerance: f64,
        max_sweeps: usize,
    ) -> (Check, Stop) {
        (self.sweeps, self.changes) = (0, Vec::new());
        let target = |check: &Check| (tolerance * check.range).max(2.0 * check.rounding);
        let share = model.grid().nodes() as f64 / self.nodes as f64;
        let (mut first_excess, mut newton) = (None, Newton::new(self.method));
        loop {
            let check = iterate.check(!self.sweeps_suffice);
            if check.error() <= target(&check) {
                return (check, Stop::Converged);
            }
            let excess = check.error() / target(&check);
            let done = 1.0 - excess.ln() / first_excess.get_or_insert(excess).ln();
            self.progress.fraction = self.progress.fraction.max(share * (0.25 + 0.75 * done));
            if !self.may_go_on(max_sweeps) {
                let stop = if self.interrupted { Stop::Interrupted } else { Stop::OutOfSweeps };
                return (check, stop);
            }
            if self.sweeps_suffice {
                self.sweep_while_quick(iterate, target(&check), max_sweeps);
            } else {
                self.step(iterate, &mut newton, excess, max_sweeps);
            }
        }
    }

    /// One step of policy iteration, from the policy of the last check.
    fn step(
        &mut self,
        iterate: &mut Iterate<'_>,
        newton: &mut Newton,
        excess: f64,
        max_sweeps: usize,
    ) {
        let (goal, before) = (newton.begin(excess), self.sweeps);
        let limit = max_sweeps.min(before + newton.allowance);
        let shrunk = iterate.evaluate(goal, newton.method, newton.direction(), || {
            let allowed = self.may_go_on(limit);
            self.sweeps += SWEEPS_PER_CYCLE * usize::from(allowed);
            allowed
        });
        newton.end(shrunk, self.sweeps - before, self.directions);
        self.method = newton.method;
        for direction in [newton.direction(), !newton.direction()] {
            if newton.is_crawling() && self.may_go_on(max_sweeps) {
                iterate.walk(direction);
                self.sweeps += 2;
            }
        }
        self.sweep(iterate, newton.rescue, max_sweeps);
    }

    /// Sweeps until the bracket may be within `target`, or until sweeps prove too slow.
    fn sweep_while_quick(&mut self, iterate: &mut Iterate<'_>, target: f64, max_sweeps: usize) {
        let round = self.directions.min(LONGEST_ROUND);
        let rounds = PACE_WINDOW.div_ceil(round);
        while self.sweeps_suffice && self.may_go_on(max_sweeps) {
            let swept = self.sweep(iterate, round, max_sweeps);
            let earlier = self.changes.iter().rev().nth(rounds - 1).unwrap_or(&f64::INFINITY);
            let expected = earlier * SLOWEST_PACE.powi((rounds * round) as i32);
            self.sweeps_suffice = swept.change < expected;
            self.changes.push(swept.change);
            if swept.residual <= 10.0 * target {
                return;
            }
        }
    }
}
