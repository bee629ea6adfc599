//! Walks of the index: everything near a box, and the nearest few to a point.

use fearless_simd::{Simd, f32x8, f32x16, mask32x8, prelude::*, u32x8, u32x16};

use super::{Index, LANES, SLACK};
use crate::memory::{ones, prefetch_run};
use crate::space::{Job, Shape, lane_excess, lane_length};

/// A row near a query.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Neighbour {
    pub(crate) distance: f64,
    pub(crate) position: u32,
}

/// A query's box along one axis, in the index's single-precision frame.
#[derive(Debug, Clone, Copy)]
struct Side {
    centre: f32,
    half: f32,
    period: f32,
}

/// Buffers for searches.
#[derive(Default)]
pub(crate) struct Searcher {
    sides: Vec<Side>,
    nodes: Vec<u32>,
    leaves: Vec<u32>,
    /// The rows that the last walk found, and their coordinates, `stride` to an axis.
    found: Vec<u32>,
    count: usize,
    coordinates: Vec<f32>,
    stride: usize,
    queries: Vec<[f32; LANES]>,
    sieved: Vec<u32>,
    /// A lower bound on the distance, a number, and whether that is a leaf's.
    stack: Vec<(f32, u32, bool)>,
    nearest: Vec<Neighbour>,
}

impl Searcher {
    #[inline]
    fn aim(&mut self, index: &Index, ends: impl Iterator<Item = [f64; 2]>) {
        self.sides.clear();
        self.sides.extend(ends.zip(&index.space.rulers).enumerate().map(
            |(axis, (ends, ruler))| {
                let [low, high] = [index.rough(axis, ends[0]), index.rough(axis, ends[1])];
                let period = (ruler.period * index.frame.unit) as f32;
                let size = low.abs() + high.abs() + if period.is_finite() { period } else { 0.0 };
                Side { centre: 0.5 * (low + high), half: 0.5 * (high - low) + SLACK * size, period }
            },
        ));
    }

    /// The positions in `class` within `radius` of the box with these `ends`, and perhaps a few
    /// more. Only built buckets are seen.
    pub(crate) fn near(
        &mut self,
        index: &Index,
        class: u32,
        ends: &[[f64; 2]],
        radius: f64,
    ) -> &[u32] {
        self.count = self.walk(index, class, ends, radius, false);
        &self.found[..self.count]
    }

    /// Of the positions that [`near`](Self::near) last gave, those within `radius` of one of the
    /// `queries`, and perhaps a few more. The queries go by axis.
    pub(crate) fn sieve(&mut self, index: &Index, queries: &[[f64; LANES]], radius: f64) -> &[u32] {
        self.queries.clear();
        let mut size = 0.0;
        for (axis, (lanes, side)) in queries.iter().zip(&self.sides).enumerate() {
            self.queries.push(lanes.map(|coordinate| index.rough(axis, coordinate)));
            size += side.centre.abs()
                + side.half
                + if side.period.is_finite() { side.period } else { 0.0 };
        }
        let radius = rough_radius(index, radius) + SLACK * size;
        let count = index.space.run_unrolled(Sieve { searcher: self, radius });
        &self.sieved[..count]
    }

    /// The buckets to build before [`near`](Self::near) is called with the same arguments.
    pub(crate) fn unbuilt(
        &mut self,
        index: &Index,
        class: u32,
        ends: &[[f64; 2]],
        radius: f64,
    ) -> impl Iterator<Item = u32> {
        let count = self.walk(index, class, ends, radius, true);
        let buckets = index.bucket_of_node.len() as u32;
        self.nodes[..count].iter().copied().filter(move |&node| node < buckets)
    }

    fn walk(
        &mut self,
        index: &Index,
        class: u32,
        ends: &[[f64; 2]],
        radius: f64,
        unbuilt: bool,
    ) -> usize {
        self.aim(index, ends.iter().copied());
        let Some(&root) = index.roots.get(class as usize) else { return 0 };
        let radius = rough_radius(index, radius);
        index.space.run_unrolled(Walk { searcher: self, index, root, radius, unbuilt })
    }

    /// Up to `count` rows of `class`, nearest first, by the state distance times `weights[0]`
    /// plus the action distance times `weights[1]`. The index must be complete.
    pub(crate) fn nearest(
        &mut self,
        index: &Index,
        class: u32,
        point: &[f64],
        weights: [f64; 2],
        count: usize,
    ) -> &[Neighbour] {
        debug_assert!(index.is_complete());
        self.nearest.clear();
        if let Some(&root) = index.roots.get(class as usize) {
            self.aim(index, point.iter().map(|&coordinate| [coordinate; 2]));
            index.space.run(Descent { searcher: self, index, root, point, weights, count });
        }
        &self.nearest
    }
}

/// Covers the rounding of a sum over the axes.
fn widening(index: &Index) -> f32 {
    1.0 + SLACK * (4 + index.space.dims()) as f32
}

