//! The best action at each node of a line, and the linear equations that it leaves.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x4, f64x8, i32x8};

use super::row::{self, BACK, LEAK, Live, ON, SIDES};
use super::sweep::View;
use super::vector::{Aligned, add_ghosts, blocks, blocks_mut, double, narrow, single};
use crate::MAX_DIMENSION;
use crate::model::Model;
use crate::model::lines::LANES;
use crate::model::table::Table;

/// A drift and a spread for each axis.
const MAX_TERMS: usize = 2 * MAX_DIMENSION;

type Blocks<'a> = &'a [[f64; LANES]];

/// How the solver's numbers stand for values.
#[derive(Debug, Clone, Copy)]
pub struct Units {
    /// What to add to a stored value. Taking it out keeps the digits that differences need.
    pub offset: f64,
    /// What residuals are multiplied by, to suit single precision.
    pub scale: f64,
}

/// A table's numbers along one line.
#[derive(Clone, Copy)]
struct Curve<'a> {
    shape: Blocks<'a>,
    scale: f64,
    shift: f64,
}

impl<'a> Curve<'a> {
    #[inline(always)]
    fn of(table: &'a Table, line: usize, action: usize) -> Self {
        let entry = table.run(line)[action.min(table.actions - 1)];
        Self { shape: blocks(&table.curves[entry.curve]), scale: entry.scale, shift: entry.shift }
    }

    #[inline(always)]
    fn at<S: Simd>(&self, simd: S, block: usize) -> f64x8<S> {
        double(simd, &self.shape[block]).mul_add(self.scale, self.shift)
    }
}

/// A table of rates.
#[derive(Clone, Copy)]
struct Term<'a> {
    table: &'a Table,
    /// The part of a row for its downward rate. The upward one is next.
    part: usize,
    /// Whether it is a spread, which goes both ways.
    both_ways: bool,
    /// Whether an earlier term has already written its parts of the row.
    adds: bool,
}

impl Term<'_> {
    /// What a unit of the term's rate earns, if the rate is negative and if it is positive.
    #[inline(always)]
    fn gains<S: Simd>(&self, simd: S, here: f64x8<S>, ends: [&[f64; LANES]; 2]) -> [f64x8<S>; 2] {
        let (down, up) = (double(simd, ends[0]), double(simd, ends[1]));
        if self.both_ways { [(down - here) + (up - here); 2] } else { [here - down, up - here] }
    }

    /// Writes one block of the term's rates to a row.
    #[inline(always)]
    fn record<S: Simd>(
        &self,
        simd: S,
        rate: f64x8<S>,
        down: &mut [f32; LANES],
        up: &mut [f32; LANES],
    ) {
        let rate = narrow(simd, rate);
        let mut rising = rate.max(0.0);
        let mut falling = if self.both_ways { rising } else { rising - rate };
        if self.adds {
            (falling, rising) = (falling + single(simd, down), rising + single(simd, up));
        }
        falling.store_array(down);
        rising.store_array(up);
    }
}

/// The values along a line, and along its neighbours.
#[derive(Clone, Copy)]
struct Around<'a> {
    values: View<'a, f64>,
    line: usize,
    ghosted: &'a [f64],
    own: Blocks<'a>,
}

impl<'a> Around<'a> {
    /// The values one step down, and one step up, the axis of `term`.
    #[inline(always)]
    fn ends(&self, term: &Term<'_>) -> [Blocks<'a>; 2] {
        let [down, up] = match term.part.checked_sub(SIDES) {
            Some(side) => {
                [self.values.neighbour(self.line, side), self.values.neighbour(self.line, side + 1)]
            }
            None => [&self.ghosted[LANES - 1..], &self.ghosted[LANES + 1..]],
        };
        [&blocks(down)[..self.own.len()], &blocks(up)[..self.own.len()]]
    }
}

/// Where a line's results go.
pub struct Choice<'a> {
    /// The equations of the chosen actions.
    pub row: &'a mut [f32],
    /// The scaled g(x) = max over u of (Q(x, u) − V(x)) / (1 − β(x, u)).
    pub residual: &'a mut [f32],
    pub policy: &'a mut [u16],
}

/// One thread's working space for choosing actions.
pub struct Greedy<'a> {
    model: &'a Model,
    units: Units,
    /// The terms that the action does not change, and those that it does.
    fixed: Vec<Term<'a>>,
    steered: Vec<Term<'a>>,
    /// For each action, the reward and then each steered term.
    curves: Vec<Curve<'a>>,
    /// The part of each residual that the action does not change.
    common: Aligned<f64>,
    ghosted: Aligned<f64>,
}

