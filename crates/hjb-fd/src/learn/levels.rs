//! Taking a logged action to the nearest of the scheme's.

use control_core::{InvalidArgument, shortest_arc};

use crate::Actions;

/// The distinct values of one number of the action.
struct Column {
    sorted: Vec<f64>,
    period: Option<f64>,
    /// Half the mean gap between values: about the furthest that a logged one should be.
    reach: f64,
}

impl Column {
    #[inline]
    fn gap(&self, logged: f64, level: f64) -> f64 {
        self.period.map_or(logged - level, |period| shortest_arc(logged - level, period))
    }

    #[inline]
    fn nearest(&self, logged: f64) -> usize {
        let (first, last) = (self.sorted[0], self.sorted.len() - 1);
        let logged = match self.period {
            Some(period) if !(first..first + period).contains(&logged) => {
                first + (logged - first).rem_euclid(period)
            }
            _ => logged,
        };
        let below = self.sorted[1..].partition_point(|&level| level <= logged);
        let above = if below == last { 0 } else { below + 1 };
        let distance = |index: usize| self.gap(logged, self.sorted[index]).abs();
        if distance(above) < distance(below) { above } else { below }
    }
}

pub struct Levels {
    actions: Actions,
    columns: Vec<Column>,
    /// The action with each combination of values, if the set has them all.
    combinations: Option<Vec<u16>>,
}

impl Levels {
    pub fn new(actions: &Actions, periods: &[(usize, f64)]) -> Result<Self, InvalidArgument> {
        let column = |values: ndarray::ArrayView1<'_, f64>| {
            let mut sorted = values.to_vec();
            sorted.sort_by(f64::total_cmp);
            sorted.dedup();
            let gaps = sorted.len() - 1;
            let reach = (sorted[gaps] - sorted[0]) / (2 * gaps) as f64;
            Column { sorted, period: None, reach: if gaps > 0 { reach } else { 1.0 } }
        };
        let mut columns: Vec<Column> = actions.table().columns().into_iter().map(column).collect();
        for &(index, period) in periods {
            let column = columns.get_mut(index).ok_or_else(|| {
                InvalidArgument::new("action period", format!("actions have no number {index}"))
            })?;
            column.period = Some(InvalidArgument::positive("action period", period)?);
        }
        let mut levels = Self { actions: actions.clone(), columns, combinations: None };
        let sizes = levels.columns.iter().map(|column| column.sorted.len());
        if sizes.fold(1, usize::saturating_mul) == actions.count() {
            let mut table = vec![None; actions.count()];
            for action in 0..actions.count() {
                table[levels.combination(actions.get(action))] = Some(action as u16);
            }
            levels.combinations = table.into_iter().collect();
        }
        Ok(levels)
    }

    #[inline]
    fn combination(&self, logged: &[f64]) -> usize {
        let columns = self.columns.iter().zip(logged);
        columns.fold(0, |sum, (column, &value)| sum * column.sorted.len() + column.nearest(value))
    }

    #[inline]
    pub fn nearest(&self, logged: &[f64]) -> usize {
        if let Some(table) = &self.combinations {
            return table[self.combination(logged)].into();
        }
        let distance = |action| self.gaps(logged, action).map(|gap| gap * gap).sum::<f64>();
        let all = (0..self.actions.count()).map(|action| (action, distance(action)));
        all.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(action, _)| action)
    }

    /// Each number of `logged` less that of `action`.
    #[inline]
    pub fn gaps(&self, logged: &[f64], action: usize) -> impl Iterator<Item = f64> {
        let pairs = logged.iter().zip(self.actions.get(action));
        pairs.zip(&self.columns).map(|((&logged, &level), column)| column.gap(logged, level))
    }

    /// The usual size of each of the [`gaps`](Self::gaps).
    #[inline]
    pub fn reaches(&self) -> impl Iterator<Item = f64> {
        self.columns.iter().map(|column| column.reach)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn the_nearest_action_may_be_across_the_seam() -> Result<(), InvalidArgument> {
        let actions = Actions::product(&[&[0.0, 90.0, 180.0, 270.0], &[1.0, -1.0]])?;
        let levels = Levels::new(&actions, &[(0, 360.0)])?;
        for (logged, nearest) in [([350.0, 0.2], [0.0, 1.0]), ([-100.0, -9.0], [270.0, -1.0])] {
            assert_eq!(actions.get(levels.nearest(&logged)), nearest);
        }
        assert_eq!(levels.gaps(&[350.0, 0.5], 0).collect::<Vec<_>>(), [-10.0, -0.5]);
        Ok(())
    }

    #[test]
    fn a_set_that_is_no_product_is_searched_whole() -> Result<(), InvalidArgument> {
        let actions = Actions::new(array![[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]].view())?;
        assert_eq!(Levels::new(&actions, &[])?.nearest(&[0.8, 0.9]), 1);
        Ok(())
    }
}
