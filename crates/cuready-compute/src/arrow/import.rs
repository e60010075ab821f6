//! Converts Arrow arrays to columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_schema::{ArrowError, DataType};
use cuready_expr::{ElementType, ValueType};

use crate::validity::Bitmap;
use crate::{Column, DType, Error, Field, TimeUnit, host_memory};

/// Arrow's name for a type, if it has one.
pub fn arrow_type(value_type: &ValueType) -> Option<DataType> {
    let arrow_unit = |unit: &TimeUnit| match unit {
        TimeUnit::Second => arrow_schema::TimeUnit::Second,
        TimeUnit::Millisecond => arrow_schema::TimeUnit::Millisecond,
        TimeUnit::Microsecond => arrow_schema::TimeUnit::Microsecond,
        TimeUnit::Nanosecond => arrow_schema::TimeUnit::Nanosecond,
    };
    Some(match value_type {
        ValueType::Number(dtype) => number_type(*dtype)?,
        ValueType::Date => DataType::Date32,
        ValueType::Timestamp { unit, zone } => DataType::Timestamp(arrow_unit(unit), zone.clone()),
        ValueType::Duration(unit) => DataType::Duration(arrow_unit(unit)),
        ValueType::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
    })
}

fn number_type(dtype: DType) -> Option<DataType> {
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

struct Bytes(Buffer);

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn invalid(error: ArrowError) -> Error {
    Error::Invalid(error.to_string())
}

/// The runtime's type for one of Arrow's, if it stores the values in the same way.
pub fn value_type(data_type: &DataType) -> Option<ValueType> {
    if let DataType::Decimal128(precision, scale) = *data_type {
        return ValueType::decimal(precision.into(), scale.into());
    }
    let zone = if let DataType::Timestamp(_, zone) = data_type { zone.clone() } else { None };
    let times = TimeUnit::ALL.into_iter().flat_map(|unit| {
        [ValueType::Timestamp { unit, zone: zone.clone() }, ValueType::Duration(unit)]
    });
    let numbers = DType::ALL.iter().filter(|dtype| dtype.is_importable());
    let mut all =
        numbers.map(|&dtype| ValueType::Number(dtype)).chain([ValueType::Date]).chain(times);
    all.find(|known| arrow_type(known).as_ref() == Some(data_type))
}

/// The type of the values, which may be numbers in lists. The error says why a column of this type
/// has to be carried.
pub fn values_of(data_type: &DataType) -> Result<ValueType, String> {
    use DataType::{FixedSizeList, LargeList, List};
    let known = if let FixedSizeList(item, _) | List(item) | LargeList(item) = data_type {
        value_type(item.data_type()).filter(|item| matches!(item, ValueType::Number(_)))
    } else {
        value_type(data_type)
    };
    known.ok_or_else(|| format!("holds {data_type}, which this step cannot read"))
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
pub const NULLS: &str = "has nulls among its arrays; fill or drop them first";

/// A byte for each of Arrow's bits.
fn unpacked(bits: &BooleanBuffer) -> Result<Bytes, String> {
    let bytes = host_memory::collect(bits.len(), bits.iter().map(u8::from));
    Ok(Bytes(Buffer::from_vec(bytes.map_err(|error| format!("cannot be unpacked: {error}"))?)))
}

fn bitmap(chunk: &ArrayRef) -> Bitmap<'static> {
    Bitmap::new(
        chunk.nulls().map(|nulls| (Bytes(nulls.buffer().clone()), nulls.offset())),
        chunk.len(),
    )
}

/// A column that shares the chunks' memory. Booleans are copied, since Arrow packs them. The error says
/// why the column has to be carried.
pub fn column(data_type: &DataType, chunks: &[ArrayRef]) -> Result<Column<'static>, String> {
    let field = Field::from(values_of(data_type)?);
    let has_nulls = chunks.iter().any(|chunk| chunk.null_count() > 0);
    if has_nulls && data_type.is_nested() {
        return Err(NULLS.to_owned());
    }
    let (mut widths, mut pieces) = (Vec::new(), Vec::new());
    for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
        let (values, width) = flattened(chunk)?;
        if width.is_some() && values.null_count() > 0 {
            return Err(NULLS.to_owned());
        }
        let (data, size) = (values.to_data(), field.row_size());
        widths.push(width);
        pieces.push(match values.as_boolean_opt() {
            Some(booleans) => unpacked(booleans.values())?,
            None => {
                Bytes(data.buffers()[0].slice_with_length(data.offset() * size, data.len() * size))
            }
        });
    }
    widths.dedup();
    let width = match (&widths[..], data_type) {
        ([], DataType::FixedSizeList(_, width)) => Some(*width as usize),
        ([], _) => data_type.is_nested().then_some(1),
        (&[width], _) if width != Some(0) => width,
        _ => return Err(RAGGED.to_owned()),
    };
    let column =
        Column::from_pieces(Field { width, ..field }, pieces).map_err(|error| error.to_string())?;
    Ok(if has_nulls { column.with_bitmaps(chunks.iter().map(bitmap)) } else { column })
}
