//! The inner loops: eight queries at a time against a list of rows.

use fearless_simd::{Simd, f64x8, mask64x8, prelude::*};

use crate::Kernel;
use crate::index::LANES;
use crate::sample::Sample;
use crate::space::{Job, Shape, lane_length, lane_square};

/// A number for each query of a tile.
pub(crate) type Lanes = [f64; LANES];

/// Long lists are taken this many rows at a time, to stay in the cache.
pub(super) const BATCH: usize = 256;

/// A sample with a kernel and a bandwidth.
#[derive(Clone, Copy)]
pub(crate) struct Weigher<'a> {
    pub(crate) sample: &'a Sample<'a>,
    pub(crate) kernel: &'a Kernel,
    pub(crate) bandwidth: f64,
}

/// A tile's queries, by axis, and the positions to measure them against.
#[derive(Clone, Copy)]
struct Pairs<'a> {
    queries: &'a [Lanes],
    positions: &'a [u32],
    points: &'a [f64],
}

/// What [`Weigher::sift`] learns of a tile.
pub(super) struct Tally {
    pub(super) total: Lanes,
    pub(super) nearest_square: Lanes,
}

impl Weigher<'_> {
    fn pairs<'a>(&'a self, queries: &'a [Lanes], positions: &'a [u32]) -> Pairs<'a> {
        Pairs { queries, positions, points: self.sample.index.points() }
    }

    /// Whether a weight is computed about as fast as it is fetched from memory.
    pub(super) fn is_cheap(&self) -> bool {
        let space = self.sample.space();
        matches!(self.kernel, Kernel::Epanechnikov)
            && !space.has_continuous_actions()
            && space.dims() <= 3
    }

    /// Φ of eq. (14) and (64) for each position, up to a common factor.
    pub(super) fn weigh(&self, queries: &[Lanes], positions: &[u32], out: &mut [Lanes]) {
        let space = self.sample.space();
        space.run_unrolled(Squares { pairs: self.pairs(queries, positions), out });
        space.run(Weigh { weigher: self, squares: out });
    }

    /// Keeps the `candidates` that some query gives a weight, and says which queries do.
    pub(super) fn sift(
        &self,
        queries: &[Lanes],
        candidates: &[u32],
        buffer: &mut [Lanes; BATCH],
        (positions, masks): (&mut Vec<u32>, &mut Vec<u8>),
    ) -> Tally {
        let space = self.sample.space();
        let mut tally = Tally { total: [0.0; LANES], nearest_square: [f64::INFINITY; LANES] };
        for candidates in candidates.chunks(BATCH) {
            let squares = &mut buffer[..candidates.len()];
            space.run_unrolled(Squares { pairs: self.pairs(queries, candidates), out: squares });
            let tally = &mut tally;
            space.run(Sift { weigher: self, candidates, squares, tally, positions, masks });
        }
        tally
    }

    /// Writes the weights of the lanes in each mask one after another, and up to [`LANES`] more.
    pub(super) fn pack(
        &self,
        queries: &[Lanes],
        (positions, masks): (&[u32], &[u8]),
        buffer: &mut [Lanes; BATCH],
        mut out: &mut [f64],
    ) {
        for (positions, masks) in positions.chunks(BATCH).zip(masks.chunks(BATCH)) {
            let weights = &mut buffer[..positions.len()];
            self.weigh(queries, positions, weights);
            let written = self.sample.space().run(Pack { weights, masks, out });
            out = &mut out[written..];
        }
    }

    /// Σ Φ × value, for both values of each position. `kept` holds the masks and what
    /// [`pack`](Self::pack) wrote, if it was stored. Every way gives the same bits.
    #[inline]
    pub(super) fn sum(
        &self,
        queries: &[Lanes],
        positions: &[u32],
        kept: Option<(&[u8], &[f64])>,
        values: &[[f64; 2]],
        buffer: &mut [Lanes; BATCH],
    ) -> [Lanes; 2] {
        let space = self.sample.space();
        if let Some((masks, weights)) = kept {
            return space.run(PackedDot { weights, masks, positions, values });
        }
        if matches!(self.kernel, Kernel::Epanechnikov) {
            let (pairs, limit) = (self.pairs(queries, positions), self.bandwidth * self.bandwidth);
            return space.run_unrolled(EpanechnikovSum { pairs, limit, values });
        }
        let mut sums = Sums::default();
        for positions in positions.chunks(BATCH) {
            let weights = &mut buffer[..positions.len()];
            self.weigh(queries, positions, weights);
            sums = space.run(Dot { weights, positions, values, sums });
        }
        sums.total()
    }

    /// `slopes[0]` × the state distance + `slopes[1]` × the action distance, for each position.
    pub(super) fn cost(
        &self,
        queries: &[Lanes],
        positions: &[u32],
        slopes: [f64; 2],
        out: &mut [Lanes],
    ) {
        self.sample.space().run(Costs { pairs: self.pairs(queries, positions), slopes, out });
    }
}

