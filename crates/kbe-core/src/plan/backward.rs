//! Recursions from the last stage to the first, each carrying two numbers a row.

use control_core::Interval;
use rayon::prelude::*;

use super::block::{Body, Orphan, Scratch, Source, Tile};
use super::weights::{BATCH, Lanes, Weigher};
use super::{Plan, Visit};
use crate::index::LANES;
use crate::memory::{Scatter, ones, zeroed};
use crate::sample::Sample;
use crate::{Error, Estimate};

/// What it costs at one stage to let a row stand in for a query (c_l): a slope for the state
/// distance, one for the action distance, and a part for noise.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StageCost {
    pub(crate) slopes: [f64; 2],
    pub(crate) noise: f64,
}

/// One tile, as a recursion sees it.
pub(super) struct View<'a> {
    pub(super) weigher: Weigher<'a>,
    pub(super) tile: &'a Tile,
    pub(super) queries: &'a [Lanes],
    pub(super) positions: &'a [u32],
    masks: &'a [u8],
    kept: Option<&'a [Lanes]>,
    pub(super) orphans: &'a [Orphan],
}

impl<'a> View<'a> {
    pub(super) fn new(
        weigher: Weigher<'a>,
        body: &'a Body,
        number: usize,
        kept: Option<&'a [Lanes]>,
    ) -> Self {
        let (tile, dims) = (&body.tiles[number], weigher.sample.space().dims());
        let [from, to] = [number, number + 1].map(|n| body.orphans.partition_point(|o| o.tile < n));
        Self {
            weigher,
            tile,
            queries: &body.queries[number * dims..][..dims],
            positions: &body.positions[tile.neighbours.clone()],
            masks: &body.masks[tile.neighbours.clone()],
            kept: kept.map(|weights| &weights[tile.neighbours.clone()]),
            orphans: &body.orphans[from..to],
        }
    }

    /// Σ_l k_l × value_l, of values already multiplied by their rows' counts.
    #[inline]
    fn average(&self, values: &[[f64; 2]], scratch: &mut Scratch) -> [Lanes; 2] {
        let buffer = &mut scratch.buffers[0];
        let mut sums = self.weigher.sum(self.queries, self.positions, self.kept, values, buffer);
        for sum in &mut sums {
            sum.iter_mut().zip(&self.tile.normaliser).for_each(|(sum, scale)| *sum *= scale);
        }
        for orphan in self.orphans {
            let Some(nearest) = orphan.nearest else { continue };
            for (sum, value) in sums.iter_mut().zip(values[nearest as usize]) {
                sum[orphan.lane] = value / self.weigher.sample.count(nearest);
            }
        }
        sums
    }

    /// Σ_l k_l c_l.
    fn average_cost(&self, cost: StageCost, scratch: &mut Scratch) -> Lanes {
        let ([weights, costs], mut sums) = (&mut scratch.buffers, [0.0; LANES]);
        for positions in self.positions.chunks(BATCH) {
            self.weigher.weigh(self.queries, positions, &mut weights[..positions.len()]);
            self.weigher.cost(self.queries, positions, cost.slopes, costs);
            for ((&position, weights), costs) in positions.iter().zip(&*weights).zip(&*costs) {
                let count = self.weigher.sample.count(position);
                (0..LANES).for_each(|lane| sums[lane] += count * weights[lane] * costs[lane]);
            }
        }
        let mut means: Lanes = std::array::from_fn(|lane| sums[lane] * self.tile.normaliser[lane]);
        for &Orphan { lane, nearest, .. } in self.orphans {
            means[lane] = nearest.map_or(0.0, |nearest| {
                self.weigher.cost(self.queries, &[nearest], cost.slopes, costs);
                costs[0][lane]
            });
        }
        means.map(|mean| mean + cost.noise)
    }
}

