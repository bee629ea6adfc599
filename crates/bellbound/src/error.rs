//! The command's one error type, which can point into a problem file.

use std::cell::Cell;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Once};
use std::{fmt, panic};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use control_core::InvalidArgument;

/// A result whose error is the command's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A stretch of a text that the user wrote.
#[derive(Clone)]
pub struct Place {
    file: Arc<str>,
    text: Arc<str>,
    span: Range<usize>,
}

impl Place {
    /// The whole of `text`, which came from `file`.
    pub fn whole(file: &str, text: &str) -> Self {
        Self { file: file.into(), text: text.into(), span: 0..text.len() }
    }

    /// The bytes `span` of this stretch.
    pub fn part(&self, span: Range<usize>) -> Self {
        let byte = |at: usize| self.text.floor_char_boundary(self.span.start + at);
        Self { span: byte(span.start)..byte(span.end.max(span.start)), ..self.clone() }
    }

    /// What is written there.
    pub fn text(&self) -> &str {
        &self.text[self.span.clone()]
    }

    fn line(&self) -> usize {
        1 + self.text[..self.span.start].matches('\n').count()
    }
}

/// The file and the line, as in `pendulum.toml:12`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line())
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a command gave no result.
#[derive(Debug, Clone)]
pub struct Error {
    status: u8,
    message: String,
    place: Option<Box<Place>>,
    help: Vec<String>,
}

impl Error {
    /// Bad input, for exit status 2.
    pub fn input(message: impl ToString) -> Self {
        Self { status: 2, message: message.to_string(), place: None, help: Vec::new() }
    }

    /// A sound problem that has no answer, for exit status 1.
    pub fn no_answer(message: impl ToString) -> Self {
        Self { status: 1, ..Self::input(message) }
    }

    /// A file that cannot be read.
    pub fn reading(path: &Path, cause: impl fmt::Display) -> Self {
        Self::input(format!("cannot read {}: {cause}", path.display()))
    }

    /// Shows `place` under the message.
    pub fn at(self, place: &Place) -> Self {
        Self { place: Some(Box::new(place.clone())), ..self }
    }

    /// Adds a line that says how to put it right.
    pub fn help(mut self, cure: impl ToString) -> Self {
        self.help.push(cure.to_string());
        self
    }

    /// Suggests the one of `known` that is nearest to `name`, or lists them if none is near.
    pub fn suggest<S: AsRef<str>>(self, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        const LISTED: usize = 24;
        let known: Vec<S> = known.into_iter().collect();
        let fold = |text: &str| excerpt(text).to_lowercase();
        let likeness = |other: &S| {
            let (name, other) = (fold(name), fold(other.as_ref()));
            let edits = strsim::normalized_damerau_levenshtein(&name, &other);
            edits.max(strsim::jaro_winkler(&name, &other) - 0.2)
        };
        let scored = known.iter().rev().map(|other| (likeness(other), other.as_ref()));
        match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((score, nearest)) if score >= 0.6 => {
                self.help(format!("did you mean `{}`?", excerpt(nearest)))
            }
            Some(_) => {
                let quoted =
                    known.iter().take(LISTED).map(|k| format!("`{}`", excerpt(k.as_ref())));
                let more = if known.len() > LISTED { ", ..." } else { "" };
                self.help(format!(
                    "the choices are {}{more}",
                    quoted.collect::<Vec<_>>().join(", ")
                ))
            }
            None => self,
        }
    }

    /// The exit status of the process.
    pub fn status(&self) -> u8 {
        self.status
    }

    /// The message alone, without the place and the help.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// The result of `work`, or nothing if it panics. For decoders of others' that do so on bad input.
pub fn without_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !EXPECTED.get() {
                report(info)
            }
        }));
    });
    EXPECTED.set(true);
    let result = panic::catch_unwind(panic::AssertUnwindSafe(work));
    EXPECTED.set(false);
    result.ok()
}

/// As much of a user's text as belongs in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        if let Some(place) = &self.place {
            // Only the first line is marked, so that a long table does not flood the terminal.
            let first_line = place.text().lines().next().unwrap_or_default();
            let span = place.span.start..place.span.start + first_line.len();
            let snippet = Snippet::source(&*place.text).path(&*place.file);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(span)));
        }
        let help = self.help.iter().map(|cure| Level::HELP.message(crate::output::printable(cure)));
        f.write_str(&Renderer::plain().render(&[group.elements(help)]))
    }
}

impl std::error::Error for Error {}

impl From<InvalidArgument> for Error {
    fn from(error: InvalidArgument) -> Self {
        Self::input(error)
    }
}
