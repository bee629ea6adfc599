//! The finite set of controls (U^δ).

use control_core::{Axis, InvalidArgument};
use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

/// The most actions that a set may hold.
pub const MAX_ACTIONS: usize = u16::MAX as usize;

/// The actions to choose from, each one or more numbers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Array2<f64>", into = "Array2<f64>")]
pub struct Actions {
    table: Array2<f64>,
}

impl Actions {
    /// The rows of `table`.
    pub fn new(table: ArrayView2<'_, f64>) -> Result<Self, InvalidArgument> {
        check_count(table.nrows())?;
        InvalidArgument::check(table.iter().all(|value| value.is_finite()), "actions", || {
            "each must be finite".into()
        })?;
        Ok(Self { table: table.as_standard_layout().into_owned() })
    }

    /// Actions that are each one number.
    pub fn of(values: &[f64]) -> Result<Self, InvalidArgument> {
        Self::product(&[values])
    }

    /// Every combination of one value from each list, with the last list running fastest.
    pub fn product(values: &[&[f64]]) -> Result<Self, InvalidArgument> {
        let count = values.iter().fold(1_usize, |count, list| count.saturating_mul(list.len()));
        check_count(count)?;
        let mut table = Array2::zeros((count, values.len()));
        control_core::for_each_point(values, |row, action| {
            table.row_mut(row).assign(&ndarray::aview1(action));
        });
        Self::new(table.view())
    }

    /// Each of `ranges` halved until its values are at most `step` apart.
    ///
    /// The set for a smaller step holds the set for a larger one, as Munos's section 2.2 asks.
    pub fn nested(ranges: &[Axis], step: f64) -> Result<Self, InvalidArgument> {
        InvalidArgument::positive("step", step)?;
        let mut lists = Vec::new();
        for range in ranges {
            let width = InvalidArgument::positive("width of a range", range.high - range.low)?;
            let cells = (width / step).log2().ceil().max(0.0).exp2() as usize;
            check_count(cells)?;
            lists.push(range.points(cells + usize::from(range.period().is_none())));
        }
        Self::product(&lists.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    /// The actions, one a row.
    pub fn table(&self) -> ArrayView2<'_, f64> {
        self.table.view()
    }

    /// How many actions there are.
    pub fn count(&self) -> usize {
        self.table.nrows()
    }

    /// How many numbers make one action.
    pub(crate) fn width(&self) -> usize {
        self.table.ncols()
    }

    #[inline]
    pub(crate) fn get(&self, action: usize) -> &[f64] {
        let numbers = self.table.as_slice().unwrap_or_default();
        &numbers[action * self.width()..][..self.width()]
    }
}

fn check_count(count: usize) -> Result<(), InvalidArgument> {
    InvalidArgument::check((1..=MAX_ACTIONS).contains(&count), "actions", || {
        format!("there must be from 1 to {MAX_ACTIONS}, not {count}")
    })
}

impl TryFrom<Array2<f64>> for Actions {
    type Error = InvalidArgument;

    fn try_from(table: Array2<f64>) -> Result<Self, InvalidArgument> {
        Self::new(table.view())
    }
}

impl From<Actions> for Array2<f64> {
    fn from(actions: Actions) -> Self {
        actions.table
    }
}
