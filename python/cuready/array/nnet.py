"""The building blocks of neural networks. A name that ends in `_d` is a derivative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .. import _native
from .._report import UsageError
from .._runtime import Runtime
from ._basics import DType, Like, Shape, sizes
from ._core import arrays, as_array, asarray_near, ndarray, store_result
from ._dtypes import type_name
from ._ufuncs import unary

__all__ = [
    "ConvBC01",
    "PoolB01",
    "categorical_cross_entropy",
    "lrnorm_bc01",
    "one_hot_decode",
    "one_hot_encode",
    "relu",
    "relu_d",
    "rescale",
    "sigmoid",
    "sigmoid_d",
    "softmax",
    "softplus",
    "softplus_d",
    "tanh_d",
]

Out = ndarray | None


def _activate(name: str, x: ndarray) -> ndarray:
    return _native.activate(name, x)


@unary
def relu(x: ndarray) -> ndarray:
    """`maximum(x, 0)`"""
    return _activate("relu", x)


@unary
def relu_d(x: ndarray) -> ndarray:
    """1 where `x >= 0`, and 0 elsewhere."""
    return _activate("relu_d", x)


@unary
def sigmoid(x: ndarray) -> ndarray:
    """`1 / (1 + exp(-x))`"""
    return _activate("sigmoid", x)


@unary
def sigmoid_d(x: ndarray) -> ndarray:
    """`sigmoid(x) * (1 - sigmoid(x))`"""
    return _activate("sigmoid_d", x)


@unary
def softplus(x: ndarray) -> ndarray:
    """`log(1 + exp(x))`, without overflow on the way."""
    return _activate("softplus", x)


@unary
def softplus_d(x: ndarray) -> ndarray:
    """`sigmoid(x)`"""
    return _activate("sigmoid", x)


@unary
def tanh_d(x: ndarray) -> ndarray:
    """`1 - tanh(x) ** 2`"""
    return _activate("tanh_d", x)


def softmax(x: Like, axis: int = 1, out: Out = None) -> ndarray:
    """`exp(x)`, scaled so that it sums to 1 along the axis."""
    return store_result(out, _native.softmax(asarray_near(out, x), axis))


def categorical_cross_entropy(y_pred: Like, y_true: Like, eps: float = 1e-15) -> ndarray:
    """Each row's loss. `y_pred` is clipped to within `eps` of 0 and 1, and scaled to sum to 1."""
    predicted, truth = arrays(y_pred, y_true)
    if predicted.shape != truth.shape:
        raise UsageError(f"y_pred has the shape {predicted.shape}, but y_true has {truth.shape}")
    return _native.cross_entropy(predicted, truth, eps)


def one_hot_encode(
    labels: Like, n_classes: int, out: Out = None, *, dtype: DType = np.float32
) -> ndarray:
    """A row for each label, which is 1 at that index and 0 elsewhere."""
    native, name = asarray_near(out, labels), type_name(getattr(out, "dtype", dtype))
    return store_result(out, _native.one_hot(native, sizes(n_classes)[0], name))


def one_hot_decode(one_hot: Like, out: Out = None) -> ndarray:
    """The index of each row's greatest value."""
    return store_result(out, asarray_near(out, one_hot).argmax(1))


def lrnorm_bc01(imgs: Like, N: int, alpha: float, beta: float, k: float) -> ndarray:
    """`imgs / (k + alpha * s) ** beta`, where `s` sums the squares in `N` channels around each."""
    return _native.lrnorm(as_array(imgs), sizes(N)[0], alpha, beta, k)


def rescale(
    imgs: Like, factor: float, method: Literal["bilinear", "nearest", "perforated"], out: Out = None
) -> ndarray:
    """Resizes the last two axes. Their sizes are rounded toward the old ones."""
    return store_result(out, _native.rescale(asarray_near(out, imgs), factor, method))


def _pair(name: str, value: Shape, least: int) -> list[int]:
    pair = sizes(value) * (1 if np.ndim(value) else 2)
    if len(pair) != 2 or min(pair) < least:
        raise UsageError(f"{name} must be one or two numbers of at least {least}, not {value}")
    return pair


def _sides(shape: Sequence[int]) -> list[int]:
    return _pair("the last two sizes", tuple(shape)[-2:], 0)


