//! Learning on-line, by both rules.

use hjb_fd::{ContinuousSystem, Estimator, Learner, Outcome as Step, Plant, Rule, Simulator};
use sim::{Pendulum, Sampler, Whirl};

use crate::learning::refined_whirl;
use crate::support::{Outcome, scheme, true_error};

#[test]
fn both_rules_converge_to_the_closed_form() -> Outcome {
    for rule in [Rule::ModelBased, Rule::ModelFree] {
        let mut previous = 0.2;
        for level in 0..3 {
            let (whirl, scheme, time_step) = refined_whirl(level)?;
            let mut plant = Simulator::new(&whirl, scheme.grid().axes());
            let mut online = Learner::new(scheme.clone())
                .with_estimator(Estimator::SingleSegment)
                .with_exit_set(|x| whirl.exit(x).is_some())
                .online(rule, time_step)?;
            for _ in 0..5 << level {
                assert!(online.explore(&mut plant, 10_000_000)?);
            }
            assert!(
                online.coverage().is_complete() && online.sweeps() == 5 << level,
                "{:?}",
                online.coverage()
            );
            let error = true_error(&whirl, scheme.grid(), online.values().view());
            assert!(error < 0.85 * previous, "{rule:?}, {level}: {error}");
            previous = error;
        }
        assert!(previous < 0.035, "{rule:?}: {previous}");
    }
    Ok(())
}

/// A pendulum that always starts hanging down.
struct Rig<'a>(Simulator<'a>);

impl Plant for Rig<'_> {
    fn reset(&mut self, state: &mut [f64]) {
        state.copy_from_slice(&[3.0, 0.0]);
    }

    fn step(&mut self, state: &mut [f64], action: &[f64], duration: f64) -> Step {
        self.0.step(state, action, duration)
    }
}

#[test]
fn exploration_finds_its_own_way_to_the_top() -> Outcome {
    let pendulum = Pendulum::default();
    let scheme = scheme(&pendulum, 32)?;
    let mut rig = Rig(Simulator::new(&pendulum, scheme.grid().axes()));
    let mut online = Learner::new(scheme.clone()).online(Rule::ModelBased, 0.01)?;
    online.explore(&mut rig, 100_000)?;
    let learned = online.solve()?;
    // The rest is too fast at the top to be reached.
    assert!(learned.coverage.share() > 0.92);
    let exact = scheme.solve(&pendulum)?.value(&[3.0, 0.0])?;
    assert!((learned.solution.value(&[3.0, 0.0])? - exact).abs() < 0.5);
    Ok(())
}

#[test]
fn batches_give_what_one_log_would() -> Outcome {
    let whirl = Whirl::default();
    let batches = [1, 2].map(|seed| Sampler::new(seed).trajectories(&whirl, 20_000).unwrap());
    let mut whole = batches[0].clone();
    whole.append(&batches[1])?;
    let learner = || -> Outcome<_> {
        let learner = Learner::new(scheme(&whirl, 19)?).with_durations(0.03, 0.2);
        Ok(learner.with_exit(|x| whirl.exit(x).map(|exit| exit.reward)))
    };
    let online = || -> Outcome<_> { Ok(learner()?.online(Rule::ModelBased, 0.0625)?) };
    let (mut by_batch, mut at_once) = (online()?, online()?);
    batches.iter().try_for_each(|batch| by_batch.feed(batch))?;
    at_once.feed(&whole)?;
    assert_eq!(by_batch.values(), at_once.values());
    let gaps = &by_batch.solve()?.solution.values() - &learner()?.learn(&whole)?.solution.values();
    assert!(gaps.iter().all(|gap| gap.abs() < 1e-3));
    Ok(())
}
