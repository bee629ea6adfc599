//! `cargo xtask compare`: the peers in `benches/peers` and the command, in turn, on one input.

mod grid;
mod kernel;
mod process;
mod report;

use std::path::PathBuf;

use bellbound::{Error, Result, output};
use clap::{Args, ValueEnum};

use process::Tools;
use report::{Measurement, Report, Row};

/// The options of `compare`.
#[derive(Debug, Args)]
pub struct Options {
    /// Run only `grid`, `kernel`, or the workloads whose names start so [default: all]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// Which peer of each workload to run
    #[arg(long, value_enum, default_value_t = Peer::Fastest)]
    peer: Peer,
    /// Time each side this many times, and keep its best
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// Use small problems: about 5,000 nodes, or 10,000 rows
    #[arg(long)]
    small: bool,
    /// Nodes on every axis of a grid
    #[arg(long, value_name = "N", conflicts_with = "small")]
    nodes: Option<usize>,
    /// Change a grid's `lambda`, `umax`, `sigma`, or one of its [constants] (may be repeated)
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, f64)>,
    /// Rows of a log; the bandwidth follows, to keep the number of neighbours
    #[arg(long, value_name = "N", conflicts_with = "small")]
    rows: Option<usize>,
    /// Stages to evaluate
    #[arg(long, value_name = "T")]
    horizon: Option<usize>,
    /// The numbers of starts to evaluate from
    #[arg(long, value_name = "N[,N...]", value_delimiter = ',', default_value = "10000,1")]
    starts: Vec<usize>,
    /// A Python with the packages in benches/peers/requirements.txt
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
    /// The command to time [default: build it]
    #[arg(long, value_name = "PATH")]
    bellbound: Option<PathBuf>,
    /// Keep the inputs in this folder, and show each command that is run
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Peer {
    /// The fastest, hand-written ones included
    Fastest,
    /// The fastest that can be installed as a package
    Package,
}

fn assignment(text: &str) -> Result<(String, f64), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, value)| Some((name, value.parse().ok()?)));
    parsed.map(|(name, value)| (name.to_owned(), value)).ok_or("write it as NAME=NUMBER")
}

impl Options {
    fn wants(&self, engine: &str, workload: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|w| selects(w, engine, workload))
    }

    /// The best of each side, run in turn so that a drifting machine favours neither.
    fn best_of(
        &self,
        mut both: impl FnMut() -> Result<[Measurement; 2]>,
    ) -> Result<[Measurement; 2]> {
        (1..self.repeat).try_fold(both()?, |[peer, ours], _| {
            both().map(|[again, ours_again]| [peer.best(again), ours.best(ours_again)])
        })
    }
}

fn selects(word: &str, engine: &str, workload: &str) -> bool {
    word == engine || workload.starts_with(word)
}

/// Compares, and fails if any answers differ.
pub fn run(options: &Options) -> Result<()> {
    let grids = grid::WORKLOADS.iter().map(|workload| (grid::ENGINE, workload.name));
    let all = grids.chain(kernel::WORKLOADS.iter().map(|workload| (kernel::ENGINE, workload.name)));
    let is_unknown =
        |word: &&String| !all.clone().any(|(engine, name)| selects(word, engine, name));
    if let Some(word) = options.workloads.iter().find(is_unknown) {
        let error = Error::input(format!("there is no workload `{word}`"));
        return Err(error.suggest(word, all.map(|(_, name)| name)));
    }

    let tools = Tools::find(options)?;
    let mut rows = Vec::new();
    let mut add = |row: Row| {
        output::message(format_args!("{}: {}", row.workload, report::times(row.ratio)));
        rows.push(row);
    };
    for workload in grid::WORKLOADS.iter().filter(|w| options.wants(grid::ENGINE, w.name)) {
        add(workload.compare(options, &tools)?);
    }
    for workload in kernel::WORKLOADS.iter().filter(|w| options.wants(kernel::ENGINE, w.name)) {
        for &starts in &options.starts {
            add(workload.compare(starts, options, &tools)?);
        }
    }
    let report = Report::of(rows);
    if options.json { output::print_json(&report) } else { output::print(&report) }?;
    report.check_answers()
}
