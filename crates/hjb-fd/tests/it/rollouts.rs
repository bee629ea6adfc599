//! Policies in closed loop.

use std::f64::consts::PI;
use std::ops::ControlFlow;

use hjb_fd::{Actions, Axis, ContinuousSystem, Edge, End, Error, Grid, Quantity, Rollout, Run};
use hjb_fd::{Scheme, Solution, System};
use sim::{ContinuousBenchmark, Corridor, LinearQuadratic, Whirl};

use crate::support::{Outcome, on_threads, scheme};

fn on_a_line(system: &System<'_>, axis: Axis, nodes: usize, actions: &[f64]) -> Outcome<Solution> {
    Ok(Scheme::new(Grid::new([(axis, nodes)])?, Actions::of(actions)?, 1.0)?.solve(system)?)
}

fn exit_of(run: &Run) -> Option<usize> {
    if let End::Exit(exit) = run.end { Some(exit.index) } else { None }
}

#[test]
fn an_exit_is_located_within_even_a_long_step() -> Outcome {
    let corridor = Corridor::default();
    let solution = scheme(&corridor, 21)?.solve(&corridor)?;
    for (start, exit, time) in [(0.123, 0, 0.123), (0.6, 1, 0.4), (1.0, 1, 0.0)] {
        let (run, trace) = Rollout::new(&solution).with_step(0.3).run(&corridor, &[start])?;
        assert_eq!((exit_of(&run), &run.state[..]), (Some(exit), &[exit as f64][..]));
        assert!((run.time - time).abs() < 1e-8);
        assert!((run.achieved - corridor.value(&[start]).ok_or("no value")?).abs() < 1e-8);
        assert_eq!(
            (trace.times.last(), trace.returns.last()),
            (Some(&run.time), Some(&run.achieved))
        );
        assert_eq!(trace.actions.nrows() + 1, trace.states.nrows());
        assert_eq!(serde_json::from_str::<Run>(&serde_json::to_string(&run)?)?, run);
    }
    Ok(())
}

#[test]
fn a_policy_is_nearer_to_the_best_than_its_prediction_and_never_beats_it() -> Outcome {
    let systems: [(&dyn ContinuousBenchmark, _); 2] =
        [(&Whirl::default(), [0.2, 0.1]), (&LinearQuadratic::default(), [0.5, 0.3])];
    for (system, start) in systems {
        let solution = scheme(system, 49)?.solve(system)?;
        let (run, _) = Rollout::new(&solution).run(system, &start)?;
        let best = system.value(&start).ok_or("no value")?;
        assert!((0.0..(run.predicted - best).abs()).contains(&(best - run.achieved)), "{run:?}");
        assert!(!run.noisy && run.time_at_walls == 0.0);
    }
    Ok(())
}

#[test]
fn a_short_run_ends_on_time_and_says_what_remains() -> Outcome {
    let decay = System::new(|x, _, rate| rate[0] = -x[0]).with_reward(|x, _| x[0]);
    let solution = on_a_line(&decay, Axis::walls(0.0, 1.0), 101, &[0.0])?;
    let rollout = Rollout::new(&solution).with_step(0.03).with_duration(1.0);
    let (run, _) = rollout.run(&decay, &[1.0])?;
    let tail = (-2.0_f64).exp() / 2.0;
    assert_eq!((run.end, run.time), (End::OutOfTime, 1.0));
    assert!((run.achieved - (0.5 - tail)).abs() < 1e-7);
    assert!((run.remaining.ok_or("unknown")? - tail).abs() < 1e-5);
    let (plain, _) = rollout.with_discount_rate(0.0).run(&decay, &[1.0])?;
    assert!((plain.achieved - (1.0 - (-1.0_f64).exp())).abs() < 1e-7);

    let (_, long) = rollout.with_step(1.0 / 1_500_000.0).run(&decay, &[1.0])?;
    assert_eq!(long.times.len(), 750_001);
    assert!(
        long.times.windows(2).into_iter().all(|t| ((t[1] - t[0]) * 750_000.0 - 1.0).abs() < 1e-6)
    );
    Ok(())
}

