//! The result of `evaluate`, as JSON and as a table.

use std::fmt;

use control_core::{Interval, Noise};
use kbe_core::{Coverage, Estimate, Evaluation, NEGLIGIBLE_SHARE};
use serde::Serialize;

use super::{Candidate, Starts, Study};
use crate::log::Account;
use crate::output::{self, Table, counted, number, significant};
use crate::problem::PolicyKind;

/// With more starts than this, the table shows only the first few.
const LISTED_STARTS: usize = 12;
/// Queries this many times the usual spacing from their nearest sample are far from the data.
const FAR: f64 = 4.0;
/// A bandwidth this many times the cross-validated one smooths far more than the data call for.
const STRETCHED: f64 = 2.5;

/// Every policy's return from every start.
#[derive(Serialize)]
pub struct Report<'a> {
    #[serde(skip)]
    study: &'a Study<'a>,
    log: &'a Account,
    horizon: usize,
    discount: f64,
    bandwidth: f64,
    /// The bandwidth before it was widened to cover the queries, if it was chosen.
    cross_validated_bandwidth: Option<f64>,
    sample_spacing: Option<f64>,
    /// How many rows stood for a log that was crowded at the chosen bandwidth.
    thinned_to: Option<usize>,
    seconds: f64,
    policies: Vec<Summary<'a>>,
    results: Vec<Outcome<'a>>,
}

/// One policy, over all the starts.
#[derive(Serialize)]
struct Summary<'a> {
    name: &'a str,
    mean: Mean,
    /// The mean over the starts, and the greatest.
    distance_to_data: [f64; 2],
    coverage: Coverage,
    /// The mean estimate at other bandwidths.
    sensitivity: Vec<Alternative>,
    noise: Option<Noise>,
    why_no_interval: Option<String>,
    why_wide: Option<String>,
    /// How many estimates lie outside their guaranteed intervals.
    refuted_estimates: usize,
    #[serde(skip)]
    is_logged: bool,
}

#[derive(Serialize)]
struct Mean {
    estimate: f64,
    lower: Option<f64>,
    upper: Option<f64>,
}

/// The mean over the starts at one bandwidth.
#[derive(Serialize)]
pub struct Alternative {
    /// The bandwidth.
    pub bandwidth: f64,
    /// The mean estimate.
    pub estimate: f64,
    /// The greatest share of a start's weight that had to take its nearest sample.
    pub uncovered_share: f64,
}

/// One policy from one start.
#[derive(Serialize)]
struct Outcome<'a> {
    policy: &'a str,
    start: &'a [f64],
    estimate: f64,
    lower: Option<f64>,
    upper: Option<f64>,
    distance_to_data: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    distance_bound: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bandwidth_bound: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    envelope: Option<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cells: Option<Interval>,
}

impl Outcome<'_> {
    fn is_refuted(&self) -> bool {
        self.lower.zip(self.upper).is_some_and(|(low, high)| !(low..=high).contains(&self.estimate))
    }
}

impl Alternative {
    /// The mean of `live`, which lacks the starts within an exit, and of those.
    pub fn new(live: &kbe_core::Alternative, starts: &Starts) -> Self {
        let total: f64 = live.values.iter().chain(starts.exit_rewards.iter().flatten()).sum();
        let estimate = total / starts.all.nrows() as f64;
        Self { bandwidth: live.bandwidth, estimate, uncovered_share: live.uncovered_share }
    }

    /// The uncovered share in words.
    pub fn uncovered(&self) -> Option<String> {
        (self.uncovered_share >= NEGLIGIBLE_SHARE)
            .then(|| super::explain::share(self.uncovered_share))
    }
}

/// The mean and the greatest distance to the data, over the starts.
pub fn distances(estimates: &[Estimate]) -> [f64; 2] {
    let all = || estimates.iter().map(|estimate| estimate.distance_to_data);
    [all().sum::<f64>() / estimates.len() as f64, all().fold(0.0, f64::max)]
}

/// [`distances`] in words, beside the usual `spacing` of the samples.
pub fn describe_distances([mean, most]: [f64; 2], spacing: Option<f64>) -> String {
    let mut text = format!("{} away on average", significant(mean, 3));
    if most > 1.05 * mean {
        text += &format!(", {} from the worst start", significant(most, 3));
    }
    if let Some(spacing) = spacing {
        text += &format!(" (samples are about {} apart)", significant(spacing, 3));
    }
    text
}

/// Whether queries at these [`distances`] are far from the data.
pub fn is_far([_, most]: [f64; 2], spacing: f64) -> bool {
    most > FAR * spacing
}

/// `value` to six digits, and never below it if `up`, or else never above it.
pub fn rounded(value: f64, up: bool) -> String {
    let nearest: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if nearest == value || (nearest > value) == up {
        return number(nearest);
    }
    let unit = 10_f64.powf(value.abs().log10().floor() - 5.0);
    number(if up { nearest + unit } else { nearest - unit })
}

