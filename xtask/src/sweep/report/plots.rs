//! Which curves go into which picture.

use bellbound::Result;
use bellbound::plot::{self, colour};
use plotters::style::RGBColor;

use super::chart::{Chart, Curve};
use super::summary::{Summary, gap};
use crate::sweep::options::Study;
use crate::sweep::quantity::{Quantity, Style};
use crate::sweep::series::Reference;
use crate::sweep::store::Store;

const SIZE: (u32, u32) = (620, 340);
const GREY: RGBColor = RGBColor(130, 130, 130);
/// The most curves in the overview's panel of grids.
const MAX_CURVES: usize = 7;

/// The SVG documents of a report.
pub struct Plots {
    pub overview: Option<String>,
    /// For each series.
    pub of_series: Vec<Vec<String>>,
}

/// Draws every plot, and writes each to a file.
pub fn write(summaries: &[Summary<'_>], store: &Store) -> Result<Plots> {
    let draw = |name: String, charts: &[Chart]| {
        let document = plot::svg((SIZE.0 * charts.len() as u32, SIZE.1), |canvas| {
            let panels = canvas.split_evenly((1, charts.len()));
            charts.iter().zip(&panels).try_for_each(|(chart, panel)| chart.draw(panel))
        })?;
        store.write(&format!("plots/{name}.svg"), &document).map(|()| document)
    };
    let of_series = summaries.iter().map(|summary| {
        let charts = [("", convergence(summary)), ("-gaps", gaps(summary))].into_iter();
        (charts.filter(|(_, chart)| chart.has_line()))
            .map(|(suffix, chart)| draw(summary.series.slug() + suffix, &[chart]))
            .collect()
    });
    let of_series = of_series.collect::<Result<_>>()?;
    let bandwidths = summaries.iter().filter(|summary| summary.series.study == Study::Bandwidth);
    let bounds = bandwidths.map(convergence).find(Chart::has_line);
    let panels: Vec<_> = bounds.into_iter().chain([grids(summaries)]).collect();
    let worthwhile = panels.len() == 2 && panels[1].has_line();
    let overview = worthwhile.then(|| draw("overview".into(), &panels)).transpose()?;
    Ok(Plots { overview, of_series })
}

fn curve(summary: &Summary<'_>, quantity: Quantity, label: &str, colour: RGBColor) -> Curve {
    let order = summary.order(quantity).map(|order| format!(" ({})", order.short()));
    let dashed = quantity.style() == Style::Limit;
    Curve::new(
        format!("{label}{}", order.unwrap_or_default()),
        colour,
        dashed,
        summary.curve(quantity),
    )
}

fn axis_name(setting: Quantity) -> &'static str {
    match setting {
        Quantity::Bandwidth => "bandwidth b",
        Quantity::Step => "grid step δ",
        _ => "rows",
    }
}

/// Every error and limit of a series against its setting.
fn convergence(summary: &Summary<'_>) -> Chart {
    let drawn = summary.quantities().into_iter().filter(|quantity| quantity.converges());
    let curves = drawn.map(|quantity| {
        let (label, colour) = match quantity {
            Quantity::Error => (quantity.name(), colour(6)),
            Quantity::Printed => ("printed, unsound", GREY),
            Quantity::MeanError | Quantity::Gap => (quantity.name(), colour(5)),
            Quantity::BandwidthBound | Quantity::SchemeError => (quantity.name(), colour(0)),
            Quantity::DistanceBound | Quantity::Floor => (quantity.name(), colour(1)),
            Quantity::Cells => (quantity.name(), colour(2)),
            Quantity::Repaired => (quantity.name(), colour(3)),
            _ => (quantity.name(), colour(4)),
        };
        curve(summary, quantity, label, colour)
    });
    let series = summary.series;
    Chart {
        title: format!("{}, {}", series.system, series.variant),
        across: axis_name(series.setting()),
        up: "errors, and limits (dashed)",
        key: "(fitted order)",
        stages: false,
        curves: curves.collect(),
    }
}

/// The Bellman gap against the stage, with a curve for each point.
fn gaps(summary: &Summary<'_>) -> Chart {
    let setting = summary.series.setting();
    let curves = summary.points().enumerate().map(|(index, (point, seeds))| {
        let gaps =
            (0..summary.stages()).filter_map(|t| Some((t as f64, gap(seeds, t)?.mean.into())));
        Curve::new(setting.show(point), colour(index), false, gaps)
    });
    Chart {
        title: "The Bellman gap along the true path".into(),
        across: "stage t",
        up: "size of the gap",
        key: axis_name(setting),
        stages: true,
        curves: curves.collect(),
    }
}

/// The error of each system that has an exact value, with its model known and learned.
fn grids(summaries: &[Summary<'_>]) -> Chart {
    let curves = summaries.iter().filter_map(|summary| {
        let series = summary.series;
        let label = match (series.study, &series.variant[..]) {
            _ if series.reference != Reference::Exact => None,
            (Study::Grid, "default form") => Some(series.system.to_owned()),
            (Study::Learning, "pooled") if series.system == "whirl" => {
                Some("whirl, learned".into())
            }
            _ => None,
        };
        Some((summary, label?))
    });
    let curves = curves.take(MAX_CURVES).enumerate();
    Chart {
        title: "The value function on a grid".into(),
        across: axis_name(Quantity::Step),
        up: "greatest error from the exact V",
        key: "(fitted order)",
        stages: false,
        curves: curves
            .map(|(i, (s, label))| curve(s, Quantity::Error, &label, colour(i)))
            .collect(),
    }
}
