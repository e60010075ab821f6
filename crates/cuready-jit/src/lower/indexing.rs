//! Reads and writes the items of arrays and tuples.

use cuready_expr::DType::{Bool, I64, U64};
use cuready_expr::{Binary, Compare};

use super::value::{Array, Fixed, Group, Type, Value};
use super::{Lowering, Result, refuse};
use crate::ir::{Bounds, Exit, Id, Op};
use crate::log::Message;

impl Lowering<'_> {
    pub(super) fn read(&mut self, container: &Value, index: &Value) -> Result<Value> {
        match container {
            Value::Array(array) => {
                let view = self.view(array, index)?;
                Ok(if view.shape.is_empty() { self.load(&view) } else { Value::Array(view) })
            }
            Value::Group(Group::Tuple(_), items) => self.tuple_item(items, index),
            _ => refuse!(self, "{} cannot be indexed", self.type_of(container)),
        }
    }

    pub(super) fn write(&mut self, container: &Value, index: &Value, value: Value) -> Result<()> {
        let Value::Array(array) = container else {
            refuse!(self, "{} has no items that can be assigned to", self.type_of(container));
        };
        let view = self.view(array, index)?;
        if !view.shape.is_empty() {
            return self
                .library("array_fill", &[Value::Array(view), value])
                .expect("the library can fill an array")
                .map(drop);
        }
        self.written.extend(&view.origins);
        self.accessed.extend(&view.origins);
        for (part, id) in self.convert(&value, view.dtype)?.leaves().into_iter().enumerate() {
            let address = self.part_address(&view, part);
            self.code.push(Op::Store(view.space), &[address, id], Bool);
        }
        Ok(())
    }

    /// An array with no axes, such as the result of a sum, stands for its one item.
    pub(super) fn as_item(&mut self, value: &Value) -> Value {
        match value {
            Value::Array(array) if array.shape.is_empty() => self.load(array),
            _ => value.clone(),
        }
    }

    fn part_address(&mut self, item: &Array<Id>, part: usize) -> Id {
        let address =
            self.code.with(Binary::Add, item.address, (part * item.dtype.part().size()) as i64);
        self.code.with_offset(address)
    }

    fn load(&mut self, item: &Array<Id>) -> Value {
        self.accessed.extend(&item.origins);
        let mut parts = 0..;
        Type::of_number(item.dtype).map(&mut |dtype| {
            let address = self.part_address(item, parts.next().unwrap_or_default());
            self.code.push(Op::Load(item.space), &[address], dtype)
        })
    }

    /// The part of an array that an index selects. One item is an array with no axes.
    pub(super) fn view(&mut self, array: &Array<Id>, index: &Value) -> Result<Array<Id>> {
        let (entries, ndim) = (index.items(), array.shape.len());
        let is_ellipsis =
            |entry: &Value| matches!(entry, Value::Fixed(Fixed::Builtin(name)) if name == "...");
        let named =
            entries.iter().filter(|entry| !entry.is_nothing() && !is_ellipsis(entry)).count();
        if named > ndim || entries.iter().filter(|entry| is_ellipsis(entry)).count() > 1 {
            refuse!(
                self,
                "{named} indexes are too many for {}",
                self.type_of(&Value::Array(array.clone()))
            );
        }
        let mut view = Array { shape: Vec::new(), strides: Vec::new(), ..array.clone() };
        let (mut axis, mut offset) = (0, self.code.integer(0));
        for entry in entries {
            // Only whole axes may follow the first that is kept, if the view is to be contiguous.
            let is_first_kept = view.shape.is_empty();
            if entry.is_nothing() {
                view.shape.push(self.code.integer(1));
                view.strides.push(self.code.integer(0));
                continue;
            } else if is_ellipsis(entry) {
                let axes = axis..axis + ndim - named;
                view.shape.extend(&array.shape[axes.clone()]);
                view.strides.extend(&array.strides[axes.clone()]);
                axis = axes.end;
                continue;
            }
            let (size, stride) = (array.shape[axis], array.strides[axis]);
            let position = if let Value::Group(Group::Slice, parts) = entry {
                let [start, length, step] = self.slice(parts, size)?;
                view.is_packed &=
                    self.code.integer_of(step) == Some(1) && (is_first_kept || length == size);
                view.shape.push(length);
                view.strides.push(self.code.binary(Binary::Mul, stride, step));
                start
            } else {
                view.is_packed &= is_first_kept;
                self.position(entry, size, axis)?
            };
            let distance = self.code.binary(Binary::Mul, position, stride);
            offset = self.code.binary(Binary::Add, offset, distance);
            axis += 1;
        }
        view.shape.extend(&array.shape[axis..]);
        view.strides.extend(&array.strides[axis..]);
        let bytes = self.code.with(Binary::Mul, offset, array.dtype.size() as i64);
        view.address = self.code.binary(Binary::Add, array.address, bytes);
        Ok(view)
    }

    /// An index counted from the start of its axis, and checked if the kernel checks indexes.
    fn position(&mut self, index: &Value, size: Id, axis: usize) -> Result<Id> {
        let is_unsigned = matches!(*index, Value::Number(id) if self.code.bounds(id).low >= 0);
        let index = self.whole(index, "an index")?;
        if !self.checks() {
            return Ok(if is_unsigned { index } else { self.wrapped(index, size) });
        }
        // One comparison settles the usual case, since a negative index is huge as an unsigned one.
        let is_outside = self.is_outside(index, size);
        if self.code.bits_of(is_outside) == Some(0) {
            return Ok(index);
        }
        let message = Message::Index(axis, self.place());
        if is_unsigned {
            self.fail_if(is_outside, message, [index, size]);
            return Ok(index);
        }
        let ([rare, usual], after) = (self.code.branch(is_outside), self.code.new_block());
        self.code.kernel.blocks[rare].is_rare = true;
        self.code.current = Some(rare);
        let wrapped = self.wrapped(index, size);
        let is_outside = self.is_outside(wrapped, size);
        self.fail_if(is_outside, message, [index, size]);
        self.code.end(Exit::Jump(after, vec![wrapped]));
        self.code.kernel.blocks[usual].exit = Exit::Jump(after, vec![index]);
        self.code.current = Some(after);
        Ok(self.code.parameter(after, I64))
    }

    fn is_outside(&mut self, index: Id, size: Id) -> Id {
        let [index, size] = [index, size].map(|id| self.code.cast(id, U64));
        self.code.compare(Compare::Ge, index, size)
    }

    /// Counts a negative index from the end.
    fn wrapped(&mut self, index: Id, size: Id) -> Id {
        let (is_negative, zero) =
            (self.code.compare_with(Compare::Lt, index, 0), self.code.integer(0));
        let extra = self.code.select(is_negative, size, zero);
        let (wrapped, known) =
            (self.code.binary(Binary::Add, index, extra), self.code.bounds(index));
        self.code.assume(wrapped, known.union(self.code.bounds(size)))
    }

    /// A slice's start, length and step on an axis.
    fn slice(&mut self, parts: &[Value], size: Id) -> Result<[Id; 3]> {
        let mut given = |part: &Value| {
            (!part.is_nothing()).then(|| self.whole(part, "a slice's bound")).transpose()
        };
        let (start, stop, step) = (given(&parts[0])?, given(&parts[1])?, given(&parts[2])?);
        let step = step.unwrap_or_else(|| self.code.integer(1));
        let is_endless = self.code.compare_with(Compare::Eq, step, 0);
        self.raise_if(is_endless, "ValueError", "the step of a slice must not be zero");

        let is_down = self.code.compare_with(Compare::Lt, step, 0);
        let shift = self.code.cast(is_down, I64);
        let (least, most) =
            (self.code.with(Binary::Mul, shift, -1), self.code.binary(Binary::Sub, size, shift));
        let mut bound = |given: Option<Id>, [down, up]: [Id; 2]| match given {
            None => self.code.select(is_down, down, up),
            Some(given) => {
                let wrapped = self.wrapped(given, size);
                let above = self.code.binary(Binary::Max, wrapped, least);
                self.code.binary(Binary::Min, above, most)
            }
        };
        let (start, stop) = (bound(start, [most, least]), bound(stop, [least, most]));
        if [start, step].map(|id| self.code.integer_of(id)) == [Some(0), Some(1)] {
            return Ok([start, stop, step]);
        }
        let length = self.range_length([start, stop, step]);
        Ok([start, self.code.assume(length, Bounds::new(0, self.code.bounds(size).high)), step])
    }

    fn tuple_item(&mut self, items: &[Value], index: &Value) -> Result<Value> {
        let count = self.code.integer(items.len() as i64);
        if let Value::Group(Group::Slice, parts) = index {
            let [Some(start), Some(length), Some(step)] =
                self.slice(parts, count)?.map(|id| self.code.integer_of(id))
            else {
                refuse!(self, "a slice of a tuple must have constant bounds");
            };
            return Ok(Value::tuple(
                (0..length).map(|nth| items[(start + nth * step) as usize].clone()).collect(),
            ));
        }
        let given = self.whole(index, "an index")?;
        let wrapped = self.wrapped(given, count);
        if let Some(place) = self.code.integer_of(wrapped) {
            let item = usize::try_from(place).ok().and_then(|place| items.get(place)).cloned();
            return item.ok_or_else(|| {
                self.error(format!(
                    "the index is out of range for a tuple of {} items",
                    items.len()
                ))
            });
        }
        let joint = items.iter().map(|item| self.type_of(item)).reduce(|a, b| a.join(&b));
        let Some(joint) = joint.filter(|joint| !matches!(joint, Type::Conflict(..))) else {
            refuse!(self, "only a constant can index a tuple whose items have different types");
        };
        let (position, mut chosen) =
            (self.position(index, count, 0)?, self.widen(&items[0], &joint));
        for (place, item) in items.iter().enumerate().skip(1) {
            let is_it = self.code.compare_with(Compare::Eq, position, place as i64);
            let mut leaves = self.widen(item, &joint).leaves().into_iter();
            chosen = chosen.map(&mut |before| {
                self.code.select(is_it, leaves.next().unwrap_or(before), before)
            });
        }
        Ok(chosen)
    }
}
