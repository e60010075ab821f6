//! Short ways to add nodes whose operands already have the right types.

use super::Builder;
use crate::program::Node;
use crate::{Binary, Compare, DType, Id, Scalar, Unary};

/// An operand of a node: another node, or a number that takes the first operand's type.
pub(super) trait Second {
    fn id(self, builder: &mut Builder, dtype: DType) -> Id;
}

impl Second for Id {
    fn id(self, _: &mut Builder, _: DType) -> Id {
        self
    }
}

impl<T: Into<Scalar>> Second for T {
    fn id(self, builder: &mut Builder, dtype: DType) -> Id {
        builder.fixed(self, dtype)
    }
}

impl Builder {
    /// A constant of the builder's own. Unlike the user's, equal ones are merged.
    pub(super) fn fixed(&mut self, value: impl Into<Scalar>, dtype: DType) -> Id {
        let bits = value.into().to_bits(dtype).expect("the builder's constants fit their types");
        self.fixed_scalars.get(&(bits, dtype)).copied().unwrap_or_else(|| {
            let id = self.scalar(bits, dtype);
            self.fixed_scalars.insert((bits, dtype), id);
            id
        })
    }

    pub(super) fn function(&mut self, op: Unary, a: Id) -> Id {
        self.node(Node::Unary(op, a), self.dtype(a))
    }

    pub(super) fn not(&mut self, a: Id) -> Id {
        self.function(Unary::Not, a)
    }

    pub(super) fn op(&mut self, op: Binary, a: Id, b: impl Second) -> Id {
        let dtype = self.dtype(a);
        let b = b.id(self, dtype);
        self.node(Node::Binary(op, a, b), dtype)
    }

    pub(super) fn test(&mut self, op: Compare, a: Id, b: impl Second) -> Id {
        let b = b.id(self, self.dtype(a));
        self.node(Node::Compare(op, a, b), DType::Bool)
    }

    pub(super) fn choose(&mut self, condition: Id, then: Id, otherwise: impl Second) -> Id {
        let dtype = self.dtype(then);
        let otherwise = otherwise.id(self, dtype);
        self.node(Node::Select(condition, then, otherwise), dtype)
    }

    fn join(&mut self, op: Binary, a: Option<Id>, b: Option<Id>) -> Option<Id> {
        match (a, b) {
            (Some(a), Some(b)) if a != b => Some(self.op(op, a, b)),
            _ => a.or(b),
        }
    }

    /// The `and` of two booleans, where `None` stands for true.
    pub fn both(&mut self, a: Option<Id>, b: Option<Id>) -> Option<Id> {
        self.join(Binary::And, a, b)
    }

    /// The `or` of two booleans, where `None` stands for false.
    pub fn either(&mut self, a: Option<Id>, b: Option<Id>) -> Option<Id> {
        self.join(Binary::Or, a, b)
    }

    /// A fault that counts only in the rows where `rows` is true, or in all if that is `None`.
    pub fn only_in(&mut self, fault: Option<Id>, rows: Option<Id>) -> Option<Id> {
        fault.and_then(|fault| self.both(Some(fault), rows))
    }
}