#[test]
fn boats_do_not_cut_the_corner_of_an_obstacle() -> Outcome {
    let boat =
        System::new(|x, u, rate| rate.copy_from_slice(&[u[0].cos() + 0.3 * x[1], u[0].sin()]))
            .with_exit(|x| ((x[0] - 1.5).hypot(x[1]) <= 0.2).then_some(1.0))
            .with_exit(|x| (x[0] * x[0] + x[1] * x[1] <= 0.6).then_some(-1.0));
    let grid = Grid::new([(Axis::walls(-2.0, 2.0), 64); 2])?;
    let headings = Actions::of(&Axis::periodic(-PI, PI).points(32))?;
    let solution = Scheme::new(grid, headings, 0.3)?.solve(&boat)?;
    for y in Axis::walls(-1.0, 1.0).points(21) {
        let (run, _) = Rollout::new(&solution).run(&boat, &[-1.5, y])?;
        assert_eq!(exit_of(&run), Some(0), "from {y}");
    }
    Ok(())
}

#[test]
fn noisy_runs_average_to_the_closed_form_on_any_threads() -> Outcome {
    let system = LinearQuadratic::noisy();
    let solution = scheme(&system, 65)?.solve(&system)?;
    let rollout = Rollout::new(&solution).with_duration(8.0);
    let runs = rollout.runs(&system, &[0.0, 0.0], 1000)?;
    let best = system.value(&[0.0, 0.0]).ok_or("no value")?;
    assert!(runs.standard_error < -0.04 * best);
    assert!((runs.mean - best).abs() < 3.0 * runs.standard_error - 0.1 * best, "{}", runs.mean);

    let few = |threads, seed| {
        on_threads(threads, || rollout.with_seed(seed).runs(&system, &[0.0, 0.0], 8).unwrap())
    };
    assert_eq!(few(1, 5), few(3, 5));
    assert_ne!(few(1, 5).mean, few(1, 6).mean);
    assert_eq!(rollout.run(&system, &[0.0, 0.0])?.0, runs.each[0]);
    Ok(())
}

#[test]
fn brownian_motion_reaches_an_exit_and_leaves_a_wall_without_bias() -> Outcome {
    // With a wall at 0 and an exit at 1, V = cosh(√2 x) / cosh(√2).
    let walk = System::new(|_, _, rate| rate[0] = 0.0)
        .with_diffusion(|_, _, noise| noise[0] = 1.0)
        .with_exit(|x| (x[0] >= 1.0).then_some(1.0));
    let axis = Axis { low: 0.0, high: 1.0, edges: [Edge::Wall, Edge::Exit] };
    let solution = on_a_line(&walk, axis, 101, &[0.0])?;
    let runs = Rollout::new(&solution).with_step(0.01).runs(&walk, &[0.0], 20_000)?;
    // Without either correction, a step this long is off by about 0.03.
    assert!((runs.mean - 1.0 / 2.0_f64.sqrt().cosh()).abs() < 0.007, "{}", runs.mean);
    assert!((0.001..0.003).contains(&runs.standard_error));
    Ok(())
}

#[test]
fn noise_may_depend_on_the_state_and_the_action() -> Outcome {
    // dx = u x dW with r = −x² + 0.2 u x² has V = x² (0.2 u − 1) / (1 − u²): best for u = 0.1.
    let wager = System::new(|_, _, rate| rate[0] = 0.0)
        .with_diffusion(|x, u, noise| noise[0] = u[0] * x[0])
        .with_reward(|x, u| x[0] * x[0] * (0.2 * u[0] - 1.0));
    let solution = on_a_line(&wager, Axis::walls(0.0, 8.0), 161, &[0.0, 0.1, 0.5])?;
    let runs = Rollout::new(&solution).runs(&wager, &[1.0], 1000)?;
    let best = -0.98 / 0.99;
    assert_eq!(solution.action(&[1.0])?, [0.1]);
    assert!((solution.value(&[1.0])? - best).abs() < 1e-4);
    assert!((runs.mean - best).abs() < 3.0 * runs.standard_error && runs.standard_error < 0.01);
    Ok(())
}

