//! Driving a black box toward the pairs that have yet to be seen.

use control_core::{InvalidArgument, Plant, Progress, Trajectories};
use rand::{RngExt, SeedableRng};

use super::{Online, cells};
use crate::{Error, Grid};

/// How much of a node's pull reaches the node before it.
const PULL_KEPT: f64 = 0.99;
/// The share of actions that are random although the model has a way, which may be wrong.
const RANDOM_SHARE: f64 = 0.1;
/// Runs in a row that start elsewhere than asked, after which a plant is taken never to comply.
const REFUSALS: usize = 3;
/// The segments spent on trying to reach an exit.
const PUSHES: usize = 3;

pub struct Explorer {
    random: rand_pcg::Pcg64Mcg,
    /// For each node, the discounted chance that the model's best way leads to a pair that is due.
    pull: Vec<f64>,
    /// Segments since the pull was last worked out.
    stale: usize,
    /// The node that the latest run was asked to start at.
    asked: usize,
    refusals: usize,
}

impl Explorer {
    pub fn new(nodes: usize, seed: u64) -> Self {
        let random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        Self { random, pull: vec![0.0; nodes], stale: 0, asked: 0, refusals: 0 }
    }

    /// Explores until the present sweep is whole, and says whether it is.
    pub fn run(
        &mut self,
        online: &mut Online<'_>,
        plant: &mut dyn Plant,
        max_steps: usize,
    ) -> Result<bool, Error> {
        let (sweep, grid) = (online.sweeps(), online.learner.scheme.grid.clone());
        let (mut steps, all_due) = (0, online.table.nodes_due.max(1) as f64);
        while online.sweeps() == sweep && steps < max_steps {
            let fraction = 1.0 - online.table.nodes_due as f64 / all_due;
            if online.learner.observer.observe(Progress { task: "exploring", fraction }).is_break()
            {
                return Err(Error::Interrupted);
            }
            let wish = self.wish(online);
            let mut state = wish.clone();
            plant.reset(&mut state);
            self.refusals = if state == wish { 0 } else { self.refusals + 1 };
            // Where a new run can start anywhere, that beats finding a way.
            let patience =
                if self.refusals < REFUSALS { 1 } else { 8 * grid.shape().iter().sum::<usize>() };
            let (mut idle, mut action) = (0, 0);
            steps += 1;
            while let Some(node) = node_of(&grid, &state)
                && online.sweeps() == sweep
                && steps < max_steps
            {
                idle = if online.table.actions_due[node] > 0 { 0 } else { idle + 1 };
                // Beside an exit that has not been seen, going straight on is the way to see it.
                let exits = &online.evidence.exits;
                if !(exits.holds[node] && exits.reward(node).is_none() && idle <= PUSHES) {
                    if idle >= patience {
                        break;
                    }
                    action = self.choose(online, node);
                }
                let log = hold(online, plant, &mut state, action)?;
                steps += log.rows() - 1;
                let Online { learner, evidence, table, .. } = online;
                let Some(episode) = log.episodes().next() else { break };
                evidence
                    .read_episode(&episode, |event, exits| table.update(learner, event, exits))?;
                if episode.exit.is_some() {
                    break;
                }
            }
        }
        Ok(online.sweeps() > sweep)
    }

    /// A state in the neighbourhood of the next node that has actions due.
    fn wish(&mut self, online: &Online<'_>) -> Vec<f64> {
        let (grid, due) = (&online.learner.scheme.grid, &online.table.actions_due);
        let mut later = (1..=due.len()).map(|ahead| (self.asked + ahead) % due.len());
        self.asked = later.find(|&node| due[node] > 0).unwrap_or(self.asked);
        let mut state = grid.state(self.asked);
        for (axis, (x, range)) in state.iter_mut().zip(grid.axes()).enumerate() {
            *x = range.confine(*x + grid.step(axis) * self.random.random_range(-0.49..0.49));
        }
        state
    }

    fn choose(&mut self, online: &Online<'_>, node: usize) -> usize {
        let (table, actions) = (&online.table, online.learner.scheme.actions.count());
        let first = self.random.random_range(0..actions as u32) as usize;
        let in_turn = (0..actions).map(|ahead| (first + ahead) % actions);
        self.stale += 1;
        if let Some(action) = in_turn.clone().find(|&action| table.is_due(node, action)) {
            return action;
        }
        if self.random.random_bool(RANDOM_SHARE) {
            return first;
        }
        if 8 * self.stale > self.pull.len() {
            self.stale = 0;
            for node in (0..self.pull.len()).chain((0..self.pull.len()).rev()) {
                self.refresh(online, node);
            }
        }
        self.refresh(online, node);
        let pull = |action: &usize| self.pull_of(online, node, *action);
        in_turn.max_by(|a, b| pull(a).total_cmp(&pull(b))).unwrap_or(first)
    }

    fn pull_of(&self, online: &Online<'_>, node: usize, action: usize) -> f64 {
        let [_, total, sum] = online.table.operator.sums(node, action, |other| self.pull[other]);
        if total > 0.0 { PULL_KEPT * sum / total } else { 0.0 }
    }

    fn refresh(&mut self, online: &Online<'_>, node: usize) {
        let actions = 0..online.learner.scheme.actions.count();
        self.pull[node] = match (online.table.actions_due[node], online.evidence.exits.holds[node])
        {
            (0, true) => 0.0,
            (0, false) => {
                actions.map(|action| self.pull_of(online, node, action)).fold(0.0, f64::max)
            }
            _ => 1.0,
        };
    }
}

fn node_of(grid: &Grid, state: &[f64]) -> Option<usize> {
    cells::nearest(grid, state.iter().enumerate().map(|(axis, &x)| grid.position(axis, x)))
}

/// Holds `action` until the plant leaves the present neighbourhood, within the segments' durations.
fn hold(
    online: &Online<'_>,
    plant: &mut dyn Plant,
    state: &mut [f64],
    action: usize,
) -> Result<Trajectories, InvalidArgument> {
    let (scheme, cutter) = (&online.learner.scheme, &online.evidence.cutter);
    let (action, node) = (scheme.actions.get(action), node_of(&scheme.grid, state));
    let mut log = Trajectories::new(state.len(), action.len());
    log.start(state)?;
    let mut time = 0.0;
    loop {
        let outcome = plant.step(state, action, online.time_step);
        if outcome.duration != 0.0 || outcome.exit.is_none() {
            log.step(action, outcome.duration, outcome.reward / outcome.duration, state)?;
        }
        time += outcome.duration;
        if let Some(exit) = outcome.exit {
            return log.exit(exit.reward).map(|()| log);
        }
        let left = node_of(&scheme.grid, state) != node;
        if left && time >= cutter.shortest || time + online.time_step > cutter.longest {
            return Ok(log);
        }
    }
}
