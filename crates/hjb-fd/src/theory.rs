//! Munos's Theorem 4 as a tool: its floor, its sweeps, and a check of any algorithm against it.
//!
//! Let E_n be the greatest distance between the values after n sweeps and the scheme's solution
//! V^δ, on the interior and the frontier together. The theorem's two conditions are
//!
//! ```text
//! (9)   error on the interior after a sweep ≤ (1 − k₁δ) E_n + e δ
//! (10)  error on the frontier               ≤ k₂ δ
//! ```
//!
//! and they give E_n ≤ (1 − k₁δ)ⁿ E₀ + max(e/k₁, k₂δ), with n counted from when (10) first holds.
//!
//! ```
//! use hjb_fd::theory::{Monitor, WeakContraction};
//! use hjb_fd::{Actions, Axis, Grid, Operator, Order, Scheme, System};
//!
//! let walk = System::new(|_, u, rate| rate[0] = u[0])
//!     .with_exit(|x| (x[0].abs() >= 1.0).then_some(1.0));
//! let grid = Grid::new([(Axis::exits(-1.0, 1.0), 21)])?;
//! let scheme = Scheme::new(grid, Actions::of(&[-1.0, 1.0])?, 1.0)?;
//! let operator = Operator::new(&scheme.discretise(&walk)?)?;
//!
//! let claim = WeakContraction::new(0.1, 0.5, 1e-4, 1e-4)?;
//! let mut monitor = Monitor::new(claim, &scheme.solve(&walk)?);
//! let start = hjb_fd::ndarray::ArrayD::zeros(vec![21]);
//! for values in operator.iterates(start.view(), Order::Synchronous)?.take(30) {
//!     monitor.observe(values.view())?;
//! }
//! assert!(monitor.report().holds());
//! # Ok::<(), hjb_fd::Error>(())
//! ```

use control_core::{Edge, InvalidArgument};
use ndarray::ArrayViewD;
use serde::{Deserialize, Serialize};

use crate::{Grid, Solution};

/// A system's constants, from Hypotheses 1 and section 3.2 of the paper, in 1-norms.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hypotheses {
    /// The greatest |f| (M_f).
    pub greatest_speed: f64,
    /// The least |f| (m_f).
    pub least_speed: f64,
    /// The Lipschitz constant of f in the state (L_f).
    pub rate_slope: f64,
    /// The greatest |r| (M_r).
    pub greatest_reward: f64,
    /// The Lipschitz constant of r in the state (L_r).
    pub reward_slope: f64,
    /// The Lipschitz constant of R, within a cell of the boundary (L_R).
    pub exit_slope: f64,
}

/// The constants of conditions (9) and (10) on one grid.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WeakContraction {
    /// The grid's step (δ).
    pub step: f64,
    /// The share of the error that a sweep removes, over δ (k₁).
    pub pull: f64,
    /// The error that a sweep may add, over δ (e).
    pub drift: f64,
    /// The error that the frontier may have, over δ (k₂).
    pub frontier: f64,
}

impl WeakContraction {
    /// A claim about an algorithm, from δ, k₁, e and k₂.
    pub fn new(step: f64, pull: f64, drift: f64, frontier: f64) -> Result<Self, InvalidArgument> {
        let claim = Self {
            step: InvalidArgument::positive("step", step)?,
            pull: InvalidArgument::positive("pull", pull)?,
            drift: InvalidArgument::non_negative("drift", drift)?,
            frontier: InvalidArgument::non_negative("frontier", frontier)?,
        };
        InvalidArgument::check(pull * step <= 1.0, "pull", || {
            format!("k₁δ may be at most 1, not {}", pull * step)
        })?;
        Ok(claim)
    }

