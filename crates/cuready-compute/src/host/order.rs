//! The order in which values are sorted, as that of unsigned keys.

use bytemuck::Pod;
use cuready_expr::NumberKind;

use crate::{DType, Scalar};

/// An unsigned integer, which holds the bits of a value or of its key.
pub trait Word: Pod + Ord + Into<u64> + Send + Sync {
    fn truncated(wide: u64) -> Self;
}

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn truncated(wide: u64) -> Self {
                wide as Self
            }
        }
    )*};
}
words!(u8, u16, u32, u64);

/// Runs the body with `$name` as the [`Word`] that has the size of a real type.
macro_rules! with_word {
    ($dtype:expr, $name:ident => $body:expr) => {
        match $dtype.width() {
            cuready_expr::Width::Bits8 => {
                type $name = u8;
                $body
            }
            cuready_expr::Width::Bits16 => {
                type $name = u16;
                $body
            }
            cuready_expr::Width::Bits32 => {
                type $name = u32;
                $body
            }
            cuready_expr::Width::Bits64 => {
                type $name = u64;
                $body
            }
            cuready_expr::Width::Bits128 => unreachable!("no real number is that wide"),
        }
    };
}
pub(super) use with_word;

/// Turns the bits of values into keys and back. The two zeros get one key, and every NaN gets the
/// last.
#[derive(Clone, Copy)]
pub struct Order {
    is_float: bool,
    /// The sign bit, or 0 if the type has none.
    sign: u64,
    /// The greatest magnitude that has a key of its own.
    greatest: u64,
    /// All the key's bits if the order is reversed, and otherwise none.
    flip: u64,
}

impl Order {
    pub fn new(dtype: DType, is_descending: bool) -> Self {
        let all = u64::MAX >> (64 - 8 * dtype.size());
        let (sign, greatest) = match dtype.kind() {
            NumberKind::Bool => (0, 1),
            NumberKind::Unsigned => (0, all),
            NumberKind::Signed => (all / 2 + 1, all),
            NumberKind::Float | NumberKind::Complex => (
                all / 2 + 1,
                Scalar::Float(f64::INFINITY).to_bits(dtype).map_or(all, |bits| bits + 1),
            ),
        };
        Self {
            is_float: dtype.is_float(),
            sign,
            greatest,
            flip: if is_descending { all } else { 0 },
        }
    }

    #[inline(always)]
    pub fn key<W: Word>(self, value: W) -> W {
        let bits = value.into();
        let key = if self.is_float {
            let size = (bits & !self.sign).min(self.greatest);
            let is_negative = (bits >= self.sign) & (size < self.greatest);
            std::hint::select_unpredictable(is_negative, self.sign - size, self.sign + size)
        } else {
            bits.min(self.greatest) ^ self.sign
        };
        W::truncated(key ^ self.flip)
    }

    /// A value that has this key.
    #[inline(always)]
    pub fn value<W: Word>(self, key: W) -> W {
        let key = key.into() ^ self.flip;
        W::truncated(if self.is_float && key < self.sign {
            (self.sign - key) | self.sign
        } else {
            key ^ self.sign
        })
    }

    /// The keys that several floats share: that of the zeros, and that of NaN.
    pub fn shared_keys<W: Word>(self) -> impl Iterator<Item = W> {
        [0, self.greatest]
            .into_iter()
            .filter(move |_| self.is_float)
            .map(move |bits| self.key(W::truncated(bits)))
    }
}
