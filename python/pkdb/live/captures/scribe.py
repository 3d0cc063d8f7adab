"""What a language must say for its launches to be saved. It does so in its folder's `saving.py`."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol

from pkdb.common.arrays import Array
from pkdb.languages.interface import Call, LiveSupport
from pkdb.live.definitions import Definitions

if TYPE_CHECKING:
    from pkdb.protocol.launches import Launch


class Speller(Protocol):
    """Gives expressions that are valid in one file of the capture."""

    def __call__(self, value: object, name: str = "") -> str:
        """If it takes a variable, that is given this name or one like it."""

    def module(self, name: str) -> str:
        """Imports it."""

    def state(self, statement: str) -> None:
        """It runs before the expressions that are asked for later."""


class Scribe(ABC):
    packages: tuple[str, ...]  # The script imports these, and has the source of what it needs from others.
    namespaces: tuple[str, ...]  # the public modules, in which such objects as types of elements are sought
    gpu_spaces: tuple[str, ...]
    array_library = "torch"  # which the script uses if it can
    runtime = ""

    def __init__(self, language: LiveSupport, definitions: Definitions) -> None:
        self.language, self.definitions = language, definitions

    @staticmethod
    def of(language: LiveSupport, definitions: Definitions) -> Scribe:
        scribe: Scribe = importlib.import_module(f"pkdb.languages.{language.name}.saving").SCRIBE(
            language, definitions
        )
        return scribe

    def settled(self, call: Call) -> Call:
        """With nothing left for the program's own code to decide, and with a `space`."""
        return call

    @abstractmethod
    def cpu_spaces(self, call: Call) -> tuple[str, ...]:
        """The first is for a machine without a GPU."""

    def decorated(self, value: object) -> FunctionType | None:
        """The function in it, if `decorator` is to replace the decorators in its source."""
        return None

    def decorator(self, value: object, spell: Speller) -> str:
        raise NotImplementedError

    def spelling(self, value: object, spell: Speller, name: str) -> str | None:
        """For those of the framework's objects that have neither a name nor a dataclass's fields."""
        return None

    def array(self, name: str, array: Array, spell: Speller) -> list[str]:
        """The statements that make a variable's plain array into what the launch was given."""
        return []

    def environment(self, space: str) -> dict[str, str]:
        """The variables that must be set before the framework is imported."""
        return {}

    def before_imports(self) -> list[str]:
        """Statements that may use `space`."""
        return []

    @abstractmethod
    def launch(self, call: Call, spell: Speller) -> str:
        """A statement that may use `space` and `arrays`, and may set `result`."""

    @abstractmethod
    def recalled(self, function: FunctionType, launch: Launch, arguments: dict[str, Any]) -> Call:
        """From its record in the ring, whose arrays are descriptions and which may lack arguments."""
