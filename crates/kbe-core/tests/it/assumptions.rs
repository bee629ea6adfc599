//! False promises are exposed, and no interval is given where the proofs do not apply.

use kbe_core::ndarray::{Array1, Array2, array};
use kbe_core::*;

/// y = 0.9 x + 0.2 u and r = x, on a lattice of `side`² points in the unit square.
fn linear(side: usize, change: impl Fn(&mut Array2<f64>)) -> Transitions<'static> {
    let column = |part: &dyn Fn(usize) -> usize| {
        Array2::from_shape_fn((side * side, 1), |(row, _)| part(row) as f64 / (side - 1) as f64)
    };
    let (x, u) = (column(&|row| row / side), column(&|row| row % side));
    let mut y = 0.9 * &x + 0.2 * &u;
    change(&mut y);
    Transitions::new(x.clone(), u, Array1::from_iter(x), y).unwrap()
}

fn true_constants() -> Lipschitz {
    Lipschitz::of_dynamics(Slopes::new(0.9, 0.2), Slopes::new(1.0, 0.0))
}

fn certify(
    log: &Transitions<'_>,
    assumptions: impl Into<Assumptions>,
    policy: &dyn Policy,
) -> Result<Result<Certificate, NoGuarantee>, Error> {
    let assumptions = assumptions.into().with_work(0.01);
    Evaluator::new(log, 3)?.with_assumptions(assumptions)?.certify(policy, array![[0.5]].view())
}

#[test]
fn a_constant_that_is_too_small_is_refused_with_the_least_that_fits() {
    let (log, policy) = (linear(14, |_| {}), Sequence::of(&[0.0; 3]));
    let low = Lipschitz { dynamics: Some(Slopes::new(0.89, 0.2)), ..true_constants() };
    let Err(Error::Contradiction(found)) = certify(&log, low, &policy) else { panic!() };
    let (fitting, [a, b]) = (found.fitting.unwrap(), found.rows);
    assert!((fitting.state - 0.9).abs() < 1e-9 && fitting.action == 0.2, "{found}");
    let apart = |table: ndarray::ArrayView2<'_, f64>| (table[[a, 0]] - table[[b, 0]]).abs();
    assert!(apart(log.next_states()) > 0.89 * apart(log.states()) + 0.2 * apart(log.actions()));
    assert!(certify(&log, true_constants(), &policy).unwrap().is_ok());
}

#[test]
fn one_wrong_row_among_many_is_named_and_noise_can_excuse_it() {
    let (log, policy) = (linear(120, |y| y[[7777, 0]] += 0.01), Sequence::of(&[0.0; 3]));
    let Err(Error::Contradiction(found)) = certify(&log, true_constants(), &policy) else {
        panic!()
    };
    assert!(found.rows.contains(&7777), "{found}");
    let with =
        |state| Assumptions::new(true_constants()).with_noise(Noise { state, ..Noise::default() });
    let least = found.least.noise.unwrap().value;
    assert!((least - 0.01 / 3.8).abs() < 1e-9, "{least}");
    assert!(matches!(certify(&log, with(0.99 * least), &policy), Err(Error::Contradiction(_))));
    assert!(certify(&log, with(1.01 * least), &policy).is_ok());
}

#[test]
fn a_log_in_single_precision_contradicts_no_true_constant() {
    let log = linear(30, |_| {});
    let round = |value: f64| f64::from(value as f32);
    let [x, u, y] = [log.states(), log.actions(), log.next_states()].map(|table| table.mapv(round));
    let log = Transitions::new(x, u, log.rewards().mapv(round), y).unwrap();
    let policy = Sequence::of(&[0.0; 3]);
    let interval =
        certify(&log, true_constants(), &policy).unwrap().unwrap().guarantees[0].interval;
    assert!(interval.contains(0.5 + 0.45 + 0.405));
    let exact = Assumptions::new(true_constants()).in_double_precision();
    assert!(matches!(certify(&log, exact, &policy), Err(Error::Contradiction(_))));
}

#[test]
fn a_policy_is_held_to_its_constant() {
    let (log, constants) = (linear(14, |_| {}), true_constants().with_policy(1.0));
    let steep = Feedback::new(|x, u| u[0] = (3.0 * (x[0] - 0.4)).clamp(0.0, 0.3));
    let jumpy =
        Feedback::time_varying(|t, x, u| u[0] = if t == 2 && x[0] > 0.3 { 0.01 } else { 0.0 });
    let slope = |policy| match certify(&log, constants, policy) {
        Err(Error::PolicyConstant { least, stage, .. }) => (least, stage),
        other => panic!("{other:?}"),
    };
    assert!((slope(&steep).0 - 3.0).abs() < 1e-6);
    assert!(matches!(slope(&jumpy), (100.0.., 2)));
    assert_eq!(certify(&log, true_constants(), &steep), Ok(Err(NoGuarantee::NoPolicyConstant)));
}

#[test]
fn a_policy_must_repeat_round_a_periodic_axis() -> Result<(), Error> {
    let log = linear(14, |y| *y += 4.0);
    let evaluator = Evaluator::new(&log, 3)?
        .with_state_metric(Metric::euclidean(1).with_period(0, 4.0)?)?
        .with_assumptions(true_constants().with_policy(1.0))?;
    let outcome =
        evaluator.certify(&Feedback::new(|x, u| u[0] = (x[0] - 2.0).abs()), array![[0.5]].view());
    assert!(matches!(outcome, Err(Error::PolicyConstant { .. })), "{outcome:?}");
    Ok(())
}

#[test]
fn an_invariant_range_is_checked_against_the_log() {
    let assumptions = Assumptions::new(true_constants()).with_invariant(0, Interval::new(0.0, 1.0));
    let outcome = certify(&linear(3, |_| {}), assumptions, &Sequence::of(&[0.0; 3]));
    assert!(matches!(outcome, Err(Error::NotInvariant { row: 8, axis: 0, .. })), "{outcome:?}");
}

#[test]
fn termination_and_blind_switching_have_no_guarantee() -> Result<(), Error> {
    let log = linear(2, |_| {});
    let ending = Transitions::with_terminals(
        log.states(),
        log.actions(),
        log.rewards(),
        log.next_states(),
        vec![false, false, false, true],
    )?;
    let outcome = certify(&ending, true_constants(), &Sequence::of(&[0.0; 3]))?;
    assert_eq!(outcome, Err(NoGuarantee::Termination));

    let evaluator = Evaluator::new(&log, 3)?.with_assumptions(true_constants().with_policy(0.0))?;
    let start = array![[0.5]];
    let table = LoggedPolicy::new(log.states(), log.actions(), &Metric::euclidean(1))?;
    assert_eq!(evaluator.certify(&table, start.view())?, Err(NoGuarantee::Switching));
    let switching = Feedback::new(|x, u| u[0] = f64::from(x[0] > 0.5));
    let outcome =
        evaluator.with_action_metric(Metric::finite(1))?.certify(&switching, start.view())?;
    assert_eq!(outcome, Err(NoGuarantee::Switching));
    Ok(())
}

#[test]
fn a_gap_in_the_data_is_blamed_for_a_wide_interval() {
    let cause = certify(&linear(30, |_| {}), true_constants(), &Sequence::of(&[0.0, 9.0, 0.0]))
        .unwrap()
        .unwrap()
        .why_wide;
    assert!(
        matches!(cause, Some(Cause::Gap { stage: 1, distance: Some(8.0..8.1), .. })),
        "{cause:?}"
    );
}
