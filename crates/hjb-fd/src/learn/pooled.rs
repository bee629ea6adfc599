//! Local linear fits that lean on wider ones as far as the log's noise calls for.
//!
//! From the coarsest grid to the finest, each node fits the segments in the cells around it, by
//! ridge regression toward the fit of the grid before. The ridge's stiffness is the variance of
//! the noise over that of the detail which the wider fit misses, and both are measured.

use rayon::prelude::*;

use super::bins::{Bins, Layout};
use super::cells;
use crate::grid::Between;
use crate::model::Pair;

/// The nodes that a stiffness is judged from.
const SAMPLES: usize = 2048;
/// The least stiffness, in segments. It keeps a few points in a row from giving a wild slope.
const LEAST_STIFFNESS: f64 = 0.05;
/// The greatest, in neighbourhoods. It lets detail show that is too rare for the samples to meet.
const GREATEST_STIFFNESS: f64 = 16.0;

/// The fits at every pair of a coarser grid: for each output, a coefficient for each input.
struct Wider {
    bins: Bins,
    fits: Vec<f64>,
    /// Where each node of the finer grid lies along each axis of this one.
    places: Vec<Vec<Between>>,
}

/// The model that some bins give.
pub struct Pooled<'a> {
    bins: &'a Bins,
    wider: Option<Wider>,
    /// For each output.
    stiffness: Vec<f64>,
}

/// One thread's working space.
#[derive(Default)]
pub struct Scratch {
    cells: Vec<(usize, u32)>,
    corners: Vec<(usize, f64)>,
    shift: Vec<f64>,
    sums: Vec<f64>,
    fit: Vec<f64>,
    matrix: Vec<f64>,
    change: Vec<f64>,
}

impl<'a> Pooled<'a> {
    pub fn new(bins: &'a Bins) -> Self {
        let wider = bins.coarser().map(|coarse| {
            let size = bins.layout.inputs * bins.layout.outputs;
            let mut fits = vec![0.0; coarse.grid.nodes() * coarse.actions * size];
            let pooled = Pooled::new(&coarse);
            let pairs = fits.par_chunks_mut(size).enumerate().with_min_len(256);
            pairs.for_each_init(Scratch::default, |scratch, (pair, fit)| {
                fit.copy_from_slice(pooled.fit(pair / bins.actions, pair % bins.actions, scratch));
            });
            drop(pooled);
            let along = |axis| coarse.grid.locate_nodes(&bins.grid, axis);
            Wider { places: (0..bins.grid.dimension()).map(along).collect(), bins: coarse, fits }
        });
        let mut pooled = Self { bins, wider, stiffness: Vec::new() };
        pooled.stiffness = pooled.measure_stiffness();
        pooled
    }

    /// Writes the rates at a pair, and the reward if that is fitted too.
    pub fn read(&self, node: usize, action: usize, pair: &mut Pair, scratch: &mut Scratch) {
        let values = self.fit(node, action, scratch).iter().step_by(self.bins.layout.inputs);
        let outputs = pair.rate.iter_mut().chain([&mut pair.reward]);
        outputs.zip(values).for_each(|(output, value)| *output = *value);
    }

