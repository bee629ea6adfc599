//! One step of a system that may be noisy, and how long a step should be.

use std::sync::OnceLock;

use control_core::{Axis, ContinuousSystem, Edge, Exit, Integrator, Outcome, Quantity};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use crate::{Error, Solution};

/// −ζ(1/2)/√(2π). A noisy path that is looked at only after each step misses the exits that it
/// touches in between. Moving the exit this many σ√dt nearer makes up for that to first order
/// (Gobet and Menozzi, 2010).
const OVERSHOOT: f64 = 0.5826;

/// A system on its axes, with a stream of noise.
pub struct Motion<'a, S: ?Sized> {
    system: Guarded<'a, S>,
    axes: &'a [Axis],
    discount_rate: f64,
    integrator: Integrator,
    random: Pcg64,
    noise: Vec<f64>,
    pub was_noisy: bool,
}

/// `axis` with walls for its exit ends. A run then stops exactly on such an end, which is where
/// the grid asked about the exits too.
fn closed(axis: &Axis) -> Axis {
    Axis { edges: axis.edges.map(|e| if e == Edge::Exit { Edge::Wall } else { e }), ..*axis }
}

impl<'a, S: ContinuousSystem + ?Sized> Motion<'a, S> {
    pub fn new(system: &'a S, axes: &'a [Axis], discount_rate: f64, [seed, run]: [u64; 2]) -> Self {
        let mut random = Pcg64::seed_from_u64(seed);
        // Each run has a stretch of one sequence to itself. An odd multiple of the golden ratio
        // keeps the stretches from sharing their low bits.
        random.advance(u128::from(run).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835));
        Self {
            system: Guarded { system, fault: OnceLock::new() },
            axes,
            discount_rate,
            integrator: Integrator::new(&axes.iter().map(closed).collect::<Vec<_>>()),
            random,
            noise: vec![0.0; axes.len()],
            was_noisy: false,
        }
    }

    /// Holds `action` for `duration`, or until an exit.
    pub fn advance(
        &mut self,
        state: &mut [f64],
        action: &[f64],
        duration: f64,
    ) -> Result<Outcome, Error> {
        self.system.diffusion(state, action, &mut self.noise);
        let mut outcome =
            self.integrator.step_to_exit(&self.system, state, action, duration, self.discount_rate);
        if let Some(fault) = self.system.fault.take() {
            return Err(fault);
        }
        if self.noise.iter().any(|&sigma| sigma != 0.0) {
            self.was_noisy = true;
            outcome.exit = outcome.exit.or_else(|| self.shake(state, duration));
        }
        Ok(outcome)
    }

    /// Adds the noise of one step, and returns the exit that it leads to.
    fn shake(&mut self, state: &mut [f64], duration: f64) -> Option<Exit> {
        for ((x, size), axis) in state.iter_mut().zip(&mut self.noise).zip(self.axes) {
            if *size != 0.0 {
                *size *= duration.sqrt();
                let moved = *x + *size * self.random.sample::<f64, _>(StandardNormal);
                // Walls reflect, as on the grid.
                *x = closed(axis).confine(match axis.edges {
                    [Edge::Wall, _] if moved < axis.low => 2.0 * axis.low - moved,
                    [_, Edge::Wall] if moved > axis.high => 2.0 * axis.high - moved,
                    _ => moved,
                });
            }
        }
        if let Some(exit) = self.system.exit(state) {
            return Some(exit);
        }
        for (axis, &size) in self.noise.iter().enumerate().filter(|(_, size)| **size != 0.0) {
            let here = state[axis];
            for shift in [-OVERSHOOT * size, OVERSHOOT * size] {
                state[axis] = closed(&self.axes[axis]).confine(here + shift);
                if let Some(exit) = self.system.exit(state) {
                    return Some(exit);
                }
            }
            state[axis] = here;
        }
        None
    }

    pub fn is_at_wall(&self, state: &[f64]) -> bool {
        self.is_at(Edge::Wall, state)
    }

    /// Whether a state at which no exit holds is nevertheless at an exit end.
    pub fn has_escaped(&self, state: &[f64]) -> bool {
        self.is_at(Edge::Exit, state)
    }

    fn is_at(&self, edge: Edge, state: &[f64]) -> bool {
        self.axes.iter().zip(state).any(|(axis, &x)| {
            x <= axis.low && axis.edges[0] == edge || x >= axis.high && axis.edges[1] == edge
        })
    }
}

