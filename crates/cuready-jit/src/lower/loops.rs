//! `while` and `for`. A variable's type at the top of a loop must also hold what the body assigns to
//! it, so the body is compiled again until no type widens.

use cuready_expr::DType::I64;
use cuready_expr::{Binary, Compare, Unary};

use super::flow::Path;
use super::unroll::CountedLoop;
use super::value::{Group, Type, Value};
use super::{Lowering, Result, Target, refuse};
use crate::ir::{Bounds, Exit, Id, Op};
use crate::syntax::{Loop, NodeId, Variable};

/// Nested loops with no more rounds than this in all need not look for Ctrl-C.
const SHORT: i128 = 1 << 10;

/// The paths that leave a loop's body early.
#[derive(Default)]
pub struct Exits {
    pub breaks: Vec<Path>,
    pub continues: Vec<Path>,
}

/// Where the paths through one round of a loop go.
#[derive(Default)]
struct Round {
    again: Vec<Path>,
    done: Vec<Path>,
    breaks: Vec<Path>,
}

impl Lowering<'_> {
    /// Compiles a loop from the current path. `round` starts at the loop's top.
    fn repeat(
        &mut self,
        assigned: &[Variable],
        mut round: impl FnMut(&mut Self) -> Result<Round>,
    ) -> Result<Round> {
        let Some(entry) = self.suspend() else { return Ok(Round::default()) };
        let mut types: Vec<_> =
            assigned.iter().map(|&variable| self.joined_type([&entry], variable)).collect();
        let (failures, returns) = (self.failures.len(), self.frame().returns.len());
        let unassigned = self.frame().unassigned.clone();
        loop {
            let (top, mut variables) = (self.code.new_block(), entry.variables.clone());
            for (&variable, wanted) in assigned.iter().zip(&types) {
                variables[variable] = wanted
                    .as_ref()
                    .map(|wanted| wanted.map(&mut |dtype| self.code.parameter(top, dtype)));
            }
            self.resume(Path { block: top, variables });
            let paths = round(self)?;
            let widen = |(&variable, known): (_, &Option<Type>)| {
                known
                    .clone()
                    .into_iter()
                    .chain(self.joined_type(&paths.again, variable))
                    .reduce(|a, b| a.join(&b))
            };
            let widened: Vec<_> = assigned.iter().zip(&types).map(widen).collect();
            if widened == types {
                for path in paths.again.iter().chain([&entry]) {
                    let typed = assigned
                        .iter()
                        .zip(&types)
                        .filter_map(|(&variable, wanted)| Some((variable, wanted.as_ref()?)));
                    let arguments = typed
                        .flat_map(|(variable, wanted)| self.supply(path, variable, wanted))
                        .collect();
                    self.code.current = Some(path.block);
                    self.code.end(Exit::Jump(top, arguments));
                }
                return Ok(paths);
            }
            // Nothing leads to the blocks of this attempt, so they are dropped at the end.
            types = widened;
            self.failures.truncate(failures);
            self.frame().returns.truncate(returns);
            self.frame().unassigned.clone_from(&unassigned);
        }
    }

    /// Does `work`, but in a loop only gives up the current path if that reads a variable which has
    /// no value. Another path may assign one, which the loop's next attempt will then know of.
    pub(super) fn unless_unassigned<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        let (depth, is_in_loop) = (self.frames.len(), !self.frame().loops.is_empty());
        match work(self) {
            Err(error)
                if is_in_loop
                    && self.frames.len() == depth
                    && self.frame().unassigned.as_ref() == Some(&error) =>
            {
                self.code.current = None;
                Ok(None)
            }
            done => done.map(Some),
        }
    }

    /// Compiles a loop's body, joins the paths that go on to the next round, and returns the breaks.
    fn body(&mut self, statements: &[NodeId]) -> Result<Vec<Path>> {
        self.frame().loops.push(Exits::default());
        self.statements(statements)?;
        let Exits { breaks, mut continues } = self.frame().loops.pop().unwrap_or_default();
        continues.extend(self.suspend());
        self.join(continues);
        Ok(breaks)
    }

    fn finish_loop(
        &mut self,
        Round { done, mut breaks, .. }: Round,
        otherwise: &[NodeId],
    ) -> Result<()> {
        if self.frame().loops.is_empty()
            && let Some(error) = self.frame().unassigned.take()
        {
            return Err(error);
        }
        self.join(done);
        self.statements(otherwise)?;
        breaks.extend(self.suspend());
        self.join(breaks);
        Ok(())
    }

    /// Lets Ctrl-C, or another thread's failure, end a loop on the CPU.
    fn check_for_stop(&mut self) {
        if self.target == Target::Cpu {
            let is_stopped = self.code.push(Op::IsStopped, &[], cuready_expr::DType::Bool);
            let [stopped, going] = self.code.branch(is_stopped);
            self.code.kernel.blocks[stopped].exit = Exit::Fail;
            self.code.kernel.blocks[stopped].is_rare = true;
            self.code.current = Some(going);
        }
    }

    pub(super) fn while_loop(&mut self, condition: NodeId, parts: &Loop) -> Result<()> {
        let paths = self.repeat(&parts.assigned, |this| {
            this.check_for_stop();
            let [yes, done] = this.test(condition)?;
            this.join(yes);
            let breaks = this.body(&parts.body)?;
            Ok(Round { again: this.suspend().into_iter().collect(), done, breaks })
        })?;
        self.finish_loop(paths, &parts.otherwise)
    }

    pub(super) fn for_loop(
        &mut self,
        [target, iterable]: [NodeId; 2],
        counter: Variable,
        parts: &Loop,
    ) -> Result<()> {
        let paths = match self.evaluate(iterable)? {
            // Its items may have different types, so the body is repeated for each.
            Value::Group(Group::Tuple(_), items) => {
                let mut breaks = Vec::new();
                for item in items {
                    if self.code.current.is_some() {
                        self.assign(target, item)?;
                        breaks.extend(self.body(&parts.body)?);
                    }
                }
                Round { done: self.suspend().into_iter().collect(), breaks, ..Round::default() }
            }
            range @ Value::Group(Group::Range, _) => {
                self.count(&range.leaves(), (target, counter), parts, |_, index| {
                    Ok(Value::Number(index))
                })?
            }
            iterable => {
                let range = [self.code.integer(0), self.length(&iterable)?, self.code.integer(1)];
                self.count(&range, (target, counter), parts, |this, index| {
                    this.nth(&iterable, index)
                })?
            }
        };
        self.finish_loop(paths, &parts.otherwise)
    }

    /// A loop over a range. It tests before the first round and after each.
    fn count(
        &mut self,
        range: &[Id],
        (target, counter): (NodeId, Variable),
        parts: &Loop,
        item: impl Fn(&mut Self, Id) -> Result<Value>,
    ) -> Result<Round> {
        let &[start, stop, step] = range else { unreachable!("a range has three numbers") };
        let [first, last, direction] = [start, stop, step].map(|id| self.code.bounds(id));
        let bounds = match direction {
            Bounds { low: 0.., .. } => Bounds::new(first.low, last.high - 1),
            Bounds { high: ..=0, .. } => Bounds::new(last.low + 1, first.high),
            _ => first.union(last),
        };
        let has_rounds = self.is_before(start, stop, step);
        let [entered, skipped] = self.split(has_rounds);
        self.join(entered);
        self.frame().variables[counter] = Some(Value::Number(start));
        let (outer, rounds) = (self.rounds, self.rounds * (bounds.high - bounds.low + 1));
        self.rounds = if rounds > SHORT { 1 } else { rounds };
        self.most_rounds = self.most_rounds.max(self.rounds);
        let (entry, returns, mut top) = (self.code.current, self.frame().returns.len(), None);
        let mut paths = self.repeat(&parts.assigned, |this| {
            let index = this.frame().variables[counter].take().map(|value| value.leaves()[0]);
            let index = this.code.assume(index.expect("the loop assigns its counter"), bounds);
            if direction.low >= 0 {
                this.counters.insert(index, stop);
            }
            top = this.code.current.map(|top| (top, index));
            if rounds > SHORT {
                this.check_for_stop();
            }
            let item = item(this, index)?;
            this.assign(target, item)?;
            let breaks = this.body(&parts.body)?;
            if this.code.current.is_none() {
                return Ok(Round { breaks, ..Round::default() });
            }
            let next = this.code.binary(Binary::Add, index, step);
            let mut goes_on = this.is_before(next, stop, step);
            if !Bounds::after(Binary::Add, bounds, direction).is_some_and(|exact| exact.fits(I64)) {
                let has_not_wrapped = this.is_before(index, next, step);
                goes_on = this.code.binary(Binary::And, goes_on, has_not_wrapped);
            }
            let [mut again, done] = this.split(goes_on);
            again.iter_mut().for_each(|path| path.variables[counter] = Some(Value::Number(next)));
            Ok(Round { again, done, breaks })
        })?;
        self.rounds = outer;
        let has_one_exit = paths.breaks.is_empty() && self.frame().returns.len() == returns;
        if let (true, Some(entry), Some((top, counter)), [again], [done]) =
            (has_one_exit, entry, top, &paths.again[..], &paths.done[..])
        {
            let (again, done) = (again.block, done.block);
            self.unroll(&CountedLoop {
                entry,
                top,
                again,
                done,
                counter,
                range: [start, stop, step],
            });
        }
        paths.done.extend(skipped);
        Ok(paths)
    }

    /// Whether a counter has yet to reach its stop. With a step of 0 it never has to.
    fn is_before(&mut self, index: Id, stop: Id, step: Id) -> Id {
        let code = &mut self.code;
        let (is_up, is_down) =
            (code.compare_with(Compare::Gt, step, 0), code.compare_with(Compare::Lt, step, 0));
        let (is_below, is_above) =
            (code.compare(Compare::Lt, index, stop), code.compare(Compare::Gt, index, stop));
        let never = code.truth(false);
        let downward = code.select(is_down, is_above, never);
        code.select(is_up, is_below, downward)
    }

    /// The number of values from `start` to `stop`.
    pub(super) fn range_length(&mut self, [start, stop, step]: [Id; 3]) -> Id {
        let code = &mut self.code;
        let short = code.binary(Binary::Sub, start, stop);
        let rounded = code.binary(Binary::FloorDiv, short, step);
        let count = code.unary(Unary::Neg, rounded);
        code.with(Binary::Max, count, 0)
    }

    pub(super) fn length(&mut self, iterable: &Value) -> Result<Id> {
        Ok(match iterable {
            Value::Array(array) if !array.shape.is_empty() => array.shape[0],
            Value::Group(Group::Tuple(_), items) => self.code.integer(items.len() as i64),
            Value::Group(Group::Range, _) => {
                let numbers = iterable.leaves();
                self.range_length([numbers[0], numbers[1], numbers[2]])
            }
            Value::Group(Group::Enumerate | Group::Reversed, inner) => self.length(&inner[0])?,
            Value::Group(Group::Zip, all) => {
                let lengths =
                    all.iter().map(|inner| self.length(inner)).collect::<Result<Vec<_>>>()?;
                let shortest =
                    lengths.into_iter().reduce(|a, b| self.code.binary(Binary::Min, a, b));
                shortest.unwrap_or_else(|| self.code.constant(I64, 0))
            }
            _ => {
                refuse!(self, "{} has no length, and cannot be looped over", self.type_of(iterable))
            }
        })
    }

    /// An item of something that has a [length](Self::length).
    pub(super) fn nth(&mut self, iterable: &Value, index: Id) -> Result<Value> {
        Ok(match iterable {
            Value::Group(Group::Range, _) => {
                let numbers = iterable.leaves();
                let offset = self.code.binary(Binary::Mul, index, numbers[2]);
                Value::Number(self.code.binary(Binary::Add, numbers[0], offset))
            }
            Value::Group(Group::Enumerate, inner) => {
                let number = self.code.binary(Binary::Add, inner[1].leaves()[0], index);
                Value::tuple(vec![Value::Number(number), self.nth(&inner[0], index)?])
            }
            Value::Group(Group::Reversed, inner) => {
                let length = self.length(&inner[0])?;
                let after = self.code.binary(Binary::Sub, length, index);
                let mirrored = self.code.with(Binary::Sub, after, 1);
                self.nth(&inner[0], mirrored)?
            }
            Value::Group(Group::Zip, all) => {
                Value::tuple(all.iter().map(|inner| self.nth(inner, index)).collect::<Result<_>>()?)
            }
            _ => self.read(iterable, &Value::Number(index))?,
        })
    }
}
