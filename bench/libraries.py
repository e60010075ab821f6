"""The array libraries that `workloads.py` compares, each behind the same few methods."""

import importlib
from typing import Any

import numpy as np

Array = Any


class NumPy:
    """NumPy's spelling. A subclass overrides only what its library spells differently."""

    name = "numpy"
    xp: Any = np

    def put(self, host: Array) -> Array:
        return self.xp.array(host)

    def get(self, array: Array) -> Array:
        return np.array(array)

    def wait(self, results: Any) -> None:
        """Returns when the device has computed the results."""

    def free(self) -> None:
        """Gives idle memory back to the device."""

    def copy(self, a: Array) -> Array:
        return a.copy()

    def cast(self, a: Array, dtype: str) -> Array:
        return a.astype(dtype)

    def arange(self, count: int) -> Array:
        return self.xp.arange(count)

    def sort(self, a: Array) -> Array:
        return self.xp.sort(a)

    def argsort(self, a: Array) -> Array:
        return self.xp.argsort(a, kind="stable")

    def top_k(self, a: Array, k: int) -> Array:
        return self.xp.sort(self.xp.partition(a, -k)[..., -k:])[..., ::-1]

    def median(self, a: Array) -> Array:
        return self.xp.median(a, 1)

    def histogram(self, a: Array, bins: int) -> Array:
        return self.xp.histogram(a, bins, (0, 1))[0]

    def add_at(self, a: Array, indexes: Array, values: Array) -> None:
        self.xp.add.at(a, indexes, values)

    def normal(self, count: int) -> Array:
        return np.random.default_rng(1).standard_normal(count, dtype=np.float32)

    def softmax(self, a: Array) -> Array:
        powers = self.xp.exp(a - a.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def layer_norm(self, x: Array, gain: Array, bias: Array) -> Array:
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = (centred * centred).mean(axis=-1, keepdims=True)
        return centred / self.xp.sqrt(variance + 1e-5) * gain + bias

    def conv(self, images: Array, filters: Array) -> Array:
        """A 3 × 3 window with padding, as nine shifted products: the way without cuDNN."""
        height, width = images.shape[2:]
        padded = self.xp.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
        products = (
            self.xp.tensordot(
                padded[:, :, i : i + height, j : j + width], filters[:, :, i, j], (1, 1)
            )
            for i, j in np.ndindex(3, 3)
        )
        total: Array = sum(products)
        return total.transpose(0, 3, 1, 2)


class CuPy(NumPy):
    name = "cupy"

    def __init__(self) -> None:
        self.xp = importlib.import_module("cupy")
        self.generator = self.xp.random.RandomState(1)

    def get(self, array: Array) -> Array:
        return self.xp.asnumpy(array)

    def put(self, host: Array) -> Array:
        return self.xp.asarray(host)

    def wait(self, results: Any) -> None:
        self.xp.cuda.Device().synchronize()

    def free(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()

    def normal(self, count: int) -> Array:
        return self.generator.standard_normal(count, dtype=np.float32)


class Cuready(NumPy):
    name = "cuready"

    def __init__(self) -> None:
        self.xp = importlib.import_module("cuready.array")
        self.generator = self.xp.random.default_rng(1)

    def get(self, array: Array) -> Array:
        return np.asarray(array)

    def wait(self, results: Any) -> None:
        self.xp.wait(*(result for result in results if isinstance(result, self.xp.ndarray)))

    def free(self) -> None:
        self.xp.zeros(0).device.trim()

    def top_k(self, a: Array, k: int) -> Array:
        return self.xp.top_k(a, k).values

    def normal(self, count: int) -> Array:
        return self.generator.standard_normal(count, np.float32)

    def conv(self, images: Array, filters: Array) -> Array:
        return self.xp.nnet.ConvBC01(padding=1).fprop(images, filters)


class PyTorch(NumPy):
    name = "torch"

    def __init__(self) -> None:
        self.xp = importlib.import_module("torch")
        self.xp.backends.cuda.matmul.allow_tf32 = self.xp.backends.cudnn.allow_tf32 = False
        self.xp.set_grad_enabled(False)

    def put(self, host: Array) -> Array:
        return self.xp.from_numpy(host).to("cuda")

    def get(self, array: Array) -> Array:
        return array.cpu().numpy()

    def wait(self, results: Any) -> None:
        self.xp.cuda.synchronize()

    def free(self) -> None:
        self.xp.cuda.empty_cache()

    def copy(self, a: Array) -> Array:
        return a.clone()

    def cast(self, a: Array, dtype: str) -> Array:
        return a.to(getattr(self.xp, dtype))

    def arange(self, count: int) -> Array:
        return self.xp.arange(count, device="cuda")

    def sort(self, a: Array) -> Array:
        return self.xp.sort(a).values

    def argsort(self, a: Array) -> Array:
        return self.xp.argsort(a, stable=True)

    def top_k(self, a: Array, k: int) -> Array:
        return self.xp.topk(a, k).values

    def median(self, a: Array) -> Array:
        return a.median(1).values

    def histogram(self, a: Array, bins: int) -> Array:
        return self.xp.histc(a, bins, 0, 1)

    def add_at(self, a: Array, indexes: Array, values: Array) -> None:
        a.index_add_(0, indexes, values)

    def normal(self, count: int) -> Array:
        return self.xp.randn(count, device="cuda")

    def softmax(self, a: Array) -> Array:
        return self.xp.softmax(a, -1)

    def layer_norm(self, x: Array, gain: Array, bias: Array) -> Array:
        return self.xp.nn.functional.layer_norm(x, gain.shape, gain, bias)

    def conv(self, images: Array, filters: Array) -> Array:
        return self.xp.nn.functional.conv2d(images, filters, padding=1)
