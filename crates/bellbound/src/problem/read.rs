//! The order in which a problem file is read, and the checks on its numbers and formulas.

use std::path::{Path, PathBuf};

use control_core::Edge;
use kbe_core::MAX_HORIZON;

use super::document::{Document, Value};
use super::{Discount, ExitRule, Problem, RewardFormula, State, TOP_KEYS, variables};
use crate::error::{Place, excerpt};
use crate::formula::{Formula, Input, Meaning, NodeId, Scope};
use crate::output::{count, number};
use crate::{Error, Result};

const MAX_EXITS: usize = 1000;
const TABLES: [&str; 10] = [
    "constants",
    "define",
    "state",
    "action",
    "exit",
    "log",
    "policy",
    "kernel",
    "lipschitz",
    "noise",
];

/// What a formula may depend on.
#[derive(Clone, Copy, PartialEq)]
pub enum Uses {
    Constants,
    States,
    StatesAndStage,
    StatesAndActions,
}

/// What has been learned of a file so far.
pub struct Reader<'a> {
    pub scope: Scope,
    pub path: &'a Path,
    pub state_names: Vec<String>,
    pub action_names: Vec<String>,
    /// The labels of each action.
    pub labels: Vec<Vec<String>>,
}

impl Reader<'_> {
    /// The node of `formula`, which stands under `key` and may depend on no more than `uses`.
    pub fn build(
        &mut self,
        key: &str,
        formula: &Formula,
        uses: Uses,
        action: Option<usize>,
    ) -> Result<NodeId> {
        let node = self.scope.build(formula, action)?;

        let program = self.scope.program(&[node]);
        for input in program.inputs() {
            let (kind, name) = match input {
                Input::State(state) if uses == Uses::Constants => {
                    ("state", &self.state_names[state])
                }
                Input::Action(action) if uses != Uses::StatesAndActions => {
                    ("action", &self.action_names[action])
                }
                Input::Free(free)
                    if uses != Uses::StatesAndStage || self.scope.free_name(free).0 != "t" =>
                {
                    return Err(self.scope.unknown(free, [].into_iter()));
                }
                _ => continue,
            };
            let message = format!("`{}` cannot depend on the {kind} `{name}`", excerpt(key));
            return Err(Error::input(message).at(formula.place()));
        }
        if program.inputs().next().is_none()
            && let Some((cause, place)) = program.fault(|_| 0.0)
        {
            let message = format!("`{}` is not finite: it needs {cause}", excerpt(key));
            return Err(Error::input(message).at(place));
        }
        Ok(node)
    }

    pub fn formula(&mut self, value: Value<'_>, uses: Uses) -> Result<NodeId> {
        self.build(value.key, &value.formula()?, uses, None)
    }

    /// A number, or a formula of constants.
    pub fn number(&mut self, value: Value<'_>) -> Result<f64> {
        let formula = value.formula()?;
        if let Some(number) = formula.as_number() {
            return Ok(number);
        }
        let node = self.build(value.key, &formula, Uses::Constants, None)?;
        self.scope.value(node).ok_or_else(|| value.must_be("a constant"))
    }

    /// A number for which `fits` holds, as `what` puts into words.
    fn number_that(
        &mut self,
        value: Value<'_>,
        what: &str,
        fits: impl Fn(f64) -> bool,
    ) -> Result<f64> {
        let found = self.number(value)?;
        if fits(found) {
            Ok(found)
        } else {
            Err(value.must_be(&format!("{what}, not {}", number(found))))
        }
    }

    pub fn positive(&mut self, value: Value<'_>) -> Result<f64> {
        self.number_that(value, "above 0", |number| number > 0.0)
    }

    pub fn non_negative(&mut self, value: Value<'_>) -> Result<f64> {
        self.number_that(value, "0 or more", |number| number >= 0.0)
    }

    pub fn whole(&mut self, value: Value<'_>, least: usize, most: usize) -> Result<usize> {
        let what = format!("a whole number from {least} to {}", count(most));
        let fits = |n: f64| n.fract() == 0.0 && (least as f64..=most as f64).contains(&n);
        Ok(self.number_that(value, &what, fits)? as usize)
    }

    /// A path, which is relative to the problem file. `-` is standard input.
    pub fn file(&self, value: Value<'_>) -> Result<PathBuf> {
        Ok(match (value.text()?, self.path.parent()) {
            (path, Some(folder)) if path != "-" => folder.join(path),
            (path, _) => path.into(),
        })
    }

    /// Declares and builds the constants and definitions, and returns the definitions.
    fn definitions<'v>(
        &mut self,
        root: Value<'v>,
        set: &[(String, String)],
    ) -> Result<Vec<Value<'v>>> {
        let entries = |key| root.read(key, Value::entries).map(Option::unwrap_or_default);
        let (constants, definitions) = (entries("constants")?, entries("define")?);
        if let Some((name, _)) =
            set.iter().find(|(name, _)| constants.iter().all(|c| c.key != name))
        {
            let error =
                Error::input(format!("--set: `{}` is not under [constants]", excerpt(name)));
            return Err(match constants[..] {
                [] => error.help("add it there, and use it in a formula, as in `horizon = \"T\"`"),
                _ => error.suggest(name, constants.iter().map(|constant| constant.key)),
            });
        }
        let mut formulas = Vec::new();
        for entry in constants.iter().chain(&definitions) {
            let formula = match set.iter().rfind(|(name, _)| name == entry.key) {
                Some((name, text)) => {
                    Formula::parse(text, Place::whole(&format!("--set {name}"), text))?
                }
                None => entry.formula()?,
            };
            self.scope.declare(entry.key, Meaning::Formula(formula.clone()), &entry.key_place())?;
            formulas.push(formula);
        }
        self.scope.build_definitions()?;
        for (constant, formula) in constants.iter().zip(&formulas) {
            self.build(constant.key, formula, Uses::Constants, None)?;
        }
        Ok(definitions)
    }

    /// Refuses a name in a definition that is not declared, not the stage, and not one that the
    /// reward looks for in the log.
    fn check_names(&self, definitions: &[Value<'_>], reward: Option<&RewardFormula>) -> Result<()> {
        let nodes: Vec<_> =
            definitions.iter().filter_map(|d| self.scope.definition(d.key)).collect();
        for input in self.scope.program(&nodes).inputs() {
            if let Input::Free(free) = input
                && self.scope.free_name(free).0 != "t"
                && reward.is_none_or(|reward| reward.free.binary_search(&free).is_err())
            {
                return Err(self.scope.unknown(free, [].into_iter()));
            }
        }
        Ok(())
    }

    fn discount(&mut self, root: Value<'_>) -> Result<Discount> {
        Ok(match (root.get("discount"), root.get("discount_rate")) {
            (None, None) => Discount::Unstated,
            (Some(factor), None) => {
                Discount::PerStep(self.number_that(factor, "above 0 and at most 1", |factor| {
                    factor > 0.0 && factor <= 1.0
                })?)
            }
            (None, Some(rate)) => Discount::Rate(self.non_negative(rate)?),
            (Some(_), Some(rate)) => {
                return Err(rate.error("give `discount` or `discount_rate`, not both"));
            }
        })
    }

    fn exits(&mut self, root: Value<'_>, states: &[State]) -> Result<Vec<ExitRule>> {
        let Some(exits) = root.get("exit") else { return Ok(Vec::new()) };
        if exits.items().len() > MAX_EXITS {
            return Err(exits.error(format!("there are over {} exits", count(MAX_EXITS))));
        }
        let mut ends = Vec::new();
        for (index, axis) in states.iter().enumerate().filter_map(|(i, s)| Some((i, s.axis?))) {
            let both = [(index, false, axis.low), (index, true, axis.high)].into_iter();
            ends.extend(both.zip(axis.edges).filter(|(_, e)| *e == Edge::Exit).map(|(end, _)| end));
        }
        self.scope.define_edge(&ends, &exits.place());
        let rule = |exit: Value<'_>| {
            let condition = exit.with_keys(&["when", "reward"])?.require("when")?;
            let when = self.formula(condition, Uses::States)?;
            if !self.scope.is_condition(when) {
                return Err(condition.must_be("a condition, such as \"x >= 1\" or \"edge\""));
            }
            let reward = exit.read("reward", |reward| self.formula(reward, Uses::States))?;
            Ok(ExitRule { when, reward: reward.unwrap_or(self.scope.number(0.0, &exit.place())) })
        };
        exits.items().into_iter().map(rule).collect()
    }
}

