"""From the text of `parallel_launch` and `compare` to the launches that they ask for."""

from __future__ import annotations

import ast
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from pkdb.common import syntax
from pkdb.common.errors import Refusal, describe
from pkdb.languages.interface import Call, LiveSupport
from pkdb.live import lookup
from pkdb.live.definitions import Definitions

_USAGE = "Usage: parallel_launch [reduce|scan] KERNEL [SPACE] POLICY [ARG]... ; ..."
_TOKEN = re.compile(r"""(?:'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*")|\s+|.""", re.DOTALL)
_ARGUMENT = re.compile(
    r"(?P<mutable>(?:mut|mod):)?(?P<name>(?:self\.)?[^\W\d]\w*)(?:\s*=(?!=)\s*(?P<value>.+))?"
)
_OPERATORS = tuple("+-*/%@&|^<>=")

Capture = Callable[[Callable[[], object]], Call | None]
"""Gives the first launch that a function would make."""


@dataclass
class Entry:
    name: str
    call: Call
    mutable: list[str] = field(default_factory=list)


def _split(text: str) -> Iterator[list[str]]:
    """Each entry's words. Brackets, strings and operators hold an expression together."""
    words, depth = [""], 0
    for token in [*_TOKEN.findall(text), ";"]:
        depth += (token in "([{") - (token in ")]}")
        if depth or not (token.isspace() or token in ";,"):
            words[-1] += token
            continue
        words.append("")
        if token == ";":
            joined: list[str] = []
            for word in filter(None, words):
                if joined and (joined[-1].endswith((*_OPERATORS, ":")) or _goes_on(word)):
                    joined[-1] += word if joined[-1].endswith(":") else " " + word
                else:
                    joined.append(word)
            if joined:
                yield joined
            words = [""]
    if depth:
        raise Refusal("A bracket is not matched")


def _goes_on(word: str) -> bool:
    return word.startswith(_OPERATORS) and (word[0] not in "+-" or len(word) == 1)


def _evaluate(text: str, frame: FrameType, language: LiveSupport | None) -> Any:
    try:
        names = (language.provided_names() if language else {}) | frame.f_globals | dict(frame.f_locals)
        return eval(syntax.compile_expression(syntax.parse_expression(text)), names)
    except Exception as error:
        raise Refusal(f"{text}: {describe(error)}") from None


def _kernel(
    definitions: Definitions, name: str, frames: Sequence[FrameType], beside: Any = None
) -> tuple[Any, LiveSupport]:
    if all(part.isidentifier() for part in name.split(".")):
        kernel = lookup.find_kernel(definitions, name, frames, beside)
    else:
        kernel = _evaluate(name, frames[0], None)
    if (language := definitions.language_of(kernel)) is None:
        raise Refusal(
            f"No kernel named {name} has been defined" if kernel is None else f"{name} is no kernel"
        )
    return kernel, language


def _space_named(language: LiveSupport, word: str) -> str | None:
    return next((each for each in language.spaces if each.lower() == word.lower()), None)


def _in_space(call: Call, language: LiveSupport, word: str) -> Call:
    if (space := _space_named(language, word)) is None:
        raise Refusal(
            f"There is no space {word!r} for {language.title}; there are {', '.join(language.spaces)}"
        )
    return dataclasses.replace(call, space=space)


def _entry(definitions: Definitions, words: list[str], frames: Sequence[FrameType]) -> Entry:
    operation = ""
    # A kernel may itself be called reduce or scan.
    if words[0] in ("for", "reduce", "scan") and len(words) > 2:
        second = words[1].partition("@")[0]
        if not definitions.named(words[0]) or definitions.named(second.rpartition(".")[2]):
            operation = words.pop(0)
    name, _, space = words.pop(0).partition("@")
    kernel, language = _kernel(definitions, name, frames)
    if not words:
        raise Refusal(f"{name} needs a policy, such as a number of iterations. {_USAGE}")
    if len(words) > 1 and _space_named(language, words[0]):
        space = words.pop(0)
    policy = _evaluate(words.pop(0), frames[0], language)
    if (given := language.space_of(policy)) is not None and words:
        space, policy = given, _evaluate(words.pop(0), frames[0], language)
    arguments, mutable = {}, []
    for word in words:
        if (match := _ARGUMENT.fullmatch(word)) is None:
            raise Refusal(f"{word!r} is not an argument; write NAME=EXPRESSION or NAME, perhaps after mut:")
        if match["name"] in arguments:
            raise Refusal(f"{name} is given {match['name']} twice")
        field_of_functor = match["value"] is None and hasattr(
            getattr(kernel, "__self__", None), match["name"]
        )
        if not field_of_functor:
            arguments[match["name"]] = _evaluate(match["value"] or match["name"], frames[0], language)
        if match["mutable"]:
            mutable.append(match["name"])
    call = language.make_call(kernel, operation, policy, arguments)
    return Entry(name, _in_space(call, language, space) if space else call, mutable)


def for_parallel_launch(definitions: Definitions, text: str, frames: Sequence[FrameType]) -> list[Entry]:
    """`frames` start with the selected one."""
    entries = [_entry(definitions, words, frames) for words in _split(text)]
    if not entries:
        raise Refusal(_USAGE)
    return entries


def launch_of(calls: Sequence[ast.Call], frame: FrameType, capture: Capture) -> Call | None:
    """Evaluates the first of these that launches, as far as the framework's door."""
    names = frame.f_globals | dict(frame.f_locals)
    for node in calls:
        try:
            if call := capture(functools.partial(eval, syntax.compile_expression(node), names)):
                return call
        except Exception as error:
            raise Refusal(f"Cannot work out the launch's arguments: {describe(error)}") from None
    return None


def check_names(definitions: Definitions, words: list[str], frames: Sequence[FrameType]) -> None:
    """Refuses any KERNEL[@SPACE] that could fit no launch."""
    languages = list(definitions.languages.values())
    for name, at, space in (each.partition("@") for each in words):
        if name and not definitions.named(name):
            _kernel(definitions, name, frames)
        if at and languages and not any(_space_named(each, space) for each in languages):
            _in_space(Call("", None, None, {}), languages[0], space)


def beside(
    definitions: Definitions, words: list[str], frames: Sequence[FrameType], call: Call
) -> list[Entry]:
    """The launch itself, and the same with each KERNEL[@SPACE]."""
    own = definitions.languages[call.language]
    function = own.function_of(call.kernel)
    if function is None:
        raise Refusal("This launch's kernel is not a function whose source pkdb has")
    entries = [Entry(function.__name__, call)]
    for word in words:
        name, at, space = word.partition("@")
        kernel, language = _kernel(definitions, name, frames, call.kernel) if name else (call.kernel, own)
        if language is not own:
            raise Refusal(f"{name} is a {language.title} kernel, and this launch is {own.title}'s")
        try:
            other = own.standing_in(call, kernel) if name else call
        except Refusal as reason:
            raise Refusal(f"{name} does not fit this launch: {reason}") from None
        entries.append(Entry(name or function.__name__, _in_space(other, own, space) if at else other))
    return entries
