"""Writes seeded random kernels whose source plain Python can run too.

Python's integers never wrap, so each expression counts its bits and stays within 62.
"""

import importlib.util
import math
import random
from types import SimpleNamespace

import numpy as np

INTEGERS, FLOATS = ["p", "q", "r", "s"], ["x", "y", "z"]
BITS = 40
COLUMNS = 5
NARROW = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]


class Writer:
    def __init__(self, seed):
        self.random, self.counters, self.may_call = random.Random(seed), [], False
        self.pick = self.random.choice

    def within(self, most, depth):
        text, bits = self.integer(depth)
        return text if bits <= most else f"({text} % {self.random.randint(2, 2**most - 1)})"

    def integer(self, depth):
        """An expression, and the bits of its greatest size."""
        pick = self.pick
        if depth == 0:
            constant = pick([0, 1, 2, 3, 7, 32, 255, 1000, 2**31 - 1, 2**31, 2**32 + 1]) * pick(
                [1, 1, -1]
            )
            known = [
                ("i", 10),
                ("cuda.threadIdx.x", 10),
                ("cuda.blockDim.x", 11),
                ("a.shape[1]", 4),
            ]
            variables = [(name, BITS) for name in INTEGERS] + [(name, 8) for name in self.counters]
            return pick(
                [(f"({constant})", 1 + constant.bit_length()), pick(known), pick(variables)]
            )
        (a, a_bits), (b, b_bits) = (
            self.integer(depth - 1),
            self.integer(self.random.randrange(depth)),
        )
        wider, count = max(a_bits, b_bits), self.random.randrange(40)
        divisor = pick(
            [f"({b} | 1)", f"(abs({b}) + 1)", str(pick([1, 2, 3, 10, 64, 641, 2**33 + 7, -1, -6]))]
        )
        text, bits = pick(
            [
                (f"({a} {pick('+-')} {b})", wider + 1),
                (f"({a} {pick('&|^')} {b})", wider + 1),
                (f"({a} * {b})", a_bits + b_bits),
                (f"({a} // {divisor})", a_bits + 1),
                (f"({a} % {divisor})", max(b_bits + 1, 35)),
                (f"({a} << {count})", a_bits + count),
                (f"({a} >> {pick([count, f'({b} & 127)'])})", a_bits),
                (f"({pick('-~')}{a})", a_bits + 1),
                (f"{pick(['min', 'max'])}({a}, {b})", wider),
                (f"abs({a})", a_bits + 1),
                (f"({a} ** 2)", 2 * a_bits),
                (f"int({pick(NARROW)}({a}))", 33),
                (f"int(a[i, {a} % {2 * COLUMNS} - {COLUMNS}])", 32),
                (f"int(own[{a} & 3])", BITS),
                (f"({a}, {b}, 5)[{b} % 3]", max(wider, 3)),
                (f"({a} if {self.condition(depth - 1)} else {b})", wider),
                (f"({a} {pick(['and', 'or'])} {b})", wider),
                (f"{pick(['int', 'round'])}({self.bounded(depth - 1)})", 21),
            ]
        )
        return (text, bits) if bits <= 61 else (a, a_bits)

    def bounded(self, depth):
        return f"max(-1e6, min(1e6, {self.real(depth)}))"

    def real(self, depth):
        pick = self.pick
        if depth == 0:
            return pick(
                [*FLOATS, f"float(b[i, {pick([0, 1, -1])}])", pick(["0.5", "-2.25", "0.1", "3.0"])]
            )
        a, b = self.real(depth - 1), self.real(self.random.randrange(depth))
        return pick(
            [
                f"({a} {pick('+-*')} {b})",
                f"({a} {pick('+-*')} {self.within(30, depth - 1)})",
                f"({a} {pick(['/', '//', '%'])} (abs({b}) + 0.75))",
                f"({self.within(50, depth - 1)} / 7)",
                f"math.sqrt(abs({a}))",
                f"float(math.{pick(['floor', 'ceil', 'trunc'])}({a}))",
                f"float(float32(float(float32({self.bounded(depth - 1)})) {pick('+*/')} 1.5))",
                f"({a} if {self.condition(depth - 1)} else {b})",
            ]
        )

    def condition(self, depth):
        pick, relation = self.pick, self.pick(["<", "<=", "==", "!=", ">", ">="])
        if depth and self.random.random() < 0.4:
            first = pick(["", "not "]) + self.condition(depth - 1)
            return f"({first} {pick(['and', 'or'])} {self.condition(0)})"
        if self.random.random() < 0.3:
            # Tests of the same few values let the compiler settle one from another.
            first, second = (pick(["i", "r", "s", "2", *self.counters]) for _ in range(2))
            return f"({first} + {pick([-1, 0, 1])} {relation} {second})"
        if self.random.random() < 0.3:
            return f"({self.real(depth)} {relation} {self.real(0)})"
        more = pick(["", "", f" < {self.integer(0)[0]}"])
        return f"({self.integer(depth)[0]} {relation} {self.integer(0)[0]}{more})"

    def loop(self, depth):
        name = f"k{depth}"
        ends = [f"{self.integer(1)[0]} % 9 - 3" for _ in range(2)]
        step = self.pick(["1", "2", "-1", "-3", f"({self.integer(0)[0]} % 4 - 2 | 1)"])
        opening = self.pick(
            [
                [f"for {name} in range({ends[0]}, {ends[1]}, {step}):"],
                [f"for {name} in range({self.random.randrange(4)}):"],
                [f"for {name}, _ in enumerate(a[i, {ends[0]} : {ends[1]} : {step}]):"],
                [f"{name} = {ends[0]}", f"while {name} < 4:", f"    {name} += 1"],
            ]
        )
        self.counters.append(name)
        body = self.block(depth - 1)
        self.counters.pop()
        return [*opening, *body, *self.pick([[], [], ["else:", *self.block(0)]])]

    def statement(self, depth):
        pick, (first, second) = self.pick, self.random.sample(INTEGERS, 2)
        if depth and self.random.random() < 0.3:
            return self.loop(depth)
        if depth and self.random.random() < 0.3:
            otherwise = pick([[], ["else:", *self.block(depth - 1)]])
            return [f"if {self.condition(2)}:", *self.block(depth - 1), *otherwise]
        choices = [
            [f"{first} = {self.within(BITS, 3)}"],
            [f"{first} = ({first} + {self.within(60, 3)}) % {2**BITS - 87} - {2 ** (BITS - 1)}"],
            [f"{pick(FLOATS)} = {self.bounded(3)}"],
            [f"{first}, {second} = {second}, {first}"],
            [f"own[{self.integer(1)[0]} % 8 - 4] = {self.within(BITS, 2)}"],
        ]
        if self.counters:
            choices.append([f"if {self.condition(1)}:", f"    {pick(['break', 'continue'])}"])
        if self.may_call:
            choices.append([f"{first}, x = helper(i, a, b, own, {second}, q, r, s, z, y, x)"])
        else:
            choices.append([f"if {self.condition(1)}:", f"    return {first}, {pick(FLOATS)}"])
        return pick(choices)

    def block(self, depth, most=3):
        statements = [self.statement(depth) for _ in range(self.random.randint(most // 3, most))]
        return [f"    {line}" for lines in statements for line in lines]

    def source(self):
        lines = [
            "def helper(i, a, b, own, p, q, r, s, x, y, z):",
            *self.block(2),
            "    return p, x",
        ]
        self.may_call = True
        lines += [
            "def kernel(a, b, integers, floats):",
            "    i, own = cuda.grid(1), cuda.local.array(4, np.int64)",
            "    own[:] = i",
            "    p, q, r, s = int(a[i, 0]), int(a[i, 1]) * 200, i, 3",
            "    x, y, z = float(b[i, 0]), float(b[i, 1]), 0.25",
            *self.block(3, most=9),
            "    integers[i] = p, q, r, s, own.sum()",
            "    floats[i] = x, y, z",
        ]
        return "\n".join(lines) + "\n"


def load(path, **names):
    """The kernel in a file, with these globals."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    vars(module).update(math=math, np=np, float32=np.float32, **names)
    spec.loader.exec_module(module)
    return module.kernel


def compiled(path, cuda):
    return cuda.jit(
        load(path, cuda=cuda, **{name: getattr(np, name) for name in NARROW}), fma=False
    )


def run_in_python(path, blocks, threads, *arguments):
    cuda = SimpleNamespace(
        local=SimpleNamespace(array=np.zeros), blockDim=SimpleNamespace(x=threads)
    )
    wrapping = {name: lambda value, name=name: np.int64(value).astype(name) for name in NARROW}
    kernel = load(path, cuda=cuda, **wrapping)
    for i in range(blocks * threads):
        cuda.grid, cuda.threadIdx = lambda _, i=i: i, SimpleNamespace(x=i % threads)
        kernel(*arguments)
