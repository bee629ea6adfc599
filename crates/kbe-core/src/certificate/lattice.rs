//! Regular cells over the states, at a size that can change from stage to stage.

use control_core::{Interval, Norm};

use super::image::{Imager, Overlap};

/// Above this many state variables a tube is one box a stage.
pub(super) const MAX_AXES: usize = 6;

/// The indices, on all axes but the last, of a line of cells along the last.
pub(super) type Line = [i32; MAX_AXES - 1];

/// The cells of one line from `first` to `last`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Run<L> {
    pub(super) line: L,
    pub(super) first: i32,
    pub(super) last: i32,
}

#[derive(Debug, Clone, Copy)]
struct Ticks {
    origin: f64,
    side: f64,
    /// The cells round a periodic axis.
    around: Option<i32>,
    scale: f64,
    /// Unscaled.
    range: Interval,
}

impl Ticks {
    /// The cells that meet `bounds`, not yet wrapped, if they can be numbered.
    #[inline]
    fn span(&self, bounds: Interval) -> Option<(i32, i32)> {
        let [first, last] = [bounds.lower, bounds.upper].map(|end| (end - self.origin) / self.side);
        // Shifting first makes the conversion round down.
        let floor = |cell: f64| (cell + f64::from(1 << 30)) as i32 - (1 << 30);
        (first > -5e8 && last < 5e8).then(|| (floor(first - 1e-6), floor(last + 1e-6)))
    }
}

/// Cells of side 2^(level/2), or a little less to fit round a periodic axis.
pub(super) struct Lattice {
    pub(super) level: i32,
    axes: Vec<Ticks>,
    norm: Norm,
}

pub(super) fn side_of(level: i32) -> f64 {
    (f64::from(level) / 2.0).exp2()
}

impl Lattice {
    /// `anchor` is an unscaled state near which the cell numbers are small.
    pub(super) fn new(imager: &Imager<'_>, anchor: &[f64], level: i32) -> Self {
        let space = imager.sample.space();
        let ticks = |axis: usize| {
            let (ruler, range) = (space.rulers[axis], imager.certifier.ranges[axis]);
            let around =
                ruler.period.is_finite().then(|| (ruler.period / side_of(level)).ceil().min(1e8));
            Ticks {
                origin: if around.is_some() { range.lower } else { anchor[axis] }
                    * ruler.inverse_scale,
                side: around.map_or(side_of(level), |cells| ruler.period / cells),
                around: around.map(|cells| cells as i32),
                scale: imager.certifier.evaluator.states.scale(axis),
                range,
            }
        };
        Self { level, axes: (0..space.states).map(ticks).collect(), norm: space.norms[0] }
    }

    /// The unscaled extent of the cells from `first` to `last` along `axis`.
    pub(super) fn extent(&self, axis: usize, first: i32, last: i32) -> Interval {
        let Ticks { origin, side, scale, range, .. } = self.axes[axis];
        let [lower, upper] =
            [first, last + 1].map(|edge| (origin + f64::from(edge) * side) * scale);
        let slack = 4.0 * f64::EPSILON * (lower.abs() + upper.abs() + (origin * scale).abs());
        let clip = |end: f64| end.clamp(range.lower, range.upper);
        Interval::new(clip(lower - slack), clip(upper + slack))
    }

    /// Writes the unscaled box of the cell numbered `along` in `line`.
    pub(super) fn cell(&self, line: &Line, along: i32, states: &mut Vec<Interval>) {
        let indices = line[..self.axes.len() - 1].iter().chain([&along]);
        states.clear();
        states.extend(indices.enumerate().map(|(axis, &index)| self.extent(axis, index, index)));
    }

    /// About how many lines cross the box `bounds`.
    pub(super) fn lines(&self, bounds: &[Interval]) -> f64 {
        let across = |(ticks, side): (&Ticks, &Interval)| side.width() / ticks.side + 1.0;
        self.axes[..self.axes.len() - 1].iter().zip(bounds).map(across).product()
    }

    /// Appends runs that hold every cell which meets all the balls of `overlap`. Returns `None`
    /// if the cells are too small to be numbered.
    pub(super) fn cover(
        &self,
        overlap: &Overlap,
        rooms: &mut Vec<f64>,
        runs: &mut Vec<Run<Line>>,
    ) -> Option<()> {
        let balls = overlap.radii.len();
        rooms.resize(balls * self.axes.len(), 0.0);
        for (room, radius) in rooms.iter_mut().zip(&overlap.radii) {
            *room = if self.norm == Norm::Euclidean { radius * radius } else { *radius };
        }
        self.descend(overlap, 0, &mut Line::default(), rooms, runs)
    }

    /// `rooms` starts with what is left of each ball's radius, or of its square.
    fn descend(
        &self,
        overlap: &Overlap,
        axis: usize,
        line: &mut Line,
        rooms: &mut [f64],
        runs: &mut Vec<Run<Line>>,
    ) -> Option<()> {
        let (rooms, deeper) = rooms.split_at_mut(overlap.radii.len());
        let balls = || overlap.centres[axis].iter().zip(&overlap.pads[axis]).zip(&*rooms);
        let (ticks, mut bounds) = (&self.axes[axis], overlap.bounds[axis]);
        let is_last = axis + 1 == self.axes.len();
        if axis > 0 {
            for ((centre, pad), &room) in balls() {
                let reach = pad + if self.norm == Norm::Euclidean { room.sqrt() } else { room };
                let (lower, upper) = (centre - reach, centre + reach);
                bounds.lower = if lower > bounds.lower { lower } else { bounds.lower };
                bounds.upper = if upper < bounds.upper { upper } else { bounds.upper };
            }
            if bounds.lower > bounds.upper {
                return Some(());
            }
        }
        let (first, last) = ticks.span(bounds)?;
        if is_last {
            let mut push = |first, last| runs.push(Run { line: *line, first, last });
            match ticks.around.map(|cells| (cells, first.rem_euclid(cells), last.rem_euclid(cells)))
            {
                None => push(first, last),
                Some((cells, ..)) if last - first + 1 >= cells => push(0, cells - 1),
                Some((_, first, last)) if first <= last => push(first, last),
                Some((cells, first, last)) => {
                    push(first, cells - 1);
                    push(0, last);
                }
            }
            return Some(());
        }
        for index in first..=last {
            let middle = ticks.origin + (f64::from(index) + 0.5) * ticks.side;
            let half = 0.500_001 * ticks.side + 4.0 * f64::EPSILON * middle.abs();
            let mut missed = false;
            for (left, ((centre, pad), &room)) in deeper.iter_mut().zip(balls()) {
                let gap = (middle - centre).abs() - half - pad;
                let gap = if gap > 0.0 { gap } else { 0.0 };
                *left = match self.norm {
                    Norm::Euclidean => room - gap * gap,
                    Norm::One => room - gap,
                    Norm::Max => room,
                };
                missed |= *left < 0.0;
            }
            if !missed {
                line[axis] = ticks.around.map_or(index, |cells| index.rem_euclid(cells));
                self.descend(overlap, axis + 1, line, deeper, runs)?;
            }
        }
        Some(())
    }
}