impl<'a> Greedy<'a> {
    pub fn new(model: &'a Model, units: Units) -> Self {
        let sides = model.outer_axes().enumerate().map(|(outer, axis)| (axis, SIDES + 2 * outer));
        let mut fixed = Vec::new();
        for (axis, part) in sides.chain([(model.inner, BACK)]) {
            let term = Term { table: &model.drift[axis], part, both_ways: false, adds: false };
            fixed.push(term);
            fixed.extend(model.spread[axis].iter().map(|table| Term {
                table,
                both_ways: true,
                ..term
            }));
        }
        fixed.sort_by_key(|term| term.table.actions > 1);
        for index in 0..fixed.len() {
            fixed[index].adds = fixed[..index].iter().any(|term| term.part == fixed[index].part);
        }
        let steered = fixed.split_off(fixed.partition_point(|term| term.table.actions == 1));
        let width = model.lines.width;
        let (common, ghosted) = (Aligned::zeros(width), Aligned::zeros(width + 2 * LANES));
        Self { model, units, fixed, steered, curves: Vec::new(), common, ghosted }
    }

    /// Chooses the actions of `line`.
    pub fn choose<S: Simd>(
        &mut self,
        simd: S,
        values: View<'_, f64>,
        line: usize,
        out: &mut Choice<'_>,
    ) -> Live {
        simd.vectorize(
            #[inline(always)]
            || self.choose_inline(simd, values, line, out),
        )
    }

    #[inline(always)]
    fn choose_inline<S: Simd>(
        &mut self,
        simd: S,
        values: View<'_, f64>,
        line: usize,
        out: &mut Choice<'_>,
    ) -> Live {
        let (lines, own) = (&self.model.lines, values.line(line));
        add_ghosts(own, lines.length, lines.periodic, &mut self.ghosted);
        let around = Around { values, line, ghosted: &self.ghosted, own: blocks(own) };

        let common = blocks_mut(&mut self.common);
        let leaks = blocks_mut(row::part_mut(out.row, lines.width, LEAK));
        for ((common, own), leak) in common.iter_mut().zip(around.own).zip(leaks) {
            (-double(simd, own) - self.units.offset).store_array(common);
            f32x8::splat(simd, 1.0).store_array(leak);
        }
        for term in &self.fixed {
            add_fixed(simd, term, around, common, out.row);
        }

        self.curves.clear();
        for action in 0..self.model.actions().count() {
            self.curves.push(Curve::of(&self.model.reward, line, action));
            for term in &self.steered {
                self.curves.push(Curve::of(term.table, line, action));
            }
        }
        // With few terms, known in number, all that the loop over actions needs stays in registers.
        match self.steered[..] {
            [] => self.maximise::<S, 1>(simd, &[], around, out),
            [one] => self.maximise::<S, 1>(simd, &[one], around, out),
            [one, two] => self.maximise::<S, 2>(simd, &[one, two], around, out),
            _ => self.maximise::<S, MAX_TERMS>(simd, &self.steered, around, out),
        }
        self.apply_edges(line, out.row, out.residual);
        row::factor(simd, out.row, lines.width)
    }

