//! Random systems whose Lipschitz constants are attained, and logs of them that are as wrong as
//! their noise allows.

use kbe_core::ndarray::{Array1, Array2};
use kbe_core::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// In scaled units, a periodic axis runs from −1 to 1.
const PERIOD: f64 = 2.0;

fn pick<T: Copy>(rng: &mut Pcg64, options: &[T]) -> T {
    options[rng.random_range(0..options.len())]
}

fn wrap(z: f64) -> f64 {
    (z + 1.0).rem_euclid(PERIOD) - 1.0
}

/// A function of one scaled coordinate with a slope of ±1 everywhere.
#[derive(Debug, Clone, Copy)]
struct Fold {
    axis: usize,
    sign: f64,
    kink: f64,
    kinked: bool,
    periodic: bool,
}

impl Fold {
    fn at(&self, z: &[f64]) -> f64 {
        let offset = z[self.axis] - self.kink;
        self.sign
            * if self.periodic {
                wrap(offset).abs() - 0.5
            } else if self.kinked {
                offset.abs() - 0.5
            } else {
                offset
            }
    }
}

#[derive(Debug, Clone)]
struct Axes {
    norm: Norm,
    scales: Vec<f64>,
    periodic: Vec<bool>,
}

impl Axes {
    fn new(rng: &mut Pcg64, count: usize) -> Self {
        let (circular, scaled) = (pick(rng, &[0.0, 0.0, 0.6]), rng.random_bool(0.5));
        Self {
            norm: pick(rng, &[Norm::Euclidean, Norm::Euclidean, Norm::One, Norm::Max]),
            scales: (0..count)
                .map(|_| if scaled { pick(rng, &[0.03, 0.7, 40.0]) } else { 1.0 })
                .collect(),
            periodic: (0..count).map(|_| rng.random_bool(circular)).collect(),
        }
    }

    fn metric(&self) -> Metric {
        (0..self.scales.len()).fold(Metric::new(self.norm, self.scales.len()), |metric, axis| {
            let metric = metric.with_scale(axis, self.scales[axis]).unwrap();
            if self.periodic[axis] {
                metric.with_period(axis, PERIOD * self.scales[axis]).unwrap()
            } else {
                metric
            }
        })
    }

    fn fold(&self, rng: &mut Pcg64, axis: usize) -> Fold {
        let (sign, kink) = (pick(rng, &[-1.0, 1.0]), rng.random_range(-0.5..0.5));
        Fold { axis, sign, kink, kinked: rng.random_bool(0.4), periodic: self.periodic[axis] }
    }

    /// A vector of length 1, often along the first axis.
    fn direction(&self, rng: &mut Pcg64) -> Vec<f64> {
        let rest = pick(rng, &[0.0, 1.0]);
        let mut vector: Vec<f64> =
            self.scales.iter().map(|_| rest * rng.random_range(-1.0..1.0)).collect();
        vector[0] = pick(rng, &[-1.0, 1.0]);
        let length = self.norm.length(vector.iter().copied());
        vector.iter().map(|entry| entry / length).collect()
    }

    fn scaled(&self, x: &[f64]) -> Vec<f64> {
        x.iter().zip(&self.scales).map(|(x, scale)| x / scale).collect()
    }

