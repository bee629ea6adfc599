//! Following the weight forward, to find where it goes and where it leaves the data.

use std::f64::consts::TAU;

use control_core::shortest_arc;

use super::backward::View;
use super::block::Source;
use super::weights::{BATCH, Lanes};
use super::{Plan, Visit};
use crate::index::LANES;
use crate::memory::ones;
use crate::sample::Sample;
use crate::{Error, NEGLIGIBLE_SHARE, Uncovered, Waypoint};

/// Weight that ends at a query with no sample within the bandwidth.
struct Loss {
    stage: usize,
    block: usize,
    member: u32,
    distance: Option<f64>,
    share: f64,
}

impl Plan<'_> {
    /// Moves the weight of `start` through the stages. `passed` is
    /// told what each row takes of it at a stage. Weight at an uncovered query goes on from the
    /// row that `lost` names, if any.
    fn flow(
        &self,
        sample: &Sample<'_>,
        start: usize,
        mut passed: impl FnMut(usize, u32, f64),
        mut lost: impl FnMut(Loss, Option<u32>) -> Option<u32>,
    ) -> Result<(), Error> {
        let packer = self.packer(sample);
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
                            Source::Starts => f64::from(members[lane] as usize == start),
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
                        let loss = Loss { stage, block: number, member, distance, share };
                        if let Some(at) = lost(loss, orphan.nearest) {
                            next[at as usize] += share;
                            passed(stage, at, share);
                        }
                    }
                    let own: Lanes = std::array::from_fn(|l| own[l] * view.tile.normaliser[l]);
                    for positions in view.positions.chunks(BATCH) {
                        let weights = &mut scratch.buffers[0][..positions.len()];
                        view.weigher.weigh(view.queries, positions, weights);
                        for (&at, weights) in positions.iter().zip(&*weights) {
                            let share: f64 = weights.iter().zip(own).map(|(w, own)| w * own).sum();
                            next[at as usize] += sample.count(at) * share;
                            passed(stage, at, sample.count(at) * share);
                        }
                    }
                }
            }
            std::mem::swap(&mut shares, &mut next);
        }
        Ok(())
    }

    /// The mean path of the weight from the first start.
    pub(crate) fn waypoints(&self, sample: &Sample<'_>) -> Result<Vec<Waypoint>, Error> {
        let (metric, next) = (&self.evaluator.states, sample.tables()[2]);
        // For each stage: its reward, the share that goes on, and its sum along each axis. On a
        // periodic one that is a sum of points on a circle.
        let mut sums = vec![(0.0, 0.0, vec![[0.0; 2]; next.width]); self.stages.len()];
        let passed = |stage: usize, at: u32, share: f64| {
            let (reward, going_on, places) = &mut sums[stage];
            *reward += share * sample.rewards[at as usize];
            if share > 0.0 && !sample.is_terminal(at) {
                *going_on += share;
                let end = next.row(sample.index.row(at));
                for (axis, (place, &x)) in places.iter_mut().zip(end).enumerate() {
                    let (a, b) = metric.period(axis).map_or((x, 0.0), |p| (TAU * x / p).sin_cos());
                    *place = [place[0] + share * a, place[1] + share * b];
                }
            }
        };
        self.flow(sample, 0, passed, |_, nearest| nearest)?;
        let mut here = Waypoint { state: self.question.starts.row(0).to_vec(), earned: 0.0 };
        let (mut path, mut factor) = (vec![here.clone()], 1.0);
        for (reward, going_on, places) in sums {
            here.earned += factor * reward;
            factor *= self.evaluator.discount;
            for (axis, (x, [a, b])) in here.state.iter_mut().zip(places).enumerate() {
                *x = match metric.period(axis) {
                    _ if going_on == 0.0 => *x,
                    Some(period) => *x + shortest_arc(a.atan2(b) / TAU * period - *x, period),
                    None => a / going_on,
                };
            }
            path.push(here.clone());
            if going_on == 0.0 {
                break;
            }
        }
        Ok(path)
    }

    /// The uncovered query that takes the most of the weight of `start`.
    pub(crate) fn worst_query(
        &self,
        sample: &Sample<'_>,
        start: usize,
        total_share: f64,
    ) -> Result<Option<Uncovered>, Error> {
        let mut losses = Vec::new();
        let lost = |loss, _| {
            losses.push(loss);
            None
        };
        self.flow(sample, start, |_, _, _| {}, lost)?;
        let unlogged_first =
            |loss: &Loss| (loss.distance.is_none() && loss.share >= NEGLIGIBLE_SHARE, loss.share);
        let worst =
            losses.iter().reduce(|a, b| if unlogged_first(b) > unlogged_first(a) { b } else { a });
        let Some(&Loss { stage, block, member, distance, share }) = worst else { return Ok(None) };
        let [state, action] = self.packer(sample).query(&self.blocks[block], member)?;
        let bandwidth = self.bandwidth;
        Ok(Some(Uncovered { start, stage, state, action, distance, share, total_share, bandwidth }))
    }
}
