//! A log's rows as tables of numbers, with each episode's rows together.

use std::collections::HashMap;
use std::path::Path;

use ndarray::Array2;
use rayon::prelude::*;

use super::formats::{self, Column, Kind, Origin, Request, Source};
use super::layout::{self, Layout};
use super::names::Names;
use crate::problem::{Action, Mark, Problem};
use crate::{Error, Result};

/// Some of a log's columns, row by row. A missing value is NaN.
#[derive(Debug, Clone, Default)]
pub struct Block {
    pub values: Vec<f64>,
    pub names: Vec<String>,
}

impl Block {
    #[inline]
    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// Whether the log has these columns.
    #[inline]
    pub fn exists(&self) -> bool {
        !self.names.is_empty()
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width()..][..self.width()]
    }

    /// Whether the row's flag is set. A blank or absent one is not.
    #[inline]
    pub fn flag(&self, row: usize) -> bool {
        self.values.get(row) == Some(&1.0)
    }

    /// The position among `values` of the first that is not finite, in a row that `matters`.
    pub fn first_gap(&self, matters: impl Fn(usize) -> bool + Sync) -> Option<usize> {
        const CHUNK: usize = 1 << 14;
        self.values.par_chunks(CHUNK).enumerate().find_map_first(|(chunk, values)| {
            if values.iter().fold(true, |all, value| all & value.is_finite()) {
                return None;
            }
            let mut positions = chunk * CHUNK..chunk * CHUNK + values.len();
            positions.find(|&at| !self.values[at].is_finite() && matters(at / self.width()))
        })
    }
}

/// A table of what `values` gives for each of `rows`.
pub fn gather<'a>(
    rows: &[usize],
    width: usize,
    values: impl Fn(usize) -> &'a [f64] + Sync,
) -> Array2<f64> {
    let mut table = vec![0.0; rows.len() * width];
    let places = table.par_chunks_exact_mut(width).zip(rows);
    places.for_each(|(place, &row)| place.iter_mut().zip(values(row)).for_each(|(a, b)| *a = *b));
    Array2::from_shape_vec((rows.len(), width), table).expect("rows are whole")
}

#[derive(Debug)]
pub struct Rows {
    pub count: usize,
    pub format: String,
    pub states: Block,
    pub next_states: Block,
    pub actions: Block,
    /// The columns that the reward is made from.
    pub reward: Block,
    pub time: Block,
    pub episode: Block,
    pub terminal: Block,
    pub truncated: Block,
    pub policies: Vec<Block>,
    pub origin: Origin,
    /// If episodes were interleaved, the row of the file that each row was.
    pub order: Option<Vec<usize>>,
}

/// Opens a file whose columns must have names.
pub fn open(problem: &Problem, path: &Path) -> Result<Box<dyn Source>> {
    let source = formats::open(path, &problem.log, &layout::expected_names(problem))?;
    if source.has_names() {
        return Ok(source);
    }
    let (file, columns) = (formats::file_name(path), source.fields().len());
    let mut example = layout::expected_names(problem);
    if columns > example.len() {
        example.push("reward".to_owned());
    }
    if columns == example.len() + problem.states.len() {
        example.extend(problem.states.iter().map(|state| format!("{}_next", state.name)));
    }
    let message = format!("{file} has no header to say what its {columns} columns hold");
    Err(Error::input(message)
        .help(format!("name them in their order under [log], as in `header = {example:?}`")))
}

fn kind(action: &Action) -> Kind<'_> {
    if action.labels.is_empty() { Kind::Number } else { Kind::Label(action) }
}

