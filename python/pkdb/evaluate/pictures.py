"""`show` and `save`. The evaluator runs them at a kernel stop, and the agent at a host stop."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common import relayed, syntax
from pkdb.common.errors import Refusal, present
from pkdb.common.replacing import replacing
from pkdb.evaluate import tensors
from pkdb.evaluate.heat_map import HeatMap
from pkdb.evaluate.indexing import Array
from pkdb.evaluate.proxies import Proxy

if TYPE_CHECKING:
    from pkdb.evaluate.scope import Context
    from pkdb.protocol.evaluator import Picture, Printed

Evaluate = Callable[[str], Any]


def _split_file(argument: str, suffix: str) -> tuple[str, str | None]:
    """The expression, and the last word if that ends in `suffix`. A name with spaces is quoted."""
    end = re.escape(suffix)
    found = re.fullmatch(rf"""(.*?\S)\s+(?:"([^"]*{end})"|'([^']*{end})'|(\S*{end}))""", argument)
    if found is None:
        return argument, None
    return found[1], os.path.abspath(os.path.expanduser(found[2] or found[3] or found[4]))


def _numbers(value: Any, label: str) -> tuple[Array, str]:
    """The value in a type that NumPy itself has, and the name of the type that it came in."""
    value = value._pkdb.host.as_array(value) if type(value) is Proxy else present(value)
    array = tensors.to_numpy(getattr(value, "xp_array", value))  # a pk.View's
    name = array.dtype.name
    if array.dtype.type.__module__ == "ml_dtypes":
        array = array.astype(np.int8 if "int" in name else np.float32)
    if array.dtype.kind not in "biufc":
        raise Refusal(f"{label} is not an array of numbers")
    return array, name


def _write(path: str, write: Callable[[io.BufferedWriter], object]) -> None:
    try:
        with replacing(path) as partial, open(partial, "wb") as file:
            write(file)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None


def show_array(argument: str, evaluate: Evaluate, terminal_columns: int) -> str:
    """`terminal_columns` is 0 if the text is not for a terminal."""
    expression, path = _split_file(argument, ".png")
    if not expression:
        raise Refusal("Usage: show EXPRESSION [FILE.png]")
    values, dtype = _numbers(evaluate(expression), expression)
    if values.ndim == 0 or values.size == 0:
        raise Refusal(f"{expression} is {'empty' if values.ndim else 'one number'}; show needs an array")
    if values.dtype.kind == "c":
        values, expression = np.abs(values), f"abs({expression})"
    picture = HeatMap(expression, values.astype(np.int8) if values.dtype == bool else values, dtype)
    if path is None and not relayed.is_on:
        coloured = terminal_columns > 0 and not os.environ.get("NO_COLOR")
        return picture.text(terminal_columns or 100, coloured)
    data, legend = picture.png()
    if path is None:
        return f"{legend}\n{relayed.message('picture', base64.b64encode(data).decode())}"
    _write(path, lambda file: file.write(data))
    return f"{legend}\nWrote {path}"


def save_array(argument: str, evaluate: Evaluate) -> str:
    expression, path = _split_file(argument, ".npy")
    if path is None:
        raise Refusal("Usage: save EXPRESSION FILE.npy")
    values, dtype = _numbers(evaluate(expression), expression)
    _write(path, lambda file: np.save(file, values, allow_pickle=False))
    widened = "" if dtype == values.dtype.name else f", widened from {dtype}, which .npy lacks"
    return f"Wrote {path}: {' x '.join(map(str, values.shape)) or 'one'} {values.dtype}{widened}"


def picture(context: Context, request: Picture) -> Printed:
    """The evaluator's request."""
    from pkdb.evaluate import rewriting
    from pkdb.evaluate.scope import Scope

    scope = Scope(context, request["scope"])

    def evaluate(expression: str) -> Any:
        return rewriting.evaluate(syntax.parse_expression(expression), scope)

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if request["command"] == "save":
            text = save_array(request["argument"], evaluate)
        else:
            text = show_array(request["argument"], evaluate, request["columns"])
    return {"text": printed.getvalue() + text}
