//! Convolution and pooling, as products and folds over a view of each image's windows.

use cuready_expr::Dims;

use super::convolve::convolve;
use super::session::fused;
use super::{Array, Index};
use crate::error::bail;
use crate::graph::layout::{self, Layout, format_shape};
use crate::{Result, Scalar};

/// How a window moves over the last two axes of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The window's height and width.
    pub size: [usize; 2],
    /// The padding on both sides of each axis.
    pub padding: [usize; 2],
    /// The distance from one position of the window to the next, on each axis.
    pub strides: [usize; 2],
}

/// Splits an array's shape before its last `N` axes.
fn last<const N: usize>(array: &Array) -> Result<(&[usize], [usize; N])> {
    match array.shape().split_last_chunk() {
        Some((before, last)) => Ok((before, *last)),
        None => bail!("an array of shape {} has fewer than {N} axes", format_shape(array.shape())),
    }
}

fn four_axes(array: &Array, name: &str) -> Result<[usize; 4]> {
    match array.shape().try_into() {
        Ok(sizes) => Ok(sizes),
        Err(_) => {
            bail!("the {name} must have 4 axes, but their shape is {}", format_shape(array.shape()))
        }
    }
}

fn joined(a: &[usize], b: &[usize]) -> Dims {
    a.iter().chain(b).copied().collect()
}

impl Window {
    /// The number of positions that the window takes on each axis of an image of this size.
    pub fn places(&self, image: [usize; 2]) -> Result<[usize; 2]> {
        let count = |axis: usize| {
            let padded = self.padding[axis]
                .checked_mul(2)?
                .checked_add(image[axis])
                .filter(|&padded| padded < 1 << 40)?;
            Some(padded.checked_sub(self.size[axis])?.checked_div(self.strides[axis])? + 1)
                .filter(|_| self.size[axis] > 0)
        };
        match [0, 1].map(count) {
            [Some(down), Some(along)] => Ok([down, along]),
            _ => bail!(
                "a window of {} with padding {} and strides {} does not fit images of {}",
                format_shape(&self.size),
                format_shape(&self.padding),
                format_shape(&self.strides),
                format_shape(&image)
            ),
        }
    }

    /// Makes padded images that are filled with one value, and a view of them without the padding.
    fn padded_images(
        &self,
        like: &Array,
        stack: &[usize],
        image: [usize; 2],
        fill: Scalar,
    ) -> Result<[Array; 2]> {
        let sides = [0, 1].map(|axis| image[axis] + 2 * self.padding[axis]);
        let padded = Array::full(like.runtime(), &joined(stack, &sides), fill, like.dtype())?;
        let inner = (0..2).fold(padded.clone(), |view, axis| {
            view.narrow(stack.len() + axis, self.padding[axis]..self.padding[axis] + image[axis])
        });
        Ok([padded, inner])
    }

    /// A view of padded images that has two axes for the window's position and two within the
    /// window.
    fn view(&self, padded: &Array, places: [usize; 2]) -> Result<Array> {
        let (stack, strides) = padded.strides().split_at(padded.ndim() - 2);
        let mut view = Layout::of(padded.layout.axes().take(stack.len()), padded.layout.offset);
        (0..2).for_each(|axis| {
            view.push(
                places[axis],
                if places[axis] > 1 { strides[axis] * self.strides[axis] as isize } else { 0 },
            )
        });
        (0..2).for_each(|axis| view.push(self.size[axis], strides[axis]));
        layout::checked_len(&view.shape).map(|_| padded.with_layout(view))
    }

    pub(super) fn windows_of(&self, images: &Array, fill: impl Into<Scalar>) -> Result<Array> {
        let (stack, image) = last(images)?;
        let places = self.places(image)?;
        if self.padding == [0; 2] {
            return self.view(images, places);
        }
        let [padded, inner] = self.padded_images(images, stack, image, fill.into())?;
        inner.assign(images)?;
        self.view(&padded, places)
    }

    /// The adjoint of [`Window::windows_of`], which adds each window's values to the pixels that
    /// they came from.
    fn scatter_add(&self, windows: &Array, image: [usize; 2]) -> Result<Array> {
        let (stack, [down, along, ..]) = last::<4>(windows)?;
        let [padded, inner] = self.padded_images(windows, stack, image, 0.into())?;
        let (sums, axis) = (self.view(&padded, [down, along])?, stack.len() + 2);
        // The windows overlap, so they are added in parts. Parts that are no larger than a stride
        // never overlap.
        for rows in cuready_expr::cut(0..self.size[0], self.strides[0]) {
            for columns in cuready_expr::cut(0..self.size[1], self.strides[1]) {
                let [sums, part] = [&sums, windows].map(|array| {
                    array.narrow(axis, rows.clone()).narrow(axis + 1, columns.clone())
                });
                sums.assign_result(|| &sums + part)?;
            }
        }
        inner.packed()
    }

    fn check_gradient(
        &self,
        gradient: &Array,
        stack: &[usize],
        image: [usize; 2],
    ) -> Result<[usize; 2]> {
        let places = self.places(image)?;
        if gradient.shape() != &joined(stack, &places)[..] {
            bail!(
                "the gradient has the shape {}, but the output has the shape {}",
                format_shape(gradient.shape()),
                format_shape(&joined(stack, &places))
            );
        }
        Ok(places)
    }

