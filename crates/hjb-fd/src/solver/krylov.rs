//! Evaluating a fixed policy by BiCGSTAB (van der Vorst 1992), preconditioned by the multigrid.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::frozen::{Frozen, sum_in_order};
use super::multigrid::Multigrid;
use super::newton::Method;
use super::vector::{Aligned, add_scaled, dot};
use crate::model::Model;

/// The numbers in one parallel task.
const TASK: usize = 1 << 13;

/// A policy's equations, and the room to solve them.
pub struct Krylov {
    pub equations: Frozen,
    /// The right-hand side on entry, and what remains of it afterwards.
    pub residual: Aligned<f32>,
    /// Double precision, because a long horizon makes rounding here a large residual.
    pub correction: Aligned<f64>,
    multigrid: Multigrid,
    shadow: Aligned<f32>,
    search: Aligned<f32>,
    trial: Aligned<f32>,
    images: [Aligned<f32>; 2],
}

impl Krylov {
    pub fn new(model: &Model) -> Self {
        let zeros = || Aligned::zeros(model.lines.padded());
        let rates = model.outer_axes().map(|axis| model.peak_rate(axis)).collect();
        let axes = [model.inner].into_iter().chain(model.outer_axes());
        let noisy: Vec<bool> = axes.map(|axis| model.spread[axis].is_some()).collect();
        Self {
            equations: Frozen::new(model.lines.clone()),
            residual: zeros(),
            correction: Aligned::zeros(model.lines.padded()),
            multigrid: Multigrid::new(&model.lines, rates, &noisy),
            shadow: zeros(),
            search: zeros(),
            trial: zeros(),
            images: [zeros(), zeros()],
        }
    }

    /// Finds a `correction` that shrinks the residual by `goal`, while `go_on` allows one more
    /// cycle. Returns the factor by which the residual did shrink.
    pub fn solve(
        &mut self,
        goal: f64,
        method: Method,
        direction: usize,
        mut go_on: impl FnMut() -> bool,
    ) -> f64 {
        if method != Method::Sweeps {
            self.multigrid.refresh(&self.equations);
        }
        self.correction.par_chunks_mut(TASK).for_each(|correction| correction.fill(0.0));
        // The goal then counts from what sweeps leave, which is the part that matters.
        if method != Method::Multigrid && go_on() {
            let (equations, residual) = (&self.equations, &self.residual);
            self.multigrid.approximate(
                equations,
                residual,
                &mut self.trial,
                Method::Sweeps,
                direction,
            );
            equations.multiply(&self.trial, &mut self.images[0], residual);
            self.advance(1.0, 0);
        }
        let copies = self.shadow.par_chunks_mut(TASK).zip(self.search.par_chunks_mut(TASK));
        let tasks = copies.zip(self.residual.par_chunks(TASK));
        let [start, _] = sum_in_order(tasks.map(|((shadow, search), residual)| {
            shadow.copy_from_slice(residual);
            search.copy_from_slice(residual);
            dispatch!(Level::new(), simd => [dot(simd, residual, residual), 0.0])
        }));
        let (mut size, mut alignment) = (start, start);
        let unmet = |size: f64| size > goal * goal * start && size < 1e12 * start;
        while unmet(size) && go_on() {
            self.multigrid.approximate(
                &self.equations,
                &self.search,
                &mut self.trial,
                method,
                direction,
            );
            let [along, _] =
                self.equations.multiply(&self.trial, &mut self.images[0], &self.shadow);
            let stride = (alignment / along) as f32;
            if !stride.is_normal() {
                break;
            }
            [size, _] = self.advance(stride, 0);
            if !(unmet(size) && go_on()) {
                break;
            }

            self.multigrid.approximate(
                &self.equations,
                &self.residual,
                &mut self.trial,
                method,
                direction,
            );
            let [along, square] =
                self.equations.multiply(&self.trial, &mut self.images[1], &self.residual);
            // A step that is nearly zero would stall the recurrence (Sleijpen and van der Vorst 1995).
            let least = 0.7 * (size * square).sqrt();
            let damping = (along.abs().max(least).copysign(along) / square) as f32;
            if !damping.is_normal() {
                break;
            }
            let previous = alignment;
            [size, alignment] = self.advance(damping, 1);
            self.turn((alignment / previous) as f32 * stride / damping, damping);
        }
        (size / start).sqrt()
    }

    /// Moves by `step` times the trial. Returns the residual's products with itself and the shadow.
    fn advance(&mut self, step: f32, image: usize) -> [f64; 2] {
        let moved = self.correction.par_chunks_mut(TASK).zip(self.trial.par_chunks(TASK));
        let shrunk = self.residual.par_chunks_mut(TASK).zip(self.images[image].par_chunks(TASK));
        let tasks = moved.zip(shrunk).zip(self.shadow.par_chunks(TASK));
        sum_in_order(tasks.map(|(((correction, trial), (residual, image)), shadow)| {
            dispatch!(Level::new(), simd => {
                add_scaled(simd, correction, f64::from(step), trial);
                for (residual, image) in residual.iter_mut().zip(image) {
                    *residual -= step * image;
                }
                [dot(simd, residual, residual), dot(simd, residual, shadow)]
            })
        }))
    }

    fn turn(&mut self, memory: f32, damping: f32) {
        let inputs = self.residual.par_chunks(TASK).zip(self.images[0].par_chunks(TASK));
        self.search.par_chunks_mut(TASK).zip(inputs).for_each(|(search, (residual, image))| {
            for ((search, residual), image) in search.iter_mut().zip(residual).zip(image) {
                *search = residual + memory * (*search - damping * image);
            }
        });
    }
}
