//! Appends instructions to a kernel. It computes what is constant, and works out integers' bounds.

use std::collections::HashMap;

use cuready_expr::DType::{self, Bool, F32, F64, I64, U64};
use cuready_expr::{Binary, Compare, NumberKind, Unary};

use super::constants::{extended, float_bits, float_of};
use super::{Block, BlockId, Bounds, Exit, Id, Instruction, Kernel, Op};
use crate::host_maths;

pub struct Builder {
    pub kernel: Kernel,
    /// The block that is being written. It is `None` in code that cannot be reached.
    pub current: Option<BlockId>,
    ambient: HashMap<(Op, DType), Id>,
}

impl Builder {
    pub fn new() -> Self {
        let kernel = Kernel { blocks: vec![Block::default()], ..Kernel::default() };
        Self { kernel, current: Some(0), ambient: HashMap::new() }
    }

    pub fn dtype(&self, id: Id) -> DType {
        self.kernel[id].dtype
    }

    pub fn bounds(&self, id: Id) -> Bounds {
        self.kernel[id].bounds
    }

    /// Narrows a value's bounds. They must hold wherever the value is used.
    pub fn assume(&mut self, id: Id, bounds: Bounds) -> Id {
        let known = &mut self.kernel.instructions[id.0].bounds;
        *known = Bounds::new(known.low.max(bounds.low), known.high.min(bounds.high));
        id
    }

    fn instruction(&mut self, op: Op, operands: &[Id], dtype: DType) -> Id {
        let (operands, bounds) = (operands.to_vec(), Bounds::of(dtype));
        self.kernel.instructions.push(Instruction { op, operands, dtype, bounds });
        Id(self.kernel.instructions.len() - 1)
    }

    /// Appends an instruction as it is.
    pub fn push(&mut self, op: Op, operands: &[Id], dtype: DType) -> Id {
        if let Some(&known) = self.ambient.get(&(op, dtype)) {
            return known;
        }
        let id = self.instruction(op, operands, dtype);
        if op.is_ambient() {
            self.ambient.insert((op, dtype), id);
        } else if let Some(block) = self.current {
            self.kernel.blocks[block].instructions.push(id);
        }
        id
    }

    pub fn new_block(&mut self) -> BlockId {
        self.kernel.blocks.push(Block::default());
        self.kernel.blocks.len() - 1
    }

    pub fn parameter(&mut self, block: BlockId, dtype: DType) -> Id {
        let id = self.instruction(Op::Parameter, &[], dtype);
        self.kernel.blocks[block].parameters.push(id);
        id
    }

    /// Ends the current block.
    pub fn end(&mut self, exit: Exit) {
        if let Some(block) = self.current.take() {
            self.kernel.blocks[block].exit = exit;
        }
    }

    /// Ends the current block with a branch, and returns the new blocks for true and for false.
    pub fn branch(&mut self, condition: Id) -> [BlockId; 2] {
        let targets = [self.new_block(), self.new_block()];
        self.end(Exit::Branch(condition, targets));
        targets
    }

    /// Appends what `body` does, to be skipped where the condition is false.
    pub fn when(&mut self, condition: Id, body: impl FnOnce(&mut Self)) {
        let [yes, no] = self.branch(condition);
        self.current = Some(yes);
        body(self);
        self.end(Exit::Jump(no, Vec::new()));
        self.current = Some(no);
    }

    pub fn constant(&mut self, dtype: DType, bits: u64) -> Id {
        let id = self.push(Op::Constant(extended(dtype, bits)), &[], dtype);
        self.integer_of(id).map_or(id, |value| self.assume(id, Bounds::new(value, value)))
    }

    pub fn integer(&mut self, value: i64) -> Id {
        self.constant(I64, value.cast_unsigned())
    }

    pub fn truth(&mut self, value: bool) -> Id {
        self.constant(Bool, value.into())
    }

    /// A constant of the same type as another value.
    pub fn like(&mut self, other: Id, value: i64) -> Id {
        let integer = self.integer(value);
        self.cast(integer, self.dtype(other))
    }

    pub fn float(&mut self, dtype: DType, value: f64) -> Id {
        self.constant(dtype, float_bits(dtype, value))
    }

