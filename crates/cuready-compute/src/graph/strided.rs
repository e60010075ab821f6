//! Reads and writes the host's memory by address, at any strides.

#![allow(unsafe_code)]

use std::ops::Range;
use std::slice;

use bytemuck::{cast_slice, cast_slice_mut};
use cuready_expr::{Dims, Width};

use super::layout::Layout;
use crate::bytes::pointer;

/// # Safety
/// - The `len` bytes at `address` must be allocated and initialised for as long as the slice is
///   used.
/// - Nothing may write to them meanwhile.
pub unsafe fn bytes_at<'a>(address: u64, len: usize) -> &'a [u8] {
    // SAFETY: the caller guarantees them.
    unsafe { slice::from_raw_parts(pointer(address as isize), len) }
}

/// # Safety
/// - The `len` bytes at `address` must be allocated and initialised for as long as the slice is
///   used.
/// - Nothing else may access them meanwhile.
pub unsafe fn bytes_at_mut<'a>(address: u64, len: usize) -> &'a mut [u8] {
    // SAFETY: the caller guarantees them.
    unsafe { slice::from_raw_parts_mut(pointer(address as isize), len) }
}

/// Where some values are: the address of a layout's position 0, and the bytes between two positions.
pub type Origin = (isize, isize);

/// Runs the body with `$name` as a type of this width.
macro_rules! with_width {
    ($width:expr, $name:ident => $body:expr) => {
        with_width!($width, $name => $body, Bits8 u8, Bits16 u16, Bits32 u32, Bits64 u64, Bits128 [u64; 2])
    };
    ($width:expr, $name:ident => $body:expr, $($variant:ident $type:ty),*) => {
        match $width {
            $(Width::$variant => {
                type $name = $type;
                $body
            })*
        }
    };
}

/// Copies a range of a layout's elements to the start of `out`.
///
/// # Safety
/// The elements must be allocated and aligned, and nothing may write to them during the call.
pub unsafe fn pack(
    layout: &Layout,
    numbers: Range<usize>,
    (base, unit): Origin,
    width: Width,
    out: &mut [u8],
) {
    with_width!(width, T => {
        let out = &mut cast_slice_mut::<u8, T>(out)[..numbers.len()];
        for_each_run(layout, numbers, |done, count, (start, stride)| {
            let (first, step) = (pointer::<T>(base + start * unit), stride * unit);
            // SAFETY: the caller guarantees the run.
            let read = |index: usize, step: isize| unsafe { first.byte_offset(index as isize * step).read() };
            let (out, size) = (&mut out[done..][..count], size_of::<T>() as isize);
            // A constant stride lets the compiler use vectors.
            match step {
                0 => out.fill(read(0, 0)),
                _ if step == size => out.iter_mut().zip(0..).for_each(|(to, index)| *to = read(index, size)),
                _ => out.iter_mut().zip(0..).for_each(|(to, index)| *to = read(index, step)),
            }
        });
    });
}

/// The reverse of [`pack`].
///
/// # Safety
/// The elements must be allocated and aligned, and nothing else may access them during the call.
pub unsafe fn unpack(
    layout: &Layout,
    numbers: Range<usize>,
    (base, unit): Origin,
    width: Width,
    values: &[u8],
) {
    with_width!(width, T => for_each_run(layout, numbers, |done, count, (start, stride)| {
        let (first, step) = (pointer::<T>(base + start * unit), stride * unit);
        let values = &cast_slice::<u8, T>(values)[done..][..count];
        // SAFETY: the caller guarantees the run.
        unsafe {
            if step == size_of::<T>() as isize {
                return first.copy_from(values.as_ptr(), count);
            }
            values.iter().zip(0..).for_each(|(&value, index)| first.byte_offset(index * step).write(value));
        }
    }));
}

/// Writes the positions of a range of a layout's elements to the start of `out`.
pub fn positions(layout: &Layout, numbers: Range<usize>, out: &mut [u64]) {
    for_each_run(layout, numbers, |done, count, (start, stride)| {
        out[done..][..count]
            .iter_mut()
            .zip(0..)
            .for_each(|(to, index)| *to = (start + index * stride) as u64);
    });
}

/// The start and the stride of a range of a layout's elements, if they are a single run.
pub fn only_run(layout: &Layout, numbers: Range<usize>) -> Option<(isize, isize)> {
    let (len, mut found) = (layout.shape.last().copied().unwrap_or(1), None);
    if numbers.end <= len || numbers.start % len + numbers.len() <= len {
        for_each_run(layout, numbers, |_, _, run| found = Some(run));
    }
    found
}

/// Visits a range of a layout's elements, counted in C's order, as runs with a constant stride.
/// `visit` is given how many elements came before the run, its length, and its start and stride.
#[inline(always)]
fn for_each_run(
    layout: &Layout,
    numbers: Range<usize>,
    mut visit: impl FnMut(usize, usize, (isize, isize)),
) {
    let mut outer = layout.axes().rev();
    let (len, stride) = outer.next().unwrap_or((1, 0));
    if numbers.end <= len {
        return visit(0, numbers.len(), (layout.offset + numbers.start as isize * stride, stride));
    }
    let (mut rest, mut within, mut start) =
        (numbers.start / len, numbers.start % len, layout.offset);
    let mut digits = Dims::new();
    for (size, stride) in outer.clone() {
        digits.push(rest % size);
        (start, rest) = (start + (rest % size) as isize * stride, rest / size);
    }
    let mut done = 0;
    while done < numbers.len() {
        let count = (len - within).min(numbers.len() - done);
        visit(done, count, (start + within as isize * stride, stride));
        (done, within) = (done + count, 0);
        for (digit, (size, stride)) in digits.iter_mut().zip(outer.clone()) {
            (*digit, start) = (*digit + 1, start + stride);
            if *digit < size {
                break;
            }
            (*digit, start) = (0, start - size as isize * stride);
        }
    }
}
