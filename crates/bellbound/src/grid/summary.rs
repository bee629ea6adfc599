//! A solution in a few numbers.

use std::fmt;

use hjb_fd::{Grid, Solution};
use serde::Serialize;

use crate::output::{count, number};

/// The values at the nodes that have one. Each figure is NaN if none does.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct ValueSummary {
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// The mean.
    pub mean: f64,
}

impl ValueSummary {
    /// The summary of `solution`.
    pub fn of(solution: &Solution) -> Self {
        let (mut min, mut max, mut sum, mut nodes) = (f64::INFINITY, f64::NEG_INFINITY, 0.0, 0_u64);
        solution.values().for_each(|&value| {
            if !value.is_nan() {
                min = if value < min { value } else { min };
                max = if value > max { value } else { max };
                (sum, nodes) = (sum + value, nodes + 1);
            }
        });
        let mean = sum / nodes as f64;
        if nodes == 0 { Self { min: mean, max: mean, mean } } else { Self { min, max, mean } }
    }
}

impl fmt::Display for ValueSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} to {}, mean {}", number(self.min), number(self.max), number(self.mean))
    }
}

/// A grid's size, as in `128 × 64 = 8,192 nodes`.
pub fn describe_shape(grid: &Grid) -> String {
    let sizes: Vec<String> = grid.shape().iter().map(usize::to_string).collect();
    let product = if sizes.len() > 1 { sizes.join(" × ") + " = " } else { String::new() };
    format!("{product}{} nodes", count(grid.nodes()))
}
