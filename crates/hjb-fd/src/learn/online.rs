//! Updating values as each segment arrives.

use control_core::{Plant, Trajectories};
use ndarray::ArrayD;

use super::coverage::{Coverage, count_actions};
use super::evidence::{Event, Evidence};
use super::exits::Exits;
use super::explore::Explorer;
use super::segments::{Cutter, Segment};
use super::tally::Tally;
use super::{Estimator, Learned, Learner};
use crate::model::{FORBIDDEN, Pair};
use crate::operator::tabulate;
use crate::{Error, Operator};

/// How an [`Online`] learner updates a node when a trajectory leaves its neighbourhood.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// Equation (16), over every action seen at the node. The model of a pair is the latest
    /// segment that started there, or with [`Estimator::Pooled`] the mean of them all.
    ModelBased,
    /// Q-learning: the action's value is set from this segment alone, and the node takes its best
    /// action's. No model is used, and noise is not averaged.
    ModelFree,
}

/// A learner that takes its data a piece at a time. [`Learner::online`] makes one.
///
/// ```
/// use hjb_fd::{Actions, Axis, Grid, Learner, Rule, Scheme, Simulator, System};
///
/// let walk = System::new(|_, u, rate| rate[0] = u[0])
///     .with_exit(|x| (x[0].abs() >= 1.0).then_some(1.0));
/// let axis = Axis::exits(-1.0, 1.0);
/// let scheme = Scheme::new(Grid::new([(axis, 41)])?, Actions::of(&[-1.0, 1.0])?, 1.0)?;
///
/// let mut plant = Simulator::new(&walk, &[axis]);
/// let mut online = Learner::new(scheme).online(Rule::ModelBased, 0.01)?;
/// assert!(online.explore(&mut plant, 100_000)?);
/// assert_eq!(online.solve()?.solution.action(&[0.5])?, [1.0]);
/// # Ok::<(), hjb_fd::Error>(())
/// ```
pub struct Online<'a> {
    pub(super) learner: Learner<'a>,
    pub(super) evidence: Evidence,
    pub(super) table: Table,
    pub(super) time_step: f64,
    explorer: Explorer,
}

/// The values, and what is needed to update them.
pub(super) struct Table {
    rule: Rule,
    actions: usize,
    tally: Tally,
    /// The rows of the pairs seen so far. A model-free rule reads only the one just written.
    pub operator: Operator,
    /// NaN at a node that nothing is known of.
    values: Vec<f64>,
    /// Q at each pair, for the model-free rule.
    action_values: Vec<f64>,
    /// The least value that the rewards so far allow. It stands for an unknown neighbour's.
    least: f64,
    /// The last sweep, counted from 1, in which each pair was seen.
    last_seen: Vec<u32>,
    /// The actions of each node, and the nodes, that this sweep has yet to see.
    pub actions_due: Vec<u16>,
    pub nodes_due: usize,
    sweeps: u32,
    pair: Pair,
}

impl<'a> Online<'a> {
    pub(super) fn new(learner: Learner<'a>, rule: Rule, time_step: f64) -> Result<Self, Error> {
        let scheme = &learner.scheme;
        let cutter = Cutter::new(&learner, [0.5 * time_step, 16.0 * time_step])?;
        let evidence = Evidence::new(&learner, cutter, usize::MAX)?;
        let (nodes, actions) = (scheme.grid.nodes(), scheme.actions.count());
        let model_free = rule == Rule::ModelFree;
        let estimator = if model_free { Estimator::SingleSegment } else { learner.estimator };
        let given = (0..nodes).map(|node| evidence.exits.reward(node));
        let mut table = Table {
            rule,
            actions,
            tally: Tally::new(scheme, estimator)?,
            operator: Operator::blank(scheme, actions)?,
            least: given.clone().flatten().fold(f64::INFINITY, f64::min),
            values: given.map(|reward| reward.unwrap_or(f64::NAN)).collect(),
            action_values: vec![FORBIDDEN; usize::from(model_free) * nodes * actions],
            last_seen: vec![0; nodes * actions],
            actions_due: Vec::new(),
            nodes_due: 0,
            sweeps: 0,
            pair: Pair::zero(scheme.grid.dimension()),
        };
        table.begin_sweep(&evidence.exits);
        Ok(Self { explorer: Explorer::new(nodes, 0), learner, evidence, table, time_step })
    }

    /// Seeds the random choices of [`explore`](Self::explore).
    pub fn with_seed(self, seed: u64) -> Self {
        Self { explorer: Explorer::new(self.table.values.len(), seed), ..self }
    }