impl Plan<'_> {
    /// Runs a recursion, and returns its two numbers for each start. `step` makes a tile's numbers
    /// from the rows' stored ones, and `store` turns those at a row's next state into the row's.
    fn recurse(
        &self,
        sample: &Sample<'_>,
        store: impl Fn(u32, [f64; 2]) -> [f64; 2] + Sync,
        step: impl Fn(usize, &View<'_>, &[[f64; 2]], &mut Scratch) -> [Lanes; 2] + Sync,
    ) -> Result<Vec<[f64; 2]>, Error> {
        // Eq. (12) and (62): nothing follows the last stage, or a terminal row.
        let last = || {
            let mut values = zeroed([0.0; 2], sample.index.positions());
            values.par_chunks_mut(1 << 15).enumerate().for_each(|(chunk, values)| {
                let positions = (chunk as u32) << 15..;
                values.iter_mut().zip(positions).for_each(|(out, at)| *out = store(at, [0.0; 2]));
            });
            values
        };
        let mut later = last();
        let any_terminal = sample.terminal.iter().any(|&word| word != 0);
        let mut earlier = if any_terminal { last() } else { zeroed([0.0; 2], later.len()) };
        let mut results = vec![[0.0; 2]; self.question.starts.rows];
        let (packer, horizon) = (self.packer(sample), self.stages.len());
        for (stage, visits) in self.stages.iter().enumerate().rev() {
            let (rows, starts) = (Scatter::new(&mut earlier), Scatter::new(&mut results));
            let visit = |&Visit { block, tiles }: &Visit, scratch: &mut Scratch| {
                let block = &self.blocks[block];
                let body = packer.body(block, scratch)?;
                let kept = block.stored_at.map(|at| &self.weights[at..]);
                for tile in ones(tiles.into()) {
                    let view = View::new(packer.weigher, &body, tile, kept);
                    let [first, second] = step(stage, &view, &later, scratch);
                    let used = block.used[tile].count_ones() as usize;
                    for (lane, &member) in block.members[tile].iter().enumerate().take(used) {
                        let pair = [first[lane], second[lane]];
                        match block.source {
                            Source::Rows => rows.set(member as usize, store(member, pair)),
                            Source::Starts => starts.set(member as usize, pair),
                        }
                    }
                }
                Ok::<(), Error>(())
            };
            visits.par_chunks(4).try_for_each(|group| {
                self.evaluator.report("summing", horizon - 1 - stage, horizon)?;
                self.pool.with(|scratch| group.iter().try_for_each(|v| visit(v, scratch)))
            })?;
            std::mem::swap(&mut later, &mut earlier);
        }
        Ok(results)
    }

    /// Eq. (13) and (63), with how far each estimate had to reach for its data.
    pub(crate) fn estimates(&self, sample: &Sample<'_>) -> Result<Vec<Estimate>, Error> {
        let discount = self.evaluator.discount;
        let sums = self.recurse(
            sample,
            |at, [value, distance]| {
                let count = sample.count(at);
                [count * (sample.rewards[at as usize] + discount * value), count * distance]
            },
            |_, view, later, scratch| {
                let [values, distances] = view.average(later, scratch);
                [values, std::array::from_fn(|lane| distances[lane] + view.tile.nearest[lane])]
            },
        )?;
        let mut tallies = vec![[0.0, self.stages.len() as f64]; sums.len()];
        if self.orphans > 0 || self.evaluator.log.terminals.is_some() {
            tallies = self.recurse(
                sample,
                |at, tally| tally.map(|number| sample.count(at) * number),
                |_, view, later, scratch| {
                    let [mut shares, stages] = view.average(later, scratch);
                    view.orphans.iter().for_each(|orphan| shares[orphan.lane] = 1.0);
                    [shares, stages.map(|stages| stages + 1.0)]
                },
            )?;
        }
        let estimate = |([value, distance], [share, stages]): ([f64; 2], [f64; 2])| {
            let uncovered_share = f64::min(share, 1.0);
            let estimate = Estimate { value, distance_to_data: distance / stages, uncovered_share };
            if value.is_finite() { Ok(estimate) } else { Err(Error::Overflow) }
        };
        sums.into_iter().zip(tallies).map(estimate).collect()
    }

    /// The distance bound: E_N(x) = Σ_l k_l (c_l + γ E_{N−1}(y^l)).
    pub(crate) fn distance_bounds(
        &self,
        sample: &Sample<'_>,
        costs: &[StageCost],
    ) -> Result<Vec<Option<f64>>, Error> {
        let discount = self.evaluator.discount;
        let bounds = self.recurse(
            sample,
            |at, [bound, lost]| [sample.count(at) * discount * bound, lost],
            |stage, view, later, scratch| {
                let [bounds, mut lost] = view.average(later, scratch);
                let own = view.average_cost(costs[stage], scratch);
                for orphan in view.orphans.iter().filter(|orphan| orphan.nearest.is_none()) {
                    lost[orphan.lane] = 1.0;
                }
                // The second number flags any path to an action that was never logged.
                [std::array::from_fn(|l| own[l] + bounds[l]), lost.map(|l| f64::from(l > 0.0))]
            },
        )?;
        Ok(bounds
            .into_iter()
            .map(|[e, lost]| (lost == 0.0 && e.is_finite()).then_some(e))
            .collect())
    }

    /// The envelope over each query's neighbours: upper_N(x) = min_l (r^l + γ upper_{N−1}(y^l) + c_l).
    pub(crate) fn envelopes(
        &self,
        sample: &Sample<'_>,
        costs: &[StageCost],
    ) -> Result<Vec<Interval>, Error> {
        let discount = self.evaluator.discount;
        let ends = self.recurse(
            sample,
            |at, ends| ends.map(|end| sample.rewards[at as usize] + discount * end),
            |stage, view, later, scratch| {
                let StageCost { slopes, noise } = costs[stage];
                let (mut lower, mut upper) = ([f64::NEG_INFINITY; LANES], [f64::INFINITY; LANES]);
                let costs = &mut scratch.buffers[0];
                for (positions, masks) in view.positions.chunks(BATCH).zip(view.masks.chunks(BATCH))
                {
                    view.weigher.cost(view.queries, positions, slopes, costs);
                    for ((&at, mask), costs) in positions.iter().zip(masks).zip(&*costs) {
                        let [low, high] = later[at as usize];
                        // Only a lane's own neighbours are sure to be up to date.
                        for lane in 0..LANES {
                            let cost =
                                if mask >> lane & 1 == 1 { costs[lane] } else { f64::INFINITY };
                            let (low, high) = (low - cost, high + cost);
                            lower[lane] = if low > lower[lane] { low } else { lower[lane] };
                            upper[lane] = if high < upper[lane] { high } else { upper[lane] };
                        }
                    }
                }
                [lower.map(|end| end - noise), upper.map(|end| end + noise)]
            },
        )?;
        Ok(ends.into_iter().map(|[lower, upper]| Interval::new(lower, upper)).collect())
    }
}
