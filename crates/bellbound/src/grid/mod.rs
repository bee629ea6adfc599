//! What the commands that work on a grid share: its scheme, its errors and its saved solutions.

mod explain;
pub mod learning;
pub mod options;
pub mod saved;
mod summary;

use hjb_fd::{Actions, Grid, MAX_DIMENSION, Model, Scheme, Solution};
use rayon::prelude::*;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

pub use self::explain::explain;
pub use self::summary::{ValueSummary, describe_shape};
use crate::log::Log;
use crate::output::counted;
use crate::problem::{FormulaSystem, Problem};
use crate::{Error, Result};

/// The problem's grid. `nodes` overrides the file, with one count for all states or one for each.
pub fn grid(problem: &Problem, nodes: &[usize]) -> Result<Grid> {
    if problem.states.len() > MAX_DIMENSION {
        let message = format!("a grid may have at most {MAX_DIMENSION} states");
        return Err(problem.error(&format!("state.{MAX_DIMENSION}"), message));
    }
    if let Some(few) = nodes.iter().find(|&&count| count < 2) {
        return Err(Error::input(format!("--nodes must be at least 2, not {few}")));
    }
    Ok(Grid::new(problem.axes()?.into_iter().zip(problem.nodes(nodes)?))?)
}

/// The problem's scheme on its [`grid`]. `time_step` is the log's, if one has been read.
pub fn scheme(problem: &Problem, nodes: &[usize], time_step: Option<f64>) -> Result<Scheme> {
    let actions = Actions::new(problem.action_table()?.view())?;
    scheme_with(grid(problem, nodes)?, actions, problem.discount_rate(time_step)?)
}

/// The log's time step, for a command that reads the log only if the discount needs that.
pub fn time_step(problem: &Problem) -> Result<Option<f64>> {
    let needed = problem.discount_rate_needs_log() && problem.log.path.is_some();
    if needed { Ok(Log::read(problem, None)?.time_step()) } else { Ok(None) }
}

/// A scheme that refuses what does not fit in the memory that is free.
pub fn scheme_with(grid: Grid, actions: Actions, discount_rate: f64) -> Result<Scheme> {
    Ok(Scheme::new(grid, actions, discount_rate)?.with_memory_limit(free_memory()))
}

/// The bytes that this process can fill. An allocator grants far more than that where memory is
/// overcommitted, or limited by a container or a batch system, and the process is killed later.
pub fn free_memory() -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory();
    let group = sysinfo::get_current_pid().ok().and_then(|process| {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, nothing);
        system.process(process)?.cgroup_limits()
    });
    // A group's own figure for free memory counts cached files as used.
    let in_group = group.map(|limits| limits.total_memory.saturating_sub(limits.rss));
    let in_machine = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    in_machine.into_iter().chain(in_group).min().unwrap_or(u64::MAX)
}

/// The model of the problem's own system, with every exit on it.
pub fn discretise(problem: &Problem, system: &FormulaSystem<'_>, scheme: &Scheme) -> Result<Model> {
    let model = scheme.discretise(system).map_err(|error| explain(problem, error))?;
    check_exits(problem, &model)?;
    Ok(model)
}

/// Refuses an exit that holds at no node. One that earlier exits hide is harmless.
pub fn check_exits(problem: &Problem, model: &Model) -> Result<()> {
    let is_missed = |&exit: &usize| {
        let (holds, grid) = (problem.exit_condition(exit), model.grid());
        model.nodes_by_exit().get(exit).is_none_or(|&nodes| nodes == 0)
            && !(0..grid.nodes()).into_par_iter().any(|node| holds(&grid.state(node)))
    };
    let Some(exit) = (0..problem.exit_count()).find(is_missed) else { return Ok(()) };
    Err(problem
        .error(&format!("exit.{exit}.when"), "this exit holds at no node of the grid")
        .help("widen it, use more nodes, or check that it lies within the states' ranges"))
}

/// The solver's answer, finished or not. Report it, and then end with [`check_finished`].
pub fn best_answer(problem: &Problem, solved: Result<Solution, hjb_fd::Error>) -> Result<Solution> {
    match solved {
        Err(hjb_fd::Error::Unfinished(solution)) => Ok(*solution),
        other => other.map_err(|error| explain(problem, error)),
    }
}

/// Fails, for exit status 1, if the solver stopped short of its tolerance.
pub fn check_finished(solution: &Solution) -> Result<()> {
    explain::unfinished(solution).map_or(Ok(()), Err)
}

/// Reads the state that `option` gives as `text`: a number for each state, with commas between.
pub fn parse_state(problem: &Problem, option: &str, text: &str) -> Result<Vec<f64>> {
    let names: Vec<&str> = problem.states.iter().map(|state| &*state.name).collect();
    let state: Vec<f64> =
        text.split(',').map(|item| parse_number(option, item)).collect::<Result<_>>()?;
    if state.len() != names.len() {
        let (found, needed) = (counted(state.len(), "number"), counted(names.len(), "state"));
        return Err(Error::input(format!("{option} has {found}, for {needed}"))
            .help(format!("write it as {}", names.join(","))));
    }
    Ok(state)
}

pub(crate) fn parse_number(option: &str, text: &str) -> Result<f64> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| {
        Error::input(format!("{option} needs a number, not `{}`", crate::error::excerpt(text)))
    })
}
