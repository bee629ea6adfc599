//! Theorem 4's monitor, on algorithms that do and do not meet its conditions.

use hjb_fd::ndarray::ArrayD;
use hjb_fd::theory::{Condition, Hypotheses, Monitor, WeakContraction};
use hjb_fd::{ContinuousSystem, Estimator, Learner, Operator, Order, Rule, Simulator, Solution};
use sim::{ContinuousBenchmark, Sampler, Whirl};

use crate::learning::refined_whirl;
use crate::support::Outcome;

fn claim(whirl: &Whirl, exact: &Solution, longest: f64) -> Outcome<WeakContraction> {
    let constants = whirl.facts()?.constants;
    let hypotheses = Hypotheses {
        greatest_speed: constants.greatest_speed,
        least_speed: constants.least_speed,
        rate_slope: whirl.swirl,
        greatest_reward: 0.0,
        reward_slope: 0.0,
        exit_slope: 0.0,
    };
    Ok(WeakContraction::of_learner(&hypotheses, exact, longest)?)
}

/// The paper's own learner at δ = 1/16, with the scheme's solution and the proven constants.
fn papers_learner() -> Outcome<(Operator, Solution, WeakContraction)> {
    let (whirl, scheme, time_step) = refined_whirl(2)?;
    let sampler = Sampler::new(8).with_time_step(time_step).with_episode_rows(4);
    let learned = Learner::new(scheme.clone())
        .with_estimator(Estimator::SingleSegment)
        .with_exit_set(|x| whirl.exit(x).is_some())
        .with_durations(time_step / 2.0, time_step)
        .learn(&sampler.trajectories(&whirl, 600_000)?)?;
    assert!(learned.coverage.is_complete());
    let exact = scheme.solve(&whirl)?;
    let claim = claim(&whirl, &exact, time_step)?;
    Ok((Operator::new(learned.model().unwrap())?, exact, claim))
}

#[test]
fn the_papers_learner_passes_and_a_biased_one_fails() -> Outcome {
    let (operator, exact, claim) = papers_learner()?;
    let start = ArrayD::from_elem(exact.grid().shape(), -20.0);
    for order in [Order::Synchronous, Order::GaussSeidel, Order::Asynchronous { seed: 0 }] {
        let monitor = Monitor::new(claim, &exact);
        let mut monitor = if order == Order::Synchronous { monitor } else { monitor.in_place() };
        operator
            .iterates(start.view(), order)?
            .take(100)
            .try_for_each(|v| monitor.observe(v.view()))?;
        let report = monitor.report();
        assert!(report.holds() && report.skipped == 1, "{order:?}: {:?}", report.violations);
        assert!(report.measured_drift > 0.0 && report.measured_drift < claim.drift);
        assert!(
            report.errors.iter().enumerate().all(|(n, &e)| e <= claim.bound(report.errors[0], n))
        );
    }

    let biased = |on_frontier: bool, bias: f64| -> Outcome<Condition> {
        let (mut monitor, mut values) = (Monitor::new(claim, &exact), exact.values().to_owned());
        for _ in 0..20 {
            monitor.observe(values.view())?;
            values = operator.apply(values.view())?;
            values.zip_mut_with(&exact.parts().frontier, |value, &frontier| {
                *value += if frontier == on_frontier { bias } else { 0.0 };
            });
        }
        assert!(!monitor.report().holds());
        Ok(monitor.report().violations[0].condition)
    };
    assert_eq!(biased(false, 1.5 * claim.floor() * (1.0 - claim.factor()))?, Condition::Interior);
    assert_eq!(biased(true, 1e-3)?, Condition::Frontier);
    Ok(())
}

#[test]
fn the_model_free_rule_is_a_second_instance() -> Outcome {
    let (whirl, scheme, time_step) = refined_whirl(1)?;
    let exact = scheme.solve(&whirl)?;
    let mut monitor = Monitor::new(claim(&whirl, &exact, 4.0 * time_step)?, &exact).in_place();
    let mut plant = Simulator::new(&whirl, scheme.grid().axes());
    let mut online = Learner::new(scheme)
        .with_exit_set(|x| whirl.exit(x).is_some())
        .with_durations(time_step, 4.0 * time_step)
        .online(Rule::ModelFree, time_step)?;
    for _ in 0..12 {
        online.explore(&mut plant, 1_000_000)?;
        monitor.observe(online.values().view())?;
    }
    assert!(
        monitor.report().holds() && monitor.report().errors[11] < 0.02,
        "{:?}",
        monitor.report()
    );
    Ok(())
}

#[test]
fn the_floor_falls_with_the_step() -> Outcome {
    let floor = |level| -> Outcome<f64> {
        let (whirl, scheme, time_step) = refined_whirl(level)?;
        Ok(claim(&whirl, &scheme.solve(&whirl)?, time_step)?.floor())
    };
    assert!((1.8..2.4).contains(&(floor(2)? / floor(3)?)));
    Ok(())
}

#[test]
fn the_sweeps_needed_are_the_fewest_that_the_bound_allows() -> Outcome {
    let claim = WeakContraction::new(0.1, 0.5, 0.01, 0.3)?;
    assert!((claim.floor() - 0.03).abs() < 1e-15);
    let sweeps = claim.sweeps_needed(10.0, 0.01)?;
    assert!(claim.bound(10.0, sweeps) <= 0.04 && claim.bound(10.0, sweeps - 1) > 0.04);
    assert_eq!(claim.sweeps_needed(0.0, 0.01)?, 0);
    assert!(WeakContraction::new(0.1, 11.0, 0.0, 0.0).is_err());
    assert!(!Monitor::new(claim, &refined_whirl(0)?.1.solve(&Whirl::default())?).report().holds());
    Ok(())
}
