//! The nodes on which values are kept (Σ^δ and its frontier).

use std::ops::Range;

use control_core::{Axis, Edge, Interval, InvalidArgument};
use serde::{Deserialize, Serialize};

use crate::Error;

/// The most axes that a [`Grid`] may have.
pub const MAX_DIMENSION: usize = 12;

/// Evenly spaced nodes along each of several axes, numbered with the last axis running fastest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(Axis, usize)>", into = "Vec<(Axis, usize)>")]
pub struct Grid {
    axes: Vec<Axis>,
    shape: Vec<usize>,
}

/// The two nodes of an axis that a coordinate lies between.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Between {
    pub below: usize,
    pub above: usize,
    /// How far along it lies, from 0 at `below` to 1 at `above`.
    pub share: f64,
}

impl Between {
    pub fn nearest(self) -> usize {
        if self.share < 0.5 { self.below } else { self.above }
    }
}

impl Grid {
    /// A grid with the given number of nodes, at least 2, on each axis.
    pub fn new(axes: impl IntoIterator<Item = (Axis, usize)>) -> Result<Self, InvalidArgument> {
        let (axes, shape): (Vec<Axis>, Vec<usize>) = axes.into_iter().unzip();
        InvalidArgument::check((1..=MAX_DIMENSION).contains(&axes.len()), "grid", || {
            format!("it must have from 1 to {MAX_DIMENSION} axes, not {}", axes.len())
        })?;
        for (number, (&Axis { low, high, edges }, &nodes)) in axes.iter().zip(&shape).enumerate() {
            let require = |holds, reason: &str| {
                InvalidArgument::check(holds, "grid", || format!("axis {number} {reason}"))
            };
            require(low < high && (high - low).is_finite(), "needs a finite range, low to high")?;
            require(nodes >= 2, "needs at least 2 nodes")?;
            let joined = edges.map(|edge| edge == Edge::Periodic);
            require(joined[0] == joined[1], "is periodic at one end only")?;
        }
        Ok(Self { axes, shape })
    }

    /// The same axes with other numbers of nodes.
    pub fn with_shape(&self, shape: &[usize]) -> Result<Self, InvalidArgument> {
        InvalidArgument::check(shape.len() == self.dimension(), "shape", || {
            format!("it has {} sizes for {} axes", shape.len(), self.dimension())
        })?;
        Self::new(self.axes.iter().copied().zip(shape.iter().copied()))
    }

    /// The grid with about twice the step along each axis, and never fewer than 2 nodes.
    pub fn coarser(&self) -> Self {
        let shape = self.shape.iter().map(|nodes| nodes.div_ceil(2).max(2)).collect();
        Self { axes: self.axes.clone(), shape }
    }

    /// The number of axes.
    pub fn dimension(&self) -> usize {
        self.axes.len()
    }

    /// The axes.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of nodes along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of nodes in all.
    pub fn nodes(&self) -> usize {
        self.shape.iter().fold(1, |nodes, &along| nodes.saturating_mul(along))
    }

    /// The distance between neighbours along each axis (δ).
    pub fn steps(&self) -> Vec<f64> {
        (0..self.dimension()).map(|axis| self.step(axis)).collect()
    }

    /// The coordinates of the nodes along each axis.
    pub fn coordinates(&self) -> Vec<Vec<f64>> {
        self.axes.iter().zip(&self.shape).map(|(axis, &nodes)| axis.points(nodes)).collect()
    }

    /// The state at the node with this number.
    pub fn state(&self, node: usize) -> Vec<f64> {
        let mut state = vec![0.0; self.dimension()];
        self.write_state(node, &mut state);
        state
    }

    pub(crate) fn write_state(&self, mut node: usize, state: &mut [f64]) {
        for ((x, axis), &count) in state.iter_mut().zip(&self.axes).zip(&self.shape).rev() {
            *x = axis.point(node % count, count);
            node /= count;
        }
    }

