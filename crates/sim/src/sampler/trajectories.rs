//! Episodes of a continuous-time system.

use control_core::{Axis, InvalidArgument, Outcome, Plant, Simulator, Trajectories};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::{Purpose, Random, Sampler, draw_state};
use crate::{ContinuousBenchmark, ContinuousFacts};

/// A system between one row of a log and the next.
struct Flow<'a> {
    system: &'a dyn ContinuousBenchmark,
    simulator: Simulator<'a>,
    /// The axes to shake the state along, which are none without Brownian noise.
    shaken: Vec<Axis>,
    diffusion: Vec<f64>,
    substeps: usize,
    substep: f64,
}

impl<'a> Flow<'a> {
    fn new(
        system: &'a dyn ContinuousBenchmark,
        facts: &ContinuousFacts,
        time_step: f64,
    ) -> Result<Self, InvalidArgument> {
        let (axes, substeps) = (facts.axes(), facts.substeps(time_step)?);
        Ok(Self {
            system,
            simulator: Simulator::new(system, &axes),
            diffusion: vec![0.0; axes.len()],
            shaken: if facts.stochastic { axes } else { Vec::new() },
            substeps,
            substep: time_step / substeps as f64,
        })
    }

    fn hold(&mut self, state: &mut [f64], action: f64, random: &mut Random) -> Outcome {
        let mut total = Outcome { duration: 0.0, reward: 0.0, exit: None };
        for _ in 0..self.substeps {
            if !self.shaken.is_empty() {
                self.system.diffusion(state, &[action], &mut self.diffusion);
            }
            let part = self.simulator.step(state, &[action], self.substep);
            total.duration += part.duration;
            total.reward += part.reward;
            total.exit = part.exit;
            if total.exit.is_none() && !self.shaken.is_empty() {
                for ((x, size), axis) in state.iter_mut().zip(&self.diffusion).zip(&self.shaken) {
                    let kick: f64 = random.sample(StandardNormal);
                    *x = axis.confine(*x + size * self.substep.sqrt() * kick);
                }
                total.exit = self.system.exit(state);
            }
            if total.exit.is_some() {
                break;
            }
        }
        total
    }
}

impl Sampler<'_> {
    /// `rows` timed rows, in episodes that start uniformly where no exit holds, and then explore.
    ///
    /// Random actions come from the system's finite set, and each is held until the next row. An
    /// episode that reaches an exit ends with a row on the boundary, after a shorter step.
    pub fn trajectories(
        &self,
        system: &dyn ContinuousBenchmark,
        rows: usize,
    ) -> Result<Trajectories, InvalidArgument> {
        let mut facts = system.facts()?;
        facts.action.finite = true;
        facts.action.levels = self.levels.unwrap_or(facts.action.levels);
        self.check(&facts.states, &facts.action, rows)?;
        let size = self.block_of_episodes(rows);
        let blocks: Vec<_> = (0..rows.div_ceil(size))
            .into_par_iter()
            .map(|block| self.block(system, &facts, block, size.min(rows - block * size)))
            .collect();
        let mut log = Trajectories::new(facts.states.len(), 1);
        for block in blocks {
            log.append(&block?)?;
        }
        Ok(log)
    }

    fn block(
        &self,
        system: &dyn ContinuousBenchmark,
        facts: &ContinuousFacts,
        block: usize,
        rows: usize,
    ) -> Result<Trajectories, InvalidArgument> {
        let random = &mut self.stream(Purpose::Draws, block);
        let errors = &mut self.stream(Purpose::Errors, block);
        let mut flow = Flow::new(system, facts, self.time_step.unwrap_or(facts.time_step))?;
        let width = facts.states.len();
        let (mut state, mut seen) = (vec![0.0; width], vec![0.0; width]);
        let observe = |state: &[f64], seen: &mut [f64], errors: &mut Random| {
            seen.copy_from_slice(state);
            self.noise.inspect(|noise| noise.blur_state(seen, errors));
        };
        let mut log = Trajectories::new(width, 1);
        while log.rows() < rows {
            draw_start(system, facts, &mut state, random)?;
            observe(&state, &mut seen, errors);
            log.start(&seen)?;
            let mut action = 0.0;
            for stage in 0..(self.episode_rows - 1).min(rows - log.rows()) {
                action = self.explore(&facts.action, (stage, &state, action), random)?;
                let outcome = flow.hold(&mut state, action, random);
                let mut reward = outcome.reward / outcome.duration;
                observe(&state, &mut seen, errors);
                self.noise.inspect(|noise| noise.blur(&mut reward, None, errors));
                log.step(&[action], outcome.duration, reward, &seen)?;
                if let Some(exit) = outcome.exit {
                    log.exit(exit.reward)?;
                    break;
                }
            }
        }
        Ok(log)
    }
}

fn draw_start(
    system: &dyn ContinuousBenchmark,
    facts: &ContinuousFacts,
    state: &mut [f64],
    random: &mut Random,
) -> Result<(), InvalidArgument> {
    const TRIES: usize = 100_000;
    let found = (0..TRIES).any(|_| {
        draw_state(&facts.states, state, random);
        system.exit(state).is_none()
    });
    InvalidArgument::check(found, "system", || {
        format!("an exit held at each of {TRIES} random states, so no episode can start")
    })
}
