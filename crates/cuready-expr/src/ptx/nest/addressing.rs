//! A thread's addresses, loads and stores. Whether four neighbours are one aligned vector is found
//! at run time, so one kernel serves all strides and sizes.

use super::grid::{self, LANES};
use crate::DType::{self, *};
use crate::ptx::code::{Code, Register, emit, put, suffix};
use crate::ptx::operations::{cast, stored};
use crate::{LoopNest, Source};

pub type Lanes<'a> = [Register<'a>; LANES];

/// The elements that a thread takes in one iteration, as a few vectors. A vector at the end of a
/// row may lack some lanes.
pub struct Tile<'a> {
    /// For each vector, how many of its lanes exist, if any.
    pub vectors: Vec<Register<'a>>,
    /// The columns from one vector to the next.
    step: Register<'a>,
    /// Whether each vector has all its lanes or none.
    is_all_or_none: Register<'a>,
    /// For each vector and then each lane along a row, its index on each axis of the columns.
    /// With one such axis only the first is needed.
    digits: Vec<Vec<Vec<Register<'a>>>>,
}

pub struct Addressing<'a> {
    code: &'a Code,
    nest: &'a LoopNest,
    /// For each operand, the start of each of the thread's rows.
    starts: Vec<Vec<Register<'a>>>,
}

pub fn plus(value: Register, more: usize) -> Register {
    emit!(value.code, value.dtype, "add", value.suffix(); "{value}, {more}")
}

/// Emits the test `left > lane`. If `left` counts the lanes that exist, it says whether this one
/// does.
pub fn is_above(left: Register, lane: usize) -> Register {
    emit!(left.code, Bool, "setp.gt.s32"; "{left}, {lane}")
}

/// Splits a flat index into an index on each of these axes. It divides by multiplying with the
/// reciprocal, which gives a quotient that is at most one too small.
fn digits<'a>(
    nest: &LoopNest,
    axes: std::ops::Range<usize>,
    mut index: Register<'a>,
) -> Vec<Register<'a>> {
    let (code, mut digits) = (index.code, Vec::new());
    for axis in axes.skip(1).rev() {
        let [size, inverse] = [0, 1].map(|word| code.word(grid::divisor(nest, axis) + word, I64));
        let quotient = emit!(code, I64, "mul.hi.u64"; "{index}, {inverse}");
        let rest = emit!(code, I64, "mad.lo.s64"; "{}, {size}, {index}", -quotient);
        let is_short = size.test("le", rest);
        put!(code, "@{is_short} sub.s64 {rest}, {rest}, {size};");
        put!(code, "@{is_short} add.s64 {quotient}, {quotient}, 1;");
        digits.push(rest);
        index = quotient;
    }
    digits.push(index);
    digits.reverse();
    digits
}

impl<'a> Addressing<'a> {
    /// `row` is the thread's row or, if memory runs across the rows, the first of its four.
    pub fn new(nest: &'a LoopNest, row: Register<'a>) -> Self {
        let (code, rows) = (row.code, if nest.is_across { LANES } else { 1 });
        let mut addressing = Self { code, nest, starts: Vec::new() };
        let rows: Vec<_> =
            (0..rows).map(|lane| digits(nest, 0..nest.ranks[0], plus(row, lane))).collect();
        for (operand, (source, _)) in nest.operands.iter().enumerate() {
            let start = code.word(grid::place(nest, operand), I64);
            let rows = rows.iter().filter(|_| *source != Source::Table);
            addressing
                .starts
                .push(rows.map(|row| addressing.advanced(operand, 0, row, start)).collect());
        }
        addressing
    }

