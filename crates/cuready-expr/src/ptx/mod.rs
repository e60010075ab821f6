//! Writes a program as one kernel, in PTX that every driver since CUDA 7.5 compiles for every GPU
//! since sm_30. Only the [`primitives`] use warp instructions, whose forms changed with Volta.
//!
//! A kernel is given a row of 64-bit words: the number of rows, the address of each input, each
//! scalar, and then the address of each output or, for a reduction, of its results.

#[allow(missing_docs)]
mod code;
pub mod matmul;
pub mod nest;
#[allow(missing_docs)]
mod operations;
mod operators;
mod pointer;
pub mod primitives;
mod real;
mod warp;

pub use self::code::Generation;
use self::code::{Code, HEADER, Register, emit, put, suffix};
use crate::DType::{self, *};
use crate::fold::{ACCUMULATORS, total_type};
use crate::program::Node;
use crate::{Fold, Program, TILE};

/// What the compiler of Python's kernels writes its PTX with.
#[doc(hidden)]
pub mod writer {
    pub use super::code::{Code, Register, bits, suffix};
    pub use super::operations::{binary, compare, select, stored, unary};
}

/// The name of every generated kernel.
pub const KERNEL: &str = "fused";
/// The number of threads in each block of those kernels.
pub const THREADS: usize = ACCUMULATORS;
/// Up to this many words are passed directly, as the kernel's only parameter. More would not fit in
/// the 4 KB that parameters can take, so the parameter is then their address.
pub const MAX_DIRECT_WORDS: usize = 480;

/// The kernels `list_rows` and `gather`, which together remove the rows that fail a filter.
pub const COMPACTION: &str = include_str!("compaction.ptx");

/// A kernel with a thread for each row.
pub fn map(program: &Program) -> String {
    let code = Code::default();
    let kernel = RowKernel::new(&code, program, program.outputs.len());
    let row = kernel.first_row(THREADS);
    let is_past = kernel.word(0, I64).test("le", row);
    put!(code, "@{is_past} ret;");
    for (index, value) in kernel.evaluate(row).into_iter().enumerate() {
        let value = operations::stored(value);
        let address = kernel.element(kernel.first_output + index, row, value.dtype);
        put!(code, "st.global.{} [{address}], {value};", value.suffix());
    }
    kernel.finish()
}

/// A kernel with a block for each [`TILE`] of rows, whose results are those of
/// [`crate::cpu::reduce`].
pub fn reduce(program: &Program, folds: &[Fold]) -> String {
    let code = Code::default();
    let kernel = RowKernel::new(&code, program, 1);
    let start = |(fold, dtype): (&Fold, DType)| {
        let dtype = total_type(dtype);
        let word = emit!(code, I64, "mov.b64"; "{:#x}", fold.neutral(dtype));
        emit!(code, dtype, "mov.b64"; "{word}")
    };
    let totals: Vec<_> = folds.iter().zip(program.output_types()).map(start).collect();

    let (row, rows) = (kernel.first_row(TILE), kernel.word(0, I64));
    let end = emit!(code, I64, "add.s64"; "{row}, {TILE}");
    put!(code, "min.s64 {end}, {end}, {rows};");
    let (again, done) = (code.label(), code.label());
    put!(code, "{again}:");
    let is_past = end.test("le", row);
    put!(code, "@{is_past} bra {done};");
    for ((fold, &total), value) in folds.iter().zip(&totals).zip(kernel.evaluate(row)) {
        total.assign(operations::binary(fold.op(), total, operations::cast(value, total.dtype)));
    }
    put!(code, "add.s64 {row}, {row}, {ACCUMULATORS};");
    put!(code, "bra {again};");
    put!(code, "{done}:");

    put!(code, ".shared .align 8 .b8 strands[{}];", ACCUMULATORS * 8);
    let thread = emit!(code, I32, "mov.u32"; "%tid.x");
    let tile = emit!(code, I32, "mov.u32"; "%ctaid.x");
    let is_first = emit!(code, Bool, "setp.eq.u32"; "{thread}, 0");
    let own = emit!(code, I64, "mov.u64"; "strands");
    put!(code, "mad.wide.u32 {own}, {thread}, 8, {own};");
    let results = kernel.word(kernel.first_output, I64);
    put!(code, "mad.wide.u32 {results}, {tile}, {}, {results};", folds.len() * 8);
    for (index, (&fold, &total)) in folds.iter().zip(&totals).enumerate() {
        combine_in_block(fold, total, thread, own);
        put!(code, "@{is_first} st.global.{} [{results}+{}], {total};", total.suffix(), index * 8);
    }
    kernel.finish()
}

