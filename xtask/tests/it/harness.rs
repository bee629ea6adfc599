//! Runs sweeps in a folder of their own, and reads what they write.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use bellbound::output::{Table, significant};

pub type Row = HashMap<String, String>;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A sweep into this folder, with `arguments` split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
        command.current_dir(self.0.path()).args(["sweep", "--out", "."]).args(arguments.split(' '));
        command
    }

    /// The standard output and error of a sweep that must end with `status`.
    #[track_caller]
    pub fn ending(&self, status: i32, arguments: &str) -> [String; 2] {
        let output = self.command(arguments).output().unwrap();
        let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{arguments}: {}", texts[1]);
        texts
    }

    #[track_caller]
    pub fn sweep(&self, arguments: &str) -> [String; 2] {
        self.ending(0, arguments)
    }

    pub fn rows(&self, name: &str) -> Vec<Row> {
        let mut reader = csv::Reader::from_path(self.path(name)).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }

    /// The fitted order of `quantity` in one series.
    #[track_caller]
    pub fn order(&self, system: &str, variant: &str, quantity: &str) -> f64 {
        let is_it = |row: &Row| {
            [&row["system"], &row["variant"], &row["quantity"]] == [system, variant, quantity]
        };
        self.rows("orders.csv").into_iter().find(is_it).unwrap()["order"].parse().unwrap()
    }

    /// These `columns` of every case, to so many `digits` that processors agree on them. A factor
    /// near 1 is shown by what it lacks, and what is no more than rounding as 0.
    pub fn table(&self, columns: &str, digits: usize) -> String {
        let mut table = Table::new();
        table.row(columns.split(' '));
        for row in self.rows("cases.csv") {
            table.row(columns.split(' ').map(|column| {
                let text = &row[column.trim_start_matches("1-")];
                // The nudge settles a tie, such as 0.125 to two digits.
                let round = |value: f64| significant(value * (1.0 + 1e-6), digits);
                match text.parse::<f64>() {
                    Ok(value) if column == "delta" => significant(value, 5),
                    Ok(value) if column.starts_with("1-") => round(1.0 - value),
                    Ok(value) if value.abs() < 1e-6 => "0".into(),
                    Ok(value) if text.contains('.') => round(value),
                    _ if text.is_empty() => "-".into(),
                    _ => text.clone(),
                }
            }));
        }
        table.to_string()
    }
}
