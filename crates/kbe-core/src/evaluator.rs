//! The settings of an evaluation, and the calls that run one.

use std::fmt;

use control_core::{InvalidArgument, Metric, Observer, Policy, Progress, Silent, Transitions};
use ndarray::{ArrayView2, CowArray, Ix2};

use crate::certificate::{Certifier, fit};
use crate::index::Table;
use crate::plan::{Plan, Question};
use crate::sample::{Log, Sample};
use crate::space::Space;
use crate::{
    Alternative, Assumptions, BandwidthChoice, Certificate, Error, Estimate, Evaluation, Fit,
    Kernel, Lipschitz, MAX_HORIZON, MIN_BANDWIDTH, NEGLIGIBLE_SHARE, NoGuarantee, Noise, Waypoint,
    bandwidth,
};

/// Evaluates policies from one log over one horizon.
///
/// With finite actions and a [`Sequence`](crate::Sequence) this is the estimator of eq. (13).
/// With continuous actions and feedback it is that of eq. (63). Any mix of the two works too.
#[derive(Clone)]
pub struct Evaluator<'a> {
    pub(crate) log: Log<'a>,
    pub(crate) horizon: usize,
    pub(crate) discount: f64,
    pub(crate) kernel: Kernel,
    pub(crate) bandwidth: Option<f64>,
    pub(crate) states: Metric,
    pub(crate) actions: Metric,
    pub(crate) assumptions: Option<Assumptions>,
    accepts_gaps: bool,
    observer: &'a dyn Observer,
}

impl fmt::Debug for Evaluator<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Evaluator").field("rows", &self.log.rows()))
            .field("horizon", &self.horizon)
            .field("discount", &self.discount)
            .field("kernel", &self.kernel)
            .field("bandwidth", &self.bandwidth)
            .finish_non_exhaustive()
    }
}

impl<'a> Evaluator<'a> {
    /// Returns over `horizon` stages (T), from 1 to [`MAX_HORIZON`]. By default there is no
    /// discount, distances are Euclidean, actions are continuous, the kernel is Epanechnikov's,
    /// and the bandwidth is chosen from the log.
    pub fn new(log: &'a Transitions<'_>, horizon: usize) -> Result<Self, InvalidArgument> {
        InvalidArgument::check((1..=MAX_HORIZON).contains(&horizon), "horizon", || {
            format!("it must be from 1 to {MAX_HORIZON}, not {horizon}")
        })?;
        InvalidArgument::check(log.rows() < 1 << 31, "log", || "it has 2³¹ rows or more".into())?;
        Ok(Self {
            log: Log::new(log),
            horizon,
            discount: 1.0,
            kernel: Kernel::default(),
            bandwidth: None,
            states: Metric::euclidean(log.states().ncols()),
            actions: Metric::euclidean(log.actions().ncols()),
            assumptions: None,
            accepts_gaps: false,
            observer: &Silent,
        })
    }

    /// Sets the factor (γ) by which each stage counts less than the one before, in (0, 1].
    pub fn with_discount(self, discount: f64) -> Result<Self, InvalidArgument> {
        InvalidArgument::check(discount > 0.0 && discount <= 1.0, "discount", || {
            format!("it must be above 0 and at most 1, not {discount}")
        })?;
        Ok(Self { discount, ..self })
    }