    /// Takes in a batch of trajectories, in order. Two batches give what one of both would.
    pub fn feed(&mut self, log: &Trajectories) -> Result<(), Error> {
        let Self { learner, evidence, table, .. } = self;
        evidence.read(learner, log, |event, exits| table.update(learner, event, exits))
    }

    /// Drives `plant` until a sweep is whole, and returns whether `max_steps` sufficed for that.
    ///
    /// It asks each run to start at a node that has actions left to try. If the plant starts
    /// elsewhere, the model so far steers it to such a node.
    pub fn explore(&mut self, plant: &mut dyn Plant, max_steps: usize) -> Result<bool, Error> {
        let mut explorer = std::mem::replace(&mut self.explorer, Explorer::new(0, 0));
        let whole = explorer.run(self, plant, max_steps);
        self.explorer = explorer;
        whole
    }

    /// The whole sweeps so far: rounds in each of which every pair was seen, and its node updated.
    pub fn sweeps(&self) -> usize {
        self.table.sweeps as usize
    }

    /// The values as the updates have left them (V_n). They are NaN at nodes not yet seen.
    pub fn values(&self) -> ArrayD<f64> {
        tabulate(&self.learner.scheme.grid, |node| self.table.values[node])
    }

    /// How much of the scheme the data so far cover.
    pub fn coverage(&self) -> Coverage {
        let scheme = &self.learner.scheme;
        let seen = self.evidence.seen(&scheme.grid, &scheme.grid, scheme.actions.count());
        Coverage::new(scheme, &self.evidence, &count_actions(&seen, &self.evidence.exits.holds))
    }

    /// Fits a model to all the data so far, and solves it as [`Learner::learn`] would.
    pub fn solve(&self) -> Result<Learned, Error> {
        Learned::from(&self.learner, &self.evidence)
    }
}

impl Table {
    fn begin_sweep(&mut self, exits: &Exits) {
        let due = |&in_exit: &bool| if in_exit { 0 } else { self.actions as u16 };
        self.actions_due = exits.holds.iter().map(due).collect();
        self.nodes_due = self.actions_due.iter().filter(|&&due| due > 0).count();
    }

    /// Whether the present sweep has yet to see a pair.
    pub fn is_due(&self, node: usize, action: usize) -> bool {
        self.actions_due[node] > 0 && self.last_seen[node * self.actions + action] <= self.sweeps
    }

    fn settle(&mut self, node: usize, actions: u16) {
        self.actions_due[node] -= actions;
        self.nodes_due -= usize::from(actions > 0 && self.actions_due[node] == 0);
    }

    pub fn update(
        &mut self,
        learner: &Learner<'_>,
        event: Event<'_>,
        exits: &Exits,
    ) -> Result<(), Error> {
        match event {
            Event::Segment(segment) => self.update_node(learner, segment, exits)?,
            // Equation (17).
            Event::Exit(reward) => {
                self.least = self.least.min(reward);
                for &(node, _) in &exits.touched {
                    let Some(reward) = exits.reward(node) else { continue };
                    self.values[node] = reward;
                    self.settle(node, self.actions_due[node]);
                }
            }
        }
        if self.nodes_due == 0 {
            self.sweeps += 1;
            self.begin_sweep(exits);
        }
        Ok(())
    }

    fn update_node(
        &mut self,
        learner: &Learner<'_>,
        segment: &Segment,
        exits: &Exits,
    ) -> Result<(), Error> {
        let Some(node) = self.tally.add(segment).filter(|&node| !exits.holds[node]) else {
            return Ok(());
        };
        let action = segment.action;
        self.tally.read(node, action, &mut self.pair);
        learner.finish_pair(node, action, &mut self.pair)?;
        self.operator.set_pair(node, action, &self.pair);
        self.least = self.least.min(self.pair.reward);
        let value = |other: usize| {
            let value = self.values[other];
            if value.is_nan() { self.least } else { value }
        };
        self.values[node] = match self.rule {
            Rule::ModelBased => self.operator.at(node, value),
            Rule::ModelFree => {
                let own = &mut self.action_values[node * self.actions..][..self.actions];
                own[action] = self.operator.action_value(node, action, value);
                own.iter().copied().fold(FORBIDDEN, f64::max)
            }
        };
        self.settle(node, self.is_due(node, action).into());
        self.last_seen[node * self.actions + action] = self.sweeps + 1;
        Ok(())
    }
}
