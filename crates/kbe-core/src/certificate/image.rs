//! What the nearby samples prove about one stage from anywhere in a box of states.

use control_core::{Interval, Norm, Policy, Slopes, shortest_arc};

use super::{Certifier, EMPTY};
use crate::index::{Searcher, UNLOGGED};
use crate::sample::Sample;

/// The samples that each box consults for its successors, and for its reward.
const FOR_SUCCESSORS: usize = 48;
const FOR_REWARD: usize = 16;

/// The states that lie in each of some balls. A ball's centre may be a box, `pads` either way.
#[derive(Default)]
pub(super) struct Overlap {
    /// Scaled, and not wrapped.
    pub(super) bounds: Vec<Interval>,
    /// These two go by axis, then by ball.
    pub(super) centres: Vec<Vec<f64>>,
    pub(super) pads: Vec<Vec<f64>>,
    pub(super) radii: Vec<f64>,
}

/// The samples found for one query, which serve as well for the next if it is close by.
#[derive(Default)]
struct Consulted {
    point: Vec<f64>,
    class: u32,
    reach: f64,
    positions: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Scratch {
    searcher: Searcher,
    consulted: [Consulted; 2],
    state: Vec<f64>,
    action: Vec<f64>,
    enclosure: Vec<Interval>,
    /// The box's centre and the action there, and how far the box's states and actions lie from
    /// `middle` along each axis.
    centre: Vec<f64>,
    middle: Vec<f64>,
    halves: Vec<f64>,
    classes: Vec<u32>,
    overlap: Overlap,
}

/// The reward on a box, and whether the log fails to confine its successors.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outcome {
    pub(super) reward: Interval,
    pub(super) escapes: bool,
}

const UNKNOWN: Outcome = Outcome { reward: Interval::ALL, escapes: true };

pub(super) struct Imager<'a> {
    pub(super) certifier: &'a Certifier<'a>,
    pub(super) sample: &'a Sample<'a>,
    pub(super) policy: &'a dyn Policy,
    policy_constant: Option<f64>,
    next: Vec<f64>,
    /// The values of each finite action.
    values: Vec<Vec<f64>>,
    /// The certifier's ranges, scaled.
    pub(super) ranges: Vec<Interval>,
}

/// `slopes` applied to two distances, of which an infinite one may have a slope of 0.
fn cost(slopes: Slopes, [state, action]: [f64; 2]) -> f64 {
    slopes.state * state + if slopes.action > 0.0 { slopes.action * action } else { 0.0 }
}

impl<'a> Imager<'a> {
    pub(super) fn new(
        certifier: &'a Certifier<'a>,
        sample: &'a Sample<'a>,
        policy: &'a dyn Policy,
        policy_constant: Option<f64>,
    ) -> Self {
        let (space, classes) = (sample.space(), &sample.index.classes);
        let values = |(at, column): (usize, &usize)| {
            let declared =
                certifier.assumptions.action_values.iter().filter(|own| own.0 == *column);
            let logged = (0..classes.count()).map(|class| classes.values(class)[at]);
            let mut values: Vec<f64> =
                declared.flat_map(|own| own.1.clone()).chain(logged).collect();
            values.sort_by(f64::total_cmp);
            values.dedup();
            values
        };
        let scaled = |(range, ruler): (&Interval, &crate::space::Ruler)| {
            Interval::new(range.lower * ruler.inverse_scale, range.upper * ruler.inverse_scale)
                .outward()
        };
        Self {
            next: sample.next_points(),
            values: space.finite_columns.iter().enumerate().map(values).collect(),
            ranges: certifier.ranges.iter().zip(&space.rulers).map(scaled).collect(),
            certifier,
            sample,
            policy,
            policy_constant,
        }
    }

