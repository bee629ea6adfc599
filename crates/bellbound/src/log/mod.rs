//! Logs, from a file in any supported format to the steps that the engines use.
//!
//! Reading goes through these stages: the file's format gives named fields, the layout says which
//! of them the problem needs, those are read as rows, and the rows are traced into episodes.

mod account;
mod episodes;
mod formats;
mod jumps;
mod layout;
mod names;
mod rounding;
mod rows;
mod stages;
mod starts;
mod steps;
mod timing;
mod wrap;

use std::path::Path;

use rayon::prelude::*;

pub use account::{Account, ColumnUse};
use episodes::Role;
use rounding::Rounding;
use rows::{Block, Rows};
pub use stages::Stages;
pub use starts::starts;
pub use steps::Step;
use timing::Timing;

use crate::problem::Problem;
use crate::{Error, Result};

/// A log that has been read and checked. It has at least one step.
#[derive(Debug)]
pub struct Log {
    /// How it was read.
    pub account: Account,
    rows: Rows,
    roles: Vec<Role>,
    /// Known if and only if the rows have times.
    timing: Option<Timing>,
    rounding: Rounding,
}

impl Log {
    /// Reads the log at `path`, or else the one that the problem names. `-` is standard input.
    pub fn read(problem: &Problem, path: Option<&Path>) -> Result<Self> {
        let path = path.or(problem.log.path.as_deref()).ok_or_else(|| {
            problem
                .error("log", "there is no log to read")
                .help("give --log FILE, or a `path` under [log]")
        })?;
        let mut rows = Rows::read(problem, path)?;
        let mut account = Account::default();
        let (roles, timing) = episodes::trace(problem, &mut rows, &mut account)?;
        let mut log = Self { account, rows, roles, timing, rounding: Rounding::default() };
        log.match_actions(problem)?;
        log.take_account(problem);
        if log.account.steps == 0 {
            let message = format!("{} has no steps: no row has a next state", log.account.file);
            return Err(
                Error::input(message).help("an episode needs two rows, or `NAME_next` columns")
            );
        }
        log.rounding = log.find_rounding(problem);
        log.rows.wrap(problem);
        Ok(log)
    }

    /// The usual time between rows, from the problem's `dt` or the log's own times.
    pub fn time_step(&self) -> Option<f64> {
        self.account.time_step
    }

    /// Makes each finite action exactly one of its values, and refuses one that is none.
    fn match_actions(&mut self, problem: &Problem) -> Result<()> {
        const CHUNK: usize = 1 << 14;
        let Self { rows, roles, .. } = self;
        let snap = |block: &mut Block, unused: Role| {
            let width = block.width().max(1);
            let finite =
                problem.actions.iter().enumerate().filter(|(_, action)| action.is_finite());
            finite.take(block.width()).find_map(|(variable, action)| {
                let chunks =
                    block.values.par_chunks_mut(CHUNK * width).zip(roles.par_chunks(CHUNK));
                chunks.enumerate().find_map_first(|(chunk, (values, roles))| {
                    for (row, (values, role)) in
                        values.chunks_exact_mut(width).zip(roles).enumerate()
                    {
                        match action.matching(values[variable]) {
                            Some(value) => values[variable] = value,
                            None if !role.is(Role::STEP) || role.is(unused) => {}
                            None => {
                                let (name, value) = (&block.names[variable], values[variable]);
                                let message =
                                    format!("`{name}` holds {value}, {}", action.not_a_value());
                                return Some((chunk * CHUNK + row, message));
                            }
                        }
                    }
                    None
                })
            })
        };
        let stranger = snap(&mut rows.actions, Role::BARE)
            .or_else(|| rows.policies.iter_mut().find_map(|block| snap(block, Role::TERMINAL)));
        stranger.map_or(Ok(()), |(row, message)| {
            Err(rows
                .error(row, message)
                .help("add it to `values`, or use `range` for an action that varies freely"))
        })
    }

    fn take_account(&mut self, problem: &Problem) {
        let Self { account, rows, roles, timing, .. } = self;
        let blocks = [
            ("states", &rows.states),
            ("next states", &rows.next_states),
            ("actions", &rows.actions),
            ("reward", &rows.reward),
            ("time", &rows.time),
            ("episode", &rows.episode),
            ("terminal", &rows.terminal),
            ("truncated", &rows.truncated),
        ];
        let used = blocks.into_iter().chain(rows.policies.iter().map(|block| ("policy", block)));
        let used = used.filter(|(_, block)| block.exists());
        let count = |flag| roles.iter().filter(|role| role.is(Role::STEP) & role.is(flag)).count();
        *account = Account {
            file: rows.origin.file.clone(),
            format: rows.format.clone(),
            rows: rows.count,
            steps: count(Role::STEP),
            episodes: count(Role::FIRST),
            terminals: count(Role::TERMINAL),
            time_step: problem.log.dt.or(timing.map(|timing| timing.step)),
            next_from_following_row: !rows.next_states.exists(),
            columns: used
                .map(|(role, block)| ColumnUse { role, columns: block.names.clone() })
                .collect(),
            notes: std::mem::take(&mut account.notes),
        };
        if rows.order.is_some() {
            account.notes.push("the episodes are interleaved".to_owned());
        }
    }

    /// The state after the action of `row`, as logged. After a terminal row it may be a placeholder.
    #[inline]
    fn logged_end(&self, row: usize) -> Option<&[f64]> {
        match self.rows.next_states.exists() {
            true => Some(self.rows.next_states.row(row)),
            false => self.roles[row].is(Role::LEADS_ON).then(|| self.rows.states.row(row + 1)),
        }
    }

    /// The time to the following row, if that is the next moment of the same run.
    #[inline]
    fn logged_duration(&self, row: usize) -> Option<f64> {
        let time = &self.rows.time.values;
        (!time.is_empty() && self.roles[row].is(Role::LEADS_ON)).then(|| time[row + 1] - time[row])
    }
}