/// A system that keeps the first number that is not finite, and gives 0 in its place.
struct Guarded<'a, S: ?Sized> {
    system: &'a S,
    fault: OnceLock<Error>,
}

impl<S: ContinuousSystem + ?Sized> Guarded<'_, S> {
    fn check(&self, values: &mut [f64], quantity: fn(usize) -> Quantity, x: &[f64], u: &[f64]) {
        for (axis, value) in values.iter_mut().enumerate().filter(|(_, v)| !v.is_finite()) {
            // A step may probe inside an exit, where the system need have no meaning.
            if self.system.exit(x).is_none() {
                let (state, action) = (x.to_vec(), u.to_vec());
                self.fault.get_or_init(|| Error::NotFinite {
                    quantity: quantity(axis),
                    state,
                    action,
                });
            }
            *value = 0.0;
        }
    }
}

impl<S: ContinuousSystem + ?Sized> ContinuousSystem for Guarded<'_, S> {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        self.system.rate(state, action, rate);
        self.check(rate, Quantity::Rate, state, action);
    }

    fn reward(&self, state: &[f64], action: &[f64]) -> f64 {
        let mut reward = [self.system.reward(state, action)];
        self.check(&mut reward, |_| Quantity::Reward, state, action);
        reward[0]
    }

    fn diffusion(&self, state: &[f64], action: &[f64], diffusion: &mut [f64]) {
        self.system.diffusion(state, action, diffusion);
        self.check(diffusion, Quantity::Diffusion, state, action);
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        self.system.exit(state)
    }
}

/// A round time in which, at nine nodes in ten, the policy crosses at most half a cell.
pub fn default_step(
    solution: &Solution,
    system: &(impl ContinuousSystem + ?Sized),
    discount_rate: f64,
) -> f64 {
    const SAMPLES: usize = 512;
    /// Noise blurs whatever is finer than its own step, so it need not resolve a fine grid.
    const CELLS_FOR_NOISE: f64 = 64.0;
    let (grid, steps) = (solution.grid(), solution.grid().steps());
    let (mut rate, mut noise) = (steps.clone(), steps.clone());
    let mut random = Pcg64::seed_from_u64(0);
    let mut cells_per_time = |state: Vec<f64>| {
        let action = solution.action(&state).ok().filter(|_| system.exit(&state).is_none())?;
        system.rate(&state, action, &mut rate);
        system.diffusion(&state, action, &mut noise);
        let along = grid.axes().iter().enumerate().map(|(i, axis)| {
            let blur = steps[i].max((axis.high - axis.low) / CELLS_FOR_NOISE);
            (rate[i].abs() / steps[i]).max((noise[i] / blur).powi(2))
        });
        Some(along.fold(0.0, f64::max)).filter(|speed| speed.is_finite())
    };
    // A learned solution may have data at few nodes, so many more are tried than are needed.
    let nodes = (0..64 * SAMPLES).map(|_| random.random_range(0..grid.nodes() as u64) as usize);
    let mut speeds: Vec<f64> =
        nodes.filter_map(|node| cells_per_time(grid.state(node))).take(SAMPLES).collect();
    speeds.sort_by(f64::total_cmp);
    let speed = speeds.get(speeds.len() * 9 / 10).copied().unwrap_or(0.0);
    let step = (0.5 / speed).min(0.02 / discount_rate);
    let decade = 10_f64.powf(step.log10().floor());
    decade * [5.0, 2.0].into_iter().find(|lead| lead * decade <= step).unwrap_or(1.0)
}
