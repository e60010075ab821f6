//! Named columns, which is what a job collects.

use std::ops::Index;

use indexmap::IndexMap;

use crate::Column;

/// Named columns, in order.
#[derive(Clone, Debug)]
pub struct Table<'a>(pub(crate) IndexMap<String, Column<'a>>);

impl<'a> Table<'a> {
    /// The column with this name. Indexing gives it too, and panics if there is none.
    pub fn get(&self, name: &str) -> Option<&Column<'a>> {
        self.0.get(name)
    }

    /// Each name and column.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Column<'a>)> {
        self.0.iter().map(|(name, column)| (name.as_str(), column))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.0.values().next().map_or(0, Column::rows)
    }

    pub(crate) fn row(&self, row: usize) -> Self {
        self.iter().map(|(name, column)| (name, column.slice(row..row + 1))).collect()
    }
}

impl<'a> Index<&str> for Table<'a> {
    type Output = Column<'a>;

    fn index(&self, name: &str) -> &Column<'a> {
        self.get(name).unwrap_or_else(|| panic!("there is no column {name:?}"))
    }
}

impl<'a, N: Into<String>, C: Into<Column<'a>>> FromIterator<(N, C)> for Table<'a> {
    fn from_iter<I: IntoIterator<Item = (N, C)>>(columns: I) -> Self {
        Self(columns.into_iter().map(|(name, column)| (name.into(), column.into())).collect())
    }
}
