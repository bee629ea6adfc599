//! Which queries the starts reach at each stage, and which rows answer each of them.
//!
//! A forward pass builds the [`Plan`]. A query is searched once, however many stages share its
//! action. The estimate and its bounds are then backward passes over the plan.

mod backward;
mod block;
mod forward;
mod groups;
mod weights;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use control_core::Policy;
use rayon::prelude::*;

pub(crate) use self::backward::StageCost;
use self::block::{Block, Packer, Scratch, Source};
use self::weights::Weigher;
use crate::index::{LANES, Table};
use crate::memory::{Pool, ones, zeroed};
use crate::sample::Sample;
use crate::{Coverage, Error, Evaluator};

/// Memory for neighbour lists, unless the log is huge. Beyond it they are searched again on each use.
const LIST_BYTES: usize = 512 << 20;
/// Memory for weights. Beyond the cache's size, computing them again is as fast.
const WEIGHT_BYTES: usize = 32 << 20;

/// A policy, and the states to evaluate it from.
#[derive(Clone, Copy)]
pub(crate) struct Question<'a> {
    pub(crate) policy: &'a dyn Policy,
    pub(crate) starts: Table<'a>,
    /// Whether start number t enters at stage t, and not all at stage 0.
    pub(crate) staggered: bool,
}

/// A block, and the tiles of it that a stage needs.
#[derive(Debug, Clone, Copy)]
struct Visit {
    block: usize,
    tiles: u32,
}

/// The blocks made at one stage, and the positions in them, as words of a bit set.
struct Cohort {
    blocks: std::ops::Range<usize>,
    words: Vec<(usize, u64)>,
}

/// The queries made so far for all the stages at which the policy is the same.
#[derive(Default)]
struct Known {
    positions: Vec<u64>,
    cohorts: Vec<Cohort>,
}

