//! Expressions.

use cuready_expr::DType::{Bool, I64};
use cuready_expr::{Binary, Unary};

use super::value::{Fixed, Group, Type, Value};
use super::{Lowering, Result, refuse};
use crate::ir::Id;
use crate::syntax::{Named, Node, NodeId, Variable};

impl Lowering<'_> {
    pub(super) fn evaluate(&mut self, node: NodeId) -> Result<Value> {
        let (line, kind) = &self.program.nodes[node];
        let outer = std::mem::replace(&mut self.frame().line, *line);
        let value = match kind {
            Node::Number(Named(dtype), bits) => {
                let mut bits = bits.iter().copied();
                Type::of_number(*dtype)
                    .map(&mut |part| self.code.constant(part, bits.next().unwrap_or(0)))
            }
            Node::Nothing => Value::NOTHING,
            Node::Text(text) => Value::Fixed(Fixed::Text(text.clone())),
            Node::Type(Named(dtype)) => Value::Fixed(Fixed::Type(*dtype)),
            Node::Builtin(name) => self.builtin_value(name),
            Node::Function(index) => Value::Fixed(Fixed::Function(*index)),
            Node::GlobalArray(index) => self.global_arrays[*index].clone(),
            Node::Variable(variable) => self.variable(*variable)?,
            Node::Tuple(items, names) => {
                Value::Group(Group::Tuple(names.clone()), self.evaluate_all(items)?)
            }
            Node::Attribute(object, name) => {
                let object = self.evaluate(*object)?;
                self.attribute(object, name)?
            }
            Node::Subscript(container, index) => {
                let (container, index) = (self.evaluate(*container)?, self.evaluate(*index)?);
                self.read(&container, &index)?
            }
            Node::Call(function, arguments, keywords) => {
                let (function, arguments) =
                    (self.evaluate(*function)?, self.evaluate_all(arguments)?);
                let keyword =
                    |(name, value): &(String, NodeId)| Ok((name.clone(), self.evaluate(*value)?));
                let keywords = keywords.iter().map(keyword).collect::<Result<_>>()?;
                self.call(node, function, arguments, keywords)?
            }
            Node::And(first, second) => self.short_circuit(*first, *second, true)?,
            Node::Or(first, second) => self.short_circuit(*first, *second, false)?,
            Node::Not(operand) => {
                let operand = self.evaluate(*operand)?;
                let truth = self.truth(&operand)?;
                Value::Number(self.code.unary(Unary::Not, truth))
            }
            Node::Choice(condition, yes, no) => {
                let mut ends = Vec::new();
                for (paths, choice) in self.test(*condition)?.into_iter().zip([yes, no]) {
                    if self.join(paths)
                        && let Some(value) =
                            self.unless_unassigned(|this| this.evaluate(*choice))?
                    {
                        ends.extend(self.suspend_with(value));
                    }
                }
                self.join_results(ends)?
            }
            Node::Bind(variable, value) => {
                let value = self.evaluate(*value)?;
                self.frame().variables[*variable].insert(value).clone()
            }
            Node::Refused(why) => refuse!(self, "{why}"),
            _ => refuse!(self, "this is not supported in a kernel"),
        };
        self.frame().line = outer;
        Ok(value)
    }

    /// The values of a list of expressions, in which `*items` stands for a tuple's items.
    fn evaluate_all(&mut self, nodes: &[NodeId]) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for &node in nodes {
            match self.program.nodes[node].1 {
                Node::Starred(tuple) => match self.evaluate(tuple)? {
                    Value::Group(Group::Tuple(_), items) => values.extend(items),
                    other => refuse!(self, "* needs a tuple, not {}", self.type_of(&other)),
                },
                _ => values.push(self.evaluate(node)?),
            }
        }
        Ok(values)
    }

    fn variable(&mut self, variable: Variable) -> Result<Value> {
        let name = &self.frame().function.variables[variable];
        match self.frame().variables[variable].clone() {
            Some(Value::Conflict(a, b)) => {
                refuse!(self, "{name} can be {a} or {b} here, but a variable must have one type")
            }
            Some(value) => Ok(value),
            None => {
                let error = self.error(format!("{name} is read before it has a value"));
                Err(self.frame().unassigned.insert(error).clone())
            }
        }
    }

    /// `first and second`, or with `is_and` false, `first or second`.
    fn short_circuit(&mut self, first: NodeId, second: NodeId, is_and: bool) -> Result<Value> {
        let value = self.evaluate(first)?;
        let truth = self.truth(&value)?;
        let [yes, no] = self.split(truth);
        let (undecided, decided) = if is_and { (yes, no) } else { (no, yes) };
        self.join(decided);
        let mut ends = Vec::from_iter(self.suspend_with(value));
        if self.join(undecided)
            && let Some(value) = self.unless_unassigned(|this| this.evaluate(second))?
        {
            ends.extend(self.suspend_with(value));
        }
        self.join_results(ends)
    }

    pub(super) fn truth(&mut self, value: &Value) -> Result<Id> {
        Ok(match &self.as_item(value) {
            Value::Number(id) => self.code.cast(*id, Bool),
            Value::Complex(parts) => {
                let [real, imaginary] = parts.map(|part| self.code.cast(part, Bool));
                self.code.binary(Binary::Or, real, imaginary)
            }
            Value::Fixed(Fixed::Nothing) => self.code.truth(false),
            Value::Group(Group::Tuple(_), items) => self.code.truth(!items.is_empty()),
            _ => refuse!(self, "{} is neither true nor false", self.type_of(value)),
        })
    }

    /// A real number. `what` says what it is for.
    pub(super) fn real(&mut self, value: &Value, what: &str) -> Result<Id> {
        match self.as_item(value) {
            Value::Number(id) => Ok(id),
            _ => refuse!(self, "{what} must be a real number, not {}", self.type_of(value)),
        }
    }

    /// An integer or a boolean, as an `I64`.
    pub(super) fn whole(&mut self, value: &Value, what: &str) -> Result<Id> {
        match self.as_item(value) {
            Value::Number(id) if !self.code.dtype(id).is_float() => Ok(self.code.cast(id, I64)),
            _ => refuse!(self, "{what} must be an integer, not {}", self.type_of(value)),
        }
    }

    /// An integer that is known while compiling.
    pub(super) fn known(&mut self, value: &Value, what: &str) -> Result<i128> {
        let id = self.whole(value, what)?;
        self.code.integer_of(id).ok_or_else(|| {
            self.error(format!("{what} must be a constant, such as a number or a global variable"))
        })
    }

    fn attribute(&mut self, object: Value, name: &str) -> Result<Value> {
        let method = |object| Value::Group(Group::Method(name.to_owned()), vec![object]);
        Ok(match (&object, name) {
            (Value::Fixed(Fixed::Builtin(owner)), _) => {
                self.builtin_value(&format!("{owner}.{name}"))
            }
            (Value::Fixed(Fixed::Type(_)), "type") | (Value::Number(_), "real" | "value") => object,
            (Value::Fixed(Fixed::Type(dtype)), "itemsize") => {
                Value::Number(self.code.integer(dtype.size() as i64))
            }
            (&Value::Number(id), "imag") => Value::Number(self.code.like(id, 0)),
            (&Value::Complex([part, _]), "real") | (&Value::Complex([_, part]), "imag") => {
                Value::Number(part)
            }
            (Value::Number(_) | Value::Complex(_), "conjugate" | "view" | "item" | "bit_count") => {
                method(object)
            }
            (Value::Group(Group::Tuple(names), items), _)
                if names.iter().any(|field| field == name) =>
            {
                items[names.iter().take_while(|field| *field != name).count()].clone()
            }
            (Value::Group(Group::Range | Group::Slice, items), "start" | "stop" | "step") => {
                items[["start", "stop"].iter().take_while(|&&part| part != name).count()].clone()
            }
            (Value::Array(array), _) => {
                self.array_attribute(array, name).unwrap_or_else(|| method(object.clone()))
            }
            _ => refuse!(self, "{} has no attribute {name} in a kernel", self.type_of(&object)),
        })
    }
}
