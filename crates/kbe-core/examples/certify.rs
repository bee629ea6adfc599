//! Bounds the return of a feedback law on a pendulum that is known only through a log.

use kbe_core::ndarray::{Array1, Array2, array};
use kbe_core::{Evaluator, Feedback, Lipschitz, Slopes, Transitions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Any arrays will do: here, 30,000 well-spread states and torques, and what followed each.
    let spread = |row: usize, step: f64| 2.0 * (row as f64 * step).fract() - 1.0;
    let states =
        Array2::from_shape_fn((30_000, 2), |(row, i)| spread(row, [0.819_173, 0.671_044][i]));
    let torques = Array2::from_shape_fn((30_000, 1), |(row, _)| spread(row, 0.549_701));
    let next = Array2::from_shape_fn(states.dim(), |(row, i)| {
        let (angle, speed) = (states[[row, 0]], states[[row, 1]]);
        states[[row, i]] + 0.2 * [speed, torques[[row, 0]] - angle.sin() - 0.5 * speed][i]
    });
    let rewards: Array1<f64> = states.outer_iter().map(|x| -x[0].hypot(x[1])).collect();
    let log = Transitions::new(states, torques, rewards, next)?;

    let policy = Feedback::new(|x, u| u[0] = (-0.3 * x[0] - x[1]).clamp(-1.0, 1.0));
    let constants = Lipschitz::of_step(Slopes::new(0.2562, 0.2), Slopes::new(1.0, 0.0));
    let evaluation = Evaluator::new(&log, 20)?
        .with_assumptions(constants.with_policy(1.0441))?
        .evaluate(&policy, array![[0.6, 0.2]].view())?;

    let interval = evaluation.certificate?.guarantees[0].interval;
    println!("estimate    {:.3}", evaluation.estimates[0].value);
    println!("guaranteed  {} to {}", interval.lower, interval.upper);
    Ok(())
}
