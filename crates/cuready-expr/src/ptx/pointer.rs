//! Typed pointers into global and shared memory, for kernels that are written by hand.

use super::code::{Code, Register, bits, emit, put, suffix};
use crate::DType::{self, I64, U32};

/// The address of a value of a known type.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub dtype: DType,
    space: &'static str,
    base: Register<'a>,
    /// Bytes that are added to the base, as part of each instruction.
    offset: usize,
}

impl Code {
    /// Declares shared memory for `len` values.
    pub fn shared(&self, dtype: DType, len: usize) -> Pointer<'_> {
        let name = format!("shared_{}", self.label());
        put!(self, ".shared .align 16 .b8 {name}[{}];", len * dtype.size());
        Pointer { dtype, space: "shared", base: emit!(self, U32, "mov.u32"; "{name}"), offset: 0 }
    }
}

impl<'a> Register<'a> {
    /// This address in global memory, as that of a value of this type.
    pub fn global(self, dtype: DType) -> Pointer<'a> {
        Pointer { dtype, space: "global", base: self, offset: 0 }
    }
}

impl<'a> Pointer<'a> {
    pub fn code(self) -> &'a Code {
        self.base.code
    }

    /// The same address, for values of another type.
    pub fn of(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// The pointer to the value that is `index` values further on.
    pub fn at(self, index: Register<'a>) -> Self {
        let (code, size, base) = (self.base.code, self.dtype.size(), self.base);
        let base = match (self.space, index.dtype.size()) {
            ("shared", _) => emit!(code, U32, "mad.lo.u32"; "{}, {size}, {base}", index.to(U32)),
            (_, 4) => emit!(code, I64, "mad.wide", index.suffix(); "{index}, {size}, {base}"),
            _ => emit!(code, I64, "mad.lo.s64"; "{}, {size}, {base}", index.to(I64)),
        };
        Self { base, ..self }
    }

    /// Like [`Pointer::at`], for a constant.
    pub fn plus(self, count: usize) -> Self {
        Self { offset: self.offset + count * self.dtype.size(), ..self }
    }

    pub fn load(self) -> Register<'a> {
        emit!(self.base.code, self.dtype, "ld", self.space, suffix(self.dtype); "{self}")
    }

    /// Loads the value where the condition holds, and gives zero elsewhere.
    pub fn load_if(self, condition: Register) -> Register<'a> {
        let (code, space) = (self.base.code, self.space);
        let value = code.constant(self.dtype, 0);
        put!(code, "@{condition} ld.{space}.{} {value}, {self};", suffix(self.dtype));
        value
    }

    pub fn store(self, value: Register) {
        put!(self.base.code, "st.{}.{} {self}, {value};", self.space, suffix(self.dtype));
    }

    pub fn store_if(self, condition: Register, value: Register) {
        let (space, name) = (self.space, suffix(self.dtype));
        put!(self.base.code, "@{condition} st.{space}.{name} {self}, {value};");
    }

    /// Loads `N` neighbouring values, which must be aligned as a whole, with one instruction.
    pub fn load_vector<const N: usize>(self) -> [Register<'a>; N] {
        let (code, name) = (self.base.code, suffix(self.dtype));
        let values = [(); N].map(|()| code.register(self.dtype));
        put!(code, "ld.{}.v{N}.{name} {}, {self};", self.space, braced(&values));
        values
    }

    pub fn store_vector(self, values: &[Register]) {
        let (space, len, name) = (self.space, values.len(), suffix(self.dtype));
        put!(self.base.code, "st.{space}.v{len}.{name} {self}, {};", braced(values));
    }

    /// A pointer into global memory whose loads and stores go past the caches that other blocks
    /// cannot see.
    pub fn volatile(self) -> Self {
        Self { space: "volatile.global", ..self }
    }

    /// Adds atomically where the condition holds, and gives the value from before.
    pub fn fetch_add_if(self, condition: Register, value: Register) -> Register<'a> {
        let (code, space, name) = (self.base.code, self.space, self.atomic_suffix());
        let before = code.constant(self.dtype, 0);
        put!(code, "@{condition} atom.{space}.add.{name} {before}, {self}, {value};");
        before
    }

    /// Adds atomically where the condition holds.
    pub fn add_if(self, condition: Register, value: Register) {
        let (space, name) = (self.space, self.atomic_suffix());
        put!(self.base.code, "@{condition} red.{space}.add.{name} {self}, {value};");
    }

    fn atomic_suffix(self) -> &'static str {
        suffix(if self.dtype.is_float() { self.dtype } else { self.dtype.bits_type() })
    }

    /// Replaces the value with `change` of it, atomically, by trying until no other thread came in
    /// between.
    pub fn update(self, change: impl FnOnce(Register<'a>) -> Register<'a>) {
        let (code, word) = (self.base.code, self.dtype.bits_type());
        let (expected, again) = (self.of(word).load(), code.label());
        put!(code, "{again}:");
        let new = change(expected.reinterpreted(self.dtype)).reinterpreted(word);
        let found =
            emit!(code, word, "atom", self.space, "cas", bits(word); "{self}, {expected}, {new}");
        let has_failed = found.test("ne", expected);
        expected.assign(found);
        put!(code, "@{has_failed} bra {again};");
    }
}

fn braced(values: &[Register]) -> String {
    format!("{{{}}}", Vec::from_iter(values.iter().map(Register::to_string)).join(", "))
}

impl std::fmt::Display for Pointer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{}+{}]", self.base, self.offset)
    }
}
