//! Gives expressions their types, by NumPy's rules, and joins them into one program.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::expr::Kind;
use crate::program::Node;
use crate::{Binary, DType, Expr, Fold, Fused, Id, Program, Scalar, Unary};

/// An expression that means nothing for these columns.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TypeError(pub String);

/// A graph that is being built. Equal operations become one.
#[derive(Debug, Default)]
pub struct Builder {
    nodes: Vec<(Node, DType)>,
    known: FxHashMap<(Node, DType), Id>,
    inputs: Vec<String>,
    /// The place of each name in `inputs`.
    input_places: FxHashMap<String, usize>,
    scalars: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Value {
    Typed(Id),
    /// A bare number, which has yet to meet a type.
    Bare(Scalar),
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

    /// The values that the program is given under this name.
    pub fn input(&mut self, name: &str, dtype: DType) -> Id {
        let index = self.input_places.get(name).copied().unwrap_or_else(|| {
            self.input_places.insert(name.to_owned(), self.inputs.len());
            self.inputs.push(name.to_owned());
            self.inputs.len() - 1
        });
        // A kernel, or a view of other bytes, can leave any byte in a truth value.
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        let id = self.node(Node::Input(index), stored);
        self.cast(id, dtype)
    }

    /// Equal scalars stay apart, or the program's shape would depend on their values.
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

    fn convert(&mut self, value: Value, to: DType) -> Result<Id, TypeError> {
        match value {
            Value::Typed(id) => Ok(self.cast(id, to)),
            Value::Bare(number) => match number.to_bits(to) {
                Some(bits) => Ok(self.scalar(bits, to)),
                None => {
                    Err(TypeError(format!("{number} does not fit in {to}; cast to int64 first")))
                }
            },
        }
    }

    fn own_type(&self, value: Value) -> DType {
        match value {
            Value::Typed(id) => self.dtype(id),
            Value::Bare(Scalar::Bool(_)) => DType::Bool,
            Value::Bare(Scalar::Int(_)) => DType::I64,
            Value::Bare(Scalar::Float(_)) => DType::F64,
        }
    }

    fn settled(&mut self, value: Value) -> Result<Id, TypeError> {
        self.convert(value, self.own_type(value))
    }

    fn common_type(&self, a: Value, b: Value) -> DType {
        if let (Value::Typed(id), Value::Bare(number)) | (Value::Bare(number), Value::Typed(id)) =
            (a, b)
        {
            let dtype = self.dtype(id).widened();
            if dtype.is_float() || dtype != DType::Bool && number.as_i64().is_some() {
                return dtype;
            }
        }
        self.own_type(a).common(self.own_type(b))
    }

    fn unary(&mut self, op: Unary, a: Value) -> Result<Id, TypeError> {
        use Unary::*;
        let own = self.own_type(a).widened();
        let dtype = match op {
            Not if own.is_float() => return Err(undefined(op.name(), own)),
            Neg if own == DType::Bool => return Err(undefined(op.name(), own)),
            Abs if own == DType::Bool => return self.settled(a),
            Floor | Ceil | Trunc | Round if !own.is_float() => return self.convert(a, own),
            Not | Neg | Abs => own,
            _ => floating(own),
        };
        let a = self.convert(a, dtype)?;
        Ok(self.node(Node::Unary(op, a), dtype))
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Id, TypeError> {
        use Binary::*;
        let common = self.common_type(a, b);
        let (op, dtype) = match (op, common) {
            (And | Or | Xor, DType::F32 | DType::F64) | (Sub, DType::Bool) => {
                return Err(undefined(op.name(), common));
            }
            (Shl | Shr | CopySign | Philox, _) => return Err(undefined(op.name(), common)),
            (Add | Max, DType::Bool) => (Or, common),
            (Mul | Min, DType::Bool) => (And, common),
            (FloorDiv | Rem | Pow, DType::Bool) => (op, DType::I32),
            (Div | Atan2, _) => (op, floating(common)),
            _ => (op, common),
        };
        let a = self.convert(a, dtype)?;
        let node = match b {
            Value::Bare(power) if op == Pow && power.as_f64() == 2.0 => Node::Binary(Mul, a, a),
            _ => Node::Binary(op, a, self.convert(b, dtype)?),
        };
        Ok(self.node(node, dtype))
    }

    fn apply(&mut self, kind: &Kind, operands: &[Value]) -> Result<Id, TypeError> {
        match (kind, operands) {
            (&Kind::Cast(to), &[a]) => {
                let a = self.settled(a)?;
                Ok(self.cast(a, to))
            }
            (&Kind::Unary(op), &[a]) => self.unary(op, a),
            (&Kind::Binary(op), &[a, b]) => self.binary(op, a, b),
            (&Kind::Compare(op), &[a, b]) => {
                let common = self.common_type(a, b);
                let is_beyond = |it| matches!(it, Value::Bare(it) if it.to_bits(common).is_none());
                let dtype = match common {
                    DType::Bool => DType::I32,
                    _ if is_beyond(a) || is_beyond(b) => DType::I64,
                    _ => common,
                };
                let node = Node::Compare(op, self.convert(a, dtype)?, self.convert(b, dtype)?);
                Ok(self.node(node, DType::Bool))
            }
            (Kind::Select, &[condition, a, b]) => {
                let (condition, dtype) = (self.settled(condition)?, self.common_type(a, b));
                let condition = self.cast(condition, DType::Bool);
                let node =
                    Node::Select(condition, self.convert(a, dtype)?, self.convert(b, dtype)?);
                Ok(self.node(node, dtype))
            }
            _ => unreachable!("an expression is built with the operands of its kind"),
        }
    }

    /// Adds an expression, whose columns `resolve` finds.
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
            if let Some(operand) = top.0.operands.iter().find(|it| !done.contains_key(&key(it))) {
                pending.push(operand);
                continue;
            }
            let operands: Vec<_> = top.0.operands.iter().map(|it| done[&key(it)]).collect();
            let value = match &top.0.kind {
                Kind::Column(name) => Value::Typed(resolve(self, name)?),
                Kind::Literal(number) => Value::Bare(*number),
                kind => Value::Typed(self.apply(kind, &operands)?),
            };
            if self.own_type(value) == DType::U64 {
                return Err(TypeError("expressions cannot hold uint64".to_owned()));
            }
            done.insert(key(top), value);
            pending.pop();
        }
        self.settled(done[&key(expr)])
    }

    /// Whether both truth values hold.
    pub fn both(&mut self, a: Id, b: Id) -> Id {
        self.node(Node::Binary(Binary::And, a, b), DType::Bool)
    }

    /// The value as a fold takes it: a number, and one that changes nothing where `mask` is false.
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
            let node = match node {
                _ if !is_needed => continue,
                Node::Input(index) => {
                    inputs.push(self.inputs[index].clone());
                    Node::Input(inputs.len() - 1)
                }
                Node::Scalar(index) => {
                    scalars.push(self.scalars[index]);
                    Node::Scalar(scalars.len() - 1)
                }
                _ => node.with_operands(|id| renamed[id.0]),
            };
            nodes.push((node, dtype));
        }
        let outputs = outputs.iter().map(|id| renamed[id.0]).collect();
        let program = Program { nodes, inputs: inputs.len(), scalars: scalars.len(), outputs };
        Fused { program, inputs, scalars }
    }
}

fn floating(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F64 }
}

fn undefined(operation: &str, dtype: DType) -> TypeError {
    TypeError(format!("{operation} is not defined for {dtype}"))
}
