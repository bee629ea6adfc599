//! Solves a model, and asks `kbe-core` what that policy earns on a plant known only by its log.

use hjb_fd::ndarray::array;
use hjb_fd::{Actions, Grid, Rollout, Scheme};
use kbe_core::Evaluator;
use sim::{ContinuousBenchmark, LinearQuadratic, Sampled, Sampler};

const TIME_STEP: f64 = 0.1;
const STAGES: usize = 80;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = LinearQuadratic::default();
    let facts = model.facts()?;
    let grid = Grid::new(facts.axes().into_iter().map(|axis| (axis, 201)))?;
    let actions = Actions::of(&facts.action.values())?;
    let solution = Scheme::new(grid, actions, facts.discount_rate)?.solve(&model)?;

    // On the plant, effort costs twice what the model says. Its log holds random actions only.
    let plant = LinearQuadratic { effort_cost: 2.0, ..model };
    let log = Sampler::new(1).uniform(&Sampled::new(&plant, TIME_STEP)?, 400_000)?;

    // A solution is a policy like any other.
    let evaluation = Evaluator::new(&log, STAGES)?
        .with_discount((-facts.discount_rate * TIME_STEP).exp())?
        .evaluate(&solution, array![[1.0, 0.5]].view())?;
    let from_log = evaluation.estimates[0].value;

    let rollout = Rollout::new(&solution).with_step(TIME_STEP);
    let (run, _) = rollout.with_duration(STAGES as f64 * TIME_STEP).run(&plant, &[1.0, 0.5])?;
    println!("the model predicts {:.3}", run.predicted);
    println!("the log says       {from_log:.3}");
    println!("the plant gives    {:.3}", run.achieved);
    assert!((from_log - run.achieved).abs() < 0.5 * (run.predicted - run.achieved).abs());
    Ok(())
}

#[test]
fn the_log_knows_the_plant_better_than_the_model_does() {
    main().unwrap();
}
