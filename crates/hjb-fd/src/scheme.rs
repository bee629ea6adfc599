//! The choices that turn a continuous problem into a finite one.

use control_core::{ContinuousSystem, InvalidArgument, Policy, Quantity};

use crate::memory::{self, Budget};
use crate::model::{self, Model, Pair};
use crate::{Actions, Error, Grid, Solution, Solver};

/// Which of Munos's two equations to solve. They agree to first order in δ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Form {
    /// Equation (3) solved for V, which holds at an equilibrium too. See [`Model`].
    #[default]
    Regular,
    /// Equations (4) and (5): V = max over u of γ^τ Σ p V + τ r, with τ = δ/|f|₁ and p = |fᵢ|/|f|₁.
    ///
    /// Since τ grows without limit near an equilibrium, a node and action with λτ > 1 is refused.
    Printed,
}

/// A grid, a set of actions and a discount rate: all of a finite-difference scheme but the system.
#[derive(Debug, Clone, PartialEq)]
pub struct Scheme {
    pub(crate) grid: Grid,
    pub(crate) actions: Actions,
    pub(crate) discount_rate: f64,
    pub(crate) form: Form,
    memory_limit: Option<u64>,
}

impl Scheme {
    /// A scheme in which a reward at time t counts e^(−`discount_rate` t) times: λ = ln(1/γ).
    pub fn new(grid: Grid, actions: Actions, discount_rate: f64) -> Result<Self, InvalidArgument> {
        let discount_rate = InvalidArgument::positive("discount rate", discount_rate)?;
        Ok(Self { grid, actions, discount_rate, form: Form::default(), memory_limit: None })
    }

    /// The same scheme in another form.
    pub fn with_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// The same scheme on another grid.
    pub fn with_grid(self, grid: Grid) -> Self {
        Self { grid, ..self }
    }

    /// Refuses a problem that needs more than `bytes`, as well as one that the allocator would.
    pub fn with_memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// The grid.
    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    /// The actions.
    pub fn actions(&self) -> &Actions {
        &self.actions
    }

    /// The optimal value and policy of `system`, with the default [`Solver`].
    pub fn solve(&self, system: &dyn ContinuousSystem) -> Result<Solution, Error> {
        Solver::new().solve(&self.discretise(system)?)
    }

    /// The decision process of `system`.
    pub fn discretise(&self, system: &dyn ContinuousSystem) -> Result<Model, Error> {
        match self.form {
            Form::Regular => {
                memory::build_within(self, |scheme, budget| model::tabulate(scheme, system, budget))
            }
            Form::Printed => self.pair_by_pair(system, |_, action, out| {
                out.copy_from_slice(self.actions.get(action));
                Ok(())
            }),
        }
    }

    /// The process in which `system` follows `policy`. Its solution is the value of that policy.
    ///
    /// The policy's actions, which are those of its stage 0, need not be among the scheme's.
    pub fn discretise_under(
        &self,
        system: &dyn ContinuousSystem,
        policy: &dyn Policy,
    ) -> Result<Model, Error> {
        let actions = Actions::new(self.actions.table().slice(ndarray::s![..1, ..]))?;
        let mut model = Self { actions, ..self.clone() }
            .pair_by_pair(system, |state, _, action| Ok(policy.act(0, state, action)?))?;
        model.chooses = false;
        Ok(model)
    }

    fn pair_by_pair(
        &self,
        system: &dyn ContinuousSystem,
        act: impl Fn(&[f64], usize, &mut [f64]) -> Result<(), Error> + Sync,
    ) -> Result<Model, Error> {
        let mut budget = self.budget()?;
        let last = self.grid.dimension() - 1;
        let frontier = model::frontier::Frontier::of_system(&self.grid, last, system)?;
        let length = self.grid.shape()[last];
        let given = |node| frontier.get(node / length, node % length);
        let mut model = model::from_pairs(
            self,
            &mut budget,
            given,
            |node, index, pair: &mut Pair, (): &mut ()| {
                let (state, mut action) = (self.grid.state(node), vec![0.0; self.actions.width()]);
                act(&state, index, &mut action)?;
                system.rate(&state, &action, &mut pair.rate);
                system.diffusion(&state, &action, &mut pair.diffusion);
                pair.reward = system.reward(&state, &action);
                pair.discretise(self, node, &action).map(|()| true)
            },
        )?;
        model.frontier.nodes_by_exit = frontier.nodes_by_exit;
        Ok(model)
    }

    pub(crate) fn budget(&self) -> Result<Budget, Error> {
        Budget::new(&self.grid, self.memory_limit)
    }

    /// How a system's `quantity` enters equation (3) over λ: whether squared, and times what.
    #[inline]
    pub(crate) fn coefficient(&self, quantity: Quantity) -> (bool, f64) {
        let (squared, factor) = match quantity {
            Quantity::Reward => (false, 1.0),
            Quantity::Rate(axis) => (false, 1.0 / self.grid.step(axis)),
            Quantity::Diffusion(axis) => (true, 0.5 / self.grid.step(axis).powi(2)),
        };
        (squared, factor / self.discount_rate)
    }
}