    pub fn bits_of(&self, id: Id) -> Option<u64> {
        if let Op::Constant(bits) = self.kernel[id].op { Some(bits) } else { None }
    }

    /// The value of a constant integer or boolean.
    pub fn integer_of(&self, id: Id) -> Option<i128> {
        let bits = self.bits_of(id)?;
        match self.dtype(id).kind() {
            NumberKind::Signed => Some(bits.cast_signed().into()),
            NumberKind::Bool | NumberKind::Unsigned => Some(bits.into()),
            NumberKind::Float | NumberKind::Complex => None,
        }
    }

    /// The value of a constant `F32` or `F64`.
    pub fn float_of(&self, id: Id) -> Option<f64> {
        Some(float_of(self.dtype(id).float_type()?.into(), self.bits_of(id)?))
    }

    /// Converts between any two real types. A float that an integer cannot hold saturates.
    pub fn cast(&mut self, a: Id, to: DType) -> Id {
        let from = self.dtype(a);
        if from == to {
            return a;
        }
        if let Some(single) = (to == F32).then(|| self.rounded_in_single(a)).flatten() {
            return single;
        }
        let step = from.step_to(to);
        let next = match self.bits_of(a) {
            Some(bits) => self.constant(step, host_maths::cast(from, step, bits)),
            None => self.push(Op::Cast, &[a], step),
        };
        if !from.is_float() {
            self.assume(next, self.bounds(a).wrapped(step));
        }
        self.cast(next, to)
    }

    /// The `F32` that equals this `F64`, if there is known to be one.
    fn exact_single(&mut self, a: Id) -> Option<Id> {
        let Instruction { op, ref operands, dtype, .. } = self.kernel[a];
        match op {
            _ if dtype != F64 => None,
            Op::Cast => Some(operands[0]).filter(|&source| self.dtype(source) == F32),
            _ => {
                let value = self.float_of(a).filter(|&value| f64::from(value as f32) == value)?;
                Some(self.float(F32, value))
            }
        }
    }

    /// Python's `2.0` is an `F64`, so `a[i] = 2.0 * b[i]` would take many times longer on most GPUs
    /// than it has to. One operation on two `F32` values rounds to the same result in either type.
    fn rounded_in_single(&mut self, a: Id) -> Option<Id> {
        use Binary::{Add, Div, Mul, Sub};
        let Op::Binary(op @ (Add | Sub | Mul | Div)) = self.kernel[a].op else {
            return self.exact_single(a);
        };
        let operands = self.kernel[a].operands.clone();
        let (a, b) = (self.exact_single(operands[0])?, self.exact_single(operands[1])?);
        Some(self.binary(op, a, b))
    }

    /// The same bits as another type of the same size.
    pub fn reinterpret(&mut self, a: Id, to: DType) -> Id {
        match self.bits_of(a) {
            _ if self.dtype(a) == to => a,
            Some(bits) => self.constant(to, bits),
            None => self.push(Op::Reinterpret, &[a], to),
        }
    }

    pub fn unary(&mut self, op: Unary, a: Id) -> Id {
        let dtype = self.dtype(a);
        match (op, self.bits_of(a)) {
            (_, Some(bits)) => self.constant(dtype, host_maths::unary(op, dtype, bits)),
            (Unary::Neg, _) if dtype.is_integer() => {
                let zero = self.like(a, 0);
                self.binary(Binary::Sub, zero, a)
            }
            (Unary::Abs, _) if dtype == U64 => a,
            (Unary::Abs, _) if dtype == I64 => {
                let negated = self.unary(Unary::Neg, a);
                self.binary(Binary::Max, a, negated)
            }
            _ => self.push(Op::Unary(op), &[a], dtype),
        }
    }

