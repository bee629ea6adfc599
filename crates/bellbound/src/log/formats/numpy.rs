//! NumPy's `.npz` archives and `.npy` arrays.

use std::io::{self, BufReader, Cursor, Read};

use ndarray_npy::npy::header::Header;
use zip::ZipArchive;

use super::arrays::{Arrays, Binary, Flaw, Storage};
use super::cell::{Reading, whole_number};
use super::timestamp::seconds_in;
use super::{Field, Kind, Source, unreadable};
use crate::Result;

/// Far more than the header of any array of numbers takes.
const MAX_HEADER: usize = 4096;
const MAX_ARRAYS: usize = 10_000;
const BUFFER: usize = 1 << 16;

/// What an array's header says.
#[derive(Debug, Clone)]
struct Layout {
    rows: usize,
    width: usize,
    column_major: bool,
    big_endian: bool,
    /// NumPy's letter for the type of the values.
    code: u8,
    /// The bytes of one value.
    size: usize,
    /// The seconds in one unit, for times.
    unit: Option<f64>,
}

fn damaged(cause: impl std::fmt::Display) -> Flaw {
    format!("is damaged: {cause}")
}

impl Layout {
    /// Reads the header of an array that takes `bytes` in all.
    fn read(stream: &mut dyn Read, bytes: u64) -> Result<Self, Flaw> {
        let unsupported =
            || "holds Python objects, records or other values that are not numbers".to_owned();
        // The header's parser trusts the stated length, and is slow on nested brackets.
        let mut head = vec![0; 12];
        stream.read_exact(&mut head).map_err(damaged)?;
        let length = match head[6] {
            1 => 10 + usize::from(u16::from_le_bytes([head[8], head[9]])),
            _ => 12 + u32::from_le_bytes([head[8], head[9], head[10], head[11]]) as usize,
        };
        head.resize(length.clamp(12, MAX_HEADER), 0);
        stream.read_exact(&mut head[12..]).map_err(damaged)?;
        if length > MAX_HEADER || head[12..].iter().filter(|b| b"([{".contains(b)).count() > 3 {
            return Err(unsupported());
        }
        let header = Header::from_reader(&mut Cursor::new(head))
            .map_err(|_| damaged("its header cannot be read"))?;
        let descriptor = header.type_descriptor.as_string().ok_or_else(unsupported)?;
        let (descriptor, unit) = descriptor.split_once('[').unwrap_or((descriptor, ""));
        let [order, code @ (b'f' | b'i' | b'u' | b'b' | b'M' | b'm' | b'U' | b'S'), ..] =
            *descriptor.as_bytes()
        else {
            return Err(unsupported());
        };
        let count: u16 =
            descriptor.get(2..).and_then(|n| n.parse().ok()).ok_or_else(unsupported)?;
        let Some((&rows, inner)) = header.shape.split_first() else {
            return Err("is a single value, and not one for each row".into());
        };
        let layout = Self {
            rows,
            width: inner.iter().fold(1_usize, |width, &n| width.saturating_mul(n)),
            column_major: header.layout.is_fortran(),
            big_endian: order == b'>',
            code,
            size: usize::from(count) * if code == b'U' { 4 } else { 1 },
            unit: seconds_in(unit.trim_end_matches(']')),
        };
        if layout.size == 0 || layout.width == 0 || inner.iter().filter(|&&n| n > 1).count() > 1 {
            return Err(format!("has the shape {:?}, and not (rows, columns)", header.shape));
        }
        let needed = [rows, layout.width]
            .iter()
            .fold(layout.size as u64, |a, &b| a.saturating_mul(b as u64));
        if needed != bytes.saturating_sub(length as u64) {
            return Err(damaged(format!("its size does not fit its shape, {:?}", header.shape)));
        }
        Ok(layout)
    }

