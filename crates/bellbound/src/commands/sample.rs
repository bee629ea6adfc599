//! `bellbound sample`: a log of a test system, and a problem file to go with it.

use std::io::{self, ErrorKind, Write};
use std::path::{self, Path, PathBuf};

use clap::ValueEnum;
use serde_json::json;
use sim::{DiscreteBenchmark, Noise, Sampled, Sampler, SensorNoise, Transitions};

use crate::builtin::{Builtin, LogFile, Logged, ProblemFile, SYSTEMS, System};
use crate::cli::Shared;
use crate::files::{OutputFile, output_of};
use crate::output::{self, Table};
use crate::{Error, Result};

const EPISODE_ROWS: usize = 40;

/// The options of `sample`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bellbound sample damped --out log.csv --write-problem \
                        damped.toml\n  bellbound evaluate damped.toml")]
pub struct Args {
    /// The system's name; --set changes its parameters
    system: Option<String>,
    /// List the systems
    #[arg(long, conflicts_with = "system")]
    list: bool,
    /// The number of rows
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    rows: usize,
    /// The same seed gives the same log
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The log to write: a .csv or .npz file, or - for CSV on standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also write a problem file that reads the log
    #[arg(long, value_name = "FILE", value_parser = output_of("toml"))]
    write_problem: Option<PathBuf>,
    /// Add normal errors of this standard deviation to each logged state variable
    #[arg(long, value_name = "SIGMA", allow_negative_numbers = true)]
    noise: Option<f64>,
    /// Move each logged state by up to this distance, which a guarantee can allow for
    #[arg(long, value_name = "SIZE", conflicts_with = "noise", allow_negative_numbers = true)]
    bounded_noise: Option<f64>,
    /// Where the rows lie [default: uniform in discrete time, episodes in continuous time]
    #[arg(long)]
    layout: Option<Layout>,
    /// Draw actions from the system's finite set, as is always so in continuous time
    #[arg(long)]
    finite_actions: bool,
    /// The time between the rows of a continuous-time system [default: the system's own]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    dt: Option<f64>,
    /// The most rows in an episode [default: 40]
    #[arg(long, value_name = "N")]
    episode_rows: Option<usize>,
    /// Hold each action of an episode for this many rows [default: 1]
    #[arg(long, value_name = "N")]
    hold: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Layout {
    /// Single transitions from random states
    Uniform,
    /// Single transitions from the finest lattice that has at most --rows rows
    Lattice,
    /// Runs under random actions
    Episodes,
}

/// Where the log goes.
enum Destination {
    StandardOutput,
    Csv(OutputFile),
    Npz(OutputFile),
}

impl Destination {
    fn new(path: &Path) -> Result<Self> {
        let extension = path.extension().map(|e| e.to_string_lossy().to_lowercase());
        match extension.as_deref() {
            None if path == "-" => Ok(Self::StandardOutput),
            None | Some("csv" | "txt") => OutputFile::new(path, [""; 0]).map(Self::Csv),
            Some("npz") => OutputFile::new(path, [""; 0]).map(Self::Npz),
            Some(_) => Err(Error::input(format!("cannot write a log as {}", path.display()))
                .help("end its name with .csv or .npz")),
        }
    }

    fn write(&self, log: &LogFile<'_>) -> Result<()> {
        match self {
            Self::Csv(file) => file.write_with(|out| log.write_csv(out)),
            Self::Npz(file) => file.write_with(|out| log.write_npz(out)),
            Self::StandardOutput => {
                let mut out = io::stdout().lock();
                match log.write_csv(&mut out).and_then(|()| out.flush()) {
                    Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                        Err(Error::input(format!("cannot write to standard output: {cause}")))
                    }
                    _ => Ok(()),
                }
            }
        }
    }
}

