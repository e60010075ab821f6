"""Trains a convolutional network on scikit-learn's 8 x 8 digits."""

import cuready.array as xp
import numpy as np
from cuready.array import nnet
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

EPOCHS, BATCH, RATE = 20, 32, 0.1


class Block:
    """A 3 x 3 convolution, a bias, a rectifier and a 2 x 2 pool."""

    def __init__(self, channels: int, count: int, rng: xp.random.Generator) -> None:
        self.conv, self.pool = nnet.ConvBC01(padding=1), nnet.PoolB01(2)
        self.filters = rng.normal(0, (2 / 9 / channels) ** 0.5, (count, channels, 3, 3), xp.float32)
        self.bias = xp.zeros((count, 1, 1), xp.float32)

    def forward(self, images: xp.ndarray) -> xp.ndarray:
        self.images, self.sums = images, self.conv.fprop(images, self.filters) + self.bias
        return self.pool.fprop(nnet.relu(self.sums))

    def learn(self, gradient: xp.ndarray) -> xp.ndarray:
        """Takes a step, and gives the gradient for its input."""
        gradient = self.pool.bprop(self.sums.shape, gradient) * nnet.relu_d(self.sums)
        for_filters, for_images = self.conv.bprop(self.images, self.filters, gradient)
        self.filters -= RATE * for_filters
        self.bias -= RATE * gradient.sum((0, 2, 3))[:, None, None]
        return xp.asarray(for_images)


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    pixels = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    images, held_images, labels, held_labels = map(
        xp.asarray, train_test_split(pixels, labels, random_state=0)
    )
    targets, rng = nnet.one_hot_encode(labels, 10), xp.random.default_rng(0)
    first, second = Block(1, 16, rng), Block(16, 32, rng)
    weights, bias = rng.normal(0, 0.1, (32 * 2 * 2, 10), xp.float32), xp.zeros(10, xp.float32)

    def forward(x: xp.ndarray) -> tuple[xp.ndarray, xp.ndarray]:
        features = second.forward(first.forward(x)).reshape(len(x), -1)
        return features, nnet.softmax(features @ weights + bias)

    @xp.capture
    def train() -> None:
        picks = rng.integers(len(images), size=BATCH)
        features, predicted = forward(images[picks])
        gradient = (predicted - targets[picks]) / BATCH
        first.learn(second.learn((gradient @ weights.T).reshape(BATCH, 32, 2, 2)))
        weights[...] -= RATE * (features.T @ gradient)
        bias[...] -= RATE * gradient.sum(0)

    for _ in range(EPOCHS * len(images) // BATCH):
        train()
    accuracy = xp.mean(nnet.one_hot_decode(forward(held_images)[1]) == held_labels)
    print(f"{100 * accuracy:.1f}% of the held-out digits are right")


if __name__ == "__main__":
    main()
