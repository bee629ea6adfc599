//! How a text file is laid out, judged from its first lines.

use super::cell::{is_missing, is_number};
use super::records::{BLANKS, Scanner, is_remark};
use crate::log::names::Spelling;

/// Delimiters, of which the earlier wins a tie: `1,5;2,5` has two numbers either way.
const DELIMITERS: [u8; 5] = [b';', b'\t', b'|', b',', BLANKS];
/// The lines that are looked at. The header must be among them.
pub const SAMPLE_LINES: usize = 1000;

#[derive(Debug)]
pub struct Dialect {
    pub delimiter: u8,
    /// The fields of a record, not counting empty ones at its end.
    pub width: usize,
    pub header: Option<Vec<String>>,
    /// The bytes and the lines before the first record of data.
    pub skipped: (usize, usize),
}

struct Line<'a> {
    text: &'a [u8],
    is_comment: bool,
    /// The bytes and the lines before it.
    start: (usize, usize),
}

impl<'a> Line<'a> {
    fn fields(&self, delimiter: u8) -> Vec<&'a [u8]> {
        let mut fields = Scanner::new(self.text, delimiter).record().unwrap_or_default();
        fields.truncate(
            fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1),
        );
        fields
    }

    fn numbers(&self, delimiter: u8) -> usize {
        self.fields(delimiter).into_iter().filter(|field| is_number(field)).count()
    }

    /// The line as a header. NumPy's may have another delimiter than its data.
    fn names(&self, delimiter: u8, width: usize) -> Vec<String> {
        let split = |delimiter: u8| {
            let mut names: Vec<String> = Vec::new();
            for field in self.fields(delimiter) {
                let name = String::from_utf8_lossy(field).replace("\"\"", "\"");
                match names.last_mut() {
                    Some(last) if delimiter == BLANKS && name.starts_with(['(', '[']) => {
                        *last += &format!(" {name}")
                    }
                    _ => names.push(name),
                }
            }
            names
        };
        let others = DELIMITERS.into_iter().filter(|_| self.is_comment);
        let mut splits = [delimiter].into_iter().chain(others).map(split);
        splits.find(|names| names.len() == width).unwrap_or_else(|| split(delimiter))
    }
}

/// The end of the record that starts `rest`, if a field in quotes carries it beyond `line`.
fn past_quoted_line_ends<'a>(line: &[u8], rest: &'a [u8]) -> Option<Scanner<'a>> {
    let is_open = |&delimiter: &u8| Scanner::new(line, delimiter).record().is_none();
    DELIMITERS.into_iter().filter(|_| line.contains(&b'"')).filter(is_open).find_map(|delimiter| {
        let mut scanner = Scanner::new(rest, delimiter);
        (scanner.record()?.len() > 1).then_some(scanner)
    })
}

fn lines(text: &[u8]) -> Vec<Line<'_>> {
    let (mut scanner, mut lines) = (Scanner::new(text, b','), Vec::new());
    while !scanner.rest.is_empty() && lines.len() < SAMPLE_LINES {
        let start = (text.len() - scanner.rest.len(), scanner.lines);
        let rest = scanner.rest;
        let mut line = scanner.line();
        if let Some(after) = past_quoted_line_ends(line, rest) {
            line = rest[..rest.len() - after.rest.len()].trim_ascii_end();
            scanner = Scanner { rest: after.rest, lines: start.1 + after.lines, ..scanner };
        }
        let marks = line.iter().take_while(|byte| b"#%".contains(byte)).count();
        if line.iter().any(|byte| !byte.is_ascii_whitespace() && !b",;|\"".contains(byte)) {
            lines.push(Line { text: &line[marks..], is_comment: marks > 0, start });
        }
    }
    lines
}

