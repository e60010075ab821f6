//! Converts results to Arrow.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, RecordBatch, make_array, new_empty_array,
};
use arrow_buffer::{BooleanBuffer, MutableBuffer, NullBuffer};
use arrow_schema::DataType;

use super::carried::CarriedChunks;
use super::import::{arrow_type, invalid};
use crate::bytes::Rope;
use crate::error::bail;
use crate::{Column, DType, Field, Result, Table, host_memory};

fn packed(bytes: &Rope) -> Result<BooleanBuffer> {
    host_memory::ensure_available(bytes.len() / 4)?;
    Ok(bytes.parts().flatten().map(|&byte| byte != 0).collect())
}

/// The values of a column that is not carried, without regard to their rows.
fn values(column: &Column) -> Result<ArrayRef> {
    let Some(data_type) = arrow_type(&column.field.value_type) else {
        bail!("Arrow has no type for {}", column.field.value_type)
    };
    let nulls =
        column.validity().map(|valid| packed(&valid.bytes)).transpose()?.map(NullBuffer::new);
    if data_type == DataType::Boolean {
        return Ok(Arc::new(BooleanArray::new(packed(&column.bytes)?, nulls)));
    }
    // Arrow aborts if it cannot allocate.
    host_memory::ensure_available(column.bytes.len())?;
    let mut bytes = MutableBuffer::with_capacity(column.bytes.len());
    column.bytes.parts().for_each(|part| bytes.extend_from_slice(part));
    let data = new_empty_array(&data_type).to_data().into_builder();
    let data = data.len(column.rows * column.field.width.unwrap_or(1)).buffers(vec![bytes.into()]);
    data.nulls(nulls).build().map(make_array).map_err(invalid)
}

fn array(column: &Column) -> Result<ArrayRef> {
    if let Some(carried) = column.field.carried()
        && let Some(original) = carried.original.downcast::<CarriedChunks>()
    {
        let rows = Column { field: Field::from(DType::I64), ..column.clone() };
        return original.take(&rows.values()?, carried.fill.as_deref());
    }
    let values = values(column)?;
    let Some(width) = column.field.width else { return Ok(values) };
    let item = Arc::new(arrow_schema::Field::new_list_field(values.data_type().clone(), true));
    let width = i32::try_from(width).unwrap_or(-1);
    Ok(Arc::new(FixedSizeListArray::try_new(item, width, values, None).map_err(invalid)?))
}

impl Table<'_> {
    /// A copy as one Arrow batch, with its nulls and the columns that were only carried along.
    pub fn to_arrow(&self) -> Result<RecordBatch> {
        let arrays = self.iter().map(|(name, column)| Ok((name, array(column)?)));
        RecordBatch::try_from_iter(arrays.collect::<Result<Vec<_>>>()?).map_err(invalid)
    }
}
