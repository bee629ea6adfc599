//! `[policy]`, and feedback written as formulas.

use std::path::PathBuf;

use control_core::{Interval, Policy, PolicyError, Sequence};
use ndarray::Array2;

use super::document::Value;
use super::read::{Reader, Uses};
use super::{Action, ColumnName, describe};
use crate::Result;
use crate::error::{Place, excerpt};
use crate::formula::{Column, Formula, Input, Program};
use crate::output::{counted, number};

const KINDS: [&str; 4] = ["sequence", "feedback", "solution", "columns"];
const MAX_POLICIES: usize = 1000;

/// A policy to evaluate.
#[derive(Debug, Clone)]
pub struct NamedPolicy {
    /// Its `name`, or else the key that gives it, such as `feedback`.
    pub name: String,
    /// How it is given.
    pub kind: PolicyKind,
    /// Where it is written.
    pub place: Place,
}

/// The ways to give a policy.
#[derive(Debug, Clone)]
pub enum PolicyKind {
    /// An action for each stage of the horizon.
    Sequence(Sequence),
    /// Formulas of the state and the stage.
    Feedback(FormulaPolicy),
    /// The file of a saved solution.
    Solution(PathBuf),
    /// For each action variable, the log's column of its value at each row's next state.
    Columns(Vec<ColumnName>),
}

/// Feedback with a formula for each action variable.
#[derive(Debug, Clone)]
pub struct FormulaPolicy {
    program: Program,
    state_names: Vec<String>,
    actions: Vec<Action>,
    place: Place,
}

fn point(stage: usize, state: &[f64]) -> impl Fn(Input) -> f64 {
    move |input| match input {
        Input::State(index) => state[index],
        _ => stage as f64,
    }
}

impl FormulaPolicy {
    /// Makes a finite action exactly its value, and refuses one that is none or is not finite.
    fn settle(&self, stage: usize, state: &[f64], action: &mut [f64]) -> Result<(), PolicyError> {
        for (value, variable) in action.iter_mut().zip(&self.actions) {
            let settled = match variable.is_finite() {
                true => variable.matching(*value),
                false => value.is_finite().then_some(*value),
            };
            *value = settled.ok_or_else(|| self.failure(stage, state, *value, variable))?;
        }
        Ok(())
    }

    #[cold]
    fn failure(&self, stage: usize, state: &[f64], value: f64, variable: &Action) -> PolicyError {
        let at = describe(self.state_names.iter(), state.iter().copied().map(number));
        let what = match self.program.fault(point(stage, state)) {
            Some((cause, _)) => format!("is not finite: it needs {cause}"),
            None => format!("gives {value}, {}", variable.not_a_value()),
        };
        PolicyError(format!("at t = {stage}, {at}, the `feedback` of {} {what}", self.place))
    }
}

impl Policy for FormulaPolicy {
    fn act(&self, stage: usize, state: &[f64], action: &mut [f64]) -> Result<(), PolicyError> {
        self.program.at_point(point(stage, state), action);
        self.settle(stage, state, action)
    }

    fn act_many(
        &self,
        stage: usize,
        count: usize,
        states: &[f64],
        actions: &mut [f64],
    ) -> Result<(), PolicyError> {
        let (stride, width) = (self.state_names.len(), self.actions.len());
        let actions = &mut actions[..count * width];
        let column = |input| match input {
            Input::State(index) => Column::Strided { values: &states[index..], stride },
            _ => Column::Fixed(stage as f64),
        };
        self.program.on_columns(column, actions);
        let finite = actions.iter().fold(true, |all, value| all & value.is_finite());
        if finite && !self.actions.iter().any(Action::is_finite) {
            return Ok(());
        }
        let mut rows = states.chunks_exact(stride).zip(actions.chunks_exact_mut(width));
        rows.try_for_each(|(state, action)| self.settle(stage, state, action))
    }

    fn first_stage_like(&self, stage: usize) -> usize {
        if self.program.inputs().any(|input| matches!(input, Input::Free(_))) { stage } else { 0 }
    }

    fn is_open_loop(&self) -> bool {
        !self.program.inputs().any(|input| matches!(input, Input::State(_)))
    }

    fn enclose(&self, stage: usize, states: &[Interval], actions: &mut [Interval]) -> bool {
        let range = |input| match input {
            Input::State(index) => states[index],
            _ => Interval::point(stage as f64),
        };
        self.program.on_box(range, actions);
        for (range, variable) in actions.iter_mut().zip(&self.actions) {
            if let Some((lower, upper)) = variable.matching_between(range.lower, range.upper) {
                *range = Interval::new(lower, upper);
            }
        }
        true
    }
}

