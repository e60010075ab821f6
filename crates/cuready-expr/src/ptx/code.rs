//! A builder for a kernel's PTX text, which also allocates its registers and labels.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Write};

use crate::maths::RealOperand;
use crate::maths::trig::TWO_OVER_PI;
use crate::{DType, Width};

/// The start of a module that every driver since CUDA 7.5 compiles for every GPU since sm_30.
pub const HEADER: &str = ".version 4.3\n.target sm_30\n.address_size 64\n\n";

/// The instructions that a kernel may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Generation {
    /// Those of sm_30, where the threads of a warp run in step.
    #[default]
    Kepler,
    /// Those of sm_70: warp instructions that synchronise, and atomic addition of `f64`.
    Volta,
}

impl Generation {
    /// The start of a module.
    pub fn header(self) -> &'static str {
        match self {
            Self::Kepler => HEADER,
            Self::Volta => ".version 6.0\n.target sm_70\n.address_size 64\n\n",
        }
    }
}

/// The prefix and the declared type of each class of register.
const CLASSES: [(&str, &str); 5] =
    [("p", "pred"), ("r", "b32"), ("rd", "b64"), ("f", "f32"), ("fd", "f64")];

/// The index in [`CLASSES`] of the registers that hold this type.
fn class(dtype: DType) -> usize {
    match dtype {
        DType::Bool => 0,
        DType::U8 | DType::I8 | DType::I16 | DType::U16 | DType::I32 | DType::U32 => 1,
        DType::F16 | DType::BF16 => 1,
        DType::I64 | DType::U64 => 2,
        DType::F32 => 3,
        DType::F64 => 4,
        DType::C64 | DType::C128 => {
            unreachable!("each part of a complex number has its own register")
        }
    }
}

/// The type's suffix in instructions. A boolean is a predicate in a register, and a `u8` in memory.
/// A 16-bit float is only ever moved or converted, so it passes for an integer.
pub fn suffix(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "pred",
        DType::U8 => "u8",
        DType::I8 => "s8",
        DType::I16 => "s16",
        DType::I32 => "s32",
        DType::I64 => "s64",
        DType::F32 => "f32",
        DType::F64 => "f64",
        DType::U16 | DType::F16 | DType::BF16 => "u16",
        DType::U32 => "u32",
        DType::U64 => "u64",
        DType::C64 | DType::C128 => suffix(dtype.part()),
    }
}

/// The suffix for bitwise instructions on a register of this type.
pub fn bits(dtype: DType) -> &'static str {
    match dtype.width() {
        _ if dtype == DType::Bool => "pred",
        Width::Bits8 | Width::Bits16 | Width::Bits32 => "b32",
        Width::Bits64 | Width::Bits128 => "b64",
    }
}

#[derive(Default)]
pub struct Code {
    pub generation: Generation,
    text: RefCell<String>,
    registers: [Cell<usize>; 5],
    labels: Cell<usize>,
    pub needs_two_over_pi: Cell<bool>,
}

/// A register. A narrow integer is in one of 32 bits, extended as its type says.
#[derive(Clone, Copy)]
pub struct Register<'a> {
    pub code: &'a Code,
    pub dtype: DType,
    number: usize,
}

/// Appends a line.
macro_rules! line {
    ($code:expr, $($format:tt)*) => { $code.push(format_args!($($format)*)) };
}

/// Appends an instruction whose destination is a new register, and returns that register.
macro_rules! emit {
    ($code:expr, $dtype:expr, $($instruction:expr),+; $($operands:tt)*) => {
        $code.assign($dtype, &[$($instruction),+], format_args!($($operands)*))
    };
}
pub(super) use {emit, line as put};

impl Code {
    pub fn new(generation: Generation) -> Self {
        Self { generation, ..Self::default() }
    }

    pub fn push(&self, line: impl Display) {
        writeln!(self.text.borrow_mut(), "    {line}").expect("a string takes any text");
    }