pub fn problem(path: &Path, file: &Place, set: &[(String, String)]) -> Result<Problem> {
    let document = Document::parse(file)?;
    let root = document.root();
    let mut reader = Reader {
        scope: Scope::default(),
        path,
        state_names: Vec::new(),
        action_names: Vec::new(),
        labels: Vec::new(),
    };
    if let Some(format) = root.get("format")
        && reader.number(format)? != 1.0
    {
        return Err(format.error("this version of bellbound reads only `format = 1`"));
    }
    root.with_keys(&[&TOP_KEYS[..], &TABLES].concat())?;
    let state_tables = variables::tables(root, "state")?;
    let action_tables = variables::tables(root, "action")?;
    reader.declare_variables(root, &state_tables, &action_tables)?;
    let definitions = reader.definitions(root, set)?;
    let states = state_tables.iter().map(|&t| reader.state(t)).collect::<Result<Vec<_>>>()?;
    let actions = action_tables
        .iter()
        .enumerate()
        .map(|(i, &t)| reader.action(i, t))
        .collect::<Result<Vec<_>>>()?;
    let reward =
        root.read("reward", |value| RewardFormula::new(&mut reader.scope, &value.formula()?))?;
    reader.check_names(&definitions, reward.as_ref())?;
    let mut horizon = root.read("horizon", |value| reader.whole(value, 1, MAX_HORIZON))?;
    let policies = reader.policies(root, &actions, &mut horizon)?;
    let exits = reader.exits(root, &states)?;
    let zero = reader.scope.number(0.0, file);
    let mut first_exit = [reader.scope.number(-1.0, file), zero];
    for (index, rule) in exits.iter().enumerate().rev() {
        let index = reader.scope.number(index as f64, file);
        first_exit = [(index, first_exit[0]), (rule.reward, first_exit[1])]
            .map(|(yes, no)| reader.scope.choice(rule.when, yes, no, file));
    }
    Ok(Problem {
        path: path.to_owned(),
        policies,
        starts: root.read("starts", |value| reader.starts(value))?,
        log: root.read("log", |table| reader.log(table))?.unwrap_or_default(),
        reward_per: root.read("reward_per", super::settings::reward_per)?,
        kernel: root.read("kernel", |table| reader.kernel(table))?.unwrap_or_default(),
        lipschitz: root.read("lipschitz", |table| reader.lipschitz(table, &actions))?,
        noise: root.read("noise", |table| reader.noise(table))?.unwrap_or_default(),
        discount: reader.discount(root)?,
        exits,
        first_exit,
        zero,
        horizon,
        reward,
        states,
        actions,
        scope: reader.scope,
        file: file.clone(),
    })
}
