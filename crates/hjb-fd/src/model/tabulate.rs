//! From a system to the tables of equation (3).

use control_core::{ContinuousSystem, Quantity};
use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;

use super::frontier::Frontier;
use super::lines::Lines;
use super::mesh::{self, Block};
use super::table::{Packer, Table};
use super::{Model, line_and_place};
use crate::memory::Budget;
use crate::{Error, Scheme};

/// Quantities that change with the same inputs, and so are evaluated together.
struct Group {
    axes: Vec<bool>,
    by_action: bool,
    quantities: Vec<Quantity>,
}

fn groups(dimension: usize, system: &dyn ContinuousSystem) -> Vec<Group> {
    let quantities =
        (0..dimension).flat_map(|axis| [Quantity::Rate(axis), Quantity::Diffusion(axis)]);
    let mut groups: Vec<Group> = Vec::new();
    for quantity in quantities.chain([Quantity::Reward]) {
        let inputs = system.dependence(quantity);
        let matters = |axis| inputs.as_ref().is_none_or(|inputs| inputs.states.contains(&axis));
        let axes: Vec<bool> = (0..dimension).map(matters).collect();
        let by_action = inputs.is_none_or(|inputs| inputs.action);
        match groups.iter_mut().find(|group| group.axes == axes && group.by_action == by_action) {
            Some(group) => group.quantities.push(quantity),
            None => groups.push(Group { axes, by_action, quantities: vec![quantity] }),
        }
    }
    groups
}

/// The axis to solve exactly: the one that the action steers, or noise shakes, or else the fastest.
fn choose_inner(scheme: &Scheme, system: &dyn ContinuousSystem) -> usize {
    const SAMPLES: usize = 64;
    let (grid, actions) = (&scheme.grid, &scheme.actions);
    let mut scores = vec![0.0; grid.dimension()];
    let (mut rate, mut noise) = (scores.clone(), scores.clone());
    for sample in 0..SAMPLES {
        let state = grid.scattered_state(sample);
        let mut ranges = vec![(f64::MAX, f64::MIN); grid.dimension()];
        for action in (0..actions.count()).step_by(actions.count().div_ceil(16)) {
            system.rate(&state, actions.get(action), &mut rate);
            for ((low, high), &rate) in ranges.iter_mut().zip(&rate) {
                (*low, *high) = (low.min(rate), high.max(rate));
            }
        }
        system.diffusion(&state, actions.get(0), &mut noise);
        for (axis, (low, high)) in ranges.into_iter().enumerate() {
            let step = grid.step(axis);
            let score = (low.abs().max(high.abs()) + 8.0 * (high - low)) / step
                + 4.0 * (noise[axis] / step).powi(2);
            scores[axis] += if score.is_finite() { score } else { 0.0 };
        }
    }
    super::best_inner(grid, &scores)
}

/// The model of `system` in the default form.
pub fn tabulate(
    scheme: &Scheme,
    system: &dyn ContinuousSystem,
    budget: &mut Budget,
) -> Result<Model, Error> {
    let grid = &scheme.grid;
    let inner = choose_inner(scheme, system);
    let frontier = Frontier::of_system(grid, inner, system)?;
    let mut model = Model::empty(scheme, inner, frontier);
    let coordinates = grid.coordinates();
    for group in groups(grid.dimension(), system) {
        let blocks = mesh::blocks(&coordinates, inner, &group.axes);
        let pack = |scratch: &mut Vec<f64>, block: &Block<'_>| {
            let job = Job { scheme, model: &model, group: &group, block };
            dispatch!(Level::new(), simd => job.pack(simd, system, scratch))
        };
        // A block from the middle tells how large the tables will be, before they are made.
        let middle = blocks.len() / 2;
        let sample = pack(&mut Vec::new(), &blocks[middle]);
        let bytes: usize = sample.iter().flatten().map(Table::bytes).sum();
        budget.spend(bytes as f64 * blocks.len() as f64)?;
        let rest = blocks[..middle].par_iter().chain(&blocks[middle + 1..]);
        let mut parts: Vec<_> = rest.map_init(Vec::new, pack).collect();
        parts.insert(middle, sample);

        let mut tables = vec![Table::default(); group.quantities.len()];
        for part in parts {
            tables.iter_mut().zip(part?).for_each(|(table, part)| table.append(part));
        }
        let runs = run_of_line(grid.shape(), inner, &group.axes);
        for (quantity, mut table) in group.quantities.into_iter().zip(tables) {
            table.merge_equal_actions();
            table.run_of_line.clone_from(&runs);
            model.set_table(quantity, table);
        }
    }
    Ok(model)
}

