//! The command line of a sweep.

use std::fmt;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};

/// The most seeds in one range.
const MAX_SEEDS: u64 = 10_000;

/// What to study, and where to put it. Lists have commas between their items.
#[derive(Debug, Parser)]
pub struct Options {
    /// The studies to run [default: all that apply]
    #[arg(long, value_delimiter = ',')]
    pub study: Vec<Study>,
    /// Test systems, as `bellbound sample --list` names them [default: a standard set]
    #[arg(long, alias = "system", value_delimiter = ',', value_name = "NAME")]
    pub systems: Vec<String>,
    /// A problem file of your own, in place of test systems
    #[arg(conflicts_with = "systems")]
    pub problem: Option<PathBuf>,
    /// The log of that problem, in place of the one that it names
    #[arg(long, requires = "problem", value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// Give a parameter or a constant another value (may be repeated)
    #[arg(long, value_name = "NAME=VALUE", value_parser = bellbound::cli::assignment)]
    pub set: Vec<(String, String)>,
    /// Steps of the grid along its first axis (δ), such as 1/8,1/16,0.01
    #[arg(long, alias = "delta", value_delimiter = ',', value_name = "STEP", value_parser = positive)]
    pub steps: Vec<f64>,
    /// Bandwidths (b)
    #[arg(long, alias = "bandwidth", value_delimiter = ',', value_name = "B", value_parser = positive)]
    pub bandwidths: Vec<f64>,
    /// Sample sizes, for the studies of the kernel estimator
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rows: Vec<u32>,
    /// The learners to study [default: all]
    #[arg(long, value_delimiter = ',')]
    pub learners: Vec<Learner>,
    /// Sizes of the sensor noise that learners meet, as the deviation of a measured rate
    #[arg(long, value_delimiter = ',', value_name = "SIGMA", conflicts_with = "problem", value_parser = non_negative)]
    pub noise: Vec<f64>,
    /// Seeds, or ranges of them such as 0-9
    #[arg(long, value_delimiter = ',', default_value = "0-2", value_parser = seeds)]
    seeds: Vec<[u64; 2]>,
    /// The folder for the results
    #[arg(long, value_name = "DIR", default_value = "target/sweep")]
    pub out: PathBuf,
    /// Measure only part K of N, counted from 1
    #[arg(long, value_name = "K/N", value_parser = shard)]
    pub shard: Option<Shard>,
    /// Measure again what an earlier run has left in the folder
    #[arg(long, conflicts_with = "shard")]
    pub fresh: bool,
    /// Use this many threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

impl Options {
    /// Each seed once, in rising order.
    pub fn seeds(&self) -> Vec<u64> {
        let all = self.seeds.iter().flat_map(|&[first, last]| first..=last);
        all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

/// What varies, and for which engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Study {
    /// The kernel estimator and its bounds, as the bandwidth falls
    Bandwidth,
    /// The same at one bandwidth, as the sample grows
    SampleSize,
    /// The scheme of a known model, as the grid's step falls
    Grid,
    /// The learners, as the step, the actions and the log refine together
    Learning,
}

/// A way to learn from trajectories.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Learner {
    /// The paper's: one segment for each node and action, off-line, in every order of updates
    SingleSegment,
    /// The default of `bellbound learn`: a local fit to all the segments
    Pooled,
    /// The paper's, updated on-line while it explores
    Online,
    /// Q-learning, on-line
    ModelFree,
}

fn write_name(value: impl ValueEnum, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    value.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
}

impl fmt::Display for Study {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(*self, f)
    }
}

impl fmt::Display for Learner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(*self, f)
    }
}

/// One of several parts of a sweep. The default is the whole.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shard {
    before: usize,
    others: usize,
}

impl Shard {
    /// This part of `cases`. Dealing them out in turn shares the costly ones.
    pub fn of<T: Copy>(self, cases: &[T]) -> impl Iterator<Item = T> {
        cases.iter().copied().skip(self.before).step_by(self.others + 1)
    }
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let parts = text.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse::<usize>().ok()));
    match parts {
        Some((k, n)) if (1..=n).contains(&k) => Ok(Shard { before: k - 1, others: n - 1 }),
        _ => Err("write it as K/N, with K from 1 to N"),
    }
}

fn seeds(text: &str) -> Result<[u64; 2], String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse::<u64>(), last.trim().parse::<u64>()) {
        (Ok(first), Ok(last)) if first <= last && last - first < MAX_SEEDS => Ok([first, last]),
        _ => Err(format!("write a whole number, or a range such as 0-9 of at most {MAX_SEEDS}")),
    }
}

fn non_negative(text: &str) -> Result<f64, &'static str> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let parts = above.trim().parse::<f64>().ok().zip(below.trim().parse::<f64>().ok());
    (parts.map(|(above, below)| above / below))
        .filter(|value| value.is_finite() && *value >= 0.0)
        .ok_or("write a number that is not negative, such as 0.25 or 1/4")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let value = non_negative(text).ok().filter(|&value| value > 0.0);
    value.ok_or("write a number above 0, such as 0.25 or 1/4")
}
