//! Learning off-line, against known models and closed forms.

use std::f64::consts::TAU;

use hjb_fd::ndarray::ArrayD;
use hjb_fd::{
    Actions, Axis, ContinuousSystem, Error, Estimator, Form, Grid, Learned, Learner, NO_ACTION,
    Operator, Order, Plant, Scheme, Simulator, Solution, Trajectories,
};
use sim::{ContinuousBenchmark, Corridor, Pendulum, Sampler, SensorNoise, Whirl};

use crate::support::{Outcome, distance, on_threads, scheme, true_error};

/// A learner that is told the system's exits.
fn learner(system: &dyn ContinuousBenchmark, scheme: Scheme) -> Learner<'_> {
    Learner::new(scheme).with_exit(|x| system.exit(x).map(|exit| exit.reward))
}

fn gap_inside(learned: &Learned, exact: &Solution) -> f64 {
    let inside = |_, x: &[f64]| exact.value(x).ok().filter(|_| x[0].hypot(x[1]) < 0.9);
    distance(exact.grid(), learned.solution.values(), inside)
}

/// The whirl at refinement `level`, at which the step, the headings and the log refine together.
pub fn refined_whirl(level: u32) -> Outcome<(Whirl, Scheme, f64)> {
    let step = 0.25 / f64::from(1 << level);
    let actions = Actions::nested(&[Axis::periodic(0.0, TAU)], 4.0 * step)?;
    let whirl = Whirl { headings: actions.count(), ..Whirl::default() };
    let grid = Grid::new([(Axis::exits(-1.25, 1.25), (10 << level) + 1); 2])?;
    let scheme = Scheme::new(grid, actions, whirl.discount_rate)?.with_form(Form::Printed);
    Ok((whirl, scheme, step / 4.0))
}

#[test]
fn every_order_converges_to_the_closed_form() -> Outcome {
    for estimator in [Estimator::SingleSegment, Estimator::Pooled] {
        let mut previous = [0.2; 3];
        for level in 0..3 {
            let (whirl, scheme, time_step) = refined_whirl(level)?;
            let sampler = Sampler::new(3).with_time_step(time_step).with_episode_rows(4);
            let log = sampler.trajectories(&whirl, 12_000 << (3 * level))?;
            let learned = Learner::new(scheme.clone())
                .with_estimator(estimator)
                .with_exit_set(|x| whirl.exit(x).is_some())
                .learn(&log)?;
            let (operator, grid) = (Operator::new(learned.model().unwrap())?, scheme.grid());
            let orders = [Order::Synchronous, Order::GaussSeidel, Order::Asynchronous { seed: 5 }];
            for (order, previous) in orders.into_iter().zip(&mut previous) {
                let start = ArrayD::zeros(grid.shape());
                let values = operator.iterates(start.view(), order)?.nth(30 << level).unwrap();
                let error = true_error(&whirl, grid, values.view());
                assert!(error < 0.85 * *previous, "{estimator:?}, {order:?}, {level}: {error}");
                *previous = error;
            }
        }
        assert!(previous.iter().all(|&error| error < 0.035), "{previous:?}");
    }
    Ok(())
}

#[test]
fn pooling_survives_the_noise_that_defeats_single_segments() -> Outcome {
    let whirl = Whirl::default();
    let scheme = scheme(&whirl, 37)?;
    let exact = scheme.solve(&whirl)?;
    let clean = Sampler::new(1).trajectories(&whirl, 300_000)?;
    let noisy =
        Sampler::new(1).with_noise(SensorNoise::Gaussian(0.01)).trajectories(&whirl, 300_000)?;
    let pooled = learner(&whirl, scheme.clone()).with_reward(|_, _| 0.0);
    assert!(gap_inside(&pooled.learn(&clean)?, &exact) < 2e-4);
    let with_noise = on_threads(1, || pooled.learn(&noisy))?;
    assert!(gap_inside(&with_noise, &exact) < 2e-3);
    assert!(with_noise.solution == on_threads(3, || pooled.learn(&noisy))?.solution);
    let single = pooled.with_estimator(Estimator::SingleSegment).learn(&noisy)?;
    assert!(gap_inside(&single, &exact) > 0.03);
    Ok(())
}

