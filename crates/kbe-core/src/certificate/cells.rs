//! The cell certificate: follow every cell that the system can reach, and add up the rewards.
//!
//! Going forward, each cell keeps the range of what a run can have earned on arriving there. That
//! bounds the return at every horizon, over all the starts together. With several starts, a pass
//! backward over the same cells tells them apart.

use std::collections::HashMap;

use control_core::Interval;
use rayon::prelude::*;

use super::EMPTY;
use super::image::{Imager, Scratch};
use super::lattice::{Lattice, Line, MAX_AXES, Run, side_of};
use super::layer::{Ends, Layer, Model, Models, NOTHING, add, hull, interval};
use crate::index::Table;
use crate::memory::{Mixer, spread};
use crate::{Error, Slice};

/// Work is counted in links: one cell passing its value to one run of its successors.
const BUDGET: f64 = 1e8;
/// Making a cell's model costs this many links, and this many for each of its runs.
const PER_MODEL: f64 = 250.0;
const PER_NEW_RUN: f64 = 8.0;
/// Cells finer than this share of the width of a cell's successors gain next to nothing.
const FINEST: f64 = 1.0 / 24.0;
const MAX_SLOTS: usize = 1 << 21;

/// For each start an interval, which may be infinite or empty, and the tube of them all.
pub(super) fn follow(
    imager: &Imager<'_>,
    starts: Table<'_>,
) -> Result<(Vec<Interval>, Vec<Slice>), Error> {
    let side = |axis| starts.column(axis).map(Interval::point).fold(EMPTY, Interval::hull);
    let states = (0..starts.width).map(side).collect();
    let tube =
        vec![Slice { states, returns: Interval::point(0.0), cells: starts.rows, cell_size: 0.0 }];
    let work = imager.certifier.assumptions.work;
    if starts.width > MAX_AXES || work == 0.0 {
        return follow_one_box(imager, starts.rows, tube);
    }
    let follower = Follower {
        imager,
        starts,
        lattice: None,
        cells: (0..starts.rows as u32).map(|start| (start, 0)).collect(),
        models: Models::default(),
        known: HashMap::default(),
        lines: Vec::new(),
        line_numbers: HashMap::default(),
        budget: work * BUDGET,
        spent: 0.0,
    };
    follower.follow(tube)
}

/// In high dimension one box holds each stage. It grows fast, but never past an invariant range.
fn follow_one_box(
    imager: &Imager<'_>,
    starts: usize,
    mut tube: Vec<Slice>,
) -> Result<(Vec<Interval>, Vec<Slice>), Error> {
    let (evaluator, mut scratch) = (imager.certifier.evaluator, Scratch::default());
    let (mut earned, mut factor) = ([0.0; 2], 1.0);
    for stage in 0..evaluator.horizon {
        evaluator.report("bounding", stage, evaluator.horizon)?;
        let mut next = vec![EMPTY; imager.ranges.len()];
        let outcome = imager.image(stage, &tube[stage].states, &mut scratch, |overlap| {
            next.iter_mut().zip(&overlap.bounds).for_each(|(all, side)| *all = all.hull(*side));
        });
        earned = add(earned, factor, [-outcome.reward.lower, outcome.reward.upper]);
        factor *= evaluator.discount;
        if outcome.escapes || earned == NOTHING {
            let known = earned == NOTHING || stage + 1 == evaluator.horizon;
            return Ok((vec![if known { interval(earned) } else { Interval::ALL }; starts], tube));
        }
        let cell_size = next.iter().map(|side| side.width()).fold(0.0, f64::max);
        for (axis, (side, &turn)) in next.iter_mut().zip(&imager.certifier.ranges).enumerate() {
            let scale = evaluator.states.scale(axis);
            *side = Interval::new(side.lower * scale, side.upper * scale).outward();
            if let Some(period) = evaluator.states.period(axis) {
                let shift = period * ((side.lower - turn.lower) / period).floor();
                let moved = Interval::new(side.lower - shift, side.upper - shift).outward();
                *side = if moved.upper < turn.upper { moved } else { turn };
            }
        }
        tube.push(Slice { states: next, returns: interval(earned), cells: 1, cell_size });
    }
    Ok((vec![interval(earned); starts], tube))
}

