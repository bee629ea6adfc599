//! A problem and its log, as a question for a learner.

use hjb_fd::{ContinuousSystem, Form, Learner, Scheme, Solution, Trajectories};

use crate::log::{Account, Log};
use crate::output::{count, counted};
use crate::problem::{FormulaSystem, Problem, RewardPer};
use crate::{Error, Result};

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

/// Whether the exits come from the log's terminal rows, for want of any in the file.
pub fn learns_exits(problem: &Problem, account: &Account) -> bool {
    problem.exit_count() == 0 && account.terminals > 0
}

/// A learner that is told whatever the problem file knows, apart from the rates.
pub fn learner<'a>(
    problem: &Problem,
    known: &'a FormulaSystem<'_>,
    scheme: Scheme,
    account: &Account,
) -> Result<Learner<'a>> {
    let exits_are_known = !learns_exits(problem, account);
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
    if problem.reward_per == Some(RewardPer::Time) {
        learner = learner.with_instant_rewards();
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

/// Refuses exits that were learned from terminal rows, if runs mostly go straight through them.
pub fn check_learned_exits(log: &Trajectories, solution: &Solution) -> Result<()> {
    /// Runs that only graze a true exit pass through its nodes too, but not this much more often.
    const PASSES_PER_EXIT: usize = 5;
    let (grid, frontier) =
        (solution.grid(), solution.parts().frontier.as_slice().unwrap_or_default());
    let in_exit = |state: &[f64]| {
        let mut axes = state.iter().zip(grid.shape()).enumerate();
        let node = axes.try_fold(0, |node, (axis, (&x, nodes))| {
            grid.nearest(axis, x).map(|index| node * nodes + index)
        });
        node.is_ok_and(|node| frontier[node])
    };
    let (mut exits, mut passes, mut rows_within) = (0, 0, 0);
    for episode in log.episodes() {
        let within: Vec<bool> = episode.states.chunks(grid.dimension()).map(in_exit).collect();
        exits += usize::from(episode.exit.is_some());
        passes += within.windows(2).filter(|pair| pair[0] && !pair[1]).count();
        rows_within += within.iter().filter(|&&within| within).count();
    }
    // Where false exits lie thick, a run never leaves them, and is within one for most of its rows.
    let is_mostly_within =
        2 * rows_within > log.rows() && rows_within > 2 * PASSES_PER_EXIT * exits;
    if !(is_mostly_within || passes > PASSES_PER_EXIT * exits && 20 * rows_within > log.rows()) {
        return Ok(());
    }
    let (ends, rows) = (counted(exits, "terminal row"), count(rows_within));
    Err(Error::input(format!(
        "the log's {ends} cannot be exits: {rows} rows pass the same states and go on"
    ))
    .help("if that column only marks where recording stopped, name it as `truncated` under [log]")
    .help("if runs do end at certain states, say where with an [[exit]]"))
}
