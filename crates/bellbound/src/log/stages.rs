//! A log as the transitions of a discrete-time system, for evaluating a policy.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use control_core::{ContinuousSystem, Edge, Policy, Transitions};
use ndarray::{ArrayView2, CowArray, Ix2};
use rayon::prelude::*;

use super::Log;
use super::episodes::Role;
use super::rows::{Block, gather};
use crate::formula::{Column, Input};
use crate::output::{self, counted, number};
use crate::problem::{NamedPolicy, PolicyKind, Problem};
use crate::{Error, Result};

/// A log's transitions.
#[derive(Debug)]
pub struct Stages<'a> {
    /// One for each step of the usual length that starts outside the exits. One that enters an
    /// exit is terminal, and its reward includes the exit's, discounted by a stage.
    pub transitions: Transitions<'a>,
    /// The discount factor for one stage.
    pub discount: f64,
    /// How many transitions enter an exit.
    pub exits: usize,
    log: &'a Log,
    /// The row of each transition, unless every row is one.
    rows: Option<Vec<usize>>,
}

/// The chosen `rows` of a table, or all of it without a copy.
fn select<'a>(values: &'a [f64], width: usize, rows: Option<&[usize]>) -> CowArray<'a, f64, Ix2> {
    match rows {
        None => {
            let all = ArrayView2::from_shape((values.len() / width, width), values);
            all.expect("rows are whole").into()
        }
        Some(rows) => gather(rows, width, |row| &values[row * width..][..width]).into(),
    }
}

fn bits(state: &[f64]) -> Vec<u64> {
    state.iter().map(|x| x.to_bits()).collect()
}

impl Stages<'_> {
    /// Where a transition is in the file, as in `log.csv line 7`.
    pub fn place(&self, transition: usize) -> String {
        self.log.rows.place(self.rows.as_ref().map_or(transition, |rows| rows[transition]))
    }

    /// For the problem's policy number `policy`, if that is given by `columns`, its action at
    /// each transition's next state. At terminal transitions that is a placeholder.
    pub fn next_actions(&self, policy: usize) -> Option<CowArray<'_, f64, Ix2>> {
        let block = self.log.rows.policies.get(policy).filter(|block| block.exists())?;
        Some(select(&block.values, block.width(), self.rows.as_deref()))
    }

    /// Refuses an open-loop policy that takes a finite action which no transition has.
    pub fn check_actions(&self, problem: &Problem, named: &NamedPolicy) -> Result<()> {
        let policy: &dyn Policy = match &named.kind {
            PolicyKind::Sequence(policy) => policy,
            PolicyKind::Feedback(policy) if policy.is_open_loop() => policy,
            _ => return Ok(()),
        };
        let finite = |action: &[f64]| -> Vec<u64> {
            let values =
                action.iter().zip(&problem.actions).filter(|(_, variable)| variable.is_finite());
            values.map(|(value, _)| value.to_bits()).collect()
        };
        let (state, mut action) =
            (vec![0.0; problem.states.len()], vec![0.0; problem.actions.len()]);
        let (logged, mut checked) = (self.transitions.actions(), HashSet::new());
        for stage in 0..problem.horizon()? {
            policy.act(stage, &state, &mut action).map_err(Error::input)?;
            let is_same = |row: ndarray::ArrayView1<'_, f64>| {
                problem
                    .actions
                    .iter()
                    .zip(row)
                    .zip(&action)
                    .all(|((v, a), b)| !v.is_finite() || a == b)
            };
            if checked.insert(finite(&action)) && !logged.outer_iter().any(is_same) {
                let (action, file) = (problem.describe_action(&action), &self.log.account.file);
                let message = format!(
                    "the policy takes {action} at stage {stage}, which was never logged in {file}"
                );
                return Err(Error::input(message)
                    .at(&named.place)
                    .help("log that action, or change the policy"));
            }
        }
        Ok(())
    }
}

