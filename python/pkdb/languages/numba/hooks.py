"""Hooks on Numba's dispatcher for the CPU, and on what it compiles without one."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pkdb import _core
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.callbacks import until_exit
from pkdb.common.files import real_path
from pkdb.languages.interface import UNKNOWN_POLICY, Call, DirectLaunch, Kernel, Plan, Scope, Variant, Where
from pkdb.languages.numba import functions
from pkdb.languages.numba.functions import Jitted, Overload
from pkdb.languages.numba.live import Numba

_GENERATOR = 0x20  # of a code object's flags


class _Launch(DirectLaunch):
    def __init__(self, launcher: Launcher, overload: Overload, where: Where, given: tuple[Any, ...]) -> None:
        arguments = dict(zip(overload.function.__code__.co_varnames, given, strict=False))
        super().__init__(overload.jitted.kernel, UNKNOWN_POLICY, arguments)
        self._launcher, self._overload, self._where, self._given = launcher, overload, where, given

    def arrays(self) -> list[object]:
        found = list(self._given)
        for value in found:  # grows as it is read
            if isinstance(value, tuple | list) or type(value).__module__ == "numba.typed.typedlist":
                found += value if len(value) and not isinstance(value[0], int | float) else ()
            elif fields := getattr(getattr(value, "_numba_type_", None), "struct", None):  # a jitclass
                found += [
                    getattr(value, name, None) for name, kind in fields.items() if hasattr(kind, "ndim")
                ]
        return found

    def as_call(self) -> Call | None:
        builds = self._overload.jitted.builds.values()
        if any(build.has_effects for build in builds):
            return None
        return Numba.call_of(self._overload, self._given)

    def build_ordinary(self) -> tuple[Where, Callable[[], Any]]:
        return self._where, functools.partial(self._overload.result.entry_point, *self._given)

    def build_variant(self, plan: Plan) -> tuple[Variant, Callable[[], Any]]:
        from pkdb.languages.numba.launching import Probes

        variant = Probes(self._launcher, self, self._overload, self._where)
        return variant, functools.partial(variant.call, self._given)


def _route(
    launcher: Launcher, language: Numba, overload: Overload, where: Where, given: tuple[Any, ...]
) -> Any:
    """A call that its gate cannot make by itself."""
    if not launcher.session.active:
        overload.jitted.kernel.idle_at = launcher.session.epoch
        return overload.result.entry_point(*given)
    if (instead := language.instead_of(overload, given)) is not None:
        return instead()
    return launcher.run(_Launch(launcher, overload, where, given))


def hook_dispatcher(module: ModuleType, launcher: Launcher) -> None:
    dispatcher, session = module.CPUDispatcher, launcher.session
    patching.require(dispatcher, "add_overload", "_compile_for_args", "_reset_overloads")
    lock = sys.modules["numba.core.compiler_lock"].global_compiler_lock
    language = Numba.of(launcher)
    _core.prepare_gates(launcher.recorder, session)
    session.on_settings.append(_core.end_burst)
    session.on_breakpoints.append(_core.end_burst)
    os.register_at_fork(before=until_exit(_core.rest_gates))

    @patching.around(dispatcher, "__init__")
    def define(plain: Any, self: Any, *given: Any, **named: Any) -> None:
        plain(self, *given, **named)
        function, is_compilers = self.py_func, lock.is_locked()
        if not functions.is_users(function):
            return
        is_generated = function.__code__.co_filename == "<string>"
        is_numbas = is_generated and (is_compilers or "__numba_self_" in function.__code__.co_varnames)
        if functions.is_jitclass_call(function) or not is_numbas:
            jitted = Jitted(self, is_implementation=is_compilers and not is_generated)
            if not (is_compilers or is_generated):
                language.defined(jitted)

    @patching.around(dispatcher, "add_overload")
    def add(plain: Any, self: Any, result: Any) -> None:
        if (jitted := functions.jitted_of(self)) is None:
            return plain(self, result)  # type: ignore[no-any-return]
        with session.untraced():
            types, code = tuple(result.signature.args), jitted.function.__code__
            overload = functions.by_entry[result.entry_point] = Overload(jitted, types, result)
            if result.objectmode or code.co_flags & _GENERATOR:
                jitted.kernel.obstacle = (
                    "it runs in object mode" if result.objectmode else "it is a generator"
                )
            where = jitted.where()
            overload.gate = _core.make_gate(
                result.entry_point,
                functools.partial(_route, launcher, language, overload, where),
                jitted.kernel,
                where,
                code.co_varnames[: len(types)],
                not (result.reload_init or result.objectmode),  # The former starts the threads.
            )
        plain(self, result._replace(entry_point=overload.gate))
        self.overloads[types] = result

    @patching.around(dispatcher, "_compile_for_args")
    def compile_for(plain: Any, self: Any, /, *given: Any, **named: Any) -> Any:
        entry = plain(self, *given, **named)
        return overload.gate if (overload := functions.by_entry.get(entry)) else entry

    @patching.around(dispatcher, "_reset_overloads")
    def reset(plain: Any, self: Any) -> None:
        plain(self)
        if jitted := functions.jitted_of(self):
            jitted.retired += jitted.overloads.values()
            jitted.overloads, jitted.builds = {}, {}


def _notice(
    launcher: Launcher, owner: Any, method: str, function_of: Callable[[Any], Any], what: str
) -> None:
    """Once it is compiled, its calls leave no trace."""

    def note(self: Any, /, *_: Any, **__: Any) -> None:
        if functions.is_users(function := function_of(self)):
            code = function.__code__
            lines = {line for *_, line in code.co_lines() if line and line != code.co_firstlineno}
            scopes = [Scope(real_path(code.co_filename), lines, frozenset(), {})]
            kernel = Kernel((function.__name__,), lambda: scopes, traced=True)
            why = f"pkdb does not support Numba's {what}"
            with launcher.session.untraced():
                launcher.coverage.from_now_on(code, functools.partial(launcher.coverage.missed, kernel, why))

    patching.before(owner, method, note)


def hook_ufuncs(module: ModuleType, launcher: Launcher) -> None:
    _notice(launcher, module.UFuncDispatcher, "compile", lambda self: self.py_func, "ufuncs")


def hook_callbacks(module: ModuleType, launcher: Launcher) -> None:
    _notice(launcher, module.CFunc, "compile", lambda self: self._pyfunc, "@cfunc")


def hook_stencils(module: ModuleType, launcher: Launcher) -> None:
    _notice(
        launcher, module.StencilFunc, "get_return_type", lambda self: self.kernel_ir.func_id.func, "@stencil"
    )
