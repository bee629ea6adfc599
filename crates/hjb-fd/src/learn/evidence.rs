//! All that a learner has taken in.

use control_core::{Episode, Interval, Progress, Trajectories};

use super::bins::Bins;
use super::exits::Exits;
use super::segments::{Cutter, Segment};
use super::tally::Tally;
use super::{Estimator, Learner, cells};
use crate::model::Pair;
use crate::{Error, Grid, MAX_DIMENSION, Scheme};

/// Holds no number, so that its hull with any interval is that interval.
pub const EMPTY: Interval = Interval::new(f64::INFINITY, f64::NEG_INFINITY);

pub enum Motion {
    Pooled(Bins),
    Single(Tally),
}

/// Something that has just been taken in.
pub enum Event<'a> {
    Segment(&'a Segment),
    Exit(f64),
}

pub struct Evidence {
    pub cutter: Cutter,
    pub motion: Motion,
    /// For rewards that are read at the start of a step, whose rates are those of its middle.
    pub instant_rewards: Option<Bins>,
    pub exits: Exits,
    /// The hull of the logged rewards per unit of time.
    pub rewards: Interval,
    pub segments: usize,
    pub steps_used: usize,
    /// The sum over segments of the cells crossed along the fastest axis.
    pub cells_crossed: f64,
    paces: Vec<f64>,
}

impl Evidence {
    /// No evidence yet, with room for so many `segments`.
    pub fn new(learner: &Learner<'_>, cutter: Cutter, segments: usize) -> Result<Self, Error> {
        let (scheme, with_reward) = (&learner.scheme, learner.reward.is_none());
        let apart =
            with_reward && learner.instant_rewards && learner.estimator == Estimator::Pooled;
        let bins = |with_reward| Bins::new(scheme, cutter.off_level, with_reward, segments);
        let instant_rewards = apart.then(|| bins(true)).transpose()?.map(Bins::for_instant_rewards);
        let motion = match learner.estimator {
            Estimator::Pooled => {
                let bins = bins(with_reward && !apart)?;
                Motion::Pooled(bins.placing_at_start(&learner.shaken_axes()))
            }
            Estimator::SingleSegment => Motion::Single(Tally::new(scheme, learner.estimator)?),
        };
        Ok(Self {
            cutter,
            motion,
            instant_rewards,
            exits: Exits::new(learner)?,
            rewards: EMPTY,
            segments: 0,
            steps_used: 0,
            cells_crossed: 0.0,
            paces: scheme.grid.steps().into_iter().map(f64::recip).collect(),
        })
    }

    /// Takes in `log`, and tells `listen` of each part in turn.
    pub fn read(
        &mut self,
        learner: &Learner<'_>,
        log: &Trajectories,
        mut listen: impl FnMut(Event<'_>, &Exits) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.cutter.check(log)?;
        let episodes = log.episodes().len();
        for (index, episode) in log.episodes().enumerate() {
            let progress = Progress { task: "fitting", fraction: index as f64 / episodes as f64 };
            if index % 1024 == 0 && learner.observer.observe(progress).is_break() {
                return Err(Error::Interrupted);
            }
            self.read_episode(&episode, &mut listen)?;
        }
        Ok(())
    }

    pub fn read_episode(
        &mut self,
        episode: &Episode<'_>,
        mut listen: impl FnMut(Event<'_>, &Exits) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // The exit comes first, so that the last segment's update can already use it.
        if let Some(reward) = episode.exit {
            self.exits.observe(&episode.states[episode.states.len() - self.paces.len()..], reward);
            listen(Event::Exit(reward), &self.exits)?;
        }
        self.cutter.cut(episode, |segment| {
            let used = match &mut self.motion {
                Motion::Pooled(bins) => bins.add(segment),
                Motion::Single(tally) => tally.add(segment).is_some(),
            };
            if !used {
                return Ok(());
            }
            if let Some(bins) = &mut self.instant_rewards {
                bins.add(segment);
            }
            let speeds = segment.rate.iter().zip(&self.paces).map(|(rate, pace)| rate.abs() * pace);
            self.cells_crossed += speeds.fold(0.0, f64::max) * segment.duration;
            (self.segments, self.steps_used) = (self.segments + 1, self.steps_used + segment.steps);
            let rewards = [segment.first_reward, segment.mean_reward].map(Interval::point);
            self.rewards = self.rewards.hull(rewards[0]).hull(rewards[1]);
            listen(Event::Segment(segment), &self.exits)
        })
    }

    /// Whether each pair of `other`, a grid on the axes of `grid`, would have a segment near it.
    pub fn seen(&self, grid: &Grid, other: &Grid, actions: usize) -> Vec<bool> {
        let mut seen = vec![false; other.nodes() * actions];
        let axes = 0..grid.dimension();
        let ratios: Vec<f64> = axes.map(|i| other.cells(i) as f64 / grid.cells(i) as f64).collect();
        let place = |node, within: f64| {
            let along = move |(axis, ratio)| (grid.index(node, axis) as f64 + within) * ratio;
            ratios.iter().enumerate().map(along)
        };
        match &self.motion {
            Motion::Pooled(bins) => {
                let (mut position, mut corners) = (Vec::new(), Vec::new());
                for &(cell, action) in &bins.keys {
                    position.clear();
                    position.extend(place(cell, 0.5));
                    let Some(cell) = cells::enter(other, &mut position) else { continue };
                    cells::around(other, cell, 1, &mut corners);
                    corners.iter().for_each(|&(node, _)| seen[node * actions + action] = true);
                }
            }
            Motion::Single(tally) => {
                for (node, action) in tally.seen() {
                    let nearest = cells::nearest(other, place(node, 0.0));
                    nearest.into_iter().for_each(|node| seen[node * actions + action] = true);
                }
            }
        }
        seen
    }
}

impl Learner<'_> {
    /// Whether the known diffusion shakes each axis, at any of a spread of nodes and actions.
    fn shaken_axes(&self) -> Vec<bool> {
        let Scheme { grid, actions, .. } = &self.scheme;
        let (mut shaken, mut noise) = (vec![false; grid.dimension()], vec![0.0; grid.dimension()]);
        let Some(diffusion) = &self.diffusion else { return shaken };
        for sample in 0..1024 {
            diffusion(
                &grid.scattered_state(sample),
                actions.get(sample % actions.count()),
                &mut noise,
            );
            shaken.iter_mut().zip(&noise).for_each(|(shaken, &size)| *shaken |= size != 0.0);
        }
        shaken
    }

    /// Puts the known reward and diffusion into a learned pair, and discretises it.
    pub(super) fn finish_pair(
        &self,
        node: usize,
        action: usize,
        pair: &mut Pair,
    ) -> Result<(), Error> {
        let (action, mut state) = (self.scheme.actions.get(action), [0.0; MAX_DIMENSION]);
        let state = &mut state[..pair.rate.len()];
        self.scheme.grid.write_state(node, state);
        if let Some(reward) = &self.reward {
            pair.reward = reward(state, action);
        }
        if let Some(diffusion) = &self.diffusion {
            pair.diffusion.fill(0.0);
            diffusion(state, action, &mut pair.diffusion);
        }
        pair.discretise(&self.scheme, node, action)
    }
}
