//! From numbers to colours, and the bar that explains them.

use std::ops::Range;

use ndarray::ArrayView1;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Canvas, Drawn, FONT, series};
use crate::problem::Action;

/// Few enough that their borders show as contours, and that the image packs small.
const SHADES: usize = 48;
/// The most levels of an action that are told apart by name.
const MOST_LEVELS: usize = 12;

/// How a number becomes a colour.
#[derive(Debug, Clone)]
pub enum Colours {
    /// From dark to light over a range.
    Rising(Range<f64>),
    /// From blue through white to red over a range.
    Diverging(Range<f64>),
    /// Once round the colour wheel over a range.
    Cyclic(Range<f64>),
    /// One colour for each of these rising values, which have these names.
    Levels(Vec<(f64, String)>),
}

impl Colours {
    /// Dark to light over the finite `values`.
    pub fn spanning(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.is_finite());
        let (low, high) = finite.fold((f64::MAX, f64::MIN), |(lo, hi), v| (lo.min(v), hi.max(v)));
        let is_flat = high - low <= 1e-9 * low.abs().max(high.abs());
        Self::Rising(if is_flat || low > high { super::range_of([low, high]) } else { low..high })
    }

    /// The colours of an action variable that takes these `values`.
    pub(super) fn of_action(action: &Action, values: ArrayView1<'_, f64>) -> Self {
        let mut levels = values.to_vec();
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        match action.axis {
            Some(axis) if axis.period().is_some() => Self::Cyclic(axis.low..axis.high),
            _ if levels.len() > MOST_LEVELS => Self::Diverging(levels[0]..levels[levels.len() - 1]),
            _ => Self::Levels(levels.iter().map(|&u| (u, action.describe(u))).collect()),
        }
    }

    pub(super) fn range(&self) -> Range<f64> {
        match self {
            Self::Rising(range) | Self::Diverging(range) | Self::Cyclic(range) => range.clone(),
            Self::Levels(levels) => super::range_of(levels.iter().map(|level| level.0)),
        }
    }

    /// Every colour, in the order of [`Self::shade`].
    pub(super) fn palette(&self) -> Vec<RGBColor> {
        let count = if let Self::Levels(levels) = self { levels.len() } else { SHADES };
        let colour = |shade: usize| {
            let share = shade as f64 / (count - 1).max(1) as f64;
            match self {
                Self::Rising(_) => ViridisRGB::get_color(share),
                Self::Diverging(_) | Self::Levels(_) => {
                    let stops = [super::colour(0), RGBColor(245, 240, 225), super::colour(1)];
                    DerivedColorMap::new(&stops).get_color(share)
                }
                Self::Cyclic(_) => {
                    let (red, green, blue) = HSLColor(shade as f64 / count as f64, 0.6, 0.6).rgb();
                    RGBColor(red, green, blue)
                }
            }
        };
        (0..count).map(colour).collect()
    }

    /// The place of `value` in the palette.
    pub(super) fn shade(&self, value: f64) -> usize {
        if let Self::Levels(levels) = self {
            return levels.partition_point(|level| level.0 < value).min(levels.len() - 1);
        }
        let Range { start, end } = self.range();
        (((value - start) / (end - start) * SHADES as f64) as usize).min(SHADES - 1)
    }

    /// Draws the bar with its ticks, at `left` and between the pixel rows `rows`.
    pub(super) fn draw_bar(&self, canvas: &Canvas<'_>, left: i32, rows: Range<i32>) -> Drawn {
        const WIDTH: i32 = 14;
        let row = |share: f64| rows.end - (share * rows.len() as f64).round() as i32;
        let palette = self.palette();
        let share = |shade: f64| shade / palette.len() as f64;
        for (shade, colour) in palette.iter().enumerate() {
            let (top, bottom) = (row(share(shade as f64 + 1.0)), row(share(shade as f64)));
            canvas.draw(&Rectangle::new([(left, top), (left + WIDTH, bottom)], colour.filled()))?;
        }
        canvas.draw(&Rectangle::new([(left, rows.start), (left + WIDTH, rows.end)], BLACK))?;
        let ticks: Vec<(f64, String)> = match self {
            Self::Levels(levels) => {
                let middles = (0..levels.len()).map(|shade| share(shade as f64 + 0.5));
                middles.zip(levels.iter().map(|level| level.1.clone())).collect()
            }
            _ => {
                let Range { start, end } = self.range();
                let scale = plotters::coord::types::RangedCoordf64::from(start..end);
                let tick = |value: f64| {
                    ((value - start) / (end - start), series::tick(value, &(start..end)))
                };
                scale.key_points(8).into_iter().map(tick).collect()
            }
        };
        let style = TextStyle::from((FONT, 14)).pos(Pos::new(HPos::Left, VPos::Center));
        for (share, text) in ticks {
            let (left, row) = (left + WIDTH, row(share));
            canvas.draw(&PathElement::new([(left, row), (left + 3, row)], BLACK))?;
            canvas.draw_text(&text, &style, (left + 6, row))?;
        }
        Ok(())
    }
}