    /// Appends the values in `bytes`, which are little-endian.
    fn decode(&self, bytes: &[u8], kinds: &[Kind<'_>], values: &mut Vec<f64>) -> Result<(), Flaw> {
        fn each<const N: usize>(
            bytes: &[u8],
            values: &mut Vec<f64>,
            f: impl FnMut([u8; N]) -> f64,
        ) {
            values.extend(bytes.as_chunks().0.iter().copied().map(f));
        }
        match (self.code, self.size) {
            (b'f', 8) => each(bytes, values, f64::from_le_bytes),
            (b'f', 4) => each(bytes, values, |b| f32::from_le_bytes(b).into()),
            (b'f', 2) => each(bytes, values, |b| half::f16::from_le_bytes(b).into()),
            (b'i', 8) => each(bytes, values, |b| whole_number(i64::from_le_bytes(b), kinds[0])),
            (b'u', 8) => each(bytes, values, |b| whole_number(u64::from_le_bytes(b), kinds[0])),
            (b'i', 4) => each(bytes, values, |b| i32::from_le_bytes(b).into()),
            (b'u', 4) => each(bytes, values, |b| u32::from_le_bytes(b).into()),
            (b'i', 2) => each(bytes, values, |b| i16::from_le_bytes(b).into()),
            (b'u', 2) => each(bytes, values, |b| u16::from_le_bytes(b).into()),
            (b'i', 1) => each(bytes, values, |b| i8::from_le_bytes(b).into()),
            (b'u' | b'b', 1) => each(bytes, values, |[b]| b.into()),
            _ => return Err("holds a type of number that cannot be read".into()),
        }
        Ok(())
    }

    fn text(&self, bytes: &[u8]) -> String {
        let letter = |b: &[u8; 4]| {
            char::from_u32(if self.big_endian {
                u32::from_be_bytes(*b)
            } else {
                u32::from_le_bytes(*b)
            })
        };
        let text: String = match self.code {
            b'U' => bytes.as_chunks().0.iter().filter_map(letter).collect(),
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        text.trim_end_matches('\0').to_owned()
    }

    fn load(
        &self,
        stream: &mut dyn Read,
        kinds: &[Kind<'_>],
        values: &mut Vec<f64>,
    ) -> Result<(), Flaw> {
        let total = self.rows * self.width;
        let mut buffer = vec![0; self.size * (BUFFER / self.size).max(1)];
        let (mut readings, mut first_time) = (Vec::new(), None);
        while values.len() < total {
            let length = buffer.len().min((total - values.len()) * self.size);
            let bytes = &mut buffer[..length];
            stream.read_exact(bytes).map_err(damaged)?;
            if matches!(self.code, b'U' | b'S') {
                for text in bytes.chunks_exact(self.size).map(|bytes| self.text(bytes)) {
                    let (row, element) = match self.column_major {
                        true => (values.len() % self.rows, values.len() / self.rows),
                        false => (values.len() / self.width, values.len() % self.width),
                    };
                    if element == readings.len() {
                        readings.push(Reading::like(kinds[element], text.as_bytes()));
                    }
                    values.push(readings[element].in_row(text.as_bytes(), row)?);
                }
                continue;
            }
            if self.big_endian {
                bytes.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
            }
            let Some(unit) = self.unit else {
                self.decode(bytes, kinds, values)?;
                continue;
            };
            values.extend(bytes.as_chunks().0.iter().map(|&b| match i64::from_le_bytes(b) {
                i64::MIN => f64::NAN,
                ticks => ticks.wrapping_sub(*first_time.get_or_insert(ticks)) as f64 * unit,
            }));
        }
        // An archive's checksum is compared at the end of the array.
        io::copy(&mut stream.take(1), &mut io::sink()).map_err(damaged)?;
        if self.column_major && self.width > 1 {
            let value = |k: usize| values[k % self.width * self.rows + k / self.width];
            *values = (0..total).map(value).collect();
        }
        Ok(())
    }
}

struct NumPy {
    storage: Storage,
    is_archive: bool,
    layouts: Vec<Result<Layout, Flaw>>,
}

impl Arrays for NumPy {
    fn rows(&self, field: usize) -> Result<usize, Flaw> {
        self.layouts[field].clone().map(|layout| layout.rows)
    }

    fn load(&self, field: usize, kinds: &[Kind<'_>], values: &mut Vec<f64>) -> Result<(), Flaw> {
        let mut file = BufReader::new(self.storage.open().map_err(damaged)?);
        let mut load =
            |stream: &mut dyn Read, bytes| Layout::read(stream, bytes)?.load(stream, kinds, values);
        if !self.is_archive {
            let bytes = file.get_ref().metadata().map_err(damaged)?.len();
            return load(&mut file, bytes);
        }
        let mut archive = ZipArchive::new(file).map_err(damaged)?;
        let mut entry = archive.by_index(field).map_err(damaged)?;
        let bytes = entry.size();
        load(&mut entry, bytes)
    }
}

fn source(file: String, names: Vec<String>, arrays: NumPy) -> Box<dyn Source> {
    let field = |(name, layout): (String, &Result<Layout, Flaw>)| Field {
        name,
        width: layout.as_ref().map_or(Field::UNKNOWN_WIDTH, |layout| layout.width),
        is_array: true,
    };
    let fields = names.into_iter().zip(&arrays.layouts).map(field).collect();
    Box::new(Binary { file, format: "NumPy arrays", fields, arrays })
}

pub fn open_archive(file: String, storage: Storage) -> Result<Box<dyn Source>> {
    let broken = |cause: &dyn std::fmt::Display| {
        unreadable(&file, format!("the archive is damaged or cut short ({cause})"))
            .help("copy or export it again")
    };
    let stream = BufReader::new(storage.open().map_err(|cause| unreadable(&file, cause))?);
    let mut archive = ZipArchive::new(stream).map_err(|cause| broken(&cause))?;
    if archive.len() > MAX_ARRAYS {
        return Err(unreadable(&file, format!("it has over {MAX_ARRAYS} arrays")));
    }
    let (mut names, mut layouts, mut any_array) = (Vec::new(), Vec::new(), false);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(|cause| broken(&cause))?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        any_array |= name.ends_with(".npy");
        names.push(name.trim_end_matches(".npy").to_owned());
        let bytes = entry.size();
        layouts.push(Layout::read(&mut entry, bytes));
    }
    if !any_array {
        let error = unreadable(&file, "it is a zip archive with no NumPy arrays in it");
        return Err(error.help("save a spreadsheet as CSV, and unpack any other archive"));
    }
    Ok(source(file, names, NumPy { storage, is_archive: true, layouts }))
}

/// A lone array, which is taken to hold states.
pub fn open_array(file: String, storage: Storage) -> Result<Box<dyn Source>> {
    let mut stream = storage.open().map_err(|cause| unreadable(&file, cause))?;
    let bytes = stream.metadata().map_err(|cause| unreadable(&file, cause))?.len();
    let layouts = vec![Layout::read(&mut stream, bytes)];
    Ok(source(file, vec!["states".to_owned()], NumPy { storage, is_archive: false, layouts }))
}
