"""Turns the syntax of one function into the compiler's nodes.

`syntax.rs` in the crate `cuready-jit` describes each node. A global name is replaced here by its
value, so a later change to it does not reach the kernel.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import enum
import math
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arguments import is_array
from ._errors import EXCEPTIONS
from ._library import arrays
from ._source import Source

if TYPE_CHECKING:
    from ._program import ProgramWriter

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.MatMult: "the operator @",
    ast.USub: "negative",
    ast.Invert: "invert",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Is: "is",
    ast.In: "contains",
}
_NEGATED: dict[type, type] = {ast.IsNot: ast.Is, ast.NotIn: ast.In}
_REFUSED: dict[type, str] = {
    ast.List: "a list is not supported in a kernel; use a tuple or cuda.local.array",
    ast.Dict: "a dict is not supported in a kernel",
    ast.Set: "a set is not supported in a kernel; use a tuple",
    ast.JoinedStr: "an f-string is not supported in a kernel; give print each value",
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
        "a comprehension is not supported in a kernel; use a loop",
    ),
    **dict.fromkeys(
        (ast.FunctionDef, ast.Lambda),
        "a function cannot be defined inside a kernel; define it outside",
    ),
    **dict.fromkeys(
        (ast.Global, ast.Nonlocal), "a kernel cannot assign to a global; store it in an array"
    ),
}
# These are called while compiling, if their arguments are known then.
_EVALUATED = (len, np.iinfo, np.finfo, np.dtype)
_MAX_NESTING = 32
_MAX_EXPONENT = 4096
_UNKNOWN: Any = object()


def _assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    names = (inner for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return [name.id for name in names if not isinstance(name.ctx, ast.Load)]


def _folded(operator: ast.AST, *operands: Any) -> Any:
    """Python's own result for constant integers, such as `2**64 - 1`, where 64 bits would wrap."""
    if any(type(operand) is not int for operand in operands):
        return _UNKNOWN
    if isinstance(operator, ast.Pow | ast.LShift) and operands[1] > _MAX_EXPONENT:
        return _UNKNOWN
    try:
        # With objects, NumPy's function is Python's operator.
        return getattr(np, _OPERATORS[type(operator)])(*operands, dtype=object)
    except (ArithmeticError, AttributeError, ValueError):
        return _UNKNOWN


