//! The instructions for each kind of node.

use super::code::{Register, bits, emit, put, suffix};
use crate::DType::{self, *};
use crate::dtype::OperandType;
use crate::maths::{self, Real};
use crate::program::Node;
use crate::{Binary, Compare, Id, Unary, philox};

/// Emits a node that does not access memory. `get` gives the registers of its operands.
pub fn apply<'a>(node: Node, dtype: DType, get: impl Fn(Id) -> Register<'a>) -> Register<'a> {
    match node {
        Node::Cast(a) => cast(get(a), dtype),
        Node::Reinterpret(a) => get(a).reinterpreted(dtype),
        Node::Unary(op, a) => unary(op, get(a)),
        Node::Binary(op, a, b) => binary(op, get(a), get(b)),
        Node::Compare(op, a, b) => compare(op, get(a), get(b)),
        Node::Select(c, a, b) => select(get(c), get(a), get(b)),
        Node::Input(_) | Node::Scalar(_) | Node::Gather(..) | Node::Fold(..) => {
            unreachable!("each kind of kernel emits its own loads and folds")
        }
    }
}

/// Converts a predicate to the byte that is stored for it. Other values are stored as they are.
pub fn stored(value: Register) -> Register {
    if value.dtype == Bool { emit!(value.code, U8, "selp.u32"; "1, 0, {value}") } else { value }
}

pub fn cast(a: Register, to: DType) -> Register {
    let (code, from, name) =
        (a.code, if a.dtype == U32 { U32 } else { a.dtype.widened() }, suffix(to));
    match (from, to) {
        _ if a.dtype == to => a,
        _ if a.dtype == F16 => cast(emit!(code, F32, "cvt.f32.f16"; "{a}"), to),
        _ if a.dtype == BF16 => cast(emit!(code, F32, "shl.b32"; "{a}, 16"), to),
        (_, F16) => emit!(code, to, "cvt.rn.f16", suffix(from); "{a}"),
        (_, BF16) => {
            // Adding just under half a unit, and the last bit that is kept, rounds ties to even.
            let word = a.reinterpreted(U32);
            let rounded = (word + 0x7FFF + ((word >> 16) & 1)).unless(a.is_nan(), 0x7FC0_0000);
            emit!(code, to, "shr.u32"; "{rounded}, 16")
        }
        (F32 | F64, Bool) => a.test("neu", a.lit(0.0)),
        (_, Bool) => emit!(code, to, "setp.ne", suffix(from); "{a}, 0"),
        (Bool, F32 | F64) => cast(cast(a, I32), to),
        (Bool, _) => emit!(code, to, "selp", name; "1, 0, {a}"),
        (I32 | U32, I32 | U32) | (I64 | U64, I64 | U64) => emit!(code, to, "mov", bits(to); "{a}"),
        (_, U8 | U16) => emit!(code, to, "and.b32"; "{a}, {}", (1 << (to.size() * 8)) - 1),
        (_, I8 | I16) => emit!(code, to, "bfe.s32"; "{a}, 0, {}", to.size() * 8),
        // These are the forms that nvcc writes. NVIDIA's assembler can extend the sign for a mixed
        // one such as `cvt.s64.u32`, when it fuses that with a shift and a sum.
        (I32, I64 | U64) => emit!(code, to, "cvt.s64.s32"; "{a}"),
        (U32, I64 | U64) => emit!(code, to, "cvt.u64.u32"; "{a}"),
        (I64 | U64, I32 | U32) => emit!(code, to, "cvt.u32.u64"; "{a}"),
        (F32, F64) => emit!(code, to, "cvt.f64.f32"; "{a}"),
        (I32 | I64 | U32 | U64 | F32 | F64, F32 | F64) => {
            emit!(code, to, "cvt.rn", name, suffix(from); "{a}")
        }
        // What `cvt` makes of NaN depends on the types, so NaN is replaced first.
        (F32 | F64, I32 | I64 | U32 | U64) => {
            let number = a.unless(a.is_nan(), 0.0);
            emit!(code, to, "cvt.rzi", name, suffix(from); "{number}")
        }
        (U8 | I8 | I16 | U16 | F16 | BF16 | C64 | C128, _) | (_, C64 | C128) => {
            unreachable!("a register holds a real number, and a narrow one counts as widened")
        }
    }
}

pub fn unary(op: Unary, a: Register) -> Register {
    match (op, a.dtype.operand_type()) {
        (Unary::Not, _) => !a,
        (_, OperandType::F32 | OperandType::F64) => maths::unary(op, a),
        (Unary::Neg, OperandType::U64) => binary(Binary::Sub, integer_constant(a, 0), a),
        (Unary::Neg, OperandType::I32 | OperandType::I64) => -a,
        (Unary::Abs, OperandType::U64) => a,
        (Unary::Abs, OperandType::I32 | OperandType::I64) => a.abs(),
        (_, OperandType::Bool | OperandType::I32 | OperandType::I64 | OperandType::U64) => {
            unreachable!("the builder allows no {op:?} for {}", a.dtype)
        }
    }
}

