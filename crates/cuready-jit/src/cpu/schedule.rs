//! Runs blocks. Each thread runs until it waits, and goes on once all that it waits for have arrived
//! or ended. Warps exchange values before any barrier opens, as they do on a GPU.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering;

use super::layout::{context, frame, status};
use super::{HostKernel, HostLaunch, Stop};
use crate::ir::{WARP, Wait};

/// One call runs no more blocks than this, so that Ctrl-C is seen soon.
const MAX_ROW: u64 = 256;

fn zeros(words: usize) -> Result<Vec<u64>, Stop> {
    bytemuck::try_zeroed_vec(words).map_err(|()| Stop::OutOfMemory(words.saturating_mul(8)))
}

/// The position on each axis of the item with this number, where the first axis changes fastest.
fn position(number: u64, sizes: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = sizes.map(u64::from);
    if number < x { [number, 0, 0] } else { [number % x, number / x % y, number / (x * y)] }
}

/// The memory of one block, which is used again for the next.
struct BlockState<'k> {
    kernel: &'k HostKernel,
    launch: HostLaunch<'k>,
    context: Vec<u64>,
    /// The compiled code reaches it by its address in the context.
    _shared: Vec<u64>,
    frames: Vec<u64>,
}

impl HostKernel {
    /// Runs some of a launch's blocks, which are numbered from 0 in an order of the kernel's choice.
    ///
    /// # Safety
    /// - The words must be arguments of the types that the kernel was lowered for, and then the
    ///   address of its log if it has one.
    /// - Their arrays must be allocated on the host, writable where the kernel writes, and used by
    ///   nothing but this launch.
    /// - The sizes must be at least 1, and within [`MAX_GRID`](crate::MAX_GRID),
    ///   [`MAX_BLOCK`](crate::MAX_BLOCK) and [`MAX_THREADS`](crate::MAX_THREADS).
    pub unsafe fn run(
        &self,
        launch: HostLaunch,
        pieces: impl Iterator<Item = Range<u64>>,
    ) -> Result<(), Stop> {
        assert_eq!(launch.words.len(), self.words);
        let (mut spare, mut waiting) = (None, Vec::new());
        for mut blocks in pieces {
            while !blocks.is_empty() {
                let mut block = spare.take().map_or_else(|| BlockState::new(self, launch), Ok)?;
                blocks.start += block.start(blocks.clone());
                // SAFETY: the caller guarantees the launch.
                if unsafe { block.advance() }? { spare = Some(block) } else { waiting.push(block) }
            }
        }
        while !waiting.is_empty() {
            for mut block in std::mem::take(&mut waiting) {
                // SAFETY: as above.
                if !unsafe { block.advance() }? {
                    waiting.push(block);
                }
            }
        }
        Ok(())
    }
}

impl<'k> BlockState<'k> {
    fn new(kernel: &'k HostKernel, launch: HostLaunch<'k>) -> Result<Self, Stop> {
        let threads =
            if kernel.waits.is_empty() { 1 } else { launch.block.iter().product::<u32>() as usize };
        let mut shared = zeros((kernel.layout.fixed_shared + launch.shared as usize).div_ceil(8))?;
        let mut frames = zeros(threads * kernel.layout.frame_words)?;
        for (number, frame) in frames.chunks_mut(kernel.layout.frame_words).enumerate() {
            frame[frame::THREAD..][..3].copy_from_slice(&position(number as u64, launch.block));
            frame[frame::LANE] = (number % WARP) as u64;
        }
        let mut context = [&[0; context::WORDS], launch.words].concat();
        context[context::BLOCK_SIZE..][..3].copy_from_slice(&launch.block.map(u64::from));
        context[context::GRID_SIZE..][..3].copy_from_slice(&launch.grid.map(u64::from));
        context[context::DYNAMIC_SHARED_SIZE] = launch.shared.into();
        context[context::PRIVATE_ARRAYS] = launch.private_arrays;
        context[context::SHARED] = shared.as_mut_ptr().expose_provenance() as u64;
        context[context::IS_STOPPED] = launch.is_stopped.as_ptr().expose_provenance() as u64;
        Ok(Self { kernel, launch, context, _shared: shared, frames })
    }

    /// Prepares to run the first of these blocks or a row of them, and returns how many that is.
    fn start(&mut self, blocks: Range<u64>) -> u64 {
        let layout = &self.kernel.layout;
        let sizes = layout.axes.map(|axis| self.launch.grid[axis]);
        let first = position(blocks.start, sizes);
        let most = if layout.runs_rows { MAX_ROW } else { 1 };
        let count = most.min(blocks.end - blocks.start).min(u64::from(sizes[0]) - first[0]);
        layout
            .axes
            .iter()
            .zip(first)
            .for_each(|(axis, place)| self.context[context::BLOCK + axis] = place);
        self.context[context::ROW_END] = first[0] + count;
        self.frames
            .chunks_mut(layout.frame_words)
            .for_each(|frame| frame[frame::STATUS] = status::START);
        count
    }

