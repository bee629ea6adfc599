//! A log as trajectories in continuous time, for learning.

use super::Log;
use super::episodes::Role;
use crate::Result;
use crate::problem::{Problem, RewardPer};

/// The motion under one row's action.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Step<'a> {
    /// The state at its start.
    pub start: &'a [f64],
    /// The state at its end. A terminal step has none, since logs hold placeholders there.
    pub end: Option<&'a [f64]>,
    /// The action that was held.
    pub action: &'a [f64],
    /// The time that it took, which is above 0.
    pub duration: f64,
    /// The reward per unit of time, if the problem takes that from the log.
    pub reward: Option<f64>,
    /// Whether it ends the return.
    pub terminal: bool,
    /// Whether it starts where and when the step before it ended.
    pub continues: bool,
}

impl Log {
    /// The steps, episode by episode and in order of time.
    pub fn steps<'a>(
        &'a self,
        problem: &Problem,
    ) -> Result<impl Iterator<Item = Step<'a>> + use<'a>> {
        let usual = self.time_step().ok_or_else(|| {
            problem
                .error(
                    "log",
                    format!("the time between the rows of {} is not known", self.account.file),
                )
                .help("give `dt`, or a `time` column, under [log]")
        })?;
        let rewards = problem.reward_is_logged().then(|| self.rewards(problem)).transpose()?;
        let per_step = match problem.reward_per {
            None if rewards.is_some() => {
                let error = problem
                    .error("reward", "the reward is from the log, and `reward_per` is not set");
                return Err(error.help("write `reward_per = \"step\"` if a row holds what its whole step earned, or \"time\" if it holds a rate"));
            }
            per => per == Some(RewardPer::Step),
        };
        let timed = problem.log.dt.is_none();
        let even = !timed || self.timing.is_none_or(|timing| timing.even);
        let mut joined = false;
        Ok(self.roles.iter().enumerate().filter_map(move |(row, role)| {
            let continues = std::mem::take(&mut joined);
            let terminal = role.is(Role::TERMINAL);
            // With uneven steps, the last of a run has no time that could be trusted.
            let duration =
                self.logged_duration(row).filter(|_| timed).or((even || terminal).then_some(usual));
            let duration = duration.filter(|_| role.is(Role::STEP))?;
            joined = role.is(Role::LEADS_ON) && !terminal;
            Some(Step {
                start: self.rows.states.row(row),
                end: self.logged_end(row).filter(|_| !terminal),
                action: self.rows.actions.row(row),
                duration,
                reward: rewards.as_ref().map(|r| if per_step { r[row] / duration } else { r[row] }),
                terminal,
                continues,
            })
        }))
    }
}
