//! Queries without samples, the choice of a bandwidth, and arguments that cannot be used.

use std::ops::ControlFlow;

use kbe_core::ndarray::{Array2, array};
use kbe_core::*;
use sim::{DampedPendulum, DiscreteBenchmark, Sampler};

/// From 0, two rows with weights in the ratio 1 : `odds` lead back to 0 and away to 5.
fn fork(odds: f64) -> Transitions<'static> {
    let x = array![[0.0], [1.0 - odds]];
    Transitions::new(x, Array2::zeros((2, 1)), array![1.0, 3.0], array![[0.0], [5.0]]).unwrap()
}

fn evaluate_fork(odds: f64, actions: &[f64]) -> Result<Evaluation, Error> {
    let log = fork(odds);
    let evaluator = Evaluator::new(&log, 2)?.with_kernel(Kernel::Triangular).with_bandwidth(1.0)?;
    evaluator
        .with_action_metric(Metric::finite(1))?
        .evaluate(&Sequence::of(actions), array![[0.0]].view())
}

#[test]
fn an_uncovered_query_is_an_error_that_says_where_and_how_much() {
    let Err(Error::Uncovered(query)) = evaluate_fork(0.25, &[0.0, 0.0]) else { panic!() };
    assert_eq!((query.stage, &query.state[..], &query.action[..]), (1, &[5.0][..], &[0.0][..]));
    assert_eq!(query.distance, Some(4.25));
    assert!((query.share - 0.2).abs() < 1e-12 && (query.total_share - 0.2).abs() < 1e-12);
    let Err(Error::Uncovered(query)) = evaluate_fork(0.25, &[0.0, 7.0]) else { panic!() };
    assert_eq!((query.stage, query.distance, query.action), (1, None, vec![7.0]));
}

#[test]
fn a_negligible_share_takes_the_nearest_sample() {
    let estimate = evaluate_fork(1e-13, &[0.0, 0.0]).unwrap().estimates[0];
    assert!(
        (estimate.value - 2.0).abs() < 1e-11 && (1e-14..1e-12).contains(&estimate.uncovered_share)
    );
    assert!(evaluate_fork(1e-11, &[0.0, 0.0]).is_err());
}

#[test]
fn a_chosen_bandwidth_covers_the_queries_and_the_error_falls_with_more_rows() -> Result<(), Error> {
    let system = DampedPendulum::default();
    let truth = system.true_return(&system.feedback(), &[0.6, 0.2], 20)?;
    let mut found = Vec::new();
    for rows in [300, 30_000] {
        let log = Sampler::new(5).uniform(&system, rows)?;
        let evaluation =
            Evaluator::new(&log, 20)?.evaluate(&system.feedback(), array![[0.6, 0.2]].view())?;
        assert!(evaluation.estimates[0].uncovered_share < NEGLIGIBLE_SHARE);
        let [narrower, wider] =
            evaluation.choice.unwrap().alternatives.map(|other| other.bandwidth);
        assert!(narrower < evaluation.bandwidth && evaluation.bandwidth < wider);
        found.push((evaluation.bandwidth, (evaluation.estimates[0].value - truth).abs()));
    }
    assert!(
        found[1].0 < 0.5 * found[0].0 && found[1].1 < 0.5 * found[0].1 && found[1].1 < 1.0,
        "{found:?}"
    );
    Ok(())
}

#[test]
fn a_start_far_from_the_data_shows_in_the_report() -> Result<(), Error> {
    let system = DampedPendulum::default();
    let log = Sampler::new(5).uniform(&system, 2000)?;
    let evaluation =
        Evaluator::new(&log, 2)?.evaluate(&system.feedback(), array![[4.0, 0.0]].view())?;
    let choice = evaluation.choice.unwrap();
    assert!(evaluation.bandwidth > 3.0 && choice.cross_validated < 1.0);
    assert!(evaluation.estimates[0].distance_to_data > 10.0 * choice.spacing);
    Ok(())
}

