//! `[[state]]` and `[[action]]`.

use control_core::{Axis, Edge, shortest_arc};

use super::document::Value;
use super::read::{Reader, Uses};
use super::{ColumnName, MAX_ACTIONS};
use crate::Result;
use crate::error::excerpt;
use crate::formula::{Formula, Input, Meaning, NodeId};
use crate::output::{count, number};

/// The most state variables, and the most action variables.
const MAX_VARIABLES: usize = 1000;
const MAX_NODES: usize = 1_000_000_000;
/// How far, for its size, a number may be from one of an action's `values` and still be that
/// value. It covers a value stored as float32 or written with six digits.
const MATCH_TOLERANCE: f64 = 5e-6;
const STATE_KEYS: [&str; 10] =
    ["name", "range", "edge", "nodes", "rate", "diffusion", "column", "next", "scale", "invariant"];
const ACTION_KEYS: [&str; 7] = ["name", "values", "range", "levels", "edge", "column", "scale"];

/// One state variable.
#[derive(Debug, Clone)]
pub struct State {
    /// Its name in formulas.
    pub name: String,
    /// Its range and edges. The edges are walls unless the file says otherwise.
    pub axis: Option<Axis>,
    /// The grid's nodes along it.
    pub nodes: Option<usize>,
    /// The difference that counts as one unit of distance.
    pub scale: f64,
    /// Whether the system is promised to stay within the range, which there then is.
    pub invariant: bool,
    /// Its column in a log, if the file names one.
    pub column: Option<ColumnName>,
    /// The column of its next value, if the file names one.
    pub next: Option<ColumnName>,
    pub(super) rate: Option<NodeId>,
    pub(super) diffusion: Option<NodeId>,
}

impl State {
    /// Whether the file gives its rate of change.
    pub fn has_rate(&self) -> bool {
        self.rate.is_some()
    }

    /// The length of its range, if it is periodic.
    pub fn period(&self) -> Option<f64> {
        self.axis?.period()
    }

    /// The change from `start` to `end`, the short way round if it is periodic.
    pub fn change(&self, start: f64, end: f64) -> f64 {
        self.period().map_or(end - start, |period| shortest_arc(end - start, period))
    }
}

/// One action variable.
#[derive(Debug, Clone)]
pub struct Action {
    /// Its name in formulas.
    pub name: String,
    /// Its `values`, or the points of its `levels`, or nothing. A label's value is its position.
    pub values: Vec<f64>,
    /// Its labels, if `values` are not numbers.
    pub labels: Vec<String>,
    /// Its `range`, which is periodic or has walls.
    pub axis: Option<Axis>,
    /// The difference that counts as one unit of distance.
    pub scale: f64,
    /// Its column in a log, if the file names one.
    pub column: Option<ColumnName>,
    /// `values` in rising order, if they must match exactly.
    sorted: Vec<f64>,
}

impl Action {
    /// The length of its range, if it is periodic.
    pub fn period(&self) -> Option<f64> {
        self.axis?.period()
    }

    /// Whether it takes only its `values`, which must match exactly.
    pub fn is_finite(&self) -> bool {
        !self.sorted.is_empty()
    }

    /// The one of a finite action's values that `found` is, but for rounding.
    pub fn matching(&self, found: f64) -> Option<f64> {
        let above = self.sorted.partition_point(|&value| value < found);
        let near = &self.sorted[above.saturating_sub(1)..self.sorted.len().min(above + 1)];
        let nearest =
            near.iter().min_by(|a, b| (*a - found).abs().total_cmp(&(*b - found).abs()))?;
        ((nearest - found).abs() <= self.tolerance(*nearest)).then_some(*nearest)
    }

    /// The least and greatest values that a number from `lower` to `upper` could match.
    pub(super) fn matching_between(&self, lower: f64, upper: f64) -> Option<(f64, f64)> {
        let first = self.sorted.partition_point(|&v| lower - v > self.tolerance(v));
        let end = self.sorted.partition_point(|&v| v - upper <= self.tolerance(v));
        (first < end).then(|| (self.sorted[first], self.sorted[end - 1]))
    }