    fn unscaled(&self, z: &[f64]) -> Vec<f64> {
        z.iter().zip(&self.scales).map(|(z, scale)| z * scale).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Law {
    OpenLoop,
    /// With a constant, and perhaps an enclosure too.
    Smooth {
        encloses: bool,
    },
    /// One action on each side of a threshold.
    Switching,
}

/// A system with its policy. The last action is finite if `finite`.
#[derive(Debug, Clone)]
pub struct RandomSystem {
    states: Axes,
    actions: Axes,
    finite: bool,
    pub lipschitz: Lipschitz,
    clamped: bool,
    moves: Vec<Fold>,
    push: (Fold, Vec<f64>),
    rewards: [Fold; 2],
    law: Law,
    sensor: Fold,
    drift: f64,
    pub horizon: usize,
    pub discount: f64,
}

impl RandomSystem {
    pub fn new(seed: u64) -> (Self, Pcg64) {
        let mut generator = Pcg64::seed_from_u64(seed);
        let rng = &mut generator;
        let (dims, width) =
            (pick(rng, &[1, 1, 1, 1, 2, 2, 2, 3, 4, 5, 6, 8]), pick(rng, &[1, 1, 2]));
        let (states, mut actions, finite) =
            (Axes::new(rng, dims), Axes::new(rng, width), rng.random_bool(0.35));
        if finite {
            (actions.scales[width - 1], actions.periodic[width - 1]) = (1.0, false);
        }
        let (by_step, shift) = (rng.random_bool(0.4), rng.random_range(0..dims));
        let growth = if by_step {
            pick(rng, &[0.0, 0.1, 0.6])
        } else {
            pick(rng, &[0.3, 0.9, 1.0, 1.7, 4.0])
        };
        let motion = Slopes::new(growth, pick(rng, &[0.0, 0.3, 2.0]));
        let reward = Slopes::new(pick(rng, &[0.0, 1.0, 1.0, 3.0]), pick(rng, &[0.0, 0.5, 2.0]));
        let law = match rng.random_range(0..5) {
            0 => Law::OpenLoop,
            1 => Law::Switching,
            _ if finite => pick(rng, &[Law::OpenLoop, Law::Switching]),
            _ => Law::Smooth { encloses: rng.random_bool(0.3) },
        };
        let mut lipschitz = if by_step {
            Lipschitz::of_step(motion, reward)
        } else {
            Lipschitz::of_dynamics(motion, reward)
        };
        if by_step && rng.random_bool(0.3) {
            lipschitz.dynamics = Some(Slopes::new(1.0 + growth, motion.action));
        }
        lipschitz.policy = matches!(law, Law::Smooth { .. }).then(|| pick(rng, &[0.0, 0.5, 2.0]));
        let system = Self {
            clamped: !by_step && rng.random_bool(0.5),
            moves: (0..dims).map(|axis| states.fold(rng, (axis + shift) % dims)).collect(),
            push: (actions.fold(rng, 0), states.direction(rng)),
            rewards: [states.fold(rng, 0), actions.fold(rng, 0)],
            sensor: states.fold(rng, 0),
            drift: pick(rng, &[0.0, 0.3]),
            horizon: pick(rng, &[1, 2, 2, 3, 3, 5, 9]),
            discount: pick(rng, &[1.0, 1.0, 0.9, 0.4]),
            states,
            actions,
            finite,
            lipschitz,
            law,
        };
        (system, generator)
    }

    pub fn metrics(&self) -> [Metric; 2] {
        let (actions, last) = (self.actions.metric(), self.actions.scales.len() - 1);
        [
            self.states.metric(),
            if self.finite { actions.with_finite(last).unwrap() } else { actions },
        ]
    }

    pub fn assumptions(&self) -> Assumptions {
        let mut assumptions = Assumptions::new(self.lipschitz);
        for (axis, &scale) in self.states.scales.iter().enumerate() {
            if self.clamped || self.states.periodic[axis] {
                assumptions = assumptions.with_invariant(axis, Interval::new(-scale, scale));
            }
        }
        assumptions.with_action_values(self.actions.scales.len() - 1, &[0.0, 1.0])
    }

    pub fn start(&self, rng: &mut Pcg64) -> Vec<f64> {
        self.states.scales.iter().map(|scale| scale * rng.random_range(-1.0..1.0)).collect()
    }

    /// The next state and the reward.
    fn step(&self, state: &[f64], action: &[f64]) -> (Vec<f64>, f64) {
        let (z, v) = (self.states.scaled(state), self.actions.scaled(action));
        let motion = self.lipschitz.step.or(self.lipschitz.dynamics).unwrap();
        let mode = if self.finite { action[action.len() - 1] } else { 0.0 };
        let along = |axis: usize| {
            let from = if self.lipschitz.step.is_some() { z[axis] } else { 0.0 };
            let pushed = motion.action * self.push.0.at(&v) * self.push.1[axis];
            let to = from + motion.state * self.moves[axis].at(&z) + pushed + 0.4 * mode;
            if self.states.periodic[axis] {
                wrap(to)
            } else if self.clamped {
                to.clamp(-1.0, 1.0)
            } else {
                to
            }
        };
        let Slopes { state, action } = self.lipschitz.reward;
        let reward = state * self.rewards[0].at(&z) + action * self.rewards[1].at(&v) - mode;
        (self.states.unscaled(&(0..z.len()).map(along).collect::<Vec<_>>()), reward)
    }

    /// Each state of the true run from `start`, with what has been earned on reaching it.
    pub fn run(&self, start: &[f64]) -> Vec<(Vec<f64>, f64)> {
        let mut path = vec![(start.to_vec(), 0.0)];
        for stage in 0..self.horizon {
            let (state, earned) = &path[stage];
            let (next, reward) = self.step(state, &self.action(stage, state));
            path.push((next, earned + self.discount.powi(stage as i32) * reward));
        }
        path
    }

    fn action(&self, stage: usize, state: &[f64]) -> Vec<f64> {
        let z = self.states.scaled(state);
        let time = if self.drift > 0.0 { stage } else { 0 };
        let (first, mode) = match self.law {
            Law::OpenLoop => (0.0, (time % 2) as f64),
            Law::Smooth { .. } => (self.lipschitz.policy.unwrap() * self.sensor.at(&z), 0.0),
            Law::Switching if z[0] > self.sensor.kink => (0.6, 1.0),
            Law::Switching => (-0.6, 0.0),
        };
        let mut v = vec![0.1; self.actions.scales.len()];
        v[0] = first + self.drift * (time as f64).sin();
        if self.finite {
            *v.last_mut().unwrap() = mode;
        }
        self.actions.unscaled(&v)
    }

    /// Rows on, near and far from the true run from `start`, with every value off by all of
    /// `noise`, and then passed through `store`.
    pub fn log(
        &self,
        rng: &mut Pcg64,
        start: &[f64],
        noise: Noise,
        store: fn(f64) -> f64,
    ) -> Transitions<'static> {
        let (path, rows) = (self.run(start), self.horizon * pick(rng, &[1, 1, 2, 6]) + 2);
        let blur = pick(rng, &[0.0, 0.003, 0.05, 0.05, 1.0]);
        let mut columns: [Vec<f64>; 4] = Default::default();
        for row in 0..rows {
            let stage = row % self.horizon;
            let moved = |rng: &mut Pcg64, axes: &Axes, x: &[f64], by: f64| -> Vec<f64> {
                let offset = axes.unscaled(&axes.direction(rng));
                x.iter().zip(offset).map(|(x, offset)| x + by * offset).collect()
            };
            let sizes = [blur * rng.random::<f64>(), blur * pick(rng, &[0.0, 0.5])];
            let mut state = moved(rng, &self.states, &path[stage].0, sizes[0]);
            for (axis, (x, scale)) in state.iter_mut().zip(&self.states.scales).enumerate() {
                if self.clamped && !self.states.periodic[axis] {
                    *x = x.clamp(-scale, *scale);
                }
            }
            let chosen = self.action(stage, &path[stage].0);
            let mode = if row + 2 < rows { chosen[chosen.len() - 1] } else { (row % 2) as f64 };
            let exact = |mut action: Vec<f64>| {
                if self.finite {
                    *action.last_mut().unwrap() = mode;
                }
                action
            };
            let action = exact(moved(rng, &self.actions, &chosen, sizes[1]));
            let (next, reward) = self.step(&state, &action);
            for (column, values) in [(0, state), (3, next)] {
                let mut seen = moved(rng, &self.states, &values, noise.state);
                for (axis, x) in
                    seen.iter_mut().enumerate().filter(|(axis, _)| self.states.periodic[*axis])
                {
                    *x += PERIOD * self.states.scales[axis] * pick(rng, &[-1.0, 0.0, 0.0, 2.0]);
                }
                columns[column].extend(seen);
            }
            columns[1].extend(exact(moved(rng, &self.actions, &action, noise.action)));
            columns[2].push(reward + noise.reward * pick(rng, &[-1.0, 1.0]));
        }
        let [x, u, r, y] = columns.map(|values| {
            Array2::from_shape_vec((rows, values.len() / rows), values).unwrap().mapv(store)
        });
        Transitions::new(x, u, Array1::from_iter(r), y).unwrap()
    }
}

impl Policy for RandomSystem {
    fn act(&self, stage: usize, state: &[f64], action: &mut [f64]) -> Result<(), PolicyError> {
        action.copy_from_slice(&self.action(stage, state));
        Ok(())
    }

    fn first_stage_like(&self, stage: usize) -> usize {
        if self.drift > 0.0 { stage } else { 0 }
    }

    fn is_open_loop(&self) -> bool {
        self.law == Law::OpenLoop
    }

    fn enclose(&self, stage: usize, states: &[Interval], actions: &mut [Interval]) -> bool {
        let at = |end: fn(&Interval) -> f64| {
            self.action(stage, &states.iter().map(end).collect::<Vec<_>>())
        };
        let (low, high) = (at(|side| side.lower), at(|side| side.upper));
        for (hull, (low, high)) in actions.iter_mut().zip(low.into_iter().zip(high)) {
            *hull = Interval::point(low).hull(Interval::point(high));
        }
        if let Some(slope) = self.lipschitz.policy {
            let pad =
                0.5 * slope * states[0].width() / self.states.scales[0] * self.actions.scales[0];
            actions[0] = Interval::new(actions[0].lower - pad, actions[0].upper + pad);
        }
        self.law != Law::Smooth { encloses: false }
    }
}
