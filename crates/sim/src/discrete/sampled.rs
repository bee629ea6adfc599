//! A continuous-time system, seen at regular times.

use control_core::{DiscreteSystem, Integrator, InvalidArgument};

use super::{DiscreteBenchmark, DiscreteFacts};
use crate::continuous::{ContinuousBenchmark, ContinuousFacts};

/// The discrete-time system that holds each action of a continuous one for a fixed time.
///
/// A stage's reward is the discounted reward earned during it, with that of an exit if it reaches
/// one. The state then stays there and earns nothing, so the discounted return of the stages is
/// the return of the continuous system. No Lipschitz constants are declared.
///
/// ```
/// use sim::{DiscreteBenchmark, Sampled, Whirl};
///
/// let whirl = Whirl::default();
/// let stages = Sampled::new(&whirl, 0.01)?;
/// let earned = stages.true_return(&stages.feedback(), &[0.5, 0.0], 100)?;
/// assert!((earned - 0.5_f64.sqrt()).abs() < 1e-4);
/// # Ok::<(), sim::InvalidArgument>(())
/// ```
pub struct Sampled<'a> {
    system: &'a dyn ContinuousBenchmark,
    facts: ContinuousFacts,
    time_step: f64,
    substeps: usize,
}

impl<'a> Sampled<'a> {
    /// `system` every `time_step`. One with Brownian noise is refused.
    pub fn new(
        system: &'a dyn ContinuousBenchmark,
        time_step: f64,
    ) -> Result<Self, InvalidArgument> {
        let facts = system.facts()?;
        let substeps = facts.substeps(time_step)?;
        InvalidArgument::check(!facts.stochastic, "system", || {
            "it has Brownian noise, and a discrete-time system is deterministic".into()
        })?;
        Ok(Self { system, facts, time_step, substeps })
    }
}

impl DiscreteSystem for Sampled<'_> {
    fn step(&self, state: &[f64], action: &[f64], next: &mut [f64]) -> f64 {
        if state.len() != self.facts.states.len() || next.len() != state.len() {
            next.fill(f64::NAN);
            return f64::NAN;
        }
        next.copy_from_slice(state);
        if self.system.exit(state).is_some() {
            return 0.0;
        }
        let (rate, duration) = (self.facts.discount_rate, self.time_step / self.substeps as f64);
        let mut flow = Integrator::new(&self.facts.axes());
        let mut total = 0.0;
        for substep in 0..self.substeps {
            let weight = (-rate * duration * substep as f64).exp();
            let outcome = flow.step_to_exit(self.system, next, action, duration, rate);
            total += weight * outcome.reward;
            if let Some(exit) = outcome.exit {
                return total + weight * (-rate * outcome.duration).exp() * exit.reward;
            }
        }
        total
    }
}

impl DiscreteBenchmark for Sampled<'_> {
    fn facts(&self) -> Result<DiscreteFacts, InvalidArgument> {
        Ok(DiscreteFacts {
            states: self.facts.states.clone(),
            action: self.facts.action.clone(),
            invariant: false,
            lipschitz: None,
            reward_bound: None,
            start: self.facts.start.clone(),
            horizon: 20,
            discount: (-self.facts.discount_rate * self.time_step).exp(),
        })
    }

    fn act(&self, _stage: usize, state: &[f64]) -> f64 {
        self.system.act(state)
    }
}
