//! A curve of a study, and the cases that make it.

use std::fmt;

use bellbound::Result;

use super::measurement::Measurement;
use super::options::Study;
use super::quantity::Quantity;

/// Measures at one point of a series, with one seed.
pub type Measure<'a> = Box<dyn Fn(f64, u64) -> Result<Measurement> + Sync + 'a>;

/// What errors are measured from.
#[derive(Debug, Clone, PartialEq)]
pub enum Reference {
    /// The exact answer.
    Exact,
    /// The same scheme on a finer grid of this step, which has an error of its own.
    Grid(f64),
    /// Something else, in words.
    Other(String),
}

/// One method on one system, as one setting varies.
pub struct Series<'a> {
    pub study: Study,
    pub system: &'a str,
    /// The method, and whatever else tells this series from the system's others.
    pub variant: String,
    pub reference: Reference,
    /// The values of the setting, from the coarsest to the finest.
    pub points: Vec<f64>,
    /// There is only one if nothing is random.
    pub seeds: Vec<u64>,
    pub measure: Measure<'a>,
}

impl Series<'_> {
    /// The setting that varies.
    pub fn setting(&self) -> Quantity {
        match self.study {
            Study::Bandwidth => Quantity::Bandwidth,
            Study::SampleSize => Quantity::Rows,
            Study::Grid | Study::Learning => Quantity::Step,
        }
    }

    /// Every seed at every point, with the seed running fastest.
    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        let at =
            move |&point| self.seeds.iter().map(move |&seed| Case { series: self, point, seed });
        self.points.iter().flat_map(at)
    }

    /// A name that can be a file's.
    pub fn slug(&self) -> String {
        let title = self.to_string();
        let words = title.split(|c: char| !c.is_alphanumeric() && c != '.');
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
    }
}

impl fmt::Display for Series<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}, {}", self.study, self.system, self.variant)
    }
}

/// The unit of work, of sharding and of resuming.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub series: &'a Series<'a>,
    pub point: f64,
    pub seed: u64,
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (series, setting) = (self.series, self.series.setting());
        write!(f, "{series}, {} = {}, seed {}", setting.name(), setting.show(self.point), self.seed)
    }
}