    /// Bounds the reward on the unscaled box `states`, and hands `visit` sets whose union holds
    /// all its successors. An empty reward means that the system cannot be in the box.
    pub(super) fn image(
        &self,
        stage: usize,
        states: &[Interval],
        scratch: &mut Scratch,
        mut visit: impl FnMut(&Overlap),
    ) -> Outcome {
        let Some(action_spread) = self.describe(stage, states, scratch) else { return UNKNOWN };
        let (lipschitz, noise) = (&self.certifier.assumptions.lipschitz, self.certifier.noise);
        let (space, index) = (self.sample.space(), &self.sample.index);
        let Scratch { searcher, consulted, centre, middle, halves, classes, overlap, .. } = scratch;
        let (centre, middle, halves) = (&centre[..], &middle[..], &halves[..]);
        // The farthest that a state of the box, and its action, can be from a sample's true ones.
        let farthest = |position: u32| {
            let point = index.point(position);
            let [state, mut action] =
                space.lengths(|a| space.arc(a, middle[a], point[a]) + halves[a]);
            if space.has_continuous_actions() && action_spread.is_finite() {
                action = action.min(space.distances(centre, point)[1] + action_spread);
            }
            [state + noise.state, action + noise.action]
        };
        let mut outcome = Outcome { reward: EMPTY, escapes: false };
        for &class in classes.iter() {
            let slopes = lipschitz.step.or(lipschitz.dynamics).unwrap_or(lipschitz.reward);
            let wanted = [(slopes, FOR_SUCCESSORS), (lipschitz.reward, FOR_REWARD)];
            for (consulted, (slopes, count)) in consulted.iter_mut().zip(wanted) {
                self.consult(consulted, searcher, class, centre, slopes, count);
            }
            let mut reward = Interval::ALL;
            let mut narrow = |position: u32, distances| {
                let logged = self.sample.rewards[position as usize];
                let slack = (cost(lipschitz.reward, distances) + noise.reward) * (1.0 + 1e-12);
                reward = Interval::new(
                    reward.lower.max(logged - slack),
                    reward.upper.min(logged + slack),
                );
            };
            consulted[1]
                .positions
                .iter()
                .for_each(|&position| narrow(position, farthest(position)));
            overlap.clear(space.states);
            for &position in &consulted[0].positions {
                let distances = farthest(position);
                narrow(position, distances);
                let next = &self.next[position as usize * space.states..][..space.states];
                if let Some(slopes) = lipschitz.dynamics {
                    overlap.add(cost(slopes, distances) + noise.state, |axis| (next[axis], 0.0));
                }
                if let Some(slopes) = lipschitz.step {
                    let state = index.point(position);
                    let moved =
                        |axis: usize| (centre[axis] + (next[axis] - state[axis]), halves[axis]);
                    overlap.add(cost(slopes, distances) + 2.0 * noise.state, moved);
                }
            }
            if reward.lower > reward.upper || !self.bound(overlap) {
                continue;
            }
            outcome.reward = outcome.reward.hull(reward);
            if overlap.bounds.iter().all(|bounds| bounds.width() < 1e100) {
                overlap.drop_idle_balls(space.norms[0]);
                visit(overlap);
            } else {
                outcome.escapes = true;
            }
        }
        outcome
    }

    /// Fills in the box's geometry and its finite actions. Returns how far the policy's constant
    /// lets the action stray from that at the centre, or `None` if the actions are unknown.
    fn describe(&self, stage: usize, states: &[Interval], scratch: &mut Scratch) -> Option<f64> {
        let Scratch { state, action, enclosure, centre, middle, halves, classes, .. } = scratch;
        let space = self.sample.space();
        state.clear();
        state.extend(states.iter().map(|side| 0.5 * (side.lower + side.upper)));
        action.clear();
        action.resize(space.actions, 0.0);
        enclosure.clear();
        enclosure.resize(space.actions, Interval::ALL);
        let fixed = self.policy.is_open_loop() || states.iter().all(|side| side.width() == 0.0);
        let acts =
            self.policy.act(stage, state, action).is_ok() && action.iter().all(|u| u.is_finite());
        if fixed && acts {
            enclosure.iter_mut().zip(&*action).for_each(|(side, &u)| *side = Interval::point(u));
        } else if !self.policy.enclose(stage, states, enclosure) {
            enclosure.fill(Interval::ALL);
        }
        for list in [&mut *centre, middle, halves] {
            list.resize(space.dims(), 0.0);
        }
        for (axis, ruler) in space.rulers.iter().enumerate() {
            let side = if axis < space.states { states } else { &enclosure[..] }[ruler.column];
            let known = side.width().is_finite();
            middle[axis] = if known { ruler.place(0.5 * (side.lower + side.upper)) } else { 0.0 };
            let size = side.lower.abs() + side.upper.abs();
            let half = (0.5 * side.width() + f64::EPSILON * size) * ruler.inverse_scale;
            halves[axis] = if known { half } else { f64::INFINITY };
        }
        match acts {
            true => space.embed(state, action, centre),
            false => centre.copy_from_slice(middle),
        }
        classes.clear();
        self.list_classes(0, enclosure, action, classes);
        let radius = space.lengths(|axis| halves[axis])[0];
        let spread =
            self.policy_constant.filter(|_| acts).map_or(f64::INFINITY, |slope| slope * radius);
        (!classes.is_empty() && !classes.contains(&UNLOGGED)).then_some(spread)
    }

