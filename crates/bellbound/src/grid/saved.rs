//! A solution as an `.npz` file. Every later release must open what this one writes.
//!
//! The file has its own types, so that no change to the solver's can change it.

use std::error::Error as Cause;
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, Write};
use std::path::Path;

use hjb_fd::{Actions, Axis, Edge, Grid, Interval, Solution, SolutionParts, Stop};
use ndarray::{Array, ArrayView, ArrayViewD, Dimension, Ix0, Ix1, Ix2, aview0, aview1};
use ndarray_npy::npy::header::Header;
use ndarray_npy::{ReadNpyExt, ReadableElement, WritableElement, WriteNpyExt};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::error::excerpt;
use crate::files::OutputFile;
use crate::output::{number, warn};
use crate::problem::{Action, Problem};
use crate::{Error, Result};

/// The version that is written, and the latest that can be read.
const FORMAT: i64 = 1;

type Fallible<T> = Result<T, Box<dyn Cause>>;

/// All that is not an array, stored as the bytes of a JSON object.
#[derive(Serialize, Deserialize)]
struct About {
    states: Vec<SavedState>,
    actions: Vec<SavedAction>,
    discount_rate: f64,
    sweeps: usize,
    stop: SavedStop,
}

#[derive(Serialize, Deserialize)]
struct SavedState {
    name: String,
    range: [f64; 2],
    edge: [SavedEdge; 2],
}