pub fn binary<'a>(op: Binary, a: Register<'a>, b: Register<'a>) -> Register<'a> {
    let plain = |instruction| emit!(a.code, a.dtype, instruction, a.suffix(); "{a}, {b}");
    match op {
        _ if a.dtype.is_float() => maths::binary(op, a, b),
        Binary::Add => plain("add"),
        Binary::Sub => plain("sub"),
        Binary::Mul => plain("mul.lo"),
        Binary::Min => plain("min"),
        Binary::Max => plain("max"),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::FloorDiv => div_mod(a, b).0,
        Binary::Rem => div_mod(a, b).1,
        Binary::Pow => pow(a, b),
        Binary::Shl => emit!(a.code, a.dtype, "shl", bits(a.dtype); "{a}, {}", shift_count(b)),
        Binary::Shr => emit!(a.code, a.dtype, "shr", a.suffix(); "{a}, {}", shift_count(b)),
        Binary::Philox => random(a, b),
        Binary::Div | Binary::Atan2 | Binary::CopySign => {
            unreachable!("{op:?} takes floats, so integers are cast first")
        }
    }
}

pub fn compare<'a>(op: Compare, a: Register<'a>, b: Register<'a>) -> Register<'a> {
    let relation = match op {
        Compare::Eq => "eq",
        Compare::Ne if a.dtype.is_float() => "neu",
        Compare::Ne => "ne",
        Compare::Lt => "lt",
        Compare::Le => "le",
        Compare::Gt => "gt",
        Compare::Ge => "ge",
    };
    a.test(relation, b)
}

pub fn select<'a>(condition: Register<'a>, a: Register<'a>, b: Register<'a>) -> Register<'a> {
    if a.dtype == Bool { condition & a | !condition & b } else { b.unless(condition, a) }
}

fn integer_constant(like: Register, value: i64) -> Register {
    emit!(like.code, like.dtype, "mov", like.suffix(); "{value}")
}

/// Divides each value by one divisor, whose reciprocal is given. That takes three instructions for
/// each value. If any is large or small enough to overflow on the way, all get a real division.
pub fn quotients<'a>(
    values: &[Register<'a>],
    divisor: Register<'a>,
    inverse: Register<'a>,
) -> Vec<Register<'a>> {
    let bound = 2f64.powi(divisor.by_precision(50, 400));
    let is_moderate = |value: &Register<'a>| value.abs().lt(bound) & value.abs().gt(bound.recip());
    let are_moderate =
        values.iter().fold(is_moderate(&divisor), |all, value| all & is_moderate(value));
    let quotients: Vec<_> =
        values.iter().map(|value| value.times_inverse(divisor, inverse)).collect();
    divisor.code.when(!are_moderate, || {
        quotients
            .iter()
            .zip(values)
            .for_each(|(quotient, &value)| quotient.assign(value / divisor));
    });
    quotients
}

/// Converts a shift's count to the 32 bits that the instruction takes, without wrapping a large
/// one.
fn shift_count(count: Register) -> Register {
    if count.dtype == I32 {
        return count;
    }
    cast(emit!(count.code, U64, "min.u64"; "{count}, 64"), U32)
}

/// The steps of [`philox::bits`].
fn random<'a>(counter: Register<'a>, key: Register<'a>) -> Register<'a> {
    let code = counter.code;
    let halves = |wide: Register| {
        let [low, high] = [(); 2].map(|()| code.register(I32));
        put!(code, "mov.b64 {{{low}, {high}}}, {wide};");
        [low, high]
    };
    let ([first, second], mut key, zero) = (halves(counter), halves(key), code.constant(I32, 0));
    let mut words = [first, second, zero, zero];
    for _ in 0..philox::ROUNDS {
        let [[low, high], [other_low, other_high]] = [0, 1].map(|half| {
            halves(
                emit!(code, I64, "mul.wide.u32"; "{}, {:#x}", words[2 * half], philox::FACTORS[half]),
            )
        });
        words = [other_high ^ words[1] ^ key[0], other_low, high ^ words[3] ^ key[1], low];
        key = [0, 1]
            .map(|half| emit!(code, I32, "add.u32"; "{}, {:#x}", key[half], philox::BUMPS[half]));
    }
    emit!(code, counter.dtype, "mov.b64"; "{{{}, {}}}", words[0], words[1])
}

/// Rounds down, as Python does. PTX leaves division by 0, and of the least number by -1, undefined.
fn div_mod<'a>(a: Register<'a>, b: Register<'a>) -> (Register<'a>, Register<'a>) {
    let (zero, one) = (integer_constant(a, 0), integer_constant(a, 1));
    let is_special = if a.dtype == U64 { b.eq(zero) } else { b.eq(zero) | b.eq(-one) };
    let divisor = b.unless(is_special, one);
    let quotient = emit!(a.code, a.dtype, "div", a.suffix(); "{a}, {divisor}");
    let rest = binary(Binary::Sub, a, binary(Binary::Mul, quotient, divisor));
    let needs_floor = !rest.eq(zero) & (a ^ b).lt(zero);
    let quotient = quotient.unless(needs_floor, binary(Binary::Sub, quotient, one));
    let rest = rest.unless(needs_floor, binary(Binary::Add, rest, b));
    (quotient.unless(is_special, binary(Binary::Mul, a, b)), rest)
}

fn pow<'a>(a: Register<'a>, b: Register<'a>) -> Register<'a> {
    let (code, zero, one, again) =
        (a.code, integer_constant(a, 0), integer_constant(a, 1), a.code.label());
    let (product, base, left) = (integer_constant(a, 1), a | zero, b | zero);
    put!(code, "{again}:");
    product.assign(binary(Binary::Mul, product, base.unless((left & one).eq(zero), one)));
    base.assign(binary(Binary::Mul, base, base));
    put!(code, "shr.{} {left}, {left}, 1;", bits(a.dtype));
    let is_done = left.eq(zero);
    put!(code, "@!{is_done} bra {again};");
    product.unless(b.lt(zero) & !unary(Unary::Abs, a).eq(one), zero)
}
