//! The fast estimator against eq. (13) and (63) as they are written.

use std::collections::HashMap;

use kbe_core::ndarray::{Array1, Array2};
use kbe_core::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;

struct Case {
    log: Transitions<'static>,
    metrics: [Metric; 2],
    kernel: Kernel,
    bandwidth: f64,
    discount: f64,
    horizon: usize,
    policy: Box<dyn Policy>,
    starts: Array2<f64>,
}

fn metric(rng: &mut Pcg64, axes: usize, plain: bool) -> Metric {
    let norm =
        [Norm::Euclidean, Norm::One, Norm::Max][if plain { 0 } else { rng.random_range(0..3) }];
    (0..axes).fold(Metric::new(norm, axes), |metric, axis| {
        let metric = metric.with_scale(axis, rng.random_range(0.7..1.5)).unwrap();
        if !plain && rng.random_bool(0.4) { metric.with_period(axis, 1.3).unwrap() } else { metric }
    })
}

/// A log that may be clustered, repetitive, far from the origin, or have terminal rows.
fn case(seed: u64, rows: usize) -> Case {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let states = [1, 1, 2, 2, 2, 3, 4, 4, 6, 20][rng.random_range(0..10)];
    let (actions, plain) = (rng.random_range(1..=2), rng.random_bool(0.5));
    let finite = rng.random_range(0..=actions);
    let (clustered, offset) = (rng.random_bool(0.4), [0.0, 0.0, 0.0, 1e3][rng.random_range(0..4)]);
    let mut points = |rows| {
        Array2::from_shape_simple_fn((rows, states), || {
            let x: f64 = rng.random_range(-1.0..1.0);
            offset + if clustered { x.powi(7) } else { x }
        })
    };
    let (mut x, noise, starts) = (points(rows), points(rows), points(1 + seed as usize % 40));
    let mut y = 0.8 * &x + 0.2 * noise;
    let mut u = Array2::from_shape_fn((rows, actions), |(row, axis)| match axis < finite {
        true => (row >> axis & 1) as f64,
        false => rng.random_range(-1.0..1.0),
    });
    let mut r = Array1::from_shape_simple_fn(rows, || rng.random_range(-1.0..1.0));
    if rng.random_bool(0.25) {
        for row in rows / 3 + 4..rows {
            let from = rng.random_range(0..rows / 3);
            r[row] = r[from];
            for table in [&mut x, &mut u, &mut y] {
                let copy = table.row(from).to_owned();
                table.row_mut(row).assign(&copy);
            }
        }
    }
    let ending = rng.random_bool(0.3);
    let terminals: Vec<bool> = r.iter().map(|&reward| ending && reward > 0.8).collect();
    (0..rows).filter(|&row| terminals[row]).for_each(|row| y.row_mut(row).fill(f64::NAN));
    let law = move |stage: usize, x: &[f64], u: &mut [f64]| {
        for (axis, u) in u.iter_mut().enumerate() {
            let wave = (3.0 * x[axis % x.len()] + stage as f64).sin();
            *u = if axis < finite { f64::from(wave > 0.0) } else { 0.8 * wave };
        }
    };
    let horizon = rng.random_range(1..=7);
    let policy: Box<dyn Policy> = match rng.random_range(0..3) {
        0 => Box::new(Feedback::time_varying(law)),
        1 => Box::new(Feedback::new(move |x, u| law(0, x, u))),
        _ => {
            let choose = || f64::from(rng.random_bool(0.5));
            Box::new(Sequence::new(Array2::from_shape_simple_fn((horizon, actions), choose).view()))
        }
    };
    let action_metric =
        (0..finite).fold(metric(rng, actions, plain), |m, axis| m.with_finite(axis).unwrap());
    let metrics = [metric(rng, states, plain), action_metric];
    let kernel = match rng.random_range(0..10) {
        0 => Kernel::custom(|z| 1.1 + (9.0 * z).cos()).unwrap(),
        shape @ 1..6 => ["triangular", "biweight", "triweight", "tricube", "uniform"][shape - 1]
            .parse()
            .unwrap(),
        _ => Kernel::Epanechnikov,
    };
    let distance = |l: usize| {
        let between = |metric: &Metric, t: &Array2<f64>| {
            metric.distance(&t.row(0).to_vec(), &t.row(l).to_vec())
        };
        between(&metrics[0], &x) + between(&metrics[1], &u)
    };
    let mut distances: Vec<f64> =
        (0..rows).map(distance).filter(|d| d.is_finite() && *d > 0.0).collect();
    distances.sort_by(f64::total_cmp);
    let rank = [1, 8, 30, 400][rng.random_range(0..4)].min(distances.len().saturating_sub(1));
    let bandwidth = 1.01 * distances.get(rank).unwrap_or(&1.0);
    let log = Transitions::with_terminals(x, u, r, y, terminals).unwrap();
    let discount = if rng.random_bool(0.5) { 1.0 } else { 0.9 };
    Case { log, metrics, kernel, bandwidth, discount, horizon, policy, starts }
}