/// The mean of the ends, moved out in the direction `sign` by more than its rounding.
fn mean_end(ends: impl Iterator<Item = Option<f64>>, sign: f64) -> Option<f64> {
    let ends: Vec<f64> = ends.collect::<Option<_>>()?;
    if let [only] = ends[..] {
        return Some(only);
    }
    let slack = f64::EPSILON * ends.iter().map(|end| end.abs()).sum::<f64>();
    Some(ends.iter().sum::<f64>() / ends.len() as f64 + sign * slack)
}

fn outcomes<'a>(policy: &'a str, starts: &'a Starts, evaluation: &Evaluation) -> Vec<Outcome<'a>> {
    let mut live = evaluation.estimates.iter().enumerate();
    let outcome = |(start, exit): (ndarray::ArrayView1<'a, f64>, &Option<f64>)| {
        let own = if exit.is_some() { None } else { live.next() };
        let guarantee =
            own.zip(evaluation.certificate.as_ref().ok()).map(|((at, _), all)| all.guarantees[at]);
        let interval =
            guarantee.map(|g| g.interval).filter(|interval| interval.width().is_finite());
        Outcome {
            policy,
            start: start.to_slice().unwrap_or_default(),
            estimate: own.map(|(_, estimate)| estimate.value).or(*exit).unwrap_or(f64::NAN),
            lower: interval.map(|interval| interval.lower),
            upper: interval.map(|interval| interval.upper),
            distance_to_data: own.map_or(0.0, |(_, estimate)| estimate.distance_to_data),
            distance_bound: guarantee.and_then(|g| g.distance_bound),
            bandwidth_bound: guarantee.and_then(|g| g.bandwidth_bound),
            envelope: guarantee.and_then(|g| g.envelope),
            cells: guarantee.and_then(|g| g.cells),
        }
    };
    starts.all.outer_iter().zip(&starts.exit_rewards).map(outcome).collect()
}

