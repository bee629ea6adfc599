//! The family of grids on which one problem is studied, and errors over their nodes.

use std::sync::OnceLock;

use bellbound::builtin::{Builtin, System};
use bellbound::{Error, Result, grid};
use hjb_fd::{Actions, ContinuousSystem, Form, Grid, Model, Scheme, Solution, Solver};
use sim::{ContinuousBenchmark, ContinuousFacts};

use super::{UserProblem, falling};
use crate::sweep::measurement::{Measurement, greatest};
use crate::sweep::quantity::Quantity;
use crate::sweep::series::Reference;

/// The most pairs of a node and an action in a known model's usual finest grid.
pub const KNOWN_PAIRS: usize = 3_000_000;
/// The tolerance of a solution that stands for the scheme's exact one.
const EXACT: f64 = 1e-11;
/// The cells along the first axis of a test system's coarsest usual grid, or a few more.
const FIRST_CELLS: f64 = 16.0;
const FEWEST_GRIDS: usize = 3;
const MOST_GRIDS: usize = 5;
/// The cells on each axis for a problem file that gives no `nodes`.
const USUAL_NODES: usize = 33;

pub enum Origin<'a> {
    Test(&'a dyn ContinuousBenchmark, Box<ContinuousFacts>),
    File(&'a UserProblem),
}

pub struct Grids<'a> {
    pub origin: Origin<'a>,
    /// The proportions of every grid, the actions unless those refine, and the discount rate.
    base: (Grid, Actions, f64),
    /// The step of the grid that stands for the true V, if there is no closed form.
    finest_step: Option<f64>,
    finest: OnceLock<Result<Solution>>,
}

fn cells(grid: &Grid) -> impl Iterator<Item = f64> {
    let ends = grid.axes().iter().map(|axis| usize::from(axis.period().is_none()));
    grid.shape().iter().zip(ends).map(|(nodes, end)| (nodes - end) as f64)
}

impl<'a> Grids<'a> {
    /// The grids of a test system in continuous time, with as many cells on each axis.
    pub fn of_builtin(builtin: &'a Builtin, steps: &[f64]) -> Result<Option<Self>> {
        let System::Continuous(system, _) = &builtin.system else { return Ok(None) };
        let facts = system.facts()?;
        let axes = facts.axes();
        // A step that is a power of two is easier to read, if one divides the range.
        let width = axes[0].high - axes[0].low;
        let dyadic = width / (width / FIRST_CELLS).log2().floor().exp2();
        let cells = if dyadic % 2.0 == 0.0 { dyadic } else { FIRST_CELLS } as usize;
        let grid = Grid::new(axes.iter().map(|&a| (a, cells + usize::from(a.period().is_none()))))?;
        let base = (grid, Actions::of(&facts.action.values())?, facts.discount_rate);
        let exact = system.value(&facts.start).is_some();
        Self::new(Origin::Test(&**system, Box::new(facts)), base, steps, exact).map(Some)
    }

    /// The grids of a problem file, in the proportions of its own.
    pub fn of_file(file: &'a UserProblem, steps: &[f64]) -> Result<Self> {
        let problem = &file.problem;
        let nodes: Vec<_> = problem.states.iter().map(|s| s.nodes.unwrap_or(USUAL_NODES)).collect();
        let actions = Actions::new(problem.action_table()?.view())?;
        let base = (grid::grid(problem, &nodes)?, actions, file.discount_rate()?);
        Self::new(Origin::File(file), base, steps, false)
    }

    fn new(
        origin: Origin<'a>,
        base: (Grid, Actions, f64),
        steps: &[f64],
        exact: bool,
    ) -> Result<Self> {
        let mut grids = Self { origin, base, finest_step: None, finest: OnceLock::new() };
        grids.finest_step = (!exact).then_some(f64::INFINITY);
        grids.finest_step = grids.steps(steps, KNOWN_PAIRS)?.pop().filter(|_| !exact);
        Ok(grids)
    }

    pub fn facts(&self) -> Option<&ContinuousFacts> {
        match &self.origin {
            Origin::Test(_, facts) => Some(facts),
            Origin::File(_) => None,
        }
    }

    pub fn reference(&self) -> Reference {
        self.finest_step.map_or(Reference::Exact, Reference::Grid)
    }