    /// The constants that the paper's learner is proven to meet: Theorem 5, with its appendix
    /// corrected.
    ///
    /// They cover [`Form::Printed`](crate::Form::Printed), whose solution `exact` must be, and
    /// [`Estimator::SingleSegment`](crate::Estimator::SingleSegment) with a known exit set, on
    /// trajectories without noise whose segments last `longest` at most. With k₂ = `longest`/δ,
    /// k_N = d/2, D = L_f (k_N + M_f k₂/2), m = m_f − Dδ, and ε the largest step of V^δ between
    /// neighbours,
    ///
    /// ```text
    /// e = 2Dε/m_f + Dδ (λ max|V^δ| + M_r)/(m_f m) + k_N L_r δ/m        k₁ = λ/(2 M_f)
    /// ```
    pub fn of_learner(
        system: &Hypotheses,
        exact: &Solution,
        longest: f64,
    ) -> Result<Self, InvalidArgument> {
        let (grid, discount_rate) = (exact.grid(), exact.discount_rate());
        let greatest_speed = InvalidArgument::positive("greatest speed", system.greatest_speed)?;
        let least_speed = InvalidArgument::positive("least speed", system.least_speed)?;
        let rate_slope = InvalidArgument::non_negative("rate slope", system.rate_slope)?;
        let reward = InvalidArgument::non_negative("greatest reward", system.greatest_reward)?;
        let reward_slope = InvalidArgument::non_negative("reward slope", system.reward_slope)?;
        let longest = InvalidArgument::positive("longest duration", longest)?;
        let (step, dimension) = (grid.step(0), grid.dimension() as f64);
        let require = |holds, reason: &str| InvalidArgument::check(holds, "grid", || reason.into());
        let equal = grid.steps().iter().all(|other| (other / step - 1.0).abs() < 1e-9);
        require(equal, "the theorem needs the same step along every axis")?;
        let walled = grid.axes().iter().any(|axis| axis.edges.contains(&Edge::Wall));
        require(!walled, "a wall stops the motion, and the theorem needs a least speed")?;

        let reach = dimension / 2.0;
        let rate_error = rate_slope * (reach * step + greatest_speed * longest / 2.0);
        let slowest = least_speed - rate_error;
        require(slowest > 0.0, "at this step and duration, a learned speed could be 0")?;
        require(discount_rate * step <= 1.59 * greatest_speed, "its step is too long for λ")?;

        let (values, roles) = (exact.flat_values(), roles(exact));
        let (mut size, mut jump) = (0.0_f64, 0.0_f64);
        for node in (0..grid.nodes()).filter(|&node| roles[node] == Role::Interior) {
            for other in grid.all_neighbours(node) {
                size = size.max(values[node].abs()).max(values[other].abs());
                jump = jump.max((values[other] - values[node]).abs());
            }
        }
        let (size, jump) = (size + exact.error_bound(), jump + 2.0 * exact.error_bound());
        let drift = 2.0 * rate_error / step * jump / least_speed
            + rate_error * (discount_rate * size + reward) / (least_speed * slowest)
            + reach * reward_slope * step / slowest;
        // An exit counts for the nodes of its cell, which are within dδ of it.
        Self::new(
            step,
            discount_rate / (2.0 * greatest_speed),
            drift,
            dimension * system.exit_slope,
        )
    }

    /// The factor 1 − k₁δ.
    pub fn factor(&self) -> f64 {
        1.0 - self.pull * self.step
    }

    /// The error that no number of sweeps is sure to get below: max(e/k₁, k₂δ).
    pub fn floor(&self) -> f64 {
        (self.drift / self.pull).max(self.frontier * self.step)
    }

    /// The most that an error of `initial` can be after so many `sweeps`.
    pub fn bound(&self, initial: f64, sweeps: usize) -> f64 {
        self.factor().powf(sweeps as f64) * initial + self.floor()
    }

