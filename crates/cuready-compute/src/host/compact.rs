//! Keeps the values that a mask picks, in the same two steps as a GPU.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use cuready_expr::ptx::primitives::compact::Output;

use super::order::with_word;
use crate::Result;
use crate::parallel::{self, Poll};

/// The length of the runs whose picks are counted.
pub const RUN: usize = super::TASK * 2;

/// Counts the picks in each run of the mask.
pub fn count(poll: Poll, mask: &[u8]) -> Result<Vec<usize>> {
    // A narrow sum vectorises better.
    let count =
        |flags: &[u8]| usize::from(flags.iter().map(|&flag| u8::from(flag != 0)).sum::<u8>());
    parallel::for_each(poll, mask.chunks(RUN), |run| Ok(run.chunks(128).map(count).sum()))
}

fn pick<T: Pod>(mask: &[u8], value: impl Fn(usize) -> T, out: &mut [u8]) {
    const GROUP: usize = 64;
    let (out, mut next) = (cast_slice_mut::<_, T>(out), 0);
    let groups = mask.chunks(GROUP).zip((0..).step_by(GROUP));
    for (flags, first) in
        groups.filter(|(flags, _)| flags.iter().fold(0, |any, flag| any | flag) != 0)
    {
        // Each value is stored, and overwritten unless it is picked. A branch would often be mispredicted.
        for (&flag, index) in flags.iter().zip(first..) {
            let Some(place) = out.get_mut(next) else { return };
            (*place, next) = (value(index), next + usize::from(flag != 0));
        }
    }
}

/// Writes the picks' positions or values, given the counts of the runs.
pub fn compact(
    poll: Poll,
    output: Output,
    [mask, values]: [&[u8]; 2],
    counts: &[usize],
    mut out: &mut [u8],
) -> Result<()> {
    let size = if let Output::Values(dtype) = output { dtype.size() } else { size_of::<i64>() };
    let runs =
        counts.iter().filter_map(|count| out.split_off_mut(..count * size)).zip(mask.chunks(RUN));
    parallel::for_each(poll, runs.zip((0..).step_by(RUN)), |((out, mask), first)| {
        match output {
            Output::Values(dtype) => with_word!(dtype, W => {
                let values = &cast_slice::<_, W>(values)[first..];
                pick(mask, |index| values[index], out)
            }),
            Output::Positions | Output::Counts => pick(mask, |index| (first + index) as i64, out),
        }
        Ok(())
    })
    .map(drop)
}
