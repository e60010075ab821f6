//! Calls. A function of the user's or of the library's is inlined.

use cuready_expr::DType::I64;

use super::value::{Array, Fixed, Group, Type, Value};
use super::{Frame, Lowering, Result, refuse};
use crate::ir::Space;
use crate::syntax::{Declared, Function, Named, NodeId, Signature};

/// A function may call itself with other types, as for an array's rows, but not without end.
const MAX_DEPTH: usize = 64;

pub type Keywords = Vec<(String, Value)>;

impl Lowering<'_> {
    pub(super) fn call(
        &mut self,
        node: NodeId,
        function: Value,
        mut arguments: Vec<Value>,
        keywords: Keywords,
    ) -> Result<Value> {
        match function {
            Value::Fixed(Fixed::Function(index)) => self.inline(index, arguments, keywords),
            Value::Fixed(Fixed::Builtin(name)) => self.builtin(node, &name, arguments, keywords),
            _ if !keywords.is_empty() => {
                refuse!(self, "{} takes no argument by name in a kernel", self.type_of(&function))
            }
            Value::Fixed(Fixed::Type(dtype)) => self.construct(dtype, &arguments),
            Value::Group(Group::Method(name), mut object) => {
                object.append(&mut arguments);
                self.method(&name, object)
            }
            _ => refuse!(self, "{} cannot be called", self.type_of(&function)),
        }
    }

    /// Calls a function of the library, if it has one with this name.
    pub(super) fn library(&mut self, name: &str, arguments: &[Value]) -> Option<Result<Value>> {
        let index = *self.program.library.get(name)?;
        Some(self.inline(index, arguments.to_vec(), Vec::new()))
    }

    pub(super) fn inline(
        &mut self,
        index: usize,
        arguments: Vec<Value>,
        keywords: Keywords,
    ) -> Result<Value> {
        let function = &self.program.functions[index];
        let argument_types: Vec<_> =
            arguments.iter().map(|argument| self.type_of(argument)).collect();
        let is_same = |frame: &Frame| {
            std::ptr::eq(frame.function, function) && frame.argument_types == argument_types
        };
        if self.frames.iter().any(is_same) || self.frames.len() > MAX_DEPTH {
            refuse!(
                self,
                "{} calls itself, and recursion is not supported; use a loop",
                function.name
            );
        }
        let (line, variables) = (function.first_line, vec![None; function.variables.len()]);
        let (loops, returns, unassigned) = Default::default();
        self.frames.push(Frame {
            function,
            argument_types,
            line,
            variables,
            loops,
            returns,
            unassigned,
        });
        self.bind(function, arguments, keywords)?;
        let signature = self.choose_signature(function)?;
        self.statements(&function.body)?;
        self.leave(None);
        self.frame().line = line;
        let returns = std::mem::take(&mut self.frame().returns);
        let result = self.join_results(returns)?;
        let result = match signature {
            Some(signature) => self.declared(result, &signature.result)?,
            None => result,
        };
        self.frames.pop();
        Ok(result)
    }

    /// Gives each parameter its argument.
    fn bind(
        &mut self,
        function: &Function,
        mut arguments: Vec<Value>,
        mut keywords: Keywords,
    ) -> Result<()> {
        let (name, count) = (&function.name, function.parameters.len());
        match function.rest {
            Some(rest) => {
                let extra = arguments.split_off(count.min(arguments.len()));
                self.frame().variables[rest] = Some(Value::tuple(extra));
            }
            None if arguments.len() > count => {
                refuse!(self, "{name} takes {count} arguments, but is given {}", arguments.len())
            }
            None => {}
        }
        let mut arguments = arguments.into_iter();
        for &(variable, default) in &function.parameters {
            let parameter = &function.variables[variable];
            let by_name = || {
                Some(keywords.remove(keywords.iter().position(|(name, _)| name == parameter)?).1)
            };
            let value = match (arguments.next().or_else(by_name), default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.evaluate(default)?,
                (None, None) => refuse!(self, "{name} is given no argument for {parameter}"),
            };
            self.frame().variables[variable] = Some(value);
        }
        match keywords.first() {
            Some((keyword, _)) => {
                refuse!(self, "{name} has no parameter {keyword}, or is given it twice")
            }
            None => Ok(()),
        }
    }

    /// Converts the parameters to the signature that needs the fewest conversions, if there are any.
    fn choose_signature<'f>(&mut self, function: &'f Function) -> Result<Option<&'f Signature>> {
        if function.signatures.is_empty() {
            return Ok(None);
        }
        let values = function
            .parameters
            .iter()
            .filter_map(|&(variable, _)| self.frame().variables[variable].clone());
        let values: Vec<_> = values.collect();
        let types: Vec<_> = values.iter().map(|value| self.type_of(value)).collect();
        let costs = function
            .signatures
            .iter()
            .filter_map(|signature| Some((cost_of_all(&types, &signature.parameters)?, signature)));
        let Some((_, signature)) = costs.min_by_key(|(cost, _)| *cost) else {
            let texts: Vec<_> =
                function.signatures.iter().map(|signature| signature.text.as_str()).collect();
            let given: Vec<_> = types.iter().map(Type::to_string).collect();
            refuse!(
                self,
                "{} is declared as {}, but is given ({})",
                function.name,
                texts.join(" or "),
                given.join(", ")
            );
        };
        for ((value, declared), &(variable, _)) in
            values.into_iter().zip(&signature.parameters).zip(&function.parameters)
        {
            self.frame().variables[variable] = Some(self.declared(value, declared)?);
        }
        Ok(Some(signature))
    }

    fn declared(&mut self, value: Value, declared: &Declared) -> Result<Value> {
        match (value, declared) {
            (value, &Declared::Number(Named(dtype))) => self.convert(&value, dtype),
            (address @ Value::Number(_), &Declared::Pointer(Named(dtype))) => {
                Ok(Value::Array(Array {
                    dtype,
                    space: Space::Global,
                    is_packed: true,
                    origins: Default::default(),
                    address: self.whole(&address, "a pointer")?,
                    shape: vec![self.code.constant(I64, u64::MAX >> 1)],
                    strides: vec![self.code.integer(1)],
                }))
            }
            (Value::Group(group, items), Declared::Tuple(all)) => {
                let items = items
                    .into_iter()
                    .zip(all)
                    .map(|(item, declared)| self.declared(item, declared));
                Ok(Value::Group(group, items.collect::<Result<_>>()?))
            }
            (value, _) => Ok(value),
        }
    }
}

fn cost_of_all(types: &[Type], declared: &[Declared]) -> Option<usize> {
    let costs = types.iter().zip(declared).map(|(given, declared)| cost(given, declared));
    costs.sum::<Option<usize>>().filter(|_| types.len() == declared.len())
}

/// How much is lost by passing a value for a declared parameter, if that can be done at all.
fn cost(given: &Type, declared: &Declared) -> Option<usize> {
    match (given, declared) {
        (_, Declared::Any) | (Type::Number(_), Declared::Pointer(_)) => Some(0),
        (_, &Declared::Number(Named(wanted))) => {
            let dtype = given.dtype().filter(|dtype| wanted.is_complex() || !dtype.is_complex())?;
            let is_lossy = cuready_expr::promotion::common(dtype, wanted) != wanted;
            Some(usize::from(dtype != wanted) + 1000 * usize::from(is_lossy))
        }
        (Type::Array(array), &Declared::Array(Named(dtype), ndim)) => {
            (array.dtype == dtype && array.shape.len() == ndim).then_some(0)
        }
        (Type::Group(Group::Tuple(_), items), Declared::Tuple(all)) => cost_of_all(items, all),
        _ => None,
    }
}
