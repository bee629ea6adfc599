//! Schemes and errors for the test systems.

use hjb_fd::ndarray::ArrayViewD;
use hjb_fd::{Actions, Grid, Scheme};
use sim::ContinuousBenchmark;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The system's usual scheme, with `nodes` along every axis.
pub fn scheme(system: &dyn ContinuousBenchmark, nodes: usize) -> Outcome<Scheme> {
    let facts = system.facts()?;
    let grid = Grid::new(facts.axes().into_iter().map(|axis| (axis, nodes)))?;
    Ok(Scheme::new(grid, Actions::of(&facts.action.values())?, facts.discount_rate)?)
}

/// The greatest distance of `values` from `truth(node, state)`, where that has an answer.
pub fn distance(
    grid: &Grid,
    values: ArrayViewD<'_, f64>,
    truth: impl Fn(usize, &[f64]) -> Option<f64>,
) -> f64 {
    let gap = |(node, value): (usize, &f64)| Some((truth(node, &grid.state(node))? - value).abs());
    // A missing value counts as the greatest error.
    values.iter().enumerate().filter_map(gap).map(|gap| gap.min(f64::MAX)).fold(0.0, f64::max)
}

/// The greatest distance from the closed form, outside the exits.
pub fn true_error(
    system: &dyn ContinuousBenchmark,
    grid: &Grid,
    values: ArrayViewD<'_, f64>,
) -> f64 {
    distance(grid, values, |_, x| system.value(x).filter(|_| system.exit(x).is_none()))
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
