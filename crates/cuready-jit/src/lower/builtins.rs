//! Python's built-in functions, and the methods of numbers.

use cuready_expr::DType::{Bool, I32, I64, U64};
use cuready_expr::promotion::{common, complex};
use cuready_expr::{Binary, Compare, Unary};

use super::calls::Keywords;
use super::value::{Fixed, Group, Value};
use super::{Lowering, Result, refuse};
use crate::ir::{Bounds, Op};
use crate::syntax::NodeId;

/// The parameters of the functions that can be given arguments by name.
fn parameters(name: &str) -> &'static [&'static str] {
    match name {
        "cuda.shared.array" | "cuda.local.array" => &["shape", "dtype", "alignment"],
        "cuda.grid" | "cuda.gridsize" => &["ndim"],
        "cuda.syncwarp" => &["mask"],
        "enumerate" => &["iterable", "start"],
        "round" => &["number", "ndigits"],
        _ => &[],
    }
}

fn is_tuple(value: &Value) -> bool {
    matches!(value, Value::Group(Group::Tuple(_), _))
}

impl Lowering<'_> {
    pub(super) fn builtin(
        &mut self,
        node: NodeId,
        name: &str,
        mut arguments: Vec<Value>,
        mut keywords: Keywords,
    ) -> Result<Value> {
        for parameter in parameters(name).iter().skip(arguments.len()) {
            let Some(place) = keywords.iter().position(|(keyword, _)| keyword == parameter) else {
                break;
            };
            arguments.push(keywords.remove(place).1);
        }
        if let Some((keyword, _)) = keywords.first() {
            refuse!(self, "{name} cannot be given {keyword} by name in a kernel");
        }
        if Unary::named(name).is_some()
            || Binary::named(name).is_some()
            || Compare::named(name).is_some()
        {
            return self.operation(name, arguments);
        }
        let result = match name.strip_prefix("cuda.") {
            Some(name) => self.intrinsic(node, name, &arguments)?,
            None => self.python_builtin(name, &arguments)?,
        };
        result.ok_or_else(|| self.no_such_call(name, &arguments))
    }

    pub(super) fn no_such_call(&self, name: &str, arguments: &[Value]) -> super::CompileError {
        let types: Vec<_> =
            arguments.iter().map(|argument| self.type_of(argument).to_string()).collect();
        self.error(format!(
            "{name} is not supported in a kernel with the arguments ({})",
            types.join(", ")
        ))
    }

    fn python_builtin(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let group = |group, items: &[Value]| Value::Group(group, items.to_vec());
        Ok(Some(match (name, arguments) {
            ("len", [iterable]) => Value::Number(self.length(iterable)?),
            ("range", [_] | [_, _] | [_, _, _]) => {
                let given =
                    arguments.iter().map(|argument| self.whole(argument, "an argument of range"));
                let mut numbers = given.collect::<Result<Vec<_>>>()?;
                if numbers.len() == 1 {
                    numbers.insert(0, self.code.integer(0));
                }
                numbers.resize(3, self.code.integer(1));
                let is_endless = self.code.compare_with(Compare::Eq, numbers[2], 0);
                self.raise_if(is_endless, "ValueError", "the step of a range must not be zero");
                group(Group::Range, Value::numbers(&numbers).items())
            }
            ("slice", [_, _, _]) => group(Group::Slice, arguments),
            // A loop over a tuple is unrolled, which lets its items have different types.
            ("zip", [_, ..]) | ("reversed", [_]) if arguments.iter().all(is_tuple) => self
                .as_tuple(&group(
                    if name == "zip" { Group::Zip } else { Group::Reversed },
                    arguments,
                ))?,
            ("zip", _) => group(Group::Zip, arguments),
            ("reversed", [_]) => group(Group::Reversed, arguments),
            ("enumerate", [iterable, start @ ..]) if start.len() < 2 => {
                let zero = Value::Number(self.code.integer(0));
                let start = self.whole(start.first().unwrap_or(&zero), "the start")?;
                let numbered = group(Group::Enumerate, &[iterable.clone(), Value::Number(start)]);
                if is_tuple(iterable) { self.as_tuple(&numbered)? } else { numbered }
            }
            ("min" | "max", [array @ Value::Array(_)]) => self.method(name, vec![array.clone()])?,
            ("min" | "max", [first, ..]) => {
                let items = if arguments.len() == 1 { first.items() } else { arguments };
                let numbers =
                    items.iter().map(|item| self.real(item, &format!("an argument of {name}")));
                let numbers = numbers.collect::<Result<Vec<_>>>()?;
                return Ok(numbers
                    .into_iter()
                    .reduce(|a, b| self.extreme(name == "min", [a, b], false))
                    .map(Value::Number));
            }
            ("round", &[Value::Number(number)]) => {
                let rounded = self.unary(Unary::Round, number).unwrap_or(number);
                Value::Number(self.code.cast(rounded, I64))
            }
            ("round", [_, _]) => return self.library("round_to", arguments).transpose(),
            ("complex", &[Value::Number(real), Value::Number(imaginary)]) => {
                let joint = common(self.code.dtype(real), self.code.dtype(imaginary));
                self.construct(
                    complex(if joint.is_float() { joint } else { cuready_expr::DType::F64 }),
                    arguments,
                )?
            }
            ("complex", [Value::Complex(_)]) => arguments[0].clone(),
            ("complex", _) => self.construct(cuready_expr::DType::C128, arguments)?,
            ("is", [a, b]) if matches!(a, Value::Fixed(_)) || matches!(b, Value::Fixed(_)) => {
                Value::Number(self.code.truth(a == b))
            }
            ("is", &[Value::Number(a), Value::Number(b)]) => {
                Value::Number(self.compare(Compare::Eq, a, b))
            }
            ("contains", [Value::Group(Group::Tuple(_), items), value]) => {
                let mut any = self.code.truth(false);
                for item in items {
                    let Some(is_equal) = self.compare_values(Compare::Eq, value, item) else {
                        return Ok(None);
                    };
                    any = self.code.binary(Binary::Or, any, is_equal);
                }
                Value::Number(any)
            }
            ("type", [value]) => {
                return Ok(self
                    .type_of(value)
                    .dtype()
                    .map(|dtype| Value::Fixed(Fixed::Type(dtype))));
            }
            ("ndim", [value]) => {
                let ndim = match value {
                    Value::Array(array) => array.shape.len(),
                    _ => usize::from(is_tuple(value)),
                };
                Value::Number(self.code.integer(ndim as i64))
            }
            ("print", _) => self.print(arguments)?,
            _ => return Ok(None),
        }))
    }

    /// The items of an iterator whose length is constant.
    fn as_tuple(&mut self, iterator: &Value) -> Result<Value> {
        let length = self.length(iterator)?;
        let count = self.known(&Value::Number(length), "the length")?;
        let item = |index| {
            let index = self.code.integer(index as i64);
            self.nth(iterator, index)
        };
        Ok(Value::tuple((0..count).map(item).collect::<Result<_>>()?))
    }

    /// `popc`, `clz` and `ffs`, which count the bits of an integer as wide as its type.
    pub(super) fn count_bits(&mut self, name: &str, value: &Value) -> Option<Value> {
        let (&Value::Number(id), code) = (value, &mut self.code) else { return None };
        let dtype = Some(code.dtype(id)).filter(|dtype| dtype.is_integer())?;
        let unsigned = code.cast(id, dtype.bits_type());
        let word = code.cast(unsigned, U64);
        let mut count = |op, word| {
            let count = code.push(op, &[word], I32);
            code.assume(count, Bounds::new(0, 64));
            code.cast(count, I64)
        };
        let count = match name {
            "popc" => count(Op::CountOnes, word),
            "clz" => {
                let zeros = count(Op::LeadingZeros, word);
                code.with(Binary::Sub, zeros, 64 - 8 * dtype.size() as i64)
            }
            _ => {
                let before = code.with(Binary::Sub, word, 1);
                let up_to_lowest = code.binary(Binary::Xor, word, before);
                let count = code.push(Op::CountOnes, &[up_to_lowest], I32);
                let (has_bits, none) = (code.cast(word, Bool), code.like(count, 0));
                code.select(has_bits, count, none)
            }
        };
        Some(Value::Number(code.cast(count, I32)))
    }

    /// Calls a method, whose object is the first argument.
    pub(super) fn method(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        let result = match (name, &arguments[..]) {
            ("conjugate" | "item", [Value::Number(_)]) | ("item", [Value::Complex(_)]) => {
                Some(arguments[0].clone())
            }
            ("conjugate", &[Value::Complex([real, imaginary])]) => {
                Some(Value::Complex([real, self.code.unary(Unary::Neg, imaginary)]))
            }
            ("bit_count", &[Value::Number(id)]) => self
                .unary(Unary::Abs, id)
                .and_then(|size| self.count_bits("popc", &Value::Number(size))),
            ("view", &[Value::Number(id), Value::Fixed(Fixed::Type(dtype))]) => {
                let from = self.code.dtype(id);
                let is_possible = from.size() == dtype.size()
                    && !dtype.is_complex()
                    && ![from, dtype].contains(&Bool);
                is_possible.then(|| Value::Number(self.code.reinterpret(id, dtype)))
            }
            (_, [Value::Array(array), rest @ ..]) => match self.array_method(array, name, rest)? {
                None => self.library(&format!("array_{name}"), &arguments).transpose()?,
                view => view,
            },
            _ => None,
        };
        result.ok_or_else(|| self.no_such_call(&format!("the method {name}"), &arguments))
    }
}
