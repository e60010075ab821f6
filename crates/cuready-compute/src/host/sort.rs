//! Stable sorts of rows. Each value becomes an integer: its key, followed by its index if that is
//! wanted. Those integers are sorted. A long row is first dealt into buckets by ranges of keys, so
//! that each bucket fits in the cache and all the cores can sort one.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use cuready_expr::cut;
use cuready_expr::ptx::primitives::sort::Sort;

use super::TASK;
use super::order::{Order, Word, with_word};
use crate::parallel::{self, Poll};
use crate::{Result, host_memory};

/// A bucket has about this many values, unless there would be more than `MAX_BUCKETS`.
const BUCKET: usize = 4096;
const MAX_BUCKETS: usize = 2048;
/// The keys that are sampled for each bucket.
const SAMPLES: usize = 8;
/// The range of the keys is cut into this many equal bins, each of which belongs to one bucket.
const BINS: usize = 1 << 16;
/// Fewer values than this are sorted by comparison.
const MIN_RADIX_LEN: usize = 256;

/// Finds a key's bucket.
struct Buckets {
    least: u64,
    shift: u32,
    of_bin: Vec<u16>,
    count: usize,
}

impl Buckets {
    /// Chooses buckets that would share a sample of the keys evenly.
    fn new(len: usize, key: impl Fn(usize) -> u64) -> Self {
        let count = (len / BUCKET).min(MAX_BUCKETS);
        // An odd multiplier scatters the sample, which a period in the data would otherwise bias.
        let mut sample = Vec::from_iter(
            (0..count * SAMPLES).map(|nth| key(nth.wrapping_mul(0x9E37_79B1) % len)),
        );
        sample.sort_unstable();
        let (least, greatest) = (sample[0], sample[sample.len() - 1]);
        let shift = (u64::BITS - (greatest - least).leading_zeros()).saturating_sub(BINS.ilog2());
        let mut passed = 0;
        let of_bin = (0..BINS as u64).map(|bin| {
            passed +=
                sample[passed..].iter().take_while(|&&key| (key - least) >> shift < bin).count();
            (passed / SAMPLES).min(count - 1) as u16
        });
        Self { least, shift, of_bin: of_bin.collect(), count }
    }

    #[inline(always)]
    fn of(&self, key: u64) -> usize {
        self.of_bin[(key.saturating_sub(self.least) >> self.shift).min(BINS as u64 - 1) as usize]
            .into()
    }
}

/// Radix sort is faster for 16- and 32-bit integers, as long as there are enough of them to repay
/// its counting pass and its scratch buffer fits in the cache.
fn sort_integers<I: Pod + Ord>(items: &mut [I]) {
    match (size_of::<I>(), items.len()) {
        (2, MIN_RADIX_LEN..=TASK) => radsort::sort(cast_slice_mut::<I, u16>(items)),
        (4, MIN_RADIX_LEN..=TASK) => radsort::sort(cast_slice_mut::<I, u32>(items)),
        _ => items.sort_unstable(),
    }
}

