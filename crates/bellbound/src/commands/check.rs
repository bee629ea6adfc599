//! `bellbound check`: how a log was read, how well it covers the policy, and what it rules out.

use std::fmt;
use std::path::PathBuf;

use control_core::Noise;
use kbe_core::{Evaluator, Fit, LeastConstants, LowerLimit};
use serde::Serialize;

use crate::cli::Shared;
use crate::evaluation::report::{Alternative, describe_distances, distances, is_far};
use crate::evaluation::{Candidate, Starts, Study, enough};
use crate::log::{self, Account, Log};
use crate::output::{self, Table, at_most, count, number, significant};
use crate::problem::Problem;
use crate::progress::Watcher;
use crate::{Error, Result};

/// The options of `check`.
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
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(skip)]
    study: &'a Study<'a>,
    log: &'a Account,
    ranges: Vec<Extent<'a>>,
    rounding: Noise,
    coverage: Vec<Coverage<'a>>,
    /// For the declared noise first.
    lower_limits: Vec<Limits>,
    /// Two rows with one state and action, and half the distance between their next states.
    disagreement: Option<LowerLimit>,
    /// The lower limit on each declared constant given its partner, and on the noise given both.
    given_declared: Option<Fit>,
    contradiction: Option<String>,
}

#[derive(Serialize)]
struct Extent<'a> {
    name: &'a str,
    min: f64,
    max: f64,
    /// The largest change in one step, for a state.
    largest_step: Option<f64>,
}

#[derive(Serialize)]
struct Coverage<'a> {
    policy: &'a str,
    covered: bool,
    distance_to_data: Option<[f64; 2]>,
    sample_spacing: Option<f64>,
    bandwidths: Vec<Trial>,
    /// Where the most weight leaves the data.
    gap: Option<String>,
}

#[derive(Serialize)]
struct Trial {
    role: &'static str,
    #[serde(flatten)]
    outcome: Alternative,
}

#[derive(Serialize)]
struct Limits {
    noise: Noise,
    #[serde(flatten)]
    fit: Fit,
}

/// Reports all that it can, and then fails if the log contradicts the problem.
pub fn run(args: &Args, shared: &Shared) -> Result<()> {
    let problem = Problem::load(&args.problem, &shared.set)?;
    let log = Log::read(&problem, args.log.as_deref())?;
    let study = Study::for_checking(&problem, &log)?;
    let watcher = Watcher::start();
    let mut coverage = Vec::new();
    if !problem.policies.is_empty() && (problem.starts.is_some() || args.starts.is_some()) {
        let starts = study.starts(log::starts(&problem, &log, args.starts.as_deref())?)?;
        let evaluator = study.evaluator(problem.horizon()?)?.with_observer(&watcher);
        for policy in study.policies()? {
            coverage.push(cover(&study, &evaluator, &policy, &starts)?);
        }
    }
    drop(watcher);

    let evaluator = study.evaluator(1)?;
    let fit = |declared, noise| evaluator.least_constants(declared, noise).map_err(Error::input);
    let limits =
        |noise| Ok::<_, Error>(Limits { noise, fit: fit(None, study.noise(noise, None))? });
    let mut lower_limits = vec![limits(problem.noise)?];
    let disagreement = lower_limits[0].fit.dynamics.noise;
    if let Some(least) = disagreement.filter(|least| least.value > problem.noise.state) {
        let least: f64 = at_most(least.value).parse().unwrap_or(least.value);
        for state in [0.5 * least, least, 2.0 * least] {
            lower_limits.push(limits(Noise { state, ..problem.noise })?);
        }
    }
    let declared = problem.lipschitz.as_ref();
    let given_declared = (declared.is_some())
        .then(|| fit(declared, study.noise(problem.noise, declared)))
        .transpose()?;
    let found = given_declared.as_ref().zip(declared).and_then(|(fit, l)| fit.contradiction(l));
    let fault = study.check_invariants().err().or(found.map(|found| study.contradiction(&found)));
    let report = Report {
        study: &study,
        log: &log.account,
        ranges: extents(&study),
        rounding: study.noise(Noise::default(), None),
        coverage,
        lower_limits,
        disagreement,
        given_declared,
        contradiction: fault.as_ref().map(|error| error.message().to_owned()),
    };
    if shared.json { output::print_json(&report) } else { output::print(&report) }?;
    fault.map_or(Ok(()), Err)
}

