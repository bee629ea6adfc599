//! Which tiles of a block share a walk of the index.
//!
//! A walk is dear, above all in many dimensions, and sieving what it finds is cheap. So tiles
//! share one as long as the box around them does not hold too many rows that none of them needs.

use std::ops::Range;

use super::weights::Lanes;
use crate::index::{Index, LANES};

/// What the boxes are for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// Naming the buckets to build. A loose box would have many built for nothing.
    Building,
    Searching,
}

/// Tiles of one class.
pub(super) struct Group {
    pub(super) tiles: Range<usize>,
    /// The boxes to search: one around all the tiles or, for a scattered tile, one for each lane.
    boxes: Range<usize>,
}

#[derive(Default)]
pub(super) struct Groups {
    groups: Vec<Group>,
    boxes: Vec<[f64; 2]>,
    /// For each axis and reach: the inverse of the reach, and the most that it can be outgrown.
    axes: Vec<[(f64, f64); 2]>,
}

impl Groups {
    /// Groups the tiles with these `queries`, by tile and then by axis, and these `classes`.
    pub(super) fn form(
        &mut self,
        index: &Index,
        bandwidth: f64,
        queries: &[Lanes],
        classes: &[u32],
        purpose: Purpose,
    ) {
        // The most tiles in a group and, in bandwidths, about how far one query reaches across the
        // index's boxes and across its rows.
        let (most, reaches) = match purpose {
            Purpose::Building => (1, [1.0, 1.0]),
            Purpose::Searching => (classes.len(), [4.0, 1.3]),
        };
        self.groups.clear();
        self.boxes.clear();
        self.axes.clear();
        self.axes.extend((0..index.space.dims()).map(|axis| {
            let inverses = reaches.map(|reach| (reach * bandwidth).recip());
            inverses.map(|inverse| (inverse, (index.extent(axis) * inverse).max(1.0)))
        }));
        let mut first = 0;
        for class in classes.chunk_by(|a, b| a == b).flat_map(|class| class.chunks(most)) {
            self.choose(queries, first..first + class.len());
            first += class.len();
        }
    }

    /// Each group with the ends of its boxes, by box and then by axis.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Group, &[[f64; 2]])> {
        self.groups.iter().map(|group| (group, &self.boxes[group.boxes.clone()]))
    }

    /// Adds the cheapest groups for `tiles`. Returns their cost, and where the box of all is.
    fn choose(&mut self, queries: &[Lanes], tiles: Range<usize>) -> (f64, usize) {
        let (dims, first_group) = (self.axes.len(), self.groups.len());
        let walk = 2.0 * (dims * dims) as f64;
        let hull = |a: [f64; 2], b: [f64; 2]| {
            [if b[0] < a[0] { b[0] } else { a[0] }, if b[1] > a[1] { b[1] } else { a[1] }]
        };
        let own = &queries[tiles.start * dims..][..dims];
        let apart = if tiles.len() == 1 {
            let span =
                |lanes: &Lanes| lanes.iter().fold([lanes[0]; 2], |all, &x| hull(all, [x; 2]));
            self.boxes.extend(own.iter().map(span));
            LANES as f64 * walk
        } else {
            let middle = tiles.start + tiles.len().next_power_of_two() / 2;
            let (left, a) = self.choose(queries, tiles.start..middle);
            let (right, b) = self.choose(queries, middle..tiles.end);
            (0..dims)
                .for_each(|axis| self.boxes.push(hull(self.boxes[a + axis], self.boxes[b + axis])));
            left + right
        };
        let (at, mut costs) = (self.boxes.len() - dims, [walk, tiles.len() as f64]);
        for ([low, high], reaches) in self.boxes[at..].iter().zip(&self.axes) {
            for (cost, (inverse, most)) in costs.iter_mut().zip(reaches) {
                let growth = 1.0 + (high - low) * inverse;
                *cost *= if growth < *most { growth } else { *most };
            }
        }
        let together = costs[0] + costs[1];
        if together <= apart {
            self.groups.truncate(first_group);
            self.groups.push(Group { tiles, boxes: at..at + dims });
        } else if tiles.len() == 1 {
            self.boxes.extend((0..LANES).flat_map(|lane| own.iter().map(move |x| [x[lane]; 2])));
            self.groups.push(Group { tiles, boxes: at + dims..self.boxes.len() });
        }
        (together.min(apart), at)
    }
}
