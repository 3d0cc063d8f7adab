"""Builds and loads a variant: one kernel of a module, with the module's options and Warp's own compilers."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import warp
from warp._src import build, codegen, context

from pkdb import compilers
from pkdb.common import cache, patching
from pkdb.common.devices import open_gpu
from pkdb.languages.interface import Missed
from pkdb.languages.warp.accesses import Checker
from pkdb.languages.warp.statements import Instrumenter
from pkdb.languages.warp.tables import Tables, Wishes

_METHODS = ("eval", "add_call", "add_return", "materialize_redefinitions")
_CHECKED_METHODS = (
    "emit_Attribute",
    "array_slot_reference",
    "select_array_slot",
    "emit_array_slot",
    "store_ref_param_value",
)
_INCLUDE = re.compile(r'^#(?:include (?:"(.*)"|<.*)|pragma once).*$', re.M)
_HASH = bytes(32)
_handles = itertools.count()


@functools.cache
def _pasted(header: str) -> str:
    """With the headers that it includes. A folder to search would cost Warp another precompiled header."""
    seen = {"probe/host.hpp"}  # which needs CUDA's runtime

    def paste(name: str | None) -> str:
        if name is None or name in seen:
            return ""
        seen.add(name)
        return _INCLUDE.sub(lambda found: paste(found[1]), (compilers.INCLUDE / name).read_text())

    return paste("probe/warp/freestanding.hpp") + paste(header)


@contextlib.contextmanager
def _instrumenting(tables: Tables) -> Iterator[None]:
    """Hold Warp's lock for generating code. It builds every function anew for each module."""
    kind = Checker if tables.wishes.checked else Instrumenter
    instrumenters: dict[Any, Instrumenter] = {}

    def stand_in(name: str) -> Any:
        plain = getattr(codegen.Adjoint, name)

        def method(adj: Any, *arguments: Any, **options: Any) -> Any:
            if name == "eval" and arguments[0] is adj.tree.body[0]:
                instrumenters[adj] = kind(tables, adj)
            return getattr(instrumenters[adj], name)(functools.partial(plain, adj), *arguments, **options)

        return method

    with contextlib.ExitStack() as patches:
        for name in _METHODS + _CHECKED_METHODS * tables.wishes.checked:
            patches.enter_context(patching.Temporary(codegen.Adjoint, name, stand_in(name)))
        yield


def _names_now(kernel: Any, options: dict[str, Any], builder: Any) -> Iterator[str]:
    """Warp's hash has the values of `wp.static` in loops only if it has generated the code before."""
    now = copy.copy(kernel)
    with contextlib.ExitStack() as patches:
        for _ in range(2):
            context.ModuleHasher([now], options)
            yield now.get_mangled_name()
            for each in (kernel, *builder.functions):
                patches.enter_context(patching.Temporary(each.adj, "deferred_static_expressions", []))


class Source:
    """`name` is the ordinary kernel's, which has a hash of all that it reads."""

    def __init__(self, kernel: Any, name: str, options: dict[str, Any], wishes: Wishes) -> None:
        if options["deterministic"] != warp.config.DeterministicMode.NOT_GUARANTEED:
            raise Missed("pkdb cannot build it in Warp's deterministic mode")
        on_gpu = options["output_arch"] is not None
        self.tables, self.options = Tables(kernel.adj, wishes, on_gpu), options
        self.module = module = copy.copy(kernel.module)
        module._tid_extent_limits, module.failed_builds = {}, {}
        self.kernel = alone = copy.copy(kernel)
        alone.options = kernel.options | {"enable_backward": wishes.backward}
        if on_gpu and not {"launch_bounds", "cuda_max_registers"} & (options | kernel.options).keys():
            alone.options["launch_bounds"] = options["block_dim"]  # or its block may need too many registers
        hasher = SimpleNamespace(unique_kernels={_HASH: alone}, get_unique_kernels=lambda: [alone])
        target = "cuda" if on_gpu else "cpu"
        with codegen._codegen_lock:
            with _instrumenting(self.tables):
                builder = context.ModuleBuilder(module, options, hasher, target=target)
            if name not in list(_names_now(kernel, options, builder)):
                raise Missed("something that it reads has changed since Warp compiled it")
            if wishes.backward:
                alone.adj.blocks[0].body_forward = []
            preamble = f"extra_{target}_preamble"
            builder.options = options | {preamble: options[preamble] + self._prelude(wishes)}
            self.text: str = builder.codegen(target)
            self.meta, self.links = builder.build_meta(), builder.get_link_inputs()

    def _prelude(self, wishes: Wishes) -> str:
        tables = self.tables.text()
        macros = {
            "LARGEST_ELEMENT": self.tables.largest,
            "NUMBERS": wishes.numbers,
            "SHADOWS": wishes.shadows,
        }
        header = _pasted("probe/warp/checks.hpp" if wishes.checked else "probe/warp/frame.hpp")
        return "".join(
            [*(f"#define PKDB_{name} {int(value)}\n" for name, value in macros.items()), header, tables]
        )

    def compile(self, device: Any) -> Path:
        """Into pkdb's cache."""
        module, arch = self.module, self.options["output_arch"]
        name: str = module._get_compile_output_name(device, arch, block_dim=self.options["block_dim"])
        # The name ends in what the code is for: the processor's features, or the architecture and the format.
        name = "variant" + name.removeprefix(
            module.get_module_identifier(block_dim=self.options["block_dim"])
        )

        def compile_in(folder: Path) -> None:
            extension = "cpp" if arch is None else "cu"
            module._run_codegen = lambda *_: (self.text, extension, self.meta, *self.links)
            module.get_module_identifier = lambda **_: "variant"
            module._compile(device, folder / "built", name, arch, options=self.options)

        settings = repr(sorted((self.options | {"suffix": warp.config.cuda_arch_suffix}).items()))
        key = cache.key(warp.config.version, name, settings, self.text, *self.links[0])
        return cache.entry("warp", key, compile_in) / "built" / name


class Loaded:
    """A variant on one device."""

    def __init__(self, source: Source, device: Any) -> None:
        self.tables, self.probes = source.tables, source.tables.message()
        self.path, runtime = str(source.compile(device)), context.runtime
        if device.is_cuda:
            handle = build.load_cuda(self.path, device)
            if handle is None:
                raise Missed("the GPU did not take its variant")
            self._variable = open_gpu("cuda").variable(handle, "pkdb_launch")  # type: ignore[attr-defined]
        else:
            handle = f"pkdb_{next(_handles)}"
            status = runtime.llvm.wp_load_obj(
                self.path.encode(), handle.encode(), warp.config.legacy_cpu_linker
            )
            self._variable = status == 0 and runtime.llvm.wp_lookup(handle.encode(), b"pkdb_launch")
            if not self._variable:
                raise Missed("Warp could not load its variant")
        options, self._on_gpu, self._pointers = source.options, device.is_cuda, b""
        self._module = context.ModuleExec(
            handle, _HASH, device, source.meta, options["block_dim"], options["output_arch"], None,
            {source.kernel: _HASH},
        )  # fmt: skip
        self.hooks = context.ModuleExec.get_kernel_hooks.__wrapped__(self._module, source.kernel)

    def point_at(self, pointers: bytes) -> None:
        """A `PkdbLaunch` of src/probe/warp/stack.hpp."""
        if pointers != self._pointers:
            source = ctypes.create_string_buffer(pointers)
            copy_bytes = open_gpu("cuda").copy if self._on_gpu else ctypes.memmove
            copy_bytes(self._variable, ctypes.addressof(source), len(pointers))
            self._pointers = pointers
