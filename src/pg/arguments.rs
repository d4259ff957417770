//! The arguments of functions that have many, read by name.

use super::array::Array;
use super::call::Call;
use super::catalog;
use super::error::{Code, Report};
use super::field::{Field, UPDATE_HINT};
use super::memory::Memory;
use super::options;
use super::query::Row;
use super::types::{FromSql, Text};
use crate::stats::Direction;

/// Those of a call, or those that were saved in a table.
pub struct Arguments<'a> {
    fields: Vec<(String, Field<'a>)>,
    /// The fields from here on have defaults.
    first_default: usize,
}

impl<'a> Arguments<'a> {
    pub fn of_call(call: &'a Call) -> Self {
        let (names, defaults) = catalog::argument_names(call.function());
        let fields: Vec<_> = names.into_iter().zip(call.fields()).collect();
        Self { first_default: fields.len().saturating_sub(defaults), fields }
    }

    pub fn of_row(row: Row, memory: Memory<'a>) -> Self {
        let fields: Vec<_> = row.named_fields().map(|(name, field)| (name.to_owned(), field.copy_to(memory))).collect();
        Self { first_default: fields.len(), fields }
    }

    pub fn field(&self, name: &str) -> Field<'a> {
        self.fields[self.position(name)].1
    }

    /// `None` is NULL.
    pub fn get<T: FromSql<'a>>(&self, name: &str) -> Option<T> {
        self.field(name).get(|| name.into())
    }

    pub fn required<T: FromSql<'a>>(&self, name: &str) -> T {
        if self.position(name) >= self.first_default {
            return options::required(name, self.get(name));
        }
        self.get(name).unwrap_or_else(|| options::null_error(name).raise())
    }

    /// An array of at most `limit` elements, none of them NULL.
    pub fn list<T: FromSql<'a>>(&self, name: &str, limit: usize) -> Option<Vec<T>> {
        self.get(name).map(|array| elements(name, array, limit))
    }

    pub fn required_list<T: FromSql<'a>>(&self, name: &str, limit: usize) -> Vec<T> {
        elements(name, self.required(name), limit)
    }

    /// The choice that a text argument spells, or `None` for NULL.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.get::<Text>(name).map(|given| options::choice(name, Some(&given), choices))
    }

    pub fn required_choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> T {
        options::choice(name, Some(&self.required::<Text>(name)), choices)
    }

    pub fn direction(&self) -> Direction {
        options::direction(Some(&self.required::<Text>("direction")))
    }

    fn position(&self, name: &str) -> usize {
        self.fields.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
            let message = format!("the function is declared without its argument {name}");
            Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(UPDATE_HINT).raise()
        })
    }
}

fn elements<'a, T: FromSql<'a>>(name: &str, array: Array<'a>, limit: usize) -> Vec<T> {
    if array.len() > limit {
        Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, format!("{name} can have at most {limit} elements")).raise();
    }
    let name = format!("an element of {name}");
    let mut items = Vec::new();
    array.for_each(|element| {
        items.push(element.get(|| name.clone()).unwrap_or_else(|| options::null_error(&name).raise()));
    });
    items
}
