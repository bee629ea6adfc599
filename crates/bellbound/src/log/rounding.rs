//! How far storing a log may have moved its values, judged from the values themselves.

use std::collections::HashSet;

use control_core::{Interval, Noise, Norm, Slopes};
use rayon::prelude::*;

use super::Log;
use super::episodes::{Role, spread};
use super::rows::Block;
use crate::formula::Input;
use crate::problem::Problem;

/// Values with no more significant digits than this, like 0.25, are taken to be meant exactly.
const EXACT_DIGITS: i32 = 3;
/// But not in a column with more different ones than this, by their digits: those are readings.
const MOST_EXACT_VALUES: [usize; EXACT_DIGITS as usize + 1] = [50, 50, 50, 10];
/// The shortest text that gives a float32 back has at most this many digits.
const FLOAT32_DIGITS: i32 = 9;
/// Values with this many digits are as good as the arithmetic that they go into.
const FULL_DIGITS: i32 = 16;
const SAMPLE: usize = 500;

/// The significant digits of the shortest text that reads as `value`, and its power of ten.
fn digits(value: f64) -> (i32, i32) {
    let text = format!("{:e}", value.abs());
    let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
    (mantissa.replace('.', "").len() as i32, exponent.parse().unwrap_or(0))
}

/// The most that a value of one column is off, in the rows that `matter`.
fn error(block: &Block, column: usize, matters: impl Fn(usize) -> bool) -> f64 {
    let value = |row: usize| Some(block.row(row)[column]).filter(|v| v.is_finite() && matters(row));
    let rows = block.values.len() / block.width();
    let sample: Vec<f64> = spread(rows, SAMPLE).filter_map(value).collect();
    let most_digits = sample.iter().map(|&value| digits(value).0).max().unwrap_or(0);
    let is_float32 = sample.iter().all(|&value| f64::from(value as f32) == value);
    let is_whole = sample.iter().all(|value| value.fract() == 0.0 && value.abs() < 1e7);
    let is_short = most_digits <= EXACT_DIGITS;
    let distinct = || sample.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len();
    if is_whole
        || is_short && distinct() <= MOST_EXACT_VALUES[most_digits as usize]
        || most_digits >= FULL_DIGITS && !is_float32
    {
        return 0.0;
    }
    let largest = (0..rows).filter_map(value).fold(0.0, |largest: f64, v| largest.max(v.abs()));
    let as_float32 = largest * f64::from(f32::EPSILON) / 2.0;
    let as_float16 = largest * half::f16::EPSILON.to_f64() / 2.0;
    // Short readings that are clipped to ±1 have the decimals of the values below it.
    let leading = digits(if is_short { largest.next_down() } else { largest }).1;
    let as_text = 0.5 * 10_f64.powi(leading + 1 - most_digits);
    // A lattice of 64ths fits a float16 without being rounded to it, and leaves its last bit unused.
    let coarsest_step = (2.0 * as_float16).log2().floor().exp2();
    let is_float16 = sample.iter().all(|&value| half::f16::from_f64(value).to_f64() == value)
        && sample.iter().any(|value| value % (2.0 * coarsest_step) != 0.0);
    let was_float32 = sample.iter().all(|&v| (f64::from(v as f32) - v).abs() <= 1.01 * as_text);
    match most_digits {
        _ if is_float16 => as_float16,
        // The shortest text of a float32 is itself up to half a unit from it.
        ..=FLOAT32_DIGITS => as_text + 2.0 * as_float32,
        _ if was_float32 => as_text + as_float32,
        _ => as_text,
    }
}

/// The most that storing has moved each column that was read.
#[derive(Debug, Clone, Default)]
pub struct Rounding {
    states: Vec<f64>,
    actions: Vec<f64>,
    /// The columns that the reward is made from.
    columns: Vec<f64>,
    /// The states and the actions together, in the units of the problem's distances.
    distances: [f64; 2],
}

