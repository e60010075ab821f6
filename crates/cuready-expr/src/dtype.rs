//! The types of values, which all come from the one table in [`element_types!`].
//!
//! Code that depends on the type matches one of the enums here, and has no `_` arm. So a new row
//! in the table fails to compile wherever the new type needs handling.

use std::fmt;

pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};

/// The table of element types. It expands to `$callback! { ($arguments) $rows }`.
///
/// The columns are: the variant of [`DType`]; the Rust type; the Rust type that accepts any bytes
/// in memory; NumPy's name; the [`NumberKind`]; the [`Width`]; and whether a dataset reads columns
/// of the type from NumPy and Arrow, as opposed to only carrying them along.
#[macro_export]
macro_rules! element_types {
    ($callback:ident $($arguments:tt)*) => {
        $callback! {
            ($($arguments)*)
            Bool bool u8  "bool"    Bool     Bits8  true;
            U8   u8   u8  "uint8"   Unsigned Bits8  true;
            I8   i8   i8  "int8"    Signed   Bits8  true;
            I16  i16  i16 "int16"   Signed   Bits16 true;
            I32  i32  i32 "int32"   Signed   Bits32 true;
            I64  i64  i64 "int64"   Signed   Bits64 true;
            F32  f32  f32 "float32" Float    Bits32 true;
            F64  f64  f64 "float64" Float    Bits64 true;
            U16  u16  u16 "uint16"  Unsigned Bits16 false;
            U32  u32  u32 "uint32"  Unsigned Bits32 false;
            U64  u64  u64 "uint64"  Unsigned Bits64 false;
            F16  f16  f16  "float16"  Float Bits16 false;
            BF16 bf16 bf16 "bfloat16" Float Bits16 false;
            C64  Complex32 Complex32 "complex64"  Complex Bits64  false;
            C128 Complex64 Complex64 "complex128" Complex Bits128 false;
        }
    };
}

macro_rules! define_types {
    (() $($variant:ident $rust:tt $stored:tt $name:literal $kind:ident $width:ident $imported:literal;)*) => {
        /// The type of a column's or an array's values. A `Bool` is one byte, which is true unless
        /// it is zero.
        ///
        /// Expressions on columns read integers of one or two bytes as `I32` and `U32` as `I64`,
        /// and do not read `U64`, the 16-bit floats or complex numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("NumPy's `", $name, "`.")] $variant,)*
        }

        /// The same types as [`DType`], for the runtime's other crates to match on. `DType` is
        /// `#[non_exhaustive]` for the sake of users, which would force a `_` arm on those crates.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ElementType {
            $(#[doc = concat!("NumPy's `", $name, "`.")] $variant,)*
        }

        impl DType {
            /// Every type.
            #[doc(hidden)]
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The same type, as an enum that can be matched exhaustively.
            #[doc(hidden)]
            #[inline]
            pub fn exhaustive(self) -> ElementType {
                match self { $(Self::$variant => ElementType::$variant,)* }
            }

            /// NumPy's name for the type.
            #[doc(hidden)]
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The type that NumPy calls `name`, such as `float32`.
            pub fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            #[doc(hidden)]
            #[inline]
            pub fn kind(self) -> NumberKind {
                match self { $(Self::$variant => NumberKind::$kind,)* }
            }

            #[doc(hidden)]
            #[inline]
            pub fn width(self) -> Width {
                match self { $(Self::$variant => Width::$width,)* }
            }

            /// The size of one value in bytes.
            #[inline]
            pub fn size(self) -> usize {
                match self { $(Self::$variant => Width::$width as usize,)* }
            }

            /// Whether a dataset reads columns of this type from NumPy and Arrow.
            #[doc(hidden)]
            pub fn is_importable(self) -> bool {
                match self { $(Self::$variant => $imported,)* }
            }
        }

        // Unsafe code copies values by their width, so a wrong one must not compile.
        $(const _: () = assert!(
            size_of::<$rust>() == Width::$width as usize && size_of::<$stored>() == size_of::<$rust>()
        );)*
    };
}
element_types!(define_types);

/// The kind of number that a type holds. The kinds are in NumPy's order for `same_kind` casts: a
/// result may be stored as its own kind or as a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs)]
pub enum NumberKind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

/// The size of a value, for code that moves values without looking at them. The discriminant is
/// the size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Width {
    Bits8 = 1,
    Bits16 = 2,
    Bits32 = 4,
    Bits64 = 8,
    Bits128 = 16,
}