#[test]
fn a_pendulum_learned_from_random_torques_swings_up_and_holds() -> Outcome {
    let pendulum = Pendulum::default();
    // So many levels are as good as any torque, and hardly one is among the scheme's five.
    let sampler = Sampler::new(2).with_levels(1000).with_noise(SensorNoise::Gaussian(0.002));
    let scheme = scheme(&pendulum, 128)?;
    let learned = Learner::new(scheme.clone()).learn(&sampler.trajectories(&pendulum, 400_000)?)?;
    assert!((0.3..0.45).contains(&learned.coverage.mean_action_shift));

    let exact = scheme.solve(&pendulum)?;
    let mut state = [3.0, 0.1];
    assert!((learned.solution.value(&state)? - exact.value(&state)?).abs() < 0.15);
    let mut plant = Simulator::new(&pendulum, scheme.grid().axes());
    for step in 0..3000 {
        let action = learned.solution.action(&state)?;
        plant.step(&mut state, action, 0.01);
        assert!(step < 1500 || state[0].abs() < 0.1, "{state:?} at step {step}");
    }
    Ok(())
}

#[test]
fn brownian_noise_does_not_hide_the_drift() -> Outcome {
    let noisy = Pendulum { noise: 2.0, damping: 1.0, ..Pendulum::default() };
    let scheme = scheme(&noisy, 48)?;
    let log = Sampler::new(5).with_episode_rows(100).trajectories(&noisy, 400_000)?;
    let learner = Learner::new(scheme.clone()).with_diffusion(|_, _, noise| noise[1] = 2.0);
    let (learned, exact) = (learner.learn(&log)?.solution, scheme.solve(&noisy)?);
    let gap = learned.value(&[3.0, 0.0])? - exact.value(&[3.0, 0.0])?;
    assert!(gap.abs() < 0.2, "{gap}");
    Ok(())
}

/// A walk at unit speed from `from` to `to`, a row every 0.001.
fn walk(log: &mut Trajectories, from: f64, to: f64) -> Outcome {
    let (way, rows) = ((to - from).signum(), ((to - from).abs() * 1000.0).round() as u32);
    log.start(&[from])?;
    Ok((1..=rows)
        .try_for_each(|row| log.step(&[way], 1e-3, 0.0, &[from + way * f64::from(row) * 1e-3]))?)
}

#[test]
fn what_is_unseen_is_bracketed_and_never_filled_in() -> Outcome {
    let corridor = Corridor::default();
    let scheme = scheme(&corridor, 21)?;
    let mut log = Trajectories::new(1, 1);
    walk(&mut log, 0.6, 0.0)?;
    walk(&mut log, 0.0, 0.3)?;
    let (learned, exact) =
        (learner(&corridor, scheme.clone()).learn(&log)?, scheme.solve(&corridor)?);
    let coverage = &learned.coverage;
    assert_eq!((coverage.nodes, coverage.nodes_seen, coverage.pairs_seen), (19, 12, 18));
    assert!(matches!(learned.solution.value(&[0.8]), Err(Error::NoData { .. })));
    assert_eq!((learned.solution.policy()[[16]], learned.actions_seen[[9]]), (NO_ACTION, 1));
    assert_eq!(learned.solution.action(&[0.55])?, [-1.0]);
    for node in 0..=12 {
        let (lower, upper) = (learned.solution.values()[[node]], learned.upper[[node]]);
        assert!((lower - 1e-6..=upper + 1e-6).contains(&exact.values()[[node]]), "node {node}");
    }
    assert!((learned.solution.values()[[10]] - 1.05_f64.powi(-10)).abs() < 1e-4);
    assert!((learned.upper[[3]] - 1.5 * 1.05_f64.powi(-4)).abs() < 1e-6);
    Ok(())
}

