//! Paths through a function, and how its variables get one type and one value where paths meet.

use super::value::{Type, Value};
use super::{Lowering, Result};
use crate::ir::{BlockId, Exit, Id, Op, Space};
use crate::syntax::{Node, NodeId, RESULT, Variable};

/// The value of each of a function's variables, if it has one.
pub type Variables = Vec<Option<Value>>;

/// A block that has not been ended yet, and the variables at its end.
pub struct Path {
    pub block: BlockId,
    pub variables: Variables,
}

impl Lowering<'_> {
    /// Leaves the current path, to be taken up or joined later.
    pub(super) fn suspend(&mut self) -> Option<Path> {
        let block = self.code.current.take()?;
        Some(Path { block, variables: self.frame().variables.clone() })
    }

    pub(super) fn resume(&mut self, path: Path) {
        self.code.current = Some(path.block);
        self.frame().variables = path.variables;
    }

    /// Splits the current path into those on which a boolean is true and false.
    pub(super) fn split(&mut self, condition: Id) -> [Vec<Path>; 2] {
        match self.code.bits_of(condition) {
            Some(0) => [Vec::new(), self.suspend().into_iter().collect()],
            Some(_) => [self.suspend().into_iter().collect(), Vec::new()],
            None => self
                .code
                .branch(condition)
                .map(|block| vec![Path { block, variables: self.frame().variables.clone() }]),
        }
    }

    /// The paths on which an expression is true, and those on which it is false.
    pub(super) fn test(&mut self, node: NodeId) -> Result<[Vec<Path>; 2]> {
        match self.program.nodes[node].1 {
            Node::Not(operand) => self.test(operand).map(|[yes, no]| [no, yes]),
            ref both @ (Node::And(first, second) | Node::Or(first, second)) => {
                let undecided = usize::from(matches!(both, Node::Or(..)));
                let mut paths = self.test(first)?;
                if self.join(std::mem::take(&mut paths[undecided])) {
                    for (all, more) in paths.iter_mut().zip(self.test(second)?) {
                        all.extend(more);
                    }
                }
                Ok(paths)
            }
            _ => {
                let Some(value) = self.unless_unassigned(|this| this.evaluate(node))? else {
                    return Ok(Default::default());
                };
                let condition = self.truth(&value)?;
                Ok(self.split(condition))
            }
        }
    }

    /// Goes on from where these paths meet, and returns whether there are any.
    pub(super) fn join(&mut self, mut paths: Vec<Path>) -> bool {
        if paths.len() < 2 {
            return paths.pop().map(|path| self.resume(path)).is_some();
        }
        let (meeting, mut variables) = (self.code.new_block(), paths[0].variables.clone());
        let mut arguments = vec![Vec::new(); paths.len()];
        for (variable, joined) in variables.iter_mut().enumerate() {
            if paths.iter().all(|path| path.variables[variable] == *joined) {
                continue;
            }
            let wanted = self.joined_type(&paths, variable).expect("some path has a value");
            let leaves: Vec<_> =
                paths.iter().map(|path| self.supply(path, variable, &wanted)).collect();
            let mut places = 0..;
            *joined = Some(wanted.map(&mut |dtype| {
                let place = places.next().unwrap_or_default();
                let supplied: Vec<_> = leaves.iter().map(|leaves| leaves[place]).collect();
                if supplied.iter().all(|&id| id == supplied[0]) {
                    return supplied[0];
                }
                arguments.iter_mut().zip(&supplied).for_each(|(list, &id)| list.push(id));
                let parameter = self.code.parameter(meeting, dtype);
                let bounds =
                    supplied.iter().map(|&id| self.code.bounds(id)).reduce(|a, b| a.union(b));
                bounds.map_or(parameter, |bounds| self.code.assume(parameter, bounds))
            }));
        }
        for (path, arguments) in paths.iter().zip(arguments) {
            self.code.current = Some(path.block);
            self.code.end(Exit::Jump(meeting, arguments));
        }
        self.resume(Path { block: meeting, variables });
        true
    }

    pub(super) fn joined_type<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a Path>,
        variable: Variable,
    ) -> Option<Type> {
        let values = paths.into_iter().filter_map(|path| path.variables[variable].as_ref());
        values.map(|value| self.type_of(value)).reduce(|a, b| a.join(&b))
    }

    /// Converts a variable at the end of a path, and returns its leaves. As in Numba, a variable
    /// that has no value there counts as zero.
    pub(super) fn supply(&mut self, path: &Path, variable: Variable, wanted: &Type) -> Vec<Id> {
        self.code.current = Some(path.block);
        match &path.variables[variable] {
            Some(value) => self.widen(value, wanted).leaves(),
            None => wanted.leaves().into_iter().map(|dtype| self.code.constant(dtype, 0)).collect(),
        }
    }

    /// Converts a value to a type that its own was [joined](Type::join) into.
    pub(super) fn widen(&mut self, value: &Value, wanted: &Type) -> Value {
        match (value, wanted) {
            (_, Type::Conflict(a, b)) => Value::Conflict(a.clone(), b.clone()),
            (&Value::Number(id), &Type::Number(dtype)) => Value::Number(self.code.cast(id, dtype)),
            (&Value::Number(id), &Type::Complex([part, _])) => {
                Value::Complex([self.code.cast(id, part), self.code.constant(part, 0)])
            }
            (Value::Complex(parts), &Type::Complex([part, _])) => {
                Value::Complex(parts.map(|id| self.code.cast(id, part)))
            }
            (Value::Group(group, items), Type::Group(_, types)) => {
                let items = items.iter().zip(types).map(|(item, wanted)| self.widen(item, wanted));
                Value::Group(group.clone(), items.collect())
            }
            (Value::Array(array), Type::Array(wanted)) => {
                let mut array = array.clone();
                if array.space != wanted.space && array.space != Space::Global {
                    array.address = self.code.push(
                        Op::ToGeneric(array.space),
                        &[array.address],
                        wanted.address,
                    );
                }
                (array.space, array.is_packed) = (wanted.space, wanted.is_packed);
                array.origins.clone_from(&wanted.origins);
                Value::Array(array)
            }
            _ => value.clone(),
        }
    }

    /// Leaves the current path with a value for [`Lowering::join_results`].
    pub(super) fn suspend_with(&mut self, result: Value) -> Option<Path> {
        let mut path = self.suspend()?;
        path.variables[RESULT] = Some(result);
        Some(path)
    }

    /// Joins paths, and returns the value that they were left with.
    pub(super) fn join_results(&mut self, paths: Vec<Path>) -> Result<Value> {
        if !self.join(paths) {
            // The rest of the statement still needs a block, though nothing leads there.
            self.code.current = Some(self.code.new_block());
        }
        match self.frame().variables[RESULT].take() {
            Some(Value::Conflict(a, b)) => {
                Err(self.error(format!("this can give {a} or {b}, but must have one type")))
            }
            result => Ok(result.unwrap_or(Value::NOTHING)),
        }
    }
}