    /// An operation on two values of one type.
    pub fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        let dtype = self.dtype(a);
        debug_assert_eq!(dtype, self.dtype(b));
        if let (Some(a), Some(b)) = (self.bits_of(a), self.bits_of(b)) {
            return self.constant(dtype, host_maths::binary(op, dtype, a, b));
        }
        match (op, self.integer_of(a), self.integer_of(b)) {
            (Binary::Add | Binary::Sub | Binary::Shl | Binary::Shr, _, Some(0)) => return a,
            (Binary::Mul, _, Some(1)) => return a,
            (Binary::Add, Some(0), _) | (Binary::Mul, Some(1), _) => return b,
            (Binary::FloorDiv, ..) if dtype.is_integer() => return self.floor_divide(a, b),
            (Binary::Rem, ..) if dtype.is_integer() => return self.remainder(a, b),
            _ => {}
        }
        if let Some(inverse) = (op == Binary::Div).then(|| self.exact_inverse(b)).flatten() {
            return self.binary(Binary::Mul, a, inverse);
        }
        let id = self.push(Op::Binary(op), &[a, b], dtype);
        let bounds = Bounds::after(op, self.bounds(a), self.bounds(b));
        bounds
            .filter(|_| dtype.is_integer())
            .map_or(id, |bounds| self.assume(id, bounds.wrapped(dtype)))
    }

    /// An operation on a value and a constant of its type.
    pub fn with(&mut self, op: Binary, a: Id, b: i64) -> Id {
        let b = self.like(a, b);
        self.binary(op, a, b)
    }

    /// The inverse of a constant power of two.
    fn exact_inverse(&mut self, a: Id) -> Option<Id> {
        let is_power =
            |value: &f64| value.to_bits() << 12 == 0 && (1e-30..1e30).contains(&value.abs());
        let value = self.float_of(a).filter(is_power)?;
        Some(self.float(self.dtype(a), value.recip()))
    }

    /// A comparison of two values of one type.
    pub fn compare(&mut self, op: Compare, a: Id, b: Id) -> Id {
        let dtype = self.dtype(a);
        if let (Some(a), Some(b)) = (self.bits_of(a), self.bits_of(b)) {
            return self.constant(Bool, host_maths::compare(op, dtype, a, b));
        }
        if let (Some(a), Some(b)) = (self.exact_single(a), self.exact_single(b)) {
            return self.compare(op, a, b);
        }
        match Bounds::decide(op, self.bounds(a), self.bounds(b)).filter(|_| dtype.is_integer()) {
            Some(outcome) => self.truth(outcome),
            None => self.push(Op::Compare(op), &[a, b], Bool),
        }
    }

    /// A comparison of a value with a constant of its type.
    pub fn compare_with(&mut self, op: Compare, a: Id, b: i64) -> Id {
        let b = self.like(a, b);
        self.compare(op, a, b)
    }

    /// Appends an instruction again, with other operands for which its bounds still hold.
    pub fn repeat(&mut self, original: Id, operands: &[Id]) -> Id {
        let (Instruction { op, dtype, bounds, .. }, first_new) =
            (self.kernel[original].clone(), self.kernel.instructions.len());
        let id = match (op, operands) {
            (Op::Cast, &[a]) => self.cast(a, dtype),
            (Op::Reinterpret, &[a]) => self.reinterpret(a, dtype),
            (Op::Unary(op), &[a]) => self.unary(op, a),
            (Op::Binary(op), &[a, b]) => self.binary(op, a, b),
            (Op::Compare(op), &[a, b]) => self.compare(op, a, b),
            (Op::Select, &[condition, a, b]) => self.select(condition, a, b),
            (Op::Load(_) | Op::Store(_), [address, rest @ ..]) => {
                let address = self.with_offset(*address);
                self.push(op, &[&[address], rest].concat(), dtype)
            }
            _ => self.push(op, operands, dtype),
        };
        // An older value or a constant is also used where the bounds may not hold.
        if id.0 >= first_new && self.bits_of(id).is_none() { self.assume(id, bounds) } else { id }
    }

    /// `a` where the condition holds, and `b` elsewhere.
    pub fn select(&mut self, condition: Id, a: Id, b: Id) -> Id {
        match self.bits_of(condition) {
            Some(0) => b,
            Some(_) => a,
            None if a == b => a,
            None => {
                let id = self.push(Op::Select, &[condition, a, b], self.dtype(a));
                self.assume(id, self.bounds(a).union(self.bounds(b)))
            }
        }
    }
}
