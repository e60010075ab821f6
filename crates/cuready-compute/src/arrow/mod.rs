//! Arrow's arrays as datasets, and results as Arrow's arrays.

pub mod carried;
mod export;
pub mod import;

use arrow_array::RecordBatch;

use self::carried::CarriedChunks;
use crate::error::bail;
use crate::{Column, Dataset, Field, Result};

impl Dataset<'static> {
    /// Takes batches of one schema without copying them. Expressions read numbers, booleans,
    /// times and decimals, with or without nulls, and test strings for equality. Kernels read
    /// numbers, and lists of them that all have the same length. Any other column is carried
    /// through every step unchanged.
    pub fn from_arrow(batches: &[RecordBatch], partitions: Option<usize>) -> Result<Self> {
        let Some(schema) = batches.first().map(RecordBatch::schema) else {
            bail!("the list of Arrow batches is empty")
        };
        if let Some(index) =
            batches.iter().position(|batch| batch.schema().fields() != schema.fields())
        {
            bail!("the columns of batch {index} differ from those of batch 0");
        }
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let columns = schema.fields().iter().enumerate().map(|(index, field)| {
            let chunks: Vec<_> = batches.iter().map(|batch| batch.column(index).clone()).collect();
            let column = import::column(field.data_type(), &chunks).unwrap_or_else(|reason| {
                let lengths: Vec<_> = chunks.iter().map(|chunk| chunk.len()).collect();
                let read = move |index: usize| Ok(vec![chunks[index].clone()]);
                let carried = CarriedChunks::new(field.data_type().clone(), &lengths, read);
                Column::without_values(Field::carrying(reason, carried), rows)
            });
            (field.name().clone(), column)
        });
        match partitions {
            Some(partitions) => Self::partitioned(columns, partitions),
            None => Self::new(columns),
        }
    }
}
