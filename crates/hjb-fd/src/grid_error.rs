//! How far a solution may be from the true value function.

use ndarray::{Slice, Zip};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Grid, InvalidArgument, MAX_DIMENSION, Solution};

/// The scheme is of first order at best. Changes that shrink much faster than that come from grids
/// too coarse to extrapolate from.
const BELIEVABLE_ORDER: f64 = 1.1;
/// The order that is then assumed: the usual one for a value function with kinks.
const CAUTIOUS_ORDER: f64 = 0.5;
/// Below this, the changes shrink too slowly for their sum to be told.
const LEAST_ORDER: f64 = 0.15;
/// The greatest rise between neighbours falls with the step, at order 1, if V has a bounded slope.
/// Below this order there is a cliff, whose error hardly shows in the changes as it sharpens.
const RESOLVED_ORDER: f64 = 0.75;
/// The fewest nodes on an axis that leave two coarser grids with some meaning.
const LEAST_NODES: usize = 9;

/// An estimate of the distance from a [`Solution`] to the true value function V. It is not proven.
///
/// [`Solution::error_bound`] is proven, but reaches only the scheme's own solution V^δ. The gap
/// from there to V is nearly always far larger. It is estimated by Richardson's method, from how
/// the values change over three grids, each with half the step of the one before. The set of
/// actions stays the same, so the cost of having only those actions is not included.
///
/// ```
/// use hjb_fd::{Actions, Axis, Grid, GridError, Scheme, System};
///
/// // Walk to x = 1. The true value is exp(x − 1).
/// let walk = System::new(|_, u, rate| rate[0] = u[0]).with_exit(|x| (x[0] >= 1.0).then_some(1.0));
/// let grid = Grid::new([(Axis::walls(0.0, 1.0), 101)])?;
/// let scheme = Scheme::new(grid, Actions::of(&[-1.0, 1.0])?, 1.0)?;
/// let solution = scheme.solve(&walk)?;
///
/// let error = GridError::estimate(&solution, |grid| scheme.clone().with_grid(grid).solve(&walk))?;
/// let truth = solution.value(&[0.0])? - (-1.0_f64).exp();
/// assert!((error.max.estimate.unwrap() / truth - 1.0).abs() < 0.05);
/// # Ok::<(), hjb_fd::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GridError {
    /// At the worst node. It has no estimate if V has a jump, or is steeper than the grid resolves.
    pub max: Extrapolation,
    /// As a mean over the nodes.
    pub mean: Extrapolation,
}

/// One measure of a [`GridError`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extrapolation {
    /// How much the values changed from the grid with twice the step.
    pub change: f64,
    /// The power of the step with which those changes shrink, unless they are lost in the
    /// solver's own error.
    pub order: Option<f64>,
    /// The sum of all the changes that finer grids would still bring. There is none if they do not
    /// shrink, as on a grid that is far too coarse.
    pub estimate: Option<f64>,
}

impl GridError {
    /// The estimate for `solution`. `solve` must solve the same problem on the coarser grid that
    /// it is given, and is called twice.
    pub fn estimate(
        solution: &Solution,
        mut solve: impl FnMut(Grid) -> Result<Solution, Error>,
    ) -> Result<Self, Error> {
        let grid = solution.grid();
        InvalidArgument::check(grid.shape().iter().all(|&n| n >= LEAST_NODES), "grid", || {
            format!("an estimate of its error needs at least {LEAST_NODES} nodes on every axis")
        })?;
        let middle = solve(grid.coarser())?;
        let coarse = solve(grid.coarser().coarser())?;
        let (later, earlier) = (changes(solution, &middle)?, changes(&middle, &coarse)?);
        let ratios = grid.steps().into_iter().zip(coarse.grid().steps()).map(|(a, b)| b / a);
        let ratio = ratios.product::<f64>().powf(0.5 / grid.dimension() as f64);
        let noise = solution.error_bound() + middle.error_bound();
        let [mut max, mean] =
            [0, 1].map(|norm| extrapolate(earlier[norm], later[norm], ratio, noise));
        let flattening = (greatest_rise(&middle) / greatest_rise(solution)).log(ratio);
        if max.change > noise && flattening < RESOLVED_ORDER {
            max.estimate = None;
        }
        Ok(Self { max, mean })
    }
}

fn extrapolate(earlier: f64, change: f64, ratio: f64, noise: f64) -> Extrapolation {
    if change <= noise {
        return Extrapolation { change, order: None, estimate: Some(noise) };
    }
    let order = (earlier.max(noise) / change).log(ratio);
    let assumed = if order > BELIEVABLE_ORDER { CAUTIOUS_ORDER } else { order.min(1.0) };
    let rest = change / (ratio.powf(assumed) - 1.0);
    Extrapolation { change, order: Some(order), estimate: (order >= LEAST_ORDER).then_some(rest) }
}

/// The greatest difference between the values at two neighbours.
fn greatest_rise(solution: &Solution) -> f64 {
    let values = solution.values();
    let along = |axis| {
        let below = values.slice_axis(ndarray::Axis(axis), Slice::from(..-1));
        let above = values.slice_axis(ndarray::Axis(axis), Slice::from(1..));
        Zip::from(below).and(above).fold(0.0, |most, a, b| f64::max(most, (a - b).abs()))
    };
    (0..values.ndim()).map(along).fold(0.0, f64::max)
}

/// The greatest and the mean difference, over the nodes of `coarse` where both have a value.
fn changes(fine: &Solution, coarse: &Solution) -> Result<[f64; 2], InvalidArgument> {
    const CHUNK: usize = 1 << 12;
    let grid = coarse.grid();
    InvalidArgument::check(*grid == fine.grid().coarser(), "solve", || {
        "it must solve on the grid that it is given".into()
    })?;
    let coordinates = grid.coordinates();
    let difference = |node: usize, value: f64| {
        let mut state = [0.0; MAX_DIMENSION];
        for (axis, nodes) in coordinates.iter().enumerate() {
            state[axis] = nodes[grid.index(node, axis)];
        }
        let change = (fine.value(&state[..grid.dimension()]).ok()? - value).abs();
        (!change.is_nan()).then_some([change, change, 1.0])
    };
    let merge = |a: [f64; 3], b: [f64; 3]| [a[0].max(b[0]), a[1] + b[1], a[2] + b[2]];
    // Chunks of a fixed size are summed in order, so that the threads cannot change the result.
    let chunks = coarse.flat_values().par_chunks(CHUNK).enumerate().map(|(chunk, values)| {
        let nodes = (chunk * CHUNK..).zip(values);
        nodes.filter_map(|(node, &value)| difference(node, value)).fold([0.0; 3], merge)
    });
    let [max, sum, nodes] = chunks.collect::<Vec<_>>().into_iter().fold([0.0; 3], merge);
    InvalidArgument::check(nodes > 0.0, "solution", || "no node has a value on both grids".into())?;
    Ok([max, sum / nodes])
}
