//! Programs over strided arrays.
//!
//! A loop nest has an outer loop over rows and an inner loop over columns, each of which may span
//! several axes. It can fold a row's values into one, and use the result in that row's other
//! values, as softmax does. It holds no size, stride or constant, so it is the key by which its
//! kernel is cached.

use smallvec::SmallVec;

use crate::program::Node;
use crate::{Binary, Compare, DType, Fold, Id, Program, Unary};

/// One number for each axis.
pub type Dims<T = usize> = SmallVec<[T; 4]>;

/// How an operand is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// Each element is the value at its own address.
    Memory,
    /// The same for the imaginary parts of complex numbers, whose real parts are the operand before.
    /// A GPU can then move both at once.
    Imaginary,
    /// Each element is its own address, as an `I64`, and no memory is read. `arange` is made this
    /// way.
    Position,
    /// The program computes which entries to read or write. The first stride holds the table's
    /// length.
    Table,
}

/// The structure of a kernel over arrays: its program, and how many axes it loops over.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LoopNest {
    /// The body of the loops. Its outputs are stored in order.
    pub program: Program,
    /// For each input and then each output, its source and its type in memory.
    pub operands: Vec<(Source, DType)>,
    /// If the outputs are [`Source::Table`]s, the value that says where to store them.
    pub scatter: Option<Id>,
    /// The number of axes of the rows, and that of the columns. Neither is zero.
    pub ranks: [usize; 2],
    /// Whether memory runs across the rows: neighbouring addresses are in neighbouring rows, and
    /// not in the same row. That is so for `sum(axis=0)` of a matrix in C's order.
    pub is_across: bool,
    /// For each value, whether it varies along a row, and how many folds come before it.
    pub(crate) levels: Vec<(bool, usize)>,
}

/// Where an operand's elements are.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// The address of the first element.
    pub start: u64,
    /// What each axis adds to an address.
    pub strides: Dims<i64>,
}

/// A loop nest with its arguments: sizes, addresses and constants.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The loops.
    pub nest: LoopNest,
    /// The size of each axis of the rows, and then of the columns. None is zero.
    pub dims: Dims,
    /// Where each operand is.
    pub places: Vec<Place>,
    /// The bits of each scalar.
    pub scalars: Vec<u64>,
}

impl Call {
    /// How many rows there are, and how many columns.
    pub fn extent(&self) -> [usize; 2] {
        let (rows, columns) = self.dims.split_at(self.nest.ranks[0]);
        [rows, columns].map(|dims| dims.iter().product())
    }

    /// Adds a value that is the same everywhere.
    pub fn scalar(&mut self, bits: u64, dtype: DType) -> Id {
        self.scalars.push(bits);
        self.nest.program.scalars += 1;
        self.nest.push(Node::Scalar(self.scalars.len() - 1), dtype)
    }
}

/// All the operands of an operation must have the same type, which must be real and not narrow.
impl LoopNest {
    fn push(&mut self, node: Node, dtype: DType) -> Id {
        let (mut varies, mut depth) = (false, 0);
        node.for_operands(|id| {
            (varies, depth) = (varies | self.levels[id.0].0, depth.max(self.levels[id.0].1));
        });
        self.levels.push(if let Node::Fold(..) = node {
            (false, depth + 1)
        } else {
            (varies, depth)
        });
        self.program.nodes.push((node, dtype));
        Id(self.levels.len() - 1)
    }

    /// A value's type.
    pub fn dtype(&self, id: Id) -> DType {
        self.program.dtype(id)
    }

    /// Whether a value can differ between the columns of a row.
    pub fn varies(&self, id: Id) -> bool {
        self.levels[id.0].0
    }

    /// How many of the operands are inputs.
    pub fn inputs(&self) -> usize {
        self.program.inputs
    }

    /// The values that are stored.
    pub fn outputs(&self) -> &[Id] {
        &self.program.outputs
    }

    /// How the value is folded, if it is a fold.
    pub fn fold_of(&self, id: Id) -> Option<Fold> {
        if let Node::Fold(fold, _) = self.program.nodes[id.0].0 { Some(fold) } else { None }
    }

    fn read(&mut self, node: Node, source: Source, dtype: DType) -> Id {
        // Another library can leave any byte in a boolean array, so it is read as `U8` and cast.
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        self.operands.push((source, stored));
        self.program.inputs += 1;
        self.push(node, stored)
    }

    /// Adds an input. All of them come before the first output.
    pub fn input(&mut self, source: Source, dtype: DType, varies: bool) -> Id {
        let id = self.read(Node::Input(self.inputs()), source, dtype);
        self.levels[id.0].0 = varies;
        self.cast(id, dtype)
    }

    /// Adds a table as an input, and reads it at an `I64` position, which is clamped to the table.
    pub fn gather(&mut self, dtype: DType, position: Id) -> Id {
        let id = self.read(Node::Gather(self.inputs(), position), Source::Table, dtype);
        self.cast(id, dtype)
    }

    /// Converts a value.
    pub fn cast(&mut self, mut id: Id, to: DType) -> Id {
        while self.dtype(id) != to {
            id = self.push(Node::Cast(id), self.dtype(id).step_to(to));
        }
        id
    }

    /// Reads a value's bits as another type of the same size.
    pub fn reinterpret(&mut self, id: Id, to: DType) -> Id {
        if to == DType::Bool {
            return self.cast(id, to);
        }
        let id = if self.dtype(id) == DType::Bool { self.cast(id, DType::U8) } else { id };
        self.push(Node::Reinterpret(id), to)
    }

    /// Applies an operation to one value.
    pub fn unary(&mut self, op: Unary, a: Id) -> Id {
        self.push(Node::Unary(op, a), self.dtype(a))
    }

    /// Applies an operation to two values.
    pub fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.push(Node::Binary(op, a, b), self.dtype(a))
    }

    /// Compares two numbers.
    pub fn compare(&mut self, op: Compare, a: Id, b: Id) -> Id {
        self.push(Node::Compare(op, a, b), DType::Bool)
    }

    /// The second value where the first is true, and the third elsewhere.
    pub fn select(&mut self, condition: Id, a: Id, b: Id) -> Id {
        self.push(Node::Select(condition, a, b), self.dtype(a))
    }

    /// Folds a signed number or a float over each row.
    pub fn fold(&mut self, fold: Fold, terms: Id) -> Id {
        self.push(Node::Fold(fold, terms), self.dtype(terms))
    }

    /// The same value, marked as varying so that it is stored for each column and not once for its
    /// row.
    pub fn spread(&mut self, id: Id) -> Id {
        if self.varies(id) {
            return id;
        }
        let copy = self.push(Node::Cast(id), self.dtype(id));
        self.levels[copy.0].0 = true;
        copy
    }

    /// Stores a value: once for each row, unless it varies.
    pub fn output(&mut self, id: Id, source: Source) {
        self.operands.push((source, self.dtype(id)));
        self.program.outputs.push(id);
    }

    /// The length of the longest chain of folds that depend on one another.
    pub(crate) fn depth(&self) -> usize {
        self.levels.iter().map(|(_, depth)| *depth).max().unwrap_or(0)
    }

    /// Whether a fold's result is used for the values of its own row. The kernel must then keep the
    /// whole row resident in registers.
    pub fn is_resident(&self) -> bool {
        self.levels.iter().any(|&(varies, depth)| varies && depth > 0)
    }
}
