//! Choosing a bandwidth by leave-one-out cross-validation.

use control_core::shortest_arc;
use rayon::prelude::*;

use crate::Kernel;
use crate::index::{Neighbour, Searcher};
use crate::memory::spread;
use crate::sample::Sample;

const HELD_OUT: usize = 512;
const NEIGHBOURS: usize = 192;
const CANDIDATES: usize = 24;
/// The narrowest bandwidth is taken whose error is within this factor of the least.
const NEARLY: f64 = 1.15;

/// Some rows of a complete sample, each with its nearest others.
fn held_out(sample: &Sample<'_>, rows: usize, neighbours: usize) -> Vec<(u32, Vec<Neighbour>)> {
    let positions: Vec<u32> = sample.index.real_positions().collect();
    let picked: Vec<u32> = spread(positions.len(), rows).map(|at| positions[at]).collect();
    let search = |searcher: &mut Searcher, &at: &u32| {
        let (index, class) = (&sample.index, sample.class(at));
        let found = searcher.nearest(index, class, index.point(at), [1.0; 2], neighbours + 1);
        (at, found.iter().filter(|other| other.position != at).copied().collect::<Vec<_>>())
    };
    let all = picked.par_iter().map_init(Searcher::default, search);
    all.filter(|(_, others)| !others.is_empty()).collect()
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.filter(|&value| value > 0.0).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The usual distance from a row to the farthest of its `neighbours` nearest others, if any two
/// rows differ. The sample must be complete.
pub(crate) fn spacing(sample: &Sample<'_>, neighbours: usize) -> Option<f64> {
    let rows = held_out(sample, 128, neighbours + 16);
    median(rows.iter().filter_map(|(_, others)| {
        others
            .iter()
            .filter(|other| other.distance > 0.0)
            .take(neighbours)
            .last()
            .map(|o| o.distance)
    }))
}

/// If weighing every row of this complete sample would take long and add little, the side of the
/// cells to thin it to. One bandwidth must cover the sparse fringe of a log, and so may hold all
/// of a crowded core.
pub(crate) fn thinning(sample: &Sample<'_>, bandwidth: f64, horizon: usize) -> Option<f64> {
    const CROWDED: f64 = 300.0;
    const AFFORDABLE_PAIRS: f64 = 2e9;
    let (index, rows) = (&sample.index, sample.rows() as f64);
    if rows * rows * (horizon as f64) < AFFORDABLE_PAIRS {
        return None;
    }
    let picked: Vec<usize> = spread(index.positions(), 64).collect();
    let count = |searcher: &mut Searcher, &at: &usize| {
        let ends: Vec<[f64; 2]> = index.point(at as u32).iter().map(|&x| [x; 2]).collect();
        searcher.near(index, sample.class(at as u32), &ends, bandwidth).len()
    };
    let total: usize = picked.par_iter().map_init(Searcher::default, count).sum();
    let neighbours = total as f64 / picked.len() as f64;
    // About two hundred such cells fill a bandwidth's reach.
    let across = 70.0_f64.powf((index.space.dims() as f64).recip()).max(2.5);
    (neighbours > CROWDED && neighbours * rows * horizon as f64 > AFFORDABLE_PAIRS)
        .then_some(bandwidth / across)
}

/// The bandwidth at which the other rows best predict a row's next state, its reward, and
/// whether it is terminal. The sample must be complete.
pub(crate) fn cross_validate(sample: &Sample<'_>, kernel: &Kernel) -> f64 {
    let rows = held_out(sample, HELD_OUT, NEIGHBOURS);
    let first_apart = |others: &[Neighbour]| others.iter().map(|o| o.distance).find(|&d| d > 0.0);
    let (Some(least), Some(greatest)) = (
        median(rows.iter().filter_map(|(_, others)| first_apart(others))),
        median(rows.iter().filter_map(|(_, others)| others.last()).map(|last| last.distance)),
    ) else {
        return crate::MIN_BANDWIDTH;
    };
    let candidates: [f64; CANDIDATES] = std::array::from_fn(|step| {
        least * (greatest / least).powf(step as f64 / (CANDIDATES - 1) as f64)
    });
    let errors: Vec<_> = rows
        .par_iter()
        .map(|(at, others)| errors(sample, kernel, *at, others, &candidates))
        .collect();
    let totals: [[f64; 3]; CANDIDATES] = std::array::from_fn(|candidate| {
        std::array::from_fn(|target| errors.iter().map(|row| row[candidate][target]).sum())
    });
    // Each target counts relative to its own mean error, so that their units do not matter.
    let usual: [f64; 3] = std::array::from_fn(|target| totals.iter().map(|t| t[target]).sum());
    let score = |&candidate: &usize| -> f64 {
        let relative = totals[candidate].iter().zip(usual).map(|(error, usual)| error / usual);
        relative.filter(|share| share.is_finite()).sum()
    };
    // Over many stages the spread of a wide kernel adds up, which one step does not show.
    let least = (0..CANDIDATES).map(|candidate| score(&candidate)).fold(f64::INFINITY, f64::min);
    let best = (0..CANDIDATES).find(|candidate| score(candidate) <= NEARLY * least).unwrap_or(0);
    candidates[best].max(crate::MIN_BANDWIDTH)
}

/// The squared errors in the next state, the reward and the terminal flag of the row at `at`.
fn errors(
    sample: &Sample<'_>,
    kernel: &Kernel,
    at: u32,
    others: &[Neighbour],
    candidates: &[f64; CANDIDATES],
) -> [[f64; 3]; CANDIDATES] {
    let (space, next) = (sample.space(), sample.tables()[2]);
    let (own, width) = (next.row(sample.index.row(at)), space.states + 2);
    let mut differences = Vec::with_capacity(others.len() * width);
    for &Neighbour { position, .. } in others {
        let ends = [position, at].map(|row| sample.is_terminal(row));
        differences.push(sample.rewards[position as usize] - sample.rewards[at as usize]);
        differences.push(f64::from(ends[0]) - f64::from(ends[1]));
        let theirs = next.row(sample.index.row(position));
        differences.extend(space.rulers.iter().zip(theirs.iter().zip(own)).map(
            |(ruler, (a, b))| {
                let apart = if ends == [false; 2] { (a - b) * ruler.inverse_scale } else { 0.0 };
                shortest_arc(apart, ruler.period)
            },
        ));
    }
    let mut sums = vec![0.0; width];
    candidates.map(|bandwidth| {
        sums.fill(0.0);
        let mut total = 0.0;
        let near = others.iter().take_while(|other| other.distance < bandwidth);
        for (other, differences) in near.zip(differences.chunks(width)) {
            let weight = sample.count(other.position) * kernel.weight(other.distance / bandwidth);
            total += weight;
            sums.iter_mut().zip(differences).for_each(|(sum, apart)| *sum += weight * apart);
        }
        let (sums, total) =
            if total > 0.0 { (&sums[..], total) } else { (&differences[..width], 1.0) };
        let square = |sums: &[f64]| sums.iter().map(|sum| (sum / total).powi(2)).sum();
        [square(&sums[2..]), square(&sums[..1]), square(&sums[1..2])]
    })
}
