"""Convolution and pooling are compared with PyTorch, and the rest with formulas in float64."""

import math
import pickle

import cuready.array as xp
import numpy as np
import pytest
from cuready.array import nnet
from samples import DTYPES, FLOATS, INTEGERS, Sample, assert_same, edges

# Autograd looks for GPUs, and finds the double.
pytestmark = pytest.mark.filterwarnings("ignore:CUDA initialization")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def floating(*dtypes):
    return np.promote_types(np.result_type(*dtypes), np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "relu_d": lambda x: (x >= 0).astype(x.dtype),
    "sigmoid": sigmoid,
    "sigmoid_d": lambda x: sigmoid(x) * sigmoid(-x),
    "softplus": lambda x: np.logaddexp(0, x),
    "softplus_d": sigmoid,
    "tanh_d": lambda x: np.cosh(x) ** -2,
}


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def cross_entropy(predicted, truth, eps):
    clipped = predicted.clip(eps, 1 - eps)
    return -(truth * np.log(clipped / clipped.sum(1, keepdims=True))).sum(1)


def lrnorm(x, size, alpha, beta, k):
    sums = np.zeros_like(x)
    for channel in range(x.shape[1]):
        first = channel - size // 2
        sums[:, channel] = (x[:, max(first, 0) : first + size] ** 2).sum(1)
    return x / (k + alpha * sums) ** beta


def rescale(x, factor, method):
    for _ in range(2):
        old = x.shape[-1]
        new = np.arange((math.floor if factor > 1 else math.ceil)(old * factor))
        if method == "bilinear":
            at = (new + 0.5) / (old * factor) * (old - 1)
            below, weights = np.minimum(at.astype(int), old - 1), at % 1
            x = (1 - weights) * x[..., below] + weights * x[..., np.minimum(below + 1, old - 1)]
        else:
            x = x[..., (new / factor).astype(int)]
        if method == "perforated" and factor > 1:
            x[..., new % factor != 0] = 0
        x = x.swapaxes(-1, -2)
    return x


def compare(t, name, formula, args, dtype=None, has_out=True, **closeness):
    """The formula is worked out in float64 and rounded to `dtype`, if that is given."""

    def reference(lib, *args, out=None):
        if dtype is not None:
            args = [it.astype(float) if isinstance(it, np.ndarray) else it for it in args]
        result = np.array(formula(*args), dtype)
        if out is not None:
            out[...] = result
        return result if out is None else out

    def function(lib, *args, **options):
        return getattr(nnet, name)(*args, **options)

    is_defined = t.compare(function, args, None, reference, signed_zeros=False, **closeness)
    if is_defined and has_out and t.number(0, 2) == 0:
        with np.errstate(all="ignore"):
            like = reference(np, *(it.host if isinstance(it, Sample) else it for it in args))
        # What is not on the device yet goes to that of `out`.
        args = [t.pick(it, it.host) if isinstance(it, Sample) else it for it in args]
        options = {"out": t.array(like.shape, like.dtype, is_written=True)}
        assert t.compare(function, args, options, reference, signed_zeros=False, **closeness)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(t, name):
    samples = [Sample(edges(it)) for it in [*FLOATS, *t.some(DTYPES[:9], 1)]]
    for x in samples + [t.array() for _ in t.rounds(2)]:
        if name.startswith("relu"):
            compare(t, name, ACTIVATIONS[name], [x])
        else:
            # Results below the least normal number may be 0.
            limits = np.finfo(floating(x.dtype))
            scale = limits.tiny / limits.eps
            compare(t, name, ACTIVATIONS[name], [x], limits.dtype, ulps=8, scale=scale)


def test_softmax(t):
    for _ in t.rounds(8):
        x = t.array(t.shape(1), t.pick(t.dtype(), *FLOATS), "holed")
        if x.dtype.kind == "f":
            x.base[...] += t.pick(0, 1000)
        compare(t, "softmax", softmax, [x, t.axis(x.ndim)], floating(x.dtype), ulps=32)
    x = t.array((3, 4), float, "tame")
    assert_same(nnet.softmax(t.put(x)), softmax(x.host, 1), 32)


def test_categorical_cross_entropy(t):
    for _ in t.rounds(6):
        shape, dtype, eps = t.shape(2, 2), t.pick(*FLOATS), t.pick(1e-15, 1e-3)
        args = [t.array(shape, dtype, "holed"), t.array(shape, t.pick(dtype, bool), range(2)), eps]
        name = "categorical_cross_entropy"
        compare(t, name, cross_entropy, args, dtype, False, ulps=32, scale=shape[1])


