"""How a capture's script makes a Warp launch."""

from __future__ import annotations

from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from warp._src import codegen, context, types

from pkdb.common.errors import Refusal
from pkdb.common.scalars import find_dtype
from pkdb.languages.interface import Call
from pkdb.languages.warp import shapes
from pkdb.languages.warp.live import WarpLive
from pkdb.live.captures.scribe import Scribe, Speller
from pkdb.live.captures.spelling import Unsayable

if TYPE_CHECKING:
    from pkdb.protocol.launches import Launch

_DEVICE = "space.lower()"
_MAKERS = {"vec_t": "vector({}, {})", "mat_t": "matrix(({}, {}), {})"}
_MAKERS |= {"quat_t": "quaternion({})", "transform_t": "transformation({})"}
_MODULE_OPTIONS = ("max_unroll", "enable_backward", "fast_math", "fuse_fp")


def _number(kind: Any, data: bytes, spell: Speller) -> str:
    """Or a vector or a matrix of them."""
    element = shapes.element_of(kind)
    assert element is not None  # It is portable.
    numbers = np.frombuffer(data[: shapes.size_of(kind)], find_dtype(element.dtype)).tolist()
    return f"{spell(kind)}({', '.join(map(spell, numbers))})"


class WarpScribe(Scribe):
    language: WarpLive
    packages = namespaces = ("warp",)
    gpu_spaces = ("CUDA",)
    array_library = "numpy"

    def settled(self, call: Call) -> Call:
        return replace(self.language.portable(call), kernel=self.language.as_defined(call.kernel.func))

    def cpu_spaces(self, call: Call) -> tuple[str, ...]:
        return ("CPU",)

    def decorated(self, value: object) -> FunctionType | None:
        return self.language.function_of(value)

    def decorator(self, value: Any, spell: Speller) -> str:
        warp = spell.module("warp")
        if isinstance(value, context.Kernel):
            chosen = {name: value.module.options[name] for name in _MODULE_OPTIONS}
            options = value.options | {"module": "unique", "module_options": chosen}
            return f"{warp}.kernel({', '.join(f'{name}={spell(each)}' for name, each in options.items())})"
        written = {each.func for each in (value.user_overloads | value.user_templates).values()}
        if len(written) > 1 or value.native_snippet or value.custom_grad_func or value.custom_replay_func:
            raise Unsayable(f"{value.key} has overloads, native code or a gradient of its own")
        return f"{warp}.func"

    def spelling(self, value: Any, spell: Speller, name: str) -> str | None:
        if isinstance(value, codegen.Struct):
            fields = spell({"__annotations__": {field: each.type for field, each in value.vars.items()}})
            return f"{spell.module('warp')}.struct(type({value.cls.__name__!r}, (), {fields}))"
        if types.type_is_composite(value):
            made = _MAKERS[value._wp_generic_type_str_].format(*map(spell, value._wp_type_params_))
            return f"{spell.module('warp')}.types.{made}"
        if types.type_is_composite(type(value)):
            return _number(type(value), bytes(value), spell)
        if type(value) in types.scalar_and_bool_types:
            return f"{spell(type(value))}({spell(value.value)})"
        if shapes.is_plain_array(value) and not getattr(value, "ptr", None):  # an annotation
            return f"{spell.module('warp')}.array(dtype={spell(value.dtype)}, ndim={spell(value.ndim)})"
        return None

    def _value(self, call: Call, name: str, kind: Any, data: bytes, spell: Speller) -> str:
        """`data` begins with it, as Warp has packed it."""
        variable = name.replace(".", "_")
        if isinstance(kind, codegen.Struct):
            spell.state(f"{variable}_ = {spell(kind)}()")
            for field, each in kind.vars.items():
                rest = data[getattr(kind.ctype, field).offset :]
                spell.state(
                    f"{variable}_.{field} = {self._value(call, f'{name}.{field}', each.type, rest, spell)}"
                )
            return f"{variable}_"
        if types.is_array(kind):
            if (array := call.arguments.get(name)) is None:
                return "None"
            options = f"dtype={spell(kind.dtype)}, device={_DEVICE}, copy=False"
            return f"{spell.module('warp')}.array({spell(array, variable)}, {options})"
        return _number(kind, data, spell)

    def launch(self, call: Call, spell: Speller) -> str:
        names, packed = [each.label for each in call.kernel.adj.args], call.options["packed"]

        def listed(prefix: str, parts: list[bytes]) -> str:
            given = zip(names, call.positional, parts, strict=False)
            values = (self._value(call, prefix + name, kind, data, spell) for name, kind, data in given)
            return f"[{', '.join(values)}]"

        parts = [
            spell(call.kernel),
            f"dim={call.policy}",
            f"inputs={listed('', packed)}",
            f"device={_DEVICE}",
        ]
        if call.options["backward"]:
            parts += [f"adj_inputs={listed('adj_', packed[len(names) :])}", "adjoint=True"]
        if call.space == "CUDA":
            parts.append(f"block_dim={call.options['block_dim']}")
        return f"{spell.module('warp')}.launch({', '.join(parts)})"

    def recalled(self, function: FunctionType, launch: Launch, arguments: dict[str, Any]) -> Call:
        kernel, packed = self.language.as_defined(function), []
        for each in kernel.adj.args:
            is_number = (
                (element := shapes.element_of(each.type)) and not element.shape and each.label in arguments
            )
            if (
                kernel.is_generic
                or launch["kernel"].endswith(".backward")
                or not (is_number or types.is_array(each.type))
            ):
                raise Refusal(
                    f"The record of this launch lacks its {each.label}. Run again with --check bounds, or "
                    "capture it at a breakpoint"
                )
            packed.append(np.array(arguments[each.label], element.dtype).tobytes() if element else b"")
        options = {"packed": packed, "backward": False, "block_dim": 256, "space": launch["space"]}
        kinds, dim = tuple(each.type for each in kernel.adj.args), tuple(launch["policy"]["end"])
        return Call("warp", kernel, dim, arguments, kinds, space=launch["space"], options=options)


SCRIBE = WarpScribe
