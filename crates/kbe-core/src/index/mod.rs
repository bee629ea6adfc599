//! A spatial index of the rows, built only where it is asked.
//!
//! One quick pass sorts the rows into buckets. A bucket becomes a tree of boxes, eight to a node,
//! when a query first comes near it, and only then do its rows get a *position*: their place in
//! the index's arrays. The boxes are single-precision and rounded outward, so they only ever
//! propose too many rows. Exact distances decide.

mod arrange;
mod buckets;
mod classes;
mod search;

use control_core::InvalidArgument;
use ndarray::ArrayView2;
use rayon::prelude::*;

pub(crate) use self::arrange::Arranger;
use self::buckets::Buckets;
pub(crate) use self::classes::{Classes, UNLOGGED};
pub(crate) use self::search::{Neighbour, Searcher};
use crate::memory::zeroed;
use crate::space::Space;

/// The children of a node, the rows of a leaf, and the queries of a tile.
pub(crate) const LANES: usize = 8;
/// Squares of distances between coordinates up to this size cannot overflow.
pub(crate) const MAX_COORDINATE: f64 = 1e100;
/// Covers the rounding of a few single-precision operations, relative to their operands.
const SLACK: f32 = 1e-6;

/// A row-major table.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Table<'a> {
    pub(crate) values: &'a [f64],
    pub(crate) rows: usize,
    pub(crate) width: usize,
}

impl<'a> Table<'a> {
    /// `view` must be in row-major order.
    pub(crate) fn new(view: ArrayView2<'a, f64>) -> Self {
        Self { values: view.to_slice().unwrap_or(&[]), rows: view.nrows(), width: view.ncols() }
    }

    pub(crate) fn column(&self, column: usize) -> impl Iterator<Item = f64> {
        self.values.iter().skip(column).step_by(self.width).copied()
    }

    #[inline]
    pub(crate) fn row(&self, row: usize) -> &'a [f64] {
        &self.values[row * self.width..][..self.width]
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Node {
    /// The number of the first child. The others follow it.
    first: u32,
    children: u8,
    /// The children that hold a bucket not yet built.
    unbuilt: u8,
    holds_leaves: bool,
}

/// Nodes, each with a centre and a half-width for every axis and child.
#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    boxes: Vec<[f32; LANES]>,
}

impl Tree {
    /// Adds nodes, root last, over the children from `first` on, whose ends are in `ends`.
    fn stack(&mut self, dims: usize, mut ends: Vec<[f32; 2]>, mut first: usize, mut leaves: bool) {
        loop {
            let (next, mut parents) = (self.nodes.len(), Vec::new());
            for (group, children) in ends.chunks(LANES * dims).enumerate() {
                self.nodes.push(Node {
                    first: (first + group * LANES) as u32,
                    children: low_bits(children.len() / dims),
                    unbuilt: 0,
                    holds_leaves: leaves,
                });
                for axis in 0..dims {
                    let (mut centres, mut halves) = ([0.0; LANES], [0.0; LANES]);
                    let mut all = children[axis];
                    for (lane, child) in children.chunks(dims).enumerate() {
                        let [low, high] = child[axis];
                        centres[lane] = 0.5 * (low + high);
                        halves[lane] = 0.5 * (high - low) + SLACK * (low.abs() + high.abs());
                        all = [all[0].min(low), all[1].max(high)];
                    }
                    self.boxes.extend([centres, halves]);
                    parents.push(all);
                }
            }
            if parents.len() == dims {
                return;
            }
            (ends, first, leaves) = (parents, next, false);
        }
    }
}

pub(crate) fn low_bits(count: usize) -> u8 {
    ((1_u32 << count) - 1) as u8
}

/// The map from coordinates to the single-precision ones of the boxes.
struct Frame {
    origin: Vec<f64>,
    unit: f64,
}

impl Frame {
    /// Clamping never lengthens a distance, and keeps squares finite.
    #[inline]
    fn rough(&self, axis: usize, coordinate: f64) -> f32 {
        (((coordinate - self.origin[axis]) * self.unit) as f32).clamp(-1e15, 1e15)
    }
}

pub(crate) struct Index {
    pub(crate) space: Space,
    pub(crate) classes: Classes,
    buckets: Buckets,
    frame: Frame,
    /// The first nodes are the roots of these buckets, and have no children until built.
    bucket_of_node: Vec<u32>,
    /// The nodes above the buckets end here.
    top_end: usize,
    roots: Vec<u32>,
    tree: Tree,
    unbuilt: usize,
    leaves: Vec<[f32; LANES]>,
    /// The lanes of each leaf that hold a row. The rest repeat one.
    filled: Vec<u8>,
    points: Vec<f64>,
    rows: Vec<u32>,
}

