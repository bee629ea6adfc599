//! Tests of the systems and the samplers, through the public interface.

mod answers;
mod arguments;
mod constants;
mod samplers;

use sim::*;

fn discrete_systems() -> Vec<(&'static str, Box<dyn DiscreteBenchmark>)> {
    vec![
        ("contracting 1", Box::new(LinearMap::contracting(1))),
        ("contracting 2", Box::new(LinearMap::contracting(2))),
        ("expanding 3", Box::new(LinearMap::expanding(3))),
        ("expanding 6", Box::new(LinearMap::expanding(6))),
        ("sine", Box::new(SineMap::default())),
        ("damped", Box::new(DampedPendulum::default())),
        ("unclipped", Box::new(DampedPendulum::unclipped())),
        ("open counterexample", Box::new(Counterexample::OpenLoop)),
        ("closed counterexample", Box::new(Counterexample::ClosedLoop)),
    ]
}

fn continuous_systems() -> Vec<(&'static str, Box<dyn ContinuousBenchmark>)> {
    vec![
        ("corridor", Box::new(Corridor::default())),
        ("whirl", Box::new(Whirl::default())),
        ("double integrator", Box::new(DoubleIntegrator::default())),
        ("linear-quadratic", Box::new(LinearQuadratic::default())),
        ("noisy linear-quadratic", Box::new(LinearQuadratic::noisy())),
        ("pendulum", Box::new(Pendulum::default())),
        ("hill", Box::new(CarOnHill::default())),
        ("dubins", Box::new(DubinsCar::default())),
        ("cart-pole", Box::new(CartPole::default())),
    ]
}
