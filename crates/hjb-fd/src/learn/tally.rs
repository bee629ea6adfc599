//! A model of each node and action, from the segments that start in the node's neighbourhood.

use super::segments::Segment;
use super::{Estimator, cells};
use crate::model::Pair;
use crate::{Error, Grid, Scheme};

/// For each pair: a weight, the weighted reward, and the weighted rate of each state variable.
pub struct Tally {
    grid: Grid,
    actions: usize,
    estimator: Estimator,
    sums: Vec<f64>,
}

impl Tally {
    pub fn new(scheme: &Scheme, estimator: Estimator) -> Result<Self, Error> {
        let (grid, actions) = (scheme.grid.clone(), scheme.actions.count());
        let per_node = actions * (grid.dimension() + 2);
        scheme.budget()?.spend(grid.nodes() as f64 * (8 * per_node) as f64)?;
        Ok(Self { sums: vec![0.0; grid.nodes() * per_node], grid, actions, estimator })
    }

    /// Takes in `segment`, and returns its node, unless it starts off the grid.
    pub fn add(&mut self, segment: &Segment) -> Option<usize> {
        let node = cells::nearest(&self.grid, segment.start.iter().copied())?;
        let width = self.grid.dimension() + 2;
        let sums = &mut self.sums[(node * self.actions + segment.action) * width..][..width];
        let (kept, weight, reward) = match self.estimator {
            Estimator::Pooled => (1.0, segment.duration, segment.mean_reward),
            Estimator::SingleSegment => (0.0, 1.0, segment.first_reward),
        };
        for (sum, value) in sums.iter_mut().zip([1.0, reward].iter().chain(&segment.rate)) {
            *sum = kept * *sum + weight * value;
        }
        Some(node)
    }

    /// Writes the model of a pair that has been seen.
    pub fn read(&self, node: usize, action: usize, pair: &mut Pair) {
        let sums = &self.sums[(node * self.actions + action) * (self.grid.dimension() + 2)..];
        pair.reward = sums[1] / sums[0];
        pair.rate.iter_mut().zip(&sums[2..]).for_each(|(rate, sum)| *rate = sum / sums[0]);
    }

    /// The node and the action of each pair that has been seen.
    pub fn seen(&self) -> impl Iterator<Item = (usize, usize)> {
        let weights = self.sums.iter().step_by(self.grid.dimension() + 2).enumerate();
        let seen = weights.filter(|&(_, &weight)| weight > 0.0);
        seen.map(|(pair, _)| (pair / self.actions, pair % self.actions))
    }
}