def test_one_hot(t):
    for _ in t.rounds(5):
        classes, dtype = t.number(1, 9), t.dtype()
        labels = t.array(t.shape(1, 1), t.pick(*INTEGERS), range(classes))
        rows = np.eye(classes)[labels.host]
        assert_same(nnet.one_hot_encode(t.put(labels), classes), rows.astype(np.float32))
        assert_same(nnet.one_hot_encode(t.put(labels), classes, dtype=dtype), rows.astype(dtype))
        out = t.put(t.array(rows.shape, dtype, is_written=True))
        assert nnet.one_hot_encode(labels.host, classes, out) is out
        assert_same(out, rows.astype(dtype))
        compare(t, "one_hot_decode", lambda x: x.argmax(1), [t.array(t.shape(2, 2))])


def test_lrnorm(t):
    for _ in t.rounds(6):
        x = t.array(t.shape(4, 4), t.pick(t.dtype(), *FLOATS), "holed")
        args = [x, t.number(1, 6), t.pick(1e-4, 0.3), t.pick(0.75, 2.0), t.pick(1, 2.5)]
        compare(t, "lrnorm_bc01", lrnorm, args, floating(x.dtype), False, ulps=16)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "perforated"])
def test_rescale(t, method):
    for _ in t.rounds(4):
        x = t.array(t.shape(3)[t.number(0, 1) :], None, "holed")
        args = [x, t.pick(0.3, 0.5, 1, 2, 3, 2 if method == "perforated" else 1.7), method]
        if method == "bilinear":
            compare(t, "rescale", rescale, args, floating(x.dtype), ulps=8, scale=4)
        else:
            compare(t, "rescale", rescale, args)


def tensor(torch, sample):
    return torch.tensor(np.array(sample.host, float, order="C"), requires_grad=True)


def assert_like_tensor(ours, theirs, dtype, terms):
    """Each value is a sum of so many terms."""
    expected = theirs.detach().numpy().astype(dtype)
    assert_same(ours, expected, 8, max(terms, 1), signed_zeros=False)


def maybe_out(t, like, dtype):
    return t.pick(None, None, t.put(t.array(like.shape, dtype, is_written=True)))


def check_convolution(t, torch, images, filters, padding, strides):
    layer, dtype = nnet.ConvBC01(padding, strides), np.result_type(images.dtype, filters.dtype)
    x, w = tensor(torch, images), tensor(torch, filters)
    y = torch.nn.functional.conv2d(x, w, None, strides, padding)
    gradient = t.array(y.shape, dtype, "tame")
    y.backward(tensor(torch, gradient))
    assert layer.output_shape(images.shape, len(w), filters.shape[2:]) == y.shape

    images, filters, gradient = map(t.put, (images, filters, gradient))
    outs = [maybe_out(t, it, dtype) for it in (y, w, x)]
    found = [
        layer.fprop(images, filters, outs[0]),
        *layer.bprop(images, filters, gradient, filters_d=outs[1], imgs_d=outs[2]),
    ]
    terms = [w[0].numel(), y[:, 0].numel(), w[:, 0].numel()]
    for ours, theirs, out, count in zip(found, (y, w.grad, x.grad), outs, terms, strict=True):
        assert out is None or ours is out
        assert_like_tensor(ours, theirs, dtype, count)
    assert layer.bprop(images, filters, gradient, to_imgs=False)[1] is None
    nothing, for_images = layer.bprop(None, filters, gradient, to_filters=False)
    assert nothing is None
    assert_like_tensor(for_images, x.grad, dtype, terms[2])


def sides(t, window, padding):
    return [
        max(size - 2 * more, 1) + t.number(0, 5) for size, more in zip(window, padding, strict=True)
    ]


@pytest.mark.parametrize("batch", range(4))
def test_convolution(t, torch, batch):
    for _ in t.rounds(3):
        window, padding, strides = (
            [t.number(*it) for _ in "hw"] for it in [(1, 4), (0, 3), (1, 3)]
        )
        count, channels, dtype = t.pick(0, *[1, 2, 3] * 3), t.number(1, 3), t.pick(*FLOATS)
        images = t.array((count, channels, *sides(t, window, padding)), dtype, "holed")
        filters = t.array((t.number(1, 5), channels, *window), t.pick(dtype, np.float32), "tame")
        check_convolution(t, torch, images, filters, padding, t.pick(strides, strides[0]))


@pytest.mark.parametrize(
    ("images", "filters", "padding", "strides"),
    [((16, 3, 33, 31), (20, 3, 5, 5), 2, 1), ((4, 40, 9, 9), (130, 40, 3, 3), 1, 2)],
)
def test_large_convolution(t, torch, is_double, images, filters, padding, strides):
    if is_double:
        pytest.skip("too slow")
    samples = [t.array(it, np.float32, "tame") for it in (images, filters)]
    check_convolution(t, torch, *samples, padding, strides)


