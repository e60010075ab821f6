//! Columns in the host's memory.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{CheckedBitPattern, NoUninit, checked};
use cuready_expr::{Complex32, Complex64, ValueType, bf16, f16};

use crate::bytes::Rope;
use crate::error::bail;
use crate::validity::{Bitmap, Validity};
use crate::{DType, Error, Result, host_memory};

/// A Rust type that a column or an array can hold.
pub trait Element: NoUninit + CheckedBitPattern + Send + Sync + sealed::Sealed {
    /// The [`DType`] of this Rust type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    (() $($variant:ident $rust:tt $_stored:tt $_name:tt $_kind:tt $_width:tt $_imported:tt;)*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$variant;
        }
    )*};
}
cuready_expr::element_types!(elements);

/// A column that stays on the host, such as one of strings. Row numbers go through the steps in its
/// place. At the end, whoever made it picks those rows from the original.
#[derive(Clone)]
pub struct Carried {
    /// Why a step cannot compute with it, as the words that follow the column's name in an error:
    /// "holds strings".
    pub reason: String,
    /// The original column.
    pub original: Arc<dyn Original>,
    /// The string that replaces its nulls, if a step has said so.
    pub fill: Option<String>,
    /// Its name in the dataset's source.
    pub(crate) source: String,
}

/// What expressions can make of a column that stays on the host.
pub enum Content {
    /// They can only find its nulls.
    Opaque,
    /// They can also test it for equality.
    Text,
    /// They can read it as this type, to which [`Original::values`] converts it.
    Convertible(ValueType),
}

/// A column that stays on the host, in whatever form its maker has it. Each answer is a column for
/// the given rows, which are all in one partition.
pub trait Original: Any + Send + Sync {
    /// What the column holds.
    fn content(&self) -> Result<Content>;
    /// The values, if they are [`Content::Convertible`].
    fn values(&self, rows: Range<usize>) -> Result<Column<'static>>;
    /// Whether each value is not null.
    fn is_valid(&self, rows: Range<usize>) -> Result<Column<'static>>;
    /// Whether each string is this text. A null gives null.
    fn equals_text(&self, rows: Range<usize>, text: &str) -> Result<Column<'static>>;
    /// Whether each string equals that of another column of the same source. A null gives null.
    fn equals(&self, rows: Range<usize>, other: &dyn Original) -> Result<Column<'static>>;
}

impl dyn Original {
    /// The original in its maker's own type.
    pub fn downcast<T: Original>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// What each row of a column holds.
#[derive(Clone)]
pub struct Field {
    pub(crate) value_type: ValueType,
    pub(crate) width: Option<usize>,
    /// Whether the column says for each row if it is null. A carried column never does.
    pub(crate) is_nullable: bool,
    pub(crate) carried: Option<Arc<Carried>>,
}

impl Field {
    /// A field with an array of `width` values in each row.
    pub fn array(dtype: DType, width: usize) -> Self {
        Self { width: Some(width), ..dtype.into() }
    }

    /// The type of the values. For times and decimals it is that of the integers that hold them.
    pub fn dtype(&self) -> DType {
        self.value_type.dtype()
    }

    #[doc(hidden)]
    pub fn value_type(&self) -> &ValueType {
        &self.value_type
    }

    /// The same field, for a column that may or may not have nulls.
    #[doc(hidden)]
    pub fn nullable(self, is_nullable: bool) -> Self {
        Self { is_nullable, ..self }
    }

    /// The length of each row's array; `None` if a row is one value.
    pub fn width(&self) -> Option<usize> {
        self.width
    }

    #[doc(hidden)]
    pub fn carrying(reason: String, original: impl Original) -> Self {
        Carried { reason, original: Arc::new(original), fill: None, source: String::new() }.into()
    }

    #[doc(hidden)]
    pub fn carried(&self) -> Option<&Carried> {
        self.carried.as_deref()
    }

    /// A column holds a decimal in 16 bytes, as Arrow does.
    fn value_size(&self) -> usize {
        if self.value_type.is_decimal() { size_of::<i128>() } else { self.dtype().size() }
    }

    pub(crate) fn row_size(&self) -> usize {
        self.value_size().saturating_mul(self.width.unwrap_or(1))
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.value_type, self.width) == (&other.value_type, other.width)
    }
}

/// A field with one value in each row.
impl From<DType> for Field {
    fn from(dtype: DType) -> Self {
        ValueType::Number(dtype).into()
    }
}

#[doc(hidden)]
impl From<ValueType> for Field {
    fn from(value_type: ValueType) -> Self {
        Self { value_type, width: None, is_nullable: false, carried: None }
    }
}

#[doc(hidden)]
impl From<Carried> for Field {
    fn from(carried: Carried) -> Self {
        Self { carried: Some(Arc::new(carried)), ..DType::I64.into() }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.carried, self.width) {
            (Some(_), _) => write!(f, "carried"),
            (_, Some(width)) => write!(f, "{}[{width}]", self.value_type),
            _ => write!(f, "{}", self.value_type),
        }
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Rows of one type, borrowed from a slice or taken from a `Vec`. Cloning one copies no values.
#[derive(Clone)]
pub struct Column<'a> {
    pub(crate) field: Field,
    pub(crate) rows: usize,
    pub(crate) bytes: Rope<'a>,
    pub(crate) valid: Option<Validity<'a>>,
}

struct AsBytes<O, T>(O, PhantomData<T>);

impl<O: AsRef<[T]>, T: Element> AsRef<[u8]> for AsBytes<O, T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(self.0.as_ref())
    }
}

