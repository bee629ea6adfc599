//! A problem's rates, rewards and exits, as a system that the engines can use.

use control_core::{ContinuousSystem, Dependence, Edge, Exit, Interval, Quantity};
use rayon::prelude::*;

use super::{Problem, RewardPer};
use crate::error::Place;
use crate::formula::{Column, Formula, Input, NodeId, Program, Scope};
use crate::{Error, Result};

/// A problem's `reward`.
#[derive(Debug, Clone)]
pub struct RewardFormula {
    /// Computes it from states, actions and the log's columns.
    pub program: Program,
    /// The [`Input::Free`] names, in rising order, that it expects to be the log's columns.
    pub free: Vec<usize>,
    formula: Formula,
    node: NodeId,
}

impl RewardFormula {
    /// The position in [`Self::free`] of one of its names.
    pub fn column_of(&self, free: usize) -> usize {
        self.free.partition_point(|&other| other < free)
    }

    pub(super) fn new(scope: &mut Scope, formula: &Formula) -> Result<Self> {
        let node = scope.build(formula, None)?;
        let program = scope.program(&[node]);
        let free = program.inputs().filter_map(|input| match input {
            Input::Free(free) => Some(free),
            _ => None,
        });
        let mut free: Vec<usize> = free.collect();
        free.sort_unstable();
        Ok(Self { program, free, formula: formula.clone(), node })
    }
}

impl Problem {
    /// The names that formulas are written in.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The `reward`, if the file has one.
    pub fn reward(&self) -> Option<&RewardFormula> {
        self.reward.as_ref()
    }

    /// The constants and definitions that the reward uses.
    pub fn reward_definitions(&self) -> Vec<(&str, &Place)> {
        self.reward().map_or(Vec::new(), |reward| self.scope.definitions_in(&reward.formula))
    }

    /// Whether the reward comes from the log, wholly or in part.
    pub fn reward_is_logged(&self) -> bool {
        self.reward().is_none_or(|reward| !reward.free.is_empty())
    }

    /// Whether some state has a `diffusion`.
    pub fn is_noisy(&self) -> bool {
        self.states.iter().any(|state| state.diffusion.is_some())
    }

    /// The number of `[[exit]]` tables.
    pub fn exit_count(&self) -> usize {
        self.exits.len()
    }

    /// Whether a run can end at an exit, whether or not a logged one does.
    pub fn has_exits(&self) -> bool {
        let mut axes = self.states.iter().filter_map(|state| state.axis);
        self.exit_count() > 0 || axes.any(|axis| axis.edges.contains(&Edge::Exit))
    }

    /// Whether the `when` of one exit holds at a state, whatever the others do.
    pub fn exit_condition(&self, exit: usize) -> impl Fn(&[f64]) -> bool + Sync {
        let program = self.scope.program(&[self.exits[exit].when]);
        move |state| {
            let mut holds = [0.0];
            program.at_point(point(state, &[]), &mut holds);
            holds[0] != 0.0
        }
    }

    /// The system that the file describes in full.
    pub fn system(&self) -> Result<FormulaSystem<'_>> {
        if let Some(index) = self.states.iter().position(|state| state.rate.is_none()) {
            let error = self.lacks(index, "rate", "`rate = \"-x + u\"`");
            return Err(error.help("`bellbound learn` needs no rates, but a log"));
        }
        match self.reward() {
            Some(RewardFormula { free, .. }) if !free.is_empty() => {
                Err(self.scope.unknown(free[0], [].into_iter()))
            }
            None if self.exits.is_empty() => Err(self
                .error("reward", "the problem has no `reward` and no [[exit]]")
                .help("put one at the top of the file, such as `reward = \"-x^2\"`")),
            _ => self.with_reward_rate(true),
        }
    }

    /// What is known without the dynamics: the exits, the diffusions, and the reward unless it is
    /// logged. Rates are 0, and so is a logged reward.
    pub fn known_parts(&self) -> Result<FormulaSystem<'_>> {
        self.with_reward_rate(false)
    }

    /// A system to ask about exits alone.
    pub fn exits(&self) -> FormulaSystem<'_> {
        FormulaSystem::new(self, false)
    }

    fn with_reward_rate(&self, dynamics: bool) -> Result<FormulaSystem<'_>> {
        let system = FormulaSystem::new(self, dynamics);
        let reward = self.reward().filter(|reward| reward.free.is_empty());
        if self.reward_per == Some(RewardPer::Step)
            && reward.is_some_and(|reward| self.scope.value(reward.node) != Some(0.0))
        {
            let error = self.error("reward_per", "`reward_per` is for a reward from the log");
            return Err(error.help("remove it: here the formula is a reward per unit of time"));
        }
        Ok(system)
    }
}

