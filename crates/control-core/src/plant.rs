//! Systems that can be driven but not looked into.

use crate::{Axis, ContinuousSystem, Integrator, Outcome};

/// A black box in continuous time, such as a simulator or a rig, for a learner to drive.
pub trait Plant {
    /// Begins a run, and writes its first state. `state` holds one that the caller would like to
    /// see, which a plant is free to ignore.
    fn reset(&mut self, state: &mut [f64]);

    /// Holds `action` for `duration` or until an exit, and moves `state` on to where that leads.
    /// The outcome's reward is the total over that time, without discount.
    fn step(&mut self, state: &mut [f64], action: &[f64], duration: f64) -> Outcome;
}

/// The [`Plant`] that follows a known system's rates, and starts wherever it is asked to.
pub struct Simulator<'a> {
    system: &'a dyn ContinuousSystem,
    integrator: Integrator,
}

impl<'a> Simulator<'a> {
    /// A simulator of `system` within `axes`. It takes one Runge-Kutta step for each `step`.
    pub fn new(system: &'a dyn ContinuousSystem, axes: &[Axis]) -> Self {
        Self { system, integrator: Integrator::new(axes) }
    }
}

impl Plant for Simulator<'_> {
    fn reset(&mut self, _state: &mut [f64]) {}

    fn step(&mut self, state: &mut [f64], action: &[f64], duration: f64) -> Outcome {
        self.integrator.step_to_exit(self.system, state, action, duration, 0.0)
    }
}