impl Log {
    /// The most that a state, an action or a reward is off, given the `declared` noise and the
    /// log's rounding. `slopes` are the reward's constants, if it has any.
    pub fn noise(&self, problem: &Problem, declared: Noise, slopes: Option<Slopes>) -> Noise {
        let [state_rounding, action_rounding] = self.rounding.distances;
        let (state, action) = (declared.state + state_rounding, declared.action + action_rounding);
        let inherited = |state: f64, action: f64| {
            slopes.map_or(0.0, |slopes| slopes.state * state + slopes.action * action)
        };
        let reward = match problem.reward().filter(|reward| reward.free.is_empty()) {
            Some(reward) => {
                let uses =
                    |wanted: fn(Input) -> bool| f64::from(reward.program.inputs().any(wanted));
                let state = state * uses(|input| matches!(input, Input::State(_)));
                let action = action * uses(|input| matches!(input, Input::Action(_)));
                declared.reward + inherited(state, action)
            }
            // A logged reward may have been computed from values that were already rounded.
            None => {
                self.logged_reward_error(problem, declared)
                    + inherited(state_rounding, action_rounding)
            }
        };
        Noise { state, action, reward }
    }

    /// The most that a state is off, in the units of the problem's distances.
    pub fn state_noise(&self, declared: Noise) -> f64 {
        declared.state + self.rounding.distances[0]
    }

    /// Terms of a formula may cancel, so its constants say nothing of how its inputs' errors add
    /// up. It is enclosed at each row.
    fn logged_reward_error(&self, problem: &Problem, declared: Noise) -> f64 {
        let (rows, Rounding { states, actions, columns, .. }) = (&self.rows, &self.rounding);
        let of_state = |k: usize| states[k] + declared.state * problem.states[k].scale;
        let of_action = |k: usize| actions[k] + declared.action * problem.actions[k].scale;
        let of_column = |k| rows.state_in(k).map_or(columns[k] + declared.reward, of_state);
        let errors: Vec<f64> = (0..columns.len()).map(of_column).collect();
        let Some(reward) = problem.reward().filter(|reward| !reward.program.is_an_input()) else {
            return errors.into_iter().fold(declared.reward, f64::max);
        };
        let error_at = |row: usize| {
            let input = |input| match input {
                Input::State(k) => (rows.states.row(row)[k], of_state(k)),
                Input::Action(k) => (rows.actions.row(row)[k], of_action(k)),
                Input::Free(free) => {
                    let k = reward.column_of(free);
                    (rows.reward.row(row)[k], errors[k])
                }
            };
            let (mut range, mut value) = ([Interval::ALL], [0.0]);
            let around = |(value, error): (f64, f64)| Interval::new(value - error, value + error);
            reward.program.on_box(|name| around(input(name)), &mut range);
            reward.program.at_point(|name| input(name).0, &mut value);
            (range[0].upper - value[0]).max(value[0] - range[0].lower)
        };
        let mut all = errors.iter().chain(states).chain(actions);
        if declared == Noise::default() && all.all(|&error| error == 0.0) {
            return 0.0;
        }
        let steps = (0..rows.count).into_par_iter().filter(|&row| self.roles[row].is(Role::STEP));
        steps.map(error_at).reduce(|| declared.reward, f64::max)
    }

    pub(super) fn find_rounding(&self, problem: &Problem) -> Rounding {
        let rows = &self.rows;
        let is_step = |row: usize| self.roles[row].is(Role::STEP);
        let goes_on = |row: usize| is_step(row) && !self.roles[row].is(Role::TERMINAL);
        let states: Vec<f64> = (0..rows.states.width())
            .map(|axis| match rows.next_states.exists() {
                true => {
                    error(&rows.states, axis, is_step).max(error(&rows.next_states, axis, goes_on))
                }
                false => {
                    error(&rows.states, axis, |row| is_step(row) || row > 0 && goes_on(row - 1))
                }
            })
            .collect();
        let actions: Vec<f64> = (problem.actions.iter().enumerate())
            .map(
                |(k, action)| {
                    if action.is_finite() { 0.0 } else { error(&rows.actions, k, is_step) }
                },
            )
            .collect();
        let columns: Vec<f64> =
            (0..rows.reward.width()).map(|k| error(&rows.reward, k, is_step)).collect();
        let distances = [
            Norm::Euclidean.length(states.iter().zip(&problem.states).map(|(e, s)| e / s.scale)),
            Norm::Euclidean.length(actions.iter().zip(&problem.actions).map(|(e, a)| e / a.scale)),
        ];
        Rounding { states, actions, columns, distances }
    }
}
