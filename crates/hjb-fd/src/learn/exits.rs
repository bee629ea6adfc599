//! The frontier and its rewards, as given or as observed: equation (17).

use control_core::Edge;

use super::{Estimator, Learner, cells};
use crate::model::frontier::Frontier;
use crate::{Error, Grid};

/// What the learner is told about exits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Known {
    Nothing,
    Place,
    PlaceAndReward,
}

pub struct Exits {
    grid: Grid,
    known: Known,
    estimator: Estimator,
    /// Whether each node is in an exit.
    pub holds: Vec<bool>,
    /// The sum and the number of the rewards that count for each node.
    rewards: Vec<[f64; 2]>,
    /// The nodes that the latest exit counted for.
    pub touched: Vec<(usize, u32)>,
}

impl Exits {
    pub fn new(learner: &Learner<'_>) -> Result<Self, Error> {
        let (grid, known) = (&learner.scheme.grid, learner.known_exits);
        let mut exits = Self {
            grid: grid.clone(),
            known,
            estimator: learner.estimator,
            holds: vec![false; grid.nodes()],
            rewards: vec![[0.0; 2]; grid.nodes()],
            touched: Vec::new(),
        };
        if known == Known::Nothing {
            for (axis, range) in grid.axes().iter().enumerate() {
                let ends = range.edges.into_iter().zip([0, grid.shape()[axis] - 1]);
                for (_, index) in ends.filter(|&(edge, _)| edge == Edge::Exit) {
                    let face = (0..grid.nodes()).filter(|&node| grid.index(node, axis) == index);
                    face.for_each(|node| exits.holds[node] = true);
                }
            }
            return Ok(exits);
        }
        let last = grid.dimension() - 1;
        let frontier = Frontier::of_system(grid, last, &learner.exits)?;
        for node in 0..grid.nodes() {
            let reward = frontier.get(node / grid.shape()[last], node % grid.shape()[last]);
            exits.holds[node] = reward.is_some();
            if let (Some(reward), Known::PlaceAndReward) = (reward, known) {
                exits.rewards[node] = [reward, 1.0];
            }
        }
        Ok(exits)
    }

    /// Takes in an exit at `state`, for the nodes of the cell that holds it.
    pub fn observe(&mut self, state: &[f64], reward: f64) {
        self.touched.clear();
        if self.known == Known::PlaceAndReward {
            return;
        }
        // The row that shows an exit may lie well past the edge of the grid that it crossed.
        let place = |(axis, &x): (usize, &f64)| {
            let range = self.grid.axes()[axis];
            let crossed = range.edges[usize::from(x > range.low)] == Edge::Exit;
            self.grid.position(axis, if crossed { x.clamp(range.low, range.high) } else { x })
        };
        let mut position: Vec<f64> = state.iter().enumerate().map(place).collect();
        let nearest = cells::nearest(&self.grid, position.iter().copied());
        let (Some(nearest), Some(cell)) = (nearest, cells::enter(&self.grid, &mut position)) else {
            return;
        };
        self.holds[nearest] |= self.known == Known::Nothing;
        let kept = f64::from(self.estimator == Estimator::Pooled);
        cells::around(&self.grid, cell, 1, &mut self.touched);
        for &(node, _) in &self.touched {
            let [sum, count] = &mut self.rewards[node];
            (*sum, *count) = (kept * *sum + reward, kept * *count + 1.0);
        }
    }

    /// R at a node in an exit, if that is known.
    pub fn reward(&self, node: usize) -> Option<f64> {
        let [sum, count] = self.rewards[node];
        (self.holds[node] && count > 0.0).then(|| sum / count)
    }
}
