//! From the options to the series that they ask for.

mod grids;
mod kernel;
mod known_model;
mod learning;
mod sampled_systems;
mod user_learning;
mod user_policies;
mod user_problem;

use std::collections::HashSet;
use std::path::PathBuf;

use bellbound::builtin::Builtin;
use bellbound::{Error, Result, output};
use clap::ValueEnum;

use self::user_problem::UserProblem;
use super::options::{Options, Study};
use super::series::Series;

/// The systems that a study takes when none is named.
fn standard(study: Study) -> &'static [&'static str] {
    match study {
        Study::Bandwidth => &[
            "sine",
            "contracting",
            "expanding",
            "damped",
            "counterexample-open",
            "counterexample-closed",
        ],
        Study::SampleSize => &["sine"],
        Study::Grid => &[
            "corridor",
            "whirl",
            "double-integrator",
            "quadratic",
            "noisy-quadratic",
            "pendulum",
            "hill",
            "dubins",
        ],
        Study::Learning => &["corridor", "whirl", "quadratic"],
    }
}

fn chosen(options: &Options) -> impl Iterator<Item = Study> {
    let all = Study::value_variants().iter().copied();
    all.filter(|study| options.study.is_empty() || options.study.contains(study))
}

/// What is studied.
pub enum Subject {
    Builtin(Builtin),
    File(Box<UserProblem>),
}

impl Subject {
    /// The problem file or the systems that `options` name, or else the standard ones.
    pub fn all(options: &Options) -> Result<Vec<Self>> {
        if let Some(path) = &options.problem {
            return Ok(vec![Self::File(Box::new(UserProblem::load(path, options)?))]);
        }
        let mut names: Vec<&str> = match &options.systems[..] {
            [] => chosen(options).flat_map(standard).copied().collect(),
            named => named.iter().map(String::as_str).collect(),
        };
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(*name));
        let usual: Vec<_> = names.iter().map(|n| Builtin::new(n, &[])).collect::<Result<_>>()?;
        let has = |system: &Builtin, name: &String| system.parameters().any(|own| own == name);
        if let Some((name, _)) = options.set.iter().find(|s| !usual.iter().any(|u| has(u, &s.0))) {
            let error = Error::input(format!("none of the systems has a parameter `{name}`"));
            return Err(error.suggest(name, usual.iter().flat_map(Builtin::parameters)));
        }
        let adjusted = |system: &Builtin| {
            let own: Vec<_> = options.set.iter().filter(|s| has(system, &s.0)).cloned().collect();
            Builtin::new(&system.name, &own).map(Self::Builtin)
        };
        usual.iter().map(adjusted).collect()
    }

    fn name(&self) -> &str {
        match self {
            Self::Builtin(builtin) => &builtin.name,
            Self::File(file) => &file.name,
        }
    }

    /// The files that its results depend on.
    pub fn inputs(&self) -> Vec<PathBuf> {
        match self {
            Self::Builtin(_) => Vec::new(),
            Self::File(file) => file.inputs(),
        }
    }

    /// Its series in `study`, which are none if that is of no use for it.
    fn series<'a>(&'a self, study: Study, options: &'a Options) -> Result<Vec<Series<'a>>> {
        match (study, self) {
            (Study::Grid, _) => known_model::series(self, options),
            (Study::Learning, Self::Builtin(builtin)) => learning::series(builtin, options),
            (Study::Learning, Self::File(file)) if file.can_be_learned(options) => {
                user_learning::series(file, options)
            }
            (_, Self::Builtin(builtin)) => sampled_systems::series(builtin, study, options),
            (Study::Bandwidth | Study::SampleSize, Self::File(file)) if file.can_be_evaluated() => {
                user_policies::series(file, study, options)
            }
            (_, Self::File(_)) => Ok(Vec::new()),
        }
    }
}

/// Every series of the chosen studies.
pub fn plan<'a>(subjects: &'a [Subject], options: &'a Options) -> Result<Vec<Series<'a>>> {
    let is_standard = options.systems.is_empty() && options.problem.is_none();
    let mut series = Vec::new();
    for study in chosen(options) {
        let takes = |subject: &&Subject| !is_standard || standard(study).contains(&subject.name());
        let before = series.len();
        for subject in subjects.iter().filter(takes) {
            series.extend(subject.series(study, options)?);
        }
        if series.len() == before && !options.study.is_empty() {
            let error = Error::input(format!("the study `{study}` has nothing to run on"));
            return Err(error.help(needs(study)));
        }
    }
    if series.is_empty() {
        let error = Error::input("no study has anything to run on");
        return Err(chosen(options).map(needs).fold(error, Error::help));
    }
    for subject in subjects.iter().filter(|s| series.iter().all(|of| of.system != s.name())) {
        output::warn(format_args!("none of the studies applies to {}", subject.name()));
    }
    Ok(series)
}

fn needs(study: Study) -> String {
    let what = match study {
        Study::Bandwidth | Study::SampleSize => {
            "a system without Brownian noise, or a problem with a policy and a log"
        }
        Study::Grid => "a system in continuous time, or a problem with a `rate` for each state",
        Study::Learning => {
            "a system in continuous time without Brownian noise (and, on-line, without --noise), \
             or a problem with a log"
        }
    };
    format!("`{study}` needs {what}")
}

/// `values` from the greatest to the least, each once.
fn falling(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(|a, b| b.total_cmp(a));
    values.dedup();
    values
}

/// `value` to two digits, which makes a setting that a user could type.
fn rounded(value: f64) -> f64 {
    output::significant(value, 2).parse().unwrap_or(value)
}
