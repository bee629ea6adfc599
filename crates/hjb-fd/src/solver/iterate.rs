//! The values on one grid, and the steps that improve them.

use control_core::Interval;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, f64x8};
use rayon::prelude::*;

use super::greedy::{Choice, Greedy, Units};
use super::krylov::Krylov;
use super::newton::Method;
use super::points::walk_slab;
use super::row::{self, Live};
use super::sweep::{Slab, View, over_slabs};
use super::vector::{Aligned, add_scaled, blocks, double, prefetch, single};
use crate::model::Model;
use crate::model::lines::LANES;
use crate::model::table::FIT;

/// Corrections as large as the values themselves are stored as about this.
const SINGLE_RANGE: f64 = 65536.0;

/// What is proven about the present values.
#[derive(Debug, Clone, Copy)]
pub struct Check {
    /// The scheme's solution, less the values, lies within this at every node.
    pub bracket: Interval,
    /// The greatest value less the least.
    pub range: f64,
    /// The part of the bracket that allows for rounding, which no iteration removes.
    pub rounding: f64,
}

impl Check {
    pub fn error(&self) -> f64 {
        self.bracket.upper.max(-self.bracket.lower)
    }
}

/// What a sweep met and did.
#[derive(Debug, Clone, Copy, Default)]
pub struct Swept {
    /// The greatest residual of a line just before its update.
    pub residual: f64,
    /// The sum of the sizes of the changes.
    pub change: f64,
}

pub struct Iterate<'a> {
    model: &'a Model,
    /// In the order of the model's lines, less the offset of `units`.
    values: Aligned<f64>,
    units: Units,
    /// The best actions as of the last check.
    pub policy: Vec<u16>,
    /// With the range of possible values. Made when first needed: many problems never need it.
    krylov: Option<(Krylov, Interval)>,
}

impl<'a> Iterate<'a> {
    /// Starts from the values that `guess(line, values)` writes, which lie near `centre`.
    pub fn new(model: &'a Model, centre: f64, guess: impl Fn(usize, &mut [f64]) + Sync) -> Self {
        let lines = &model.lines;
        let given = model.frontier.all_values().iter();
        let size =
            given.fold(model.reward.peak.max(centre.abs()), |size, value| size.max(value.abs()));
        let scale = if size > 1e-290 { SINGLE_RANGE / size } else { 1.0 };
        let mut values = Aligned::zeros(lines.padded());
        let tasks = values.par_chunks_mut(lines.width).with_min_len(lines.per_task());
        tasks.enumerate().for_each(|(line, values)| {
            let values = &mut values[..lines.length];
            guess(line, values);
            for run in model.frontier.runs(line) {
                values[run.places.clone()].copy_from_slice(model.frontier.values(run));
            }
            values.iter_mut().for_each(|value| *value -= centre);
        });
        let units = Units { offset: centre, scale };
        Self { model, values, units, policy: vec![0; lines.padded()], krylov: None }
    }

    /// Improves the actions and the values of each line in turn.
    pub fn sweep(&mut self, direction: usize) -> Swept {
        let (model, units) = (self.model, self.units);
        let slabs = over_slabs(
            &model.lines,
            &mut self.values,
            direction,
            |slab| dispatch!(Level::new(), simd => sweep_slab(simd, model, units, slab)),
        );
        slabs.into_iter().fold(Swept::default(), |all, slab| Swept {
            residual: all.residual.max(slab.residual / units.scale),
            change: all.change + slab.change / units.scale,
        })
    }

    /// Improves each node in turn.
    pub fn walk(&mut self, direction: usize) {
        let (model, units) = (self.model, self.units);
        over_slabs(&model.lines, &mut self.values, direction, |slab| walk_slab(model, units, slab));
    }

