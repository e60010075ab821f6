//! Each node of a program, as instructions.

use super::code::{Value, bits, emit, put, suffix};
use crate::DType::{self, *};
use crate::maths::{self, Real};
use crate::program::Node;
use crate::{Binary, Compare, Id, Unary, philox};

/// A node that reads no memory, whose operands `get` gives.
pub fn apply<'a>(node: Node, dtype: DType, get: impl Fn(Id) -> Value<'a>) -> Value<'a> {
    match node {
        Node::Cast(a) => cast(get(a), dtype),
        Node::Unary(op, a) => unary(op, get(a)),
        Node::Binary(op, a, b) => binary(op, get(a), get(b)),
        Node::Compare(op, a, b) => compare(op, get(a), get(b)),
        Node::Select(c, a, b) => select(get(c), get(a), get(b)),
        _ => unreachable!("each kind of kernel has its own way with memory and folds"),
    }
}

/// The value as memory holds it.
pub fn stored(value: Value) -> Value {
    if value.dtype == Bool { emit!(value.code, U8, "selp.u32"; "1, 0, {value}") } else { value }
}

pub fn cast(a: Value, to: DType) -> Value {
    let (code, from, name) =
        (a.code, if a.dtype == U32 { U32 } else { a.dtype.widened() }, suffix(to));
    match (from, to) {
        _ if a.dtype == to => a,
        (F32 | F64, Bool) => a.test("neu", a.lit(0.0)),
        (_, Bool) => emit!(code, to, "setp.ne", suffix(from); "{a}, 0"),
        (Bool, F32 | F64) => cast(cast(a, I32), to),
        (Bool, _) => emit!(code, to, "selp", name; "1, 0, {a}"),
        (I32, I32) | (I64 | U64, I64 | U64) => emit!(code, to, "mov", bits(to); "{a}"),
        (_, U8 | U16) => emit!(code, to, "and.b32"; "{a}, {}", (1 << (to.size() * 8)) - 1),
        (_, I8 | I16) => emit!(code, to, "bfe.s32"; "{a}, 0, {}", to.size() * 8),
        (F32, F64) | (I32 | I64 | U32 | U64, I32 | I64 | U32 | U64) => {
            emit!(code, to, "cvt", name, suffix(from); "{a}")
        }
        (_, F32 | F64) => emit!(code, to, "cvt.rn", name, suffix(from); "{a}"),
        // What the instruction makes of NaN depends on the types.
        _ => {
            let number = a.unless(a.is_nan(), 0.0);
            emit!(code, to, "cvt.rzi", name, suffix(from); "{number}")
        }
    }
}

pub fn unary(op: Unary, a: Value) -> Value {
    match op {
        Unary::Not => !a,
        _ if a.dtype.is_float() => maths::unary(op, a),
        Unary::Neg if a.dtype == U64 => binary(Binary::Sub, whole(a, 0), a),
        Unary::Neg => -a,
        _ if a.dtype == U64 => a,
        _ => a.abs(),
    }
}

pub fn binary<'a>(op: Binary, a: Value<'a>, b: Value<'a>) -> Value<'a> {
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
        Binary::Shl => emit!(a.code, a.dtype, "shl", bits(a.dtype); "{a}, {}", distance(b)),
        Binary::Shr => emit!(a.code, a.dtype, "shr", a.suffix(); "{a}, {}", distance(b)),
        Binary::Philox => random(a, b),
        Binary::Div | Binary::Atan2 | Binary::CopySign => {
            unreachable!("it is cast to a float for it")
        }
    }
}

pub fn compare<'a>(op: Compare, a: Value<'a>, b: Value<'a>) -> Value<'a> {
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

pub fn select<'a>(condition: Value<'a>, a: Value<'a>, b: Value<'a>) -> Value<'a> {
    match a.dtype {
        Bool => condition & a | !condition & b,
        _ => b.unless(condition, a),
    }
}

fn whole(like: Value, value: i64) -> Value {
    emit!(like.code, like.dtype, "mov", like.suffix(); "{value}")
}