    /// The `given` steps, each moved so that it divides the range. Without any, steps that halve
    /// for as long as a grid has at most `most_pairs` pairs.
    pub fn steps(&self, given: &[f64], most_pairs: usize) -> Result<Vec<f64>> {
        let own = self.base.0.steps()[0];
        let mut steps = given.to_vec();
        if given.is_empty() {
            let fits = |step: f64| {
                let pairs = |s: Scheme| s.grid().nodes().saturating_mul(s.actions().count());
                self.scheme(step).is_ok_and(|scheme| pairs(scheme) <= most_pairs)
            };
            // A user's own grid is studied whatever its size, and one finer if that is cheap.
            let (coarsest, halvings) = match self.origin {
                Origin::Test(..) => (0, 1 - FEWEST_GRIDS as i32..MOST_GRIDS as i32),
                Origin::File(_) => (1 - MOST_GRIDS as i32, 0..2),
            };
            let at = |halvings: i32| own / 2_f64.powi(halvings);
            let last = halvings.clone().rfind(|&k| fits(at(k))).unwrap_or(halvings.start);
            let first =
                coarsest.min(last + 1 - FEWEST_GRIDS as i32).max(last + 1 - MOST_GRIDS as i32);
            let fewest = cells(&self.base.0).fold(f64::INFINITY, f64::min);
            let is_useful = |&k: &i32| k >= 0 || fewest * 2_f64.powi(k) >= 3.5;
            steps = (first..=last).filter(is_useful).map(at).collect();
        }
        let moved = steps.iter().map(|&step| Ok(self.grid(step)?.steps()[0]));
        Ok(falling(moved.collect::<Result<Vec<_>>>()?))
    }

    fn grid(&self, step: f64) -> Result<Grid> {
        let base = &self.base.0;
        let (width, own) = (base.axes()[0].high - base.axes()[0].low, cells(base).next());
        // A test system's grid has a node in the middle, which may be its goal.
        let unit = if self.facts().is_some() { 2.0 } else { 1.0 };
        let whole = |cells: f64| unit * (cells / unit).round().max(1.0);
        let scale = whole(width / step) / own.unwrap_or(1.0);
        let nodes = cells(base).zip(base.shape()).map(|(cells, &nodes)| {
            (whole(scale * cells) as usize).saturating_add(nodes - cells as usize).max(2)
        });
        Ok(base.with_shape(&nodes.collect::<Vec<_>>())?)
    }

    /// The scheme at `step`. Where a closed form is for every action, the set of them refines too.
    pub fn scheme(&self, step: f64) -> Result<Scheme> {
        // The error of a set of actions is second order in its spacing, so √δ keeps up with δ.
        const SPACING: f64 = 0.27;
        let (grid, (_, actions, discount_rate)) = (self.grid(step)?, &self.base);
        let actions = match self.facts().map(|facts| &facts.action) {
            Some(action) if !action.finite && self.finest_step.is_none() => {
                let share = SPACING / cells(&grid).next().unwrap_or(1.0).sqrt();
                Actions::nested(&[action.axis], share * (action.axis.high - action.axis.low))?
            }
            _ => actions.clone(),
        };
        grid::scheme_with(grid, actions, *discount_rate)
    }

    /// The form of the scheme that Theorem 5 is about, if the system never comes to rest.
    pub fn papers_form(&self) -> Form {
        let walled = self.base.0.axes().iter().any(|axis| axis.edges.contains(&hjb_fd::Edge::Wall));
        let moves = self.facts().is_some_and(|facts| facts.constants.least_speed > 0.0);
        if moves && !walled { Form::Printed } else { Form::Regular }
    }

    /// The known model, or else why `scheme` is too coarse to have one.
    pub fn model(&self, scheme: &Scheme) -> Result<Result<Model, String>> {
        let built = match &self.origin {
            Origin::Test(system, _) => scheme.discretise(*system as &dyn ContinuousSystem),
            Origin::File(file) => scheme.discretise(&file.problem.system()?),
        };
        let model = match built {
            Err(hjb_fd::Error::TooSlow { .. }) => {
                return Ok(Err("a holding time is too long for the printed form".into()));
            }
            other => other.map_err(|error| self.explain(error))?,
        };
        if let Origin::File(file) = self.origin
            && let Err(missed) = grid::check_exits(&file.problem, &model)
        {
            let is_finest = self.finest_step == Some(scheme.grid().steps()[0]);
            return if is_finest {
                Err(missed)
            } else {
                Ok(Err("an exit holds at no node".into()))
            };
        }
        Ok(Ok(model))
    }

