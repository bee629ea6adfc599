//! The linear equations of a fixed policy, on one level of the multigrid.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::row::{self, BACK, LEAK, Live, ON, PIVOT, SIDES};
use super::sweep::{Slab, View, over_slabs};
use super::vector::{Aligned, add_ghosts, blocks, blocks_mut, dot, prefetch, single};
use crate::model::lines::{LANES, Lines};

/// How early a row is asked for.
const LINES_AHEAD: usize = 4;

/// A matrix A, as one row of [`row`]'s layout for each line.
pub struct Frozen {
    pub lines: Lines,
    pub rows: Aligned<f32>,
    pub live: Vec<Live>,
}

impl Frozen {
    pub fn new(lines: Lines) -> Self {
        let rows = Aligned::zeros(lines.count * row::size(&lines));
        Self { rows, live: vec![Live::default(); lines.count], lines }
    }

    #[inline(always)]
    pub fn row(&self, line: usize) -> &[f32] {
        let size = row::size(&self.lines);
        &self.rows[line * size..][..size]
    }

    /// Asks for the rates of `line`, and one `other` part of its row.
    #[inline(always)]
    fn prefetch(&self, line: usize, other: usize) {
        let (row, width) = (self.row(line), self.lines.width);
        for part in self.live[line].with(other).parts() {
            prefetch(row::part(row, width, part));
        }
    }

    /// So many `sweeps` toward A x = `source`: in `direction` and back, then across that and back.
    pub fn smooth(&self, x: &mut [f32], source: &[f32], direction: usize, sweeps: usize) {
        for turn in 0..sweeps {
            let pair = direction ^ (turn / 2) << 1;
            self.relax(x, source, if turn % 2 == 0 { pair } else { !pair });
        }
    }

    /// One Gauss-Seidel sweep of exact line solves toward A x = `source`.
    fn relax(&self, x: &mut [f32], source: &[f32], direction: usize) {
        over_slabs(&self.lines, x, direction, |slab| {
            dispatch!(Level::new(), simd => self.relax_slab(simd, slab, source));
        });
    }

    #[inline(always)]
    fn relax_slab<S: Simd>(&self, simd: S, mut slab: Slab<'_, f32>, source: &[f32]) {
        let (width, last) = (self.lines.width, self.lines.length - 1);
        let mut inflow = Aligned::zeros(width);
        let inflow = &mut inflow[..];
        let mut ahead = slab.order().skip(LINES_AHEAD);
        for line in slab.order() {
            if let Some(later) = ahead.next() {
                self.prefetch(later, PIVOT);
            }
            let (row, live, x) = (self.row(line), self.live[line], slab.view());
            for (sum, source) in blocks_mut(inflow).iter_mut().zip(blocks(&source[line * width..]))
            {
                single(simd, source).store_array(sum);
            }
            for side in live.sides() {
                let flows = blocks(row::part(row, width, SIDES + side))
                    .iter()
                    .zip(blocks(x.neighbour(line, side)));
                for (sum, (rate, value)) in blocks_mut(inflow).iter_mut().zip(flows) {
                    single(simd, rate)
                        .mul_add(single(simd, value), single(simd, sum))
                        .store_array(sum);
                }
            }
            if self.lines.periodic {
                inflow[0] += row[BACK * width] * x.line(line)[last];
                inflow[last] += row[ON * width + last] * x.line(line)[0];
            }
            row::solve(simd, row, live, inflow, slab.line_mut(line));
        }
    }

    /// Writes `product` = A `x`, and returns its dot products with `other` and with itself.
    pub fn multiply(&self, x: &[f32], product: &mut [f32], other: &[f32]) -> [f64; 2] {
        let (per_task, x) = (self.lines.per_task(), View::whole(&self.lines, x));
        let size = per_task * self.lines.width;
        let tasks = product.par_chunks_mut(size).zip(other.par_chunks(size)).enumerate();
        sum_in_order(tasks.map(|(task, (product, other))| {
            dispatch!(Level::new(), simd => {
                self.multiply_lines(simd, x, task * per_task, product);
                [dot(simd, product, other), dot(simd, product, product)]
            })
        }))
    }

    /// Differences come before products, so that a constant `x` gives exactly its leak.
    #[inline(always)]
    fn multiply_lines<S: Simd>(
        &self,
        simd: S,
        x: View<'_, f32>,
        first: usize,
        product: &mut [f32],
    ) {
        let Lines { width, length, periodic, .. } = self.lines;
        let mut ghosted = Aligned::zeros(width + 2 * LANES);
        let ghosted = &mut ghosted[..];
        for (line, product) in (first..).zip(product.chunks_exact_mut(width)) {
            if line + LINES_AHEAD < self.lines.count {
                self.prefetch(line + LINES_AHEAD, LEAK);
            }
            let (row, live, own) = (self.row(line), self.live[line], x.line(line));
            add_ghosts(own, length, periodic, ghosted);
            let leaks = blocks(own).iter().zip(blocks(row::part(row, width, LEAK)));
            for (sum, (own, leak)) in blocks_mut(product).iter_mut().zip(leaks) {
                (single(simd, own) * single(simd, leak)).store_array(sum);
            }
            for side in live.sides() {
                let rates = row::part(row, width, SIDES + side);
                add_outflow(simd, product, rates, own, x.neighbour(line, side));
            }
            for (part, start) in [(BACK, LANES - 1), (ON, LANES + 1)] {
                if live.has(part) {
                    add_outflow(simd, product, row::part(row, width, part), own, &ghosted[start..]);
                }
            }
        }
    }
}

#[inline(always)]
fn add_outflow<S: Simd>(simd: S, sums: &mut [f32], rates: &[f32], own: &[f32], neighbour: &[f32]) {
    let pairs = blocks(own).iter().zip(blocks(neighbour));
    for ((sum, rate), (own, neighbour)) in blocks_mut(sums).iter_mut().zip(blocks(rates)).zip(pairs)
    {
        let drop = single(simd, own) - single(simd, neighbour);
        single(simd, rate).mul_add(drop, single(simd, sum)).store_array(sum);
    }
}

/// Adds the tasks' results in a fixed order, since rounding would show any other.
pub fn sum_in_order(parts: impl IndexedParallelIterator<Item = [f64; 2]>) -> [f64; 2] {
    let parts: Vec<[f64; 2]> = parts.collect();
    parts.into_iter().fold([0.0; 2], |sum, part| [sum[0] + part[0], sum[1] + part[1]])
}
