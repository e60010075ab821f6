//! Gives expressions their types, by NumPy's rules, and joins them into one program.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::expr::Kind;
use crate::program::Node;
use crate::{Binary, DType, Expr, Fold, Fused, Id, Program, Scalar, Unary};

/// An expression is not valid for the columns that it reads.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TypeError(pub String);

/// Builds a [`Program`] from expressions. An operation that occurs twice becomes one node.
#[derive(Debug, Default)]
pub struct Builder {
    nodes: Vec<(Node, DType)>,
    known: FxHashMap<(Node, DType), Id>,
    inputs: Vec<String>,
    /// The index of each name in `inputs`.
    input_indexes: FxHashMap<String, usize>,
    scalars: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Argument {
    Typed(Id),
    /// A plain number, which takes its type from the operand that it is combined with.
    Untyped(Scalar),
}

impl Builder {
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

    /// Adds the input with this name, or finds it if it has been added.
    pub fn input(&mut self, name: &str, dtype: DType) -> Id {
        let index = self.input_indexes.get(name).copied().unwrap_or_else(|| {
            self.input_indexes.insert(name.to_owned(), self.inputs.len());
            self.inputs.push(name.to_owned());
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

    fn convert(&mut self, value: Argument, to: DType) -> Result<Id, TypeError> {
        match value {
            Argument::Typed(id) => Ok(self.cast(id, to)),
            Argument::Untyped(number) => match number.to_bits(to) {
                Some(bits) => Ok(self.scalar(bits, to)),
                None => {
                    Err(TypeError(format!("{number} does not fit in {to}; cast to int64 first")))
                }
            },
        }
    }

    fn type_of(&self, value: Argument) -> DType {
        match value {
            Argument::Typed(id) => self.dtype(id),
            Argument::Untyped(Scalar::Bool(_)) => DType::Bool,
            Argument::Untyped(Scalar::Int(_)) => DType::I64,
            Argument::Untyped(Scalar::Float(_)) => DType::F64,
        }
    }

    fn typed(&mut self, value: Argument) -> Result<Id, TypeError> {
        self.convert(value, self.type_of(value))
    }

    fn common_type(&self, a: Argument, b: Argument) -> DType {
        if let (Argument::Typed(id), Argument::Untyped(number))
        | (Argument::Untyped(number), Argument::Typed(id)) = (a, b)
        {
            let dtype = self.dtype(id).widened();
            if dtype.is_float() || dtype != DType::Bool && number.as_i64().is_some() {
                return dtype;
            }
        }
        self.type_of(a).common(self.type_of(b))
    }

    fn unary(&mut self, op: Unary, a: Argument) -> Result<Id, TypeError> {
        use Unary::*;
        let own = self.type_of(a).widened();
        let dtype = match op {
            Not if own.is_float() => return Err(undefined(op.name(), own)),
            Neg if own == DType::Bool => return Err(undefined(op.name(), own)),
            Abs if own == DType::Bool => return self.typed(a),
            Floor | Ceil | Trunc | Round if !own.is_float() => return self.convert(a, own),
            Not | Neg | Abs => own,
            Floor | Ceil | Trunc | Round | Sqrt | Exp | Expm1 | Log | Log2 | Log10 | Log1p
            | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh => float_type_for(own),
        };
        let a = self.convert(a, dtype)?;
        Ok(self.node(Node::Unary(op, a), dtype))
    }

    fn binary(&mut self, op: Binary, a: Argument, b: Argument) -> Result<Id, TypeError> {
        use Binary::*;
        let common = self.common_type(a, b);
        let (op, dtype) = match (op, common) {
            (And | Or | Xor, _) if common.is_float() => return Err(undefined(op.name(), common)),
            (Sub, DType::Bool) => return Err(undefined(op.name(), common)),
            (Shl | Shr | CopySign | Philox, _) => return Err(undefined(op.name(), common)),
            (Add | Max, DType::Bool) => (Or, common),
            (Mul | Min, DType::Bool) => (And, common),
            (FloorDiv | Rem | Pow, DType::Bool) => (op, DType::I32),
            (Div | Atan2, _) => (op, float_type_for(common)),
            _ => (op, common),
        };
        let a = self.convert(a, dtype)?;
        let node = match b {
            Argument::Untyped(power) if op == Pow && power.as_f64() == 2.0 => {
                Node::Binary(Mul, a, a)
            }
            Argument::Untyped(_) | Argument::Typed(_) => {
                Node::Binary(op, a, self.convert(b, dtype)?)
            }
        };
        Ok(self.node(node, dtype))
    }

    fn apply(&mut self, kind: &Kind, operands: &[Argument]) -> Result<Id, TypeError> {
        match (kind, operands) {
            (&Kind::Cast(to), &[a]) => {
                let a = self.typed(a)?;
                Ok(self.cast(a, to))
            }
            (&Kind::Unary(op), &[a]) => self.unary(op, a),
            (&Kind::Binary(op), &[a, b]) => self.binary(op, a, b),
            (&Kind::Compare(op), &[a, b]) => {
                let common = self.common_type(a, b);
                let is_out_of_range = |argument| matches!(argument, Argument::Untyped(number) if number.to_bits(common).is_none());
                let dtype = if common == DType::Bool {
                    DType::I32
                } else if is_out_of_range(a) || is_out_of_range(b) {
                    DType::I64
                } else {
                    common
                };
                let node = Node::Compare(op, self.convert(a, dtype)?, self.convert(b, dtype)?);
                Ok(self.node(node, DType::Bool))
            }
            (Kind::Select, &[condition, a, b]) => {
                let (condition, dtype) = (self.typed(condition)?, self.common_type(a, b));
                let condition = self.cast(condition, DType::Bool);
                let node =
                    Node::Select(condition, self.convert(a, dtype)?, self.convert(b, dtype)?);
                Ok(self.node(node, dtype))
            }
            _ => unreachable!("an expression is built with the operands of its kind"),
        }
    }

    /// Adds an expression. `resolve` gives the value for a column's name.
    pub fn add(
        &mut self,
        expr: &Expr,
        mut resolve: impl FnMut(&mut Self, &str) -> Result<Id, TypeError>,
    ) -> Result<Id, TypeError> {
        let mut done = FxHashMap::default();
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
                top.0.operands.iter().map(|operand| done[&key(operand)]).collect();
            let value = match &top.0.kind {
                Kind::Column(name) => Argument::Typed(resolve(self, name)?),
                Kind::Literal(number) => Argument::Untyped(*number),
                kind @ (Kind::Cast(_)
                | Kind::Unary(_)
                | Kind::Binary(_)
                | Kind::Compare(_)
                | Kind::Select) => Argument::Typed(self.apply(kind, &operands)?),
            };
            let dtype = self.type_of(value);
            if dtype == DType::U64 || dtype.is_inexact() && dtype.float_type().is_none() {
                return Err(TypeError(format!(
                    "expressions do not support {dtype}; convert the column to int64 or float64"
                )));
            }
            done.insert(key(top), value);
            pending.pop();
        }
        self.typed(done[&key(expr)])
    }

    /// The logical `and` of two booleans.
    pub fn both(&mut self, a: Id, b: Id) -> Id {
        self.node(Node::Binary(Binary::And, a, b), DType::Bool)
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

    /// The program for these outputs, without what they do not need.
    pub fn finish(&self, outputs: &[Id]) -> Fused {
        let mut is_needed = vec![false; self.nodes.len()];
        outputs.iter().for_each(|id| is_needed[id.0] = true);
        for (index, (node, _)) in self.nodes.iter().enumerate().rev() {
            if is_needed[index] {
                node.for_operands(|id| is_needed[id.0] = true);
            }
        }
        let (mut nodes, mut inputs, mut scalars) = (Vec::new(), Vec::new(), Vec::new());
        let mut renamed = Vec::new();
        for (&(node, dtype), is_needed) in self.nodes.iter().zip(is_needed) {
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

fn float_type_for(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F64 }
}

fn undefined(operation: &str, dtype: DType) -> TypeError {
    TypeError(format!("{operation} is not defined for {dtype}"))
}