    /// Sets the mother kernel (Φ).
    pub fn with_kernel(self, kernel: Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// Fixes the bandwidth (b), in the units of the metrics.
    pub fn with_bandwidth(self, bandwidth: f64) -> Result<Self, InvalidArgument> {
        check_bandwidth(bandwidth)?;
        Ok(Self { bandwidth: Some(bandwidth), ..self })
    }

    /// Sets the distance between states.
    pub fn with_state_metric(self, states: Metric) -> Result<Self, InvalidArgument> {
        check_metric("state metric", &states, self.states.dimension())?;
        let finite = (0..states.dimension()).any(|axis| states.is_finite(axis));
        InvalidArgument::check(!finite, "state metric", || "only actions can be finite".into())?;
        Ok(Self { states, ..self })
    }

    /// Sets the distance between actions. [`Metric::finite`] makes them a finite set.
    pub fn with_action_metric(self, actions: Metric) -> Result<Self, InvalidArgument> {
        check_metric("action metric", &actions, self.actions.dimension())?;
        Ok(Self { actions, ..self })
    }

    /// Adds what is known of the system, so that each estimate comes with a guarantee.
    pub fn with_assumptions(
        self,
        assumptions: impl Into<Assumptions>,
    ) -> Result<Self, InvalidArgument> {
        let assumptions = assumptions.into();
        assumptions.check(self.states.dimension(), self.actions.dimension())?;
        Ok(Self { assumptions: Some(assumptions), ..self })
    }

    /// Lets every uncovered query take its nearest sample, however much weight it has, in place
    /// of [`Error::Uncovered`]. This is for studying coverage: read each
    /// [`uncovered_share`](Estimate::uncovered_share). Guarantees stay valid.
    pub fn accepting_gaps(self) -> Self {
        Self { accepts_gaps: true, ..self }
    }

    /// Reports progress to `observer`, which may stop the run.
    pub fn with_observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// Estimates the return of `policy` from each row of `starts` and, given assumptions, bounds
    /// it.
    ///
    /// # Errors
    ///
    /// [`Error::Uncovered`] if a share of [`NEGLIGIBLE_SHARE`] or more of a start's weight reaches
    /// queries with no sample within the bandwidth. [`Error::Contradiction`] and its like if the
    /// log or the policy rules out an assumption.
    pub fn evaluate(
        &self,
        policy: &dyn Policy,
        starts: ArrayView2<'_, f64>,
    ) -> Result<Evaluation, Error> {
        Ok(self.compare(&[policy], starts)?.swap_remove(0))
    }

    /// [`evaluate`](Self::evaluate) for several policies, all at one bandwidth.
    pub fn compare(
        &self,
        policies: &[&dyn Policy],
        starts: ArrayView2<'_, f64>,
    ) -> Result<Vec<Evaluation>, Error> {
        let starts = self.checked_starts(&starts)?;
        let starts = Table::new(starts.view());
        in_pool(|| {
            let mut sample = self.sample()?;
            let certifier = Certifier::new(self, &mut sample)?;
            let first = self.bandwidth_for(&mut sample)?;
            let (mut bandwidth, mut answers) = (first, Vec::new());
            let mut thinned = self.thinned(&sample, bandwidth)?;
            while let Some(&policy) = policies.get(answers.len()) {
                let question = Question { policy, starts, staggered: false };
                let weighed = thinned.as_mut().unwrap_or(&mut sample);
                let plan = Plan::new(self, weighed, question, bandwidth)?;
                let mut estimates = plan.estimates(weighed)?;
                if let Some(wider) = self.widen(&plan, weighed, &estimates, bandwidth)? {
                    (bandwidth, thinned) = (wider, self.thinned(&sample, wider)?);
                    answers.clear();
                    continue;
                }
                plan.measure(weighed, &mut estimates)?;
                let bounds = (certifier.as_ref())
                    .map(|certifier| certifier.sample_bounds(weighed, &plan, Some(&estimates)));
                answers.push((question, bounds.transpose()?, plan.coverage(), estimates));
            }
            let mut evaluations = Vec::new();
            for (question, bounds, coverage, estimates) in answers {
                let certificate = match certifier.as_ref().zip(bounds) {
                    Some((certifier, Ok(bounds))) => {
                        certifier.certify(&sample, question, bounds)?
                    }
                    Some((_, Err(reason))) => Err(reason),
                    None => Err(NoGuarantee::NoAssumptions),
                };
                let choice = (self.bandwidth.is_none())
                    .then(|| self.choice(&mut sample, thinned.as_ref(), question, first, bandwidth))
                    .transpose()?;
                evaluations.push(Evaluation {
                    bandwidth,
                    choice,
                    estimates,
                    coverage,
                    certificate,
                });
            }
            Ok(evaluations)
        })
    }

    /// The estimator's path from `start` at this `bandwidth`: a waypoint for the start, and one
    /// after each stage until every run has ended. Uncovered queries take their nearest sample.
    pub fn trace(
        &self,
        policy: &dyn Policy,
        start: &[f64],
        bandwidth: f64,
    ) -> Result<Vec<Waypoint>, Error> {
        let starts = ndarray::aview1(start).insert_axis(ndarray::Axis(0));
        let starts = self.checked_starts(&starts)?;
        let question = Question { policy, starts: Table::new(starts.view()), staggered: false };
        check_bandwidth(bandwidth)?;
        in_pool(|| {
            let mut sample = self.sample()?;
            if self.bandwidth.is_none() {
                sample.build(None);
            }
            let mut sample = self.thinned(&sample, bandwidth)?.unwrap_or(sample);
            Plan::new(self, &mut sample, question, bandwidth)?.waypoints(&sample)
        })
    }

    /// The guaranteed intervals alone. They need no bandwidth, and no coverage.
    pub fn certify(
        &self,
        policy: &dyn Policy,
        starts: ArrayView2<'_, f64>,
    ) -> Result<Result<Certificate, NoGuarantee>, Error> {
        let starts = self.checked_starts(&starts)?;
        let question = Question { policy, starts: Table::new(starts.view()), staggered: false };
        in_pool(|| {
            let mut sample = self.sample()?;
            let Some(certifier) = Certifier::new(self, &mut sample)? else {
                return Ok(Err(NoGuarantee::NoAssumptions));
            };
            let reach = bandwidth::spacing(&sample, 12).unwrap_or(1.0).max(MIN_BANDWIDTH);
            let plan = Plan::new(self, &mut sample, question, reach)?;
            match certifier.sample_bounds(&sample, &plan, None)? {
                Ok(bounds) => certifier.certify(&sample, question, bounds),
                Err(reason) => Ok(Err(reason)),
            }
        })
    }

    /// The least constants that fit the log with this much `noise`. With `declared` constants,
    /// also the least of each given its partner, and the least noise given both.
    ///
    /// These are lower limits. The system's own constants may be far greater.
    pub fn least_constants(
        &self,
        declared: Option<&Lipschitz>,
        noise: Noise,
    ) -> Result<Fit, Error> {
        let lipschitz = declared.copied().unwrap_or(Lipschitz::of_dynamics(0.0, 0.0));
        let assumptions = Assumptions::new(lipschitz).with_noise(noise);
        assumptions.check(self.states.dimension(), self.actions.dimension())?;
        let mut sample = self.sample()?;
        sample.build(None);
        Ok(fit(&sample, declared, noise, assumptions.total_noise(&sample)))
    }

    pub(crate) fn space(&self) -> Space {
        Space::new(&self.states, &self.actions)
    }

    pub(crate) fn sample(&self) -> Result<Sample<'a>, Error> {
        self.report("indexing", 0, 1)?;
        Ok(Sample::new(self.log, self.space())?)
    }

