//! The first, rough sort of the rows: by class, and into the cells of a coarse grid.

use fearless_simd::{Simd, f64x8, prelude::*};
use rayon::prelude::*;

use super::classes::Classes;
use super::{LANES, Table};
use crate::memory::{spread, zeroed};
use crate::space::{Job, Ruler, Shape, Space};

/// Rows are sorted in chunks of this many, so that a row's number in its chunk fits 16 bits.
const CHUNK: usize = 1 << 16;
const ROWS_PER_BUCKET: usize = 384;
const MAX_CELLS: usize = 1 << 14;

/// The grid along one axis. Its end cells reach out to hold whatever lies beyond.
#[derive(Debug, Clone, Copy)]
pub(super) struct Division {
    pub(super) low: f64,
    pub(super) extent: f64,
    cells: usize,
}

struct Chunk {
    /// Where each bucket starts in this chunk's stretch of `Buckets::members`.
    starts: Vec<u32>,
    bounds: Vec<[f64; 2]>,
}

pub(super) struct Buckets {
    pub(super) divisions: Vec<Division>,
    pub(super) per_class: usize,
    /// The least and greatest coordinate along each axis.
    pub(super) bounds: Vec<[f64; 2]>,
    pub(super) sizes: Vec<usize>,
    chunks: Vec<Chunk>,
    members: Vec<u16>,
}

impl Buckets {
    pub(super) fn new(space: &Space, classes: &Classes, tables: [Table<'_>; 2]) -> Self {
        let rows = tables[0].rows;
        let columns: Vec<_> = (space.rulers.iter().enumerate())
            .map(|(axis, ruler)| (tables[usize::from(axis >= space.states)], *ruler))
            .collect();
        let divisions = divide(&columns, (rows / ROWS_PER_BUCKET).min(MAX_CELLS) / classes.count());
        let per_class: usize = divisions.iter().map(|division| division.cells).product();
        let count = per_class * classes.count();
        let mut members = zeroed(0_u16, rows);
        let sort_chunk = |keys: &mut Vec<u16>, (chunk, members): (usize, &mut [u16])| {
            let first = chunk * CHUNK;
            keys.resize(members.len(), 0);
            let bounds = space.run(Cells { columns: &columns, divisions: &divisions, first, keys });
            if classes.count() > 1 {
                for (row, key) in (first..).zip(keys.iter_mut()) {
                    *key += (classes.of_action(tables[1].row(row)) as usize * per_class) as u16;
                }
            }
            let mut starts = vec![0_u32; count + 2];
            keys.iter().for_each(|&key| starts[usize::from(key) + 2] += 1);
            (2..count + 2).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
            for (row, &key) in keys.iter().enumerate() {
                let next = &mut starts[usize::from(key) + 1];
                members[*next as usize] = row as u16;
                *next += 1;
            }
            Chunk { starts, bounds }
        };
        let chunks: Vec<Chunk> =
            members.par_chunks_mut(CHUNK).enumerate().map_init(Vec::new, sort_chunk).collect();
        let (mut bounds, mut sizes) = (chunks[0].bounds.clone(), vec![0; count]);
        for chunk in &chunks {
            for (all, own) in bounds.iter_mut().zip(&chunk.bounds) {
                *all = [all[0].min(own[0]), all[1].max(own[1])];
            }
            for (size, ends) in sizes.iter_mut().zip(chunk.starts.windows(2)) {
                *size += (ends[1] - ends[0]) as usize;
            }
        }
        Self { divisions, per_class, bounds, sizes, chunks, members }
    }

    /// Appends the rows of `bucket`, in order.
    pub(super) fn list(&self, bucket: usize, rows: &mut Vec<u32>) {
        for (first, chunk) in (0..).step_by(CHUNK).zip(&self.chunks) {
            let [from, to] = [bucket, bucket + 1].map(|end| first + chunk.starts[end] as usize);
            rows.extend(self.members[from..to].iter().map(|&row| first as u32 + u32::from(row)));
        }
    }

    /// The ends of `bucket` along each axis, last axis first.
    pub(super) fn sides(&self, mut bucket: usize) -> impl Iterator<Item = (usize, [f64; 2])> {
        self.divisions.iter().enumerate().rev().map(move |(axis, division)| {
            let cell = bucket % division.cells;
            bucket /= division.cells;
            let edge = |edge: usize| match edge {
                0 => self.bounds[axis][0],
                _ if edge == division.cells => self.bounds[axis][1],
                _ => division.low + division.extent * (edge as f64 / division.cells as f64),
            };
            (axis, [edge(cell), edge(cell + 1)])
        })
    }
}

/// A grid of at most `cells` near-cubes over the bulk of a sample of the rows.
fn divide(columns: &[(Table<'_>, Ruler)], cells: usize) -> Vec<Division> {
    let measure = |(table, ruler): &(Table<'_>, Ruler)| {
        let place = |row| ruler.place(table.row(row)[ruler.column]);
        let mut values: Vec<f64> = spread(table.rows, 256).map(place).collect();
        values.sort_unstable_by(f64::total_cmp);
        let trim = values.len() / 128;
        let (low, high) = (values[trim], values[values.len() - 1 - trim]);
        Division { low, extent: high - low, cells: 1 }
    };
    let mut divisions: Vec<Division> = columns.iter().map(measure).collect();
    let side = |division: &Division| division.extent / division.cells as f64;
    let mut total = 1;
    while let Some(widest) = divisions.iter_mut().max_by(|a, b| side(a).total_cmp(&side(b))) {
        total = total / widest.cells * (widest.cells + 1);
        if total > cells || side(widest) < 1e-9 * widest.low.abs() + 1e-200 {
            break;
        }
        widest.cells += 1;
    }
    divisions
}

/// Writes the grid cell of each row from `first` on, and returns the rows' bounds.
struct Cells<'a> {
    columns: &'a [(Table<'a>, Ruler)],
    divisions: &'a [Division],
    first: usize,
    keys: &'a mut [u16],
}

