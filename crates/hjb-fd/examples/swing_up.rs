//! Solves the swing-up of a weak pendulum, says how far to trust the value, and uses the policy.

use std::f64::consts::PI;

use hjb_fd::{Actions, Axis, Grid, GridError, Rollout, Scheme, System};

fn main() -> Result<(), hjb_fd::Error> {
    // The state is the angle from upright and its speed. The action is a torque.
    let pendulum = System::new(|x, u, rate| {
        rate.copy_from_slice(&[x[1], 9.81 * x[0].sin() - 0.1 * x[1] + u[0]]);
    })
    .with_reward(|x, u| x[0].cos() - 0.01 * x[1] * x[1] - 0.01 * u[0] * u[0]);

    let grid = Grid::new([(Axis::periodic(-PI, PI), 512), (Axis::walls(-8.0, 8.0), 512)])?;
    let scheme = Scheme::new(grid, Actions::of(&[-3.0, -1.5, 0.0, 1.5, 3.0])?, 0.1)?;
    let solution = scheme.solve(&pendulum)?;
    println!("proven: within {:.1e} of this grid's solution", solution.error_bound());

    let coarser = |grid| scheme.clone().with_grid(grid).solve(&pendulum);
    if let Some(error) = GridError::estimate(&solution, coarser)?.mean.estimate {
        println!("estimated: about {error:.2} from the true value, on average");
    }

    let hanging = [3.0, 0.1];
    println!("at {hanging:?}, apply the torque {:?}", solution.action(&hanging)?);
    let (run, _) = Rollout::new(&solution).run(&pendulum, &hanging)?;
    println!("predicted {:.3}, achieved {:.3}", run.predicted, run.achieved);
    println!("after {} s it is at {:.3?}", run.time, run.state);
    Ok(())
}
