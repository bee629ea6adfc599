//! The plain operator of equations (6) to (8).

use hjb_fd::ndarray::ArrayD;
use hjb_fd::{Actions, Axis, Form, Grid, Operator, Order, Scheme, System};
use sim::{ContinuousBenchmark, Pendulum, Whirl};

use crate::support::{Outcome, distance, scheme};

#[test]
fn one_application_is_equation_4_as_printed() -> Outcome {
    let system =
        System::new(|_, _, rate| rate.copy_from_slice(&[3.0, -1.0])).with_reward(|_, _| 2.0);
    let grid = Grid::new([(Axis::periodic(0.0, 1.5), 3); 2])?;
    let scheme = Scheme::new(grid, Actions::of(&[0.0])?, 0.4)?.with_form(Form::Printed);
    let values = ArrayD::from_shape_fn(vec![3, 3], |at| (10 * at[0] + at[1]) as f64);
    let applied = Operator::new(&scheme.discretise(&system)?)?.apply(values.view())?;
    let holding_time: f64 = 0.5 / 4.0;
    let expected = (-0.4 * holding_time).exp() * (0.75 * 21.0 + 0.25 * 10.0) + holding_time * 2.0;
    assert!((applied[[1, 1]] - expected).abs() < 1e-13);
    Ok(())
}

#[test]
fn every_order_contracts_to_the_fast_solvers_answer() -> Outcome {
    let noisy = Pendulum { noise: 1.0, discount_rate: 2.0, ..Pendulum::default() };
    let cases: [(&dyn ContinuousBenchmark, Form); 2] =
        [(&Whirl::default(), Form::Printed), (&noisy, Form::Regular)];
    for (system, form) in cases {
        let scheme = scheme(system, 19)?.with_form(form);
        let (exact, operator) =
            (scheme.solve(system)?, Operator::new(&scheme.discretise(system)?)?);
        let truth: Vec<f64> = exact.values().iter().copied().collect();
        let error =
            |values: &ArrayD<f64>| distance(exact.grid(), values.view(), |i, _| Some(truth[i]));
        let factor = operator.contraction_factor();
        for order in [Order::Synchronous, Order::GaussSeidel, Order::Asynchronous { seed: 1 }] {
            // From the second iterate on, the frontier has its values.
            let start = ArrayD::from_elem(vec![19, 19], 3.0);
            let iterates: Vec<_> =
                operator.iterates(start.view(), order)?.skip(1).take(400).collect();
            for pair in iterates.windows(2) {
                assert!(error(&pair[1]) <= factor * error(&pair[0]) + 2.0 * exact.error_bound());
            }
            assert!(error(&iterates[399]) < 2.0 * exact.error_bound(), "{order:?}");
            let bracket = operator.bracket(iterates[3].view())?;
            assert!(
                (&exact.values() - &iterates[3]).iter().all(|&gap| gap <= bracket.upper + 1e-5)
            );
            assert!(-bracket.lower >= error(&iterates[3]).min(1.0));
        }
    }
    Ok(())
}

#[test]
fn the_contraction_factor_is_within_that_of_equation_8() -> Outcome {
    let whirl = Whirl::default();
    let model = scheme(&whirl, 37)?.with_form(Form::Printed).discretise(&whirl)?;
    let (factor, facts) = (Operator::new(&model)?.contraction_factor(), whirl.facts()?);
    let loss = facts.discount_rate / 16.0 / facts.constants.greatest_speed;
    assert!((1.0 - 1.1 * loss..=1.0 - loss / 2.0).contains(&factor), "{factor}");
    Ok(())
}

#[test]
fn the_greedy_action_of_the_solution_is_its_policy() -> Outcome {
    let corridor = sim::Corridor::default();
    let scheme = scheme(&corridor, 21)?;
    let greedy =
        Operator::new(&scheme.discretise(&corridor)?)?.greedy(scheme.solve(&corridor)?.values())?;
    assert_eq!((greedy[[2]], greedy[[10]]), (0, 1));
    Ok(())
}

#[test]
fn finer_action_sets_hold_coarser_ones() -> Outcome {
    let ranges = [Axis::periodic(0.0, 6.0), Axis::walls(-1.0, 2.0)];
    let (coarse, fine) = (Actions::nested(&ranges, 1.0)?, Actions::nested(&ranges, 0.3)?);
    assert_eq!((coarse.count(), fine.count()), (8 * 5, 32 * 17));
    assert!(coarse.table().outer_iter().all(|u| fine.table().outer_iter().any(|v| u == v)));
    Ok(())
}