/// Folds the totals of all the block's threads into that of its first thread. `own` is the address
/// of this thread's word of shared memory.
fn combine_in_block(fold: Fold, total: Register, thread: Register, own: Register) {
    let (code, name) = (total.code, total.suffix());
    let (again, idle) = (code.label(), code.label());
    let half = emit!(code, I32, "mov.u32"; "{}", ACCUMULATORS / 2);
    put!(code, "{again}:");
    put!(code, "st.shared.{name} [{own}], {total};");
    put!(code, "bar.sync 0;");
    let is_idle = half.test("le", thread);
    put!(code, "@{is_idle} bra {idle};");
    let address = emit!(code, I64, "mad.wide.u32"; "{half}, 8, {own}");
    let other = emit!(code, total.dtype, "ld.shared", name; "[{address}]");
    total.assign(operations::binary(fold.op(), total, other));
    put!(code, "{idle}:");
    put!(code, "bar.sync 0;");
    put!(code, "shr.u32 {half}, {half}, 1;");
    let goes_on = emit!(code, Bool, "setp.ne.u32"; "{half}, 0");
    put!(code, "@{goes_on} bra {again};");
}

/// What [`map`] and [`reduce`] have in common: reading the parameter, and evaluating the program
/// for one row.
struct RowKernel<'a> {
    code: &'a Code,
    program: &'a Program,
    first_output: usize,
    words: usize,
    table: Option<Register<'a>>,
}

impl<'a> RowKernel<'a> {
    fn new(code: &'a Code, program: &'a Program, outputs: usize) -> Self {
        let first_output = 1 + program.inputs + program.scalars;
        let words = first_output + outputs;
        let table = (words > MAX_DIRECT_WORDS).then(|| emit!(code, I64, "ld.param.u64"; "[words]"));
        Self { code, program, first_output, words, table }
    }

    fn word(&self, index: usize, dtype: DType) -> Register<'a> {
        let (code, offset) = (self.code, index * 8);
        match self.table {
            _ if dtype == Bool => operations::cast(self.word(index, I32), Bool),
            Some(table) => {
                emit!(code, dtype, "ld.global", suffix(dtype); "[{table}+{offset}]")
            }
            None => code.word(index, dtype),
        }
    }

    fn first_row(&self, rows_in_block: usize) -> Register<'a> {
        let block = emit!(self.code, I32, "mov.u32"; "%ctaid.x");
        let thread = emit!(self.code, I32, "mov.u32"; "%tid.x");
        let thread = operations::cast(thread, I64);
        emit!(self.code, I64, "mad.wide.u32"; "{block}, {rows_in_block}, {thread}")
    }

    fn element(&self, word: usize, row: Register<'a>, dtype: DType) -> Register<'a> {
        let start = self.word(word, I64);
        emit!(self.code, I64, "mad.lo.s64"; "{row}, {}, {start}", dtype.size())
    }

    fn evaluate(&self, row: Register<'a>) -> Vec<Register<'a>> {
        let mut values: Vec<Register> = Vec::new();
        for &(node, dtype) in &self.program.nodes {
            let get = |id: crate::Id| values[id.0];
            values.push(match node {
                Node::Input(index) => {
                    let address = self.element(1 + index, row, dtype);
                    emit!(self.code, dtype, "ld.global", suffix(dtype); "[{address}]")
                }
                Node::Scalar(index) => self.word(1 + self.program.inputs + index, dtype),
                Node::Cast(_)
                | Node::Reinterpret(_)
                | Node::Unary(..)
                | Node::Binary(..)
                | Node::Compare(..)
                | Node::Select(..)
                | Node::Gather(..)
                | Node::Fold(..) => operations::apply(node, dtype, get),
            });
        }
        self.program.outputs.iter().map(|id| values[id.0]).collect()
    }

    fn finish(&self) -> String {
        let words = if self.table.is_some() { 1 } else { self.words };
        HEADER.to_owned() + &self.code.entry(KERNEL, words, &format!(".maxntid {THREADS}, 1, 1"))
    }
}
