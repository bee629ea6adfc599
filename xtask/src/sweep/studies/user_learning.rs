//! The off-line learners on a user's log, as the grid's step falls.

use std::sync::{Arc, OnceLock};

use bellbound::Result;
use bellbound::grid::learning;
use hjb_fd::{Estimator, Learned, Trajectories};

use super::UserProblem;
use super::grids::Grids;
use super::known_model::test_contraction;
use super::learning::record_errors;
use crate::sweep::measurement::Measurement;
use crate::sweep::options::{Learner, Options, Study};
use crate::sweep::quantity::Quantity;
use crate::sweep::series::{Reference, Series};

struct Trial<'a> {
    file: &'a UserProblem,
    grids: Arc<Grids<'a>>,
    log: Arc<Trajectories>,
    estimator: Estimator,
    /// Without rates, what is learned at this step stands for the true V.
    finest_step: f64,
    finest: OnceLock<Result<Result<Learned, String>>>,
}

pub fn series<'a>(file: &'a UserProblem, options: &Options) -> Result<Vec<Series<'a>>> {
    let grids = Arc::new(Grids::of_file(file, &options.steps)?);
    let log = Arc::new(learning::trajectories(&file.problem, file.log()?)?);
    // The log is for the file's own grid, so no finer one is tried unasked.
    let points = grids.steps(&options.steps, 0)?;
    let finest_step = points[points.len() - 1];
    let reference = if file.has_rates() { grids.reference() } else { Reference::Grid(finest_step) };
    let learners =
        [(Learner::SingleSegment, Estimator::SingleSegment), (Learner::Pooled, Estimator::Pooled)];
    let is_chosen =
        |(learner, _): &_| options.learners.is_empty() || options.learners.contains(learner);
    let of_learner = |(learner, estimator): (Learner, _)| {
        let (grids, log, finest) = (grids.clone(), log.clone(), OnceLock::new());
        let trial = Trial { file, grids, log, estimator, finest_step, finest };
        Series {
            study: Study::Learning,
            system: &file.name,
            variant: learner.to_string(),
            reference: reference.clone(),
            points: points.clone(),
            seeds: vec![0],
            measure: Box::new(move |step, _| trial.measure(step)),
        }
    };
    Ok(learners.into_iter().filter(is_chosen).map(of_learner).collect())
}

impl Trial<'_> {
    /// What is learned at `step`, or else why nothing can be.
    fn learn(&self, step: f64) -> Result<Result<Learned, String>> {
        let (problem, scheme) = (&self.file.problem, self.grids.scheme(step)?);
        let known = problem.known_parts()?;
        let learner = match learning::learner(problem, &known, scheme, &self.file.log()?.account) {
            Err(too_coarse) if step > self.finest_step => {
                return Ok(Err(too_coarse.message().into()));
            }
            other => other?.with_estimator(self.estimator),
        };
        match learner.learn(&self.log) {
            Err(nothing @ hjb_fd::Error::NothingSeen { .. }) => Ok(Err(nothing.to_string())),
            other => other.map(Ok).map_err(|error| self.grids.explain(error)),
        }
    }

    fn measure(&self, step: f64) -> Result<Measurement> {
        let (grids, mut found) = (&self.grids, Measurement::default());
        let learned = match found.timed(|| self.learn(step))? {
            Ok(learned) => learned,
            Err(why) => return Ok(Measurement::skipped(why)),
        };
        let solution = &learned.solution;
        found.set(Quantity::Covered, learned.coverage.share());
        found.count(Quantity::Rows, self.log.rows()).count(Quantity::Sweeps, solution.sweeps());
        if !self.file.has_rates() {
            let finest = self.finest.get_or_init(|| self.learn(self.finest_step));
            let finest = finest.as_ref().map_err(Clone::clone)?.as_ref().ok();
            let finest = finest.filter(|_| step > self.finest_step).map(|finest| &finest.solution);
            grids.record_errors(&mut found, solution, solution.values(), finest);
        } else if let Ok(model) = grids.model(&grids.scheme(step)?)? {
            record_errors(
                &mut found,
                grids,
                &grids.exact_solution(&model, None)?,
                solution.values(),
            )?;
        }
        if let Some(model) = learned.model() {
            test_contraction(&mut found, grids, model, solution, learned.possible.lower)?;
        }
        Ok(found)
    }
}
