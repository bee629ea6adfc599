//! CSV and its kin, read a batch at a time and parsed on all cores.

use std::io::Read;

use rayon::prelude::*;

use super::cell::{Marks, Reading};
use super::dialect::{Dialect, SAMPLE_LINES};
use super::records::{BLANKS, Scanner, cuts, is_remark};
use super::timestamp::Clock;
use super::{Field, Origin, Request, Source, Tables, check_size, reserve, unreadable};
use crate::output::counted;
use crate::problem::LogSettings;
use crate::{Error, Result};

/// The bytes read at a time, and those parsed by one task.
const BATCH: usize = 1 << 22;
const PIECE: usize = 1 << 17;
/// The longest record.
const MAX_RECORD: usize = 1 << 24;

struct Delimited {
    file: String,
    stream: Box<dyn Read + Send>,
    /// What has been read of the file.
    head: Vec<u8>,
    dialect: Dialect,
    fields: Vec<Field>,
    has_names: bool,
    decimal: Option<u8>,
}

/// Appends a batch to `buffer`, and returns whether the file has ended.
fn fill(file: &str, stream: &mut impl Read, buffer: &mut Vec<u8>) -> Result<bool> {
    buffer.reserve(BATCH);
    let read = stream.take(BATCH as u64).read_to_end(buffer).map_err(|e| unreadable(file, e))?;
    Ok(read < BATCH)
}

pub fn open(
    file: String,
    bytes: impl Read + Send + 'static,
    settings: &LogSettings,
    expected: &[String],
) -> Result<Box<dyn Source>> {
    let mut stream = crate::text::decoded(bytes).map_err(|cause| unreadable(&file, cause))?;
    let mut head = Vec::new();
    let ended = fill(&file, &mut stream, &mut head)?;
    if head[..head.len().min(4096)].contains(&0) {
        let error = unreadable(&file, "it is not text, a NumPy file or Parquet");
        return Err(error.help("save it as one of those; UTF-16 text needs its byte-order mark"));
    }
    let whole_lines = if ended { Some(head.len()) } else { memchr::memrchr2(b'\n', b'\r', &head) };
    let whole_lines =
        whole_lines.ok_or_else(|| unreadable(&file, "its first line is over 4 MiB long"))?;
    let dialect = Dialect::of(&head[..whole_lines], expected);
    if dialect.skipped.0 == whole_lines {
        let message = match memchr::memchr2_iter(b'\n', b'\r', &head).nth(SAMPLE_LINES) {
            None => format!("{file} is empty: it has no rows of numbers"),
            Some(_) => format!("{file} has no rows of numbers in its first {SAMPLE_LINES} lines"),
        };
        return Err(Error::input(message).help("put a header first, and then the rows"));
    }
    let names = settings.header.as_ref().or(dialect.header.as_ref());
    let fields: Vec<Field> = match names {
        Some(names) => names
            .iter()
            .map(|name| Field { name: name.clone(), width: 1, is_array: false })
            .collect(),
        None => (1..=dialect.width)
            .map(|k| Field { name: format!("column {k}"), width: 1, is_array: false })
            .collect(),
    };
    let (has_names, decimal) = (names.is_some(), settings.decimal);
    Ok(Box::new(Delimited {
        file,
        stream: Box::new(stream),
        head,
        dialect,
        fields,
        has_names,
        decimal,
    }))
}

/// How to turn records into the rows of the tables.
struct Plan<'a> {
    dialect: &'a Dialect,
    fields: &'a [Field],
    /// For each field that is needed, how to read it, and its [`Reading::plain_below`].
    readings: Vec<Option<(Reading<'a>, f64)>>,
    /// The fields of each table.
    tables: Vec<Vec<usize>>,
}

