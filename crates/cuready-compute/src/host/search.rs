//! Binary search.

use bytemuck::{cast_slice, cast_slice_mut};

use super::TASK;
use super::order::{Order, with_word};
use crate::parallel::{self, Poll};
use crate::{DType, Result};

/// For each value, the place in the sorted table before its equals, or after them, as an `I64`.
pub fn search(
    poll: Poll,
    dtype: DType,
    [table, values]: [&[u8]; 2],
    is_after_equals: bool,
    out: &mut [u8],
) -> Result<()> {
    const SEARCHES: usize = TASK / 32;
    let (order, places) =
        (Order::new(dtype, false), cast_slice_mut::<_, i64>(out).chunks_mut(SEARCHES));
    parallel::for_each(poll, values.chunks(SEARCHES * dtype.size()).zip(places), |(values, places)| {
        with_word!(dtype, W => for (&value, place) in cast_slice::<_, W>(values).iter().zip(places) {
            let wanted = order.key(value);
            let is_passed = |&entry: &W| (order.key(entry) < wanted) | (is_after_equals & (order.key(entry) == wanted));
            *place = cast_slice(table).partition_point(is_passed) as i64;
        });
        Ok(())
    })
    .map(drop)
}
