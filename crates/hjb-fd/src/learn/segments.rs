//! Cutting trajectories into segments under one action, within the durations of equation (15).

use std::ops::Range;

use control_core::{Episode, InvalidArgument, Trajectories, shortest_arc};

use super::Learner;
use super::levels::Levels;
use crate::{Error, Grid};

/// The steps that the default durations are judged from.
const SAMPLES: usize = 2048;
/// The most rows that the default durations join.
const MOST_JOINED: usize = 256;
/// Logged times are rounded, so durations may miss their limits by this share.
const SLACK: f64 = 1e-6;

/// A piece of a trajectory under one action.
#[derive(Debug, Clone, Default)]
pub struct Segment {
    /// Its first state (x), in steps from the low end of each axis.
    pub start: Vec<f64>,
    /// The mean rate of each state variable: (y − x)/τ.
    pub rate: Vec<f64>,
    pub duration: f64,
    pub action: usize,
    /// How far the logged action was from `action` on average, in half gaps between levels.
    pub offset: Vec<f64>,
    pub first_reward: f64,
    pub mean_reward: f64,
    /// The rows that it joins.
    pub steps: usize,
}

pub struct Cutter {
    grid: Grid,
    levels: Levels,
    pub shortest: f64,
    pub longest: f64,
    /// Whether logged actions may differ from the scheme's.
    pub off_level: bool,
    /// The sum and the greatest of the distances from logged actions to the scheme's.
    pub action_shift: [f64; 2],
    pub steps: usize,
    chosen: Vec<usize>,
    segment: Segment,
}

impl Cutter {
    /// A cutter with the learner's durations, or else these.
    pub fn new(learner: &Learner<'_>, durations: [f64; 2]) -> Result<Self, InvalidArgument> {
        let [shortest, longest] = learner.durations.unwrap_or(durations);
        InvalidArgument::check(shortest >= 0.0 && longest >= shortest, "durations", || {
            format!("they must run upward from 0 or more, not from {shortest} to {longest}")
        })?;
        let (grid, actions) = (&learner.scheme.grid, &learner.scheme.actions);
        let (state, offset) = (vec![0.0; grid.dimension()], vec![0.0; actions.width()]);
        Ok(Self {
            grid: grid.clone(),
            levels: Levels::new(actions, &learner.action_periods)?,
            shortest,
            longest,
            off_level: true,
            action_shift: [0.0; 2],
            steps: 0,
            chosen: Vec::new(),
            segment: Segment { start: state.clone(), rate: state, offset, ..Segment::default() },
        })
    }

    /// A cutter whose durations, unless the learner states them, suit `log`.
    pub fn for_log(learner: &Learner<'_>, log: &Trajectories) -> Result<Self, InvalidArgument> {
        let mut cutter = Self::new(learner, [0.0, f64::INFINITY])?;
        cutter.check(log)?;
        let (mut steps, mut holds, mut crossings) = (Vec::new(), Vec::new(), Vec::new());
        let (stride, mut skip) = ((log.rows() / SAMPLES) | 1, 0);
        cutter.off_level = false;
        for episode in log.episodes() {
            while skip < episode.durations.len() {
                let action = cutter.action(&episode, skip);
                let level = cutter.levels.nearest(action);
                let gaps = cutter.levels.gaps(action, level).zip(cutter.levels.reaches());
                cutter.off_level |= { gaps }.any(|(gap, reach)| gap.abs() > 1e-4 * reach);
                let held = cutter.held_around(&episode, skip, level);
                steps.push(episode.durations[skip]);
                crossings.push(cutter.time_to_cross(&episode, skip..held.end));
                holds.push(episode.durations[held].iter().sum());
                skip += stride;
            }
            skip -= episode.durations.len();
        }
        if learner.durations.is_none() && !steps.is_empty() {
            cutter.shortest = 0.75 * quantile(&mut crossings, 0.01).min(quantile(&mut holds, 0.05));
            cutter.longest = 4.0 * cutter.shortest.max(quantile(&mut steps, 0.95));
        }
        Ok(cutter)
    }

    pub fn check(&self, log: &Trajectories) -> Result<(), InvalidArgument> {
        let (has, needs) = (log.widths(), (self.grid.dimension(), self.segment.offset.len()));
        InvalidArgument::check(has == needs, "trajectories", || {
            format!("their states and actions have {has:?} numbers, and the scheme's {needs:?}")
        })
    }

