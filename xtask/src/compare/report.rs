//! The table of a comparison.

use std::collections::BTreeMap;
use std::fmt;

use bellbound::output::{Table, significant};
use bellbound::{Error, Result};
use serde::Serialize;

use super::process::Finished;

const MIB: f64 = (1 << 20) as f64;

/// What one side took.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Measurement {
    /// Its own figure, which leaves out starting, compiling and files.
    pub seconds: f64,
    pub wall_seconds: f64,
    pub peak_mib: f64,
}

impl Measurement {
    pub fn of<T>(run: &Finished<T>, seconds: f64) -> Self {
        Self { seconds, wall_seconds: run.wall_seconds, peak_mib: run.peak_bytes as f64 / MIB }
    }

    /// The shorter times of two runs, and the higher peak.
    pub fn best(self, other: Self) -> Self {
        Self {
            seconds: self.seconds.min(other.seconds),
            wall_seconds: self.wall_seconds.min(other.wall_seconds),
            peak_mib: self.peak_mib.max(other.peak_mib),
        }
    }
}

/// The largest difference between two answers as a share of `size`, or infinity if they cannot
/// be compared.
pub fn difference<'a>(
    theirs: impl ExactSizeIterator<Item = &'a f64>,
    ours: impl ExactSizeIterator<Item = &'a f64>,
    size: f64,
) -> f64 {
    let start = if theirs.len() == ours.len() { 0.0 } else { f64::INFINITY };
    let gaps = theirs.zip(ours).map(|(a, b)| (a - b).abs() / size.max(f64::MIN_POSITIVE));
    gaps.fold(start, |largest, gap| if gap.is_nan() { f64::INFINITY } else { largest.max(gap) })
}

#[derive(Debug, Serialize)]
pub struct Row {
    engine: &'static str,
    pub workload: String,
    peer_name: &'static str,
    peer: Measurement,
    bellbound: Measurement,
    /// How many times faster the command is.
    pub ratio: f64,
    /// The command's peak memory for each node, or each row of the log.
    bytes_each: f64,
    difference: f64,
    agrees: bool,
}

impl Row {
    pub fn new(
        engine: &'static str,
        workload: String,
        peer_name: &'static str,
        [peer, bellbound]: [Measurement; 2],
        items: usize,
        [difference, tolerance]: [f64; 2],
    ) -> Self {
        Self {
            ratio: peer.seconds / bellbound.seconds,
            bytes_each: bellbound.peak_mib * MIB / items as f64,
            agrees: difference <= tolerance,
            engine,
            workload,
            peer_name,
            peer,
            bellbound,
            difference,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Report {
    rows: Vec<Row>,
    /// Of the ratios of each engine.
    geometric_means: BTreeMap<&'static str, f64>,
}

impl Report {
    pub fn of(rows: Vec<Row>) -> Self {
        let mean = |rows: &[Row]| {
            let logarithms: f64 = rows.iter().map(|row| row.ratio.ln()).sum();
            (rows[0].engine, (logarithms / rows.len() as f64).exp())
        };
        let geometric_means = rows.chunk_by(|a, b| a.engine == b.engine).map(mean).collect();
        Self { rows, geometric_means }
    }

    pub fn check_answers(&self) -> Result<()> {
        let wrong = self.rows.iter().filter(|row| !row.agrees).map(|row| row.workload.as_str());
        match wrong.collect::<Vec<_>>().join("; ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::no_answer(format!("the answers differ on {names}"))),
        }
    }
}

/// A ratio, as in `4.2x`.
pub fn times(ratio: f64) -> String {
    format!("{ratio:.1}x")
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.row([
            "",
            "",
            "seconds",
            "",
            "",
            "wall seconds",
            "",
            "peak MiB",
            "",
            "bytes",
            "answers",
        ]);
        let sides = ["peer", "ours"];
        let header =
            [&["workload", "peer"], &sides[..], &["ratio"], &sides, &sides, &["each", "differ by"]];
        table.row(header.concat());
        for row in &self.rows {
            let sides = [row.peer, row.bellbound];
            let mut cells = vec![row.workload.clone(), row.peer_name.to_owned()];
            cells.extend(sides.map(|side| significant(side.seconds, 3)));
            cells.push(times(row.ratio));
            cells.extend(sides.map(|side| significant(side.wall_seconds, 3)));
            cells.extend(sides.map(|side| format!("{:.0}", side.peak_mib)));
            cells.push(format!("{:.0}", row.bytes_each));
            cells.push(format!("{:.0e}{}", row.difference, if row.agrees { "" } else { " WRONG" }));
            table.row(cells);
        }
        for (engine, &mean) in &self.geometric_means {
            table.row([&format!("{engine}, geometric mean"), "", "", "", &times(mean)]);
        }
        write!(out, "{table}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(seconds: f64, ours: &[f64]) -> Row {
        let side = |seconds| Measurement { seconds, wall_seconds: 9.0, peak_mib: 1.0 };
        let agreement = [difference([1.0, 3.0].iter(), ours.iter(), 2.0), 0.01];
        Row::new("grid", "hill".into(), "scipy", [side(8.0), side(seconds)], 1024, agreement)
    }

    #[test]
    fn the_mean_is_geometric() {
        let report = Report::of(vec![row(4.0, &[1.0, 3.0]), row(1.0, &[1.01, 3.0])]);
        assert!((report.geometric_means["grid"] - 4.0).abs() < 1e-12);
        assert!(report.check_answers().is_ok());
    }

    #[test]
    fn a_wrong_or_missing_value_fails() {
        for ours in [&[1.0, 3.1][..], &[f64::NAN, 3.0], &[1.0]] {
            assert!(Report::of(vec![row(1.0, ours)]).check_answers().is_err(), "{ours:?}");
        }
    }
}
