//! The options that `solve` and `learn` share, and the answers that they ask for.

use std::path::PathBuf;

use clap::ValueEnum;
use hjb_fd::{ContinuousSystem, Form, Grid, Solution, Solver};
use ndarray::ArrayViewD;
use serde::Serialize;

use super::{explain, parse_state, saved};
use crate::Result;
use crate::files::{OutputFile, output_of};
use crate::output::{Table, number};
use crate::plot::Slice;
use crate::plot::field::{self, Field};
use crate::problem::Problem;

/// The grid, the solver, and what to do with a solution.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Nodes on every axis, or on each [default: the file's]
    #[arg(long, value_name = "N[,N...]", value_delimiter = ',')]
    pub nodes: Vec<usize>,
    /// Save the value and the policy
    #[arg(long, value_name = "V.npz", value_parser = output_of("npz"))]
    pub out: Option<PathBuf>,
    /// Draw the value and the policy
    #[arg(long, value_name = "F.svg", value_parser = output_of("svg"))]
    plot: Option<PathBuf>,
    /// Hold these states fixed in the plot
    #[arg(long, value_name = "NAME=VALUE[,...]", value_delimiter = ',', requires = "plot")]
    slice: Vec<String>,
    /// Print the value and the action at this state (may be repeated)
    #[arg(long, value_name = "X[,X...]", allow_hyphen_values = true)]
    at: Vec<String>,
    /// Stop within this share of the value's range
    #[arg(long, value_name = "SHARE", default_value = "1e-6", allow_negative_numbers = true)]
    tolerance: f64,
    /// Give up after this many sweeps, and keep the best answer
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    max_sweeps: usize,
    /// Which form of Munos's scheme to solve
    #[arg(long, value_enum, default_value_t = FormName::Regular)]
    form: FormName,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum FormName {
    /// Equation (3) solved for V, which holds at an equilibrium too
    Regular,
    /// Equations (4) and (5), for a system that is never slow
    Printed,
}

impl Options {
    /// The form of the scheme.
    pub fn form(&self) -> Form {
        match self.form {
            FormName::Regular => Form::Regular,
            FormName::Printed => Form::Printed,
        }
    }

    /// The solver.
    pub fn solver<'a>(&self) -> Solver<'a> {
        Solver::new().with_tolerance(self.tolerance).with_max_sweeps(self.max_sweeps)
    }

    /// Checks what is asked for before any long work. `input` is a file that the command reads.
    pub fn requests<'a>(
        &self,
        problem: &'a Problem,
        grid: &Grid,
        input: Option<&PathBuf>,
    ) -> Result<Requests<'a>> {
        let inputs = problem.inputs().into_iter().chain(input.cloned());
        let [out, plot] = OutputFile::each([&self.out, &self.plot], inputs)?;
        let on_grid = |text: &String| {
            let state = parse_state(problem, "--at", text)?;
            for (axis, &value) in state.iter().enumerate() {
                grid.nearest(axis, value).map_err(|error| explain(problem, error))?;
            }
            Ok(state)
        };
        let states = self.at.iter().map(on_grid).collect::<Result<_>>()?;
        Ok(Requests {
            problem,
            out,
            plot,
            slices: Slice::choose(problem, grid, &self.slice)?,
            states,
        })
    }
}

/// The files to write and the states to report.
pub struct Requests<'a> {
    problem: &'a Problem,
    out: Option<OutputFile>,
    plot: Option<OutputFile>,
    slices: Vec<Slice>,
    states: Vec<Vec<f64>>,
}

/// A solution at one state. A learned one has no value or action where it had no data.
#[derive(Serialize)]
pub struct Query {
    state: Vec<f64>,
    value: Option<f64>,
    action: Option<Vec<f64>>,
}

impl Requests<'_> {
    /// Saves `solution` with some more `arrays`, and draws it with some more `panels`.
    pub fn write<'s>(
        &self,
        solution: &'s Solution,
        arrays: &[(&str, ArrayViewD<'_, f64>)],
        panels: impl FnOnce() -> Vec<Field<'s>>,
    ) -> Result<()> {
        if let Some(file) = &self.out {
            saved::save(file, self.problem, solution, arrays)?;
        }
        if let Some(file) = &self.plot {
            let mut fields = Field::value_and_policy(self.problem, solution);
            fields.extend(panels());
            file.write(field::figure(self.problem, solution.grid(), &self.slices, &fields)?)?;
        }
        Ok(())
    }

    /// `solution` at each state of `--at`.
    pub fn queries(&self, solution: &Solution) -> Vec<Query> {
        let exits = self.problem.exits();
        let query = |state: &Vec<f64>| Query {
            state: state.clone(),
            value: solution.value(state).ok(),
            action: solution
                .action(state)
                .ok()
                .filter(|_| exits.exit(state).is_none())
                .map(Vec::from),
        };
        self.states.iter().map(query).collect()
    }
}

/// A table of `queries`, to follow a report. It is empty if there are none.
pub fn describe_queries(problem: &Problem, queries: &[Query]) -> String {
    let mut table = Table::new();
    table.row(["state", "value", "action"]);
    for Query { state, value, action } in queries {
        table.row([
            problem.describe_state(state),
            value.map_or("no data".into(), number),
            action.as_ref().map_or("-".into(), |action| problem.describe_action(action)),
        ]);
    }
    if queries.is_empty() { String::new() } else { format!("\n\n{table}") }
}
