//! The fast solver against the literal equations and against closed forms.

use std::ops::ControlFlow;

use hjb_fd::{
    Actions, Axis, ContinuousSystem, Edge, Error, Exit, Feedback, Form, Grid, Scheme, Solution,
    Solver, Stop, System,
};
use rand::{RngExt, SeedableRng};
use sim::{CarOnHill, CartPole, ContinuousBenchmark, Corridor, DubinsCar, Pendulum, Whirl};

use crate::literal::Literal;
use crate::support::{Outcome, on_threads, scheme, true_error};

/// A system of random waves, with any mix of edges, noise and a hole that ends a run.
struct Waves {
    axes: Vec<Axis>,
    /// For each rate, each noise and the reward: a size, a phase, and a factor on each input.
    terms: Vec<Vec<f64>>,
    hole: f64,
    size: f64,
    level: f64,
}

impl Waves {
    /// The system, a scheme of about `nodes` nodes, and its discount rate.
    fn random(seed: u64, nodes: f64) -> Outcome<(Self, Scheme, f64)> {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let dimension = random.random_range(1..=5_u32) as usize;
        let mut pick =
            |choices: &[f64]| choices[random.random_range(0..choices.len() as u32) as usize];
        let edges =
            [[Edge::Periodic; 2], [Edge::Wall; 2], [Edge::Wall, Edge::Exit], [Edge::Exit; 2]];
        let axis = |_| Axis {
            low: -1.0,
            high: 1.0,
            edges: edges[pick(&[0., 0., 1., 1., 2., 3.]) as usize],
        };
        let axes: Vec<Axis> = (0..dimension).map(axis).collect();
        let along = |&axis| {
            let count = nodes.powf(1.0 / dimension as f64) * pick(&[0.4, 0.8, 1.0, 1.0, 1.3]);
            (axis, (count as usize).max(2))
        };
        let grid = Grid::new(axes.iter().map(along))?;
        let term = |term: usize| {
            let noise = (dimension..2 * dimension).contains(&term);
            let size =
                if noise { pick(&[0.0, 0.0, 0.0, 0.3]) } else { pick(&[0.0, 0.1, 1.0, 1.0, 5.0]) };
            let phase = pick(&[0.0, 0.7, 2.0]);
            let factors = (0..=dimension).map(|_| pick(&[0.0, 0.0, -1.0, 1.3, 3.0]));
            [size, phase].into_iter().chain(factors).collect()
        };
        let terms = (0..=2 * dimension).map(term).collect();
        let actions =
            Actions::of(&Axis::walls(-1.0, 1.0).points(pick(&[1., 2., 3., 9.]) as usize))?;
        let discount_rate = pick(&[0.01, 0.3, 0.3, 20.0]);
        let (hole, size) = (pick(&[0.0, 0.0, 0.4]), pick(&[1e-9, 1.0, 1.0, 1e12]));
        let waves = Self { axes, terms, hole, size, level: pick(&[0.0, 0.0, -30.0]) };
        Ok((waves, Scheme::new(grid, actions, discount_rate)?, discount_rate))
    }

    fn wave(&self, term: usize, state: &[f64], action: &[f64]) -> f64 {
        let term = &self.terms[term];
        let angle: f64 = state.iter().chain(action).zip(&term[2..]).map(|(x, k)| x * k).sum();
        term[0] * (term[1] + angle).sin()
    }
}

impl ContinuousSystem for Waves {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        rate.iter_mut().enumerate().for_each(|(i, rate)| *rate = self.wave(i, state, action));
    }

    fn diffusion(&self, state: &[f64], action: &[f64], noise: &mut [f64]) {
        noise.iter_mut().zip(state.len()..).for_each(|(to, i)| *to = self.wave(i, state, action));
    }

    fn reward(&self, state: &[f64], action: &[f64]) -> f64 {
        self.size * (self.level + self.wave(2 * state.len(), state, action))
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        let leaves = |(x, axis): (&f64, &Axis)| {
            x.abs() >= 1.0 && axis.edges[usize::from(*x > 0.0)] == Edge::Exit
        };
        let in_hole = state.iter().all(|x| (x - 0.3).abs() < self.hole);
        let reward = self.size * (1.0 + state[0]);
        (in_hole || state.iter().zip(&self.axes).any(leaves)).then_some(Exit { index: 0, reward })
    }
}

fn flat(solution: &Solution) -> Vec<f64> {
    solution.values().iter().copied().collect()
}