impl Log {
    /// The reward of every row, which is finite if the row is a step.
    pub(super) fn rewards(&self, problem: &Problem) -> Result<Cow<'_, [f64]>> {
        const CHUNK: usize = 1 << 14;
        let rows = &self.rows;
        let Some(reward) =
            problem.reward().filter(|r| r.free.is_empty() || !r.program.is_an_input())
        else {
            if rows.reward.exists() {
                return Ok(Cow::Borrowed(&rows.reward.values));
            }
            let message = format!(
                "the problem has no `reward`, and {} has no column `reward`",
                self.account.file
            );
            return Err(problem.error("reward", message).help("put a formula or a column's name at the top of the file, as in `reward = \"-x^2\"`"));
        };
        let source = |input| match input {
            Input::State(k) => (&rows.states, k),
            Input::Action(k) => (&rows.actions, k),
            Input::Free(free) => (&rows.reward, reward.column_of(free)),
        };
        let mut rewards = Block { values: vec![0.0; rows.count], names: vec![String::new()] };
        rewards.values.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, out)| {
            let column = |input| {
                let (block, k) = source(input);
                Column::Strided {
                    values: &block.values[chunk * CHUNK * block.width() + k..],
                    stride: block.width(),
                }
            };
            reward.program.on_columns(column, out);
        });
        let Some(row) = rewards.first_gap(|row| self.roles[row].is(Role::STEP)) else {
            return Ok(Cow::Owned(rewards.values));
        };
        let (state, action) = (
            problem.describe_state(rows.states.row(row)),
            problem.describe_action(rows.actions.row(row)),
        );
        let error = problem.error(
            "reward",
            format!("the reward is not finite at {}, where {state}, {action}", rows.place(row)),
        );
        Err(reward.program.explain(error, |input| source(input).0.row(row)[source(input).1]))
    }

    /// The transitions, with the problem's reward, discount and exits.
    pub fn stages(&self, problem: &Problem) -> Result<Stages<'_>> {
        self.stages_with(problem, self.rewards(problem)?)
    }

    /// Whether the problem or the log gives a reward.
    pub fn has_reward(&self, problem: &Problem) -> bool {
        problem.reward().is_some() || self.rows.reward.exists()
    }

    /// The transitions, with no reward but that of the exits.
    pub fn unrewarded_stages(&self, problem: &Problem) -> Result<Stages<'_>> {
        self.stages_with(problem, Cow::Owned(vec![0.0; self.rows.count]))
    }

    fn stages_with<'a>(
        &'a self,
        problem: &Problem,
        mut rewards: Cow<'a, [f64]>,
    ) -> Result<Stages<'a>> {
        let (rows, discount) = (&self.rows, problem.discount(self.time_step())?);
        let mut used: Vec<bool> = self.roles.iter().map(|role| role.is(Role::STEP)).collect();
        let mut terminals: Vec<bool> =
            self.roles.iter().map(|role| role.is(Role::TERMINAL)).collect();
        let exits = self.apply_exits(problem, discount, &mut used, &mut terminals, &mut rewards)?;
        self.leave_out_uneven(&mut used, &terminals);
        if !used.contains(&true) {
            return Err(problem.error(
                "exit",
                format!("every step of {} starts within an exit", self.account.file),
            ));
        }
        let width = rows.states.width();
        let chosen: Option<Vec<usize>> = (used.contains(&false) || !rows.next_states.exists())
            .then(|| (0..rows.count).filter(|&row| used[row]).collect());
        let next_states = match &chosen {
            None => select(&rows.next_states.values, width, None),
            Some(chosen) => {
                terminals = chosen.iter().map(|&row| terminals[row]).collect();
                rewards = chosen.iter().map(|&row| rewards[row]).collect();
                let end = |row| self.logged_end(row).unwrap_or(rows.states.row(row));
                gather(chosen, width, end).into()
            }
        };
        let rewards: CowArray<'_, f64, ndarray::Ix1> = match rewards {
            Cow::Borrowed(rewards) => ndarray::aview1(rewards).into(),
            Cow::Owned(rewards) => ndarray::Array1::from(rewards).into(),
        };
        let [states, actions] = [&rows.states, &rows.actions]
            .map(|block| select(&block.values, block.width(), chosen.as_deref()));
        let transitions =
            Transitions::with_terminals(states, actions, rewards, next_states, terminals)?;
        Ok(Stages { transitions, discount, exits, log: self, rows: chosen })
    }

    /// Rows paired over another length of time are steps of another system, but a step that ends
    /// the return may well be cut short.
    fn leave_out_uneven(&self, used: &mut [bool], terminals: &[bool]) {
        let Some(timing) = self.timing.filter(|_| !self.rows.next_states.exists()) else { return };
        let is_uneven = |row: usize| {
            !terminals[row] && self.logged_duration(row).is_some_and(|d| !timing.is_usual(d))
        };
        let uneven: Vec<usize> =
            (0..used.len()).filter(|&row| used[row] && is_uneven(row)).collect();
        uneven.iter().for_each(|&row| used[row] = false);
        if let Some(&first) = uneven.first() {
            let (steps, usual) = (counted(uneven.len(), "step"), number(timing.step));
            let first = self.rows.place(first);
            output::warn(format!(
                "a stage lasts {usual}; left out {steps} far longer or shorter, first at {first}"
            ));
        }
    }

    /// The next states of terminal rows that are placeholders. One is known by lying further from
    /// its row than other steps go, and by being zero, or far outside the data, or a repeat.
    fn placeholders(&self, problem: &Problem) -> HashSet<Vec<u64>> {
        let steps = |terminal: bool| {
            let wanted =
                move |role: &Role| role.is(Role::STEP) && role.is(Role::TERMINAL) == terminal;
            let rows = self.roles.iter().enumerate().filter(move |(_, role)| wanted(role));
            rows.filter_map(|(row, _)| Some((self.rows.states.row(row), self.logged_end(row)?)))
        };
        let (mut furthest, mut largest) = (vec![0.0_f64; problem.states.len()], 1.0_f64);
        for (start, end) in steps(false) {
            for (axis, state) in problem.states.iter().enumerate() {
                furthest[axis] = furthest[axis].max(state.change(start[axis], end[axis]).abs());
                largest = largest.max(start[axis].abs());
            }
        }
        let (mut placeholders, mut first_start) = (HashSet::new(), HashMap::new());
        for (start, end) in steps(true) {
            let mut axes = problem.states.iter().enumerate();
            if axes.all(|(i, state)| state.change(start[i], end[i]).abs() <= 2.0 * furthest[i]) {
                continue;
            }
            let is_plausible =
                |(end, start): (&f64, &f64)| end.abs() <= 10.0 * largest.max(start.abs());
            if end.iter().all(|&x| x == 0.0)
                || !end.iter().zip(start).all(is_plausible)
                || *first_start.entry(bits(end)).or_insert(start) != start
            {
                placeholders.insert(bits(end));
            }
        }
        placeholders
    }

    /// Ends the return at each step into an exit, drops those from one, and counts the former.
    fn apply_exits(
        &self,
        problem: &Problem,
        discount: f64,
        used: &mut [bool],
        terminals: &mut [bool],
        rewards: &mut Cow<'_, [f64]>,
    ) -> Result<usize> {
        if !problem.has_exits() {
            return Ok(0);
        }
        let system = problem.exits();
        let [at_start, at_next] = [&self.rows.states, &self.rows.next_states]
            .map(|block| system.are_exits(&block.values));
        let at_end = if self.rows.next_states.exists() { &at_next } else { &at_start[1..] };
        let exit_at = |holds: bool, state: &[f64]| match holds.then(|| system.exit(state)).flatten()
        {
            Some(exit) if !exit.reward.is_finite() => Err(system.exit_not_finite(state)),
            exit => Ok(exit),
        };
        let placeholders = (self.account.terminals > 0).then(|| self.placeholders(problem));
        let is_real =
            |end: &[f64]| placeholders.as_ref().is_none_or(|all| !all.contains(&bits(end)));
        let (mut exits, mut unplaced, mut doubled) = (0, 0, 0);
        for (row, reward) in rewards.to_mut().iter_mut().enumerate() {
            used[row] = used[row] && exit_at(at_start[row], self.rows.states.row(row))?.is_none();
            let end = self.logged_end(row).filter(|end| !terminals[row] || is_real(end));
            match end.filter(|_| used[row]) {
                None => unplaced += usize::from(used[row]),
                Some(end) if let Some(exit) = exit_at(at_end[row], end)? => {
                    let is_logged = (*reward - exit.reward).abs() < 0.1 * exit.reward.abs();
                    doubled +=
                        usize::from(is_logged && terminals[row] && problem.reward_is_logged());
                    *reward += discount * exit.reward;
                    terminals[row] = true;
                    exits += 1;
                }
                Some(end) if !terminals[row] => self.check_within(problem, row, end)?,
                Some(_) => {}
            }
        }
        if unplaced > 0 && problem.exit_count() > 0 {
            let rows = counted(unplaced, "terminal row");
            output::warn(format!("no exit's reward is added for {rows} without a real next state"));
        }
        if 2 * doubled > exits {
            output::warn(
                "the log's terminal rows seem to hold the exits' rewards already; if so they count twice, and each [[exit]] should have `reward = 0`",
            );
        }
        Ok(exits)
    }

    /// Refuses a step through an `exit` end that no exit covers.
    fn check_within(&self, problem: &Problem, row: usize, end: &[f64]) -> Result<()> {
        for (index, (state, &x)) in problem.states.iter().zip(end).enumerate() {
            let Some(axis) = state.axis else { continue };
            if axis.edges[0] == Edge::Exit && x <= axis.low
                || axis.edges[1] == Edge::Exit && x >= axis.high
            {
                let (place, at) = (self.rows.place(row), problem.describe_state(end));
                let message = format!(
                    "the step at {place} leaves by an exit edge to {at}, where no `when` holds"
                );
                let error = problem.error(&format!("state.{index}.edge"), message);
                return Err(error.help("add an [[exit]] with `when = \"edge\"` and its reward"));
            }
        }
        Ok(())
    }
}
