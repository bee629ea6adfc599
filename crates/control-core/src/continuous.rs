//! Systems in continuous time: dx = f(x, u) dt + σ(x, u) dW.

use serde::{Deserialize, Serialize};

/// The end of a run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    /// Which of the system's exits this is, counted from 0.
    pub index: usize,
    /// The reward for ending here (R).
    pub reward: f64,
}

/// One of the numbers that a system gives for a state and an action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Quantity {
    /// The rate of this state variable.
    Rate(usize),
    /// The diffusion of this state variable.
    Diffusion(usize),
    /// The reward per unit of time.
    Reward,
}

/// The inputs that a [`Quantity`] may change with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dependence {
    /// The state variables, by number.
    pub states: Vec<usize>,
    /// Whether the action is among them.
    pub action: bool,
}

/// A controlled differential equation, with its rewards. [`System`] makes one from closures.
///
/// Only `rate` is required. The last three methods change no result: they let a system tell a
/// grid solver how to evaluate it with less work.
pub trait ContinuousSystem: Sync {
    /// Writes dx/dt (f).
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]);

    /// The reward per unit of time (r).
    fn reward(&self, _state: &[f64], _action: &[f64]) -> f64 {
        0.0
    }

    /// Writes the size of the Brownian noise on each state variable (σ).
    fn diffusion(&self, _state: &[f64], _action: &[f64], diffusion: &mut [f64]) {
        diffusion.fill(0.0);
    }

    /// The exit that ends a run at this state, if there is one.
    fn exit(&self, _state: &[f64]) -> Option<Exit> {
        None
    }

    /// A promise that `quantity` changes with these inputs only.
    fn dependence(&self, _quantity: Quantity) -> Option<Dependence> {
        None
    }

    /// Writes each of `quantities` in turn over the product of the coordinates in `mesh`, with
    /// the last state variable running fastest.
    fn tabulate(&self, quantities: &[Quantity], mesh: &[&[f64]], action: &[f64], out: &mut [f64]) {
        let points: usize = mesh.iter().map(|axis| axis.len()).product();
        let (mut rate, mut diffusion) = (vec![0.0; mesh.len()], vec![0.0; mesh.len()]);
        let wants_rate = quantities.iter().any(|q| matches!(q, Quantity::Rate(_)));
        let wants_diffusion = quantities.iter().any(|q| matches!(q, Quantity::Diffusion(_)));
        for_each_point(mesh, |point, state| {
            if wants_rate {
                self.rate(state, action, &mut rate);
            }
            if wants_diffusion {
                self.diffusion(state, action, &mut diffusion);
            }
            for (table, quantity) in quantities.iter().enumerate() {
                out[table * points + point] = match *quantity {
                    Quantity::Rate(axis) => rate[axis],
                    Quantity::Diffusion(axis) => diffusion[axis],
                    Quantity::Reward => self.reward(state, action),
                };
            }
        });
    }

    /// Writes [`exit`](Self::exit) over `mesh`, in the order of [`tabulate`](Self::tabulate).
    fn tabulate_exits(&self, mesh: &[&[f64]], out: &mut [Option<Exit>]) {
        for_each_point(mesh, |point, state| out[point] = self.exit(state));
    }
}

/// Visits the product of the coordinates in `mesh`, last axis fastest, with each point's number.
pub fn for_each_point(mesh: &[&[f64]], mut visit: impl FnMut(usize, &[f64])) {
    let points: usize = mesh.iter().map(|axis| axis.len()).product();
    let mut index = vec![0; mesh.len()];
    let mut state: Vec<f64> = mesh.iter().filter_map(|axis| axis.first().copied()).collect();
    for point in 0..points {
        visit(point, &state);
        for axis in (0..mesh.len()).rev() {
            index[axis] = if index[axis] + 1 < mesh[axis].len() { index[axis] + 1 } else { 0 };
            state[axis] = mesh[axis][index[axis]];
            if index[axis] != 0 {
                break;
            }
        }
    }
}

type Field<'a> = Box<dyn Fn(&[f64], &[f64], &mut [f64]) + Sync + 'a>;
type Reward<'a> = Box<dyn Fn(&[f64], &[f64]) -> f64 + Sync + 'a>;
type ExitReward<'a> = Box<dyn Fn(&[f64]) -> Option<f64> + Sync + 'a>;

/// A [`ContinuousSystem`] made of closures.
///
/// ```
/// use control_core::{ContinuousSystem, System};
///
/// let cart = System::new(|x, u, rate| rate.copy_from_slice(&[x[1], u[0]]))
///     .with_reward(|_, u| -u[0] * u[0])
///     .with_exit(|x| (x[0] >= 1.0).then_some(10.0));
/// assert_eq!(cart.exit(&[1.0, 0.0]).map(|exit| exit.reward), Some(10.0));
/// ```
pub struct System<'a> {
    rate: Field<'a>,
    reward: Option<Reward<'a>>,
    diffusion: Option<Field<'a>>,
    exits: Vec<ExitReward<'a>>,
}

impl<'a> System<'a> {
    /// A system whose `rate(state, action, out)` writes dx/dt, with no reward, noise or exit.
    pub fn new(rate: impl Fn(&[f64], &[f64], &mut [f64]) + Sync + 'a) -> Self {
        Self { rate: Box::new(rate), reward: None, diffusion: None, exits: Vec::new() }
    }

    /// Sets the reward per unit of time.
    pub fn with_reward(self, reward: impl Fn(&[f64], &[f64]) -> f64 + Sync + 'a) -> Self {
        Self { reward: Some(Box::new(reward)), ..self }
    }

    /// Adds Brownian noise. `diffusion(state, action, out)` writes σ over zeros.
    pub fn with_diffusion(
        self,
        diffusion: impl Fn(&[f64], &[f64], &mut [f64]) + Sync + 'a,
    ) -> Self {
        Self { diffusion: Some(Box::new(diffusion)), ..self }
    }

    /// Adds an exit, which holds where `exit` gives a reward. The first that holds counts.
    pub fn with_exit(mut self, exit: impl Fn(&[f64]) -> Option<f64> + Sync + 'a) -> Self {
        self.exits.push(Box::new(exit));
        self
    }
}

impl ContinuousSystem for System<'_> {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        (self.rate)(state, action, rate);
    }

    fn reward(&self, state: &[f64], action: &[f64]) -> f64 {
        self.reward.as_ref().map_or(0.0, |reward| reward(state, action))
    }

    fn diffusion(&self, state: &[f64], action: &[f64], diffusion: &mut [f64]) {
        diffusion.fill(0.0);
        if let Some(write) = &self.diffusion {
            write(state, action, diffusion);
        }
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        let mut exits = self.exits.iter().enumerate();
        exits.find_map(|(index, exit)| exit(state).map(|reward| Exit { index, reward }))
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        let absent = match quantity {
            Quantity::Rate(_) => false,
            Quantity::Diffusion(_) => self.diffusion.is_none(),
            Quantity::Reward => self.reward.is_none(),
        };
        absent.then(|| Dependence { states: Vec::new(), action: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_run_last_axis_fastest() {
        let system = System::new(|x, u, rate| rate.copy_from_slice(&[x[0] + x[1], u[0]]))
            .with_reward(|x, _| x[0]);
        let mut out = [0.0; 8];
        let quantities = [Quantity::Rate(0), Quantity::Reward];
        system.tabulate(&quantities, &[&[10.0, 20.0], &[1.0, 2.0]], &[0.0], &mut out);
        assert_eq!(out, [11.0, 12.0, 21.0, 22.0, 10.0, 10.0, 20.0, 20.0]);
    }
}
