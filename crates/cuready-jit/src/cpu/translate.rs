//! Turns a kernel's blocks into a function of Cranelift's.

use std::collections::HashMap;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, MemFlags, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch, Variable};

use super::layout::{Layout, context, frame, status};
use super::operations::{constant, register_type};
use super::usual_path::UsualPath;
use crate::ir::{Exit, Id, Kernel, Op, Position, Space, WARP};

pub struct Translator<'a> {
    pub out: FunctionBuilder<'a>,
    pub kernel: &'a Kernel,
    layout: &'a Layout,
    /// Values are Cranelift's variables, because one that is kept across a wait is assigned again.
    variables: HashMap<Id, Variable>,
    context: Value,
    frame: Value,
    /// If the function loops over threads: the thread's position on each axis, and then its block's
    /// on the fastest one.
    thread: Option<[Variable; 4]>,
}

pub fn function(
    kernel: &Kernel,
    layout: &Layout,
    function: &mut clif::Function,
    scratch: &mut FunctionBuilderContext,
) {
    function.signature.params = vec![AbiParam::new(I64); 2];
    function.signature.returns = vec![AbiParam::new(I64)];
    let mut out = FunctionBuilder::new(function, scratch);
    let entry = out.create_block();
    out.append_block_params_for_function_params(entry);
    out.switch_to_block(entry);
    let [context, frame] = [0, 1].map(|index| out.block_params(entry)[index]);
    let thread = layout.waits.is_empty().then(|| [(); 4].map(|()| out.declare_var(I64)));
    let usual = layout.runs_rows.then(|| UsualPath::of(kernel, layout.axes[0])).flatten();
    let mut translator =
        Translator { out, kernel, layout, variables: HashMap::new(), context, frame, thread };
    match thread {
        Some(counters) => translator.loop_over_threads(counters, usual.as_ref()),
        None => translator.go_on_from_last_wait(),
    }
    translator.out.seal_all_blocks();
    translator.out.finalize();
}

impl<'a> Translator<'a> {
    fn variable(&mut self, id: Id) -> Variable {
        *self
            .variables
            .entry(id)
            .or_insert_with(|| self.out.declare_var(register_type(self.kernel[id].dtype)))
    }

    fn set(&mut self, id: Id, value: Value) {
        let variable = self.variable(id);
        self.out.def_var(variable, value);
    }

    /// Loads a word that does not change during the call, so that the load can leave any loop.
    fn fixed(&mut self, base: Value, word: usize, kind: clif::Type) -> Value {
        self.out.ins().load(
            kind,
            MemFlags::trusted().with_readonly().with_can_move(),
            base,
            8 * word as i32,
        )
    }

    pub fn get(&mut self, id: Id) -> Value {
        let (context, dtype) = (self.context, self.kernel[id].dtype);
        let kind = register_type(dtype);
        match self.kernel[id].op {
            Op::Constant(bits) => constant(&mut self.out, dtype, bits),
            Op::Word(word) => self.fixed(context, context::WORDS + word, kind),
            Op::PrivateArrays => self.fixed(context, context::PRIVATE_ARRAYS, kind),
            Op::DynamicSharedSize => self.fixed(context, context::DYNAMIC_SHARED_SIZE, kind),
            Op::Position(..) | Op::Lane => {
                let wide = self.wide_position(id).expect("this is a position");
                self.out.ins().ireduce(I32, wide)
            }
            Op::Address(index) => {
                let is_shared = self.kernel.allocations[index].space == Space::Shared;
                let base =
                    if is_shared { self.fixed(context, context::SHARED, I64) } else { self.frame };
                self.out.ins().iadd_imm(base, self.layout.offsets[&index] as i64)
            }
            _ => {
                let variable = self.variable(id);
                self.out.use_var(variable)
            }
        }
    }

