//! Programs over strided arrays.
//!
//! A nest loops over rows, and over the columns of each; either may be several axes. It can fold a
//! row's values into one, and use that in the row's other values. It holds no size, stride or
//! constant, so it is its kernel's key.

use smallvec::SmallVec;

use crate::program::Node;
use crate::{Binary, Compare, DType, Fold, Id, Program, Unary};

/// One number for each axis.
pub type Dims<T = usize> = SmallVec<[T; 4]>;

/// What an input gives, or where an output goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The value at each element's address.
    Memory,
    /// The address itself, as an `I64`.
    Position,
    /// The values that the program picks. The first stride is then their number.
    Table,
}

/// The loops' body and their depth.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Nest {
    /// Its outputs are stored in order.
    pub program: Program,
    /// For each input and then each output, its source and its type in memory.
    pub operands: Vec<(Source, DType)>,
    /// The position at which the only output is stored, if that is a table.
    pub scatter: Option<Id>,
    /// How many axes the rows are, and how many the columns. Neither is zero.
    pub ranks: [usize; 2],
    /// Whether neighbours in memory are in neighbouring rows, and not in the same one.
    pub is_across: bool,
    /// For each value, whether it varies along a row, and how many folds come before it.
    pub(crate) levels: Vec<(bool, usize)>,
}

/// Where an operand's elements are.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// The address of the first.
    pub start: u64,
    /// What each axis adds to an address.
    pub strides: Dims<i64>,
}

/// A nest with what it is to be given.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The loops.
    pub nest: Nest,
    /// The axes of the rows, and then those of the columns. None is empty.
    pub dims: Dims,
    /// One for each operand.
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

/// The operands of an operation have one type, which is no narrow integer.
impl Nest {
    fn push(&mut self, node: Node, dtype: DType) -> Id {
        let (mut varies, mut depth) = (false, 0);
        node.for_operands(|id| {
            (varies, depth) = (varies | self.levels[id.0].0, depth.max(self.levels[id.0].1));
        });
        self.levels.push(match node {
            Node::Fold(..) => (false, depth + 1),
            _ => (varies, depth),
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
        match self.program.nodes[id.0].0 {
            Node::Fold(fold, _) => Some(fold),
            _ => None,
        }
    }

    fn read(&mut self, node: Node, source: Source, dtype: DType) -> Id {
        // Another library can leave any byte in a truth value.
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

    /// Adds a table as an input, and reads it at an `I64` position, or else at its nearer end.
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

    /// The same value, but computed and stored for each column.
    pub fn spread(&mut self, id: Id) -> Id {
        if self.varies(id) {
            return id;
        }
        let copy = self.push(Node::Cast(id), self.dtype(id));
        self.levels[copy.0].0 = true;
        copy
    }

    /// Stores a value: once for each row, unless it varies.
    pub fn output(&mut self, id: Id) {
        let source = if self.scatter.is_some() { Source::Table } else { Source::Memory };
        self.operands.push((source, self.dtype(id)));
        self.program.outputs.push(id);
    }

    /// The most folds that come one after another.
    pub(crate) fn depth(&self) -> usize {
        self.levels.iter().map(|(_, depth)| *depth).max().unwrap_or(0)
    }

    /// Whether a fold is used along its row, which must then stay in registers.
    pub fn is_resident(&self) -> bool {
        self.levels.iter().any(|&(varies, depth)| varies && depth > 0)
    }
}
