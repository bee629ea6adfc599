//! The error that every constructor's checks share.

/// An argument that cannot be used, and why.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid {name}: {reason}")]
pub struct InvalidArgument {
    /// What the argument is called.
    pub name: &'static str,
    /// What is wrong with it.
    pub reason: String,
}

impl InvalidArgument {
    /// A complaint about the argument `name`.
    pub fn new(name: &'static str, reason: impl Into<String>) -> Self {
        Self { name, reason: reason.into() }
    }

    /// Passes if `holds`, and otherwise complains with `reason`.
    pub fn check(
        holds: bool,
        name: &'static str,
        reason: impl FnOnce() -> String,
    ) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(name, reason())) }
    }

    /// Passes a finite number above zero.
    pub fn positive(name: &'static str, value: f64) -> Result<f64, Self> {
        Self::check(value.is_finite() && value > 0.0, name, || {
            format!("it must be a finite number above 0, not {value}")
        })?;
        Ok(value)
    }

    /// Passes a finite number that is zero or more.
    pub fn non_negative(name: &'static str, value: f64) -> Result<f64, Self> {
        Self::check(value.is_finite() && value >= 0.0, name, || {
            format!("it must be a finite number, 0 or more, not {value}")
        })?;
        Ok(value)
    }
}
