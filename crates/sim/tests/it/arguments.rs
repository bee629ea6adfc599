//! Bad arguments are errors that name them, and never panics.

use sim::*;

use crate::{continuous_systems, discrete_systems};

#[track_caller]
fn refused<T>(result: Result<T, InvalidArgument>) -> &'static str {
    result.err().unwrap().name
}

#[test]
fn a_bad_parameter_is_named() {
    assert_eq!(refused(LinearMap::contracting(0).facts()), "dimension");
    assert_eq!(refused(SineMap { push: 0.5, ..Default::default() }.facts()), "amplitude");
    assert_eq!(refused(Whirl { headings: 0, ..Default::default() }.facts()), "headings");
    assert_eq!(refused(Pendulum { torque: f64::NAN, ..Default::default() }.facts()), "torque");
    assert_eq!(refused(CartPole { half_length: 0.0, ..Default::default() }.facts()), "half_length");
    assert_eq!(refused(DubinsCar { radius: 3.0, ..Default::default() }.facts()), "radius");
    assert_eq!(refused(Sampled::new(&LinearQuadratic::noisy(), 0.1)), "system");
    assert_eq!(refused(Sampled::new(&Whirl::default(), 1e300)), "time step");
}

#[test]
fn a_bad_request_is_named() {
    let (sampler, sine, whirl) = (Sampler::new(0), SineMap::default(), Whirl::default());
    assert_eq!(refused(sampler.uniform(&sine, 0)), "number of rows");
    assert_eq!(refused(sampler.episodes(&sine, usize::MAX)), "number of rows");
    assert_eq!(refused(sampler.lattice(&LinearMap::expanding(100), 10)), "number of rows");
    assert_eq!(refused(sampler.with_episode_rows(0).episodes(&sine, 9)), "rows of an episode");
    assert_eq!(refused(sampler.with_noise(SensorNoise::Gaussian(-1.0)).uniform(&sine, 9)), "noise");
    assert_eq!(refused(sampler.with_time_step(0.0).trajectories(&whirl, 9)), "time step");
    assert_eq!(refused(sampler.with_levels(0).trajectories(&whirl, 9)), "levels");
    assert_eq!(refused(sampler.with_hold(0).trajectories(&whirl, 9)), "hold");
    let short = Sequence::of(&[0.0]);
    assert_eq!(refused(sampler.with_guide(&short, 2.0).episodes(&sine, 9)), "exploration");
    assert_eq!(refused(sampler.with_guide(&short, 0.0).episodes(&sine, 9)), "guide");
    assert_eq!(refused(sine.true_return(&short, &[0.0], 2)), "policy");
    assert_eq!(refused(sine.true_return(&short, &[0.0, 0.0], 1)), "start");
    assert_eq!(refused(sine.sequence(usize::MAX)), "horizon");
}

#[test]
fn slices_of_the_wrong_length_give_nan() {
    let (long, mut out) = ([0.0; 9], [0.0; 9]);
    for (name, system) in discrete_systems() {
        assert!(system.step(&long, &[], &mut out).is_nan() && out[0].is_nan(), "{name}");
    }
    for (name, system) in continuous_systems() {
        out.fill(0.0);
        system.rate(&long, &[], &mut out);
        assert!(out[0].is_nan() && system.exit(&long).is_none(), "{name}");
        assert!(system.value(&long).is_none_or(f64::is_nan), "{name}");
    }
}