fn run_of_line(shape: &[usize], inner: usize, matters: &[bool]) -> Vec<u32> {
    let outer = || (0..shape.len()).filter(|&axis| axis != inner);
    Lines::sum_offsets(outer().map(|axis| {
        let later = outer().filter(|&other| other > axis && matters[other]);
        let stride =
            usize::from(matters[axis]) * later.map(|other| shape[other]).product::<usize>();
        (0..shape[axis]).map(|index| index * stride).collect()
    }))
}

struct Job<'a> {
    scheme: &'a Scheme,
    model: &'a Model,
    group: &'a Group,
    block: &'a Block<'a>,
}

impl Job<'_> {
    /// One table for each quantity of the group, over the block.
    #[inline(always)]
    fn pack<S: Simd>(
        &self,
        _: S,
        system: &dyn ContinuousSystem,
        scratch: &mut Vec<f64>,
    ) -> Result<Vec<Table>, Error> {
        let Self { scheme, group, block, .. } = *self;
        let actions = if group.by_action { scheme.actions.count() } else { 1 };
        let packer = |_| Packer::new(block.lines(), actions, self.model.lines.length);
        let mut packers: Vec<Packer> = group.quantities.iter().map(packer).collect();
        let (length, contiguous) = (block.length(), block.stride() == 1);
        let mut gathered = Vec::new();
        scratch.resize(group.quantities.len() * block.points(), 0.0);
        for action in 0..actions {
            system.tabulate(&group.quantities, &block.axes, scheme.actions.get(action), scratch);
            let tables = scratch.chunks_mut(block.points()).zip(&group.quantities);
            for ((values, &quantity), packer) in tables.zip(&mut packers) {
                let mut finite = true;
                let (squared, factor) = scheme.coefficient(quantity);
                for value in values.iter_mut() {
                    *value *= factor * if squared { *value } else { 1.0 };
                    finite &= value.is_finite();
                }
                if !finite {
                    self.excuse_frontier(values, quantity, action)?;
                }
                for line in 0..block.lines() {
                    if contiguous {
                        packer.store(line, action, &values[line * length..][..length]);
                    } else {
                        gathered.clear();
                        gathered.extend(block.line(line, values));
                        packer.store(line, action, &gathered);
                    }
                }
            }
        }
        Ok(packers.into_iter().map(Packer::finish).collect())
    }

    /// The scheme never uses a rate on the frontier, so a singularity may hide inside an exit.
    #[cold]
    fn excuse_frontier(
        &self,
        values: &mut [f64],
        quantity: Quantity,
        action: usize,
    ) -> Result<(), Error> {
        let (grid, model) = (&self.scheme.grid, self.model);
        let free: Vec<usize> =
            (0..grid.dimension()).filter(|&axis| !self.group.axes[axis]).collect();
        for (point, value) in values.iter_mut().enumerate().filter(|(_, value)| !value.is_finite())
        {
            let state = self.block.state(point);
            let offset =
                |axis| grid.position(axis, state[axis]).round() as usize * grid.stride(axis);
            let first: usize = (0..grid.dimension()).map(offset).sum();
            let sharers = free.iter().fold(vec![first], |nodes, &axis| {
                let along =
                    |node| (0..grid.shape()[axis]).map(move |k| node + k * grid.stride(axis));
                nodes.into_iter().flat_map(along).collect()
            });
            for node in sharers {
                let (line, place) = line_and_place(node, model.stride(), model.lines.length);
                if model.frontier.get(line, place).is_none() {
                    let action = self.scheme.actions.get(action).to_vec();
                    return Err(Error::NotFinite { quantity, state: grid.state(node), action });
                }
            }
            *value = 0.0;
        }
        Ok(())
    }
}