impl Rows {
    pub fn read(problem: &Problem, path: &Path) -> Result<Self> {
        let mut source = open(problem, path)?;
        let (file, fields) = (formats::file_name(path), source.fields().to_vec());
        let layout = Layout::of(problem, &Names::new(&file, &fields))?;
        let all = |columns: &[Column], kind| columns.iter().map(|&column| (column, kind)).collect();
        let actions = |columns: &[Column]| {
            columns.iter().copied().zip(problem.actions.iter().map(kind)).collect()
        };
        let required = matches!(problem.log.time, Mark::Named(_));
        let mut requests: Vec<Request<'_>> = vec![
            all(&layout.states, Kind::Number),
            all(&layout.next_states, Kind::Number),
            actions(&layout.actions),
            all(layout.time.as_slice(), Kind::Time { required }),
            all(layout.episode.as_slice(), Kind::Identity),
            all(layout.terminal.as_slice(), Kind::Number),
            all(layout.truncated.as_slice(), Kind::Number),
            all(&layout.reward, Kind::Number),
        ];
        requests.extend(layout.policies.iter().map(|columns| actions(columns)));
        let read = source.read(&requests)?;
        if read.rows == 0 {
            return Err(Error::input(format!("{file} is empty: it has no rows")));
        }
        let mut blocks = read.tables.into_iter().zip(&requests).map(|(values, request)| Block {
            values,
            names: request.iter().map(|(column, _)| column.name(&fields)).collect(),
        });
        let mut next = || blocks.next().unwrap_or_default();
        let mut rows = Self {
            states: next(),
            next_states: next(),
            actions: next(),
            time: next(),
            episode: next(),
            terminal: next(),
            truncated: next(),
            reward: next(),
            policies: blocks.collect(),
            count: read.rows,
            format: source.format(),
            origin: read.origin,
            order: None,
        };
        rows.require(&rows.episode, |_| true)?;
        rows.check_flags(&rows.terminal, "terminal")?;
        rows.check_flags(&rows.truncated, "truncated")?;
        rows.gather_episodes();
        Ok(rows)
    }

    /// Whether a column tells two or more episodes apart.
    pub fn numbers_episodes(&self) -> bool {
        self.episode.values.first() != self.episode.values.last()
    }

    /// Where a row is in the file.
    pub fn place(&self, row: usize) -> String {
        self.origin.place(self.order.as_ref().map_or(row, |order| order[row]))
    }

    /// A complaint about one row.
    pub fn error(&self, row: usize, message: impl std::fmt::Display) -> Error {
        Error::input(format!("{}: {message}", self.place(row)))
    }

    /// Refuses a missing or infinite value in a row that `matters`.
    pub fn require(&self, block: &Block, matters: impl Fn(usize) -> bool + Sync) -> Result<()> {
        let Some(at) = block.first_gap(matters) else { return Ok(()) };
        let what =
            if block.values[at].is_nan() { "is missing (blank or NaN)" } else { "is infinite" };
        let error =
            self.error(at / block.width(), format!("`{}` {what}", block.names[at % block.width()]));
        Err(error.help("fill it in, or remove the row and mark the one before it as truncated"))
    }

    fn check_flags(&self, flags: &Block, key: &str) -> Result<()> {
        match flags.values.iter().position(|&flag| flag != 0.0 && flag != 1.0 && !flag.is_nan()) {
            None => Ok(()),
            Some(row) => Err(self
                .error(
                    row,
                    format!(
                        "`{}` holds {}, which is not a flag",
                        flags.names[0], flags.values[row]
                    ),
                )
                .help(format!(
                    "write 0 or 1, or set `{key} = false` under [log] if it means something else"
                ))),
        }
    }

    /// Puts the rows of each episode together, in the order in which episodes first appear.
    fn gather_episodes(&mut self) {
        let ids = &self.episode.values;
        if ids.is_sorted() {
            return;
        }
        let (mut numbers, mut episodes) = (HashMap::new(), Vec::with_capacity(self.count));
        for run in ids.chunk_by(|a, b| a == b) {
            let fresh = numbers.len() as u32;
            episodes.resize(
                episodes.len() + run.len(),
                *numbers.entry(run[0].to_bits()).or_insert(fresh),
            );
        }
        if episodes.is_sorted() {
            return;
        }
        let mut order: Vec<usize> = (0..self.count).collect();
        order.par_sort_by_key(|&row| episodes[row]);
        let Self {
            states, next_states, actions, reward, time, episode, terminal, truncated, ..
        } = self;
        let mut blocks =
            vec![states, next_states, actions, reward, time, episode, terminal, truncated];
        blocks.extend(&mut self.policies);
        for block in blocks.into_iter().filter(|block| block.exists()) {
            let table = gather(&order, block.width(), |row| block.row(row));
            block.values = table.into_raw_vec_and_offset().0;
        }
        self.order = Some(order);
    }
}
