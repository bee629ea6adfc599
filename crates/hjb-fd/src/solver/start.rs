//! First guesses at the values.

use super::iterate::Iterate;
use crate::Grid;
use crate::grid::Between;
use crate::model::Model;

/// A start from below, so that good news spreads from the exits in the first sweeps.
pub fn cold(model: &Model) -> Iterate<'_> {
    let floor = model
        .frontier
        .all_values()
        .iter()
        .fold(-model.reward.peak, |floor, &value| floor.min(value));
    Iterate::new(model, floor, |_, values| values.fill(floor))
}

/// A start from `values` on another `grid` with the same axes, by multilinear interpolation.
pub fn warm<'a>(model: &'a Model, grid: &Grid, values: &[f64]) -> Iterate<'a> {
    let located = |axis| (grid.locate_nodes(model.grid(), axis), grid.stride(axis));
    let outer: Vec<(Vec<Between>, usize)> = model.outer_axes().map(located).collect();
    let (places, stride) = located(model.inner);
    let length = grid.shape()[model.inner];
    let centre = values.iter().sum::<f64>() / values.len() as f64;
    Iterate::new(model, centre, |line, out| {
        let mut corners = Vec::with_capacity(1 << outer.len());
        corners.push((0, 1.0));
        let mut rest = line;
        for (along, stride) in outer.iter().rev() {
            let Between { below, above, share } = along[rest % along.len()];
            rest /= along.len();
            for corner in 0..corners.len() {
                let (node, weight) = corners[corner];
                corners[corner] = (node + below * stride, weight * (1.0 - share));
                if share > 0.0 {
                    corners.push((node + above * stride, weight * share));
                }
            }
        }
        let mut blend = vec![0.0; length];
        for (first, weight) in corners {
            let corner = &values[first..][..(length - 1) * stride + 1];
            for (place, sum) in blend.iter_mut().enumerate() {
                *sum += weight * corner[place * stride];
            }
        }
        for (value, at) in out.iter_mut().zip(&places) {
            *value = blend[at.below] + at.share * (blend[at.above] - blend[at.below]);
        }
    })
}