impl Pairs<'_> {
    /// The differences from the queries to the row at `position`, as a function of the axis.
    #[inline(always)]
    fn differences<S: Simd>(
        &self,
        simd: S,
        shape: impl Shape,
        position: u32,
    ) -> impl Fn(usize) -> f64x8<S> + Copy {
        let queries = &self.queries[..shape.axes()];
        let point = &self.points[position as usize * shape.axes()..][..shape.axes()];
        #[inline(always)]
        move |axis| {
            let difference = f64x8::load_array_ref(simd, &queries[axis]) - point[axis];
            match shape.period(axis) {
                Some(period) => difference.abs().min(f64x8::splat(simd, period) - difference.abs()),
                None => difference,
            }
        }
    }
}

struct Squares<'a> {
    pairs: Pairs<'a>,
    out: &'a mut [Lanes],
}

impl Job for Squares<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, shape: impl Shape) {
        for (out, &position) in self.out.iter_mut().zip(self.pairs.positions) {
            *out = lane_square(shape, self.pairs.differences(simd, shape, position)).to_array();
        }
    }
}

struct Costs<'a> {
    pairs: Pairs<'a>,
    slopes: [f64; 2],
    out: &'a mut [Lanes],
}

impl Job for Costs<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, shape: impl Shape) {
        for (out, &position) in self.out.iter_mut().zip(self.pairs.positions) {
            let differences = self.pairs.differences(simd, shape, position);
            let mut cost = lane_length(shape, 0, differences) * self.slopes[0];
            if shape.axes() > shape.state_axes() {
                cost += lane_length(shape, 1, differences) * self.slopes[1];
            }
            *out = cost.to_array();
        }
    }
}

struct Weigh<'a> {
    weigher: &'a Weigher<'a>,
    squares: &'a mut [Lanes],
}

impl Job for Weigh<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _simd: S, _shape: impl Shape) {
        self.weigher.kernel.weigh_squares(self.weigher.bandwidth, self.squares.as_flattened_mut());
    }
}

struct Sift<'a> {
    weigher: &'a Weigher<'a>,
    candidates: &'a [u32],
    squares: &'a mut [Lanes],
    tally: &'a mut Tally,
    positions: &'a mut Vec<u32>,
    masks: &'a mut Vec<u8>,
}

impl Job for Sift<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, _shape: impl Shape) {
        let Self { weigher, candidates, squares, tally, positions, masks } = self;
        let mut nearest = f64x8::load_array(simd, tally.nearest_square);
        for square in squares.iter() {
            nearest = nearest.min(f64x8::load_array_ref(simd, square));
        }
        weigher.kernel.weigh_squares(weigher.bandwidth, squares.as_flattened_mut());
        let mut total = f64x8::load_array(simd, tally.total);
        let (mut kept, mut kept_masks, mut length) = ([0; BATCH], [0; BATCH], 0);
        let counts = weigher.sample.counts.as_deref();
        for (weights, &position) in squares.iter().zip(candidates) {
            let weights = f64x8::load_array_ref(simd, weights);
            total += counts.map_or(weights, |counts| weights * counts[position as usize]);
            let mask = weights.simd_gt(0.0).to_bitmask() as u8;
            (kept[length % BATCH], kept_masks[length % BATCH]) = (position, mask);
            length += usize::from(mask != 0);
        }
        positions.extend_from_slice(&kept[..length]);
        masks.extend_from_slice(&kept_masks[..length]);
        *tally = Tally { total: total.to_array(), nearest_square: nearest.to_array() };
    }
}

