//! What every study of the kernel estimator measures.

use kbe_core::{Evaluation, Guarantee, Interval};

use crate::sweep::measurement::{Bound, Measurement, greatest};
use crate::sweep::quantity::Quantity;

/// The share of their default work that the cells may take, so that a study takes seconds.
pub const CELL_WORK: f64 = 0.02;

/// What is known of the return from one start.
#[derive(Debug, Clone, Copy)]
pub struct Truth {
    /// The number that errors are measured from.
    pub value: f64,
    /// Where the true return surely lies.
    pub within: Interval,
}

impl Truth {
    pub fn exactly(value: f64) -> Self {
        Self { value, within: Interval::point(value) }
    }
}

/// Records the error, the coverage and each guaranteed bound, and tests the bounds at each start.
pub fn record(found: &mut Measurement, evaluation: &Evaluation, truths: &[Truth]) {
    let estimates = &evaluation.estimates;
    let errors = estimates.iter().zip(truths).map(|(e, truth)| Some((e.value - truth.value).abs()));
    let uncovered = greatest(estimates.iter().map(|estimate| Some(estimate.uncovered_share)));
    found
        .set(Quantity::Bandwidth, evaluation.bandwidth)
        .set(Quantity::Error, greatest(errors))
        .set(Quantity::Covered, uncovered.map(|share| 1.0 - share))
        .set(Quantity::Neighbours, evaluation.coverage.mean_neighbours);
    let Ok(certificate) = &evaluation.certificate else { return };

    let mut test = |bound: Bound, interval: fn(&Guarantee, f64) -> Option<Interval>| {
        let pairs = certificate.guarantees.iter().zip(estimates);
        let intervals: Vec<_> =
            pairs.map(|(sure, estimate)| interval(sure, estimate.value)).collect();
        for (interval, truth) in intervals.iter().zip(truths) {
            interval.inspect(|&interval| found.check_within(bound, truth.within, interval));
        }
        let widest = greatest(intervals.iter().map(|interval| Some((*interval)?.width() / 2.0)));
        bound.column().map(|column| found.set(column, widest));
    };
    test(Bound::Bandwidth, |sure, estimate| around(estimate, sure.bandwidth_bound));
    test(Bound::Distance, |sure, estimate| around(estimate, sure.distance_bound));
    test(Bound::Envelope, |sure, _| sure.envelope);
    test(Bound::Cells, |sure, _| sure.cells);
    test(Bound::Interval, |sure, _| Some(sure.interval));
}

fn around(estimate: f64, error: Option<f64>) -> Option<Interval> {
    error.map(|error| Interval::new(estimate - error, estimate + error))
}
