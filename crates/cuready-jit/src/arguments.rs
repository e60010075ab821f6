//! The types of a kernel's arguments. A kernel is compiled once for each list of them, and is passed
//! its arguments as 64-bit words.

use cuready_expr::DType;

/// An array is *small* if no axis and no stride reaches this. Loops over it then count in 32 bits,
/// with room for a last step past the end.
pub const SMALL: usize = (1 << 31) - (1 << 20);

/// The type of an argument, which also says what words it is passed as.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ArgumentType {
    /// `None`, which takes no word.
    Nothing,
    /// A word for each part of the number, with its bits at the low end.
    Number(DType),
    /// The words of each item in turn. A named tuple also has their names.
    Tuple(Vec<ArgumentType>, Vec<String>),
    /// The address of the first value, the size of each axis, and then each stride in values.
    Array {
        /// The type of its values.
        dtype: DType,
        /// The number of its axes.
        ndim: usize,
        /// Whether it is contiguous, in C's order.
        is_packed: bool,
        /// See [`SMALL`].
        is_small: bool,
    },
    /// A word with a partition's number of rows, for which the function has no parameter.
    Rows,
    /// The address of a contiguous array. A size that is `None` is the number of rows.
    Column(DType, Vec<Option<usize>>),
}
