//! The nodes whose values are given (∂Σ^δ).

use std::ops::Range;

use control_core::{ContinuousSystem, Edge, Exit};
use rayon::prelude::*;

use super::lines::Lines;
use super::mesh::{self, Block};
use crate::{Error, Grid};

/// The frontier's nodes as runs along each line, with their values.
#[derive(Debug, Clone, Default)]
pub struct Frontier {
    /// For each line, where its runs end in `runs`.
    ends: Vec<usize>,
    runs: Vec<Run>,
    values: Vec<f64>,
    /// How many nodes each of the system's exits holds.
    pub nodes_by_exit: Vec<usize>,
}

/// Neighbouring frontier nodes of one line.
#[derive(Debug, Clone)]
pub struct Run {
    pub places: Range<usize>,
    first_value: usize,
}

impl Frontier {
    /// The frontier whose value at each place of each line is `value(line, place)`.
    pub fn from_fn(lines: &Lines, value: impl Fn(usize, usize) -> Option<f64>) -> Self {
        let mut frontier = Self::default();
        for line in 0..lines.count {
            frontier.push_line((0..lines.length).map(|place| value(line, place)));
        }
        frontier
    }

    /// The nodes where one of the system's exits holds.
    pub fn of_system(
        grid: &Grid,
        inner: usize,
        system: &dyn ContinuousSystem,
    ) -> Result<Self, Error> {
        let coordinates = grid.coordinates();
        let blocks = mesh::blocks(&coordinates, inner, &vec![true; grid.dimension()]);
        let parts: Vec<Result<Self, Error>> = blocks
            .par_iter()
            .map_init(Vec::new, |exits, block| {
                exits.resize(block.points(), None);
                system.tabulate_exits(&block.axes, exits);
                Self::of_block(block, exits)
            })
            .collect();
        let mut frontier = Self::default();
        for part in parts {
            frontier.append(part?);
        }
        frontier.check_ends(grid, inner)?;
        Ok(frontier)
    }

    fn of_block(block: &Block<'_>, exits: &[Option<Exit>]) -> Result<Self, Error> {
        let mut frontier = Self::default();
        for (point, exit) in exits.iter().enumerate() {
            let Some(exit) = exit else { continue };
            if !exit.reward.is_finite() {
                return Err(Error::ExitNotFinite { exit: exit.index, state: block.state(point) });
            }
            frontier.count(exit.index, 1);
        }
        if frontier.nodes_by_exit.is_empty() {
            frontier.ends = vec![0; block.lines()];
            return Ok(frontier);
        }
        for line in 0..block.lines() {
            frontier.push_line(block.line(line, exits).map(|exit| exit.map(|exit| exit.reward)));
        }
        Ok(frontier)
    }

    fn count(&mut self, exit: usize, nodes: usize) {
        if self.nodes_by_exit.len() <= exit {
            self.nodes_by_exit.resize(exit + 1, 0);
        }
        self.nodes_by_exit[exit] += nodes;
    }

    fn push_line(&mut self, values: impl Iterator<Item = Option<f64>>) {
        let first_run = self.runs.len();
        for (place, value) in values.enumerate() {
            let Some(value) = value else { continue };
            match self.runs[first_run..].last_mut() {
                Some(run) if run.places.end == place => run.places.end += 1,
                _ => {
                    self.runs.push(Run { places: place..place + 1, first_value: self.values.len() })
                }
            }
            self.values.push(value);
        }
        self.ends.push(self.runs.len());
    }

    fn append(&mut self, other: Self) {
        let (runs, values) = (self.runs.len(), self.values.len());
        self.ends.extend(other.ends.iter().map(|end| end + runs));
        let moved = |run: Run| Run { first_value: run.first_value + values, ..run };
        self.runs.extend(other.runs.into_iter().map(moved));
        self.values.extend(other.values);
        for (exit, nodes) in other.nodes_by_exit.into_iter().enumerate() {
            self.count(exit, nodes);
        }
    }

    /// Leaving the box must never pass for reaching a goal, so each exit end needs an exit.
    fn check_ends(&self, grid: &Grid, inner: usize) -> Result<(), Error> {
        let (length, inner_stride) = (grid.shape()[inner], grid.stride(inner));
        for (axis, &nodes) in grid.shape().iter().enumerate() {
            let stride = grid.stride(axis);
            for (edge, index) in grid.axes()[axis].edges.into_iter().zip([0, nodes - 1]) {
                let face = (0..grid.nodes() / nodes)
                    .take_while(|_| edge == Edge::Exit)
                    .map(|point| (point / stride * nodes + index) * stride + point % stride);
                for node in face {
                    let (line, place) = super::line_and_place(node, inner_stride, length);
                    if self.get(line, place).is_none() {
                        return Err(Error::UncoveredExit { axis, state: grid.state(node) });
                    }
                }
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    #[inline(always)]
    pub fn runs(&self, line: usize) -> &[Run] {
        &self.runs[line.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[line]]
    }

    pub fn values(&self, run: &Run) -> &[f64] {
        &self.values[run.first_value..][..run.places.len()]
    }

    pub fn all_values(&self) -> &[f64] {
        &self.values
    }

    pub fn get(&self, line: usize, place: usize) -> Option<f64> {
        let runs = self.runs(line);
        let run = runs.get(runs.partition_point(|run| run.places.end <= place))?;
        place.checked_sub(run.places.start).map(|offset| self.values(run)[offset])
    }
}