impl Dialect {
    /// The layout of the file that starts with `text`, whose header may have the `expected` names.
    pub fn of(text: &[u8], expected: &[String]) -> Self {
        let lines = lines(text);
        let sample: Vec<&Line<'_>> =
            lines.iter().rev().filter(|line| !line.is_comment).take(20).collect();
        let score = |&delimiter: &u8| {
            let split = sample.iter().filter(|line| line.fields(delimiter).len() > 1);
            let numbers: usize = split.clone().map(|line| line.numbers(delimiter)).sum();
            // Spaces also occur within fields, so they part them only if nothing else does.
            let usual =
                delimiter != BLANKS && numbers > 0 && 2 * split.clone().count() > sample.len();
            (usual, numbers, delimiter != BLANKS && split.count() > 0)
        };
        let delimiter = DELIMITERS.into_iter().rev().max_by_key(score).unwrap_or(b',');
        let with_numbers = sample.iter().filter(|line| line.numbers(delimiter) > 0);
        let mut widths: Vec<usize> =
            with_numbers.map(|line| line.fields(delimiter).len()).collect();
        widths.sort_unstable();
        let width = widths.get(widths.len() / 2).copied().unwrap_or(0);

        let has_values = |line: &Line<'_>| {
            let is_value = |field: &&[u8]| is_number(field) || field.len() > 1 && is_missing(field);
            !line.is_comment && line.fields(delimiter).iter().any(is_value)
        };
        // A damaged row must be refused later, and not passed over as a title or a comment.
        let is_row = |line: &Line<'_>| {
            let written = &text[line.start.0..];
            let is_marked_row = written[0] == b'#'
                && !is_remark(written)
                && line.numbers(delimiter) > 0
                && line.fields(delimiter).len() >= width;
            let is_broken = Scanner::new(line.text, delimiter).record().is_none();
            has_values(line) || is_marked_row || is_broken && !line.is_comment
        };
        let after = |line: usize| (line + 1..lines.len()).find(|&next| is_row(&lines[next]));
        let header = Self::header(&lines, delimiter, width, expected, after);
        let first = match header {
            Some(header) => after(header),
            None => lines.iter().position(|line| {
                let fields = line.fields(delimiter).len();
                is_row(line) && (2 * fields > width || fields == line.numbers(delimiter).max(1))
            }),
        };
        let header = header.map(|header| lines[header].names(delimiter, width));
        Self {
            delimiter,
            width: header.as_ref().map_or(width, Vec::len),
            header,
            skipped: first.map_or((text.len(), 0), |first| lines[first].start),
        }
    }

    /// The header's line. `after` gives the first line of values below another line.
    fn header(
        lines: &[Line<'_>],
        delimiter: u8,
        width: usize,
        expected: &[String],
        after: impl Fn(usize) -> Option<usize>,
    ) -> Option<usize> {
        let expected: std::collections::HashSet<String> =
            expected.iter().map(|name| Spelling::of(name).bare).collect();
        let fitness = |line: &Line<'_>| {
            // pandas numbers the columns that have no names.
            let names = line.names(delimiter, width);
            let numbered = names.iter().skip_while(|name| name.is_empty()).enumerate();
            let numbered =
                names.len() > 2 && numbered.clone().all(|(k, name)| *name == k.to_string());
            let is_data = !line.is_comment && line.numbers(delimiter) > 0 && !numbered;
            let known = names.iter().filter(|name| expected.contains(&Spelling::of(name).bare));
            let known = known.filter(|name| !is_data || !is_number(name.as_bytes())).count();
            (if is_data && known < 2 { 0 } else { known }, !is_data && names.len() >= width.max(1))
        };
        let fitness: Vec<(usize, bool)> = lines.iter().map(fitness).collect();
        let best = *fitness.iter().max().filter(|best| **best > (0, false))?;
        let first = fitness.iter().position(|fit| *fit == best)?;
        let is_row = |line: &Line<'_>| {
            !line.is_comment && line.numbers(delimiter) > 0 && line.fields(delimiter).len() == width
        };
        if best.0 == 0 && lines[..first].iter().any(is_row) {
            return None;
        }
        // A comment above the header may hold the same names.
        let rivals =
            (first..after(first).unwrap_or(lines.len())).filter(|&line| fitness[line] == best);
        rivals.clone().find(|&line| !lines[line].is_comment).or(rivals.max())
    }
}