    fn fit<'s>(&self, node: usize, action: usize, scratch: &'s mut Scratch) -> &'s [f64] {
        self.gather(node, action, scratch);
        if scratch.sums[0] > 0.0 {
            for (output, &stiffness) in self.stiffness.iter().enumerate() {
                self.correct(output, stiffness, scratch);
            }
        }
        &scratch.fit
    }

    /// Leaves the sums of the cells around `node`, and the wider fit there, both about the node.
    fn gather(&self, node: usize, action: usize, scratch: &mut Scratch) {
        let Bins { grid, layout, scales, .. } = self.bins;
        let Scratch { cells: found, corners, shift, sums, fit, .. } = scratch;
        zeroed(sums, layout.size());
        zeroed(shift, layout.row());
        zeroed(fit, layout.inputs * layout.outputs);
        cells::around(grid, node, 0, found);
        for &(cell, steps) in &*found {
            let Some(bin) = self.bins.get(cell, action) else { continue };
            for (axis, (shift, scale)) in shift[1..].iter_mut().zip(scales).enumerate() {
                *shift = -scale * f64::from(steps >> axis & 1);
            }
            layout.add_shifted(sums, bin, shift);
        }

        let Some(Wider { bins: coarse, fits, places }) = &self.wider else {
            // The widest fit leans on the mean of all the action's segments.
            let means =
                sums[layout.inputs..].iter().map(|sum| sum / sums[0].max(f64::MIN_POSITIVE));
            return fit
                .iter_mut()
                .step_by(layout.inputs)
                .zip(means)
                .for_each(|(fit, mean)| *fit = mean);
        };
        corners.clear();
        corners.push((0, 1.0));
        found.clear();
        found.push((0, 0));
        for (axis, places) in places.iter().enumerate() {
            let Between { below, above, share } = places[grid.index(node, axis)];
            shift[axis] = share;
            for index in 0..corners.len() {
                let (corner, weight) = corners[index];
                let corner = corner * coarse.grid.shape()[axis];
                corners[index] = (corner + below, weight * (1.0 - share));
                if share > 0.0 {
                    corners.push((corner + above, weight * share));
                    found.push((0, found[index].1 | 1 << axis));
                }
            }
        }
        for (&(corner, weight), &(_, steps)) in corners.iter().zip(&*found) {
            let theirs = &fits[(corner * coarse.actions + action) * fit.len()..][..fit.len()];
            for (own, theirs) in fit.chunks_mut(layout.inputs).zip(theirs.chunks(layout.inputs)) {
                own.iter_mut().zip(theirs).for_each(|(own, theirs)| *own += weight * theirs);
                // Going half way along each corner's slope makes the blend exact for quadratics.
                for (axis, (slope, scale)) in theirs[1..].iter().zip(&coarse.scales).enumerate() {
                    let away = (shift[axis] - f64::from(steps >> axis & 1)) * scale;
                    own[0] += 0.5 * weight * slope * away;
                }
            }
        }
    }

    /// Moves one output's fit toward the gathered sums. Returns its weighted squared error
    /// beforehand, and about how much of that the move removed.
    fn correct(&self, output: usize, stiffness: f64, scratch: &mut Scratch) -> [f64; 2] {
        let layout @ Layout { inputs, .. } = self.bins.layout;
        let Scratch { sums, fit, matrix, change, .. } = scratch;
        let fit = &mut fit[output * inputs..][..inputs];
        let mut error = sums[inputs * layout.row() + output];
        matrix.clear();
        change.clear();
        for (input, row) in sums.chunks(layout.row()).take(inputs).enumerate() {
            let fitted: f64 =
                row.iter().zip(&*fit).map(|(sum, coefficient)| sum * coefficient).sum();
            error += fit[input] * (fitted - 2.0 * row[inputs + output]);
            change.push(row[inputs + output] - fitted);
            matrix.extend_from_slice(&row[..inputs]);
            let scale = input.checked_sub(1).and_then(|axis| self.bins.scales.get(axis));
            matrix[input * inputs + input] += stiffness * scale.map_or(1.0, |scale| scale * scale);
        }
        let removed = solve_positive_definite(matrix, change);
        fit.iter_mut().zip(&*change).for_each(|(coefficient, change)| *coefficient += change);
        [error, removed]
    }

    fn measure_stiffness(&self) -> Vec<f64> {
        let (Bins { keys, layout, .. }, mut scratch) = (self.bins, Scratch::default());
        let (mut nodes, mut weight, mut segments, mut fitted) = (0.0, 0.0, 0.0, 0.0);
        let mut squares = vec![[0.0; 2]; layout.outputs];
        for &(node, action) in keys.iter().step_by((keys.len() / SAMPLES) | 1) {
            self.gather(node, action, &mut scratch);
            let (own_weight, own_segments) = (scratch.sums[0], scratch.sums[layout.size() - 1]);
            (nodes, weight, segments) = (nodes + 1.0, weight + own_weight, segments + own_segments);
            fitted += own_segments.min(layout.inputs as f64);
            for (output, [left, explained]) in squares.iter_mut().enumerate() {
                let [error, removed] = self.correct(output, 1e-6 * own_weight, &mut scratch);
                (*left, *explained) = (*left + (error - removed).max(0.0), *explained + removed);
            }
        }
        let stiffness = |[left, explained]: [f64; 2]| {
            // With hardly more segments than coefficients, nothing tells noise from detail.
            let spare = segments - fitted;
            let noise = (left + explained / fitted) / (spare + 1.0);
            // Each slope adds a third of its square to the mean square over a neighbourhood.
            let detail = (explained - noise * fitted) / weight / (layout.inputs + 2) as f64 * 3.0;
            let ratio = if detail > 0.0 { noise / detail } else { f64::INFINITY };
            ratio.max(LEAST_STIFFNESS * weight / segments).min(GREATEST_STIFFNESS * weight / nodes)
        };
        squares.into_iter().map(stiffness).collect()
    }
}

fn zeroed(numbers: &mut Vec<f64>, len: usize) {
    numbers.clear();
    numbers.resize(len, 0.0);
}

/// Replaces `vector` b by the solution x of `matrix` x = b, and returns b · x.
fn solve_positive_definite(matrix: &mut [f64], vector: &mut [f64]) -> f64 {
    let size = vector.len();
    let mut product = 0.0;
    for pivot in 0..size {
        let (done, below) = matrix.split_at_mut((pivot + 1) * size);
        let row = &mut done[pivot * size..];
        row[pivot] = 1.0 / row[pivot];
        product += vector[pivot] * vector[pivot] * row[pivot];
        for (later, other) in (pivot + 1..).zip(below.chunks_exact_mut(size)) {
            let factor = row[later] * row[pivot];
            other[later..]
                .iter_mut()
                .zip(&row[later..])
                .for_each(|(to, from)| *to -= factor * from);
            vector[later] -= factor * vector[pivot];
        }
    }
    for (pivot, row) in matrix.chunks_exact(size).enumerate().rev() {
        let known: f64 = row.iter().zip(&*vector).skip(pivot + 1).map(|(a, x)| a * x).sum();
        vector[pivot] = (vector[pivot] - known) * row[pivot];
    }
    product
}