/// Sums for both values, over the even entries and over the odd, so that no addition waits for
/// the one before.
#[derive(Default)]
struct Sums([[Lanes; 2]; 2]);

impl Sums {
    /// Adds the values of each position, times `weights(entry, position)`.
    #[inline(always)]
    fn add<S: Simd>(
        self,
        simd: S,
        positions: &[u32],
        values: &[[f64; 2]],
        mut weights: impl FnMut(usize, u32) -> f64x8<S>,
    ) -> Self {
        let [[a, b], [c, d]] = self.0;
        let mut even = [f64x8::load_array(simd, a), f64x8::load_array(simd, b)];
        let mut odd = [f64x8::load_array(simd, c), f64x8::load_array(simd, d)];
        macro_rules! add {
            ($sums:ident, $entry:expr, $position:expr) => {
                let (weights, values) = (weights($entry, $position), &values[$position as usize]);
                $sums =
                    [weights.mul_add(values[0], $sums[0]), weights.mul_add(values[1], $sums[1])];
            };
        }
        let (pairs, rest) = positions.as_chunks::<2>();
        for (pair, &[first, second]) in pairs.iter().enumerate() {
            add!(even, 2 * pair, first);
            add!(odd, 2 * pair + 1, second);
        }
        if let &[last] = rest {
            add!(even, 2 * pairs.len(), last);
        }
        Self([[even[0].to_array(), even[1].to_array()], [odd[0].to_array(), odd[1].to_array()]])
    }

    #[inline(always)]
    fn total(self) -> [Lanes; 2] {
        let [mut even, odd] = self.0;
        even.as_flattened_mut()
            .iter_mut()
            .zip(odd.as_flattened())
            .for_each(|(sum, odd)| *sum += odd);
        even
    }
}

struct Dot<'a> {
    weights: &'a [Lanes],
    positions: &'a [u32],
    values: &'a [[f64; 2]],
    sums: Sums,
}

impl Job for Dot<'_> {
    type Output = Sums;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, _shape: impl Shape) -> Sums {
        self.sums.add(
            simd,
            self.positions,
            self.values,
            #[inline(always)]
            |entry, _| f64x8::load_array_ref(simd, &self.weights[entry]),
        )
    }
}

struct Pack<'a> {
    weights: &'a [Lanes],
    masks: &'a [u8],
    out: &'a mut [f64],
}

impl Job for Pack<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, _shape: impl Shape) -> usize {
        let mut written = 0;
        for (weights, &mask) in self.weights.iter().zip(self.masks) {
            let lanes = mask64x8::from_bitmask(simd, mask.into());
            let packed = f64x8::load_array_ref(simd, weights).compress(lanes);
            packed.store_slice(&mut self.out[written..written + LANES]);
            written += mask.count_ones() as usize;
        }
        written
    }
}

struct PackedDot<'a> {
    weights: &'a [f64],
    masks: &'a [u8],
    positions: &'a [u32],
    values: &'a [[f64; 2]],
}

impl Job for PackedDot<'_> {
    type Output = [Lanes; 2];

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, _shape: impl Shape) -> [Lanes; 2] {
        let (masks, mut read) = (&self.masks[..self.positions.len()], 0);
        let sums = Sums::default().add(
            simd,
            self.positions,
            self.values,
            #[inline(always)]
            |entry, _| {
                let packed = f64x8::from_slice(simd, &self.weights[read..read + LANES]);
                read += masks[entry].count_ones() as usize;
                packed.expand(mask64x8::from_bitmask(simd, masks[entry].into()))
            },
        );
        sums.total()
    }
}

/// [`Squares`], [`Weigh`] and [`Dot`] in one loop.
struct EpanechnikovSum<'a> {
    pairs: Pairs<'a>,
    limit: f64,
    values: &'a [[f64; 2]],
}

impl Job for EpanechnikovSum<'_> {
    type Output = [Lanes; 2];

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, shape: impl Shape) -> [Lanes; 2] {
        let (zero, limit) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, self.limit));
        let sums = Sums::default().add(
            simd,
            self.pairs.positions,
            self.values,
            #[inline(always)]
            |_, at| (limit - lane_square(shape, self.pairs.differences(simd, shape, at))).max(zero),
        );
        sums.total()
    }
}
