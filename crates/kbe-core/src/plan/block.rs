//! Queries packed into tiles of eight near neighbours, which share one search and one list.

use std::borrow::Cow;
use std::ops::Range;

use control_core::Policy;

use super::groups::{Groups, Purpose};
use super::weights::{BATCH, Lanes, Weigher};
use crate::Error;
use crate::index::{Arranger, LANES, MAX_COORDINATE, Searcher, Table, low_bits};
use crate::memory::ones;

/// The tiles of a block: one task's work, and one bit each in a `u32`.
pub(super) const TILES: usize = 32;

/// Whose states a block's queries are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// Members are numbers of starts.
    Starts,
    /// Members are positions, and the queries their next states.
    Rows,
}

/// Up to [`TILES`] tiles, all for stages at which the policy is the same.
pub(super) struct Block {
    pub(super) source: Source,
    pub(super) stage: usize,
    /// Unused lanes repeat a member.
    pub(super) members: Vec<[u32; LANES]>,
    pub(super) used: Vec<u8>,
    /// Dropped once memory runs short, and then made again on each use.
    pub(super) body: Option<Body>,
    /// Where the block's weights start among the stored ones.
    pub(super) stored_at: Option<usize>,
}

/// A query with no sample within the bandwidth, and the nearest one, if its action has any.
#[derive(Debug, Clone, Copy)]
pub(super) struct Orphan {
    pub(super) tile: usize,
    pub(super) lane: usize,
    pub(super) nearest: Option<u32>,
}

/// The small fields come first, where a prefetch of the tile finds them.
#[derive(Clone)]
#[repr(C)]
pub(super) struct Tile {
    pub(super) neighbours: Range<usize>,
    /// Where its weights start among the block's, if those are stored.
    pub(super) first_weight: usize,
    words: Range<usize>,
    /// One over the sum of the weights, or 0 for an orphan.
    pub(super) normaliser: Lanes,
    pub(super) nearest: Lanes,
}

#[derive(Clone, Default)]
pub(super) struct Body {
    /// By tile, then by axis.
    pub(super) queries: Vec<Lanes>,
    classes: Vec<u32>,
    pub(super) tiles: Vec<Tile>,
    pub(super) positions: Vec<u32>,
    /// The lanes that each of `positions` serves.
    pub(super) masks: Vec<u8>,
    /// `positions` again, as words of a bit set.
    words: Vec<(u32, u32)>,
    pub(super) orphans: Vec<Orphan>,
    pub(super) pairs: u64,
    /// The number of bits in `masks`.
    pub(super) weights: usize,
}

impl Body {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.queries[..])
            + size_of_val(&self.tiles[..])
            + size_of_val(&self.words[..])
            + 5 * self.positions.len()
    }

    /// Sets the bit of each position that the `active` lanes of `tile` give a weight.
    pub(super) fn mark(&self, tile: usize, active: u8, used: u8, marks: &mut [u64]) {
        let Tile { neighbours, words, .. } = &self.tiles[tile];
        if active == used {
            for &(half, bits) in &self.words[words.clone()] {
                marks[half as usize / 2] |= u64::from(bits) << (half % 2 * 32);
            }
            return;
        }
        let masks = &self.masks[neighbours.clone()];
        for (&position, mask) in self.positions[neighbours.clone()].iter().zip(masks) {
            marks[position as usize / 64] |= u64::from(mask & active != 0) << (position % 64);
        }
    }
}

/// Buffers for one task.
pub(crate) struct Scratch {
    pub(super) marks: Vec<u64>,
    pub(super) buffers: [[Lanes; BATCH]; 2],
    searcher: Searcher,
    /// For nearest rows, which are wanted while `searcher` still holds a group's rows.
    finder: Searcher,
    arranger: Arranger,
    states: Vec<f64>,
    actions: Vec<f64>,
    points: Vec<f64>,
    classes: Vec<u32>,
    groups: Groups,
    candidates: Vec<u32>,
    positions: Vec<u32>,
    masks: Vec<u8>,
    words: Vec<(u32, u32)>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            marks: Vec::new(),
            buffers: [[[0.0; LANES]; BATCH]; 2],
            searcher: Searcher::default(),
            finder: Searcher::default(),
            arranger: Arranger::default(),
            states: Vec::new(),
            actions: Vec::new(),
            points: Vec::new(),
            classes: Vec::new(),
            groups: Groups::default(),
            candidates: Vec::new(),
            positions: Vec::new(),
            masks: Vec::new(),
            words: Vec::new(),
        }
    }
}