    #[inline(always)]
    fn maximise<S: Simd, const ROOM: usize>(
        &self,
        simd: S,
        terms: &[Term<'_>],
        around: Around<'_>,
        out: &mut Choice<'_>,
    ) {
        let (count, zero) = (around.own.len(), f64x8::splat(simd, 0.0));
        let (mut ends, mut gains, mut rates) =
            ([[around.own; 2]; ROOM], [[zero; 2]; ROOM], [zero; ROOM]);
        let mut tried = rates;
        for (ends, term) in ends.iter_mut().zip(terms) {
            *ends = around.ends(term);
        }
        let (parts, common) = (blocks_mut(out.row), &blocks(&self.common)[..count]);
        let (residuals, policy) =
            (&mut blocks_mut(out.residual)[..count], &mut blocks_mut(out.policy)[..count]);
        for block in 0..count {
            let here = double(simd, &around.own[block]);
            for (index, term) in terms.iter().enumerate() {
                gains[index] =
                    term.gains(simd, here, [&ends[index][0][block], &ends[index][1][block]]);
            }
            let (mut best, mut chosen) = (f64x8::splat(simd, f64::NEG_INFINITY), zero);
            let mut action = f64x4::splat(simd, 0.0);
            for curves in self.curves.chunks_exact(terms.len() + 1) {
                let mut gain = curves[0].at(simd, block);
                for index in 0..terms.len() {
                    tried[index] = curves[index + 1].at(simd, block);
                    gain = earn(tried[index], gains[index], gain);
                }
                let better = gain.simd_gt(best);
                for index in 0..terms.len() {
                    rates[index] = better.select(tried[index], rates[index]);
                }
                (best, chosen) = (best.max(gain), better.select(action.combine(action), chosen));
                action += 1.0;
            }
            let residual = (best + double(simd, &common[block])) * self.units.scale;
            narrow(simd, residual).store_array(&mut residuals[block]);
            let chosen: i32x8<S> = narrow(simd, chosen).to_int();
            for lane in 0..LANES {
                policy[block][lane] = chosen[lane] as u16;
            }
            for (index, term) in terms.iter().enumerate() {
                let (down, up) = parts[term.part * count + block..].split_at_mut(count);
                term.record(simd, rates[index], &mut down[0], &mut up[0]);
            }
        }
    }

    /// Drops the rates through walls, and takes the frontier and the padding out of the equations.
    #[inline(always)]
    fn apply_edges(&self, line: usize, row: &mut [f32], residual: &mut [f32]) {
        let (lines, frontier) = (&self.model.lines, &self.model.frontier);
        let (width, last) = (lines.width, lines.length - 1);
        if !lines.periodic {
            (row[BACK * width], row[ON * width + last]) = (0.0, 0.0);
        }
        let to_leak = |row: &mut [f32], part: usize, place: usize| {
            row[LEAK * width + place] += std::mem::take(&mut row[part * width + place]);
        };
        for side in 0..lines.sides() {
            match lines.neighbour(line, side) {
                None => row::part_mut(row, width, SIDES + side).fill(0.0),
                Some(_) if frontier.is_empty() => {}
                Some(other) => {
                    let places = frontier.runs(other).iter().flat_map(|run| run.places.clone());
                    places.for_each(|place| to_leak(row, SIDES + side, place));
                }
            }
        }
        for run in frontier.runs(line) {
            to_leak(row, ON, run.places.start.checked_sub(1).unwrap_or(last));
            to_leak(row, BACK, if run.places.end > last { 0 } else { run.places.end });
        }
        let padding = (lines.length < width).then_some(lines.length..width);
        for places in frontier.runs(line).iter().map(|run| run.places.clone()).chain(padding) {
            for part in 0..SIDES + lines.sides() {
                clear(row::part_mut(row, width, part), &places);
            }
            clear(residual, &places);
        }
    }
}

/// Zeroes `places` a block at a time, which for a few numbers is quicker than a call to do it.
#[inline(always)]
fn clear(values: &mut [f32], places: &std::ops::Range<usize>) {
    let touched = places.start / LANES..places.end.div_ceil(LANES);
    let (start, end) = (places.start as i32, places.end as i32);
    for (block, values) in touched.clone().zip(&mut blocks_mut(values)[touched]) {
        for (lane, value) in values.iter_mut().enumerate() {
            let place = (block * LANES) as i32 + lane as i32;
            *value = if (place >= start) & (place < end) { 0.0 } else { *value };
        }
    }
}

/// Adds Σ q (V(y) − V(x)) for one term to `sum`.
#[inline(always)]
fn earn<S: Simd>(rate: f64x8<S>, gains: [f64x8<S>; 2], sum: f64x8<S>) -> f64x8<S> {
    rate.mul_add(rate.simd_gt(0.0).select(gains[1], gains[0]), sum)
}

#[inline(always)]
fn add_fixed<S: Simd>(
    simd: S,
    term: &Term<'_>,
    around: Around<'_>,
    sums: &mut [[f64; LANES]],
    row: &mut [f32],
) {
    let count = around.own.len();
    let (curve, [below, above]) = (Curve::of(term.table, around.line, 0), around.ends(term));
    let curve = Curve { shape: &curve.shape[..count], ..curve };
    let (down, up) = blocks_mut(row)[term.part * count..].split_at_mut(count);
    let (up, sums) = (&mut up[..count], &mut sums[..count]);
    for block in 0..count {
        let gains =
            term.gains(simd, double(simd, &around.own[block]), [&below[block], &above[block]]);
        let rate = curve.at(simd, block);
        earn(rate, gains, double(simd, &sums[block])).store_array(&mut sums[block]);
        term.record(simd, rate, &mut down[block], &mut up[block]);
    }
}