/// Checks the solver's claims by the literal equations, which needs no exact solution.
fn assert_certified(solution: &Solution, literal: &Literal, context: &str) {
    let (values, bracket) = (flat(solution), solution.bracket());
    for (node, &action) in solution.policy().iter().enumerate() {
        let (best, chosen) =
            (literal.best(&values, node).1, literal.gain(&values, node, action.into()));
        // The values were rounded once more on their way out, and the equations magnify that.
        let slack = solution.error_bound() + 1e-8 * values[node].abs();
        assert!(bracket.lower - slack <= chosen && best <= bracket.upper + slack, "{context}");
    }
}

#[test]
fn the_bracket_holds_the_exact_solution_of_random_schemes() -> Outcome {
    for seed in 0..400 {
        let (system, scheme, discount_rate) = Waves::random(seed, 120.0)?;
        let (model, exact) =
            (scheme.discretise(&system)?, Literal::new(&scheme, &system, discount_rate).solve());
        let size = exact.iter().fold(0.0_f64, |size, value| size.max(value.abs()));
        let range = exact.iter().fold(f64::MIN, |a, &b| a.max(b))
            - exact.iter().fold(f64::MAX, |a, &b| a.min(b));
        let converged = Solver::new().solve(&model)?;
        assert!(converged.error_bound() <= 1.01e-6 * range + 1e-12 * size, "seed {seed}");
        let early = match Solver::new().with_max_sweeps(1).solve(&model) {
            Err(Error::Unfinished(best)) => *best,
            other => other?,
        };
        for solution in [converged, early] {
            let (bracket, slack) = (solution.bracket(), 2e-10 * size);
            for (exact, value) in exact.iter().zip(solution.values()) {
                let within = bracket.lower - slack..=bracket.upper + slack;
                assert!(within.contains(&(exact - value)), "seed {seed}");
            }
        }
    }
    Ok(())
}

#[test]
fn grids_large_enough_for_every_fast_path_meet_the_literal_equations() -> Outcome {
    for seed in 1000..1040 {
        let (system, scheme, discount_rate) = Waves::random(seed, 25_000.0)?;
        let literal = Literal::new(&scheme, &system, discount_rate);
        assert_certified(&scheme.solve(&system)?, &literal, &format!("seed {seed}"));
    }
    Ok(())
}

#[test]
fn long_horizons_with_many_places_to_settle_converge_quickly() -> Outcome {
    use std::f64::consts::PI;
    let (walls, ring) = (Axis::walls(-1.0, 1.0), Axis::periodic(-1.0, 1.0));
    let in_band = |x: &[f64], _: &[f64]| f64::from((x[0] - 0.5).abs() < 0.2);
    let saddles = System::new(|x, u, rate| {
        rate.copy_from_slice(&[(PI * x[1]).sin(), 10.0 * ((PI * x[0]).sin() + u[0] * x[1])]);
    });
    let basins =
        System::new(|x, u, rate| rate[0] = 10.0 * (x[0] * x[0] - (PI * x[0]).sin() + 3.0 * u[0]))
            .with_exit(|x| ((x[0] - 0.3).powi(2) < 0.06).then_some(1.0));
    for (system, axes, levels, discount_rate) in [
        (saddles.with_reward(in_band), vec![(walls, 141), (ring, 141)], 9, 0.01),
        (basins.with_reward(|x, _| (3.0 * x[0]).cos()), vec![(walls, 20_000)], 3, 0.001),
    ] {
        let scheme =
            Scheme::new(Grid::new(axes)?, Actions::of(&walls.points(levels))?, discount_rate)?;
        let solution = Solver::new().with_max_sweeps(3000).solve(&scheme.discretise(&system)?)?;
        assert_certified(&solution, &Literal::new(&scheme, &system, discount_rate), "");
    }
    Ok(())
}

#[test]
fn a_systems_promises_and_the_thread_count_change_nothing() -> Outcome {
    let noisy = Pendulum { noise: 0.5, ..Pendulum::default() };
    let cases: [(&dyn ContinuousBenchmark, usize); 5] = [
        (&Pendulum::default(), 200),
        (&noisy, 150),
        (&CarOnHill::default(), 201),
        (&DubinsCar::default(), 33),
        (&CartPole::default(), 14),
    ];
    for (case, (system, nodes)) in cases.into_iter().enumerate() {
        let scheme = scheme(system, nodes)?;
        let solution = on_threads(1, || scheme.solve(system))?;
        assert!(solution == on_threads(3, || scheme.solve(system))?, "case {case}");
        let literal = Literal::new(&scheme, system, system.facts()?.discount_rate);
        assert_certified(&solution, &literal, &format!("case {case}"));
    }
    Ok(())
}

