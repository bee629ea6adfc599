//! What every picture shares: an SVG canvas, colours and labels.

mod colours;
pub mod field;
pub mod rollout;
mod series;
mod slice;
pub mod tube;

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

pub use self::colours::Colours;
pub use self::slice::Slice;
use crate::{Error, Result, output};

/// A surface to draw on.
pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// The outcome of drawing.
pub type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// The font family of all text.
pub const FONT: &str = "sans-serif";

/// The colour of series number `index`. Colour-blind readers can tell the first seven apart.
pub fn colour(index: usize) -> RGBColor {
    const OKABE_ITO: [RGBColor; 7] = [
        RGBColor(0, 114, 178),
        RGBColor(213, 94, 0),
        RGBColor(0, 158, 115),
        RGBColor(204, 121, 167),
        RGBColor(230, 159, 0),
        RGBColor(86, 180, 233),
        RGBColor(0, 0, 0),
    ];
    OKABE_ITO[index % OKABE_ITO.len()]
}

/// The SVG document that `draw` makes on a white canvas of `size` pixels.
///
/// Text drawn on the canvas is escaped, and characters that XML forbids are left out.
pub fn svg(size: (u32, u32), draw: impl FnOnce(&Canvas<'_>) -> Drawn) -> Result<String> {
    let mut document = String::new();
    {
        let canvas = SVGBackend::with_string(&mut document, size).into_drawing_area();
        let drawn =
            canvas.fill(&WHITE).and_then(|()| draw(&canvas)).and_then(|()| canvas.present());
        drawn.map_err(|cause| Error::no_answer(format!("cannot draw the plot: {cause}")))?;
    }
    document.retain(|c| c == '\n' || !(c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')));
    Ok(document)
}

/// An axis range that holds the finite `values` with a margin. It is never empty.
pub fn range_of(values: impl IntoIterator<Item = f64>) -> Range<f64> {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let (low, high) = finite.fold((f64::MAX, f64::MIN), |(lo, hi), v| (lo.min(v), hi.max(v)));
    if low > high {
        return 0.0..1.0;
    }
    let size = low.abs().max(high.abs());
    let margin = if high - low > 1e-9 * size { 0.04 * (high - low) } else { 0.04 * size.max(1.0) };
    low - margin..high + margin
}

/// A short label for a tick, to pass to `x_label_formatter` and its like.
pub fn tick(value: &f64) -> String {
    output::number(*value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_text() {
        let title = "<script>a & b\u{1}</script>";
        let document =
            svg((200, 100), |canvas| canvas.titled(title, (FONT, 12)).map(drop)).unwrap();
        assert!(document.contains("&lt;script&gt;a &amp; b&lt;/script&gt;"), "{document}");
    }

    #[test]
    fn a_range_is_never_empty() {
        for values in [vec![], vec![2.0], vec![f64::NAN, 0.0]] {
            assert!(!range_of(values).is_empty());
        }
    }
}