class FunctionWriter:
    """Adds the nodes of one function to a program. Each method gives the index of a node."""

    def __init__(self, program: ProgramWriter, source: Source) -> None:
        self._program, self._function = program, source.function
        self.definition = source.parse()
        self._line = self.definition.lineno
        given = self.definition.args
        self._parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs]
        names = [argument.arg for argument in (*self._parameters, given.vararg) if argument]
        # The first variable is the compiler's own.
        self._variables = list(dict.fromkeys(["", *names, *_assigned_names([self.definition])]))

    def write(self) -> dict[str, Any]:
        """The function's variables, parameters and body."""
        definition, function = self.definition, self._function
        positional = self._parameters[: function.__code__.co_argcount]
        last_first = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
        defaults = {name.arg: value for name, value in last_first} | (function.__kwdefaults__ or {})
        parameters = [
            (self._variable(name), self._value(defaults[name], name) if name in defaults else None)
            for name in (parameter.arg for parameter in self._parameters)
        ]
        if isinstance(definition, ast.Lambda):
            body = [self._add("Return", self._node(definition.body))]
        else:
            body = self._all(definition.body)
        rest = definition.args.vararg and self._variable(definition.args.vararg.arg)
        return {"variables": self._variables, "parameters": parameters, "rest": rest, "body": body}

    def _add(self, kind: str, *fields: Any) -> int:
        return self._program.add(self._line, kind, *fields)

    def _value(self, value: object, name: str) -> int:
        return self._program.add_value(self._line, value, name)

    def _variable(self, name: str) -> int:
        return self._variables.index(name)

    def _hidden_variable(self) -> int:
        self._variables.append("")
        return len(self._variables) - 1

    def _call(self, name: str, *arguments: int) -> int:
        return self._add("Call", self._add("Builtin", name), arguments, [])

    def _all(self, nodes: Iterable[ast.AST]) -> list[int]:
        return [self._node(node) for node in nodes]

    def _node(self, node: ast.AST | None) -> int:
        if node is None:
            return self._add("Nothing")
        outer, self._line = self._line, getattr(node, "lineno", self._line)
        if isinstance(node, ast.stmt):
            index = self._statement(node)
        elif (value := self._known(node)) is not _UNKNOWN:
            index = self._value(value, ast.unparse(node))
        else:
            index = self._expression(node)
        self._line = outer
        return index

    def _global(self, name: str) -> Any:
        function = self._function
        if name in function.__code__.co_freevars and function.__closure__:
            cell = function.__closure__[function.__code__.co_freevars.index(name)]
            try:
                return cell.cell_contents
            except ValueError:
                return _UNKNOWN
        return function.__globals__.get(name, vars(builtins).get(name, _UNKNOWN))

    def _known(self, node: ast.AST | None) -> Any:
        """The value of a constant, a global or a part of one. Else it gives `_UNKNOWN`."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name not in self._variables:
                return self._global(name)
            case ast.Attribute(owner, name, ast.Load()):
                owner = self._known(owner)
                if is_array(owner):
                    sizes = tuple(map(int, owner.shape))
                    fixed = {"shape": sizes, "size": math.prod(sizes), "ndim": len(sizes)}
                    return fixed.get(name, _UNKNOWN)
                return _UNKNOWN if owner is _UNKNOWN else getattr(owner, name, _UNKNOWN)
            case ast.UnaryOp(ast.USub() | ast.Invert() as operator, operand):
                return _folded(operator, self._known(operand))
            case ast.BinOp(left, operator, right) if type(value := self._known(right)) is int:
                return _folded(operator, self._known(left), value)
            case ast.Subscript(table, key, ast.Load()):
                table, key = self._known(table), self._known(key)
                if isinstance(table, dict | enum.EnumMeta):
                    with contextlib.suppress(KeyError, TypeError):
                        return table[key]
            case ast.Call(function, [argument], []):
                function = self._known(function)
                if any(function is evaluated for evaluated in _EVALUATED):
                    argument = self._known(argument)
                    with contextlib.suppress(TypeError, ValueError):
                        return _UNKNOWN if argument is _UNKNOWN else function(argument)
        return _UNKNOWN

    def _refuse(self, node: ast.AST) -> int:
        word = ast.unparse(node).strip("(").split()[0].strip(":")
        return self._add(
            "Refused", _REFUSED.get(type(node), f"`{word}` is not supported in a kernel")
        )

    def _expression(self, node: ast.AST) -> int:
        match node:
            case ast.Name(name) if name in self._variables:
                return self._add("Variable", self._variable(name))
            case ast.Name(name):
                return self._add("Refused", f"{name} is not defined")
            case ast.Attribute(owner, name) if isinstance(self._known(owner), ModuleType):
                return self._add("Refused", f"{ast.unparse(owner)} has no attribute {name}")
            case ast.Attribute(owner, name):
                self._program.include_method(name)
                return self._add("Attribute", self._node(owner), name)
            case ast.Tuple(items):
                return self._add("Tuple", self._all(items), [])
            case ast.List(items, ast.Store()):
                return self._add("Tuple", self._all(items), [])
            case ast.Starred(items, ast.Load()):
                return self._add("Starred", self._node(items))
            case ast.Subscript(container, index):
                return self._add("Subscript", self._node(container), self._node(index))
            case ast.Slice(start, stop, step):
                return self._call("slice", *map(self._node, (start, stop, step)))
            case ast.Call(function, arguments, keywords) if all(word.arg for word in keywords):
                known = self._known(function)
                if isinstance(known, np.ufunc) and len(arguments) == known.nin + 1:
                    *operands, out = self._all(arguments)
                    given = [self._node(function), out, *operands]
                    return self._add("Call", self._value(arrays.apply, ""), given, [])
                named = [(word.arg, self._node(word.value)) for word in keywords]
                return self._add("Call", self._node(function), self._all(arguments), named)
            case ast.UnaryOp(ast.Not(), operand):
                return self._add("Not", self._node(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._node(operand)
            case ast.UnaryOp(operator, operand):
                return self._call(_OPERATORS[type(operator)], self._node(operand))
            case ast.BinOp():
                return self._operations(node)
            case ast.BoolOp(operator, operands):
                return self._chain(type(operator).__name__, self._all(operands))
            case ast.Compare():
                return self._comparison(node)
            case ast.IfExp(condition, yes, no):
                return self._add("Choice", *self._all([condition, yes, no]))
            case ast.NamedExpr(ast.Name(name), value):
                return self._add("Bind", self._variable(name), self._node(value))
        return self._refuse(node)

    def _operations(self, node: ast.expr) -> int:
        """`a + b + c`, as one step after another. A generated formula can have too many to nest."""
        steps = []
        while isinstance(node, ast.BinOp) and self._known(node) is _UNKNOWN:
            steps.append((_OPERATORS[type(node.op)], node.right))
            node = node.left
        result, parts = self._node(node), []
        for count, (name, operand) in enumerate(reversed(steps), 1):
            result = self._call(name, result, self._node(operand))
            if count % _MAX_NESTING == 0:
                kept = self._hidden_variable()
                parts.append(self._add("Bind", kept, result))
                result = self._add("Variable", kept)
        if not parts:
            return result
        return self._add("Subscript", self._add("Tuple", [*parts, result], []), self._value(-1, ""))

    def _chain(self, kind: str, operands: list[int]) -> int:
        first, *rest = operands
        return self._add(kind, first, self._chain(kind, rest)) if rest else first

    def _comparison(self, node: ast.Compare) -> int:
        tests: list[int] = []
        left = self._node(node.left)
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            kind = _NEGATED.get(type(operator), type(operator))
            if kind is ast.In and isinstance(operand, ast.List | ast.Set):
                operand = ast.Tuple(operand.elts, ast.Load())
            right = following = self._node(operand)
            if len(tests) + 1 < len(node.ops):
                # In `a < b < c`, b is evaluated only once.
                kept = self._hidden_variable()
                right, following = self._add("Bind", kept, right), self._add("Variable", kept)
            test = self._call(
                _OPERATORS[kind], *((right, left) if kind is ast.In else (left, right))
            )
            tests.append(test if kind is type(operator) else self._add("Not", test))
            left = following
        return self._chain("And", tests)

    def _statement(self, node: ast.stmt) -> int:
        match node:
            case ast.Expr(value):
                return self._node(value)
            case ast.Pass() | ast.AnnAssign(value=None):
                return self._add("Nothing")
            case ast.Assign(targets, value):
                return self._add("Assign", self._all(targets), self._node(value))
            case ast.AnnAssign(target, _, value):
                return self._add("Assign", [self._node(target)], self._node(value))
            case ast.AugAssign(target, operator, value):
                name = _OPERATORS[type(operator)]
                return self._add("Update", self._node(target), name, self._node(value))
            case ast.If(condition, yes, no):
                return self._add("If", self._node(condition), self._all(yes), self._all(no))
            case ast.While(condition):
                return self._add("While", self._node(condition), self._loop(node, []))
            case ast.For(target, iterable):
                counter = self._hidden_variable()
                parts = self._loop(node, [counter])
                return self._add("For", self._node(target), self._node(iterable), counter, parts)
            case ast.Break() | ast.Continue():
                return self._add(type(node).__name__)
            case ast.Return(value):
                return self._add("Return", self._node(value))
            case ast.Raise(ast.Call(kind, arguments)):
                return self._raise(self._known(kind), arguments)
            case ast.Raise(kind):
                return self._raise(self._known(kind), [])
            case ast.Assert(condition, message):
                failure = self._raise(AssertionError, [message] if message else [])
                return self._add("If", self._node(condition), [], [failure])
        return self._refuse(node)

    def _loop(self, node: ast.While | ast.For, hidden: list[int]) -> dict[str, Any]:
        assigned = sorted({*map(self._variable, _assigned_names([node])), *hidden})
        return {
            "body": self._all(node.body),
            "otherwise": self._all(node.orelse),
            "assigned": assigned,
        }

    def _raise(self, kind: Any, arguments: list[ast.expr]) -> int:
        values = [self._known(argument) for argument in arguments]
        if not isinstance(kind, type) or not issubclass(kind, BaseException):
            return self._add("Refused", "raise needs a class of exceptions, or a call of one")
        if any(value is _UNKNOWN for value in values):
            return self._add("Refused", "an exception in a kernel can have only a constant message")
        EXCEPTIONS[kind.__qualname__] = kind
        return self._add("Raise", kind.__qualname__, ", ".join(map(str, values)))
