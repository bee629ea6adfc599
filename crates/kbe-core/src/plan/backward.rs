//! Recursions from the last stage to the first, each carrying two numbers a row.

use control_core::Interval;
use rayon::prelude::*;

use super::block::{Body, Orphan, Scratch, Source, TILES, Tile};
use super::weights::{BATCH, Lanes, Weigher};
use super::{Plan, Visit};
use crate::index::LANES;
use crate::memory::{Scatter, ones, prefetch, prefetch_run, zeroed};
use crate::sample::Sample;
use crate::{Error, Estimate, NEGLIGIBLE_SHARE};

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
    kept: Option<&'a [f64]>,
    pub(super) orphans: &'a [Orphan],
}

impl<'a> View<'a> {
    #[inline]
    pub(super) fn new(
        weigher: Weigher<'a>,
        body: &'a Body,
        number: usize,
        kept: Option<&'a [f64]>,
    ) -> Self {
        let (tile, dims) = (&body.tiles[number], weigher.sample.space().dims());
        let [from, to] = [number, number + 1].map(|n| body.orphans.partition_point(|o| o.tile < n));
        Self {
            weigher,
            tile,
            queries: &body.queries[number * dims..][..dims],
            positions: &body.positions[tile.neighbours.clone()],
            masks: &body.masks[tile.neighbours.clone()],
            kept: kept.map(|weights| &weights[tile.first_weight..]),
            orphans: &body.orphans[from..to],
        }
    }

    /// Starts to fetch what the tile after this one, which is `number`, will read.
    #[inline]
    fn prefetch_next(&self, body: &Body, number: usize, values: &[[f64; 2]]) {
        let (dims, end) = (self.queries.len(), self.tile.neighbours.end);
        let Some(next) = body.tiles.get(number + 1) else { return };
        prefetch(&next.normaliser, LANES / 2);
        prefetch(&next.nearest, LANES / 2);
        prefetch(&body.tiles, number + 2);
        prefetch_run(&body.positions, next.neighbours.end, 96);
        let points = self.weigher.sample.index.points();
        let ahead = &body.positions[end..next.neighbours.end.min(end + BATCH)];
        if let Some(weights) = self.kept {
            prefetch_run(weights, 512, (next.first_weight - self.tile.first_weight).min(512));
            ahead.iter().step_by(2).for_each(|&at| prefetch(values, at as usize));
            return;
        }
        prefetch_run(&body.queries, (number + 1) * dims, dims);
        for &at in ahead.iter().step_by(3) {
            prefetch(values, at as usize);
            prefetch(points, at as usize * dims);
        }
    }

    /// Σ_l k_l × value_l, of values already multiplied by their rows' counts.
    #[inline]
    fn average(&self, values: &[[f64; 2]], scratch: &mut Scratch) -> [Lanes; 2] {
        let (buffer, kept) = (&mut scratch.buffers[0], self.kept.map(|kept| (self.masks, kept)));
        let mut sums = self.weigher.sum(self.queries, self.positions, kept, values, buffer);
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
        let mut values = zeroed([0.0; 2], sample.index.positions());
        values.par_chunks_mut(1 << 15).enumerate().for_each(|(chunk, values)| {
            let positions = (chunk as u32) << 15..;
            values.iter_mut().zip(positions).for_each(|(out, at)| *out = store(at, [0.0; 2]));
        });
        let mut results = vec![[0.0; 2]; self.question.starts.rows];
        let (packer, horizon) = (self.packer(sample), self.stages.len());
        let most_visits = self.stages.iter().map(|visits| visits.len()).max().unwrap_or(0);
        let mut made = zeroed([0.0; LANES], most_visits * 2 * TILES);
        let made = made.as_chunks_mut::<2>().0.as_chunks_mut::<TILES>().0;
        for (stage, visits) in self.stages.iter().enumerate().rev() {
            let make =
                |&Visit { block, tiles }: &Visit, made: &mut [_; TILES], scratch: &mut Scratch| {
                    let block = &self.blocks[block];
                    let body = packer.body(block, scratch)?;
                    let kept = block.stored_at.map(|at| &self.weights[at..]);
                    for tile in ones(tiles.into()) {
                        let view = View::new(packer.weigher, &body, tile, kept);
                        view.prefetch_next(&body, tile, &values);
                        made[tile] = step(stage, &view, &values, scratch);
                    }
                    Ok::<(), Error>(())
                };
            visits.par_chunks(4).zip(made.par_chunks_mut(4)).try_for_each(|(visits, made)| {
                self.evaluator.report("summing", horizon - 1 - stage, horizon)?;
                let mut both = visits.iter().zip(made);
                self.pool
                    .with(|scratch| both.try_for_each(|(visit, made)| make(visit, made, scratch)))
            })?;
            let (rows, starts) = (Scatter::new(&mut values), Scatter::new(&mut results));
            visits.par_iter().zip(&*made).with_min_len(16).for_each(|(visit, made)| {
                let block = &self.blocks[visit.block];
                for tile in ones(visit.tiles.into()) {
                    let ([first, second], used) =
                        (&made[tile], block.used[tile].count_ones() as usize);
                    for (lane, &member) in block.members[tile].iter().enumerate().take(used) {
                        let pair = [first[lane], second[lane]];
                        match block.source {
                            Source::Rows => rows.set(member as usize, store(member, pair)),
                            Source::Starts => starts.set(member as usize, pair),
                        }
                    }
                }
            });
        }
        Ok(results)
    }

