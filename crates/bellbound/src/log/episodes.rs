//! Which rows are steps, and where each episode starts and ends.

use std::ops::BitOr;

use super::account::Account;
use super::jumps;
use super::names::Spelling;
use super::rows::{Block, Rows};
use super::timing::Timing;
use crate::output::{counted, number};
use crate::problem::{Jumps, Mark, Problem};
use crate::{Error, Result};

/// What is known of one row, as a set of flags.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Role(u8);

impl Role {
    /// It starts an episode.
    pub const FIRST: Self = Self(1);
    /// The following row is the next moment of the same run.
    pub const LEADS_ON: Self = Self(2);
    /// It ends the return.
    pub const TERMINAL: Self = Self(4);
    /// It has an observation and no action.
    pub const BARE: Self = Self(8);
    /// Its action has a known outcome: a next state, or the end of the return.
    pub const STEP: Self = Self(16);

    #[inline]
    pub fn is(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    fn set(&mut self, flag: Self, on: bool) {
        self.0 = if on { self.0 | flag.0 } else { self.0 & !flag.0 };
    }
}

impl BitOr for Role {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Row numbers spread over a log of `rows`, `most` at most, in no rhythm that episodes could share.
pub fn spread(rows: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    let stride = rows.div_ceil(most).max(1);
    let nudge = move |k: usize| (k.wrapping_mul(0x9e37_79b9) >> 8) % stride;
    (0..rows.div_ceil(stride)).map(move |k| k * stride + nudge(k)).filter(move |&row| row < rows)
}

/// The role of each row, and the usual time step. A time column of no use is dropped.
pub fn trace(
    problem: &Problem,
    rows: &mut Rows,
    account: &mut Account,
) -> Result<(Vec<Role>, Option<Timing>)> {
    let mut tracer = Tracer { problem, rows, account, roles: Vec::new() };
    tracer.follow_marks();
    let timing = tracer.follow_time()?;
    tracer.check_bare_rows()?;
    if tracer.rows.next_states.exists() {
        tracer.follow_next_states();
    }
    tracer.find_steps()?;
    if !tracer.rows.next_states.exists() {
        tracer.follow_jumps()?;
    }
    tracer.check_done()?;
    let roles = tracer.roles;
    if timing.is_none() {
        rows.time = Block::default();
    }
    Ok((roles, timing))
}

struct Tracer<'a> {
    problem: &'a Problem,
    rows: &'a Rows,
    account: &'a mut Account,
    roles: Vec<Role>,
}

impl Tracer<'_> {
    /// Ends an episode at `row`.
    fn cut(&mut self, row: usize) {
        self.roles[row].set(Role::LEADS_ON, false);
        self.roles[row + 1].set(Role::FIRST, true);
    }

    fn flagged(&self, row: usize) -> bool {
        self.rows.terminal.flag(row) || self.rows.truncated.flag(row)
    }

    /// Whether the terminal column is a `done`, which older libraries also set at a time limit.
    fn is_done(&self) -> bool {
        self.rows.terminal.names.iter().any(|name| Spelling::of(name).bare.starts_with("done"))
    }

    fn follow_marks(&mut self) {
        let Rows { count, actions, episode, terminal, truncated, .. } = self.rows;
        self.roles = vec![Role::LEADS_ON; *count];
        self.roles[0].set(Role::FIRST, true);
        self.roles[count - 1].set(Role::LEADS_ON, false);
        for (row, action) in actions.values.chunks_exact(actions.width()).enumerate() {
            if action[0].is_nan() && action.iter().all(|value| value.is_nan()) {
                self.roles[row].set(Role::BARE, true);
            }
        }
        for (row, _) in episode.values.windows(2).enumerate().filter(|(_, ids)| ids[0] != ids[1]) {
            self.cut(row);
        }
        let is_done = self.is_done();
        for row in 0..terminal.values.len().max(truncated.values.len()) {
            if !self.flagged(row) {
                continue;
            }
            let role = self.roles[row];
            // A flag on the final observation is about the step that led to it.
            let step = if role.is(Role::BARE) && !role.is(Role::FIRST) { row - 1 } else { row };
            if terminal.flag(row) && !(is_done && truncated.flag(row)) {
                self.roles[step].set(Role::TERMINAL, true);
            }
            if role.is(Role::LEADS_ON)
                && (role.is(Role::BARE) || !self.roles[row + 1].is(Role::BARE))
            {
                self.cut(row);
            }
        }
        if terminal.exists() && terminal.names == truncated.names {
            self.split_by_length();
        }
    }