    #[inline]
    fn action<'e>(&self, episode: &Episode<'e>, step: usize) -> &'e [f64] {
        let width = self.segment.offset.len();
        &episode.actions[step * width..][..width]
    }

    /// The steps on either side of `step` that have its `level` too.
    fn held_around(&self, episode: &Episode<'_>, step: usize, level: usize) -> Range<usize> {
        let same = |&other: &usize| self.levels.nearest(self.action(episode, other)) == level;
        let before = (0..step).rev().take(MOST_JOINED).take_while(same).count();
        let after = (step..episode.durations.len()).take(MOST_JOINED).take_while(same).count();
        step - before..step + after
    }

    /// How long `steps` take to move a whole cell along some axis, if they do.
    fn time_to_cross(&self, episode: &Episode<'_>, steps: Range<usize>) -> f64 {
        let (mut travel, mut time) = (vec![0.0; self.grid.dimension()], 0.0);
        for step in steps {
            add_travel(&self.grid, episode, step, &mut travel);
            time += episode.durations[step];
            if travel.iter().enumerate().any(|(axis, far)| far.abs() >= self.grid.step(axis)) {
                return time;
            }
        }
        f64::INFINITY
    }

    /// Visits the segments of `episode` in order of time.
    pub fn cut(
        &mut self,
        episode: &Episode<'_>,
        mut visit: impl FnMut(&Segment) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut chosen = std::mem::take(&mut self.chosen);
        chosen.clear();
        let steps = 0..episode.durations.len();
        chosen.extend(steps.map(|step| self.levels.nearest(self.action(episode, step))));
        let (shortest, longest) = (self.shortest * (1.0 - SLACK), self.longest * (1.0 + SLACK));
        let mut first = 0;
        for run in chosen.chunk_by(|a, b| a == b) {
            let end = first + run.len();
            let mut left: f64 = episode.durations[first..end].iter().sum();
            while first < end {
                let (mut next, mut duration) = (first, 0.0);
                // A remainder too short to stand alone joins the segment before it.
                while next < end
                    && (next == first || duration + episode.durations[next] <= longest)
                    && (next == first || duration < shortest || left < shortest)
                {
                    duration += episode.durations[next];
                    left -= episode.durations[next];
                    next += 1;
                }
                self.measure(episode, first..next, run[0], duration);
                if (shortest..=longest).contains(&duration) {
                    visit(&self.segment)?;
                }
                first = next;
            }
        }
        self.steps += chosen.len();
        self.chosen = chosen;
        Ok(())
    }

    #[inline]
    fn measure(
        &mut self,
        episode: &Episode<'_>,
        steps: Range<usize>,
        action: usize,
        duration: f64,
    ) {
        let Self { grid, levels, segment, action_shift: [total, greatest], .. } = self;
        let (width, per_time) = (segment.offset.len(), 1.0 / duration);
        let start = &episode.states[steps.start * grid.dimension()..];
        for (axis, (position, &x)) in segment.start.iter_mut().zip(start).enumerate() {
            *position = grid.position(axis, x);
        }
        segment.rate.iter_mut().chain(&mut segment.offset).for_each(|sum| *sum = 0.0);
        (segment.action, segment.duration, segment.steps) = (action, duration, steps.len());
        (segment.first_reward, segment.mean_reward) = (episode.rewards[steps.start], 0.0);
        for step in steps {
            let share = episode.durations[step] * per_time;
            add_travel(grid, episode, step, &mut segment.rate);
            segment.mean_reward += share * episode.rewards[step];
            let gaps = levels.gaps(&episode.actions[step * width..][..width], action);
            let mut square = 0.0;
            for ((offset, gap), reach) in segment.offset.iter_mut().zip(gaps).zip(levels.reaches())
            {
                *offset += share * gap / reach;
                square += gap * gap;
            }
            *total += square.sqrt();
            *greatest = greatest.max(square.sqrt());
        }
        segment.rate.iter_mut().for_each(|rate| *rate *= per_time);
    }
}

/// Adds the motion of one step, taken the short way round each periodic axis.
#[inline]
fn add_travel(grid: &Grid, episode: &Episode<'_>, step: usize, travel: &mut [f64]) {
    let (from, to) = episode.states[step * travel.len()..].split_at(travel.len());
    for (((travel, from), to), axis) in travel.iter_mut().zip(from).zip(to).zip(grid.axes()) {
        *travel += axis.period().map_or(to - from, |period| shortest_arc(to - from, period));
    }
}

fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = (share * values.len() as f64) as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}
