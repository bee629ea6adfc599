//! The log as the engines see it: indexed, and with repeated or crowded rows merged.

use std::collections::HashMap;

use control_core::{InvalidArgument, Transitions};
use ndarray::{Array1, Array2};
use rayon::prelude::*;

use crate::index::{Index, Table};
use crate::memory::{Mixer, mix, spread, zeroed};
use crate::space::Space;

/// The arrays of some [`Transitions`].
#[derive(Clone, Copy)]
pub(crate) struct Log<'a> {
    pub(crate) states: Table<'a>,
    pub(crate) actions: Table<'a>,
    pub(crate) rewards: &'a [f64],
    pub(crate) next: Table<'a>,
    pub(crate) terminals: Option<&'a [bool]>,
}

impl<'a> Log<'a> {
    pub(crate) fn new(log: &'a Transitions<'_>) -> Self {
        Self {
            states: Table::new(log.states()),
            actions: Table::new(log.actions()),
            rewards: log.rewards().to_slice().unwrap_or_default(),
            next: Table::new(log.next_states()),
            terminals: log.terminals(),
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rewards.len()
    }

    pub(crate) fn is_terminal(&self, row: usize) -> bool {
        self.terminals.is_some_and(|terminals| terminals[row])
    }

    /// All that makes `row` what it is.
    fn contents(&self, row: usize) -> [&'a [f64]; 4] {
        let next = if self.is_terminal(row) { &[] } else { self.next.row(row) };
        [self.states.row(row), self.actions.row(row), &self.rewards[row..=row], next]
    }

    fn hash(&self, row: usize) -> u64 {
        self.contents(row).into_iter().flatten().fold(0, |hash, value| mix(hash, value.to_bits()))
    }
}

/// Some rows of a log, each standing for those equal or close to it.
struct Merged {
    log: Transitions<'static>,
    originals: Vec<usize>,
    counts: Vec<f64>,
}

/// The sample F of eq. (4). Its arrays go by position, and grow with the index.
pub(crate) struct Sample<'a> {
    source: Log<'a>,
    merged: Option<Merged>,
    pub(crate) index: Index,
    pub(crate) rewards: Vec<f64>,
    /// How many rows of the log each position stands for, if not always one.
    pub(crate) counts: Option<Vec<f64>>,
    /// A bit for each position, set if its row is terminal.
    pub(crate) terminal: Vec<u64>,
}

fn distinct<'a>(source: Log<'a>, merged: &'a Option<Merged>) -> Log<'a> {
    merged.as_ref().map_or(source, |merged| Log::new(&merged.log))
}

impl<'a> Sample<'a> {
    pub(crate) fn new(source: Log<'a>, space: Space) -> Result<Self, InvalidArgument> {
        let merged = if repeats_often(source) { Some(merge(source)?) } else { None };
        Self::of(source, merged, space)
    }

    /// A sample with one row for each cell of this `side`, which counts for all the rows there.
    pub(crate) fn thinned(
        source: Log<'a>,
        space: Space,
        side: f64,
    ) -> Result<Self, InvalidArgument> {
        Self::of(source, Some(thin(source, &space, side)?), space)
    }

    fn of(source: Log<'a>, merged: Option<Merged>, space: Space) -> Result<Self, InvalidArgument> {
        let log = distinct(source, &merged);
        let index = Index::new(space, [log.states, log.actions])?;
        Ok(Self {
            rewards: zeroed(0.0, index.capacity()),
            counts: merged.as_ref().map(|_| zeroed(0.0, index.capacity())),
            terminal: vec![0; index.capacity().div_ceil(64)],
            source,
            merged,
            index,
        })
    }

    /// Builds the given buckets of the index, or else all of them.
    pub(crate) fn build(&mut self, buckets: Option<Vec<u32>>) {
        let Log { states, actions, rewards, terminals, .. } = distinct(self.source, &self.merged);
        let (tables, from) = ([states, actions], self.index.positions());
        match buckets {
            Some(buckets) => self.index.build(buckets, tables),
            None => self.index.complete(tables),
        }
        let (index, added) = (&self.index, from..self.index.positions());

        self.rewards[added.clone()].par_chunks_mut(2048).enumerate().for_each(|(chunk, out)| {
            let positions = (from + chunk * 2048) as u32..;
            out.iter_mut().zip(positions).for_each(|(out, at)| *out = rewards[index.row(at)]);
        });
        if let (Some(counts), Some(merged)) = (&mut self.counts, &self.merged) {
            added.clone().for_each(|at| counts[at] = merged.counts[index.row(at as u32)]);
        }
        if let Some(terminals) = terminals {
            for at in added {
                self.terminal[at / 64] |= u64::from(terminals[index.row(at as u32)]) << (at % 64);
            }
        }
    }

    pub(crate) fn space(&self) -> &Space {
        &self.index.space
    }

    /// The states, actions and next states, by the index's row numbers.
    pub(crate) fn tables(&self) -> [Table<'_>; 3] {
        let log = distinct(self.source, &self.merged);
        [log.states, log.actions, log.next]
    }

    /// The number of distinct rows.
    pub(crate) fn rows(&self) -> usize {
        self.merged.as_ref().map_or(self.source.rows(), |merged| merged.originals.len())
    }

