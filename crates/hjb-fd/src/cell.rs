//! A solution between its nodes.

use crate::grid::Between;
use crate::solution::flat;
use crate::{Error, MAX_DIMENSION, NO_ACTION, Solution, SolutionParts};

/// The box of nodes around a state.
pub struct Cell<'a> {
    parts: &'a SolutionParts,
    sides: [Between; MAX_DIMENSION],
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn around(solution: &'a Solution, state: &[f64]) -> Result<Self, Error> {
        let grid = solution.grid();
        grid.check_state(state)?;
        let mut sides = [Between::default(); MAX_DIMENSION];
        for (axis, &coordinate) in state.iter().enumerate() {
            sides[axis] = grid.locate(axis, coordinate)?;
        }
        Ok(Self { parts: solution.parts(), sides })
    }

    /// Each node, with its weight in multilinear interpolation.
    #[inline]
    fn corners(&self) -> impl Iterator<Item = (usize, f64)> {
        let shape = self.parts.grid.shape();
        (0..1_usize << shape.len()).map(move |corner| {
            let axes = shape.iter().zip(&self.sides).enumerate();
            axes.fold((0, 1.0), |(node, weight), (axis, (nodes, side))| match corner >> axis & 1 {
                0 => (node * nodes + side.below, weight * (1.0 - side.share)),
                _ => (node * nodes + side.above, weight * side.share),
            })
        })
    }

    pub fn value(&self) -> Option<f64> {
        let (values, mut sum, mut total) = (flat(&self.parts.values), 0.0, 0.0);
        for (node, weight) in self.corners() {
            if !values[node].is_nan() {
                (sum, total) = (sum + weight * values[node], total + weight);
            }
        }
        (total > 0.0).then(|| sum / total)
    }

    pub fn action(&self) -> Option<&'a [f64]> {
        let action = self.wary_action().or_else(|| self.likeliest_action())?;
        Some(self.parts.actions.get(action.into()))
    }

    /// The action of the worst node that has one, if a node in an exit is worse still.
    fn wary_action(&self) -> Option<u16> {
        /// A node with less weight than this is only there by rounding.
        const LEAST_WEIGHT: f64 = 1e-9;
        let SolutionParts { values, policy, frontier, .. } = self.parts;
        let (values, policy, frontier) = (flat(values), flat(policy), flat(frontier));
        let worst = |in_exit: bool| {
            let near = self.corners().filter(|&(node, weight)| {
                frontier[node] == in_exit
                    && weight > LEAST_WEIGHT
                    && (in_exit || policy[node] != NO_ACTION)
            });
            near.map(|(node, _)| node).min_by(|&a, &b| values[a].total_cmp(&values[b]))
        };
        let (exit, free) = (worst(true)?, worst(false)?);
        (values[exit] < values[free]).then_some(policy[free])
    }

    fn likeliest_action(&self) -> Option<u16> {
        let (policy, frontier) = (flat(&self.parts.policy), flat(&self.parts.frontier));
        let (mut best, mut next) = (None, 0);
        // Each pass counts the votes of the least action from `next` on, so no table is allocated.
        while next != NO_ACTION {
            let (mut least, mut votes, mut second) = (NO_ACTION, 0.0, NO_ACTION);
            for (node, weight) in self.corners().filter(|&(node, _)| policy[node] >= next) {
                // Nodes in an exit only break ties, since no run goes on from them.
                let weight = if frontier[node] { weight * 1e-18 } else { weight };
                match policy[node] {
                    action if action < least => (second, least, votes) = (least, action, weight),
                    action if action == least => votes += weight,
                    action => second = second.min(action),
                }
            }
            if least != NO_ACTION && best.is_none_or(|(_, most)| votes > most) {
                best = Some((least, votes));
            }
            next = second;
        }
        best.map(|(action, _)| action)
    }

    pub fn is_nearest_to_exit(&self) -> bool {
        let axes = self.parts.grid.shape().iter().zip(&self.sides);
        flat(&self.parts.frontier)
            [axes.fold(0, |node, (nodes, side)| node * nodes + side.nearest())]
    }
}
