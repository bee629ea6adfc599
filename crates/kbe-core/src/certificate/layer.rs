//! The cells of one stage, laid out so that a run of successors is a slice.

use std::ops::Range;

use control_core::Interval;
use fearless_simd::{Simd, f64x4, prelude::*};
use rayon::prelude::*;

use super::image::Outcome;
use super::lattice::Run;
use crate::space::{Job, Shape, Space};

/// An interval as its negated lower end and its upper end, so that a hull is two maxima.
pub(super) type Ends = [f64; 2];

pub(super) const NOTHING: Ends = [f64::NEG_INFINITY; 2];

pub(super) fn interval(ends: Ends) -> Interval {
    Interval::new(-ends[0], ends[1])
}

#[inline]
pub(super) fn hull(a: Ends, b: Ends) -> Ends {
    [0, 1].map(|end| if b[end] > a[end] { b[end] } else { a[end] })
}

/// `ends + factor × more`, where nothing plus anything is nothing.
pub(super) fn add(ends: Ends, factor: f64, more: Ends) -> Ends {
    if ends == NOTHING || more == NOTHING {
        return NOTHING;
    }
    [0, 1].map(|end| if more[end].is_finite() { ends[end] + factor * more[end] } else { more[end] })
}

/// What one stage does to one cell.
#[derive(Debug, Clone)]
pub(super) struct Model {
    pub(super) outcome: Outcome,
    pub(super) runs: Range<usize>,
}

impl Model {
    pub(super) fn reward(&self) -> Ends {
        [-self.outcome.reward.lower, self.outcome.reward.upper]
    }
}

/// Every model made so far. Their runs name lines by number.
#[derive(Default)]
pub(super) struct Models {
    pub(super) models: Vec<Model>,
    pub(super) runs: Vec<Run<u32>>,
}

impl Models {
    pub(super) fn runs_of(&self, model: u32) -> &[Run<u32>] {
        &self.runs[self.models[model as usize].runs.clone()]
    }
}

/// A slot for each cell of some lines, from the first that is reached to the last.
#[derive(Default)]
pub(super) struct Layer {
    pub(super) spans: Vec<Run<u32>>,
    pub(super) slots: usize,
}

impl Layer {
    /// The layer that holds the successors of `used`. `lines` is the number of lines known.
    pub(super) fn after(models: &Models, used: &[u32], lines: usize) -> Self {
        let mut ends = vec![(i32::MAX, i32::MIN); lines];
        for run in used.iter().flat_map(|&model| models.runs_of(model)) {
            let ends = &mut ends[run.line as usize];
            *ends = (ends.0.min(run.first), ends.1.max(run.last));
        }
        let spans = (0..).zip(ends).map(|(line, (first, last))| Run { line, first, last });
        let spans: Vec<Run<u32>> = spans.filter(|span| span.first <= span.last).collect();
        Self { slots: spans.iter().map(|span| (span.last - span.first) as usize + 1).sum(), spans }
    }

    /// For each line, the slot that its cell number 0 would have.
    fn origins(&self) -> Vec<isize> {
        let mut origins = vec![0; self.spans.last().map_or(0, |span| span.line as usize + 1)];
        let mut slot = 0;
        for span in &self.spans {
            origins[span.line as usize] = slot - span.first as isize;
            slot += (span.last - span.first) as isize + 1;
        }
        origins
    }

    /// For each slot, the hull of `sent` over the models that lead to it.
    pub(super) fn receive(
        &self,
        space: &Space,
        models: &Models,
        used: &[u32],
        sent: &[Ends],
    ) -> Vec<Ends> {
        let origins = self.origins();
        let part = used.len().div_ceil(rayon::current_num_threads().min(8)).max(256);
        let parts = used.par_chunks(part).zip(sent.par_chunks(part)).map(|(used, sent)| {
            let mut slots = vec![NOTHING; self.slots];
            space.run(Spread { models, used, sent, origins: &origins, slots: &mut slots });
            slots
        });
        let merge = |mut all: Vec<Ends>, more: Vec<Ends>| {
            all.iter_mut().zip(more).for_each(|(all, more)| *all = hull(*all, more));
            all
        };
        parts.reduce_with(merge).unwrap_or_default()
    }

    /// For each of the models `used`, the hull of `slots` over its successors.
    pub(super) fn gather(&self, models: &Models, used: &[u32], slots: &[Ends]) -> Vec<Ends> {
        let origins = self.origins();
        let gather = |&model: &u32| {
            let runs = models.runs_of(model).iter().map(|run| &slots[stretch(run, &origins)]);
            runs.fold(NOTHING, |all, run| hull(all, run.iter().copied().fold(NOTHING, hull)))
        };
        used.par_iter().with_min_len(128).map(gather).collect()
    }
}

#[inline]
fn stretch(run: &Run<u32>, origins: &[isize]) -> Range<usize> {
    let origin = origins[run.line as usize];
    (origin + run.first as isize) as usize..(origin + run.last as isize) as usize + 1
}

struct Spread<'a> {
    models: &'a Models,
    used: &'a [u32],
    sent: &'a [Ends],
    origins: &'a [isize],
    slots: &'a mut [Ends],
}

impl Job for Spread<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, _shape: impl Shape) {
        for (&model, &ends) in self.used.iter().zip(self.sent) {
            let twice = f64x4::load_array(simd, [ends[0], ends[1], ends[0], ends[1]]);
            for run in self.models.runs_of(model) {
                let slots = &mut self.slots[stretch(run, self.origins)];
                for pair in slots.as_flattened_mut().as_chunks_mut::<4>().0 {
                    *pair = f64x4::load_array_ref(simd, pair).max(twice).to_array();
                }
                if let Some(last) = slots.last_mut() {
                    *last = hull(*last, ends);
                }
            }
        }
    }
}
