//! Convolution of `f32` images, as a matrix product whose right factor is never stored.
//!
//! The product has a row for each filter and a column for each position of the window in each image.
//! Its inner axis runs over the taps, which are the channels and the pixels of a window. A block
//! computes 64 rows by 256 columns, and each of its threads 8 by 8.

use super::{Kernel, Launch, THREADS};
use crate::DType::{F32, I32, I64, U32};
use crate::maths::Real;
use crate::ptx::code::{Code, Register, put};
use crate::ptx::pointer::Pointer;
use crate::ptx::warp::WARP;

/// The filters that a block takes.
pub const FILTERS: usize = 64;
/// The taps that are loaded together.
pub const DEPTH: usize = 8;
/// The greatest height and width of a window.
pub const MAX_SIDE: usize = 15;
/// The bit of a tap's mask for the window's first column. Those for its rows start at 0.
pub const FIRST_COLUMN_BIT: usize = 16;
/// The values of one slab in shared memory: [`DEPTH`] lines of filters, and then of columns.
const SLAB: usize = DEPTH * (FILTERS + THREADS);

/// The work, on contiguous images.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// The address of the images, whose axes are the batch, the channels, the height and the width.
    pub images: u64,
    /// The sizes of those axes. An image has fewer than 2³¹ values, and so has a filter's result.
    pub shape: [usize; 4],
    /// The number of filters.
    pub filters: usize,
    /// The number of taps, rounded up to a multiple of [`DEPTH`].
    pub taps: usize,
    /// The address of the filters' weights, with a row for each tap. Each row is padded with zeros to
    /// a multiple of [`FILTERS`].
    pub weights: u64,
    /// The address of two `I32`s for each tap: its offset from the window's corner, and a mask with
    /// the bits of its row and its column. A tap that is only padding has every bit.
    pub table: u64,
    /// The window's positions on each axis, its strides and its padding.
    pub window: [[usize; 2]; 3],
    /// The address of the result, whose axes are the batch, the filters and the positions.
    pub out: u64,
}

impl Convolution {
    /// The kernel that does it.
    pub fn launch(&self) -> Launch {
        let columns = self.shape[0] * self.window[0][0] * self.window[0][1];
        let sizes =
            [&self.shape[..], &[self.filters, self.taps], self.window.as_flattened()].concat();
        let addresses = [self.images, self.weights, self.table, self.out];
        let words =
            Vec::from_iter(addresses.into_iter().chain(sizes.iter().map(|&size| size as u64)));
        Kernel::Convolution
            .on_blocks(self.filters.div_ceil(FILTERS) * columns.div_ceil(THREADS), &words)
    }
}

/// A bit for each row or column of a window that lies inside the image, given where the first is.
fn inside<'a>(first: Register<'a>, size: Register<'a>) -> Register<'a> {
    let bit = |index| (first + index).to(U32).lt(size).to(U32) << index;
    (1..MAX_SIDE).fold(bit(0), |mask, index| mask | bit(index))
}

/// Adds the products of one slab to the totals, given where the thread's values start in it.
fn multiply<'a>([weights, pixels]: [Pointer<'a>; 2], totals: &[[Register<'a>; 8]; 8]) {
    for tap in 0..DEPTH {
        let [left, right] = [(weights.plus(tap * FILTERS), 4), (pixels.plus(tap * THREADS), WARP)]
            .map(|(start, apart)| {
                [0, apart].map(|skip| start.plus(skip).load_vector::<4>()).concat()
            });
        for (a, totals) in left.iter().zip(totals) {
            for (b, total) in right.iter().zip(totals) {
                put!(a.code, "fma.rn.f32 {total}, {a}, {b}, {total};");
            }
        }
    }
}

pub(super) fn write<'a>(code: &'a Code) {
    let [images, weights, table, out, sizes @ ..]: [_; 16] = code.words();
    let [batch, channels, height, width, filters, taps, down, along, moves @ ..] =
        sizes.map(|size| size.to(U32));
    let ([row_step, column_step, top, left], thread) = (moves, code.thread());
    let (places, groups) = (down * along, (filters + (FILTERS - 1)) / FILTERS);
    let (first_column, first_filter) =
        (code.block() / groups * THREADS, code.block() % groups * FILTERS);

    // Each thread loads the taps of one column, and two of the weights.
    let column = (first_column + thread).min(batch * places - 1);
    let (image, place) = ((column / places).to(I64), column % places);
    let [y, x] =
        [place / along * row_step - top, place % along * column_step - left].map(|at| at.to(I32));
    let outside = !(inside(y, height) | (inside(x, width) << FIRST_COLUMN_BIT));
    let corner = images.global(F32).at(image * (channels * height * width) + (y * width + x));
    let pitch = groups * FILTERS;
    let weights = weights.global(F32).at(thread / WARP * pitch + first_filter + code.lane() * 2);
    let fetch = |tap: Register<'a>| {
        let entries = (0..DEPTH / 2)
            .flat_map(|pair| table.global(I32).at(tap * 2).plus(4 * pair).load_vector::<4>());
        let pixels = Vec::from_iter(entries)
            .chunks(2)
            .map(|entry| corner.at(entry[0]).load_if((outside & entry[1]).eq(0)))
            .collect::<Vec<_>>();
        (weights.at(tap.to(I64) * pitch).load_vector::<2>(), pixels)
    };
    let slabs = code.shared(F32, 2 * SLAB);
    let keep = |slab: Register<'a>, (weights, pixels): ([Register; 2], Vec<Register>)| {
        slabs.at(slab + thread * 2).store_vector(&weights);
        let own = slabs.at(slab + thread).plus(DEPTH * FILTERS);
        pixels.iter().enumerate().for_each(|(tap, &pixel)| own.plus(tap * THREADS).store(pixel));
        code.barrier();
    };

    // A warp takes 32 filters by 64 columns, so that its loads from shared memory mostly coincide.
    let (warp, lane) = (thread / WARP, code.lane());
    let (own_filter, own_column) = (warp % 2 * 32 + lane / 8 * 8, warp / 2 * 64 + lane % 8 * 4);
    let totals = [(); 8].map(|()| [(); 8].map(|()| code.constant(F32, 0)));
    let slab = code.constant(U32, 0);
    keep(slab, fetch(slab));
    code.count((code.constant(U32, 0), taps), DEPTH, |tap| {
        let next = fetch((tap + DEPTH).min(taps - DEPTH));
        multiply(
            [slabs.at(slab + own_filter), slabs.at(slab + own_column).plus(DEPTH * FILTERS)],
            &totals,
        );
        slab.assign(slab ^ SLAB);
        keep(slab, next);
    });

    let first_filter = first_filter + own_filter;
    for (half, column) in
        [0, WARP].map(|skip| first_column + own_column + skip).into_iter().enumerate()
    {
        let store = |index: usize, len: usize| {
            let column = column + index;
            let row = (column / places).to(I64) * filters + first_filter;
            let (to, exists) =
                (out.global(F32).at(row * places + column % places), column.lt(batch * places));
            for (filter, totals) in totals.iter().enumerate() {
                let (to, values) =
                    (to.at(places.to(I64) * filter), &totals[4 * half + index..][..len]);
                code.when(exists & (first_filter + filter).lt(filters), || match values {
                    &[value] => to.store(value),
                    _ => to.store_vector(values),
                });
            }
        };
        let is_aligned = (places % 4).eq(0);
        code.when(is_aligned, || store(0, 4));
        code.when(!is_aligned, || (0..4).for_each(|index| store(index, 1)));
    }
}
