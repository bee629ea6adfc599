//! Finding the resets that a log does not mark.
//!
//! A linear model predicts each step from its state and action. A reset is a step that the model
//! misses by far more than it misses most steps, and far more than the steps on either side.

use ndarray::{Array1, Array2, s};
use rayon::prelude::*;

use super::episodes::{Role, spread};
use super::rows::Rows;
use crate::output::{counted, number};
use crate::problem::Problem;
use crate::{Error, Result};

/// How many times the usual miss, and the neighbours' misses, a jump exceeds.
const OVER_USUAL: f64 = 8.0;
const OVER_NEIGHBOURS: f64 = 4.0;
/// The share of a state's range that a jump must cover to stop the run, and to count as a reset
/// once the user has said that there are some.
const LARGE: f64 = 0.1;
const SMALL: f64 = 0.01;
/// With more interleaved runs than this, no row foretells the next.
const MOST_TURNS: usize = 16;
const SAMPLE: usize = 4096;
/// With more variables than this, or few steps for each, the model is just a constant.
const MOST_VARIABLES: usize = 48;
const STEPS_PER_VARIABLE: usize = 8;

struct Model<'a> {
    problem: &'a Problem,
    rows: &'a Rows,
    /// A row for each state: the constant, and then the weights of the states and actions.
    weights: Array2<f64>,
    /// A step in the log that inputs are measured from, which keeps the fit well conditioned.
    centre: Vec<f64>,
}

impl Model<'_> {
    fn inputs(&self, row: usize) -> impl Iterator<Item = f64> {
        let values = self.rows.states.row(row).iter().chain(self.rows.actions.row(row));
        std::iter::once(1.0).chain(values.zip(&self.centre).map(|(value, centre)| value - centre))
    }

    fn change(&self, row: usize, axis: usize) -> f64 {
        self.problem.states[axis]
            .change(self.rows.states.row(row)[axis], self.rows.states.row(row + 1)[axis])
    }

    fn miss(&self, row: usize, axis: usize) -> f64 {
        let predicted: f64 = self.inputs(row).zip(self.weights.row(axis)).map(|(x, w)| x * w).sum();
        (self.change(row, axis) - predicted).abs()
    }

    /// Least squares on `sample`, by elimination on the normal equations.
    fn fit(&mut self, sample: &[usize]) {
        let (states, inputs) = self.weights.dim();
        let mut system = Array2::<f64>::zeros((inputs, inputs + states));
        for &row in sample {
            let changes = (0..states).map(|axis| self.change(row, axis));
            let values: Vec<f64> = self.inputs(row).chain(changes).collect();
            for (mut equation, &input) in system.outer_iter_mut().zip(&values) {
                equation.scaled_add(input, &ndarray::aview1(&values));
            }
        }
        let sizes = system.diag().to_owned();
        for k in 0..inputs {
            // An input that follows from the others gets no weight.
            let pivot = system[[k, k]];
            let equation =
                &system.row(k) * if pivot > 1e-10 * sizes[k] { 1.0 / pivot } else { 0.0 };
            for mut other in system.outer_iter_mut() {
                let factor = other[k];
                other.scaled_add(-factor, &equation);
            }
            system.row_mut(k).assign(&equation);
        }
        self.weights.assign(&system.slice(s![.., inputs..]).t());
    }

    /// Whether, on every axis that varies, it does little better than guessing the middle value.
    fn foretells_nothing(&self, sample: &[usize]) -> bool {
        let shares = self.problem.states.iter().enumerate().filter_map(|(axis, state)| {
            let values = || sample.iter().map(|&row| self.rows.states.row(row + 1)[axis]);
            let middle = quantile(values().collect(), 0.5);
            let offsets: Array1<f64> = values().map(|x| state.change(middle, x)).collect();
            let misses: Array1<f64> = sample.iter().map(|&row| self.miss(row, axis)).collect();
            let variance = Some(offsets.var(0.0)).filter(|&variance| variance > 0.0)?;
            Some(misses.pow2().mean()? / variance)
        });
        shares.reduce(f64::min).is_some_and(|unexplained| unexplained > 0.75)
    }

    /// The miss that three in four of `sample` stay within, on each axis.
    fn usual_misses(&self, sample: &[usize]) -> Vec<f64> {
        let misses = |axis| sample.iter().map(|&row| self.miss(row, axis)).collect();
        (0..self.weights.nrows()).map(|axis| quantile(misses(axis), 0.75)).collect()
    }
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    let rank = (share * (values.len() - 1) as f64) as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// Whether the rows seem to come from a few runs in turn: each state is far from that of the
/// following row, and near that of a later one.
fn take_turns(problem: &Problem, rows: &Rows, sample: &[usize]) -> bool {
    let sample = sample.iter().step_by(sample.len().div_ceil(256));
    let distance = |axis: usize, lag: usize| {
        let value = |row: usize| rows.states.row(row % rows.count)[axis];
        let change = |&row| problem.states[axis].change(value(row), value(row + lag)).abs();
        quantile(sample.clone().map(change).collect(), 0.5)
    };
    let moves: Vec<f64> = (0..rows.states.width()).map(|axis| distance(axis, 1)).collect();
    // An orbit comes back too, but on its way it gets much further off than in one step.
    let returns = |runs: usize| {
        moves.iter().enumerate().all(|(axis, &size)| {
            4.0 * distance(axis, runs) <= size && distance(axis, runs / 2) <= 1.5 * size
        })
    };
    moves.iter().any(|&size| size > 0.0) && (2..=MOST_TURNS).any(returns)
}

