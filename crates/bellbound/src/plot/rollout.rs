//! A run: each variable against time, and its path over the value.

use hjb_fd::{Solution, Trace};
use ndarray::ArrayView1;
use plotters::prelude::*;

use super::field::{Field, Sheet};
use super::series::{self, Chart, Curve};
use super::{Canvas, Colours, Drawn, Slice};
use crate::Result;
use crate::problem::Problem;

const STRIP_HEIGHT: u32 = 130;
/// Below the last strip, for the ticks and the name of the time axis.
const FOOT: u32 = 24;
const WIDTHS: [u32; 2] = [520, 560];
/// The most points of a path.
const MOST_POINTS: usize = 20_000;

/// One variable against time.
struct Strip<'a> {
    name: &'a str,
    values: ArrayView1<'a, f64>,
    curve: Curve,
    levels: Option<Colours>,
}

/// The SVG document of `trace`.
pub fn figure(problem: &Problem, solution: &Solution, trace: &Trace) -> Result<String> {
    let grid = solution.grid();
    let strip = |name, values, colour, period: Option<f64>, levels| {
        let break_over = period.map_or(f64::INFINITY, |period| period / 2.0);
        Strip { name, values, curve: Curve { colour: super::colour(colour), break_over }, levels }
    };
    let states = problem.states.iter().zip(grid.axes()).zip(trace.states.columns());
    let mut strips: Vec<Strip<'_>> =
        states.map(|((state, axis), x)| strip(&state.name, x, 0, axis.period(), None)).collect();
    for (column, action) in problem.actions.iter().enumerate() {
        let levels = Some(Colours::of_action(action, solution.actions().table().column(column)));
        strips.push(strip(&action.name, trace.actions.column(column), 1, None, levels));
    }
    strips.push(strip("return", trace.returns.view(), 2, None, None));

    let height = STRIP_HEIGHT * strips.len() as u32 + FOOT;
    Sheet::draw(problem, grid, (WIDTHS[0] + WIDTHS[1], height), |sheet, canvas| {
        let (left, right) = canvas.split_horizontally(WIDTHS[0]);
        let breaks: Vec<u32> = (1..strips.len() as u32).map(|row| row * STRIP_HEIGHT).collect();
        let areas = right.split_by_breakpoints([0; 0], breaks);
        for (row, (strip, area)) in strips.iter().zip(&areas).enumerate() {
            strip.draw(area, trace.times.view(), row + 1 == strips.len())?;
        }
        let spare = height.saturating_sub(440) / 2;
        let area = left.margin(spare, spare, 0, 0);
        let slice = Slice::through(grid, &trace.states.row(0).to_vec());
        let mut chart = sheet.panel(&area, &Field::value(solution), &slice)?;
        draw_path(&mut chart, solution, trace)
    })
}

impl Strip<'_> {
    fn draw(&self, area: &Canvas<'_>, times: ArrayView1<'_, f64>, is_last: bool) -> Drawn {
        let end = Some(times[times.len() - 1]).filter(|&end| end > 0.0).unwrap_or(1.0);
        let heights = self.levels.as_ref().map(series::heights);
        let mut chart = ChartBuilder::on(area)
            .margin_top(10)
            .margin_right(24)
            .x_label_area_size(20 + if is_last { FOOT } else { 0 })
            .y_label_area_size(70)
            .build_cartesian_2d(
                0.0..end,
                heights.unwrap_or_else(|| super::range_of(self.values.iter().copied())),
            )?;
        let time = if is_last { "time" } else { "" };
        series::axes(&mut chart, time, self.name, self.levels.as_ref())?;
        if self.levels.is_none() {
            return self.curve.draw(&mut chart, times.len(), |row| (times[row], self.values[row]));
        }
        // An action is held until the next row.
        let corner = |index: usize| (times[index.div_ceil(2)], self.values[index / 2]);
        self.curve.draw(&mut chart, 2 * self.values.len(), corner)
    }
}

/// Draws the first two states over the map, or the only one along the value's curve.
fn draw_path(chart: &mut Chart<'_, '_>, solution: &Solution, trace: &Trace) -> Drawn {
    let axes = solution.grid().axes();
    let point = |row: usize| {
        let along = |axis: usize| axes[axis].confine(trace.states[[row, axis]]);
        let height = || solution.value(&[along(0)]).unwrap_or(f64::NAN);
        (along(0), if axes.len() > 1 { along(1) } else { height() })
    };
    let last = trace.times.len() - 1;
    let mut points: Vec<(f64, f64)> =
        (0..=last).map(point).filter(|point| !point.1.is_nan()).collect();
    points.dedup_by(|later, kept| {
        let (a, b) = (chart.backend_coord(later), chart.backend_coord(kept));
        (a.0 - b.0).abs().max((a.1 - b.1).abs()) < 4
    });
    points.truncate(MOST_POINTS);
    points.extend(Some(point(last)).filter(|end| points.len() < MOST_POINTS && !end.1.is_nan()));
    let crosses = |axis: usize, change: f64| {
        axes.get(axis).and_then(|axis| axis.period()).is_some_and(|turn| change.abs() > turn / 2.0)
    };
    let ink = super::colour(1);
    for style in [WHITE.stroke_width(4), ink.stroke_width(2)] {
        for piece in points.chunk_by(|a, b| !crosses(0, a.0 - b.0) && !crosses(1, a.1 - b.1)) {
            chart.draw_series(LineSeries::new(piece.iter().copied(), style))?;
        }
    }
    for (row, fill) in [(0, WHITE), (last, BLACK)].into_iter().filter(|m| !point(m.0).1.is_nan()) {
        let marks = [fill.filled(), ink.stroke_width(2)];
        chart.draw_series(marks.map(|style| Circle::new(point(row), 5, style)))?;
    }
    Ok(())
}
