//! The typed form of a kernel, from which both back ends work: blocks of instructions in which each
//! value is assigned once. Device functions have been inlined, and arrays are only addresses.

mod addresses;
mod bounds;
mod builder;
mod constants;
mod division;
mod guards;
mod liveness;

use cuready_expr::{Binary, Compare, DType, Unary};

pub use self::bounds::Bounds;
pub use self::builder::Builder;
pub use self::constants::{float_bits, float_of};

/// The threads in a warp.
pub const WARP: usize = 32;
/// The most threads that a block can have.
pub const MAX_THREADS: u32 = 1024;
/// The largest block on each axis.
pub const MAX_BLOCK: [u32; 3] = [MAX_THREADS, MAX_THREADS, 64];
/// The largest grid on each axis.
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];

/// A value, by the index of the instruction that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub usize);

/// The index of a block. A kernel starts in block 0.
pub type BlockId = usize;

/// The kinds of memory. On the CPU all are addressed alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Shared,
    Local,
    /// Any of the others, for a variable that holds arrays of several kinds.
    Generic,
}

/// What a thread knows of its launch, for each of the three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    Thread,
    BlockSize,
    Block,
    GridSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
    /// Its operands are the address, the expected value and the new one.
    CompareAndSwap,
}

/// An instruction at which a thread waits for others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    Block,
    /// Waits for the block, and gives the number of its threads whose operand is true.
    BlockCount,
    Grid,
    /// This and the next two take a mask of lanes first.
    Warp,
    /// Gives a bit for each lane whose second operand is true.
    Ballot,
    /// Gives the second operand of the lane that the third names.
    Shuffle,
    /// Gives a bit for each lane that is at this instruction.
    ActiveLanes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An integer's bits are extended to 64, as its type says.
    Constant(u64),
    /// One of the words that the kernel is passed.
    Word(usize),
    Position(Position, usize),
    Lane,
    /// The start of an [`Allocation`].
    Address(usize),
    /// The bytes of shared memory that the launch asked for.
    DynamicSharedSize,
    /// The CPU's [`HostLaunch::private_arrays`](crate::HostLaunch::private_arrays).
    PrivateArrays,

    /// A value that each jump to its block supplies.
    Parameter,
    /// A cast of one [step](DType::step_to).
    Cast,
    Reinterpret,
    /// Arithmetic is on `I64`, `U64`, `F32` and `F64`, and the bitwise kind on `Bool` too.
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Select,
    Fma,
    /// The quotient of integers as unsigned ones. The divisor is not 0.
    Quotient,
    /// The high half of the product of integers as unsigned ones.
    HighProduct,
    CountOnes,
    LeadingZeros,
    /// The generic form of an address in this space.
    ToGeneric(Space),
    Load(Space),

    Store(Space),
    Atomic(Atomic, Space),
    /// Orders this thread's accesses, as seen within PTX's scope of this name.
    Fence(&'static str),
    /// It has the index of a message that says where it is.
    Wait(Wait, usize),
    /// Gives whether the CPU's launch has been given up, as after Ctrl-C.
    IsStopped,
}

impl Op {
    /// Whether the value is the same throughout a thread and cheap to get. Such an instruction is
    /// in no block: a back end repeats it where it is used.
    pub fn is_ambient(self) -> bool {
        matches!(
            self,
            Self::Constant(_)
                | Self::Word(_)
                | Self::Position(..)
                | Self::Lane
                | Self::Address(_)
                | Self::DynamicSharedSize
                | Self::PrivateArrays
        )
    }

    fn has_effect(self) -> bool {
        matches!(self, Self::Store(_) | Self::Atomic(..) | Self::Fence(_) | Self::Wait(..))
    }
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub op: Op,
    pub operands: Vec<Id>,
    pub dtype: DType,
    /// What is known of the value, if it is an integer.
    pub bounds: Bounds,
}

#[derive(Clone, Debug, Default)]
pub enum Exit {
    /// The thread ends.
    #[default]
    Return,
    /// The thread has written a failure to the log, and ends. The CPU gives up the launch.
    Fail,
    Jump(BlockId, Vec<Id>),
    /// The blocks for true and for false, which have no parameters.
    Branch(Id, [BlockId; 2]),
}

impl Exit {
    pub fn targets(&self) -> &[BlockId] {
        match self {
            Self::Return | Self::Fail => &[],
            Self::Jump(target, _) => std::slice::from_ref(target),
            Self::Branch(_, targets) => targets,
        }
    }

    fn operands(&self) -> &[Id] {
        match self {
            Self::Return | Self::Fail => &[],
            Self::Jump(_, arguments) => arguments,
            Self::Branch(condition, _) => std::slice::from_ref(condition),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub parameters: Vec<Id>,
    pub instructions: Vec<Id>,
    pub exit: Exit,
    /// Whether it runs only in unusual cases, such as a negative index.
    pub is_rare: bool,
}

/// A shared or a local array.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub space: Space,
    /// Its bytes, or `None` for the shared memory whose size the launch gives.
    pub size: Option<usize>,
}

/// Every allocation starts at a multiple of this.
pub const ALIGNMENT: usize = 16;

/// A whole kernel. Each block comes after the blocks that make the values that it uses.
#[derive(Clone, Default)]
pub struct Kernel {
    pub instructions: Vec<Instruction>,
    pub blocks: Vec<Block>,
    pub allocations: Vec<Allocation>,
    /// For each value, whether anything uses it.
    is_used: Vec<bool>,
}

impl std::ops::Index<Id> for Kernel {
    type Output = Instruction;

    fn index(&self, id: Id) -> &Instruction {
        &self.instructions[id.0]
    }
}

impl Kernel {
    pub fn is_used(&self, id: Id) -> bool {
        self.is_used[id.0]
    }

    /// The ambient values that the kernel uses.
    pub fn ambient(&self) -> impl Iterator<Item = Id> {
        (0..self.instructions.len())
            .map(Id)
            .filter(|&id| self.is_used(id) && self[id].op.is_ambient())
    }

    /// The instructions of all the blocks.
    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.blocks.iter().flat_map(|block| &block.instructions).map(|&id| self[id].op)
    }

    /// The allocations that the kernel uses, with their indexes.
    pub fn used_allocations(&self) -> impl Iterator<Item = (usize, Allocation)> {
        self.ambient().filter_map(|id| match self[id].op {
            Op::Address(index) => Some((index, self.allocations[index])),
            _ => None,
        })
    }

    /// The bytes that the allocations of a fixed size take in this space.
    pub fn size_in(&self, space: Space) -> usize {
        let own = self.used_allocations().filter(|(_, allocation)| allocation.space == space);
        own.filter_map(|(_, allocation)| allocation.size)
            .map(|size| size.next_multiple_of(ALIGNMENT))
            .sum()
    }
}
