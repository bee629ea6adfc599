//! Every declared constant holds, and is nearly attained.

use control_core::Norm;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use sim::{Action, *};

use crate::{continuous_systems, discrete_systems};

/// The greatest value that a random search finds on a box. NaN marks a point that does not count.
fn supremum(axes: &[Axis], function: impl Fn(&[f64]) -> f64) -> f64 {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let mut climb = || {
        let (mut best, mut place) = (f64::NEG_INFINITY, vec![0.0; axes.len()]);
        for step in 0..2500 {
            let reach = 0.5_f64.powf(random.random_range(0.0..10.0));
            let mut moved = |(axis, &x): (&Axis, &f64)| {
                let (width, share) = (axis.high - axis.low, random.random::<f64>());
                match step {
                    0..300 => axis.low + width * share,
                    _ if random.random_bool(0.5) => x,
                    _ => (x + width * reach * (share - 0.5)).clamp(axis.low, axis.high),
                }
            };
            let point: Vec<f64> = axes.iter().zip(&place).map(&mut moved).collect();
            let value = function(&point);
            if value > best {
                (best, place) = (value, point);
            }
        }
        best
    };
    (0..6).map(|_| climb()).fold(f64::NEG_INFINITY, f64::max)
}

/// The greatest `change(a, b, rest)` over the distance from a to b, for pairs near and far.
fn slope(
    axes: &[Axis],
    norm: Norm,
    rest: &[Axis],
    change: impl Fn(&[f64], &[f64], &[f64]) -> f64,
) -> f64 {
    let width = axes.len();
    let (direction, log_length) = (vec![Axis::walls(-1.0, 1.0); width], [Axis::walls(-3.0, 0.7)]);
    let found = supremum(&[axes, &direction, &log_length, rest].concat(), |point| {
        let (a, length) = (&point[..width], 10_f64.powf(point[2 * width]));
        let end = |i: usize| (a[i] + length * point[width + i]).clamp(axes[i].low, axes[i].high);
        let b: Vec<f64> = (0..width).map(end).collect();
        let distance = between(norm, a, &b);
        if distance < 1e-4 { f64::NAN } else { change(a, &b, &point[2 * width + 1..]) / distance }
    });
    found.max(0.0)
}

fn between(norm: Norm, a: &[f64], b: &[f64]) -> f64 {
    norm.length(a.iter().zip(b).map(|(a, b)| a - b))
}

#[track_caller]
fn assert_tight(system: &str, constant: &str, declared: f64, found: f64) {
    let message = format!("{system}: {constant} is declared as {declared}, and {found} was found");
    assert!(found <= declared + 1e-9 * (1.0 + declared), "{message}");
    assert!(found >= 0.98 * declared, "{message}");
}

/// One of the things that a state and an action give.
type Part<'a> = &'a dyn Fn(&[f64], &[f64]) -> Vec<f64>;