/// A [`ContinuousSystem`] of formulas. A value that is not finite is passed on for the engine
/// to find, and [`Self::not_finite`] then explains it.
#[derive(Debug, Clone)]
pub struct FormulaSystem<'a> {
    problem: &'a Problem,
    /// The rates, the diffusions and the reward, in that order.
    nodes: Vec<NodeId>,
    /// All of `nodes`, sharing their subterms.
    all: Program,
    rates: Program,
    diffusions: Program,
    reward: Program,
    /// The number of the first exit that holds, or −1, and its reward.
    exit: Program,
}

fn point<'a>(state: &'a [f64], action: &'a [f64]) -> impl Fn(Input) -> f64 + 'a {
    move |input| match input {
        Input::State(index) => state[index],
        Input::Action(index) => action[index],
        Input::Free(_) => f64::NAN,
    }
}

/// A condition that is not finite gives an exit whose reward is NaN.
fn exit_of(index: f64, reward: f64) -> Option<Exit> {
    (index != -1.0).then_some(Exit { index: index as usize, reward })
}

impl<'a> FormulaSystem<'a> {
    fn new(problem: &'a Problem, dynamics: bool) -> Self {
        let (scope, zero) = (&problem.scope, problem.zero);
        let known = |node: Option<NodeId>| node.filter(|_| dynamics).unwrap_or(zero);
        let reward = problem.reward().filter(|reward| reward.free.is_empty());
        let nodes: Vec<NodeId> = (problem.states.iter().map(|state| known(state.rate)))
            .chain(problem.states.iter().map(|state| state.diffusion.unwrap_or(zero)))
            .chain([reward.map_or(zero, |reward| reward.node)])
            .collect();
        let states = problem.states.len();
        Self {
            problem,
            all: scope.program(&nodes),
            rates: scope.program(&nodes[..states]),
            diffusions: scope.program(&nodes[states..2 * states]),
            reward: scope.program(&nodes[2 * states..]),
            exit: scope.program(&problem.first_exit),
            nodes,
        }
    }

    fn position(&self, quantity: Quantity) -> usize {
        match quantity {
            Quantity::Rate(state) => state,
            Quantity::Diffusion(state) => self.problem.states.len() + state,
            Quantity::Reward => 2 * self.problem.states.len(),
        }
    }

    fn program_of(&self, quantity: Quantity) -> Program {
        self.problem.scope.program(&[self.nodes[self.position(quantity)]])
    }

    /// The error for a `quantity` that is not finite at this state and action.
    pub fn not_finite(&self, quantity: Quantity, state: &[f64], action: &[f64]) -> Error {
        let problem = self.problem;
        let of_state = |key: &str, index: usize| {
            (
                format!("the {key} of `{}`", problem.states[index].name),
                format!("state.{index}.{key}"),
            )
        };
        let (what, key) = match quantity {
            Quantity::Rate(index) => of_state("rate", index),
            Quantity::Diffusion(index) => of_state("diffusion", index),
            Quantity::Reward => ("the reward".to_owned(), "reward".to_owned()),
        };
        let at = format!("{}, {}", problem.describe_state(state), problem.describe_action(action));
        let error = problem.error(&key, format!("{what} is not finite at {at}"));
        self.program_of(quantity).explain(error, point(state, action))
    }

