//! The exact answers, against the equation that they solve and against simulation.

use sim::*;

use crate::continuous_systems;

/// States spread through the window, on no line of symmetry.
fn states(facts: &ContinuousFacts) -> Vec<Vec<f64>> {
    let state = |k: u32| -> Vec<f64> {
        let along = |(axis, prime): (Axis, f64)| {
            axis.low + (axis.high - axis.low) * (f64::from(k) * prime.sqrt()).fract()
        };
        facts.axes().into_iter().zip([2.0, 3.0]).map(along).collect()
    };
    (1..).map(state).filter(|state| facts.in_window(state)).take(20).collect()
}

fn closed_forms() -> Vec<(&'static str, Box<dyn ContinuousBenchmark>)> {
    let mut systems = continuous_systems();
    systems.retain(|(_, system)| system.value(&system.facts().unwrap().start).is_some());
    assert_eq!(systems.len(), 5);
    let cheap = LinearQuadratic { effort_cost: 0.1, noise: 0.0, discount_rate: 0.6 };
    systems.push(("cheap effort", Box::new(cheap)));
    systems
}

#[test]
fn each_closed_form_solves_the_hjb_equation_with_its_own_action() {
    const STEP: f64 = 1e-4;
    for (name, system) in closed_forms() {
        let facts = system.facts().unwrap();
        let levels = if facts.action.finite { facts.action.levels } else { 500 };
        for state in states(&facts).iter().filter(|state| system.exit(state).is_none()) {
            let value = system.value(state).unwrap();
            let residual = |u: f64| {
                let (mut rate, mut noise) = (state.clone(), state.clone());
                system.rate(state, &[u], &mut rate);
                system.diffusion(state, &[u], &mut noise);
                let along = |axis: usize| {
                    let [below, above] = [-STEP, STEP].map(|shift| {
                        let mut moved = state.clone();
                        moved[axis] += shift;
                        system.value(&moved).unwrap()
                    });
                    let bend = (above - 2.0 * value + below) / (STEP * STEP);
                    rate[axis] * (above - below) / (2.0 * STEP) + noise[axis].powi(2) * bend / 2.0
                };
                let change: f64 = (0..state.len()).map(along).sum();
                system.reward(state, &[u]) + change - facts.discount_rate * value
            };
            assert!(residual(system.act(state)).abs() < 1e-4, "{name} at {state:?}");
            let actions = facts.action.axis.points(levels);
            assert!(actions.into_iter().all(|u| residual(u) < 1e-4), "{name} at {state:?}");
        }
    }
}

#[test]
fn the_optimal_action_earns_the_value_in_a_sampled_system() {
    for (name, system) in closed_forms() {
        let facts = system.facts().unwrap();
        if facts.stochastic || name == "double integrator" {
            continue;
        }
        let sampled = Sampled::new(&*system, 0.005).unwrap();
        for state in states(&facts).iter().filter(|state| system.exit(state).is_none()) {
            let earned = sampled.true_return(&sampled.feedback(), state, 4000).unwrap();
            let value = system.value(state).unwrap();
            assert!((earned - value).abs() < 1e-4, "{name} at {state:?}: {earned}, not {value}");
        }
    }
}

#[test]
fn the_double_integrator_comes_to_rest_when_its_value_says() {
    let system = DoubleIntegrator::default();
    // Speeding up for one unit of time and braking for another covers a distance of 1.
    assert_eq!(system.value(&[1.0, 0.0]), Some((-0.5 * 2.0_f64).exp()));
    assert_eq!(system.value(&[-0.5, 1.0]), Some((-0.5_f64).exp()));
    assert_eq!(system.value(&[1.5, 1.5]), Some(0.0));
}

#[test]
fn the_rules_of_thumb_do_their_jobs() {
    let run = |system: &dyn ContinuousBenchmark| {
        let (sampled, mut state) =
            (Sampled::new(system, 0.01).unwrap(), system.facts().unwrap().start);
        for _ in 0..2000 {
            sampled.step(&state.clone(), &[system.act(&state)], &mut state);
        }
        (system.exit(&state).map(|exit| exit.reward), state)
    };
    assert_eq!(run(&CarOnHill::default()).0, Some(1.0));
    assert_eq!(run(&DubinsCar::default()).0, Some(1.0));
    assert!(run(&Pendulum::default()).1[0].abs() < 0.01);
    assert!(run(&CartPole::default()).1[2].abs() < 0.05);
}

#[test]
fn true_returns_match_those_worked_out_by_other_means() {
    let of = |system: &dyn DiscreteBenchmark| {
        let facts = system.facts().unwrap();
        system.true_return(&system.feedback(), &facts.start, facts.horizon).unwrap()
    };
    assert!((of(&DampedPendulum::default()) + 7.4387).abs() < 5e-5);
    assert!((of(&DampedPendulum::unclipped()) + 7.4387).abs() < 5e-5);
    assert_eq!([of(&Counterexample::OpenLoop), of(&Counterexample::ClosedLoop)], [-2.0; 2]);
    let free = LinearMap { feedback: 0.0, ..LinearMap::contracting(4) };
    assert!((of(&free) + 0.5 * (1.0 - 0.8_f64.powi(5)) / 0.2).abs() < 1e-12);
}

#[test]
fn the_counterexamples_weights_have_the_declared_slopes() {
    for example in [Counterexample::OpenLoop, Counterexample::ClosedLoop] {
        let log = example.log().unwrap();
        let weights = |x: f64, u: f64| {
            let distances = (&log.states() - x).abs() + (&log.actions() - u).abs();
            let heights = distances.mapv(|d| (1.0 - d / Counterexample::BANDWIDTH).max(0.0));
            &heights / heights.sum()
        };
        // The weights change fastest where the kernel has the fewest samples under it.
        let (step, top) = (1e-8, example.facts().unwrap().action.axis.high);
        let (mut single, mut total) = (0.0_f64, 0.0_f64);
        for (x, u) in
            (0..=25).flat_map(|i| [0.0, 0.01, 0.2, 0.5].map(|u| (f64::from(i) / 100.0, u * top)))
        {
            for shift in [step, -step].into_iter().filter(|shift| x + shift >= 0.0) {
                let change = (weights(x + shift, u) - weights(x, u)).abs() / step;
                single = single.max(change.fold(0.0, |most, &c| c.max(most)));
                total = total.max(change.sum());
            }
        }
        for (found, declared) in
            [(single, example.weight_slope()), (total, example.total_weight_slope())]
        {
            assert!(
                (0.98..1.0001).contains(&(found / declared)),
                "{example:?}: {found}, not {declared}"
            );
        }
    }
}
