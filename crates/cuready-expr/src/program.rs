//! The typed graph that the back ends run.

use crate::{Binary, Compare, DType, Fold, Part, Unary};

/// A value in a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub(crate) usize);

/// One operation of a program. Its operands all have the same type, and only a cast takes or gives
/// a narrow type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Input(usize),
    Scalar(usize),
    Cast(Id),
    /// The same bits, as another type of the same size.
    Reinterpret(Id),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    Compare(Compare, Id, Id),
    Select(Id, Id, Id),
    /// An input's value at a computed position. Only a loop nest has this and `Fold`.
    Gather(usize, Id),
    Fold(Fold, Id),
}

impl Node {
    /// The same node over other operands.
    pub fn with_operands(self, mut new: impl FnMut(Id) -> Id) -> Self {
        match self {
            Self::Input(_) | Self::Scalar(_) => self,
            Self::Cast(a) => Self::Cast(new(a)),
            Self::Reinterpret(a) => Self::Reinterpret(new(a)),
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Compare(op, a, b) => Self::Compare(op, new(a), new(b)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
            Self::Gather(table, a) => Self::Gather(table, new(a)),
            Self::Fold(fold, a) => Self::Fold(fold, new(a)),
        }
    }

    pub fn for_operands(self, mut visit: impl FnMut(Id)) {
        self.with_operands(|id| {
            visit(id);
            id
        });
    }
}

/// The operations that make some outputs from some inputs and scalars, in order. Equal programs
/// share a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    pub(crate) nodes: Vec<(Node, DType)>,
    pub(crate) inputs: usize,
    pub(crate) scalars: usize,
    pub(crate) outputs: Vec<Id>,
}

impl Program {
    pub(crate) fn dtype(&self, id: Id) -> DType {
        self.nodes[id.0].1
    }

    /// The type in memory of each input.
    pub fn input_types(&self) -> impl Iterator<Item = DType> {
        let inputs = self.nodes.iter().filter(|(node, _)| matches!(node, Node::Input(_)));
        inputs.map(|&(_, dtype)| dtype)
    }

    /// The type of each output.
    pub fn output_types(&self) -> impl ExactSizeIterator<Item = DType> {
        self.outputs.iter().map(|&id| self.dtype(id))
    }
}

/// A program with its arguments.
#[derive(Clone, Debug, Default)]
pub struct Fused {
    /// The operations.
    pub program: Program,
    /// The array that each input reads.
    pub inputs: Vec<Part>,
    /// The bits of each scalar.
    pub scalars: Vec<u64>,
}
