//! A user's problem file, and the log that goes with it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bellbound::log::Log;
use bellbound::problem::Problem;
use bellbound::{Error, Result, output};

use crate::sweep::Options;

pub struct UserProblem {
    /// The file's name, with nothing in it that a spreadsheet or a path would act on.
    pub name: String,
    pub problem: Problem,
    log_path: Option<PathBuf>,
    log: OnceLock<Result<Log>>,
}

impl UserProblem {
    pub fn load(path: &Path, options: &Options) -> Result<Self> {
        let problem = Problem::load(path, &options.set)?;
        let plain = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.trim_start_matches('-').replace(|c| !plain(c), "_");
        let log_path = options.log.clone().or_else(|| problem.log.path.clone());
        if log_path.as_ref().is_some_and(|log| log == "-") {
            return Err(Error::input("a sweep cannot resume from a log on standard input")
                .help("save the log, and give it with --log"));
        }
        Ok(Self { name, problem, log_path, log: OnceLock::new() })
    }

    /// The files that its results depend on.
    pub fn inputs(&self) -> Vec<PathBuf> {
        self.problem.inputs().into_iter().chain(self.log_path.clone()).collect()
    }

    pub fn has_rates(&self) -> bool {
        self.problem.states.iter().any(|state| state.has_rate())
    }

    /// Whether it is a problem to learn from a log. One that can be solved instead does without a
    /// log that is missing, unless learning was asked for.
    pub fn can_be_learned(&self, options: &Options) -> bool {
        let Some(path) = self.log_path.as_ref() else { return false };
        let asked = !options.study.is_empty();
        if !asked && options.log.is_none() && self.has_rates() && !path.exists() {
            output::warn(format_args!("there is no {}, so no learner is studied", path.display()));
            return false;
        }
        asked || self.problem.policies.is_empty()
    }

    /// Whether it has a policy to evaluate from a log.
    pub fn can_be_evaluated(&self) -> bool {
        !self.problem.policies.is_empty() && (self.log_path.is_some() || !self.has_rates())
    }

    /// The log, which is read once.
    pub fn log(&self) -> Result<&Log> {
        let read = || Log::read(&self.problem, self.log_path.as_deref());
        self.log.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    pub fn discount_rate(&self) -> Result<f64> {
        let log = (self.log_path.is_some() && self.problem.discount_rate_needs_log())
            .then(|| self.log())
            .transpose()?;
        self.problem.discount_rate(log.and_then(Log::time_step))
    }
}
