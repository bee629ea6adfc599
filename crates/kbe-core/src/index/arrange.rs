//! Puts points in an order in which each aligned run of 8, 64, 512… is compact.

use super::LANES;

/// Buffers for [`Arranger::arrange`].
#[derive(Default)]
pub(crate) struct Arranger {
    /// Each point takes `width` groups of four coordinates, padded with zeros.
    points: Vec<[f32; 4]>,
    width: usize,
    dims: usize,
    low: Vec<[f32; 4]>,
    extent: Vec<[f32; 4]>,
    binned: Vec<(u32, u32)>,
    counts: Vec<u32>,
}

impl Arranger {
    /// Makes room for `count` points, for [`set`](Self::set) to fill.
    pub(crate) fn reset(&mut self, count: usize, dims: usize) {
        (self.dims, self.width) = (dims, dims.div_ceil(4));
        self.points.clear();
        self.points.resize(count * self.width, [0.0; 4]);
        self.low.resize(self.width, [0.0; 4]);
        self.extent.resize(self.width, [0.0; 4]);
    }

    #[inline]
    pub(crate) fn set(&mut self, point: usize, axis: usize, value: f32) {
        self.points[point * self.width + axis / 4][axis % 4] = value;
    }

    #[inline]
    pub(crate) fn get(&self, point: u32, axis: usize) -> f32 {
        self.points[point as usize * self.width + axis / 4][axis % 4]
    }

    /// Reorders the point numbers in `order` as a k-d tree would, making several of the tree's
    /// cuts along an axis with one counting sort.
    pub(crate) fn arrange(&mut self, order: &mut [u32]) {
        if order.len() <= LANES {
            return;
        }
        self.measure(order);
        let sides = &mut self.extent.as_flattened_mut()[..self.dims];
        let axis = widest(sides);
        let (low, extent) = (self.low.as_flattened()[axis], sides[axis]);
        if extent <= 0.0 {
            return;
        }
        let halvings = order.len().div_ceil(LANES).next_power_of_two().ilog2();
        let mut cuts = 0;
        for _ in 0..halvings {
            let next = widest(sides);
            sides[next] *= 0.5;
            cuts += u32::from(next == axis);
        }
        let part = LANES << (halvings - cuts.clamp(1, 4));
        self.sort_roughly(order, axis, low, extent, part);
        if part > LANES {
            order.chunks_mut(part).for_each(|part| self.arrange(part));
        }
    }

    fn measure(&mut self, order: &[u32]) {
        for group in 0..self.width {
            let (mut low, mut high) = ([f32::INFINITY; 4], [f32::NEG_INFINITY; 4]);
            for &point in order {
                let values = self.points[point as usize * self.width + group];
                low = std::array::from_fn(|i| if values[i] < low[i] { values[i] } else { low[i] });
                high =
                    std::array::from_fn(|i| if values[i] > high[i] { values[i] } else { high[i] });
            }
            self.low[group] = low;
            self.extent[group] = std::array::from_fn(|i| high[i] - low[i]);
        }
    }

    /// Sorts along `axis`, well enough to cut the result every `part` points.
    fn sort_roughly(&mut self, order: &mut [u32], axis: usize, low: f32, extent: f32, part: usize) {
        let bins = order.len().min(256);
        let per_unit = bins as f32 / extent;
        let mut binned = std::mem::take(&mut self.binned);
        binned.clear();
        binned.extend(order.iter().map(|&point| {
            let bin = ((self.get(point, axis) - low) * per_unit) as i32;
            ((bin as u32).min(bins as u32 - 1), point)
        }));
        self.counts.clear();
        self.counts.resize(bins, 0);
        binned.iter().for_each(|&(bin, _)| self.counts[bin as usize] += 1);
        let (mut total, mut fullest) = (0, 0);
        for count in &mut self.counts {
            fullest = fullest.max(*count);
            total += std::mem::replace(count, total);
        }
        if fullest as usize > (part / 2).max(LANES) {
            // A cluster or an outlier has crowded one bin.
            order.sort_unstable_by(|&a, &b| self.get(a, axis).total_cmp(&self.get(b, axis)));
        } else {
            for &(bin, point) in &binned {
                let next = &mut self.counts[bin as usize];
                order[*next as usize] = point;
                *next += 1;
            }
        }
        self.binned = binned;
    }
}

fn widest(sides: &[f32]) -> usize {
    let wider = |best: (usize, f32), (axis, &side)| if side > best.1 { (axis, side) } else { best };
    sides.iter().enumerate().fold((0, 0.0), wider).0
}
