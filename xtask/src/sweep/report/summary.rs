//! A series with its measurements, summed up over the seeds.

use std::collections::BTreeSet;
use std::fmt;

use bellbound::output::{counted, significant};

use super::fit::{self, Spread};
use crate::sweep::measurement::Measurement;
use crate::sweep::quantity::{NEGLIGIBLE, Quantity};
use crate::sweep::series::{Case, Reference, Series};

pub struct Summary<'a> {
    pub series: &'a Series<'a>,
    /// One for each of the series's cases, in order.
    pub measurements: Vec<Measurement>,
}

/// A fitted order of convergence.
#[derive(Debug, Clone, Copy)]
pub struct Order {
    /// Of the means over the seeds.
    pub value: f64,
    /// The standard deviation of each seed's own order.
    pub deviation: Option<f64>,
}

impl Order {
    /// The order alone, never as −0.
    pub fn short(self) -> String {
        format!("{:.2}", (self.value * 100.0).round() / 100.0 + 0.0)
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())?;
        self.deviation.map_or(Ok(()), |deviation| write!(f, " ± {deviation:.2}"))
    }
}

impl<'a> Summary<'a> {
    pub fn cases(&self) -> impl Iterator<Item = (Case<'a>, &Measurement)> {
        self.series.cases().zip(&self.measurements)
    }

    /// Each point, with a measurement for each seed.
    pub fn points(&self) -> impl Iterator<Item = (f64, &[Measurement])> {
        self.series.points.iter().copied().zip(self.measurements.chunks(self.series.seeds.len()))
    }

    /// What was measured in any case, apart from the setting that varies.
    pub fn quantities(&self) -> BTreeSet<Quantity> {
        let all = self.measurements.iter().flat_map(|measurement| measurement.values.keys());
        all.copied().filter(|&quantity| quantity != self.series.setting()).collect()
    }

    /// `quantity` at the points where every seed has it.
    pub fn curve(&self, quantity: Quantity) -> impl Iterator<Item = (f64, Spread)> {
        self.points().filter_map(move |(point, seeds)| Some((point, spread(seeds, quantity)?)))
    }

    /// How `quantity` falls with the setting, if it is of a kind that does, and not negligible.
    pub fn order(&self, quantity: Quantity) -> Option<Order> {
        let finest = match (&self.series.reference, quantity) {
            (Reference::Grid(step), Quantity::Error | Quantity::MeanError) => *step,
            (Reference::Other(_), Quantity::Error) => return None,
            _ => 0.0,
        };
        let usable = |&(_, seeds): &(f64, &[Measurement])| {
            quantity.converges() && spread(seeds, quantity).is_some_and(|s| s.least > NEGLIGIBLE)
        };
        let fit = |value: &dyn Fn(&[Measurement]) -> Option<f64>| {
            let points = self.points().filter(usable).map(|(x, seeds)| Some((x, value(seeds)?)));
            fit::order(&points.collect::<Option<Vec<_>>>()?, finest)
        };
        let own = |seed: usize| fit(&|seeds| seeds[seed].values.get(&quantity).copied());
        Some(Order {
            value: fit(&|seeds| Some(spread(seeds, quantity)?.mean))?,
            deviation: Spread::of((0..self.series.seeds.len()).map(own))
                .and_then(|own| own.deviation),
        })
    }

    /// The stages that have a Bellman gap.
    pub fn stages(&self) -> usize {
        self.measurements.iter().map(|measurement| measurement.gaps.len()).max().unwrap_or(0)
    }

    /// What the errors are measured from, and over how many seeds.
    pub fn caption(&self) -> String {
        let reference = match &self.series.reference {
            Reference::Exact => "the exact answer".to_owned(),
            Reference::Grid(step) => format!("the finest grid, delta = {}", significant(*step, 5)),
            Reference::Other(words) => words.clone(),
        };
        match self.series.seeds.len() {
            1 => format!("errors from {reference}"),
            seeds => format!("errors from {reference}; means of {}", counted(seeds, "seed")),
        }
    }

    /// Why some cases lack results, and which bounds were crossed.
    pub fn notes(&self) -> Vec<String> {
        let (setting, mut notes) = (self.series.setting(), Vec::new());
        for (case, measurement) in self.cases() {
            let place = format!("{} = {}", setting.name(), setting.show(case.point));
            let crossings = measurement
                .crossed()
                .map(|(bound, check)| format!("! at {place}, {}", super::crossing(bound, check)));
            let skipped = measurement.note.iter().map(|note| format!("at {place}, {note}"));
            notes.extend(crossings.chain(skipped));
        }
        notes.dedup();
        notes
    }
}

pub fn spread(seeds: &[Measurement], quantity: Quantity) -> Option<Spread> {
    Spread::of(seeds.iter().map(|measurement| measurement.values.get(&quantity).copied()))
}

/// The size of the Bellman gap at `stage`.
pub fn gap(seeds: &[Measurement], stage: usize) -> Option<Spread> {
    Spread::of(seeds.iter().map(|measurement| measurement.gaps.get(stage)?.map(f64::abs)))
}
