//! Holding Lipschitz constants against pairs of rows.

use control_core::{Lipschitz, Noise, Slopes, shortest_arc};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::index::Searcher;
use crate::memory::mix;
use crate::sample::Sample;
use crate::{Constant, Contradiction};

/// Up to this many rows, every pair is compared.
const ALL_PAIRS: usize = 2048;

/// The lower limits that a log sets on a system's constants.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fit {
    /// The number of pairs of rows compared.
    pub pairs: u64,
    /// Whether that is all of them. On a large log each row meets its neighbours, and a few rows
    /// at every greater distance.
    pub exhaustive: bool,
    /// For the next state.
    pub dynamics: LeastConstants,
    /// For the next state less the state.
    pub step: LeastConstants,
    /// For the reward.
    pub reward: LeastConstants,
}

/// Lower limits for one function. Each is `None` if no pair of rows needs more than 0.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LeastConstants {
    /// On one constant for both the state and the action.
    pub single: Option<LowerLimit>,
    /// On the state constant, given the declared action constant, or else whatever that is.
    pub state: Option<LowerLimit>,
    /// On the action constant, given the declared state constant, or else whatever that is.
    pub action: Option<LowerLimit>,
    /// On the noise in the function's logged values, given the declared constants, or else
    /// whatever they are.
    pub noise: Option<LowerLimit>,
}

/// A value that something must reach, and the rows that show it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LowerLimit {
    /// The value. It is infinite if none would do.
    pub value: f64,
    /// The two rows.
    pub rows: [usize; 2],
}

/// The greatest ratio seen so far for each field of [`LeastConstants`], and its positions.
#[derive(Clone, Copy, Default)]
struct Records([(f64, [u32; 2]); 4]);

impl Records {
    /// `exact` says that no distance or declared noise stands behind the denominator.
    #[inline]
    fn offer(&mut self, field: usize, excess: f64, over: f64, exact: bool, pair: [u32; 2]) {
        let record = &mut self.0[field];
        if excess > 0.0 && (excess > record.0 * over || exact && record.0.is_finite()) {
            *record = (if exact { f64::INFINITY } else { excess / over }, pair);
        }
    }
}

struct Judge<'a> {
    sample: &'a Sample<'a>,
    next: Vec<f64>,
    declared: [Option<Slopes>; 3],
    stated: Noise,
    noise: Noise,
}

impl Judge<'_> {
    #[inline]
    fn compare(&self, pair: [u32; 2], records: &mut [Records; 3]) {
        let (space, Noise { state, action, reward }) = (self.sample.space(), self.noise);
        let [a, b] = pair.map(|at| self.sample.index.point(at));
        let [p, q] = pair.map(|at| &self.next[at as usize * space.states..][..space.states]);
        let apart = space.distances(a, b);
        let (dx, du) = (apart[0] + 2.0 * state, apart[1] + 2.0 * action);
        let same = [apart[0] + self.stated.state == 0.0, apart[1] + self.stated.action == 0.0];
        let same = [same[0], same[1] || !space.has_continuous_actions()];
        let length =
            |size: &dyn Fn(usize) -> f64| space.norms[0].length((0..space.states).map(size));
        let step = |i: usize| shortest_arc((p[i] - q[i]) - (a[i] - b[i]), space.rulers[i].period);
        let rewards = pair.map(|at| self.sample.rewards[at as usize]);
        // Each function's change, how many logged errors are in it, and the size of one.
        let changes = [
            (length(&|i| space.arc(i, p[i], q[i])), 2.0, state),
            (length(&step), 4.0, state),
            ((rewards[0] - rewards[1]).abs(), 2.0, reward),
        ];
        for (which, (change, errors, error)) in changes.into_iter().enumerate() {
            let (records, excess) = (&mut records[which], change * (1.0 - 1e-12) - errors * error);
            let identical = same[0] && same[1];
            records.offer(0, excess, dx + du, identical, pair);
            let Some(slopes) = self.declared[which] else {
                if same[1] {
                    records.offer(1, excess, dx, same[0], pair);
                }
                if same[0] && space.has_continuous_actions() {
                    records.offer(2, excess, du, same[1], pair);
                }
                if apart == [0.0; 2] {
                    records.offer(3, change, errors, false, pair);
                }
                continue;
            };
            records.offer(1, excess - slopes.action * du, dx, false, pair);
            if space.has_continuous_actions() {
                records.offer(2, excess - slopes.state * dx, du, false, pair);
            }
            let (dx, errors) = match which {
                2 => (dx, errors),
                _ => (apart[0], errors + 2.0 * slopes.state),
            };
            records.offer(3, change - slopes.state * dx - slopes.action * du, errors, false, pair);
        }
    }
}

