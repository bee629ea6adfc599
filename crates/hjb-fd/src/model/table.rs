//! One coefficient of the scheme at every node and action, stored so that sweeps stay in the cache.
//!
//! Along a line, most models' coefficients are one curve moved and stretched: a term in the other
//! states, or in the action, added to or multiplying a term in this one. So a line is kept as
//! `scale * curve + shift`, and lines share curves.

use std::collections::HashMap;

use control_core::Interval;

use super::FORBIDDEN;
use super::lines::LANES;

/// How closely a shared curve must reproduce a line, as a share of the line's greatest size.
pub const FIT: f64 = 4.0 * f64::EPSILON;

/// The numbers along one line, for one action.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry {
    pub curve: usize,
    pub scale: f64,
    pub shift: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Table {
    /// Which run of `actions` entries each line uses.
    pub run_of_line: Vec<u32>,
    /// The entries in a run: 1 if the action makes no difference.
    pub actions: usize,
    pub entries: Vec<Entry>,
    /// Each is padded to the width of a line.
    pub curves: Vec<Box<[f64]>>,
    /// The greatest size of any number.
    pub peak: f64,
}

impl Table {
    #[inline(always)]
    pub fn run(&self, line: usize) -> &[Entry] {
        &self.entries[self.run_of_line[line] as usize * self.actions..][..self.actions]
    }

    pub fn get(&self, line: usize, place: usize, action: usize) -> f64 {
        let entry = self.run(line)[if self.actions == 1 { 0 } else { action }];
        entry.scale * self.curves[entry.curve][place] + entry.shift
    }

    /// The hull of the table's numbers and 0, leaving out [`FORBIDDEN`] ones.
    pub fn hull(&self) -> Interval {
        let hull_of = |curve: &[f64]| {
            let allowed = curve.iter().filter(|&&value| value != FORBIDDEN);
            allowed.fold(Interval::point(curve[0].max(-self.peak)), |hull, &value| {
                hull.hull(Interval::point(value))
            })
        };
        let hulls: Vec<Interval> = self.curves.iter().map(|curve| hull_of(curve)).collect();
        self.entries.iter().fold(Interval::point(0.0), |hull, entry| {
            let Interval { lower, upper } = hulls[entry.curve];
            let ends = [lower, upper]
                .map(|end| (entry.scale * end + entry.shift).clamp(-self.peak, self.peak));
            hull.hull(Interval::point(ends[0])).hull(Interval::point(ends[1]))
        })
    }

    pub fn bytes(&self) -> usize {
        let curve = self.curves.first().map_or(0, |curve| size_of_val(&**curve) + 32);
        size_of_val(&*self.entries) + self.curves.len() * curve
    }

    /// Adds the runs of `other` after this table's.
    pub fn append(&mut self, other: Self) {
        let first = self.curves.len();
        let moved = |entry: Entry| Entry { curve: entry.curve + first, ..entry };
        self.entries.extend(other.entries.into_iter().map(moved));
        self.curves.extend(other.curves);
        self.actions = other.actions;
        self.peak = self.peak.max(other.peak);
    }

    /// Keeps one entry a line if every action has the same.
    pub fn merge_equal_actions(&mut self) {
        if self.entries.chunks(self.actions).all(|run| run.iter().all(|entry| *entry == run[0])) {
            self.entries = self.entries.iter().copied().step_by(self.actions).collect();
            self.actions = 1;
        }
    }

    /// The table on a coarser grid that keeps these `lines` and `places`, times `factor`.
    pub fn sampled(&self, lines: &[u32], places: &[usize], factor: f64) -> Self {
        let mut table = Self { actions: self.actions, peak: self.peak * factor, ..Self::default() };
        let mut runs = HashMap::new();
        let mut curves = vec![None; self.curves.len()];
        for &line in lines {
            let next = runs.len() as u32;
            let run = *runs.entry(self.run_of_line[line as usize]).or_insert(next);
            table.run_of_line.push(run);
            if run != next {
                continue;
            }
            for entry in self.run(line as usize) {
                let curve = *curves[entry.curve].get_or_insert_with(|| {
                    table.push_curve(places.iter().map(|&place| self.curves[entry.curve][place]))
                });
                let (scale, shift) = (entry.scale * factor, entry.shift * factor);
                table.entries.push(Entry { curve, scale, shift });
            }
        }
        table
    }

    pub fn push_curve(&mut self, values: impl ExactSizeIterator<Item = f64>) -> usize {
        let width = values.len().next_multiple_of(LANES);
        let mut curve = Vec::with_capacity(width);
        curve.extend(values);
        curve.resize(width, 0.0);
        self.curves.push(curve.into());
        self.curves.len() - 1
    }
}

/// Fills a table one line at a time, sharing curves where it can.
pub struct Packer {
    table: Table,
    length: usize,
    /// Where each curve is least and greatest.
    extremes: Vec<[usize; 2]>,
}

impl Packer {
    pub fn new(runs: usize, actions: usize, length: usize) -> Self {
        let entries = vec![Entry { curve: 0, scale: 0.0, shift: 0.0 }; runs * actions];
        let mut table = Table { actions, entries, ..Table::default() };
        table.push_curve(std::iter::repeat_n(0.0, length));
        Self { table, length, extremes: vec![[0, 0]] }
    }

    /// Stores the finite `values` of a line, or the one value that it has throughout. Earlier
    /// runs of this action, and earlier actions of this run, must have been stored.
    #[inline(always)]
    pub fn store(&mut self, run: usize, action: usize, values: &[f64]) {
        let slot = run * self.table.actions + action;
        let peak = greatest(values, values, |value, _| value.abs());
        self.table.peak = self.table.peak.max(peak);
        if values.iter().all(|&value| value == values[0]) {
            self.table.entries[slot] = Entry { curve: 0, scale: 0.0, shift: values[0] };
            return;
        }
        let earlier = [(action > 0).then(|| slot - 1), slot.checked_sub(self.table.actions)];
        for other in earlier.into_iter().flatten() {
            let curve = self.table.entries[other].curve;
            let (shape, [low, high]) = (&self.table.curves[curve], self.extremes[curve]);
            let scale = (values[high] - values[low]) / (shape[high] - shape[low]);
            let shift = values[low] - scale * shape[low];
            let gap = |value: f64, shape: f64| (scale * shape + shift - value).abs();
            // A shift far above the values would cancel, and lose digits.
            if shift.abs() <= 2.0 * peak && greatest(values, shape, gap) <= FIT * peak {
                self.table.entries[slot] = Entry { curve, scale, shift };
                return;
            }
        }
        let (mut low, mut high) = (0, 0);
        for (place, &value) in values.iter().enumerate() {
            low = if value < values[low] { place } else { low };
            high = if value > values[high] { place } else { high };
        }
        debug_assert_eq!(values.len(), self.length);
        self.extremes.push([low, high]);
        let curve = self.table.push_curve(values.iter().copied());
        self.table.entries[slot] = Entry { curve, scale: 1.0, shift: 0.0 };
    }

    pub fn finish(self) -> Table {
        self.table
    }
}

/// The greatest of 0 and `size` over pairs, in a form that the compiler vectorises.
#[inline(always)]
fn greatest(a: &[f64], b: &[f64], size: impl Fn(f64, f64) -> f64) -> f64 {
    let larger = |most: f64, size: f64| if size > most { size } else { most };
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut most = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            most[lane] = larger(most[lane], size(a[lane], b[lane]));
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| size(a, b));
    most.into_iter().chain(rest).fold(0.0, larger)
}