impl Job for Cells<'_> {
    type Output = Vec<[f64; 2]>;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S, _shape: impl Shape) -> Self::Output {
        const BATCH: usize = 256;
        let splat = |value: f64| f64x8::splat(simd, value);
        let mut bounds = vec![[f64::INFINITY, f64::NEG_INFINITY]; self.columns.len()];
        let mut values = [0.0; BATCH];
        for (first, keys) in (self.first..).step_by(BATCH).zip(self.keys.chunks_mut(BATCH)) {
            let mut cells = [[0.0; LANES]; BATCH / LANES];
            for (((table, ruler), division), bounds) in
                self.columns.iter().zip(self.divisions).zip(&mut bounds)
            {
                let column = &table.values[first * table.width + ruler.column..];
                assert!((keys.len() - 1) * table.width < column.len());
                for (row, value) in values[..keys.len()].iter_mut().enumerate() {
                    *value = ruler.place(column[row * table.width]);
                }
                let filler = values[0];
                values[keys.len()..].fill(filler);
                let count = division.cells as f64;
                let per_unit = if count > 1.0 { count / division.extent } else { 0.0 };
                let (mut low, mut high) = (splat(bounds[0]), splat(bounds[1]));
                for (cells, values) in cells.iter_mut().zip(values.as_chunks::<LANES>().0) {
                    let value = f64x8::load_array(simd, *values);
                    (low, high) = (low.min(value), high.max(value));
                    let cell = ((value - division.low) * per_unit).floor();
                    let cell = cell.max(0.0).min(count - 1.0);
                    *cells = f64x8::load_array(simd, *cells).mul_add(count, cell).to_array();
                }
                *bounds = [low.reduce_min(), high.reduce_max()];
            }
            // Adding 2⁵² leaves a small whole number in the low bits, with no conversion.
            for (key, cell) in keys.iter_mut().zip(cells.as_flattened()) {
                *key = (cell + (1_u64 << 52) as f64).to_bits() as u16;
            }
        }
        bounds
    }
}