    fn tolerance(&self, value: f64) -> f64 {
        let largest = self.sorted[0].abs().max(self.sorted[self.sorted.len() - 1].abs());
        MATCH_TOLERANCE * value.abs() + 4.0 * f64::EPSILON * largest
    }

    /// The label of `value`, or else the number.
    pub fn describe(&self, value: f64) -> String {
        let label =
            self.labels.get(value as usize).filter(|_| value >= 0.0 && value.fract() == 0.0);
        label.map_or_else(|| number(value), String::clone)
    }

    /// The words that follow a value which is not among `values`.
    pub fn not_a_value(&self) -> String {
        let values: Vec<_> = self.values.iter().take(60).map(|&v| self.describe(v)).collect();
        format!("which is not among the values of `{}`: {}", self.name, excerpt(&values.join(", ")))
    }
}

/// The tables under `key`, of which there must be some.
pub(super) fn tables<'a>(root: Value<'a>, key: &str) -> Result<Vec<Value<'a>>> {
    let tables = root.get(key).map(Value::items).unwrap_or_default();
    match tables.len() {
        0 => Err(root
            .error(format!("the problem has no [[{key}]]"))
            .help(format!("add a [[{key}]] table with a `name` for each {key} variable"))),
        1..=MAX_VARIABLES => Ok(tables),
        _ => {
            Err(tables[MAX_VARIABLES]
                .error(format!("there are over {} {key}s", count(MAX_VARIABLES))))
        }
    }
}

/// The labels of an action. Its `values` are numbers if any is written as one.
fn labels(action: Value<'_>) -> Vec<(&str, Value<'_>)> {
    let values = action.get("values").map(Value::items).unwrap_or_default();
    let labels: Option<Vec<_>> = values.iter().map(|&v| Some((v.as_text()?.trim(), v))).collect();
    labels.unwrap_or_default()
}