fn check_discrete(name: &str, system: &dyn DiscreteBenchmark) {
    let facts = system.facts().unwrap();
    let (lipschitz, norm) = (facts.lipschitz.unwrap(), Norm::Euclidean);
    // A system that leaves its box claims its constants everywhere.
    let wider = |axis: Axis| Axis::walls(4.0 * axis.low, 4.0 * axis.high);
    let states: Vec<Axis> =
        facts.axes().into_iter().map(|a| if facts.invariant { a } else { wider(a) }).collect();
    let actions = [facts.action.axis];
    let step = |x: &[f64], u: &[f64]| {
        let mut next = x.to_vec();
        (system.step(x, u, &mut next), next)
    };
    let check = |what: &str, declared: Option<Slopes>, part: Part<'_>| {
        let Some(declared) = declared else { return };
        let found =
            slope(&states, norm, &actions, |a, b, u| between(norm, &part(a, u), &part(b, u)));
        assert_tight(name, &format!("the {what}'s slope in the state"), declared.state, found);
        let found =
            slope(&actions, norm, &states, |a, b, x| between(norm, &part(x, a), &part(x, b)));
        assert_tight(name, &format!("the {what}'s slope in the action"), declared.action, found);
    };
    check("next state", lipschitz.dynamics, &|x, u| step(x, u).1);
    check("step", lipschitz.step, &|x, u| step(x, u).1.iter().zip(x).map(|(y, x)| y - x).collect());
    check("reward", Some(lipschitz.reward), &|x, u| vec![step(x, u).0]);

    let found = slope(&states, norm, &[Axis::walls(0.0, 20.0)], |a, b, stage| {
        (system.act(stage[0] as usize, a) - system.act(stage[0] as usize, b)).abs()
    });
    assert_tight(name, "the policy's slope", lipschitz.policy.unwrap(), found);

    let pairs = [&actions[..], &states].concat();
    if let Some(declared) = facts.reward_bound {
        assert_tight(name, "A", declared, supremum(&pairs, |p| step(&p[1..], &p[..1]).0.abs()));
    }
    let overshoot = supremum(&pairs, |point| {
        let next = step(&point[1..], &point[..1]).1;
        let beyond = |(y, axis): (&f64, Axis)| (y - axis.high).max(axis.low - y);
        next.iter().zip(facts.axes()).map(beyond).fold(f64::MIN, f64::max)
    });
    assert_eq!(overshoot <= 1e-12, facts.invariant, "{name}");
}

/// The action that a point of its axis stands for.
fn allowed(action: &Action, u: f64) -> [f64; 1] {
    let values = action.values().into_iter();
    let nearest = values.min_by(|a, b| (a - u).abs().total_cmp(&(b - u).abs())).unwrap();
    [if action.finite { nearest } else { u }]
}

fn check_continuous(name: &str, system: &dyn ContinuousBenchmark) {
    let facts = system.facts().unwrap();
    let (constants, states, norm) = (facts.constants, facts.axes(), Norm::One);
    let actions = [facts.action.axis];
    let outside = |x: &[f64]| system.exit(x).is_some();
    let rate = |x: &[f64], u: &[f64]| {
        let mut rate = x.to_vec();
        system.rate(x, &allowed(&facts.action, u[0]), &mut rate);
        if outside(x) { vec![f64::NAN] } else { rate }
    };
    let reward = |x: &[f64], u: &[f64]| system.reward(x, &allowed(&facts.action, u[0]));
    let pairs = [&actions[..], &states].concat();
    let speed = |point: &[f64]| norm.length(rate(&point[1..], &point[..1]));
    assert_tight(name, "M_f", constants.greatest_speed, supremum(&pairs, speed));
    let least = -supremum(&pairs, |point| -speed(point));
    let declared = constants.least_speed;
    let near = declared - 1e-9..=declared + 0.01 * constants.greatest_speed;
    assert!(near.contains(&least), "{name}: m_f is {declared}, and {least} was found");
    let found = supremum(&pairs, |point| reward(&point[1..], &point[..1]).abs());
    assert_tight(name, "M_r", constants.greatest_reward, found);
    let found = slope(&states, norm, &actions, |a, b, u| (reward(a, u) - reward(b, u)).abs());
    assert_tight(name, "L_r", constants.reward_slope, found);

    let found = slope(&states, norm, &actions, |a, b, u| between(norm, &rate(a, u), &rate(b, u)));
    match constants.rate_slope {
        Some(declared) => assert_tight(name, "L_f", declared, found),
        None => assert!(found > 300.0, "{name}: f should jump, but its slope is {found}"),
    }

    // Exits can be single points, which a random search would never meet.
    let mesh: Vec<Vec<f64>> = states.iter().map(|axis| axis.points(17)).collect();
    let mut exits = Vec::new();
    control_core::for_each_point(&mesh.iter().map(Vec::as_slice).collect::<Vec<_>>(), |_, x| {
        exits.extend(system.exit(x).map(|exit| (x.to_vec(), exit.reward)));
    });
    let from = |(a, r): &(Vec<f64>, f64)| {
        exits.iter().map(|(b, s)| (r - s).abs() / between(norm, a, b)).fold(0.0, f64::max)
    };
    let found = exits.iter().map(from).fold(0.0, f64::max);
    match constants.exit_slope {
        Some(declared) => assert_tight(name, "L_R", declared, found),
        None => assert!(found > 5.0, "{name}: R should jump, but its slope is {found}"),
    }
}

