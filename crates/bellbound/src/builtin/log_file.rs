//! A sampled log, as CSV or as a NumPy archive.

use std::io::{self, Seek, Write};

use ndarray::{Array2, ArrayView2, Axis, CowArray, Ix2};
use ndarray_npy::{NpzWriter, WriteNpzError};
use rayon::prelude::*;
use sim::{ContinuousFacts, DiscreteFacts, State, Trajectories, Transitions};

use crate::{Error, Result};

/// An array of an archive, which in CSV is one column or several.
struct Field<'a> {
    array: &'static str,
    columns: Vec<String>,
    values: CowArray<'a, f64, Ix2>,
}

/// The columns of a log.
pub struct LogFile<'a> {
    fields: Vec<Field<'a>>,
}

fn names(states: &[State], suffix: &str) -> Vec<String> {
    states.iter().map(|state| format!("{}{suffix}", state.name)).collect()
}

impl<'a> LogFile<'a> {
    /// One transition a row, numbered by episode if those have `episode_rows` rows.
    pub fn of_transitions(
        log: &'a Transitions<'_>,
        facts: &DiscreteFacts,
        episode_rows: Option<usize>,
    ) -> Self {
        let mut file = Self { fields: Vec::new() };
        if let Some(length) = episode_rows {
            let episodes = Array2::from_shape_fn((log.rows(), 1), |(row, _)| (row / length) as f64);
            file.push("episode", vec!["episode".into()], episodes);
        }
        file.push("observations", names(&facts.states, ""), log.states());
        file.push("actions", vec![facts.action.name.clone()], log.actions());
        file.push("rewards", vec!["r".into()], log.rewards().insert_axis(Axis(1)));
        file.push("next_observations", names(&facts.states, "_next"), log.next_states());
        file
    }

    /// One timed state a row. An episode's last row repeats the action and the reward before it.
    pub fn of_trajectories(log: &Trajectories, facts: &ContinuousFacts) -> Result<Self> {
        let (rows, width) = (log.rows(), facts.states.len());
        let [mut episodes, mut times, mut actions, mut rewards] =
            [(); 4].map(|()| Vec::with_capacity(rows));
        let mut states = Vec::with_capacity(rows * width);
        for (number, episode) in log.episodes().enumerate() {
            states.extend_from_slice(episode.states);
            episodes.resize(states.len() / width, number as f64);
            times.push(0.0);
            times.extend(episode.durations.iter().scan(0.0, |time, duration| {
                *time += duration;
                Some(*time)
            }));
            actions.extend_from_slice(episode.actions);
            actions.push(episode.actions.last().copied().unwrap_or(facts.action.axis.low));
            rewards.extend_from_slice(episode.rewards);
            rewards.push(episode.rewards.last().copied().unwrap_or(0.0));
        }
        let mut file = Self { fields: Vec::new() };
        for (array, columns, values) in [
            ("episode", vec!["episode".into()], episodes),
            ("t", vec!["t".into()], times),
            ("observations", names(&facts.states, ""), states),
            ("actions", vec![facts.action.name.clone()], actions),
            ("rewards", vec!["r".into()], rewards),
        ] {
            let values = Array2::from_shape_vec((rows, columns.len()), values);
            file.push(array, columns, values.map_err(Error::no_answer)?);
        }
        Ok(file)
    }

    fn push(
        &mut self,
        array: &'static str,
        columns: Vec<String>,
        values: impl Into<CowArray<'a, f64, Ix2>>,
    ) {
        self.fields.push(Field { array, columns, values: values.into() });
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.fields[0].values.nrows()
    }

    /// The names of the columns in CSV.
    pub fn columns(&self) -> Vec<&str> {
        self.fields.iter().flat_map(|field| &field.columns).map(String::as_str).collect()
    }

    /// The names of the arrays in an archive.
    pub fn arrays(&self) -> Vec<&str> {
        self.fields.iter().map(|field| field.array).collect()
    }

    /// Writes CSV, with each number in the fewest digits that read back exactly.
    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        const NUMBERS_A_CHUNK: usize = 1 << 15;
        const CHUNKS_AT_ONCE: usize = 32;
        writeln!(out, "{}", self.columns().join(","))?;
        let tables: Vec<_> = self.fields.iter().map(|field| field.values.view()).collect();
        let chunk = NUMBERS_A_CHUNK.div_ceil(self.columns().len());
        let firsts: Vec<usize> = (0..self.rows()).step_by(chunk).collect();
        for firsts in firsts.chunks(CHUNKS_AT_ONCE) {
            let text = |&first: &usize| lines(&tables, first..self.rows().min(first + chunk));
            let texts: Vec<Vec<u8>> = firsts.par_iter().map(text).collect();
            texts.iter().try_for_each(|text| out.write_all(text))?;
        }
        Ok(())
    }

    /// Writes an archive in the layout of D4RL.
    pub fn write_npz(&self, out: impl Write + Seek) -> Result<(), WriteNpzError> {
        let mut archive = NpzWriter::new(out);
        for Field { array, values, .. } in &self.fields {
            match *array {
                "episode" => archive.add_array(*array, &values.column(0).mapv(|n| n as i64)),
                "t" | "rewards" => archive.add_array(*array, &values.column(0)),
                _ => archive.add_array(*array, values),
            }?;
        }
        archive.finish().map(drop)
    }
}

fn lines(tables: &[ArrayView2<'_, f64>], rows: std::ops::Range<usize>) -> Vec<u8> {
    let (mut text, mut digits) = (Vec::new(), zmij::Buffer::new());
    for row in rows {
        for table in tables {
            for column in 0..table.ncols() {
                let number = digits.format(table[[row, column]]);
                text.extend_from_slice(number.strip_suffix(".0").unwrap_or(number).as_bytes());
                text.push(b',');
            }
        }
        text.pop();
        text.push(b'\n');
    }
    text
}
