//! Where a dataset's rows come from.

use std::collections::HashMap;
use std::ops::Range;

use cuready_expr::{ColumnId, Lookup, Part};
use indexmap::IndexMap;

use super::parts;
use super::schema::Schema;
use crate::bytes::Rope;
use crate::column::{Carried, Original};
use crate::error::bail;
use crate::{Column, Field, Result, host_memory};

const PARTITION_SIZE: usize = 64 << 20;
const MAX_PARTITIONS: usize = 1 << 20;

type ReadFn = dyn Fn(usize, &str) -> Result<Column<'static>> + Send + Sync;

/// Some rows of one partition, by their numbers in the whole source.
pub struct Task {
    pub partition: usize,
    pub rows: Range<usize>,
}

pub struct DataSource<'a> {
    pub schema: Schema,
    /// The row at which each partition starts, and then the number of rows.
    bounds: Vec<usize>,
    data: Data<'a>,
}

enum Data<'a> {
    Memory(HashMap<String, Column<'a>>),
    Lazy(Box<ReadFn>),
}

/// Tells each carried column its name here, by which it is found after steps have renamed it.
fn schema_of(fields: impl IntoIterator<Item = (String, Field)>) -> Result<Schema> {
    Schema::of(fields.into_iter().map(|(name, field)| match field.carried() {
        Some(carried) => (name.clone(), Carried { source: name, ..carried.clone() }.into()),
        None => (name, field),
    }))
}

impl<'a> DataSource<'a> {
    pub fn in_memory(
        columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Column<'a>>)>,
        partitions: Option<usize>,
    ) -> Result<Self> {
        let columns: Vec<(String, Column)> =
            columns.into_iter().map(|(name, column)| (name.into(), column.into())).collect();
        let schema =
            schema_of(columns.iter().map(|(name, column)| (name.clone(), column.field.clone())))?;
        let (first, rows) = (&columns[0].0, columns[0].1.rows);
        if let Some((name, other)) = columns.iter().find(|(_, column)| column.rows != rows) {
            bail!("column {name:?} has {} rows, and {first:?} has {rows}", other.rows);
        }
        let size: usize = columns.iter().map(|(_, column)| column.bytes.len()).sum();
        let count = partitions.unwrap_or(size.div_ceil(PARTITION_SIZE).max(1));
        if !(1..=MAX_PARTITIONS).contains(&count) {
            bail!("a dataset has from 1 to {MAX_PARTITIONS} partitions, not {count}");
        }
        let start = |partition| (rows as u128 * partition as u128 / count as u128) as usize;
        let bounds = host_memory::collect(count + 1, (0..=count).map(start))?;
        Ok(Self { schema, bounds, data: Data::Memory(columns.into_iter().collect()) })
    }

    pub fn lazy(
        fields: Vec<(String, Field)>,
        lengths: &[usize],
        read: Box<ReadFn>,
    ) -> Result<Self> {
        let mut bounds = host_memory::collect(lengths.len() + 1, [0usize])?;
        for length in lengths {
            let Some(end) =
                bounds[bounds.len() - 1].checked_add(*length).filter(|end| *end < 1 << 48)
            else {
                bail!("a partition of {length} rows makes the dataset too large");
            };
            bounds.push(end);
        }
        Ok(Self { schema: schema_of(fields)?, bounds, data: Data::Lazy(read) })
    }

    /// The range of rows in each partition.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// Whether part of a partition can be read by itself.
    pub fn is_divisible(&self) -> bool {
        matches!(self.data, Data::Memory(_))
    }

    /// The whole column, if it is in memory in the form that a result has.
    pub fn whole(&self, name: &str) -> Option<Column<'a>> {
        let Data::Memory(columns) = &self.data else { return None };
        let column = columns.get(name).filter(|column| has_values(column))?;
        let is_plain = column.field.carried.is_none() && column.valid.is_none();
        (is_plain && column.bytes.whole().is_some()).then(|| column.slice(0..column.rows))
    }

    /// Reads some parts for these rows of a partition. Each column is read only once.
    pub fn read<'p>(
        &self,
        partition: usize,
        rows: Range<usize>,
        wanted: impl IntoIterator<Item = &'p Part>,
    ) -> Result<Vec<(Part, Rope<'a>)>> {
        let mut by_column: IndexMap<_, Vec<_>> = IndexMap::new();
        wanted.into_iter().for_each(|part| by_column.entry(&part.column).or_default().push(part));
        let mut read = Vec::new();
        for (id, wanted) in by_column {
            let column = match id {
                ColumnId::Named(name) => self.named(partition, rows.clone(), name)?,
                ColumnId::Lookup(lookup) => self.look_up(rows.clone(), lookup)?,
                ColumnId::RowNumber => {
                    host_memory::collect(rows.len(), rows.clone().map(|row| row as i64))?.into()
                }
            };
            if column.rows != rows.len() {
                bail!(
                    "partition {partition} of {:?} has {column:?}, but should have {} rows",
                    id.names()[0],
                    rows.len()
                );
            }
            for part in wanted {
                read.push((part.clone(), parts::split(&column, part)?));
            }
        }
        Ok(read)
    }

    fn named(&self, partition: usize, rows: Range<usize>, name: &str) -> Result<Column<'a>> {
        match &self.data {
            Data::Memory(columns) if has_values(&columns[name]) => Ok(columns[name].slice(rows)),
            Data::Memory(_) => bail!("the values of column {name:?} were left out"),
            Data::Lazy(read) => {
                let (column, field) = (read(partition, name)?, &self.schema[name]);
                if !column.field.is_like(field) {
                    bail!(
                        "partition {partition} of {name:?} has {column:?}, but should have {field}"
                    );
                }
                if !field.is_nullable && column.valid.is_some() {
                    bail!("partition {partition} of {name:?} has nulls, though its file says not");
                }
                Ok(column)
            }
        }
    }

    fn original(&self, name: &str) -> &dyn Original {
        &*self.schema[name].carried().expect("only a carried column is looked up").original
    }

    fn look_up(&self, rows: Range<usize>, lookup: &Lookup) -> Result<Column<'static>> {
        match lookup {
            Lookup::Values(column) => self.original(column).values(rows),
            Lookup::IsValid(column) => self.original(column).is_valid(rows),
            Lookup::EqualsText { column, text } => self.original(column).equals_text(rows, text),
            Lookup::EqualsColumn(a, b) => self.original(a).equals(rows, self.original(b)),
        }
    }
}

fn has_values(column: &Column) -> bool {
    column.rows == 0 || column.bytes.len() > 0
}
