//! Following the weight forward, to find where it leaves the data.

use super::backward::View;
use super::block::Source;
use super::weights::{BATCH, Lanes};
use super::{Plan, Visit};
use crate::index::LANES;
use crate::memory::ones;
use crate::sample::Sample;
use crate::{Error, NEGLIGIBLE_SHARE, Uncovered};

/// Weight that ends at a query with no sample within the bandwidth.
struct Loss {
    stage: usize,
    block: usize,
    member: u32,
    distance: Option<f64>,
    share: f64,
}

impl Plan<'_> {
    /// Gives each start the weight `initial(start)`, and lists where weight is lost.
    fn losses(
        &self,
        sample: &Sample<'_>,
        initial: impl Fn(usize) -> f64,
    ) -> Result<Vec<Loss>, Error> {
        let (packer, mut losses) = (self.packer(sample), Vec::new());
        let mut shares = vec![0.0; sample.index.positions()];
        let mut next = shares.clone();
        let mut scratch = self.pool.idle().pop().unwrap_or_default();
        for (stage, visits) in self.stages.iter().enumerate() {
            self.evaluator.report("tracing coverage", stage, self.stages.len())?;
            for &Visit { block: number, tiles } in visits.iter() {
                let block = &self.blocks[number];
                let body = packer.body(block, &mut scratch)?;
                for tile in ones(tiles.into()) {
                    let (members, mut own) = (block.members[tile], [0.0; LANES]);
                    for lane in ones(block.used[tile].into()) {
                        own[lane] = match block.source {
                            Source::Starts => initial(members[lane] as usize),
                            Source::Rows => std::mem::take(&mut shares[members[lane] as usize]),
                        };
                    }
                    // Ignoring this little cannot add up to a share that matters.
                    if own.iter().all(|&share| share < 1e-16 * NEGLIGIBLE_SHARE) {
                        continue;
                    }
                    let view = View::new(packer.weigher, &body, tile, None);
                    for orphan in view.orphans.iter().filter(|orphan| own[orphan.lane] > 0.0) {
                        let (member, share) = (members[orphan.lane], own[orphan.lane]);
                        let distance = orphan.nearest.map(|_| view.tile.nearest[orphan.lane]);
                        losses.push(Loss { stage, block: number, member, distance, share });
                    }
                    let own: Lanes = std::array::from_fn(|l| own[l] * view.tile.normaliser[l]);
                    for positions in view.positions.chunks(BATCH) {
                        let weights = &mut scratch.buffers[0][..positions.len()];
                        view.weigher.weigh(view.queries, positions, weights);
                        for (&at, weights) in positions.iter().zip(&*weights) {
                            let share: f64 = weights.iter().zip(own).map(|(w, own)| w * own).sum();
                            next[at as usize] += sample.count(at) * share;
                        }
                    }
                }
            }
            std::mem::swap(&mut shares, &mut next);
        }
        Ok(losses)
    }

    /// The uncovered query that takes the most of the weight of `start`.
    pub(crate) fn worst_query(
        &self,
        sample: &Sample<'_>,
        start: usize,
        total_share: f64,
    ) -> Result<Option<Uncovered>, Error> {
        let losses = self.losses(sample, |other| f64::from(other == start))?;
        let unlogged_first =
            |loss: &Loss| (loss.distance.is_none() && loss.share >= NEGLIGIBLE_SHARE, loss.share);
        let worst =
            losses.iter().reduce(|a, b| if unlogged_first(b) > unlogged_first(a) { b } else { a });
        let Some(&Loss { stage, block, member, distance, share }) = worst else { return Ok(None) };
        let [state, action] = self.packer(sample).query(&self.blocks[block], member)?;
        let bandwidth = self.bandwidth;
        Ok(Some(Uncovered { start, stage, state, action, distance, share, total_share, bandwidth }))
    }

    /// The distance to cover for the weight now lost to become negligible. None will do if the
    /// weight ends at an action that was never logged.
    pub(crate) fn distance_to_cover(
        &self,
        sample: &Sample<'_>,
        failing: impl Fn(usize) -> bool,
    ) -> Result<Option<f64>, Error> {
        let mut losses = self.losses(sample, |start| f64::from(failing(start)))?;
        let distance = |loss: &Loss| loss.distance.unwrap_or(f64::INFINITY);
        losses.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
        let mut lost = 0.0;
        let decisive = losses.iter().find(|loss| {
            lost += loss.share;
            lost >= NEGLIGIBLE_SHARE
        });
        Ok(decisive.map_or(Some(self.bandwidth), |loss| loss.distance))
    }
}
