//! Which curves go into which picture.

use bellbound::Result;
use bellbound::plot::{self, colour};
use plotters::style::RGBColor;

use super::chart::{Chart, Curve, Stroke};
use super::summary::{Summary, gap};
use crate::sweep::options::Study;
use crate::sweep::quantity::{Quantity, Style};
use crate::sweep::series::Reference;
use crate::sweep::store::Store;

const SIZE: (u32, u32) = (620, 340);
const GREY: RGBColor = RGBColor(130, 130, 130);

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
    let mut bounds = bandwidths.map(convergence).find(Chart::has_line);
    bounds
        .iter_mut()
        .for_each(|chart| chart.title = format!("A return from a log: {}", chart.title));
    let panels: Vec<_> = bounds.into_iter().chain([grids(summaries)]).collect();
    let worthwhile = panels.len() == 2 && panels[1].has_line();
    let overview = worthwhile.then(|| draw("overview".into(), &panels)).transpose()?;
    Ok(Plots { overview, of_series })
}

fn curve(summary: &Summary<'_>, quantity: Quantity, label: &str, colour: RGBColor) -> Curve {
    let order = summary.order(quantity).map(|order| format!(" ({})", order.short()));
    let stroke = match quantity {
        // These intervals are not centred on the estimate, so its error may lie above them.
        Quantity::Envelope | Quantity::Cells => Stroke::Dotted,
        _ if quantity.style() == Style::Limit => Stroke::Dashed,
        _ => Stroke::Solid,
    };
    Curve::new(
        format!("{label}{}", order.unwrap_or_default()),
        colour,
        stroke,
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
            Quantity::Cells => ("cells, half-width", colour(2)),
            Quantity::Repaired => (quantity.name(), colour(3)),
            _ => ("envelope, half-width", colour(4)),
        };
        curve(summary, quantity, label, colour)
    });
    let series = summary.series;
    Chart {
        title: format!("{}, {}", series.system, series.variant),
        across: axis_name(series.setting()),
        up: "errors (solid) and bounds",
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
        Curve::new(setting.show(point), colour(index), Stroke::Solid, gaps)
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

/// The error of each known model that has an exact value.
fn grids(summaries: &[Summary<'_>]) -> Chart {
    let exact = summaries.iter().filter(|Summary { series, .. }| {
        series.study == Study::Grid && series.reference == Reference::Exact
    });
    let mut shown: Vec<_> = exact.collect();
    shown.dedup_by_key(|summary| summary.series.system);
    let curves = shown.iter().enumerate().map(|(index, summary)| {
        curve(summary, Quantity::Error, summary.series.system, colour(index))
    });
    Chart {
        title: "The value function on a grid".into(),
        across: axis_name(Quantity::Step),
        up: "greatest error from the exact V",
        key: "(fitted order)",
        stages: false,
        curves: curves.collect(),
    }
}
