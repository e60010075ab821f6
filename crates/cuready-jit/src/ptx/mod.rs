//! Writes a kernel as PTX. The driver's assembler shares its common work and keeps its small local
//! arrays in registers, so neither is done here.

mod arithmetic;
mod cooperation;

use std::collections::HashMap;

use cuready_expr::DType::{self, Bool, I32, I64, U8, U32};
use cuready_expr::ptx::Generation;
use cuready_expr::ptx::writer::{Code, Register, bits, stored, suffix};

use crate::ir::{
    ALIGNMENT, Allocation, Atomic, Block, Exit, Id, Kernel, Op, Position, Space, Wait,
};
use crate::lower::{Lowered, Target};
use crate::syntax::Options;

/// With no more registers than this, a block can have the most threads on every GPU.
const FEW_REGISTERS: u32 = 64;

/// Appends a line.
macro_rules! put {
    ($code:expr, $($format:tt)*) => { $code.push(format_args!($($format)*)) };
}

/// Appends an instruction whose destination is a new register, and returns that register.
macro_rules! emit {
    ($code:expr, $dtype:expr, $($instruction:expr),+; $($operands:tt)*) => {
        $code.assign($dtype, &[$($instruction),+], format_args!($($operands)*))
    };
}
use {emit, put};

struct Writer<'a> {
    code: &'a Code,
    kernel: &'a Kernel,
    options: Options,
    registers: HashMap<Id, Register<'a>>,
}

impl Lowered {
    /// The name of the kernel in its PTX, which profilers show.
    pub fn entry_name(&self) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
        format!("python_{}", self.name.chars().map(plain).collect::<String>())
    }

    /// The kernel's module. It has a parameter of 64 bits for each word. With `for_large_blocks`, it
    /// uses few enough registers for a block of any size.
    pub fn ptx(&self, for_large_blocks: bool) -> String {
        let generation =
            if let Target::Gpu(generation) = self.target { generation } else { Generation::Kepler };
        let (code, mut header) = (Code::new(generation), generation.header().to_owned());
        if self.code.ops().any(|op| matches!(op, Op::Wait(Wait::ActiveLanes, _))) {
            // Volta's instruction for this came two releases after its others.
            header = header.replace(".version 6.0", ".version 6.2");
        }
        for (index, Allocation { space, size }) in self.code.used_allocations() {
            let declared = format!("{} .align {ALIGNMENT} .b8 array{index}", space_name(space));
            match size {
                Some(size) => put!(code, "{declared}[{size}];"),
                None => header += &format!(".extern {declared}[];\n"),
            }
        }
        if self.is_cooperative() {
            header += cooperation::GRID_COUNTER;
        }
        let mut writer = Writer {
            code: &code,
            kernel: &self.code,
            options: self.options,
            registers: HashMap::new(),
        };
        // Reading these is slow, and the assembler would not take it out of a loop.
        for id in self
            .code
            .ambient()
            .filter(|&id| matches!(self.code[id].op, Op::Position(..) | Op::Lane))
        {
            let register = writer.get(id);
            writer.registers.insert(id, register);
        }
        self.code.blocks.iter().enumerate().for_each(|(index, block)| writer.block(index, block));

        let parameters: Vec<_> =
            (0..self.words).map(|word| format!(".param .u64 word{word}")).collect();
        let limit = self
            .options
            .max_registers
            .into_iter()
            .chain(for_large_blocks.then_some(FEW_REGISTERS))
            .min();
        let limit = limit.map_or(String::new(), |registers| format!(".maxnreg {registers}"));
        header + &code.entry_with(&self.entry_name(), &parameters.join(", "), &limit)
    }
}

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Global => ".global",
        Space::Shared => ".shared",
        Space::Local => ".local",
        Space::Generic => "",
    }
}

impl<'a> Writer<'a> {
    /// The type of a value's register. A GPU computes in 32 bits, so a wide integer that is known to
    /// be small is kept in those.
    fn held_as(&self, id: Id) -> DType {
        let dtype = self.kernel[id].dtype;
        if dtype.is_integer() && dtype.size() == 8 && self.kernel[id].bounds.fits(I32) {
            I32
        } else {
            dtype
        }
    }