pub(crate) struct Plan<'a> {
    evaluator: &'a Evaluator<'a>,
    pub(crate) question: Question<'a>,
    pub(crate) bandwidth: f64,
    blocks: Vec<Block>,
    stages: Vec<Arc<[Visit]>>,
    weights: Vec<f64>,
    pool: Pool<Scratch>,
    list_bytes: usize,
    queries: u64,
    pairs: u64,
    orphans: u64,
    /// The greatest distance from a query to its nearest sample, if that is beyond the bandwidth.
    farthest: f64,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(
        evaluator: &'a Evaluator<'a>,
        sample: &mut Sample<'_>,
        question: Question<'a>,
        bandwidth: f64,
    ) -> Result<Self, Error> {
        Self::within(LIST_BYTES.max(160 * sample.rows()), evaluator, sample, question, bandwidth)
    }

    fn within(
        list_bytes: usize,
        evaluator: &'a Evaluator<'a>,
        sample: &mut Sample<'_>,
        question: Question<'a>,
        bandwidth: f64,
    ) -> Result<Self, Error> {
        let mut plan = Self {
            evaluator,
            question,
            bandwidth,
            blocks: Vec::new(),
            stages: Vec::new(),
            weights: Vec::new(),
            pool: Pool::default(),
            list_bytes,
            queries: 0,
            pairs: 0,
            orphans: 0,
            farthest: bandwidth,
        };
        plan.reach(sample)?;
        plan.store_weights(sample);
        Ok(plan)
    }

    pub(crate) fn coverage(&self) -> Coverage {
        let mean_neighbours = self.pairs as f64 / self.queries as f64;
        Coverage { queries: self.queries, uncovered: self.orphans, mean_neighbours }
    }

    fn packer<'s>(&'s self, sample: &'s Sample<'s>) -> Packer<'s> {
        let weigher = Weigher { sample, kernel: &self.evaluator.kernel, bandwidth: self.bandwidth };
        Packer { weigher, policy: self.question.policy, starts: self.question.starts }
    }

    fn reach(&mut self, sample: &mut Sample<'_>) -> Result<(), Error> {
        let Question { policy, starts, staggered } = self.question;
        let horizon = self.evaluator.horizon;
        let likes: Vec<usize> = (0..horizon).map(|t| policy.first_stage_like(t).min(t)).collect();
        let mut last_use = vec![0; horizon];
        likes.iter().enumerate().for_each(|(stage, &like)| last_use[like] = stage);
        let mut known: Vec<Known> = likes.iter().map(|_| Known::default()).collect();
        let (mut reached, mut settled) = (Vec::<u64>::new(), false);
        for (stage, &like) in likes.iter().enumerate() {
            self.evaluator.report("searching", stage, horizon)?;
            if settled && like == likes[stage - 1] {
                self.stages.push(self.stages[stage - 1].clone());
                continue;
            }
            let known = &mut known[like];
            let mut visits = self.revisit(sample, known, &reached)?;
            let first_new = self.blocks.len();
            known.positions.resize(reached.len(), 0);
            let fresh = reached.iter().zip(&mut known.positions).enumerate();
            let words: Vec<(usize, u64)> = fresh
                .map(|(at, (reached, known))| {
                    (at, reached & !std::mem::replace(known, *known | reached))
                })
                .filter(|(_, bits)| *bits != 0)
                .collect();
            let mut members = Vec::new();
            for &(at, bits) in &words {
                members.extend(ones(bits).map(|bit| (64 * at + bit) as u32));
            }
            self.add_blocks(sample, Source::Rows, stage, &members)?;
            known.cohorts.push(Cohort { blocks: first_new..self.blocks.len(), words });
            if last_use[like] == stage {
                *known = Known::default();
            }
            let entering = match stage {
                _ if staggered => stage..starts.rows.min(stage + 1),
                0 => 0..starts.rows,
                _ => 0..0,
            };
            let members: Vec<u32> = entering.map(|start| start as u32).collect();
            self.add_blocks(sample, Source::Starts, stage, &members)?;
            visits.extend((first_new..self.blocks.len()).map(|block| Visit {
                block,
                tiles: u32::MAX >> (32 - self.blocks[block].used.len()),
            }));
            self.stages.push(visits.into());
            let next = self.take_marks(sample);
            settled = stage > 0 && !staggered && next == reached;
            reached = next;
        }
        Ok(())
    }

    /// The positions marked since the last call, less the terminal ones.
    fn take_marks(&self, sample: &Sample<'_>) -> Vec<u64> {
        let mut all = vec![0; sample.index.positions().div_ceil(64)];
        for scratch in self.pool.idle().iter_mut() {
            all.iter_mut()
                .zip(&mut scratch.marks)
                .for_each(|(all, own)| *all |= std::mem::take(own));
        }
        all.iter_mut().zip(&sample.terminal).for_each(|(all, terminal)| *all &= !terminal);
        all
    }

    /// Visits the known tiles that hold a reached query, and marks their neighbours.
    fn revisit(
        &self,
        sample: &Sample<'_>,
        known: &Known,
        reached: &[u64],
    ) -> Result<Vec<Visit>, Error> {
        let touched =
            |cohort: &&Cohort| cohort.words.iter().any(|&(at, bits)| reached[at] & bits != 0);
        let blocks: Vec<usize> =
            known.cohorts.iter().filter(touched).flat_map(|cohort| cohort.blocks.clone()).collect();
        let packer = self.packer(sample);
        let visit = |number: usize, scratch: &mut Scratch| {
            let block = &self.blocks[number];
            let (mut active, mut tiles) = ([0; block::TILES], 0);
            for (tile, (members, used)) in block.members.iter().zip(&block.used).enumerate() {
                let bit = |&at: &u32| (reached[at as usize / 64] >> (at % 64) & 1) as u8;
                active[tile] = members.iter().rfold(0, |lanes, at| lanes << 1 | bit(at)) & used;
                tiles |= u32::from(active[tile] != 0) << tile;
            }
            if tiles != 0 {
                let body = packer.body(block, scratch)?;
                scratch.marks.resize(sample.index.positions().div_ceil(64), 0);
                for tile in ones(tiles.into()) {
                    body.mark(tile, active[tile], block.used[tile], &mut scratch.marks);
                }
            }
            Ok(Visit { block: number, tiles })
        };
        let groups: Vec<Result<Vec<Visit>, Error>> = (blocks.par_chunks(8))
            .map(|group| {
                self.pool.with(|scratch| group.iter().map(|&at| visit(at, scratch)).collect())
            })
            .collect();
        let mut visits = Vec::new();
        for group in groups {
            visits.extend(group?.into_iter().filter(|visit| visit.tiles != 0));
        }
        Ok(visits)
    }

    /// Makes blocks of new queries, finds their neighbours, and marks those.
    fn add_blocks(
        &mut self,
        sample: &mut Sample<'_>,
        source: Source,
        stage: usize,
        members: &[u32],
    ) -> Result<(), Error> {
        if members.is_empty() {
            return Ok(());
        }
        // Rows near in position have next states near each other, so each part packs well alone.
        let most = if source == Source::Rows { 1 << 14 } else { 1 << 16 };
        let parts = members
            .len()
            .div_ceil(most)
            .next_multiple_of(1 + usize::from(members.len() > 512 && source == Source::Rows));
        let packer = self.packer(sample);
        let packed: Vec<_> = (members.par_chunks(members.len().div_ceil(parts)))
            .map(|part| self.pool.with(|scratch| packer.pack(source, stage, part, scratch)))
            .collect();
        let (mut waiting, mut unbuilt) = (Vec::new(), Vec::new());
        for part in packed {
            let (blocks, buckets) = part?;
            waiting.extend(blocks);
            unbuilt.extend(buckets);
        }
        sample.build(Some(unbuilt));
        self.queries += members.len() as u64;
        loop {
            let (packer, spent) = (self.packer(sample), AtomicUsize::new(0));
            let fill = |block: &mut Block, scratch: &mut Scratch| {
                let body = block.body.as_mut()?;
                packer.fill(body, &block.used, scratch).then_some(())?;
                scratch.marks.resize(sample.index.positions().div_ceil(64), 0);
                for (tile, &used) in block.used.iter().enumerate() {
                    body.mark(tile, used, used, &mut scratch.marks);
                }
                let distances = body.orphans.iter().map(|o| body.tiles[o.tile].nearest[o.lane]);
                let counts = (body.pairs, body.orphans.len() as u64, distances.fold(0.0, f64::max));
                if spent.fetch_add(body.bytes(), Ordering::Relaxed) + body.bytes() > self.list_bytes
                {
                    block.body = None;
                }
                Some(counts)
            };
            let filled: Vec<Result<_, Error>> = (waiting.par_iter_mut().with_max_len(4))
                .map(|block| {
                    self.evaluator.report("searching", stage, self.evaluator.horizon)?;
                    Ok(self.pool.with(|scratch| fill(block, scratch)))
                })
                .collect();
            self.list_bytes = self.list_bytes.saturating_sub(spent.into_inner());
            for (block, counts) in std::mem::take(&mut waiting).into_iter().zip(filled) {
                let Some((pairs, orphans, farthest)) = counts? else {
                    waiting.push(block);
                    continue;
                };
                (self.pairs, self.orphans) = (self.pairs + pairs, self.orphans + orphans);
                self.farthest = self.farthest.max(farthest);
                self.blocks.push(block);
            }
            if waiting.is_empty() {
                return Ok(());
            }
            sample.build(None);
        }
    }

    /// Stores the weights of the blocks that are used most.
    fn store_weights(&mut self, sample: &Sample<'_>) {
        if self.packer(sample).weigher.is_cheap() {
            return;
        }
        let mut uses = vec![0.0; self.blocks.len()];
        for Visit { block, tiles } in self.stages.iter().flat_map(|visits| visits.iter()) {
            uses[*block] += f64::from(tiles.count_ones()) / self.blocks[*block].used.len() as f64;
        }
        let mut chosen: Vec<usize> = (0..uses.len()).filter(|&block| uses[block] >= 3.0).collect();
        chosen.sort_by(|&a, &b| uses[b].total_cmp(&uses[a]));
        let mut length = 0;
        chosen.retain(|&number| {
            let block = &mut self.blocks[number];
            let Some(body) = &block.body else { return false };
            let fits = (length + body.weights) * size_of::<f64>() <= WEIGHT_BYTES;
            if fits {
                block.stored_at = Some(length);
                length += body.weights + LANES;
            }
            fits
        });
        let mut weights = zeroed(0.0, length);
        let mut rest = &mut weights[..];
        let bodies = chosen.iter().filter_map(|&block| self.blocks[block].body.as_ref());
        let sites: Vec<_> = bodies
            .map(|body| (body, rest.split_off_mut(..body.weights + LANES).unwrap_or_default()))
            .collect();
        let (weigher, dims) = (self.packer(sample).weigher, sample.space().dims());
        sites.into_par_iter().for_each(|(body, out)| {
            self.pool.with(|scratch| {
                for (tile, queries) in body.tiles.iter().zip(body.queries.chunks(dims)) {
                    let own = (
                        &body.positions[tile.neighbours.clone()],
                        &body.masks[tile.neighbours.clone()],
                    );
                    weigher.pack(
                        queries,
                        own,
                        &mut scratch.buffers[0],
                        &mut out[tile.first_weight..],
                    );
                }
            });
        });
        self.weights = weights;
    }
}

