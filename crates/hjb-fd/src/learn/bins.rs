//! The sums that a linear fit needs, for the segments in each cell under each action.
//!
//! A fit's inputs are 1, the position in steps of the finest grid, and the action's offset. Its
//! outputs are the rates and the reward. Sums can be moved to another origin and added exactly, so
//! the segments themselves are not kept.

use control_core::buffer::prefetch_run;

use super::cells;
use super::segments::Segment;
use crate::{Error, Grid, Scheme};

const EMPTY: u32 = u32::MAX;

/// The layout of one set of sums: for each input, its weighted products with every input and
/// output; then the weighted square of each output; then the number of segments.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub inputs: usize,
    pub outputs: usize,
}

impl Layout {
    #[inline]
    pub fn row(self) -> usize {
        self.inputs + self.outputs
    }

    #[inline]
    pub fn size(self) -> usize {
        self.inputs * self.row() + self.outputs + 1
    }

    /// Adds `sums` to `total`, with every input and output moved by `shift`.
    #[inline]
    pub fn add_shifted(self, total: &mut [f64], sums: &[f64], shift: &[f64]) {
        let (row, products) = (self.row(), self.inputs * self.row());
        let rows = total[..products].chunks_exact_mut(row).zip(sums.chunks_exact(row));
        for ((total, own), &moved) in rows.zip(shift) {
            let mean = own[0] + moved * sums[0];
            for (((total, own), first), shift) in total.iter_mut().zip(own).zip(sums).zip(shift) {
                *total += own + moved * first + shift * mean;
            }
        }
        total[products..].iter_mut().zip(&sums[products..]).for_each(|(total, sum)| *total += sum);
    }
}

/// Sums about the lowest node of each cell that has any segments.
pub struct Bins {
    pub grid: Grid,
    pub layout: Layout,
    pub actions: usize,
    /// The steps of the finest grid in one step of this one, along each axis.
    pub scales: Vec<f64>,
    /// The cell and the action of each bin.
    pub keys: Vec<(usize, usize)>,
    slots: Vec<u32>,
    sums: Vec<f64>,
    /// Half the steps that a unit of rate moves in a unit of time, along each axis.
    half_paces: Vec<f64>,
    /// Whether the reward is that of a segment's first row.
    instant_reward: bool,
    terms: Vec<f64>,
}

impl Bins {
    /// Empty bins on the scheme's grid, with room for `segments`.
    pub fn new(
        scheme: &Scheme,
        with_offsets: bool,
        with_reward: bool,
        segments: usize,
    ) -> Result<Self, Error> {
        let (grid, actions) = (&scheme.grid, scheme.actions.count());
        let inputs = 1 + grid.dimension() + usize::from(with_offsets) * scheme.actions.width();
        let layout = Layout { inputs, outputs: grid.dimension() + usize::from(with_reward) };
        let pairs = grid.nodes() as f64 * actions as f64;
        // Coarser grids hold as many bins again, and a fit at each of their pairs.
        let fits =
            2.0 * pairs / (grid.dimension() as f64).exp2() * (inputs * layout.outputs) as f64;
        let sums = 2.0 * pairs.min(segments as f64) * (layout.size() + 2) as f64;
        scheme.budget()?.spend(8.0 * (pairs + fits + sums))?;
        Ok(Self::empty(grid.clone(), layout, actions, vec![1.0; grid.dimension()]))
    }

    /// Places segments at their start along the `shaken` axes. A Brownian kick is in a segment's
    /// midpoint as well as in its chord, and a fit of one to the other would lose the drift.
    pub fn placing_at_start(mut self, shaken: &[bool]) -> Self {
        self.half_paces
            .iter_mut()
            .zip(shaken)
            .for_each(|(pace, &shaken)| *pace *= f64::from(!shaken));
        self
    }

    /// Places segments at their start, with the reward that was read there.
    pub fn for_instant_rewards(mut self) -> Self {
        self.half_paces.fill(0.0);
        Self { instant_reward: true, ..self }
    }

    fn empty(grid: Grid, layout: Layout, actions: usize, scales: Vec<f64>) -> Self {
        Self {
            slots: vec![EMPTY; grid.nodes() * actions],
            half_paces: grid.steps().into_iter().map(|step| 0.5 / step).collect(),
            terms: vec![0.0; layout.row()],
            instant_reward: false,
            keys: Vec::new(),
            sums: Vec::new(),
            grid,
            layout,
            actions,
            scales,
        }
    }

