//! The joint space of states and actions, and loops compiled for its shape and the processor.

use control_core::{Metric, Norm};
use fearless_simd::{Level, Simd, dispatch, prelude::*};

/// How one column of the log becomes a coordinate.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ruler {
    pub(crate) column: usize,
    pub(crate) inverse_scale: f64,
    /// In scaled units, and infinite if the axis has none.
    pub(crate) period: f64,
}

impl Ruler {
    #[inline(always)]
    pub(crate) fn place(&self, value: f64) -> f64 {
        let scaled = value * self.inverse_scale;
        if self.period.is_finite() { scaled.rem_euclid(self.period) } else { scaled }
    }
}

/// A point of this space holds the scaled state, then the scaled continuous actions. Finite
/// actions are no coordinates: they sort the rows into classes.
#[derive(Debug, Clone)]
pub(crate) struct Space {
    pub(crate) rulers: Vec<Ruler>,
    pub(crate) states: usize,
    /// The number of action columns, finite ones included.
    pub(crate) actions: usize,
    pub(crate) finite_columns: Vec<usize>,
    pub(crate) norms: [Norm; 2],
    periodic: bool,
    level: Level,
}

impl Space {
    pub(crate) fn new(states: &Metric, actions: &Metric) -> Self {
        let rulers_of = |metric: &Metric| -> Vec<Ruler> {
            let ruler = |column| {
                let inverse_scale = metric.scale(column).recip();
                let period = metric.period(column).map_or(f64::INFINITY, |p| p * inverse_scale);
                Ruler { column, inverse_scale, period }
            };
            (0..metric.dimension()).filter(|&axis| !metric.is_finite(axis)).map(ruler).collect()
        };
        let rulers = [rulers_of(states), rulers_of(actions)].concat();
        Self {
            periodic: rulers.iter().any(|ruler| ruler.period.is_finite()),
            rulers,
            states: states.dimension(),
            actions: actions.dimension(),
            finite_columns: (0..actions.dimension()).filter(|&a| actions.is_finite(a)).collect(),
            norms: [states.norm(), actions.norm()],
            level: Level::new(),
        }
    }

    #[inline]
    pub(crate) fn dims(&self) -> usize {
        self.rulers.len()
    }

    pub(crate) fn has_continuous_actions(&self) -> bool {
        self.dims() > self.states
    }

    #[inline]
    pub(crate) fn embed(&self, state: &[f64], action: &[f64], point: &mut [f64]) {
        for (axis, (ruler, out)) in self.rulers.iter().zip(point).enumerate() {
            *out = ruler.place(if axis < self.states { state } else { action }[ruler.column]);
        }
    }

    /// The distance along `axis` between two embedded coordinates.
    #[inline]
    pub(crate) fn arc(&self, axis: usize, a: f64, b: f64) -> f64 {
        let direct = (a - b).abs();
        let around = self.rulers[axis].period - direct;
        if around < direct { around.abs() } else { direct }
    }

    /// The state and the action norm of the vector whose size along each axis is `size(axis)`.
    #[inline]
    pub(crate) fn lengths(&self, size: impl Fn(usize) -> f64) -> [f64; 2] {
        [
            self.norms[0].length((0..self.states).map(&size)),
            match self.dims() - self.states {
                0 => 0.0,
                1 => size(self.states).abs(),
                _ => self.norms[1].length((self.states..self.dims()).map(&size)),
            },
        ]
    }

    /// The state distance and the action distance between two points.
    #[inline]
    pub(crate) fn distances(&self, a: &[f64], b: &[f64]) -> [f64; 2] {
        self.lengths(|axis| self.arc(axis, a[axis], b[axis]))
    }

    /// Runs `job` with the best instructions at hand.
    #[inline]
    pub(crate) fn run<J: Job>(&self, job: J) -> J::Output {
        dispatch!(self.level, simd => job.run(simd, self))
    }

    /// Like [`run`](Self::run), with the loops over axes unrolled for small Euclidean spaces.
    #[inline]
    pub(crate) fn run_unrolled<J: Job>(&self, job: J) -> J::Output {
        if !self.periodic && self.norms == [Norm::Euclidean; 2] {
            #[cfg(target_arch = "x86_64")]
            if let Some(simd) = self.level.as_avx512() {
                return self.unroll(simd, job);
            } else if let Some(simd) = self.level.as_avx2() {
                return self.unroll(simd, job);
            }
            #[cfg(target_arch = "aarch64")]
            if let Some(simd) = self.level.as_neon() {
                return self.unroll(simd, job);
            }
        }
        self.run(job)
    }

    #[inline]
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn unroll<S: Simd, J: Job>(&self, simd: S, job: J) -> J::Output {
        macro_rules! shapes {
            ($(($x:literal, $u:literal)),*) => {
                match (self.states, self.dims() - self.states) {
                    $(($x, $u) => simd.vectorize(
                        #[inline(always)]
                        || job.run(simd, Plain::<$x, $u>),
                    ),)*
                    _ => self.run(job),
                }
            };
        }
        shapes!((1, 0), (2, 0), (3, 0), (4, 0), (1, 1), (2, 1), (3, 1), (4, 1), (4, 2))
    }
}

