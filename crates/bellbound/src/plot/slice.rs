//! Which nodes of a grid a picture shows.

use hjb_fd::Grid;

use crate::output::significant;
use crate::problem::Problem;
use crate::{Error, Result};

/// A line or a plane of nodes.
#[derive(Debug, Clone)]
pub struct Slice {
    /// The one or two axes that run across the picture.
    pub(super) shown: Vec<usize>,
    /// Each other axis, with the index at which it is held.
    held: Vec<(usize, usize)>,
}

impl Slice {
    /// The slices to draw, given `--slice` as items of the form `NAME=VALUE`.
    ///
    /// The first two states that are not named are shown. A third is cut at three places, and any
    /// others at their middle.
    pub fn choose(problem: &Problem, grid: &Grid, named: &[String]) -> Result<Vec<Self>> {
        let mut held: Vec<(usize, usize)> = Vec::new();
        for item in named {
            let (name, value) = item.split_once('=').ok_or_else(|| {
                Error::input("--slice needs the name of a state and a value, as NAME=VALUE")
            })?;
            let (name, names) = (name.trim(), || problem.states.iter().map(|state| &state.name));
            let axis = names().position(|known| known == name).ok_or_else(|| {
                Error::input(format!("--slice names `{name}`, which is no state"))
                    .suggest(name, names())
            })?;
            let index = grid.nearest(axis, crate::grid::parse_number("--slice", value)?);
            held.retain(|&(other, _)| other != axis);
            held.push((axis, index.map_err(|error| crate::grid::explain(problem, error))?));
        }
        let is_free = |axis: &usize| held.iter().all(|(other, _)| other != axis);
        let mut shown: Vec<usize> = (0..grid.dimension()).filter(is_free).collect();
        if shown.is_empty() {
            return Err(Error::input("--slice leaves no state to draw"));
        }
        let rest = shown.split_off(shown.len().min(2));
        let Some((&third, later)) = rest.split_first() else {
            return Ok(vec![Self { shown, held }]);
        };
        held.extend(later.iter().map(|&axis| (axis, grid.shape()[axis] / 2)));
        let mut cuts =
            [1, 2, 3].map(|quarter| grid.shape()[third].saturating_mul(quarter) / 4).to_vec();
        cuts.dedup();
        let cut = |index| Self { shown: shown.clone(), held: [&[(third, index)], &*held].concat() };
        Ok(cuts.into_iter().map(cut).collect())
    }

    /// The slice of the first two axes that passes nearest to `state`.
    pub fn through(grid: &Grid, state: &[f64]) -> Self {
        let nearest = |axis| (axis, grid.nearest(axis, state[axis]).unwrap_or(0));
        Self {
            shown: (0..grid.dimension().min(2)).collect(),
            held: (2..grid.dimension()).map(nearest).collect(),
        }
    }

    /// The number of the node at these indices along the shown axes.
    pub(super) fn node(&self, grid: &Grid, indices: [usize; 2]) -> usize {
        let all = self.shown.iter().copied().zip(indices).chain(self.held.iter().copied());
        all.map(|(axis, index)| index * grid.shape()[axis + 1..].iter().product::<usize>()).sum()
    }

    /// `title`, and where the slice lies.
    pub(super) fn caption(&self, title: &str, problem: &Problem, grid: &Grid) -> String {
        let place = |&(axis, index): &(usize, usize)| {
            let value = grid.axes()[axis].point(index, grid.shape()[axis]);
            format!("{} = {}", problem.states[axis].name, significant(value, 3))
        };
        match self.held.iter().map(place).collect::<Vec<_>>().join(", ") {
            places if places.is_empty() => title.to_owned(),
            places => format!("{title} at {places}"),
        }
    }
}
