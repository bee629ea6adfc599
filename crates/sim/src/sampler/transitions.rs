//! One-step transitions of a discrete-time system.

use control_core::{InvalidArgument, Transitions};
use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::{BLOCK_ROWS, Purpose, Random, Sampler, draw_action, draw_state};
use crate::{DiscreteBenchmark, DiscreteFacts};

type Drawn = Result<Transitions<'static>, InvalidArgument>;

/// The row that is being chosen. `state` starts as the true next state of the row before it.
struct Choice<'a> {
    row: usize,
    state: &'a mut [f64],
    previous_action: f64,
    random: &'a mut Random,
}

impl Sampler<'_> {
    /// `rows` transitions, whose states and actions are uniform in the system's box.
    pub fn uniform(&self, system: &dyn DiscreteBenchmark, rows: usize) -> Drawn {
        let facts = self.facts(system)?;
        self.transitions(system, &facts, rows, BLOCK_ROWS, |Choice { state, random, .. }| {
            draw_state(&facts.states, state, random);
            Ok(draw_action(&facts.action, random))
        })
    }

    /// A transition from every node of a lattice with `points` on each state axis, under every
    /// finite action, or else under `points` evenly spaced ones. The action runs fastest.
    pub fn lattice(&self, system: &dyn DiscreteBenchmark, points: usize) -> Drawn {
        InvalidArgument::check(points >= 2, "points", || "a lattice needs at least 2".into())?;
        let facts = self.facts(system)?;
        let levels = if facts.action.finite { facts.action.levels } else { points };
        let rows = facts.states.iter().fold(levels, |rows, _| rows.saturating_mul(points));
        self.transitions(system, &facts, rows, BLOCK_ROWS, |Choice { row, state, .. }| {
            let mut node = row / levels;
            for (x, variable) in state.iter_mut().zip(&facts.states).rev() {
                *x = variable.axis.point(node % points, points);
                node /= points;
            }
            Ok(facts.action.axis.point(row % levels, levels))
        })
    }

    /// `rows` transitions along episodes that start uniformly in the box, and then explore.
    pub fn episodes(&self, system: &dyn DiscreteBenchmark, rows: usize) -> Drawn {
        let facts = self.facts(system)?;
        let length = self.episode_rows;
        self.transitions(system, &facts, rows, self.block_of_episodes(rows), |choice| {
            let Choice { row, state, previous_action, random } = choice;
            if row.is_multiple_of(length) {
                draw_state(&facts.states, state, random);
            }
            self.explore(&facts.action, (row % length, state, previous_action), random)
        })
    }

    fn facts(&self, system: &dyn DiscreteBenchmark) -> Result<DiscreteFacts, InvalidArgument> {
        let mut facts = system.facts()?;
        facts.action.finite |= self.finite_actions;
        facts.action.levels = self.levels.unwrap_or(facts.action.levels);
        Ok(facts)
    }

    /// Runs `system` from the state that `choose` writes, under the action that it returns.
    fn transitions(
        &self,
        system: &dyn DiscreteBenchmark,
        facts: &DiscreteFacts,
        rows: usize,
        block_rows: usize,
        choose: impl Fn(Choice<'_>) -> Result<f64, InvalidArgument> + Sync,
    ) -> Drawn {
        self.check(&facts.states, &facts.action, rows)?;
        let width = facts.states.len();
        let (mut states, mut next_states) = (vec![0.0; rows * width], vec![0.0; rows * width]);
        let (mut actions, mut rewards) = (vec![0.0; rows], vec![0.0; rows]);
        let blocks = (
            states.par_chunks_mut(block_rows * width),
            actions.par_chunks_mut(block_rows),
            rewards.par_chunks_mut(block_rows),
            next_states.par_chunks_mut(block_rows * width),
        );
        let filled: Vec<Result<(), InvalidArgument>> = (blocks.into_par_iter().enumerate())
            .map(|(block, (states, actions, rewards, next_states))| {
                let random = &mut self.stream(Purpose::Draws, block);
                let errors = &mut self.stream(Purpose::Errors, block);
                let (mut state, mut action) = (vec![0.0; width], 0.0);
                let pairs = states.chunks_mut(width).zip(next_states.chunks_mut(width));
                for (i, (x, y)) in pairs.enumerate() {
                    let (row, previous_action) = (block * block_rows + i, action);
                    action = choose(Choice { row, state: &mut state, previous_action, random })?;
                    x.copy_from_slice(&state);
                    (actions[i], rewards[i]) = (action, system.step(x, &[action], y));
                    state.copy_from_slice(y);
                    if let Some(noise) = self.noise {
                        noise.blur_state(x, errors);
                        noise.blur_state(y, errors);
                        let action = (!facts.action.finite).then_some(&mut actions[i]);
                        noise.blur(&mut rewards[i], action, errors);
                    }
                }
                Ok(())
            })
            .collect();
        filled.into_iter().collect::<Result<(), _>>()?;
        let (x, u, y) = (table(states, width)?, table(actions, 1)?, table(next_states, width)?);
        Transitions::new(x, u, Array1::from(rewards), y)
    }
}

fn table(numbers: Vec<f64>, width: usize) -> Result<Array2<f64>, InvalidArgument> {
    Array2::from_shape_vec((numbers.len() / width, width), numbers)
        .map_err(|cause| InvalidArgument::new("log", cause.to_string()))
}
