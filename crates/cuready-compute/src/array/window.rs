//! Convolution and pooling, as products and folds over a view of each image's windows.

use cuready_expr::Dims;

use super::layout::{self, Layout, shown};
use super::session::fused;
use super::{Array, Index};
use crate::error::refuse;
use crate::{Result, Scalar};

/// How a window moves over the last two axes of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Its height and width.
    pub size: [usize; 2],
    /// What is added on both sides of each axis.
    pub padding: [usize; 2],
    /// From one place to the next.
    pub strides: [usize; 2],
}

/// The axes before the last `N`, and those.
fn last<const N: usize>(array: &Array) -> Result<(&[usize], [usize; N])> {
    match array.shape().split_last_chunk() {
        Some((before, last)) => Ok((before, *last)),
        None => refuse!("an array of shape {} has fewer than {N} axes", shown(array.shape())),
    }
}

fn four(array: &Array, name: &str) -> Result<[usize; 4]> {
    match array.shape().try_into() {
        Ok(sizes) => Ok(sizes),
        Err(_) => {
            refuse!("the {name} must have 4 axes, and their shape is {}", shown(array.shape()))
        }
    }
}

fn joined(a: &[usize], b: &[usize]) -> Dims {
    a.iter().chain(b).copied().collect()
}

impl Window {
    /// How many places it has on each axis of an image.
    pub fn places(&self, image: [usize; 2]) -> Result<[usize; 2]> {
        let count = |axis: usize| {
            let padded = self.padding[axis]
                .checked_mul(2)?
                .checked_add(image[axis])
                .filter(|&it| it < 1 << 40)?;
            Some(padded.checked_sub(self.size[axis])?.checked_div(self.strides[axis])? + 1)
                .filter(|_| self.size[axis] > 0)
        };
        match [0, 1].map(count) {
            [Some(down), Some(along)] => Ok([down, along]),
            _ => refuse!(
                "a window of {} with padding {} and strides {} does not suit images of {}",
                shown(&self.size),
                shown(&self.padding),
                shown(&self.strides),
                shown(&image)
            ),
        }
    }

    /// Padded images of one value, and the view of them without the padding.
    fn blank(
        &self,
        like: &Array,
        stack: &[usize],
        image: [usize; 2],
        fill: Scalar,
    ) -> Result<[Array; 2]> {
        let sides = [0, 1].map(|axis| image[axis] + 2 * self.padding[axis]);
        let padded = Array::full(like.runtime(), &joined(stack, &sides), fill, like.dtype())?;
        let inner = (0..2).fold(padded.clone(), |it, axis| {
            it.narrow(stack.len() + axis, self.padding[axis]..self.padding[axis] + image[axis])
        });
        Ok([padded, inner])
    }

    /// Padded images, with two axes for the window's place and two within it.
    fn view(&self, padded: &Array, places: [usize; 2]) -> Result<Array> {
        let (stack, strides) = padded.strides().split_at(padded.ndim() - 2);
        let mut view = Layout::of(padded.layout.axes().take(stack.len()), padded.layout.offset);
        (0..2).for_each(|it| {
            view.push(
                places[it],
                if places[it] > 1 { strides[it] * self.strides[it] as isize } else { 0 },
            )
        });
        (0..2).for_each(|it| view.push(self.size[it], strides[it]));
        layout::checked(&view.shape).map(|_| padded.viewed(view))
    }

    pub(super) fn over(&self, images: &Array, fill: impl Into<Scalar>) -> Result<Array> {
        let (stack, image) = last(images)?;
        let places = self.places(image)?;
        if self.padding == [0; 2] {
            return self.view(images, places);
        }
        let [padded, inner] = self.blank(images, stack, image, fill.into())?;
        inner.assign(images)?;
        self.view(&padded, places)
    }

