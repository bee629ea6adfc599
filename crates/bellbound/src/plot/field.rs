//! Pictures of numbers on a grid: a heat map over two states, or a curve over one.

use base64::prelude::{BASE64_STANDARD, Engine};
use hjb_fd::{Axis, Grid, NO_ACTION, Solution};
use plotters::prelude::*;

use super::series::{self, Chart, Curve};
use super::{Canvas, Colours, Drawn, FONT, Slice};
use crate::Result;
use crate::problem::Problem;

/// The pixels of one panel.
const PANEL: (u32, u32) = (480, 380);
const BAR_AREA: u32 = 96;
/// The colour of nodes that have no number.
const BLANK: RGBColor = RGBColor(170, 170, 170);

/// A number at each node, to be drawn.
pub struct Field<'a> {
    /// What the numbers are.
    pub title: String,
    /// How they are coloured.
    pub colours: Colours,
    /// The number at a node, in the grid's numbering. NaN is drawn in grey.
    pub at: Box<dyn Fn(usize) -> f64 + 'a>,
}

impl<'a> Field<'a> {
    /// The value of `solution`.
    pub fn value(solution: &'a Solution) -> Self {
        let values = solution.values().to_slice().unwrap_or_default();
        Self {
            title: "value".to_owned(),
            colours: Colours::spanning(values.iter().copied()),
            at: Box::new(|node| values[node]),
        }
    }

    /// The value of `solution`, and each action variable of its policy if it has one.
    pub fn value_and_policy(problem: &Problem, solution: &'a Solution) -> Vec<Self> {
        let policy = solution.policy().to_slice().unwrap_or_default();
        let in_exit = solution.parts().frontier.as_slice().unwrap_or_default();
        let has_policy = policy.iter().any(|&action| action != NO_ACTION);
        let actions = problem.actions.iter().enumerate().filter(|_| has_policy);
        let fields = actions.map(|(column, action)| {
            let values = solution.actions().table().index_axis_move(ndarray::Axis(1), column);
            let colours = Colours::of_action(action, values);
            let at = move |node: usize| {
                let taken = values.get(usize::from(policy[node])).filter(|_| !in_exit[node]);
                taken.copied().unwrap_or(f64::NAN)
            };
            Self { title: format!("policy: {}", action.name), colours, at: Box::new(at) }
        });
        [Self::value(solution)].into_iter().chain(fields).collect()
    }
}

/// The SVG document with a panel for each of `fields` on each of `slices`.
pub fn figure(
    problem: &Problem,
    grid: &Grid,
    slices: &[Slice],
    fields: &[Field<'_>],
) -> Result<String> {
    let panels = slices.len() * fields.len();
    let columns = if slices.len() > 1 { slices.len() } else { panels.clamp(1, 3) };
    let rows = panels.div_ceil(columns).max(1);
    let size = (PANEL.0 * columns as u32, PANEL.1 * rows as u32);
    Sheet::draw(problem, grid, size, |sheet, canvas| {
        let pairs = fields.iter().flat_map(|field| slices.iter().map(move |slice| (field, slice)));
        let areas = canvas.split_evenly((rows, columns));
        pairs
            .zip(&areas)
            .try_for_each(|((field, slice), area)| sheet.panel(area, field, slice).map(drop))
    })
}

/// A drawing with heat maps. They are PNG images, so that the file's size follows the size of the
/// picture and not that of the grid.
pub(super) struct Sheet<'a> {
    problem: &'a Problem,
    grid: &'a Grid,
    images: String,
}

