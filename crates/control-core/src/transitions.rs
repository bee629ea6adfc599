//! A log of single steps of a discrete-time system.

use ndarray::{ArrayView1, ArrayView2, Axis, CowArray, Dimension, Ix1, Ix2};

use crate::InvalidArgument;

/// One-step transitions (x, u, r, y), one a row, checked to be finite and of matching shapes.
///
/// Arrays may be owned or borrowed. A borrowed one in row-major order is not copied.
#[derive(Debug, Clone)]
pub struct Transitions<'a> {
    states: CowArray<'a, f64, Ix2>,
    actions: CowArray<'a, f64, Ix2>,
    rewards: CowArray<'a, f64, Ix1>,
    next_states: CowArray<'a, f64, Ix2>,
    terminals: Option<Vec<bool>>,
}

fn row_major<D: Dimension>(array: CowArray<'_, f64, D>) -> CowArray<'_, f64, D> {
    if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned().into() }
}

impl<'a> Transitions<'a> {
    /// Transitions of which none ends a run.
    pub fn new(
        states: impl Into<CowArray<'a, f64, Ix2>>,
        actions: impl Into<CowArray<'a, f64, Ix2>>,
        rewards: impl Into<CowArray<'a, f64, Ix1>>,
        next_states: impl Into<CowArray<'a, f64, Ix2>>,
    ) -> Result<Self, InvalidArgument> {
        let rewards = rewards.into();
        let terminals = vec![false; rewards.len()];
        Self::with_terminals(states, actions, rewards, next_states, terminals)
    }

    /// Transitions of which those marked in `terminals` end the return. The next state of such
    /// a row is a placeholder: it may hold anything, and is never used.
    pub fn with_terminals(
        states: impl Into<CowArray<'a, f64, Ix2>>,
        actions: impl Into<CowArray<'a, f64, Ix2>>,
        rewards: impl Into<CowArray<'a, f64, Ix1>>,
        next_states: impl Into<CowArray<'a, f64, Ix2>>,
        terminals: Vec<bool>,
    ) -> Result<Self, InvalidArgument> {
        let log = Self {
            states: row_major(states.into()),
            actions: row_major(actions.into()),
            rewards: row_major(rewards.into()),
            next_states: row_major(next_states.into()),
            terminals: None,
        };
        let (rows, width) = log.states.dim();
        InvalidArgument::check(rows > 0 && width > 0, "states", || "there are none".into())?;
        InvalidArgument::check(log.next_states.ncols() == width, "next states", || {
            format!("they have {} columns, and the states {width}", log.next_states.ncols())
        })?;
        InvalidArgument::check(terminals.len() == rows, "rewards or terminals", || {
            format!("they have {} rows, and the states {rows}", terminals.len())
        })?;
        for (name, table, placeholders) in [
            ("states", log.states(), false),
            ("actions", log.actions(), false),
            ("rewards", log.rewards().insert_axis(Axis(1)), false),
            ("next states", log.next_states(), true),
        ] {
            InvalidArgument::check(table.nrows() == rows, name, || {
                format!("they have {} rows, and the states {rows}", table.nrows())
            })?;
            if table.fold(true, |finite, value| finite & value.is_finite()) {
                continue;
            }
            let bad = table
                .indexed_iter()
                .find(|&((row, _), value)| !(value.is_finite() || placeholders && terminals[row]));
            if let Some(((row, _), value)) = bad {
                return Err(InvalidArgument::new(name, format!("row {row} holds {value}")));
            }
        }
        Ok(Self { terminals: terminals.contains(&true).then_some(terminals), ..log })
    }

    /// The number of transitions, which is never 0.
    pub fn rows(&self) -> usize {
        self.states.nrows()
    }

    /// The states (x), in row-major order.
    pub fn states(&self) -> ArrayView2<'_, f64> {
        self.states.view()
    }

    /// The actions (u), in row-major order.
    pub fn actions(&self) -> ArrayView2<'_, f64> {
        self.actions.view()
    }

    /// The rewards (r).
    pub fn rewards(&self) -> ArrayView1<'_, f64> {
        self.rewards.view()
    }

    /// The next states (y), in row-major order.
    pub fn next_states(&self) -> ArrayView2<'_, f64> {
        self.next_states.view()
    }

    /// Which rows end the return, if any does.
    pub fn terminals(&self) -> Option<&[bool]> {
        self.terminals.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn only_a_terminal_row_may_lack_a_next_state() {
        let log = |terminals| {
            let (x, y) = (array![[0.0], [1.0]], array![[1.0], [f64::NAN]]);
            Transitions::with_terminals(x.clone(), x, array![0.0, 0.0], y, terminals)
        };
        assert!(log(vec![false, true]).is_ok());
        let error = log(vec![true, false]).unwrap_err();
        assert_eq!(error.to_string(), "invalid next states: row 1 holds NaN");
    }
}
