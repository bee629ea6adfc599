//! Watching and cancelling long runs.

use std::ops::ControlFlow;

/// How far a run has come.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Progress {
    /// What is being done, in a word or two.
    pub task: &'static str,
    /// A guess at the share of that task that is done, from 0 to 1.
    pub fraction: f64,
}

/// Hears of a run's progress, and may stop it. Any closure of the shape of `observe` is one.
pub trait Observer: Sync {
    /// Called every so often. [`ControlFlow::Break`] asks the run to stop.
    fn observe(&self, progress: Progress) -> ControlFlow<()>;
}

impl<F: Fn(Progress) -> ControlFlow<()> + Sync> Observer for F {
    fn observe(&self, progress: Progress) -> ControlFlow<()> {
        self(progress)
    }
}

/// The [`Observer`] that does nothing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Silent;

impl Observer for Silent {
    fn observe(&self, _progress: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}
