//! The kernel estimator, the choice of its bandwidth, and its intervals.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use kbe_core::ndarray::{Array2, array};
use kbe_core::{Evaluator, Feedback, Metric};
use sim::{DampedPendulum, DiscreteBenchmark, Sampler};

const HORIZON: usize = 50;

fn feedback(system: &DampedPendulum) -> Feedback<'_> {
    Feedback::new(|x, u| u[0] = system.act(0, x))
}

/// Each bandwidth gives a query about thirty neighbours.
fn estimates(criterion: &mut Criterion) {
    let system = DampedPendulum::default();
    let starts = Array2::from_shape_fn((10_000, 2), |(row, axis)| {
        1.2 * (row as f64 * [0.754_877_7, 0.569_840_3][axis]).fract() - 0.6
    });
    let mut group = criterion.benchmark_group("kernel estimate");
    group.sample_size(10);
    for rows in [10_000, 1_000_000] {
        let finite = Sampler::new(0).with_finite_actions().uniform(&system, rows).unwrap();
        let continuous = Sampler::new(0).uniform(&system, rows).unwrap();
        let evaluator = |log, bandwidth| {
            Evaluator::new(log, HORIZON)
                .unwrap()
                .with_bandwidth(bandwidth)
                .unwrap()
                .accepting_gaps()
        };
        let open = evaluator(&finite, 10.7 / (rows as f64).sqrt());
        let open = open.with_action_metric(Metric::finite(1)).unwrap();
        let closed = evaluator(&continuous, 4.86 / (rows as f64).cbrt());
        let (sequence, feedback) = (system.sequence(HORIZON).unwrap(), feedback(&system));
        for count in [1, starts.nrows()] {
            let starts = starts.slice(kbe_core::ndarray::s![..count, ..]);
            group.bench_function(format!("open loop, {rows} rows, {count} starts"), |bencher| {
                bencher.iter(|| open.evaluate(&sequence, black_box(starts)).unwrap())
            });
            group.bench_function(format!("closed loop, {rows} rows, {count} starts"), |bencher| {
                bencher.iter(|| closed.evaluate(&feedback, black_box(starts)).unwrap())
            });
        }
    }
}

fn defaults(criterion: &mut Criterion) {
    let system = DampedPendulum::unclipped();
    let (log, start) = (Sampler::new(0).uniform(&system, 100_000).unwrap(), array![[0.6, 0.2]]);
    let (evaluator, policy) = (Evaluator::new(&log, HORIZON).unwrap(), feedback(&system));
    let mut group = criterion.benchmark_group("kernel, 100000 rows");
    group.sample_size(10);
    group.bench_function("chosen bandwidth", |bencher| {
        bencher.iter(|| evaluator.evaluate(&policy, black_box(start.view())).unwrap())
    });
    let evaluator = evaluator.with_assumptions(system.facts().unwrap().lipschitz.unwrap()).unwrap();
    group.bench_function("interval", |bencher| {
        bencher.iter(|| evaluator.certify(&policy, black_box(start.view())).unwrap().unwrap())
    });
}

criterion_group!(benches, estimates, defaults);
criterion_main!(benches);
