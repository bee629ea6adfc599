//! A problem and its log, as a question for a learner.

use hjb_fd::{ContinuousSystem, Form, Learner, Scheme, Trajectories};

use crate::Result;
use crate::log::{Account, Log};
use crate::problem::{FormulaSystem, Problem};

/// The log's steps. A terminal row is an exit at its own state, for what its step earned.
pub fn trajectories(problem: &Problem, log: &Log) -> Result<Trajectories> {
    let mut trajectories = Trajectories::new(problem.states.len(), problem.actions.len());
    for step in log.steps(problem)? {
        if !step.continues {
            trajectories.start(step.start)?;
        }
        let reward = step.reward.unwrap_or(0.0);
        match step.end {
            Some(end) => trajectories.step(step.action, step.duration, reward, end)?,
            None => trajectories.exit(reward * step.duration)?,
        }
    }
    Ok(trajectories)
}

/// A learner that is told whatever the problem file knows, apart from the rates.
pub fn learner<'a>(
    problem: &Problem,
    known: &'a FormulaSystem<'_>,
    scheme: Scheme,
    account: &Account,
) -> Result<Learner<'a>> {
    let exits_are_known = problem.exit_count() > 0 || account.terminals == 0;
    if exits_are_known {
        super::discretise(problem, known, &scheme.clone().with_form(Form::Regular))?;
    }
    let mut learner = Learner::new(scheme);
    if exits_are_known {
        learner = learner.with_exit(|state| known.exit(state).map(|exit| exit.reward));
    }
    if !problem.reward_is_logged() {
        learner = learner.with_reward(|state, action| known.reward(state, action));
    }
    if problem.is_noisy() {
        learner = learner.with_diffusion(|state, action, out| known.diffusion(state, action, out));
    }
    for (index, action) in problem.actions.iter().enumerate() {
        if let Some(period) = action.period() {
            learner = learner.with_action_period(index, period);
        }
    }
    Ok(learner)
}