impl Case {
    fn evaluator(&self) -> Result<Evaluator<'_>, InvalidArgument> {
        Evaluator::new(&self.log, self.horizon)?
            .with_kernel(self.kernel.clone())
            .with_discount(self.discount)?
            .with_state_metric(self.metrics[0].clone())?
            .with_action_metric(self.metrics[1].clone())
    }

    /// The estimate from `state` at `stage`, and the share of the weight that is uncovered.
    fn literal(
        &self,
        stage: usize,
        state: &[f64],
        known: &mut HashMap<[usize; 2], [f64; 2]>,
    ) -> [f64; 2] {
        let (log, mut action) = (&self.log, vec![0.0; self.log.actions().ncols()]);
        self.policy.act(stage, state, &mut action).unwrap();
        let xs = log.states().to_slice().unwrap().chunks(state.len());
        let us = log.actions().to_slice().unwrap().chunks(action.len());
        let distances: Vec<f64> = xs
            .zip(us)
            .map(|(x, u)| self.metrics[0].distance(state, x) + self.metrics[1].distance(&action, u))
            .collect();
        let mut weights: Vec<f64> =
            distances.iter().map(|d| self.kernel.weight(d / self.bandwidth)).collect();
        let uncovered = weights.iter().all(|&weight| weight == 0.0);
        if uncovered {
            let nearest = (0..log.rows()).min_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            weights[nearest.unwrap()] = 1.0;
        }
        let (total, mut sums) = (weights.iter().sum::<f64>(), [0.0; 2]);
        for (l, weight) in weights.into_iter().enumerate().filter(|(_, weight)| *weight > 0.0) {
            let ends = stage + 1 == self.horizon || log.terminals().is_some_and(|ends| ends[l]);
            let later = match known.get(&[stage, l]) {
                _ if ends => [0.0; 2],
                Some(&later) => later,
                None => self.literal(stage + 1, &log.next_states().row(l).to_vec(), known),
            };
            known.insert([stage, l], later);
            sums[0] += weight / total * (log.rewards()[l] + self.discount * later[0]);
            sums[1] += weight / total * later[1];
        }
        [sums[0], if uncovered { 1.0 } else { sums[1] }]
    }
}

/// Returns whether every start was covered.
fn agrees(seed: u64, rows: usize) -> bool {
    let case = case(seed, rows);
    let strict = case.evaluator().unwrap().with_bandwidth(case.bandwidth).unwrap();
    let lenient = strict.clone().accepting_gaps();
    let estimates = lenient.evaluate(&*case.policy, case.starts.view()).unwrap().estimates;
    // Far from the origin, a distance keeps fewer digits.
    let tolerance = if case.starts[[0, 0]] > 100.0 { 1e-6 } else { 1e-10 };
    let (mut known, mut covered) = (HashMap::new(), true);
    for (start, estimate) in case.starts.outer_iter().zip(&estimates) {
        let [value, lost] = case.literal(0, &start.to_vec(), &mut known);
        assert!(
            (estimate.value - value).abs() < tolerance,
            "seed {seed}: {estimate:?}, not {value}"
        );
        assert!((estimate.uncovered_share - lost).abs() < tolerance, "seed {seed}");
        covered &= lost < NEGLIGIBLE_SHARE;
    }
    let outcome = strict.evaluate(&*case.policy, case.starts.view());
    assert_eq!(matches!(outcome, Err(Error::Uncovered(_))), !covered, "seed {seed}");
    let path = strict.trace(&*case.policy, &case.starts.row(0).to_vec(), case.bandwidth).unwrap();
    assert!((path[path.len() - 1].earned - estimates[0].value).abs() < tolerance, "seed {seed}");
    covered
}

#[test]
fn small_logs_agree_with_the_formula() {
    let covered =
        (0..400).into_par_iter().filter(|&seed| agrees(seed, 20 + seed as usize % 150)).count();
    assert!((80..320).contains(&covered), "{covered}");
}

#[test]
fn logs_that_fill_many_buckets_agree_with_the_formula() {
    let covered = (1000..1016).into_par_iter().filter(|&seed| agrees(seed, 2500)).count();
    assert!(covered > 0);
}

#[test]
fn no_bit_depends_on_the_number_of_threads() {
    for seed in 2000..2006 {
        let case = case(seed, 3000);
        let run = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let (policy, starts, evaluator) =
                (&*case.policy, case.starts.view(), case.evaluator().unwrap());
            pool.install(|| evaluator.evaluate(policy, starts)).unwrap()
        };
        assert_eq!(run(1), run(5), "seed {seed}");
    }
}