/// A step that looks like a reset.
#[derive(Debug, Clone, Copy)]
pub struct Jump {
    /// The row that it starts from.
    pub row: usize,
    axis: usize,
}

impl Jump {
    /// This one of `count` jumps, in words.
    pub fn describe(self, rows: &Rows, count: usize) -> String {
        let Self { row, axis } = self;
        let [from, to] = [row, row + 1].map(|row| number(rows.states.row(row)[axis]));
        let (place, name) = (rows.place(row + 1), &rows.states.names[axis]);
        let all = counted(count, "such jump");
        format!(
            "{place}: `{name}` jumps from {from} to {to}, like a reset that nothing marks ({all} in all)"
        )
    }
}

/// The steps that look like resets. Rows that seem to be in no order are an error, unless an
/// episode column vouches for them.
pub fn find(problem: &Problem, rows: &Rows, roles: &[Role]) -> Result<Vec<Jump>> {
    let is_pair =
        |row: usize| roles.get(row).is_some_and(|r| r.is(Role::STEP) && !r.is(Role::TERMINAL));
    let sample: Vec<usize> = spread(rows.count, SAMPLE).filter(|&row| is_pair(row)).collect();
    if sample.len() < STEPS_PER_VARIABLE {
        return Ok(Vec::new());
    }
    let states = rows.states.width();
    let mut centre = [rows.states.row(sample[0]), rows.actions.row(sample[0])].concat();
    if centre.len() > MOST_VARIABLES.min(sample.len() / STEPS_PER_VARIABLE) {
        centre.clear();
    }
    let mut model =
        Model { problem, rows, weights: Array2::zeros((states, centre.len() + 1)), centre };
    model.fit(&sample);
    let can_doubt = sample.len() >= 100 && !rows.numbers_episodes();
    if can_doubt && (model.foretells_nothing(&sample) || take_turns(problem, rows, &sample)) {
        let message = format!("the rows of {} do not seem to follow one another", rows.origin.file);
        return Err(Error::input(message)
            .help("name each state's `next` column, or the `episode` column of interleaved runs")
            .help("if they do follow one another, set `jumps = \"keep\"` under [log]"));
    }

    // Each fit leaves out the steps that the last one missed most, so that resets do not bend it.
    for _ in 0..3 {
        let usual = model.usual_misses(&sample);
        let fits =
            |&row: &usize| (0..states).all(|axis| model.miss(row, axis) <= 3.0 * usual[axis]);
        let kept: Vec<usize> = sample.iter().copied().filter(fits).collect();
        model.fit(if 2 * kept.len() > sample.len() { &kept } else { &sample });
    }
    let usual = model.usual_misses(&sample);
    let values = |axis: usize| sample.iter().map(move |&row| rows.states.row(row)[axis]);
    let stated = problem.log.jumps.is_some();

    let least: Vec<f64> = (0..states)
        .map(|axis| {
            let range =
                quantile(values(axis).collect(), 1.0) - quantile(values(axis).collect(), 0.0);
            // A state that seldom moves is a switch or a coarse sensor, and its usual move no jump.
            let moves = sample.iter().map(|&row| model.change(row, axis).abs());
            let moves: Vec<f64> = moves.filter(|&size| size > 0.0).collect();
            let seldom = (1..sample.len() / 3).contains(&moves.len());
            let usual_move = if seldom { quantile(moves, 0.5) } else { 0.0 };
            (OVER_USUAL * usual[axis])
                .max(OVER_NEIGHBOURS * usual_move)
                .max(range * if stated { SMALL } else { LARGE })
        })
        .collect();
    let jumping_axis = |row: usize| {
        (0..states).find(|&axis| {
            // Most steps are too short to be one, which is quicker to see.
            if !stated && 2.0 * model.change(row, axis).abs() <= least[axis] {
                return false;
            }
            let miss = model.miss(row, axis);
            let is_calm =
                |other: usize| !is_pair(other) || OVER_NEIGHBOURS * model.miss(other, axis) < miss;
            miss > least[axis] && is_calm(row.wrapping_sub(1)) && is_calm(row + 1)
        })
    };
    let candidates = (0..rows.count).into_par_iter().filter(|&row| is_pair(row));
    Ok(candidates.filter_map(|row| Some(Jump { row, axis: jumping_axis(row)? })).collect())
}
