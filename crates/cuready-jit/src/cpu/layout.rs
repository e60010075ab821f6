//! Where the compiled function finds things. It is passed a context, which is the same for a whole
//! block, and a thread's frame. Both are arrays of 64-bit words.

use std::collections::{BTreeSet, HashMap};

use crate::ir::{ALIGNMENT, Id, Kernel, Op, Space};

pub mod context {
    pub const BLOCK_SIZE: usize = 0;
    pub const BLOCK: usize = 3;
    pub const GRID_SIZE: usize = 6;
    pub const DYNAMIC_SHARED_SIZE: usize = 9;
    /// The address of the block's shared memory.
    pub const SHARED: usize = 10;
    /// The address of the flag that stops the launch.
    pub const IS_STOPPED: usize = 11;
    pub const PRIVATE_ARRAYS: usize = 12;
    /// Where the row of blocks that starts at [`BLOCK`] ends, along the fastest axis.
    pub const ROW_END: usize = 13;
    /// The kernel's own words start here.
    pub const WORDS: usize = 14;
}

/// Only a kernel that waits uses these. Its saved values follow, and then any kernel's local arrays.
pub mod frame {
    /// The status that the thread last returned, or [`START`](super::status::START).
    pub const STATUS: usize = 0;
    pub const THREAD: usize = 1;
    pub const LANE: usize = 4;
    /// The three operands of the wait that the thread is at.
    pub const OPERANDS: usize = 5;
    /// What that wait gives.
    pub const RESULT: usize = 8;
    pub const SAVED: usize = 9;
}

pub mod status {
    pub const DONE: u64 = u64::MAX;
    pub const FAILED: u64 = u64::MAX - 1;
    /// A thread at a wait has one more than the wait's number.
    pub const START: u64 = 0;
}

pub struct Layout {
    /// The kernel's waits, which are numbered in this order.
    pub waits: Vec<Id>,
    /// The values that are saved at each.
    pub kept: HashMap<Id, BTreeSet<Id>>,
    /// The word of the frame for each value that is ever saved.
    pub slots: HashMap<Id, usize>,
    /// Each allocation's offset in bytes, within the frame or the shared memory.
    pub offsets: HashMap<usize, usize>,
    pub frame_words: usize,
    /// The axes of the grid, from the one that changes fastest.
    pub axes: [usize; 3],
    /// Whether one call can run a row of blocks, because they have no state of their own.
    pub runs_rows: bool,
    /// The bytes of shared memory before the dynamic part.
    pub fixed_shared: usize,
}

impl Layout {
    pub fn of(kernel: &Kernel) -> Self {
        let instructions = kernel.blocks.iter().flat_map(|block| &block.instructions).copied();
        let waits: Vec<_> =
            instructions.filter(|&id| matches!(kernel[id].op, Op::Wait(..))).collect();
        let kept = if waits.is_empty() { HashMap::new() } else { kernel.kept_across_waits() };
        let saved: BTreeSet<_> = kept.values().flatten().copied().collect();
        let slots: HashMap<_, _> = saved.into_iter().zip(frame::SAVED..).collect();

        let fixed_shared = kernel.size_in(Space::Shared);
        let (mut shared_end, mut frame_end) =
            (0, (8 * (frame::SAVED + slots.len())).next_multiple_of(ALIGNMENT));
        let place = |(index, allocation): (usize, crate::ir::Allocation)| {
            let end =
                if allocation.space == Space::Shared { &mut shared_end } else { &mut frame_end };
            let after =
                |size: usize| std::mem::replace(end, *end + size.next_multiple_of(ALIGNMENT));
            (index, allocation.size.map_or(fixed_shared, after))
        };
        let offsets = kernel.used_allocations().map(place).collect();
        let runs_rows = waits.is_empty()
            && kernel.used_allocations().all(|(_, allocation)| allocation.space != Space::Shared);
        let mut axes = [0, 1, 2];
        axes[..=if runs_rows { super::order::fastest_axis(kernel) } else { 0 }].rotate_right(1);
        Self {
            axes,
            runs_rows,
            waits,
            kept,
            slots,
            offsets,
            frame_words: frame_end / 8,
            fixed_shared,
        }
    }
}
