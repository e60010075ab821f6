//! Converts Arrow arrays to columns, and results back to Arrow.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, FixedSizeListArray, Int64Array, RecordBatch};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, DataType};
use cuready_expr::ElementType;

use crate::column::Carried;
use crate::error::bail;
use crate::{Column, DType, Dataset, Element, Error, Field, Result, Table, host_memory};

/// Arrow's name for a type, if it has one.
fn arrow_type(dtype: DType) -> Option<DataType> {
    Some(match dtype.exhaustive() {
        ElementType::Bool => DataType::Boolean,
        ElementType::U8 => DataType::UInt8,
        ElementType::U16 => DataType::UInt16,
        ElementType::U32 => DataType::UInt32,
        ElementType::U64 => DataType::UInt64,
        ElementType::I8 => DataType::Int8,
        ElementType::I16 => DataType::Int16,
        ElementType::I32 => DataType::Int32,
        ElementType::I64 => DataType::Int64,
        ElementType::F32 => DataType::Float32,
        ElementType::F64 => DataType::Float64,
        ElementType::F16 => DataType::Float16,
        ElementType::BF16 | ElementType::C64 | ElementType::C128 => return None,
    })
}

/// Gives the chunks of a column that is only carried along.
pub(crate) type Original = Box<dyn Fn() -> Result<Vec<ArrayRef>> + Send + Sync>;

struct Bytes(Buffer);

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn invalid(error: ArrowError) -> Error {
    Error::Invalid(error.to_string())
}

/// The type of the values, which may be in lists. The error says why no step can read them.
pub(crate) fn dtype_of(data_type: &DataType) -> Result<DType, String> {
    use DataType::{FixedSizeList, LargeList, List};
    let of_values = if let FixedSizeList(item, _) | List(item) | LargeList(item) = data_type {
        item.data_type()
    } else {
        data_type
    };
    let mut importable = DType::ALL.iter().copied().filter(|dtype| dtype.is_importable());
    let known = importable.find(|&dtype| arrow_type(dtype).as_ref() == Some(of_values));
    known.ok_or_else(|| format!("holds {data_type}, which no step can read"))
}

/// A chunk's values, and the length of its lists.
fn flattened(chunk: &ArrayRef) -> Result<(ArrayRef, Option<usize>), String> {
    let regular = |values: &ArrayRef, offsets: Vec<usize>| {
        let width = offsets[1] - offsets[0];
        match offsets.windows(2).all(|pair| pair[1] - pair[0] == width) {
            true => Ok((values.slice(offsets[0], width * chunk.len()), Some(width))),
            false => Err(RAGGED.to_owned()),
        }
    };
    if let Some(lists) = chunk.as_fixed_size_list_opt() {
        Ok((lists.values().clone(), Some(lists.value_length() as usize)))
    } else if let Some(lists) = chunk.as_list_opt::<i32>() {
        regular(lists.values(), lists.offsets().iter().map(|&offset| offset as usize).collect())
    } else if let Some(lists) = chunk.as_list_opt::<i64>() {
        regular(lists.values(), lists.offsets().iter().map(|&offset| offset as usize).collect())
    } else {
        Ok((chunk.clone(), None))
    }
}

const RAGGED: &str = "holds lists that are empty or of different lengths";
pub(crate) const NULLS: &str = "has nulls; fill or drop them first";

/// A column that shares the chunks' memory. Booleans are copied, since Arrow packs them into bits.
/// The error says why no step can read the column.
pub(crate) fn column(data_type: &DataType, chunks: &[ArrayRef]) -> Result<Column<'static>, String> {
    let (dtype, mut widths, mut pieces) = (dtype_of(data_type)?, Vec::new(), Vec::new());
    for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
        if chunk.null_count() > 0 {
            return Err(NULLS.to_owned());
        }
        let (values, width) = flattened(chunk)?;
        if values.null_count() > 0 {
            return Err(NULLS.to_owned());
        }
        let (data, size) = (values.to_data(), dtype.size());
        widths.push(width);
        pieces.push(Bytes(match values.as_boolean_opt() {
            Some(booleans) => {
                let bytes =
                    host_memory::collect(booleans.len(), booleans.values().iter().map(u8::from));
                Buffer::from_vec(bytes.map_err(|error| format!("cannot be unpacked: {error}"))?)
            }
            None => data.buffers()[0].slice_with_length(data.offset() * size, data.len() * size),
        }));
    }
    widths.dedup();
    let width = match (&widths[..], data_type) {
        ([], DataType::FixedSizeList(_, width)) => Some(*width as usize),
        ([], _) => data_type.is_nested().then_some(1),
        (&[width], _) if width != Some(0) => width,
        _ => return Err(RAGGED.to_owned()),
    };
    Column::from_pieces(Field { width, ..dtype.into() }, pieces).map_err(|error| error.to_string())
}