#[test]
fn a_run_says_when_it_leaves_what_the_solution_knows() -> Outcome {
    let drift = System::new(|_, _, rate| rate[0] = 1.0).with_reward(|_, _| 1.0);
    let solution = on_a_line(&drift, Axis::walls(0.0, 1.0), 11, &[0.0])?;
    let rollout = Rollout::new(&solution).with_step(0.01).with_duration(2.0);
    assert!((rollout.run(&drift, &[0.5])?.0.time_at_walls - 1.5).abs() < 0.02);
    for axis in [Axis::walls(-5.0, 5.0), Axis::exits(0.0, 1.0)] {
        let (run, _) = rollout.with_axes(&[axis]).run(&drift, &[0.5])?;
        assert!(run.end == End::OffGrid && (run.time - 0.5).abs() < 0.02, "{run:?}");
    }

    let mut parts = solution.parts().clone();
    parts.policy.iter_mut().skip(7).for_each(|action| *action = hjb_fd::NO_ACTION);
    let (run, _) = Rollout::new(&parts.try_into()?).run(&drift, &[0.0])?;
    assert!(run.end == End::NoData && (run.state[0] - 0.7).abs() < 0.03, "{run:?}");

    let stop = |_| ControlFlow::Break(());
    assert_eq!(rollout.with_observer(&stop).run(&drift, &[0.5])?.0.end, End::Interrupted);
    Ok(())
}

#[test]
fn an_exit_that_only_a_node_can_hit_is_noticed() -> Outcome {
    let walk = System::new(|_, u, rate| rate[0] = u[0]).with_exit(|x| (x[0] == 0.0).then_some(1.0));
    let solution = on_a_line(&walk, Axis::walls(-1.0, 1.0), 11, &[-1.0, 1.0])?;
    let (run, _) = Rollout::new(&solution).run(&walk, &[0.513])?;
    assert!(run.end == End::OutOfTime && run.near_exit.is_some_and(|time| time < 0.5), "{run:?}");
    Ok(())
}

#[test]
fn a_singularity_is_an_error_unless_it_lies_in_an_exit() -> Outcome {
    let tank = || System::new(|x, _, rate| rate[0] = -1.0 - (x[0] - 0.5).sqrt());
    let drained = tank().with_exit(|x| (x[0] <= 0.5).then_some(1.0));
    let solution = on_a_line(&drained, Axis::walls(0.0, 1.5), 31, &[0.0])?;
    let (run, _) = Rollout::new(&solution).run(&drained, &[1.5])?;
    assert!(drained.exit(&run.state).is_some());
    assert!((run.time - 2.0 * (1.0 - 2.0_f64.ln())).abs() < 2.0 * run.step);
    let failed = Rollout::new(&solution).run(&tank(), &[1.5]);
    assert!(matches!(failed, Err(Error::NotFinite { quantity: Quantity::Rate(0), .. })));
    Ok(())
}

#[test]
fn bad_arguments_are_refused() -> Outcome {
    let corridor = Corridor::default();
    let solution = scheme(&corridor, 5)?.solve(&corridor)?;
    let (good, narrow) = (Rollout::new(&solution), [Axis::walls(0.0, 0.1)]);
    for bad in [
        good.with_step(0.0),
        good.with_duration(f64::NAN),
        good.with_duration(1e300),
        good.with_discount_rate(-1.0),
        good.with_axes(&[]),
        good.with_axes(&narrow),
    ] {
        assert!(matches!(bad.run(&corridor, &[0.5]), Err(Error::Invalid(_))));
    }
    assert!(good.run(&corridor, &[1.5]).is_err() && good.run(&corridor, &[]).is_err());
    assert!(good.runs(&corridor, &[0.5], 1).is_err());
    Ok(())
}
