"""Trains a perceptron with one hidden layer on scikit-learn's 8 x 8 digits."""

import cuready.array as xp
import numpy as np
from cuready.array import nnet
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

EPOCHS, BATCH, HIDDEN, RATE = 30, 64, 128, 0.3


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    parts = train_test_split((pixels / 16).astype(np.float32), labels, random_state=0)
    images, held_images, labels, held_labels = map(xp.asarray, parts)
    targets, rng = nnet.one_hot_encode(labels, 10), xp.random.default_rng(0)
    w1, w2 = (
        rng.normal(0, (2 / n) ** 0.5, (n, m), xp.float32) for n, m in [(64, HIDDEN), (HIDDEN, 10)]
    )
    b1, b2 = xp.zeros(HIDDEN, xp.float32), xp.zeros(10, xp.float32)

    def forward(x: xp.ndarray) -> tuple[xp.ndarray, xp.ndarray]:
        hidden = nnet.relu(x @ w1 + b1)
        return hidden, nnet.softmax(hidden @ w2 + b2)

    @xp.capture
    def train() -> None:
        picks = rng.integers(len(images), size=BATCH)
        x = images[picks]
        hidden, predicted = forward(x)
        d2 = (predicted - targets[picks]) * (RATE / BATCH)
        d1 = (d2 @ w2.T) * (hidden > 0)
        for weights, change in [
            (w1, x.T @ d1),
            (b1, d1.sum(0)),
            (w2, hidden.T @ d2),
            (b2, d2.sum(0)),
        ]:
            weights -= change

    for _ in range(EPOCHS * len(images) // BATCH):
        train()
    _, predicted = forward(held_images)
    accuracy = xp.mean(nnet.one_hot_decode(predicted) == held_labels)
    loss = nnet.categorical_cross_entropy(predicted, nnet.one_hot_encode(held_labels, 10)).mean()
    print(f"{100 * accuracy:.1f}% of the held-out digits are right, with a loss of {loss:.3f}")


if __name__ == "__main__":
    main()