    /// Finds the best actions and the bracket. With `freeze`, keeps their equations for
    /// [`evaluate`](Self::evaluate).
    pub fn check(&mut self, freeze: bool) -> Check {
        let (model, units, lines) = (self.model, self.units, &self.model.lines);
        let (per_task, values) = (lines.per_task(), View::whole(lines, &self.values));
        let policies = self.policy.par_chunks_mut(per_task * lines.width).enumerate();
        let run = |task: usize, policy: &mut [u16], kept: Option<Kept<'_>>| dispatch!(Level::new(), simd => check_lines(simd, model, units, values, task * per_task, policy, kept));
        let parts: Vec<[Interval; 2]> = if freeze {
            let (krylov, _) =
                self.krylov.get_or_insert_with(|| (Krylov::new(model), model.possible_values()));
            let rows = krylov.equations.rows.par_chunks_mut(per_task * row::size(lines));
            let live = krylov.equations.live.par_chunks_mut(per_task);
            let kept = rows.zip(live).zip(krylov.residual.par_chunks_mut(per_task * lines.width));
            policies.zip(kept).map(|((task, policy), kept)| run(task, policy, Some(kept))).collect()
        } else {
            policies.map(|(task, policy)| run(task, policy, None)).collect()
        };
        let [residuals, stored] =
            parts.iter().fold(parts[0], |all, part| [all[0].hull(part[0]), all[1].hull(part[1])]);

        let range = stored.width();
        let size = stored.upper.max(-stored.lower) + units.offset.abs();
        let rate: f64 = (0..model.grid().dimension()).map(|axis| model.peak_rate(axis)).sum();
        // Each term of a residual has the error of its table, and of the few operations on it.
        let operations = (model.grid().dimension() + 3) as f64;
        let rounding =
            (FIT + operations * f64::EPSILON) * (rate * range + model.reward.peak + size);
        let widen = (1.0 + f64::from(f32::EPSILON)) / units.scale;
        let bracket =
            Interval::new(residuals.lower * widen - rounding, residuals.upper * widen + rounding);
        let middle = stored.lower.midpoint(stored.upper);
        if middle.abs() > 2.0 * range {
            self.recentre(middle);
        }
        Check { bracket, range, rounding }
    }

    fn recentre(&mut self, middle: f64) {
        let shift = (self.units.offset + middle) - self.units.offset;
        self.units.offset += shift;
        let (lines, frontier, offset) =
            (&self.model.lines, &self.model.frontier, self.units.offset);
        for (line, values) in self.values.chunks_mut(lines.width).enumerate() {
            values[..lines.length].iter_mut().for_each(|value| *value -= shift);
            for run in frontier.runs(line) {
                let given = values[run.places.clone()].iter_mut().zip(frontier.values(run));
                given.for_each(|(value, given)| *value = given - offset);
            }
        }
    }

    /// Moves to the value of the policy frozen by the last check: a step of Newton's method.
    /// Returns the factor by which that policy's residual shrank, and changes nothing if it grew.
    pub fn evaluate(
        &mut self,
        goal: f64,
        method: Method,
        direction: usize,
        go_on: impl FnMut() -> bool,
    ) -> f64 {
        let Some((krylov, possible)) = &mut self.krylov else { return 1.0 };
        let shrunk = krylov.solve(goal, method, direction, go_on);
        // A rough evaluation may overshoot, and the next would feed on that.
        let [least, most] = [possible.lower, possible.upper].map(|end| end - self.units.offset);
        if shrunk < 1.0 {
            let (size, unit) =
                (self.model.lines.per_task() * self.model.lines.width, 1.0 / self.units.scale);
            let tasks = self.values.par_chunks_mut(size).zip(krylov.correction.par_chunks(size));
            tasks.for_each(|(values, correction)| {
                values.iter_mut().zip(correction).for_each(|(value, change)| {
                    *value = (*value + change * unit).max(least).min(most)
                });
            });
        }
        shrunk
    }

    /// The values in the grid's order, and the policy in the order of the lines.
    pub fn finish(self) -> (Vec<f64>, Vec<u16>) {
        let Self { model, values, units, policy, krylov } = self;
        drop(krylov);
        let mut nodes = model.lines.unpack(&values, model.stride(), |value| value + units.offset);
        model.frontier_nodes().for_each(|(node, given)| nodes[node] = given);
        (nodes, policy)
    }
}

