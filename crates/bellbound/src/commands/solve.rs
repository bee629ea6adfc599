//! `bellbound solve`: the optimal value and policy of a known system.

use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

use hjb_fd::{Actions, Extrapolation, GridError, Policy, Scheme, Solution, Stop};
use ndarray::Array2;
use serde::Serialize;

use crate::cli::Shared;
use crate::grid::options::{Options, Query, describe_queries};
use crate::grid::{self, ValueSummary, explain, saved};
use crate::output::{self, Table, counted, significant};
use crate::problem::{NamedPolicy, PolicyKind, Problem};
use crate::progress::Watcher;
use crate::{Error, Result};

/// The options of `solve`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The problem file
    #[arg(value_name = "PROBLEM.toml")]
    problem: PathBuf,
    #[command(flatten)]
    options: Options,
    /// Estimate the distance to the true value, from two coarser grids
    #[arg(long)]
    grid_error: bool,
    /// Find the value of the file's policy, or of the one with this name, and not the best
    #[arg(long, value_name = "NAME")]
    policy: Option<Option<String>>,
    /// Start from a saved solution on the same ranges, with any number of nodes
    #[arg(long, value_name = "V.npz")]
    warm_start: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(skip)]
    problem: &'a Problem,
    #[serde(skip)]
    solution: &'a Solution,
    nodes: &'a [usize],
    policy: Option<&'a str>,
    value: ValueSummary,
    error_bound: f64,
    grid_error: Option<GridError>,
    finished: bool,
    sweeps: usize,
    seconds: f64,
    at: Vec<Query>,
}

/// Solves, saves and reports. An unfinished answer is saved and reported too, before the error.
pub fn run(args: &Args, shared: &Shared) -> Result<()> {
    let problem = Problem::load(&args.problem, &shared.set)?;
    let named = args.policy.as_ref().map(|name| pick(&problem, name.as_deref())).transpose()?;
    let policy = named.map(|named| stationary(&problem, named)).transpose()?;
    let start = args.start(&problem)?;
    let scheme = args.scheme(&problem)?;
    let requests = args.options.requests(&problem, scheme.grid(), args.warm_start.as_ref())?;
    let Answer { solution, grid_error, seconds } =
        args.compute(&problem, &scheme, policy.as_deref(), start)?;

    requests.write(&solution, &[], Vec::new)?;
    let report = Report {
        problem: &problem,
        solution: &solution,
        nodes: solution.grid().shape(),
        policy: named.map(|named| named.name.as_str()),
        value: ValueSummary::of(&solution),
        error_bound: solution.error_bound(),
        grid_error: grid_error.as_ref().ok().copied().flatten(),
        finished: solution.stop() == Stop::Converged,
        sweeps: solution.sweeps(),
        seconds,
        at: requests.queries(&solution),
    };
    if shared.json { output::print_json(&report) } else { output::print(&report) }?;
    grid_error.map_err(|cause| {
        Error::no_answer(format!(
            "cannot estimate the grid error: {}",
            explain(&problem, cause).message()
        ))
    })?;
    grid::check_finished(&solution).map_err(|error| match &args.options.out {
        Some(path) => error.help(format!("go on with --warm-start {}", path.display())),
        None => error,
    })
}

struct Answer {
    solution: Solution,
    /// A failure here must not cost the user the solution.
    grid_error: Result<Option<GridError>, hjb_fd::Error>,
    seconds: f64,
}

impl Args {
    fn compute(
        &self,
        problem: &Problem,
        scheme: &Scheme,
        policy: Option<&dyn Policy>,
        start: Option<Solution>,
    ) -> Result<Answer> {
        let clock = Instant::now();
        let system = problem.system()?;
        let discretise = |scheme: &Scheme| match policy {
            Some(policy) => scheme.discretise_under(&system, policy),
            None => scheme.discretise(&system),
        };
        let model = discretise(scheme).map_err(|error| explain(problem, error))?;
        grid::check_exits(problem, &model)?;
        let watcher = Watcher::start();
        let solver = self.options.solver().with_observer(&watcher);
        let solved = start.as_ref().map_or(solver, |start| solver.with_start(start)).solve(&model);
        drop((model, start));
        let solution = grid::best_answer(problem, solved)?;
        let coarser = |grid| solver.solve(&discretise(&scheme.clone().with_grid(grid))?);
        let wanted = self.grid_error && solution.stop() == Stop::Converged;
        let grid_error = wanted.then(|| GridError::estimate(&solution, coarser)).transpose();
        Ok(Answer { solution, grid_error, seconds: clock.elapsed().as_secs_f64() })
    }