fn rough_radius(index: &Index, radius: f64) -> f32 {
    ((radius * index.frame.unit) as f32 * widening(index)).max(1e-15)
}

/// The gaps between the query's box and the eight of a node, or the eight points of a leaf, as a
/// function of the axis.
#[inline(always)]
fn gaps<S: Simd>(
    simd: S,
    shape: impl Shape,
    sides: &[Side],
    boxes: &[[f32; LANES]],
    is_leaf: bool,
) -> impl Fn(usize) -> f32x8<S> + Copy {
    #[inline(always)]
    move |axis| {
        let (side, centres) = (sides[axis], &boxes[if is_leaf { axis } else { 2 * axis }]);
        let mut apart = (f32x8::load_array_ref(simd, centres) - side.centre).abs();
        if shape.period(axis).is_some() {
            apart = apart.min(f32x8::splat(simd, side.period) - apart);
        }
        if !is_leaf {
            apart -= f32x8::load_array_ref(simd, &boxes[2 * axis + 1]);
        }
        (apart - side.half).max(0.0)
    }
}

/// The lanes whose `gaps` are within `radius`.
#[inline(always)]
fn within<S: Simd>(
    shape: impl Shape,
    gaps: impl Fn(usize) -> f32x8<S> + Copy,
    radius: f32x8<S>,
) -> u8 {
    let excess = lane_excess::<S, _, 1>(
        shape,
        #[inline(always)]
        |axis, _| gaps(axis),
        radius,
    );
    excess.simd_le(0.0).to_bitmask() as u8
}

/// Writes `first + lane` for each lane in `lanes` at `list[length..]`, without a branch.
#[inline(always)]
fn append<S: Simd>(simd: S, list: &mut Vec<u32>, length: usize, first: u32, lanes: u8) -> usize {
    if list.len() < length + LANES {
        lengthen(list);
    }
    let numbers = u32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]) + first;
    let kept = numbers.compress(mask32x8::from_bitmask(simd, lanes.into()));
    kept.store_slice(&mut list[length..length + LANES]);
    length + lanes.count_ones() as usize
}

#[cold]
fn lengthen(list: &mut Vec<u32>) {
    list.resize(2 * list.len() + 256, 0);
}

/// A breadth-first walk, which has no branch to mispredict.
struct Walk<'a> {
    searcher: &'a mut Searcher,
    index: &'a Index,
    root: u32,
    radius: f32,
    unbuilt: bool,
}

impl Job for Walk<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, shape: impl Shape) -> usize {
        let Self { searcher, index, root, radius, unbuilt } = self;
        let (dims, radius) = (shape.axes(), f32x8::splat(simd, radius));
        let sides = &searcher.sides[..dims];
        let mut queued = append(simd, &mut searcher.nodes, 0, root, 1);
        let (mut visited, mut leaves, mut found) = (0, 0, 0);
        while visited < queued {
            let number = searcher.nodes[visited] as usize;
            visited += 1;
            if let Some(&ahead) = searcher.nodes[..queued].get(visited + 3) {
                prefetch_run(&index.tree.boxes, ahead as usize * 2 * dims, 2 * dims);
            }
            let node = index.tree.nodes[number];
            let wanted = if unbuilt { node.unbuilt } else { node.children };
            if wanted == 0 {
                continue;
            }
            let boxes = &index.tree.boxes[number * 2 * dims..][..2 * dims];
            let near = within(shape, gaps(simd, shape, sides, boxes, false), radius) & wanted;
            if node.holds_leaves {
                leaves = append(simd, &mut searcher.leaves, leaves, node.first, near);
            } else {
                queued = append(simd, &mut searcher.nodes, queued, node.first, near);
            }
        }
        let stride = leaves * LANES + WIDE;
        if searcher.found.len() < stride || searcher.coordinates.len() < stride * dims {
            searcher.found.resize(2 * stride, 0);
            searcher.coordinates.resize(2 * stride * dims, 0.0);
        }
        searcher.stride = stride;
        let leaves = &searcher.leaves[..leaves];
        for (number, &leaf) in leaves.iter().enumerate() {
            if let Some(&ahead) = leaves.get(number + 10) {
                prefetch_run(&index.leaves, ahead as usize * dims, dims + 1);
            }
            let centres = &index.leaves[leaf as usize * dims..][..dims];
            let near = within(shape, gaps(simd, shape, sides, centres, true), radius)
                & index.filled[leaf as usize];
            let mask = mask32x8::from_bitmask(simd, near.into());
            for (axis, centres) in centres.iter().enumerate() {
                let out = &mut searcher.coordinates[axis * stride + found..][..LANES];
                f32x8::load_array_ref(simd, centres).compress(mask).store_slice(out);
            }
            found = append(simd, &mut searcher.found, found, leaf * LANES as u32, near);
        }
        if unbuilt { queued } else { found }
    }
}

/// The rows that a sieve tries at a time.
const WIDE: usize = 16;

