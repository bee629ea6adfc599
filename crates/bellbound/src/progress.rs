//! A progress bar for long runs, and Ctrl-C as a request to stop.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use control_core::{Observer, Progress};
use indicatif::{ProgressBar, ProgressStyle};

/// Runs shorter than this show no bar.
const PATIENCE: Duration = Duration::from_millis(500);
const BAR_STEPS: u64 = 1000;
/// The status with which a shell reports death by Ctrl-C.
const INTERRUPTED_STATUS: i32 = 130;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static WATCHERS: AtomicUsize = AtomicUsize::new(0);

/// The command's [`Observer`]. It draws on standard error, if that is a terminal.
///
/// While one exists, a first Ctrl-C asks the run to stop and a second ends the process.
/// Drop it before printing, which clears the bar.
#[derive(Debug)]
pub struct Watcher {
    started: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Watcher {
    /// Starts to watch.
    pub fn start() -> Self {
        static HANDLER: Once = Once::new();
        WATCHERS.fetch_add(1, Relaxed);
        HANDLER.call_once(|| {
            // Without a handler Ctrl-C still ends the process, which is the next best thing.
            let _ = ctrlc::set_handler(|| {
                if INTERRUPTED.swap(true, Relaxed) || WATCHERS.load(Relaxed) == 0 {
                    std::process::exit(INTERRUPTED_STATUS);
                }
            });
        });
        Self { started: Instant::now(), bar: OnceLock::new() }
    }

    /// Whether the user has asked to stop.
    pub fn interrupted(&self) -> bool {
        INTERRUPTED.load(Relaxed)
    }
}

impl Observer for Watcher {
    fn observe(&self, progress: Progress) -> ControlFlow<()> {
        let elapsed = self.started.elapsed();
        if elapsed > PATIENCE {
            let bar = self.bar.get_or_init(|| {
                let style = ProgressStyle::with_template("{msg} {bar:30} {percent}% {elapsed}")
                    .unwrap_or_else(|_| ProgressStyle::default_bar());
                ProgressBar::new(BAR_STEPS).with_style(style).with_elapsed(elapsed)
            });
            bar.set_message(progress.task);
            bar.set_position((progress.fraction.clamp(0.0, 1.0) * BAR_STEPS as f64) as u64);
        }
        if self.interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        WATCHERS.fetch_sub(1, Relaxed);
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
    }
}
