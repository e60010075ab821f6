//! The instructions that only compute. The maths functions are those of arrays and datasets.

use std::f64::consts::{LN_2, LOG2_E, LOG10_2};

use cuready_expr::DType::{self, F32, I32, I64, U32, U64};
use cuready_expr::ptx::writer::{self, Register, bits, suffix};
use cuready_expr::{Binary, Compare, Unary};

use super::{Writer, emit, put};
use crate::ir::{Bounds, Id, Op};

impl<'a> Writer<'a> {
    pub(super) fn arithmetic(&mut self, id: Id) -> Register<'a> {
        let (code, instruction) = (self.code, &self.kernel[id]);
        let (operands, dtype, held) =
            (&instruction.operands[..], instruction.dtype, self.held_as(id));
        match (instruction.op, operands) {
            (Op::Cast, &[a]) if self.kernel[a].dtype.is_float() => self.get_as(a, dtype),
            (Op::Cast, &[a]) => self.get_as(a, held),
            (Op::Reinterpret, &[a]) => self.get(a).reinterpreted(dtype),
            (Op::Unary(op), &[a]) => {
                let a = self.get(a);
                self.approximate(op, a).unwrap_or_else(|| writer::unary(op, a))
            }
            (Op::Binary(op), &[a, b]) if dtype.is_integer() => self.of_integers(op, [a, b], id),
            (Op::Binary(op), &[a, b]) => {
                let (a, b) = (self.get(a), self.get(b));
                // The assembler may fuse a product with a sum only if neither names its rounding.
                let name = match op {
                    Binary::Add if self.options.fma => "add",
                    Binary::Sub if self.options.fma => "sub",
                    Binary::Mul if self.options.fma => "mul",
                    Binary::Div if self.options.fastmath && dtype == F32 => "div.approx.ftz",
                    _ => return writer::binary(op, a, b),
                };
                emit!(code, dtype, name, suffix(dtype); "{a}, {b}")
            }
            (Op::Compare(op), &[a, b]) => {
                let dtype = self.narrowest([a, b]);
                writer::compare(op, self.get_as(a, dtype), self.get_as(b, dtype))
            }
            (Op::Select, &[condition, a, b]) => {
                writer::select(self.get(condition), self.get_as(a, held), self.get_as(b, held))
            }
            (Op::Fma, &[a, b, c]) => {
                emit!(code, dtype, "fma.rn", suffix(dtype); "{}, {}, {}", self.get(a), self.get(b), self.get(c))
            }
            (Op::Quotient, &[a, b]) => self.quotient(a, b),
            (Op::HighProduct, &[a, b]) => {
                emit!(code, U64, "mul.hi.u64"; "{}, {}", self.get(a), self.get(b))
            }
            (Op::CountOnes, &[a]) => emit!(code, I32, "popc.b64"; "{}", self.get(a)),
            (Op::LeadingZeros, &[a]) => emit!(code, I32, "clz.b64"; "{}", self.get(a)),
            (op, _) => unreachable!("{op:?} is no arithmetic, or not for a GPU"),
        }
    }

    /// `I32` if both values are held in one, and otherwise their own type.
    fn narrowest(&self, operands: [Id; 2]) -> DType {
        if operands.iter().all(|&id| self.held_as(id) == I32) {
            I32
        } else {
            self.kernel[operands[0]].dtype
        }
    }

    fn of_integers(&mut self, op: Binary, [a, b]: [Id; 2], result: Id) -> Register<'a> {
        use Binary::*;
        let (code, held, narrowest) = (self.code, self.held_as(result), self.narrowest([a, b]));
        let factor = if let Op::Constant(bits) = self.kernel[b].op { bits } else { 0 };
        let dtype = match op {
            Mul if held != I32 && narrowest == I32 => {
                return emit!(code, I64, "mul.wide.s32"; "{}, {}", self.get_as(a, I32), self.get_as(b, I32));
            }
            Mul if factor.is_power_of_two() => {
                return emit!(code, held, "shl", bits(held); "{}, {}", self.get_as(a, held), factor.ilog2());
            }
            Shl | Shr if self.kernel[b].bounds.is_within(Bounds::new(0, 63)) => {
                let dtype = if op == Shl { held } else { self.held_as(a) };
                let [name, kind] =
                    if op == Shl { ["shl", bits(dtype)] } else { ["shr", suffix(dtype)] };
                return emit!(code, dtype, name, kind; "{}, {}", self.get_as(a, dtype), self.get_as(b, U32));
            }
            // The low half of these depends only on the low halves of their operands.
            Add | Sub | Mul | And | Or | Xor => held,
            Min | Max => narrowest,
            _ => self.kernel[result].dtype,
        };
        writer::binary(op, self.get_as(a, dtype), self.get_as(b, dtype))
    }

    /// Dividing takes several times longer in 64 bits, so that is done only for numbers that need it.
    fn quotient(&mut self, a: Id, b: Id) -> Register<'a> {
        let code = self.code;
        let divide = |a: Register, b: Register| emit!(code, a.dtype, "div", a.suffix(); "{a}, {b}");
        if [a, b].iter().all(|&id| self.kernel[id].bounds.fits(U32)) {
            return divide(self.get_as(a, U32), self.get_as(b, U32));
        }
        let (a, b, quotient, done) =
            (self.get_as(a, U64), self.get_as(b, U64), code.register(U64), code.label());
        code.when(writer::compare(Compare::Eq, (a | b) >> 32, code.constant(U64, 0)), || {
            quotient.assign(divide(a.to(U32), b.to(U32)).to(U64));
            put!(code, "bra {done};");
        });
        quotient.assign(divide(a, b));
        put!(code, "{done}:");
        quotient
    }

    /// The hardware's own rough function, if `fastmath` allows it.
    fn approximate(&self, op: Unary, a: Register<'a>) -> Option<Register<'a>> {
        let rough = |name, a: Register| emit!(self.code, F32, name, "approx.ftz.f32"; "{a}");
        Some(match op {
            _ if !self.options.fastmath || a.dtype != F32 => return None,
            Unary::Sqrt => rough("sqrt", a),
            Unary::Sin => rough("sin", a),
            Unary::Cos => rough("cos", a),
            Unary::Exp => rough("ex2", a * LOG2_E),
            Unary::Log2 => rough("lg2", a),
            Unary::Log => rough("lg2", a) * LN_2,
            Unary::Log10 => rough("lg2", a) * LOG10_2,
            _ => return None,
        })
    }
}
