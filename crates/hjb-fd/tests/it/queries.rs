//! A solution as a function of the state, and the estimate of its error.

use hjb_fd::ndarray::{ArrayD, IxDyn};
use hjb_fd::{Actions, Axis, Error, Grid, GridError, Interval, NO_ACTION, Policy, Scheme};
use hjb_fd::{Solution, SolutionParts, Stop, System};
use rand::{RngExt, SeedableRng};
use sim::{CarOnHill, ContinuousBenchmark, Corridor, LinearQuadratic, Pendulum, Whirl};

use crate::support::{Outcome, distance, on_threads, scheme, true_error};

/// A solution with the actions 0, 10 and 20, and `node(state)` at each node.
fn made_up(grid: Grid, node: impl Fn(&[f64]) -> (f64, u16)) -> Outcome<Solution> {
    let nodes = (0..grid.nodes()).map(|number| node(&grid.state(number))).collect();
    let nodes = ArrayD::from_shape_vec(IxDyn(grid.shape()), nodes)?;
    Ok(Solution::try_from(SolutionParts {
        grid,
        actions: Actions::of(&[0.0, 10.0, 20.0])?,
        discount_rate: 1.0,
        values: nodes.mapv(|node| node.0),
        policy: nodes.mapv(|node| node.1),
        frontier: nodes.mapv(|_| false),
        bracket: Interval::point(0.0),
        sweeps: 0,
        stop: Stop::Converged,
    })?)
}

#[test]
fn a_multilinear_value_is_reproduced_and_never_extrapolated() -> Outcome {
    let value = |x: &[f64]| 1.0 + x[0] * x[1] - 2.0 * x[2] + x[0] * x[1] * x[2];
    let solution =
        made_up(Grid::new([3, 8, 5].map(|n| (Axis::walls(-1.0, 2.0), n)))?, |x| (value(x), 0))?;
    for state in [[-1.0, 2.0, 2.0], [0.3, -0.7, 1.9], [1.234, 0.0, -1.0]] {
        assert!((solution.value(&state)? - value(&state)).abs() < 1e-12);
    }
    for outside in [2.0001, -1.0001, f64::NAN, f64::INFINITY] {
        assert!(matches!(
            solution.value(&[0.0, outside, 0.0]),
            Err(Error::OffGrid { axis: 1, .. })
        ));
        assert!(solution.act(0, &[0.0, outside, 0.0], &mut [0.0]).is_err());
    }
    assert!(matches!(solution.action(&[0.0]), Err(Error::Invalid(_))));
    Ok(())
}

#[test]
fn queries_cross_the_seam_of_a_periodic_axis() -> Outcome {
    let clock = Grid::new([(Axis::periodic(0.0, 4.0), 4)])?;
    let solution = made_up(clock, |x| (x[0], u16::from(x[0] == 3.0)))?;
    for turns in [-100.0, -1.0, 0.0, 3.0] {
        assert_eq!(solution.value(&[3.25 + 4.0 * turns])?, 2.25);
        assert_eq!(solution.action(&[3.25 + 4.0 * turns])?, [10.0]);
        assert_eq!(solution.action(&[3.75 + 4.0 * turns])?, [0.0]);
    }
    assert!(solution.value(&[-1e-17])?.abs() < 1e-12);
    assert!(solution.value(&[f64::INFINITY]).is_err());
    Ok(())
}

#[test]
fn the_action_with_the_most_weight_wins() -> Outcome {
    let square = Grid::new([(Axis::walls(0.0, 1.0), 2); 2])?;
    let solution = made_up(square, |x| (0.0, [2, 1, 0][(x[0] + x[1]) as usize]))?;
    // The nearest node has a weight of 0.36, and the two beside it 0.48 together.
    assert_eq!(solution.action(&[0.4, 0.4])?, [10.0]);
    assert_eq!(solution.action(&[0.2, 0.2])?, [20.0]);
    assert_eq!(solution.action(&[0.9, 0.7])?, [0.0]);
    Ok(())
}

#[test]
fn nodes_without_data_are_left_out_and_survive_serde() -> Outcome {
    let line = Grid::new([(Axis::walls(0.0, 3.0), 4)])?;
    let solution = made_up(line, |x| if x[0] < 2.0 { (5.0, 1) } else { (f64::NAN, NO_ACTION) })?;
    let text = serde_json::to_string(&solution)?;
    for solution in [solution, serde_json::from_str(&text)?] {
        assert_eq!((solution.value(&[1.75])?, solution.action(&[1.75])?), (5.0, &[10.0][..]));
        assert!(matches!(solution.value(&[2.5]), Err(Error::NoData { .. })));
        assert!(matches!(solution.action(&[2.5]), Err(Error::NoData { .. })));
    }
    assert!(serde_json::from_str::<Solution>(&text.replace("65535", "3")).is_err());
    Ok(())
}

#[test]
fn a_query_allocates_nothing() -> Outcome {
    let solution = scheme(&CarOnHill::default(), 17)?.solve(&CarOnHill::default())?;
    let counted = allocation_counter::measure(|| {
        for state in [[0.1, 0.2], [-0.99, 2.9]] {
            assert!(solution.value(&state).is_ok() && solution.act(0, &state, &mut [0.0]).is_ok());
        }
    });
    assert_eq!(counted.count_total, 0);
    assert_eq!(allocation_counter::measure(|| drop(std::hint::black_box(vec![1]))).count_total, 1);
    Ok(())
}

