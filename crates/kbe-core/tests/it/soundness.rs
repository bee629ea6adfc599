//! No bound may ever exclude what the system really does.

use kbe_core::ndarray::Array2;
use kbe_core::*;
use rand::RngExt;
use rayon::prelude::*;

use crate::random_system::RandomSystem;

/// The true run is itself computed in floating point.
const ROUNDING: f64 = 1e-11;

fn holds(interval: Interval, truth: f64) -> bool {
    let slack = ROUNDING * (1.0 + truth.abs());
    interval.lower - slack <= truth && truth <= interval.upper + slack
}

/// Checks one system. Returns how near the truth comes to an end of the cells' interval, as a
/// share of its width.
fn check(seed: u64) -> Option<f64> {
    let (system, mut generator) = RandomSystem::new(seed);
    let rng = &mut generator;
    let starts: Vec<Vec<f64>> =
        (0..[1, 1, 3][seed as usize % 3]).map(|_| system.start(rng)).collect();
    let mut size = || [0.0, 0.0, 0.002, 0.05][rng.random_range(0..4)];
    let noise = Noise { state: size(), action: size(), reward: size() };
    let store: fn(f64) -> f64 =
        if seed.is_multiple_of(5) { |value| f64::from(value as f32) } else { |value| value };
    let log = system.log(rng, &starts[0], noise, store);
    let [states, actions] = system.metrics();
    let work = [0.0, 1e-5, 1e-4, 1e-4, 4e-4][rng.random_range(0..5)];
    let evaluator = (|| {
        Evaluator::new(&log, system.horizon)?
            .with_discount(system.discount)?
            .with_state_metric(states.clone())?
            .with_action_metric(actions)?
            .with_bandwidth([0.01, 0.2, 3.0][rng.random_range(0..3)])?
            .with_assumptions(system.assumptions().with_noise(noise).with_work(work))
    })();
    let table = Array2::from_shape_fn((starts.len(), starts[0].len()), |(i, j)| starts[i][j]);
    let evaluation = (evaluator.unwrap().accepting_gaps().evaluate(&system, table.view()))
        .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let certificate = match evaluation.certificate {
        Err(NoGuarantee::Unbounded(_)) => return None,
        other => other.unwrap_or_else(|reason| panic!("seed {seed}: {reason}")),
    };
    for ((start, guarantee), estimate) in
        starts.iter().zip(&certificate.guarantees).zip(&evaluation.estimates)
    {
        let path = system.run(start);
        let truth = path[system.horizon].1;
        let around = |bound: f64| Interval::new(estimate.value - bound, estimate.value + bound);
        let bounds = [guarantee.bandwidth_bound.map(around), guarantee.distance_bound.map(around)];
        for bound in [Some(guarantee.interval), guarantee.envelope, guarantee.cells]
            .into_iter()
            .chain(bounds)
            .flatten()
        {
            assert!(
                holds(bound, truth),
                "seed {seed}: {truth} is outside {bound:?} of {guarantee:?}"
            );
        }
        for (stage, (slice, (state, earned))) in certificate.tube.iter().zip(&path).enumerate() {
            let within = slice.states.iter().zip(state).all(|(&side, &x)| holds(side, x));
            assert!(
                within && holds(slice.returns, *earned),
                "seed {seed}, stage {stage}: {state:?}, {earned} is outside {slice:?}"
            );
        }
    }
    let (cells, truth) =
        (certificate.guarantees[0].cells?, system.run(&starts[0])[system.horizon].1);
    Some((truth - cells.lower).min(cells.upper - truth) / cells.width())
}

#[test]
fn the_true_run_never_leaves_a_bound() {
    let systems = std::env::var("BELLBOUND_SYSTEMS").map_or(6000, |count| count.parse().unwrap());
    let margins: Vec<f64> = (0..systems).into_par_iter().filter_map(check).collect();
    // The test is worth something only if the bounds are there, and are often all but attained.
    assert!(margins.len() as u64 > systems * 9 / 10, "{} are finite", margins.len());
    let tight = margins.iter().filter(|&&margin| margin < 0.01).count();
    assert!(tight > margins.len() / 20, "{tight} are tight");
}