    pub fn register(&self, dtype: DType) -> Register<'_> {
        let count = &self.registers[class(dtype)];
        Register { code: self, dtype, number: count.replace(count.get() + 1) }
    }

    pub fn lines(&self) -> usize {
        self.text.borrow().lines().count()
    }

    pub fn label(&self) -> String {
        format!("L{}", self.labels.replace(self.labels.get() + 1))
    }

    pub fn assign(
        &self,
        dtype: DType,
        instruction: &[&str],
        operands: impl Display,
    ) -> Register<'_> {
        let value = self.register(dtype);
        line!(self, "{} {value}, {operands};", instruction.join("."));
        value
    }

    /// Appends a snippet with each `$name` replaced, and with labels of its own.
    pub fn paste(&self, snippet: &str, names: &[(&str, &dyn Display)]) {
        let text = snippet.replace("$label", &self.label());
        let text =
            names.iter().fold(text, |text, (name, value)| text.replace(name, &value.to_string()));
        text.lines().filter(|line| !line.starts_with("//")).for_each(|line| self.push(line));
    }

    /// A new register that holds these bits.
    pub fn constant(&self, dtype: DType, bits: u64) -> Register<'_> {
        let bits = if dtype.size() == 8 { bits } else { bits & u64::from(u32::MAX) };
        emit!(self, dtype, "mov", self::bits(dtype); "{bits:#x}")
    }

    /// One of the 64-bit words that are the kernel's parameter.
    pub fn word(&self, index: usize, dtype: DType) -> Register<'_> {
        emit!(self, dtype, "ld.param", suffix(dtype); "[words+{}]", index * 8)
    }

    /// The first words of the parameter, as `I64` values.
    pub fn words<const N: usize>(&self) -> [Register<'_>; N] {
        std::array::from_fn(|index| self.word(index, DType::I64))
    }

    /// Waits for all the block's threads.
    pub fn barrier(&self) {
        line!(self, "bar.sync 0;");
    }

    /// Ends the threads for which the condition holds.
    pub fn leave_if(&self, condition: Register) {
        line!(self, "@{condition} ret;");
    }

    /// A special register, such as `tid.x`.
    pub fn special(&self, name: &str) -> Register<'_> {
        emit!(self, DType::I32, "mov.u32"; "%{name}")
    }

    /// Appends what `body` does, to be skipped where the condition is false.
    pub fn when<T>(&self, condition: Register, body: impl FnOnce() -> T) -> T {
        let done = self.label();
        line!(self, "@!{condition} bra {done};");
        let result = body();
        line!(self, "{done}:");
        result
    }

    /// Appends a loop that runs while its condition holds.
    pub fn repeat<'a>(&'a self, condition: impl FnOnce() -> Register<'a>, body: impl FnOnce()) {
        let again = self.label();
        line!(self, "{again}:");
        self.when(condition(), || {
            body();
            line!(self, "bra {again};");
        });
    }

    /// Appends a loop whose index goes from `first` up to, but not including, `end`.
    pub fn count<'a>(
        &'a self,
        (first, end): (Register<'a>, Register<'a>),
        step: impl RealOperand<Register<'a>>,
        body: impl FnOnce(Register<'a>),
    ) {
        let index = first.copied();
        self.repeat(
            || index.test("lt", end),
            || {
                body(index);
                index.assign(index + step);
            },
        );
    }

    /// The text of the whole kernel, preceded by any table that it needs. `bounds` are directives
    /// such as `.maxntid`.
    pub fn entry(&self, name: &str, words: usize, bounds: &str) -> String {
        self.entry_with(name, &format!(".param .align 8 .b8 words[{}]", words * 8), bounds)
    }

    /// Like [`Code::entry`], for a kernel with parameters of its own.
    pub fn entry_with(&self, name: &str, parameters: &str, bounds: &str) -> String {
        let mut text = String::new();
        if self.needs_two_over_pi.get() {
            let words = TWO_OVER_PI.map(|word| format!("{word:#x}"));
            let (len, words) = (words.len(), words.join(", "));
            text += &format!(".const .align 8 .u64 two_over_pi[{len}] = {{{words}}};\n\n");
        }
        text += &format!(".visible .entry {name}({parameters})\n");
        text + &format!("{bounds}\n{{\n{}    ret;\n}}\n", self.body())
    }

    /// The registers' declarations, and then the instructions.
    fn body(&self) -> String {
        let used = CLASSES.iter().zip(&self.registers).filter(|(_, count)| count.get() > 0);
        let declared = used.map(|((prefix, name), count)| {
            format!("    .reg .{name} %{prefix}<{}>;\n", count.get())
        });
        declared.collect::<String>() + &self.text.borrow()
    }
}

impl Register<'_> {
    pub fn suffix(self) -> &'static str {
        suffix(self.dtype)
    }

    /// A new register with the same value, to which a loop can then assign.
    pub fn copied(self) -> Self {
        emit!(self.code, self.dtype, "mov", bits(self.dtype); "{self}")
    }

    pub fn assign(self, other: Self) {
        line!(self.code, "mov.{} {self}, {other};", bits(self.dtype));
    }
}

impl Display for Register<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}{}", CLASSES[class(self.dtype)].0, self.number)
    }
}
