//! Gauss-Seidel one node at a time along a line.
//!
//! Solving a whole line carries values along it, but only under the actions already chosen. Where
//! a better way spreads node by node, as over the rim of a basin, it must be walked.

use super::greedy::Units;
use super::sweep::Slab;
use crate::model::Model;
use crate::model::table::Table;

/// Updates each node of each line in turn, up the line and then down it.
pub fn walk_slab(model: &Model, units: Units, mut slab: Slab<'_, f64>) {
    let (lines, actions) = (&model.lines, model.actions().count());
    let length = lines.length;
    // For each place and action: what comes from beyond the line, the total rate plus 1, and the
    // rates toward the places before and after.
    let mut terms = vec![[0.0; 4]; length * actions];
    let mut free = vec![true; length];
    for line in slab.order() {
        for action in 0..actions {
            let rewards = along(Some(&model.reward), line, action);
            let rates = |axis: usize| {
                let drift = along(Some(&model.drift[axis]), line, action);
                let spread = along(model.spread[axis].as_ref(), line, action);
                move |place| [-drift(place), drift(place)].map(|rate| rate.max(0.0) + spread(place))
            };
            let inner = rates(model.inner);
            for (place, term) in terms[action..].iter_mut().step_by(actions).enumerate() {
                let [back, on] = inner(place);
                let back = if place > 0 || lines.periodic { back } else { 0.0 };
                let on = if place + 1 < length || lines.periodic { on } else { 0.0 };
                *term = [rewards(place) - units.offset, 1.0 + back + on, back, on];
            }
            for (outer, axis) in model.outer_axes().enumerate() {
                let rates = rates(axis);
                for way in (0..2).filter(|way| lines.neighbour(line, 2 * outer + way).is_some()) {
                    let beside = slab.view().neighbour(line, 2 * outer + way);
                    for (place, term) in terms[action..].iter_mut().step_by(actions).enumerate() {
                        term[0] += rates(place)[way] * beside[place];
                        term[1] += rates(place)[way];
                    }
                }
            }
        }
        free.fill(true);
        model.frontier.runs(line).iter().for_each(|run| free[run.places.clone()].fill(false));
        let values = slab.line_mut(line);
        for place in (0..length).chain((0..length).rev()).filter(|&place| free[place]) {
            let before = values[place.checked_sub(1).unwrap_or(length - 1)];
            let after = values[if place + 1 < length { place + 1 } else { 0 }];
            let worth =
                |[sum, total, back, on]: &[f64; 4]| (sum + back * before + on * after) / total;
            values[place] =
                terms[place * actions..][..actions].iter().map(worth).fold(f64::MIN, f64::max);
        }
    }
}

/// A table's numbers along one line, which are 0 if there is no table.
fn along(table: Option<&Table>, line: usize, action: usize) -> impl Fn(usize) -> f64 {
    let curve = table.map(|table| {
        let entry = table.run(line)[action.min(table.actions - 1)];
        (&table.curves[entry.curve], entry)
    });
    move |place| curve.map_or(0.0, |(curve, entry)| entry.scale * curve[place] + entry.shift)
}