    /// The row of the user's log at `position`.
    pub(crate) fn original_row(&self, position: u32) -> usize {
        let row = self.index.row(position);
        self.merged.as_ref().map_or(row, |merged| merged.originals[row])
    }

    pub(crate) fn class(&self, position: u32) -> u32 {
        self.index.classes.of_action(self.tables()[1].row(self.index.row(position)))
    }

    #[inline]
    pub(crate) fn count(&self, position: u32) -> f64 {
        self.counts.as_ref().map_or(1.0, |counts| counts[position as usize])
    }

    #[inline]
    pub(crate) fn is_terminal(&self, position: u32) -> bool {
        self.terminal[position as usize / 64] >> (position % 64) & 1 == 1
    }

    /// The scaled next state at each position, with zeros for terminal rows.
    pub(crate) fn next_points(&self) -> Vec<f64> {
        let (space, next) = (self.space(), self.tables()[2]);
        let mut points = zeroed(0.0, self.index.positions() * space.states);
        points.par_chunks_mut(space.states).enumerate().with_min_len(1024).for_each(
            |(at, point)| {
                if !self.is_terminal(at as u32) {
                    space.embed(next.row(self.index.row(at as u32)), &[], point);
                }
            },
        );
        points
    }
}

/// Whether merging would pay. If a row has c copies on average, s of n rows hold about
/// (c − 1) s² / 2n equal pairs.
fn repeats_often(log: Log<'_>) -> bool {
    let rows = log.rows();
    let picks = (2 * rows.isqrt()).max(64);
    // Independent picks, since copies may well lie side by side.
    let mut picked: Vec<usize> = match rows {
        0..=256 => spread(rows, rows).collect(),
        _ => (0..picks).map(|pick| (mix(mix(1, pick as u64), 2) % rows as u64) as usize).collect(),
    };
    picked.sort_unstable();
    picked.dedup();
    let mut hashes: Vec<u64> = picked.into_iter().map(|row| log.hash(row)).collect();
    hashes.sort_unstable();
    hashes.windows(2).filter(|pair| pair[0] == pair[1]).count() >= 2
}

fn merge(log: Log<'_>) -> Result<Merged, InvalidArgument> {
    let hashes: Vec<u64> = (0..log.rows()).into_par_iter().map(|row| log.hash(row)).collect();
    let (mut originals, mut counts) = (Vec::new(), Vec::new());
    let mut seen = HashMap::with_hasher(Mixer::default());
    for (row, hash) in hashes.into_iter().enumerate() {
        let known = *seen.entry(hash).or_insert(originals.len());
        if known < originals.len() && log.contents(originals[known]) == log.contents(row) {
            counts[known] += 1.0;
        } else {
            originals.push(row);
            counts.push(1.0);
        }
    }
    subset(log, originals, counts)
}

/// Keeps, of the rows in each cell, the one nearest to their mean.
fn thin(log: Log<'_>, space: &Space, side: f64) -> Result<Merged, InvalidArgument> {
    let dims = space.dims();
    let mut points = vec![0.0; log.rows() * dims];
    let cell_of = |(row, point): (usize, &mut [f64])| {
        let action = log.actions.row(row);
        space.embed(log.states.row(row), action, point);
        let finite = space.finite_columns.iter().map(|&column| action[column]);
        let cell = point.iter().map(|coordinate| (coordinate / side).floor()).chain(finite);
        cell.fold(log.is_terminal(row).into(), |hash, number| mix(mix(hash, number.to_bits()), 1))
    };
    let hashes: Vec<u64> = points.par_chunks_mut(dims).enumerate().map(cell_of).collect();
    let mut numbers = HashMap::with_hasher(Mixer::default());
    let number = |hash| {
        let next = numbers.len();
        *numbers.entry(hash).or_insert(next)
    };
    let cells: Vec<usize> = hashes.into_iter().map(number).collect();
    let (mut counts, mut means) = (vec![0.0; numbers.len()], vec![0.0; numbers.len() * dims]);
    for (&cell, point) in cells.iter().zip(points.chunks(dims)) {
        counts[cell] += 1.0;
        let mean = means[cell * dims..].iter_mut().zip(point);
        mean.for_each(|(mean, coordinate)| *mean += (coordinate - *mean) / counts[cell]);
    }
    let mut nearest = vec![(f64::INFINITY, 0); counts.len()];
    for (row, (&cell, point)) in cells.iter().zip(points.chunks(dims)).enumerate() {
        let distance: f64 = space.distances(point, &means[cell * dims..][..dims]).iter().sum();
        if distance < nearest[cell].0 {
            nearest[cell] = (distance, row);
        }
    }
    subset(log, nearest.into_iter().map(|(_, row)| row).collect(), counts)
}

fn subset(
    log: Log<'_>,
    originals: Vec<usize>,
    counts: Vec<f64>,
) -> Result<Merged, InvalidArgument> {
    let select = |table: Table<'_>| {
        Array2::from_shape_fn((originals.len(), table.width), |(at, c)| table.row(originals[at])[c])
    };
    let log = Transitions::with_terminals(
        select(log.states),
        select(log.actions),
        Array1::from_iter(originals.iter().map(|&row| log.rewards[row])),
        select(log.next),
        originals.iter().map(|&row| log.is_terminal(row)).collect(),
    )?;
    Ok(Merged { log, originals, counts })
}