#[test]
fn fine_rows_are_joined_but_never_across_a_change_of_action() -> Outcome {
    let corridor = Corridor::default();
    let mut log = Trajectories::new(1, 1);
    walk(&mut log, 0.0, 0.5)?;
    // Forward and back, too briefly for a segment, and then after a gap in time.
    log.step(&[-1.0], 1e-3, 0.0, &[0.499])?;
    log.step(&[1.0], 1e-3, 0.0, &[0.5])?;
    log.step(&[-1.0], 9.0, 0.0, &[0.1])?;
    let learner = learner(&corridor, scheme(&corridor, 21)?).with_durations(0.02, 0.05);
    let coverage = learner.learn(&log)?.coverage;
    assert_eq!((coverage.segments, coverage.steps_unused), (25, 3));
    assert!(matches!(
        learner.with_durations(20.0, 30.0).learn(&log),
        Err(Error::NothingSeen { .. })
    ));
    Ok(())
}

#[test]
fn a_segment_takes_the_short_way_round() -> Outcome {
    let grid = Grid::new([(Axis::periodic(0.0, 1.0), 10)])?;
    let scheme = Scheme::new(grid, Actions::of(&[0.0])?, 1.0)?;
    let reward = |x: &[f64], _: &[f64]| (TAU * x[0]).cos();
    let turning = hjb_fd::System::new(|_, _, rate| rate[0] = 0.7).with_reward(reward);
    let exact = scheme.solve(&turning)?;
    for wrap in [1.0, f64::MAX] {
        let mut log = Trajectories::new(1, 1);
        log.start(&[0.0])?;
        (1..99).try_for_each(|row| log.step(&[0.0], 0.1, 0.0, &[0.07 * f64::from(row) % wrap]))?;
        let learned = Learner::new(scheme.clone()).with_reward(reward).learn(&log)?.solution;
        assert!(distance(exact.grid(), learned.values(), |_, x| exact.value(x).ok()) < 1e-4);
    }
    Ok(())
}

#[test]
fn the_frontier_itself_can_be_learned_from_exits() -> Outcome {
    let whirl = Whirl::default();
    let scheme = scheme(&whirl, 37)?;
    let learned =
        Learner::new(scheme.clone()).learn(&Sampler::new(4).trajectories(&whirl, 200_000)?)?;
    let inside = |_, x: &[f64]| whirl.value(x).filter(|_| x[0].hypot(x[1]) < 0.9);
    assert!(distance(scheme.grid(), learned.solution.values(), inside) < 0.05);
    assert!(learned.solution.value(&[1.1, 1.1]).is_err());
    Ok(())
}

#[test]
fn a_thin_log_names_a_grid_that_it_supports() -> Outcome {
    let whirl = Whirl::default();
    let log = Sampler::new(6).trajectories(&whirl, 8000)?;
    for estimator in [Estimator::Pooled, Estimator::SingleSegment] {
        let learn = |nodes| -> Outcome<_> {
            Ok(learner(&whirl, scheme(&whirl, nodes)?)
                .with_estimator(estimator)
                .learn(&log)?
                .coverage)
        };
        let thin = learn(200)?;
        let nodes = thin.supported_shape.as_ref().unwrap()[0];
        assert!(thin.is_thin() && !learn(nodes)?.is_thin() && learn(nodes * 3 / 2)?.is_thin());
    }
    Ok(())
}

#[test]
fn a_log_of_another_system_is_refused() -> Outcome {
    let error = Learner::new(scheme(&Whirl::default(), 9)?).learn(&Trajectories::new(3, 1));
    assert!(error.unwrap_err().to_string().contains("(3, 1)"));
    Ok(())
}