    /// One column marks both kinds of end: a time limit in the longest episodes, and else an exit.
    fn split_by_length(&mut self) {
        let same_episode = |_: &Role, next: &Role| !next.is(Role::FIRST);
        let longest = self.roles.chunk_by(same_episode).map(<[Role]>::len).max().unwrap_or(0);
        let mut end = 0;
        for episode in self.roles.chunk_by_mut(same_episode) {
            end += episode.len();
            let is_flagged = (end - episode.len()..end).any(|row| self.rows.terminal.flag(row));
            let is_terminal = is_flagged && episode.len() < longest;
            if let Some(last) = episode.iter_mut().rfind(|role| !role.is(Role::BARE)) {
                last.set(Role::TERMINAL, is_terminal);
            }
        }
    }

    /// The time from `row` to the following row of its episode.
    fn duration(&self, row: usize) -> Option<f64> {
        let time = &self.rows.time.values;
        let role = self.roles.get(row)?;
        let is_final = role.is(Role::BARE) && !self.rows.episode.exists();
        (role.is(Role::LEADS_ON) && !is_final).then(|| time[row + 1] - time[row])
    }

    fn follow_time(&mut self) -> Result<Option<Timing>> {
        let Rows { count, time, next_states, .. } = self.rows;
        let Some(name) = time.names.first() else { return Ok(None) };
        let named = matches!(self.problem.log.time, Mark::Named(_));
        let has_times = time.values.iter().filter(|time| time.is_finite()).count() > count / 2;
        if !named && (!has_times || next_states.exists() && time.first_gap(|_| true).is_some()) {
            let row = time.first_gap(|_| true).unwrap_or(0);
            let place = self.rows.place(row);
            self.account.warn(format!("`{name}` was not used, since it holds no time at {place}"));
            return Ok(None);
        }
        self.rows.require(time, |_| true)?;
        let sample = spread(*count, 20_000).filter_map(|row| self.duration(row));
        let timing = Timing::of(sample.filter(|&step| step > 0.0 && step.is_finite()).collect());
        let is_stated = named || self.problem.log.dt.is_some();
        if !is_stated && timing.is_some_and(|timing| timing.counts_days(time.values[0])) {
            let message = format!("`{name}` seems to count days, as a spreadsheet's dates do");
            let cure = format!(
                "under [log], give `dt` in your own unit, or `time = \"{name}\"` to use it as it is"
            );
            return Err(self.rows.error(0, message).help(cure));
        }
        let (mut restarts, mut gaps) = (Vec::new(), Vec::new());
        for row in 0..count - 1 {
            let Some(duration) = self.duration(row) else { continue };
            let neighbours = || [row.wrapping_sub(1), row + 1].map(|row| self.duration(row));
            if duration > 0.0 {
                if timing.is_some_and(|timing| timing.is_gap(duration, neighbours)) {
                    gaps.push(row);
                }
                continue;
            }
            // A clock that goes back to its first reading and runs on marks a new episode.
            let runs_on =
                |step: f64| timing.is_some_and(|timing| !timing.is_gap(step, || [None; 2]));
            if duration < 0.0
                && time.values[row + 1] == time.values[0]
                && self.duration(row + 1).is_none_or(runs_on)
            {
                restarts.push(row);
            } else if next_states.exists() && !named {
                self.account.notes.push(format!("`{name}` was not used, since it is not in order"));
                return Ok(None);
            } else {
                return Err(self.disorder(row));
            }
        }
        restarts.iter().for_each(|&row| self.cut(row));
        gaps.iter().for_each(|&row| self.roles[row].set(Role::LEADS_ON, false));
        if let Some(&first) = restarts.first() {
            let (times, place) = (counted(restarts.len(), "time"), self.rows.place(first + 1));
            self.account.notes.push(format!(
                "`{name}` starts again {times}, first at {place}; each starts an episode"
            ));
        }
        if let Some(&first) = gaps.first().filter(|_| !next_states.exists()) {
            let (gaps, place) = (counted(gaps.len(), "gap"), self.rows.place(first + 1));
            self.account
                .warn(format!("`{name}` has {gaps}, first before {place}; no step crosses a gap"));
        }
        Ok(timing)
    }

    fn disorder(&self, row: usize) -> Error {
        let Block { values, names } = &self.rows.time;
        let (name, back) = (&names[0], values[row] - values[row + 1]);
        let what = match back {
            0.0 => {
                format!("time stands still: `{name}` is the same as at {}", self.rows.place(row))
            }
            _ => format!(
                "time runs backward: `{name}` is {} less than at {}",
                number(back),
                self.rows.place(row)
            ),
        };
        self.rows
            .error(row + 1, what)
            .help("sort the rows and remove repeats, or name an `episode` column under [log]")
            .help("if the order is right and the clock is not, set `time = false` and `dt` there")
    }

