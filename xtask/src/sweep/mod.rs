//! `cargo xtask sweep`: convergence studies of both engines.
//!
//! `studies` turns the options into series of cases. Each case is measured on its own and kept in
//! a file, which is all that resuming and sharding need. `report` sums up what is kept.

mod measurement;
mod options;
mod quantity;
mod report;
mod runner;
mod series;
mod store;
mod studies;

use bellbound::{Error, Result, output};

pub use self::options::Options;
use self::series::Series;
use self::store::Store;
use self::studies::Subject;

/// Measures what is not yet kept, and reports once everything is.
pub fn run(options: &Options) -> Result<()> {
    if let Some(threads) = options.threads {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads.into())
            .build_global()
            .map_err(|cause| Error::input(format!("cannot start {threads} threads: {cause}")))?;
    }
    study(&Subject::all(options)?, options, output::print)
}

fn study(subjects: &[Subject], options: &Options, print: fn(String) -> Result<()>) -> Result<()> {
    let series = studies::plan(subjects, options)?;
    let inputs: Vec<_> = subjects.iter().flat_map(Subject::inputs).collect();
    let store = Store::open(options, inputs)?;
    let cases: Vec<_> = series.iter().flat_map(Series::cases).collect();
    let own: Vec<_> = options.shard.unwrap_or_default().of(&cases).collect();
    runner::measure(&own, &store, options)?;

    let missing = cases.iter().filter(|case| store.get(case).is_none()).count();
    if missing == 0 {
        return report::publish(&series, &store, print);
    }
    let others = output::counted(missing, "case");
    print(format!("this shard is done; the report waits for {others} of other shards"))?;
    report::verdict(own.iter().filter_map(|case| Some((*case, store.get(case)?))))
}

#[cfg(test)]
mod tests {
    use bellbound::builtin::{Builtin, System};
    use clap::Parser;
    use sim::{DiscreteBenchmark, DiscreteFacts, DiscreteSystem, InvalidArgument, SineMap};

    use super::*;

    /// A system whose reward breaks its constant at the start alone, where no sample sees it.
    struct Spiked(SineMap);

    impl DiscreteSystem for Spiked {
        fn step(&self, state: &[f64], action: &[f64], next: &mut [f64]) -> f64 {
            self.0.step(state, action, next) + if state == [0.6] { 1e6 } else { 0.0 }
        }
    }

    impl DiscreteBenchmark for Spiked {
        fn facts(&self) -> Result<DiscreteFacts, InvalidArgument> {
            self.0.facts()
        }

        fn act(&self, stage: usize, state: &[f64]) -> f64 {
            self.0.act(stage, state)
        }
    }

    #[test]
    fn a_crossed_bound_fails_the_sweep_and_any_shard_that_meets_it() {
        let mut builtin = Builtin::new("sine", &[]).unwrap();
        builtin.system = System::Discrete(Box::new(Spiked(SineMap::default())), "");
        let (subjects, folder) = ([Subject::Builtin(builtin)], tempfile::tempdir().unwrap());
        let out = folder.path().to_str().unwrap();
        for shard in ["1/2", "2/2"] {
            let arguments = "sweep --study bandwidth --bandwidths 0.4 --seeds 0 --shard".split(' ');
            let options = Options::parse_from(arguments.chain([shard, "--out", out]));
            let error = study(&subjects, &options, |_| Ok(())).unwrap_err();
            assert_eq!(error.status(), 1);
            for bound in ["repaired", "bandwidth bound", "distance bound", "envelope", "cells"] {
                assert!(error.to_string().contains(bound), "{error}");
            }
        }
        let report = std::fs::read_to_string(folder.path().join("report.html")).unwrap();
        assert!(report.contains("FAILED"));
    }
}
