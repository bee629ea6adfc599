//! How each step of policy iteration goes about its work.
//!
//! Rough steps with the multigrid are much the quickest, but nothing assures that they converge.
//! So when they stop gaining, evaluations become more exact and change their method, and sweeps,
//! which always converge, take a growing share.

/// How far an evaluation shrinks its residual. The next policy would undo any more.
const USUAL_GOAL: f64 = 0.1;
/// Steps without gain that are still in the usual course of a solve.
const PATIENCE: i32 = 3;
/// The sweeps that an evaluation may take, at first and after any number of failures.
const SWEEPS_PER_EVALUATION: [usize; 2] = [100, 800];

/// How a policy's equations are approximately inverted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Multigrid,
    /// Sweeps alone. Where runs settle in several places, the multigrid pours the large residuals
    /// of nodes on the way into those places, and overshoots.
    Sweeps,
    /// The multigrid, once sweeps have removed those residuals.
    SweepsThenMultigrid,
}

/// The course of policy iteration on one grid.
pub struct Newton {
    pub method: Method,
    /// The most sweeps for the next evaluation.
    pub allowance: usize,
    /// Sweeps to follow every step, once an evaluation has failed.
    pub rescue: usize,
    steps: usize,
    least_excess: f64,
    /// Steps in a row that have not halved the bracket: in all, and by the present method.
    stalls: i32,
    stalls_of_method: i32,
}

impl Newton {
    pub fn new(method: Method) -> Self {
        Self {
            method,
            allowance: SWEEPS_PER_EVALUATION[0],
            rescue: 0,
            steps: 0,
            least_excess: f64::INFINITY,
            stalls: 0,
            stalls_of_method: 0,
        }
    }

    /// Begins a step from a bracket that is `excess` times too wide, and returns its goal.
    pub fn begin(&mut self, excess: f64) -> f64 {
        (self.stalls, self.stalls_of_method) = match excess < 0.5 * self.least_excess {
            true => (0, 0),
            false => (self.stalls + 1, self.stalls_of_method + 1),
        };
        (self.steps, self.least_excess) = (self.steps + 1, excess.min(self.least_excess));
        if self.stalls_of_method > PATIENCE {
            (self.method, self.stalls_of_method) = (Method::Sweeps, 0);
        }
        (USUAL_GOAL * 0.3_f64.powi((self.stalls - 2).clamp(0, 8))).max(0.3 / excess)
    }

    /// Ends a step whose evaluation `shrunk` its residual by so much, in so many `sweeps`.
    pub fn end(&mut self, shrunk: f64, sweeps: usize, directions: usize) {
        let failed = shrunk.is_nan() || shrunk > 0.5;
        if failed || sweeps >= self.allowance {
            let multigrid_next = self.method == Method::Sweeps;
            self.method = if multigrid_next { Method::SweepsThenMultigrid } else { Method::Sweeps };
            self.stalls_of_method = 0;
        }
        if failed {
            self.rescue = (2 * self.rescue).max(directions);
            self.allowance = (3 * self.allowance / 2).min(SWEEPS_PER_EVALUATION[1]);
        }
    }

    /// The direction of this step's sweeps, which changes so that none is always the wrong one.
    pub fn direction(&self) -> usize {
        self.steps << 1
    }

    /// Whether a better way may be spreading a node a step, and should be walked.
    pub fn is_crawling(&self) -> bool {
        self.stalls > PATIENCE
    }
}
