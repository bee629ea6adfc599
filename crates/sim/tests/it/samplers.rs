//! Logs are true to their systems, and depend on nothing but their seeds.

use sim::ndarray::{Array1, ArrayView2, s};
use sim::*;

use crate::{continuous_systems, discrete_systems};

fn tables<'a>(log: &'a Transitions) -> [ArrayView2<'a, f64>; 4] {
    let rewards = log.rewards().insert_axis(ndarray::Axis(1));
    [log.states(), log.actions(), rewards, log.next_states()]
}

fn states(log: &Trajectories) -> Array1<f64> {
    log.episodes().flat_map(|episode| episode.states).copied().collect()
}

#[test]
fn every_transition_is_a_step_of_its_system() {
    for (name, system) in discrete_systems() {
        let (system, sampler) = (&*system, Sampler::new(3));
        let logs = [
            sampler.uniform(system, 500),
            sampler.lattice(system, 3),
            sampler.episodes(system, 500),
        ];
        for log in logs.map(Result::unwrap) {
            for row in 0..log.rows() {
                let [x, u, r, y] = tables(&log).map(|table| table.row(row).to_vec());
                let mut next = x.clone();
                assert_eq!((system.step(&x, &u, &mut next), next), (r[0], y), "{name}");
            }
        }
    }
}

#[test]
fn uniform_draws_fill_the_box_evenly() {
    let log = Sampler::new(0).uniform(&DampedPendulum::default(), 80_000).unwrap();
    let mut octants = [0; 8];
    for (x, u) in log.states().outer_iter().zip(log.actions()) {
        octants[[x[0], x[1], *u].iter().fold(0, |n, &v| 2 * n + usize::from(v > 0.0))] += 1;
    }
    assert!(octants.iter().all(|count| (9600..10_400).contains(count)), "{octants:?}");
}

#[test]
fn a_lattice_runs_through_the_actions_fastest() {
    let log = Sampler::new(0).with_levels(2).lattice(&SineMap::default(), 3).unwrap();
    assert_eq!(log.states().column(0).to_vec(), [-1.0, -1.0, 0.0, 0.0, 1.0, 1.0]);
    assert_eq!(log.actions().column(0).to_vec(), [-1.0, 1.0, -1.0, 1.0, -1.0, 1.0]);
}

#[test]
fn episodes_go_on_from_each_next_state_under_their_guide() {
    let system = SineMap::default();
    let guide = system.feedback();
    let sampler = Sampler::new(0).with_episode_rows(7).with_guide(&guide, 0.25);
    let log = sampler.episodes(&system, 9000).unwrap();
    let [x, u, _, y] = tables(&log).map(|table| table.column(0).to_vec());
    assert!((1..9000).all(|row| (x[row] == y[row - 1]) == (row % 7 != 0)));
    let guided = (0..9000).filter(|&row| u[row] == system.act(row % 7, &[x[row]])).count();
    assert!((6600..6900).contains(&guided), "{guided}");
}

#[test]
fn a_log_depends_on_its_seed_alone_and_starts_with_a_shorter_one() {
    let draw = |threads, seed, rows| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let sampler = Sampler::new(seed).with_noise(SensorNoise::Gaussian(0.1));
            let (sine, shaken) = (SineMap::default(), LinearQuadratic::noisy());
            [
                sampler.uniform(&sine, rows).unwrap().next_states().column(0).to_owned(),
                sampler.episodes(&sine, rows).unwrap().next_states().column(0).to_owned(),
                states(&sampler.trajectories(&shaken, rows).unwrap()),
            ]
        })
    };
    let long = draw(1, 5, 10_000);
    assert_eq!(long, draw(3, 5, 10_000));
    for ((long, short), other) in long.iter().zip(draw(2, 5, 5000)).zip(draw(2, 6, 10_000)) {
        assert_eq!(long.slice(s![..short.len()]), short);
        assert_ne!(long, other);
    }
}