fn extents<'a>(study: &Study<'a>) -> Vec<Extent<'a>> {
    let (problem, log) = (study.problem, &study.stages.transitions);
    let extent = |name: &'a str, values: ndarray::ArrayView1<'_, f64>, largest_step| Extent {
        name,
        min: values.fold(f64::INFINITY, |a, &b| a.min(b)),
        max: values.fold(f64::NEG_INFINITY, |a, &b| a.max(b)),
        largest_step,
    };
    let (states, actions, next) = (log.states(), log.actions(), log.next_states());
    let mut extents = Vec::new();
    for (axis, state) in problem.states.iter().enumerate() {
        let rows = (0..log.rows()).filter(|&row| log.terminals().is_none_or(|ends| !ends[row]));
        let steps = rows.map(|row| state.change(states[[row, axis]], next[[row, axis]]).abs());
        extents.push(extent(&state.name, states.column(axis), steps.reduce(f64::max)));
    }
    let columns = problem.actions.iter().zip(actions.columns());
    extents.extend(columns.map(|(action, values)| extent(&action.name, values, None)));
    extents.extend(study.has_reward.then(|| extent("reward", log.rewards(), None)));
    extents
}

/// Tries `policy` at the chosen bandwidth, around it, and at the problem's own.
fn cover<'a>(
    study: &Study<'a>,
    evaluator: &Evaluator<'_>,
    policy: &Candidate<'a>,
    starts: &Starts,
) -> Result<Coverage<'a>> {
    let name = &policy.named.name;
    let mut coverage = Coverage {
        policy: name,
        covered: true,
        distance_to_data: None,
        sample_spacing: None,
        bandwidths: Vec::new(),
        gap: None,
    };
    let mut attempt = |evaluator: &Evaluator<'_>| match evaluator
        .evaluate(policy, starts.live.view())
    {
        Err(kbe_core::Error::Uncovered(query)) => {
            let gap = study.explain(kbe_core::Error::Uncovered(query), None, starts);
            (coverage.covered, coverage.gap) = (false, Some(gap.message().to_owned()));
            Ok(None)
        }
        other => other.map(Some).map_err(|error| study.explain(error, Some(policy.named), starts)),
    };
    let (chosen, mut given) = (attempt(evaluator)?, None);
    if chosen.is_some() && study.problem.kernel.bandwidth.is_some() {
        let fixed = study.at_bandwidth(evaluator.clone())?;
        given = match attempt(&fixed)? {
            None => attempt(&fixed.accepting_gaps())?,
            covered => covered,
        };
    }
    let mut record = |role, estimates: &kbe_core::Alternative| {
        coverage.bandwidths.push(Trial { role, outcome: Alternative::new(estimates, starts) });
    };
    for (role, evaluation) in [("chosen", &chosen), ("given", &given)] {
        let Some(evaluation) = evaluation else { continue };
        record(role, &evaluation.into());
        coverage.distance_to_data = Some(distances(&evaluation.estimates));
        if let Some(choice) = &evaluation.choice {
            coverage.sample_spacing = Some(choice.spacing);
            for other in &choice.alternatives {
                record(
                    if other.bandwidth == choice.cross_validated { "cross-validated" } else { "" },
                    other,
                );
            }
        }
    }
    coverage.bandwidths.sort_by(|a, b| a.outcome.bandwidth.total_cmp(&b.outcome.bandwidth));
    Ok(coverage)
}

fn limit(limit: Option<LowerLimit>) -> String {
    match limit {
        None => "0".into(),
        Some(LowerLimit { value: f64::INFINITY, .. }) => "none fits".into(),
        Some(limit) => enough(limit.value),
    }
}

