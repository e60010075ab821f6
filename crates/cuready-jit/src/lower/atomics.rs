//! `cuda.atomic`. What a target has no instruction for is a loop around compare-and-swap.

use cuready_expr::DType::{self, Bool, F32, F64, I32, I64, U32, U64};
use cuready_expr::ptx::Generation;
use cuready_expr::{Binary, Compare, Unary};

use super::value::Value;
use super::{Lowering, Result, Target, refuse};
use crate::ir::{Atomic, Exit, Id, Op, Space};

impl Lowering<'_> {
    pub(super) fn atomic(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let first = Value::Number(self.code.integer(0));
        let (name, array, index, operands) = match (name, arguments) {
            ("compare_and_swap", [Value::Array(array), operands @ ..]) => {
                ("cas", array, &first, operands)
            }
            (_, [Value::Array(array), index, operands @ ..]) => (name, array, index, operands),
            _ => return Ok(None),
        };
        let types: &[DType] = match (name, operands.len()) {
            ("add" | "sub" | "min" | "max" | "nanmin" | "nanmax" | "exch", 1) => {
                &[I32, U32, I64, U64, F32, F64]
            }
            ("and_" | "or_" | "xor", 1) | ("cas", 2) => &[I32, U32, I64, U64],
            ("inc" | "dec", 1) => &[U32, U64],
            _ => return Ok(None),
        };
        if !types.contains(&array.dtype) {
            let names: Vec<_> = types.iter().map(|dtype| dtype.name()).collect();
            refuse!(
                self,
                "atomic.{name} takes an array of {}, not of {}",
                names.join(", "),
                array.dtype
            );
        }
        let item = self.view(array, index)?;
        if !item.shape.is_empty() {
            refuse!(
                self,
                "atomic.{name} needs an index for each of the array's {} axes",
                array.shape.len()
            );
        }
        let mut values = vec![item.address];
        for operand in operands {
            let operand = self.real(operand, "the operand")?;
            values.push(self.code.cast(operand, item.dtype));
        }
        self.written.extend(&item.origins);
        let only_origin =
            item.origins.first().filter(|&&origin| item.origins.len() == 1 && origin < 64);
        Ok(Some(Value::Number(match only_origin {
            Some(&origin)
                if self.target == Target::Cpu
                    && item.space == Space::Global
                    && ["add", "sub"].contains(&name) =>
            {
                let old = self.add_unless_private(name, origin, values);
                self.additions.push((origin, item.dtype, old));
                old
            }
            _ => {
                self.accessed.extend(&item.origins);
                self.update_atomically(name, item.space, values)
            }
        })))
    }

    /// Cores that add to the same memory slow each other down a hundredfold, so a launch may give
    /// each its own copy of the array.
    fn add_unless_private(&mut self, name: &str, array: usize, values: Vec<Id>) -> Id {
        let all = self.code.push(Op::PrivateArrays, &[], U64);
        let own = self.code.with(Binary::And, all, 1 << array);
        let (is_private, done) = (self.code.cast(own, Bool), self.code.new_block());
        for (block, space) in
            self.code.branch(is_private).into_iter().zip([Space::Local, Space::Global])
        {
            self.code.current = Some(block);
            let old = self.update_atomically(name, space, values.clone());
            self.code.end(Exit::Jump(done, vec![old]));
        }
        self.code.current = Some(done);
        self.code.parameter(done, self.code.dtype(values[1]))
    }

    /// `values` are the address and the operands. It returns the value from before.
    fn update_atomically(&mut self, name: &str, space: Space, mut values: Vec<Id>) -> Id {
        let (address, dtype) = (values[0], self.code.dtype(values[1]));
        // The CPU runs a block's threads one at a time.
        if space == Space::Local || space == Space::Shared && self.target == Target::Cpu {
            let old = self.code.push(Op::Load(space), &[address], dtype);
            let new = self.updated(name, old, &values[1..]);
            self.code.push(Op::Store(space), &[address, new], Bool);
            return old;
        }
        if let Some(op) = self.instruction_for(name, dtype) {
            if name == "sub" {
                let negated = self.unary(Unary::Neg, values[1]).unwrap_or(values[1]);
                values[1] = self.code.cast(negated, dtype);
            }
            return self.code.push(Op::Atomic(op, space), &values, dtype);
        }
        let (bits, again) = (dtype.bits_type(), self.code.new_block());
        let first = self.code.push(Op::Load(space), &[address], bits);
        self.code.end(Exit::Jump(again, vec![first]));
        self.code.current = Some(again);
        let expected = self.code.parameter(again, bits);
        let old = self.code.reinterpret(expected, dtype);
        let new = self.updated(name, old, &values[1..]);
        let new = self.code.reinterpret(new, bits);

        let (is_changed, done) = (self.compare(Compare::Ne, new, expected), self.code.new_block());
        let [changed, same] = self.code.branch(is_changed);
        self.code.current = Some(changed);
        let found = self.code.push(
            Op::Atomic(Atomic::CompareAndSwap, space),
            &[address, expected, new],
            bits,
        );
        let was_stale = self.compare(Compare::Ne, found, expected);
        let [stale, stored] = self.code.branch(was_stale);
        let blocks = &mut self.code.kernel.blocks;
        blocks[stale].exit = Exit::Jump(again, vec![found]);
        blocks[stored].exit = Exit::Jump(done, Vec::new());
        // Adding zero is a common way to read a value that another block writes, so it must reach
        // the memory. A minimum or a maximum that changes nothing need not.
        let may_skip = name.ends_with("min") || name.ends_with("max");
        blocks[same].exit = Exit::Jump(if may_skip { done } else { changed }, Vec::new());
        self.code.current = Some(done);
        old
    }

    fn instruction_for(&self, name: &str, dtype: DType) -> Option<Atomic> {
        let op = match name.trim_start_matches("nan") {
            "add" | "sub" => Atomic::Add,
            "min" => Atomic::Min,
            "max" => Atomic::Max,
            "and_" => Atomic::And,
            "or_" => Atomic::Or,
            "xor" => Atomic::Xor,
            "exch" => Atomic::Exchange,
            "cas" => Atomic::CompareAndSwap,
            _ => return None,
        };
        let is_kepler = self.target == Target::Gpu(Generation::Kepler);
        let exists = match (op, dtype) {
            (_, F32 | F64) if op != Atomic::Add || self.target == Target::Cpu => false,
            (Atomic::Add | Atomic::Exchange | Atomic::CompareAndSwap, I64 | U64) => true,
            (_, I64 | U64 | F64) => !is_kepler,
            _ => true,
        };
        exists.then_some(op)
    }

    /// The value that an atomic operation leaves in place of `old`.
    fn updated(&mut self, name: &str, old: Id, operands: &[Id]) -> Id {
        let (operand, dtype) = (operands[0], self.code.dtype(old));
        let (zero, one) = (self.code.like(old, 0), self.code.like(old, 1));
        let arithmetic = |this: &mut Self, op, operand| {
            let wide = this.binary(op, old, operand).unwrap_or(old);
            this.code.cast(wide, dtype)
        };
        let (takes_other, other, usual) = match name {
            "add" => return arithmetic(self, Binary::Add, operand),
            "sub" => return arithmetic(self, Binary::Sub, operand),
            "and_" => return arithmetic(self, Binary::And, operand),
            "or_" => return arithmetic(self, Binary::Or, operand),
            "xor" => return arithmetic(self, Binary::Xor, operand),
            "nanmin" | "nanmax" => return self.extreme(name == "nanmin", [old, operand], false),
            "min" => (self.compare(Compare::Lt, operand, old), operand, old),
            "max" => (self.compare(Compare::Gt, operand, old), operand, old),
            "cas" => (self.compare(Compare::Eq, old, operand), operands[1], old),
            "inc" => {
                (self.compare(Compare::Ge, old, operand), zero, arithmetic(self, Binary::Add, one))
            }
            "dec" => {
                // Below 1, the subtraction wraps around to beyond any limit.
                let less = arithmetic(self, Binary::Sub, one);
                (self.compare(Compare::Ge, less, operand), operand, less)
            }
            _ => return operand,
        };
        self.code.select(takes_other, other, usual)
    }
}
