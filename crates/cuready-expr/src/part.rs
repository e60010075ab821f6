//! The plain arrays that hold a table's columns while a job runs.
//!
//! A program reads and writes only plain numbers. So a column is up to three arrays: its values,
//! the high halves of wide decimals, and a byte for each row that says whether it is not null.

/// One array of a column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub struct Part {
    pub column: ColumnId,
    pub kind: PartKind,
}

/// Which of a column's arrays a [`Part`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PartKind {
    /// The values, or the low 64 bits of decimals.
    Values,
    /// The high 64 bits of decimals.
    High,
    /// Booleans that are false where the row is null. The other parts hold anything in those rows.
    Valid,
}

/// A column of a batch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ColumnId {
    /// One that the user sees.
    Named(String),
    /// Each row's number in the source. It stands in for all the columns that stay on the host.
    RowNumber,
    /// The host's answer to a question about such columns.
    Lookup(Lookup),
}

/// A question about columns that stay on the host, such as strings. They go by their names in the
/// source. Each answer is a column that may have nulls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// The values, converted to a type that expressions read.
    Values(String),
    /// Whether each value is not null.
    IsValid(String),
    /// Whether each string is this text.
    #[expect(missing_docs)]
    EqualsText { column: String, text: String },
    /// Whether the strings of two columns are equal.
    EqualsColumn(String, String),
}

impl Part {
    /// The values of the column with this name.
    pub fn values_of(name: &str) -> Self {
        ColumnId::Named(name.to_owned()).part(PartKind::Values)
    }

    /// The rows' numbers in the source.
    pub fn row_numbers() -> Self {
        ColumnId::RowNumber.part(PartKind::Values)
    }
}

impl ColumnId {
    /// The names of the columns that it is, or that it asks about.
    pub fn names(&self) -> Vec<&String> {
        use Lookup::{EqualsColumn, EqualsText, IsValid, Values};
        match self {
            Self::RowNumber => Vec::new(),
            Self::Named(column)
            | Self::Lookup(Values(column) | IsValid(column) | EqualsText { column, .. }) => {
                vec![column]
            }
            Self::Lookup(EqualsColumn(a, b)) => vec![a, b],
        }
    }

    /// One of this column's arrays.
    pub fn part(&self, kind: PartKind) -> Part {
        Part { column: self.clone(), kind }
    }
}
