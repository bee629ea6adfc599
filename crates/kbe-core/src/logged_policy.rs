//! A policy known only by its actions at logged states.

use control_core::{InvalidArgument, Metric, Policy, PolicyError};
use ndarray::{Array2, ArrayView2};

use crate::index::{Index, Searcher, Table};
use crate::space::Space;

/// A [`Policy`] that takes the action listed for the nearest of some states.
///
/// The estimator asks for actions only at the log's next states and at the starts. List a
/// policy's actions at those, and it can be evaluated without being run: a neural network, say.
pub struct LoggedPolicy {
    index: Index,
    actions: Array2<f64>,
}

impl LoggedPolicy {
    /// The policy that takes row i of `actions` at row i of `states`.
    pub fn new(
        states: ArrayView2<'_, f64>,
        actions: ArrayView2<'_, f64>,
        metric: &Metric,
    ) -> Result<Self, InvalidArgument> {
        let (rows, width) = states.dim();
        let plain = (0..width).all(|axis| !metric.is_finite(axis));
        InvalidArgument::check(!states.is_empty(), "states", || "there are none".into())?;
        InvalidArgument::check(width == metric.dimension() && plain, "metric", || {
            format!("it must have {width} axes, none of them finite")
        })?;
        InvalidArgument::check(actions.nrows() == rows, "actions", || {
            format!("they have {} rows, and the states {rows}", actions.nrows())
        })?;
        let finite = states.iter().chain(&actions).all(|value| value.is_finite());
        InvalidArgument::check(finite, "states or actions", || "one is not finite".into())?;
        let states = states.as_standard_layout();
        let tables = [Table::new(states.view()), Table { values: &[], rows, width: 0 }];
        let mut index = Index::new(Space::new(metric, &Metric::euclidean(0)), tables)?;
        index.complete(tables);
        Ok(Self { index, actions: actions.to_owned() })
    }
}

impl Policy for LoggedPolicy {
    fn act(&self, stage: usize, state: &[f64], action: &mut [f64]) -> Result<(), PolicyError> {
        self.act_many(stage, 1, state, action)
    }

    fn act_many(
        &self,
        _stage: usize,
        count: usize,
        states: &[f64],
        actions: &mut [f64],
    ) -> Result<(), PolicyError> {
        let (dims, width) = (self.index.space.dims(), self.actions.ncols());
        if states.len() != count * dims || actions.len() != count * width {
            return Err(PolicyError(format!(
                "its states have {dims} numbers, and its actions {width}"
            )));
        }
        let (mut searcher, mut point) = (Searcher::default(), vec![0.0; dims]);
        for (state, action) in states.chunks(dims).zip(actions.chunks_mut(width.max(1))) {
            self.index.space.embed(state, &[], &mut point);
            let nearest = searcher.nearest(&self.index, 0, &point, [1.0; 2], 1).first();
            let nearest =
                nearest.ok_or_else(|| PolicyError(format!("{state:?} is near no state")))?;
            let listed = self.actions.row(self.index.row(nearest.position));
            action.iter_mut().zip(listed).for_each(|(out, &value)| *out = value);
        }
        Ok(())
    }

    fn first_stage_like(&self, _stage: usize) -> usize {
        0
    }

    fn jumps(&self) -> bool {
        true
    }
}
