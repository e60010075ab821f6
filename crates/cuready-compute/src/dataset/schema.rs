//! The names and fields of a dataset's columns.

use std::ops::Index;

use rpds::HashTrieMapSync;

use crate::error::refuse;
use crate::{Field, Result};

/// Every step has one. A clone shares its entries, so a step costs only the columns that it changes.
#[derive(Clone, Default)]
pub struct Schema {
    /// Each column's position and field.
    columns: HashTrieMapSync<String, (usize, Field)>,
}

impl Schema {
    /// Refuses what cannot be the columns of a dataset.
    pub fn of(fields: impl IntoIterator<Item = (String, Field)>) -> Result<Self> {
        let mut schema = Self::default();
        for (name, field) in fields {
            if field.width == Some(0) {
                refuse!("the arrays of column {name:?} are empty");
            }
            if schema.get(&name).is_some() {
                refuse!("two columns are called {name:?}");
            }
            schema.set(name, field);
        }
        if schema.columns.is_empty() {
            refuse!("there must be at least one column");
        }
        Ok(schema)
    }

    fn set(&mut self, name: String, field: Field) {
        let position = self.columns.get(&name).map_or(self.columns.size(), |(old, _)| *old);
        self.columns.insert_mut(name, (position, field));
    }

    /// This one with the other's columns, which replace those of the same name or else come last.
    pub fn with(&self, other: &Self) -> Self {
        let mut schema = self.clone();
        other.fields().for_each(|(name, field)| schema.set(name.to_owned(), field.clone()));
        schema
    }

    pub fn get(&self, name: &str) -> Option<&Field> {
        self.columns.get(name).map(|(_, field)| field)
    }

    /// Each name and field, in order.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Field)> {
        let mut all: Vec<_> = self.columns.iter().collect();
        all.sort_unstable_by_key(|(_, (position, _))| *position);
        all.into_iter().map(|(name, (_, field))| (name.as_str(), field))
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.fields().map(|(name, _)| name.to_owned())
    }
}

impl Index<&str> for Schema {
    type Output = Field;

    fn index(&self, name: &str) -> &Field {
        self.get(name).expect("each step was checked against its columns")
    }
}
