//! How much of the optimal value is lost when a controller may act only every so often?
//!
//! Run it with `cargo run --example hold_each_action`.

use sim::{ContinuousBenchmark, DiscreteBenchmark, InvalidArgument, LinearQuadratic, Sampled};

fn main() -> Result<(), InvalidArgument> {
    let system = LinearQuadratic { effort_cost: 0.1, ..Default::default() };
    let start = [0.5, 0.0];
    let optimum = system.value(&start).unwrap_or(f64::NAN);
    println!("the optimal value is {optimum:.6}");
    for stages in [50, 100, 200, 400] {
        let time_step = 20.0 / stages as f64;
        let sampled = Sampled::new(&system, time_step)?;
        let earned = sampled.true_return(&sampled.feedback(), &start, stages)?;
        println!("acting every {time_step:<4} loses {:.6}", optimum - earned);
    }
    Ok(())
}