/// Everything that turns a member into its neighbours.
#[derive(Clone, Copy)]
pub(super) struct Packer<'a> {
    pub(super) weigher: Weigher<'a>,
    pub(super) policy: &'a dyn Policy,
    pub(super) starts: Table<'a>,
}

impl Packer<'_> {
    /// The state of `member`, and the policy's action there.
    pub(super) fn query(&self, block: &Block, member: u32) -> Result<[Vec<f64>; 2], Error> {
        let mut scratch = Box::<Scratch>::default();
        self.locate(block.source, block.stage, &[member], &mut scratch)?;
        Ok([scratch.states, scratch.actions])
    }

    /// Leaves the point and the class of each member in `scratch`.
    fn locate(
        &self,
        source: Source,
        stage: usize,
        members: &[u32],
        scratch: &mut Scratch,
    ) -> Result<(), Error> {
        let Scratch { states, actions, points, classes, .. } = scratch;
        let (index, count) = (&self.weigher.sample.index, members.len());
        let space = &index.space;
        classes.clear();
        let (table, rows) = match source {
            Source::Starts => (self.starts, members),
            Source::Rows => {
                classes.extend(members.iter().map(|&position| index.row(position) as u32));
                (self.weigher.sample.tables()[2], &classes[..])
            }
        };
        states.resize(count * space.states, 0.0);
        for axis in 0..space.states {
            for (state, &row) in states.chunks_exact_mut(space.states).zip(rows) {
                state[axis] = table.values[row as usize * table.width + axis];
            }
        }
        actions.clear();
        actions.resize(count * space.actions, 0.0);
        let asked = if self.policy.is_open_loop() { 1 } else { count };
        let (asked_states, width) = (&states[..asked * space.states], space.actions);
        (self.policy.act_many(stage, asked, asked_states, &mut actions[..asked * width]))
            .map_err(|source| Error::Policy { stage, source })?;
        classes.clear();
        classes.extend((0..asked).map(|at| index.classes.of_action(&actions[at * width..])));
        classes.resize(count, classes[0]);
        points.resize(count * space.dims(), 0.0);
        for (axis, (column, ruler)) in points.chunks_mut(count).zip(&space.rulers).enumerate() {
            let (values, step) = match axis < space.states {
                true => (&states[ruler.column..], space.states),
                false => (&actions[ruler.column..], if asked == count { width } else { 0 }),
            };
            column
                .iter_mut()
                .enumerate()
                .for_each(|(at, out)| *out = ruler.place(values[at * step]));
        }
        let unusable = |value: &f64| value.is_nan() || value.abs() > MAX_COORDINATE;
        let any_unusable = |values: &[f64]| values.iter().fold(false, |any, v| any | unusable(v));
        if any_unusable(points) || any_unusable(&actions[..asked * width]) {
            let at = (actions.iter().position(unusable).map(|at| at / width))
                .or_else(|| points.iter().position(unusable).map(|at| at % count))
                .unwrap_or(0);
            return Err(Error::OutOfRange {
                stage,
                state: states[at * space.states..][..space.states].to_vec(),
                action: actions[at.min(asked - 1) * width..][..width].to_vec(),
            });
        }
        Ok(())
    }

    /// Packs `members` into blocks that still lack their neighbours, and names the buckets of
    /// the index that those will be found in.
    pub(super) fn pack(
        &self,
        source: Source,
        stage: usize,
        members: &[u32],
        scratch: &mut Scratch,
    ) -> Result<(Vec<Block>, Vec<u32>), Error> {
        self.locate(source, stage, members, scratch)?;
        let Scratch { arranger, points, classes, searcher, groups, .. } = scratch;
        let (index, count) = (&self.weigher.sample.index, members.len());
        let (dims, bandwidth) = (index.space.dims(), self.weigher.bandwidth);
        arranger.reset(count, dims);
        for (axis, column) in points.chunks(count).enumerate() {
            column
                .iter()
                .enumerate()
                .for_each(|(at, &x)| arranger.set(at, axis, index.rough(axis, x)));
        }
        let mut order: Vec<u32> = (0..count as u32).collect();
        order.sort_by_key(|&at| classes[at as usize]);
        let mut tiles: Vec<([u32; LANES], u8)> = Vec::with_capacity(count.div_ceil(LANES));
        for class in order.chunk_by_mut(|&a, &b| classes[a as usize] == classes[b as usize]) {
            arranger.arrange(class);
            tiles.extend(class.chunks(LANES).map(|tile| {
                (std::array::from_fn(|lane| tile[lane.min(tile.len() - 1)]), low_bits(tile.len()))
            }));
        }
        let (mut blocks, mut unbuilt) = (Vec::new(), Vec::new());
        for tiles in tiles.chunks(TILES) {
            let body = Body::at(points, classes, tiles.iter().map(|tile| tile.0));
            if !index.is_complete() {
                groups.form(index, bandwidth, &body.queries, &body.classes, Purpose::Building);
                for (group, boxes) in groups.iter() {
                    let class = body.classes[group.tiles.start];
                    for ends in boxes.chunks(dims) {
                        unbuilt.extend(searcher.unbuilt(index, class, ends, bandwidth));
                    }
                }
            }
            blocks.push(Block {
                source,
                stage,
                members: tiles.iter().map(|tile| tile.0.map(|at| members[at as usize])).collect(),
                used: tiles.iter().map(|tile| tile.1).collect(),
                body: Some(body),
                stored_at: None,
            });
        }
        unbuilt.sort_unstable();
        unbuilt.dedup();
        Ok((blocks, unbuilt))
    }

    /// Finds the neighbours of every tile. Returns false if a query has none, and the index is
    /// not complete enough to name the nearest.
    pub(super) fn fill(&self, body: &mut Body, used: &[u8], scratch: &mut Scratch) -> bool {
        let Scratch {
            searcher, finder, groups, candidates, positions, masks, words, buffers, ..
        } = scratch;
        let (index, bandwidth) = (&self.weigher.sample.index, self.weigher.bandwidth);
        let dims = index.space.dims();
        (body.tiles, body.pairs, body.weights) = (Vec::with_capacity(used.len()), 0, 0);
        positions.clear();
        masks.clear();
        words.clear();
        body.orphans.clear();
        groups.form(index, bandwidth, &body.queries, &body.classes, Purpose::Searching);
        let tiles = groups.iter().flat_map(|(group, boxes)| {
            group.tiles.clone().map(move |number| (number, number == group.tiles.start, boxes))
        });
        for (number, leads, boxes) in tiles {
            let (queries, class) = (&body.queries[number * dims..][..dims], body.classes[number]);
            let near = if boxes.len() == dims {
                if leads {
                    searcher.near(index, class, boxes, bandwidth);
                }
                searcher.sieve(index, queries, bandwidth)
            } else {
                candidates.clear();
                for ends in boxes.chunks(dims).take(used[number].count_ones() as usize) {
                    candidates.extend(searcher.near(index, class, ends, bandwidth));
                }
                candidates.sort_unstable();
                candidates.dedup();
                &candidates[..]
            };
            let first = positions.len();
            let tally = self.weigher.sift(queries, near, &mut buffers[0], (positions, masks));
            let mut nearest = tally.nearest_square.map(f64::sqrt);
            let bare =
                (0..LANES).fold(0, |bare, lane| bare | u8::from(tally.total[lane] <= 0.0) << lane);
            if bare != 0 && !index.is_complete() {
                return false;
            }
            body.pairs += count_bits(&masks[first..], used[number]) as u64;
            for lane in ones((bare & used[number]).into()) {
                let point: Vec<f64> = queries.iter().map(|axis| axis[lane]).collect();
                let found = finder.nearest(index, class, &point, [1.0; 2], 1).first();
                nearest[lane] = found.map_or(0.0, |found| found.distance);
                body.orphans.push(Orphan {
                    tile: number,
                    lane,
                    nearest: found.map(|f| f.position),
                });
                let Some(found) = found else { continue };
                match positions[first..].iter().position(|&known| known == found.position) {
                    Some(at) => masks[first + at] |= 1 << lane,
                    None => {
                        positions.push(found.position);
                        masks.push(1 << lane);
                    }
                }
            }
            let first_word = words.len();
            condense(&positions[first..], words);
            body.tiles.push(Tile {
                normaliser: tally.total.map(|total| if total > 0.0 { total.recip() } else { 0.0 }),
                nearest,
                neighbours: first..positions.len(),
                first_weight: body.weights,
                words: first_word..words.len(),
            });
            body.weights += count_bits(&masks[first..], u8::MAX);
        }
        (body.positions, body.masks, body.words) =
            (positions.clone(), masks.clone(), words.clone());
        true
    }

    /// The body of `block`, made again if it was dropped.
    pub(super) fn body<'b>(
        &self,
        block: &'b Block,
        scratch: &mut Scratch,
    ) -> Result<Cow<'b, Body>, Error> {
        if let Some(body) = &block.body {
            return Ok(Cow::Borrowed(body));
        }
        self.locate(block.source, block.stage, block.members.as_flattened(), scratch)?;
        let tiles =
            (0..block.members.len()).map(|t| std::array::from_fn(|l| (t * LANES + l) as u32));
        let mut body = Body::at(&scratch.points, &scratch.classes, tiles);
        if !self.fill(&mut body, &block.used, scratch) {
            let source = control_core::PolicyError("it gave two actions for one state".into());
            return Err(Error::Policy { stage: block.stage, source });
        }
        Ok(Cow::Owned(body))
    }
}

