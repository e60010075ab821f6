"""Random numbers in kernels, from Blackman and Vigna's xoroshiro128+. A seed gives Numba's numbers.

Each thread has a state of its own, which is a row of two words in an array.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._runtime import Runtime
from ..array import zeros
from ._jit import jit
from ._memory import DeviceNDArray, device_array

__all__ = [
    "create_xoroshiro128p_states",
    "init_xoroshiro128p_states",
    "xoroshiro128p_next",
    "xoroshiro128p_normal_float32",
    "xoroshiro128p_normal_float64",
    "xoroshiro128p_uniform_float32",
    "xoroshiro128p_uniform_float64",
]

# The polynomial that advances a state by 2**64 steps.
_JUMP = (np.uint64(0xBEAC0467EBA5FACB), np.uint64(0xD86B048B86AA9922))


def _advanced(first: Any, second: Any) -> Any:
    second ^= first
    return (first << 55 | first >> 9) ^ second ^ second << 14, second << 36 | second >> 28


def _jumped(first: Any, second: Any) -> Any:
    new_first = new_second = np.uint64(0)
    for word in _JUMP:
        for bit in range(64):
            mask = -(word >> bit & np.uint64(1))
            new_first, new_second = new_first ^ first & mask, new_second ^ second & mask
            first, second = _advanced(first, second)
    return new_first, new_second


@jit
def _seed(states: Any, seed: Any, skipped: Any) -> None:
    """The first state comes from SplitMix64, and each is a jump from the one before."""
    word = seed + 0x9E3779B97F4A7C15
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9
    word = (word ^ word >> 27) * 0x94D049BB133111EB
    first = second = word ^ word >> 31
    for index in range(-skipped, len(states)):
        if index >= 0:
            states[index, 0], states[index, 1] = first, second
        first, second = _jumped(first, second)


def init_xoroshiro128p_states(
    states: DeviceNDArray, seed: int, subsequence_start: int = 0, stream: object = 0
) -> None:
    """Seeds the states, each 2**64 numbers after the one before."""
    # The work is serial, which the CPU does faster.
    seeded = zeros(states.shape, np.uint64, device=Runtime("cpu"))
    _seed[1, 1](seeded, np.uint64(int(seed) % 2**64), int(subsequence_start))
    states.copy_to_device(seeded)


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: object = 0
) -> DeviceNDArray:
    """The states of `n` generators."""
    states = device_array((n, 2), np.uint64)
    init_xoroshiro128p_states(states, seed, subsequence_start)
    return states


@jit
def xoroshiro128p_next(states: Any, index: Any) -> Any:
    """The next 64 bits of one generator."""
    state = states[int(index)]
    first, second = state[0], state[1]
    state[0], state[1] = _advanced(first, second)
    return first + second


@jit
def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    """A number from 0 up to 1."""
    return (xoroshiro128p_next(states, index) >> 11) * 2.0**-53


@jit
def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    """The same, rounded to a float32, which can make it 1."""
    return np.float32(xoroshiro128p_uniform_float64(states, index))


def _normal(real: Any, states: Any, index: Any) -> Any:
    """Box and Muller's transform. Numba rounds both numbers to float32 for either type."""
    size = real(xoroshiro128p_uniform_float32(states, index))
    angle = real(math.tau) * xoroshiro128p_uniform_float32(states, index)
    return math.sqrt(real(-2) * math.log(size)) * math.cos(angle)


@jit
def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    """A number from the standard normal distribution. It takes two steps of the generator."""
    return _normal(np.float32, states, index)


@jit
def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    """The same, as a float64."""
    return _normal(np.float64, states, index)