impl Report<'_> {
    fn write_coverage(&self, out: &mut fmt::Formatter<'_>, coverage: &Coverage<'_>) -> fmt::Result {
        let mut table = Table::new();
        let far = coverage
            .distance_to_data
            .zip(coverage.sample_spacing)
            .is_some_and(|(d, s)| is_far(d, s));
        let verdict = match (coverage.covered, far) {
            (false, _) => "not covered",
            (true, true) => "covered only from afar, so its estimate is an extrapolation",
            (true, false) => "covered",
        };
        table.field("policy", format!("{}: {verdict}", coverage.policy));
        if let Some(distances) = coverage.distance_to_data {
            table.field("nearest sample", describe_distances(distances, coverage.sample_spacing));
        }
        coverage.gap.iter().fold(&mut table, |table, gap| table.field("worst gap", gap));
        write!(out, "\n\n{table}")?;
        if coverage.bandwidths.is_empty() {
            return Ok(());
        }
        let mut table = Table::new();
        table.row(["bandwidth", "estimate", "weight uncovered"]);
        for Trial { role, outcome } in &coverage.bandwidths {
            let estimate =
                if self.study.has_reward { number(outcome.estimate) } else { "-".into() };
            let uncovered = outcome.uncovered().unwrap_or("none".into());
            table.row([significant(outcome.bandwidth, 3), estimate, uncovered, role.to_string()]);
        }
        write!(out, "\n\n{table}")
    }

    fn write_limits(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fit { pairs, exhaustive, .. } = self.lower_limits[0].fit;
        let which = if exhaustive { "all " } else { "" };
        write!(
            out,
            "\n\nLower limits on the constants, from {which}{} pairs of rows.\n\
             They are not safe values: the system's own may be far greater.",
            count(pairs as usize)
        )?;
        let (mut table, columns) = (Table::new(), 3 + usize::from(self.study.has_reward));
        table.row(&["state noise", "dynamics", "step", "reward"][..columns]);
        for Limits { noise, fit } in &self.lower_limits {
            let [dynamics, step, reward] =
                [fit.dynamics, fit.step, fit.reward].map(|l| limit(l.single));
            table.row(&[number(noise.state), dynamics, step, reward][..columns]);
        }
        write!(out, "\n\n{table}")?;
        let Some(LowerLimit { value, rows, .. }) = self.disagreement else { return Ok(()) };
        let [a, b] = rows.map(|row| self.study.stages.place(row));
        let note = format!(
            "{a} and {b} share a state and an action, yet end {} apart.",
            significant(2.0 * value, 3)
        );
        write!(
            out,
            "\n\n{}\nThe log is noisy, or a state variable is missing. `state = {}` under [noise] would explain it.",
            output::printable(&note),
            at_most(value)
        )
    }

    fn write_declared(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = self.study.problem;
        let Some((declared, fit)) = problem.lipschitz.zip(self.given_declared.as_ref()) else {
            return Ok(());
        };
        let mut table = Table::new();
        table.row(["constant", "declared", "lower limit, given the other"]);
        let all = [
            ("dynamics", declared.dynamics, fit.dynamics),
            ("step", declared.step, fit.step),
            ("reward", Some(declared.reward), fit.reward),
        ];
        for (name, slopes, LeastConstants { state, action, .. }) in all {
            let Some(slopes) = slopes else { continue };
            table.row([format!("{name}.state"), number(slopes.state), limit(state)]);
            if !problem.actions.iter().all(|action| action.is_finite()) {
                table.row([format!("{name}.action"), number(slopes.action), limit(action)]);
            }
        }
        write!(out, "\n\n{table}")?;
        match self.contradiction {
            None => write!(
                out,
                "\n\nThe log does not contradict these constants, which does not prove them."
            ),
            Some(_) => Ok(()),
        }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut account = self.log.table();
        let Noise { state, action, reward } = self.rounding;
        if self.rounding != Noise::default() {
            let [state, action, reward] = [state, action, reward].map(at_most);
            account.field(
                "rounding",
                format!("state {state}, action {action}, reward {reward}; added to the noise"),
            );
        }
        let mut table = Table::new();
        table.row(["variable", "from", "to", "largest step"]);
        for Extent { name, min, max, largest_step } in &self.ranges {
            let step = largest_step.map_or(String::new(), |step| significant(step, 3));
            table.row([name.to_string(), number(*min), number(*max), step]);
        }
        write!(out, "{account}\n\n{table}")?;
        if self.coverage.is_empty() {
            write!(
                out,
                "\n\nGive a [policy], `horizon` and `starts` to see how well the log covers them."
            )?;
        }
        self.coverage.iter().try_for_each(|coverage| self.write_coverage(out, coverage))?;
        self.write_limits(out)?;
        self.write_declared(out)
    }
}
