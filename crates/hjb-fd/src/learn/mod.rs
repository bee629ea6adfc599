//! Learning the optimal value and policy from trajectories: Munos's section 3.2.
//!
//! Trajectories are cut into segments under one action. The segments near a node give a model of
//! the rates there, which takes the place of the true rates in the scheme: equation (16).

mod bins;
mod cells;
mod coverage;
mod evidence;
mod exits;
mod explore;
mod learned;
mod levels;
mod online;
mod pooled;
mod segments;
mod tally;

use control_core::{InvalidArgument, Observer, Silent, System, Trajectories};

pub use self::coverage::Coverage;
use self::evidence::Evidence;
use self::exits::Known;
pub use self::learned::Learned;
pub use self::online::{Online, Rule};
use self::segments::Cutter;
use crate::{Error, Scheme, Solver};

/// How segments become a model of the rates at a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Estimator {
    /// A linear fit to the segments whose midpoints lie within a step of the node.
    ///
    /// The noisier the log proves to be, the more each fit leans on wider ones. A logged action's
    /// distance from the scheme's nearest is part of the fit, so actions need not match exactly.
    #[default]
    Pooled,
    /// The paper's: (y − x)/τ of the latest segment that starts within half a step of the node.
    ///
    /// With sensor noise it does not converge, because the maximum picks lucky errors.
    SingleSegment,
}

/// Learns a system's optimal value and policy without being told its rates.
///
/// Rewards and exits come from the trajectories too, unless they are given.
///
/// ```
/// use hjb_fd::{Actions, Axis, Grid, Learner, Scheme, Trajectories};
///
/// // Walk to the left end of [0, 1] and back, a row every 0.01 s.
/// let mut log = Trajectories::new(1, 1);
/// log.start(&[1.0])?;
/// for step in 1..=200 {
///     let (action, x) = (if step <= 100 { -1.0 } else { 1.0 }, f64::from(step - 100) / 100.0);
///     log.step(&[action], 0.01, 0.0, &[x.abs()])?;
/// }
///
/// let grid = Grid::new([(Axis::exits(0.0, 1.0), 51)])?;
/// let learned = Learner::new(Scheme::new(grid, Actions::of(&[-1.0, 1.0])?, 1.0)?)
///     .with_exit(|x| (x[0] <= 0.0 || x[0] >= 1.0).then_some(1.0))
///     .learn(&log)?;
/// assert_eq!(learned.coverage.share(), 1.0);
/// assert_eq!(learned.solution.action(&[0.3])?, [-1.0]);
/// assert!((learned.solution.value(&[0.3])? - (-0.3_f64).exp()).abs() < 0.01);
/// # Ok::<(), hjb_fd::Error>(())
/// ```
pub struct Learner<'a> {
    scheme: Scheme,
    estimator: Estimator,
    durations: Option<[f64; 2]>,
    action_periods: Vec<(usize, f64)>,
    reward: Option<Reward<'a>>,
    instant_rewards: bool,
    diffusion: Option<Diffusion<'a>>,
    /// Holds the exits that are known, and nothing else.
    exits: System<'a>,
    known_exits: Known,
    solver: Solver<'a>,
    observer: &'a dyn Observer,
}

type Reward<'a> = Box<dyn Fn(&[f64], &[f64]) -> f64 + Sync + 'a>;
type Diffusion<'a> = Box<dyn Fn(&[f64], &[f64], &mut [f64]) + Sync + 'a>;

impl<'a> Learner<'a> {
    /// A learner of `scheme`'s solution, with the [`Estimator::Pooled`] model.
    pub fn new(scheme: Scheme) -> Self {
        Self {
            scheme,
            estimator: Estimator::default(),
            durations: None,
            action_periods: Vec::new(),
            reward: None,
            instant_rewards: false,
            diffusion: None,
            exits: System::new(|_, _, _| ()),
            known_exits: Known::Nothing,
            solver: Solver::new(),
            observer: &Silent,
        }
    }

    /// Uses another estimator.
    pub fn with_estimator(self, estimator: Estimator) -> Self {
        Self { estimator, ..self }
    }

    /// Uses only segments that last from `shortest` to `longest`: k₁δ and k₂δ of equation (15).
    ///
    /// Rows under one action are joined to reach `shortest`. By default that is nearly the time
    /// in which the fastest motion crosses a cell, or less if actions change sooner.
    pub fn with_durations(self, shortest: f64, longest: f64) -> Self {
        Self { durations: Some([shortest, longest]), ..self }
    }

    /// Says that number `index` of an action is an angle, or something else that wraps round.
    pub fn with_action_period(mut self, index: usize, period: f64) -> Self {
        self.action_periods.push((index, period));
        self
    }

    /// Takes the reward per unit of time from `reward(state, action)`, and not from the log.
    pub fn with_reward(self, reward: impl Fn(&[f64], &[f64]) -> f64 + Sync + 'a) -> Self {
        Self { reward: Some(Box::new(reward)), ..self }
    }

    /// Says that each logged reward is the rate at its step's first state, and not the step's mean.
    pub fn with_instant_rewards(self) -> Self {
        Self { instant_rewards: true, ..self }
    }

    /// Says that the system has Brownian noise, which `diffusion(state, action, out)` writes over
    /// zeros. Without this, all scatter in the log is taken to be the sensors'.
    pub fn with_diffusion(
        self,
        diffusion: impl Fn(&[f64], &[f64], &mut [f64]) + Sync + 'a,
    ) -> Self {
        Self { diffusion: Some(Box::new(diffusion)), ..self }
    }

    /// Says where runs end and for what reward, in place of the exits in the log.
    pub fn with_exit(self, exit: impl Fn(&[f64]) -> Option<f64> + Sync + 'a) -> Self {
        let exits = System::new(|_, _, _| ()).with_exit(exit);
        Self { exits, known_exits: Known::PlaceAndReward, ..self }
    }

    /// Says where runs end, and leaves the reward to the exits in the log, as equation (17) does.
    ///
    /// With neither this nor [`with_exit`](Self::with_exit), the frontier is the exit ends of the
    /// axes, and the node nearest to each exit in the log.
    pub fn with_exit_set(self, ends: impl Fn(&[f64]) -> bool + Sync + 'a) -> Self {
        Self { known_exits: Known::Place, ..self.with_exit(move |x| ends(x).then_some(0.0)) }
    }

    /// Solves the learned model with `solver`.
    pub fn with_solver(self, solver: Solver<'a>) -> Self {
        Self { solver: solver.with_observer(self.observer), ..self }
    }

    /// Reports progress, of the solver too. It may stop the run.
    pub fn with_observer(self, observer: &'a dyn Observer) -> Self {
        Self { solver: self.solver.with_observer(observer), observer, ..self }
    }

    /// Fits a model to `log`, and solves it.
    ///
    /// Gaps in the log are no error: see [`Learned::coverage`].
    pub fn learn(&self, log: &Trajectories) -> Result<Learned, Error> {
        let mut evidence = Evidence::new(self, Cutter::for_log(self, log)?, log.rows())?;
        evidence.read(self, log, |_, _| Ok(()))?;
        Learned::from(self, &evidence)
    }

    /// A learner that updates its values as each segment arrives, and can explore a plant.
    ///
    /// `time_step` is the time between the rows of logs, and between looks at a plant. Segments
    /// last from one to 16 such steps, unless [`with_durations`](Self::with_durations) says more.
    pub fn online(self, rule: Rule, time_step: f64) -> Result<Online<'a>, Error> {
        Online::new(self, rule, InvalidArgument::positive("time step", time_step)?)
    }
}
