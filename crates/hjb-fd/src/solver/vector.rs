//! Storage and small operations for the vector kernels.

use std::ops::{Deref, DerefMut};

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8};

use crate::model::lines::LANES;

/// Zeroed numbers that start on a cache line, so that no vector load straddles two.
pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Copy + Default> Aligned<T> {
    pub fn zeros(len: usize) -> Self {
        const CACHE_LINE: usize = 64;
        let spare = CACHE_LINE / size_of::<T>();
        let storage = control_core::buffer::zeroed(T::default(), len + spare);
        Self { start: storage.as_ptr().align_offset(CACHE_LINE).min(spare), storage, len }
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..][..self.len]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..][..self.len]
    }
}

#[inline(always)]
pub fn blocks<T>(values: &[T]) -> &[[T; LANES]] {
    values.as_chunks().0
}

#[inline(always)]
pub fn blocks_mut<T>(values: &mut [T]) -> &mut [[T; LANES]] {
    values.as_chunks_mut().0
}

#[inline(always)]
pub fn single<S: Simd>(simd: S, block: &[f32; LANES]) -> f32x8<S> {
    f32x8::load_array_ref(simd, block)
}

#[inline(always)]
pub fn double<S: Simd>(simd: S, block: &[f64; LANES]) -> f64x8<S> {
    f64x8::load_array_ref(simd, block)
}

#[inline(always)]
pub fn narrow<S: Simd>(simd: S, wide: f64x8<S>) -> f32x8<S> {
    let (low, high) = simd.split_f64x8(wide);
    simd.narrow_f64x4(low, high)
}

/// Asks for the start of `values` to be brought into the cache.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    // Short lines defeat the processor's own prefetcher, and this halves the time of their sweeps.
    control_core::buffer::prefetch_run(values, 0, values.len().min(128));
}

/// Adds `factor` times `change` to `values`.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, values: &mut [f64], factor: f64, change: &[f32]) {
    for (values, change) in blocks_mut(values).iter_mut().zip(blocks(change)) {
        let (low, high) = simd.widen_f32x8(single(simd, change));
        simd.combine_f64x4(low, high).mul_add(factor, double(simd, values)).store_array(values);
    }
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f64 {
    const UNROLL: usize = 4;
    let mut sums = [f32x8::splat(simd, 0.0); UNROLL];
    let ((a, a_rest), (b, b_rest)) =
        (blocks(a).as_chunks::<UNROLL>(), blocks(b).as_chunks::<UNROLL>());
    for (a, b) in a.iter().zip(b) {
        for part in 0..UNROLL {
            sums[part] = single(simd, &a[part]).mul_add(single(simd, &b[part]), sums[part]);
        }
    }
    for (a, b) in a_rest.iter().zip(b_rest) {
        sums[0] = single(simd, a).mul_add(single(simd, b), sums[0]);
    }
    f64::from((sums[0] + sums[1] + sums[2] + sums[3]).reduce_sum())
}

/// Copies a line between the values that its two ends see as neighbours: each other if the line
/// is `periodic`, and else themselves. Place k of the line is then at `ghosted[LANES + k]`.
#[inline(always)]
pub fn add_ghosts<T: Copy>(line: &[T], length: usize, periodic: bool, ghosted: &mut [T]) {
    let ends = [line[0], line[length - 1]];
    for (to, from) in blocks_mut(&mut ghosted[LANES..]).iter_mut().zip(blocks(line)) {
        *to = *from;
    }
    ghosted[LANES - 1] = ends[usize::from(periodic)];
    ghosted[LANES + length] = ends[usize::from(!periodic)];
}
