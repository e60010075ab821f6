"""Finds the source of a function, and parses it.

Kernels are compiled from source and not from bytecode, because that changes with every Python.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType

from ._errors import CompileError


@dataclass(frozen=True)
class Source:
    """A function, and the lines of the file that it is in. It has none if they cannot be found."""

    function: FunctionType
    lines: list[str]

    @classmethod
    def of(cls, function: FunctionType) -> Source:
        """Reads the file now, since it may have been edited by the time of the first launch."""
        code = function.__code__
        if code.co_filename.startswith("<") and (text := _executed_text(code)):
            return cls(function, text.splitlines(keepends=True))
        linecache.checkcache(code.co_filename)
        return cls(function, linecache.getlines(code.co_filename, function.__globals__))

    def parse(self) -> ast.FunctionDef | ast.Lambda:
        """The function's definition, with the line numbers that it has in its file."""
        code = self.function.__code__
        with contextlib.suppress(SyntaxError, IndexError):
            found = self._lambdas() if code.co_name == "<lambda>" else self._definitions()
            if len(found) == 1:
                return found[0]
        raise CompileError(
            f"the source of {code.co_name} is not at line {code.co_firstlineno} of "
            f"{code.co_filename}, and a kernel is compiled from its source; define it in a file "
            "or a notebook, and not on standard input or at Python's own prompt"
        )

    def _definitions(self) -> list[ast.FunctionDef | ast.Lambda]:
        code = self.function.__code__
        block = inspect.getblock(self.lines[code.co_firstlineno - 1 :])
        # Dedenting would fail on a comment or a string that starts further to the left.
        opening = ["if True:\n"] if block[0][0].isspace() else []
        tree = ast.parse("".join(opening + block))
        ast.increment_lineno(tree, code.co_firstlineno - 1 - len(opening))
        first = tree.body[0].body[0] if isinstance(tree.body[0], ast.If) else tree.body[0]
        return [first] if isinstance(first, ast.FunctionDef) and first.name == code.co_name else []

    def _lambdas(self) -> list[ast.FunctionDef | ast.Lambda]:
        code = self.function.__code__
        nodes = ast.walk(ast.parse("".join(self.lines)))
        found = [n for n in nodes if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno]
        if len(found) > 1 and sys.version_info >= (3, 11):
            ends = {(line, column) for _, line, _, column in code.co_positions()}
            found = [n for n in found if (n.body.end_lineno, n.body.end_col_offset) in ends]
        return [*found]


def _executed_text(code: CodeType) -> str | None:
    """The text that was given to `python -c` or to `exec`, if it can still be reached."""
    texts: list[object] = [*sys.orig_argv]
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        texts += [*frame.f_locals.values(), *frame.f_globals.values(), *frame.f_code.co_consts]
    keyword = "lambda" if code.co_name == "<lambda>" else f"def {code.co_name}"
    for text in {text for text in texts if type(text) is str and keyword in text}:
        for form in (text, textwrap.dedent(text)):
            with contextlib.suppress(SyntaxError, ValueError):
                if code in _nested_code(compile(form, code.co_filename, "exec", dont_inherit=True)):
                    return form
    return None


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)
