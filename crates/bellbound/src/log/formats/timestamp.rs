//! Dates and times of day, as seconds.

use jiff::civil::{Date, date};
use winnow::ascii::{alpha1, digit1, space0};
use winnow::combinator::{alt, eof, opt, preceded, terminated};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_while};

const DAY: i64 = 86_400;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// The seconds in one of NumPy's units of time.
pub fn seconds_in(unit: &str) -> Option<f64> {
    let units = [
        ("D", 86_400.0),
        ("h", 3600.0),
        ("m", 60.0),
        ("s", 1.0),
        ("ms", 1e-3),
        ("us", 1e-6),
        ("ns", 1e-9),
    ];
    units.iter().find(|(name, _)| *name == unit).map(|(_, seconds)| *seconds)
}

/// Reads one column's timestamps. Counting from its first keeps the digits after the point.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    day_first: bool,
    zero: i64,
}

impl Clock {
    /// The clock for a column that starts with `samples`. Of 01/02 and 02/01, it takes the order
    /// in which more are dates, and then that in which they lie closer together.
    pub fn like(samples: &[&[u8]]) -> Self {
        let fit = |day_first| {
            let seconds: Vec<i64> =
                samples.iter().filter_map(|text| Some(parse(text, day_first)?.0)).collect();
            let travel = seconds.windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum::<u64>();
            let clock = Self { day_first, zero: seconds.first().copied().unwrap_or(0) };
            ((samples.len() - seconds.len(), travel), clock)
        };
        let dotted = samples.first().is_some_and(|text| text.iter().take(3).any(|&b| b == b'.'));
        let (usual, other) = (fit(dotted), fit(!dotted));
        if other.0 < usual.0 { other.1 } else { usual.1 }
    }

    pub fn seconds(&self, text: &[u8]) -> Option<f64> {
        parse(text, self.day_first).map(|(whole, fraction)| (whole - self.zero) as f64 + fraction)
    }
}

type Parsed<T> = winnow::Result<T, EmptyError>;

fn number(input: &mut &str) -> Parsed<i64> {
    take_while(1..=6, '0'..='9').parse_to().parse_next(input)
}

/// A number of a date, or the negative of a month that is named.
fn date_part(input: &mut &str) -> Parsed<i64> {
    let month = |name: &str| {
        MONTHS.iter().position(|m| name.get(..3).is_some_and(|n| n.eq_ignore_ascii_case(m)))
    };
    alt((number, alpha1.verify_map(month).map(|index| -1 - index as i64))).parse_next(input)
}

/// The seconds from 1970 to the start of a date.
fn calendar(input: &mut &str, day_first: bool) -> Parsed<i64> {
    let next = || preceded(take_while(1..=2, ['-', '/', '.', ' ', ',']), date_part);
    let seconds = |parts| {
        let (year, month, day): (i64, i64, i64) = match parts {
            (year @ 100.., month, day) => (year, month, day),
            (month @ ..0, day, year) | (day, month @ ..0, year) => (year, month, day),
            (day, month, year) if day_first => (year, month, day),
            (month, day, year) => (year, month, day),
        };
        let year = if year < 100 { year + 2000 } else { year };
        let day =
            Date::new(year.try_into().ok()?, month.abs().try_into().ok()?, day.try_into().ok()?);
        Some(day.ok()?.duration_since(date(1970, 1, 1)).as_secs())
    };
    (date_part, next(), next()).verify_map(seconds).parse_next(input)
}

/// The whole seconds from midnight in UTC, and the fraction.
fn time_of_day(input: &mut &str, dated: bool) -> Parsed<(i64, f64)> {
    let (first, second, third) =
        (number, preceded(':', number), opt(preceded(':', number))).parse_next(input)?;
    let digits = opt(preceded(one_of(['.', ',']), digit1)).parse_next(input)?;
    let fraction = digits.map_or(0.0, |d: &str| {
        d.bytes().rev().fold(0.0, |sum, b| (sum + f64::from(b - b'0')) / 10.0)
    });
    let afternoon = alt((alt(("AM", "am")).value(false), alt(("PM", "pm")).value(true)));
    let afternoon = opt(preceded(one_of([' ', '\u{202f}']), afternoon)).parse_next(input)?;
    let hours = afternoon.map_or(first, |afternoon| first % 12 + 12 * i64::from(afternoon));
    let seconds = match third {
        Some(third) => 3600 * hours + 60 * second + third,
        None if digits.is_some() => 60 * first + second,
        None if dated || afternoon.is_some() => 3600 * hours + 60 * second,
        // 12:30 alone could be minutes and seconds, or hours and minutes.
        None => return Err(EmptyError),
    };
    let two = || take_while(2, '0'..='9').parse_to::<i64>();
    let offset = (one_of(['+', '-']), two(), opt(preceded(opt(':'), two()))).map(
        |(sign, hours, minutes)| {
            (3600 * hours + 60 * minutes.unwrap_or(0)) * if sign == '-' { -1 } else { 1 }
        },
    );
    let offset =
        preceded((space0, opt(alt(("Z", "UTC", "GMT")))), opt(offset)).parse_next(input)?;
    Ok((seconds - offset.unwrap_or(0), fraction))
}

fn parse(text: &[u8], day_first: bool) -> Option<(i64, f64)> {
    let elapsed_days = terminated(number, (" day", opt('s'))).map(|days| days * DAY);
    let day = alt((elapsed_days, |input: &mut &str| calendar(input, day_first)));
    let time = preceded(take_while(1..=2, ['T', ' ', ',', '_']), |input: &mut &str| {
        time_of_day(input, true)
    });
    let dated = (day, opt(time), eof).map(|(day, time, _)| {
        let (seconds, fraction) = time.unwrap_or_default();
        (day + seconds, fraction)
    });
    alt((dated, |input: &mut &str| time_of_day(input, false)))
        .parse(str::from_utf8(text).ok()?)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_the_same_step() {
        for [earlier, later] in [
            ["2024-02-29T23:59:59.25Z", "2024-03-01T00:00:00.75Z"],
            ["2024-03-31 01:59:59.25+01:00", "2024-03-31 03:00:00.75+02:00"],
            ["01.02.2024 23:59:59,5", "02.02.2024 00:00:01"],
            ["01/02/2024 23:59:59.5", "02/02/2024 00:00:01"],
            ["1/2/24 11:59:59.5 PM", "1/3/24 12:00:01 AM"],
            ["31-Jan-2024 23:59:59.5", "Feb 1, 2024 00:00:01"],
            ["0 days 23:59:59.500000", "1 days 00:00:01"],
            ["09:59:59.5", "10:00:01"],
            ["09:59.5", "10:01.0"],
        ] {
            let samples = [earlier.as_bytes(), later.as_bytes()];
            let [from, to] =
                samples.map(|text| Clock::like(&samples).seconds(text).expect(earlier));
            assert_eq!(to - from, 1.5, "{earlier}");
        }
        assert_eq!(Clock::default().seconds(b"12:30"), None);
    }
}