class ConvBC01:
    """Correlates (batch, channel, height, width) images with (filter, channel, height, width)
    filters. As in PyTorch, the filters are not flipped."""

    def __init__(self, padding: Shape = 0, strides: Shape = 1) -> None:
        self.padding, self.strides = _pair("padding", padding, 0), _pair("strides", strides, 1)
        self._image: list[int] | None = None

    def _window(self, filter_shape: Sequence[int]) -> _native.Window:
        return _native.Window(_sides(filter_shape), self.padding, self.strides)

    def output_shape(
        self, imgs_shape: Sequence[int], n_filters: int, filter_shape: Sequence[int]
    ) -> tuple[int, ...]:
        """The shape that `fprop` gives."""
        return (imgs_shape[0], n_filters, *self._window(filter_shape).places(_sides(imgs_shape)))

    def fprop(self, imgs: Like, filters: Like, convout: Out = None) -> ndarray:
        """The output, which goes to `convout` if that is given."""
        imgs, filters = arrays(imgs, filters, out=convout)
        result = self._window(filters.shape).conv(imgs, filters)
        self._image = _sides(imgs.shape)
        return store_result(convout, result)

    def bprop(
        self,
        imgs: Like | None,
        filters: Like,
        convout_d: Like,
        to_filters: bool = True,
        to_imgs: bool = True,
        filters_d: Out = None,
        imgs_d: Out = None,
    ) -> tuple[Any, Any]:
        """The gradients for the filters and the images, or None for one that is not wanted.

        Without `imgs` only the second can be had, for images like those of the last `fprop`.
        """
        inputs = [filters, convout_d] if imgs is None else [filters, convout_d, imgs]
        filters, gradient, *given = arrays(*inputs, out=imgs_d if filters_d is None else filters_d)
        window = self._window(filters.shape)
        image = _sides(given[0].shape) if given else self._image
        if image is None or to_filters and not given:
            raise UsageError(
                "bprop needs imgs, unless to_filters is False and fprop has been called"
            )
        if given and given[0].shape[:2] != (*gradient.shape[:1], *filters.shape[1:2]):
            shapes = given[0].shape, filters.shape, gradient.shape
            raise UsageError(f"images, filters and a gradient of shapes {shapes} do not match")
        # Both gradients are computed before either is stored, since an output may be an input.
        for_filters = window.conv_to_filters(given[0], gradient) if to_filters else None
        for_imgs = window.conv_to_images(image, filters, gradient) if to_imgs else None
        return (
            filters_d if for_filters is None else store_result(filters_d, for_filters),
            imgs_d if for_imgs is None else store_result(imgs_d, for_imgs),
        )


class PoolB01:
    """The greatest or the mean value in windows over the last two axes. In a mean, padding counts
    as zeros. By default the windows lie side by side."""

    def __init__(
        self,
        win_shape: Shape,
        padding: Shape = 0,
        strides: Shape | None = None,
        method: Literal["max", "avg"] = "max",
    ) -> None:
        if method not in ("max", "avg"):
            raise UsageError(f"method must be 'max' or 'avg', not {method!r}")
        self.win_shape = _pair("win_shape", win_shape, 1)
        self.padding = _pair("padding", padding, 0)
        self.strides = self.win_shape if strides is None else _pair("strides", strides, 1)
        self.method = method
        self._picks: ndarray | None = None
        # The indexes of the maxima, by device and shape. A captured function keeps using the same
        # array, so once it has one, that array is overwritten and never replaced.
        self._kept: dict[tuple[Runtime, tuple[int, ...]], ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_picks": None, "_kept": {}}

    def _window(self) -> _native.Window:
        return _native.Window(self.win_shape, self.padding, self.strides)

    def output_shape(self, imgs_shape: Sequence[int]) -> tuple[int, ...]:
        """The shape that `fprop` gives."""
        return (*imgs_shape[:-2], *self._window().places(_sides(imgs_shape)))

    def fprop(self, imgs: Like, poolout: Out = None) -> ndarray:
        """The output, which goes to `poolout` if that is given."""
        images = asarray_near(poolout, imgs)
        if self.method == "avg":
            return store_result(poolout, self._window().mean_pool(images))
        result, picks = self._window().max_pool(images)
        key = (picks.device, picks.shape)
        if key not in self._kept and _native.Captured.is_tracing():
            self._kept[key] = _native.Captured.state(picks.device, picks.shape, picks._type_name)
        if key in self._kept:
            self._kept[key][...] = picks
        self._picks = self._kept.get(key, picks)
        return store_result(poolout, result)

    def bprop(self, img_shape: Sequence[int], poolout_d: Like, imgs_d: Out = None) -> ndarray:
        """The gradient for the images of the last `fprop`, which have this height and width."""
        window, image = self._window(), _sides(img_shape)
        if self.method == "avg":
            gradient = asarray_near(imgs_d, poolout_d)
            return store_result(imgs_d, window.mean_pool_back(image, gradient))
        if self._picks is None:
            raise UsageError("call fprop before bprop, which needs to know where the maxima were")
        gradient = as_array(poolout_d, self._picks.device)
        # A replay of fprop runs no Python code, so the gradient's shape has to say which to use.
        picks = self._kept.get((gradient.device, gradient.shape), self._picks)
        if _native.Captured.is_tracing():
            self._kept[picks.device, picks.shape] = picks
        return store_result(imgs_d, window.max_pool_back(image, picks, gradient))
