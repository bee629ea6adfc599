//! The evaluator's errors and diagnoses, in the terms of the problem file and the log.

use control_core::{Interval, Slopes};
use kbe_core::{Cause, Constant, Contradiction, NoGuarantee, Uncovered};

use super::{Starts, Study};
use crate::Error;
use crate::output::{at_most, number, significant};
use crate::problem::{NamedPolicy, PolicyKind};

/// A share of the weight, as a percentage unless that would hide it.
pub(super) fn share(share: f64) -> String {
    if share >= 1e-4 {
        format!("{}%", significant(100.0 * share, 3))
    } else {
        significant(share, 2)
    }
}

/// `value` to six digits, rounded up, so that a least value still fits when it is typed in.
pub fn enough(value: f64) -> String {
    super::report::rounded(value, true)
}

impl Study<'_> {
    /// `error` as the command reports it. `policy` is the one that it is about, if that is known.
    pub fn explain(
        &self,
        error: kbe_core::Error,
        policy: Option<&NamedPolicy>,
        starts: &Starts,
    ) -> Error {
        use kbe_core::Error as Kind;
        let problem = self.problem;
        let start = |row: usize| problem.describe_state(&starts.live.row(row).to_vec());
        let at_policy = |error: Error| match policy {
            Some(named) => error.at(&named.place),
            None => error,
        };
        match error {
            Kind::Uncovered(query) => at_policy(self.uncovered(&query, &start(query.start))),
            Kind::Contradiction(contradiction) => self.contradiction(&contradiction),
            Kind::NotInvariant { row, axis, value, range } => {
                self.not_invariant(row, axis, value, range)
            }
            Kind::Policy { source, .. }
                if policy.is_none_or(|p| matches!(p.kind, PolicyKind::Feedback(_))) =>
            {
                at_policy(Error::input(source))
            }
            Kind::Policy { stage, source } => at_policy(Error::no_answer(format!(
                "at stage {stage} the log leads where the policy has no action: {source}"
            ))),
            Kind::PolicyConstant { stage, states, declared, least } => {
                let [a, b] = states.map(|state| problem.describe_state(&state));
                let whose = policy.map_or(String::new(), |named| format!(" `{}`", named.name));
                let slope = enough(least);
                let message = format!(
                    "the policy{whose} has a slope of {slope}, above its constant {declared}, at stage {stage} between {a} and {b}"
                );
                (problem.error("lipschitz.policy", message))
                    .help("raise `policy`, or leave it out: a formula is then bounded cell by cell, even where it jumps")
            }
            Kind::Inconsistent { start: row } => {
                let message = format!(
                    "no return from {} agrees with both the log and the constants",
                    start(row)
                );
                (problem.error("lipschitz", message)).help(
                    "a constant or a noise allowance is too small, or an invariant range is wrong",
                )
            }
            Kind::Overflow | Kind::Interrupted => Error::no_answer(error),
            _ => at_policy(Error::input(error)),
        }
    }

    fn query(&self, stage: usize, state: &[f64], action: &[f64]) -> String {
        let (state, action) =
            (self.problem.describe_state(state), self.problem.describe_action(action));
        format!("at stage {stage}, in state {state} with action {action}")
    }

    /// Where the weight of `start` leaves the data.
    pub fn uncovered(&self, query: &Uncovered, start: &str) -> Error {
        let place = self.query(query.stage, &query.state, &query.action);
        let lost = format!(
            "{} of the weight from the start {start} ends there, and {} at all such places",
            share(query.share),
            share(query.total_share)
        );
        let Some(distance) = query.distance else {
            let error =
                Error::no_answer(format!("no sample {place}: that action was never logged"));
            return error.help(lost).help("log that action, or change the policy");
        };
        let (distance, bandwidth) = (number(distance), number(query.bandwidth));
        Error::no_answer(format!(
            "no sample within the bandwidth {bandwidth} {place}: the nearest is {distance} away"
        ))
        .help(lost)
        .help("log more data there, widen `bandwidth`, or leave it out to have one chosen")
    }

    /// Two rows that rule out a declared constant.
    pub fn contradiction(&self, found: &Contradiction) -> Error {
        let [a, b] = found.rows.map(|row| self.stages.place(row));
        let (name, finite) = (found.constant, self.problem.actions.iter().all(|a| a.is_finite()));
        let written = |slopes: Slopes| {
            let show =
                |value: f64, was: f64| if value == was { was.to_string() } else { enough(value) };
            let (state, action) = (
                show(slopes.state, found.declared.state),
                show(slopes.action, found.declared.action),
            );
            if finite || state == action {
                state
            } else {
                format!("{{ state = {state}, action = {action} }}")
            }
        };
        let message = format!("{a} and {b} contradict `{name} = {}`", written(found.declared));
        let mut error = self.problem.error(&format!("lipschitz.{name}"), message);
        error = match found.fitting {
            Some(slopes) => error.help(format!(
                "the least that would fit is `{name} = {}`; that is a lower limit, and the system's own may be far greater",
                written(slopes)
            )),
            None => error.help("they share a state and an action, so no constant fits without noise"),
        };
        let key = if name == Constant::Reward { "reward" } else { "state" };
        match found.least.noise {
            Some(noise) => error.help(format!(
                "these constants would fit with `{key} = {}` under [noise]",
                at_most(noise.value)
            )),
            None => error,
        }
    }

    pub(super) fn not_invariant(
        &self,
        row: usize,
        axis: usize,
        value: f64,
        range: Interval,
    ) -> Error {
        let (name, place) = (&self.problem.states[axis].name, self.stages.place(row));
        let [low, high] = [range.lower, range.upper].map(number);
        let message = format!(
            "`{name}` reaches {value} at {place}, outside its invariant range of {low} to {high}"
        );
        (self.problem.error(&format!("state.{axis}.invariant"), message))
            .help("widen `range`, remove `invariant`, or allow for noise under [noise]")
    }

    /// What to do about a bandwidth that had to be widened a long way.
    pub(super) fn cure_for_blur(&self) -> String {
        let logged = self.stages.transitions.states();
        let spreads = self.problem.states.iter().zip(logged.columns());
        let mut spreads: Vec<_> =
            spreads.map(|(state, values)| (state, values.std(0.0) / state.scale)).collect();
        spreads.sort_by(|a, b| a.1.total_cmp(&b.1));
        match spreads[..] {
            [(narrow, least), .., (wide, most)] if least > 0.0 && most > 4.0 * least => format!(
                "`{}` varies far less than `{}`, so try `scale = {}` for it",
                narrow.name,
                wide.name,
                significant(narrow.scale * least / most, 1)
            ),
            _ => "compare the estimate at the narrower one, or log more where the policy leads"
                .into(),
        }
    }

    /// Why `policy` has no interval.
    pub fn why_no_interval(&self, reason: &NoGuarantee, policy: &NamedPolicy) -> String {
        match reason {
            _ if self.problem.lipschitz.is_none() => "the problem has no [lipschitz] constants".into(),
            _ if self.problem.has_exits() => {
                "runs can terminate at an exit, which makes the return jump as the state varies".into()
            }
            NoGuarantee::Termination => {
                "the log has terminal rows, and termination makes the return jump as the state varies".into()
            }
            _ if matches!(policy.kind, PolicyKind::Columns(_)) => {
                "`columns` give the policy's actions at logged states only".into()
            }
            NoGuarantee::Unbounded(cause) => format!("{reason}: {}", self.why_wide(cause)),
            _ => reason.to_string(),
        }
    }

    /// What makes an interval wide, and what would narrow it.
    pub fn why_wide(&self, cause: &Cause) -> String {
        let short = |value: f64| significant(value, 3);
        match cause {
            Cause::Gap { stage, state, action, distance: Some(distance), spacing } => format!(
                "there is a gap in the data {}: the nearest sample is {} away, and samples are usually {} apart",
                self.query(*stage, state, action),
                short(*distance),
                short(*spacing)
            ),
            Cause::Gap { stage, state, action, .. } => {
                format!("{}, the action was never logged", self.query(*stage, state, action))
            }
            Cause::Noise => {
                "the allowance under [noise] outweighs the distances to the samples".into()
            }
            Cause::Growth { factor, from_state } => {
                let lipschitz = self.problem.lipschitz;
                let stepwise =
                    lipschitz.is_some_and(|l| l.dynamics.is_none_or(|d| d.state > *from_state));
                let (key, hint) = match stepwise {
                    true => ("1 + the state constant of `step`", ""),
                    false => (
                        "the state constant of `dynamics`",
                        "; constants for `step` are often tighter",
                    ),
                };
                format!(
                    "the constants let an error grow {} times a stage ({} from {key}, {} from its action constant times `policy`), and the samples are too sparse to rule that out{hint}",
                    short(*factor),
                    short(*from_state),
                    short(factor - from_state)
                )
            }
            Cause::Sparse { distance } => format!(
                "the nearest sample is {} away on average, which is far for the `reward` constant; log more data",
                short(*distance)
            ),
            _ => "the samples are too sparse for the constants".into(),
        }
    }
}
