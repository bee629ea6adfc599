//! Systems in discrete time: y = f(x, u), with a reward ρ(x, u) a stage.

/// A deterministic system in discrete time. Any closure of the shape of `step` is one.
pub trait DiscreteSystem: Sync {
    /// Writes the next state (f), and returns the stage's reward (ρ).
    fn step(&self, state: &[f64], action: &[f64], next: &mut [f64]) -> f64;
}

impl<F: Fn(&[f64], &[f64], &mut [f64]) -> f64 + Sync> DiscreteSystem for F {
    fn step(&self, state: &[f64], action: &[f64], next: &mut [f64]) -> f64 {
        self(state, action, next)
    }
}
