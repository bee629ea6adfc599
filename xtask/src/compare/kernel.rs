//! The workloads of `evaluate`, whose logs and starts the peer's script draws.

use bellbound::Result;
use bellbound::output::counted;
use ndarray::Array1;
use ndarray_npy::ReadNpyExt;
use serde::Deserialize;

use super::process::Tools;
use super::report::{Measurement, Row, difference};
use super::{Options, Peer};

pub const ENGINE: &str = "kernel";
const SCRIPT: &str = "kernel_evaluation.py";
/// Both sides compute the same sums, in different orders.
const TOLERANCE: f64 = 1e-11;
const SMALL_ROWS: usize = 10_000;

pub struct Workload {
    pub name: &'static str,
    /// The fastest package, for many starts and for one.
    packages: [&'static str; 2],
}

pub const WORKLOADS: [Workload; 4] = [
    Workload { name: "open-2d-1e6", packages: ["scipy-dual"; 2] },
    Workload { name: "closed-2d-1e6", packages: ["scipy-dual"; 2] },
    Workload { name: "closed-2d-varying-1e5", packages: ["scipy-dual"; 2] },
    Workload { name: "closed-4d-1e6", packages: ["nanoflann", "scipy-dual"] },
];

/// A workload, as the script describes it.
#[derive(Deserialize)]
struct Settings {
    policy: String,
    pendulums: usize,
    rows: usize,
    horizon: usize,
    bandwidth: f64,
}

#[derive(Deserialize)]
struct PeerReport {
    seconds: f64,
}

#[derive(Deserialize)]
struct OurReport {
    seconds: f64,
    results: Vec<Estimate>,
}

#[derive(Deserialize)]
struct Estimate {
    estimate: f64,
}

impl Settings {
    /// The problem file that means the same.
    fn problem(&self, log: &str) -> String {
        let Self { pendulums, horizon, bandwidth, .. } = *self;
        let tables = |key: &str, name: &str| -> String {
            (0..pendulums).map(|k| format!("[[{key}]]\nname = \"{name}{k}\"\n")).collect()
        };
        let shift = if self.policy == "varying" { " + 0.5*sin(0.5*t)" } else { "" };
        let policy = if self.policy == "open" {
            let sequence: Vec<usize> = (0..horizon).map(|stage| stage / 5 % 3).collect();
            format!("values = [0, 1, 2]\n[policy]\nsequence = {sequence:?}")
        } else {
            let laws = (0..pendulums).map(|k| format!("-0.8*tanh(p{k} + v{k}{shift})"));
            format!("[policy]\nfeedback = {:?}", laws.collect::<Vec<_>>())
        };
        let variables =
            [tables("state", "p"), tables("state", "v"), tables("action", "u")].concat();
        format!(
            "horizon = {horizon}\n[log]\npath = {log:?}\n[kernel]\nbandwidth = {bandwidth:?}\n\
             {variables}{policy}\n"
        )
    }
}

impl Workload {
    pub fn compare(&self, starts: usize, options: &Options, tools: &Tools) -> Result<Row> {
        let name = self.name;
        let peer = match options.peer {
            Peer::Fastest => "numba",
            Peer::Package => self.packages[usize::from(starts == 1)],
        };
        let rows = options.rows.or(options.small.then_some(SMALL_ROWS));
        let given = [("rows", rows), ("horizon", options.horizon), ("starts", Some(starts))];
        let given = given.iter().filter_map(|(key, value)| Some(format!(" --{key} {}", (*value)?)));
        let workload = format!("--workload {name}{}", given.collect::<String>());
        let (log, starts_file) = (format!("{name}.npz"), format!("{name}-{starts}.npy"));
        let files = |verb: &str| format!("{workload} --{verb} {log} --{verb}-starts {starts_file}");

        let settings = tools.peer::<Settings>(SCRIPT, &(files("save") + " --peer none"))?.report;
        tools.write(&format!("{name}.toml"), &settings.problem(&log))?;
        let peer_arguments = format!("{} --peer {peer} --save-estimates peer.npy", files("load"));
        let our_arguments = format!("evaluate {name}.toml --starts {starts_file}");
        let mut results = Vec::new();
        let measurements = options.best_of(|| {
            let peer = tools.peer::<PeerReport>(SCRIPT, &peer_arguments)?;
            let mut ours = tools.bellbound::<OurReport>(&our_arguments)?;
            results = std::mem::take(&mut ours.report.results);
            Ok([
                Measurement::of(&peer, peer.report.seconds),
                Measurement::of(&ours, ours.report.seconds),
            ])
        })?;

        let theirs = tools.read("peer.npy", Array1::<f64>::read_npy)?;
        let size = theirs.fold(0.0, |size: f64, estimate| size.max(estimate.abs()));
        let ours = results.iter().map(|result| &result.estimate);
        let agreement = [difference(theirs.iter(), ours, size), TOLERANCE];
        let resized = rows.map(|rows| format!(" at {}", counted(rows, "row"))).unwrap_or_default();
        let workload = format!("{name}{resized}, {}", counted(starts, "start"));
        Ok(Row::new(ENGINE, workload, peer, measurements, settings.rows, agreement))
    }
}
