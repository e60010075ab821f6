//! Gives a kernel's source its types and turns it into instructions, in one walk. The rules for types
//! are Numba's. Each call of a device function is inlined, with the types of its arguments.

mod arithmetic;
mod arrays;
mod atomics;
mod builtins;
mod calls;
mod entry;
mod expressions;
mod flow;
mod indexing;
mod loops;
mod reports;
mod statements;
mod threads;
mod unroll;
mod value;

use std::collections::{BTreeSet, HashMap};

use cuready_expr::DType;
use cuready_expr::ptx::Generation;

use self::flow::{Path, Variables};
use self::value::{Type, Value};
use crate::ir::{self, BlockId, Builder, Id};
use crate::log::Messages;
use crate::syntax::{Function, NodeId, Options, Program};

/// What a kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The host.
    Cpu,
    /// The GPUs of this generation, and all later ones.
    Gpu(Generation),
}

/// Why a kernel cannot be compiled, with the lines of its source that lead there.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct CompileError {
    pub(crate) text: String,
}

type Result<T> = std::result::Result<T, CompileError>;

/// Returns an error at the current line.
macro_rules! refuse {
    ($lowering:expr, $($format:tt)*) => { return Err($lowering.error(format!($($format)*))) };
}
use refuse;

/// A kernel for one target and one list of argument types.
pub struct Lowered {
    pub(crate) name: String,
    pub(crate) options: Options,
    pub(crate) target: Target,
    pub(crate) code: ir::Kernel,
    pub(crate) words: usize,
    pub(crate) most_rounds: usize,
    /// For each array among the arguments, in order, whether the kernel may write to it.
    pub writes: Vec<bool>,
    /// On the CPU, the arrays that the kernel only adds to.
    pub sums: Vec<Sum>,
    /// If there are any, the kernel takes one more word, which is the address of its log.
    pub messages: Option<Messages>,
    pub(crate) places: Messages,
}

/// An array that a kernel only adds to atomically, without using the values from before. Its
/// additions can go to several arrays of zeros, which are added to it in the end.
#[derive(Clone, Copy, Debug)]
pub struct Sum {
    /// Its place among the arguments' arrays.
    pub array: usize,
    /// The word that holds its address.
    pub word: usize,
    /// The type of its values.
    pub dtype: DType,
}

impl Lowered {
    /// Whether the whole grid synchronises, so that all its blocks must be running at once.
    pub fn is_cooperative(&self) -> bool {
        self.code.ops().any(|op| matches!(op, ir::Op::Wait(ir::Wait::Grid, _)))
    }
}

/// One call of a function that is being inlined.
struct Frame<'p> {
    function: &'p Function,
    argument_types: Vec<Type>,
    line: usize,
    variables: Variables,
    loops: Vec<loops::Exits>,
    returns: Vec<Path>,
    /// A variable was read in a loop before it had a value. That is no error if an earlier round
    /// turns out to give it one.
    unassigned: Option<CompileError>,
}

struct Lowering<'p> {
    program: &'p Program,
    target: Target,
    code: Builder,
    frames: Vec<Frame<'p>>,
    global_arrays: Vec<Value>,
    /// The address of the log.
    log: Id,
    messages: Messages,
    /// The blocks that end in a failure, with its message's number and its two values.
    failures: Vec<(BlockId, [Id; 3])>,
    /// The arrays that are written, and those that are used other than by the CPU's `additions`.
    written: BTreeSet<usize>,
    accessed: BTreeSet<usize>,
    /// The array, the type and the result of each atomic addition on the CPU.
    additions: Vec<(usize, DType, Id)>,
    /// Each counter of a loop that counts up, and its stop.
    counters: HashMap<Id, Id>,
    /// How often the short loops around the current line repeat it, and the most for any line.
    rounds: i128,
    most_rounds: i128,
    /// The allocation for each call of `shared.array` in the source, by its size.
    shared: HashMap<(NodeId, Option<usize>), usize>,
}

impl<'p> Lowering<'p> {
    fn frame(&mut self) -> &mut Frame<'p> {
        self.frames.last_mut().expect("the kernel's own frame is always there")
    }

    /// The current line of each of the user's functions, as in a traceback.
    fn place(&self) -> String {
        let describe = |Frame { function, line, .. }: &Frame| {
            let text = function.lines.get(line.checked_sub(function.first_line)?)?.trim();
            Some(format!(
                "  File \"{}\", line {line}, in {}\n    {text}",
                function.file.as_ref()?,
                function.name
            ))
        };
        self.frames.iter().filter_map(describe).collect::<Vec<_>>().join("\n")
    }

    fn error(&self, what: String) -> CompileError {
        CompileError { text: format!("{what}\n{}", self.place()).trim_end().to_owned() }
    }

    fn type_of(&self, value: &Value) -> Type {
        value.map(&mut |id| self.code.dtype(id))
    }
}