impl<'a> Column<'a> {
    fn of<T: Element>(values: impl AsRef<[T]> + Send + Sync + 'a) -> Self {
        let rows = values.as_ref().len();
        Self::new(T::DTYPE.into(), rows, Rope::of(AsBytes(values, PhantomData)))
    }

    pub(crate) fn new(field: Field, rows: usize, bytes: Rope<'a>) -> Self {
        Self { field, rows, bytes, valid: None }
    }

    /// A column over the bytes of these pieces, each of which must be aligned and hold a whole
    /// number of values.
    #[doc(hidden)]
    pub fn from_pieces(
        field: Field,
        pieces: impl IntoIterator<Item = impl AsRef<[u8]> + Send + Sync + 'a>,
    ) -> Result<Self> {
        let mut bytes = Rope::default();
        pieces.into_iter().for_each(|piece| bytes.append(Rope::of(piece)));
        let (alignment, size) = (field.dtype().size(), field.value_size());
        if bytes.parts().any(|part| part.as_ptr().addr() % alignment != 0 || part.len() % size != 0)
        {
            bail!("the values of a {field} column are not aligned");
        }
        if bytes.len().checked_rem(field.row_size()) != Some(0) {
            bail!("{} values cannot be divided into rows of {field}", bytes.len() / size);
        }
        let rows = bytes.len() / field.row_size();
        Ok(Self::new(field, rows, bytes))
    }

    /// A column whose values are not here. It is one that is carried, or that no job will read.
    #[doc(hidden)]
    pub fn without_values(field: Field, rows: usize) -> Self {
        Self::new(field, rows, Rope::default())
    }

    fn with(self, valid: Validity<'a>) -> Self {
        Self { field: self.field.nullable(true), valid: Some(valid), ..self }
    }

    /// The same column, with the nulls that Arrow gives for each of its chunks.
    #[doc(hidden)]
    pub fn with_bitmaps(self, bitmaps: impl IntoIterator<Item = Bitmap<'a>>) -> Self {
        self.with(Validity::of_bitmaps(bitmaps))
    }

    /// Takes a column of `i64` as NumPy's times of this type, among which NaT is null.
    #[doc(hidden)]
    pub fn as_numpy_times(self, value_type: ValueType) -> Self {
        Self { field: value_type.into(), ..self }.with(Validity::NotNat)
    }

    /// For a result, whether each row is not null, if any is.
    #[doc(hidden)]
    pub fn validity(&self) -> Option<Self> {
        let Some(Validity::Bytes(valid)) = &self.valid else { return None };
        let has_nulls = valid.parts().any(|part| part.contains(&0));
        has_nulls.then(|| Self::new(DType::Bool.into(), self.rows, valid.clone()))
    }

    /// Whether the values are NumPy's times, which take 8 bytes even if they are dates.
    pub(crate) fn is_numpy_times(&self) -> bool {
        matches!(self.valid, Some(Validity::NotNat))
    }

    /// The same values, regrouped into rows that are each an array of `width`.
    pub fn with_width(self, width: usize) -> Result<Self> {
        let (dtype, is_plain) = (self.field.dtype(), self.valid.is_none());
        if !is_plain || self.field.value_type != ValueType::Number(dtype) {
            bail!("only plain numbers without nulls can be regrouped into arrays");
        }
        let (field, count) = (Field::array(dtype, width), self.bytes.len() / dtype.size());
        if count.checked_rem(width) != Some(0) {
            bail!("{count} values are not rows of {field}");
        }
        Ok(Self { field, rows: count / width, ..self })
    }

    /// What each row holds.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The values, row after row. They are borrowed if they are contiguous, as those of a result
    /// are. Times are the numbers of their units. Decimals and nulls are errors here, and can be
    /// read from [`Table::to_arrow`](crate::Table).
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        let Field { value_type, carried, .. } = &self.field;
        if T::DTYPE != value_type.dtype() || value_type.is_decimal() || carried.is_some() {
            bail!("the column holds {}, not {}", self.field, T::DTYPE);
        }
        if self.validity().is_some() {
            bail!("the column has nulls; fill or drop them first");
        }
        let not_bool =
            |_| Error::Invalid("a bool column holds a byte other than 0 and 1".to_owned());
        let typed = |bytes| checked::try_cast_slice::<u8, T>(bytes).map_err(not_bool);
        Ok(match self.bytes.whole() {
            Some(bytes) => typed(bytes)?.into(),
            None => {
                let mut values = host_memory::vector(self.bytes.len() / size_of::<T>())?;
                for part in self.bytes.parts() {
                    values.extend_from_slice(typed(part)?);
                }
                values.into()
            }
        })
    }

    /// The bytes, if they are contiguous, as those of a result are.
    #[doc(hidden)]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        self.bytes.whole()
    }

    /// Whether the runtime allocated the column's memory, which is then no part of an input.
    #[doc(hidden)]
    pub fn is_own(&self) -> bool {
        self.bytes.is_own()
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        let size = if self.is_numpy_times() { size_of::<i64>() } else { self.field.row_size() };
        let bytes = self.bytes.slice(rows.start * size..rows.end * size);
        let valid = self.valid.as_ref().map(|valid| valid.slice(rows.clone()));
        Self { field: self.field.clone(), rows: rows.len(), bytes, valid }
    }
}

impl<'a, T: Element> From<&'a [T]> for Column<'a> {
    fn from(values: &'a [T]) -> Self {
        Self::of(values)
    }
}

impl<T: Element> From<Vec<T>> for Column<'_> {
    fn from(values: Vec<T>) -> Self {
        Self::of(values)
    }
}

impl fmt::Debug for Column<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows of {}", self.rows, self.field)
    }
}
