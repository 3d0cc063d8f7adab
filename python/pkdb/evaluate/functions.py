"""Makes the program's functions again from their source, so that an expression can call them."""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any, Literal

from pkdb.common.errors import Refusal
from pkdb.common.syntax import fingerprint
from pkdb.evaluate import sources

if TYPE_CHECKING:
    from pkdb.protocol.values import Function, Modules

Part = Literal["defaults", "keyword_defaults", "closure"]


class HostFunction:
    """Runs here, on the recorded globals. It can change nothing of the program's but arrays' elements."""

    def __init__(
        self,
        value: Function,
        part: Callable[[Part], Any],
        namespace: Callable[[], dict[str, Any]],
        modules: Modules,
    ) -> None:
        self.__name__ = value["name"].rpartition(".")[2]
        self._value = value
        self._part = part
        self._namespace = namespace
        self._modules = modules
        self._function: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return (
            f"<function {self._value['name']} at {sources.shown(self._value['file'])}:{self._value['line']}>"
        )

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        self._function = self._function or self._build()
        return self._function(*arguments, **options)

    def _build(self) -> Callable[..., Any]:
        source = sources.load(self._value["file"])
        code = find_code(source, self._value)
        if source.is_kernel_line(code.co_firstlineno):
            return self._kernel_function(source, code)
        closure = tuple(map(CellType, self._part("closure") or ()))
        function = FunctionType(code, self._namespace(), None, self._part("defaults"), closure)
        function.__kwdefaults__ = self._part("keyword_defaults")
        return function

    def _kernel_function(self, source: sources.Source, code: CodeType) -> Callable[..., Any]:
        from pkdb.evaluate import kernel_calls

        node = source.definition_of(code)
        if node is None or not kernel_calls.is_helper(source, node):
            raise Refusal(
                f"{self._value['name']} is kernel code that only a launch can run; step into it, or use "
                "parallel_launch at the host prompt"
            )
        return lambda *given, **named: kernel_calls.call(
            self._value, source, node, self._modules, given, named
        )


def find_code(source: sources.Source, function: Function) -> CodeType:
    """The code of a `function` value, wherever an edit has moved it to."""
    name = function["name"]
    for code in source.code_objects():
        if (code.co_qualname, fingerprint(code)) == (name, function["fingerprint"]):
            return code
    raise Refusal(f"{name} cannot be called: {source.name} no longer holds the code that the program runs")