    /// A row without an action must end its episode. Without an episode column, some other sign
    /// must agree, or else the action is just missing.
    fn check_bare_rows(&mut self) -> Result<()> {
        let Rows { actions, episode, reward, .. } = self.rows;
        for row in 0..self.roles.len() {
            let role = self.roles[row];
            if !(role.is(Role::BARE) && role.is(Role::LEADS_ON)) {
                continue;
            }
            let missing = || {
                self.rows.error(row, format!("`{}` is missing (blank or NaN)", actions.names[0]))
            };
            if role.is(Role::FIRST) {
                return Err(missing().help(
                    "a row holds the action taken at its state, not the one that led to it",
                ));
            }
            let unrewarded = reward.exists() && reward.row(row).iter().all(|value| value.is_nan());
            if !(self.flagged(row - 1) || unrewarded && !episode.exists()) {
                return Err(missing()
                    .help("fill it in; only the last row of an episode may have no action"));
            }
            self.cut(row);
        }
        Ok(())
    }

    /// Where rows have their own next states, a run goes on only while they join up.
    fn follow_next_states(&mut self) {
        let Rows { states, next_states, episode, .. } = self.rows;
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-6 * a.abs();
        let following = states.values.chunks_exact(states.width()).skip(1);
        for (row, (next, following)) in
            next_states.values.chunks_exact(states.width()).zip(following).enumerate()
        {
            let role = self.roles[row];
            if role.is(Role::LEADS_ON)
                && !role.is(Role::TERMINAL)
                && !next.iter().zip(following).all(close)
            {
                self.roles[row].set(Role::LEADS_ON, false);
                self.roles[row + 1].set(Role::FIRST, !episode.exists());
            }
        }
    }

    fn find_steps(&mut self) -> Result<()> {
        let (rows, has_next) = (self.rows, self.rows.next_states.exists());
        for role in &mut self.roles {
            role.set(
                Role::STEP,
                !role.is(Role::BARE) && (has_next || role.is(Role::LEADS_ON | Role::TERMINAL)),
            );
        }
        let is_step = |row: usize| self.roles[row].is(Role::STEP);
        let goes_on = |row: usize| is_step(row) && !self.roles[row].is(Role::TERMINAL);
        rows.require(&rows.states, |row| is_step(row) || !has_next && row > 0 && goes_on(row - 1))?;
        rows.require(&rows.actions, is_step)?;
        rows.require(&rows.reward, is_step)?;
        rows.policies
            .iter()
            .chain([&rows.next_states])
            .try_for_each(|block| rows.require(block, goes_on))
    }

    fn follow_jumps(&mut self) -> Result<()> {
        let choice = self.problem.log.jumps;
        if choice == Some(Jumps::Keep) {
            return Ok(());
        }
        let jumps = jumps::find(self.problem, self.rows, &self.roles)?;
        if choice == Some(Jumps::Reset) {
            for jump in &jumps {
                self.cut(jump.row);
                self.roles[jump.row].set(Role::STEP, false);
            }
            self.account.notes.push(format!("{} taken for resets", counted(jumps.len(), "jump")));
            return Ok(());
        }
        let Some(first) = jumps.first() else { return Ok(()) };
        let message = first.describe(self.rows, jumps.len());
        // Ends that are not terminal show that whoever wrote the log marked its resets.
        let is_marked = |pair: &[Role]| pair[1].is(Role::FIRST) && !pair[0].is(Role::TERMINAL);
        if self.rows.numbers_episodes() || self.roles.windows(2).any(is_marked) {
            self.account.warn(format!(
                "{message}; the log marks its episodes, so these are kept, unless `jumps = \"reset\"`"
            ));
            return Ok(());
        }
        Err(Error::input(message)
            .help("under [log], name an `episode` or `truncated` column, or set `jumps = \"reset\"`")
            .help("if the system really moves so, set `jumps = \"keep\"`; an angle needs `edge = \"periodic\"`"))
    }

    /// Refuses a `done` that looks like a time limit, unless the problem says what it is.
    fn check_done(&self) -> Result<()> {
        if !self.is_done()
            || self.rows.truncated.exists()
            || !matches!(self.problem.log.terminal, Mark::Usual)
        {
            return Ok(());
        }
        let episodes = self.roles.chunk_by(|_, next| !next.is(Role::FIRST));
        let ended = episodes.filter(|episode| episode.iter().any(|role| role.is(Role::TERMINAL)));
        let lengths: Vec<usize> = ended.map(<[Role]>::len).collect();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let at_limit = lengths.iter().filter(|&&length| length == longest).count();
        if longest < 2 || at_limit < 2 || 10 * at_limit < lengths.len() {
            return Ok(());
        }
        let (file, name) = (&self.rows.origin.file, &self.rows.terminal.names[0]);
        let message = format!(
            "in {file}, `{name}` ends {at_limit} episodes after {longest} rows and none later, like a time limit"
        );
        Err(Error::input(message).help(format!(
            "under [log], write `truncated = \"{name}\"` if it is one, or `terminal = \"{name}\"` if the return ends there"
        )).help("write both if it is a time limit in the longest episodes, and an end in the others"))
    }
}