/// Tries every row that a walk found against eight queries.
struct Sieve<'a> {
    searcher: &'a mut Searcher,
    radius: f32,
}

impl Job for Sieve<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, shape: impl Shape) -> usize {
        let Searcher { sides, found, count, coordinates, stride, queries, sieved, .. } =
            self.searcher;
        let (count, stride, mut kept) = (*count, *stride, 0);
        if sieved.len() < count + WIDE {
            sieved.resize(2 * count + WIDE, 0);
        }
        let (queries, sides) = (&queries[..shape.axes()], &sides[..shape.axes()]);
        let (coordinates, radius) = (&coordinates[..], f32x16::splat(simd, self.radius));
        for first in (0..count).step_by(WIDE) {
            let least = lane_excess::<S, _, LANES>(
                shape,
                #[inline(always)]
                |axis, lane| {
                    let rows = &coordinates[axis * stride + first..][..WIDE];
                    let apart = f32x16::from_slice(simd, rows) - queries[axis][lane];
                    match shape.period(axis) {
                        Some(_) => {
                            apart.abs().min(f32x16::splat(simd, sides[axis].period) - apart.abs())
                        }
                        None => apart,
                    }
                },
                radius,
            );
            let near = least.simd_le(0.0).to_bitmask() & ((1 << WIDE.min(count - first)) - 1);
            let mask = fearless_simd::mask32x16::from_bitmask(simd, near);
            let positions = u32x16::from_slice(simd, &found[first..first + WIDE]);
            positions.compress(mask).store_slice(&mut sieved[kept..kept + WIDE]);
            kept += near.count_ones() as usize;
        }
        kept
    }
}

/// A depth-first walk that takes the nearest child first.
struct Descent<'a> {
    searcher: &'a mut Searcher,
    index: &'a Index,
    root: u32,
    point: &'a [f64],
    weights: [f64; 2],
    count: usize,
}

impl Job for Descent<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, shape: impl Shape) {
        let Self { searcher, index, root, point, weights, count } = self;
        let Searcher { sides, stack, nearest, .. } = searcher;
        let dims = shape.axes();
        let by_distance = |a: &Neighbour, b: &Neighbour| a.distance.total_cmp(&b.distance);
        let (mut limit, mut trim_at) = (f32::INFINITY, count);
        stack.clear();
        stack.push((0.0, root, false));
        while let Some((least, number, is_leaf)) = stack.pop() {
            if least >= limit {
                continue;
            }
            let at = number as usize;
            let boxes = match is_leaf {
                true => &index.leaves[at * dims..][..dims],
                false => &index.tree.boxes[2 * at * dims..][..2 * dims],
            };
            let entry = gaps(simd, shape, sides, boxes, is_leaf);
            let mut least = lane_length(shape, 0, entry) * weights[0] as f32;
            if dims > shape.state_axes() {
                least += lane_length(shape, 1, entry) * weights[1] as f32;
            }
            let near = least.simd_lt(limit).to_bitmask();
            if !is_leaf {
                let (node, top) = (index.tree.nodes[at], stack.len());
                for lane in ones(near & u64::from(node.children)) {
                    stack.push((least[lane], node.first + lane as u32, node.holds_leaves));
                }
                stack[top..].sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
                continue;
            }
            for lane in ones(near & u64::from(index.filled[at])) {
                let position = (at * LANES + lane) as u32;
                let [state, action] = index.space.distances(point, index.point(position));
                let distance = weights[0] * state + weights[1] * action;
                nearest.push(Neighbour { distance, position });
            }
            if nearest.len() >= trim_at {
                let last = nearest.select_nth_unstable_by(count - 1, by_distance).1.distance;
                nearest.truncate(count);
                limit = (last * index.frame.unit) as f32 * widening(index);
                trim_at = count + count.div_ceil(2);
            }
        }
        nearest.sort_unstable_by(by_distance);
        nearest.truncate(count);
    }
}

#[cfg(test)]
mod tests {
    use control_core::Metric;

    use super::*;
    use crate::index::Table;
    use crate::space::Space;

    /// Finding too much changes no result, so only this would notice it.
    #[test]
    fn a_walk_leaves_out_rows_whose_action_alone_is_too_far() {
        let (states, actions): (Vec<f64>, Vec<f64>) =
            ([0.0; 200].into(), (0..100).map(f64::from).collect());
        let tables =
            [(&states, 2), (&actions, 1)].map(|(values, width)| Table { values, rows: 100, width });
        let space = Space::new(&Metric::euclidean(2), &Metric::euclidean(1));
        let mut index = Index::new(space, tables).unwrap();
        index.complete(tables);
        let (mut searcher, ends) = (Searcher::default(), [[0.0; 2], [0.0; 2], [40.0, 60.0]]);
        assert_eq!(searcher.near(&index, 0, &ends, 1.5).len(), 23);
        assert_eq!(
            searcher.sieve(&index, &[[0.0; LANES], [0.0; LANES], [50.0; LANES]], 1.5).len(),
            3
        );
    }
}
