//! Models given one node and action at a time: learned ones, and the printed form of the scheme.

use control_core::Quantity;
use rayon::prelude::*;

use super::frontier::Frontier;
use super::lines::Lines;
use super::table::{Entry, Table};
use super::{FORBIDDEN, Model};
use crate::memory::Budget;
use crate::{Error, Form, Scheme};

/// What a system does at one node under one action.
#[derive(Debug, Clone)]
pub struct Pair {
    pub rate: Vec<f64>,
    pub diffusion: Vec<f64>,
    pub reward: f64,
}

impl Pair {
    pub fn zero(dimension: usize) -> Self {
        Self { rate: vec![0.0; dimension], diffusion: vec![0.0; dimension], reward: 0.0 }
    }

    fn clear(&mut self) {
        self.rate.fill(0.0);
        self.diffusion.fill(0.0);
        self.reward = 0.0;
    }

    fn get_mut(&mut self, quantity: Quantity) -> &mut f64 {
        match quantity {
            Quantity::Rate(axis) => &mut self.rate[axis],
            Quantity::Diffusion(axis) => &mut self.diffusion[axis],
            Quantity::Reward => &mut self.reward,
        }
    }

    /// Turns a system's numbers into the scheme's, in the units of [`Model`]'s tables.
    pub fn discretise(
        &mut self,
        scheme: &Scheme,
        node: usize,
        action: &[f64],
    ) -> Result<(), Error> {
        let grid = &scheme.grid;
        let place = || (grid.state(node), action.to_vec());
        for quantity in quantities(grid.dimension()) {
            let (value, (squared, factor)) = (self.get_mut(quantity), scheme.coefficient(quantity));
            *value *= factor * if squared { *value } else { 1.0 };
            if !value.is_finite() {
                let (state, action) = place();
                return Err(Error::NotFinite { quantity, state, action });
            }
        }
        if scheme.form == Form::Regular {
            return Ok(());
        }
        let outflow = |axis: usize| {
            let open = grid.neighbours(node, axis).map(|other| f64::from(other.is_some()));
            let drift = self.rate[axis];
            drift.abs() * open[usize::from(drift > 0.0)]
                + self.diffusion[axis] * (open[0] + open[1])
        };
        // λτ, with τ from equation (5).
        let decay = 1.0 / (0..grid.dimension()).map(outflow).sum::<f64>();
        if decay > 1.0 {
            let (state, action) = place();
            let holding_time = decay / scheme.discount_rate;
            return Err(Error::TooSlow { state, action, holding_time });
        }
        // Equation (4) is equation (3) with these factors on the reward and on the rates.
        let stretch = decay / -(-decay).exp_m1();
        self.reward *= stretch;
        let rates = self.rate.iter_mut().chain(&mut self.diffusion);
        rates.for_each(|rate| *rate *= stretch * (-decay).exp());
        Ok(())
    }
}

fn quantities(dimension: usize) -> impl Iterator<Item = Quantity> + Clone {
    let (rates, noises) =
        ((0..dimension).map(Quantity::Rate), (0..dimension).map(Quantity::Diffusion));
    [Quantity::Reward].into_iter().chain(rates).chain(noises)
}

/// The model whose frontier has the values `given(node)`, and whose other nodes have the pairs
/// that `describe(node, action, pair, scratch)` writes over zeros, in the units of [`Pair::discretise`].
/// It returns whether the action may be chosen there.
pub fn from_pairs<Scratch: Default>(
    scheme: &Scheme,
    budget: &mut Budget,
    given: impl Fn(usize) -> Option<f64>,
    describe: impl Fn(usize, usize, &mut Pair, &mut Scratch) -> Result<bool, Error> + Sync,
) -> Result<Model, Error> {
    let (grid, actions) = (&scheme.grid, scheme.actions.count());
    let dimension = grid.dimension();
    budget.spend(grid.nodes() as f64 * (8 * actions * (dimension + 1)) as f64)?;
    let inner = super::best_inner(grid, &vec![1.0; dimension]);
    let (lines, stride) = (Lines::along(grid, inner), grid.stride(inner));
    let node = |line, place| lines.first_node(line, stride) + place * stride;
    let frontier = Frontier::from_fn(&lines, |line, place| given(node(line, place)));

    let pack = |line: usize| {
        let mut tables = vec![Table { actions, ..Table::default() }; 2 * dimension + 1];
        let mut values = vec![vec![0.0; lines.length]; tables.len()];
        let (mut pair, mut scratch) = (Pair::zero(dimension), Scratch::default());
        for action in 0..actions {
            for place in 0..lines.length {
                pair.clear();
                let interior = frontier.get(line, place).is_none();
                if interior && !describe(node(line, place), action, &mut pair, &mut scratch)? {
                    pair.clear();
                    pair.reward = FORBIDDEN;
                }
                for (values, quantity) in values.iter_mut().zip(quantities(dimension)) {
                    values[place] = *pair.get_mut(quantity);
                }
            }
            for (table, values) in tables.iter_mut().zip(&values) {
                let allowed = values.iter().filter(|&&value| value != FORBIDDEN);
                table.peak = allowed.fold(table.peak, |peak, value| peak.max(value.abs()));
                let entry = match table.entries.last() {
                    Some(&last) if table.curves[last.curve].starts_with(values) => last,
                    _ => Entry {
                        curve: table.push_curve(values.iter().copied()),
                        scale: 1.0,
                        shift: 0.0,
                    },
                };
                table.entries.push(entry);
            }
        }
        Ok(tables)
    };
    let parts: Vec<Result<Vec<Table>, Error>> =
        (0..lines.count).into_par_iter().map(pack).collect();
    let mut tables = vec![Table::default(); 2 * dimension + 1];
    for part in parts {
        tables.iter_mut().zip(part?).for_each(|(table, part)| table.append(part));
    }
    let mut model = Model::empty(scheme, inner, frontier);
    for (quantity, mut table) in quantities(dimension).zip(tables) {
        table.merge_equal_actions();
        table.run_of_line = (0..lines.count as u32).collect();
        model.set_table(quantity, table);
    }
    Ok(model)
}
