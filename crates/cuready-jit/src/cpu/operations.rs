//! Cranelift's instructions for each of ours.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    AbiParam, AtomicRmwOp, InstBuilder, MemFlags, Signature, Type, Value, types,
};
use cranelift_frontend::FunctionBuilder;
use cuready_expr::DType::{self, BF16, Bool, F16, F32, F64};
use cuready_expr::{Binary, Compare, NumberKind, Unary};

use super::translate::Translator;
use crate::host_maths;
use crate::ir::{Atomic, Bounds, Id, Op};

/// A boolean is a byte that is 0 or 1, and a 16-bit float is held as its bits.
pub fn register_type(dtype: DType) -> Type {
    match dtype {
        F32 => types::F32,
        F64 => types::F64,
        _ => {
            Type::int_with_byte_size(dtype.size() as u16).expect("a real number has up to 8 bytes")
        }
    }
}

pub fn constant(out: &mut FunctionBuilder, dtype: DType, bits: u64) -> Value {
    match dtype {
        F32 => out.ins().f32const(Ieee32::with_bits(bits as u32)),
        F64 => out.ins().f64const(Ieee64::with_bits(bits)),
        _ => out.ins().iconst(
            register_type(dtype),
            (bits & u64::MAX >> (64 - 8 * dtype.size())).cast_signed(),
        ),
    }
}

fn is_signed(dtype: DType) -> bool {
    dtype.kind() == NumberKind::Signed
}

// An operation and a type are passed to these as their places in the lists of all of them.

extern "C" fn binary_on_host(op: usize, dtype: usize, a: u64, b: u64) -> u64 {
    host_maths::binary(Binary::ALL[op], DType::ALL[dtype], a, b)
}

extern "C" fn cast_on_host(from: usize, to: usize, a: u64) -> u64 {
    host_maths::cast(DType::ALL[from], DType::ALL[to], a)
}

