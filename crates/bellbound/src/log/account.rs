//! How a log was read, for reports.

use serde::Serialize;

use crate::output::{self, Table, count, counted, number};

/// How a log was read.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Account {
    /// The file.
    pub file: String,
    /// Its format, in words.
    pub format: String,
    /// Its rows of data.
    pub rows: usize,
    /// The rows whose action has a known outcome.
    pub steps: usize,
    /// The episodes that have a step.
    pub episodes: usize,
    /// The steps that end the return.
    pub terminals: usize,
    /// The usual time between rows.
    pub time_step: Option<f64>,
    /// Whether next states come from the following row, for want of columns of their own.
    pub next_from_following_row: bool,
    /// The columns that were used.
    pub columns: Vec<ColumnUse>,
    /// What else a reader should know.
    pub notes: Vec<String>,
}

/// The columns that one thing was read from.
#[derive(Debug, Clone, Serialize)]
pub struct ColumnUse {
    /// The thing, such as `states` or `time`.
    pub role: &'static str,
    /// The columns, as the file names them.
    pub columns: Vec<String>,
}

impl Account {
    /// Notes something that the user should hear of at once.
    pub(super) fn warn(&mut self, note: String) {
        output::warn(&note);
        self.notes.push(note);
    }

    /// The essentials, on one line.
    pub fn summary(&self) -> String {
        let (file, steps) = (&self.file, counted(self.steps, "step"));
        if !self.next_from_following_row {
            return format!("{file}: {steps}");
        }
        format!(
            "{file}: {steps} in {}, next states from the following row",
            counted(self.episodes, "episode")
        )
    }

    /// All of it, as names and values.
    pub fn table(&self) -> Table {
        let mut table = Table::new();
        table.field(
            "log",
            format!("{} ({}, {})", self.file, counted(self.rows, "row"), self.format),
        );
        for ColumnUse { role, columns } in &self.columns {
            table.field(role, columns.join(", "));
            if *role == "states" && self.next_from_following_row {
                table.field("next states", "the following row of the same episode");
            }
        }
        let (steps, episodes) = (count(self.steps), counted(self.episodes, "episode"));
        table.field("steps", format!("{steps} in {episodes}, {} terminal", count(self.terminals)));
        if let Some(step) = self.time_step {
            table.field("time step", number(step));
        }
        self.notes.iter().fold(&mut table, |table, note| table.field("note", note));
        table
    }
}
