//! Mother kernels: how a sample's weight falls with its distance.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use control_core::InvalidArgument;

/// The mother kernel Φ of eq. (14) and (64): a weight for z = distance / bandwidth, which is 0
/// from z = 1 on.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Kernel {
    /// 1 − z².
    #[default]
    Epanechnikov,
    /// 1 − z.
    Triangular,
    /// (1 − z²)².
    Biweight,
    /// (1 − z²)³.
    Triweight,
    /// (1 − z³)³.
    Tricube,
    /// 1. It jumps at z = 1, so the weights have no Lipschitz constant.
    Uniform,
    /// Made by [`Kernel::custom`].
    Custom(CustomKernel),
}

/// A user's own Φ. See [`Kernel::custom`].
#[derive(Clone)]
pub struct CustomKernel(Arc<dyn Fn(f64) -> f64 + Send + Sync>);

impl fmt::Debug for CustomKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CustomKernel")
    }
}

const NAMED: [(&str, Kernel); 6] = [
    ("epanechnikov", Kernel::Epanechnikov),
    ("triangular", Kernel::Triangular),
    ("biweight", Kernel::Biweight),
    ("triweight", Kernel::Triweight),
    ("tricube", Kernel::Tricube),
    ("uniform", Kernel::Uniform),
];

impl Kernel {
    /// A kernel of your own. `shape` is called for 0 ≤ z < 1 only, and must be finite, never
    /// negative, and above 0 at z = 0.
    pub fn custom(
        shape: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Result<Self, InvalidArgument> {
        InvalidArgument::positive("kernel at 0", shape(0.0))?;
        for z in (1..256).map(|step| f64::from(step) / 256.0) {
            let weight = shape(z);
            InvalidArgument::check(weight.is_finite() && weight >= 0.0, "kernel", || {
                format!("it is {weight} at z = {z}, and must be finite and not negative")
            })?;
        }
        Ok(Self::Custom(CustomKernel(Arc::new(shape))))
    }

    /// Φ(z), for z ≥ 0.
    #[inline(always)]
    pub fn weight(&self, z: f64) -> f64 {
        let weight = match self {
            Self::Epanechnikov => 1.0 - z * z,
            Self::Triangular => 1.0 - z,
            Self::Biweight => (1.0 - z * z).powi(2),
            Self::Triweight => (1.0 - z * z).powi(3),
            Self::Tricube => (1.0 - z * z * z).powi(3),
            Self::Uniform => 1.0,
            Self::Custom(shape) if z < 1.0 => shape.0(z).max(0.0),
            Self::Custom(_) => 0.0,
        };
        if z < 1.0 { weight } else { 0.0 }
    }

    /// Turns squared distances into weights, up to a common factor.
    #[inline(always)]
    pub(crate) fn weigh_squares(&self, bandwidth: f64, squares: &mut [f64]) {
        // Naming each kernel gives it a loop of its own, which vectorises.
        macro_rules! each {
            ($kernel:expr) => {
                for square in squares {
                    *square = $kernel.weight(square.sqrt() / bandwidth);
                }
            };
        }
        match self {
            Self::Epanechnikov => {
                for square in squares {
                    let room = bandwidth * bandwidth - *square;
                    *square = if room > 0.0 { room } else { 0.0 };
                }
            }
            Self::Triangular => each!(Self::Triangular),
            Self::Biweight => each!(Self::Biweight),
            Self::Triweight => each!(Self::Triweight),
            Self::Tricube => each!(Self::Tricube),
            Self::Uniform => each!(Self::Uniform),
            Self::Custom(_) => each!(self),
        }
    }

    /// An upper bound on the slope of Φ (L_Φ), for the kernels known to fall steadily from 1.
    pub(crate) fn slope(&self) -> Option<f64> {
        match self {
            Self::Epanechnikov => Some(2.0),
            Self::Triangular => Some(1.0),
            Self::Biweight => Some(1.5397),  // at z² = 1/3
            Self::Triweight => Some(1.7174), // at z² = 1/5
            Self::Tricube => Some(2.0091),   // at z³ = 1/4
            Self::Uniform | Self::Custom(_) => None,
        }
    }
}

impl FromStr for Kernel {
    type Err = InvalidArgument;

    /// Reads a kernel's name, in any letter case.
    fn from_str(name: &str) -> Result<Self, InvalidArgument> {
        let known = NAMED.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        known.map(|(_, kernel)| kernel).ok_or_else(|| {
            let names = NAMED.map(|(name, _)| name).join(", ");
            InvalidArgument::new("kernel", format!("`{name}` is not one of {names}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stated_slopes_hold_and_are_nearly_attained() {
        for (name, kernel) in NAMED {
            let Some(slope) = kernel.slope() else { continue };
            let at = |step: u32| kernel.weight(f64::from(step) / 1e4);
            let steepest = (0..10_001).map(|i| (at(i) - at(i + 1)) * 1e4).fold(0.0, f64::max);
            assert!(steepest <= slope + 1e-9 && steepest > 0.999 * slope, "{name}: {steepest}");
        }
    }
}
