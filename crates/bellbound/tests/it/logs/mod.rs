//! One small log, `fixtures/logs/cart.csv`, in every form that people save it in.

mod binary;
mod episodes;
mod text;

use std::fs;
use std::path::Path;

use bellbound::Result;
use bellbound::log::Log;
use bellbound::problem::Problem;

use crate::harness::{Sandbox, fixture};

const VARIABLES: &str = r#"
state = [{ name = "x" }, { name = "v" }]
action = [{ name = "u", values = [-1, 0, 1] }]
"#;
const LABELS: [&str; 3] = ["left", "coast", "right"];

/// x, v, u and the reward, and the next state unless the step is terminal.
type Transition = ([f64; 4], Option<[f64; 2]>);

const CART: [Transition; 7] = [
    ([0.5, 1.0, 1.0, -0.25], Some([0.75, 1.5])),
    ([0.75, 1.5, -1.0, -0.5], Some([1.25, 1.0])),
    ([1.25, 1.0, 0.0, 2.0], None),
    ([-1.0, 0.25, 1.0, -1.5], Some([-0.875, 0.75])),
    ([-0.875, 0.75, 0.0, -0.125], Some([-0.5, 0.625])),
    ([2.0, -0.5, -1.0, 3.5], Some([1.75, -1.0])),
    ([1.75, -1.0, 1.0, 0.375], Some([1.25, -0.5])),
];

/// What is left where nothing says what followed the two truncated rows.
fn without_truncated() -> Vec<Transition> {
    [0, 1, 2, 3, 5].map(|row| CART[row]).to_vec()
}

/// The transitions with each action as its position among [`LABELS`].
fn labelled() -> [Transition; 7] {
    CART.map(|([x, v, u, reward], next)| ([x, v, u + 1.0, reward], next))
}

fn parse(text: &str) -> Problem {
    Problem::parse(Path::new("cart.toml"), text, &[]).unwrap_or_else(|error| panic!("{error}"))
}

/// The cart's problem, with more keys or tables.
fn problem(more: &str) -> Problem {
    parse(&format!("{VARIABLES}{more}"))
}

fn problem_with_labels() -> Problem {
    parse(&VARIABLES.replace("[-1, 0, 1]", &format!("{LABELS:?}")))
}

fn saved(name: &str) -> Vec<u8> {
    fs::read(fixture("logs").join(name)).unwrap()
}

fn csv() -> String {
    String::from_utf8(saved("cart.csv")).unwrap()
}

/// `text` with each line's fields changed by `change`, which is told the line's number from 0.
fn edited(text: &str, change: impl Fn(usize, &mut Vec<String>)) -> String {
    let line = |(number, line): (usize, &str)| {
        let mut fields = line.split(',').map(String::from).collect();
        change(number, &mut fields);
        fields.join(",") + "\n"
    };
    text.lines().enumerate().map(line).collect()
}

/// `text` with other values in the column `name`, each made from its row's number and the old one.
fn with_column(text: &str, name: &str, value: impl Fn(usize, &str) -> String) -> String {
    let column = text.split([',', '\n']).position(|other| other == name).unwrap();
    edited(text, |line, fields| {
        if line > 0 {
            fields[column] = value(line - 1, &fields[column]);
        }
    })
}

/// `text` without the columns named in `names`.
fn without(text: &str, names: &str) -> String {
    let header: Vec<&str> = text.lines().next().unwrap().split(',').collect();
    edited(text, |_, fields| {
        let mut kept = header.iter().map(|name| !names.split(' ').any(|other| other == *name));
        fields.retain(|_| kept.next().unwrap());
    })
}

fn read(problem: &Problem, contents: impl AsRef<[u8]>) -> Result<Log> {
    Log::read(problem, Some(&Sandbox::new().write("log", contents)))
}

#[track_caller]
fn transitions(problem: &Problem, contents: impl AsRef<[u8]>) -> Vec<Transition> {
    let shown = String::from_utf8_lossy(&contents.as_ref()[..contents.as_ref().len().min(600)]);
    let log = read(problem, &contents).unwrap_or_else(|error| panic!("{error}\n{shown}"));
    let table = log.stages(problem).unwrap_or_else(|error| panic!("{error}\n{shown}")).transitions;
    let (x, u, y) = (table.states(), table.actions(), table.next_states());
    let transition = |k: usize| {
        let ends = table.terminals().is_some_and(|terminals| terminals[k]);
        let step = [x[[k, 0]], x[[k, 1]], u[[k, 0]], table.rewards()[k]];
        (step, (!ends).then(|| [y[[k, 0]], y[[k, 1]]]))
    };
    (0..table.rows()).map(transition).collect()
}

/// Checks that the log is bad input, with a message that has all of `phrases`.
#[track_caller]
fn refused(problem: &Problem, contents: impl AsRef<[u8]>, phrases: &[&str]) {
    let outcome = read(problem, contents).and_then(|log| log.stages(problem).map(drop));
    let error = outcome.expect_err(phrases[0]);
    let message = error.to_string();
    assert!(error.status() == 2 && phrases.iter().all(|p| message.contains(p)), "{message}");
}
