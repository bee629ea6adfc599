//! An approximate inverse of a policy's equations, by aggregation multigrid.
//!
//! Sweeps carry values along the flow, but are slow on whatever goes round and round: an orbit,
//! or chatter about an equilibrium. Merging neighbours gives the same kind of equations on a
//! coarser grid, where a lap is shorter, down to a single line.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::frozen::Frozen;
use super::newton::Method;
use super::row::{self, BACK, LEAK, ON, SIDES};
use super::vector::{Aligned, blocks, blocks_mut, single};
use crate::model::lines::{LANES, Lines};

/// The sweeps of the finest level in one cycle.
pub const SWEEPS_PER_CYCLE: usize = 4;
/// An axis is merged only once its rates are at least this share of the fastest outer axis's.
const WEAKEST_MERGED: f64 = 0.2;

/// A coarser level, and how it stands to the one above.
struct Coarse {
    equations: Frozen,
    parent_of_line: Vec<u32>,
    /// The lines above, sorted by parent, and where each parent's children start.
    children: Vec<u32>,
    first_child: Vec<usize>,
    /// The first of the two parts of a row for each noisy axis that this level merges.
    diffusing: Vec<usize>,
    source: Aligned<f32>,
    solution: Aligned<f32>,
}

/// The levels below a policy's equations.
pub struct Multigrid {
    levels: Vec<Coarse>,
}

impl Multigrid {
    /// Levels for `lines`, whose outer axes have about these `rates`. `noisy` says which axes
    /// have diffusion: the inner one, and then the outer ones.
    pub fn new(lines: &Lines, mut rates: Vec<f64>, noisy: &[bool]) -> Self {
        let mut levels: Vec<Coarse> = Vec::new();
        loop {
            let fine = levels.last().map_or(lines, |level| &level.equations.lines);
            if fine.count == 1 && (fine.length == 1 || !fine.periodic) {
                return Self { levels };
            }
            let open = rates.iter().zip(&fine.outer).filter(|(_, outer)| outer.0 > 1);
            let fastest = open.fold(0.0, |fastest, (&rate, _)| rate.max(fastest));
            let ratio = |rate: &mut f64| {
                let merged = *rate >= WEAKEST_MERGED * fastest;
                *rate /= if merged { 2.0 } else { 1.0 };
                1 + usize::from(merged)
            };
            let level = Coarse::new(fine, &rates.iter_mut().map(ratio).collect::<Vec<_>>(), noisy);
            levels.push(level);
        }
    }

    /// Brings every level up to date with `fine`.
    pub fn refresh(&mut self, fine: &Frozen) {
        let mut fine = fine;
        for level in &mut self.levels {
            level.aggregate(fine);
            fine = &level.equations;
        }
    }

    /// Writes an approximate solution of `fine` x = `source`, by a cycle or by its sweeps alone.
    pub fn approximate(
        &mut self,
        fine: &Frozen,
        source: &[f32],
        x: &mut [f32],
        method: Method,
        direction: usize,
    ) {
        let below = if method == Method::Sweeps { &mut [] } else { &mut self.levels[..] };
        descend(fine, below, source, x, direction, SWEEPS_PER_CYCLE);
    }
}

/// One V-cycle, which ends with so many `sweeps` of `fine`.
fn descend(
    fine: &Frozen,
    below: &mut [Coarse],
    source: &[f32],
    x: &mut [f32],
    direction: usize,
    sweeps: usize,
) {
    match below {
        [] => x.fill(0.0),
        [coarse, deeper @ ..] => {
            coarse.restrict(&fine.lines, source);
            descend(&coarse.equations, deeper, &coarse.source, &mut coarse.solution, direction, 2);
            coarse.prolong(&fine.lines, x);
        }
    }
    fine.smooth(x, source, direction, sweeps);
}

impl Coarse {
    fn new(fine: &Lines, ratios: &[usize], noisy: &[bool]) -> Self {
        let merge = |(&(nodes, periodic), &ratio): (&(usize, bool), &usize)| {
            (nodes.div_ceil(ratio), periodic)
        };
        let outer: Vec<_> = fine.outer.iter().zip(ratios).map(merge).collect();
        let parent_of_line = Lines::sum_offsets((0..outer.len()).map(|axis| {
            let stride: usize = outer[axis + 1..].iter().map(|&(nodes, _)| nodes).product();
            (0..fine.outer[axis].0).map(|index| index / ratios[axis] * stride).collect()
        }));
        let lines = Lines::new(outer, fine.length.div_ceil(2), fine.periodic);
        let mut children: Vec<u32> = (0..fine.count as u32).collect();
        children.sort_by_key(|&child| parent_of_line[child as usize]);
        let start = |parent| {
            children.partition_point(|&child| (parent_of_line[child as usize] as usize) < parent)
        };
        let parts = [(BACK, 2)].into_iter().chain((SIDES..).step_by(2).zip(ratios.iter().copied()));
        Self {
            first_child: (0..=lines.count).map(start).collect(),
            children,
            diffusing: parts
                .zip(noisy)
                .filter(|((_, ratio), noisy)| **noisy && *ratio > 1)
                .map(|((part, _), _)| part)
                .collect(),
            parent_of_line,
            source: Aligned::zeros(lines.padded()),
            solution: Aligned::zeros(lines.padded()),
            equations: Frozen::new(lines),
        }
    }

