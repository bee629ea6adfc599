//! How far storing a log may have moved its values, judged from the values themselves.

use control_core::{Interval, Noise, Norm};

use super::Log;
use super::episodes::{Role, spread};
use super::rows::Block;
use crate::formula::Input;
use crate::problem::Problem;

/// Values with no more significant digits than this, like 0.25, are taken to be meant exactly.
const EXACT_DIGITS: i32 = 3;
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
    if most_digits <= EXACT_DIGITS || is_whole || most_digits >= FULL_DIGITS && !is_float32 {
        return 0.0;
    }
    let largest = (0..rows).filter_map(value).fold(0.0, |largest: f64, v| largest.max(v.abs()));
    let as_float32 = largest * f64::from(f32::EPSILON) / 2.0;
    let as_text = 0.5 * 10_f64.powi(digits(largest).1 + 1 - most_digits);
    match most_digits {
        // The shortest text of a float32 is itself up to half a unit from it.
        ..=FLOAT32_DIGITS => as_text + 2.0 * as_float32,
        _ if is_float32 => as_float32,
        _ => as_text,
    }
}

impl Log {
    /// The most that storing the values as float32, or with few digits, has moved them, in the
    /// units of the problem's distances. A guarantee adds this to the problem's own noise.
    pub fn rounding(&self) -> Noise {
        self.rounding
    }

    pub(super) fn find_rounding(&self, problem: &Problem) -> Noise {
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
        let reward = match problem.reward() {
            // Only the columns' share: that of the states and actions follows from the constants.
            Some(reward)
                if !reward.program.is_an_input() && columns.iter().any(|&error| error > 0.0) =>
            {
                let width = |row: usize| {
                    let mut range = [Interval::ALL];
                    let input = |input| match input {
                        Input::State(k) => Interval::point(rows.states.row(row)[k]),
                        Input::Action(k) => Interval::point(rows.actions.row(row)[k]),
                        Input::Free(free) => {
                            let k = reward.column_of(free);
                            let value = rows.reward.row(row)[k];
                            Interval::new(value - columns[k], value + columns[k])
                        }
                    };
                    reward.program.on_box(input, &mut range);
                    range[0].width()
                };
                (0..rows.count).filter(|&row| is_step(row)).map(width).fold(0.0, f64::max)
            }
            _ => columns.iter().copied().fold(0.0, f64::max),
        };
        Noise {
            state: Norm::Euclidean
                .length(states.iter().zip(&problem.states).map(|(e, s)| e / s.scale)),
            action: Norm::Euclidean
                .length(actions.iter().zip(&problem.actions).map(|(e, a)| e / a.scale)),
            reward,
        }
    }
}
