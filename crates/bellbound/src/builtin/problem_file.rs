//! The problem file that goes with a sampled log.

use std::f64::consts::{PI, TAU};
use std::fmt::{self, Display};

use control_core::{Axis, Edge, Slopes};
use sim::{
    Action, ContinuousBenchmark, Counterexample, DiscreteBenchmark, Policy, SensorNoise, Sequence,
};

use super::{Builtin, Equations, SYSTEMS, System};
use crate::output::number;
use crate::{Error, Result};

/// The rows of a log that a grid asks for, for each of its nodes and actions.
const ROWS_A_PAIR: usize = 4;
/// A line needs more, since no path goes round a gap in it.
const ROWS_A_PAIR_ON_A_LINE: usize = 64;

/// What a problem file must know of its log.
pub struct Logged<'a> {
    /// Its path from the problem file.
    pub path: &'a str,
    /// The number of rows.
    pub rows: usize,
    /// The errors in it.
    pub noise: Option<SensorNoise>,
}

/// The text of a problem file.
#[derive(Debug, Default)]
pub struct ProblemFile {
    text: String,
}

impl Display for ProblemFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn quoted(text: &str) -> String {
    // JSON's escapes are all valid in TOML.
    serde_json::Value::from(text).to_string()
}

/// A number as it stands, and anything else in quotes.
fn formula(text: &str) -> String {
    if text.parse::<f64>().is_ok() { text.to_owned() } else { quoted(text) }
}

fn list(values: &[f64]) -> String {
    let item = |&value: &f64| match [-PI, PI, TAU].iter().position(|&angle| angle == value) {
        Some(angle) => quoted(["-pi", "pi", "2*pi"][angle]),
        None => value.to_string(),
    };
    format!("[{}]", values.iter().map(item).collect::<Vec<_>>().join(", "))
}

/// A constant, rounded up so that it still holds.
fn constant(value: f64) -> f64 {
    let rounded = (value * 1e4).round() / 1e4;
    if rounded >= value { rounded } else { ((value * 1e4).floor() + 1.0) / 1e4 }
}

fn slopes(Slopes { state, action }: Slopes) -> String {
    format!("{{ state = {}, action = {} }}", constant(state), constant(action))
}

impl ProblemFile {
    /// A file for `evaluate`, on transitions of `system`, which is `builtin` or samples it.
    pub fn for_evaluating(
        builtin: &Builtin,
        system: &dyn DiscreteBenchmark,
        finite_actions: bool,
        log: &Logged<'_>,
    ) -> Result<Self> {
        let facts = system.facts()?;
        let action = Action { finite: facts.action.finite || finite_actions, ..facts.action };
        let feedback = match builtin.system {
            System::Discrete(_, law) if !action.finite => {
                facts.states.last().map(|last| law.replace("LAST", &last.name))
            }
            _ => None,
        };
        let (law, sequence) = (system.feedback(), system.sequence(facts.horizon)?);
        let policy: &dyn Policy = if feedback.is_some() { &law } else { &sequence };
        let truth = system.true_return(policy, &facts.start, facts.horizon)?;

        let mut file = Self::about(builtin);
        file.line(format!("# The true return is {}.", number(truth)));
        file.key("horizon", facts.horizon).key("starts", format!("[{}]", list(&facts.start)));
        if facts.discount < 1.0 {
            file.key("discount", facts.discount);
        }
        file.table("[log]").key("path", quoted(log.path));
        file.constants(builtin, &[feedback.as_deref().unwrap_or_default()]);
        for state in &facts.states {
            file.table("[[state]]").key("name", quoted(&state.name));
            if state.axis.period().is_some() {
                file.axis(state.axis);
            } else if facts.invariant && !matches!(log.noise, Some(SensorNoise::Gaussian(_))) {
                file.key("range", list(&[state.axis.low, state.axis.high])).key("invariant", true);
            }
        }
        file.table("[[action]]").key("name", quoted(&action.name));
        match feedback {
            Some(law) => file.table("[policy]").key("feedback", format!("[{}]", formula(&law))),
            None => file
                .key("values", list(&action.values()))
                .table("[policy]")
                .key("sequence", list(&actions_of(&sequence, facts.horizon)?)),
        };
        if builtin.counterexample().is_some() {
            file.table("[kernel]").key("shape", quoted("triangular"));
            file.key("bandwidth", Counterexample::BANDWIDTH);
        }
        match (facts.lipschitz, log.noise) {
            (None, _) => {}
            (_, Some(SensorNoise::Gaussian(_))) => {
                file.table(
                    "# Normal errors have no bound, so there can be no guaranteed interval.",
                );
            }
            (Some(lipschitz), noise) => {
                file.table("[lipschitz]");
                for (key, given) in [
                    ("dynamics", lipschitz.dynamics.map(slopes)),
                    ("step", lipschitz.step.map(slopes)),
                    ("reward", Some(slopes(lipschitz.reward))),
                    (
                        "policy",
                        lipschitz
                            .policy
                            .filter(|_| !action.finite)
                            .map(|h| constant(h).to_string()),
                    ),
                ] {
                    given.map(|value| file.key(key, value));
                }
                if let Some(SensorNoise::Bounded(noise)) = noise {
                    file.table("[noise]").key("state", noise.state);
                }
            }
        }
        Ok(file)
    }

