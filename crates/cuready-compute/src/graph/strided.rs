//! Reads and writes the host's memory by address, at any strides.

#![allow(unsafe_code)]

use std::ops::Range;
use std::{ptr, slice};

use cuready_expr::{Dims, Width};

use super::layout::Layout;

pub fn pointer<T>(address: isize) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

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

/// Copies `count` values. Each side is a start address and a stride in bytes.
///
/// # Safety
/// - Each side must have `count` values at that stride, aligned for their width.
/// - No other thread may write to `from`, or access `to`, during the call.
pub unsafe fn copy(count: usize, width: Width, from: (isize, isize), to: (isize, isize)) {
    /// # Safety
    /// The conditions of [`copy`] apply, for values of `T`.
    unsafe fn each<T>(count: usize, from: (isize, isize), to: (isize, isize)) {
        for index in 0..count as isize {
            // SAFETY: the caller guarantees both.
            unsafe {
                pointer::<T>(to.0 + index * to.1)
                    .write(pointer::<T>(from.0 + index * from.1).read())
            }
        }
    }
    // SAFETY: the caller guarantees both sides.
    unsafe {
        if [from.1, to.1] == [width as isize; 2] {
            return pointer::<u8>(to.0).copy_from(pointer(from.0), count * width as usize);
        }
        match width {
            Width::Bits8 => each::<u8>(count, from, to),
            Width::Bits16 => each::<u16>(count, from, to),
            Width::Bits32 => each::<u32>(count, from, to),
            Width::Bits64 => each::<u64>(count, from, to),
            Width::Bits128 => each::<[u64; 2]>(count, from, to),
        }
    }
}

/// Visits a range of a layout's elements, counted in C's order, as runs with a constant stride.
/// `visit` is given how many elements came before the run, its length, and its start and stride.
pub fn for_each_run(
    layout: &Layout,
    numbers: Range<usize>,
    mut visit: impl FnMut(usize, usize, (isize, isize)),
) {
    let mut outer = layout.axes().rev();
    let (len, stride) = outer.next().unwrap_or((1, 0));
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
