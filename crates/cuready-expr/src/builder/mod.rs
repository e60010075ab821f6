//! Gives expressions their types, and joins them into one program.
//!
//! A program has only plain numbers. Nulls, times, decimals and checks for overflow are written
//! here in terms of those, so the back ends need to know nothing of them, and give the same bits.

mod decimal;
mod nodes;
mod nulls;
mod numbers;
mod operand;
mod overflow;
mod reduction;
mod text;
mod time;
mod wide;

use std::fmt::Display;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::operand::{Computed, Operand, Unreadable};
pub use self::reduction::{Reducer, Reduction, Terms, Total};
use crate::expr::{Kind, Operation};
use crate::program::Node;
use crate::{Binary, DType, Expr, Fold, Fused, Id, Part, Program, ValueType};

/// An expression is not valid for the columns that it reads.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TypeError(pub String);

/// How a program treats results that may not fit in 64 bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    /// Whether plain integers that overflow are a fault. Otherwise they wrap.
    pub checks_overflow: bool,
    /// Whether wide decimals are computed in 128 bits. Otherwise they are computed in 64, which is
    /// several times faster and nearly always enough, and one that needs more is a fault.
    pub is_wide: bool,
}

/// Builds a [`Program`] from expressions. An operation that occurs twice becomes one node.
#[derive(Debug, Default)]
pub struct Builder {
    /// It applies to the expressions that are added from now on.
    pub mode: Mode,
    nodes: Vec<(Node, DType)>,
    known: FxHashMap<(Node, DType), Id>,
    inputs: Vec<Part>,
    /// The index of each part in `inputs`.
    input_indexes: FxHashMap<Part, usize>,
    scalars: Vec<u64>,
    /// The constants that come from the builder and not from the user, by their bits.
    fixed_scalars: FxHashMap<(u64, DType), Id>,
    /// Each condition under which a row has no right result, and the message for it.
    faults: Vec<(Id, String)>,
    /// Whether some fault could go away with [`Mode::is_wide`].
    assumes_narrow: bool,
}

impl Builder {
    /// A builder for which nothing has been added yet.
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    fn node(&mut self, node: Node, dtype: DType) -> Id {
        *self.known.entry((node, dtype)).or_insert_with(|| {
            self.nodes.push((node, dtype));
            Id(self.nodes.len() - 1)
        })
    }

    /// A value's type.
    pub fn dtype(&self, id: Id) -> DType {
        self.nodes[id.0].1
    }

    /// Adds the input that reads this array, or finds it if it has been added.
    pub fn input(&mut self, part: Part, dtype: DType) -> Id {
        let index = *self.input_indexes.entry(part).or_insert_with_key(|part| {
            self.inputs.push(part.clone());
            self.inputs.len() - 1
        });
        // A user's kernel can leave any byte in a boolean column, so it is read as `U8` and cast.
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        let id = self.node(Node::Input(index), stored);
        self.cast(id, dtype)
    }

    /// Adds a constant. Equal constants are not merged, because the program's structure, and so its
    /// kernel, would then depend on their values.
    fn scalar(&mut self, bits: u64, dtype: DType) -> Id {
        self.scalars.push(bits);
        self.node(Node::Scalar(self.scalars.len() - 1), dtype)
    }

    fn cast(&mut self, mut id: Id, to: DType) -> Id {
        while self.dtype(id) != to {
            id = self.node(Node::Cast(id), self.dtype(id).step_to(to));
        }
        id
    }

    /// Adds an expression. `resolve` gives the operand for a column's name.
    pub fn add(
        &mut self,
        expr: &Expr,
        mut resolve: impl FnMut(&mut Self, &str) -> Result<Operand, TypeError>,
    ) -> Result<Operand, TypeError> {
        let mut done: FxHashMap<_, Operand> = FxHashMap::default();
        let key = |expr: &Expr| Arc::as_ptr(&expr.0);
        // No recursion, since a loop can build an expression of any depth.
        let mut pending = vec![expr];
        while let Some(&top) = pending.last() {
            if let Some(operand) =
                top.0.operands.iter().find(|operand| !done.contains_key(&key(operand)))
            {
                pending.push(operand);
                continue;
            }
            let operands: Vec<_> =
                top.0.operands.iter().map(|operand| &done[&key(operand)]).collect();
            let value = match &top.0.kind {
                Kind::Column(name) => resolve(self, name)?,
                Kind::Literal(value) => Operand::Constant(value.clone()),
                Kind::Apply(operation) => self.apply(*operation, &operands)?.into(),
                Kind::Select => self.select(operands[0], operands[1], operands[2])?.into(),
                Kind::IsNull => self.is_null(operands[0]).into(),
                Kind::FillNull => self.fill_null(operands[0], operands[1])?,
            };
            if let Some(ValueType::Number(dtype)) = value.value_type()
                && (dtype == DType::U64 || dtype.is_inexact() && dtype.float_type().is_none())
            {
                return Err(TypeError(format!(
                    "expressions do not support {dtype}; convert the column to int64 or float64"
                )));
            }
            done.insert(key(top), value);
            pending.pop();
        }
        Ok(done[&key(expr)].clone())
    }

