//! The time from one row to the next.

/// How many times longer, or shorter, than the usual step another may be and still pass for one.
/// It lies between jitter and a lost row.
const JITTER: f64 = 1.6;
/// In a log with uneven steps, how many times longer than nine in ten of them a gap is.
const UNEVEN_GAP: f64 = 4.0;

/// What is usual among a log's time steps.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// The usual step.
    pub step: f64,
    /// Whether nearly all steps are about that long.
    pub even: bool,
    longest: f64,
}

impl Timing {
    /// The timing shown by a sample of steps, which are above 0.
    pub fn of(mut steps: Vec<f64>) -> Option<Self> {
        steps.sort_by(f64::total_cmp);
        let median = *steps.get(steps.len().checked_sub(1)? / 2)?;
        let usual: Vec<f64> = steps.iter().copied().filter(|&step| alike(step, median)).collect();
        let within = |share: f64| {
            steps.iter().filter(|&&other| (other - median).abs() <= share * median).count()
        };
        // The mean undoes the rounding of a coarse clock, but a few odd steps would bend it.
        let bias = usual.iter().map(|step| step - median).sum::<f64>() / usual.len() as f64;
        let even = 10 * usual.len() >= 9 * steps.len() || 4 * within(0.1) >= 3 * steps.len();
        let uneven_gap = UNEVEN_GAP * steps[(steps.len() - 1) * 9 / 10];
        let whole = &steps[..steps.partition_point(|&step| step <= uneven_gap)];
        let step = match even {
            true if 10 * within(1e-9) >= 9 * steps.len() => median,
            true => median + bias,
            false => whole.iter().sum::<f64>() / whole.len() as f64,
        };
        // Twelve digits undo the rounding of subtraction.
        let step = format!("{step:.11e}").parse().unwrap_or(step);
        let longest = if even { JITTER * step } else { uneven_gap };
        Some(Self { step, even, longest })
    }

    /// Whether times from `first` on look like a spreadsheet's dates, which count days: they lie
    /// from 1990 to 2050, and their step is a round number only in seconds.
    pub fn counts_days(&self, first: f64) -> bool {
        let is_round = |step: f64| {
            format!("{step:.1e}").parse().is_ok_and(|round: f64| (step / round - 1.0).abs() < 1e-3)
        };
        (32_874.0..54_789.0).contains(&first)
            && is_round(86_400.0 * self.step)
            && !is_round(self.step)
    }

    /// Whether `duration` is about one usual step.
    pub fn is_usual(&self, duration: f64) -> bool {
        alike(duration, self.step)
    }

    /// Whether rows seem to be lost in `duration`. A stretch logged at a slower rate is no gap,
    /// so `neighbours` gives the steps before and after it, where there are any.
    #[inline]
    pub fn is_gap(&self, duration: f64, neighbours: impl FnOnce() -> [Option<f64>; 2]) -> bool {
        duration > self.longest && {
            let shorter = neighbours().into_iter().flatten().reduce(f64::min);
            shorter.is_none_or(|shorter| !alike(duration, shorter))
        }
    }
}

fn alike(a: f64, b: f64) -> bool {
    a <= JITTER * b && b <= JITTER * a
}
