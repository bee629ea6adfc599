//! `bellbound learn`: the optimal value and policy, from logged trajectories.

use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

use clap::ValueEnum;
use hjb_fd::{Coverage, Estimator, Learned};
use serde::Serialize;

use crate::cli::Shared;
use crate::grid::learning::{check_learned_exits, learner, learns_exits, trajectories};
use crate::grid::options::{Options, Query, describe_queries};
use crate::grid::{self, ValueSummary, explain};
use crate::log::{Account, Log};
use crate::output::{self, Table, at_most, count, counted, number, significant};
use crate::plot::Colours;
use crate::plot::field::Field;
use crate::problem::Problem;
use crate::progress::Watcher;
use crate::{Error, Result};

/// Segments that cross more cells than this are the main source of error.
const MANY_CELLS: f64 = 4.0;

/// With less coverage than this, what is unseen tends to decide the values.
const LEAST_COVERAGE: f64 = 0.75;

/// The options of `learn`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The problem file
    #[arg(value_name = "PROBLEM.toml")]
    problem: PathBuf,
    /// The log, or - for standard input [default: the file's]
    #[arg(long, value_name = "F")]
    log: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// How to turn segments of trajectories into rates
    #[arg(long, value_enum, default_value_t = EstimatorName::Pooled)]
    estimator: EstimatorName,
    /// Use only segments that last so long [default: chosen from the log]
    #[arg(long, value_name = "SHORTEST,LONGEST", value_parser = durations)]
    durations: Option<(f64, f64)>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum EstimatorName {
    /// A local linear fit, which survives sensor noise
    Pooled,
    /// Munos's: the latest segment at each node and action
    SingleSegment,
}

fn durations(text: &str) -> Result<(f64, f64), &'static str> {
    let parse = |(a, b): (&str, &str)| a.trim().parse().ok().zip(b.trim().parse().ok());
    text.split_once(',').and_then(parse).ok_or("give two times, such as 0.05,0.2")
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(skip)]
    problem: &'a Problem,
    #[serde(skip)]
    learned: &'a Learned,
    nodes: &'a [usize],
    value: ValueSummary,
    /// The share of nodes and actions that the log shows.
    coverage: f64,
    too_thin: bool,
    /// How much higher the value could be, had the rest been seen.
    unseen: Rise,
    data: &'a Coverage,
    log: &'a Account,
    error_bound: f64,
    seconds: f64,
    at: Vec<Query>,
}

#[derive(Serialize)]
struct Rise {
    mean: f64,
    max: f64,
}

/// Learns, saves and reports.
pub fn run(args: &Args, shared: &Shared) -> Result<()> {
    let problem = Problem::load(&args.problem, &shared.set)?;
    let known = problem.known_parts()?;
    let grid = grid::grid(&problem, &args.options.nodes)?;
    let requests = args.options.requests(&problem, &grid, args.log.as_ref())?;
    let log = Log::read(&problem, args.log.as_deref())?;
    let scheme = grid::scheme(&problem, &args.options.nodes, log.time_step())?;
    let scheme = scheme.with_form(args.options.form());

    let clock = Instant::now();
    let (trajectories, account) = (trajectories(&problem, &log)?, log.account.clone());
    drop(log);
    let watcher = Watcher::start();
    let mut learner = learner(&problem, &known, scheme, &account)?
        .with_solver(args.options.solver())
        .with_estimator(match args.estimator {
            EstimatorName::Pooled => Estimator::Pooled,
            EstimatorName::SingleSegment => Estimator::SingleSegment,
        });
    if let Some((shortest, longest)) = args.durations {
        learner = learner.with_durations(shortest, longest);
    }
    let learned = learner.with_observer(&watcher).learn(&trajectories);
    let seconds = clock.elapsed().as_secs_f64();
    drop(watcher);
    if let Err(hjb_fd::Error::Unfinished(best)) = &learned {
        requests.write(best, &[], Vec::new)?;
    }
    let learned = learned.map_err(|error| match error {
        hjb_fd::Error::NothingSeen { .. } => Error::no_answer(error)
            .help("check the states' ranges and units against the log: `bellbound check` shows it"),
        hjb_fd::Error::Interrupted => Error::no_answer(error),
        other => explain(&problem, other),
    })?;

    if learns_exits(&problem, &account) {
        check_learned_exits(&trajectories, &learned.solution)?;
    }

    let actions_seen = learned.actions_seen.mapv(f64::from);
    let arrays = [("upper", learned.upper.view()), ("actions_seen", actions_seen.view())];
    requests.write(&learned.solution, &arrays, || coverage_panels(&learned))?;
    warn_of_gaps(&learned.coverage);
    let with_data = rises(&learned).filter(|rise| !rise.is_nan());
    let (sum, max) = with_data.fold((0.0, 0.0), |(sum, max), rise| (sum + rise, rise.max(max)));
    let report = Report {
        problem: &problem,
        learned: &learned,
        nodes: grid.shape(),
        value: ValueSummary::of(&learned.solution),
        coverage: learned.coverage.share(),
        too_thin: learned.coverage.is_thin(),
        unseen: Rise { mean: sum / learned.coverage.nodes_seen as f64, max },
        data: &learned.coverage,
        log: &account,
        error_bound: learned.solution.error_bound(),
        seconds,
        at: requests.queries(&learned.solution),
    };
    if shared.json { output::print_json(&report) } else { output::print(&report) }
}