    /// Eq. (13) and (63). Beside each value goes the share of its weight that is uncovered or, if
    /// `distances`, the sum of the distances to the data.
    fn returns(&self, sample: &Sample<'_>, distances: bool) -> Result<Vec<[f64; 2]>, Error> {
        let discount = self.evaluator.discount;
        let sums = self.recurse(
            sample,
            |at, [value, beside]| {
                let count = sample.count(at);
                [count * (sample.rewards[at as usize] + discount * value), count * beside]
            },
            |_, view, later, scratch| {
                let [values, mut beside] = view.average(later, scratch);
                match distances {
                    true => {
                        beside.iter_mut().zip(view.tile.nearest).for_each(|(sum, own)| *sum += own)
                    }
                    false => view.orphans.iter().for_each(|orphan| beside[orphan.lane] = 1.0),
                }
                [values, beside]
            },
        )?;
        if sums.iter().all(|[value, _]| value.is_finite()) {
            Ok(sums)
        } else {
            Err(Error::Overflow)
        }
    }

    /// A recursion that only averages, with `amend` applied to each tile's means.
    fn expect(
        &self,
        sample: &Sample<'_>,
        amend: impl Fn(&View<'_>, &mut [Lanes; 2]) + Sync,
    ) -> Result<Vec<[f64; 2]>, Error> {
        self.recurse(
            sample,
            |at, numbers| numbers.map(|number| sample.count(at) * number),
            |_, view, later, scratch| {
                let mut means = view.average(later, scratch);
                amend(view, &mut means);
                means
            },
        )
    }

    /// The estimates. Their distances to the data are there only once `measure` has been called,
    /// since they may take a pass of their own.
    pub(crate) fn estimates(&self, sample: &Sample<'_>) -> Result<Vec<Estimate>, Error> {
        let (plain, stages) = (self.is_plain(), self.stages.len() as f64);
        let estimate = |[value, beside]: [f64; 2]| match plain {
            true => Estimate { value, distance_to_data: beside / stages, uncovered_share: 0.0 },
            false => Estimate { value, distance_to_data: 0.0, uncovered_share: beside.min(1.0) },
        };
        Ok(self.returns(sample, plain)?.into_iter().map(estimate).collect())
    }

    /// Whether all the weight is covered, and goes through every stage.
    fn is_plain(&self) -> bool {
        self.orphans == 0 && self.evaluator.log.terminals.is_none()
    }

    /// Completes this plan's [`estimates`](Self::estimates).
    pub(crate) fn measure(
        &self,
        sample: &Sample<'_>,
        estimates: &mut [Estimate],
    ) -> Result<(), Error> {
        if self.is_plain() {
            return Ok(());
        }
        let sums = self.expect(sample, |view, [distances, stages]| {
            distances.iter_mut().zip(view.tile.nearest).for_each(|(sum, own)| *sum += own);
            stages.iter_mut().for_each(|count| *count += 1.0);
        })?;
        for (estimate, [distance, stages]) in estimates.iter_mut().zip(sums) {
            estimate.distance_to_data = distance / stages;
        }
        Ok(())
    }

    /// A distance beyond which a negligible share of any start's weight has its nearest sample.
    /// There is none if the weight meets an action that was never logged.
    pub(crate) fn distance_to_cover(&self, sample: &Sample<'_>) -> Result<Option<f64>, Error> {
        // Markov's inequality, on a power so high that it overshoots by 7% at most.
        const POWER: i32 = 400;
        let sums = self.expect(sample, |view, [unlogged, moments]| {
            for &Orphan { lane, nearest, .. } in view.orphans {
                moments[lane] += (view.tile.nearest[lane] / self.farthest).max(0.25).powi(POWER);
                unlogged[lane] += f64::from(nearest.is_none());
            }
        })?;
        let [unlogged, moment] =
            [0, 1].map(|at| sums.iter().map(|pair| pair[at]).fold(0.0, f64::max));
        // Distances below a quarter of the farthest were raised to that, and tell nothing.
        let share = if moment > 1e-230 {
            (moment / NEGLIGIBLE_SHARE).powf(f64::from(POWER).recip())
        } else {
            0.0
        };
        Ok((unlogged < NEGLIGIBLE_SHARE).then_some(self.farthest * share.min(1.01)))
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
