//! What an evaluation returns. An [`Estimate`] is never a promise, and a [`Guarantee`] always is.

use control_core::{Interval, Noise};
use serde::{Deserialize, Serialize};

/// One policy's returns from each of the starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The bandwidth (b), whether given or chosen.
    pub bandwidth: f64,
    /// How it was chosen, unless it was given.
    pub choice: Option<BandwidthChoice>,
    /// An estimate for each start.
    pub estimates: Vec<Estimate>,
    /// How much data stood behind the estimates.
    pub coverage: Coverage,
    /// What is proven, or why nothing is.
    pub certificate: Result<Certificate, NoGuarantee>,
}

/// What stands behind a bandwidth that was chosen from the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BandwidthChoice {
    /// The bandwidth at which rows best predict each other. The one used is wider if the policy
    /// leads where this would leave it without samples.
    pub cross_validated: f64,
    /// The usual distance from a sample to the nearest other, to judge a
    /// [`distance_to_data`](Estimate::distance_to_data) by.
    pub spacing: f64,
    /// If the bandwidth held so many samples that weighing each would take long, the number of
    /// rows that stood for them. Each is the most central of a cell far smaller than the bandwidth,
    /// and counts for all the rows there. Guarantees hold all the same.
    pub thinned_to: Option<usize>,
    /// The estimates at a narrower bandwidth, and at a wider one.
    pub alternatives: [Alternative; 2],
}

/// The estimates at another bandwidth.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alternative {
    /// The bandwidth.
    pub bandwidth: f64,
    /// The estimated return from each start.
    pub values: Vec<f64>,
    /// The greatest [`uncovered_share`](Estimate::uncovered_share) of any start.
    pub uncovered_share: f64,
}

impl Alternative {
    pub(crate) fn new(bandwidth: f64, estimates: &[Estimate]) -> Self {
        let uncovered_share = estimates.iter().map(|e| e.uncovered_share).fold(0.0, f64::max);
        Self { bandwidth, values: estimates.iter().map(|e| e.value).collect(), uncovered_share }
    }
}

impl From<&Evaluation> for Alternative {
    fn from(evaluation: &Evaluation) -> Self {
        Self::new(evaluation.bandwidth, &evaluation.estimates)
    }
}

/// Where the estimator's weight is after some stages. Nothing in it is proven.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waypoint {
    /// The mean state of the runs that go on. It is not wrapped round a periodic axis.
    pub state: Vec<f64>,
    /// The estimated return of the stages so far.
    pub earned: f64,
}

/// The kernel estimate of one return (eq. 17 and 67), with two measures of how far to trust it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The estimated return.
    pub value: f64,
    /// The distance from a query to its nearest sample, averaged over the stages with the
    /// estimate's own weights.
    pub distance_to_data: f64,
    /// The share of the weight that met a query with no sample within the bandwidth, and went on
    /// from the nearest one.
    pub uncovered_share: f64,
}

/// Counts over the distinct queries that the starts reach.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The number of queries.
    pub queries: u64,
    /// How many have no sample within the bandwidth.
    pub uncovered: u64,
    /// The mean number of samples within the bandwidth. Repeated rows may count as one.
    pub mean_neighbours: f64,
}

/// What is proven about one policy, given the [`Assumptions`](crate::Assumptions).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Certificate {
    /// A guarantee for each start.
    pub guarantees: Vec<Guarantee>,
    /// Where runs from the starts can be at stage 0, 1, 2 and so on to the horizon. It ends early
    /// if the log stops confining them.
    pub tube: Vec<Slice>,
    /// The declared noise, plus the allowance for rounding in the log.
    pub noise: Noise,
    /// If an interval is wider than half of what the range of the logged rewards would give, the
    /// likeliest reason.
    pub why_wide: Option<Cause>,
}

/// An interval that holds the true return from one start, and the bounds it is made of.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guarantee {
    /// The intersection of the bounds below, rounded outward. It is [`Interval::ALL`] if none
    /// applies to this start.
    pub interval: Interval,
    /// The most that any estimate at this bandwidth can be off.
    pub bandwidth_bound: Option<f64>,
    /// The most that this estimate can be off, given the distances to the samples it used.
    pub distance_bound: Option<f64>,
    /// The interval from the best single sample at each query.
    pub envelope: Option<Interval>,
    /// The interval from following every cell that the system can reach.
    pub cells: Option<Interval>,
}

/// One stage of the reachable tube, over all the starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Slice {
    /// A range for each state variable, sure to hold it.
    pub states: Vec<Interval>,
    /// An interval sure to hold the return of the stages before this one.
    pub returns: Interval,
    /// The number of cells.
    pub cells: usize,
    /// Their side, in scaled units. It is 0 for the starts themselves.
    pub cell_size: f64,
}

/// What makes an interval wide.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
#[non_exhaustive]
pub enum Cause {
    /// The policy leads far from the data.
    Gap {
        /// Where it is farthest.
        stage: usize,
        /// The state there.
        state: Vec<f64>,
        /// The policy's action there.
        action: Vec<f64>,
        /// The distance to the nearest sample, or `None` if the finite action was never logged.
        distance: Option<f64>,
        /// The usual distance between neighbouring samples.
        spacing: f64,
    },
    /// The noise allowance outweighs the distances to the samples.
    Noise,
    /// The constants let an error grow at every stage, and the samples are too sparse to show
    /// that it does not.
    Growth {
        /// The growth in one stage.
        factor: f64,
        /// The part of it that is the state constant of the dynamics. The rest is their action
        /// constant times the policy's.
        from_state: f64,
    },
    /// The samples are too far apart for the reward's constant.
    Sparse {
        /// The mean distance from the policy's path to the nearest sample.
        distance: f64,
    },
}

/// Why there is no guaranteed interval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoGuarantee {
    /// No [`Assumptions`](crate::Assumptions) were given.
    #[error("no Lipschitz constants were given")]
    NoAssumptions,
    /// The log has terminal rows.
    #[error("runs can end early, which makes the return jump as the state varies")]
    Termination,
    /// The feedback has no Lipschitz constant, and cannot enclose its actions.
    #[error("the policy has no Lipschitz constant, and cannot bound its actions over a region")]
    NoPolicyConstant,
    /// The feedback jumps from one action to another, and cannot enclose them.
    #[error(
        "the policy jumps between actions, and cannot say which it takes in a region (`Policy::enclose`)"
    )]
    Switching,
    /// The feedback chooses among finite actions whose values were not
    /// [listed](crate::Assumptions::with_action_values).
    #[error(
        "the policy switches between finite actions, and their values were not listed (`Assumptions::with_action_values`)"
    )]
    UnlistedActions,
    /// Every bound is infinite.
    #[error("the log and the constants do not confine the system over this horizon")]
    Unbounded(Cause),
}
