//! Convolution by the GPU's own kernel, which needs no copy of each window.

use cuready_expr::ptx::primitives::convolution::{
    Convolution, DEPTH, FILTERS, FIRST_COLUMN_BIT, MAX_SIDE,
};

use super::Array;
use super::primitive::Primitive;
use crate::DType::F32;
use crate::Result;

/// With fewer filters or positions than these, most of the kernel's threads would compute nothing.
const MIN_FILTERS: usize = 16;
const MIN_POSITIONS: usize = 1 << 13;

/// The kernel's table of taps, for a window of this size on images of this shape.
fn taps(images: &Array, [rows, columns]: [usize; 2], padded_count: usize) -> Result<Array> {
    let [channels, height, width] = [1, 2, 3].map(|axis| images.shape()[axis]);
    let entry = |tap: usize| {
        let (channel, row, column) = (tap / (rows * columns), tap / columns % rows, tap % columns);
        let offset = (channel * height + row) * width + column;
        let mask = 1 << row | 1 << (FIRST_COLUMN_BIT + column);
        if channel < channels { [offset as i32, mask] } else { [0, -1] }
    };
    let table = Vec::from_iter((0..padded_count).flat_map(entry));
    Array::from_slice(images.runtime(), &table, &[padded_count, 2])
}

/// Correlates images with filters, of which `rows` has one in each row. `window` has the window's
/// size, its positions, its strides and its padding. The result is `None` if the kernel does not
/// suit the work.
pub fn convolve(
    images: &Array,
    rows: &Array,
    [size, window @ ..]: [[usize; 2]; 4],
) -> Result<Option<Array>> {
    let ([filters, count], [down, along]) = ([rows.shape()[0], rows.shape()[1]], window[0]);
    let shape = [0, 1, 2, 3].map(|axis| images.shape()[axis]);
    let positions = shape[0].saturating_mul(down * along);
    let extents = [positions, shape[1] * (shape[2] + MAX_SIDE) * (shape[3] + MAX_SIDE)];
    let is_suited = [images.dtype(), rows.dtype()] == [F32; 2]
        && filters >= MIN_FILTERS
        && positions >= MIN_POSITIONS
        && images.size() > 0
        && size.iter().all(|&side| side <= MAX_SIDE)
        && window[2].iter().all(|&padding| padding <= MAX_SIDE)
        && extents.iter().chain(&window[1]).all(|&extent| extent < 1 << 30)
        && images.is_on_gpu()?;
    if !is_suited {
        return Ok(None);
    }
    let padded = [count.next_multiple_of(DEPTH), filters.next_multiple_of(FILTERS)];
    let weights = Array::zeros(images.runtime(), &padded, F32)?;
    weights.narrow(0, 0..count).narrow(1, 0..filters).assign(rows.transpose())?;
    let (table, packed) = (taps(images, size, padded[0])?, images.packed()?);

    let mut work = Primitive::open(images.runtime())?;
    let [images, weights, table] = [work.read(&packed)?, work.read(&weights)?, work.read(&table)?]
        .map(|region| region.address);
    let (result, out) = work.new_array(&[shape[0], filters, down, along], F32)?;
    let convolution = Convolution {
        images,
        shape,
        filters,
        taps: padded[0],
        weights,
        table,
        window,
        out: out.address,
    };
    // SAFETY: the arrays were made as `Convolution` describes them, and the table's masks keep the
    // kernel inside each image.
    #[allow(unsafe_code)]
    unsafe { work.launch([convolution.launch()]) }?;
    Ok(Some(result))
}
