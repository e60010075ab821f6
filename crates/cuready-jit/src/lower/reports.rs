//! Failures and `print`, which write to the kernel's [log](crate::log).

use cuready_expr::DType::{Bool, F64, I64};
use cuready_expr::{Binary, Compare};

use super::value::{Fixed, Group, Value};
use super::{Lowering, Result, Target, refuse};
use crate::ir::{Atomic, Builder, Exit, Id, Op, Position, Space};
use crate::log::{CAPACITY, FAILURE, HEADER, Message, PRINTED, Piece};

fn word_address(code: &mut Builder, start: Id, index: usize) -> Id {
    code.with(Binary::Add, start, 8 * index as i64)
}

fn store_words(code: &mut Builder, start: Id, first: usize, values: &[Id]) {
    for (index, &value) in (first..).zip(values) {
        let address = word_address(code, start, index);
        code.push(Op::Store(Space::Global), &[address, value], Bool);
    }
}

impl Lowering<'_> {
    /// Whether indexes, and the other things that could take a thread out of its arrays, are checked.
    pub(super) fn checks(&self) -> bool {
        self.target == Target::Cpu || self.program.options.boundscheck || self.program.options.debug
    }

    /// Adds a message, and returns its index.
    pub(super) fn note(&mut self, message: Message) -> usize {
        self.messages.0.push(message);
        self.messages.0.len() - 1
    }

    fn fail(&mut self, message: Message, [first, second]: [Id; 2]) {
        let number = self.note(message) + 1;
        let values = [self.code.integer(number as i64), first, second];
        self.failures.extend(self.code.current.take().map(|block| (block, values)));
    }

    pub(super) fn fail_if(&mut self, condition: Id, message: Message, values: [Id; 2]) {
        let [yes, no] = self.code.branch(condition);
        self.code.kernel.blocks[yes].is_rare = true;
        self.code.current = Some(yes);
        self.fail(message, values);
        self.code.current = Some(no);
    }

    /// One of the compiler's own checks.
    pub(super) fn raise_if(&mut self, condition: Id, class: &str, text: &str) {
        if self.checks() && self.code.bits_of(condition) != Some(0) {
            let zero = self.code.integer(0);
            self.fail_if(
                condition,
                Message::Raise(class.to_owned(), text.to_owned(), self.place()),
                [zero; 2],
            );
        }
    }

    /// A `raise` in the source. As in Numba, the user's own only ends the thread unless `debug` is set.
    pub(super) fn raise(&mut self, class: &str, text: &str) {
        let is_library = self.frame().function.file.is_none();
        if self.program.options.debug || is_library && self.checks() {
            let zero = self.code.integer(0);
            self.fail(Message::Raise(class.to_owned(), text.to_owned(), self.place()), [zero; 2]);
        } else {
            self.code.end(Exit::Return);
        }
    }

    /// Ends each failure with a jump to one block, where the first thread to arrive fills the log.
    pub(super) fn write_failures(&mut self) {
        let (code, log) = (&mut self.code, self.log);
        let first_block = code.new_block();
        for (block, values) in self.failures.drain(..) {
            code.kernel.blocks[block].exit = Exit::Jump(first_block, values.into());
        }
        code.current = Some(first_block);
        let [number, first, second] = [(); 3].map(|()| code.parameter(first_block, I64));
        let (address, zero) = (word_address(code, log, FAILURE), code.integer(0));
        let before = code.push(
            Op::Atomic(Atomic::CompareAndSwap, Space::Global),
            &[address, zero, number],
            I64,
        );
        let is_first = code.compare(Compare::Eq, before, zero);
        code.when(is_first, |code| {
            let positions = [Position::Thread, Position::Block]
                .map(|of| [0, 1, 2].map(|axis| super::threads::position(code, of, axis)));
            let positions = positions.as_flattened().iter().map(|&id| code.cast(id, I64));
            let values: Vec<_> = [first, second].into_iter().chain(positions).collect();
            store_words(code, log, FAILURE + 1, &values);
        });
        code.end(Exit::Fail);
        code.kernel.blocks[first_block..].iter_mut().for_each(|block| block.is_rare = true);
    }

    pub(super) fn print(&mut self, arguments: &[Value]) -> Result<Value> {
        let (mut pieces, mut words) = (Vec::new(), Vec::new());
        self.describe(arguments, " ", &mut pieces, &mut words)?;
        pieces.push(Piece::Text("\n".to_owned()));
        let number = self.note(Message::Print(pieces)) + 1;
        let (code, log) = (&mut self.code, self.log);
        words.insert(0, code.integer(number as i64));

        let (counter, count) = (word_address(code, log, PRINTED), code.integer(words.len() as i64));
        let before = code.push(Op::Atomic(Atomic::Add, Space::Global), &[counter, count], I64);
        let has_room = code.compare_with(Compare::Lt, before, CAPACITY as i64);
        code.when(has_room, |code| {
            let offset = code.with(Binary::Mul, before, 8);
            let start = code.binary(Binary::Add, log, offset);
            // The line that crosses the end writes a 0, which marks the end of the text.
            let fits = code.compare_with(Compare::Le, before, CAPACITY as i64 - words.len() as i64);
            let zero = code.integer(0);
            let first = code.select(fits, words[0], zero);
            store_words(code, start, HEADER, &[first]);
            code.when(fits, |code| store_words(code, start, HEADER + 1, &words[1..]));
        });
        Ok(Value::NOTHING)
    }

    fn describe(
        &mut self,
        values: &[Value],
        separator: &str,
        pieces: &mut Vec<Piece>,
        words: &mut Vec<Id>,
    ) -> Result<()> {
        let text = |text: &str| Piece::Text(text.to_owned());
        for (index, value) in values.iter().enumerate() {
            pieces.push(text(if index == 0 { "" } else { separator }));
            match value {
                &Value::Number(id) => {
                    let dtype = self.code.dtype(id);
                    pieces.push(Piece::Number(dtype));
                    words.push(self.code.cast(id, if dtype.is_float() { F64 } else { I64 }));
                }
                Value::Fixed(Fixed::Text(given)) => pieces.push(text(given)),
                Value::Fixed(Fixed::Nothing) => pieces.push(text("None")),
                Value::Group(Group::Tuple(_), items) => {
                    pieces.push(text("("));
                    self.describe(items, ", ", pieces, words)?;
                    pieces.push(text(if items.len() == 1 { ",)" } else { ")" }));
                }
                _ => refuse!(
                    self,
                    "print takes real numbers, strings and tuples, not {}",
                    self.type_of(value)
                ),
            }
        }
        Ok(())
    }
}
