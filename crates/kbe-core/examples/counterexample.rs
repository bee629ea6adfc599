//! A system on which the error of the kernel estimator exceeds the bound of Theorem 3.8.

use kbe_core::ndarray::{Array2, array};
use kbe_core::theory::Theory;
use kbe_core::{Evaluator, Kernel, Lipschitz, Metric, Sequence, Transitions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // y = min(1, 10 x) with the reward 2x − 1, sampled at x = i/1000. From 0 the return is −2.
    let x = Array2::from_shape_fn((1001, 1), |(i, _)| i as f64 / 1000.0);
    let next = x.mapv(|x| f64::min(1.0, 10.0 * x));
    let log = Transitions::new(x.view(), 0.0 * &x, 2.0 * &x.column(0) - 1.0, next)?;
    let (policy, constants) = (Sequence::of(&[0.0; 2]), Lipschitz::of_dynamics(10.0, 2.0));
    let evaluator = Evaluator::new(&log, 2)?
        .with_action_metric(Metric::finite(1))?
        .with_kernel(Kernel::Triangular)
        .with_bandwidth(0.2)?;
    let estimate = evaluator.evaluate(&policy, array![[0.0]].view())?.estimates[0].value;

    // On this sample L_k is exactly 5990/40401, and Λ is 10.
    let theory = Theory::new(&evaluator, &policy)?;
    let printed = theory.printed_bound(&constants, 5990.0 / 40401.0, 1.0)?;
    println!("error            {:.4}", estimate + 2.0);
    println!("printed bound    {:.4} (exceeded)", printed.unsound_claim);
    println!("repaired bound   {:.4}", theory.repaired_bound(&constants, 10.0, 1.0)?);
    println!("bandwidth bound  {:.4}", theory.bandwidth_bound(&constants)?);
    Ok(())
}