    fn start(&self, problem: &Problem) -> Result<Option<Solution>> {
        let Some(path) = &self.warm_start else { return Ok(None) };
        let start = saved::load(path, problem)?;
        let refuse = |why| format!("cannot start from {}: {why}", path.display());
        let axes = problem.axes()?;
        if let Some(axis) = (0..axes.len()).find(|&axis| start.grid().axes()[axis] != axes[axis]) {
            let why = "it has another `range` or `edge` for this state";
            return Err(problem.error(&format!("state.{axis}"), refuse(why)));
        }
        if start.values().iter().any(|value| value.is_nan()) {
            return Err(Error::input(refuse("some of its nodes had no data")));
        }
        Ok(Some(start))
    }

    fn scheme(&self, problem: &Problem) -> Result<Scheme> {
        let time_step = grid::time_step(problem)?;
        let scheme = if self.policy.is_some() {
            // A given policy brings its own actions, so the file need not list any.
            let unused = Actions::new(Array2::zeros((1, problem.actions.len())).view())?;
            let grid = grid::grid(problem, &self.options.nodes)?;
            grid::scheme_with(grid, unused, problem.discount_rate(time_step)?)?
        } else {
            grid::scheme(problem, &self.options.nodes, time_step)?
        };
        Ok(scheme.with_form(self.options.form()))
    }
}

fn pick<'a>(problem: &'a Problem, name: Option<&str>) -> Result<&'a NamedPolicy> {
    let names = || problem.policies.iter().map(|policy| &policy.name);
    match (name, &problem.policies[..]) {
        (_, []) => Err(problem
            .error("policy", "--policy needs a [policy] in the problem file")
            .help("give it `feedback`, a formula of the state, or a saved `solution`")),
        (None, [only]) => Ok(only),
        (None, _) => Err(Error::input("the file has several policies: give --policy a name")
            .suggest("", names())),
        (Some(name), all) => all.iter().find(|policy| policy.name == name).ok_or_else(|| {
            Error::input(format!("the file has no policy `{name}`")).suggest(name, names())
        }),
    }
}

fn stationary(problem: &Problem, named: &NamedPolicy) -> Result<Box<dyn Policy>> {
    match &named.kind {
        PolicyKind::Feedback(law) if law.first_stage_like(1) == 0 => Ok(Box::new(law.clone())),
        PolicyKind::Solution(path) => Ok(Box::new(saved::load_policy(path, problem)?)),
        _ => Err(Error::input("on a grid, a policy must depend on the state alone")
            .at(&named.place)
            .help("give `feedback` without `t`, or a saved `solution`")),
    }
}

fn describe(error: Extrapolation) -> String {
    let change = significant(error.change, 2);
    match error.estimate {
        Some(estimate) => {
            format!("about {} (the last change was {change})", significant(estimate, 2))
        }
        None => format!("unknown: too steep, or not yet settled (the last change was {change})"),
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.field("grid", grid::describe_shape(self.solution.grid()));
        match self.policy {
            Some(name) => table.field("policy", name),
            None => table.field("actions", self.solution.actions().count()),
        };
        table.field("value", self.value);
        let bound = output::at_most(self.error_bound);
        table.field("solver error", format!("at most {bound}, to this grid's solution (proven)"));
        match self.grid_error {
            Some(GridError { max, mean, .. }) => table
                .field("grid error", "to the true value (estimated, not proven):")
                .field("  mean", describe(mean))
                .field("  worst", describe(max)),
            None => table.field("grid error", "usually far larger; --grid-error estimates it"),
        };
        let state = if self.finished { "solved in" } else { "UNFINISHED after" };
        let (sweeps, seconds) = (counted(self.sweeps, "sweep"), significant(self.seconds, 2));
        table.field(state, format!("{sweeps}, {seconds} s"));
        write!(out, "{table}{}", describe_queries(self.problem, &self.at))
    }
}