    /// V^δ, far more closely than the solver's default.
    pub fn exact_solution(&self, model: &Model, near: Option<&Solution>) -> Result<Solution> {
        let solver = Solver::new().with_tolerance(EXACT);
        let solved = near.map_or(solver, |near| solver.with_start(near)).solve(model);
        solved.map_err(|error| self.explain(error))
    }

    pub fn explain(&self, error: hjb_fd::Error) -> Error {
        match (&self.origin, error) {
            (Origin::File(file), error) => grid::explain(&file.problem, error),
            (_, error @ (hjb_fd::Error::Invalid(_) | hjb_fd::Error::TooLarge { .. })) => {
                Error::input(error)
            }
            (_, error) => Error::no_answer(error),
        }
    }

    /// The known model's solution on the finest grid, if that stands for the true V.
    pub fn finest(&self) -> Result<Option<&Solution>> {
        let Some(step) = self.finest_step else { return Ok(None) };
        let solve = || {
            let model = self.model(&self.scheme(step)?)?.map_err(Error::no_answer)?;
            Solver::new().solve(&model).map_err(|error| self.explain(error))
        };
        self.finest.get_or_init(solve).as_ref().map(Some).map_err(Clone::clone)
    }

    /// The distance of `values` from `reference(node, state)` at each node of `solution`'s grid
    /// that is in the window and in no exit, and where both are known.
    pub fn distances<'v>(
        &self,
        solution: &Solution,
        values: impl IntoIterator<Item = &'v f64>,
        reference: impl Fn(usize, &[f64]) -> Option<f64>,
    ) -> Vec<f64> {
        let nodes = values.into_iter().zip(&solution.parts().frontier).enumerate();
        let distance = |(node, (value, _)): (usize, (&f64, _))| {
            let state = solution.grid().state(node);
            let counts = self.facts().is_none_or(|facts| facts.in_window(&state));
            Some((value - counts.then(|| reference(node, &state))??).abs())
        };
        let interior = nodes.filter(|(_, (_, in_exit))| !**in_exit);
        interior.filter_map(distance).filter(|distance| !distance.is_nan()).collect()
    }

    /// Records the size of `solution`'s scheme, and how far `values` on its grid are from the true
    /// V: a closed form, or else `finest`.
    pub fn record_errors<'v>(
        &self,
        found: &mut Measurement,
        solution: &Solution,
        values: impl IntoIterator<Item = &'v f64>,
        finest: Option<&Solution>,
    ) {
        found.count(Quantity::Nodes, solution.grid().nodes());
        found.count(Quantity::Actions, solution.actions().count());
        let errors = self.distances(solution, values, |_, state| match (&self.origin, finest) {
            (_, Some(finest)) => finest.value(state).ok(),
            (Origin::Test(system, _), None) => system.value(state),
            (Origin::File(_), None) => None,
        });
        found.set(Quantity::Error, greatest(errors.iter().copied().map(Some)));
        found.set(Quantity::MeanError, errors.iter().sum::<f64>() / errors.len() as f64);
    }

    /// The factor of equation (8), where its conditions hold.
    pub fn papers_contraction(&self, grid: &Grid) -> Option<f64> {
        let facts = self.facts().filter(|facts| !facts.stochastic)?;
        let step = grid.steps().into_iter().fold(f64::INFINITY, f64::min);
        let share = facts.discount_rate * step / facts.constants.greatest_speed;
        (share <= 1.0).then_some(1.0 - share / 2.0)
    }
}

/// The greatest distance between two sets of values, over the nodes where both are known.
pub fn distance<'v>(
    a: impl IntoIterator<Item = &'v f64>,
    b: impl IntoIterator<Item = &'v f64>,
) -> f64 {
    a.into_iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// The width of the range of `solution`'s values, or 1 if they are flat.
pub fn span(solution: &Solution) -> f64 {
    let ends = |pick: fn(f64, f64) -> f64| solution.values().iter().copied().fold(f64::NAN, pick);
    Some(ends(f64::max) - ends(f64::min)).filter(|&span| span > 1e-6).unwrap_or(1.0)
}

/// The greatest ratio of an error to the one before it, for as long as they are above `least`.
pub fn contraction(errors: &[f64], least: f64) -> Option<f64> {
    let pairs = errors.windows(2).take_while(|pair| pair[0] > least);
    greatest(pairs.map(|pair| Some(pair[1] / pair[0])))
}