    /// The error for an exit whose condition or reward is not finite at this state.
    pub fn exit_not_finite(&self, state: &[f64]) -> Error {
        let problem = self.problem;
        let at = problem.describe_state(state);
        for (index, rule) in problem.exits.iter().enumerate() {
            for (key, node) in [("when", rule.when), ("reward", rule.reward)] {
                let (program, mut value) = (problem.scope.program(&[node]), [0.0]);
                program.at_point(point(state, &[]), &mut value);
                if !value[0].is_finite() {
                    let message = format!("the `{key}` of this exit is not finite at {at}");
                    let error = problem.error(&format!("exit.{index}.{key}"), message);
                    return program.explain(error, point(state, &[]));
                }
                if value[0] == 0.0 {
                    break;
                }
            }
        }
        problem.error("exit", format!("an exit is not finite at {at}"))
    }

    /// Whether an exit holds at each of `states`, which lie one after another.
    pub fn are_exits(&self, states: &[f64]) -> Vec<bool> {
        const CHUNK: usize = 1 << 12;
        let stride = self.problem.states.len();
        let mut found = vec![false; states.len() / stride];
        let chunks = found.par_chunks_mut(CHUNK).zip(states.par_chunks(CHUNK * stride));
        chunks.for_each(|(found, states)| {
            let column = |input| match input {
                Input::State(index) => Column::Strided { values: &states[index..], stride },
                _ => Column::Fixed(f64::NAN),
            };
            let mut exits = vec![[0.0; 2]; found.len()];
            self.exit.on_columns(column, exits.as_flattened_mut());
            for (found, [index, reward]) in found.iter_mut().zip(exits) {
                *found = exit_of(index, reward).is_some();
            }
        });
        found
    }

    /// Whether some exit may hold somewhere in a box. If not, none does.
    pub fn may_exit(&self, states: &[Interval]) -> bool {
        let mut index = [Interval::ALL];
        let range =
            |input| if let Input::State(state) = input { states[state] } else { Interval::ALL };
        self.exit.on_box(range, &mut index);
        index[0].upper >= 0.0
    }
}

impl ContinuousSystem for FormulaSystem<'_> {
    fn rate(&self, state: &[f64], action: &[f64], rate: &mut [f64]) {
        self.rates.at_point(point(state, action), rate);
    }

    fn reward(&self, state: &[f64], action: &[f64]) -> f64 {
        let mut reward = [0.0];
        self.reward.at_point(point(state, action), &mut reward);
        reward[0]
    }

    fn diffusion(&self, state: &[f64], action: &[f64], diffusion: &mut [f64]) {
        self.diffusions.at_point(point(state, action), diffusion);
    }

    fn exit(&self, state: &[f64]) -> Option<Exit> {
        let mut exit = [0.0; 2];
        self.exit.at_point(point(state, &[]), &mut exit);
        exit_of(exit[0], exit[1])
    }

    fn dependence(&self, quantity: Quantity) -> Option<Dependence> {
        let mut dependence = Dependence { states: Vec::new(), action: false };
        for input in self.program_of(quantity).inputs() {
            match input {
                Input::State(state) => dependence.states.push(state),
                _ => dependence.action = true,
            }
        }
        dependence.states.sort_unstable();
        Some(dependence)
    }

    fn tabulate(&self, quantities: &[Quantity], mesh: &[&[f64]], action: &[f64], out: &mut [f64]) {
        let wanted: Vec<usize> = quantities.iter().map(|&q| self.position(q)).collect();
        self.all.on_mesh(&wanted, mesh, action, |table, values| {
            out[table * values.len()..][..values.len()].copy_from_slice(values);
        });
    }

    fn tabulate_exits(&self, mesh: &[&[f64]], out: &mut [Option<Exit>]) {
        self.exit.on_mesh(&[0, 1], mesh, &[], |result, values| {
            for (exit, &value) in out.iter_mut().zip(values) {
                match exit {
                    _ if result == 0 => *exit = exit_of(value, 0.0),
                    Some(exit) => exit.reward = value,
                    None => {}
                }
            }
        });
    }
}
