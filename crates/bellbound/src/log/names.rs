//! Finding a column by a name that may be spelled a little differently.

use std::collections::HashMap;

use super::formats::{Column, Field};
use crate::error::excerpt;
use crate::{Error, Result};

/// A name without what does not matter in it: letter case, spaces and the like.
#[derive(Debug, Clone)]
pub struct Spelling {
    full: String,
    /// Without a unit in brackets, too.
    pub bare: String,
}

impl Spelling {
    pub fn of(name: &str) -> Self {
        let fold = |text: &str| {
            let kept =
                text.chars().filter(|c| !c.is_whitespace() && !"_-.()[]\u{feff}".contains(*c));
            kept.flat_map(char::to_lowercase).collect()
        };
        let unit =
            name.find(['(', '[']).filter(|&at| at > 0 && name.trim_end().ends_with([')', ']']));
        Self { full: fold(name), bare: fold(&name[..unit.unwrap_or(name.len())]) }
    }
}

/// The fields of a file, by name.
pub struct Names<'a> {
    pub file: &'a str,
    pub fields: &'a [Field],
    /// By the name as it is, folded, and without its unit.
    indexes: [HashMap<String, Vec<usize>>; 3],
    /// Whether each name ends with a unit.
    has_unit: Vec<bool>,
}

impl<'a> Names<'a> {
    pub fn new(file: &'a str, fields: &'a [Field]) -> Self {
        let (mut indexes, mut has_unit): ([HashMap<_, Vec<_>>; 3], _) =
            (Default::default(), Vec::new());
        for (number, field) in fields.iter().enumerate() {
            let Spelling { full, bare } = Spelling::of(&field.name);
            has_unit.push(full != bare);
            for (index, key) in indexes.iter_mut().zip([field.name.clone(), full, bare]) {
                index.entry(key).or_default().push(number);
            }
        }
        Self { file, fields, indexes, has_unit }
    }

    /// The fields that fit `name` best. Two different units never fit.
    pub fn fitting(&self, name: &str) -> Vec<usize> {
        let Spelling { full, bare } = Spelling::of(name);
        let [exact, folded, unitless] = &self.indexes;
        if let Some(fields) = exact.get(name).or(folded.get(&full)).or(unitless.get(&full)) {
            return fields.clone();
        }
        folded.get(&bare).into_iter().flatten().copied().filter(|&f| !self.has_unit[f]).collect()
    }

    /// The one field that fits `name`, if any does.
    pub fn field(&self, name: &str) -> Result<Option<usize>> {
        match self.fitting(name)[..] {
            [] => Ok(None),
            [field] => Ok(Some(field)),
            [a, b, ..] => {
                let [name, a, b] = [name, &self.fields[a].name, &self.fields[b].name].map(excerpt);
                let message =
                    format!("in {}, `{name}` could be the column `{a}` or `{b}`", self.file);
                Err(Error::input(message).help("rename one, or give the name in full"))
            }
        }
    }

    /// The one value in each row that `name` means: a column, or an element such as `obs[2]`.
    pub fn column(&self, name: &str) -> Result<Option<Column>> {
        let element = name.strip_suffix(']').and_then(|name| name.rsplit_once('['));
        if let Some((array, Ok(element))) = element.map(|(array, k)| (array, k.parse::<usize>()))
            && !self.indexes[1].contains_key(&Spelling::of(name).full)
        {
            let field =
                self.field(array)?.filter(|&f| self.fields[f].width.wrapping_sub(1) >= element);
            return Ok(field.map(|field| Column { field, element }));
        }
        self.field(name)?.map(|field| self.single(field)).transpose()
    }

    /// A field that must have one value in each row.
    pub fn single(&self, field: usize) -> Result<Column> {
        match &self.fields[field] {
            Field { width: 0 | 1, .. } => Ok(Column { field, element: 0 }),
            Field { name, width, .. } => {
                let message =
                    format!("in {}, `{name}` has {width} values in each row, not one", self.file);
                Err(Error::input(message).help(format!("choose one, as in `{name}[0]`")))
            }
        }
    }

    /// The complaint that nothing fits `name`.
    pub fn absent(&self, name: &str) -> Error {
        let known = self.fields.iter().map(|field| match field.width {
            0 | 1 => field.name.clone(),
            width => format!("{}[0..{}]", field.name, width - 1),
        });
        Error::input(format!("{} has no column `{}`", self.file, excerpt(name)))
            .suggest(name, known)
    }
}
