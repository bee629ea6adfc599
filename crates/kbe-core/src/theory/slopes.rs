//! Upper bounds on the Lipschitz constants of the weights.

use control_core::{Interval, InvalidArgument};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Theory;
use crate::Error;
use crate::index::Searcher;

/// The most cells, over all finite actions, that the domain is cut into.
const MAX_CELLS: f64 = 262_144.0;
/// Cells are no smaller than this share of the bandwidth.
const FINEST: f64 = 1.0 / 32.0;

/// Upper bounds on how fast the weights change with the query.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WeightSlopes {
    /// For any one weight: L_k of Assumptions 3.3 and 4.4.
    pub single: f64,
    /// For all the weights together, in the 1-norm: Λ.
    pub lambda: f64,
}

impl Theory<'_> {
    /// Bounds L_k and Λ from above, on the box of these `states` and `actions` and for every
    /// logged finite action. Ranges given for finite actions are ignored.
    ///
    /// The box is cut into at most 2¹⁸ cells. `None` if some cell has no sample sure to be within
    /// the bandwidth of all of it, or if the kernel is uniform or your own.
    pub fn weight_slopes(
        &self,
        states: &[Interval],
        actions: &[Interval],
    ) -> Result<Option<WeightSlopes>, Error> {
        let (kernel, bandwidth, space) =
            (&self.evaluator.kernel, self.bandwidth, self.evaluator.space());
        InvalidArgument::check(
            states.len() == space.states && actions.len() == space.actions,
            "domain",
            || {
                format!(
                    "it needs {} ranges of states and {} of actions",
                    space.states, space.actions
                )
            },
        )?;
        let ranges: Vec<Interval> = (space.rulers.iter().enumerate())
            .map(|(axis, ruler)| if axis < space.states { states } else { actions }[ruler.column])
            .collect();
        let usable = ranges.iter().all(|range| range.width().is_finite() && range.width() >= 0.0);
        InvalidArgument::check(usable, "domain", || "a range is empty or infinite".into())?;
        let Some(slope) = kernel.slope() else { return Ok(None) };
        let mut sample = self.evaluator.sample()?;
        sample.build(None);
        let (index, classes) = (&sample.index, sample.index.classes.count());

        let width = |axis: usize| ranges[axis].width() * space.rulers[axis].inverse_scale;
        let cut =
            |side: f64| (0..space.dims()).map(move |axis| (width(axis) / side).ceil().max(1.0));
        let mut side = FINEST * bandwidth;
        while cut(side).product::<f64>() * classes as f64 > MAX_CELLS {
            side *= 1.05;
        }
        let cuts: Vec<usize> = cut(side).map(|cells| cells as usize).collect();
        let radius: f64 = space.lengths(|axis| 0.5 * width(axis) / cuts[axis] as f64).iter().sum();
        let radius = radius * (1.0 + 1e-9);
        let bound = |searcher: &mut Searcher, mut cell: usize| {
            let along = |axis: usize| {
                let share = ((cell % cuts[axis]) as f64 + 0.5) / cuts[axis] as f64;
                cell /= cuts[axis];
                space.rulers[axis].place(ranges[axis].lower + share * ranges[axis].width())
            };
            let centre: Vec<f64> = (0..space.dims()).map(along).collect();
            let ends: Vec<[f64; 2]> = centre.iter().map(|&x| [x; 2]).collect();
            // The least that the unnormalised weights add up to, and the most that are not 0.
            let (mut sum, mut near) = (0.0, 0.0);
            for &at in searcher.near(index, cell as u32, &ends, bandwidth + radius) {
                let distance: f64 = space.distances(&centre, index.point(at)).iter().sum();
                sum += sample.count(at) * kernel.weight((distance + radius) / bandwidth);
                near += sample.count(at) * f64::from(distance <= bandwidth + radius);
            }
            let scale = slope / (bandwidth * sum);
            (sum > 0.0).then(|| [scale * (1.0 + near * sum.recip().min(1.0)), scale * 2.0 * near])
        };
        let cells = (0..classes * cuts.iter().product::<usize>()).into_par_iter();
        let greater = |a: [f64; 2], b: [f64; 2]| Some([a[0].max(b[0]), a[1].max(b[1])]);
        let greatest = cells.map_init(Searcher::default, bound).try_reduce(|| [0.0; 2], greater);
        Ok(greatest.map(|[single, lambda]| WeightSlopes { single, lambda }))
    }
}
