//! A JSON value that knows where it is, so that every error names its field.

use std::fmt::Display;
use std::ops::RangeInclusive;

use groundfloor_core::Error;
use serde_json::Value;

/// An absent field reads as `null`: clients use the two alike.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub value: &'a Value,
    path: String,
}

impl<'a> Field<'a> {
    /// `path` is empty for a whole body.
    pub fn new(value: &'a Value, path: &str) -> Self {
        Self { value, path: path.into() }
    }

    pub fn get(&self, key: &str) -> Self {
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Self { value: &self.value[key], path }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The object under `wrapper`, unless this one has `key` itself.
    pub fn unwrapped(&self, wrapper: &str, key: &str) -> Self {
        if self.value.get(key).is_some() { self.clone() } else { self.get(wrapper) }
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// An error whose message is the field's name followed by `problem`.
    pub fn invalid(&self, problem: impl Display) -> Error {
        let subject = if self.path.is_empty() { "the body".into() } else { format!("`{}`", self.path) };
        Error::invalid(&self.path, format!("{subject} {problem}"))
    }

    pub fn expected(&self, kind: impl Display) -> Error {
        let missing = if self.is_set() { "" } else { "is missing; it " };
        self.invalid(format!("{missing}must be {kind}"))
    }

    pub fn optional<T>(&self, read: impl FnOnce(&Self) -> Result<T, Error>) -> Result<Option<T>, Error> {
        self.is_set().then(|| read(self)).transpose()
    }

    pub fn object(&self) -> Result<&Self, Error> {
        if self.value.is_object() { Ok(self) } else { Err(self.expected("an object")) }
    }

    pub fn list<T>(&self, mut read: impl FnMut(&Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let items = self.value.as_array().ok_or_else(|| self.expected("an array"))?;
        let item = |(index, value)| read(&Self { value, path: format!("{}[{index}]", self.path) });
        items.iter().enumerate().map(item).collect()
    }

    pub fn list_or_empty<T>(&self, read: impl FnMut(&Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        if self.is_set() { self.list(read) } else { Ok(Vec::new()) }
    }

    pub fn str(&self) -> Result<&'a str, Error> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn str_or(&self, default: &'a str) -> Result<&'a str, Error> {
        if self.is_set() { self.str() } else { Ok(default) }
    }

    pub fn name(&self) -> Result<String, Error> {
        Some(self.str()?).filter(|name| !name.is_empty()).map(Into::into).ok_or_else(|| self.invalid("is empty"))
    }

    pub fn bool_or(&self, default: bool) -> Result<bool, Error> {
        if self.is_set() { self.value.as_bool().ok_or_else(|| self.expected("true or false")) } else { Ok(default) }
    }

    pub fn number(&self, range: RangeInclusive<f32>) -> Result<f32, Error> {
        let number = self.value.as_f64().map(|number| number as f32).filter(|number| range.contains(number));
        number.ok_or_else(|| self.expected(format!("a number from {} to {}", range.start(), range.end())))
    }

    /// A whole number of at least one. `5.0` counts, since some languages cannot write it otherwise.
    pub fn count(&self) -> Result<usize, Error> {
        let count = self.value.as_f64().filter(|number| *number >= 1.0 && number.fract() == 0.0);
        count.map(|count| count as usize).ok_or_else(|| self.expected("a whole number of at least 1"))
    }
}