#[test]
fn the_printed_form_is_exact_in_a_corridor_and_the_default_is_first_order() -> Outcome {
    let corridor = Corridor::default();
    let error = |form, nodes| -> Outcome<f64> {
        let scheme = scheme(&corridor, nodes)?.with_form(form);
        let solution = Solver::new().with_tolerance(1e-12).solve(&scheme.discretise(&corridor)?)?;
        Ok(true_error(&corridor, solution.grid(), solution.values()))
    };
    assert!(error(Form::Printed, 17)? < 1e-11);
    let ratio = error(Form::Regular, 129)? / error(Form::Regular, 257)?;
    assert!((ratio - 2.0).abs() < 0.05, "{ratio}");
    Ok(())
}

#[test]
fn the_whirl_has_the_errors_that_an_independent_solver_found() -> Outcome {
    let whirl = Whirl { headings: 32, ..Whirl::default() };
    for (nodes, expected) in [(19, 0.044), (37, 0.028), (73, 0.017), (145, 0.0094)] {
        let solution = scheme(&whirl, nodes)?.solve(&whirl)?;
        let error = true_error(&whirl, solution.grid(), solution.values());
        assert!((error / expected - 1.0).abs() < 0.04, "{nodes}: {error}");
    }
    Ok(())
}

#[test]
fn the_printed_form_refuses_an_equilibrium() -> Outcome {
    let pendulum = Pendulum::default();
    let grid = Grid::new(pendulum.facts()?.axes().into_iter().zip([16, 17]))?;
    let printed = scheme(&pendulum, 2)?.with_grid(grid).with_form(Form::Printed);
    let Err(Error::TooSlow { state, action, .. }) = printed.solve(&pendulum) else { panic!() };
    assert_eq!((state[1], action[0]), (0.0, 0.0));
    Ok(())
}

#[test]
fn a_flat_value_converges() -> Outcome {
    let circling = System::new(|x, u, rate| rate.copy_from_slice(&[x[1], u[0] - x[0]]))
        .with_reward(|_, _| 0.7);
    let grid = Grid::new([(Axis::walls(-1.0, 1.0), 90); 2])?;
    let solution = Scheme::new(grid, Actions::of(&[-1.0, 1.0])?, 0.01)?.solve(&circling)?;
    assert!(solution.values().iter().all(|value| (value - 70.0).abs() < 1e-10));
    Ok(())
}

#[test]
fn a_run_that_must_stop_keeps_its_best_answer() -> Outcome {
    let pendulum = Pendulum::default();
    let model = scheme(&pendulum, 100)?.discretise(&pendulum)?;
    let exact = Solver::new().solve(&model)?;
    let halt = |_| ControlFlow::Break(());
    for (solver, stop) in [
        (Solver::new().with_max_sweeps(3), Stop::OutOfSweeps),
        (Solver::new().with_observer(&halt), Stop::Interrupted),
    ] {
        let Err(Error::Unfinished(best)) = solver.solve(&model) else { panic!("it finished") };
        assert_eq!(best.stop(), stop);
        assert!((&exact.values() - &best.values()).iter().all(|&gap| best.bracket().contains(gap)));
    }
    assert_eq!(Solver::new().with_start(&exact).with_tolerance(1e-5).solve(&model)?.sweeps(), 0);
    Ok(())
}

#[test]
fn a_given_policy_has_its_own_value() -> Outcome {
    let corridor = Corridor::default();
    let scheme = scheme(&corridor, 11)?.with_form(Form::Printed);
    let model = scheme.discretise_under(&corridor, &Feedback::new(|_, u| u[0] = -0.5))?;
    assert!((Solver::new().solve(&model)?.value(&[0.8])? - (-1.6_f64).exp()).abs() < 1e-6);
    Ok(())
}

#[test]
fn faults_in_a_system_are_placed() -> Outcome {
    let scheme = |axis| Scheme::new(Grid::new([(axis, 11)])?, Actions::of(&[1.0])?, 1.0);
    let singular = || System::new(|x, _, rate| rate[0] = 1.0 / x[0]);
    let error = scheme(Axis::walls(0.0, 1.0))?.solve(&singular()).unwrap_err();
    assert!(matches!(error, Error::NotFinite { state, .. } if state == [0.0]));

    let guarded = singular().with_exit(|x| (x[0] <= 0.0).then_some(0.0));
    scheme(Axis::walls(0.0, 1.0))?.solve(&guarded)?;
    let error = scheme(Axis::exits(0.0, 1.0))?.solve(&guarded).unwrap_err();
    assert!(matches!(error, Error::UncoveredExit { state, .. } if state == [1.0]));
    Ok(())
}
