//! Intervals must be narrow as well as sure.

use kbe_core::ndarray::array;
use kbe_core::*;
use sim::{DampedPendulum, DiscreteBenchmark, Sampler};

fn certify(
    system: DampedPendulum,
    rows: usize,
    horizon: usize,
    work: f64,
) -> Result<Certificate, Error> {
    let (log, facts) = (Sampler::new(1).uniform(&system, rows)?, system.facts()?);
    let mut assumptions = Assumptions::new(facts.lipschitz.unwrap()).with_work(work);
    for axis in (0..2).filter(|_| facts.invariant) {
        assumptions = assumptions.with_invariant(axis, Interval::new(-1.0, 1.0));
    }
    let policy = Feedback::new(|x, u| u[0] = system.act(0, x));
    let evaluator = Evaluator::new(&log, horizon)?.with_assumptions(assumptions)?;
    let certificate = evaluator.certify(&policy, array![[0.6, 0.2]].view())?.unwrap();
    let truth = system.true_return(&policy, &[0.6, 0.2], horizon)?;
    assert!(certificate.guarantees[0].interval.contains(truth));
    Ok(certificate)
}

#[test]
fn cells_stay_narrow_where_the_envelope_explodes() -> Result<(), Error> {
    let certificate = certify(DampedPendulum::default(), 100_000, 50, 1.0)?;
    let guarantee = certificate.guarantees[0];
    assert!(
        guarantee.interval.width() < 7.5 && guarantee.envelope.unwrap().width() > 1e4,
        "{guarantee:?}"
    );
    assert!(certificate.tube[20].returns.width() < 2.3 && certificate.why_wide.is_none());
    let guarantee = certify(DampedPendulum::unclipped(), 100_000, 50, 1.0)?.guarantees[0];
    assert!(guarantee.interval.width() < 5.5, "{guarantee:?}");
    Ok(())
}

#[test]
fn a_wide_interval_blames_the_growth_that_a_thin_log_cannot_rule_out() -> Result<(), Error> {
    let cause = certify(DampedPendulum::default(), 200, 40, 0.01)?.why_wide;
    assert!(
        matches!(cause, Some(Cause::Growth { factor, .. }) if (factor - 1.239).abs() < 0.001),
        "{cause:?}"
    );
    Ok(())
}

#[test]
fn no_bit_of_a_certificate_depends_on_the_number_of_threads() {
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| certify(DampedPendulum::unclipped(), 5000, 12, 0.05)).unwrap()
    };
    assert_eq!(run(1), run(5));
}
