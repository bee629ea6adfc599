//! Splitting delimited text into records and fields.

use memchr::{memchr, memchr2, memrchr2};

/// As a delimiter, any run of spaces and tabs.
pub const BLANKS: u8 = b' ';

/// A position in text that ends with a whole record.
#[derive(Debug, Clone, Copy)]
pub struct Scanner<'a> {
    pub rest: &'a [u8],
    pub delimiter: u8,
    /// The line ends passed so far.
    pub lines: usize,
}

/// The position of the quote that closes a field whose text starts `text`.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// Whether a line is a comment, whatever else it holds. `#N/A` and `#12` may start rows of data.
pub fn is_remark(line: &[u8]) -> bool {
    matches!(line, [b'#', b' ' | b'#', ..])
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], delimiter: u8) -> Self {
        Self { rest: text, delimiter, lines: 0 }
    }

    #[inline]
    fn ends_field(&self, byte: u8) -> bool {
        byte == self.delimiter
            || byte == b'\n'
            || byte == b'\r'
            || byte == b'\t' && self.delimiter == BLANKS
    }

    #[inline]
    fn skip_padding(&mut self) {
        while let [byte @ (b' ' | b'\t'), rest @ ..] = self.rest
            && (*byte == b' ' || self.delimiter != b'\t')
        {
            self.rest = rest;
        }
    }

    /// Takes the next field if it is a plain number, smaller in size than `below`.
    #[inline]
    pub fn plain_number(&mut self, below: f64) -> Option<f64> {
        self.skip_padding();
        let (value, length) = fast_float2::parse_partial::<f64, _>(self.rest).ok()?;
        let rest = &self.rest[length..];
        (value.abs() < below && rest.first().is_none_or(|&byte| self.ends_field(byte))).then(|| {
            self.rest = rest;
            value
        })
    }

    /// Takes the next field, without its quotes and padding. Fails if a quote is left open.
    #[inline]
    pub fn field(&mut self) -> Option<&'a [u8]> {
        self.skip_padding();
        let [b'"', quoted @ ..] = self.rest else {
            let length = self.rest.iter().position(|&byte| self.ends_field(byte));
            let (text, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
            self.rest = rest;
            return Some(text.trim_ascii_end());
        };
        let (text, rest) = quoted.split_at(closing_quote(quoted)?);
        self.lines += text.iter().filter(|&&byte| byte == b'\n').count();
        self.rest = &rest[1..];
        if self.delimiter != BLANKS {
            self.skip_padding();
        }
        self.rest.first().is_none_or(|&byte| self.ends_field(byte)).then_some(text.trim_ascii())
    }

    /// Passes what follows a field, and returns whether the record has another.
    #[inline]
    pub fn more(&mut self) -> bool {
        if self.delimiter == BLANKS {
            self.skip_padding();
        }
        match self.rest {
            [b'\r', b'\n', rest @ ..] | [b'\r' | b'\n', rest @ ..] => {
                self.rest = rest;
                self.lines += 1;
                false
            }
            [] => false,
            [_, rest @ ..] => {
                if self.delimiter != BLANKS {
                    self.rest = rest;
                }
                true
            }
        }
    }

    /// Takes the fields of a whole record.
    pub fn record(&mut self) -> Option<Vec<&'a [u8]>> {
        let mut fields = vec![self.field()?];
        while self.more() {
            fields.push(self.field()?);
        }
        Some(fields)
    }

    /// Takes a line, whatever is in it.
    pub fn line(&mut self) -> &'a [u8] {
        let (line, rest) =
            self.rest.split_at(memchr2(b'\n', b'\r', self.rest).unwrap_or(self.rest.len()));
        self.rest = rest;
        self.more();
        line
    }
}

/// Ends of records in `text`, about `step` bytes apart, as far as whole records reach.
pub fn cuts(text: &[u8], delimiter: u8, step: usize) -> Vec<usize> {
    // A final \r may be half of a line end.
    let whole = text.strip_suffix(b"\r").unwrap_or(text);
    let Some(last) = memrchr2(b'\n', b'\r', whole) else { return Vec::new() };
    let (mut cuts, mut at) = (Vec::new(), 0);
    while at <= last {
        let mut end = (at + step).min(last);
        loop {
            end += memchr2(b'\n', b'\r', &text[end..]).unwrap_or(0);
            let Some(quote) = memchr(b'"', &text[at..end]).map(|offset| at + offset) else { break };
            let before = text[..quote].iter().rfind(|&&byte| byte == delimiter || byte != b' ');
            at = quote + 1;
            if before.is_none_or(|byte| [delimiter, b'\n', b'\r', b'\t'].contains(byte)) {
                let Some(length) = closing_quote(&text[at..=last]) else { return cuts };
                at += length + 1;
                end = end.max(at);
            }
        }
        at = end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 };
        cuts.push(at);
    }
    cuts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_falls_within_quotes_or_a_line_end() {
        let text = b"1,\"a\nb\"\r\n2,5\" nail\r\n3,\"\"\"\n\"\r\n4,\"open\r\n5";
        assert_eq!(cuts(text, b',', 1), [9, 20, 29]);
        assert_eq!(cuts(&text[..29], b',', 100), [29]);
        assert_eq!(cuts(b"1\r\n2\r", b',', 100), [3]);
    }
}
