//! Takes the constant part out of an address. Neighbouring items then share the rest, and the constant
//! becomes the offset of the load or the store.

use cuready_expr::Binary::{Add, Mul, Sub};

use super::{Builder, Id, Op};

/// How many operations back a constant is looked for.
const DEPTH: usize = 8;

impl Builder {
    /// The same address, as something plus a constant.
    pub fn with_offset(&mut self, address: Id) -> Id {
        match self.split_constant(address, DEPTH) {
            (rest, constant) if i32::try_from(constant).is_ok() => self.with(Add, rest, constant),
            _ => address,
        }
    }

    fn split_constant(&mut self, id: Id, depth: usize) -> (Id, i64) {
        let op = match self.kernel[id].op {
            Op::Constant(bits) => return (self.integer(0), bits.cast_signed()),
            Op::Binary(op @ (Add | Sub | Mul)) if depth > 0 => op,
            _ => return (id, 0),
        };
        let [a, b] = [0, 1].map(|place| self.kernel[id].operands[place]);
        let (rest, constant) = self.split_constant(a, depth - 1);
        let (other, total) = match (op, self.bits_of(b)) {
            (Mul, Some(factor)) => (b, constant.wrapping_mul(factor.cast_signed())),
            (Mul, None) => return (id, 0),
            _ => {
                let (other, more) = self.split_constant(b, depth - 1);
                (
                    other,
                    if op == Add {
                        constant.wrapping_add(more)
                    } else {
                        constant.wrapping_sub(more)
                    },
                )
            }
        };
        if (rest, other) == (a, b) { (id, 0) } else { (self.binary(op, rest, other), total) }
    }
}
