//! The text of one cell, as a number.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::Kind;
use super::timestamp::Clock;
use crate::error::excerpt;

const MISSING: [&str; 10] = ["", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", "-", "?"];
/// Whole numbers above this are not all distinct as `f64`.
const EXACT: f64 = (1_u64 << 53) as f64;

/// Which decimal marks have been seen in numbers that leave no doubt.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Marks {
    pub point: bool,
    pub comma: bool,
}

impl Marks {
    pub fn only(mark: u8) -> Self {
        Self { point: mark == b'.', comma: mark == b',' }
    }

    /// The marks of `cells`, if they show any.
    pub fn of<'a>(cells: impl IntoIterator<Item = &'a [u8]>) -> Option<Self> {
        let mut marks = Self::default();
        for cell in cells {
            match (with_mark(cell, b'.'), with_mark(cell, b',')) {
                (Some(_), None) => marks.point = true,
                (None, Some(_)) => marks.comma = true,
                _ => {}
            }
        }
        (marks != Self::default()).then_some(marks)
    }
}

/// `text` as a number with this decimal mark, in which the other mark may group the thousands.
fn with_mark(text: &[u8], mark: u8) -> Option<f64> {
    let mut plain = [0; 64];
    // Most numbers need only their mark changed.
    if let Some(copy) = plain.get_mut(..text.len()).filter(|_| !text.ends_with(b",")) {
        for (new, &byte) in copy.iter_mut().zip(text) {
            *new = if byte == mark {
                b'.'
            } else if byte == b'.' {
                b','
            } else {
                byte
            };
        }
        if let Ok(value) = fast_float2::parse(copy) {
            return Some(value);
        }
    }
    let (mut length, mut digits, mut grouped, mut in_fraction) = (0, 0, false, false);
    let mut rest = text;
    while let Some((&byte, after)) = rest.split_first() {
        let (byte, after) = match rest {
            [0xe2, 0x88, 0x92, after @ ..] => (b'-', after),
            [0xc2, 0xa0, after @ ..] | [0xe2, 0x80, 0xaf | 0x99, after @ ..] => (b' ', after),
            _ => (byte, after),
        };
        rest = after;
        if byte != mark && matches!(byte, b'.' | b',' | b' ' | b'\'') {
            let leads = (1..=3).contains(&digits) && plain[length - digits] != b'0';
            if in_fraction || !(if grouped { digits == 3 } else { leads }) {
                return None;
            }
            (digits, grouped) = (0, true);
            continue;
        }
        if byte.is_ascii_digit() {
            digits += 1;
        } else if length > 0 {
            if grouped && digits != 3 || byte == b',' && rest.is_empty() {
                return None;
            }
            (grouped, in_fraction) = (false, true);
        } else {
            in_fraction = byte == mark;
        }
        *plain.get_mut(length)? = if byte == mark { b'.' } else { byte };
        length += 1;
    }
    fast_float2::parse(&plain[..length]).ok().filter(|_| !grouped || digits == 3)
}

/// Whether `text` is a number, with either decimal mark.
pub fn is_number(text: &[u8]) -> bool {
    with_mark(text, b'.').or_else(|| with_mark(text, b',')).is_some()
}

pub fn is_missing(text: &[u8]) -> bool {
    MISSING.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

fn is_word(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_alphabetic)
}

fn identity(of: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    // With one bit of the exponent clear, the number is finite.
    f64::from_bits(hasher.finish() & !(1 << 52))
}

/// A whole number from a binary file.
#[inline]
pub fn whole_number(value: impl Into<i128>, kind: Kind<'_>) -> f64 {
    let value = value.into();
    match i64::try_from(value) {
        Ok(small) if small.unsigned_abs() < EXACT as u64 => small as f64,
        _ if matches!(kind, Kind::Identity) => identity(value),
        _ => value as f64,
    }
}

/// How to read the cells of one column.
#[derive(Debug, Clone, Copy)]
pub struct Reading<'a> {
    pub kind: Kind<'a>,
    pub marks: Marks,
    pub clock: Clock,
}

impl<'a> Reading<'a> {
    /// The reading of a column of text in a binary file, which starts with `first`.
    pub fn like(kind: Kind<'a>, first: &[u8]) -> Self {
        Self { kind, marks: Marks::default(), clock: Clock::like(&[first]) }
    }

