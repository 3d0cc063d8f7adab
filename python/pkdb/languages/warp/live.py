"""Live code, repeats and captures for Warp. A `Call` holds its arguments as Warp has packed them."""

from __future__ import annotations

import re
import weakref
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import warp
from warp._src import codegen, context, types

from pkdb.common import cache, patching
from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.languages import hidden
from pkdb.languages.interface import Call, LiveSupport
from pkdb.languages.warp import pickling, shapes
from pkdb.languages.warp.arguments import ArrayArgument, Signature
from pkdb.languages.warp.launches import Build, reached

if TYPE_CHECKING:
    from pkdb.live.control import Live

_BY_HANDLE = re.compile(r"\b(mesh|bvh|hash_grid|volume|texture)_\w+\(")
_TILES = re.compile(r"\btile(_\w+)?\(")


def _mentions(kernel: Any, pattern: re.Pattern[str]) -> str:
    found = (pattern.search(each.source) for each in reached(kernel.adj))
    return next((each[0][:-1] for each in found if each), "")


def _concrete(kernel: Any, kinds: Sequence[Any]) -> Any:
    return kernel.add_overload(list(kinds)) if kernel.is_generic else kernel


class WarpLive(LiveSupport):
    name = "warp"
    title = "Warp"
    module = "warp"
    spaces = ("CPU", "CUDA")
    after_reload = "Graphs and recorded launches that exist already keep the old code."

    def __init__(self, live: Live) -> None:
        self._live, self._is_renewing = live, False
        self._owners: weakref.WeakSet[Any] = weakref.WeakSet()  # kernels and functions
        self._block_dims: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()
        self._launched_with: weakref.WeakKeyDictionary[FunctionType, int] = weakref.WeakKeyDictionary()
        live.add(self)
        patching.before(context.Module, "register_kernel", self._defined)
        patching.before(context.Module, "register_function", self._defined)

    def _defined(self, _module: Any, owner: Any, *_: Any, **__: Any) -> None:
        function = owner.func
        if owner.adj.fun_lineno and not hidden(function.__code__.co_filename) and not self._is_renewing:
            self._owners.add(owner)
            with self._live.session.untraced():
                self._live.defined(self, function, isinstance(owner, context.Kernel))

    def function_of(self, kernel: Any) -> FunctionType | None:
        return kernel.func if isinstance(kernel, context.Kernel | context.Function) else None

    def as_defined(self, function: FunctionType) -> Any:
        """The program's own kernel, of which a `Call` has a copy."""
        for each in self._owners:
            if each.func is function and isinstance(each, context.Kernel):
                return each
        raise Refusal(f"{function.__name__} is Warp's own, or is made as the program runs, or is gone")

    # hotswap

    def route(self, build: Build, params: Sequence[Any]) -> Build:
        call = build.call(params)
        if (kernel := self._live.route(call)) is call.kernel:
            return build
        kernel = _concrete(kernel, build.signature.kinds)
        hooks = kernel.module.load(build.device, build.block_dim).get_kernel_hooks(kernel)
        return hooks.pkdb_builds[build.backward] or build

    def misfit(self, old: Any, new: Any, call: Call | None) -> str | None:
        given, taken = ([each.type for each in kernel.adj.args] for kernel in (old, new))
        if len(given) != len(taken):
            return f"it takes {len(taken)} arguments, not {len(given)}"
        for parameter, kind, other in zip(new.adj.args, taken, given, strict=True):
            is_generic = types.type_is_generic(kind) or types.type_is_generic(other)
            if not is_generic and not types.types_equal(kind, other):
                return f"its {parameter.label} is {types.type_repr(kind)}, not {types.type_repr(other)}"
        for kernel in (old, new):
            kernel.adj.get_references()  # which counts the axes
        if new.adj.kernel_dim != old.adj.kernel_dim:
            return f"its wp.tid() has {new.adj.kernel_dim} axes, not {old.adj.kernel_dim}"
        return None

    def _recorded(self, call: Call) -> Any:
        kernel, options = _concrete(call.kernel, call.positional), call.options
        device = warp.get_device("cpu" if call.space == "CPU" else f"cuda:{options['device']}")
        block_dim = options["block_dim"] if call.space == options["space"] else None
        params = Signature(kernel, options["backward"], device.is_cuda).repack(
            options["packed"], call.arguments
        )
        kernel.adj.get_references()  # which counts the axes
        bounds = context._build_launch_bounds_from_tuple(call.policy, kernel.adj.kernel_dim)
        params.insert(0, bounds)
        addresses = context._build_cuda_kernel_params(params)
        return context.Launch(
            kernel, device, None, params, addresses, bounds, block_dim=block_dim, adjoint=options["backward"]
        )

    def prepare(self, call: Call) -> None:
        self._recorded(call)

    # reload

    def renew(self, function: FunctionType, lines: list[str]) -> None:
        modules = []
        self._is_renewing = True
        try:
            for owner in list(self._owners):
                made = getattr(owner, "user_overloads", {})
                for signature in [
                    key for key, each in made.items() if each.func is function and each.generic_parent
                ]:
                    del made[signature]
                if owner.func is function:
                    self._note_launches(owner)
                    (self._renew_kernel if isinstance(owner, context.Kernel) else self._renew_function)(owner)
                    modules.append(owner.module)
        finally:
            self._is_renewing = False
        for module in modules:
            self._block_dims.setdefault(module, set()).update(block_dim for _, block_dim in module.execs)
            module.unload()
            modules += [each for each in module.dependents if each not in modules]

    def _note_launches(self, owner: Any) -> None:
        hooks = (hooks for module in owner.module.execs.values() for hooks in module.kernel_hooks.values())
        if any(each.pkdb_builds[0].theirs.func is owner.func for each in hooks):
            self._launched_with[owner.func] = len(owner.adj.args)

    @staticmethod
    def _renew_kernel(kernel: Any) -> None:
        overloads = [list(each.adj.arg_types.values()) for each in kernel.overloads.values()]
        kernel.__init__(kernel.func, kernel.key, kernel.module, kernel.options, kernel.adj.transformers)
        for kinds in overloads if kernel.is_generic else ():
            if len(kinds) == len(kernel.adj.args):
                kernel.add_overload(kinds)

    @staticmethod
    def _renew_function(function: Any) -> None:
        old = function.adj
        function.adj = codegen.Adjoint(
            function.func,
            old.arg_types if old.custom_reverse_mode else None,
            True,
            old.skip_forward_codegen,
            old.skip_reverse_codegen,
            old.custom_reverse_mode,
            old.custom_reverse_num_input_args,
            old.transformers,
        )
        function.input_types = dict(function.adj.arg_types)
        result = function.input_types.pop("return", None)
        function.value_func = result and context.create_value_func(result)
        function.module._find_references(function.adj)

    def rebuild(self, function: FunctionType) -> None:
        for kernel in [each for each in self._owners if each.func is function]:
            given = self._launched_with.get(function, len(kernel.adj.args))
            if given != len(kernel.adj.args):
                raise Refusal(
                    f"the edit does not fit the program's launches, which give {kernel.key} {given} arguments"
                )
            # One kernel that does not compile would fail its whole module.
            for block_dim in self._block_dims.get(kernel.module) or [None]:
                options = kernel.module.resolve_options(warp.config, block_dim) | {"output_arch": None}
                with codegen._codegen_lock:
                    context.ModuleBuilder(kernel.module, options)

    # Side-by-side launches

    def is_launcher(self, callee: object) -> bool:
        is_recorded = isinstance(getattr(callee, "__self__", None), context.Launch)
        return is_recorded or callee is warp.launch or callee is warp.launch_tiled

    def gpu_of(self, call: Call) -> str | None:
        return "cuda" if call.space == "CUDA" else None

    def named(self, call: Call) -> dict[str, Any]:
        return call.arguments

    def describe(self, value: object) -> Array | None:
        return value.described() if type(value) is ArrayArgument else None

    def portable(self, call: Call) -> Call:
        name, kinds = call.kernel.key, call.positional
        if found := _mentions(call.kernel, _BY_HANDLE):
            raise Refusal(f"{name} calls {found}, and another process cannot be given what that works on")
        if not all(map(shapes.is_portable, kinds)):
            raise Refusal(
                f"{name} takes an indexed array or a texture, which another process cannot be given"
            )
        if call.space != call.options["space"] and _mentions(call.kernel, _TILES):
            raise Refusal(f"{name} uses tiles, whose launch has another shape on another device")
        return call

    def reduce(self, value: object) -> Any:
        return pickling.reduce(value)

    def set_up(self, call: Call) -> None:
        warp.config.kernel_cache_dir = str(cache.open_folder("warp-modules", warp.config.version))
        warp.config.log_level = warp.LOG_WARNING
        warp.init()

    def make_array(self, array: Array) -> Any:
        element, extra = shapes.Element(array.dtype, array.item_size), (0,) * 6
        made = ArrayArgument(element, 0, (array.address, *extra), array.on_device)
        made.shape, made.strides = tuple(array.shape), tuple(array.strides)
        return made

    def run(self, call: Call) -> Any:
        self._recorded(call).launch()