@pytest.mark.parametrize("batch", range(3))
@pytest.mark.parametrize("method", ["max", "avg"])
def test_pooling(t, torch, method, batch):
    for _ in t.rounds(3):
        window = [t.number(1, 4) for _ in "hw"]
        padding = [t.number(0, it // 2) for it in window]
        strides = t.pick(None, 2, [t.number(1, 4) for _ in "hw"])
        shape = (*t.pick((), (2,), (3,), (0,)), t.number(1, 3), *sides(t, window, padding))
        # Whole numbers tie, and then the first gets the gradient.
        images = t.array(shape, t.pick(t.dtype(), *FLOATS), t.pick("whole", "tame", "holed"))
        layer, dtype = nnet.PoolB01(window, padding, strides, method), floating(images.dtype)
        x = tensor(torch, images)
        y = getattr(torch.nn.functional, f"{method}_pool2d")(x, window, strides, padding)
        assert layer.output_shape(shape) == y.shape
        out = maybe_out(t, y, dtype)
        found = layer.fprop(t.put(images) if out is None else images.host, out)
        assert out is None or found is out
        assert_like_tensor(found, y, dtype, 1)
        # PyTorch gives the gradient to a window's last NaN, and we to its first, as argmax does.
        if method == "avg" or y.isfinite().all():
            gradient = t.array(y.shape, dtype, "tame")
            y.backward(tensor(torch, gradient))
            found = layer.bprop(shape[-2:], t.put(gradient), maybe_out(t, x, dtype))
            assert_like_tensor(found, x.grad, dtype, math.prod(window))


def test_pooling_follows_the_last_fprop_whether_or_not_either_is_captured(t):
    corners = [t.put(it.reshape(1, 2, 2)) for it in np.eye(4)]
    for _ in t.rounds(8):
        layer, one = nnet.PoolB01(2), t.put(np.ones((1, 1, 1)))
        forward = [layer.fprop, xp.capture(layer.fprop)]
        backward = [layer.bprop, xp.capture(layer.bprop)]
        for _ in range(8):
            if t.flag():
                t.pick(*forward)(t.put(np.ones((1, 4, 4))))
            t.pick(*forward)(images := corners[t.number(0, 3)])
            assert t.pick(*backward)((2, 2), one).tolist() == images.tolist()


def test_layers_can_be_pickled_after_use(t):
    x = t.put(t.array((1, 1, 4, 4), float, "tame"))
    for layer, args in [(nnet.PoolB01(2), [x]), (nnet.ConvBC01(1, 2), [x, x])]:
        expected = np.asarray(layer.fprop(*args))
        assert_same(pickle.loads(pickle.dumps(layer)).fprop(*args), expected)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (ValueError, "ConvBC01(-1)"),
        (ValueError, "ConvBC01(0, 0)"),
        (ValueError, "ConvBC01((1, 1, 1))"),
        (TypeError, "ConvBC01(0.5)"),
        (ValueError, "ConvBC01().fprop(x[0], x)"),
        (ValueError, "ConvBC01().fprop(x, x[:, :1])"),
        (ValueError, "ConvBC01().fprop(x[..., :2], x)"),
        (ValueError, "ConvBC01().fprop(x, x, x)"),
        (ValueError, "ConvBC01().bprop(x, x, x)"),
        (ValueError, "ConvBC01().bprop(None, x, x)"),
        (ValueError, "PoolB01(0)"),
        (ValueError, "PoolB01(2, method='min')"),
        (ValueError, "PoolB01(5).fprop(x)"),
        (ValueError, "PoolB01(2).fprop(x[0, 0, 0])"),
        (ValueError, "PoolB01(2).bprop((4, 4), x[..., :2, :2])"),
        (ValueError, "PoolB01(2, method='avg').bprop((4, 4), x)"),
        (IndexError, "softmax(x, 4)"),
        (ValueError, "categorical_cross_entropy(x[0, 0], x[0, 0, :1])"),
        (TypeError, "one_hot_encode(x, 3)"),
        (ValueError, "one_hot_encode(x.astype(int), -1)"),
        (ValueError, "lrnorm_bc01(x, 0, 1, 1, 1)"),
        (ValueError, "rescale(x, 0, 'nearest')"),
        (ValueError, "rescale(x, 1.5, 'perforated')"),
        (ValueError, "rescale(x, 2, 'cubic')"),
        (TypeError, "relu(x, out=x.astype(int))"),
    ],
)
def test_mistakes(t, error, code):
    with pytest.raises(error):
        eval(code, {**vars(nnet), "x": t.put(np.ones((2, 3, 4, 4)))})


def test_every_name_is_compared():
    others = {"softmax", "categorical_cross_entropy", "one_hot_encode", "one_hot_decode"}
    others |= {"lrnorm_bc01", "rescale", "ConvBC01", "PoolB01"}
    assert set(nnet.__all__) == {*ACTIVATIONS, *others}
    for layer in (nnet.ConvBC01, nnet.PoolB01):
        assert {it for it in vars(layer) if it[0] != "_"} == {"fprop", "bprop", "output_shape"}