#[test]
fn each_node_keeps_its_own_action_even_beside_a_bad_exit() -> Outcome {
    let solution = scheme(&CarOnHill::default(), 31)?.solve(&CarOnHill::default())?;
    let nodes = solution.policy().into_iter().zip(&solution.parts().frontier).enumerate();
    for (node, (&action, _)) in nodes.filter(|(_, (_, in_exit))| !**in_exit) {
        let own = solution.actions().table()[[action.into(), 0]];
        assert_eq!(solution.action(&solution.grid().state(node))?, [own]);
    }
    Ok(())
}

#[test]
fn an_enclosure_holds_every_action_in_its_box() -> Outcome {
    let solution = scheme(&Pendulum::default(), 40)?.solve(&Pendulum::default())?;
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    let mut narrow = 0;
    for _ in 0..500 {
        let states = [10.0, 7.0].map(|reach| {
            let lower = random.random_range(-reach..reach);
            Interval::new(lower, lower + random.random_range(0.0..0.6))
        });
        let mut actions = [Interval::ALL];
        assert!(solution.enclose(0, &states, &mut actions));
        narrow += usize::from(actions[0].width() == 0.0);
        for _ in 0..20 {
            let state = states.map(|range| random.random_range(range.lower..=range.upper));
            assert!(actions[0].contains(solution.action(&state)?[0]), "{state:?}");
        }
    }
    assert!(narrow > 100, "{narrow}");
    Ok(())
}

fn estimate(system: &dyn ContinuousBenchmark, nodes: usize) -> Outcome<(Solution, GridError)> {
    let scheme = scheme(system, nodes)?;
    let solution = scheme.solve(system)?;
    let error =
        GridError::estimate(&solution, |grid| scheme.clone().with_grid(grid).solve(system))?;
    Ok((solution, error))
}

#[test]
fn the_estimated_grid_error_is_near_the_true_one() -> Outcome {
    let systems: [(&dyn ContinuousBenchmark, _, _); 3] = [
        (&Corridor::default(), 129, 1.1),
        (&Corridor::default(), 100, 1.1),
        (&Whirl::default(), 73, 2.5),
    ];
    for (system, nodes, factor) in systems {
        let (solution, error) = estimate(system, nodes)?;
        let truth = true_error(system, solution.grid(), solution.values());
        let ratio = error.max.estimate.ok_or("no estimate")? / truth;
        assert!((1.0 / factor..factor).contains(&ratio), "{nodes}: {error:?} for {truth}");
        assert!(truth > 100.0 * solution.error_bound());
    }
    let on = |threads| on_threads(threads, || estimate(&Whirl::default(), 140).unwrap().1);
    assert_eq!(on(1), on(3));
    Ok(())
}

#[test]
fn a_jump_in_the_value_has_no_estimate_at_the_worst_node() -> Outcome {
    // All drifts to the right, and only the upper part of that side pays.
    let drift = System::new(|_, _, rate| rate.copy_from_slice(&[1.0, 0.3]))
        .with_exit(|x| (x[0] >= 1.0).then_some(f64::from(x[1] > 0.51)));
    let grid = Grid::new([(Axis::walls(0.0, 1.0), 129); 2])?;
    let scheme = Scheme::new(grid, Actions::of(&[0.0])?, 0.1)?;
    let solve = |grid| scheme.clone().with_grid(grid).solve(&drift);
    let error = GridError::estimate(&scheme.solve(&drift)?, solve)?;
    assert!(error.max.estimate.is_none() && error.mean.estimate.is_some(), "{error:?}");
    assert!(GridError::estimate(&solve(scheme.grid().with_shape(&[129, 5])?)?, solve).is_err());
    Ok(())
}

#[test]
fn the_noisy_regulator_converges_to_its_closed_form() -> Outcome {
    let system = LinearQuadratic::noisy();
    let mut errors = Vec::new();
    for nodes in [33, 65, 129, 257] {
        let facts = system.facts()?;
        let grid = scheme(&system, nodes)?.grid().clone();
        let actions = Actions::of(&Axis::walls(-2.0, 2.0).points(nodes / 4 + 1))?;
        let solution = Scheme::new(grid, actions, facts.discount_rate)?.solve(&system)?;
        let truth = |_, x: &[f64]| system.value(x).filter(|_| x.iter().all(|x| x.abs() <= 0.5));
        errors.push(distance(solution.grid(), solution.values(), truth));
    }
    println!("{errors:?}");
    assert!(errors.windows(2).all(|pair| (1.8..2.6).contains(&(pair[0] / pair[1]))), "{errors:?}");
    // The noise alone is worth more than this.
    assert!(errors[3] < -0.3 * system.value(&[0.0, 0.0]).ok_or("no value")?, "{errors:?}");
    Ok(())
}

#[test]
fn the_grid_that_a_refusal_suggests_does_fit() -> Outcome {
    // No two lines or actions share a table, so that the tables are most of the need.
    let knotted = System::new(|x, u, rate| rate.fill((x[0] * x[1] * u[0]).sin()));
    let actions = Actions::of(&Axis::walls(1.0, 9.0).points(30))?;
    let grid = Grid::new([(Axis::walls(0.0, 1.0), 100_000); 2])?;
    let scheme = Scheme::new(grid, actions, 1.0)?.with_memory_limit(20 << 20);
    let Err(Error::TooLarge { needed, would_fit, .. }) = scheme.discretise(&knotted) else {
        return Err("it was not refused".into());
    };
    assert!(needed > 1e10 * 30.0 * 8.0 && would_fit[0] > 100, "{needed} {would_fit:?}");
    let grid = scheme.grid().with_shape(&would_fit)?;
    scheme.with_grid(grid).discretise(&knotted)?;
    Ok(())
}