    /// The size below which a cell that is a plain number means just that number.
    pub fn plain_below(&self) -> f64 {
        match self.kind {
            _ if self.marks.comma => 0.0,
            Kind::Label(_) => 0.0,
            Kind::Identity => EXACT,
            Kind::Number | Kind::Time { .. } => f64::INFINITY,
        }
    }

    fn number(&self, text: &[u8]) -> Option<f64> {
        // An array of one number, as Python prints it.
        let text = if let [b'[', inner @ .., b']'] = text { inner.trim_ascii() } else { text };
        let [first, second] = if self.marks.comma { [b',', b'.'] } else { [b'.', b','] };
        let Some(value) = with_mark(text, first) else {
            let is = |words: [&str; 2]| {
                words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
            };
            return match with_mark(text, second) {
                None if is(["true", "yes"]) => Some(1.0),
                None if is(["false", "no"]) => Some(0.0),
                None if is_missing(text) => Some(f64::NAN),
                None => fast_float2::parse(text).ok(),
                value => value,
            };
        };
        // Only 1,234 and 1.234 can be read both ways. Without a sign of either mark, the latter
        // is read as programs write it.
        let sure =
            self.marks.point != self.marks.comma || !self.marks.comma && !text.contains(&b',');
        (sure || with_mark(text, second).is_none_or(|other| other.total_cmp(&value).is_eq()))
            .then_some(value)
    }

    pub fn value(&self, text: &[u8]) -> Option<f64> {
        match self.kind {
            Kind::Number => self.number(text),
            Kind::Time { required } => (self.clock.seconds(text).or_else(|| self.number(text)))
                .or((!required).then_some(f64::NAN)),
            Kind::Identity => Some(match self.number(text) {
                Some(value) if value.is_nan() || value.abs() < EXACT => value,
                _ => identity(text),
            }),
            Kind::Label(action) => {
                let mut labels = action.labels.iter();
                let exact = labels.clone().position(|label| label.as_bytes() == text);
                let position = exact.or_else(|| {
                    let text = String::from_utf8_lossy(text).to_lowercase();
                    labels.position(|label| label.to_lowercase() == text)
                });
                // True is no position: it would be `off` among `on` and `off`.
                let number = || self.number(text).filter(|value| value.is_nan() || !is_word(text));
                position.map(|position| position as f64).or_else(number)
            }
        }
    }

    /// Why `text` has no value, in words that follow "holds", and the cure.
    pub fn complaint(&self, text: &[u8]) -> (String, &'static str) {
        let (why, cure) = match self.kind {
            Kind::Label(action) => (action.not_a_value(), "correct the log, or add it to `values`"),
            _ if is_number(text) => (
                "which could have a decimal mark or a thousands mark".to_owned(),
                "say which is the decimal mark, with `decimal = \",\"` or `decimal = \".\"` under [log]",
            ),
            Kind::Time { .. } => (
                "which is not a time".to_owned(),
                "write times as seconds, or like 2024-03-01 12:00:00.5",
            ),
            _ => (
                "which is not a number".to_owned(),
                "correct it or remove the row; an action with labels lists them in `values`",
            ),
        };
        (format!("`{}`, {why}", excerpt(&String::from_utf8_lossy(text))), cure)
    }

    /// The value of `text` in a binary file, or the flaw.
    pub fn in_row(&self, text: &[u8], row: usize) -> Result<f64, String> {
        self.value(text.trim_ascii())
            .ok_or_else(|| format!("in row {row} holds {}", self.complaint(text).0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_doubtful_number_follows_its_neighbours() {
        let read = |text: &str, neighbour: &str| {
            let marks = Marks::of([neighbour.as_bytes()]).unwrap_or_default();
            Reading { marks, ..Reading::like(Kind::Number, b"") }.value(text.as_bytes())
        };
        for (text, neighbour, expected) in [
            ("1,234", "0,5", Some(1.234)),
            ("1,234", "0.5", Some(1234.0)),
            ("1.234", "0,5", Some(1234.0)),
            ("1.234", "7", Some(1.234)),
            ("1,234", "7", None),
            ("0,234", "7", Some(0.234)),
            ("−1 234,5", "7", Some(-1234.5)),
            ("1,234,567.5", "0,5", Some(1_234_567.5)),
            ("-1,5E-03", "7", Some(-0.0015)),
            ("[0.5]", "7", Some(0.5)),
            ("1,23,4", "7", None),
            ("1 2", "7", None),
            ("5%", "7", None),
        ] {
            assert_eq!(read(text, neighbour), expected, "{text} beside {neighbour}");
        }
    }
}
