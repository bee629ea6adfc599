//! The solver's order of the nodes: whole lines along one axis, padded to the vector width.

use rayon::prelude::*;

use crate::Grid;
use crate::grid::adjacent;

/// Nodes handled by one vector operation.
pub const LANES: usize = 8;

/// Nodes in one parallel task. It is fixed so that sums do not depend on the number of threads.
const TASK_NODES: usize = 1 << 14;

const NO_LINE: u32 = u32::MAX;

/// A box of nodes seen as lines. The axes across the lines are the *outer* ones.
#[derive(Debug, Clone)]
pub struct Lines {
    /// The nodes along each outer axis, and whether it is periodic.
    pub outer: Vec<(usize, bool)>,
    /// The nodes of a line.
    pub length: usize,
    /// Whether a line's ends are joined.
    pub periodic: bool,
    /// The room that a line takes.
    pub width: usize,
    pub count: usize,
    neighbours: Vec<u32>,
}

impl Lines {
    pub fn new(outer: Vec<(usize, bool)>, length: usize, periodic: bool) -> Self {
        let count: usize = outer.iter().map(|&(nodes, _)| nodes).product();
        let mut neighbours = vec![NO_LINE; count * 2 * outer.len()];
        let mut stride = count;
        for (axis, &(nodes, periodic)) in outer.iter().enumerate() {
            stride /= nodes;
            for (run, lines) in neighbours.chunks_mut(stride * 2 * outer.len()).enumerate() {
                let index = run % nodes;
                for (side, other) in adjacent(index, nodes, periodic).into_iter().enumerate() {
                    let Some(other) = other else { continue };
                    let first = (run - index + other) * stride;
                    for (offset, line) in lines.chunks_mut(2 * outer.len()).enumerate() {
                        line[2 * axis + side] = (first + offset) as u32;
                    }
                }
            }
        }
        Self { outer, length, periodic, width: length.next_multiple_of(LANES), count, neighbours }
    }

    /// The lines of `grid` along `inner`, with the other axes in their own order.
    pub fn along(grid: &Grid, inner: usize) -> Self {
        let describe = |axis: usize| (grid.shape()[axis], grid.is_periodic(axis));
        let outer = (0..grid.dimension()).filter(|&axis| axis != inner).map(describe).collect();
        Self::new(outer, grid.shape()[inner], grid.is_periodic(inner))
    }

    /// Two for each outer axis: down it, then up it.
    #[inline(always)]
    pub fn sides(&self) -> usize {
        2 * self.outer.len()
    }

    /// The line next to `line` on `side`, unless the grid ends there.
    #[inline(always)]
    pub fn neighbour(&self, line: usize, side: usize) -> Option<usize> {
        let other = self.neighbours[line * self.sides() + side];
        (other != NO_LINE).then_some(other as usize)
    }

    /// The length of an array with a number for each node, padding included.
    pub fn padded(&self) -> usize {
        self.count * self.width
    }

    /// The lines in one parallel task.
    pub fn per_task(&self) -> usize {
        TASK_NODES.div_ceil(self.width)
    }

    /// For each line, the sum over the outer axes of `offsets[axis][index along it]`.
    pub fn sum_offsets(offsets: impl IntoIterator<Item = Vec<usize>>) -> Vec<u32> {
        offsets.into_iter().fold(vec![0], |sums, along| {
            sums.iter().flat_map(|&sum| along.iter().map(move |&to| sum + to as u32)).collect()
        })
    }

    /// The grid's number for the first node of `line`, given the stride along the line.
    pub fn first_node(&self, line: usize, stride: usize) -> usize {
        line / stride * stride * self.length + line % stride
    }

    /// Rearranges `padded` into the grid's order, in which nodes of a line lie `stride` apart.
    pub fn unpack<T: Copy + Sync, U: Copy + Default + Send + Sync>(
        &self,
        padded: &[T],
        stride: usize,
        convert: impl Fn(T) -> U + Sync,
    ) -> Vec<U> {
        let mut nodes = control_core::buffer::zeroed(U::default(), self.count * self.length);
        // A run holds a few places along each of `stride` lines, which keeps reads in the cache.
        let run = if stride == 1 { self.length } else { LANES } * stride;
        nodes
            .par_chunks_mut(self.length * stride)
            .enumerate()
            .with_min_len(self.per_task().div_ceil(stride))
            .for_each(|(group, nodes)| {
                nodes
                    .par_chunks_mut(run)
                    .enumerate()
                    .with_min_len(TASK_NODES.div_ceil(run))
                    .for_each(|(part, nodes)| {
                        for offset in 0..stride {
                            let from = &padded
                                [(group * stride + offset) * self.width + part * run / stride..];
                            for (to, &value) in nodes[offset..].iter_mut().step_by(stride).zip(from)
                            {
                                *to = convert(value);
                            }
                        }
                    });
            });
        nodes
    }
}
