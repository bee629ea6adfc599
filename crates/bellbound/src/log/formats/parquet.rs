//! Parquet files, with flat columns and list columns.

use std::fs::File;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;

use super::arrays::{Arrays, Binary, Flaw, Storage};
use super::cell::{Reading, whole_number};
use super::timestamp::seconds_in;
use super::{Field, Kind, Source, unreadable};
use crate::Result;

/// Rows decoded at a time.
const BATCH: usize = 8192;

fn damaged(cause: impl std::fmt::Display) -> Flaw {
    format!("is damaged, or packed in a way that cannot be read: {cause}")
}

/// Runs the decoder, which panics on some damaged files.
fn guarded<T>(decode: impl FnOnce() -> Result<T, Flaw>) -> Result<T, Flaw> {
    crate::error::without_panic(decode).unwrap_or_else(|| Err(damaged("its pages make no sense")))
}

struct Parquet {
    storage: Storage,
    metadata: ParquetMetaData,
    /// The seconds in one unit of each field, for times.
    units: Vec<Option<f64>>,
}

enum Cell<'a> {
    Real(f64),
    Whole(i128),
    Bytes(&'a [u8]),
}

fn walk<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    batch: usize,
    cell: impl Fn(&T::T) -> Cell<'_>,
    visit: &mut impl FnMut(bool, Option<Cell<'_>>) -> Result<bool, Flaw>,
) -> Result<bool, Flaw> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        let (_, _, levels) = reader
            .read_records(batch, Some(&mut definitions), Some(&mut repetitions), &mut values)
            .map_err(damaged)?;
        if levels == 0 {
            return Ok(true);
        }
        let mut present = values.iter();
        for level in 0..levels {
            let found = match definitions.get(level) {
                Some(&depth) if depth < column.repeated_ancestor_def_level() => None,
                Some(&depth) if depth < column.max_def_level() => Some(Cell::Real(f64::NAN)),
                _ => present.next().map(&cell),
            };
            if !visit(repetitions.get(level).is_none_or(|&depth| depth == 0), found)? {
                return Ok(false);
            }
        }
        definitions.clear();
        repetitions.clear();
        values.clear();
    }
}

