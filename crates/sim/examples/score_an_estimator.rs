//! Scores a simple estimator of a policy's return against the exact one, as the log grows.
//!
//! Run it with `cargo run --release --example score_an_estimator`.

use sim::ndarray::aview1;
use sim::{DiscreteBenchmark, InvalidArgument, Sampler, SineMap, Transitions};

/// Follows the policy through the log, standing in the nearest transition for each true one.
fn nearest_neighbour(system: &SineMap, log: &Transitions, start: f64, horizon: usize) -> f64 {
    let (mut state, mut total) = (start, 0.0);
    for stage in 0..horizon {
        let action = system.act(stage, &[state]);
        let distances = (&log.states() - &aview1(&[state])).abs() + (&log.actions() - action).abs();
        let rows = distances.iter().enumerate();
        let nearest = rows.min_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(row, _)| row);
        total += log.rewards()[nearest];
        state = log.next_states()[[nearest, 0]];
    }
    total
}

fn main() -> Result<(), InvalidArgument> {
    let system = SineMap::default();
    let facts = system.facts()?;
    let truth = system.true_return(&system.feedback(), &facts.start, facts.horizon)?;
    println!("the true return is {truth:.4}");
    for rows in [100, 10_000, 1_000_000] {
        let log = Sampler::new(0).uniform(&system, rows)?;
        let estimate = nearest_neighbour(&system, &log, facts.start[0], facts.horizon);
        println!("{rows:>7} rows: off by {:.4}", (estimate - truth).abs());
    }
    Ok(())
}
