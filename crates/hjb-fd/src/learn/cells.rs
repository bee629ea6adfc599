//! Finding the nodes and cells around a position, which is measured in steps along each axis.

use crate::Grid;

/// The cell that holds `position`, named by its lowest node. Leaves the position within that cell.
///
/// A position less than a step beyond the grid counts for the cell at its edge.
#[inline]
pub fn enter(grid: &Grid, position: &mut [f64]) -> Option<usize> {
    let mut cell = 0;
    for (axis, position) in position.iter_mut().enumerate() {
        let cells = grid.cells(axis);
        if !(0.0..cells as f64).contains(position) {
            if grid.is_periodic(axis) {
                *position = position.rem_euclid(cells as f64);
            }
            if !(-1.0..cells as f64 + 1.0).contains(position) {
                return None;
            }
        }
        let index = (*position as usize).min(cells - 1);
        *position -= index as f64;
        cell = cell * grid.shape()[axis] + index;
    }
    Some(cell)
}

/// The node within half a step of `position` along every axis: the one whose N(ξ) holds it.
#[inline]
pub fn nearest(grid: &Grid, position: impl IntoIterator<Item = f64>) -> Option<usize> {
    position.into_iter().zip(grid.shape()).enumerate().try_fold(0, |node, (axis, (at, &nodes))| {
        let mut index = (at + 0.5).floor();
        if grid.is_periodic(axis) && !(0.0..nodes as f64).contains(&index) {
            index = index.rem_euclid(nodes as f64);
        }
        (0.0..nodes as f64).contains(&index).then(|| node * nodes + index as usize)
    })
}

/// Lists the nodes reached from `node` by at most one step along each axis, all to `side` (0 for
/// down, 1 for up). Bit i of the second number says whether a step was taken along axis i.
///
/// Upward they are the corners of a cell, and downward the cells that meet at a node.
pub fn around(grid: &Grid, node: usize, side: usize, found: &mut Vec<(usize, u32)>) {
    found.clear();
    found.push((node, 0));
    for axis in 0..grid.dimension() {
        let Some(other) = grid.neighbours(node, axis)[side] else { continue };
        for index in 0..found.len() {
            let (from, steps) = found[index];
            found.push((from + other - node, steps | 1 << axis));
        }
    }
}