#[test]
fn bounded_noise_reaches_its_limits_and_never_passes_them() {
    let (system, noise) = (LinearMap::expanding(3), Noise { state: 0.1, action: 0.2, reward: 0.3 });
    let clean = Sampler::new(1).uniform(&system, 5000).unwrap();
    let noisy = Sampler::new(1).with_noise(SensorNoise::Bounded(noise));
    let noisy = noisy.uniform(&system, 5000).unwrap();
    for ((a, b), limit) in tables(&clean).iter().zip(tables(&noisy)).zip([0.1, 0.2, 0.3, 0.1]) {
        let most = (a - &b).outer_iter().map(|error| error.dot(&error).sqrt()).fold(0.0, f64::max);
        assert!((0.99 * limit..=limit).contains(&most), "{most} against {limit}");
    }
}

#[test]
fn gaussian_noise_has_its_deviation_and_leaves_the_path_alone() {
    let draw = |sampler: Sampler| states(&sampler.trajectories(&Whirl::default(), 20_000).unwrap());
    let errors =
        draw(Sampler::new(1).with_noise(SensorNoise::Gaussian(0.01))) - draw(Sampler::new(1));
    assert!((errors.std(0.0) - 0.01).abs() < 2e-4 && errors.mean().unwrap().abs() < 2e-4);
}

#[test]
fn trajectories_of_the_whirl_follow_its_exact_flow_to_the_rim() {
    let log = Sampler::new(2).with_time_step(0.125).trajectories(&Whirl::default(), 5000).unwrap();
    for episode in log.episodes() {
        let (points, _) = episode.states.as_chunks::<2>();
        for ((pair, heading), time) in points.windows(2).zip(episode.actions).zip(episode.durations)
        {
            // The path is a circle about the point where the current cancels the rowing.
            let centre = [-2.0 * heading.sin(), 2.0 * heading.cos()];
            let ([x, y], (sin, cos)) =
                ([0, 1].map(|i| pair[0][i] - centre[i]), (time / 2.0).sin_cos());
            let exact = [centre[0] + cos * x - sin * y, centre[1] + sin * x + cos * y];
            assert!((0..2).all(|i| (pair[1][i] - exact[i]).abs() < 1e-8));
        }
        let [x, y] = points[points.len() - 1];
        assert_eq!(episode.exit, ((x.hypot(y) - 1.0).abs() < 1e-8).then_some(1.0));
    }
    assert!(log.episodes().filter(|episode| episode.exit.is_some()).count() > 100);
}

#[test]
fn trajectories_hold_finite_actions_and_stay_in_their_box() {
    for (name, system) in continuous_systems() {
        let facts = system.facts().unwrap();
        let log = Sampler::new(0).with_hold(3).trajectories(&*system, 4200).unwrap();
        assert_eq!(log.rows(), 4200, "{name}");
        for episode in log.episodes() {
            assert!(episode.durations.len() < 40, "{name}");
            assert!(episode.actions.iter().all(|u| facts.action.values().contains(u)), "{name}");
            assert!(episode.actions.chunks(3).all(|held| held.iter().all(|&u| u == held[0])));
            for (x, axis) in episode.states.iter().zip(facts.axes().iter().cycle()) {
                assert!((axis.low - 1e-8..=axis.high + 1e-8).contains(x), "{name}: {x}");
            }
        }
    }
}

#[test]
fn brownian_noise_and_rewards_come_at_their_rates() {
    let system = LinearQuadratic::noisy();
    let sampler = Sampler::new(0).with_time_step(0.125).with_episode_rows(2).with_levels(3);
    let log = sampler.trajectories(&system, 40_000).unwrap();
    let inner = || log.episodes().filter(|e| e.states[0].abs().max(e.states[1].abs()) < 1.0);
    let kicks: Array1<f64> =
        inner().map(|e| e.states[3] - e.states[1] - e.actions[0] / 8.0).collect();
    assert!((kicks.std(0.0) / 0.125_f64.sqrt() - system.noise).abs() < 0.01);
    let miss = |e: Episode| e.rewards[0] - system.reward(&e.states[..2], e.actions);
    assert!(inner().map(miss).collect::<Array1<f64>>().mean().unwrap().abs() < 0.05);
}
