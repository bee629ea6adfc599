//! Runs a policy on a system until it leaves, and records the run as a log to learn from.

use control_core::{Axis, Feedback, Plant, Policy, Simulator, System, Trajectories};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A leaking tank pays for its inflow, and earns 5 when it is full.
    let tank = System::new(|x, u, rate| rate[0] = u[0] - 0.5 * x[0])
        .with_reward(|_, u| -u[0])
        .with_exit(|x| (x[0] >= 1.0).then_some(5.0));
    let policy = Feedback::new(|x, u| u[0] = 1.5 - 0.5 * x[0]);

    let mut plant = Simulator::new(&tank, &[Axis::exits(-1.0, 1.0)]);
    let (mut log, mut state, mut action) = (Trajectories::new(1, 1), [0.0], [0.0]);
    log.start(&state)?;
    for stage in 0..1000 {
        policy.act(stage, &state, &mut action)?;
        let outcome = plant.step(&mut state, &action, 0.01);
        log.step(&action, outcome.duration, outcome.reward / outcome.duration, &state)?;
        if let Some(exit) = outcome.exit {
            log.exit(exit.reward)?;
            break;
        }
    }
    let time: f64 = log.episodes().flat_map(|episode| episode.durations).sum();
    println!("{} rows; full after {time:.3}, or {:.3} in theory", log.rows(), 3_f64.ln());
    Ok(())
}
