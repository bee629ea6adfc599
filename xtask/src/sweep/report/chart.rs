//! Curves on logarithmic axes, with the range over the seeds and a key beside them.

use std::ops::Range;

use bellbound::output::significant;
use bellbound::plot::{Canvas, Drawn, FONT, range_of};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::element::DashedPathElement;
use plotters::prelude::*;

use super::fit::Spread;
use crate::sweep::quantity::NEGLIGIBLE;

const KEY_WIDTH: u32 = 205;
const MAX_TICKS: usize = 8;
/// Longer curves have no markers.
const MAX_MARKED: usize = 12;
const RULE: RGBColor = RGBColor(228, 228, 228);

/// The pattern of a line.
#[derive(Clone, Copy)]
pub enum Stroke {
    Solid,
    Dashed,
    Dotted,
}

pub struct Curve {
    label: String,
    colour: RGBColor,
    stroke: Stroke,
    points: Vec<(f64, Spread)>,
}

impl Curve {
    /// A curve through those of `points` that are not negligible.
    pub fn new(
        label: String,
        colour: RGBColor,
        stroke: Stroke,
        points: impl Iterator<Item = (f64, Spread)>,
    ) -> Self {
        let points = points.filter(|(_, spread)| spread.least > NEGLIGIBLE).collect();
        Self { label, colour, stroke, points }
    }
}

pub struct Chart {
    pub title: String,
    pub across: &'static str,
    pub up: &'static str,
    /// The heading of the key.
    pub key: &'static str,
    /// Whether the axis across counts stages, and so is not logarithmic.
    pub stages: bool,
    pub curves: Vec<Curve>,
}

/// An axis whose ticks and labels are chosen here, since plotters' own suit linear axes only.
#[derive(Clone)]
struct Scale {
    line: RangedCoordf64,
    ticks: Vec<f64>,
    logarithmic: bool,
    /// Whether the ticks are powers of two, which read best as fractions.
    fractions: bool,
}

impl Scale {
    fn new(values: Vec<f64>, ticks: Option<Vec<f64>>, logarithmic: bool) -> Self {
        let place = |value: f64| if logarithmic { value.log10() } else { value };
        let range = range_of(values.into_iter().map(place));
        let fractions = logarithmic
            && ticks
                .as_ref()
                .is_some_and(|ticks| ticks.iter().all(|tick| tick.log2().fract() == 0.0));
        let ticks = match ticks {
            Some(ticks) => ticks.into_iter().map(place).collect(),
            None => round_numbers(&range),
        };
        let ticks = ticks.iter().copied().step_by(ticks.len().div_ceil(MAX_TICKS).max(1)).collect();
        Self { line: range.into(), ticks, logarithmic, fractions }
    }

    fn place(&self, value: f64) -> f64 {
        if self.logarithmic { value.log10() } else { value }
    }
}

/// The logarithms in `range` of powers of ten or, if those are few, of their multiples too.
fn round_numbers(range: &Range<f64>) -> Vec<f64> {
    let within = |multiples: &[f64]| -> Vec<f64> {
        let decades = (range.start.floor() as i32..=range.end.ceil() as i32).map(f64::from);
        let all = decades.flat_map(|decade| multiples.iter().map(move |m| decade + m.log10()));
        all.filter(|tick| range.contains(tick)).collect()
    };
    let choices = [within(&[1.0]), within(&[1.0, 2.0, 5.0])].into_iter();
    let finest = || within(&[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0]);
    { choices }.find(|ticks| ticks.len() >= 3).unwrap_or_else(finest)
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        self.line.map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.line.range()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, &tick: &f64) -> String {
        match if self.logarithmic { 10_f64.powf(tick) } else { tick } {
            value @ 999_999.0.. => format!("{:e}", significant(value, 2).parse().unwrap_or(value)),
            value if self.fractions && value < 1.0 => format!("1/{}", value.recip().round()),
            value => significant(value, 3),
        }
    }
}

impl Chart {
    /// Whether there is anything to see.
    pub fn has_line(&self) -> bool {
        self.curves.iter().any(|curve| curve.points.len() > 1)
    }

    pub fn draw(&self, canvas: &Canvas<'_>) -> Drawn {
        let points = || self.curves.iter().flat_map(|curve| &curve.points);
        let mut settings: Vec<f64> = points().map(|point| point.0).collect();
        settings.sort_by(f64::total_cmp);
        settings.dedup();
        let across = Scale::new(settings.clone(), Some(settings), !self.stages);
        let up =
            Scale::new(points().flat_map(|(_, s)| [s.least, s.greatest]).collect(), None, true);

        let canvas = canvas.margin(8, 4, 4, 0).titled(&self.title, (FONT, 18))?;
        let (left, key) = canvas.split_horizontally(canvas.dim_in_pixel().0 - KEY_WIDTH);
        let mut chart = (ChartBuilder::on(&left).margin(8))
            .x_label_area_size(42)
            .y_label_area_size(68)
            .build_cartesian_2d(across.clone(), up.clone())?;
        (chart.configure_mesh().bold_line_style(RULE))
            .x_desc(self.across)
            .y_desc(self.up)
            .label_style((FONT, 14))
            .axis_desc_style((FONT, 16))
            .draw()?;

        key.draw(&Text::new(self.key, (40, 10), (FONT, 15)))?;
        let curves = self.curves.iter().filter(|curve| !curve.points.is_empty());
        for (curve, height) in curves.zip((38..).step_by(22)) {
            let (pen, fill) = (curve.colour.stroke_width(2), curve.colour.filled());
            let at = |x: f64, y: f64| (across.place(x), up.place(y));
            let path: Vec<_> = curve.points.iter().map(|(x, spread)| at(*x, spread.mean)).collect();
            let sample = [(6, height), (34, height)];
            let pattern = match curve.stroke {
                Stroke::Solid => None,
                Stroke::Dashed => Some((10, 5)),
                Stroke::Dotted => Some((3, 4)),
            };
            if let Some((on, off)) = pattern {
                chart.draw_series(DashedLineSeries::new(path.clone(), on, off, pen))?;
                key.draw(&DashedPathElement::new(sample, on, off, pen))?;
            } else {
                chart.draw_series(LineSeries::new(path.clone(), pen))?;
                key.draw(&PathElement::new(sample, pen))?;
            }
            key.draw(&Text::new(&curve.label[..], (40, height - 6), (FONT, 15)))?;
            if path.len() <= MAX_MARKED {
                chart.draw_series(path.into_iter().map(|point| Circle::new(point, 3, fill)))?;
                let spread = curve.points.iter().filter(|(_, s)| s.greatest > 1.05 * s.least);
                chart.draw_series(spread.map(|(x, s)| {
                    PathElement::new([at(*x, s.least), at(*x, s.greatest)], curve.colour)
                }))?;
            }
        }
        Ok(())
    }
}