impl Body {
    /// Tiles of the queries with these numbers. `points` goes by axis, then by query.
    fn at(
        points: &[f64],
        classes: &[u32],
        tiles: impl ExactSizeIterator<Item = [u32; LANES]>,
    ) -> Self {
        let mut body = Self::default();
        body.queries.reserve_exact(tiles.len() * points.len() / classes.len());
        body.classes.reserve_exact(tiles.len());
        for tile in tiles {
            body.classes.push(classes[tile[0] as usize]);
            let columns = points.chunks(classes.len());
            body.queries.extend(columns.map(|column| tile.map(|at| column[at as usize])));
        }
        body
    }
}

/// Appends `positions` as 32-bit words of a bit set, with no branch on their values.
fn condense(positions: &[u32], words: &mut Vec<(u32, u32)>) {
    let Some(first) = positions.first() else { return };
    let (mut at, mut word, mut bits) = (words.len(), first / 32, 0_u32);
    words.resize(at + positions.len(), (0, 0));
    for position in positions {
        let moved = position / 32 != word;
        at += usize::from(moved);
        bits = bits & u32::from(moved).wrapping_sub(1) | 1 << (position % 32);
        word = position / 32;
        words[at] = (word, bits);
    }
    words.truncate(at + 1);
}

/// How many of the `lanes` are set, over all `masks`.
fn count_bits(masks: &[u8], lanes: u8) -> usize {
    let (words, rest) = masks.as_chunks::<8>();
    let words = words
        .iter()
        .map(|&word| (u64::from_ne_bytes(word) & u64::from_ne_bytes([lanes; 8])).count_ones());
    words.chain(rest.iter().map(|mask| (mask & lanes).count_ones())).map(|bits| bits as usize).sum()
}