    /// A register with the value, converted to a type.
    fn get_as(&mut self, id: Id, dtype: DType) -> Register<'a> {
        let (code, held) = (self.code, self.held_as(id));
        let register = match self.kernel[id].op {
            Op::Constant(bits) if held == Bool => emit!(code, Bool, "setp.ne.u32"; "{bits}, 0"),
            Op::Constant(bits) if held.is_integer() && dtype.is_integer() && dtype.size() >= 4 => {
                code.constant(dtype, bits)
            }
            Op::Constant(bits) => code.constant(held, bits),
            Op::Word(word) if held == Bool => {
                emit!(code, U32, "ld.param.u32"; "[word{word}]").to(Bool)
            }
            Op::Word(word) => emit!(code, held, "ld.param", suffix(held); "[word{word}]"),
            Op::Position(..) | Op::Lane if self.registers.contains_key(&id) => self.registers[&id],
            Op::Position(of, axis) => {
                let name = match of {
                    Position::Thread => "tid",
                    Position::BlockSize => "ntid",
                    Position::Block => "ctaid",
                    Position::GridSize => "nctaid",
                };
                code.special(&format!("{name}.{}", ["x", "y", "z"][axis]))
            }
            Op::Lane => code.special("laneid"),
            Op::DynamicSharedSize => code.special("dynamic_smem_size"),
            Op::Address(index) => emit!(code, I64, "mov.u64"; "array{index}"),
            _ => *self.registers.entry(id).or_insert_with(|| code.register(held)),
        };
        register.to(dtype)
    }

    /// A register with the value, in its own type.
    fn get(&mut self, id: Id) -> Register<'a> {
        self.get_as(id, self.kernel[id].dtype)
    }

    fn block(&mut self, index: usize, block: &Block) {
        let code = self.code;
        put!(code, "B{index}:");
        for &id in &block.instructions {
            if let Some(register) = self.instruction(id) {
                self.registers.insert(id, register.to(self.held_as(id)));
            }
        }
        let next = match block.exit {
            Exit::Return | Exit::Fail => return put!(code, "ret;"),
            Exit::Branch(condition, [yes, no]) => {
                let (unless, near, far) =
                    if yes == index + 1 { ("!", yes, no) } else { ("", no, yes) };
                put!(code, "@{unless}{} bra B{far};", self.get(condition));
                near
            }
            Exit::Jump(target, ref arguments) => {
                // One parameter may be another's argument, so all are read before any is written.
                let pairs = self.kernel.blocks[target].parameters.iter().zip(arguments);
                let copy = |(&parameter, &argument): (&Id, &Id)| {
                    let held = self.held_as(parameter);
                    (self.get_as(parameter, held), self.get_as(argument, held).copied())
                };
                pairs
                    .map(copy)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|(parameter, value)| parameter.assign(value));
                target
            }
        };
        if next != index + 1 {
            put!(code, "bra B{next};");
        }
    }

    /// Writes an instruction, and returns the register of its result if it has one.
    fn instruction(&mut self, id: Id) -> Option<Register<'a>> {
        let (code, instruction) = (self.code, &self.kernel[id]);
        let (operands, dtype) = (&instruction.operands, instruction.dtype);
        match instruction.op {
            Op::ToGeneric(space) => Some(
                emit!(code, I64, &format!("cvta{}.u64", space_name(space)); "{}", self.get(operands[0])),
            ),
            Op::Load(space) => {
                let in_memory = if dtype == Bool { U8 } else { dtype };
                Some(
                    emit!(code, in_memory, &format!("ld{}", space_name(space)), suffix(in_memory); "[{}]", self.get(operands[0])),
                )
            }
            Op::Store(space) => {
                let (address, value) = (self.get(operands[0]), stored(self.get(operands[1])));
                put!(code, "st{}.{} [{address}], {value};", space_name(space), value.suffix());
                None
            }
            Op::Atomic(op, space) => self.atomic(id, op, space),
            Op::Fence(scope) => {
                put!(code, "membar.{scope};");
                None
            }
            Op::Wait(wait, _) => {
                let operands: Vec<_> = operands.iter().map(|&operand| self.get(operand)).collect();
                cooperation::wait(code, wait, &operands)
            }
            _ => Some(self.arithmetic(id)),
        }
    }

    fn atomic(&mut self, id: Id, op: Atomic, space: Space) -> Option<Register<'a>> {
        let (code, dtype) = (self.code, self.kernel[id].dtype);
        let (name, kind) = match op {
            Atomic::Add => {
                ("add", suffix(if dtype.is_float() { dtype } else { dtype.bits_type() }))
            }
            Atomic::Min => ("min", suffix(dtype)),
            Atomic::Max => ("max", suffix(dtype)),
            Atomic::And => ("and", bits(dtype)),
            Atomic::Or => ("or", bits(dtype)),
            Atomic::Xor => ("xor", bits(dtype)),
            Atomic::Exchange => ("exch", bits(dtype)),
            Atomic::CompareAndSwap => ("cas", bits(dtype)),
        };
        let operands: Vec<_> =
            self.kernel[id].operands.iter().map(|&operand| self.get(operand).to_string()).collect();
        Some(
            emit!(code, dtype, &format!("atom{}", space_name(space)), name, kind; "[{}], {}", operands[0], operands[1..].join(", ")),
        )
    }
}
