//! The linear equations of one line under a fixed policy, and their exact solution.
//!
//! Each node has the equation `leak x + Σ rate (x − x at the neighbour) = source`. The numbers
//! are single precision: they only ever find corrections, whose effect is then measured in double.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::vector::{blocks, blocks_mut, single};
use crate::model::lines::{LANES, Lines};

// A row is several parts, each as wide as a line.
/// The rate toward the place before.
pub const BACK: usize = 0;
/// The rate toward the place after.
pub const ON: usize = 1;
/// The reciprocal pivots of the line's tridiagonal matrix; 0 at a node that is not solved for.
pub const PIVOT: usize = 2;
pub const LEAK: usize = 3;
/// The rate toward the neighbouring line on each side follows.
pub const SIDES: usize = 4;

/// Added to every source, since decay into subnormal numbers is very slow on some processors.
const ABOVE_SUBNORMAL: f32 = 1e-22;

/// The numbers in one row.
#[inline(always)]
pub fn size(lines: &Lines) -> usize {
    (SIDES + lines.sides()) * lines.width
}

#[inline(always)]
pub fn part(row: &[f32], width: usize, part: usize) -> &[f32] {
    &row[part * width..][..width]
}

#[inline(always)]
pub fn part_mut(row: &mut [f32], width: usize, part: usize) -> &mut [f32] {
    &mut row[part * width..][..width]
}

/// The parts of a row that are not all zero.
#[derive(Debug, Clone, Copy, Default)]
pub struct Live(u32);

impl Live {
    #[inline(always)]
    pub fn has(self, part: usize) -> bool {
        self.0 >> part & 1 == 1
    }

    #[inline(always)]
    pub fn with(self, part: usize) -> Self {
        Self(self.0 | 1 << part)
    }

    #[inline(always)]
    pub fn parts(self) -> impl Iterator<Item = usize> {
        let mut left = self.0;
        std::iter::from_fn(move || {
            let part = (left != 0).then_some(left.trailing_zeros() as usize);
            left &= left.wrapping_sub(1);
            part
        })
    }

    /// The sides that any node of the line moves toward.
    #[inline(always)]
    pub fn sides(self) -> impl Iterator<Item = usize> {
        Self(self.0 >> SIDES).parts()
    }
}

/// Fills in the pivots of a row whose rates and leaks are set.
#[inline(always)]
pub fn factor<S: Simd>(simd: S, row: &mut [f32], width: usize) -> Live {
    let (head, tail) = row.split_at_mut(LEAK * width);
    let (along, pivots) = head.split_at_mut(PIVOT * width);
    let (back, on) = along.split_at(width);
    let (leak, sides) = tail.split_at(width);
    let zero = f32x8::splat(simd, 0.0);
    let mut live = 0;

    // The pivots' place first holds what leaves the line.
    for (slack, leak) in blocks_mut(pivots).iter_mut().zip(blocks(leak)) {
        *slack = *leak;
    }
    for (side, rates) in sides.chunks_exact(width).enumerate() {
        let mut most = zero;
        for (slack, rates) in blocks_mut(pivots).iter_mut().zip(blocks(rates)) {
            most = most.max(single(simd, rates));
            (single(simd, slack) + single(simd, rates)).store_array(slack);
        }
        live |= u32::from(most.simd_gt(0.0).any_true()) << (SIDES + side);
    }

    let (mut most_back, mut most_on, mut on_before) = (zero, zero, zero);
    // The share of what enters the previous place that does not come straight back.
    let mut kept = 1.0;
    for ((pivots, back), on) in blocks_mut(pivots).iter_mut().zip(blocks(back)).zip(blocks(on)) {
        let (backs, ons) = (single(simd, back), single(simd, on));
        (most_back, most_on) = (most_back.max(backs), most_on.max(ons));
        if on_before.slide::<{ LANES - 1 }>(ons).min(backs).simd_gt(0.0).any_true() {
            // Elimination without subtraction, which would cancel where two nodes feed each other.
            for lane in 0..LANES {
                let slack = pivots[lane] + back[lane] * kept;
                let total = slack + on[lane];
                pivots[lane] = if total > 0.0 { 1.0 / total } else { 0.0 };
                kept = if total > 0.0 { slack / total } else { 1.0 };
            }
        } else {
            let slack = single(simd, pivots) + backs;
            let total = slack + ons;
            let inverse = total.simd_gt(0.0).select(f32x8::splat(simd, 1.0) / total, zero);
            inverse.store_array(pivots);
            kept = if on[LANES - 1] > 0.0 { (slack * inverse)[LANES - 1] } else { 1.0 };
        }
        on_before = ons;
    }
    live |= u32::from(most_back.simd_gt(0.0).any_true()) << BACK;
    Live(live | u32::from(most_on.simd_gt(0.0).any_true()) << ON)
}

