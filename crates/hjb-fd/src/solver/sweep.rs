//! Gauss-Seidel order over lines, on several threads, with one result whatever their number.
//!
//! The first outer axis is cut into slabs, each of which sees its neighbours as they were when the
//! sweep began. Neighbouring slabs run in opposite directions, so with two of them a sweep and its
//! reverse carry news from end to end just as they would uncut.

use rayon::prelude::*;

use crate::MAX_DIMENSION;
use crate::model::lines::Lines;

/// Below this many nodes, a second thread costs more than it saves.
const LEAST_TO_SHARE: usize = 1 << 14;
/// More slabs slow convergence, so only large grids get more than two.
const NODES_PER_PAIR_OF_SLABS: usize = 1 << 23;

/// Read access to some consecutive lines, and to the planes of lines on either side of them.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    lines: &'a Lines,
    first: usize,
    own: &'a [T],
    beside: [&'a [T]; 2],
}

impl<'a, T> View<'a, T> {
    pub fn whole(lines: &'a Lines, values: &'a [T]) -> Self {
        Self { lines, first: 0, own: values, beside: [&[], &[]] }
    }

    #[inline(always)]
    pub fn line(&self, line: usize) -> &'a [T] {
        &self.own[(line - self.first) * self.lines.width..][..self.lines.width]
    }

    /// The line on `side` of `line`, or `line` itself where the grid ends.
    #[inline(always)]
    pub fn neighbour(&self, line: usize, side: usize) -> &'a [T] {
        let (other, width) = (self.lines.neighbour(line, side).unwrap_or(line), self.lines.width);
        if other >= self.first && (other - self.first) * width < self.own.len() {
            return self.line(other);
        }
        let plane = self.beside[side];
        &plane[other * width % plane.len()..][..width]
    }
}

/// The lines that one thread updates.
pub struct Slab<'a, T> {
    lines: &'a Lines,
    first: usize,
    own: &'a mut [T],
    beside: [Vec<T>; 2],
    /// Bit i is set if outer axis i runs downward.
    direction: usize,
}

impl<T> Slab<'_, T> {
    #[inline(always)]
    pub fn view(&self) -> View<'_, T> {
        let beside = [&self.beside[0][..], &self.beside[1][..]];
        View { lines: self.lines, first: self.first, own: self.own, beside }
    }

    #[inline(always)]
    pub fn line_mut(&mut self, line: usize) -> &mut [T] {
        &mut self.own[(line - self.first) * self.lines.width..][..self.lines.width]
    }

    /// The slab's lines, in the order to update them.
    pub fn order(&self) -> Order {
        let count = self.own.len() / self.lines.width;
        let mut order = Order { next: self.first as isize, left: count, ..Order::default() };
        let mut stride = 1;
        for (axis, &(nodes, _)) in self.lines.outer.iter().enumerate().rev() {
            let nodes = if axis == 0 { count / stride } else { nodes };
            let mut step = stride as isize;
            if self.direction >> axis & 1 == 1 {
                order.next += (nodes - 1) as isize * step;
                step = -step;
            }
            order.wheels[self.lines.outer.len() - 1 - axis] = Wheel { nodes, done: 0, step };
            stride *= nodes;
        }
        order
    }
}

#[derive(Default, Clone, Copy)]
struct Wheel {
    nodes: usize,
    done: usize,
    step: isize,
}

/// An odometer over lines, fastest wheel first.
#[derive(Default)]
pub struct Order {
    wheels: [Wheel; MAX_DIMENSION],
    next: isize,
    left: usize,
}

impl Iterator for Order {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        let line = self.next as usize;
        for wheel in &mut self.wheels {
            wheel.done += 1;
            if wheel.done < wheel.nodes {
                self.next += wheel.step;
                break;
            }
            self.next -= wheel.step * (wheel.done - 1) as isize;
            wheel.done = 0;
        }
        Some(line)
    }
}

/// Runs `update` on every slab of `values`. Bit i of `direction` reverses outer axis i.
pub fn over_slabs<T: Copy + Send + Sync, R: Send>(
    lines: &Lines,
    values: &mut [T],
    direction: usize,
    update: impl Fn(Slab<'_, T>) -> R + Sync,
) -> Vec<R> {
    let planes = lines.outer.first().map_or(1, |&(nodes, _)| nodes);
    if values.len() < LEAST_TO_SHARE || planes < 2 {
        let beside = [Vec::new(), Vec::new()];
        return vec![update(Slab { lines, first: 0, own: values, beside, direction })];
    }
    let slabs = 2 * (values.len() / NODES_PER_PAIR_OF_SLABS).min(planes / 16).max(1);
    let (plane, thickness) = (values.len() / planes, planes.div_ceil(slabs));
    let copy = |index: usize| values[index % planes * plane..][..plane].to_vec();
    let beside: Vec<[Vec<T>; 2]> = (0..planes)
        .step_by(thickness)
        .map(|start| [copy(start + planes - 1), copy((start + thickness).min(planes))])
        .collect();
    let slabs = values.par_chunks_mut(thickness * plane).zip(beside).enumerate();
    slabs
        .map(|(index, (own, beside))| {
            let first = index * thickness * plane / lines.width;
            update(Slab { lines, first, own, beside, direction: direction ^ (index & 1) })
        })
        .collect()
}
