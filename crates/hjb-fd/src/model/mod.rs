//! The Markov decision process that a scheme makes of a system.

pub(crate) mod frontier;
pub(crate) mod lines;
mod mesh;
mod pairs;
pub(crate) mod table;
mod tabulate;

use control_core::{Interval, Quantity};

use self::frontier::Frontier;
use self::lines::{LANES, Lines};
pub(crate) use self::pairs::{Pair, from_pairs};
use self::table::Table;
pub(crate) use self::tabulate::tabulate;
use crate::{Actions, Grid, Scheme};

/// The reward of an action that may not be chosen.
pub(crate) const FORBIDDEN: f64 = -1e300;

/// The finite decision process of Munos's equation (3), made by [`Scheme::discretise`].
///
/// Away from the frontier, its solution V^δ satisfies
///
/// ```text
/// V(x) = max over u of [r(x, u) + Σ q(x, u, y) V(y)] / [λ + Σ q(x, u, y)]
/// ```
///
/// where the rate q is |fᵢ|/δᵢ toward the neighbour y that fᵢ points at, plus σᵢ²/(2δᵢ²) toward
/// both neighbours along axis i.
#[derive(Debug, Clone)]
pub struct Model {
    pub(crate) scheme: Scheme,
    /// Whether the actions are the scheme's, and not those of a given policy.
    pub(crate) chooses: bool,
    /// The axis that the lines run along.
    pub(crate) inner: usize,
    pub(crate) lines: Lines,
    pub(crate) frontier: Frontier,
    // The tables are divided by λ, which leaves V(x) = max [r + Σ q (V(y) − V(x))].
    pub(crate) reward: Table,
    /// For each axis, the rate toward the neighbour above if positive, or below if negative.
    pub(crate) drift: Vec<Table>,
    /// For each noisy axis, the rate toward both neighbours.
    pub(crate) spread: Vec<Option<Table>>,
}

impl Model {
    fn empty(scheme: &Scheme, inner: usize, frontier: Frontier) -> Self {
        let dimension = scheme.grid.dimension();
        Self {
            scheme: scheme.clone(),
            chooses: true,
            inner,
            lines: Lines::along(&scheme.grid, inner),
            frontier,
            reward: Table::default(),
            drift: vec![Table::default(); dimension],
            spread: vec![None; dimension],
        }
    }

    fn set_table(&mut self, quantity: Quantity, table: Table) {
        match quantity {
            Quantity::Reward => self.reward = table,
            Quantity::Rate(axis) => self.drift[axis] = table,
            Quantity::Diffusion(axis) => self.spread[axis] = (table.peak > 0.0).then_some(table),
        }
    }

    /// The grid.
    pub fn grid(&self) -> &Grid {
        &self.scheme.grid
    }

    /// The actions.
    pub fn actions(&self) -> &Actions {
        &self.scheme.actions
    }

    /// How many nodes each exit holds, by its index. Later exits that hold none are left out.
    pub fn nodes_by_exit(&self) -> &[usize] {
        &self.frontier.nodes_by_exit
    }

    /// The distance between the nodes of a line, in the grid's numbering.
    pub(crate) fn stride(&self) -> usize {
        self.grid().stride(self.inner)
    }