impl<'a> Report<'a> {
    /// The report of an evaluation of each policy, of which there is at least one.
    pub fn new(
        study: &'a Study<'a>,
        horizon: usize,
        starts: &'a Starts,
        evaluated: &[(&Candidate<'a>, Evaluation)],
        seconds: f64,
    ) -> Self {
        let (mut policies, mut results) = (Vec::new(), Vec::new());
        for (Candidate { named, .. }, evaluation) in evaluated {
            let own = outcomes(&named.name, starts, evaluation);
            let certificate = evaluation.certificate.as_ref();
            let alternatives = evaluation.choice.iter().flat_map(|choice| &choice.alternatives);
            policies.push(Summary {
                name: &named.name,
                mean: Mean {
                    estimate: Alternative::new(&evaluation.into(), starts).estimate,
                    lower: mean_end(own.iter().map(|outcome| outcome.lower), -1.0),
                    upper: mean_end(own.iter().map(|outcome| outcome.upper), 1.0),
                },
                distance_to_data: distances(&evaluation.estimates),
                coverage: evaluation.coverage,
                sensitivity: alternatives.map(|other| Alternative::new(other, starts)).collect(),
                noise: certificate.ok().map(|certificate| certificate.noise),
                why_no_interval: certificate.err().map(|why| study.why_no_interval(why, named)),
                why_wide: certificate
                    .ok()
                    .and_then(|c| c.why_wide.as_ref())
                    .map(|c| study.why_wide(c)),
                refuted_estimates: own.iter().filter(|outcome| outcome.is_refuted()).count(),
                is_logged: matches!(named.kind, PolicyKind::Columns(_)),
            });
            results.extend(own);
        }
        let first = &evaluated[0].1;
        Self {
            study,
            log: &study.log.account,
            horizon,
            discount: study.stages.discount,
            bandwidth: first.bandwidth,
            cross_validated_bandwidth: first.choice.as_ref().map(|choice| choice.cross_validated),
            sample_spacing: first.choice.as_ref().map(|choice| choice.spacing),
            thinned_to: first.choice.as_ref().and_then(|choice| choice.thinned_to),
            seconds,
            policies,
            results,
        }
    }

    /// Warns of each estimate that must not be taken at face value.
    pub fn warn(&self) {
        if let Some(first) =
            self.cross_validated_bandwidth.filter(|b| self.bandwidth > STRETCHED * b)
        {
            output::warn(format!(
                "the bandwidth had to be {} times the cross-validated one to cover every query, which blurs the estimate; {}",
                significant(self.bandwidth / first, 2),
                self.study.cure_for_blur()
            ));
        }
        for Summary { name, distance_to_data, .. } in &self.policies {
            if self.sample_spacing.is_some_and(|spacing| is_far(*distance_to_data, spacing)) {
                let far = describe_distances(*distance_to_data, self.sample_spacing);
                output::warn(format!(
                    "`{name}` leads far from the data, so its estimate is an extrapolation: the nearest sample is {far}"
                ));
            }
        }
    }

    fn settings(&self) -> Table {
        let mut table = Table::new();
        let stages = counted(self.horizon, "stage");
        let how = match self.cross_validated_bandwidth {
            None => String::new(),
            Some(first) if first == self.bandwidth => ", by cross-validation".into(),
            Some(first) => format!(
                ", widened from the cross-validated {} to cover the queries",
                significant(first, 3)
            ),
        };
        table.field("log", self.log.summary());
        match self.discount {
            1.0 => table.field("horizon", stages),
            discount => {
                table.field("horizon", format!("{stages}, discounted by {}", number(discount)))
            }
        };
        table.field("bandwidth", number(self.bandwidth) + &how);
        if let Some(rows) = self.thinned_to {
            let rows = counted(rows, "row");
            table.field(
                "thinned",
                format!("{rows} stand for their close neighbours; give a `bandwidth` to weigh all"),
            );
        }
        table
    }

    fn returns(&self) -> Table {
        let (mut table, starts) = (Table::new(), self.results.len() / self.policies.len());
        let any_interval = self.results.iter().any(|outcome| outcome.lower.is_some());
        let mut row = |cells: [String; 4]| {
            table.row(&cells[..3 + usize::from(any_interval)]);
        };
        let interval = |lower: Option<f64>, upper: Option<f64>| match lower.zip(upper) {
            Some((lower, upper)) => {
                format!("{} to {}", rounded(lower, false), rounded(upper, true))
            }
            None => "none".into(),
        };
        row(["policy", "start", "estimate", "guaranteed"].map(String::from));
        for (Summary { name, mean, .. }, own) in
            self.policies.iter().zip(self.results.chunks(starts))
        {
            let listed = if starts > LISTED_STARTS { 5 } else { starts };
            for Outcome { start, estimate, lower, upper, .. } in &own[..listed] {
                let start = self.study.problem.describe_state(start);
                row([
                    name.to_string(),
                    start,
                    significant(*estimate, 11),
                    interval(*lower, *upper),
                ]);
            }
            if listed < starts {
                row([
                    name.to_string(),
                    "... (--json lists all)".into(),
                    String::new(),
                    String::new(),
                ]);
            }
            if starts > 1 {
                let label = format!("mean of {}", counted(starts, "start"));
                row([
                    name.to_string(),
                    label,
                    significant(mean.estimate, 11),
                    interval(mean.lower, mean.upper),
                ]);
            }
        }
        table
    }

    fn notes(&self, policy: &Summary<'_>) -> Table {
        let mut table = Table::new();
        if self.policies.len() > 1 {
            table.field("policy", policy.name);
        }
        table.field(
            "nearest sample",
            describe_distances(policy.distance_to_data, self.sample_spacing),
        );
        for other in &policy.sensitivity {
            let gaps = other
                .uncovered()
                .map_or(String::new(), |share| format!(" ({share} of the weight uncovered)"));
            let label = format!("at bandwidth {}", significant(other.bandwidth, 3));
            table.field(&label, number(other.estimate) + &gaps);
        }
        if policy.refuted_estimates > 0 {
            let which = match self.results.len() / self.policies.len() {
                1 => "the estimate is outside the interval".into(),
                _ => format!(
                    "{} outside the interval",
                    counted(policy.refuted_estimates, "estimate")
                ),
            };
            table.field("smoothing bias", which + "; trust the interval");
        }
        if policy.is_logged {
            table.field("first action", "that logged for the next state nearest to the start");
        }
        if let Some(why) = &policy.why_no_interval {
            table.field("no interval", why);
        }
        if let Some(why) = &policy.why_wide {
            table.field("why so wide", why);
        }
        table
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}\n\n{}", self.settings(), self.returns())?;
        self.policies.iter().try_for_each(|policy| write!(out, "\n\n{}", self.notes(policy)))
    }
}

#[cfg(test)]
mod tests {
    use super::rounded;

    #[test]
    fn printed_ends_never_move_inward() {
        assert_eq!(
            [rounded(-7.438_712, false), rounded(-7.438_712, true)],
            ["-7.43872", "-7.43871"]
        );
        for value in [0.0, 1.5, 999_999.7, 1.000_000_1, -0.999_999_9, 3.3e-9, -4.123_456_7e200] {
            let [low, high] = [false, true].map(|up| rounded(value, up).parse::<f64>().unwrap());
            assert!(low <= value && value <= high && high - low <= 2e-5 * value.abs(), "{value}");
        }
    }
}
