//! Learns to swing a pendulum up by driving it, without being told its equations.

use std::f64::consts::PI;

use hjb_fd::{Actions, Axis, Error, Grid, Learner, Rollout, Rule, Scheme, Simulator, System};

fn main() -> Result<(), Error> {
    let axes = [Axis::periodic(-PI, PI), Axis::walls(-8.0, 8.0)];
    let pendulum = System::new(|x, u, rate| {
        rate.copy_from_slice(&[x[1], 9.81 * x[0].sin() - 0.1 * x[1] + u[0]]);
    })
    .with_reward(|x, _| x[0].cos());
    // The learner sees only this, and a rig or a simulator of your own can take its place.
    let mut plant = Simulator::new(&pendulum, &axes);

    let grid = Grid::new(axes.map(|axis| (axis, 96)))?;
    let scheme = Scheme::new(grid, Actions::of(&[-3.0, 0.0, 3.0])?, 0.1)?;
    let mut online = Learner::new(scheme).online(Rule::ModelBased, 0.005)?;
    online.explore(&mut plant, 1_000_000)?;
    let learned = online.solve()?;
    println!("{} of {} pairs seen", learned.coverage.pairs_seen, learned.coverage.pairs);

    let (run, _) = Rollout::new(&learned.solution).run(&pendulum, &[3.0, 0.1])?;
    println!("predicted {:.2}, achieved {:.2}", run.predicted, run.achieved);
    println!("it ends {:.3} radians from upright", run.state[0].abs());
    Ok(())
}
