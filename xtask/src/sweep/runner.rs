//! Measuring cases side by side, with progress.

use std::io::{IsTerminal, stderr};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use bellbound::output::{self, counted};
use bellbound::progress::Watcher;
use bellbound::{Error, Result};
use control_core::{Observer, Progress};

use super::Options;
use super::series::Case;
use super::store::Store;

/// The most cases that are in memory at once. The engines share all the threads between them.
const MAX_WORKERS: usize = 8;

/// Measures and keeps those of `cases` that the store lacks.
pub fn measure(cases: &[Case<'_>], store: &Store, options: &Options) -> Result<()> {
    let due: Vec<_> =
        cases.iter().filter(|case| options.fresh || store.get(case).is_none()).collect();
    let (all, kept) = (cases.len(), cases.len() - due.len());
    output::message(format_args!("{}, of which {kept} kept from before", counted(all, "case")));

    let (watcher, failure) = (Watcher::start(), OnceLock::new());
    let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(kept));
    let work = || {
        while let Some(case) = due.get(next.fetch_add(1, Relaxed))
            && failure.get().is_none()
            && !watcher.interrupted()
        {
            let measured = (case.series.measure)(case.point, case.seed)
                .map_err(|error| error.help(format!("this was in {case}")));
            if let Err(error) = measured.and_then(|measurement| store.put(case, &measurement)) {
                failure.get_or_init(|| error);
                return;
            }
            let done = done.fetch_add(1, Relaxed) + 1;
            let _ = watcher.observe(Progress { task: "sweep", fraction: done as f64 / all as f64 });
            // A batch job's log has no bar, so it gets a line for each tenth.
            if !stderr().is_terminal() && 10 * done / all > 10 * (done - 1) / all {
                output::message(format_args!("{done} of {all} done"));
            }
        }
    };
    // A user's problem may take most of the memory.
    let most = if options.problem.is_some() { 1 } else { MAX_WORKERS };
    thread::scope(|scope| {
        for _ in 0..rayon::current_num_threads().min(most) {
            scope.spawn(work);
        }
    });
    match (failure.into_inner(), done.into_inner()) {
        (Some(error), _) => Err(error),
        (None, done) if done < all => {
            Err(Error::no_answer(format!("interrupted after {done} of {all} cases"))
                .help("they are kept: run it again, without --fresh, to go on"))
        }
        _ => Ok(()),
    }
}