/// What is wrong with a record, and the cure.
type Fault = (String, &'static str);

/// The rows of a stretch of the file. Lines and rows count from its start.
#[derive(Default)]
struct Piece {
    tables: Vec<Vec<f64>>,
    rows: usize,
    lines: usize,
    /// As in [`Origin`].
    breaks: Vec<(usize, usize)>,
    fault: Option<Fault>,
}

impl Plan<'_> {
    /// Reads a record into `row`, and returns whether any needed field has something in it.
    #[inline]
    fn record(&self, scanner: &mut Scanner<'_>, row: &mut [f64]) -> Result<bool, Fault> {
        let open_quote = || {
            (
                "a quote is not closed at the end of its field".to_owned(),
                "close it, and double any quote within",
            )
        };
        let ragged = |found: usize| {
            let message =
                format!("this row has {}, and not {}", counted(found, "field"), self.fields.len());
            (
                message,
                "give every row a field for each column, and quote a field that holds the delimiter",
            )
        };
        let (mut more, mut filled) = (true, false);
        for (index, (reading, value)) in self.readings.iter().zip(row).enumerate() {
            if !more {
                return Err(ragged(index));
            }
            if let Some((_, below)) = reading
                && let Some(plain) = scanner.plain_number(*below)
            {
                (*value, filled) = (plain, true);
            } else {
                let text = scanner.field().ok_or_else(open_quote)?;
                if let Some((reading, _)) = reading {
                    filled |= !text.is_empty();
                    *value = reading.value(text).ok_or_else(|| {
                        let (complaint, cure) = reading.complaint(text);
                        (format!("`{}` holds {complaint}", self.fields[index].name), cure)
                    })?;
                }
            }
            more = scanner.more();
        }
        if more {
            let extra = scanner.record().ok_or_else(open_quote)?;
            if extra.iter().any(|field| !field.is_empty()) {
                return Err(ragged(self.fields.len() + extra.len()));
            }
        }
        Ok(filled)
    }

    /// Whether `line` is blank, a comment, or the header again, as where files were joined.
    #[cold]
    fn is_no_data(&self, line: &[u8]) -> bool {
        let fields = Scanner::new(line, self.dialect.delimiter).record().unwrap_or_default();
        let names = self.dialect.header.iter().flatten().map(String::as_bytes);
        match line.trim_ascii_start() {
            [] | [0x1a] => true,
            text @ [b'#', ..] if is_remark(text) || fields.len() < self.fields.len() => true,
            _ if fields.is_empty() => false,
            _ => fields.iter().all(|field| field.is_empty()) || names.eq(fields.iter().copied()),
        }
    }

    fn piece(&self, text: &[u8]) -> Piece {
        let mut scanner = Scanner::new(text, self.dialect.delimiter);
        let expected_rows = text.len() / (8 * self.fields.len());
        let tables =
            self.tables.iter().map(|fields| Vec::with_capacity(expected_rows * fields.len()));
        let mut piece = Piece { tables: tables.collect(), ..Piece::default() };
        let (mut row, mut next_line) = (vec![0.0; self.fields.len()], usize::MAX);
        while let Some(&first) = scanner.rest.first() {
            if matches!(first, b'\n' | b'\r') {
                scanner.more();
                continue;
            }
            let mut start = scanner;
            let line = start.lines;
            let outcome = self.record(&mut scanner, &mut row);
            if (first == b'#' || !matches!(outcome, Ok(true))) && self.is_no_data(start.line()) {
                scanner = start;
                continue;
            }
            if let Err(fault) = outcome {
                return Piece { lines: line, fault: Some(fault), ..piece };
            }
            if line != next_line {
                piece.breaks.push((piece.rows, line));
            }
            next_line = line + 1;
            piece.rows += 1;
            for (table, fields) in piece.tables.iter_mut().zip(&self.tables) {
                table.extend(fields.iter().map(|&field| row[field]));
            }
        }
        Piece { lines: scanner.lines, ..piece }
    }
}

