//! Arrow columns that stay on the host, such as strings.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Date64Type, Decimal32Type, Decimal64Type, Decimal128Type};
use arrow_array::{
    Array, ArrayAccessor, ArrayRef, BooleanArray, LargeStringArray, UInt64Array, new_empty_array,
};
use arrow_schema::DataType;

use super::import::{self, invalid};
use crate::column::{Content, Original};
use crate::{Column, Error, Result, host_memory};

const MILLISECONDS_IN_DAY: i64 = 86_400_000;

type ReadFn = dyn Fn(usize) -> Result<Vec<ArrayRef>> + Send + Sync;

/// A column in pieces, such as batches or row groups, each of which is read when it is needed.
pub struct CarriedChunks {
    data_type: DataType,
    /// The row at which each piece starts, and then the number of rows.
    starts: Vec<usize>,
    read: Box<ReadFn>,
}

pub fn is_text(data_type: &DataType) -> bool {
    if let DataType::Dictionary(_, values) = data_type {
        return is_text(values);
    }
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

/// A function that gives the string in a row, for any type of which [`is_text`] holds.
fn text_reader<'a>(array: &'a dyn Array) -> Box<dyn Fn(usize) -> Option<&'a str> + 'a> {
    fn of<'a>(
        strings: impl ArrayAccessor<Item = &'a str> + 'a,
    ) -> Box<dyn Fn(usize) -> Option<&'a str> + 'a> {
        Box::new(move |row| strings.is_valid(row).then(|| strings.value(row)))
    }
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        // Arrow gives no keys for an empty dictionary, whose rows are all null.
        let keys =
            if dictionary.values().is_empty() { Vec::new() } else { dictionary.normalized_keys() };
        let values = text_reader(dictionary.values());
        Box::new(move |row| values(*keys.get(row).filter(|_| array.is_valid(row))?))
    } else if let Some(strings) = array.as_string_opt::<i32>() {
        of(strings)
    } else if let Some(strings) = array.as_string_opt::<i64>() {
        of(strings)
    } else {
        of(array.as_string_view())
    }
}

fn texts(chunks: &[ArrayRef]) -> impl Iterator<Item = Option<&str>> {
    chunks.iter().flat_map(|chunk| (0..chunk.len()).map(text_reader(chunk)))
}

/// Strings of any layout as plain ones, with `fill` in place of the nulls.
pub fn plain_strings(chunks: &[ArrayRef], fill: Option<&str>) -> ArrayRef {
    Arc::new(texts(chunks).map(|text| text.or(fill)).collect::<LargeStringArray>())
}

/// The array in a layout that programs read, if Arrow has one for its values.
fn converted(chunk: &ArrayRef) -> Option<ArrayRef> {
    let (decimals, precision, scale) =
        if let DataType::Decimal32(precision, scale) = *chunk.data_type() {
            (
                chunk.as_primitive::<Decimal32Type>().unary::<_, Decimal128Type>(i128::from),
                precision,
                scale,
            )
        } else if let DataType::Decimal64(precision, scale) = *chunk.data_type() {
            (chunk.as_primitive::<Decimal64Type>().unary(i128::from), precision, scale)
        } else {
            let days = |milliseconds: i64| milliseconds.div_euclid(MILLISECONDS_IN_DAY) as i32;
            return Some(Arc::new(
                chunk.as_primitive_opt::<Date64Type>()?.unary::<_, Date32Type>(days),
            ));
        };
    Some(Arc::new(decimals.with_precision_and_scale(precision, scale).ok()?))
}

fn booleans(values: impl Iterator<Item = Option<bool>>) -> Result<Column<'static>> {
    import::column(&DataType::Boolean, &[Arc::new(values.collect::<BooleanArray>())])
        .map_err(Error::Invalid)
}

impl CarriedChunks {
    /// `read` gives the chunks of the piece with an index.
    pub fn new(
        data_type: DataType,
        lengths: &[usize],
        read: impl Fn(usize) -> Result<Vec<ArrayRef>> + Send + Sync + 'static,
    ) -> Self {
        let ends = lengths.iter().scan(0usize, |end, &length| {
            *end = end.saturating_add(length);
            Some(*end)
        });
        Self { data_type, starts: [0].into_iter().chain(ends).collect(), read: Box::new(read) }
    }