    pub(crate) fn report(&self, task: &'static str, done: usize, of: usize) -> Result<(), Error> {
        let verdict = self.observer.observe(Progress { task, fraction: done as f64 / of as f64 });
        if verdict.is_break() { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn checked_starts<'s>(
        &self,
        starts: &'s ArrayView2<'_, f64>,
    ) -> Result<CowArray<'s, f64, Ix2>, InvalidArgument> {
        let (rows, width) = (starts.nrows(), self.states.dimension());
        InvalidArgument::check((1..1 << 31).contains(&rows), "starts", || {
            format!("there are {rows}")
        })?;
        InvalidArgument::check(starts.ncols() == width, "starts", || {
            format!("they have {} columns, and the logged states {width}", starts.ncols())
        })?;
        if let Some((at, value)) = starts.iter().enumerate().find(|(_, value)| !value.is_finite()) {
            return Err(InvalidArgument::new(
                "starts",
                format!("row {} holds {value}", at / width),
            ));
        }
        Ok(starts.as_standard_layout())
    }

    fn bandwidth_for(&self, sample: &mut Sample<'_>) -> Result<f64, Error> {
        if let Some(bandwidth) = self.bandwidth {
            return Ok(bandwidth);
        }
        self.report("choosing a bandwidth", 0, 1)?;
        sample.build(None);
        Ok(bandwidth::cross_validate(sample, &self.kernel))
    }