/// The floating-point types, for which there are maths functions and matrix kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum FloatType {
    F32,
    F64,
}

/// The types that operations work in. A narrow type is widened to one of these first, and a
/// complex number is taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OperandType {
    Bool,
    I32,
    I64,
    U64,
    F32,
    F64,
}

impl DType {
    /// Whether this is a real floating-point type, of any width.
    #[inline]
    pub fn is_float(self) -> bool {
        self.kind() == NumberKind::Float
    }

    #[doc(hidden)]
    #[inline]
    pub fn is_complex(self) -> bool {
        self.kind() == NumberKind::Complex
    }

    /// Whether this is a floating-point type, real or complex.
    #[doc(hidden)]
    #[inline]
    pub fn is_inexact(self) -> bool {
        self.kind() >= NumberKind::Float
    }

    /// The type of a complex number's real and imaginary parts. Any other type is its own.
    #[doc(hidden)]
    #[inline]
    pub fn part(self) -> Self {
        use DType::*;
        match self {
            C64 => F32,
            C128 => F64,
            Bool | U8 | I8 | I16 | U16 | I32 | U32 | I64 | U64 | F16 | BF16 | F32 | F64 => self,
        }
    }

    /// The unsigned integer that holds the bits of a real number of this type.
    #[doc(hidden)]
    pub fn bits_type(self) -> Self {
        match self.width() {
            Width::Bits8 => Self::U8,
            Width::Bits16 => Self::U16,
            Width::Bits32 => Self::U32,
            Width::Bits64 => Self::U64,
            Width::Bits128 => unreachable!("no real number is as wide as {self}"),
        }
    }

    #[doc(hidden)]
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), NumberKind::Unsigned | NumberKind::Signed)
    }

    #[doc(hidden)]
    pub fn float_type(self) -> Option<FloatType> {
        use DType::*;
        match self {
            F32 => Some(FloatType::F32),
            F64 => Some(FloatType::F64),
            Bool | U8 | I8 | I16 | U16 | I32 | U32 | I64 | U64 | F16 | BF16 | C64 | C128 => None,
        }
    }

    /// The type in which operations read values of this one.
    #[doc(hidden)]
    #[inline]
    pub fn widened(self) -> Self {
        use DType::*;
        match self {
            U8 | I8 | I16 | U16 => I32,
            U32 => I64,
            F16 | BF16 => F32,
            Bool | I32 | I64 | U64 | F32 | F64 | C64 | C128 => self,
        }
    }

    /// This type as that of an operation's operands, which have been [widened](Self::widened).
    pub(crate) fn operand_type(self) -> OperandType {
        use DType::*;
        match self {
            Bool => OperandType::Bool,
            I32 => OperandType::I32,
            I64 => OperandType::I64,
            U64 => OperandType::U64,
            F32 => OperandType::F32,
            F64 => OperandType::F64,
            U8 | I8 | I16 | U16 | U32 | F16 | BF16 | C64 | C128 => {
                unreachable!("{self} is widened or taken apart before any operation")
            }
        }
    }

    /// The next type in a chain of casts between real types that ends in `to`. The back ends cast
    /// a narrow type only to or from its widened one, so `U8` to `F32` goes through `I32`. The
    /// exceptions are an integer to `Bool`, and `F64` to `F16`, which would be rounded twice.
    #[doc(hidden)]
    pub fn step_to(self, to: Self) -> Self {
        if (self, to) == (Self::F64, Self::F16) {
            to
        } else if self != self.widened() && (to != Self::Bool || self.is_float()) {
            self.widened()
        } else if self == to.widened() {
            to
        } else {
            to.widened()
        }
    }

    /// The type in which an expression combines columns of these two types, as in NumPy.
    pub(crate) fn common(self, other: Self) -> Self {
        let (a, b) = (self.widened(), other.widened());
        match a.kind().max(b.kind()) {
            _ if a == b || b == Self::Bool => a,
            _ if a == Self::Bool => b,
            NumberKind::Float | NumberKind::Complex => Self::F64,
            NumberKind::Bool | NumberKind::Unsigned | NumberKind::Signed => Self::I64,
        }
    }
}

impl From<FloatType> for DType {
    fn from(float: FloatType) -> Self {
        match float {
            FloatType::F32 => Self::F32,
            FloatType::F64 => Self::F64,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