/// Compares pairs of rows of a complete sample. `noise` is `stated` plus the log's rounding.
pub(crate) fn fit(
    sample: &Sample<'_>,
    declared: Option<&Lipschitz>,
    stated: Noise,
    noise: Noise,
) -> Fit {
    let declared = declared.map_or([None; 3], |all| [all.dynamics, all.step, Some(all.reward)]);
    let judge = Judge { sample, next: sample.next_points(), declared, stated, noise };
    let mut classes = vec![Vec::new(); sample.index.classes.count()];
    for at in sample.index.real_positions().filter(|&at| !sample.is_terminal(at)) {
        classes[sample.class(at) as usize].push(at);
    }
    // In high dimension a search is a scan, so fewer rows get one.
    let searches = if sample.space().dims() <= 6 { 1 << 17 } else { 1 << 10 };
    let stride = sample.rows().div_ceil(searches);
    let tasks: Vec<(usize, usize)> = (classes.iter().enumerate())
        .flat_map(|(class, own)| (0..own.len()).step_by(256).map(move |first| (class, first)))
        .collect();
    let run = |searcher: &mut Searcher, &(class, first): &(usize, usize)| {
        let (own, mut records, mut pairs) = (&classes[class], [Records::default(); 3], 0);
        for (i, &at) in own.iter().enumerate().skip(first).take(256) {
            let mut compare = |other: u32| {
                pairs += 1;
                judge.compare([at, other], &mut records);
            };
            if sample.rows() <= ALL_PAIRS {
                own[i + 1..].iter().copied().for_each(compare);
                continue;
            }
            // Positions follow a k-d tree, so doubling the offset meets every scale of distance.
            let scales = (2 + i as u32 % 2..own.len().ilog2() + 1).step_by(2);
            let far = scales.map(|s| (1 << s) + mix(i as u64, s.into()) as usize % (1 << s));
            (1..4).chain(far).for_each(|offset| compare(own[(i + offset) % own.len()]));
            if i % stride == 0 {
                let point = sample.index.point(at);
                let near = searcher.nearest(&sample.index, class as u32, point, [1.0; 2], 5);
                near.iter()
                    .map(|n| n.position)
                    .filter(|&n| !sample.is_terminal(n))
                    .for_each(compare);
            }
        }
        (records, pairs)
    };
    let parts: Vec<([Records; 3], u64)> =
        tasks.par_iter().map_init(Searcher::default, run).collect();
    let least = |which: usize| {
        let [single, state, action, noise] = std::array::from_fn(|field| {
            let records = parts.iter().map(|part| part.0[which].0[field]);
            let (value, pair) = records.fold((0.0, [0; 2]), |a, b| if b.0 > a.0 { b } else { a });
            let [a, b] = pair.map(|at| sample.original_row(at));
            (value > 0.0).then_some(LowerLimit { value, rows: [a.min(b), a.max(b)] })
        });
        LeastConstants { single, state, action, noise }
    };
    Fit {
        pairs: parts.iter().map(|part| part.1).sum(),
        exhaustive: sample.rows() <= ALL_PAIRS,
        dynamics: least(0),
        step: least(1),
        reward: least(2),
    }
}

impl Fit {
    /// The first of the `declared` constants, as given to
    /// [`least_constants`](crate::Evaluator::least_constants), that the log rules out.
    pub fn contradiction(&self, declared: &Lipschitz) -> Option<Contradiction> {
        [
            (Constant::Dynamics, declared.dynamics, self.dynamics),
            (Constant::Step, declared.step, self.step),
            (Constant::Reward, Some(declared.reward), self.reward),
        ]
        .into_iter()
        .find_map(|(constant, declared, least)| {
            let declared = declared?;
            let state = least.state.filter(|limit| limit.value > declared.state)?;
            let rise = |limit: &LowerLimit, from: f64| limit.value - from;
            let (limit, fitting) = match (least.single, least.action) {
                (Some(single), _) if single.value.is_infinite() => (single, None),
                (Some(single), _) if declared.state == declared.action => {
                    (single, Some(Slopes::from(single.value)))
                }
                (_, Some(action))
                    if rise(&action, declared.action) < rise(&state, declared.state) =>
                {
                    (action, Some(Slopes::new(declared.state, action.value)))
                }
                _ => (state, Some(Slopes::new(state.value, declared.action))),
            };
            Some(Contradiction { constant, declared, rows: limit.rows, fitting, least })
        })
    }
}