/// A line's number and a place along it or, at stage 0, a start's number.
type Cell = (u32, i32);

/// What else a cell's model depends on: the policy's stage, and the levels of both lattices.
type Setting = (usize, Option<i32>, i32);

/// What the backward pass needs of a stage.
struct Stage {
    models: Vec<u32>,
    next: Layer,
    /// The slot of `next` that each cell of the next stage has.
    slots: Vec<u32>,
}

struct Follower<'a> {
    imager: &'a Imager<'a>,
    starts: Table<'a>,
    lattice: Option<Lattice>,
    cells: Vec<Cell>,
    models: Models,
    /// The numbers of the models made so far.
    known: HashMap<Setting, HashMap<Cell, u32, Mixer>, Mixer>,
    lines: Vec<Line>,
    line_numbers: HashMap<Line, u32, Mixer>,
    budget: f64,
    spent: f64,
}

impl Follower<'_> {
    fn follow(mut self, mut tube: Vec<Slice>) -> Result<(Vec<Interval>, Vec<Slice>), Error> {
        let evaluator = self.imager.certifier.evaluator;
        let (horizon, several) = (evaluator.horizon, self.starts.rows > 1);
        let likes: Vec<usize> =
            (0..horizon).map(|t| self.imager.policy.first_stage_like(t).min(t)).collect();
        let mut uses = vec![0.0; horizon];
        likes.iter().for_each(|&like| uses[like] += 1.0);
        let (mut earned, mut factor) = (vec![[0.0; 2]; self.starts.rows], 1.0);
        let (mut stages, mut escaped, mut total) = (Vec::new(), false, NOTHING);
        for (stage, &like) in likes.iter().enumerate() {
            evaluator.report("bounding", stage, horizon)?;
            let left = (self.budget - self.spent) / (horizon - stage) as f64;
            let allowance = left.max(0.25 * self.budget / horizon as f64);
            // A model serves some of the other stages at which the policy is the same.
            let fresh = f64::min(8.0 / uses[like], 1.0);
            let Some((lattice, step, arrivals)) =
                self.advance(stage, like, &earned, factor, allowance, fresh)
            else {
                return Ok((vec![Interval::ALL; self.starts.rows], tube));
            };
            let models = step.models.iter().map(|&model| &self.models.models[model as usize]);
            let leaving = models.clone().zip(&earned).filter(|(model, _)| model.outcome.escapes);
            total =
                leaving.map(|(model, &ends)| add(ends, factor, model.reward())).fold(NOTHING, hull);
            escaped |= total != NOTHING;
            total = arrivals.iter().copied().fold(total, hull);
            if escaped && !several && stage + 1 < horizon {
                return Ok((vec![Interval::ALL], tube));
            }
            let cells = step
                .next
                .spans
                .iter()
                .flat_map(|span| (span.first..=span.last).map(|at| (span.line, at)));
            self.cells = cells
                .zip(&arrivals)
                .filter(|(_, ends)| **ends != NOTHING)
                .map(|(cell, _)| cell)
                .collect();
            earned = step.slots.iter().map(|&slot| arrivals[slot as usize]).collect();
            if !escaped && !self.cells.is_empty() {
                tube.push(self.slice(&lattice, total));
            }
            self.lattice = Some(lattice);
            factor *= evaluator.discount;
            stages.extend(several.then_some(step));
        }
        let returns = if several { self.look_back(&stages) } else { vec![total] };
        Ok((returns.into_iter().map(interval).collect(), tube))
    }

    /// Takes one stage onto the finest lattice that `allowance` pays for, if any holds it.
    fn advance(
        &mut self,
        stage: usize,
        like: usize,
        earned: &[Ends],
        factor: f64,
        allowance: f64,
        fresh: f64,
    ) -> Option<(Lattice, Stage, Vec<Ends>)> {
        let (dims, count) = (self.starts.width, self.cells.len() as f64);
        let passes = if self.starts.rows > 1 { 2.5 } else { 1.0 };
        let per_cell = |runs: f64| (4.0 + runs) * passes + fresh * (PER_MODEL + PER_NEW_RUN * runs);
        // A level up divides the cells by √2 along each axis, and their runs along all but one.
        let per_level = (dims as f64 - 0.25) * 0.5 + (dims - 1) as f64 * 0.25;
        let levels_over = |cost: f64| (cost / allowance).log2() / per_level;
        let probes = self.probe(stage);
        let mut level = self.first_level(&probes, |runs| levels_over(count * per_cell(runs)));
        while level < 400 {
            let lattice = Lattice::new(self.imager, self.starts.row(0), level);
            let lines = probes.iter().map(|bounds| lattice.lines(bounds)).sum::<f64>()
                / probes.len().max(1) as f64;
            let fewest = f64::from(1 << (dims - 1));
            if lines > 2.0 * fewest && count * per_cell(0.5 * lines) > 4.0 * allowance {
                level += 1;
                continue;
            }
            let most_lines = (allowance / PER_NEW_RUN).clamp(64.0 * fewest, 1e5);
            let Some(models) = self.model(stage, like, &lattice, most_lines) else {
                level += 2;
                continue;
            };
            let next = Layer::after(&self.models, &models, self.lines.len());
            if next.slots > MAX_SLOTS || next.slots as f64 > 4.0 * allowance + 4096.0 {
                level += 2;
                continue;
            }
            let reward = |model: u32| self.models.models[model as usize].reward();
            let sent: Vec<Ends> =
                models.iter().zip(earned).map(|(&m, &ends)| add(ends, factor, reward(m))).collect();
            let arrivals = next.receive(self.imager.sample.space(), &self.models, &models, &sent);
            let slots: Vec<u32> = (0..)
                .zip(&arrivals)
                .filter(|(_, ends)| **ends != NOTHING)
                .map(|(slot, _)| slot)
                .collect();
            let links =
                models.iter().map(|&model| self.models.runs_of(model).len()).sum::<usize>() as f64;
            self.spent += (4.0 * count + links + next.slots as f64) * passes;
            let over = levels_over(slots.len() as f64 * per_cell(links / count.max(1.0)) / 3.0);
            if over > 0.0 && slots.len() > 2 << dims {
                level += over.ceil() as i32;
                continue;
            }
            return Some((lattice, Stage { models, next, slots }, arrivals));
        }
        None
    }

    /// The bounds of the successors of a few cells.
    fn probe(&self, stage: usize) -> Vec<Vec<Interval>> {
        let (mut scratch, mut states, mut probes) = (Scratch::default(), Vec::new(), Vec::new());
        for at in spread(self.cells.len(), 9) {
            self.locate(self.cells[at], &mut states);
            self.imager
                .image(stage, &states, &mut scratch, |overlap| probes.push(overlap.bounds.clone()));
        }
        probes
    }

    /// The level to try first. It seldom moves, since a move makes every model anew.
    fn first_level(&self, probes: &[Vec<Interval>], levels_over: impl Fn(f64) -> f64) -> i32 {
        let widest =
            |bounds: &Vec<Interval>| bounds.iter().map(|side| side.width()).fold(0.0, f64::max);
        let mut widths: Vec<f64> = probes.iter().map(widest).collect();
        widths.sort_by(f64::total_cmp);
        let width = widths.get(widths.len() / 2).copied().unwrap_or(0.0);
        let size = probes.iter().flatten().map(|side| side.upper.abs()).fold(1e-30, f64::max);
        let finest = (2.0 * (FINEST * width).max(1e-8 * size).log2()).round() as i32;
        let Some(lattice) = &self.lattice else { return finest };
        let lines = probes.iter().map(|bounds| lattice.lines(bounds)).sum::<f64>();
        match levels_over(0.7 * lines / probes.len().max(1) as f64) {
            over if over > 0.25 => lattice.level + over.ceil() as i32,
            _ if lattice.level < finest - 2 => finest - 1,
            over if over < -1.25 && lattice.level > finest + 1 => {
                (lattice.level + (over + 0.25) as i32).max(finest)
            }
            _ => lattice.level,
        }
    }

    /// Writes the unscaled box of a cell of this stage.
    fn locate(&self, (line, along): Cell, states: &mut Vec<Interval>) {
        match &self.lattice {
            Some(lattice) => lattice.cell(&self.lines[line as usize], along, states),
            None => {
                *states =
                    self.starts.row(line as usize).iter().copied().map(Interval::point).collect()
            }
        }
    }

    /// The number of each cell's model, or `None` if `target` is too fine for some cell.
    fn model(
        &mut self,
        stage: usize,
        like: usize,
        target: &Lattice,
        most_lines: f64,
    ) -> Option<Vec<u32>> {
        let key = (like, self.lattice.as_ref().map(|lattice| lattice.level), target.level);
        let mut known = self.known.remove(&key).unwrap_or_default();
        let missing: Vec<Cell> =
            self.cells.iter().copied().filter(|cell| !known.contains_key(cell)).collect();
        let make = |scratch: &mut Scratch, cells: &[Cell]| {
            let (mut models, mut runs, mut states, mut rooms) =
                (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            scratch.forget();
            for &cell in cells {
                let (first, mut fits) = (runs.len(), true);
                self.locate(cell, &mut states);
                let outcome = self.imager.image(stage, &states, scratch, |overlap| {
                    fits = fits
                        && target.lines(&overlap.bounds) <= most_lines
                        && target.cover(overlap, &mut rooms, &mut runs).is_some();
                });
                fits.then(|| models.push(Model { outcome, runs: first..runs.len() }))?;
            }
            Some((models, runs))
        };
        let made: Vec<(Vec<Model>, Vec<Run<Line>>)> =
            missing.par_chunks(64).map_init(Scratch::default, make).collect::<Option<_>>()?;
        known.extend(missing.iter().copied().zip(self.models.models.len() as u32..));
        for (models, runs) in made {
            self.spent += PER_MODEL * models.len() as f64 + PER_NEW_RUN * runs.len() as f64;
            let offset = self.models.runs.len();
            let shifted =
                |m: Model| Model { runs: m.runs.start + offset..m.runs.end + offset, ..m };
            self.models.models.extend(models.into_iter().map(shifted));
            for Run { line, first, last } in runs {
                let line = *self.line_numbers.entry(line).or_insert_with(|| {
                    self.lines.push(line);
                    self.lines.len() as u32 - 1
                });
                self.models.runs.push(Run { line, first, last });
            }
        }
        let numbers = self.cells.iter().map(|cell| known.get(cell).copied()).collect();
        self.known.insert(key, known);
        numbers
    }

    fn slice(&self, lattice: &Lattice, earned: Ends) -> Slice {
        let last = self.starts.width - 1;
        let side = |axis: usize| {
            let index = |&(line, along): &Cell| {
                if axis == last { along } else { self.lines[line as usize][axis] }
            };
            let widen = |(least, most): (i32, i32), index: i32| (least.min(index), most.max(index));
            let (first, last) = self.cells.iter().map(index).fold((i32::MAX, i32::MIN), widen);
            lattice.extent(axis, first, last)
        };
        let (states, cell_size) = ((0..=last).map(side).collect(), side_of(lattice.level));
        Slice { states, returns: interval(earned), cells: self.cells.len(), cell_size }
    }

    /// upper(cell) = its greatest reward + γ × the greatest upper of its successors.
    fn look_back(&self, stages: &[Stage]) -> Vec<Ends> {
        let discount = self.imager.certifier.evaluator.discount;
        let mut values = vec![[0.0; 2]; self.cells.len()];
        for (from_end, stage) in stages.iter().rev().enumerate() {
            let mut slots = vec![NOTHING; stage.next.slots];
            stage.slots.iter().zip(&values).for_each(|(&slot, &ends)| slots[slot as usize] = ends);
            values = stage.next.gather(&self.models, &stage.models, &slots);
            for (ends, &model) in values.iter_mut().zip(&stage.models) {
                let model = &self.models.models[model as usize];
                if model.outcome.escapes {
                    *ends = [if from_end == 0 { 0.0 } else { f64::INFINITY }; 2];
                }
                *ends = add(model.reward(), discount, *ends);
            }
        }
        values
    }
}