pub(crate) fn carried(reason: String, original: Original) -> Carried {
    Carried { reason, original: Box::new(original) }
}

impl Dataset<'static> {
    /// Takes batches of one schema without copying them. Steps can read numbers, booleans, and
    /// lists of those that all have the same length. A column of another type, or with nulls, is
    /// carried through every step unchanged, and reading it is an error.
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
            let column = column(field.data_type(), &chunks).unwrap_or_else(|reason| {
                Column::carrying(carried(reason, Box::new(move || Ok(chunks.clone()))), rows)
            });
            (field.name().clone(), column)
        });
        match partitions {
            Some(partitions) => Self::partitioned(columns, partitions),
            None => Self::new(columns),
        }
    }
}

fn owned<T: Element>(column: &Column) -> Result<Vec<T>> {
    match column.values()? {
        Cow::Borrowed(values) => host_memory::collect(values.len(), values.iter().copied()),
        Cow::Owned(values) => Ok(values),
    }
}

fn primitive<T: arrow_array::ArrowPrimitiveType<Native: Element>>(
    column: &Column,
) -> Result<ArrayRef> {
    let values = owned::<T::Native>(column)?;
    Ok(Arc::new(arrow_array::PrimitiveArray::<T>::new(values.into(), None)))
}

fn array(column: &Column) -> Result<ArrayRef> {
    use arrow_array::types::*;
    if let Some(original) =
        column.field.carried().and_then(|carried| carried.original.downcast_ref::<Original>())
    {
        let rows = Column { field: DType::I64.into(), ..column.clone() };
        let rows = Int64Array::from(owned::<i64>(&rows)?);
        let chunks = original()?;
        // Arrow aborts if it cannot allocate. It makes a joined copy, and picks rows from that.
        let sizes = chunks.iter().map(|chunk| chunk.to_data().get_slice_memory_size());
        host_memory::ensure_available(2 * sizes.sum::<Result<usize, _>>().map_err(invalid)?)?;
        let whole =
            arrow_select::concat::concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        return whole
            .and_then(|whole| arrow_select::take::take(&whole, &rows, None))
            .map_err(invalid);
    }
    let values = match column.field.dtype.exhaustive() {
        ElementType::Bool => {
            host_memory::ensure_available(column.bytes.len() / 4)?;
            Arc::new(BooleanArray::from_iter(column.bytes.parts().flatten().map(|&byte| byte != 0)))
        }
        ElementType::U8 => primitive::<UInt8Type>(column)?,
        ElementType::U16 => primitive::<UInt16Type>(column)?,
        ElementType::U32 => primitive::<UInt32Type>(column)?,
        ElementType::U64 => primitive::<UInt64Type>(column)?,
        ElementType::I8 => primitive::<Int8Type>(column)?,
        ElementType::I16 => primitive::<Int16Type>(column)?,
        ElementType::I32 => primitive::<Int32Type>(column)?,
        ElementType::I64 => primitive::<Int64Type>(column)?,
        ElementType::F32 => primitive::<Float32Type>(column)?,
        ElementType::F64 => primitive::<Float64Type>(column)?,
        ElementType::F16 => primitive::<Float16Type>(column)?,
        ElementType::BF16 | ElementType::C64 | ElementType::C128 => {
            bail!("Arrow has no type for {}", column.field.dtype)
        }
    };
    let Some(width) = column.field.width else { return Ok(values) };
    let item = Arc::new(arrow_schema::Field::new_list_field(values.data_type().clone(), true));
    let width = i32::try_from(width).unwrap_or(-1);
    Ok(Arc::new(FixedSizeListArray::try_new(item, width, values, None).map_err(invalid)?))
}

impl Table<'_> {
    /// A copy as one Arrow batch, with the columns that were only carried along.
    pub fn to_arrow(&self) -> Result<RecordBatch> {
        let arrays = self.iter().map(|(name, column)| Ok((name, array(column)?)));
        RecordBatch::try_from_iter(arrays.collect::<Result<Vec<_>>>()?).map_err(invalid)
    }
}
