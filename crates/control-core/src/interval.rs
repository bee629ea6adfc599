//! Closed intervals of numbers.

use serde::{Deserialize, Serialize};

/// The numbers from `lower` to `upper`, both included. Either end may be infinite.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The least number.
    pub lower: f64,
    /// The greatest number.
    pub upper: f64,
}

impl Interval {
    /// Every number.
    pub const ALL: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);

    /// The numbers from `lower` to `upper`.
    #[inline]
    pub const fn new(lower: f64, upper: f64) -> Self {
        Self { lower, upper }
    }

    /// One number alone.
    #[inline]
    pub const fn point(value: f64) -> Self {
        Self::new(value, value)
    }

    /// The distance between the ends.
    #[inline]
    pub fn width(self) -> f64 {
        self.upper - self.lower
    }

    /// Whether `value` lies within.
    #[inline]
    pub fn contains(self, value: f64) -> bool {
        self.lower <= value && value <= self.upper
    }

    /// The least interval that holds both.
    #[inline]
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.lower.min(other.lower), self.upper.max(other.upper))
    }

    /// The numbers in both, if there are any.
    #[inline]
    pub fn intersection(self, other: Self) -> Option<Self> {
        let both = Self::new(self.lower.max(other.lower), self.upper.min(other.upper));
        (both.lower <= both.upper).then_some(both)
    }

    /// Each end moved out to the next floating-point number, to cover one rounded operation.
    #[inline]
    pub fn outward(self) -> Self {
        Self::new(self.lower.next_down(), self.upper.next_up())
    }
}
