//! A kernel's source, as the Python package hands it over: parsed, with every global name replaced
//! by its value, and with the functions that it calls.

use std::collections::HashMap;

use cuready_expr::DType;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// A kernel, and everything that it refers to.
#[derive(Debug, Deserialize)]
pub struct Program {
    /// The kernel comes first.
    pub(crate) functions: Vec<Function>,
    /// The functions that stand in for operations, such as `sum` or the division of complex numbers.
    pub(crate) library: HashMap<String, usize>,
    /// The statements and expressions of all the functions, each with its line. They refer to each
    /// other by index, so that long formulas do not nest the JSON deeply.
    pub(crate) nodes: Vec<(usize, Node)>,
    /// How many global arrays the functions use. They are passed after the kernel's own arguments.
    pub(crate) global_arrays: usize,
    pub(crate) options: Options,
}

impl Program {
    /// Reads the JSON that the Python package writes.
    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.functions[0].name
    }
}

/// The options of `cuda.jit`.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Options {
    pub debug: bool,
    pub boundscheck: bool,
    pub fastmath: bool,
    pub fma: bool,
    pub max_registers: Option<u32>,
}

/// The index of a node in its program.
pub type NodeId = usize;
/// The index of a variable in its function.
pub type Variable = usize;

/// The variable that holds a function's result, or a value that is chosen by a branch.
pub const RESULT: Variable = 0;

#[derive(Debug, Deserialize)]
pub struct Function {
    pub name: String,
    /// It is `None` for the library's functions, whose errors are reported at their callers.
    pub file: Option<String>,
    pub first_line: usize,
    pub lines: Vec<String>,
    /// The names of its variables.
    pub variables: Vec<String>,
    /// Each parameter, and its default value.
    pub parameters: Vec<(Variable, Option<NodeId>)>,
    /// The parameter that is written as `*args`.
    pub rest: Option<Variable>,
    pub signatures: Vec<Signature>,
    pub body: Vec<NodeId>,
}

/// The types that `cuda.jit` was given for a function.
#[derive(Debug, Deserialize)]
pub struct Signature {
    pub text: String,
    pub parameters: Vec<Declared>,
    pub result: Declared,
}

#[derive(Debug, Deserialize)]
pub enum Declared {
    Any,
    Number(Named),
    /// The type of the values, and the number of axes.
    Array(Named, usize),
    Pointer(Named),
    Tuple(Vec<Declared>),
}

/// A type, which JSON holds as NumPy's name for it.
#[derive(Clone, Copy, Debug)]
pub struct Named(pub DType);

impl<'de> Deserialize<'de> for Named {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let name = String::deserialize(json)?;
        DType::named(&name).map(Self).ok_or_else(|| D::Error::custom(format!("no type is {name}")))
    }
}

#[derive(Debug, Deserialize)]
pub struct Loop {
    pub body: Vec<NodeId>,
    /// What runs unless the loop ends with `break`.
    pub otherwise: Vec<NodeId>,
    /// The variables that the loop assigns to.
    pub assigned: Vec<Variable>,
}

/// Operators are calls of built-in functions that have NumPy's names, such as `add`.
#[derive(Debug, Deserialize)]
pub enum Node {
    /// A constant, by the bits of its one or two parts.
    Number(Named, Vec<u64>),
    Nothing,
    Text(String),
    Type(Named),
    Builtin(String),
    Function(usize),
    GlobalArray(usize),
    Variable(Variable),
    /// The items, and their names if it is a named tuple.
    Tuple(Vec<NodeId>, Vec<String>),
    Starred(NodeId),
    Attribute(NodeId, String),
    Subscript(NodeId, NodeId),
    Call(NodeId, Vec<NodeId>, Vec<(String, NodeId)>),
    And(NodeId, NodeId),
    Or(NodeId, NodeId),
    Not(NodeId),
    /// `b if a else c`, with the condition first.
    Choice(NodeId, NodeId, NodeId),
    /// `variable := value`
    Bind(Variable, NodeId),
    /// Something that cannot be compiled, and why. It is an error only where it can be reached.
    Refused(String),

    Assign(Vec<NodeId>, NodeId),
    /// `target += value`, with the name of the operation.
    Update(NodeId, String, NodeId),
    If(NodeId, Vec<NodeId>, Vec<NodeId>),
    While(NodeId, Loop),
    /// The target, the iterable, and a hidden variable that counts the rounds.
    For(NodeId, NodeId, Variable, Loop),
    Break,
    Continue,
    Return(NodeId),
    /// The name of the exception's class, and its message.
    Raise(String, String),
}
