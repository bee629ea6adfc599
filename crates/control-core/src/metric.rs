//! Distances between states, and between actions.

use crate::InvalidArgument;

/// How the differences along the axes combine into a distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Norm {
    /// The root of the sum of their squares.
    #[default]
    Euclidean,
    /// Their sum.
    One,
    /// The greatest of them.
    Max,
}

impl Norm {
    /// The length of a vector.
    #[inline]
    pub fn length(self, vector: impl IntoIterator<Item = f64>) -> f64 {
        let sizes = vector.into_iter().map(f64::abs);
        match self {
            Self::Euclidean => sizes.fold(0.0, |sum, size| sum + size * size).sqrt(),
            Self::One => sizes.fold(0.0, |sum, size| sum + size),
            Self::Max => sizes.fold(0.0, f64::max),
        }
    }
}

/// `difference` taken the short way round a circle of length `period`.
#[inline]
pub fn shortest_arc(difference: f64, period: f64) -> f64 {
    if 2.0 * difference.abs() <= period {
        difference
    } else {
        difference - period * (difference / period).round()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Ruler {
    scale: f64,
    period: Option<f64>,
    finite: bool,
}

/// A norm of the differences along each axis, each wrapped if periodic and divided by its scale.
#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    norm: Norm,
    axes: Vec<Ruler>,
}

impl Metric {
    /// A norm over `dimension` axes, none scaled or periodic.
    pub fn new(norm: Norm, dimension: usize) -> Self {
        Self { norm, axes: vec![Ruler { scale: 1.0, period: None, finite: false }; dimension] }
    }

    /// The ordinary distance.
    pub fn euclidean(dimension: usize) -> Self {
        Self::new(Norm::Euclidean, dimension)
    }

    /// The metric of finite actions: two that differ at all are infinitely far apart.
    pub fn finite(dimension: usize) -> Self {
        let mut metric = Self::euclidean(dimension);
        metric.axes.iter_mut().for_each(|axis| axis.finite = true);
        metric
    }

    /// Counts a difference of `scale` along `axis` as one unit.
    pub fn with_scale(mut self, axis: usize, scale: f64) -> Result<Self, InvalidArgument> {
        self.ruler(axis)?.scale = InvalidArgument::positive("scale", scale)?;
        Ok(self)
    }

    /// Makes `axis` repeat after `period`, in its own unscaled units.
    pub fn with_period(mut self, axis: usize, period: f64) -> Result<Self, InvalidArgument> {
        self.ruler(axis)?.period = Some(InvalidArgument::positive("period", period)?);
        Ok(self)
    }

    /// Makes `axis` hold one of a finite set of values, which must match exactly.
    pub fn with_finite(mut self, axis: usize) -> Result<Self, InvalidArgument> {
        self.ruler(axis)?.finite = true;
        Ok(self)
    }

    fn ruler(&mut self, axis: usize) -> Result<&mut Ruler, InvalidArgument> {
        let dimension = self.axes.len();
        self.axes.get_mut(axis).ok_or_else(|| {
            InvalidArgument::new("axis", format!("{axis} is not below the dimension, {dimension}"))
        })
    }

    /// The number of axes.
    pub fn dimension(&self) -> usize {
        self.axes.len()
    }

    /// The norm.
    pub fn norm(&self) -> Norm {
        self.norm
    }

    /// The scale of `axis`.
    #[inline]
    pub fn scale(&self, axis: usize) -> f64 {
        self.axes.get(axis).map_or(1.0, |axis| axis.scale)
    }

    /// The unscaled period of `axis`, if it has one.
    #[inline]
    pub fn period(&self, axis: usize) -> Option<f64> {
        self.axes.get(axis)?.period
    }

    /// Whether values on `axis` must match exactly.
    #[inline]
    pub fn is_finite(&self, axis: usize) -> bool {
        self.axes.get(axis).is_some_and(|axis| axis.finite)
    }

    /// The distance between two points.
    #[inline]
    pub fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        self.norm.length(self.axes.iter().zip(a.iter().zip(b)).map(|(axis, (a, b))| {
            match axis.period {
                _ if axis.finite && a != b => f64::INFINITY,
                Some(period) => shortest_arc(a - b, period) / axis.scale,
                None => (a - b) / axis.scale,
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_norm_sees_scaled_and_wrapped_differences() -> Result<(), InvalidArgument> {
        for (norm, expected) in [(Norm::Euclidean, 5.0), (Norm::One, 7.0), (Norm::Max, 4.0)] {
            let metric = Metric::new(norm, 2).with_scale(0, 2.0)?.with_period(1, 10.0)?;
            assert_eq!(metric.distance(&[0.0, 1.0], &[6.0, 27.0]), expected);
        }
        Ok(())
    }

    #[test]
    fn finite_values_match_or_are_infinitely_far() {
        assert_eq!(Metric::finite(1).distance(&[2.0], &[2.0]), 0.0);
        assert_eq!(Metric::finite(1).distance(&[2.0], &[2.001]), f64::INFINITY);
    }

    #[test]
    fn bad_axes_and_scales_are_refused() {
        assert!(Metric::euclidean(1).with_scale(1, 1.0).is_err());
        assert!(Metric::euclidean(1).with_scale(0, 0.0).is_err());
    }
}
