//! Statements, other than loops.

use super::value::{Group, Value};
use super::{Lowering, Result, refuse};
use crate::syntax::{Node, NodeId, RESULT};

/// Inlining multiplies a kernel's size, so a chain of calls could otherwise fill the memory.
const MAX_INSTRUCTIONS: usize = 4 << 20;

impl Lowering<'_> {
    /// Compiles statements, up to the first that cannot be reached.
    pub(super) fn statements(&mut self, nodes: &[NodeId]) -> Result<()> {
        for &node in nodes {
            if self.code.current.is_none() {
                break;
            }
            if self.code.kernel.instructions.len() > MAX_INSTRUCTIONS {
                refuse!(self, "the kernel is too large once its device functions are inlined");
            }
            self.unless_unassigned(|this| this.statement(node))?;
        }
        Ok(())
    }

    fn statement(&mut self, node: NodeId) -> Result<()> {
        let (line, kind) = &self.program.nodes[node];
        self.frame().line = *line;
        match kind {
            Node::Assign(targets, value) => {
                let value = self.evaluate(*value)?;
                targets.iter().try_for_each(|&target| self.assign(target, value.clone()))?;
            }
            Node::Update(target, operation, value) => self.update(*target, operation, *value)?,
            Node::If(condition, yes, no) => {
                let mut ends = Vec::new();
                for (paths, body) in self.test(*condition)?.into_iter().zip([yes, no]) {
                    self.join(paths);
                    self.statements(body)?;
                    ends.extend(self.suspend());
                }
                self.join(ends);
            }
            Node::While(condition, parts) => self.while_loop(*condition, parts)?,
            Node::For(target, iterable, counter, parts) => {
                self.for_loop([*target, *iterable], *counter, parts)?
            }
            Node::Break | Node::Continue => {
                let path = self.suspend();
                let exits =
                    self.frame().loops.last_mut().expect("Python allows these only in a loop");
                if matches!(kind, Node::Break) { &mut exits.breaks } else { &mut exits.continues }
                    .extend(path);
            }
            Node::Return(value) => {
                let result = self.evaluate(*value)?;
                self.check_result(&result)?;
                self.leave(Some(result));
            }
            Node::Raise(class, text) => self.raise(class, text),
            _ => drop(self.evaluate(node)?),
        }
        Ok(())
    }

    /// Ends the current path through a function.
    pub(super) fn leave(&mut self, result: Option<Value>) {
        if let Some(mut path) = self.suspend() {
            path.variables.fill(None);
            path.variables[RESULT] = result;
            self.frame().returns.push(path);
        }
    }

    pub(super) fn assign(&mut self, target: NodeId, value: Value) -> Result<()> {
        match &self.program.nodes[target].1 {
            &Node::Variable(variable) => self.frame().variables[variable] = Some(value),
            &Node::Subscript(container, index) => {
                let (container, index) = (self.evaluate(container)?, self.evaluate(index)?);
                self.write(&container, &index, value)?;
            }
            Node::Tuple(targets, _) => {
                let items = self.unpack(value, targets.len())?;
                targets
                    .iter()
                    .zip(items)
                    .try_for_each(|(&target, item)| self.assign(target, item))?;
            }
            Node::Refused(why) => refuse!(self, "{why}"),
            _ => refuse!(
                self,
                "a kernel can assign only to its own variables and to the items of arrays"
            ),
        }
        Ok(())
    }

    fn unpack(&mut self, value: Value, count: usize) -> Result<Vec<Value>> {
        match value {
            Value::Group(Group::Tuple(_), items) if items.len() == count => Ok(items),
            Value::Array(ref array) if !array.shape.is_empty() => {
                let differs =
                    self.code.compare_with(cuready_expr::Compare::Ne, array.shape[0], count as i64);
                self.raise_if(
                    differs,
                    "ValueError",
                    &format!("the array does not have {count} items to unpack"),
                );
                let item = |index| {
                    let index = self.code.integer(index as i64);
                    self.nth(&value, index)
                };
                (0..count).map(item).collect()
            }
            _ => {
                refuse!(self, "{} cannot be unpacked into {count} variables", self.type_of(&value))
            }
        }
    }

    /// `target += value` and the like, which evaluates the target's parts only once.
    fn update(&mut self, target: NodeId, operation: &str, value: NodeId) -> Result<()> {
        let (old, place) = match self.program.nodes[target].1 {
            Node::Subscript(container, index) => {
                let (container, index) = (self.evaluate(container)?, self.evaluate(index)?);
                (self.read(&container, &index)?, Some((container, index)))
            }
            _ => (self.evaluate(target)?, None),
        };
        let mut operands = vec![old.clone(), self.evaluate(value)?];
        if matches!(old, Value::Array(_)) {
            operands.push(old);
            return self.operation(operation, operands).map(drop);
        }
        let new = self.operation(operation, operands)?;
        match place {
            Some((container, index)) => self.write(&container, &index, new),
            None => self.assign(target, new),
        }
    }
}
