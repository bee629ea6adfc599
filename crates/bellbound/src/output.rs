//! Results on standard output, and messages on standard error.

use std::fmt::{self, Display};
use std::io::{self, Write};

use serde::Serialize;

use crate::{Error, Result};

/// Prints a result and a line end. A reader that has gone away, like `head`, is no error.
pub fn print(result: impl Display) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match writeln!(out, "{result}").and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::input(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Prints a result as one JSON object.
pub fn print_json(result: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(result).map_err(Error::no_answer)?)
}

/// Writes a line to standard error.
pub fn message(text: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr().lock(), "{text}");
}

/// Tells the user of something that may change how they read the result.
pub fn warn(text: impl Display) {
    message(format_args!("warning: {}", printable(&text.to_string())));
}

/// `text` without the control characters that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `value` to `digits` significant digits, without trailing zeros.
pub fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits.saturating_sub(1)).parse().unwrap_or(value);
    if rounded == 0.0 {
        "0".to_owned()
    } else if (1e-4..1e12).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

/// `value` to six significant digits.
pub fn number(value: f64) -> String {
    significant(value, 6)
}

/// A positive `bound` to two significant digits, rounded up so that it still holds.
pub fn at_most(bound: f64) -> String {
    let unit = 10_f64.powf(bound.log10().floor() - 1.0);
    significant(if unit.is_normal() { (bound / unit).ceil() * unit } else { bound }, 2)
}

/// A whole number with its thousands apart, as in `1,500,000`.
pub fn count(value: usize) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// A count and a noun that takes an s in the plural, as in `1 row` and `2 rows`.
pub fn counted(value: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

/// Rows of text in aligned columns.
#[derive(Debug, Clone, Default)]
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with no rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a row. A header is a row like any other.
    pub fn row<C: Display>(&mut self, cells: impl IntoIterator<Item = C>) -> &mut Self {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell.to_string())).collect());
        self
    }

    /// Adds a row of a name and its value.
    pub fn field(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.row([name, &value.to_string()])
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut widths = vec![0; self.rows.iter().map(Vec::len).max().unwrap_or(0)];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let line = |row: &Vec<String>| {
            let pad = |(cell, width): (&String, &usize)| {
                cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
            };
            row.iter().zip(&widths).map(pad).collect::<String>().trim_end().to_owned()
        };
        f.write_str(&self.rows.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_keep_their_size() {
        let shown = [-502.790680351, 0.25, -0.0, 1.5e-7, 2e15].map(number);
        assert_eq!(shown, ["-502.791", "0.25", "0", "1.5e-7", "2e15"]);
        assert_eq!(counted(1_002_030, "row"), "1,002,030 rows");
    }

    #[test]
    fn columns_line_up_and_text_cannot_steer_the_terminal() {
        let mut table = Table::new();
        table.field("θ", 1).field("a\x1b[2J", "two");
        assert_eq!(table.to_string(), "θ      1\na [2J  two");
    }
}