/// Each value over one divisor, whose inverse is given. It is one test and three operations for
/// each, unless any is so large or small that it needs a real division.
pub fn quotients<'a>(
    values: &[Value<'a>],
    divisor: Value<'a>,
    inverse: Value<'a>,
) -> Vec<Value<'a>> {
    let bound = 2f64.powi(divisor.by_type(50, 400));
    let is_moderate = |it: &Value<'a>| it.abs().lt(bound) & it.abs().gt(bound.recip());
    let are_moderate = values.iter().fold(is_moderate(&divisor), |all, it| all & is_moderate(it));
    let quotients: Vec<_> = values.iter().map(|it| it.times_inverse(divisor, inverse)).collect();
    divisor.code.when(!are_moderate, || {
        quotients.iter().zip(values).for_each(|(quotient, &it)| quotient.assign(it / divisor));
    });
    quotients
}

/// A shift's count, which is 32 bits wide. One beyond the type's width leaves no bit in place.
fn distance(count: Value) -> Value {
    if count.dtype == I32 {
        return count;
    }
    cast(emit!(count.code, U64, "min.u64"; "{count}, 64"), U32)
}

/// The steps of [`philox::bits`].
fn random<'a>(counter: Value<'a>, key: Value<'a>) -> Value<'a> {
    let code = counter.code;
    let halves = |wide: Value| {
        let [low, high] = [(); 2].map(|()| code.register(I32));
        put!(code, "mov.b64 {{{low}, {high}}}, {wide};");
        [low, high]
    };
    let ([first, second], mut key, zero) = (halves(counter), halves(key), code.constant(I32, 0));
    let mut words = [first, second, zero, zero];
    for _ in 0..philox::ROUNDS {
        let [[low, high], [other_low, other_high]] = [0, 1].map(|it| {
            halves(
                emit!(code, I64, "mul.wide.u32"; "{}, {:#x}", words[2 * it], philox::FACTORS[it]),
            )
        });
        words = [other_high ^ words[1] ^ key[0], other_low, high ^ words[3] ^ key[1], low];
        key = [0, 1].map(|it| emit!(code, I32, "add.u32"; "{}, {:#x}", key[it], philox::BUMPS[it]));
    }
    emit!(code, counter.dtype, "mov.b64"; "{{{}, {}}}", words[0], words[1])
}

/// Rounds down, as Python does. PTX leaves division by 0, and of the least number by -1, undefined.
fn div_mod<'a>(a: Value<'a>, b: Value<'a>) -> (Value<'a>, Value<'a>) {
    let (zero, one) = (whole(a, 0), whole(a, 1));
    let is_special = if a.dtype == U64 { b.eq(zero) } else { b.eq(zero) | b.eq(-one) };
    let divisor = b.unless(is_special, one);
    let quotient = emit!(a.code, a.dtype, "div", a.suffix(); "{a}, {divisor}");
    let rest = binary(Binary::Sub, a, binary(Binary::Mul, quotient, divisor));
    let is_over = !rest.eq(zero) & (a ^ b).lt(zero);
    let quotient = quotient.unless(is_over, binary(Binary::Sub, quotient, one));
    let rest = rest.unless(is_over, binary(Binary::Add, rest, b));
    (quotient.unless(is_special, binary(Binary::Mul, a, b)), rest)
}

fn pow<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let (code, zero, one, again) = (a.code, whole(a, 0), whole(a, 1), a.code.label());
    let (product, base, left) = (whole(a, 1), a | zero, b | zero);
    put!(code, "{again}:");
    product.assign(binary(Binary::Mul, product, base.unless((left & one).eq(zero), one)));
    base.assign(binary(Binary::Mul, base, base));
    put!(code, "shr.{} {left}, {left}, 1;", bits(a.dtype));
    let is_done = left.eq(zero);
    put!(code, "@!{is_done} bra {again};");
    product.unless(b.lt(zero) & !unary(Unary::Abs, a).eq(one), zero)
}