fn plan<'a>(
    dialect: &'a Dialect,
    fields: &'a [Field],
    decimal: Option<u8>,
    text: &[u8],
    requests: &[Request<'a>],
) -> Plan<'a> {
    let mut scanner = Scanner::new(&text[..text.len().min(PIECE)], dialect.delimiter);
    let records = std::iter::from_fn(|| (!scanner.rest.is_empty()).then(|| scanner.record())?);
    let mut sample: Vec<_> =
        records.take(SAMPLE_LINES).filter(|r| r.len() >= fields.len()).collect();
    // The last record may have been cut.
    sample.truncate(sample.len().saturating_sub(usize::from(text.len() > PIECE)));
    let cells = |field: usize| sample.iter().map(move |record| record[field]);
    let wanted = || requests.iter().flatten();
    let of_file = Marks::of(wanted().flat_map(|(column, _)| cells(column.field)));
    let mut readings = vec![None; fields.len()];
    for &(column, kind) in wanted() {
        let cells: Vec<&[u8]> = cells(column.field).collect();
        let marks = decimal.map(Marks::only).or(Marks::of(cells.iter().copied())).or(of_file);
        let commas = dialect.delimiter == b';' && cells.iter().any(|cell| cell.contains(&b','));
        let marks = marks.unwrap_or(Marks { point: false, comma: commas });
        let times = if matches!(kind, super::Kind::Time { .. }) { &cells[..] } else { &[] };
        let reading = Reading { kind, marks, clock: Clock::like(times) };
        readings[column.field].get_or_insert((reading, reading.plain_below()));
    }
    let tables = requests.iter().map(|request| request.iter().map(|(c, _)| c.field).collect());
    Plan { dialect, fields, readings, tables: tables.collect() }
}

/// Adds `pieces` to `all`. `line` is that on which the first starts.
fn append(all: &mut Tables, line: &mut usize, pieces: Vec<Piece>) -> Result<()> {
    for piece in pieces {
        let file = &all.origin.file;
        if let Some((message, cure)) = piece.fault {
            return Err(
                Error::input(format!("{file} line {}: {message}", *line + piece.lines)).help(cure)
            );
        }
        check_size(file, all.tables.iter().chain(&piece.tables).map(Vec::len).sum())?;
        for (table, more) in all.tables.iter_mut().zip(&piece.tables) {
            reserve(file, table, more.len())?;
            table.extend_from_slice(more);
        }
        all.origin.lines.extend(piece.breaks.iter().map(|(row, at)| (all.rows + row, *line + at)));
        all.rows += piece.rows;
        *line += piece.lines;
    }
    Ok(())
}

impl Source for Delimited {
    fn format(&self) -> String {
        let delimiter = match self.dialect.delimiter {
            b';' => "semicolons",
            b'\t' => "tabs",
            b'|' => "bars",
            BLANKS => "spaces",
            _ => "commas",
        };
        format!("text separated by {delimiter}")
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn has_names(&self) -> bool {
        self.has_names
    }

    fn read(&mut self, requests: &[Request<'_>]) -> Result<Tables> {
        let Self { file, stream, dialect, .. } = self;
        let mut text = std::mem::take(&mut self.head);
        let mut ended = text.len() < BATCH;
        text.drain(..dialect.skipped.0);
        let plan = plan(dialect, &self.fields, self.decimal, &text, requests);
        let origin = Origin { file: file.clone(), lines: Vec::new() };
        let mut all = Tables { rows: 0, tables: vec![Vec::new(); requests.len()], origin };
        let (mut line, mut next, mut parsed) = (dialect.skipped.1 + 1, Vec::new(), Vec::new());
        loop {
            let mut ends = [vec![0], cuts(&text, dialect.delimiter, PIECE)].concat();
            let overlong = text.len() - ends[ends.len() - 1] > MAX_RECORD;
            ends.extend((ended && !overlong).then_some(text.len()));
            next.clear();
            next.extend_from_slice(&text[ends[ends.len() - 1]..]);
            // One task stores the last batch and reads the next, while the others parse this one.
            let (next_ended, pieces) = rayon::join(
                || {
                    append(&mut all, &mut line, parsed)?;
                    if ended { Ok(true) } else { fill(file, stream, &mut next) }
                },
                || {
                    ends.par_windows(2)
                        .with_max_len(1)
                        .map(|end| plan.piece(&text[end[0]..end[1]]))
                        .collect()
                },
            );
            let next_ended = next_ended?;
            if ended || overlong {
                append(&mut all, &mut line, pieces)?;
                let too_long = || {
                    unreadable(
                        file,
                        format!("line {line} is over 16 MiB long, or leaves a quote open"),
                    )
                };
                return if overlong { Err(too_long()) } else { Ok(all) };
            }
            (ended, parsed) = (next_ended, pieces);
            std::mem::swap(&mut text, &mut next);
        }
    }
}