    /// Runs until every thread has ended, which gives true, or waits for the grid.
    ///
    /// # Safety
    /// The conditions of [`HostKernel::run`] apply.
    unsafe fn advance(&mut self) -> Result<bool, Stop> {
        let (kernel, size, mut result) = (self.kernel, self.kernel.layout.frame_words, 0);
        let has_warp_waits = kernel.waits.iter().any(|&(wait, _)| is_of_warp(wait));
        let check = || {
            if self.launch.is_stopped.load(Ordering::Relaxed) { Err(Stop::Failed) } else { Ok(()) }
        };
        loop {
            check()?;
            let mut waiting = Waiting::default();
            for frames in self.frames.chunks_mut(size * WARP) {
                for frame in
                    frames.chunks_mut(size).filter(|frame| frame[frame::STATUS] != status::DONE)
                {
                    frame[frame::RESULT] = result;
                    // SAFETY: the caller guarantees the launch.
                    unsafe { kernel.resume(&self.context, frame) }?;
                }
                let mut warp = Warp { kernel, frames };
                while has_warp_waits && let ready @ 1.. = warp.exchange() {
                    check()?;
                    // SAFETY: as above.
                    lanes(ready).try_for_each(|lane| unsafe {
                        kernel.resume(&self.context, warp.frame(lane))
                    })?;
                }
                warp.frames
                    .chunks(size)
                    .for_each(|frame| waiting.count(kernel.wait_of(frame), frame));
            }
            match (waiting.for_block, waiting.for_grid, waiting.for_warp) {
                (0, for_grid, 0) => return Ok(for_grid == 0),
                (_, 0, 0) => result = waiting.votes,
                _ => {
                    let places = self
                        .frames
                        .chunks(size)
                        .filter_map(|frame| Some(kernel.wait_at(frame)?.1.as_str()));
                    return Err(Stop::Deadlock(
                        Vec::from_iter(BTreeSet::from_iter(places)).join("\n"),
                    ));
                }
            }
        }
    }
}

/// How many of a block's threads are at each kind of wait.
#[derive(Default)]
struct Waiting {
    for_warp: u32,
    for_block: u32,
    for_grid: u32,
    votes: u64,
}

impl Waiting {
    fn count(&mut self, wait: Option<Wait>, frame: &[u64]) {
        match wait {
            None => {}
            Some(Wait::Block) => self.for_block += 1,
            Some(Wait::BlockCount) => {
                self.for_block += 1;
                self.votes += frame[frame::OPERANDS] & 1;
            }
            Some(Wait::Grid) => self.for_grid += 1,
            Some(_) => self.for_warp += 1,
        }
    }
}

fn is_of_warp(wait: Wait) -> bool {
    matches!(wait, Wait::Warp | Wait::Ballot | Wait::Shuffle | Wait::ActiveLanes)
}

impl HostKernel {
    /// Runs a thread up to its next wait or, if the kernel has none, whole blocks.
    ///
    /// # Safety
    /// The conditions of [`HostKernel::run`] apply.
    unsafe fn resume(&self, context: &[u64], frame: &mut [u64]) -> Result<(), Stop> {
        // SAFETY: the context and the frame have the layout that the function was compiled for, and
        // the caller guarantees the words in the context.
        frame[frame::STATUS] = unsafe { (self.function)(context.as_ptr(), frame.as_mut_ptr()) };
        if frame[frame::STATUS] == status::FAILED { Err(Stop::Failed) } else { Ok(()) }
    }

    fn wait_at(&self, frame: &[u64]) -> Option<&(Wait, String)> {
        self.waits.get(frame[frame::STATUS].wrapping_sub(1) as usize)
    }

    fn wait_of(&self, frame: &[u64]) -> Option<Wait> {
        self.wait_at(frame).map(|(wait, _)| *wait)
    }
}

/// The frames of up to 32 threads.
struct Warp<'k> {
    kernel: &'k HostKernel,
    frames: &'k mut [u64],
}

fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

impl Warp<'_> {
    fn frame(&mut self, lane: usize) -> &mut [u64] {
        let size = self.kernel.layout.frame_words;
        &mut self.frames[lane * size..][..size]
    }

    /// A bit for each lane whose frame passes the test.
    fn lanes_where(&self, test: impl Fn(&[u64]) -> bool) -> u32 {
        let frames = self.frames.chunks(self.kernel.layout.frame_words).enumerate();
        frames.fold(0, |mask, (lane, frame)| mask | u32::from(test(frame)) << lane)
    }

    /// Completes each of the warp's own waits for which all the lanes are there, and returns those.
    fn exchange(&mut self) -> u32 {
        let kernel = self.kernel;
        let (mut left, mut ready) =
            (self.lanes_where(|frame| kernel.wait_of(frame).is_some_and(is_of_warp)), 0);
        while let Some(first) = lanes(left).next() {
            let leader = self.frame(first);
            let (place, mask, wait) =
                (leader[frame::STATUS], leader[frame::OPERANDS] as u32, kernel.wait_of(leader));
            let group = match wait {
                Some(Wait::ActiveLanes) => self.lanes_where(|frame| frame[frame::STATUS] == place),
                _ => self.lanes_where(|frame| {
                    kernel.wait_of(frame) == wait && frame[frame::OPERANDS] as u32 == mask
                }),
            };
            left &= !group;
            let is_late = || {
                mask & !group & self.lanes_where(|frame| frame[frame::STATUS] != status::DONE) != 0
            };
            if wait != Some(Wait::ActiveLanes) && is_late() {
                continue;
            }
            let votes =
                group & mask & self.lanes_where(|frame| frame[frame::OPERANDS + 1] & 1 == 1);
            for lane in lanes(group) {
                let source = self.frame(lane)[frame::OPERANDS + 2] as usize % WARP;
                self.frame(lane)[frame::RESULT] = match wait {
                    Some(Wait::Shuffle) => {
                        self.frame(if group >> source & 1 == 1 { source } else { lane })
                            [frame::OPERANDS + 1]
                    }
                    Some(Wait::Ballot) => votes.into(),
                    _ => group.into(),
                };
            }
            ready |= group;
        }
        ready
    }
}
