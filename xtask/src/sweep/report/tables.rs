//! The tables that the terminal and the report share. The first row of each is its header.

use std::collections::BTreeMap;

use bellbound::output::{count, significant};

use super::summary::{Summary, gap, spread};
use crate::sweep::measurement::{Bound, Check, Measurement};
use crate::sweep::quantity::{NEGLIGIBLE, Quantity, Style, size};

pub type Rows = Vec<Vec<String>>;

/// Marks a limit that was crossed.
pub const CROSSED: char = '!';
const ABSENT: &str = "-";
/// The most stages in a table of gaps.
const MAX_STAGES: usize = 8;

fn row<'a>(first: impl ToString, rest: impl IntoIterator<Item = String> + 'a) -> Vec<String> {
    [first.to_string()].into_iter().chain(rest).collect()
}

fn cell(seeds: &[Measurement], quantity: Quantity) -> String {
    let Some(spread) = spread(seeds, quantity) else { return ABSENT.into() };
    let mut text = quantity.show(spread.mean);
    let has_spread = matches!(quantity, Quantity::Error | Quantity::SchemeError);
    if let Some(deviation) =
        spread.deviation.filter(|&d| has_spread && d > NEGLIGIBLE.max(1e-4 * spread.mean))
    {
        text += &format!(" ± {}", significant(deviation, 1));
    }
    let mut crossed = seeds.iter().flat_map(Measurement::crossed);
    if crossed.any(|(bound, _)| bound.column() == Some(quantity)) {
        text.extend([' ', CROSSED]);
    }
    text
}

/// A row for each point, and then the fitted orders.
pub fn results(summary: &Summary<'_>) -> Rows {
    let (setting, mut columns) = (summary.series.setting(), summary.quantities());
    columns.retain(|quantity| quantity.style() != Style::Timing);
    let mut rows = vec![row(setting.name(), columns.iter().map(|q| q.name().into()))];
    for (point, seeds) in summary.points() {
        rows.push(row(setting.show(point), columns.iter().map(|&q| cell(seeds, q))));
    }
    let order = |&quantity: &Quantity| match summary.order(quantity) {
        Some(order) if quantity.style() == Style::Error => order.to_string(),
        Some(order) => order.short(),
        None => String::new(),
    };
    let orders: Vec<String> = columns.iter().map(order).collect();
    if orders.iter().any(|order| !order.is_empty()) {
        rows.push(row("order", orders));
    }
    rows
}

/// The size of the Bellman gap at each point, for stages from the first to the last.
pub fn gaps(summary: &Summary<'_>) -> Option<Rows> {
    let (setting, last) = (summary.series.setting(), summary.stages().checked_sub(1)?);
    let shown = last.min(MAX_STAGES - 1);
    let stages = (0..=shown).map(|index| index * last / shown.max(1));
    let mut rows = vec![row(setting.name(), stages.clone().map(|stage| format!("gap t={stage}")))];
    for (point, seeds) in summary.points() {
        let cell = |stage| gap(seeds, stage).map_or(ABSENT.into(), |spread| size(spread.mean));
        rows.push(row(setting.show(point), stages.clone().map(cell)));
    }
    Some(rows)
}

/// For each series, its errors at the finest point, and their orders.
pub fn orders(summaries: &[Summary<'_>]) -> Rows {
    let header = ["series", "finest", "error", "order", "other orders"];
    let line = |summary: &Summary<'_>| {
        let setting = summary.series.setting();
        let (point, error) = summary.curve(Quantity::Error).last()?;
        let others = [
            Quantity::BandwidthBound,
            Quantity::DistanceBound,
            Quantity::MeanError,
            Quantity::SchemeError,
            Quantity::Floor,
        ];
        let others = others.map(|q| Some(format!("{} {}", q.name(), summary.order(q)?.short())));
        Some(vec![
            summary.series.to_string(),
            format!("{} = {}", setting.name(), setting.show(point)),
            size(error.mean),
            summary.order(Quantity::Error).map_or(ABSENT.into(), |order| order.to_string()),
            others.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ])
    };
    [header.map(String::from).to_vec()]
        .into_iter()
        .chain(summaries.iter().filter_map(line))
        .collect()
}

/// For each bound, how often it was tested and how it fared.
pub fn bounds(summaries: &[Summary<'_>]) -> Rows {
    let mut tests = BTreeMap::<Bound, Vec<Check>>::new();
    for (&bound, &check) in summaries.iter().flat_map(|s| &s.measurements).flat_map(|m| &m.checks) {
        tests.entry(bound).or_default().push(check);
    }
    let header = ["bound", "cases", "crossed", "most of it used", "verdict"];
    let line = |(bound, checks): (Bound, Vec<Check>)| {
        let crossed = checks.iter().filter(|check| check.crossed).count();
        let used = checks.iter().map(Check::share).fold(0.0, f64::max);
        let verdict = match (bound.is_sound(), crossed) {
            (true, 0) => "holds".to_owned(),
            (true, _) => format!("FAILED {CROSSED}"),
            (false, 0) => "not crossed here, but false as printed".to_owned(),
            (false, _) => format!("crossed: false as printed {CROSSED}"),
        };
        let used = format!("{:.1}%", 100.0 * used);
        vec![bound.name().into(), count(checks.len()), count(crossed), used, verdict]
    };
    [header.map(String::from).to_vec()].into_iter().chain(tests.into_iter().map(line)).collect()
}