    /// A position or the lane in 64 bits, which is how nearly every kernel uses it.
    pub fn wide_position(&mut self, id: Id) -> Option<Value> {
        Some(match (self.kernel[id].op, self.thread) {
            (Op::Position(Position::Thread, axis), Some(thread)) => self.out.use_var(thread[axis]),
            (Op::Position(Position::Thread, axis), None) => {
                self.fixed(self.frame, frame::THREAD + axis, I64)
            }
            (Op::Position(Position::Block, axis), Some([.., block]))
                if axis == self.layout.axes[0] =>
            {
                self.out.use_var(block)
            }
            (Op::Position(Position::Block, axis), _) => {
                self.fixed(self.context, context::BLOCK + axis, I64)
            }
            (Op::Position(Position::BlockSize, axis), _) => {
                self.fixed(self.context, context::BLOCK_SIZE + axis, I64)
            }
            (Op::Position(Position::GridSize, axis), _) => {
                self.fixed(self.context, context::GRID_SIZE + axis, I64)
            }
            (Op::Lane, None) => self.fixed(self.frame, frame::LANE, I64),
            (Op::Lane, Some(thread)) => {
                let mut order = self.out.use_var(thread[2]);
                for axis in [1, 0] {
                    let size = self.fixed(self.context, context::BLOCK_SIZE + axis, I64);
                    let (before, own) =
                        (self.out.ins().imul(order, size), self.out.use_var(thread[axis]));
                    order = self.out.ins().iadd(before, own);
                }
                self.out.ins().band_imm(order, WARP as i64 - 1)
            }
            _ => return None,
        })
    }

    fn finish_with(&mut self, status: u64) {
        let status = self.out.ins().iconst(I64, status.cast_signed());
        self.out.ins().return_(&[status]);
    }

    /// Writes a loop that runs at least once, from 0 or a word of the context up to another word.
    fn repeat(
        &mut self,
        counter: Variable,
        start: Option<usize>,
        end: usize,
        body: impl FnOnce(&mut Self),
    ) {
        let [top, after] = [(); 2].map(|()| self.out.create_block());
        let start = match start {
            Some(word) => self.fixed(self.context, word, I64),
            None => self.out.ins().iconst(I64, 0),
        };
        self.out.def_var(counter, start);
        self.out.ins().jump(top, &[]);
        self.out.switch_to_block(top);
        body(self);
        let position = self.out.use_var(counter);
        let (next, end) =
            (self.out.ins().iadd_imm(position, 1), self.fixed(self.context, end, I64));
        self.out.def_var(counter, next);
        let has_more = self.out.ins().icmp(IntCC::UnsignedLessThan, next, end);
        self.out.ins().brif(has_more, top, &[], after, &[]);
        self.out.switch_to_block(after);
    }

    fn along(&mut self, counters: [Variable; 4], axis: usize, body: impl FnOnce(&mut Self)) {
        self.repeat(counters[axis], None, context::BLOCK_SIZE + axis, body);
    }

    /// Writes the whole function, for a kernel that never waits.
    fn loop_over_threads(&mut self, counters: [Variable; 4], usual: Option<&'a UsualPath>) {
        let [fastest, second, third] = self.layout.axes;
        let row =
            |this: &mut Self| this.along(counters, fastest, |this| this.thread(&HashMap::new()));
        let either_row = |this: &mut Self| {
            let Some(usual) = usual else { return row(this) };
            let [checked, done] = [(); 2].map(|()| this.out.create_block());
            this.leave_unless_usual(counters[fastest], usual, checked);
            let original = std::mem::replace(&mut this.kernel, &usual.kernel);
            row(this);
            this.kernel = original;
            this.out.ins().jump(done, &[]);
            this.out.switch_to_block(checked);
            row(this);
            this.out.ins().jump(done, &[]);
            this.out.switch_to_block(done);
        };
        let blocks = |this: &mut Self| {
            this.repeat(counters[3], Some(context::BLOCK + fastest), context::ROW_END, either_row)
        };
        self.along(counters, third, |this| this.along(counters, second, blocks));
        self.finish_with(status::DONE);
    }

    /// Jumps to `checked` unless each assumption holds at both ends of the row.
    fn leave_unless_usual(&mut self, counter: Variable, usual: &UsualPath, checked: clif::Block) {
        let size = self.fixed(self.context, context::BLOCK_SIZE + self.layout.axes[0], I64);
        for end in [self.out.ins().iconst(I64, 0), self.out.ins().iadd_imm(size, -1)] {
            self.out.def_var(counter, end);
            for &(condition, outcome) in &usual.assumed {
                let (holds, next) = (self.compute(condition), self.out.create_block());
                let [yes, no] = if outcome { [next, checked] } else { [checked, next] };
                self.out.ins().brif(holds, yes, &[], no, &[]);
                self.out.switch_to_block(next);
            }
        }
    }

