//! `bellbound rollout`: what a saved solution's policy really earns.

use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use hjb_fd::{Axis, End, Rollout, Run, Solution, Trace};
use serde::Serialize;

use crate::cli::Shared;
use crate::error::excerpt;
use crate::files::{OutputFile, output_of};
use crate::grid::{self, ValueSummary, explain, saved};
use crate::output::{self, Table, count, counted, number, significant, warn};
use crate::problem::Problem;
use crate::progress::Watcher;
use crate::{Error, Result, plot};

/// The options of `rollout`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The problem file of the system to simulate
    #[arg(value_name = "PROBLEM.toml")]
    problem: PathBuf,
    /// The policy, as saved by `solve` or `learn` for the same states and actions
    #[arg(long, value_name = "V.npz")]
    solution: PathBuf,
    /// The state to start from
    #[arg(long, value_name = "X[,X...]", allow_hyphen_values = true)]
    from: String,
    /// Stop after this time [default: 14/discount_rate]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    duration: Option<f64>,
    /// Hold each action for this time [default: that of crossing half a cell]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    step: Option<f64>,
    /// The runs to average, if the system is noisy
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    runs: u32,
    /// The same seed gives the same noise
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Write the trajectory, or the first if there are several
    #[arg(long, value_name = "F.csv", value_parser = output_of("csv"))]
    out: Option<PathBuf>,
    /// Draw that trajectory
    #[arg(long, value_name = "F.svg", value_parser = output_of("svg"))]
    plot: Option<PathBuf>,
}

/// With several runs, each number is their mean, and `end`, `exit` and `state` are the first's.
#[derive(Serialize)]
struct Report<'a> {
    #[serde(skip)]
    problem: &'a Problem,
    predicted: f64,
    achieved: f64,
    standard_error: Option<f64>,
    remaining: Option<f64>,
    time: f64,
    time_at_walls: f64,
    step: f64,
    #[serde(flatten)]
    end: Ending,
    state: &'a [f64],
    runs: usize,
    ends: Vec<Tally>,
    seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "end", content = "exit", rename_all = "snake_case")]
enum Ending {
    Exit(usize),
    OutOfTime,
    OffGrid,
    NoData,
    Interrupted,
}

#[derive(Serialize)]
struct Tally {
    #[serde(flatten)]
    end: Ending,
    runs: usize,
}

/// Simulates and reports. A run that is cut short is written and reported too, before the error.
pub fn run(args: &Args, shared: &Shared) -> Result<()> {
    let problem = Problem::load(&args.problem, &shared.set)?;
    let explain = |error| explain(&problem, error);
    let inputs = problem.inputs().into_iter().chain([args.solution.clone()]);
    let [out, picture] = OutputFile::each([&args.out, &args.plot], inputs)?;
    let start = grid::parse_state(&problem, "--from", &args.from)?;
    let system = problem.system()?;
    let solution = saved::load_policy(&args.solution, &problem)?;
    let (axes, discount_rate) = (axes(&problem, &solution), discount_rate(&problem, &solution)?);

    let (clock, watcher) = (Instant::now(), Watcher::start());
    let mut rollout = Rollout::new(&solution)
        .with_axes(&axes)
        .with_discount_rate(discount_rate)
        .with_seed(args.seed)
        .with_observer(&watcher);
    rollout = args.duration.map_or(rollout, |duration| rollout.with_duration(duration));
    rollout = args.step.map_or(rollout, |step| rollout.with_step(step));
    let (first, trace) = rollout.run(&system, &start).map_err(explain)?;
    let (runs, standard_error) = if first.noisy && args.runs > 1 && !watcher.interrupted() {
        let runs = rollout.runs(&system, &start, args.runs as usize).map_err(explain)?;
        (runs.each, Some(runs.standard_error))
    } else {
        (vec![first], None)
    };
    let report = Report::new(&problem, &runs, standard_error, clock.elapsed().as_secs_f64());
    drop(watcher);

    if let Some(file) = &out {
        file.write_with(|out| write_csv(out, &problem, &trace))?;
    }
    if let Some(file) = &picture {
        file.write(plot::rollout::figure(&problem, &solution, &trace)?)?;
    }
    if shared.json { output::print_json(&report) } else { output::print(&report) }?;
    warn_of_shortfall(&report, &runs, &solution);
    runs.iter().find_map(|run| cut_short(&problem, run)).map_or(Ok(()), Err)
}

/// The file's axes. A state that has no range there has no walls either.
fn axes(problem: &Problem, solution: &Solution) -> Vec<Axis> {
    let unbounded = Axis::walls(f64::NEG_INFINITY, f64::INFINITY);
    let pairs = problem.states.iter().zip(solution.grid().axes());
    let periodic = |saved: &Axis| Some(*saved).filter(|axis| axis.period().is_some());
    pairs.map(|(state, saved)| state.axis.or(periodic(saved)).unwrap_or(unbounded)).collect()
}

/// The file's discount rate, or the solution's if the file has no discount.
fn discount_rate(problem: &Problem, solution: &Solution) -> Result<f64> {
    let saved = solution.discount_rate();
    let rate = match problem.has_discount() {
        true => problem.discount_rate(grid::time_step(problem)?)?,
        false => saved,
    };
    if (rate / saved - 1.0).abs() > 1e-6 {
        let (saved, rate) = (number(saved), number(rate));
        warn(format_args!("`predicted` is for a discount rate of {saved}, `achieved` for {rate}"));
    }
    Ok(rate)
}