/// An inner loop. Its `run` must be `#[inline(always)]`, to take on the caller's instructions.
pub(crate) trait Job {
    type Output;
    fn run<S: Simd>(self, simd: S, shape: impl Shape) -> Self::Output;
}

/// What an inner loop must know of a [`Space`], either as constants or at run time.
pub(crate) trait Shape: Copy {
    fn state_axes(self) -> usize;
    fn axes(self) -> usize;
    fn norm(self, part: usize) -> Norm;
    fn period(self, axis: usize) -> Option<f64>;
}

#[derive(Clone, Copy)]
struct Plain<const STATES: usize, const ACTIONS: usize>;

impl<const STATES: usize, const ACTIONS: usize> Shape for Plain<STATES, ACTIONS> {
    #[inline(always)]
    fn state_axes(self) -> usize {
        STATES
    }
    #[inline(always)]
    fn axes(self) -> usize {
        STATES + ACTIONS
    }
    #[inline(always)]
    fn norm(self, _part: usize) -> Norm {
        Norm::Euclidean
    }
    #[inline(always)]
    fn period(self, _axis: usize) -> Option<f64> {
        None
    }
}

impl Shape for &Space {
    #[inline(always)]
    fn state_axes(self) -> usize {
        self.states
    }
    #[inline(always)]
    fn axes(self) -> usize {
        self.rulers.len()
    }
    #[inline(always)]
    fn norm(self, part: usize) -> Norm {
        self.norms[part]
    }
    #[inline(always)]
    fn period(self, axis: usize) -> Option<f64> {
        if self.periodic { Some(self.rulers[axis].period) } else { None }
    }
}

/// The norms, lane by lane, of the state (`part` 0) or the action (`part` 1) of `N` vectors whose
/// entries are `entry(axis, vector)`. The flag says that the results are still squared.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // An iterator's closure might not be inlined.
fn accumulate_each<S: Simd, V: SimdFloat<S>, const N: usize>(
    shape: impl Shape,
    part: usize,
    entry: impl Fn(usize, usize) -> V + Copy,
) -> ([V; N], bool) {
    let (from, to) = [(0, shape.state_axes()), (shape.state_axes(), shape.axes())][part];
    let norm = if to == from + 1 { Norm::Max } else { shape.norm(part) };
    let mut totals = [entry(from, 0); N];
    for vector in 0..N {
        let first = entry(from, vector);
        totals[vector] = if norm == Norm::Euclidean { first * first } else { first.abs() };
    }
    for axis in from + 1..to {
        for vector in 0..N {
            let size = entry(axis, vector);
            totals[vector] = match norm {
                Norm::Euclidean => size.mul_add(size, totals[vector]),
                Norm::One => totals[vector] + size.abs(),
                Norm::Max => totals[vector].max(size.abs()),
            };
        }
    }
    (totals, norm == Norm::Euclidean)
}

#[inline(always)]
fn accumulate<S: Simd, V: SimdFloat<S>>(
    shape: impl Shape,
    part: usize,
    entry: impl Fn(usize) -> V + Copy,
) -> (V, bool) {
    let ([total], squared) = accumulate_each(
        shape,
        part,
        #[inline(always)]
        |axis, _| entry(axis),
    );
    (total, squared)
}

/// The norm of one part of a vector, lane by lane. The part must have an axis.
#[inline(always)]
pub(crate) fn lane_length<S: Simd, V: SimdFloat<S>>(
    shape: impl Shape,
    part: usize,
    entry: impl Fn(usize) -> V + Copy,
) -> V {
    let (total, squared) = accumulate(shape, part, entry);
    if squared { total.sqrt() } else { total }
}

/// The square of the state norm plus the action norm, with no root where none is needed.
#[inline(always)]
pub(crate) fn lane_square<S: Simd, V: SimdFloat<S>>(
    shape: impl Shape,
    entry: impl Fn(usize) -> V + Copy,
) -> V {
    if shape.axes() == shape.state_axes() {
        let (total, squared) = accumulate(shape, 0, entry);
        return if squared { total } else { total * total };
    }
    let sum = lane_length(shape, 0, entry) + lane_length(shape, 1, entry);
    sum * sum
}

/// A number that is at most 0 just where the state norm plus the action norm of one of `N` vectors
/// is within `radius`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(crate) fn lane_excess<S: Simd, V: SimdFloat<S>, const N: usize>(
    shape: impl Shape,
    entry: impl Fn(usize, usize) -> V + Copy,
    radius: V,
) -> V {
    let mut rooms = [radius; N];
    if shape.axes() > shape.state_axes() {
        let (actions, squared) = accumulate_each::<S, V, N>(shape, 1, entry);
        for vector in 0..N {
            rooms[vector] -= if squared { actions[vector].sqrt() } else { actions[vector] };
        }
    }
    let (states, squared) = accumulate_each::<S, V, N>(shape, 0, entry);
    let mut least = radius;
    for vector in 0..N {
        let room = rooms[vector];
        least = least.min(states[vector] - if squared { room * room.abs() } else { room });
    }
    least
}
