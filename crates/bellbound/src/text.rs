//! From bytes to text, for problem files and logs alike.

use std::io::{self, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// How much of a file its encoding is judged by.
const SAMPLE: u64 = 1 << 16;

/// `bytes` as UTF-8, from whichever encoding they are in. UTF-8 passes through unchecked.
pub fn decoded(mut bytes: impl Read + Send) -> io::Result<impl Read + Send> {
    let mut head = Vec::new();
    bytes.by_ref().take(SAMPLE).read_to_end(&mut head)?;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&head, (head.len() as u64) < SAMPLE);
    let encoding: &Encoding = detector.guess(None, Utf8Detection::Allow);
    Ok(DecodeReaderBytesBuilder::new()
        .encoding((encoding != UTF_8).then_some(encoding))
        .utf8_passthru(true)
        .bom_override(true)
        .strip_bom(true)
        .build(Cursor::new(head).chain(bytes)))
}