    /// Computes a value here, with all that it depends on.
    fn compute(&mut self, id: Id) -> Value {
        if !self.kernel[id].op.is_ambient() {
            self.kernel[id].operands.iter().for_each(|&operand| _ = self.compute(operand));
            self.instruction(id, &HashMap::new());
        }
        self.get(id)
    }

    /// Writes the whole function, for a kernel that waits.
    fn go_on_from_last_wait(&mut self) {
        let (mut switch, mut resumes, first) =
            (Switch::new(), HashMap::new(), self.out.create_block());
        for (&wait, status) in self.layout.waits.iter().zip(1..) {
            switch.set_entry(status, *resumes.entry(wait).or_insert(self.out.create_block()));
        }
        let last = self.fixed(self.frame, frame::STATUS, I32);
        switch.emit(&mut self.out, last, first);
        self.out.switch_to_block(first);
        self.thread(&resumes);
        self.finish_with(status::DONE);
    }

    /// Writes the kernel's blocks, and goes on from where a thread ends. `resumes` has the block
    /// that follows each wait.
    fn thread(&mut self, resumes: &HashMap<Id, clif::Block>) {
        let blocks: Vec<_> = self.kernel.blocks.iter().map(|_| self.out.create_block()).collect();
        let thread_end = self.out.create_block();
        self.out.ins().jump(blocks[0], &[]);
        for (block, &own) in self.kernel.blocks.iter().zip(&blocks) {
            self.out.switch_to_block(own);
            if block.is_rare {
                self.out.set_cold_block(own);
            }
            block.instructions.iter().for_each(|&id| self.instruction(id, resumes));
            self.exit(&block.exit, &blocks, thread_end);
        }
        self.out.switch_to_block(thread_end);
    }

    fn instruction(&mut self, id: Id, resumes: &HashMap<Id, clif::Block>) {
        let result = match self.kernel[id].op {
            Op::Wait(..) => Some(self.wait(id, resumes[&id])),
            Op::IsStopped => {
                let flag = self.fixed(self.context, context::IS_STOPPED, I64);
                Some(self.out.ins().atomic_load(I8, MemFlags::trusted(), flag))
            }
            _ => self.operation(id),
        };
        result.into_iter().for_each(|value| self.set(id, value));
    }

    /// Saves the thread's values and returns. The next call goes on from `resume`.
    fn wait(&mut self, id: Id, resume: clif::Block) -> Value {
        let (layout, flags) = (self.layout, MemFlags::trusted());
        let saved = || layout.kept[&id].iter().map(|&kept| (kept, layout.slots[&kept]));
        for (value, word) in
            saved().chain(self.kernel[id].operands.iter().copied().zip(frame::OPERANDS..))
        {
            let value = self.get(value);
            self.out.ins().store(flags, value, self.frame, 8 * word as i32);
        }
        self.finish_with(1 + layout.waits.iter().take_while(|&&wait| wait != id).count() as u64);

        self.out.switch_to_block(resume);
        let frame = self.frame;
        let load = |this: &mut Self, id: Id, word: usize| {
            this.out.ins().load(register_type(this.kernel[id].dtype), flags, frame, 8 * word as i32)
        };
        for (kept, word) in saved() {
            let value = load(self, kept, word);
            self.set(kept, value);
        }
        load(self, id, frame::RESULT)
    }

    fn exit(&mut self, exit: &Exit, blocks: &[clif::Block], thread_end: clif::Block) {
        match *exit {
            Exit::Fail => self.finish_with(status::FAILED),
            Exit::Return => _ = self.out.ins().jump(thread_end, &[]),
            Exit::Branch(condition, [yes, no]) => {
                let condition = self.get(condition);
                self.out.ins().brif(condition, blocks[yes], &[], blocks[no], &[]);
            }
            Exit::Jump(target, ref arguments) => {
                let values: Vec<_> = arguments.iter().map(|&argument| self.get(argument)).collect();
                self.kernel.blocks[target]
                    .parameters
                    .iter()
                    .zip(values)
                    .for_each(|(&parameter, value)| self.set(parameter, value));
                self.out.ins().jump(blocks[target], &[]);
            }
        }
    }
}