/// Writes the log and the problem file, and says what to run next.
pub fn run(args: &Args, shared: &Shared) -> Result<()> {
    let Some(name) = &args.system else { return list(args, shared) };
    let builtin = Builtin::new(name, &shared.set)?;
    let out = args.out.as_deref().ok_or_else(|| {
        Error::input("there is no --out").help(format!("name the log, as in `--out {name}.csv`"))
    })?;
    let destination = Destination::new(out)?;
    if shared.json && out == "-" {
        return Err(Error::input("--json and `--out -` cannot share standard output"));
    }
    let problem = args.write_problem.as_deref().map(|path| OutputFile::new(path, [out]));
    let problem = problem.transpose()?;
    let path = path_from(args.write_problem.as_deref().unwrap_or(out), out);
    let logged = Logged { path: &path, rows: args.rows, noise: args.sensor_noise() };
    let layout = args.layout(&builtin)?;

    let deliver = |log: LogFile<'_>, text: ProblemFile, job: &str| {
        destination.write(&log)?;
        problem.as_ref().map_or(Ok(()), |file| file.write(text.to_string()))?;
        let columns = match destination {
            Destination::StandardOutput => return Ok(()),
            Destination::Csv(_) => log.columns(),
            Destination::Npz(_) => log.arrays(),
        };
        let problem = problem.as_ref().map(|file| file.path().to_string_lossy());
        if shared.json {
            return output::print_json(&json!({
                "system": name, "seed": args.seed, "rows": log.rows(), "columns": columns,
                "log": out.to_string_lossy(), "problem": problem,
            }));
        }
        let mut table = Table::new();
        let rows = output::counted(log.rows(), "row");
        table.field("log", format!("{}: {rows} of {}", out.display(), columns.join(", ")));
        if let Some(problem) = problem {
            table.field("problem", &problem).field("next", format!("bellbound {job} {problem}"));
        }
        output::print(table)
    };
    let transitions = |system: &dyn DiscreteBenchmark, finite: bool| {
        let log = args.transitions(system, layout, finite)?;
        let length = args.episode_rows.unwrap_or(EPISODE_ROWS);
        let length = (layout == Layout::Episodes).then_some(length);
        let text = ProblemFile::for_evaluating(&builtin, system, finite, &logged)?;
        deliver(LogFile::of_transitions(&log, &system.facts()?, length), text, "evaluate")
    };
    match &builtin.system {
        System::Discrete(system, _) => transitions(&**system, args.finite_actions),
        System::Continuous(system, equations) if layout == Layout::Episodes => {
            let log = args.sampler().trajectories(&**system, args.rows)?;
            let text = ProblemFile::for_learning(&builtin, &**system, *equations, &logged)?;
            deliver(LogFile::of_trajectories(&log, &system.facts()?)?, text, "learn")
        }
        System::Continuous(system, _) => {
            let time_step = args.dt.unwrap_or(system.facts()?.time_step);
            transitions(&Sampled::new(&**system, time_step)?, true)
        }
    }
}

fn list(args: &Args, shared: &Shared) -> Result<()> {
    if !args.list && args.out.is_some() {
        return Err(
            Error::input("there is no system to sample").suggest("", SYSTEMS.map(|(name, _)| name))
        );
    }
    if !shared.json {
        return output::print(Builtin::list()?);
    }
    let describe = |(name, summary)| {
        let parameters: Vec<_> = Builtin::new(name, &[])?.parameters().cloned().collect();
        Ok(json!({ "name": name, "summary": summary, "parameters": parameters }))
    };
    let systems = SYSTEMS.into_iter().map(describe).collect::<Result<Vec<_>>>()?;
    output::print_json(&json!({ "systems": systems }))
}

/// How the file `problem` names `log`.
fn path_from(problem: &Path, log: &Path) -> String {
    let whole = |path: &Path| path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let (problem, full) = (whole(problem), whole(log));
    let within = problem.parent().and_then(|folder| full.strip_prefix(folder).ok());
    if log == "-" { log } else { within.unwrap_or(&full) }.to_string_lossy().into_owned()
}

impl Args {
    /// The layout, once no option is found that it would ignore.
    fn layout(&self, builtin: &Builtin) -> Result<Layout> {
        let discrete = matches!(builtin.system, System::Discrete(..));
        if discrete && self.dt.is_some() {
            let name = &builtin.name;
            return Err(Error::input(format!("`{name}` is in discrete time, so it takes no --dt")));
        }
        let layout =
            self.layout.unwrap_or(if discrete { Layout::Uniform } else { Layout::Episodes });
        if layout != Layout::Episodes && self.hold.or(self.episode_rows).is_some() {
            return Err(Error::input("--hold and --episode-rows are for episodes")
                .help("add `--layout episodes`"));
        }
        Ok(layout)
    }

    fn sensor_noise(&self) -> Option<SensorNoise> {
        let bounded = |state| SensorNoise::Bounded(Noise { state, ..Noise::default() });
        let given = |size: Option<f64>| size.filter(|&size| size != 0.0);
        given(self.noise).map(SensorNoise::Gaussian).or(given(self.bounded_noise).map(bounded))
    }

    fn sampler(&self) -> Sampler<'static> {
        let sampler = Sampler::new(self.seed)
            .with_episode_rows(self.episode_rows.unwrap_or(EPISODE_ROWS))
            .with_hold(self.hold.unwrap_or(1));
        let sampler = self.dt.map_or(sampler, |dt| sampler.with_time_step(dt));
        self.sensor_noise().map_or(sampler, |noise| sampler.with_noise(noise))
    }

    fn transitions(
        &self,
        system: &dyn DiscreteBenchmark,
        layout: Layout,
        finite: bool,
    ) -> Result<Transitions<'static>> {
        let sampler = if finite { self.sampler().with_finite_actions() } else { self.sampler() };
        Ok(match layout {
            Layout::Uniform => sampler.uniform(system, self.rows),
            Layout::Episodes => sampler.episodes(system, self.rows),
            Layout::Lattice => {
                let facts = system.facts()?;
                let (room, axes) = match finite || facts.action.finite {
                    true => (self.rows / facts.action.levels, facts.states.len()),
                    false => (self.rows, facts.states.len() + 1),
                };
                let points = (room as f64 + 0.5).powf(1.0 / axes as f64) as usize;
                if points < 2 {
                    let message = format!("a lattice on {axes} axes needs more rows than that");
                    return Err(Error::input(message).help("raise --rows"));
                }
                sampler.lattice(system, points)
            }
        }?)
    }
}
