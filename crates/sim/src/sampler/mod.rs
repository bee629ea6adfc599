//! Seeded logs of the test systems.

mod noise;
mod trajectories;
mod transitions;

use control_core::{Axis, InvalidArgument, Policy};
use rand::{RngExt, SeedableRng};

pub use noise::SensorNoise;

use crate::variables::{self, Action, State};

/// A generator whose stream is the same in every release and on every processor.
type Random = rand_pcg::Pcg64Mcg;

/// About how many rows one thread draws at a time.
const BLOCK_ROWS: usize = 4096;

/// The most numbers in one log, which is 2 GB.
const MAX_NUMBERS: usize = 250_000_000;

/// Draws logs from a system. One seed gives one log, whatever the number of threads.
///
/// With the same seed, a longer random log starts with a shorter one, and a noisy log is the clean
/// one plus its errors. A log may hold at most 250 million numbers.
///
/// ```
/// use sim::{Pendulum, Sampler, SensorNoise, SineMap};
///
/// let transitions = Sampler::new(1).with_finite_actions().uniform(&SineMap::default(), 1000)?;
/// assert!(transitions.actions().iter().all(|u| [-1.0, 0.0, 1.0].contains(u)));
///
/// let noisy = Sampler::new(1).with_noise(SensorNoise::Gaussian(0.01)).with_hold(5);
/// assert_eq!(noisy.trajectories(&Pendulum::default(), 1000)?.rows(), 1000);
/// # Ok::<(), sim::InvalidArgument>(())
/// ```
#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    seed: u64,
    finite_actions: bool,
    levels: Option<usize>,
    noise: Option<SensorNoise>,
    episode_rows: usize,
    hold: usize,
    time_step: Option<f64>,
    guide: Option<(&'a dyn Policy, f64)>,
}

/// What a stream of random numbers is spent on.
#[derive(Clone, Copy)]
enum Purpose {
    Draws,
    Errors,
}

impl<'a> Sampler<'a> {
    /// A sampler with no noise, whose episodes have up to 40 rows and a new random action on each.
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            finite_actions: false,
            levels: None,
            noise: None,
            episode_rows: 40,
            hold: 1,
            time_step: None,
            guide: None,
        }
    }

    /// Draws the actions of transitions from the system's finite set, as trajectories always do.
    pub fn with_finite_actions(self) -> Self {
        Self { finite_actions: true, ..self }
    }

    /// Draws every action from `levels` evenly spaced ones, in place of the system's finite set.
    pub fn with_levels(self, levels: usize) -> Self {
        Self { levels: Some(levels), ..self.with_finite_actions() }
    }

    /// Adds errors to what is logged.
    pub fn with_noise(self, noise: SensorNoise) -> Self {
        Self { noise: Some(noise), ..self }
    }

    /// Ends each episode after `rows` rows at most.
    pub fn with_episode_rows(self, rows: usize) -> Self {
        Self { episode_rows: rows, ..self }
    }

    /// Holds each action of an episode for `rows` rows.
    pub fn with_hold(self, rows: usize) -> Self {
        Self { hold: rows, ..self }
    }

    /// Logs a continuous-time system every `time_step`, instead of at its usual interval.
    pub fn with_time_step(self, time_step: f64) -> Self {
        Self { time_step: Some(time_step), ..self }
    }

    /// Lets `policy` choose the actions of episodes, but for a share `exploration` that is random.
    pub fn with_guide(self, policy: &'a dyn Policy, exploration: f64) -> Self {
        Self { guide: Some((policy, exploration)), ..self }
    }

    fn check(&self, states: &[State], action: &Action, rows: usize) -> Result<(), InvalidArgument> {
        variables::check(states, action)?;
        let most = MAX_NUMBERS / (2 * states.len() + 2);
        InvalidArgument::check((1..=most).contains(&rows), "number of rows", || {
            format!("it must be from 1 to {most} for this system, not {rows}")
        })?;
        InvalidArgument::check(self.episode_rows >= 2, "rows of an episode", || {
            format!("there must be at least 2, not {}", self.episode_rows)
        })?;
        InvalidArgument::check(self.hold >= 1, "hold", || "it must be at least 1 row".into())?;
        if let Some((_, share)) = self.guide {
            InvalidArgument::check((0.0..=1.0).contains(&share), "exploration", || {
                format!("it must be from 0 to 1, not {share}")
            })?;
        }
        self.noise.map_or(Ok(()), SensorNoise::check)
    }

    /// The rows in a block of whole episodes, for a log of `rows` rows.
    fn block_of_episodes(&self, rows: usize) -> usize {
        let length = self.episode_rows.clamp(1, rows.max(BLOCK_ROWS));
        length * BLOCK_ROWS.div_ceil(length)
    }

    /// Each block of a log has streams of its own, so that threads can fill blocks in any order.
    fn stream(&self, purpose: Purpose, block: usize) -> Random {
        let key: u64 = Random::seed_from_u64(self.seed).random();
        Random::seed_from_u64(key.wrapping_add(2 * block as u64 + purpose as u64))
    }

    /// The action on row `stage` of an episode, given the one before.
    fn explore(
        &self,
        actions: &Action,
        (stage, state, held): (usize, &[f64], f64),
        random: &mut Random,
    ) -> Result<f64, InvalidArgument> {
        match self.guide {
            _ if !stage.is_multiple_of(self.hold) => Ok(held),
            Some((policy, exploration)) if !random.random_bool(exploration) => {
                let mut action = [0.0];
                let chosen = policy.act(stage, state, &mut action);
                chosen.map(|()| action[0]).map_err(|cause| InvalidArgument::new("guide", cause.0))
            }
            _ => Ok(draw_action(actions, random)),
        }
    }
}

fn draw(axis: &Axis, random: &mut Random) -> f64 {
    axis.low + (axis.high - axis.low) * random.random::<f64>()
}

fn draw_state(states: &[State], out: &mut [f64], random: &mut Random) {
    out.iter_mut().zip(states).for_each(|(x, state)| *x = draw(&state.axis, random));
}

fn draw_action(action: &Action, random: &mut Random) -> f64 {
    if action.finite {
        action.axis.point(random.random_range(0..action.levels as u32) as usize, action.levels)
    } else {
        draw(&action.axis, random)
    }
}