    /// The filters as a matrix, with a row for each.
    fn filter_rows(&self, filters: &Array, channels: usize) -> Result<Array> {
        let [count, rest @ ..] = four_axes(filters, "filters")?;
        if rest != [channels, self.size[0], self.size[1]] {
            bail!(
                "filters of shape {} do not match {channels} channels and a window of {}",
                format_shape(filters.shape()),
                format_shape(&self.size)
            );
        }
        filters.reshaped(&[count, rest.iter().product()])
    }

    /// For each image, a matrix with a column for each position of the window. This is known as
    /// im2col.
    fn columns(&self, images: &Array) -> Result<Array> {
        let [batch, channels, height, width] = four_axes(images, "images")?;
        let [down, along] = self.places([height, width])?;
        let windows = self.windows_of(images, 0)?.permute(&[0, 1, 4, 5, 2, 3])?;
        windows.reshaped(&[batch, channels * self.size[0] * self.size[1], down * along])
    }

    /// Correlates (batch, channel, height, width) images with (filter, channel, height, width)
    /// filters, which are not flipped.
    pub fn conv(&self, images: &Array, filters: &Array) -> Result<Array> {
        let [batch, channels, height, width] = four_axes(images, "images")?;
        let (rows, [down, along]) =
            (self.filter_rows(filters, channels)?, self.places([height, width])?);
        if let Some(result) =
            convolve(images, &rows, [self.size, [down, along], self.strides, self.padding])?
        {
            return Ok(result);
        }
        rows.matmul(&self.columns(images)?)?.reshaped(&[batch, rows.shape()[0], down, along])
    }

    /// The gradient for the filters, from that for the output of [`Window::conv`].
    pub fn conv_to_filters(&self, images: &Array, gradient: &Array) -> Result<Array> {
        let ([batch, channels, height, width], [_, count, ..]) =
            (four_axes(images, "images")?, four_axes(gradient, "gradients")?);
        let places =
            self.check_gradient(gradient, &[batch, count], [height, width])?.iter().product();
        let (left, right) =
            (gradient.reshaped(&[batch, count, places])?, self.columns(images)?.swap_axes(1, 2)?);
        // One product for each image keeps a GPU busier than a single product does. It is avoided
        // if its results would take more memory than the windows.
        let sums = match count <= places {
            true => left.matmul(&right)?.sum(0)?,
            false => left
                .swap_axes(0, 1)?
                .reshaped(&[count, batch * places])?
                .matmul(&right.reshaped(&[batch * places, right.shape()[2]])?)?,
        };
        sums.reshaped(&[count, channels, self.size[0], self.size[1]])
    }

    /// The gradient for images of this height and width, from that for the output of
    /// [`Window::conv`].
    pub fn conv_to_images(
        &self,
        image: [usize; 2],
        filters: &Array,
        gradient: &Array,
    ) -> Result<Array> {
        let ([count, channels, ..], [batch, ..]) =
            (four_axes(filters, "filters")?, four_axes(gradient, "gradients")?);
        let [down, along] = self.check_gradient(gradient, &[batch, count], image)?;
        let columns = self
            .filter_rows(filters, channels)?
            .transpose()
            .matmul(&gradient.reshaped(&[batch, count, down * along])?)?;
        let windows =
            columns.reshaped(&[batch, channels, self.size[0], self.size[1], down, along])?;
        self.scatter_add(&windows.permute(&[0, 1, 4, 5, 2, 3])?, image)
    }

    /// The maximum of each window as a float, and its index in the window, which
    /// [`Window::max_pool_back`] takes.
    pub fn max_pool(&self, images: &Array) -> Result<(Array, Array)> {
        let windows = self.windows_of(&images.as_float()?, f64::NEG_INFINITY)?;
        Ok((windows.max([-2, -1])?, windows.argmax([-2, -1])?))
    }

    /// The gradient for images of this height and width.
    pub fn max_pool_back(
        &self,
        image: [usize; 2],
        picks: &Array,
        gradient: &Array,
    ) -> Result<Array> {
        self.check_gradient(gradient, last::<2>(picks)?.0, image)?;
        self.check_gradient(picks, last::<2>(picks)?.0, image)?;
        let [picks, gradient] = [picks, gradient]
            .map(|array| array.index(&[Index::Ellipsis, Index::NewAxis, Index::NewAxis]));
        let (picks, zero) = (picks?, Scalar::Bool(false));
        fused(|| {
            self.scatter_add(
                &picks.eq(Array::arange(picks.runtime(), &self.size)?)?.select(gradient?, zero)?,
                image,
            )
        })
    }

    /// The mean of each window, in which padding counts as zeros.
    pub fn mean_pool(&self, images: &Array) -> Result<Array> {
        self.windows_of(&images.as_float()?, 0)?.mean([-2, -1])
    }

    /// The gradient for images of this height and width.
    pub fn mean_pool_back(&self, image: [usize; 2], gradient: &Array) -> Result<Array> {
        self.check_gradient(gradient, last::<2>(gradient)?.0, image)?;
        let shares = (gradient.as_float()? / (self.size[0] as f64 * self.size[1] as f64))?;
        let shares = shares.index(&[Index::Ellipsis, Index::NewAxis, Index::NewAxis])?;
        self.scatter_add(&shares.broadcast_to(&joined(gradient.shape(), &self.size))?, image)
    }
}
