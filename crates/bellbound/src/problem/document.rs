//! TOML values that know where they were written.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Place, excerpt};
use crate::formula::Formula;
use crate::{Error, Result};

/// A parsed file.
pub struct Document<'a> {
    file: &'a Place,
    root: Spanned<DeValue<'a>>,
}

impl<'a> Document<'a> {
    pub fn parse(file: &'a Place) -> Result<Self> {
        let root = DeTable::parse(file.text()).map_err(|cause| {
            let place = file.part(cause.span().unwrap_or(0..0));
            Error::input(format!("this is not valid TOML: {}", cause.message())).at(&place).help(
                "formulas and names go in \"quotes\", a path with \\ in 'single quotes', \
                 and numbers look like 0.5",
            )
        })?;
        Ok(Self { file, root: Spanned::new(0..0, DeValue::Table(root.into_inner())) })
    }

    pub fn root(&self) -> Value<'_> {
        Value { file: self.file, key: "", key_span: (0, 0), value: &self.root }
    }
}

/// One value, with the key that it stands under.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    file: &'a Place,
    pub key: &'a str,
    key_span: (usize, usize),
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn place(self) -> Place {
        self.file.part(self.value.span())
    }

    pub fn key_place(self) -> Place {
        self.file.part(self.key_span.0..self.key_span.1)
    }

    pub fn error(self, message: impl ToString) -> Error {
        Error::input(message).at(&self.place())
    }

    /// The complaint that this is not `what` it must be.
    pub fn must_be(self, what: &str) -> Error {
        self.error(format!("`{}` must be {what}", excerpt(self.key)))
    }

    /// The entries of a table, in the file's order.
    pub fn entries(self) -> Result<Vec<Self>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.must_be("a table"))?;
        let mut entries: Vec<Self> = (table.iter())
            .map(|(key, value)| {
                let key_span = (key.span().start, key.span().end);
                Self { file: self.file, key: key.get_ref(), key_span, value }
            })
            .collect();
        entries.sort_by_key(|entry| entry.key_span);
        Ok(entries)
    }

    /// Checks that this is a table with no other keys than `known`.
    pub fn with_keys(self, known: &[&str]) -> Result<Self> {
        let Some(stray) = self.entries()?.into_iter().find(|entry| !known.contains(&entry.key))
        else {
            return Ok(self);
        };
        let error = Error::input(format!("unknown key `{}`", excerpt(stray.key)));
        let error = error.at(&stray.key_place());
        Err(match super::TOP_KEYS.contains(&stray.key) {
            true => error.help("move it to the top of the file, above the first [table]"),
            false => error.suggest(stray.key, known),
        })
    }

    pub fn get(self, key: &str) -> Option<Self> {
        let (key, value) = self.value.get_ref().as_table()?.get_key_value(key)?;
        let key_span = (key.span().start, key.span().end);
        Some(Self { file: self.file, key: key.get_ref(), key_span, value })
    }

    /// What `read` makes of the value under `key`, if there is one.
    pub fn read<T>(self, key: &str, read: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn require(self, key: &str) -> Result<Self> {
        self.get(key).ok_or_else(|| self.error(format!("this `{}` has no `{key}`", self.key)))
    }

    pub fn is_list(self) -> bool {
        self.value.get_ref().is_array()
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    /// The items of a list. Any other value stands for a list of itself alone.
    pub fn items(self) -> Vec<Self> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            None => vec![self],
        }
    }

    pub fn as_text(self) -> Option<&'a str> {
        self.value.get_ref().as_str()
    }

    pub fn text(self) -> Result<&'a str> {
        self.as_text().ok_or_else(|| self.must_be("text in quotes"))
    }

    pub fn flag(self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.must_be("true or false"))
    }

    /// The option that this value names.
    pub fn choice<T: Copy>(self, options: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|(_, option)| *option).ok_or_else(|| {
            let error = self.error(format!("`{}` cannot be `{}`", self.key, excerpt(text)));
            error.suggest(text, options.iter().map(|(name, _)| name))
        })
    }

    /// A formula in quotes, or a number.
    pub fn formula(self) -> Result<Formula> {
        let number = match self.value.get_ref() {
            DeValue::String(text) => return Formula::parse(text, self.place()),
            DeValue::Float(float) => float.as_str().parse().ok(),
            DeValue::Integer(whole) => {
                i128::from_str_radix(whole.as_str(), whole.radix()).ok().map(|whole| whole as f64)
            }
            _ => return Err(self.must_be("a number, or a formula in quotes")),
        };
        let number = number.filter(|number: &f64| number.is_finite());
        Ok(Formula::number(number.ok_or_else(|| self.must_be("a finite number"))?, self.place()))
    }
}
