//! Bringing angles into their range, so that no formula depends on how a log counts turns.

use control_core::Axis;
use rayon::prelude::*;

use super::rows::{Block, Rows};
use crate::problem::Problem;

fn wrap_column(block: &mut Block, column: usize, axis: Axis) {
    let width = block.width();
    block.values.par_chunks_exact_mut(width).with_min_len(1 << 14).for_each(|row| {
        if !(axis.low..=axis.high).contains(&row[column]) {
            row[column] = axis.confine(row[column]);
        }
    });
}

impl Rows {
    /// The state of which the reward's `column` holds the present or the next value, if any.
    pub(super) fn state_in(&self, column: usize) -> Option<usize> {
        let among =
            |block: &Block| block.names.iter().position(|n| *n == self.reward.names[column]);
        among(&self.states).or(among(&self.next_states))
    }

    pub(super) fn wrap(&mut self, problem: &Problem) {
        let periodic = |axis: Option<Axis>| axis.filter(|axis| axis.period().is_some());
        for (index, state) in problem.states.iter().enumerate() {
            let Some(axis) = periodic(state.axis) else { continue };
            wrap_column(&mut self.states, index, axis);
            if self.next_states.exists() {
                wrap_column(&mut self.next_states, index, axis);
            }
            for column in 0..self.reward.width() {
                if self.state_in(column) == Some(index) {
                    wrap_column(&mut self.reward, column, axis);
                }
            }
        }
        for (index, action) in problem.actions.iter().enumerate() {
            if let Some(axis) = periodic(action.axis) {
                wrap_column(&mut self.actions, index, axis);
            }
        }
    }
}