/// Writes the line's solution for `source`, which holds all that comes from beyond the line.
#[inline(always)]
pub fn solve<S: Simd>(simd: S, row: &[f32], live: Live, source: &[f32], solution: &mut [f32]) {
    let width = source.len();
    let pivots = blocks(part(row, width, PIVOT));
    let forward = blocks_mut(solution).iter_mut().zip(blocks(source)).zip(pivots);
    if live.has(BACK) {
        let mut scan = Scan::<S, true>::new(simd);
        for (((x, source), pivot), back) in forward.zip(blocks(part(row, width, BACK))) {
            let pivot = single(simd, pivot);
            let source = (single(simd, source) + ABOVE_SUBNORMAL) * pivot;
            scan.next(single(simd, back) * pivot, source).store_array(x);
        }
    } else {
        for ((x, source), pivot) in forward {
            ((single(simd, source) + ABOVE_SUBNORMAL) * single(simd, pivot)).store_array(x);
        }
    }
    if live.has(ON) {
        let mut scan = Scan::<S, false>::new(simd);
        let backward =
            blocks_mut(solution).iter_mut().zip(pivots).zip(blocks(part(row, width, ON)));
        for ((x, pivot), on) in backward.rev() {
            scan.next(single(simd, on) * single(simd, pivot), single(simd, x)).store_array(x);
        }
    }
}

/// The recurrence `y = source + weight * previous y`, a block at a time. Doubling its reach three
/// times leaves each block depending on the one before through a single multiplication.
struct Scan<S: Simd, const FORWARD: bool> {
    weights: [f32x8<S>; 3],
    sources: [f32x8<S>; 3],
    previous: f32x8<S>,
}

impl<S: Simd, const FORWARD: bool> Scan<S, FORWARD> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = f32x8::splat(simd, 0.0);
        Self { weights: [zero; 3], sources: [zero; 3], previous: zero }
    }

    #[inline(always)]
    fn next(&mut self, weight: f32x8<S>, source: f32x8<S>) -> f32x8<S> {
        let (weight, source) = self.double::<1, 7>(0, weight, source);
        let (weight, source) = self.double::<2, 6>(1, weight, source);
        let (weight, source) = self.double::<4, 4>(2, weight, source);
        self.previous = weight.mul_add(self.previous, source);
        self.previous
    }

    #[inline(always)]
    fn double<const REACH: usize, const REST: usize>(
        &mut self,
        stage: usize,
        weight: f32x8<S>,
        source: f32x8<S>,
    ) -> (f32x8<S>, f32x8<S>) {
        let (old_weight, old_source) = (self.weights[stage], self.sources[stage]);
        (self.weights[stage], self.sources[stage]) = (weight, source);
        let (far_weight, far_source) = if FORWARD {
            (old_weight.slide::<REST>(weight), old_source.slide::<REST>(source))
        } else {
            (weight.slide::<REACH>(old_weight), source.slide::<REACH>(old_source))
        };
        (weight * far_weight, weight.mul_add(far_source, source))
    }
}
