//! Every number of a sweep at full precision, for other tools.

use std::collections::BTreeSet;

use bellbound::{Error, Result};

use super::summary::Summary;
use super::tables::Rows;
use crate::sweep::quantity::Quantity;
use crate::sweep::store::Store;

fn number(value: impl Into<Option<f64>>) -> String {
    value.into().map(|value| bellbound::output::significant(value, 17)).unwrap_or_default()
}

/// Writes one file. Each row starts with the names of its series.
fn file(
    (summaries, store): (&[Summary<'_>], &Store),
    name: &str,
    header: &[&str],
    rows: impl Fn(&Summary<'_>) -> Rows,
) -> Result<()> {
    let mut out = csv::Writer::from_writer(Vec::new());
    out.write_record(["study", "system", "variant"].iter().chain(header))
        .map_err(Error::no_answer)?;
    for summary in summaries {
        let series = summary.series;
        let names = [series.study.to_string(), series.system.to_owned(), series.variant.clone()];
        for row in rows(summary) {
            out.write_record(names.iter().chain(&row)).map_err(Error::no_answer)?;
        }
    }
    store.write(name, out.into_inner().map_err(Error::no_answer)?)
}

pub fn write(summaries: &[Summary<'_>], store: &Store) -> Result<()> {
    let all = (summaries, store);
    let mut columns: BTreeSet<Quantity> = summaries.iter().flat_map(Summary::quantities).collect();
    columns.extend(summaries.iter().map(|summary| summary.series.setting()));
    let header: Vec<_> = ["seed"].into_iter().chain(columns.iter().map(|q| q.name())).collect();
    file(all, "cases.csv", &header, |summary| {
        let rows = summary.cases().map(|(case, measurement)| {
            let value = |quantity: &Quantity| match *quantity == case.series.setting() {
                true => number(case.point),
                false => number(measurement.values.get(quantity).copied()),
            };
            [case.seed.to_string()].into_iter().chain(columns.iter().map(value)).collect()
        });
        rows.collect()
    })?;

    let header = ["point", "quantity", "mean", "deviation", "least", "greatest"];
    file(all, "means.csv", &header, |summary| {
        let rows = summary.quantities().into_iter().flat_map(|quantity| {
            summary.curve(quantity).map(move |(point, spread)| {
                let [mean, least, greatest] =
                    [spread.mean, spread.least, spread.greatest].map(number);
                let deviation = number(spread.deviation);
                vec![number(point), quantity.name().into(), mean, deviation, least, greatest]
            })
        });
        rows.collect()
    })?;

    file(all, "orders.csv", &["quantity", "order", "deviation"], |summary| {
        let row = |quantity: Quantity| {
            let order = summary.order(quantity)?;
            Some(vec![quantity.name().into(), number(order.value), number(order.deviation)])
        };
        summary.quantities().into_iter().filter_map(row).collect()
    })?;

    file(all, "gaps.csv", &["point", "seed", "stage", "gap"], |summary| {
        let rows = summary.cases().flat_map(|(case, measurement)| {
            measurement.gaps.iter().enumerate().map(move |(stage, &gap)| {
                vec![number(case.point), case.seed.to_string(), stage.to_string(), number(gap)]
            })
        });
        rows.collect()
    })?;

    let header = ["point", "seed", "bound", "sound", "measured", "limit", "crossed"];
    file(all, "bounds.csv", &header, |summary| {
        let rows = summary.cases().flat_map(|(case, measurement)| {
            measurement.checks.iter().map(move |(bound, check)| {
                let (seed, sound) = (case.seed.to_string(), bound.is_sound().to_string());
                let [point, measured, limit] =
                    [case.point, check.measured, check.limit].map(number);
                let crossed = check.crossed.to_string();
                vec![point, seed, bound.name().into(), sound, measured, limit, crossed]
            })
        });
        rows.collect()
    })
}
