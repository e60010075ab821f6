//! Which rows of a column are not null, in the forms that inputs have it.
//!
//! Programs read a byte for each row. The other forms are converted a batch at a time, so a column
//! that no job reads costs nothing.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Result;
use crate::bytes::{HostBuffer, Rope};

/// NumPy's "not a time".
pub const NAT: i64 = i64::MIN;

#[derive(Clone)]
pub enum Validity<'a> {
    /// A byte for each row, which is 0 where it is null. Results have this form.
    Bytes(Rope<'a>),
    /// Arrow's bitmaps, each with the row at which it starts, and the rows that the column has.
    Bits(Arc<[(usize, Bitmap<'a>)]>, Range<usize>),
    /// The values are NumPy's times, which take 8 bytes even if they are dates, and NaT is null.
    NotNat,
}

/// The nulls in one chunk of an Arrow column.
pub struct Bitmap<'a> {
    /// A bit for each row, from the lowest on, which is 0 where it is null. `None` means no nulls.
    bytes: Option<Rope<'a>>,
    /// The bits that belong to the chunk.
    bits: Range<usize>,
}

impl<'a> Bitmap<'a> {
    /// The bitmap of a chunk of `rows` rows, from its bytes and the index of its first bit.
    pub fn new(nulls: Option<(impl AsRef<[u8]> + Send + Sync + 'a, usize)>, rows: usize) -> Self {
        let (bytes, first) =
            nulls.map_or((None, 0), |(bytes, first)| (Some(Rope::of(bytes)), first));
        Self { bytes, bits: first..first + rows }
    }

    fn unpacked(&self, rows: Range<usize>) -> Result<Rope<'static>> {
        let Some(bytes) = &self.bytes else { return all_valid(rows.len()) };
        let (first, end) = (self.bits.start + rows.start, self.bits.start + rows.end);
        let packed = bytes.slice(first / 8..end.div_ceil(8));
        let mut unpacked = HostBuffer::new((end.div_ceil(8) - first / 8) * 8)?;
        let groups: &mut [[u8; 8]] = cast_slice_mut(unpacked.as_mut());
        for (group, byte) in groups.iter_mut().zip(packed.whole().unwrap_or_default()) {
            *group = std::array::from_fn(|bit| byte >> bit & 1);
        }
        Ok(Rope::of(unpacked).slice(first % 8..first % 8 + rows.len()))
    }
}

pub fn all_valid(rows: usize) -> Result<Rope<'static>> {
    let mut valid = HostBuffer::new(rows)?;
    valid.as_mut().fill(1);
    Ok(Rope::of(valid))
}

impl<'a> Validity<'a> {
    /// That of chunks that follow each other.
    pub fn of_bitmaps(bitmaps: impl IntoIterator<Item = Bitmap<'a>>) -> Self {
        let mut rows = 0;
        let placed = bitmaps.into_iter().map(|bitmap| {
            rows += bitmap.bits.len();
            (rows - bitmap.bits.len(), bitmap)
        });
        Self::Bits(placed.collect(), 0..rows)
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Bytes(bytes) => Self::Bytes(bytes.slice(rows)),
            Self::Bits(bitmaps, own) => {
                Self::Bits(bitmaps.clone(), own.start + rows.start..own.start + rows.end)
            }
            Self::NotNat => Self::NotNat,
        }
    }

    /// A byte for each row of the column that has these values.
    pub fn to_bytes(&self, values: &Rope) -> Result<Rope<'a>> {
        let mut valid = Rope::default();
        match self {
            Self::Bytes(bytes) => valid = bytes.clone(),
            Self::Bits(bitmaps, rows) => {
                let first = bitmaps
                    .partition_point(|(start, bitmap)| start + bitmap.bits.len() <= rows.start);
                for (start, bitmap) in
                    bitmaps[first..].iter().take_while(|(start, _)| *start < rows.end)
                {
                    let own =
                        rows.start.saturating_sub(*start)..bitmap.bits.len().min(rows.end - start);
                    valid.append(bitmap.unpacked(own)?);
                }
            }
            Self::NotNat => {
                for times in values.parts().map(cast_slice::<u8, i64>) {
                    let mut piece = HostBuffer::new(times.len())?;
                    piece
                        .as_mut()
                        .iter_mut()
                        .zip(times)
                        .for_each(|(to, &time)| *to = (time != NAT).into());
                    valid.append(Rope::of(piece));
                }
            }
        }
        Ok(valid)
    }
}
