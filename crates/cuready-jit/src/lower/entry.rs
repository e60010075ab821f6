//! The start of a kernel, which reads its arguments from its words.

use cuready_expr::DType::{self, I64};

use super::arrays::{MAX_LOCAL, MAX_SHARED, packed_strides};
use super::value::{Array, Group, Type, Value};
use super::{CompileError, Lowered, Lowering, Result, Sum, Target, refuse};
use crate::arguments::{ArgumentType, SMALL};
use crate::ir::{Bounds, Builder, Exit, Id, Op, Space};
use crate::syntax::Program;

/// A kernel's parameters can take 4 KB.
const MAX_WORDS: usize = 511;
/// No array has more values than this.
const HUGE: i64 = 1 << 56;

struct Words<'b> {
    code: &'b mut Builder,
    count: usize,
    /// The address and the type of each array.
    arrays: Vec<(Id, DType)>,
    rows: Option<Id>,
}

impl Words<'_> {
    fn next(&mut self, dtype: DType) -> Id {
        self.count += 1;
        self.code.push(Op::Word(self.count - 1), &[], dtype)
    }

    fn within(&mut self, low: i64, high: i64) -> Id {
        let word = self.next(I64);
        self.code.assume(word, Bounds::new(low, high))
    }

    fn array(
        &mut self,
        dtype: DType,
        is_packed: bool,
        address: Id,
        [shape, strides]: [Vec<Id>; 2],
    ) -> Value {
        let origins = [self.arrays.len()].into();
        self.arrays.push((address, dtype));
        Value::Array(Array {
            dtype,
            space: Space::Global,
            is_packed,
            origins,
            address,
            shape,
            strides,
        })
    }

    fn read(&mut self, argument: &ArgumentType) -> Option<Value> {
        Some(match *argument {
            ArgumentType::Nothing => Value::NOTHING,
            ArgumentType::Number(dtype) => Type::of_number(dtype).map(&mut |part| self.next(part)),
            ArgumentType::Tuple(ref items, ref names) => {
                let items = items.iter().filter_map(|item| self.read(item)).collect();
                Value::Group(Group::Tuple(names.clone()), items)
            }
            ArgumentType::Array { dtype, ndim, is_packed, is_small } => {
                let (address, most) = (self.next(I64), if is_small { SMALL as i64 } else { HUGE });
                let shape = (0..ndim).map(|_| self.within(0, most)).collect();
                let least = if is_packed { 0 } else { -most };
                let mut strides: Vec<_> = (0..ndim).map(|_| self.within(least, most)).collect();
                if let Some(last) = strides.last_mut().filter(|_| is_packed) {
                    *last = self.code.integer(1);
                }
                self.array(dtype, is_packed, address, [shape, strides])
            }
            ArgumentType::Rows => {
                self.rows = Some(self.within(0, HUGE));
                return None;
            }
            ArgumentType::Column(dtype, ref sizes) => {
                let (address, rows) = (self.next(I64), self.rows);
                let size =
                    |size: &Option<usize>| size.map(|size| self.code.integer(size as i64)).or(rows);
                let shape: Vec<_> = sizes.iter().map(size).collect::<Option<_>>()?;
                let strides = packed_strides(self.code, &shape);
                self.array(dtype, true, address, [shape, strides])
            }
        })
    }
}

impl Program {
    /// Types the kernel for these arguments, of which the last are its global arrays.
    pub fn lower(&self, arguments: &[ArgumentType], target: Target) -> Result<Lowered> {
        let mut code = Builder::new();
        let mut reader = Words { code: &mut code, count: 0, arrays: Vec::new(), rows: None };
        let mut values: Vec<_> =
            arguments.iter().filter_map(|argument| reader.read(argument)).collect();
        let (words, log, arrays) = (reader.count, reader.next(I64), reader.arrays);
        if words > MAX_WORDS {
            let text = format!(
                "the arguments of {} take more than a kernel's 4 KB; pass an array",
                self.name()
            );
            return Err(CompileError { text });
        }
        let global_arrays = values.split_off(values.len().saturating_sub(self.global_arrays));
        let (frames, messages, failures, written, accessed, additions, shared) = Default::default();
        let mut lowering = Lowering {
            program: self,
            target,
            code,
            frames,
            global_arrays,
            log,
            messages,
            failures,
            written,
            accessed,
            additions,
            counters: Default::default(),
            rounds: 1,
            most_rounds: 1,
            shared,
        };
        lowering.kernel(values)?;

        let Lowering {
            code: Builder { kernel: mut code, .. },
            messages,
            written,
            accessed,
            additions,
            most_rounds,
            counters,
            ..
        } = lowering;
        code.remove_unused();
        code.settle_comparisons(&counters);
        code.remove_unused();
        for (space, limit, name) in
            [(Space::Shared, MAX_SHARED, "shared"), (Space::Local, MAX_LOCAL, "local")]
        {
            let size = code.size_in(space);
            if size > limit {
                let text = format!(
                    "the {name} arrays of {} take {size} bytes, but a GPU allows {limit}",
                    self.name()
                );
                return Err(CompileError { text });
            }
        }
        let sum = |(array, &(address, dtype)): (usize, &(Id, DType))| {
            let Op::Word(word) = code[address].op else { return None };
            let mut own = additions.iter().filter(|&&(origin, ..)| origin == array);
            let is_only_added_to = written.contains(&array) && !accessed.contains(&array);
            (is_only_added_to && own.all(|&(_, added, old)| added == dtype && !code.is_used(old)))
                .then_some(Sum { array, word, dtype })
        };
        let sums = arrays.iter().enumerate().filter_map(sum).collect();
        let has_log = code.is_used(log);
        Ok(Lowered {
            name: self.name().to_owned(),
            options: self.options,
            target,
            code,
            words: words + usize::from(has_log),
            writes: (0..arrays.len()).map(|array| written.contains(&array)).collect(),
            sums,
            most_rounds: most_rounds as usize,
            messages: has_log.then(|| messages.clone()),
            places: messages,
        })
    }
}

impl Lowering<'_> {
    fn kernel(&mut self, arguments: Vec<Value>) -> Result<()> {
        self.inline(0, arguments, Vec::new())?;
        self.code.end(Exit::Return);
        self.write_failures();
        Ok(())
    }

    /// Checks what the kernel's own `return` gives.
    pub(super) fn check_result(&self, result: &Value) -> Result<()> {
        if self.frames.len() == 1 && !result.is_nothing() {
            refuse!(
                self,
                "a kernel cannot return a value; store it in an array, or use device=True"
            );
        }
        Ok(())
    }
}
