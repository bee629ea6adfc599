//! Axes, and curves of any length.

use std::ops::Range;

use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::{Colours, Drawn, FONT};

/// A longer curve is drawn by the extremes of this many stretches.
const STRETCHES: usize = 400;

pub(super) type Chart<'a, 'b> =
    ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// The upright range for a curve of numbers that have these `colours`.
pub(super) fn heights(colours: &Colours) -> Range<f64> {
    super::range_of([colours.range().start, colours.range().end])
}

/// The label of a tick on an axis over `range`. Rounding can leave the one at 0 a little off.
pub(super) fn tick(value: f64, range: &Range<f64>) -> String {
    let is_zero = value.abs() < 1e-9 * (range.end - range.start);
    crate::output::significant(if is_zero { 0.0 } else { value }, 10)
}

/// Draws the axes and their names. Labels of actions, if `colours` has any, replace numbers.
pub(super) fn axes(
    chart: &mut Chart<'_, '_>,
    across: &str,
    up: &str,
    colours: Option<&Colours>,
) -> Drawn {
    let (columns, rows) = (chart.x_range(), chart.y_range());
    let label = |value: &f64| match colours {
        Some(Colours::Levels(levels)) if levels.iter().any(|l| l.1.parse::<f64>().is_err()) => {
            let level = levels.iter().find(|level| (level.0 - value).abs() < 1e-9);
            level.map(|level| level.1.clone()).unwrap_or_default()
        }
        _ => tick(*value, &rows),
    };
    let ticks = (chart.plotting_area().dim_in_pixel().1 as usize / 30).max(5);
    (chart.configure_mesh().disable_mesh())
        .x_labels(8)
        .y_labels(ticks)
        .x_desc(across)
        .y_desc(up)
        .label_style((FONT, 14))
        .axis_desc_style((FONT, 16))
        .x_label_formatter(&|value| tick(*value, &columns))
        .y_label_formatter(&label)
        .draw()
}

/// A line that is broken at NaN.
pub(super) struct Curve {
    pub colour: RGBColor,
    /// It is also broken at a jump of more than this, such as the seam of an angle.
    pub break_over: f64,
}

impl Curve {
    /// Draws through `count` points, which run from left to right.
    pub fn draw(
        &self,
        chart: &mut Chart<'_, '_>,
        count: usize,
        point: impl Fn(usize) -> (f64, f64),
    ) -> Drawn {
        let length = count.div_ceil(STRETCHES).max(1);
        let mut points = Vec::new();
        for first in (0..count).step_by(length) {
            let stretch = || (first..count.min(first + length)).map(&point);
            let lower = |a: &(f64, f64), b: &(f64, f64)| a.1.total_cmp(&b.1);
            let ends = stretch().min_by(lower).zip(stretch().max_by(lower));
            points.extend(
                ends.into_iter().flat_map(|(a, b)| if a.0 < b.0 { [a, b] } else { [b, a] }),
            );
        }
        points.dedup();
        for piece in points.chunk_by(|a, b| (a.1 - b.1).abs() <= self.break_over) {
            let known = piece.iter().copied().filter(|point| !point.1.is_nan());
            chart.draw_series(LineSeries::new(known, self.colour.stroke_width(2)))?;
        }
        Ok(())
    }
}
