//! Following a continuous system through time.

use crate::{Axis, ContinuousSystem};

/// Classical fourth-order Runge-Kutta steps of a system's rates, which allocate nothing.
#[derive(Debug, Clone)]
pub struct Integrator {
    axes: Vec<Axis>,
    probe: Vec<f64>,
    rate: Vec<f64>,
    mean_rate: Vec<f64>,
}

impl Integrator {
    /// An integrator that wraps the state round periodic `axes`, and stops it at their walls.
    pub fn new(axes: &[Axis]) -> Self {
        let zeros = vec![0.0; axes.len()];
        Self { axes: axes.to_vec(), probe: zeros.clone(), rate: zeros.clone(), mean_rate: zeros }
    }

    /// Moves `state` on by `duration` under a held `action`, and returns the reward earned,
    /// discounted to the start of the step. Noise and exits are the caller's concern.
    pub fn step(
        &mut self,
        system: &(impl ContinuousSystem + ?Sized),
        state: &mut [f64],
        action: &[f64],
        duration: f64,
        discount_rate: f64,
    ) -> f64 {
        let mut reward = 0.0;
        self.rate.fill(0.0);
        self.mean_rate.fill(0.0);
        for (fraction, sixths) in [(0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)] {
            let (time, weight) = (fraction * duration, sixths / 6.0);
            for (((probe, x), rate), axis) in
                self.probe.iter_mut().zip(&*state).zip(&self.rate).zip(&self.axes)
            {
                *probe = axis.confine(x + time * rate);
            }
            system.rate(&self.probe, action, &mut self.rate);
            reward += weight * (-discount_rate * time).exp() * system.reward(&self.probe, action);
            for (mean, rate) in self.mean_rate.iter_mut().zip(&self.rate) {
                *mean += weight * rate;
            }
        }
        for ((x, rate), axis) in state.iter_mut().zip(&self.mean_rate).zip(&self.axes) {
            *x = axis.confine(*x + duration * rate);
        }
        reward * duration
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::System;

    #[test]
    fn decay_and_its_discounted_reward_match_the_closed_form() {
        let decay = System::new(|x, _, rate| rate[0] = -x[0]).with_reward(|x, _| x[0]);
        let mut state = [1.0];
        let reward =
            Integrator::new(&[Axis::walls(-2.0, 2.0)]).step(&decay, &mut state, &[], 0.05, 1.0);
        assert!((state[0] - (-0.05_f64).exp()).abs() < 1e-8);
        assert!((reward - (1.0 - (-0.1_f64).exp()) / 2.0).abs() < 1e-7);
    }
}
