//! The picture of an evaluation: where each policy leads, and its return against the horizon.

use control_core::Interval;
use kbe_core::{Evaluation, Evaluator, Slice, Waypoint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::{Canvas, Drawn, FONT, colour, range_of, svg, tick};
use crate::Result;
use crate::evaluation::{Candidate, Starts, Study};
use crate::problem::State;

const SAMPLES: usize = 1500;
/// The most paths drawn for a policy, and the most stages drawn of anything.
const PATHS: usize = 6;
const STAGES: usize = 250;
const GREY: RGBColor = RGBColor(150, 150, 150);

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// What is drawn of one policy.
struct Series<'a> {
    name: &'a str,
    tube: &'a [Slice],
    paths: Vec<Vec<Waypoint>>,
    /// The final interval, which every bound narrows, if there is just one start.
    interval: Option<Interval>,
}

/// Two panels: the tube and the estimator's paths over the samples, and the return by horizon.
pub fn figure(
    study: &Study<'_>,
    evaluator: &Evaluator<'_>,
    starts: &Starts,
    evaluated: &[(&Candidate<'_>, Evaluation)],
) -> Result<String> {
    let (mut all, count) = (Vec::new(), starts.live.nrows());
    for (policy, evaluation) in evaluated {
        let trace = |start: ndarray::ArrayView1<'_, f64>| {
            (evaluator.trace(*policy, &start.to_vec(), evaluation.bandwidth))
                .map_err(|error| study.explain(error, Some(policy.named), starts))
        };
        let certificate = evaluation.certificate.as_ref().ok();
        let picked = starts.live.outer_iter().step_by(count.div_ceil(PATHS));
        all.push(Series {
            name: &policy.named.name,
            tube: certificate.map_or(&[], |certificate| &certificate.tube),
            paths: picked.map(trace).collect::<Result<_>>()?,
            interval: certificate.filter(|_| count == 1).map(|c| c.guarantees[0].interval),
        });
    }
    let horizon = study.problem.horizon()?;
    svg((1040, 480), |canvas| {
        let (left, right) = canvas.split_horizontally(520);
        draw_states(&left, study, &all, horizon)?;
        draw_returns(&right, &all, horizon)
    })
}

/// At most [`STAGES`] of `items`, the first and last among them, each with its stage.
fn thinned<T>(items: &[T]) -> impl DoubleEndedIterator<Item = (f64, &T)> + Clone {
    let step = items.len().div_ceil(STAGES).max(1);
    let kept =
        items.iter().enumerate().filter(move |(at, _)| at % step == 0 || at + 1 == items.len());
    kept.map(|(stage, item)| (stage as f64, item))
}

fn chart<'a, 'b>(
    canvas: &'a Canvas<'b>,
    [title, across, up]: [&str; 3],
    points: &[(f64, f64)],
) -> Result<Chart<'a, 'b>, DrawingAreaErrorKind<std::io::Error>> {
    let (x, y) = (range_of(points.iter().map(|p| p.0)), range_of(points.iter().map(|p| p.1)));
    let mut chart = ChartBuilder::on(canvas)
        .caption(title, (FONT, 18))
        .margin(14)
        .x_label_area_size(42)
        .y_label_area_size(64)
        .build_cartesian_2d(x, y)?;
    (chart.configure_mesh().disable_mesh().x_labels(8).y_labels(8))
        .x_label_formatter(&tick)
        .y_label_formatter(&tick)
        .label_style((FONT, 15))
        .x_desc(across)
        .y_desc(up)
        .draw()?;
    Ok(chart)
}

fn wrap(state: &State, value: f64) -> f64 {
    state.axis.filter(|axis| axis.period().is_some()).map_or(value, |axis| axis.confine(value))
}

/// The first two states against each other or, if there is one, against the stage.
fn draw_states(
    canvas: &Canvas<'_>,
    study: &Study<'_>,
    all: &[Series<'_>],
    horizon: usize,
) -> Drawn {
    let (states, logged) = (&study.problem.states, study.stages.transitions.states());
    let flat = states.len() == 1;
    let place = |stage: f64, x: &[f64]| match flat {
        true => (stage, wrap(&states[0], x[0])),
        false => (wrap(&states[0], x[0]), wrap(&states[1], x[1])),
    };
    let shown = if flat { SAMPLES / 8 } else { SAMPLES }.min(logged.nrows());
    let sample = |pick: usize| {
        let margin = -0.06 * horizon as f64 * (0.3 + (pick as f64 * 0.618).fract());
        place(margin, &logged.row(pick * logged.nrows() / shown).to_vec())
    };
    let samples: Vec<_> = (0..shown).map(sample).collect();
    let corners = |(stage, slice): (f64, &Slice)| match slice.states[..] {
        [x] => [(stage - 0.5, x.lower), (stage + 0.5, x.upper)],
        _ => {
            let (x, y) = (slice.states[0], slice.states[1]);
            [(x.lower, y.lower), (x.upper, y.upper)]
        }
    };
    let line =
        |path: &Vec<Waypoint>| thinned(path).map(|(t, at)| place(t, &at.state)).collect::<Vec<_>>();
    let mut points = samples.clone();
    points.extend(all.iter().flat_map(|series| &series.paths).flat_map(line));
    // A tube that has left the data far behind is cut off, so that the data stay visible.
    let (x, y) = (range_of(points.iter().map(|p| p.0)), range_of(points.iter().map(|p| p.1)));
    let near = |value: f64, range: &std::ops::Range<f64>| {
        let room = 0.5 * (range.end - range.start);
        value.clamp(range.start - room, range.end + room)
    };
    let clip = |point: (f64, f64)| (near(point.0, &x), near(point.1, &y));
    points.extend(all.iter().flat_map(|series| thinned(series.tube)).flat_map(corners).map(clip));
    let title = match all.iter().any(|series| series.tube.len() > 1) {
        true => "Reachable tube and estimated path, over the samples",
        false => "Estimated path, over the samples",
    };
    let names =
        if flat { ["stage", &states[0].name] } else { [&states[0].name[..], &states[1].name] };
    let mut chart = chart(canvas, [title, names[0], names[1]], &points)?;
    chart.draw_series(samples.iter().map(|&at| Circle::new(at, 1, GREY.mix(0.6).filled())))?;
    for (number, series) in all.iter().enumerate() {
        let ink = colour(number);
        let fill =
            if flat { 0.25 } else { (1.0 / series.tube.len().clamp(1, STAGES) as f64).min(0.1) };
        for style in [ink.mix(fill).filled(), ink.mix(0.35).stroke_width(1)] {
            let boxes = thinned(series.tube).skip(1).map(corners);
            chart.draw_series(boxes.map(|ends| Rectangle::new(ends.map(clip), style)))?;
        }
        for path in series.paths.iter().map(line) {
            let leaps = |a: f64, b: f64, state: &State| {
                state.period().is_some_and(|p| (a - b).abs() > 0.5 * p)
            };
            let joined = |a: &(f64, f64), b: &(f64, f64)| match flat {
                true => !leaps(a.1, b.1, &states[0]),
                false => !leaps(a.0, b.0, &states[0]) && !leaps(a.1, b.1, &states[1]),
            };
            chart.draw_series(
                path.chunk_by(joined).map(|piece| PathElement::new(piece, ink.stroke_width(2))),
            )?;
            chart.draw_series([Circle::new(path[0], 4, ink.filled())])?;
        }
    }
    Ok(())
}

fn draw_returns(canvas: &Canvas<'_>, all: &[Series<'_>], horizon: usize) -> Drawn {
    let band = |series: &Series<'_>| -> Vec<(f64, f64)> {
        let known = thinned(series.tube).filter(|(_, slice)| slice.returns.width().is_finite());
        let upper = known.clone().map(|(stage, slice)| (stage, slice.returns.upper));
        upper.chain(known.rev().map(|(stage, slice)| (stage, slice.returns.lower))).collect()
    };
    let bar = |series: &Series<'_>| -> Vec<(f64, f64)> {
        let ends = series.interval.iter().flat_map(|interval| [interval.lower, interval.upper]);
        ends.map(|end| (horizon as f64, end)).collect()
    };
    let line =
        |path: &Vec<Waypoint>| thinned(path).map(|(t, at)| (t, at.earned)).collect::<Vec<_>>();
    let mut points = vec![(horizon as f64, 0.0)];
    for series in all {
        points.extend(series.paths.iter().flat_map(line).chain(band(series)).chain(bar(series)));
    }
    let title = match all.iter().any(|series| series.tube.len() > 1 || series.interval.is_some()) {
        true => "Guaranteed interval and estimate, by horizon",
        false => "Estimate by horizon (no guarantee)",
    };
    let mut chart = chart(canvas, [title, "horizon (stages)", "return"], &points)?;
    for (number, series) in all.iter().enumerate() {
        let ink = colour(number);
        chart.draw_series([Polygon::new(band(series), ink.mix(0.22))])?;
        chart.draw_series([PathElement::new(bar(series), ink.stroke_width(3))])?;
        chart
            .draw_series(
                series.paths.iter().map(|path| PathElement::new(line(path), ink.stroke_width(2))),
            )?
            .label(crate::error::excerpt(series.name))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], ink.stroke_width(2)));
    }
    let falls = points.iter().map(|point| point.1).sum::<f64>() < 0.0;
    (chart.configure_series_labels())
        .position(if falls {
            SeriesLabelPosition::LowerLeft
        } else {
            SeriesLabelPosition::UpperLeft
        })
        .label_font((FONT, 15))
        .draw()
}
