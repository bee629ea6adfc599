//! Following a continuous system through time.

use crate::{Axis, ContinuousSystem, Exit};

/// What came of holding an action.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Outcome {
    /// The time that passed. An exit cuts it short.
    pub duration: f64,
    /// The reward earned in that time, apart from an exit's.
    pub reward: f64,
    /// The exit that ended the run, if one did.
    pub exit: Option<Exit>,
}

/// Classical fourth-order Runge-Kutta steps of a system's rates, which allocate nothing.
#[derive(Debug, Clone)]
pub struct Integrator {
    axes: Vec<Axis>,
    origin: Vec<f64>,
    probe: Vec<f64>,
    rate: Vec<f64>,
    mean_rate: Vec<f64>,
}

impl Integrator {
    /// An integrator that wraps the state round periodic `axes`, and stops it at their walls.
    pub fn new(axes: &[Axis]) -> Self {
        let [origin, probe, rate, mean_rate] = [(); 4].map(|()| vec![0.0; axes.len()]);
        Self { axes: axes.to_vec(), origin, probe, rate, mean_rate }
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

    /// A [`step`](Self::step) that stops where an exit begins to hold, if one holds at its end.
    pub fn step_to_exit(
        &mut self,
        system: &(impl ContinuousSystem + ?Sized),
        state: &mut [f64],
        action: &[f64],
        duration: f64,
        discount_rate: f64,
    ) -> Outcome {
        const HALVINGS: usize = 30;
        let mut origin = std::mem::take(&mut self.origin);
        origin.clear();
        origin.extend_from_slice(state);
        let mut hold = |duration| {
            state.copy_from_slice(&origin);
            let reward = self.step(system, state, action, duration, discount_rate);
            Outcome { duration, reward, exit: system.exit(state) }
        };
        let mut outcome = hold(duration);
        if outcome.exit.is_some() {
            let (mut inside, mut outside) = (0.0, duration);
            for _ in 0..HALVINGS {
                let middle = 0.5 * (inside + outside);
                *if hold(middle).exit.is_some() { &mut outside } else { &mut inside } = middle;
            }
            outcome = hold(outside);
        }
        self.origin = origin;
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::System;

    #[test]
    fn an_exit_is_located_within_the_step() {
        let walk = System::new(|_, _, rate| rate[0] = 2.0)
            .with_reward(|_, _| 1.0)
            .with_exit(|x| (x[0] >= 1.0).then_some(3.0));
        let mut state = [0.5];
        let outcome = Integrator::new(&[Axis::exits(0.0, 1.0)]).step_to_exit(
            &walk,
            &mut state,
            &[],
            1.0,
            0.0,
        );
        assert_eq!(outcome.exit, Some(Exit { index: 0, reward: 3.0 }));
        assert!((outcome.duration - 0.25).abs() < 1e-8 && (outcome.reward - 0.25).abs() < 1e-8);
        assert!((1.0..1.0 + 1e-8).contains(&state[0]));
    }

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
