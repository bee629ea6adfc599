//! Which of a file's columns hold what a problem needs.

use super::formats::{Column, Field};
use super::names::{Names, Spelling};
use crate::output::counted;
use crate::problem::{ColumnName, Mark, PolicyKind, Problem};
use crate::{Error, Result};

// The usual names, in order of preference.
const STATES: [&str; 5] = ["observations", "observation", "obs", "states", "state"];
const ACTIONS: [&str; 2] = ["actions", "action"];
const REWARDS: [&str; 4] = ["rewards", "reward", "rew", "r"];
const TIMES: [&str; 4] = ["time", "timestamp", "timestamps", "t"];
const EPISODES: [&str; 8] = [
    "episode",
    "episodes",
    "episode_id",
    "episode_index",
    "eps_id",
    "trajectory",
    "trajectory_id",
    "traj_id",
];
const TERMINALS: [&str; 7] =
    ["terminals", "terminal", "terminated", "terminations", "is_terminal", "done", "dones"];
const TRUNCATIONS: [&str; 5] =
    ["timeouts", "timeout", "truncated", "truncations", "TimeLimit.truncated"];

#[derive(Debug)]
pub struct Layout {
    pub states: Vec<Column>,
    /// Empty if the file has no next states.
    pub next_states: Vec<Column>,
    pub actions: Vec<Column>,
    /// The columns in the reward's formula, or without one the log's own reward, if it has one.
    pub reward: Vec<Column>,
    pub time: Option<Column>,
    pub episode: Option<Column>,
    pub terminal: Option<Column>,
    pub truncated: Option<Column>,
    /// The columns of each policy, which are none unless it is logged.
    pub policies: Vec<Vec<Column>>,
}

/// Names that the header of the problem's log is likely to hold.
pub fn expected_names(problem: &Problem) -> Vec<String> {
    let states = problem.states.iter().map(|state| (&state.name, &state.column));
    let actions = problem.actions.iter().map(|action| (&action.name, &action.column));
    states
        .chain(actions)
        .map(|(name, column)| column.as_ref().map_or(name, |c| &c.name).clone())
        .collect()
}

fn named(names: &Names<'_>, column: &ColumnName) -> Result<Column> {
    let found = names
        .column(&column.name)
        .and_then(|found| found.ok_or_else(|| names.absent(&column.name)));
    found.map_err(|error| error.at(&column.place))
}

/// The first field with one of the `usual` names that is not `taken`.
fn usual(names: &Names<'_>, usual: &[&str], taken: &[Column]) -> Option<usize> {
    let fields = usual.iter().flat_map(|name| names.fitting(name));
    fields.into_iter().find(|&field| taken.iter().all(|column| column.field != field))
}

/// The columns of the states or the actions: each by its name, or else all in one array.
fn variables(
    problem: &Problem,
    names: &Names<'_>,
    (key, arrays): (&str, &[&str]),
    variables: &[(&String, &Option<ColumnName>)],
) -> Result<Vec<Column>> {
    let find = |(index, &(name, column)): (usize, &(&String, &Option<ColumnName>))| {
        let place = || problem.place(&format!("{key}.{index}.name"));
        let array = usual(names, arrays, &[]).map(|field| (field, &names.fields[field]));
        let fitting = array
            .filter(|(_, array)| [Field::UNKNOWN_WIDTH, variables.len()].contains(&array.width));
        let own = match column {
            Some(column) if names.column(&column.name).is_ok_and(|found| found.is_none()) => {
                // A problem written for a table's names also serves for the same log as arrays.
                let is_array =
                    |(_, array): &(usize, &Field)| array.is_array && !column.name.contains('[');
                return match fitting.filter(is_array) {
                    Some((field, _)) => Ok(Column { field, element: index }),
                    None => named(names, column),
                };
            }
            Some(column) => return named(names, column),
            None => names.column(name).map_err(|error| error.at(&place()))?,
        };
        match (own, fitting, array) {
            (Some(column), ..) => Ok(column),
            (_, Some((field, _)), _) => Ok(Column { field, element: index }),
            (_, _, Some((_, Field { name, width, is_array: true }))) => {
                let (found, needed) = (counted(*width, "column"), counted(variables.len(), key));
                let message = format!(
                    "in {}, `{name}` has {found}, and the problem has {needed}",
                    names.file
                );
                let cure =
                    format!("list one {key} for each, or choose with `column = \"{name}[0]\"`");
                Err(Error::input(message).at(&place()).help(cure))
            }
            _ => {
                Err(names.absent(name).at(&place()).help("give its name in the log with `column`"))
            }
        }
    };
    variables.iter().enumerate().map(find).collect()
}

pub fn states(problem: &Problem, names: &Names<'_>) -> Result<Vec<Column>> {
    let states: Vec<_> = problem.states.iter().map(|state| (&state.name, &state.column)).collect();
    variables(problem, names, ("state", &STATES), &states)
}