#[cfg(test)]
mod tests {
    use control_core::{Feedback, Transitions};
    use ndarray::{Array1, Array2};

    use super::*;
    use crate::memory::mix;

    #[test]
    fn dropping_every_list_changes_no_bit() -> Result<(), Error> {
        let random = |seed, width| {
            let unit = |(row, axis)| mix(mix(seed, row as u64), axis as u64) as f64 / 2e19;
            Array2::from_shape_fn((3000, width), unit)
        };
        let (states, starts) = (random(1, 2), random(3, 2));
        let rewards = Array1::from_iter(states.column(0).iter().copied());
        let log = Transitions::new(states.clone(), random(2, 1), rewards, states * 0.9)?;
        let (evaluator, policy) = (Evaluator::new(&log, 9)?, Feedback::new(|x, u| u[0] = x[1]));
        let question =
            Question { policy: &policy, starts: Table::new(starts.view()), staggered: false };
        let run = |list_bytes| {
            let mut sample = evaluator.sample()?;
            let plan = Plan::within(list_bytes, &evaluator, &mut sample, question, 0.09)?;
            assert!(plan.orphans > 0 && plan.weights.is_empty() == (list_bytes == 0));
            plan.estimates(&sample)
        };
        assert_eq!(run(0)?, run(LIST_BYTES)?);
        Ok(())
    }
}