    /// The sample to weigh in place of the complete `sample`, if that is too crowded. A bandwidth
    /// that the user gave is always applied to every row.
    fn thinned(&self, sample: &Sample<'_>, bandwidth: f64) -> Result<Option<Sample<'a>>, Error> {
        let side =
            self.bandwidth.is_none().then(|| bandwidth::thinning(sample, bandwidth, self.horizon));
        let Some(side) = side.flatten() else { return Ok(None) };
        let mut thinned = Sample::thinned(self.log, self.space(), side)?;
        thinned.build(None);
        Ok((4 * thinned.rows() < 3 * sample.rows()).then_some(thinned))
    }

    fn choice(
        &self,
        sample: &mut Sample<'a>,
        thinned: Option<&Sample<'a>>,
        question: Question<'_>,
        cross_validated: f64,
        used: f64,
    ) -> Result<BandwidthChoice, Error> {
        let step = growth(sample, 2.0).min(1.4);
        let spacing = bandwidth::spacing(thinned.unwrap_or(sample), 1).unwrap_or(0.0);
        let mut at = |bandwidth: f64| {
            let mut thinned = self.thinned(sample, bandwidth)?;
            let weighed = thinned.as_mut().unwrap_or(sample);
            let estimates = Plan::new(self, weighed, question, bandwidth)?.estimates(weighed)?;
            Ok::<_, Error>(Alternative::new(bandwidth, &estimates))
        };
        let alternatives = [at(cross_validated.min(used / step))?, at(used * step)?];
        let thinned_to = thinned.map(Sample::rows);
        Ok(BandwidthChoice { cross_validated, spacing, thinned_to, alternatives })
    }

    /// The next bandwidth to try, if this one leaves weight uncovered and was not the user's.
    fn widen(
        &self,
        plan: &Plan<'_>,
        sample: &Sample<'_>,
        estimates: &[Estimate],
        bandwidth: f64,
    ) -> Result<Option<f64>, Error> {
        let lost = |start: usize| estimates[start].uncovered_share;
        let worst = (0..estimates.len()).fold(0, |a, b| if lost(b) > lost(a) { b } else { a });
        if lost(worst) < NEGLIGIBLE_SHARE {
            return Ok(None);
        }
        let adapts = self.bandwidth.is_none() || self.accepts_gaps;
        match adapts.then(|| plan.distance_to_cover(sample)).transpose()?.flatten() {
            Some(needed) if self.bandwidth.is_none() => {
                Ok(Some(needed.max(bandwidth * growth(sample, 1.5).min(1.2))))
            }
            Some(_) => Ok(None),
            None => match plan.worst_query(sample, worst, lost(worst))? {
                Some(query) => Err(Error::Uncovered(Box::new(query))),
                None => Ok(None),
            },
        }
    }
}

/// The factor on a bandwidth that gives a query this many `times` its neighbours.
fn growth(sample: &Sample<'_>, times: f64) -> f64 {
    times.powf((sample.space().dims() as f64).recip()).max(1.04)
}

fn check_bandwidth(bandwidth: f64) -> Result<(), InvalidArgument> {
    let (least, most) = (MIN_BANDWIDTH, MIN_BANDWIDTH.recip());
    InvalidArgument::check((least..=most).contains(&bandwidth), "bandwidth", || {
        format!("it must be above 0, from {least:e} to {most:e}, not {bandwidth}")
    })
}

fn check_metric(
    name: &'static str,
    metric: &Metric,
    columns: usize,
) -> Result<(), InvalidArgument> {
    InvalidArgument::check(metric.dimension() == columns, name, || {
        format!("it has {} axes, and the log {columns}", metric.dimension())
    })
}

/// Runs on a thread of the pool, from which the many short parallel steps start far sooner.
fn in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}