    fn stride(&self, operand: usize, axis: usize) -> Register<'a> {
        self.code.word(grid::place(self.nest, operand) + 1 + axis, I64)
    }

    fn advanced(
        &self,
        operand: usize,
        axis: usize,
        digits: &[Register],
        from: Register<'a>,
    ) -> Register<'a> {
        digits.iter().zip(axis..).fold(from, |address, (digit, axis)| {
            emit!(self.code, I64, "mad.lo.s64"; "{digit}, {}, {address}", self.stride(operand, axis))
        })
    }

    /// The axis along which a vector lies, if that is only one.
    fn vector_axis(&self) -> Option<usize> {
        let [rows, columns] = self.nest.ranks;
        if self.nest.is_across { (rows == 1).then_some(0) } else { (columns == 1).then_some(rows) }
    }

    pub fn tile(
        &self,
        column: Register<'a>,
        step: Register<'a>,
        vectors: Vec<Register<'a>>,
    ) -> Tile<'a> {
        let (code, [rows, columns]) = (self.code, self.nest.ranks);
        let is_all_or_none = |left: &Register| {
            let short = emit!(code, I32, "sub.s32"; "{left}, 1");
            emit!(code, Bool, "setp.ge.u32"; "{short}, {}", LANES - 1)
        };
        let is_all_or_none =
            vectors.iter().map(is_all_or_none).reduce(|a, b| a & b).expect("there is a vector");
        let lanes = if self.nest.is_across || columns == 1 { 1 } else { LANES };
        let digits = (0..if columns == 1 { 1 } else { vectors.len() }).map(|vector| {
            let column = emit!(code, I64, "mad.wide.u32"; "{step}, {vector}, {column}");
            (0..lanes)
                .map(|lane| digits(self.nest, rows..rows + columns, plus(column, lane)))
                .collect()
        });
        Tile { digits: digits.collect(), vectors, step: cast(step, I64), is_all_or_none }
    }

    fn address(&self, operand: usize, tile: &Tile<'a>, vector: usize, lane: usize) -> Register<'a> {
        let (starts, digits) = (&self.starts[operand], &tile.digits[vector % tile.digits.len()]);
        let (start, digits) = (starts[lane % starts.len()], &digits[lane % digits.len()]);
        let (axis, code) = (self.nest.ranks[0], self.code);
        let address = self.advanced(operand, axis, digits, start);
        if vector < tile.digits.len() {
            return address;
        }
        let distance =
            emit!(code, I64, "mul.lo.s64"; "{}, {}", tile.step, self.stride(operand, axis));
        (0..vector).fold(address, |address, _| emit!(code, I64, "add.s64"; "{address}, {distance}"))
    }

    fn addresses(&self, operand: usize, tile: &Tile<'a>, vector: usize) -> Lanes<'a> {
        let Some(axis) = self.vector_axis() else {
            return std::array::from_fn(|lane| self.address(operand, tile, vector, lane));
        };
        let (mut next, stride) =
            (self.address(operand, tile, vector, 0), self.stride(operand, axis));
        std::array::from_fn(|_| {
            let after = emit!(self.code, I64, "add.s64"; "{next}, {stride}");
            std::mem::replace(&mut next, after)
        })
    }

    /// How many operands, from this one on, are moved together. That is two for the real parts of
    /// complex numbers, and none for their imaginary parts.
    pub fn parts(&self, operand: usize) -> usize {
        let is_imaginary =
            |operand| matches!(self.nest.operands.get(operand), Some((Source::Imaginary, _)));
        if is_imaginary(operand) { 0 } else { 1 + usize::from(is_imaginary(operand + 1)) }
    }

    /// Whether each of the tile's vectors is contiguous and aligned in this operand.
    fn is_packed(&self, operand: usize, tile: &Tile<'a>) -> Option<Register<'a>> {
        let (code, size) = (self.code, self.nest.operands[operand].1.size() * self.parts(operand));
        let is_dense = emit!(code, Bool, "setp.eq.s64"; "{}, {size}", self.stride(operand, self.vector_axis()?));
        let steps = self.nest.is_across.then(|| 1..=self.nest.ranks[1]).into_iter().flatten();
        let all = steps.fold(self.starts[operand][0], |all, axis| all | self.stride(operand, axis));
        let low = emit!(code, I32, "and.b32"; "{}, {}", cast(all, I32), (size * LANES).min(16) - 1);
        Some(is_dense & emit!(code, Bool, "setp.eq.s32"; "{low}, 0") & tile.is_all_or_none)
    }

    /// Emits both `packed` and `apart`, and a branch that picks the first if the vectors are
    /// packed.
    fn either(&self, is_packed: Option<Register>, packed: impl FnOnce(), apart: impl FnOnce()) {
        let done = self.code.label();
        if let Some(is_packed) = is_packed {
            self.code.when(is_packed, || {
                packed();
                put!(self.code, "bra {done};");
            });
        }
        apart();
        put!(self.code, "{done}:");
    }

    /// The instruction's type, the address and the registers of each access to a whole vector.
    fn pieces(&self, address: Register, parts: &[Lanes]) -> Vec<[String; 3]> {
        let interleaved = (0..LANES).flat_map(|lane| parts.iter().map(move |part| part[lane]));
        let lanes = Vec::from_iter(interleaved);
        let (dtype, len) = (lanes[0].dtype, LANES.min(16 / lanes[0].dtype.size()));
        let piece = |(index, lanes): (usize, &[Register])| {
            let registers: Vec<_> = lanes.iter().map(Register::to_string).collect();
            let at = format!("[{address}+{}]", index * 16);
            [format!("v{len}.{}", suffix(dtype)), at, format!("{{{}}}", registers.join(", "))]
        };
        lanes.chunks(len).enumerate().map(piece).collect()
    }

    /// Loads an input. The result has each vector of each of its [parts](Self::parts).
    pub fn load(&self, operand: usize, tile: &Tile<'a>) -> Vec<Vec<Lanes<'a>>> {
        let (code, (source, dtype)) = (self.code, self.nest.operands[operand]);
        let vectors = || 0..tile.vectors.len();
        if source == Source::Position {
            return vec![vectors().map(|vector| self.addresses(operand, tile, vector)).collect()];
        }
        let new_part = |_| vectors().map(|_| [(); LANES].map(|()| code.register(dtype))).collect();
        let parts: Vec<Vec<Lanes>> = (0..self.parts(operand)).map(new_part).collect();
        let packed = || {
            for vector in vectors() {
                let exists = is_above(tile.vectors[vector], 0);
                let lanes = Vec::from_iter(parts.iter().map(|part| part[vector]));
                for [name, at, lanes] in self.pieces(self.address(operand, tile, vector, 0), &lanes)
                {
                    put!(code, "@{exists} ld.global.{name} {lanes}, {at};");
                }
            }
        };
        let apart = || {
            let (done, name) = (code.label(), suffix(dtype));
            for (vector, &left) in tile.vectors.iter().enumerate() {
                put!(code, "@!{} bra {done};", is_above(left, 0));
                for (lane, at) in self.addresses(operand, tile, vector).into_iter().enumerate() {
                    let exists = is_above(left, lane);
                    for (index, part) in parts.iter().enumerate() {
                        let (value, offset) = (part[vector][lane], index * dtype.size());
                        put!(code, "@{exists} ld.global.{name} {value}, [{at}+{offset}];");
                    }
                }
            }
            put!(code, "{done}:");
        };
        self.either(self.is_packed(operand, tile), packed, apart);
        parts
    }

    /// Stores the parts of a vector, of which at least one lane exists.
    pub fn store(&self, operand: usize, tile: &Tile<'a>, vector: usize, parts: &[Lanes<'a>]) {
        let (code, parts) = (self.code, Vec::from_iter(parts.iter().map(|part| part.map(stored))));
        let packed = || {
            for [name, at, lanes] in self.pieces(self.address(operand, tile, vector, 0), &parts) {
                put!(code, "st.global.{name} {at}, {lanes};");
            }
        };
        let apart = || {
            for (operand, lanes) in (operand..).zip(&parts) {
                self.scatter(self.addresses(operand, tile, vector), tile.vectors[vector], lanes);
            }
        };
        self.either(self.is_packed(operand, tile), packed, apart);
    }

    /// Stores each value that exists at its address.
    pub fn scatter(
        &self,
        addresses: impl IntoIterator<Item = Register<'a>>,
        left: Register,
        values: &[Register],
    ) {
        for (lane, (at, &value)) in addresses.into_iter().zip(values).enumerate() {
            let value = stored(value);
            put!(
                self.code,
                "@{} st.global.{} [{at}], {value};",
                is_above(left, lane),
                value.suffix()
            );
        }
    }

    /// The address of an operand that does not vary, for each of the thread's rows.
    pub fn of_rows(&self, operand: usize) -> impl Iterator<Item = Register<'a>> {
        self.starts[operand].iter().copied()
    }

    /// The address of a table's entry. The position is clamped, which also makes it safe for a lane
    /// that does not exist to compute any position.
    pub fn entry(&self, table: usize, position: Register) -> Register<'a> {
        let (code, dtype): (_, DType) = (self.code, self.nest.operands[table].1);
        let last = emit!(code, I64, "sub.s64"; "{}, 1", self.stride(table, 0));
        let position = emit!(code, I64, "min.s64"; "{position}, {last}");
        put!(code, "max.s64 {position}, {position}, 0;");
        let start = code.word(grid::place(self.nest, table), I64);
        emit!(code, I64, "mad.lo.s64"; "{position}, {}, {start}", dtype.size())
    }
}
