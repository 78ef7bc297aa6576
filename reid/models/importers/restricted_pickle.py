"""An interpreter for pickles that hold plain data. It never imports a module or calls an object from the file.

`pickle.Unpickler` with a restricted `find_class` is not enough: a file can still make it allocate without bound, hash
deeply nested tuples, or set attributes on the permitted functions.
"""

import pickletools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

MAX_OPCODE_COUNT = 5_000_000
LITERAL_OPCODES = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8", "NONE"),
}
VALUE_FACTORIES: dict[str, Callable[[], Any]] = {
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_SET": list,
    "EMPTY_DICT": dict,
}


class ForbiddenNameError(ValueError):
    """The pickle refers to a class or function that is not permitted. The argument is its dotted name."""


@dataclass(frozen=True)
class Global:
    """A permitted class or function, by its dotted name."""

    name: str


def load_restricted_pickle(
    stream: BinaryIO,
    constructors: Mapping[str, Callable[..., Any]],
    load_persistent: Callable[[Any], Any] = lambda _: None,
) -> Any:
    """Read one pickle. A call of a name in `constructors` runs that constructor; any other name is refused.

    Dictionary keys become strings, sets become lists, and the state that objects receive is dropped. Malformed input
    raises ValueError, TypeError or LookupError.
    """
    stack: list[Any] = []
    outer_stacks: list[list[Any]] = []  # one for each open MARK
    memo: dict[int, Any] = {}

    def pop_marked_items() -> list[Any]:
        nonlocal stack
        items, stack = stack, outer_stacks.pop()
        return items

    def get_global(module: object, name: object) -> Global:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise TypeError("the name of a global is not text")
        if f"{module}.{name}" not in constructors:
            raise ForbiddenNameError(f"{module}.{name}"[:100])
        return Global(f"{module}.{name}")

    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if count > MAX_OPCODE_COUNT:
            raise ValueError(f"a pickle has over {MAX_OPCODE_COUNT:,} instructions")
        match opcode.name:
            case name if name in LITERAL_OPCODES:
                stack.append(argument)
            case name if name in VALUE_FACTORIES:
                stack.append(VALUE_FACTORIES[name]())
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])  # type: ignore[index]
            case "MARK":
                outer_stacks.append(stack)
                stack = []
            case "TUPLE" | "FROZENSET":
                items = pop_marked_items()
                stack.append(tuple(items))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(_pop_items(stack, int(opcode.name[-1]))))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = _pop_items(stack, 1) if opcode.name == "APPEND" else pop_marked_items()
                list.extend(stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = _pop_items(stack, 2) if opcode.name == "SETITEM" else pop_marked_items()
                dict.update(stack[-1], zip(map(to_key, items[::2]), items[1::2], strict=True))
            case "GLOBAL":
                stack.append(get_global(*str(argument).split(" ")))
            case "STACK_GLOBAL":
                stack.append(get_global(*_pop_items(stack, 2)))
            case "REDUCE" | "NEWOBJ":
                function, arguments = _pop_items(stack, 2)
                if not (isinstance(function, Global) and isinstance(arguments, tuple) and len(arguments) < 10):
                    raise TypeError("a call has no permitted function or no tuple of arguments")
                stack.append(constructors[function.name](*arguments))
            case "BINPERSID":
                stack.append(load_persistent(stack.pop()))
            case "BUILD" | "POP":
                stack.pop()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case name:
                raise ValueError(f"the pickle instruction {name} is not supported")
    return stack.pop()


def to_key(value: object) -> str:
    """Return a dictionary key as text. A container is not expanded, since its expansion may be exponential."""
    return str(value) if isinstance(value, str | int | float | None) else f"<{type(value).__name__} {id(value)}>"


def _pop_items(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]