    #[inline]
    pub fn get(&self, cell: usize, action: usize) -> Option<&[f64]> {
        let (slot, size) = (self.slots[cell * self.actions + action], self.layout.size());
        (slot != EMPTY).then(|| &self.sums[slot as usize * size..][..size])
    }

    /// Where the sums of a bin start. It is made if there is none.
    #[inline]
    fn open(&mut self, cell: usize, action: usize) -> usize {
        let slot = &mut self.slots[cell * self.actions + action];
        if *slot == EMPTY {
            *slot = self.keys.len() as u32;
            self.keys.push((cell, action));
            self.sums.resize(self.keys.len() * self.layout.size(), 0.0);
        }
        *slot as usize * self.layout.size()
    }

    /// Takes in `segment` at its midpoint, unless that is off the grid.
    ///
    /// There its chord is right to second order, and its error is independent of its place's. Its
    /// weight is its duration, so that the errors of consecutive segments cancel in a sum.
    #[inline]
    pub fn add(&mut self, segment: &Segment) -> bool {
        let (layout, dimension) = (self.layout, self.grid.dimension());
        let (inputs, outputs) = self.terms.split_at_mut(layout.inputs);
        let (position, offset) = inputs[1..].split_at_mut(dimension);
        for (axis, position) in position.iter_mut().enumerate() {
            let travel = segment.rate[axis] * segment.duration;
            *position = segment.start[axis] + self.half_paces[axis] * travel;
            outputs[axis] = segment.rate[axis];
        }
        let Some(cell) = cells::enter(&self.grid, position) else { return false };
        offset.iter_mut().zip(&segment.offset).for_each(|(to, from)| *to = *from);
        let reward = if self.instant_reward { segment.first_reward } else { segment.mean_reward };
        outputs[dimension..].fill(reward);
        inputs[0] = 1.0;

        let first = self.open(cell, segment.action);
        let sums = &mut self.sums[first..][..layout.size()];
        let (products, rest) = sums.split_at_mut(layout.inputs * layout.row());
        for (row, input) in products.chunks_exact_mut(layout.row()).zip(&self.terms) {
            let weighted = segment.duration * input;
            row.iter_mut().zip(&self.terms).for_each(|(sum, term)| *sum += weighted * term);
        }
        for (sum, output) in rest.iter_mut().zip(&self.terms[layout.inputs..]) {
            *sum += segment.duration * output * output;
        }
        rest[layout.outputs] += 1.0;
        true
    }

    /// The same sums on the next coarser grid, if there is one.
    pub fn coarser(&self) -> Option<Self> {
        let (fine, grid) = (&self.grid, self.grid.coarser());
        let axes = 0..grid.dimension();
        let ratios: Vec<f64> = axes.map(|i| fine.cells(i) as f64 / grid.cells(i) as f64).collect();
        let scales = self.scales.iter().zip(&ratios).map(|(scale, ratio)| scale * ratio).collect();
        let mut coarse =
            (grid != *fine).then(|| Self::empty(grid, self.layout, self.actions, scales))?;
        let mut shift = vec![0.0; self.layout.row()];
        // In the order of the cells, so that the coarser bins are written, and later read, in a run.
        let filled = self.slots.iter().enumerate().filter(|&(_, &slot)| slot != EMPTY);
        let (size, mut ahead) = (self.layout.size(), filled.clone().skip(8));
        for (pair, &slot) in filled {
            if let Some((_, &later)) = ahead.next() {
                prefetch_run(&self.sums, later as usize * size, size);
            }
            let (cell, action) = (pair / self.actions, pair % self.actions);
            let sums = &self.sums[slot as usize * size..][..size];
            let origin = &mut shift[1..=ratios.len()];
            for (axis, centre) in origin.iter_mut().enumerate() {
                *centre = (fine.index(cell, axis) as f64 + 0.5) / ratios[axis];
            }
            let Some(parent) = cells::enter(&coarse.grid, origin) else { continue };
            for (axis, origin) in origin.iter_mut().enumerate() {
                *origin = *origin * coarse.scales[axis] - 0.5 * self.scales[axis];
            }
            let first = coarse.open(parent, action);
            self.layout.add_shifted(&mut coarse.sums[first..][..sums.len()], sums, &shift);
        }
        Some(coarse)
    }
}