/// The width of the bracket at each node. It is NaN where there were no data.
fn rises(learned: &Learned) -> impl Iterator<Item = f64> {
    learned.upper.iter().zip(learned.solution.values()).map(|(upper, lower)| upper - lower)
}

fn coverage_panels(learned: &Learned) -> Vec<Field<'_>> {
    let seen = learned.actions_seen.as_slice().unwrap_or_default();
    let in_exit = learned.solution.parts().frontier.as_slice().unwrap_or_default();
    let mut panels = vec![Field {
        title: "actions seen".to_owned(),
        colours: Colours::Rising(0.0..learned.solution.actions().count() as f64),
        at: Box::new(|node| if in_exit[node] { f64::NAN } else { seen[node].into() }),
    }];
    if !learned.coverage.is_complete() {
        let rises: Vec<f64> = rises(learned).collect();
        panels.push(Field {
            title: "most that the unseen could add".to_owned(),
            colours: Colours::spanning(rises.iter().copied().chain([0.0])),
            at: Box::new(move |node| rises[node]),
        });
    }
    panels
}

/// A share as a percentage that is never rounded up, so that 100% means all.
fn percent(share: f64) -> String {
    match share {
        ..0.01 => format!("{}%", significant(100.0 * share, 1)),
        _ => format!("{}%", (1000.0 * share).floor() / 10.0),
    }
}

fn warn_of_gaps(coverage: &Coverage) {
    if coverage.is_thin() {
        let cure = match &coverage.supported_shape {
            Some(shape) => {
                let counts: Vec<String> = shape.iter().map(usize::to_string).collect();
                format!("it would support --nodes {}", counts.join(","))
            }
            None => "it tries too few of the actions to support any grid".to_owned(),
        };
        output::warn(format_args!(
            "the log is too thin for this grid: even where it goes, it shows {} of the nodes' \
             actions; {cure}",
            percent(coverage.density)
        ));
    } else if coverage.share() < LEAST_COVERAGE {
        output::warn(format_args!(
            "the log covers {} of the grid, and the rest counts as the worst case: values may be \
             far too low; log more widely, or narrow the ranges",
            percent(coverage.share())
        ));
    }
    if coverage.cells_per_segment > MANY_CELLS {
        output::warn(format_args!(
            "a segment crosses {} cells, so the log's time step limits the accuracy, not the grid",
            significant(coverage.cells_per_segment, 2)
        ));
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { data, unseen, .. }, solution) = (self, &self.learned.solution);
        let mut table = Table::new();
        table.field("log", self.log.summary());
        let [shortest, longest] = data.durations.map(|duration| significant(duration, 2));
        let (segments, unused) = (count(data.segments), counted(data.steps_unused, "step"));
        table.field("segments", format!("{segments}, of {shortest} to {longest}; {unused} unused"));
        table.field("grid", grid::describe_shape(solution.grid()));
        let shifts = [data.mean_action_shift, data.greatest_action_shift];
        let [mean, most] = shifts.map(|shift| significant(shift, 2));
        let moved = format!("; logged ones are {mean} from the nearest on average, {most} at most");
        let size = solution.actions().table().fold(0.0, |size, value| value.abs().max(size));
        let moved = if shifts[1] > 1e-9 * size { &moved } else { "" };
        table.field("actions", format!("{}{moved}", solution.actions().count()));
        let (seen, nodes) = (count(data.nodes_seen), counted(data.nodes, "node"));
        let share = percent(self.coverage);
        table.field("coverage", format!("{share} of nodes × actions; data at {seen} of {nodes}"));
        if learns_exits(self.problem, self.log) {
            let nodes = counted(solution.grid().nodes() - data.nodes, "node");
            table.field(
                "exits",
                format!("{nodes}, from {}", counted(self.log.terminals, "terminal row")),
            );
        }
        if data.exit_nodes_unseen > 0 {
            let nodes = counted(data.exit_nodes_unseen, "node");
            table.field("", format!("no exit was seen at {nodes} of the frontier"));
        }
        if data.is_complete() {
            table.field("value", self.value);
        } else {
            table
                .field("value", format!("{}, taking the worst for all that is unseen", self.value));
            let (mean, most) = (significant(unseen.mean, 3), significant(unseen.max, 3));
            table.field("unseen", format!("could add {mean} on average, and {most} at most"));
            let possible = self.learned.possible;
            let (lower, upper) = (number(possible.lower), number(possible.upper));
            table.field("", format!("with no data at all, the rewards allow {lower} to {upper}"));
        }
        let bound = at_most(self.error_bound);
        table.field("solver error", format!("at most {bound}, to the learned model's solution"));
        table.field("other errors", "the fit's and the grid's are usually far larger");
        table.field("learned in", format!("{} s", significant(self.seconds, 2)));
        write!(out, "{table}{}", describe_queries(self.problem, &self.at))
    }
}
