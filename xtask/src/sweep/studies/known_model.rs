//! The scheme of a known model, as its step falls.

use std::sync::Arc;

use bellbound::Result;
use hjb_fd::{Form, Model, Operator, Order, Solution, Solver};

use super::Subject;
use super::grids::{self, Grids, KNOWN_PAIRS};
use crate::sweep::measurement::{Bound, Measurement};
use crate::sweep::options::{Options, Study};
use crate::sweep::quantity::Quantity;
use crate::sweep::series::{Reference, Series};

/// The sweeps over which the contraction is measured. It is weakest in the first ones.
const SWEEPS: usize = 5;
/// The most numbers in a plain operator, which is 400 MB.
const MAX_OPERATOR: usize = 50_000_000;
/// Allows for rounding, as a share of the values' size.
const ROUNDING: f64 = 1e-12;

pub fn series<'a>(subject: &'a Subject, options: &Options) -> Result<Vec<Series<'a>>> {
    let grids = match subject {
        Subject::Builtin(builtin) => Grids::of_builtin(builtin, &options.steps)?,
        Subject::File(file) if file.has_rates() => Some(Grids::of_file(file, &options.steps)?),
        Subject::File(_) => None,
    };
    let Some(grids) = grids.map(Arc::new) else { return Ok(Vec::new()) };
    let mut forms = vec![Form::Regular, grids.papers_form()];
    forms.dedup();
    let of_form = |form| {
        let grids = grids.clone();
        Ok(Series {
            study: Study::Grid,
            system: subject.name(),
            variant: if form == Form::Printed { "printed form" } else { "default form" }.into(),
            reference: grids.reference(),
            points: grids.steps(&options.steps, KNOWN_PAIRS)?,
            seeds: vec![0],
            measure: Box::new(move |step, _| measure(&grids, form, step)),
        })
    };
    forms.into_iter().map(of_form).collect()
}

fn measure(grids: &Grids<'_>, form: Form, step: f64) -> Result<Measurement> {
    let (scheme, mut found) = (grids.scheme(step)?.with_form(form), Measurement::default());
    let finest = if grids.reference() == Reference::Grid(step) { None } else { grids.finest()? };
    let solved = found.timed(|| -> Result<_> {
        let model = grids.model(&scheme)?;
        Ok(model.map(|model| (Solver::new().solve(&model), model)))
    });
    let (solution, model) = match solved? {
        Ok((solution, model)) => (solution.map_err(|error| grids.explain(error))?, model),
        Err(why) => return Ok(Measurement::skipped(why)),
    };
    grids.record_errors(&mut found, &solution, solution.values(), finest);

    let exact = grids.exact_solution(&model, Some(&solution))?;
    let error = grids::distance(solution.values(), exact.values());
    found.count(Quantity::Sweeps, solution.sweeps());
    found.set(Quantity::SolverError, error).set(Quantity::SolverBound, solution.error_bound());
    found.check(Bound::Solver, error, solution.error_bound() + doubt(&exact));
    test_contraction(&mut found, grids, &model, &exact, f64::MIN)?;
    Ok(found)
}

/// How far `solution` may be from its model's exact one.
fn doubt(solution: &Solution) -> f64 {
    solution.error_bound() + ROUNDING * solution.values().fold(1.0, |size, v| v.abs().max(size))
}

/// Runs equation (7) from above `model`'s solution, and tests equation (8). `unknown` is the
/// least possible value, which a learned model gives to a node without data.
pub fn test_contraction(
    found: &mut Measurement,
    grids: &Grids<'_>,
    model: &Model,
    exact: &Solution,
    unknown: f64,
) -> Result<()> {
    let grid = model.grid();
    if grid.nodes() * model.actions().count() * (2 * grid.dimension() + 1) > MAX_OPERATOR {
        return Ok(());
    }
    let operator = Operator::new(model).map_err(|error| grids.explain(error))?;
    // An error that is the same at every node is the one that a sweep shrinks least.
    let (offset, doubt) = (grids::span(exact), doubt(exact));
    let start = exact.values().mapv(|value| value.max(unknown) + offset);
    let iterates = operator.iterates(start.view(), Order::Synchronous)?;
    let errors = iterates.take(1 + SWEEPS).map(|values| grids::distance(&values, exact.values()));
    let least = offset / 2.0;
    let Some(measured) = grids::contraction(&errors.collect::<Vec<_>>(), least) else {
        return Ok(());
    };
    found.set(Quantity::Contraction, measured);
    for (bound, column, factor) in [
        (Bound::Discount, Quantity::Discount, Some(operator.contraction_factor())),
        (
            Bound::PaperContraction,
            Quantity::PaperContraction,
            grids.papers_contraction(exact.grid()),
        ),
    ] {
        let Some(factor) = factor else { continue };
        // Factors are all near 1, so the test is of the sweeps that each takes to cut an error.
        let sweeps = |factor: f64| 1.0 / (1.0 - factor).max(0.0);
        let allowed = sweeps(factor + 2.0 * doubt / least);
        found.set(column, factor).check(bound, sweeps(measured), allowed);
    }
    Ok(())
}
