//! Values computed independently, in 50-digit arithmetic.

use kbe_core::ndarray::{Array1, Array2, array};
use kbe_core::theory::Theory;
use kbe_core::*;
use serde_json::Value;
use sim::{Counterexample, DiscreteBenchmark};

fn reference(part: &str) -> Vec<Value> {
    let text = include_str!("../../../../fixtures/reference/kernel_evaluation.json");
    list(&serde_json::from_str::<Value>(text).unwrap()[part]).to_vec()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn table<'a>(rows: impl IntoIterator<Item = &'a Value>) -> Array2<f64> {
    let rows: Vec<&[Value]> = rows.into_iter().map(list).collect();
    Array2::from_shape_fn((rows.len(), rows[0].len()), |(i, j)| number(&rows[i][j]))
}

fn constants(case: &Value) -> Lipschitz {
    let given = &case["lipschitz"];
    let lipschitz = Lipschitz::of_dynamics(number(&given["dynamics"]), number(&given["reward"]));
    Lipschitz { policy: given["policy"].as_f64(), ..lipschitz }
}

#[track_caller]
fn assert_close(found: f64, expected: &Value, tolerance: f64) {
    assert!((found - number(expected)).abs() <= tolerance, "{found} is not {expected}");
}

#[test]
fn every_case_matches_equations_13_and_63() -> Result<(), Error> {
    let cases = reference("cases");
    assert_eq!(cases.len(), 7);
    for case in cases {
        let column = |at: usize| table(list(&case["transitions"]).iter().map(|row| &row[at]));
        let log = Transitions::new(column(0), column(1), Array1::from_iter(column(2)), column(3))?;
        let mut evaluator = Evaluator::new(&log, number(&case["horizon"]) as usize)?
            .with_kernel(case["kernel"].as_str().unwrap().parse()?)
            .with_bandwidth(number(&case["bandwidth"]))?
            .with_discount(number(&case["discount"]))?
            .with_assumptions(
                Assumptions::new(constants(&case)).in_double_precision().with_work(0.001),
            )?;
        let policy: Box<dyn Policy> = if case["actions"].is_array() {
            evaluator = evaluator.with_action_metric(Metric::finite(1))?;
            Box::new(Sequence::new(table(list(&case["actions"])).view()))
        } else {
            Box::new(Feedback::time_varying(|stage, x, u| {
                let laws = list(&case["policy"]);
                let law = &laws[stage % laws.len()];
                let linear = table(list(&law["gain"])).dot(&ndarray::aview1(x));
                for (i, u) in u.iter_mut().enumerate() {
                    *u = (linear[i] + number(&law["offset"][i])).clamp(-1.0, 1.0);
                }
            }))
        };
        for (start, expected) in list(&case["starts"]).iter().zip(list(&case["expected"])) {
            let outcome = evaluator.evaluate(&*policy, table([start]).view());
            if expected["estimate"].is_null() {
                assert!(matches!(outcome, Err(Error::Uncovered(_))), "{outcome:?}");
                continue;
            }
            let evaluation = outcome?;
            let guarantee = evaluation.certificate.unwrap().guarantees[0];
            assert_close(evaluation.estimates[0].value, &expected["estimate"], 1e-12);
            assert_close(guarantee.distance_bound.unwrap(), &expected["distance_bound"], 1e-12);
            assert_close(guarantee.bandwidth_bound.unwrap(), &expected["bandwidth_bound"], 1e-12);
            assert!(guarantee.interval.contains(number(&expected["true_return"])));
        }
    }
    Ok(())
}