    /// The grid's axes other than the one that the lines run along.
    pub(crate) fn outer_axes(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.grid().dimension()).filter(|&axis| axis != self.inner)
    }

    /// A bound on the total rate out of any node along `axis`.
    pub(crate) fn peak_rate(&self, axis: usize) -> f64 {
        self.drift[axis].peak + 2.0 * self.spread[axis].as_ref().map_or(0.0, |table| table.peak)
    }

    /// Holds every value of the solution, since each is a weighted mean of rewards.
    pub(crate) fn possible_values(&self) -> Interval {
        let given = self.frontier.all_values().iter().copied().map(Interval::point);
        given.fold(self.reward.hull(), Interval::hull)
    }

    /// The value that is given at a node of the frontier.
    pub(crate) fn given(&self, node: usize) -> Option<f64> {
        let (line, place) = line_and_place(node, self.stride(), self.lines.length);
        self.frontier.get(line, place)
    }

    /// Each node of the frontier, with its value.
    pub(crate) fn frontier_nodes(&self) -> impl Iterator<Item = (usize, f64)> {
        let stride = self.stride();
        (0..self.lines.count).flat_map(move |line| {
            self.frontier.runs(line).iter().flat_map(move |run| {
                let first = self.lines.first_node(line, stride);
                let nodes = run.places.clone().map(move |place| first + place * stride);
                nodes.zip(self.frontier.values(run).iter().copied())
            })
        })
    }

    /// Writes one node and action's numbers, in the units of [`Pair::discretise`].
    pub(crate) fn read_pair(&self, node: usize, action: usize, pair: &mut Pair) {
        let (line, place) = line_and_place(node, self.stride(), self.lines.length);
        let get = |table: &Table| table.get(line, place, action);
        pair.reward = get(&self.reward);
        for (axis, (drift, spread)) in self.drift.iter().zip(&self.spread).enumerate() {
            (pair.rate[axis], pair.diffusion[axis]) =
                (get(drift), spread.as_ref().map_or(0.0, get));
        }
    }

    /// Gives the frontier the values `given(node)`, and returns the one that it had.
    pub(crate) fn replace_frontier(&mut self, given: impl Fn(usize) -> Option<f64>) -> Frontier {
        let (lines, stride) = (&self.lines, self.stride());
        let at = |line, place| given(lines.first_node(line, stride) + place * stride);
        std::mem::replace(&mut self.frontier, Frontier::from_fn(lines, at))
    }

    /// The model on `grid`, with each node's coefficients taken from the nearest node here.
    pub(crate) fn sampled(&self, grid: Grid) -> Self {
        let fine = self.grid();
        let nearest = |axis| fine.locate_nodes(&grid, axis).into_iter().map(|at| at.nearest());
        let lines = Lines::sum_offsets(self.outer_axes().map(|axis| {
            let later = self.outer_axes().filter(|&other| other > axis);
            let stride: usize = later.map(|other| fine.shape()[other]).product();
            nearest(axis).map(|index| index * stride).collect()
        }));
        let places: Vec<usize> = nearest(self.inner).collect();
        let ratio = |axis| fine.step(axis) / grid.step(axis);
        let sample = |table: &Table, factor| table.sampled(&lines, &places, factor);
        let mut model = Self::empty(
            &self.scheme.clone().with_grid(grid.clone()),
            self.inner,
            Frontier::default(),
        );
        model.frontier = Frontier::from_fn(&model.lines, |line, place| {
            self.frontier.get(lines[line] as usize, places[place])
        });
        model.reward = sample(&self.reward, 1.0);
        for axis in 0..grid.dimension() {
            model.drift[axis] = sample(&self.drift[axis], ratio(axis));
            let spread = self.spread[axis].as_ref();
            model.spread[axis] = spread.map(|table| sample(table, ratio(axis).powi(2)));
        }
        model
    }
}

/// Where a node lies among lines of `length` nodes that are `stride` apart.
fn line_and_place(node: usize, stride: usize, length: usize) -> (usize, usize) {
    (node / (stride * length) * stride + node % stride, node / stride % length)
}

/// The axis with the best score, allowing for the cost of short lines. Ties go to the last.
fn best_inner(grid: &Grid, scores: &[f64]) -> usize {
    let worth = |axis: usize| {
        let nodes = grid.shape()[axis];
        let filled = nodes as f64 / (nodes.next_multiple_of(LANES) + LANES) as f64;
        (nodes >= LANES, (scores[axis] + f64::MIN_POSITIVE) * filled)
    };
    let better = |&a: &usize, &b: &usize| {
        let (a, b) = (worth(a), worth(b));
        a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
    };
    (0..grid.dimension()).max_by(better).unwrap_or(0)
}