    fn piece_of(&self, row: usize) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }

    /// Each chunk of a piece, with its rows.
    fn chunks(&self, piece: usize) -> Result<impl Iterator<Item = (Range<usize>, ArrayRef)>> {
        Ok((self.read)(piece)?.into_iter().scan(self.starts[piece], |end, chunk| {
            *end += chunk.len();
            Some((*end - chunk.len()..*end, chunk))
        }))
    }

    fn slice(&self, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        let mut slices = Vec::new();
        for piece in self.piece_of(rows.start)..=self.piece_of(rows.end - 1) {
            for (own, chunk) in self.chunks(piece)? {
                let shared = own.start.max(rows.start)..own.end.min(rows.end);
                slices.extend(
                    (!shared.is_empty())
                        .then(|| chunk.slice(shared.start - own.start, shared.len())),
                );
            }
        }
        Ok(slices)
    }

    /// These rows, which are in order. A piece that has none of them is not read.
    pub fn take(&self, rows: &[i64], fill: Option<&str>) -> Result<ArrayRef> {
        let mut taken = vec![new_empty_array(&self.data_type)];
        for rows in rows.chunk_by(|&a, &b| self.piece_of(a as usize) == self.piece_of(b as usize)) {
            for (own, chunk) in self.chunks(self.piece_of(rows[0] as usize))? {
                let [first, end] = [own.start, own.end]
                    .map(|end| rows.partition_point(|&row| (row as usize) < end));
                let indexes = rows[first..end].iter().map(|&row| row as u64 - own.start as u64);
                let indexes = UInt64Array::from(host_memory::collect(end - first, indexes)?);
                // Arrow aborts if it cannot allocate.
                host_memory::ensure_available(
                    chunk.to_data().get_slice_memory_size().map_err(invalid)?,
                )?;
                taken.push(arrow_select::take::take(&chunk, &indexes, None).map_err(invalid)?);
            }
        }
        let sizes = taken.iter().map(|chunk| chunk.to_data().get_slice_memory_size());
        host_memory::ensure_available(sizes.sum::<Result<usize, _>>().map_err(invalid)?)?;
        if fill.is_some() {
            return Ok(plain_strings(&taken, fill));
        }
        arrow_select::concat::concat(&taken.iter().map(AsRef::as_ref).collect::<Vec<_>>())
            .map_err(invalid)
    }
}

impl Original for CarriedChunks {
    fn content(&self) -> Result<Content> {
        if is_text(&self.data_type) {
            return Ok(Content::Text);
        }
        let example = converted(&new_empty_array(&self.data_type));
        let value_type = example.and_then(|example| import::value_type(example.data_type()));
        Ok(value_type.map_or(Content::Opaque, Content::Convertible))
    }

    fn values(&self, rows: Range<usize>) -> Result<Column<'static>> {
        let chunks: Vec<_> = self.slice(rows)?.iter().filter_map(converted).collect();
        import::column(chunks[0].data_type(), &chunks).map_err(Error::Invalid)
    }

    fn is_valid(&self, rows: Range<usize>) -> Result<Column<'static>> {
        let of_chunk = |chunk: ArrayRef| {
            let nulls = chunk.logical_nulls();
            (0..chunk.len())
                .map(move |row| Some(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))))
        };
        booleans(self.slice(rows)?.into_iter().flat_map(of_chunk))
    }

    fn equals_text(&self, rows: Range<usize>, text: &str) -> Result<Column<'static>> {
        booleans(texts(&self.slice(rows)?).map(|own| Some(own? == text)))
    }

    fn equals(&self, rows: Range<usize>, other: &dyn Original) -> Result<Column<'static>> {
        let other: &Self =
            other.downcast().expect("every carried column of this source is Arrow's");
        let (own, other) = (self.slice(rows.clone())?, other.slice(rows)?);
        booleans(texts(&own).zip(texts(&other)).map(|(own, other)| Some(own? == other?)))
    }
}
