//! The names and fields of a dataset's columns.

use std::ops::Index;

use cuready_expr::{ColumnId, Part};
use indexmap::IndexMap;
use rpds::HashTrieMapSync;

use super::parts;
use crate::error::bail;
use crate::{Field, Result};

/// The columns after a step. A clone shares its entries, so each step costs only the columns that
/// it changes.
#[derive(Clone, Default)]
pub struct Schema {
    /// Each column's position and field.
    columns: HashTrieMapSync<String, (usize, Field)>,
}

impl Schema {
    /// Checks that there is at least one column, that no name is repeated, and that no array is
    /// empty.
    pub fn of(fields: impl IntoIterator<Item = (String, Field)>) -> Result<Self> {
        let mut schema = Self::default();
        for (name, field) in fields {
            if field.width == Some(0) {
                bail!(
                    "column {name:?} has an empty array in each row; its width must be at least 1"
                );
            }
            if schema.get(&name).is_some() {
                bail!("two columns are called {name:?}");
            }
            schema.set(name, field);
        }
        if schema.columns.is_empty() {
            bail!("there must be at least one column");
        }
        Ok(schema)
    }

    fn set(&mut self, name: String, field: Field) {
        let position = self.columns.get(&name).map_or(self.columns.size(), |(old, _)| *old);
        self.columns.insert_mut(name, (position, field));
    }

    /// This schema with the other's columns added. Each replaces the column of the same name, or
    /// else comes last.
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

    /// The arrays that hold all the columns during a job, each with the size of its rows.
    pub fn parts(&self) -> IndexMap<Part, usize> {
        self.fields().flat_map(|(name, field)| parts::of(name, field)).collect()
    }

    /// The size of a row of one part. It is a guess for the answers to a lookup.
    pub fn row_size(&self, part: &Part) -> usize {
        match &part.column {
            ColumnId::Named(name) => parts::row_size(&self[name.as_str()], part.kind),
            ColumnId::RowNumber | ColumnId::Lookup(_) => size_of::<i64>(),
        }
    }
}

impl Index<&str> for Schema {
    type Output = Field;

    fn index(&self, name: &str) -> &Field {
        self.get(name).expect("each step was checked against its columns")
    }
}