impl Translator<'_> {
    /// Translates an instruction other than a wait, and returns its result if it has one.
    pub fn operation(&mut self, id: Id) -> Option<Value> {
        let instruction = &self.kernel[id];
        let (op, dtype, kind) =
            (instruction.op, instruction.dtype, register_type(instruction.dtype));
        if (op, kind) == (Op::Cast, types::I64)
            && let Some(position) = self.wide_position(instruction.operands[0])
        {
            return Some(position);
        }
        let operands: Vec<_> =
            instruction.operands.iter().map(|&operand| self.get(operand)).collect();
        let from = instruction.operands.first().map_or(dtype, |&first| self.kernel[first].dtype);
        let (flags, ins) = (MemFlags::new().with_notrap(), self.out.ins());
        Some(match (op, &operands[..]) {
            (Op::Cast, &[a]) => self.cast(a, from, dtype),
            (Op::Reinterpret, &[a]) => ins.bitcast(kind, MemFlags::new(), a),
            (Op::Unary(op), &[a]) => self.unary(op, dtype, a),
            (Op::Binary(op @ (Binary::Shl | Binary::Shr)), &[a, b]) => self.shift(
                op == Binary::Shl,
                is_signed(dtype),
                [a, b],
                self.kernel[instruction.operands[1]].bounds,
            ),
            (Op::Binary(op), &[a, b]) => self.binary(op, dtype, a, b),
            (Op::Compare(op), &[a, b]) => self.compare(op, from, a, b),
            (Op::Select, &[condition, a, b]) => ins.select(condition, a, b),
            (Op::Fma, &[a, b, c]) => ins.fma(a, b, c),
            (Op::Quotient, &[a, b]) => ins.udiv(a, b),
            (Op::HighProduct, &[a, b]) => ins.umulhi(a, b),
            (Op::CountOnes | Op::LeadingZeros, &[a]) => {
                let count = if op == Op::CountOnes { ins.popcnt(a) } else { ins.clz(a) };
                self.out.ins().ireduce(kind, count)
            }
            (Op::ToGeneric(_), &[address]) => address,
            (Op::Load(_), &[address]) => {
                let value = ins.load(kind, flags, address, 0);
                if dtype == Bool {
                    self.out.ins().icmp_imm(IntCC::NotEqual, value, 0)
                } else {
                    value
                }
            }
            (Op::Store(_), &[address, value]) => {
                ins.store(flags, value, address, 0);
                return None;
            }
            (Op::Atomic(Atomic::CompareAndSwap, _), &[address, expected, new]) => {
                ins.atomic_cas(flags, address, expected, new)
            }
            (Op::Atomic(op, _), &[address, value]) => {
                ins.atomic_rmw(kind, flags, atomic_op(op, dtype), address, value)
            }
            (Op::Fence(_), []) => {
                ins.fence();
                return None;
            }
            _ => unreachable!("{op:?} is not an operation on these operands"),
        })
    }

    fn call(&mut self, function: *const (), arguments: &[Value], result: Type) -> Value {
        let mut signature = Signature::new(self.out.func.signature.call_conv);
        signature.params.extend(
            arguments.iter().map(|&argument| AbiParam::new(self.out.func.dfg.value_type(argument))),
        );
        signature.returns.push(AbiParam::new(result));
        let signature = self.out.import_signature(signature);
        let address = self.out.ins().iconst(types::I64, function.expose_provenance() as i64);
        let call = self.out.ins().call_indirect(signature, address, arguments);
        self.out.inst_results(call)[0]
    }

    /// Calls a function that takes two constants and then the bits of its operands, and gives bits.
    fn call_with_bits(
        &mut self,
        function: *const (),
        constants: [usize; 2],
        operands: &[Value],
        result: DType,
    ) -> Value {
        let mut arguments =
            Vec::from(constants.map(|constant| self.out.ins().iconst(types::I64, constant as i64)));
        for &operand in operands {
            let integer = self.out.func.dfg.value_type(operand).as_int();
            let bits = self.out.ins().bitcast(integer, MemFlags::new(), operand);
            arguments.push(self.resize(bits, false, types::I64));
        }
        let (bits, kind) = (self.call(function, &arguments, types::I64), register_type(result));
        let bits = self.resize(bits, false, kind.as_int());
        self.out.ins().bitcast(kind, MemFlags::new(), bits)
    }

    fn resize(&mut self, a: Value, is_signed: bool, to: Type) -> Value {
        match self.out.func.dfg.value_type(a).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Equal => a,
            std::cmp::Ordering::Greater => self.out.ins().ireduce(to, a),
            std::cmp::Ordering::Less if is_signed => self.out.ins().sextend(to, a),
            std::cmp::Ordering::Less => self.out.ins().uextend(to, a),
        }
    }

    fn cast(&mut self, a: Value, from: DType, to: DType) -> Value {
        let kind = register_type(to);
        match (from, to) {
            (F16 | BF16, _) | (_, F16 | BF16) => {
                self.call_with_bits(cast_on_host as _, [from as usize, to as usize], &[a], to)
            }
            (_, Bool) => {
                let zero = constant(&mut self.out, from, 0);
                self.compare(Compare::Ne, from, a, zero)
            }
            (F32, F64) => self.out.ins().fpromote(kind, a),
            (F64, F32) => self.out.ins().fdemote(kind, a),
            (F32 | F64, _) if is_signed(to) => self.out.ins().fcvt_to_sint_sat(kind, a),
            (F32 | F64, _) => self.out.ins().fcvt_to_uint_sat(kind, a),
            (DType::U64, F32 | F64) => self.out.ins().fcvt_from_uint(kind, a),
            (_, F32 | F64) => {
                let wide = self.resize(a, is_signed(from), types::I64);
                self.out.ins().fcvt_from_sint(kind, wide)
            }
            _ => self.resize(a, is_signed(from), kind),
        }
    }

    fn unary(&mut self, op: Unary, dtype: DType, a: Value) -> Value {
        if let Some((single, double)) = host_maths::function(op) {
            let function = if dtype == F32 { single as *const () } else { double as *const () };
            return self.call(function, &[a], register_type(dtype));
        }
        let ins = self.out.ins();
        match op {
            Unary::Not if dtype == Bool => ins.bxor_imm(a, 1),
            Unary::Not => ins.bnot(a),
            Unary::Neg => ins.fneg(a),
            Unary::Abs => ins.fabs(a),
            Unary::Floor => ins.floor(a),
            Unary::Ceil => ins.ceil(a),
            Unary::Trunc => ins.trunc(a),
            Unary::Round => ins.nearest(a),
            Unary::Sqrt => ins.sqrt(a),
            _ => unreachable!("the C library has {op:?}"),
        }
    }

    fn binary(&mut self, op: Binary, dtype: DType, a: Value, b: Value) -> Value {
        let ins = self.out.ins();
        match (op, dtype.is_float()) {
            (Binary::Add, true) => ins.fadd(a, b),
            (Binary::Sub, true) => ins.fsub(a, b),
            (Binary::Mul, true) => ins.fmul(a, b),
            (Binary::Div, true) => ins.fdiv(a, b),
            (Binary::CopySign, true) => ins.fcopysign(a, b),
            (Binary::Add, false) => ins.iadd(a, b),
            (Binary::Sub, false) => ins.isub(a, b),
            (Binary::Mul, false) => ins.imul(a, b),
            (Binary::And, false) => ins.band(a, b),
            (Binary::Or, false) => ins.bor(a, b),
            (Binary::Xor, false) => ins.bxor(a, b),
            (Binary::Min, false) if is_signed(dtype) => ins.smin(a, b),
            (Binary::Max, false) if is_signed(dtype) => ins.smax(a, b),
            (Binary::Min, false) => ins.umin(a, b),
            (Binary::Max, false) => ins.umax(a, b),
            _ => self.call_with_bits(
                binary_on_host as _,
                [op as usize, dtype as usize],
                &[a, b],
                dtype,
            ),
        }
    }

    /// The processor takes a count modulo 64, but a GPU and NumPy shift everything out.
    fn shift(
        &mut self,
        is_left: bool,
        is_signed: bool,
        [a, count]: [Value; 2],
        bounds: Bounds,
    ) -> Value {
        let ins = self.out.ins();
        let shifted = match (is_left, is_signed) {
            (true, _) => ins.ishl(a, count),
            (false, true) => ins.sshr(a, count),
            (false, false) => ins.ushr(a, count),
        };
        if bounds.is_within(Bounds::new(0, 63)) {
            return shifted;
        }
        let emptied = if is_signed && !is_left {
            self.out.ins().sshr_imm(a, 63)
        } else {
            self.out.ins().iconst(types::I64, 0)
        };
        let is_short = self.out.ins().icmp_imm(IntCC::UnsignedLessThan, count, 64);
        self.out.ins().select(is_short, shifted, emptied)
    }

    fn compare(&mut self, op: Compare, dtype: DType, a: Value, b: Value) -> Value {
        let (of_floats, of_integers) = match op {
            Compare::Eq => (FloatCC::Equal, IntCC::Equal),
            Compare::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            Compare::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            Compare::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            Compare::Gt => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
            Compare::Ge => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
        };
        match dtype {
            F32 | F64 => self.out.ins().fcmp(of_floats, a, b),
            _ if is_signed(dtype) => self.out.ins().icmp(of_integers, a, b),
            _ => self.out.ins().icmp(of_integers.unsigned(), a, b),
        }
    }
}

fn atomic_op(op: Atomic, dtype: DType) -> AtomicRmwOp {
    match op {
        Atomic::Add => AtomicRmwOp::Add,
        Atomic::Min if is_signed(dtype) => AtomicRmwOp::Smin,
        Atomic::Max if is_signed(dtype) => AtomicRmwOp::Smax,
        Atomic::Min => AtomicRmwOp::Umin,
        Atomic::Max => AtomicRmwOp::Umax,
        Atomic::And => AtomicRmwOp::And,
        Atomic::Or => AtomicRmwOp::Or,
        Atomic::Xor => AtomicRmwOp::Xor,
        Atomic::Exchange | Atomic::CompareAndSwap => AtomicRmwOp::Xchg,
    }
}
