//! Columns in the host's memory.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, Range};
use std::sync::Arc;

use bytemuck::{CheckedBitPattern, NoUninit, checked};
use cuready_expr::{Complex32, Complex64, bf16, f16};
use indexmap::IndexMap;

use crate::bytes::Rope;
use crate::error::bail;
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

/// A column that no step can read, such as one of strings, and that is only carried along. Its row
/// numbers go through the steps in its place. At the end, whoever made it picks those rows from the
/// original.
pub struct Carried {
    /// Why it cannot be read, as the words that follow the column's name in an error: "holds
    /// strings".
    pub reason: String,
    /// The original column, in whatever form its maker needs.
    pub original: Box<dyn Any + Send + Sync>,
}

/// What each row of a column holds.
#[derive(Clone)]
pub struct Field {
    pub(crate) dtype: DType,
    pub(crate) width: Option<usize>,
    pub(crate) carried: Option<Arc<Carried>>,
}

impl Field {
    /// A field with an array of `width` values in each row.
    pub fn array(dtype: DType, width: usize) -> Self {
        Self { width: Some(width), ..dtype.into() }
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each row's array; `None` if a row is one value.
    pub fn width(&self) -> Option<usize> {
        self.width
    }

    #[doc(hidden)]
    pub fn carrying(carried: Carried) -> Self {
        Self { carried: Some(Arc::new(carried)), ..DType::I64.into() }
    }

    #[doc(hidden)]
    pub fn carried(&self) -> Option<&Carried> {
        self.carried.as_deref()
    }

    pub(crate) fn row_size(&self) -> usize {
        self.dtype.size().saturating_mul(self.width.unwrap_or(1))
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.dtype, self.width) == (other.dtype, other.width)
    }
}

/// A field with one value in each row.
impl From<DType> for Field {
    fn from(dtype: DType) -> Self {
        Self { dtype, width: None, carried: None }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.carried, self.width) {
            (Some(_), _) => write!(f, "carried"),
            (_, Some(width)) => write!(f, "{}[{width}]", self.dtype),
            _ => write!(f, "{}", self.dtype),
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
        Self { field: T::DTYPE.into(), rows, bytes: Rope::of(AsBytes(values, PhantomData)) }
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
        if bytes.parts().any(|part| (part.as_ptr().addr() | part.len()) % field.dtype.size() != 0) {
            bail!("the values of a {field} column are not aligned");
        }
        if bytes.len().checked_rem(field.row_size()) != Some(0) {
            bail!(
                "{} values cannot be divided into rows of {field}",
                bytes.len() / field.dtype.size()
            );
        }
        Ok(Self { rows: bytes.len() / field.row_size(), field, bytes })
    }

    #[doc(hidden)]
    pub fn carrying(carried: Carried, rows: usize) -> Self {
        Self { field: Field::carrying(carried), rows, bytes: Rope::default() }
    }

    /// The same values, regrouped into rows that are each an array of `width`.
    pub fn with_width(self, width: usize) -> Result<Self> {
        let (field, count) =
            (Field::array(self.field.dtype, width), self.bytes.len() / self.field.dtype.size());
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
    /// are.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        if T::DTYPE != self.field.dtype || self.field.carried.is_some() {
            bail!("the column holds {}, not {}", self.field, T::DTYPE);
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
        let size = self.field.row_size();
        let bytes = self.bytes.slice(rows.start * size..rows.end * size);
        Self { field: self.field.clone(), rows: rows.len(), bytes }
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