impl Index {
    /// `tables` holds the states and the actions. Later calls must pass the same ones.
    pub(crate) fn new(space: Space, tables: [Table<'_>; 2]) -> Result<Self, InvalidArgument> {
        let dims = space.dims();
        let classes = Classes::of(tables[1], &space.finite_columns)?;
        let buckets = Buckets::new(&space, &classes, tables);
        let within = |end: &f64| end.abs() <= MAX_COORDINATE;
        InvalidArgument::check(buckets.bounds.as_flattened().iter().all(within), "log", || {
            format!("a state or action, divided by its scale, exceeds {MAX_COORDINATE:e}")
        })?;
        let extent = buckets.divisions.iter().map(|division| division.extent).fold(0.0, f64::max);
        let frame = Frame {
            origin: buckets.divisions.iter().map(|part| part.low + 0.5 * part.extent).collect(),
            unit: if extent > 1e-100 { extent.recip() } else { 1.0 },
        };
        let occupied = |bucket: &usize| buckets.sizes[*bucket] > 0;
        let unbuilt = (0..buckets.sizes.len()).filter(occupied).count();
        let mut tree = Tree {
            nodes: vec![Node::default(); unbuilt],
            boxes: zeroed([0.0; LANES], unbuilt * 2 * dims),
        };
        let (mut bucket_of_node, mut roots) = (Vec::new(), Vec::new());
        let mut arranger = Arranger::default();
        for class in 0..classes.count() {
            let own = class * buckets.per_class..(class + 1) * buckets.per_class;
            let own: Vec<usize> = own.filter(occupied).collect();
            let mut ends = vec![[0.0; 2]; own.len() * dims];
            arranger.reset(own.len(), dims);
            for (at, &bucket) in own.iter().enumerate() {
                for (axis, side) in buckets.sides(bucket) {
                    let blur = 1e-15 * (side[0].abs() + side[1].abs());
                    let [low, high] =
                        [side[0] - blur, side[1] + blur].map(|e| frame.rough(axis, e));
                    ends[at * dims + axis] = [low - SLACK, high + SLACK];
                    arranger.set(at, axis, 0.5 * (low + high));
                }
            }
            let mut order: Vec<u32> = (0..own.len() as u32).collect();
            arranger.arrange(&mut order);
            let ends = order.iter().flat_map(|&at| &ends[at as usize * dims..][..dims]);
            tree.stack(dims, ends.copied().collect(), bucket_of_node.len(), false);
            roots.push(tree.nodes.len() as u32 - 1);
            bucket_of_node.extend(order.iter().map(|&at| own[at as usize] as u32));
        }
        let leaves: usize = buckets.sizes.iter().map(|size| size.div_ceil(LANES)).sum();
        let mut index = Self {
            top_end: tree.nodes.len(),
            leaves: zeroed([0.0; LANES], leaves * dims),
            filled: Vec::with_capacity(leaves),
            points: zeroed(0.0, leaves * LANES * dims),
            rows: zeroed(0, leaves * LANES),
            space,
            classes,
            buckets,
            frame,
            bucket_of_node,
            roots,
            tree,
            unbuilt,
        };
        index.note_unbuilt();
        Ok(index)
    }

    fn note_unbuilt(&mut self) {
        for at in self.bucket_of_node.len()..self.top_end {
            let Node { first, children, .. } = self.tree.nodes[at];
            let children = &self.tree.nodes[first as usize..][..children.count_ones() as usize];
            let waiting = |child: &Node| u8::from(child.children == 0 || child.unbuilt != 0);
            self.tree.nodes[at].unbuilt = children.iter().rfold(0, |m, c| m << 1 | waiting(c));
        }
    }

    /// Builds every bucket.
    pub(crate) fn complete(&mut self, tables: [Table<'_>; 2]) {
        self.build((0..self.bucket_of_node.len() as u32).collect(), tables);
    }

    /// Builds the buckets that [`Searcher::unbuilt`] named.
    pub(crate) fn build(&mut self, mut wanted: Vec<u32>, tables: [Table<'_>; 2]) {
        wanted.sort_unstable();
        wanted.dedup();
        wanted.retain(|&node| self.tree.nodes[node as usize].children == 0);
        if wanted.is_empty() {
            return;
        }
        let (dims, built) = (self.space.dims(), self.filled.len());
        let mut leaves = &mut self.leaves[built * dims..];
        let mut points = &mut self.points[built * LANES * dims..];
        let mut rows = &mut self.rows[built * LANES..];
        let mut sites = Vec::with_capacity(wanted.len());
        for &node in &wanted {
            let bucket = self.bucket_of_node[node as usize] as usize;
            let (size, first_leaf) = (self.buckets.sizes[bucket], self.filled.len());
            let count = size.div_ceil(LANES);
            self.filled.extend((0..count).map(|leaf| low_bits((size - leaf * LANES).min(LANES))));
            let site = Site {
                first_leaf,
                leaves: leaves.split_off_mut(..count * dims).unwrap_or_default(),
                points: points.split_off_mut(..count * LANES * dims).unwrap_or_default(),
                rows: rows.split_off_mut(..count * LANES).unwrap_or_default(),
            };
            sites.push((bucket, site));
        }
        let subtrees: Vec<Tree> = (sites.into_par_iter().with_min_len(2))
            .map_init(Builder::default, |builder, (bucket, site)| {
                builder.rows.clear();
                self.buckets.list(bucket, &mut builder.rows);
                builder.build(&self.space, &self.frame, tables, site)
            })
            .collect();
        for (&root, mut subtree) in wanted.iter().zip(subtrees) {
            let offset = self.tree.nodes.len() as u32;
            subtree.nodes.iter_mut().filter(|n| !n.holds_leaves).for_each(|n| n.first += offset);
            let last = subtree.nodes.len() - 1;
            let (below, root_boxes) = subtree.boxes.split_at(last * 2 * dims);
            self.tree.nodes[root as usize] = subtree.nodes[last];
            self.tree.boxes[root as usize * 2 * dims..][..2 * dims].copy_from_slice(root_boxes);
            self.tree.nodes.extend(&subtree.nodes[..last]);
            self.tree.boxes.extend(below);
        }
        self.unbuilt -= wanted.len();
        self.note_unbuilt();
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.unbuilt == 0
    }

    /// The number of positions so far, padding included.
    pub(crate) fn positions(&self) -> usize {
        self.filled.len() * LANES
    }

    /// The number of positions once complete.
    pub(crate) fn capacity(&self) -> usize {
        self.rows.len()
    }

    /// The positions so far that are not padding.
    pub(crate) fn real_positions(&self) -> impl Iterator<Item = u32> {
        let real = |at: &u32| self.filled[*at as usize / LANES] >> (*at as usize % LANES) & 1 == 1;
        (0..self.positions() as u32).filter(real)
    }

    #[inline]
    pub(crate) fn row(&self, position: u32) -> usize {
        self.rows[position as usize] as usize
    }

    #[inline]
    pub(crate) fn point(&self, position: u32) -> &[f64] {
        &self.points[position as usize * self.space.dims()..][..self.space.dims()]
    }

    pub(crate) fn points(&self) -> &[f64] {
        &self.points
    }

    /// The length of the log along `axis`.
    pub(crate) fn extent(&self, axis: usize) -> f64 {
        self.buckets.bounds[axis][1] - self.buckets.bounds[axis][0]
    }

    /// A coordinate as an [`Arranger`] wants it.
    #[inline]
    pub(crate) fn rough(&self, axis: usize, coordinate: f64) -> f32 {
        self.frame.rough(axis, coordinate)
    }
}

/// The stretches of the index's arrays that one bucket fills.
struct Site<'a> {
    first_leaf: usize,
    leaves: &'a mut [[f32; LANES]],
    points: &'a mut [f64],
    rows: &'a mut [u32],
}

#[derive(Default)]
struct Builder {
    rows: Vec<u32>,
    columns: Vec<f64>,
    order: Vec<u32>,
    arranger: Arranger,
}

impl Builder {
    fn build(&mut self, space: &Space, frame: &Frame, tables: [Table<'_>; 2], site: Site) -> Tree {
        let (dims, count) = (space.dims(), self.rows.len());
        self.arranger.reset(count, dims);
        self.columns.resize(count * dims, 0.0);
        for (axis, column) in self.columns.chunks_mut(count).enumerate() {
            let (table, ruler) = (tables[usize::from(axis >= space.states)], space.rulers[axis]);
            // A bare loop of loads keeps many cache misses in flight.
            for (value, &row) in column.iter_mut().zip(&self.rows) {
                *value = table.values[row as usize * table.width + ruler.column];
            }
            for (at, value) in column.iter_mut().enumerate() {
                *value = ruler.place(*value);
                self.arranger.set(at, axis, frame.rough(axis, *value));
            }
        }
        self.order.clear();
        self.order.extend(0..count as u32);
        self.arranger.arrange(&mut self.order);
        self.order.resize(site.rows.len(), self.order[count - 1]);
        site.rows.iter_mut().zip(&self.order).for_each(|(row, &at)| *row = self.rows[at as usize]);
        let mut ends = Vec::with_capacity(site.leaves.len());
        let leaves = site.leaves.chunks_mut(dims).zip(site.points.chunks_mut(LANES * dims));
        for ((leaf, points), members) in leaves.zip(self.order.as_chunks::<LANES>().0) {
            for (axis, (lanes, column)) in
                leaf.iter_mut().zip(self.columns.chunks(count)).enumerate()
            {
                let mut all = [f32::INFINITY, f32::NEG_INFINITY];
                for (lane, &at) in members.iter().enumerate() {
                    points[lane * dims + axis] = column[at as usize];
                    let value = self.arranger.get(at, axis);
                    lanes[lane] = value;
                    all[0] = if value < all[0] { value } else { all[0] };
                    all[1] = if value > all[1] { value } else { all[1] };
                }
                ends.push(all);
            }
        }
        let mut tree = Tree::default();
        tree.stack(dims, ends, site.first_leaf, true);
        tree
    }
}