    /// Lists the class of each combination of finite actions within `enclosure`.
    fn list_classes(
        &self,
        depth: usize,
        enclosure: &[Interval],
        action: &mut [f64],
        classes: &mut Vec<u32>,
    ) {
        let Some(&column) = self.sample.space().finite_columns.get(depth) else {
            return classes.push(self.sample.index.classes.of_action(action));
        };
        for &value in self.values[depth].iter().filter(|&&value| enclosure[column].contains(value))
        {
            if classes.last() != Some(&UNLOGGED) {
                action[column] = value;
                self.list_classes(depth + 1, enclosure, action, classes);
            }
        }
    }

    /// Finds the samples that cost least under `slopes`. Any others would be sound too.
    fn consult(
        &self,
        last: &mut Consulted,
        searcher: &mut Searcher,
        class: u32,
        point: &[f64],
        slopes: Slopes,
        count: usize,
    ) {
        let steepest = slopes.state.max(slopes.action);
        let weights =
            [slopes.state, slopes.action].map(|s| if steepest > 0.0 { s / steepest } else { 1.0 });
        if last.class == class && !last.point.is_empty() {
            let [state, action] = self.sample.space().distances(point, &last.point);
            if weights[0] * state + weights[1] * action <= 0.3 * last.reach {
                return;
            }
        }
        let found = searcher.nearest(&self.sample.index, class, point, weights, count);
        (last.class, last.reach) = (class, found.last().map_or(0.0, |last| last.distance));
        point.clone_into(&mut last.point);
        last.positions.clear();
        last.positions.extend(found.iter().map(|neighbour| neighbour.position));
    }

    /// Finds the overlap's bounds, and unwraps its balls. Returns whether it may hold anything.
    fn bound(&self, overlap: &mut Overlap) -> bool {
        let Overlap { bounds, centres, pads, radii } = overlap;
        for (axis, (centres, pads)) in centres.iter_mut().zip(pads).enumerate() {
            let (period, mut side) = (self.sample.space().rulers[axis].period, self.ranges[axis]);
            if period.is_finite() {
                let reach = |ball: usize| radii[ball] + pads[ball];
                let least = (0..radii.len()).min_by(|&a, &b| reach(a).total_cmp(&reach(b)));
                if let Some(ball) = least.filter(|&ball| 2.0 * reach(ball) < period) {
                    side = Interval::new(centres[ball] - reach(ball), centres[ball] + reach(ball));
                }
                let middle = 0.5 * (side.lower + side.upper);
                for ((centre, pad), radius) in centres.iter_mut().zip(pads.iter_mut()).zip(&*radii)
                {
                    *centre = middle + shortest_arc(*centre - middle, period);
                    // Such an arc may meet `side` in two pieces, so it rules nothing out here.
                    if side.width() + 2.0 * (radius + *pad) >= period * (1.0 - 1e-9) {
                        *pad = f64::INFINITY;
                    }
                }
            }
            for ((centre, pad), radius) in centres.iter().zip(&*pads).zip(&*radii) {
                let reach = radius + pad;
                side =
                    Interval::new(side.lower.max(centre - reach), side.upper.min(centre + reach));
            }
            if side.lower > side.upper {
                return false;
            }
            bounds.push(side);
        }
        true
    }
}

impl Scratch {
    /// Forgets the last searches, so that no result depends on which task came before.
    pub(super) fn forget(&mut self) {
        self.consulted.iter_mut().for_each(|consulted| consulted.point.clear());
    }
}

impl Overlap {
    fn clear(&mut self, dims: usize) {
        for lists in [&mut self.centres, &mut self.pads] {
            lists.resize_with(dims, Vec::new);
            lists.iter_mut().for_each(Vec::clear);
        }
        self.radii.clear();
        self.bounds.clear();
    }

    /// Adds a ball whose centre and pad along each axis are `along(axis)`.
    #[inline]
    fn add(&mut self, radius: f64, along: impl Fn(usize) -> (f64, f64)) {
        if radius < 1e100 {
            self.radii.push(radius * (1.0 + 1e-12));
            for (axis, (centres, pads)) in self.centres.iter_mut().zip(&mut self.pads).enumerate() {
                let (centre, pad) = along(axis);
                centres.push(centre);
                pads.push(pad + 8.0 * f64::EPSILON * centre.abs());
            }
        }
    }

    /// Drops the balls that hold all of the bounds.
    fn drop_idle_balls(&mut self, norm: Norm) {
        for ball in (0..self.radii.len()).rev() {
            let farthest = self.bounds.iter().zip(&self.centres).zip(&self.pads).map(
                |((side, centres), pads)| {
                    ((centres[ball] - side.lower).max(side.upper - centres[ball]) - pads[ball])
                        .max(0.0)
                },
            );
            if norm.length(farthest) <= self.radii[ball] {
                for list in self.centres.iter_mut().chain(&mut self.pads).chain([&mut self.radii]) {
                    list.swap_remove(ball);
                }
            }
        }
    }
}