#[inline(always)]
fn sweep_slab<S: Simd>(simd: S, model: &Model, units: Units, mut slab: Slab<'_, f64>) -> Swept {
    let width = model.lines.width;
    let (mut greedy, mut policy) = (Greedy::new(model, units), vec![0; width]);
    let mut scratch = Aligned::zeros(row::size(&model.lines) + 2 * width);
    let (residual, rest) = scratch.split_at_mut(width);
    let (change, row) = rest.split_at_mut(width);
    let (mut worst, mut total) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 0.0));
    let mut ahead = slab.order().skip(2);
    for line in slab.order() {
        // The planes on either side were last touched a whole plane of lines ago.
        if let Some(later) = ahead.next() {
            (0..model.lines.sides().min(2))
                .for_each(|side| prefetch(slab.view().neighbour(later, side)));
        }
        let live = greedy.choose(
            simd,
            slab.view(),
            line,
            &mut Choice { row, residual, policy: &mut policy },
        );
        row::solve(simd, row, live, residual, change);
        add_scaled(simd, slab.line_mut(line), 1.0 / units.scale, change);
        for (residual, change) in blocks(residual).iter().zip(blocks(change)) {
            worst = worst.max(single(simd, residual).abs());
            total += single(simd, change).abs();
        }
    }
    Swept { residual: worst.reduce_max().into(), change: total.reduce_sum().into() }
}

/// Where a task keeps its rows, their live parts, and its residuals.
type Kept<'a> = ((&'a mut [f32], &'a mut [Live]), &'a mut [f32]);

/// The hulls of the scaled residuals, with 0, and of the stored values, from line `first` on.
#[inline(always)]
fn check_lines<S: Simd>(
    simd: S,
    model: &Model,
    units: Units,
    values: View<'_, f64>,
    first: usize,
    policy: &mut [u16],
    mut kept: Option<Kept<'_>>,
) -> [Interval; 2] {
    let (width, size) = (model.lines.width, row::size(&model.lines));
    let mut greedy = Greedy::new(model, units);
    let mut scratch = Aligned::zeros(if kept.is_some() { 0 } else { size + width });
    let (mut low, mut high) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 0.0));
    let mut poison = f32x8::splat(simd, 0.0);
    let mut stored = Interval::point(values.line(first)[0]);
    let (mut least, mut most) =
        (f64x8::splat(simd, stored.lower), f64x8::splat(simd, stored.lower));
    for (index, policy) in policy.chunks_mut(width).enumerate() {
        let (row, residual) = match &mut kept {
            Some(((rows, _), residuals)) => {
                (&mut rows[index * size..][..size], &mut residuals[index * width..][..width])
            }
            None => scratch.split_at_mut(size),
        };
        let live =
            greedy.choose(simd, values, first + index, &mut Choice { row, residual, policy });
        for residual in blocks(residual) {
            let residual = single(simd, residual);
            (low, high, poison) =
                (low.min(residual), high.max(residual), residual.mul_add(0.0, poison));
        }
        if let Some(((_, lives), _)) = &mut kept {
            lives[index] = live;
        }
        let (whole, rest) = values.line(first + index)[..model.lines.length].as_chunks::<LANES>();
        for block in whole {
            (least, most) = (least.min(double(simd, block)), most.max(double(simd, block)));
        }
        for &value in rest {
            stored = stored.hull(Interval::point(value));
        }
    }
    // Vector minima may drop a NaN, and an overflow must not pass for convergence.
    let residuals = if poison.reduce_sum() == 0.0 {
        Interval::new(low.reduce_min().into(), high.reduce_max().into())
    } else {
        Interval::ALL
    };
    [residuals, stored.hull(Interval::new(least.reduce_min(), most.reduce_max()))]
}