    fn apply(
        &mut self,
        operation: Operation,
        operands: &[&Operand],
    ) -> Result<Computed, TypeError> {
        if let Some(result) = self.compare_texts(operation, operands) {
            return Ok(result);
        }
        let types = Operand::types_of(operands)?;
        if types.iter().any(ValueType::is_time) {
            return self.apply_to_times(operation, operands, &types);
        }
        if types.iter().any(ValueType::is_decimal) {
            return self.apply_to_decimals(operation, operands, &types);
        }
        let arguments: Vec<_> = operands.iter().filter_map(|operand| operand.argument()).collect();
        let id = self.apply_to_numbers(operation, &arguments)?;
        if let (Operation::Binary(op @ (Binary::And | Binary::Or)), DType::Bool) =
            (operation, self.dtype(id))
            && operands.iter().any(|operand| operand.is_conditional())
        {
            let (a, b) = (self.computed(operands[0])?, self.computed(operands[1])?);
            return Ok(self.three_valued(op, &a, &b));
        }
        let sources: Vec<_> = operands.iter().filter_map(|operand| operand.as_computed()).collect();
        let result = self.derived_number(&sources, id);
        match operation {
            _ if !self.mode.checks_overflow => Ok(result),
            Operation::Cast(_) => {
                self.typed(arguments[0]).map(|from| self.check_cast(from, result))
            }
            Operation::Unary(_) | Operation::Binary(_) | Operation::Compare(_) => {
                Ok(self.check_overflow(operation, result))
            }
        }
    }

    /// Converts a value to the type in which it is folded. Where `mask` is false the result is the
    /// fold's neutral element, so that the row has no effect.
    pub fn term(&mut self, fold: Fold, value: Id, mask: Option<Id>) -> Id {
        let dtype = self.dtype(value);
        let dtype = if dtype == DType::Bool { DType::I32 } else { dtype.widened() };
        let value = self.cast(value, dtype);
        mask.map_or(value, |mask| {
            let neutral = self.scalar(fold.neutral(dtype), dtype);
            self.node(Node::Select(mask, value, neutral), dtype)
        })
    }

    /// For each node, whether these outputs depend on it.
    fn needed_by(&self, outputs: &[Id]) -> Vec<bool> {
        let mut is_needed = vec![false; self.nodes.len()];
        outputs.iter().for_each(|id| is_needed[id.0] = true);
        for (index, (node, _)) in self.nodes.iter().enumerate().rev() {
            if is_needed[index] {
                node.for_operands(|id| is_needed[id.0] = true);
            }
        }
        is_needed
    }

    /// The program for these outputs, without what they do not need.
    pub fn finish(&self, outputs: &[Id]) -> Fused {
        let (mut nodes, mut inputs, mut scalars) = (Vec::new(), Vec::new(), Vec::new());
        let mut renamed = Vec::new();
        for (&(node, dtype), is_needed) in self.nodes.iter().zip(self.needed_by(outputs)) {
            renamed.push(Id(nodes.len()));
            if !is_needed {
                continue;
            }
            let node = if let Node::Input(index) = node {
                inputs.push(self.inputs[index].clone());
                Node::Input(inputs.len() - 1)
            } else if let Node::Scalar(index) = node {
                scalars.push(self.scalars[index]);
                Node::Scalar(scalars.len() - 1)
            } else {
                node.with_operands(|id| renamed[id.0])
            };
            nodes.push((node, dtype));
        }
        let outputs = outputs.iter().map(|id| renamed[id.0]).collect();
        let program = Program { nodes, inputs: inputs.len(), scalars: scalars.len(), outputs };
        Fused { program, inputs, scalars }
    }
}

fn undefined(operation: impl Display, types: impl IntoIterator<Item = impl Display>) -> TypeError {
    let types: Vec<_> = types.into_iter().map(|name| name.to_string()).collect();
    TypeError(format!("{operation} is not defined for {}", types.join(" and ")))
}