impl<'a> Sheet<'a> {
    pub fn draw(
        problem: &'a Problem,
        grid: &'a Grid,
        size: (u32, u32),
        draw: impl FnOnce(&mut Self, &Canvas<'_>) -> Drawn,
    ) -> Result<String> {
        let mut sheet = Self { problem, grid, images: String::new() };
        let mut document = super::svg(size, |canvas| draw(&mut sheet, canvas))?;
        // The first element is the white background, and all others belong above the images.
        let background_end = document.find("/>").map_or(0, |at| at + 2);
        document.insert_str(background_end, &sheet.images);
        Ok(document)
    }

    /// Draws one field on one slice, and returns the chart for drawing over it.
    pub fn panel<'c, 'b>(
        &mut self,
        area: &'c Canvas<'b>,
        field: &Field<'_>,
        slice: &Slice,
    ) -> Result<Chart<'c, 'b>, DrawingAreaErrorKind<std::io::Error>> {
        let grid = self.grid;
        let range = |axis: usize| grid.axes()[axis].low..grid.axes()[axis].high;
        let name = |axis: usize| self.problem.states[axis].name.as_str();
        let across = slice.shown[0];
        let up = slice.shown.get(1).copied();
        let heights = up.map_or_else(|| series::heights(&field.colours), range);
        let mut chart = ChartBuilder::on(area)
            .caption(slice.caption(&field.title, self.problem, grid), (FONT, 18))
            .margin(10)
            .margin_right(if up.is_some() { BAR_AREA } else { 24 })
            .x_label_area_size(40)
            .y_label_area_size(60)
            .build_cartesian_2d(range(across), heights)?;
        let Some(up) = up else {
            series::axes(&mut chart, name(across), "", Some(&field.colours))?;
            let nodes = grid.shape()[across];
            let point = |index| {
                (grid.axes()[across].point(index, nodes), (field.at)(slice.node(grid, [index, 0])))
            };
            let curve = Curve { colour: super::colour(0), break_over: f64::INFINITY };
            curve.draw(&mut chart, nodes, point)?;
            return Ok(chart);
        };
        series::axes(&mut chart, name(across), name(up), None)?;
        let (columns, rows) = chart.plotting_area().get_pixel_range();
        let image = self.image(field, slice, [columns.len(), rows.len()]);
        // The encoder writes to memory, so it fails only on an image that has no area.
        let image = image.map_err(|_| DrawingAreaErrorKind::LayoutError)?;
        self.images += &format!(
            "\n<image x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" preserveAspectRatio=\"none\" \
             href=\"data:image/png;base64,{}\"/>",
            columns.start,
            rows.start,
            columns.len(),
            rows.len(),
            BASE64_STANDARD.encode(image)
        );
        let (left, top) = area.get_base_pixel();
        field.colours.draw_bar(area, columns.end - left + 10, rows.start - top..rows.end - top)?;
        Ok(chart)
    }

    /// The nearest node's colour at each point of an image with twice as many `pixels` each way.
    fn image(
        &self,
        field: &Field<'_>,
        slice: &Slice,
        pixels: [usize; 2],
    ) -> Result<Vec<u8>, png::EncodingError> {
        let [across, up] = [0, 1].map(|side| {
            let (axis, points) = (slice.shown[side], 2 * pixels[side]);
            let Axis { low, high, .. } = self.grid.axes()[axis];
            let middle = |point| low + (high - low) * (point as f64 + 0.5) / points as f64;
            let nearest = |point| self.grid.nearest(axis, middle(point)).unwrap_or(0);
            (0..points).map(nearest).collect::<Vec<usize>>()
        });
        let mut palette = field.colours.palette();
        let shade = |column, row| match (field.at)(slice.node(self.grid, [column, row])) {
            value if value.is_nan() => palette.len() as u8,
            value => field.colours.shade(value) as u8,
        };
        let rows = up.iter().rev();
        let shades: Vec<u8> =
            rows.flat_map(|&row| across.iter().map(move |&column| shade(column, row))).collect();
        palette.push(BLANK);

        let mut image = Vec::new();
        let mut encoder = png::Encoder::new(&mut image, across.len() as u32, up.len() as u32);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(palette.iter().flat_map(|c| [c.0, c.1, c.2]).collect::<Vec<u8>>());
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&shades)?;
        writer.finish()?;
        Ok(image)
    }
}
