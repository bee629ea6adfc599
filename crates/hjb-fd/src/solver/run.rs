//! When to sweep, when to evaluate the policy, and when to stop.

use control_core::{Observer, Progress};

use super::iterate::{Check, Iterate, Swept};
use crate::Stop;
use crate::model::Model;

pub fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |s| s.parse().unwrap())
}

/// The most sweeps that one evaluation of a policy may take.
const SWEEPS_PER_EVALUATION: usize = 400;

/// One solve, across all its grids.
pub struct Run<'a> {
    observer: &'a dyn Observer,
    nodes: usize,
    /// Whether sweeps alone have so far been quick enough.
    sweeps_suffice: bool,
    interrupted: bool,
    progress: Progress,
    /// On the present grid.
    pub sweeps: usize,
    turns: usize,
    directions: usize,
}

impl<'a> Run<'a> {
    pub fn new(observer: &'a dyn Observer, model: &Model) -> Self {
        Self {
            observer,
            nodes: model.grid().nodes(),
            sweeps_suffice: !model.frontier.is_empty(),
            interrupted: false,
            progress: Progress { task: "solving", fraction: 0.0 },
            sweeps: 0,
            turns: 0,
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
        self.sweeps = 0;
        let clock = std::time::Instant::now();
        let target = |check: &Check| (tolerance * check.range).max(2.0 * check.rounding);
        let share = model.grid().nodes() as f64 / self.nodes as f64;
        let mut first_error = None;
        let mut evaluations = 0;
        let mut goal = knob("ETA", 0.1);
        let mut between = knob("NL", 0.0) as usize;
        if knob("PRE", 0.0) > 0.0 {
            self.sweep(iterate, knob("PRE", 0.0) as usize, max_sweeps);
        }
        loop {
            let check = iterate.check(!self.sweeps_suffice);
            let excess = check.error() / target(&check);
            if knob("V", 0.0) >= 1.0 / share.sqrt() {
                eprintln!(
                    "{:?} {:.1?} sweeps {} excess {excess:.1e} goal {goal:.1e}",
                    model.grid().shape(),
                    clock.elapsed(),
                    self.sweeps
                );
            }
            if check.error() <= target(&check) {
                if knob("V", 0.0) >= 0.5 && share > 0.05 {
                    eprintln!(
                        "{:?} inner {} {:.1?} sweeps {} evals {evaluations}",
                        model.grid().shape(),
                        model.inner,
                        clock.elapsed(),
                        self.sweeps
                    );
                }
                return (check, Stop::Converged);
            }
            let done = 1.0 - excess.ln() / first_error.get_or_insert(excess).ln();
            self.progress.fraction = self.progress.fraction.max(share * (0.25 + 0.75 * done));
            if !self.may_go_on(max_sweeps) {
                return (
                    check,
                    if self.interrupted { Stop::Interrupted } else { Stop::OutOfSweeps },
                );
            }
            if self.sweeps_suffice {
                self.sweep_while_quick(iterate, target(&check), max_sweeps);
                continue;
            }
            let limit = max_sweeps.min(self.sweeps + SWEEPS_PER_EVALUATION);
            let direction =
                if knob("ROT", 0.0) > 0.0 { evaluations << 1 } else { knob("DIR", 0.0) as usize };
            let shrunk = iterate.evaluate(goal.max(0.3 / excess), direction, || {
                let allowed = self.may_go_on(limit);
                self.sweeps += 2 * usize::from(allowed);
                allowed
            });
            evaluations += 1;
            goal = (goal * knob("DECAY", 1.0)).max(1e-3);
            if shrunk.is_nan() || shrunk > 0.5 {
                between = (2 * between).max(self.directions);
            }
            self.sweep(iterate, between, max_sweeps);
        }
    }

    /// Sweeps until the bracket may be within `target`, or until sweeps prove too slow.
    fn sweep_while_quick(&mut self, iterate: &mut Iterate<'_>, target: f64, max_sweeps: usize) {
        let mut changes = Vec::new();
        while self.may_go_on(max_sweeps) {
            let swept = self.sweep(iterate, self.directions, max_sweeps);
            if knob("V", 0.0) >= 100.0 {
                eprintln!(
                    "  {} res {:.1e} change {:.1e}",
                    self.sweeps,
                    swept.residual / target,
                    swept.change
                );
            }
            if swept.residual <= 10.0 * target {
                return;
            }
            changes.push(swept.change);
            if let [.., earlier, _, _, latest] = changes[..]
                && latest > knob("SLOW", 0.4) * earlier
            {
                self.sweeps_suffice = false;
                return;
            }
        }
    }
}