    /// The sweeps that surely bring an error of `initial` within `distance` of the floor.
    pub fn sweeps_needed(&self, initial: f64, distance: f64) -> Result<usize, InvalidArgument> {
        let ratio = InvalidArgument::positive("distance", distance)?
            / InvalidArgument::non_negative("initial error", initial)?;
        Ok(((ratio.ln() / self.factor().ln()).ceil() as usize).max(usize::from(ratio < 1.0)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Interior,
    Frontier,
    /// So deep in an exit that no update reads it.
    Beyond,
}

fn roles(exact: &Solution) -> Vec<Role> {
    let in_exit: Vec<bool> = exact.parts().frontier.iter().copied().collect();
    let role = |node: usize| match in_exit[node] {
        false => Role::Interior,
        true if exact.grid().all_neighbours(node).any(|other| !in_exit[other]) => Role::Frontier,
        true => Role::Beyond,
    };
    (0..in_exit.len()).map(role).collect()
}

/// One of the theorem's conditions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// Condition (9).
    Interior,
    /// Condition (10).
    Frontier,
}

/// A sweep after which an error was more than a condition allows.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Violation {
    /// Its index in [`Report::errors`].
    pub sweep: usize,
    /// The condition.
    pub condition: Condition,
    /// The error.
    pub error: f64,
    /// The most that it could have been.
    pub allowed: f64,
}

/// What a [`Monitor`] has seen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The iterates passed over before every node had a value and (10) held.
    pub skipped: usize,
    /// E_n of each iterate from then on.
    pub errors: Vec<f64>,
    /// The least e with which (9) would have held. The proven one is usually far greater.
    pub measured_drift: f64,
    /// Each failure of a condition.
    pub violations: Vec<Violation>,
}

impl Report {
    /// Whether some sweep was checked, and none failed.
    pub fn holds(&self) -> bool {
        self.errors.len() > 1 && self.violations.is_empty()
    }
}

/// Checks (9) and (10) on the iterates of any algorithm.
#[derive(Debug, Clone)]
pub struct Monitor {
    claim: WeakContraction,
    in_place: bool,
    grid: Grid,
    exact: Vec<(f64, Role)>,
    /// How far `exact` may itself be from V^δ.
    uncertainty: f64,
    report: Report,
}

impl Monitor {
    /// A monitor of synchronous sweeps toward `exact`, the scheme's solution.
    pub fn new(claim: WeakContraction, exact: &Solution) -> Self {
        Self {
            claim,
            in_place: false,
            grid: exact.grid().clone(),
            exact: exact.flat_values().iter().copied().zip(roles(exact)).collect(),
            uncertainty: exact.error_bound(),
            report: Report::default(),
        }
    }

    /// For sweeps in any other order. One of those can pass an error along many nodes, each of
    /// which adds to it, so (9) then allows the floor too.
    pub fn in_place(self) -> Self {
        Self { in_place: true, ..self }
    }

    /// Takes in the starting values, or those after one more sweep. NaN stands for no value.
    pub fn observe(&mut self, values: ArrayViewD<'_, f64>) -> Result<(), InvalidArgument> {
        self.grid.check_shape("values", values.shape())?;
        let [mut interior, mut frontier] = [0.0_f64; 2];
        for (value, &(exact, role)) in values.iter().zip(&self.exact) {
            // A NaN becomes the greatest error there is.
            let error = (value - exact).abs().min(f64::MAX);
            match role {
                Role::Interior => interior = interior.max(error),
                Role::Frontier => frontier = frontier.max(error),
                Role::Beyond => {}
            }
        }
        let Self { claim, report, uncertainty, .. } = self;
        let (on_frontier, slack) = (claim.frontier * claim.step, 2.0 * *uncertainty);
        if let Some(&before) = report.errors.last() {
            let shrunk = claim.factor() * before;
            report.measured_drift = report.measured_drift.max((interior - shrunk) / claim.step);
            let floor = if self.in_place { claim.floor() } else { 0.0 };
            for (condition, error, allowed) in [
                (Condition::Interior, interior, floor.max(shrunk + claim.drift * claim.step)),
                (Condition::Frontier, frontier, on_frontier),
            ] {
                let violation = Violation { sweep: report.errors.len(), condition, error, allowed };
                report.violations.extend((error > allowed + slack).then_some(violation));
            }
        } else if frontier > on_frontier + slack || interior == f64::MAX {
            report.skipped += 1;
            return Ok(());
        }
        report.errors.push(interior.max(frontier));
        Ok(())
    }

    /// What has been seen so far.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