/// The scheme blurs the motion over a cell, so it can count on what the true system cannot do.
fn warn_of_shortfall(report: &Report<'_>, runs: &[Run], solution: &Solution) {
    let ValueSummary { min, max, .. } = ValueSummary::of(solution);
    let margin = 0.1 * (max - min) + 3.0 * report.standard_error.unwrap_or(0.0);
    let Some(total) = report.remaining.map(|rest| report.achieved + rest) else { return };
    if report.predicted - total <= margin + 1e-3 * report.predicted.abs() {
        return;
    }
    warn("the policy earns far less than predicted: the grid is too coarse, or the system differs");
    if let [Run { end: End::OutOfTime, near_exit: Some(time), .. }] = runs {
        let time = number(*time);
        warn(format_args!("at time {time} it just missed an exit, which may be too thin to hit"));
    }
}

fn cut_short(problem: &Problem, run: &Run) -> Option<Error> {
    let (what, cure) = match run.end {
        End::OffGrid => ("left the solution's grid", "solve again with a wider `range`"),
        End::NoData => ("left the solution's data", "learn from a log that covers this state"),
        End::Interrupted => return Some(Error::no_answer("the rollout was interrupted")),
        _ => return None,
    };
    let (time, state) = (number(run.time), problem.describe_state(&run.state));
    let error = Error::no_answer(format!("a run {what} at time {time}, at {state}"));
    Some(error.help("`achieved` counts only the rewards until then").help(cure))
}

fn write_csv(out: &mut impl Write, problem: &Problem, trace: &Trace) -> csv::Result<()> {
    let names = problem.states.iter().map(|state| state.name.as_str());
    let names: Vec<&str> = names.chain(problem.actions.iter().map(|a| a.name.as_str())).collect();
    let unused = |name: &str| {
        let longer = std::iter::successors(Some(name.to_owned()), |name| Some(name.clone() + "_"));
        longer.into_iter().find(|name| !names.contains(&name.as_str())).unwrap_or_default()
    };
    let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    table.serialize((unused("time"), &names, unused("return")))?;
    for (row, state) in trace.states.rows().into_iter().enumerate() {
        let cell = |(column, action): (usize, &crate::problem::Action)| match trace
            .actions
            .get([row, column])
        {
            None => String::new(),
            Some(value) if action.labels.is_empty() => value.to_string(),
            Some(&value) => as_text(action.describe(value)),
        };
        let action: Vec<String> = problem.actions.iter().enumerate().map(cell).collect();
        table.serialize((trace.times[row], state.to_vec(), action, trace.returns[row]))?;
    }
    Ok(table.flush()?)
}

/// Keeps a spreadsheet from running a label as a formula.
fn as_text(label: String) -> String {
    if label.starts_with(['=', '+', '-', '@']) { format!("'{label}") } else { label }
}

impl Ending {
    fn of(run: &Run) -> Self {
        match run.end {
            End::Exit(exit) => Self::Exit(exit.index),
            End::OutOfTime => Self::OutOfTime,
            End::OffGrid => Self::OffGrid,
            End::NoData => Self::NoData,
            _ => Self::Interrupted,
        }
    }

    fn describe(self, problem: &Problem) -> String {
        match self {
            Self::Exit(index) => {
                let place = problem.place(&format!("exit.{index}.when"));
                format!("reached the exit {} ({place})", excerpt(place.text()))
            }
            Self::OutOfTime => "ran for the whole duration".into(),
            Self::OffGrid => "left the grid".into(),
            Self::NoData => "left the data".into(),
            Self::Interrupted => "interrupted".into(),
        }
    }
}

impl<'a> Report<'a> {
    fn new(problem: &'a Problem, runs: &'a [Run], error: Option<f64>, seconds: f64) -> Self {
        let mean = |of: fn(&Run) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
        let mut ends: Vec<Ending> = runs.iter().map(Ending::of).collect();
        ends.sort_unstable();
        let tally = |same: &[Ending]| Tally { end: same[0], runs: same.len() };
        Self {
            problem,
            predicted: runs[0].predicted,
            achieved: mean(|run| run.achieved),
            standard_error: error,
            remaining: Some(mean(|run| run.remaining.unwrap_or(f64::NAN))).filter(|r| !r.is_nan()),
            time: mean(|run| run.time),
            time_at_walls: mean(|run| run.time_at_walls),
            step: runs[0].step,
            end: Ending::of(&runs[0]),
            state: &runs[0].state,
            runs: runs.len(),
            ends: ends.chunk_by(PartialEq::eq).map(tally).collect(),
            seconds,
        }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.field("predicted", number(self.predicted));
        let spread = self.standard_error.map_or(String::new(), |error| {
            format!(" ± {} (standard error of {} runs)", significant(error, 2), count(self.runs))
        });
        table.field("achieved", number(self.achieved) + &spread);
        let size = self.predicted.abs().max(self.achieved.abs());
        if let Some(rest) = self.remaining.filter(|rest| rest.abs() > 1e-4 * size) {
            table.field("remaining", format!("{} more is predicted after the end", number(rest)));
        }
        let mean = if self.runs > 1 { " on average" } else { "" };
        table.field(
            "time",
            format!("{}{mean}, in steps of {}", number(self.time), number(self.step)),
        );
        if self.time_at_walls > 0.0 {
            table.field("at walls", format!("for a time of {}{mean}", number(self.time_at_walls)));
        }
        if self.runs == 1 {
            table.field("end", self.end.describe(self.problem));
            table.field("last state", self.problem.describe_state(self.state));
        } else {
            for Tally { end, runs } in &self.ends {
                table.field(&counted(*runs, "run"), end.describe(self.problem));
            }
        }
        write!(out, "{table}")
    }
}