fn next_states(problem: &Problem, names: &Names<'_>, states: &[Column]) -> Result<Vec<Column>> {
    let mut found = Vec::new();
    for (state, column) in problem.states.iter().zip(states) {
        let field = &names.fields[column.field];
        let bases = [
            (&field.name, column.element),
            (&Spelling::of(&field.name).bare, column.element),
            (&state.name, 0),
        ];
        let mut usual = None;
        for (base, element) in bases {
            for name in [format!("{base}_next"), format!("next_{base}")] {
                let other = if usual.is_none() { names.field(&name)? } else { None };
                usual = usual.or(other.map(|field| Column { field, element }));
            }
        }
        if let Some(next) = usual.map(|next| &names.fields[next.field])
            && next.is_array
            && ![Field::UNKNOWN_WIDTH, field.width].contains(&next.width)
            && field.width != Field::UNKNOWN_WIDTH
        {
            let (next, width, own) = (&next.name, counted(next.width, "column"), field.width);
            let message =
                format!("in {}, `{next}` has {width}, and `{}` has {own}", names.file, field.name);
            return Err(Error::input(message).help("export them with the same shape"));
        }
        found.push(match &state.next {
            Some(next) if field.is_array && usual.is_some() && !next.name.contains('[') => {
                names.column(&next.name)?.or(usual)
            }
            Some(next) => Some(named(names, next)?),
            None => usual,
        });
    }
    match found.iter().position(Option::is_none) {
        Some(index) if found.iter().any(Option::is_some) => {
            let name = &problem.states[index].name;
            let message =
                format!("{} has the next value of some states, but not of `{name}`", names.file);
            Err(problem
                .error(&format!("state.{index}.name"), message)
                .help("give its column with `next`"))
        }
        _ => Ok(found.into_iter().flatten().collect()),
    }
}

fn reward(problem: &Problem, names: &Names<'_>, taken: &[Column]) -> Result<Vec<Column>> {
    let own = || usual(names, &REWARDS, taken).map(|field| names.single(field)).transpose();
    let Some(formula) = problem.reward() else { return Ok(own()?.into_iter().collect()) };
    for (name, place) in problem.reward_definitions() {
        let field = names.fields.iter().position(|field| field.name == name);
        if field.is_some_and(|field| taken.iter().all(|column| column.field != field)) {
            let message = format!(
                "`{name}` has two meanings in the reward: {} has such a column",
                names.file
            );
            return Err(Error::input(message).at(place).help("rename it here"));
        }
    }
    let column = |&free: &usize| {
        let (name, place) = problem.scope().free_name(free);
        let found = match names.column(name).map_err(|error| error.at(place))? {
            None if REWARDS.contains(&name) => own()?,
            found => found,
        };
        let columns = names.fields.iter().map(|field| field.name.as_str());
        found.ok_or_else(|| {
            problem
                .scope()
                .unknown(free, columns)
                .help(format!("{} has no such column", names.file))
        })
    };
    formula.free.iter().map(column).collect()
}

impl Layout {
    pub fn of(problem: &Problem, names: &Names<'_>) -> Result<Self> {
        let states = states(problem, names)?;
        let actions: Vec<_> =
            problem.actions.iter().map(|action| (&action.name, &action.column)).collect();
        let actions = variables(problem, names, ("action", &ACTIONS), &actions)?;
        let next_states = next_states(problem, names, &states)?;
        let taken = [&states[..], &actions, &next_states].concat();
        if let Some(twice) = (1..taken.len()).find(|&k| taken[..k].contains(&taken[k])) {
            let column = taken[twice].name(names.fields);
            let message =
                format!("the column `{column}` of {} would be read for two variables", names.file);
            return Err(problem
                .error("state", message)
                .help("give each its own `column` and `next`"));
        }
        let mark = |mark: &Mark, usual_names: &[&str]| match mark {
            Mark::Absent => Ok(None),
            Mark::Named(column) => match names.column(&column.name) {
                // The problem may have been written for another format, which spells it otherwise.
                Ok(None)
                    if usual_names.contains(&&column.name[..])
                        && let Some(field) = usual(names, usual_names, &taken) =>
                {
                    names.single(field).map(Some)
                }
                _ => named(names, column).map(Some),
            },
            Mark::Usual => {
                usual(names, usual_names, &taken).map(|field| names.single(field)).transpose()
            }
        };
        // Beside names in small letters, T is more likely a temperature than the time.
        let has_small_letters = names.fields.iter().any(|f| f.name.starts_with(char::is_lowercase));
        let is_time = |column: &Column| {
            let name = &names.fields[column.field].name;
            let temperature =
                name.starts_with('T') && Spelling::of(name).bare == "t" && has_small_letters;
            !temperature || matches!(problem.log.time, Mark::Named(_))
        };
        let truncated = mark(&problem.log.truncated, &TRUNCATIONS)?;
        let is_terminal = |column: &Column| {
            Some(*column) != truncated || matches!(problem.log.terminal, Mark::Named(_))
        };
        let policies = problem.policies.iter().map(|policy| match &policy.kind {
            PolicyKind::Columns(columns) => {
                columns.iter().map(|column| named(names, column)).collect()
            }
            _ => Ok(Vec::new()),
        });
        Ok(Self {
            reward: reward(problem, names, &taken)?,
            time: mark(&problem.log.time, &TIMES)?.filter(is_time),
            episode: mark(&problem.log.episode, &EPISODES)?,
            terminal: mark(&problem.log.terminal, &TERMINALS)?.filter(is_terminal),
            truncated,
            policies: policies.collect::<Result<_>>()?,
            states,
            next_states,
            actions,
        })
    }
}
