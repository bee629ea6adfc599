//! From kept measurements to tables, CSV files, plots and a page.

mod chart;
mod csv_files;
mod fit;
mod html;
mod plots;
mod summary;
mod tables;

use std::borrow::Borrow;

use bellbound::output::{self, Table, counted, significant};
use bellbound::{Error, Result};

use self::summary::Summary;
use super::measurement::{Bound, Check, Measurement};
use super::series::{Case, Series};
use super::store::Store;

/// The most failures that an error message lists.
const MAX_LISTED: usize = 20;

/// Writes every file, prints the tables, and fails if a sound bound was crossed.
pub fn publish(
    series: &[Series<'_>],
    store: &Store,
    print: fn(String) -> Result<()>,
) -> Result<()> {
    let summarise = |series| {
        let measurements = Series::cases(series).map(|case| {
            store.get(&case).ok_or_else(|| Error::no_answer(format!("{case} is no longer kept")))
        });
        Ok(Summary { series, measurements: measurements.collect::<Result<_>>()? })
    };
    let summaries: Vec<_> = series.iter().map(summarise).collect::<Result<_>>()?;
    csv_files::write(&summaries, store)?;
    let plots = plots::write(&summaries, store)?;
    let outcome = verdict(summaries.iter().flat_map(Summary::cases));
    store.write("report.html", html::page(&summaries, &plots, outcome.is_ok()))?;

    let mut blocks = Vec::new();
    for summary in &summaries {
        let mut lines = vec![format!("{} ({})", summary.series, summary.caption())];
        lines.extend([tables::results(summary)].into_iter().chain(tables::gaps(summary)).map(text));
        lines.extend(summary.notes().iter().map(|note| output::printable(note)));
        blocks.push(lines.join("\n"));
    }
    let totals = [tables::orders(&summaries), tables::bounds(&summaries)];
    blocks.extend(totals.into_iter().filter(|rows| rows.len() > 1).map(text));
    blocks.push(format!("The report is {}", store.folder.join("report.html").display()));
    print(blocks.join("\n\n"))?;
    outcome
}

/// Fails, for exit status 1, if any of `cases` crossed a sound bound.
pub fn verdict<'a>(
    cases: impl Iterator<Item = (Case<'a>, impl Borrow<Measurement>)>,
) -> Result<()> {
    let mut failures = Vec::new();
    for (case, measurement) in cases {
        let sound = measurement.borrow().crossed().filter(|(bound, _)| bound.is_sound());
        failures.extend(sound.map(|(bound, check)| format!("{case}: {}", crossing(bound, check))));
    }
    if failures.is_empty() {
        return Ok(());
    }
    let times = counted(failures.len(), "time");
    let error = Error::no_answer(format!("a bound that should hold was crossed, {times}"));
    Err(failures.iter().take(MAX_LISTED).fold(error, Error::help))
}

fn crossing(bound: Bound, check: Check) -> String {
    let (measured, limit) = (significant(check.measured, 5), significant(check.limit, 5));
    let why = if bound.is_sound() { "FAILED" } else { "is crossed, being false as printed" };
    format!("{} {why}: {measured} against {limit}", bound.name())
}

fn text(rows: tables::Rows) -> String {
    let mut table = Table::new();
    for row in rows {
        table.row(row);
    }
    table.to_string()
}
