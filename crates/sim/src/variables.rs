//! The states and the action of a test system.

use control_core::{Axis, InvalidArgument, Metric};

/// One state variable.
#[derive(Debug, Clone, PartialEq)]
pub struct State {
    /// Its name.
    pub name: String,
    /// Its range and edges.
    pub axis: Axis,
}

impl State {
    /// A variable called `name` that ranges over `axis`.
    pub fn new(name: impl Into<String>, axis: Axis) -> Self {
        Self { name: name.into(), axis }
    }
}

/// The action, which in every test system is one number.
#[derive(Debug, Clone, PartialEq)]
pub struct Action {
    /// Its name.
    pub name: String,
    /// Its range.
    pub axis: Axis,
    /// How many evenly spaced values make the finite set of actions.
    pub levels: usize,
    /// Whether the system takes those values only, and nothing between them.
    pub finite: bool,
}

impl Action {
    /// Any number on `axis`, with `levels` of them for methods that need a finite set.
    pub fn continuous(name: impl Into<String>, axis: Axis, levels: usize) -> Self {
        Self { name: name.into(), axis, levels, finite: false }
    }

    /// Only the `levels` evenly spaced numbers on `axis`.
    pub fn finite(name: impl Into<String>, axis: Axis, levels: usize) -> Self {
        Self { finite: true, ..Self::continuous(name, axis, levels) }
    }

    /// The finite set of actions.
    pub fn values(&self) -> Vec<f64> {
        self.axis.points(self.levels)
    }

    /// The distance between actions.
    pub fn metric(&self) -> Result<Metric, InvalidArgument> {
        if self.finite { Ok(Metric::finite(1)) } else { metric(&[self.axis]) }
    }
}

pub(crate) fn axes(states: &[State]) -> Vec<Axis> {
    states.iter().map(|state| state.axis).collect()
}

/// The Euclidean distance, wrapped round the periodic `axes`.
pub(crate) fn metric(axes: &[Axis]) -> Result<Metric, InvalidArgument> {
    let mut periods = axes.iter().enumerate().filter_map(|(i, axis)| Some((i, axis.period()?)));
    periods.try_fold(Metric::euclidean(axes.len()), |metric, (i, p)| metric.with_period(i, p))
}

/// Refuses what a sampler could not draw from, since users may describe systems of their own.
pub(crate) fn check(states: &[State], action: &Action) -> Result<(), InvalidArgument> {
    const MAX_LEVELS: usize = u16::MAX as usize;
    InvalidArgument::check(!states.is_empty(), "states", || "there are none".into())?;
    InvalidArgument::check((1..=MAX_LEVELS).contains(&action.levels), "levels", || {
        format!("there must be from 1 to {MAX_LEVELS}, not {}", action.levels)
    })?;
    for axis in states.iter().map(|state| state.axis).chain([action.axis]) {
        InvalidArgument::non_negative("width of a range", axis.high - axis.low)?;
    }
    Ok(())
}

/// The range from −`limit` to `limit`, with walls.
pub(crate) fn within(name: &'static str, limit: f64) -> Result<Axis, InvalidArgument> {
    InvalidArgument::positive(name, limit).map(|limit| Axis::walls(-limit, limit))
}

/// The numbers in `slice`. A slice of another length gives NaN, which every consumer refuses.
#[inline]
pub(crate) fn read<const N: usize>(slice: &[f64]) -> [f64; N] {
    slice.try_into().unwrap_or([f64::NAN; N])
}

/// Writes `values` to `out`, or NaN if `out` has another length.
#[inline]
pub(crate) fn write<const N: usize>(out: &mut [f64], values: [f64; N]) {
    if out.len() == N { out.copy_from_slice(&values) } else { out.fill(f64::NAN) }
}

/// `value` held from −`limit` to `limit`. Unlike `clamp`, it cannot panic on a bad limit.
#[inline]
pub(crate) fn saturate(value: f64, limit: f64) -> f64 {
    if value.abs() > limit { limit.copysign(value) } else { value }
}