#[test]
fn a_crowded_log_is_thinned_only_at_a_chosen_bandwidth_and_to_little_effect() -> Result<(), Error> {
    // A dense core, and a fringe so sparse that covering it takes in all the core.
    let state = |row: usize| if row < 10 { row as f64 } else { (row as f64 * 0.618_034).fract() };
    let x = Array2::from_shape_fn((9000, 1), |(row, _)| state(row));
    let rewards = x.column(0).mapv(|x| (5.0 * x).sin());
    let log = Transitions::new(x.view(), 0.0 * &x, rewards, 0.5 * &x)?;
    let evaluator = Evaluator::new(&log, 80)?.with_action_metric(Metric::finite(1))?;
    let (policy, start) = (Sequence::of(&[0.0; 80]), array![[8.5]]);
    let chosen = evaluator.evaluate(&policy, start.view())?;
    assert!(chosen.choice.unwrap().thinned_to.is_some_and(|rows| rows < 300));
    let exact = evaluator.with_bandwidth(chosen.bandwidth)?.evaluate(&policy, start.view())?;
    assert!(exact.coverage.mean_neighbours > 3000.0);
    let (thinned, exact) = (chosen.estimates[0].value, exact.estimates[0].value);
    assert!((thinned - exact).abs() < 0.002 * exact.abs(), "{thinned} and {exact}");
    Ok(())
}

#[test]
fn degenerate_logs_have_answers() -> Result<(), Error> {
    for (rows, at) in [(1, 0.0), (1000, 0.0), (1000, 1e90), (3, 1e-200)] {
        let x = Array2::from_elem((rows, 2), at);
        let log = Transitions::new(
            x.view(),
            Array2::zeros((rows, 1)),
            vec![2.0; rows].into_iter().collect::<ndarray::Array1<_>>(),
            x.view(),
        )?;
        let evaluator =
            Evaluator::new(&log, 4)?.with_assumptions(Lipschitz::of_dynamics(1.0, 0.0))?;
        let evaluation = evaluator.evaluate(&Sequence::of(&[0.0; 4]), array![[at, at]].view())?;
        assert!((evaluation.estimates[0].value - 8.0).abs() < 1e-12);
        let interval = evaluation.certificate.unwrap().guarantees[0].interval;
        assert!(interval.contains(8.0) && interval.width() < 1e-4, "{interval:?}");
    }
    Ok(())
}

#[test]
fn bad_arguments_are_errors() {
    let (log, policy) = (fork(0.5), Sequence::of(&[0.0; 2]));
    assert!(Evaluator::new(&log, 0).is_err() && Evaluator::new(&log, MAX_HORIZON + 1).is_err());
    let evaluator = || Evaluator::new(&log, 2).unwrap();
    for value in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(
            evaluator().with_bandwidth(value).is_err() && evaluator().with_discount(value).is_err()
        );
    }
    assert!(evaluator().with_state_metric(Metric::euclidean(2)).is_err());
    assert!(evaluator().with_assumptions(Lipschitz::of_step(-1.0, 1.0)).is_err());
    assert!(Kernel::custom(|z| 0.5 - z).is_err());
    for starts in [Array2::zeros((0, 1)), Array2::zeros((1, 2)), array![[f64::NAN]]] {
        assert!(matches!(evaluator().evaluate(&policy, starts.view()), Err(Error::Invalid(_))));
    }
    let run = |policy: &dyn Policy| evaluator().evaluate(policy, array![[0.0]].view());
    assert!(matches!(run(&Sequence::of(&[0.0])), Err(Error::Policy { stage: 1, .. })));
    assert!(matches!(run(&Feedback::new(|_, u| u[0] = f64::NAN)), Err(Error::OutOfRange { .. })));
    let stop = |_: Progress| ControlFlow::Break(());
    let stopped = evaluator().with_observer(&stop).evaluate(&policy, array![[0.0]].view());
    assert_eq!(stopped, Err(Error::Interrupted));
}
