//! Each kind of `[policy]`, as a policy that the evaluator can run.

use control_core::{Axis, Interval, Policy, PolicyError};
use kbe_core::LoggedPolicy;
use ndarray::ArrayView2;
use rayon::prelude::*;

use super::Study;
use crate::grid::saved;
use crate::problem::{NamedPolicy, PolicyKind};
use crate::{Error, Result};

/// One of a problem's policies. It sees each periodic state within that state's range, however
/// many turns the log has counted.
pub struct Candidate<'a> {
    /// How the problem gives it.
    pub named: &'a NamedPolicy,
    inner: Box<dyn Policy>,
    periodic: Vec<(usize, Axis)>,
    states: usize,
}

impl<'a> Study<'a> {
    /// The problem's policies, of which there is at least one. Saved solutions are read here.
    pub fn policies(&self) -> Result<Vec<Candidate<'a>>> {
        let problem = self.problem;
        if problem.policies.is_empty() {
            return Err(problem.error("policy", "the problem has no [policy]").help(
                "add one with `feedback`, `sequence`, `solution` or `columns`, as in `feedback = [\"-x\"]`",
            ));
        }
        let axes = problem.states.iter().enumerate().filter(|(_, state)| state.period().is_some());
        let periodic: Vec<_> =
            axes.filter_map(|(index, state)| Some((index, state.axis?))).collect();
        let candidate = |(number, named): (usize, &'a NamedPolicy)| {
            self.stages.check_actions(problem, named)?;
            let inner: Box<dyn Policy> = match &named.kind {
                PolicyKind::Sequence(sequence) => Box::new(sequence.clone()),
                PolicyKind::Feedback(law) => Box::new(law.clone()),
                PolicyKind::Solution(path) => Box::new(saved::load_policy(path, problem)?),
                PolicyKind::Columns(_) => Box::new(self.logged_policy(number, named)?),
            };
            Ok(Candidate { named, inner, periodic: periodic.clone(), states: problem.states.len() })
        };
        problem.policies.iter().enumerate().map(candidate).collect()
    }

    fn logged_policy(&self, number: usize, named: &NamedPolicy) -> Result<LoggedPolicy> {
        let log = &self.stages.transitions;
        let goes_on = |row: &usize| log.terminals().is_none_or(|terminals| !terminals[*row]);
        let rows: Vec<usize> = (0..log.rows()).filter(goes_on).collect();
        let actions =
            self.stages.next_actions(number).filter(|_| !rows.is_empty()).ok_or_else(|| {
                Error::input("every step is terminal, so these columns hold no action")
                    .at(&named.place)
            })?;
        self.check_deterministic(named, rows.clone(), actions.view())?;
        let [states, actions] =
            [log.next_states(), actions.view()].map(|table| table.select(ndarray::Axis(0), &rows));
        Ok(LoggedPolicy::new(states.view(), actions.view(), &self.problem.state_metric()?)?)
    }

    /// Refuses columns that give two actions for one next state. A rounding error apart is one.
    fn check_deterministic(
        &self,
        named: &NamedPolicy,
        mut rows: Vec<usize>,
        actions: ArrayView2<'_, f64>,
    ) -> Result<()> {
        let states = self.stages.transitions.next_states();
        let bits = |row: usize| states.row(row).into_iter().map(|x| x.to_bits());
        rows.par_sort_by(|&a, &b| bits(a).cmp(bits(b)));
        let differ = |(a, b): (&f64, &f64)| (a - b).abs() > 1e-4 * a.abs().max(1.0);
        let clash = rows.windows(2).find(|pair| {
            bits(pair[0]).eq(bits(pair[1]))
                && actions.row(pair[0]).iter().zip(actions.row(pair[1])).any(differ)
        });
        let Some(&[first, second]) = clash else { return Ok(()) };
        let (first, second) = (self.stages.place(first), self.stages.place(second));
        Err(Error::input(format!(
            "{first} and {second} give different actions for the same next state"
        ))
        .at(&named.place)
        .help("a policy must be deterministic: log its mean or greedy action, not a sample"))
    }
}

impl Candidate<'_> {
    fn wrapped(&self, states: &[f64]) -> Option<Vec<f64>> {
        let rows = || states.chunks_exact(self.states);
        let strays =
            |&(index, axis): &(usize, Axis)| rows().any(|x| axis.confine(x[index]) != x[index]);
        self.periodic.iter().any(strays).then(|| {
            let mut states = states.to_vec();
            for state in states.chunks_exact_mut(self.states) {
                self.periodic.iter().for_each(|&(i, axis)| state[i] = axis.confine(state[i]));
            }
            states
        })
    }
}

impl Policy for Candidate<'_> {
    fn act(&self, stage: usize, state: &[f64], action: &mut [f64]) -> Result<(), PolicyError> {
        self.inner.act(stage, self.wrapped(state).as_deref().unwrap_or(state), action)
    }

    fn act_many(
        &self,
        stage: usize,
        count: usize,
        states: &[f64],
        actions: &mut [f64],
    ) -> Result<(), PolicyError> {
        self.inner.act_many(
            stage,
            count,
            self.wrapped(states).as_deref().unwrap_or(states),
            actions,
        )
    }

    fn first_stage_like(&self, stage: usize) -> usize {
        self.inner.first_stage_like(stage)
    }

    fn is_open_loop(&self) -> bool {
        self.inner.is_open_loop()
    }

    fn jumps(&self) -> bool {
        self.inner.jumps()
    }

    fn enclose(&self, stage: usize, states: &[Interval], actions: &mut [Interval]) -> bool {
        self.inner.enclose(stage, states, actions)
    }
}
