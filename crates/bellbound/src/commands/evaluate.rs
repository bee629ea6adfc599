//! `bellbound evaluate`: a policy's return from a log, with a guaranteed interval.

use std::path::PathBuf;
use std::time::Instant;

use control_core::Policy;
use kbe_core::Evaluator;

use crate::cli::Shared;
use crate::evaluation::report::Report;
use crate::evaluation::{Candidate, Starts, Study};
use crate::files::{OutputFile, output_of};
use crate::log::{self, Log};
use crate::problem::Problem;
use crate::progress::Watcher;
use crate::{Error, Result, output, plot};

/// The options of `evaluate`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The problem file
    #[arg(value_name = "PROBLEM.toml")]
    problem: PathBuf,
    /// The log, or - for standard input [default: the file's]
    #[arg(long, value_name = "F")]
    log: Option<PathBuf>,
    /// The starts, as CSV or an (n, d) .npy [default: the file's]
    #[arg(long, value_name = "F")]
    starts: Option<PathBuf>,
    /// Draw where the policy leads, and the return against the horizon
    #[arg(long, value_name = "F.svg", value_parser = output_of("svg"))]
    plot: Option<PathBuf>,
    /// Multiply the work spent on narrowing the interval, from 0 to 100
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = work)]
    work: f64,
}

fn work(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|work| (0.0..=100.0).contains(work))
        .ok_or("give a number from 0 to 100")
}

/// Evaluates, draws and reports.
pub fn run(args: &Args, shared: &Shared) -> Result<()> {
    let problem = Problem::load(&args.problem, &shared.set)?;
    let horizon = problem.horizon()?;
    let inputs = problem.inputs().into_iter().chain(args.log.clone()).chain(args.starts.clone());
    let picture = args.plot.as_ref().map(|path| OutputFile::new(path, inputs)).transpose()?;
    let log = Log::read(&problem, args.log.as_deref())?;
    let starts = log::starts(&problem, &log, args.starts.as_deref())?;
    let clock = Instant::now();
    let study = Study::new(&problem, &log)?;
    study.check_invariants()?;
    // Policies may be read from files, which `seconds` leaves out.
    let preparing = clock.elapsed();
    let (policies, starts) = (study.policies()?, study.starts(starts)?);

    let watcher = Watcher::start();
    let clock = Instant::now();
    let plain = study.at_bandwidth(study.evaluator(horizon)?)?.with_observer(&watcher);
    let evaluator = match study.assumptions().filter(|_| !study.problem.has_exits()) {
        Some(assumptions) => plain.clone().with_assumptions(assumptions.with_work(args.work))?,
        None => plain.clone(),
    };
    let all: Vec<&dyn Policy> = policies.iter().map(|policy| policy as &dyn Policy).collect();
    let evaluations = (evaluator.compare(&all, starts.live.view()))
        .map_err(|error| blame(&study, &evaluator, &policies, &starts, error))?;
    let seconds = (preparing + clock.elapsed()).as_secs_f64();

    let evaluated: Vec<_> = policies.iter().zip(evaluations).collect();
    if let Some(file) = picture {
        file.write(plot::tube::figure(&study, &plain, &starts, &evaluated)?)?;
    }
    drop(watcher);
    let report = Report::new(&study, horizon, &starts, &evaluated, seconds);
    report.warn();
    if shared.json { output::print_json(&report) } else { output::print(&report) }
}

/// Explains `error` at the first policy that fails alone.
fn blame(
    study: &Study<'_>,
    evaluator: &Evaluator<'_>,
    policies: &[Candidate<'_>],
    starts: &Starts,
    error: kbe_core::Error,
) -> Error {
    use kbe_core::Error::{OutOfRange, Policy, PolicyConstant, Uncovered};
    let culprit = match (policies, &error) {
        ([only], _) => Some(only),
        (_, Uncovered(_) | Policy { .. } | PolicyConstant { .. } | OutOfRange { .. }) => (policies
            .iter())
        .find(|policy| evaluator.evaluate(*policy, starts.live.view()).is_err()),
        _ => None,
    };
    study.explain(error, culprit.map(|policy| policy.named), starts)
}