    /// Sums the equations of each group of nodes. Rates within a group cancel.
    fn aggregate(&mut self, fine: &Frozen) {
        let Frozen { lines, rows, live } = &mut self.equations;
        let (size, per_task, width) = (row::size(lines), lines.per_task(), fine.lines.width);
        let tasks = rows.par_chunks_mut(size * per_task).zip(live.par_chunks_mut(per_task));
        tasks.enumerate().for_each(|(task, (rows, live))| {
            dispatch!(Level::new(), simd => {
                let mut sums = Aligned::zeros(row::size(&fine.lines));
                for ((line, row), live) in (task * per_task..).zip(rows.chunks_mut(size)).zip(live) {
                    sums.fill(0.0);
                    for &child in &self.children[self.first_child[line]..self.first_child[line + 1]] {
                        let child = child as usize;
                        let leaves = |&side: &usize| {
                            let other = fine.lines.neighbour(child, side).unwrap_or(child);
                            self.parent_of_line[other] as usize != line
                        };
                        let sides = fine.live[child].sides().filter(leaves).map(|side| SIDES + side);
                        for part in sides.chain([BACK, ON, LEAK]) {
                            let rates = row::part(fine.row(child), width, part);
                            accumulate(simd, row::part_mut(&mut sums, width, part), rates);
                        }
                    }
                    // Along the line, only the outer end of each pair leads anywhere else.
                    for pair in 0..fine.lines.length / 2 {
                        (sums[BACK * width + 2 * pair + 1], sums[ON * width + 2 * pair]) = (0.0, 0.0);
                    }
                    if lines.length == 1 {
                        sums[..2 * width].fill(0.0);
                    }
                    for (part, sums) in row.chunks_mut(lines.width).zip(sums.chunks(width)) {
                        sum_pairs(simd, part, sums);
                    }
                    for &part in &self.diffusing {
                        halve_diffusion(&mut row[part * lines.width..][..2 * lines.width]);
                    }
                    *live = row::factor(simd, row, lines.width);
                }
            });
        });
    }

    fn restrict(&mut self, fine: &Lines, source: &[f32]) {
        let (per_task, width) =
            (self.equations.lines.per_task() / 4 + 1, self.equations.lines.width);
        self.source.par_chunks_mut(per_task * width).enumerate().for_each(|(task, coarse)| {
            dispatch!(Level::new(), simd => {
                let mut sums = Aligned::zeros(fine.width);
                for (line, coarse) in (task * per_task..).zip(coarse.chunks_mut(width)) {
                    sums.fill(0.0);
                    for &child in &self.children[self.first_child[line]..self.first_child[line + 1]] {
                        accumulate(simd, &mut sums, &source[child as usize * fine.width..]);
                    }
                    sum_pairs(simd, coarse, &sums);
                }
            });
        });
    }

    fn prolong(&self, fine: &Lines, x: &mut [f32]) {
        let (per_task, width) = (fine.per_task(), self.equations.lines.width);
        let tasks =
            x.par_chunks_mut(per_task * fine.width).zip(self.parent_of_line.par_chunks(per_task));
        tasks.for_each(|(x, parents)| {
            dispatch!(Level::new(), simd => {
                for (x, &parent) in x.chunks_mut(fine.width).zip(parents) {
                    let coarse = blocks(&self.solution[parent as usize * width..]);
                    for (pair, coarse) in blocks_mut(x).chunks_mut(2).zip(coarse) {
                        let (low, high) = single(simd, coarse).interleave(single(simd, coarse));
                        low.store_array(&mut pair[0]);
                        if let Some(second) = pair.get_mut(1) {
                            high.store_array(second);
                        }
                    }
                }
            });
        });
    }
}

/// Summing keeps a drift right on a grid of twice the step, but leaves a diffusion twice too strong.
#[inline(always)]
fn halve_diffusion(rates: &mut [f32]) {
    let (down, up) = rates.split_at_mut(rates.len() / 2);
    for (down, up) in down.iter_mut().zip(up) {
        let excess = 0.5 * if *down < *up { *down } else { *up };
        (*down, *up) = (*down - excess, *up - excess);
    }
}

#[inline(always)]
fn accumulate<S: Simd>(simd: S, sums: &mut [f32], values: &[f32]) {
    for (sum, value) in blocks_mut(sums).iter_mut().zip(blocks(values)) {
        (single(simd, sum) + single(simd, value)).store_array(sum);
    }
}

#[inline(always)]
fn sum_pairs<S: Simd>(simd: S, sums: &mut [f32], values: &[f32]) {
    for (sum, pair) in blocks_mut(sums).iter_mut().zip(blocks(values).chunks(2)) {
        let second = pair.get(1).unwrap_or(&[0.0; LANES]);
        let (even, odd) = single(simd, &pair[0]).deinterleave(single(simd, second));
        (even + odd).store_array(sum);
    }
}