/// Fills `items` with `item(key, index)` of each value, sorts them, and applies `finish` to each.
fn sort_row<W: Word, I: Pod + Ord + Send>(
    poll: Poll,
    (values, order): (&[W], Order),
    items: &mut [I],
    item: impl Fn(W, usize) -> I + Sync,
    finish: impl Fn(I) -> I + Sync,
) -> Result<()> {
    let sort = |items: &mut [I]| {
        sort_integers(items);
        items.iter_mut().for_each(|own| *own = finish(*own));
        Ok(())
    };
    if values.len() <= TASK {
        for (index, (own, &value)) in items.iter_mut().zip(values).enumerate() {
            *own = item(order.key(value), index);
        }
        return sort(items);
    }
    let buckets = Buckets::new(values.len(), |index| order.key(values[index]).into());
    let parts =
        Vec::from_iter(cut(0..values.len(), values.len().div_ceil(parallel::cores()).max(TASK)));
    let counts = parallel::for_each(poll, parts.iter().cloned(), |part| {
        let mut counts = vec![0; buckets.count];
        values[part].iter().for_each(|&value| counts[buckets.of(order.key(value).into())] += 1);
        Ok(counts)
    })?;
    // Each part gets its own stretch of each bucket.
    let (mut stretches, mut rest) = (Vec::from_iter(parts.iter().map(|_| Vec::new())), &mut *items);
    for bucket in 0..buckets.count {
        for (own, counts) in stretches.iter_mut().zip(&counts) {
            own.push(rest.split_off_mut(..counts[bucket]).expect("the counts add up").iter_mut());
        }
    }
    parallel::for_each(poll, parts.into_iter().zip(stretches), |(part, mut stretches)| {
        for (index, &value) in part.clone().zip(&values[part]) {
            let key = order.key(value);
            // Another library may have changed the value since it was counted.
            if let Some(place) = stretches[buckets.of(key.into())].next() {
                *place = item(key, index);
            }
        }
        Ok(())
    })?;
    let mut rest = items;
    let sizes = (0..buckets.count).map(|bucket| counts.iter().map(|counts| counts[bucket]).sum());
    parallel::for_each(poll, sizes.filter_map(|size: usize| rest.split_off_mut(..size)), sort)
        .map(drop)
}

fn sort_values<W: Word>(poll: Poll, (values, order): (&[W], Order), out: &mut [W]) -> Result<()> {
    sort_row(poll, (values, order), out, |key, _| key, |key| order.value(key))?;
    // The keys have lost the signs of zeros and the bits of NaNs, so those are copied in their order.
    for shared in order.shared_keys::<W>() {
        let start = out.partition_point(|&value| order.key(value) < shared);
        let places = out[start..].iter_mut().take_while(|value| order.key(**value) == shared);
        places
            .zip(values.iter().filter(|&&value| order.key(value) == shared))
            .for_each(|(to, from)| *to = *from);
    }
    Ok(())
}

fn sort_indexes<W: Word>(
    poll: Poll,
    row: (&[W], Order),
    out: &mut [u64],
    wide: &mut Vec<u128>,
) -> Result<()> {
    if size_of::<W>() <= 4 && u32::try_from(out.len()).is_ok() {
        return sort_row(
            poll,
            row,
            out,
            |key, index| key.into() << 32 | index as u64,
            |item| item & u64::from(u32::MAX),
        );
    }
    if wide.is_empty() {
        *wide = host_memory::collect(out.len(), std::iter::repeat_n(0, out.len()))?;
    }
    sort_row(
        poll,
        row,
        wide,
        |key, index| u128::from(key.into()) << 64 | index as u128,
        |item| item,
    )?;
    out.iter_mut().zip(wide).for_each(|(index, item)| *index = *item as u64);
    Ok(())
}

fn sort_rows<W: Word>(poll: Poll, sort: &Sort, values: &[W], out: &mut [u8]) -> Result<()> {
    let (len, order, mut wide) =
        (sort.sizes[1], Order::new(sort.dtype, sort.is_descending), Vec::new());
    let out = out.chunks_mut(len * if sort.gives_indexes { 8 } else { size_of::<W>() });
    values.chunks(len).zip(out).try_for_each(|(row, out)| match sort.gives_indexes {
        true => sort_indexes(poll, (row, order), cast_slice_mut(out), &mut wide),
        false => sort_values(poll, (row, order), cast_slice_mut(out)),
    })
}

pub fn sort(poll: Poll, sort: &Sort, values: &[u8], out: &mut [u8]) -> Result<()> {
    let [rows, len] = sort.sizes;
    // The cores share either the rows or, if those are long, each row.
    let together = if len > TASK { rows } else { (TASK / 8 / len).max(1) };
    let groups = values
        .chunks(together * len * sort.dtype.size())
        .zip(out.chunks_mut(out.len() / rows * together));
    parallel::for_each(poll, groups, |(values, out)| {
        with_word!(sort.dtype, W => sort_rows::<W>(poll, sort, cast_slice(values), out))
    })
    .map(drop)
}