    /// The transpose of [`Window::over`]: adds each window's values to where they came from.
    fn gather_back(&self, windows: &Array, image: [usize; 2]) -> Result<Array> {
        let (stack, [down, along, ..]) = last::<4>(windows)?;
        let [padded, inner] = self.blank(windows, stack, image, 0.into())?;
        let (sums, axis) = (self.view(&padded, [down, along])?, stack.len() + 2);
        // Parts that are no larger than a stride never overlap.
        for rows in cuready_expr::cut(0..self.size[0], self.strides[0]) {
            for columns in cuready_expr::cut(0..self.size[1], self.strides[1]) {
                let [sums, part] = [&sums, windows]
                    .map(|it| it.narrow(axis, rows.clone()).narrow(axis + 1, columns.clone()));
                sums.receive(|| &sums + part)?;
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
            refuse!(
                "the gradient's shape is {}, and the output's {}",
                shown(gradient.shape()),
                shown(&joined(stack, &places))
            );
        }
        Ok(places)
    }

    /// The filters as a matrix, with a row for each.
    fn filter_rows(&self, filters: &Array, channels: usize) -> Result<Array> {
        let [count, rest @ ..] = four(filters, "filters")?;
        if rest != [channels, self.size[0], self.size[1]] {
            refuse!(
                "filters of shape {} do not suit {channels} channels and a window of {}",
                shown(filters.shape()),
                shown(&self.size)
            );
        }
        filters.shaped(&[count, rest.iter().product()])
    }

    /// For each image, a matrix with a column for each place.
    fn columns(&self, images: &Array) -> Result<Array> {
        let [batch, channels, height, width] = four(images, "images")?;
        let [down, along] = self.places([height, width])?;
        let windows = self.over(images, 0)?.permute(&[0, 1, 4, 5, 2, 3])?;
        windows.shaped(&[batch, channels * self.size[0] * self.size[1], down * along])
    }

    /// Correlates (batch, channel, height, width) images with (filter, channel, height, width)
    /// filters, which are not flipped.
    pub fn conv(&self, images: &Array, filters: &Array) -> Result<Array> {
        let [batch, channels, height, width] = four(images, "images")?;
        let (rows, [down, along]) =
            (self.filter_rows(filters, channels)?, self.places([height, width])?);
        rows.matmul(&self.columns(images)?)?.shaped(&[batch, rows.shape()[0], down, along])
    }

    /// The gradient for the filters, from that for the output of [`Window::conv`].
    pub fn conv_to_filters(&self, images: &Array, gradient: &Array) -> Result<Array> {
        let ([batch, channels, height, width], [_, count, ..]) =
            (four(images, "images")?, four(gradient, "gradients")?);
        let places =
            self.check_gradient(gradient, &[batch, count], [height, width])?.iter().product();
        let (left, right) =
            (gradient.shaped(&[batch, count, places])?, self.columns(images)?.swap_axes(1, 2)?);
        // A product for each image keeps a GPU busier, unless their results outgrow the windows.
        let sums = match count <= places {
            true => left.matmul(&right)?.sum(0)?,
            false => left
                .swap_axes(0, 1)?
                .shaped(&[count, batch * places])?
                .matmul(&right.shaped(&[batch * places, right.shape()[2]])?)?,
        };
        sums.shaped(&[count, channels, self.size[0], self.size[1]])
    }

    /// The gradient for images of this height and width, from that for the output of [`Window::conv`].
    pub fn conv_to_images(
        &self,
        image: [usize; 2],
        filters: &Array,
        gradient: &Array,
    ) -> Result<Array> {
        let ([count, channels, ..], [batch, ..]) =
            (four(filters, "filters")?, four(gradient, "gradients")?);
        let [down, along] = self.check_gradient(gradient, &[batch, count], image)?;
        let columns = self
            .filter_rows(filters, channels)?
            .transpose()
            .matmul(&gradient.shaped(&[batch, count, down * along])?)?;
        let windows =
            columns.shaped(&[batch, channels, self.size[0], self.size[1], down, along])?;
        self.gather_back(&windows.permute(&[0, 1, 4, 5, 2, 3])?, image)
    }

    /// The greatest float in each window, and its place there, which [`Window::max_pool_back`] takes.
    pub fn max_pool(&self, images: &Array) -> Result<(Array, Array)> {
        let windows = self.over(&images.as_float()?, f64::NEG_INFINITY)?;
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
            .map(|it| it.index(&[Index::Ellipsis, Index::NewAxis, Index::NewAxis]));
        let (picks, zero) = (picks?, Scalar::Bool(false));
        fused(|| {
            self.gather_back(
                &picks.eq(Array::arange(picks.runtime(), &self.size)?)?.select(gradient?, zero)?,
                image,
            )
        })
    }

    /// The mean of each window, in which padding counts as zeros.
    pub fn mean_pool(&self, images: &Array) -> Result<Array> {
        self.over(&images.as_float()?, 0)?.mean([-2, -1])
    }

    /// The gradient for images of this height and width.
    pub fn mean_pool_back(&self, image: [usize; 2], gradient: &Array) -> Result<Array> {
        self.check_gradient(gradient, last::<2>(gradient)?.0, image)?;
        let shares = (gradient.as_float()? / (self.size[0] as f64 * self.size[1] as f64))?;
        let shares = shares.index(&[Index::Ellipsis, Index::NewAxis, Index::NewAxis])?;
        self.gather_back(&shares.broadcast_to(&joined(gradient.shape(), &self.size))?, image)
    }
}
