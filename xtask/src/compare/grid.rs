//! The workloads of `solve`: the files in `fixtures/problems`, on large grids.

use bellbound::{Error, Result};
use ndarray::ArrayD;
use ndarray_npy::{NpzReader, ReadNpyExt};
use serde::Deserialize;
use toml::{Table, Value};

use super::process::{Tools, in_workspace};
use super::report::{Measurement, Row, difference};
use super::{Options, Peer};

pub const ENGINE: &str = "grid";
/// Each side stops within 1e-6 of the value's range, which the peer estimates on a tiny grid.
const TOLERANCE: f64 = 3e-6;

pub struct Workload {
    pub name: &'static str,
    /// The nodes on an axis, for a large grid and for a small one.
    nodes: [usize; 2],
    /// The name and the flags of the fastest peer, and of the fastest package.
    peers: [&'static str; 2],
}

const SCIPY: &str = "scipy-krylov --levels 4 --opt pre=ilu rtol=0.01";
pub const WORKLOADS: [Workload; 5] = [
    Workload {
        name: "pendulum",
        nodes: [1024, 64],
        peers: ["numba-gs --opt anderson=5 --levels 4", SCIPY],
    },
    Workload { name: "hill", nodes: [1025, 65], peers: ["numba-gs", "storm"] },
    Workload { name: "dubins", nodes: [101, 17], peers: ["numba-gs", "quantecon"] },
    Workload {
        name: "cartpole",
        nodes: [32, 8],
        peers: ["numba-gs --opt anderson=5 --levels 2", "quantecon"],
    },
    Workload { name: "diffusion", nodes: [512, 64], peers: [SCIPY, SCIPY] },
];

#[derive(Deserialize)]
struct PeerReport {
    total_s: f64,
    peak_rss_mb: f64,
}

#[derive(Deserialize)]
struct OurReport {
    seconds: f64,
}

/// Makes the change to a problem file that the peer's constant `name` stands for.
fn change(problem: &mut Table, name: &str, value: f64) -> Option<()> {
    let place = match name {
        "lambda" => problem.get_mut("discount_rate")?,
        "sigma" => problem.get_mut("state")?.get_mut(1)?.get_mut("diffusion")?,
        "umax" => {
            let action = problem.get_mut("action")?.get_mut(0)?.as_table_mut()?;
            let limits = action.iter_mut().find_map(|(_, entry)| entry.as_array_mut())?;
            for limit in limits {
                *limit = Value::Float(value * limit.as_integer()?.signum() as f64);
            }
            return Some(());
        }
        _ => problem.get_mut("constants")?.get_mut(name)?,
    };
    *place = Value::Float(value);
    Some(())
}

impl Workload {
    fn problem(&self, set: &[(String, f64)]) -> Result<String> {
        let path = in_workspace(&format!("fixtures/problems/{}.toml", self.name));
        let text = std::fs::read_to_string(&path).map_err(|cause| Error::reading(&path, cause))?;
        let mut problem: Table = text.parse().map_err(|cause| Error::reading(&path, cause))?;
        for (name, value) in set {
            let unknown = || Error::input(format!("--set: {} has no `{name}`", self.name));
            change(&mut problem, name, *value).ok_or_else(unknown)?;
        }
        Ok(problem.to_string())
    }

    pub fn compare(&self, options: &Options, tools: &Tools) -> Result<Row> {
        let (name, flags) = (self.name, self.peers[usize::from(options.peer == Peer::Package)]);
        let nodes = options.nodes.unwrap_or(self.nodes[usize::from(options.small)]);
        tools.write(&format!("{name}.toml"), &self.problem(&options.set)?)?;
        let set: String = options.set.iter().map(|(k, v)| format!(" --set {k}={v}")).collect();
        let peer_arguments = format!("{name} {nodes} --peer {flags} --save peer.npy{set}");
        let our_arguments = format!("solve {name}.toml --nodes {nodes} --out ours.npz");
        let measurements = options.best_of(|| {
            let peer = tools.peer::<PeerReport>("grid_control.py", &peer_arguments)?;
            let ours = tools.bellbound::<OurReport>(&our_arguments)?;
            // The peer's own peak is taken before it checks its answer.
            let PeerReport { total_s, peak_rss_mb } = peer.report;
            Ok([
                Measurement { peak_mib: peak_rss_mb, ..Measurement::of(&peer, total_s) },
                Measurement::of(&ours, ours.report.seconds),
            ])
        })?;

        let theirs = tools.read("peer.npy", ArrayD::<f64>::read_npy)?;
        let ours: ArrayD<f64> =
            tools.read("ours.npz", |file| NpzReader::new(file)?.by_name("value"))?;
        let range =
            theirs.fold(f64::MIN, |a, &b| a.max(b)) - theirs.fold(f64::MAX, |a, &b| a.min(b));
        let agreement = [difference(theirs.iter(), ours.iter(), range), TOLERANCE];
        let workload = format!("{name} {nodes}^{}", theirs.ndim());
        let peer = flags.split(' ').next().unwrap_or(flags);
        Ok(Row::new(ENGINE, workload, peer, measurements, theirs.len(), agreement))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use bellbound::problem::Problem;

    use super::*;

    #[test]
    fn the_peers_constants_reach_every_problem_file() -> Result<()> {
        for workload in &WORKLOADS {
            let text = workload.problem(&[("lambda".into(), 0.25), ("umax".into(), 1.5)])?;
            let problem = Problem::parse(Path::new(workload.name), &text, &[])?;
            let actions = &problem.actions[0].values;
            assert_eq!(problem.discount_rate(None)?, 0.25);
            assert_eq!([actions[0], actions[actions.len() - 1]], [-1.5, 1.5]);
            assert!(workload.problem(&[("absent".into(), 1.0)]).is_err());
        }
        Ok(())
    }
}