impl Parquet {
    /// Hands `visit` a field's values in order, each with whether it starts a row, until it
    /// returns false. A missing or empty list comes as a row with no value.
    fn each_value(
        &self,
        field: usize,
        batch: usize,
        mut visit: impl FnMut(bool, Option<Cell<'_>>) -> Result<bool, Flaw>,
    ) -> Result<(), Flaw> {
        let file: Arc<File> = Arc::new(self.storage.open().map_err(damaged)?);
        let column = self.metadata.file_metadata().schema_descr().column(field);
        let unsigned =
            matches!(column.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
        let half = matches!(column.logical_type_ref(), Some(LogicalType::Float16));
        let decimal = column.converted_type() == ConvertedType::DECIMAL;
        let signed = |bytes: &[u8]| {
            let sign = -i128::from(bytes.first().is_some_and(|&byte| byte >= 0x80));
            bytes.iter().fold(sign, |sum, &byte| sum << 8 | i128::from(byte))
        };
        for group in self.metadata.row_groups() {
            let pages = SerializedPageReader::new(
                file.clone(),
                group.column(field),
                group.num_rows() as usize,
                None,
            );
            let (c, visit) = (&*column, &mut visit);
            let more = match get_column_reader(column.clone(), Box::new(pages.map_err(damaged)?)) {
                ColumnReader::BoolColumnReader(r) => {
                    walk(r, c, batch, |&v| Cell::Whole(v.into()), visit)
                }
                ColumnReader::FloatColumnReader(r) => {
                    walk(r, c, batch, |&v| Cell::Real(v.into()), visit)
                }
                ColumnReader::DoubleColumnReader(r) => walk(r, c, batch, |&v| Cell::Real(v), visit),
                ColumnReader::Int32ColumnReader(r) => walk(
                    r,
                    c,
                    batch,
                    |&v| Cell::Whole(if unsigned { (v as u32).into() } else { v.into() }),
                    visit,
                ),
                ColumnReader::Int64ColumnReader(r) => walk(
                    r,
                    c,
                    batch,
                    |&v| Cell::Whole(if unsigned { (v as u64).into() } else { v.into() }),
                    visit,
                ),
                ColumnReader::Int96ColumnReader(r) => {
                    walk(r, c, batch, |v| Cell::Whole(v.to_nanos().into()), visit)
                }
                ColumnReader::ByteArrayColumnReader(r) => walk(
                    r,
                    c,
                    batch,
                    |v| if decimal { Cell::Whole(signed(v.data())) } else { Cell::Bytes(v.data()) },
                    visit,
                ),
                ColumnReader::FixedLenByteArrayColumnReader(r) => walk(
                    r,
                    c,
                    batch,
                    |v| match *v.data() {
                        [low, high] if half => {
                            Cell::Real(half::f16::from_le_bytes([low, high]).into())
                        }
                        _ if decimal => Cell::Whole(signed(v.data())),
                        _ => Cell::Bytes(v.data()),
                    },
                    visit,
                ),
            };
            if !more? {
                break;
            }
        }
        Ok(())
    }

    /// The length of the first list that has one.
    fn width(&self, field: usize) -> Result<usize, Flaw> {
        let mut width = 0;
        self.each_value(field, 1, |starts_row, cell| {
            let more = !starts_row || width == 0;
            width += usize::from(more && cell.is_some());
            Ok(more)
        })?;
        Ok(width)
    }
}

impl Arrays for Parquet {
    fn rows(&self, _field: usize) -> Result<usize, Flaw> {
        usize::try_from(self.metadata.file_metadata().num_rows()).map_err(damaged)
    }

    fn load(&self, field: usize, kinds: &[Kind<'_>], values: &mut Vec<f64>) -> Result<(), Flaw> {
        let column = self.metadata.file_metadata().schema_descr().column(field);
        let divisor = 10_f64.powi(column.type_scale().max(0));
        let (width, all_rows) = (kinds.len(), self.rows(field)?);
        let (mut rows, mut readings, mut first_time) = (0, vec![None; width], None);
        let ragged = |rows: usize| {
            format!("has a list in row {} whose length is not {width}", rows.max(1) - 1)
        };
        guarded(|| {
            self.each_value(field, BATCH, |starts_row, cell| {
                if starts_row != (values.len() == rows * width) {
                    return Err(ragged(rows));
                }
                rows += usize::from(starts_row);
                let element = values.len() + width - rows * width;
                match (cell, self.units[field]) {
                    (None, _) => values.resize(rows * width, f64::NAN),
                    (Some(Cell::Real(value)), _) => values.push(value),
                    (Some(Cell::Whole(ticks)), Some(unit)) => {
                        values.push((ticks - *first_time.get_or_insert(ticks)) as f64 * unit);
                    }
                    (Some(Cell::Whole(value)), None) => {
                        values.push(whole_number(value, kinds[element]) / divisor)
                    }
                    (Some(Cell::Bytes(text)), _) => {
                        let reading = readings[element]
                            .get_or_insert_with(|| Reading::like(kinds[element], text));
                        values.push(reading.in_row(text, rows - 1)?);
                    }
                }
                Ok(rows <= all_rows)
            })
        })?;
        if values.len() == rows * width { Ok(()) } else { Err(ragged(rows)) }
    }
}

/// A column's name, without the levels that only make it a list.
fn name(column: &ColumnDescriptor) -> String {
    let parts = column.path().parts();
    let list = parts.iter().skip(1).position(|part| matches!(&part[..], "list" | "array" | "bag"));
    parts[..list.map_or(parts.len(), |list| list + 1)].join(".")
}

/// The seconds in one unit of a column of times. Only pandas's own notes mark a duration.
fn unit(column: &ColumnDescriptor, pandas: &serde_json::Value) -> Option<f64> {
    let of = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => "ms",
        TimeUnit::MICROS => "us",
        TimeUnit::NANOS => "ns",
    };
    seconds_in(match column.logical_type_ref() {
        Some(LogicalType::Timestamp(stamp)) => of(&stamp.unit),
        Some(LogicalType::Time(time)) => of(&time.unit),
        Some(LogicalType::Date) => "D",
        _ if column.physical_type() == Type::INT96 => "ns",
        _ => {
            let notes =
                pandas["columns"].as_array()?.iter().find(|c| c["field_name"] == column.name())?;
            notes["numpy_type"].as_str()?.strip_prefix("timedelta64[")?.strip_suffix(']')?
        }
    })
}

pub fn open(file: String, storage: Storage) -> Result<Box<dyn Source>> {
    let metadata = guarded(|| {
        ParquetMetaDataReader::new()
            .parse_and_finish(&storage.open().map_err(damaged)?)
            .map_err(damaged)
    });
    let metadata = metadata
        .map_err(|flaw| unreadable(&file, format!("it {flaw}")).help("copy or export it again"))?;
    let columns = metadata.file_metadata().schema_descr().columns().to_vec();
    let mut notes = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let pandas = notes.find(|note| note.key == "pandas").and_then(|note| note.value.as_ref());
    let pandas = pandas.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let units = columns.iter().map(|column| unit(column, &pandas)).collect();
    let arrays = Parquet { storage, metadata, units };
    let field = |(index, column): (usize, &Arc<ColumnDescriptor>)| Field {
        name: name(column),
        is_array: column.max_rep_level() > 0,
        width: match column.max_rep_level() {
            0 => 1,
            _ => guarded(|| arrays.width(index)).unwrap_or(Field::UNKNOWN_WIDTH),
        },
    };
    let fields = columns.iter().enumerate().map(field).collect();
    Ok(Box::new(Binary { file, format: "Parquet", fields, arrays }))
}
