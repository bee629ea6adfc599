//! Numbers the combinations of finite actions that a log holds.

use control_core::InvalidArgument;
use rayon::prelude::*;

use super::Table;
use crate::memory::mix;

/// The most combinations of finite actions that a log may hold.
const MAX_CLASSES: usize = 1 << 16;
/// The class of an action that was never logged.
pub(crate) const UNLOGGED: u32 = u32::MAX;

/// A hash table from the finite columns of an action to a class number.
pub(crate) struct Classes {
    columns: Vec<usize>,
    /// A row that has each class, in order of first appearance.
    examples: Vec<usize>,
    values: Vec<f64>,
    slots: Vec<u32>,
}

impl Classes {
    pub(crate) fn of(actions: Table<'_>, columns: &[usize]) -> Result<Self, InvalidArgument> {
        const CHUNK: usize = 1 << 16;
        let rows = if columns.is_empty() { 1 } else { actions.rows };
        let firsts = |chunk: usize| {
            let range = chunk * CHUNK..rows.min((chunk + 1) * CHUNK);
            Self::among(actions, columns, range).examples
        };
        let examples: Vec<_> = (0..rows.div_ceil(CHUNK)).into_par_iter().map(firsts).collect();
        let classes = Self::among(actions, columns, examples.into_iter().flatten());
        InvalidArgument::check(classes.count() <= MAX_CLASSES, "actions", || {
            format!("the finite ones take over {MAX_CLASSES} values; treat them as continuous")
        })?;
        Ok(classes)
    }

    fn among(actions: Table<'_>, columns: &[usize], rows: impl Iterator<Item = usize>) -> Self {
        let (columns, slots) = (columns.to_vec(), vec![UNLOGGED; 1024]);
        let mut classes = Self { columns, examples: Vec::new(), values: Vec::new(), slots };
        for row in rows {
            let action = actions.row(row);
            let slot = classes.slot(action);
            if classes.slots[slot] != UNLOGGED {
                continue;
            }
            classes.slots[slot] = classes.count() as u32;
            classes.examples.push(row);
            classes.values.extend(classes.columns.iter().map(|&column| action[column]));
            if 8 * classes.count() > classes.slots.len() {
                classes.slots = vec![UNLOGGED; 4 * classes.slots.len()];
                for class in 0..classes.count() {
                    let slot = classes.slot(actions.row(classes.examples[class]));
                    classes.slots[slot] = class as u32;
                }
            }
        }
        classes
    }

    pub(crate) fn count(&self) -> usize {
        self.examples.len()
    }

    /// The class of `action`, or [`UNLOGGED`].
    #[inline]
    pub(crate) fn of_action(&self, action: &[f64]) -> u32 {
        if self.columns.is_empty() { 0 } else { self.slots[self.slot(action)] }
    }

    /// The values of the finite columns in `class`.
    #[inline]
    pub(crate) fn values(&self, class: usize) -> &[f64] {
        &self.values[class * self.columns.len()..][..self.columns.len()]
    }

    #[inline(always)]
    fn slot(&self, action: &[f64]) -> usize {
        // Adding zero makes -0 and 0 hash alike.
        let hash = self.columns.iter().fold(0, |hash, &c| mix(hash, (action[c] + 0.0).to_bits()));
        let mut slot = (hash >> 32) as usize;
        loop {
            slot &= self.slots.len() - 1;
            let class = self.slots[slot];
            let same = |(value, &column): (&f64, &usize)| *value == action[column];
            if class == UNLOGGED || self.values(class as usize).iter().zip(&self.columns).all(same)
            {
                return slot;
            }
            slot += 1;
        }
    }
}
