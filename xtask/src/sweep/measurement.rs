//! What one case found, and the bounds that it checked.

use std::collections::BTreeMap;
use std::time::Instant;

use control_core::Interval;
use serde::{Deserialize, Serialize};

use super::quantity::Quantity;

/// A claim that some measured number stays within a limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Bound {
    Printed,
    PrintedGap,
    Repaired,
    RepairedGap,
    GapSum,
    Bandwidth,
    Distance,
    Envelope,
    Cells,
    Interval,
    Solver,
    Discount,
    PaperContraction,
    WeakContraction,
    Floor,
}

impl Bound {
    /// What it is called, and the column that holds its limit.
    fn describe(self) -> (&'static str, Option<Quantity>) {
        match self {
            Self::Printed => ("printed bound (Theorems 3.8, 4.9)", Some(Quantity::Printed)),
            Self::PrintedGap => ("printed gap (Lemmas 3.7, 4.8)", None),
            Self::Repaired => ("repaired bound", Some(Quantity::Repaired)),
            Self::RepairedGap => ("repaired gap", Some(Quantity::Gap)),
            Self::GapSum => ("gaps add up to the error (eq. 50)", Some(Quantity::Gap)),
            Self::Bandwidth => ("bandwidth bound", Some(Quantity::BandwidthBound)),
            Self::Distance => ("distance bound", Some(Quantity::DistanceBound)),
            Self::Envelope => ("envelope", Some(Quantity::Envelope)),
            Self::Cells => ("cells", Some(Quantity::Cells)),
            Self::Interval => ("guaranteed interval", None),
            Self::Solver => ("solver's bracket", Some(Quantity::SolverBound)),
            Self::Discount => ("contraction by beta", Some(Quantity::Discount)),
            Self::PaperContraction => ("contraction (eq. 8)", Some(Quantity::PaperContraction)),
            Self::WeakContraction => ("Theorem 5 (eq. 9, 10)", Some(Quantity::ProvenDrift)),
            Self::Floor => ("Theorem 4's floor", Some(Quantity::Floor)),
        }
    }

    pub fn name(self) -> &'static str {
        self.describe().0
    }

    pub fn column(self) -> Option<Quantity> {
        self.describe().1
    }

    /// Whether it is proven, so that to cross it is a fault.
    pub fn is_sound(self) -> bool {
        !matches!(self, Self::Printed | Self::PrintedGap)
    }
}

/// One test of a [`Bound`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub measured: f64,
    pub limit: f64,
    pub crossed: bool,
}

impl Check {
    /// How much of the limit was used.
    pub fn share(&self) -> f64 {
        if self.limit > 0.0 { self.measured / self.limit } else { f64::from(self.crossed) }
    }
}

/// The results of one case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub values: BTreeMap<Quantity, f64>,
    /// The Bellman gap at each stage, where it is defined.
    pub gaps: Vec<Option<f64>>,
    /// For each bound, the test that came closest to its limit or went furthest past it.
    pub checks: BTreeMap<Bound, Check>,
    /// Why something was not measured.
    pub note: Option<String>,
}

impl Measurement {
    /// A case with no results, for this reason.
    pub fn skipped(reason: impl ToString) -> Self {
        Self { note: Some(reason.to_string()), ..Self::default() }
    }

    /// Records `value`, if there is one and it is finite.
    pub fn set(&mut self, quantity: Quantity, value: impl Into<Option<f64>>) -> &mut Self {
        self.values.extend(value.into().filter(|value| value.is_finite()).map(|v| (quantity, v)));
        self
    }

    pub fn count(&mut self, quantity: Quantity, count: usize) -> &mut Self {
        self.set(quantity, count as f64)
    }

    /// Runs an engine, and records its time.
    pub fn timed<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.set(Quantity::Seconds, start.elapsed().as_secs_f64());
        result
    }

    /// Tests that `measured` is at most `limit`. NaN is not.
    pub fn check(&mut self, bound: Bound, measured: f64, limit: f64) {
        let held = measured <= limit;
        self.record(bound, Check { measured, limit, crossed: !held });
    }

    /// Tests that `interval` holds a truth that is known to lie in `truth`.
    pub fn check_within(&mut self, bound: Bound, truth: Interval, interval: Interval) {
        let limit = interval.width() / 2.0;
        let middle = interval.lower + limit;
        let measured = (truth.lower - middle).max(middle - truth.upper).max(0.0);
        let crossed = interval.intersection(truth).is_none();
        self.record(bound, Check { measured, limit, crossed });
    }

    pub fn record(&mut self, bound: Bound, check: Check) {
        if check.limit.is_infinite() && !check.crossed {
            return;
        }
        // JSON has no NaN and no infinity.
        let (measured, limit) = (check.measured.min(f64::MAX), check.limit.min(f64::MAX));
        let check = Check { measured, limit, ..check };
        let worst = self.checks.entry(bound).or_insert(check);
        if (check.crossed, check.share()) > (worst.crossed, worst.share()) {
            *worst = check;
        }
    }

    /// The bounds that were crossed.
    pub fn crossed(&self) -> impl Iterator<Item = (Bound, Check)> {
        self.checks.iter().filter(|(_, check)| check.crossed).map(|(&bound, &check)| (bound, check))
    }
}

/// The greatest of `values`, if there are any and none is missing. NaN counts as the greatest.
pub fn greatest(values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let values: Vec<f64> = values.into_iter().collect::<Option<_>>()?;
    values.into_iter().reduce(|a, b| if b > a || b.is_nan() { b } else { a })
}
