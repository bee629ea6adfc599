//! Refusing a grid that cannot fit, before any time is spent on it.

use crate::model::lines::LANES;
use crate::{Error, Grid, Model, Scheme};

/// The most nodes that a grid may have, whatever the memory.
pub const MAX_NODES: usize = 1 << 32;

/// The bytes that a solve will need, counted against those that can be had.
pub(crate) struct Budget {
    shape: Vec<usize>,
    limit: f64,
    needed: f64,
}

impl Budget {
    /// Starts with what the solver itself needs on `grid`.
    pub fn new(grid: &Grid, limit: Option<u64>) -> Result<Self, Error> {
        let nodes = count(grid.shape());
        let longest = grid.shape().iter().copied().max().unwrap_or(LANES) as f64;
        let padding = (longest / LANES as f64).ceil() * LANES as f64 / longest;
        // Values, Krylov vectors and the policy; then the frozen rates, on every level.
        let dimension = grid.dimension() as f64;
        let per_node = padding * (46.0 + (8.0 * dimension + 8.0) * (1.0 + 2.0 / dimension.exp2()));
        let limit = limit.map_or(f64::MAX, |bytes| bytes as f64).min(MAX_NODES as f64 * per_node);
        let mut budget = Self { shape: grid.shape().to_vec(), limit, needed: 0.0 };
        budget.spend(nodes * per_node)?;
        Ok(budget)
    }

    pub fn spend(&mut self, bytes: f64) -> Result<(), Error> {
        self.needed += bytes;
        if self.needed <= self.limit && can_reserve(self.needed) {
            return Ok(());
        }
        let mut available = self.needed.min(self.limit);
        while available > 1.0 && !can_reserve(available) {
            available *= 0.9;
        }
        Err(too_large(&self.shape, self.needed, available))
    }
}

fn too_large(shape: &[usize], needed: f64, available: f64) -> Error {
    // The rest is room for what has not been counted yet, and for other programs.
    let would_fit = shrink(shape, 0.7 * available / needed);
    Error::TooLarge { nodes: shape.to_vec(), needed, available, would_fit }
}

/// The model that `build` makes, if it fits.
///
/// A refusal comes before the model's tables are counted, and they can be most of the need. So a
/// small model is then built, to tell the whole need and a size that really fits.
pub(crate) fn build_within(
    scheme: &Scheme,
    build: impl Fn(&Scheme, &mut Budget) -> Result<Model, Error>,
) -> Result<Model, Error> {
    const PILOT_PAIRS: f64 = (1 << 19) as f64;
    let built = scheme.budget().and_then(|mut budget| build(scheme, &mut budget));
    let Err(Error::TooLarge { nodes, needed, available, .. }) = built else { return built };
    let pairs = count(&nodes) * scheme.actions().count() as f64;
    let pilot = scheme.grid().with_shape(&shrink(&nodes, PILOT_PAIRS / pairs))?;
    let pilot = scheme.clone().with_grid(pilot);
    let whole = Budget::new(pilot.grid(), None).and_then(|mut budget| {
        build(&pilot, &mut budget)?;
        Ok(budget.needed / count(pilot.grid().shape()) * count(&nodes))
    });
    Err(too_large(&nodes, whole.unwrap_or(needed).max(needed), available))
}

fn count(shape: &[usize]) -> f64 {
    shape.iter().map(|&nodes| nodes as f64).product()
}

/// Whether the allocator grants this much. No page is touched.
fn can_reserve(bytes: f64) -> bool {
    let mut probe = Vec::<u8>::new();
    let granted = probe.try_reserve_exact(bytes as usize).is_ok();
    std::hint::black_box(probe);
    granted
}

/// A shape of the same proportions with at most `share` of the nodes, or else the least there is.
pub(crate) fn shrink(shape: &[usize], share: f64) -> Vec<usize> {
    let mut factor = share.powf(1.0 / shape.len() as f64).min(1.0);
    loop {
        let smaller: Vec<usize> =
            shape.iter().map(|&nodes| ((nodes as f64 * factor) as usize).max(2)).collect();
        if count(&smaller) <= share * count(shape) || smaller.iter().all(|&nodes| nodes == 2) {
            return smaller;
        }
        factor *= 0.95;
    }
}