/// The items of `list`, of which there must be one for each action variable.
fn one_for_each<'a>(list: Value<'a>, actions: &[Action]) -> Result<Vec<Value<'a>>> {
    let items = list.items();
    if items.len() == actions.len() {
        return Ok(items);
    }
    let (found, needed) =
        (counted(items.len(), "value"), counted(actions.len(), "action variable"));
    Err(list.error(format!("this has {found}, for {needed}")))
}

impl Reader<'_> {
    /// The policies. Where there is no `horizon`, the first sequence sets it.
    pub(super) fn policies(
        &mut self,
        root: Value<'_>,
        actions: &[Action],
        horizon: &mut Option<usize>,
    ) -> Result<Vec<NamedPolicy>> {
        let tables = root.get("policy").map(Value::items).unwrap_or_default();
        if let Some(extra) = tables.get(MAX_POLICIES) {
            return Err(extra.error(format!("there are over {MAX_POLICIES} policies")));
        }
        let mut policies: Vec<NamedPolicy> = Vec::new();
        for table in tables {
            table.with_keys(&[&["name"], &KINDS[..]].concat())?;
            let given: Vec<_> = KINDS.iter().filter_map(|kind| table.get(kind)).collect();
            let [value] = given[..] else {
                return Err(
                    table.error(format!("a policy needs exactly one of `{}`", KINDS.join("`, `")))
                );
            };
            let name = table.read("name", Value::text)?.unwrap_or(value.key).to_owned();
            if policies.iter().any(|other| other.name == name) {
                let error = table.error(format!("two policies are called `{}`", excerpt(&name)));
                return Err(error.help("give each its own `name`"));
            }
            let kind = match value.key {
                "sequence" => {
                    let sequence =
                        self.sequence(value, actions, root.get("horizon").is_some(), horizon)?;
                    PolicyKind::Sequence(sequence)
                }
                "feedback" => PolicyKind::Feedback(self.feedback(value, actions)?),
                "solution" => PolicyKind::Solution(self.file(value)?),
                _ => {
                    let columns = one_for_each(value, actions)?.into_iter().map(ColumnName::read);
                    PolicyKind::Columns(columns.collect::<Result<_>>()?)
                }
            };
            policies.push(NamedPolicy { name, kind, place: value.place() });
        }
        Ok(policies)
    }

    fn sequence(
        &mut self,
        list: Value<'_>,
        actions: &[Action],
        may_be_longer: bool,
        horizon: &mut Option<usize>,
    ) -> Result<Sequence> {
        let stages = list.items();
        let needed = *horizon.get_or_insert(stages.len().max(1));
        if stages.len() < needed || stages.len() > needed && !may_be_longer {
            let found = counted(stages.len(), "action");
            let error =
                list.error(format!("the sequence has {found}, and the horizon is {needed}"));
            return Err(error.help("give an action for each stage, or change `horizon`"));
        }
        let mut numbers = Vec::new();
        for &stage in &stages {
            for (item, action) in one_for_each(stage, actions)?.into_iter().zip(actions) {
                numbers.push(self.action_value(item, action)?);
            }
        }
        let value = |(stage, variable)| numbers[stage * actions.len() + variable];
        Ok(Sequence::new(Array2::from_shape_fn((needed, actions.len()), value).view()))
    }

    fn action_value(&mut self, item: Value<'_>, action: &Action) -> Result<f64> {
        let stranger =
            |shown: String| item.error(format!("this is {shown}, {}", action.not_a_value()));
        if let Some(text) = item.as_text().filter(|_| !action.labels.is_empty()) {
            let position = action.labels.iter().position(|label| label == text.trim());
            return position
                .map(|p| p as f64)
                .ok_or_else(|| stranger(format!("`{}`", excerpt(text))));
        }
        let value = self.number(item)?;
        match action.is_finite() {
            true => action.matching(value).ok_or_else(|| stranger(value.to_string())),
            false => Ok(value),
        }
    }

    fn feedback(&mut self, list: Value<'_>, actions: &[Action]) -> Result<FormulaPolicy> {
        let mut nodes = Vec::new();
        for (index, item) in one_for_each(list, actions)?.into_iter().enumerate() {
            let formula = match item.as_text() {
                Some(text) if actions[index].labels.iter().any(|label| label == text) => {
                    Formula::label(text, item.place())
                }
                _ => item.formula()?,
            };
            self.scope.check_stage_name(&formula)?;
            nodes.push(self.build(item.key, &formula, Uses::StatesAndStage, Some(index))?);
        }
        Ok(FormulaPolicy {
            program: self.scope.program(&nodes),
            state_names: self.state_names.clone(),
            actions: actions.to_vec(),
            place: list.place(),
        })
    }
}