#[test]
fn the_usual_discrete_systems_meet_their_constants() {
    discrete_systems().iter().for_each(|(name, system)| check_discrete(name, &**system));
}

#[test]
fn the_usual_continuous_systems_meet_their_constants() {
    continuous_systems().iter().for_each(|(name, system)| check_continuous(name, &**system));
}

#[test]
fn the_damped_pendulum_has_the_constants_of_its_problem_files() {
    let constants = |system: DampedPendulum| system.facts().unwrap().lipschitz.unwrap();
    let round_up = |value: f64| (value * 1e4).ceil() / 1e4;
    assert_eq!(round_up(constants(DampedPendulum::default()).dynamics.unwrap().state), 1.0304);
    assert_eq!(round_up(constants(DampedPendulum::unclipped()).step.unwrap().state), 0.2562);
    assert_eq!(round_up(constants(DampedPendulum::default()).policy.unwrap()), 1.0441);
}

#[test]
fn each_quantity_changes_with_just_the_inputs_that_it_names() {
    for (name, system) in continuous_systems() {
        let facts = system.facts().unwrap();
        let (width, axes) = (facts.states.len(), [facts.axes(), vec![facts.action.axis]].concat());
        let quantities = (0..width).flat_map(|i| [Quantity::Rate(i), Quantity::Diffusion(i)]);
        for quantity in quantities.chain([Quantity::Reward]) {
            let at = |point: &[f64]| {
                let (mesh, mut out): (Vec<_>, _) = (point[..width].chunks(1).collect(), [0.0]);
                system.tabulate(&[quantity], &mesh, &point[width..], &mut out);
                out[0]
            };
            let matters = |input: usize| {
                (1..40).any(|k| {
                    let along = |(i, axis): (usize, &Axis)| axis.point(k * (2 * i + 3) % 41, 41);
                    let mut point: Vec<f64> = axes.iter().enumerate().map(along).collect();
                    let before = at(&point);
                    point[input] = axes[input].point(1, 7);
                    at(&point) != before
                })
            };
            let states = (0..width).filter(|&input| matters(input)).collect();
            let found = Dependence { states, action: matters(width) };
            assert_eq!(system.dependence(quantity), Some(found), "{name}: {quantity:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn constants_follow_the_parameters(
        [a, b, c, d] in [0.1..1.0_f64, 0.1..1.0, 0.1..1.0, 0.1..1.0],
        dimension in 1..5_usize,
    ) {
        let linear = LinearMap { dimension, gain: 2.0 * a, turn: 3.0 * b, push: c, feedback: 2.0 * d };
        check_discrete("linear", &linear);
        check_discrete("sine", &SineMap { amplitude: a, frequency: 5.0 * b, push: c * (1.0 - a) });
        for clipped in [false, true] {
            check_discrete("damped", &DampedPendulum { time_step: a / 2.0, damping: 2.0 * b, clipped });
        }
        check_continuous("corridor", &Corridor { left_reward: a, right_reward: b, discount_rate: c });
        check_continuous("whirl", &Whirl { swirl: 1.5 * a, ..Whirl::default() });
        check_continuous("quadratic", &LinearQuadratic { effort_cost: a, noise: b, discount_rate: c });
        let (g, damping, torque, top_speed) = (4.0 * a, 2.0 * b, 5.0 * c, 80.0 * d);
        check_continuous("pendulum", &Pendulum { g, damping, torque, top_speed, ..Pendulum::default() });
        check_continuous("hill", &CarOnHill { g: 12.0 * a, thrust: 10.0 * a * b, discount_rate: c });
        let dubins = DubinsCar { speed: 2.0 * a, turn_rate: b, radius: c, discount_rate: d };
        check_continuous("dubins", &dubins);
        let (pole_mass, half_length, force) = (a, b, 20.0 * c);
        check_continuous("cart-pole", &CartPole { pole_mass, half_length, force, ..CartPole::default() });
    }
}