    /// One of a sequence of states that soon spreads over the whole grid.
    pub(crate) fn scattered_state(&self, sample: usize) -> Vec<f64> {
        let scattered = (sample as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16;
        self.state(scattered as usize % self.nodes())
    }

    /// The index of the node of `axis` that is nearest to `coordinate`.
    pub fn nearest(&self, axis: usize, coordinate: f64) -> Result<usize, Error> {
        InvalidArgument::check(axis < self.dimension(), "axis", || {
            format!("the grid has only {} axes", self.dimension())
        })?;
        Ok(self.locate(axis, coordinate)?.nearest())
    }

    #[inline]
    pub(crate) fn is_periodic(&self, axis: usize) -> bool {
        self.axes[axis].period().is_some()
    }

    #[inline]
    pub(crate) fn cells(&self, axis: usize) -> usize {
        self.shape[axis] - usize::from(!self.is_periodic(axis))
    }

    pub(crate) fn step(&self, axis: usize) -> f64 {
        (self.axes[axis].high - self.axes[axis].low) / self.cells(axis) as f64
    }

    pub(crate) fn stride(&self, axis: usize) -> usize {
        self.shape[axis + 1..].iter().product()
    }

    pub(crate) fn index(&self, node: usize, axis: usize) -> usize {
        node / self.stride(axis) % self.shape[axis]
    }

    /// The nodes one step down and one step up `axis`, where there are any.
    pub(crate) fn neighbours(&self, node: usize, axis: usize) -> [Option<usize>; 2] {
        let (index, stride) = (self.index(node, axis), self.stride(axis));
        adjacent(index, self.shape[axis], self.is_periodic(axis))
            .map(|other| other.map(|other| node - index * stride + other * stride))
    }

    pub(crate) fn all_neighbours(&self, node: usize) -> impl Iterator<Item = usize> {
        (0..self.dimension()).flat_map(move |axis| self.neighbours(node, axis)).flatten()
    }

    /// `coordinate` in steps from the low end of `axis`.
    #[inline]
    pub(crate) fn position(&self, axis: usize, coordinate: f64) -> f64 {
        let Axis { low, high, .. } = self.axes[axis];
        (coordinate - low) / (high - low) * self.cells(axis) as f64
    }

    #[inline]
    pub(crate) fn locate(&self, axis: usize, coordinate: f64) -> Result<Between, Error> {
        let Axis { low, high, .. } = self.axes[axis];
        let value =
            if self.is_periodic(axis) { self.axes[axis].confine(coordinate) } else { coordinate };
        // Rounding in the caller's arithmetic must not push an end of the axis off the grid.
        let slack = 1e-12 * (high - low);
        if !(low - slack..=high + slack).contains(&value) {
            return Err(Error::OffGrid { axis, value: coordinate, low, high });
        }
        Ok(self.between(axis, self.position(axis, value)))
    }

    #[inline]
    fn between(&self, axis: usize, position: f64) -> Between {
        let below = (position as usize).min(self.cells(axis) - 1);
        let above = if below + 1 == self.shape[axis] { 0 } else { below + 1 };
        Between { below, above, share: (position - below as f64).clamp(0.0, 1.0) }
    }

    /// Where each node of `other`, a grid on the same axes, lies along `axis` of this one.
    pub(crate) fn locate_nodes(&self, other: &Self, axis: usize) -> Vec<Between> {
        let position = |index| (index * self.cells(axis)) as f64 / other.cells(axis) as f64;
        (0..other.shape[axis]).map(|index| self.between(axis, position(index))).collect()
    }

    /// The nodes of every cell of `axis` that `range` meets, to be taken modulo their number.
    pub(crate) fn indices_around(&self, axis: usize, range: Interval) -> Range<usize> {
        const ROUNDING: f64 = 1e-6;
        let count = self.shape[axis] as f64;
        let first = (self.position(axis, range.lower) - ROUNDING).floor();
        let last = (self.position(axis, range.upper) + ROUNDING).ceil();
        if !self.is_periodic(axis) {
            first.clamp(0.0, count - 2.0) as usize..last.clamp(1.0, count - 1.0) as usize + 1
        } else if last - first < count {
            let start = first.rem_euclid(count) as usize;
            start..start + (last - first) as usize + 1
        } else {
            0..self.shape[axis]
        }
    }

    pub(crate) fn check_shape(
        &self,
        name: &'static str,
        shape: &[usize],
    ) -> Result<(), InvalidArgument> {
        InvalidArgument::check(shape == self.shape, name, || {
            format!("their shape is {shape:?}, and the grid's {:?}", self.shape)
        })
    }

    pub(crate) fn check_state(&self, state: &[f64]) -> Result<(), InvalidArgument> {
        InvalidArgument::check(state.len() == self.dimension(), "state", || {
            format!("it has {} numbers, and the grid {} axes", state.len(), self.dimension())
        })
    }
}

/// The indices one below and one above `index`, among `count`.
pub(crate) fn adjacent(index: usize, count: usize, periodic: bool) -> [Option<usize>; 2] {
    [
        index.checked_sub(1).or(periodic.then_some(count - 1)),
        (index + 1 < count).then_some(index + 1).or(periodic.then_some(0)),
    ]
}

impl TryFrom<Vec<(Axis, usize)>> for Grid {
    type Error = InvalidArgument;

    fn try_from(axes: Vec<(Axis, usize)>) -> Result<Self, InvalidArgument> {
        Self::new(axes)
    }
}

impl From<Grid> for Vec<(Axis, usize)> {
    fn from(grid: Grid) -> Self {
        grid.axes.into_iter().zip(grid.shape).collect()
    }
}