    /// A file for `learn`, `solve` and `rollout`, with a grid that the log has the rows for.
    pub fn for_learning(
        builtin: &Builtin,
        system: &dyn ContinuousBenchmark,
        equations: Equations,
        log: &Logged<'_>,
    ) -> Result<Self> {
        let facts = system.facts()?;
        let Equations { define, rates, reward, exits } = equations;
        let mut file = Self::about(builtin);
        if let Some(value) = system.value(&facts.start) {
            file.line(format!("# The exact value at {} is {}.", list(&facts.start), number(value)));
        }
        file.line("# `solve` uses the rates; `learn` ignores them and reads the log.");
        file.key("discount_rate", facts.discount_rate).key("reward", formula(reward));
        file.table("[log]").key("path", quoted(log.path));
        file.key("time", quoted("t")).key("episode", quoted("episode"));
        let mut formulas = [rates, &[reward]].concat();
        formulas.extend(define.iter().chain(exits).flat_map(|&(a, b)| [a, b]));
        file.constants(builtin, &formulas);
        if !define.is_empty() {
            file.table("[define]");
            for (name, text) in define {
                file.key(name, quoted(text));
            }
        }
        let each = if facts.states.len() == 1 { ROWS_A_PAIR_ON_A_LINE } else { ROWS_A_PAIR };
        let room = (log.rows / (each * facts.action.levels)) as f64;
        // A whole number of cells on each side of the middle puts a node there.
        let cells =
            2 * (room.powf(1.0 / facts.states.len() as f64) / 2.0).clamp(2.0, 64.0) as usize;
        let mut diffusion = facts.start.clone();
        system.diffusion(&facts.start, &[facts.action.axis.low], &mut diffusion);
        for ((state, rate), diffusion) in facts.states.iter().zip(rates).zip(diffusion) {
            file.table("[[state]]").key("name", quoted(&state.name)).axis(state.axis);
            file.key("nodes", cells + usize::from(state.axis.period().is_none()));
            file.key("rate", quoted(rate));
            if diffusion > 0.0 {
                file.key("diffusion", diffusion);
            }
        }
        let action = &facts.action;
        file.table("[[action]]").key("name", quoted(&action.name));
        match action.axis.period() {
            _ if action.finite => file.key("values", list(&action.values())),
            Some(_) => file.axis(action.axis).key("levels", action.levels),
            None => file
                .key("range", list(&[action.axis.low, action.axis.high]))
                .key("levels", action.levels),
        };
        for (when, reward) in exits {
            file.table("[[exit]]").key("when", quoted(when)).key("reward", formula(reward));
        }
        Ok(file)
    }

    fn about(builtin: &Builtin) -> Self {
        let mut file = Self::default();
        if let Some((name, summary)) = SYSTEMS.iter().find(|(name, _)| *name == builtin.name) {
            file.line(format!("# The test system `{name}`: {summary}."));
        }
        file
    }

    /// The parameters that `formulas` name.
    fn constants(&mut self, builtin: &Builtin, formulas: &[&str]) {
        let words = formulas.iter().flat_map(|f| f.split(|c: char| c != '_' && !c.is_alphabetic()));
        let used = builtin.parameters.iter().filter(|(name, _)| words.clone().any(|w| w == *name));
        for (index, (name, value)) in used.enumerate() {
            if index == 0 {
                self.table("[constants]");
            }
            self.key(name, value);
        }
    }

    fn axis(&mut self, axis: Axis) -> &mut Self {
        let edge = match axis.edges[0] {
            Edge::Periodic => "periodic",
            Edge::Wall => "wall",
            Edge::Exit => "exit",
        };
        self.key("range", list(&[axis.low, axis.high])).key("edge", quoted(edge))
    }

    fn table(&mut self, header: &str) -> &mut Self {
        self.line("").line(header)
    }

    fn key(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.line(format!("{name} = {value}"))
    }

    fn line(&mut self, line: impl AsRef<str>) -> &mut Self {
        self.text.extend([line.as_ref(), "\n"]);
        self
    }
}

fn actions_of(sequence: &Sequence, horizon: usize) -> Result<Vec<f64>> {
    let mut actions = vec![0.0; horizon];
    for (stage, action) in actions.chunks_mut(1).enumerate() {
        sequence.act(stage, &[], action).map_err(Error::no_answer)?;
    }
    Ok(actions)
}