#[test]
fn the_printed_bound_fails_on_both_counterexamples_and_every_other_holds() -> Result<(), Error> {
    let systems = [Counterexample::OpenLoop, Counterexample::ClosedLoop];
    for (system, case) in systems.into_iter().zip(reference("counterexamples")) {
        let (log, lipschitz) = (system.log()?, constants(&case));
        let (metric, policy): (_, Box<dyn Policy>) = match system {
            Counterexample::OpenLoop => (Metric::finite(1), Box::new(system.sequence(2)?)),
            Counterexample::ClosedLoop => (Metric::euclidean(1), Box::new(system.feedback())),
        };
        let evaluator = Evaluator::new(&log, 2)?
            .with_kernel(Kernel::Triangular)
            .with_bandwidth(0.2)?
            .with_action_metric(metric)?
            .with_assumptions(lipschitz)?;
        let theory = Theory::new(&evaluator, &*policy)?;
        let evaluation = evaluator.evaluate(&*policy, array![[0.0]].view())?;
        let truth = theory.true_return(&system, &[0.0])?;
        let error = (evaluation.estimates[0].value - truth).abs();
        assert_eq!(truth, -2.0);
        assert_close(error, &case["error"], 1e-12);

        let printed = theory.printed_bound(&lipschitz, number(&case["L_k"]), 1.0)?;
        assert_close(printed.unsound_claim, &case["printed_bound"], 1e-12);
        assert!(error > printed.unsound_claim, "Theorems 3.8 and 4.9");
        let first_gap = theory.bellman_gaps(&system, &[0.0])?[0].unwrap();
        assert!(first_gap.abs() > printed.stage_constants[0] * 0.2, "Lemmas 3.7 and 4.8");

        let repaired = theory.repaired_bound(&lipschitz, number(&case["Lambda"]), 1.0)?;
        assert_close(repaired, &case["repaired_bound"], 1e-12);
        let bandwidth_bound = theory.bandwidth_bound(&lipschitz)?;
        assert_close(bandwidth_bound, &case["bandwidth_bound"], 1e-12);
        let guarantee = evaluation.certificate.unwrap().guarantees[0];
        assert!(error <= repaired.min(bandwidth_bound).min(guarantee.distance_bound.unwrap()));
        for interval in [guarantee.interval, guarantee.envelope.unwrap(), guarantee.cells.unwrap()]
        {
            assert!(interval.contains(truth), "{interval:?}");
        }

        let unit = [Interval::new(0.0, 1.0)];
        let slopes = theory.weight_slopes(&unit, &unit)?.unwrap();
        assert!((1.0..10.0).contains(&(slopes.single / number(&case["L_k"]))), "{slopes:?}");
        assert!((1.0..10.0).contains(&(slopes.lambda / number(&case["Lambda"]))), "{slopes:?}");
    }
    Ok(())
}

#[test]
fn the_operators_reproduce_both_returns_and_their_gaps_add_up_to_the_error() -> Result<(), Error> {
    let system = sim::SineMap::default();
    let (log, policy) = (sim::Sampler::new(3).uniform(&system, 300)?, system.feedback());
    let evaluator = Evaluator::new(&log, 2)?.with_bandwidth(0.7)?.with_discount(0.9)?;
    let (theory, start) = (Theory::new(&evaluator, &policy)?, system.facts()?.start);
    let estimate = evaluator.evaluate(&policy, array![[start[0]]].view())?.estimates[0].value;
    let truth = theory.true_return(&system, &start)?;

    let kernel = |stage, g: &dyn Fn(&[f64]) -> f64, x: &[f64]| {
        theory.kernel_operator(stage, g, x).unwrap().unwrap()
    };
    let bellman = |stage, g: &dyn Fn(&[f64]) -> f64, x: &[f64]| {
        theory.bellman_operator(&system, stage, g, x).unwrap()
    };
    let last_estimate = |x: &[f64]| kernel(1, &|_| 0.0, x);
    assert!((kernel(0, &last_estimate, &start) - estimate).abs() < 1e-12, "eq. (19) and (69)");
    let twice = bellman(0, &|x| bellman(1, &|_| 0.0, x), &start);
    assert!((twice - truth).abs() < 1e-12, "eq. (21) and (71)");
    let gaps: Vec<f64> = theory.bellman_gaps(&system, &start)?.into_iter().flatten().collect();
    assert!((gaps[0] - (bellman(0, &last_estimate, &start) - estimate)).abs() < 1e-12);
    assert!((gaps[0] + 0.9 * gaps[1] - (truth - estimate)).abs() < 1e-12, "eq. (50) and (101)");
    let total: f64 = theory.weights(0, &start)?.unwrap().iter().sum();
    assert!((total - 1.0).abs() < 1e-12, "eq. (24) and (87)");
    Ok(())
}