#[derive(Serialize, Deserialize)]
struct SavedAction {
    name: String,
    labels: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedEdge {
    Periodic,
    Wall,
    Exit,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedStop {
    Converged,
    OutOfSweeps,
    Interrupted,
}

impl About {
    fn of(problem: &Problem, solution: &Solution) -> Self {
        let edge = |edge| match edge {
            Edge::Periodic => SavedEdge::Periodic,
            Edge::Wall => SavedEdge::Wall,
            Edge::Exit => SavedEdge::Exit,
        };
        let states = problem.states.iter().zip(solution.grid().axes()).map(|(state, axis)| {
            let (range, edge) = ([axis.low, axis.high], axis.edges.map(edge));
            SavedState { name: state.name.clone(), range, edge }
        });
        let action = |action: &Action| SavedAction {
            name: action.name.clone(),
            labels: action.labels.clone(),
        };
        Self {
            states: states.collect(),
            actions: problem.actions.iter().map(action).collect(),
            discount_rate: solution.discount_rate(),
            sweeps: solution.sweeps(),
            stop: match solution.stop() {
                Stop::Converged => SavedStop::Converged,
                Stop::OutOfSweeps => SavedStop::OutOfSweeps,
                Stop::Interrupted => SavedStop::Interrupted,
            },
        }
    }
}

impl SavedState {
    fn axis(&self) -> Axis {
        let edges = self.edge.map(|edge| match edge {
            SavedEdge::Periodic => Edge::Periodic,
            SavedEdge::Wall => Edge::Wall,
            SavedEdge::Exit => Edge::Exit,
        });
        Axis { low: self.range[0], high: self.range[1], edges }
    }
}

/// Writes `solution` whole or not at all, with `extra` arrays that [`load`] ignores.
pub fn save(
    file: &OutputFile,
    problem: &Problem,
    solution: &Solution,
    extra: &[(&str, ArrayViewD<'_, f64>)],
) -> Result<()> {
    file.write_with(|out| -> Fallible<()> {
        out.stream_position().map_err(|_| "an .npz needs a file, not a pipe")?;
        let (mut zip, parts) = (ZipWriter::new(out), solution.parts());
        add(&mut zip, "format", aview0(&FORMAT))?;
        add(&mut zip, "about", aview1(&serde_json::to_vec(&About::of(problem, solution))?))?;
        add(&mut zip, "value", parts.values.view())?;
        add(&mut zip, "bracket", aview1(&[parts.bracket.lower, parts.bracket.upper]))?;
        add(&mut zip, "finished", aview0(&(parts.stop == Stop::Converged)))?;
        add(&mut zip, "policy", parts.policy.view())?;
        add(&mut zip, "actions", parts.actions.table())?;
        add(&mut zip, "exit", parts.frontier.view())?;
        for (axis, nodes) in parts.grid.coordinates().iter().enumerate() {
            add(&mut zip, &format!("axis_{axis}"), aview1(nodes))?;
        }
        for (name, array) in extra {
            add(&mut zip, name, array.view())?;
        }
        Ok(zip.finish().map(drop)?)
    })
}

fn add<T: WritableElement, D: Dimension>(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    array: ArrayView<'_, T, D>,
) -> Fallible<()> {
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .large_file(array.len() * size_of::<T>() > i32::MAX as usize);
    zip.start_file(format!("{name}.npy"), options)?;
    Ok(array.write_npy(BufWriter::new(zip))?)
}

/// Reads a solution, which must have the problem's states and actions. Ranges, nodes and levels
/// may differ. One that is unfinished is read with a warning.
pub fn load(path: &Path, problem: &Problem) -> Result<Solution> {
    let file = File::open(path).map_err(|cause| Error::reading(path, cause))?;
    let (about, solution) = read(file).map_err(|cause| {
        Error::reading(path, cause).help("`solve` and `learn` write a solution with --out")
    })?;
    if let Some((key, difference)) = difference(&about, &solution, problem) {
        let message = format!("{} solves another problem: {difference}", path.display());
        return Err(problem.error(&key, message));
    }
    if let Some(error) = super::explain::unfinished(&solution) {
        warn(format_args!("{} is unfinished: {}", path.display(), error.message()));
    }
    Ok(solution)
}

/// [`load`], for a solution that must have a policy.
pub fn load_policy(path: &Path, problem: &Problem) -> Result<Solution> {
    let solution = load(path, problem)?;
    if solution.policy().iter().all(|&action| action == hjb_fd::NO_ACTION) {
        return Err(Error::input(format!("{} has values, but no policy", path.display()))
            .help("`solve --policy` saves only the value of the policy that it was given"));
    }
    Ok(solution)
}

fn read(file: File) -> Fallible<(About, Solution)> {
    let zip = ZipArchive::new(BufReader::new(file))
        .map_err(|cause| format!("it is not an .npz file, or it is damaged ({cause})"))?;
    let mut archive = Archive { zip, room: super::free_memory() };
    let format = archive.array::<i64, Ix0>("format")?.into_scalar();
    if !(1..=FORMAT).contains(&format) {
        return Err(format!("it has format {format}, which needs a later bellbound").into());
    }
    let about = archive.array::<u8, Ix1>("about")?.to_vec();
    let about: About = serde_json::from_slice(&about)
        .map_err(|cause| format!("its array `about` is damaged: {cause}"))?;
    let values = archive.array("value")?;
    let actions = archive.array::<f64, Ix2>("actions")?;
    let bracket = archive.array::<f64, Ix1>("bracket")?;
    let counts = (about.states.len(), about.actions.len(), 2);
    if (values.ndim(), actions.ncols(), bracket.len()) != counts {
        return Err("its arrays do not fit its states and actions".into());
    }
    let axes = about.states.iter().map(SavedState::axis);
    let solution = Solution::try_from(SolutionParts {
        grid: Grid::new(axes.zip(values.shape().iter().copied()))?,
        actions: Actions::new(actions.view())?,
        discount_rate: about.discount_rate,
        values,
        policy: archive.array("policy")?,
        frontier: archive.array("exit")?,
        bracket: Interval::new(bracket[0], bracket[1]),
        sweeps: about.sweeps,
        stop: match about.stop {
            SavedStop::Converged => Stop::Converged,
            SavedStop::OutOfSweeps => Stop::OutOfSweeps,
            SavedStop::Interrupted => Stop::Interrupted,
        },
    })?;
    Ok((about, solution))
}

struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// The bytes of memory that are still free.
    room: u64,
}

impl Archive {
    fn array<T: ReadableElement + Clone, D: Dimension>(
        &mut self,
        name: &str,
    ) -> Fallible<Array<T, D>> {
        let entry = self.zip.index_for_name(&format!("{name}.npy"));
        let entry =
            entry.ok_or(format!("it is not a saved solution, since it has no array `{name}`"))?;
        self.entry(entry).map_err(|cause| format!("its array `{name}`: {cause}").into())
    }

    fn entry<T: ReadableElement + Clone, D: Dimension>(
        &mut self,
        entry: usize,
    ) -> Fallible<Array<T, D>> {
        // The reader allocates whatever a header claims, so the claim is checked first.
        let mut file = self.zip.by_index(entry)?;
        let shape = Header::from_reader(&mut file)?.shape;
        let bytes = shape.iter().fold(size_of::<T>() as u64, |n, &k| n.saturating_mul(k as u64));
        if bytes > file.size() {
            return Err("it is cut short, or holds another type of number".into());
        }
        drop(file);
        self.room = self.room.checked_sub(bytes).ok_or("it does not fit in the free memory")?;
        let array = Array::<T, D>::read_npy(self.zip.by_index(entry)?)?;
        Ok(if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() })
    }
}

/// The key of the problem file that the solution does not fit, and how.
fn difference(about: &About, solution: &Solution, problem: &Problem) -> Option<(String, String)> {
    fn names<T>(variables: &[T], name: impl Fn(&T) -> &String) -> String {
        variables.iter().map(|v| format!("`{}`", name(v))).collect::<Vec<_>>().join(", ")
    }
    let differ = |key: String, what: &str, saved: String, here: String| {
        let how = format!("{what} {} there, and {} here", excerpt(&saved), excerpt(&here));
        (saved != here).then_some((key, how))
    };
    let period = |period: Option<f64>| period.map_or("none".to_owned(), number);
    let states = || {
        let here = names(&problem.states, |state| &state.name);
        differ("state".into(), "the states are", names(&about.states, |state| &state.name), here)
    };
    let actions = || {
        let here = names(&problem.actions, |action| &action.name);
        differ("action".into(), "the actions are", names(&about.actions, |a| &a.name), here)
    };
    // A state without a range may be an angle that is simply never wrapped.
    let periods = || {
        let pairs = problem.states.iter().zip(solution.grid().axes()).enumerate();
        pairs.filter(|(_, (state, _))| state.axis.is_some()).find_map(|(index, (state, saved))| {
            let what = format!("the period of `{}` is", state.name);
            differ(format!("state.{index}"), &what, period(saved.period()), period(state.period()))
        })
    };
    let values = || {
        let pairs = problem.actions.iter().zip(&about.actions).enumerate();
        pairs.into_iter().find_map(|(index, (action, saved))| {
            let (key, what) = (format!("action.{index}"), format!("`{}` has labels", action.name));
            let labels = |labels: &[String]| format!("[{}]", labels.join(", "));
            let table = solution.actions().table();
            differ(key.clone(), &what, labels(&saved.labels), labels(&action.labels)).or_else(
                || Some((key, table.column(index).iter().find_map(|&u| forbidden(action, u))?)),
            )
        })
    };
    states().or_else(actions).or_else(periods).or_else(values)
}

/// Why `action` cannot take `value`, if it cannot.
fn forbidden(action: &Action, value: f64) -> Option<String> {
    let taken = format!("it takes {} = {}", action.name, number(value));
    if action.is_finite() {
        return action.matching(value).is_none().then(|| taken + ", " + &action.not_a_value());
    }
    let Axis { low, high, .. } = action.axis.filter(|axis| axis.period().is_none())?;
    let slack = 1e-9 * (high - low);
    (!(low - slack..=high + slack).contains(&value))
        .then(|| format!("{taken}, outside the range {} to {}", number(low), number(high)))
}