impl Reader<'_> {
    /// Declares the names of states, actions and labels, which any formula may then use.
    pub(super) fn declare_variables(
        &mut self,
        root: Value<'_>,
        states: &[Value<'_>],
        actions: &[Value<'_>],
    ) -> Result<()> {
        for (index, table) in states.iter().enumerate() {
            let name = table.with_keys(&STATE_KEYS)?.require("name")?;
            self.scope.declare(name.text()?, Meaning::Input(Input::State(index)), &name.place())?;
            self.state_names.push(name.text()?.to_owned());
        }
        for (index, table) in actions.iter().enumerate() {
            let name = table.with_keys(&ACTION_KEYS)?.require("name")?;
            self.scope.declare(
                name.text()?,
                Meaning::Input(Input::Action(index)),
                &name.place(),
            )?;
            self.action_names.push(name.text()?.to_owned());
            // Values such as "-push" and "pi/2" are formulas of constants, and not labels.
            let is_constant = |name: &str| {
                let under = |key| root.get(key).and_then(|table| table.get(name)).is_some();
                name == "pi" || under("constants") || under("define")
            };
            let is_formula = |(text, value): &(&str, Value<'_>)| {
                Formula::parse(text, value.place()).is_ok_and(|f| f.names().all(is_constant))
            };
            let mut labels = labels(*table);
            if labels.iter().all(is_formula) {
                labels.clear();
            }
            for (position, (label, value)) in labels.iter().enumerate() {
                let meaning = Meaning::Label(vec![(index, position as f64)]);
                self.scope.declare(label, meaning, &value.place())?;
            }
            self.labels.push(labels.iter().map(|(label, _)| (*label).to_owned()).collect());
        }
        Ok(())
    }

    pub(super) fn state(&mut self, table: Value<'_>) -> Result<State> {
        let axis = self.axis(table)?;
        let invariant = table.read("invariant", Value::flag)?.unwrap_or(false);
        if invariant {
            table.require("range").map_err(|error| error.help("`invariant` is about a range"))?;
        }
        Ok(State {
            name: table.require("name")?.text()?.to_owned(),
            axis,
            nodes: table.read("nodes", |value| self.whole(value, 2, MAX_NODES))?,
            scale: table.read("scale", |value| self.positive(value))?.unwrap_or(1.0),
            invariant,
            column: table.read("column", ColumnName::read)?,
            next: table.read("next", ColumnName::read)?,
            rate: table.read("rate", |value| self.formula(value, Uses::StatesAndActions))?,
            diffusion: table.read("diffusion", |v| self.formula(v, Uses::StatesAndActions))?,
        })
    }

    pub(super) fn action(&mut self, index: usize, table: Value<'_>) -> Result<Action> {
        let (axis, labels) = (self.axis(table)?, self.labels[index].clone());
        if axis.is_some_and(|axis| axis.edges.contains(&Edge::Exit)) {
            return Err(table.require("edge")?.error("an action has no exits"));
        }
        let mut sorted = Vec::new();
        let values = match (table.get("values"), axis, table.get("levels")) {
            (None, _, None) => Vec::new(),
            (None, Some(axis), Some(levels)) => {
                let least = if axis.period().is_some() { 1 } else { 2 };
                axis.points(self.whole(levels, least, MAX_ACTIONS)?)
            }
            (None, None, Some(levels)) => return Err(levels.error("`levels` needs a `range`")),
            (Some(list), None, None) => {
                let values: Vec<f64> = match labels.len() {
                    0 => list.items().into_iter().map(|v| self.number(v)).collect::<Result<_>>()?,
                    count => (0..count).map(|position| position as f64).collect(),
                };
                sorted.clone_from(&values);
                sorted.sort_by(f64::total_cmp);
                let distinct: std::collections::BTreeSet<_> = labels.iter().collect();
                if values.is_empty()
                    || !sorted.is_sorted_by(|a, b| a < b)
                    || distinct.len() < labels.len()
                {
                    return Err(list.must_be("one or more numbers or labels, all different"));
                }
                values
            }
            (Some(list), ..) => {
                return Err(list.error("give `values`, or `range` and `levels`, not both"));
            }
        };
        Ok(Action {
            name: self.action_names[index].clone(),
            scale: table.read("scale", |value| self.positive(value))?.unwrap_or(1.0),
            column: table.read("column", ColumnName::read)?,
            values,
            labels,
            axis,
            sorted,
        })
    }

    fn axis(&mut self, table: Value<'_>) -> Result<Option<Axis>> {
        let Some(range) = table.get("range") else {
            return table.read("edge", |edge| Err(edge.error("`edge` needs a `range`")));
        };
        let [low, high] = range.items()[..] else {
            return Err(range.must_be("a pair, [low, high]"));
        };
        let (low, high) = (self.number(low)?, self.number(high)?);
        if low >= high || !(high - low).is_finite() {
            let (low, high) = (number(low), number(high));
            return Err(
                range.must_be(&format!("a finite span from low to high, not {low} to {high}"))
            );
        }
        let edges = table.read("edge", |value| {
            let kinds = [("periodic", Edge::Periodic), ("wall", Edge::Wall), ("exit", Edge::Exit)];
            let edges = match value.items()[..] {
                [both] => [both.choice(&kinds)?; 2],
                [low, high] => [low.choice(&kinds)?, high.choice(&kinds)?],
                _ => return Err(value.must_be("one kind of edge, or a pair for the two ends")),
            };
            if edges[0] != edges[1] && edges.contains(&Edge::Periodic) {
                return Err(value.must_be("periodic at both ends or at neither"));
            }
            Ok(edges)
        })?;
        Ok(Some(Axis { low, high, edges: edges.unwrap_or([Edge::Wall; 2]) }))
    }
}
